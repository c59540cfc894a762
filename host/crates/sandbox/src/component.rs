//! Checks that a file is a plugin for this host, and finds its hooks.

use std::borrow::Cow;

use mortise_engine::plan::{Hook, Registration};
use wasmparser::{BinaryReaderError, Parser, Payload};
use wasmtime::component::{Component, InstancePre, Linker};

use crate::bindings::{VERSION, Version, plugin};
use crate::error::FileError;
use crate::state::State;

/// A plugin in Python takes up to 40 MB.
pub const MOST_FILE_BYTES: u64 = 64 << 20;

pub(crate) const PACKAGE: &str = "mortise:plugin/";

/// A compiled plugin, with the hooks that it exports.
pub(crate) struct Compiled {
    pub(crate) linked: InstancePre<State>,
    pub(crate) names: Names,
    pub(crate) plugin: plugin::GuestIndices,
}

/// The names of the interfaces that a component imports and exports.
#[derive(Clone)]
pub(crate) struct Names {
    pub(crate) imports: Vec<String>,
    pub(crate) exports: Vec<String>,
}

impl Names {
    pub(crate) fn has_hook(&self, hook: Hook) -> bool {
        self.exports
            .iter()
            .filter_map(|name| interface_and_version(name))
            .any(|(name, _)| name == hook.name())
    }

    pub(crate) fn interface_version(&self) -> &str {
        self.exports
            .iter()
            .find_map(|name| interface_and_version(name))
            .map_or("", |(_, version)| version)
    }
}

impl Compiled {
    pub(crate) fn new(component: &Component, linker: &Linker<State>) -> Result<Self, FileError> {
        let signature = component.component_type();
        let names = Names {
            imports: signature.imports(linker.engine()).map(|(name, _)| name.into()).collect(),
            exports: signature.exports(linker.engine()).map(|(name, _)| name.into()).collect(),
        };
        for name in names.imports.iter().chain(&names.exports) {
            check_version(name)?;
        }
        let linked = linker.instantiate_pre(component).map_err(FileError::Link)?;
        let plugin = plugin::GuestIndices::new(&linked).map_err(FileError::MismatchedExports)?;
        Ok(Self { linked, names, plugin })
    }

    /// Checks that each registered hook is exported. `plugin build` exports them all, but another
    /// toolchain need not.
    pub(crate) fn check_hooks(&self, registration: &Registration) -> Result<(), FileError> {
        if !Hook::ALL.into_iter().any(|hook| self.names.has_hook(hook)) {
            return Err(FileError::NoHooks);
        }
        for hook in Hook::ALL {
            if hook.is_registered(registration) && !self.names.has_hook(hook) {
                return Err(FileError::HookNotExported(hook));
            }
        }
        Ok(())
    }
}

/// Refuses a component that is no plugin for this host, before any time is spent on compiling it.
pub(crate) fn check_exports(component: &[u8]) -> Result<(), FileError> {
    let damaged = |error: BinaryReaderError| FileError::Damaged { cause: error.to_string() };
    let (mut depth, mut is_plugin) = (0, false);
    for payload in Parser::new(0).parse_all(component) {
        match payload.map_err(damaged)? {
            // Components nest, and only the exports of the outermost one count.
            Payload::Version { .. } => depth += 1,
            Payload::End(_) => depth -= 1,
            Payload::ComponentExportSection(exports) if depth == 1 => {
                for export in exports {
                    let name = export.map_err(damaged)?.name.name;
                    check_version(name)?;
                    is_plugin |= interface_and_version(name)
                        .is_some_and(|(interface, _)| interface == "plugin");
                }
            }
            _ => {}
        }
    }
    if is_plugin { Ok(()) } else { Err(FileError::NotAPlugin) }
}

/// Returns a component as it is, and wraps a core module, such as a plain `cargo build` leaves.
pub fn as_component(bytes: &[u8]) -> Result<Cow<'_, [u8]>, FileError> {
    match bytes {
        [0, b'a', b's', b'm', 1, 0, 0, 0, ..] => {
            let encoder = wit_component::ComponentEncoder::default().validate(true).module(bytes);
            let component = encoder.and_then(|mut encoder| encoder.encode());
            component
                .map(Cow::Owned)
                .map_err(|error| FileError::WrapModule { cause: format!("{error:#}") })
        }
        [0, b'a', b's', b'm', ..] => Ok(bytes.into()),
        _ if bytes.starts_with(b"version https://git-lfs") => Err(FileError::GitLfsPointer),
        _ => Err(FileError::NotWebAssembly),
    }
}

/// Splits a name such as `mortise:plugin/veto@0.1.2`. Returns `None` for another package's name.
fn interface_and_version(name: &str) -> Option<(&str, &str)> {
    let rest = name.strip_prefix(PACKAGE)?;
    Some(rest.split_once('@').unwrap_or((rest, "")))
}

/// A newer plugin might link, and then have a hook that this host would never call.
fn check_version(name: &str) -> Result<(), FileError> {
    let Some((_, version)) = interface_and_version(name) else { return Ok(()) };
    let Version { major, minor, patch } = VERSION;
    let built_patch = version
        .strip_prefix(&format!("{major}.{minor}."))
        .and_then(|rest| rest.parse::<u64>().ok());
    if built_patch.is_some_and(|built| built <= patch) {
        return Ok(());
    }
    Err(FileError::InterfaceVersion { built_for: version.into() })
}
