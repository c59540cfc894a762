//! The policy author's kit, behind `mortise plugin`. It is public for the binary alone, and is no
//! part of the library's API.

mod build;
mod profile;
mod scaffold;
mod scenario;

use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result};

pub use build::{PLUGIN_FILE, build, needs_build};
pub use profile::{Catalogue, Profile};
pub use scaffold::{Language, scaffold};
pub use scenario::TestReport;

pub use crate::report::documents::{to_json, to_yaml};

use crate::cache::{Cache, sha256};
use crate::config::Source;
use crate::plugin::{Inspection, Runtime, as_component, bundled, on_plugin_thread};
use crate::registry::Reference;

/// The commands that load plugins, with the cache that they share.
pub struct Kit {
    cache: Cache,
}

/// Where a plugin stands in a registry.
#[derive(serde::Serialize)]
pub struct Shipment {
    /// With the manifest's digest, for a config's `use`.
    pub reference: String,
    /// Of the `.wasm` itself, for a config's `sha256`.
    pub sha256: String,
    /// Why a tag was taken from the cache, and not looked up.
    #[serde(skip)]
    pub offline: Option<String>,
}

impl Kit {
    /// With no folder, nothing is kept.
    pub fn new(cache: Option<PathBuf>) -> Self {
        Self { cache: Cache::new(cache) }
    }

    /// The bundled plugins.
    pub fn list(&self) -> Result<Catalogue> {
        let names =
            bundled::names().into_iter().map(|name| self.inspect(&format!("builtin:{name}"), None));
        names.collect::<Result<_>>().map(Catalogue::new)
    }

    /// `plugin` is as a config's `use`, a plugin's folder, or a bundled plugin's bare name.
    pub fn inspect(&self, plugin: &str, settings: Option<&str>) -> Result<Profile> {
        let given = settings
            .map(serde_saphyr::from_str)
            .transpose()
            .context("the settings are not YAML or JSON")?;
        let bytes = source(plugin)?.fetch(&self.cache).map_err(Error::msg)?.bytes;
        let inspection = self.examine(plugin, &bytes, given)?;
        if let (Some(_), Err(refusal)) = (settings, &inspection.registration) {
            anyhow::bail!("{plugin} refuses the settings: {refusal}");
        }
        Ok(Profile::new(inspection, &bytes))
    }

    /// Runs the scenarios in `folder/tests` on a plugin, named as for [`Self::inspect`].
    pub fn test(&self, folder: &Path, plugin: &str) -> Result<TestReport> {
        let source = source(plugin)?;
        // A file that is no plugin should be one error, and not one for each scenario.
        let bytes = source.fetch(&self.cache).map_err(Error::msg)?.bytes;
        let name = self.examine(plugin, &bytes, None)?.description.name;
        let name = if name.is_empty() { "plugin" } else { &name };
        scenario::run_all(&folder.join("tests"), name, &source, &self.cache)
    }

    /// Checks that it is a plugin, and pushes it as a component.
    pub fn push(&self, plugin: &str, reference: &str) -> Result<Shipment> {
        let reference = Reference::parse(reference).map_err(Error::msg)?;
        let bytes = source(plugin)?.fetch(&self.cache).map_err(Error::msg)?.bytes;
        let inspection = self.examine(plugin, &bytes, None)?;
        let component = as_component(&bytes).map_err(Error::msg)?;
        let pinned = reference.push(&component, &inspection).map_err(Error::msg)?;
        Ok(Shipment { reference: pinned.to_string(), sha256: sha256(&component), offline: None })
    }

    /// Into the cache and, if one is named, into a file.
    pub fn pull(&self, reference: &str, file: Option<&Path>) -> Result<Shipment> {
        let pulled = Reference::parse(reference)
            .and_then(|each| each.pull(&self.cache))
            .map_err(Error::msg)?;
        let sha256 = sha256(&pulled.bytes);
        match file {
            Some(file) => std::fs::write(file, &pulled.bytes)
                .with_context(|| format!("cannot write {}", file.display()))?,
            None => anyhow::ensure!(
                self.cache.get(crate::cache::Shelf::Pulled, &format!("sha256:{sha256}")).is_some(),
                "the cache cannot be written; set MORTISE_CACHE_DIR to a folder that can, or name a file to pull to"
            ),
        }
        Ok(Shipment { reference: pulled.pinned.to_string(), sha256, offline: pulled.offline })
    }

    fn examine(
        &self,
        plugin: &str,
        bytes: &[u8],
        settings: Option<serde_json::Value>,
    ) -> Result<Inspection> {
        on_plugin_thread(|| Runtime::new(self.cache.clone())?.inspect(bytes, settings))?
            .map_err(|cause| anyhow::anyhow!("cannot use {plugin}: {cause}"))
    }
}

fn source(plugin: &str) -> Result<Source> {
    let path = Path::new(plugin);
    let text = if path.is_dir() {
        path.join(PLUGIN_FILE).display().to_string()
    } else if bundled::bytes(plugin).is_some() && !path.exists() {
        format!("builtin:{plugin}")
    } else {
        plugin.into()
    };
    Source::parse(&text, Path::new("")).map_err(Error::msg)
}
