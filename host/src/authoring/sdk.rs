//! The files in a plugin's folder that are mortise's: the interface and the SDK.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail};

use super::assets::{asset, assets};
use super::interface::{Interface, WIT};
use super::{Language, go_bindings, scenario_schema};

pub(super) const FOLDER: &str = "mortise-sdk";

const RUST: &[(&str, &str)] =
    assets!("sdk": "src/adapter.rs", "src/error.rs", "src/lib.rs", "src/settings.rs");
const GO: &[(&str, &str)] = assets!("sdk-go": "abi.go", "plugin.go");
const TYPESCRIPT: &[(&str, &str)] = assets!("sdk-ts": "index.ts");

/// Returns each file's path in the plugin's folder, and its text. Python's SDK is its bindings,
/// which each build writes.
pub(super) fn files(language: Language) -> Result<Vec<(String, String)>> {
    let interface = Interface::current()?;
    let (written, mut files) = match language {
        Language::Rust => (RUST, vec![("Cargo.toml", asset!("sdk/Cargo.toml.in").into())]),
        Language::Go => (
            GO,
            vec![
                ("go.mod", "module mortise\n\ngo 1.25\n".into()),
                ("interface.go", go_bindings::generate(&interface)?),
                ("empty.s", "// With this file, Go takes functions that have no body.\n".into()),
            ],
        ),
        Language::Ts | Language::Js => (TYPESCRIPT, Vec::new()),
        Language::Python => (&[][..], Vec::new()),
    };
    files.extend(written.iter().map(|(name, text)| (*name, interface.with_version(text))));
    files.push(("scenario.schema.json", mortise_engine::text::to_json(&scenario_schema()) + "\n"));
    let sdk = files.into_iter().map(|(name, text)| (format!("{FOLDER}/{name}"), text));
    let wit = WIT
        .iter()
        .map(|(name, text)| (format!("{}{name}", language.conventions().wit), (*text).into()));
    Ok(sdk.chain(wit).collect())
}

pub(super) fn write(folder: &Path, name: &str, text: &str) -> Result<()> {
    let path = folder.join(name);
    let parent = path.parent().unwrap_or(folder);
    fs::create_dir_all(parent).with_context(|| format!("cannot make {}", parent.display()))?;
    super::replace_file(&path, text.as_bytes())
}

/// Brings a plugin's SDK and interface to this release's, and returns the files that changed.
pub fn upgrade(folder: &Path) -> Result<Vec<String>> {
    let language = Language::of(folder)?;
    let wit = language.conventions().wit;
    if !folder.join(wit).join("plugin.wit").is_file() {
        bail!(
            "{} has no {wit}plugin.wit, so `mortise plugin new` did not make it",
            folder.display()
        );
    }
    let mut files = files(language)?;
    files.retain(|(name, text)| {
        fs::read(folder.join(name)).ok().is_none_or(|old| old != text.as_bytes())
    });
    for (name, text) in &files {
        write(folder, name, text)?;
    }
    Ok(files.into_iter().map(|(name, _)| name).collect())
}

#[test]
fn every_file_of_the_interface_and_the_sdks_is_carried() {
    for (folder, carried) in
        [("wit", WIT), ("sdk/src", RUST), ("sdk-go", GO), ("sdk-ts", TYPESCRIPT)]
    {
        let present =
            fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("assets").join(folder));
        assert_eq!(present.unwrap().count(), carried.len(), "{folder}");
    }
}
