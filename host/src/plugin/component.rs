//! Checks that a file is a plugin for this host, and finds its hooks.

use std::borrow::Cow;

use wasmparser::{Parser, Payload};
use wasmtime::component::{Component, InstancePre, Linker};

use super::bindings::{VERSION, plugin};
use super::state::State;
use crate::plan::{Hook, Registration};

/// A plugin in Python takes up to 40 MB.
pub(crate) const MOST_FILE_BYTES: u64 = 64 << 20;

const PACKAGE: &str = "mortise:plugin/";

/// A compiled plugin, with the hooks that it exports.
pub(super) struct Compiled {
    pub(super) linked: InstancePre<State>,
    pub(super) names: Names,
    pub(super) plugin: plugin::GuestIndices,
}

/// Of the interfaces that a component imports and exports.
#[derive(Clone)]
pub(super) struct Names {
    pub(super) imports: Vec<String>,
    pub(super) exports: Vec<String>,
}

impl Names {
    pub(super) fn has_hook(&self, hook: Hook) -> bool {
        self.exports.iter().filter_map(|name| ours(name)).any(|(name, _)| name == hook.name())
    }

    pub(super) fn interface_version(&self) -> &str {
        self.exports.iter().find_map(|name| ours(name)).map_or("", |(_, version)| version)
    }
}

impl Compiled {
    pub(super) fn new(component: &Component, linker: &Linker<State>) -> Result<Self, String> {
        let signature = component.component_type();
        let names = Names {
            imports: signature.imports(linker.engine()).map(|(name, _)| name.into()).collect(),
            exports: signature.exports(linker.engine()).map(|(name, _)| name.into()).collect(),
        };
        names.imports.iter().chain(&names.exports).try_for_each(|name| check_version(name))?;
        let linked = linker.instantiate_pre(component).map_err(|error| {
            format!("it needs something that the sandbox does not offer: {error:#}")
        })?;
        Ok(Self { plugin: plugin::GuestIndices::new(&linked).map_err(mismatch)?, linked, names })
    }

    pub(super) fn check_hooks(&self, registration: &Registration) -> Result<(), String> {
        let is_exported = |hook: &Hook| self.names.has_hook(*hook);
        if !Hook::ALL.iter().any(is_exported) {
            let names = Hook::ALL.map(Hook::name).join(", ");
            return Err(format!("it exports none of the hooks {names}"));
        }
        match Hook::ALL.iter().find(|hook| hook.is_registered(registration) && !is_exported(hook)) {
            Some(hook) => {
                let hook = hook.name();
                Err(format!("it registers the {hook} hook, and does not export {PACKAGE}{hook}"))
            }
            None => Ok(()),
        }
    }
}

/// Before anything is spent on compiling it.
pub(super) fn check_exports(component: &[u8]) -> Result<(), String> {
    let damaged = |error| format!("it is damaged or cut off: {error}");
    let (mut depth, mut is_plugin) = (0, false);
    for payload in Parser::new(0).parse_all(component) {
        match payload.map_err(damaged)? {
            Payload::Version { .. } => depth += 1,
            Payload::End(_) => depth -= 1,
            Payload::ComponentExportSection(exports) if depth == 1 => {
                for export in exports {
                    let name = export.map_err(damaged)?.name.name;
                    check_version(name)?;
                    is_plugin |= ours(name).is_some_and(|(interface, _)| interface == "plugin");
                }
            }
            _ => {}
        }
    }
    let missing = || format!("it was made for something else: it does not export {PACKAGE}plugin");
    is_plugin.then_some(()).ok_or_else(missing)
}

/// Wraps a core module, as a plain `cargo build` leaves it.
pub(crate) fn as_component(bytes: &[u8]) -> Result<Cow<'_, [u8]>, String> {
    match bytes {
        [0, b'a', b's', b'm', 1, 0, 0, 0, ..] => {
            let encoder = wit_component::ComponentEncoder::default().validate(true).module(bytes);
            encoder.and_then(|mut encoder| encoder.encode()).map(Cow::Owned).map_err(|error| {
                format!(
                    "it is a core module that is damaged, or was made for something else: {error:#}"
                )
            })
        }
        [0, b'a', b's', b'm', ..] => Ok(bytes.into()),
        _ if bytes.starts_with(b"version https://git-lfs") => {
            Err("it is a Git LFS pointer and not WebAssembly; run `git lfs pull`".into())
        }
        _ => Err("it is not a WebAssembly binary".into()),
    }
}

/// The interface and the version in a name of our package.
fn ours(name: &str) -> Option<(&str, &str)> {
    let rest = name.strip_prefix(PACKAGE)?;
    Some(rest.split_once('@').unwrap_or((rest, "")))
}

/// A newer plugin might link, and then have a hook that this host would never call.
fn check_version(name: &str) -> Result<(), String> {
    let Some((_, version)) = ours(name) else { return Ok(()) };
    let (major, minor, patch) = VERSION;
    let built_patch = version
        .strip_prefix(&format!("{major}.{minor}."))
        .and_then(|rest| rest.parse::<u64>().ok());
    if built_patch.is_some_and(|built| built <= patch) {
        return Ok(());
    }
    Err(format!(
        "it was built for version {version:?} of the plugin interface, and this mortise has \
         {major}.{minor}.{patch}; upgrade mortise, or rebuild the plugin"
    ))
}

pub(super) fn mismatch(error: wasmtime::Error) -> String {
    format!("its exports do not match the plugin interface: {error:#}")
}
