//! The WIT package, and the world of one plugin in it.

use std::path::Path;

use anyhow::{Context, Result};
use wit_component::{ComponentEncoder, StringEncoding, embed_component_metadata, metadata};
use wit_parser::{PackageId, Resolve, SourceMap};

use super::assets::assets;

pub(super) const WIT: &[(&str, &str)] = assets!("wit": "answers.wit", "cluster.wit", "facts.wit", "plugin.wit", "setup.wit", "time.wit");

/// The world that [`Interface::with_hooks`] adds.
pub(super) const WORLD: &str = "this-plugin";

pub(super) struct Interface {
    files: Vec<(String, String)>,
    pub(super) resolve: Resolve,
    pub(super) package: PackageId,
}

impl Interface {
    pub(super) fn current() -> Result<Self> {
        Self::parse(WIT.iter().map(|(name, text)| ((*name).into(), (*text).into())).collect())
    }

    /// The copy in a plugin's folder, which may be of an earlier release, with a world that exports
    /// only these hooks.
    pub(super) fn with_hooks(folder: &Path, hooks: &[&str]) -> Result<Self> {
        let read = || -> Result<Self> {
            let exports: String = hooks.iter().map(|hook| format!("export {hook}; ")).collect();
            let mut files = vec![(
                format!("{WORLD}.wit"),
                format!("world {WORLD} {{ include base; {exports}}}"),
            )];
            for entry in std::fs::read_dir(folder)? {
                let (name, path) = entry.map(|each| (each.file_name(), each.path()))?;
                if path.extension().is_some_and(|extension| extension == "wit") {
                    files.push((name.to_string_lossy().into(), std::fs::read_to_string(path)?));
                }
            }
            Self::parse(files)
        };
        read().with_context(|| format!("cannot read the interface in {}", folder.display()))
    }

    fn parse(files: Vec<(String, String)>) -> Result<Self> {
        let (mut sources, mut resolve) = (SourceMap::new(), Resolve::new());
        files.iter().for_each(|(name, text)| sources.push(Path::new(name), text));
        let group = sources.parse().map_err(|(_, error)| error)?;
        Ok(Self { package: resolve.push_group(group)?, resolve, files })
    }

    /// Puts its version in place of each `@VERSION`.
    pub(super) fn with_version(&self, text: &str) -> String {
        let version = self.resolve.packages[self.package].name.version.as_ref();
        text.replace("@VERSION", &version.map(|version| format!("@{version}")).unwrap_or_default())
    }

    pub(super) fn write_to(&self, folder: &Path) -> Result<()> {
        self.files.iter().try_for_each(|(name, text)| super::sdk::write(folder, name, text))
    }

    /// Makes a core module a component of [`WORLD`], whichever world it was compiled for.
    pub(super) fn component(&self, module: &[u8], wasi_adapter: Option<&[u8]>) -> Result<Vec<u8>> {
        let mut module = metadata::decode(module)?.0.unwrap_or_else(|| module.into());
        let world = self.resolve.select_world(&[self.package], Some(WORLD))?;
        embed_component_metadata(&mut module, &self.resolve, world, StringEncoding::UTF8)?;
        let mut encoder = ComponentEncoder::default().validate(true).module(&module)?;
        if let Some(adapter) = wasi_adapter {
            encoder = encoder.adapter("wasi_snapshot_preview1", adapter)?;
        }
        encoder.encode()
    }
}
