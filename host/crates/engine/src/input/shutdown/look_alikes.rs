//! Tells keys and scripts that are about graceful shutdown from those that are not.

use std::fmt;

use serde_json::Value;

use super::encoding::unwrapped;
use crate::kubelet::Key;

/// Where a kubelet's or nodeadm's settings lie on a machine.
const SETTINGS_PATHS: [&str; 5] =
    ["nodeadm.d", "config.json.d", "kubelet/config", "kubelet-config", "kubelet.conf.d"];
const DECODERS: [&str; 3] = ["base64 -d", "base64 --d", "b64decode"];
const DOWNLOADS: [&str; 5] = ["curl ", "wget ", "aws s3", "aws ssm", "aws secretsmanager"];

fn letters(text: &str) -> String {
    text.chars().filter(char::is_ascii_alphabetic).map(|c| c.to_ascii_lowercase()).collect()
}

/// Returns the setting that a key was probably meant as. A key that has one is safe to print.
pub(super) fn meant_as(key: &str) -> Option<Key> {
    let is_a_word =
        key.len() <= 64 && key.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    if !is_a_word {
        return None;
    }
    let key = letters(key);
    let distance = |setting: &Key| strsim::osa_distance(&key, &letters(setting.name()));
    let nearest =
        Key::FIELDS.into_iter().chain([Key::Gate, Key::PriorityGate]).min_by_key(distance)?;
    let is_about_shutdown = key.contains("shutdown")
        && ["grace", "critical", "priority"].iter().any(|word| key.contains(word));
    if distance(&nearest) <= 3 {
        Some(nearest)
    } else if key.starts_with("gracefulnode") && key.contains("priority") {
        Some(Key::PriorityGate)
    } else if key.contains("gracefulnodeshutdown") {
        Some(Key::Gate)
    } else if !is_about_shutdown {
        None
    } else if key.contains("critical") {
        Some(Key::Critical)
    } else if key.contains("priority") {
        Some(Key::ByPriority)
    } else {
        Some(Key::Total)
    }
}

/// A key that is a shutdown setting, or looks like one.
pub(super) struct LookAlike<'a> {
    /// The keys that lead to it.
    pub(super) path: Vec<&'a str>,
    pub(super) key: &'a str,
    pub(super) meant: Key,
}

/// Finds the keys that look like shutdown settings, at any depth of a document.
pub(super) fn keys_in(value: &Value) -> Vec<LookAlike<'_>> {
    fn walk<'a>(value: &'a Value, path: &mut Vec<&'a str>, found: &mut Vec<LookAlike<'a>>) {
        for (key, member) in value.as_object().into_iter().flatten() {
            match meant_as(key) {
                Some(meant) => found.push(LookAlike { path: path.clone(), key, meant }),
                // The keys in these maps are the user's own.
                None if ["labels", "annotations", "tags"].contains(&&**key) => {}
                None => {
                    path.push(key);
                    walk(member, path, found);
                    path.pop();
                }
            }
        }
    }
    let mut found = Vec::new();
    walk(value, &mut Vec::new(), &mut found);
    found
}

/// Whether a text names a shutdown setting outside its comments, as it stands or as a whole in base64.
pub(super) fn mentions_shutdown(text: &str) -> bool {
    let names = |text: &str| {
        code_lines(text)
            .map(letters)
            .any(|line| line.contains("shutdowngrace") || line.contains("gracefulnodeshutdown"))
    };
    names(text) || unwrapped(text.as_bytes()).is_some_and(|text| names(&text))
}

/// Something that a script does, by which it could change the settings.
#[derive(Clone, Copy)]
pub(super) enum ScriptAction {
    NamesSetting,
    DecodesBase64,
    DownloadsConfig,
}

impl fmt::Display for ScriptAction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NamesSetting => "names a shutdown setting",
            Self::DecodesBase64 => "decodes base64",
            Self::DownloadsConfig => "downloads something and touches the kubelet's config",
        })
    }
}

pub(super) fn action_of(script: &str) -> Option<ScriptAction> {
    let has = |line: &str, words: &[&str]| words.iter().any(|word| line.contains(word));
    // What a machine asks its own metadata service for is no file of settings.
    let downloads = |line: &str| {
        has(line, &DOWNLOADS) && !has(line, &["/latest/meta-data", "/latest/api/token"])
    };
    if mentions_shutdown(script) {
        Some(ScriptAction::NamesSetting)
    } else if code_lines(script).any(|line| has(line, &DECODERS)) {
        Some(ScriptAction::DecodesBase64)
    } else if code_lines(script).any(downloads)
        && code_lines(script).any(|line| has(line, &SETTINGS_PATHS))
    {
        Some(ScriptAction::DownloadsConfig)
    } else {
        None
    }
}

fn code_lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().filter(|line| !line.trim_start().starts_with('#'))
}

/// Quotes a value for a message only if it looks like a duration, which no secret does.
pub(super) fn shown(value: &Value) -> String {
    let text = value.as_str().map_or_else(|| value.to_string(), String::from);
    let is_like_a_duration = text.len() <= 10
        && text.starts_with(|c: char| c.is_ascii_digit() || c == '-')
        && text.chars().all(|c| c.is_ascii_digit() || "-. dhminsec".contains(c));
    if is_like_a_duration { value.to_string() } else { "its value".into() }
}
