//! `plugin new`: a working policy in a folder that needs nothing of this repository.

use std::fs;
use std::path::Path;

use anyhow::{Result, bail, ensure};

use super::assets::asset;
use super::{Language, sdk};

/// The name that the templates have, since Rust's is also built and linted as it stands.
const TEMPLATE_NAME: &str = "lifecycle";

/// The files that are the author's from then on.
fn own_files(language: Language, name: &str) -> Vec<(&'static str, String)> {
    let named = |text: &str, before: &str| {
        text.replacen(&format!("{before}{TEMPLATE_NAME}"), &format!("{before}{name}"), 1)
    };
    let package = |file_name: &'static str, source: &str| {
        vec![
            (file_name, named(source, "name: \"")),
            ("package.json", named(asset!("templates/js/package.json"), "\"")),
            ("tsconfig.json", asset!("templates/js/tsconfig.json").into()),
        ]
    };
    match language {
        Language::Rust => {
            // The crate gets an empty workspace of its own, so that it also builds inside another.
            let manifest = named(asset!("templates/rust/Cargo.toml.in"), "\"")
                .replace("../../sdk", sdk::FOLDER)
                + "\n[profile.release]\nopt-level = \"s\"\nlto = true\nstrip = true\n\n[workspace]\n";
            vec![("Cargo.toml", manifest), ("src/lib.rs", asset!("templates/rust/lib.rs").into())]
        }
        Language::Go => vec![
            ("policy.go", named(asset!("templates/go/policy.go"), "Name:      \"")),
            ("go.mod", named(asset!("templates/go/go.mod.in"), "module example.com/")),
        ],
        Language::Python => vec![
            ("policy.py", named(asset!("templates/python/policy.py"), "identify(\"")),
            ("requirements.txt", asset!("templates/python/requirements.txt").into()),
            ("pyproject.toml", asset!("templates/python/pyproject.toml").into()),
        ],
        Language::Ts => package("policy.ts", asset!("templates/ts/policy.ts")),
        Language::Js => package("policy.js", asset!("templates/js/policy.js")),
    }
}

/// Writes a plugin that is named after its folder, which must be new or empty.
pub fn scaffold(folder: &Path, language: Language) -> Result<()> {
    let shown = folder.display();
    if let Ok(entries) = fs::read_dir(folder) {
        let is_in_use = entries.flatten().any(|entry| entry.file_name() != ".git");
        ensure!(!is_in_use, "{shown} is not empty; name a new folder");
    }
    let name = name_of(folder)?;
    let conventions = language.conventions();
    let fill = |text: &str| {
        let slots = [
            ("{{name}}", &*name),
            ("{{source}}", conventions.source),
            ("{{wit}}", conventions.wit),
            ("{{setup}}", language.setup()),
            ("{{check}}", conventions.check),
        ];
        slots.iter().fold(text.to_owned(), |text, (slot, value)| text.replace(slot, value))
    };
    let mut files = own_files(language, &name);
    files.extend([
        ("README.md", fill(asset!("templates/README.md.in"))),
        ("mortise.yaml", fill(asset!("templates/mortise.yaml.in"))),
        ("tests/scenarios.yaml", asset!("templates/scenarios.yaml").into()),
        (".gitignore", format!("/plugin.wasm\n{}", conventions.ignored)),
    ]);
    for (path, text) in files {
        sdk::write(folder, path, &text)?;
    }
    for (path, text) in sdk::files(language)? {
        sdk::write(folder, &path, &text)?;
    }
    Ok(())
}

/// Makes a name that Cargo and npm both take from the folder's name.
fn name_of(folder: &Path) -> Result<String> {
    let absolute = std::path::absolute(folder)?;
    let given = absolute.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let words: Vec<_> = given
        .split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
        .filter(|word| !word.is_empty())
        .collect();
    match words.join("-") {
        name if ["mortise-sdk", "schemars", "serde"].contains(&&*name) => {
            bail!("{name:?} is the name of a dependency; choose another")
        }
        name if name.starts_with(|c: char| c.is_ascii_lowercase()) => Ok(name),
        name => Ok(format!("policy-{name}").trim_end_matches('-').into()),
    }
}
