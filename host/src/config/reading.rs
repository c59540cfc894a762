//! Finds the configs and the policies in files and folders.

use std::io::Read;
use std::path::{Path, PathBuf};

use mortise_engine::cluster::{Gate, PolicyKind};
use mortise_engine::input::{Input, as_utf8, files_below};
use serde_json::Value;

use super::{ConfigError, Location, parse_documents, read_text};

/// `mortise dump` has this within the first bytes of its output.
const SIGN_OF_DUMP: &str = "\"kind\":\"Dump\"";
const HEAD_BYTES: u64 = 64 << 10;

/// A config or a policy, with the folder that its paths are relative to.
pub(super) struct Part {
    pub(super) root: Location,
    pub(super) folder: PathBuf,
}

/// What a YAML document is meant to be.
#[derive(PartialEq)]
pub(crate) enum Meant {
    Config,
    Policy,
    Scenario,
    List,
    OtherObject,
}

impl Meant {
    pub(crate) fn of(root: &Location) -> Self {
        let text = |key| root.get(key).map(|value| value.to_json());
        let (Some(Value::String(api_version)), Some(Value::String(kind))) =
            (text("apiVersion"), text("kind"))
        else {
            let has = |key| root.get(key).is_some();
            return match () {
                // These are Sigstore's bundles and trusted roots, and a kustomization with no kind.
                () if has("mediaType") || has("resources") && !has("version") => Self::OtherObject,
                () if has("apiVersion") || has("kind") || has("spec") => Self::Policy,
                () if !has("version")
                    && ["name", "nodes", "expect", "objects", "error", "warning"]
                        .into_iter()
                        .any(has) =>
                {
                    Self::Scenario
                }
                () => Self::Config,
            };
        };
        // A slip in either key must be an error, and not a policy that is passed over.
        let is_of_our_group = api_version.starts_with(Gate::GROUP) && kind != "Gate";
        if kind.ends_with("List") {
            Self::List
        } else if is_of_our_group || PolicyKind::named(&kind).is_some() {
            Self::Policy
        } else {
            Self::OtherObject
        }
    }
}

/// Returns the documents of each YAML and JSON file at a path. A file with only comments has none.
pub(crate) fn documents_at(path: &Path) -> Result<Vec<(Location, PathBuf)>, ConfigError> {
    let mut files = vec![path.to_owned()];
    if path.is_dir() {
        files = files_below(path).map_err(ConfigError::nowhere)?;
        files.retain(|file| file.extension().is_none_or(|extension| extension != "toml"));
    }
    let mut documents = Vec::new();
    for file in files {
        let name = file.strip_prefix(".").unwrap_or(&file).display().to_string();
        let name = if path.is_dir() { name } else { path.display().to_string() };
        // A dump in a folder is there to be planned, and its policies would be there twice.
        let text = match is_dump(&file) {
            true if path.is_dir() => continue,
            true => policies_of_dump(&file)?,
            false => read_text(&file)?,
        };
        let is_blank =
            text.lines().all(|line| matches!(line.trim().chars().next(), None | Some('#')));
        if is_blank && path.is_dir() {
            continue;
        }
        let folder = file.parent().unwrap_or(&file);
        documents.extend(
            parse_documents(&name, &text)?.into_iter().map(|root| (root, folder.to_owned())),
        );
    }
    Ok(documents)
}

fn is_dump(file: &Path) -> bool {
    let mut head = Vec::new();
    // A pipe can be read only once.
    let read = file.is_file()
        && std::fs::File::open(file)
            .and_then(|opened| as_utf8(opened)?.take(HEAD_BYTES).read_to_end(&mut head))
            .is_ok();
    read && String::from_utf8_lossy(&head)
        .lines()
        .nth(1)
        .is_some_and(|line| line.contains(SIGN_OF_DUMP))
}

/// Returns a List of the policies in a dump.
fn policies_of_dump(file: &Path) -> Result<String, ConfigError> {
    let input = Input::new(Vec::new(), Vec::new(), false);
    let cluster = input.path(file).and_then(Input::finish).map_err(ConfigError::nowhere)?;
    let items = Vec::from_iter(cluster.policies().iter().map(|policy| policy.manifest()));
    Ok(serde_json::json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string())
}

/// Returns the configs and the policies among the documents that `name` has.
///
/// A GitOps folder also has other objects and a policy's tests, so those are passed over.
pub(super) fn parts_of(
    name: &str,
    documents: Vec<(Location, PathBuf)>,
) -> Result<Vec<Part>, ConfigError> {
    let (mut parts, mut has_empty_list) = (Vec::new(), false);
    for (root, folder) in documents {
        let mut roots = vec![root];
        if Meant::of(&roots[0]) == Meant::List {
            let items = roots[0].at("items");
            roots = (0..).map_while(|index: usize| items.get(index)).collect();
            has_empty_list |= roots.is_empty();
        }
        for root in roots
            .into_iter()
            .filter(|root| matches!(Meant::of(root), Meant::Config | Meant::Policy))
        {
            parts.push(Part { root, folder: folder.clone() });
        }
    }
    if parts.is_empty() && !has_empty_list {
        return Err(ConfigError::in_file(
            name,
            None,
            "has no config, which starts with `version: 1`, and no policy",
        ));
    }
    Ok(parts)
}
