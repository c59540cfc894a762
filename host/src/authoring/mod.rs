//! The commands for a plugin's author, under `mortise plugin`. It is public for the binary alone, and is no
//! part of the library's API.

mod assets;
mod build;
mod config_schema;
mod entry;
mod go_bindings;
mod interface;
mod language;
mod profile;
mod scaffold;
mod scenario;
mod sdk;

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

pub use build::{PLUGIN_FILE, build, needs_build};
pub use config_schema::config_schema;
pub use language::Language;
pub use profile::{Catalogue, Profile};
pub use scaffold::scaffold;
pub use scenario::{Recording, Size, Subject, TestReport, record, scenario_schema, test_config};
pub use sdk::upgrade;

use mortise_engine::text::sha256;
use mortise_engine::threads::on_plugin_threads;
use mortise_sandbox::cache::Cache;
use mortise_sandbox::{Inspection, Runtime, as_component, bundled};

use crate::config::Source;
use crate::registry::Reference;

/// The commands that load plugins, with the cache that they share.
pub struct PluginCommands {
    cache: Cache,
    warn: fn(&str),
}

/// Where a plugin stands in a registry.
#[derive(serde::Serialize, schemars::JsonSchema)]
pub struct Shipment {
    /// The reference with the manifest's digest, for a config's `use`.
    pub reference: String,
    /// The digest of the `.wasm` itself, for a config's `sha256`.
    pub sha256: String,
    /// Its entry for a config's `plugins`, pinned and with the least that it needs, as one line of YAML.
    pub entry: String,
}

impl Shipment {
    fn new(pinned: &Reference, bytes: &[u8], inspection: &Inspection) -> Self {
        let reference = pinned.to_string();
        Self {
            entry: entry::entry_for(&reference, bytes, inspection),
            sha256: sha256(bytes),
            reference,
        }
    }
}

impl PluginCommands {
    /// With no `cache` folder, nothing is kept between runs.
    pub fn new(cache: Option<PathBuf>, warn: fn(&str)) -> Self {
        Self { cache: Cache::new(cache), warn }
    }

    /// Lists the bundled plugins.
    pub fn list(&self) -> Result<Catalogue> {
        let names =
            bundled::names().into_iter().map(|name| self.inspect(&format!("builtin:{name}"), None));
        names.collect::<Result<_>>().map(Catalogue::new)
    }

    /// Says what a plugin is and does. `plugin` is written as a config's `use`, or is
    /// a plugin's folder, or a bundled plugin's bare name.
    pub fn inspect(&self, plugin: &str, settings: Option<&str>) -> Result<Profile> {
        let given = settings
            .map(serde_saphyr::from_str)
            .transpose()
            .context("the settings are not YAML or JSON")?;
        let (source, bytes) = self.fetch_pinned(plugin)?;
        let inspection = self.examine(plugin, &bytes, given)?;
        if let (Some(_), Err(refusal)) = (settings, &inspection.registration) {
            anyhow::bail!("{plugin} refuses the settings: {refusal}");
        }
        let entry = entry::entry_for(&source, &bytes, &inspection);
        Ok(Profile::new(inspection, &bytes, entry))
    }

    /// Runs the scenarios in `folder/tests` on a plugin, named as for [`Self::inspect`]. With a size, it
    /// also runs the dearest of them on a cluster that large.
    pub fn test(&self, folder: &Path, plugin: &str, size: Option<Size>) -> Result<TestReport> {
        let bytes = self.fetch(plugin)?;
        // A file that is no plugin should be one error, and not one for each scenario.
        let name = self.examine(plugin, &bytes, None)?.description.name;
        let name = if name.is_empty() { "plugin" } else { &name };
        scenario::run_all(
            &folder.join("tests"),
            name,
            &Source::fixed(plugin, bytes),
            &self.cache,
            size,
        )
    }

    /// Checks that the file is a plugin, and pushes it as a component.
    pub fn push(&self, plugin: &str, reference: &str, may_move_tag: bool) -> Result<Shipment> {
        let reference = Reference::parse(reference)?;
        let bytes = self.fetch(plugin)?;
        let inspection = self.examine(plugin, &bytes, None)?;
        let component = as_component(&bytes)?;
        Ok(Shipment::new(
            &reference.push(&component, &inspection, may_move_tag)?,
            &component,
            &inspection,
        ))
    }

    /// Pulls a plugin into the cache and, if one is named, into a file. It refuses what is no plugin.
    pub fn pull(&self, reference: &str, file: Option<&Path>) -> Result<Shipment> {
        let pulled = Reference::parse(reference)?.pull(&self.cache)?;
        if let Some(cause) = &pulled.offline {
            (self.warn)(&format!(
                "the registry cannot be reached ({cause}); this is what the tag last was"
            ));
        }
        let inspection = self.examine(reference, &pulled.bytes, None)?;
        match file {
            Some(file) => replace_file(file, &pulled.bytes)?,
            None => anyhow::ensure!(
                pulled.is_kept,
                "the cache cannot be written; set MORTISE_CACHE_DIR to a folder that can, or name a file to pull to"
            ),
        }
        Ok(Shipment::new(&pulled.pinned, &pulled.bytes, &inspection))
    }

    fn fetch(&self, plugin: &str) -> Result<Cow<'static, [u8]>> {
        Ok(self.fetch_pinned(plugin)?.1)
    }

    /// Returns a plugin's `use`, with the digest if it is a reference, and its bytes.
    fn fetch_pinned(&self, plugin: &str) -> Result<(String, Cow<'static, [u8]>)> {
        let path = Path::new(plugin);
        let built = path.join(PLUGIN_FILE);
        let text = if bundled::bytes(plugin).is_some() && !path.is_file() && !built.exists() {
            format!("builtin:{plugin}")
        } else if path.is_dir() {
            if needs_build(path) {
                anyhow::ensure!(
                    built.exists(),
                    "{plugin} is not built yet; run `mortise plugin build`"
                );
                (self.warn)(&format!(
                    "the sources in {plugin} are newer than its {PLUGIN_FILE}; run `mortise plugin build`"
                ));
            }
            built.display().to_string()
        } else {
            plugin.into()
        };
        let fetched = Source::parse(&text, Path::new(""))?.fetch(&self.cache)?;
        if let Some(warning) = &fetched.warning {
            (self.warn)(warning);
        }
        Ok((fetched.pinned().unwrap_or(text), fetched.bytes))
    }

    fn examine(
        &self,
        plugin: &str,
        bytes: &[u8],
        settings: Option<serde_json::Value>,
    ) -> Result<Inspection> {
        let inspect = || -> Result<Inspection> {
            Ok(Runtime::new(self.cache.clone())?.inspect(bytes, settings)?)
        };
        on_plugin_threads(inspect)?.map_err(|cause| anyhow::anyhow!("cannot use {plugin}: {cause}"))
    }
}

/// Writes a new file and renames it, so that a full disk leaves the old file whole.
fn replace_file(path: &Path, bytes: &[u8]) -> Result<()> {
    let partial = path.with_added_extension(format!("{}.partial", std::process::id()));
    let written = std::fs::write(&partial, bytes).and_then(|()| std::fs::rename(&partial, path));
    if written.is_err() {
        // The partial file may never have been made.
        let _ = std::fs::remove_file(&partial);
    }
    written.with_context(|| format!("cannot write {}", path.display()))
}
