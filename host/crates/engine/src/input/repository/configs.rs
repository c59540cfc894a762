//! Finds mortise's own configs and policies in a repository. The reader of configs then checks them.

use std::path::PathBuf;

use serde_json::Value;

use crate::cluster::Gate;
use crate::cluster::{PolicyKind, Text};
use crate::input::{Outline, yaml_options};

/// A file has one of these words if it has a config or a policy.
const SIGNS: [&str; 6] = ["DisruptionPolicy", "plugin", "budgets", "teams", "facts", "safety"];

#[derive(Debug)]
#[doc(hidden)]
pub struct ConfigFile {
    pub name: Text,
    pub path: PathBuf,
    pub text: String,
    /// Each config or policy in it, as the index of its document and a JSON pointer.
    pub parts: Vec<(usize, String)>,
}

/// Returns the parts of a [`ConfigFile`].
pub(super) fn parts_of(name: &str, text: &str) -> Vec<(usize, String)> {
    let file_name = name.rsplit(['/', '\\']).next().unwrap_or(name);
    let is_named_as_ours = ["mortise.yaml", "mortise.yml", "mortise.json"].contains(&file_name);
    // Parsing every manifest a second time would double the time of a lint.
    let may_have_one = text.contains("DisruptionPolicy")
        || text.contains(Gate::GROUP)
        || text.contains("use") && text.contains("plugins")
        || !text.contains("apiVersion") && SIGNS.iter().any(|sign| text.contains(sign));
    if !may_have_one && !is_named_as_ours {
        return Vec::new();
    }
    let documents: Result<Vec<Outline>, _> =
        serde_saphyr::from_str_multiple_with_options(text, yaml_options());
    let Ok(documents) = documents else {
        let is_broken_config =
            is_named_as_ours && !text.contains("apiVersion") && !text.contains("{{");
        return if is_broken_config { vec![(0, String::new())] } else { Vec::new() };
    };
    let mut parts = Vec::new();
    for (index, document) in documents.iter().map(Outline::to_json).enumerate() {
        let mut pointers = Vec::new();
        let has_version = document.get("version").is_some() && document.get("apiVersion").is_none();
        if has_version && (is_named_as_ours || is_config(&document)) {
            pointers.push(String::new());
        } else {
            find_below(&document, "", &mut pointers);
        }
        parts.extend(pointers.into_iter().map(|pointer| (index, pointer)));
    }
    parts
}

/// Other programs have `plugins` and `budgets` too, so this goes by what is in those.
fn is_config(value: &Value) -> bool {
    let any_has = |list: &str, key: &str| {
        value[list].as_array().is_some_and(|items| items.iter().any(|item| item.get(key).is_some()))
    };
    any_has("plugins", "use")
        || any_has("budgets", "nodes")
        || any_has("plugin", "use")
        || value["teams"]
            .as_object()
            .is_some_and(|teams| teams.keys().any(|key| key.eq_ignore_ascii_case("maxHold")))
}

/// The chart's values have the config under `config`, and may themselves be within a HelmRelease or an
/// umbrella chart's values.
fn find_below(value: &Value, pointer: &str, found: &mut Vec<String>) {
    let is_of_our_group =
        value["apiVersion"].as_str().is_some_and(|version| version.starts_with(Gate::GROUP));
    let is_policy = |kind: &str| {
        PolicyKind::named(kind).is_some()
            || is_of_our_group && kind != "Gate" && !kind.ends_with("List")
    };
    if value["kind"].as_str().is_some_and(is_policy) && value.get("metadata").is_some() {
        let is_ours =
            value["apiVersion"].as_str().is_some_and(|version| version.contains("mortise"));
        if is_ours {
            found.push(pointer.into());
        }
        return;
    }
    for (index, item) in value["items"].as_array().into_iter().flatten().enumerate() {
        find_below(item, &format!("{pointer}/items/{index}"), found);
    }
    for (key, member) in value.as_object().into_iter().flatten() {
        let pointer = format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1"));
        if key == "config" && is_config(member) {
            found.push(pointer);
        } else if member.is_object() {
            find_below(member, &pointer, found);
        }
    }
}
