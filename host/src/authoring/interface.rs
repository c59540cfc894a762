//! The WIT package of the plugin interface.

use std::path::Path;

use anyhow::{Context, Result};
use wasi_preview1_component_adapter_provider::WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER;
use wit_component::{ComponentEncoder, StringEncoding, embed_component_metadata};
use wit_parser::{PackageId, Resolve, SourceMap};

use super::assets::assets;

pub(super) const WIT: &[(&str, &str)] = assets!("wit": "answers.wit", "cluster.wit", "facts.wit", "plugin.wit", "setup.wit", "time.wit");

/// Every plugin is built for this world, which exports all hooks. The host calls only those that
/// the plugin's `configure` registers, and each SDK has a stand-in for a hook that a policy lacks.
pub(super) const WORLD: &str = "full-plugin";

pub(super) struct Interface {
    pub(super) resolve: Resolve,
    pub(super) package: PackageId,
}

impl Interface {
    pub(super) fn current() -> Result<Self> {
        let mut sources = SourceMap::new();
        for (name, text) in WIT {
            sources.push(Path::new(name), *text);
        }
        Self::parse(sources)
    }

    /// Reads the copy in a plugin's folder, which may be of an earlier release.
    pub(super) fn read(folder: &Path) -> Result<Self> {
        let read = || -> Result<Self> {
            let mut sources = SourceMap::new();
            for entry in std::fs::read_dir(folder)? {
                let entry = entry?;
                let path = entry.path();
                if path.extension().is_some_and(|extension| extension == "wit") {
                    sources.push(Path::new(&entry.file_name()), std::fs::read_to_string(path)?);
                }
            }
            Self::parse(sources)
        };
        read().with_context(|| format!("cannot read the interface in {}", folder.display()))
    }

    fn parse(sources: SourceMap) -> Result<Self> {
        let group = sources.parse().map_err(|(_, error)| error)?;
        let mut resolve = Resolve::new();
        Ok(Self { package: resolve.push_group(group)?, resolve })
    }

    /// Replaces each `@VERSION` in a text with the package's version.
    pub(super) fn with_version(&self, text: &str) -> String {
        let version = self.resolve.packages[self.package].name.version.as_ref();
        text.replace("@VERSION", &version.map(|version| format!("@{version}")).unwrap_or_default())
    }

    /// Makes a component of [`WORLD`] from a core module that was compiled for WASI 0.1.
    pub(super) fn component_of_wasi_module(&self, mut module: Vec<u8>) -> Result<Vec<u8>> {
        let world = self.resolve.select_world(&[self.package], Some(WORLD))?;
        embed_component_metadata(&mut module, &self.resolve, world, StringEncoding::UTF8)?;
        ComponentEncoder::default()
            .validate(true)
            .module(&module)?
            .adapter("wasi_snapshot_preview1", WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER)?
            .encode()
    }
}
