//! Tells keys and scripts that are about graceful shutdown from those that are not.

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

/// The setting that a key was probably meant as. Such a key is safe to print.
pub(super) fn meant_as(key: &str) -> Option<Key> {
    let is_a_word =
        key.len() <= 64 && key.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    let key = letters(key);
    let distance = |each: &Key| strsim::osa_distance(&key, &letters(each.name()));
    let nearest =
        Key::FIELDS.into_iter().chain([Key::Gate, Key::PriorityGate]).min_by_key(distance)?;
    let is_about_shutdown = key.contains("shutdown")
        && ["grace", "critical", "priority"].iter().any(|word| key.contains(word));
    match nearest {
        _ if !is_a_word => None,
        _ if distance(&nearest) <= 3 => Some(nearest),
        _ if key.starts_with("gracefulnode") && key.contains("priority") => Some(Key::PriorityGate),
        _ if key.contains("gracefulnodeshutdown") => Some(Key::Gate),
        _ if !is_about_shutdown => None,
        _ if key.contains("critical") => Some(Key::Critical),
        _ if key.contains("priority") => Some(Key::ByPriority),
        _ => Some(Key::Total),
    }
}

/// Each key that looks like a shutdown setting, with the keys that lead to it.
pub(super) fn keys_in(value: &Value) -> Vec<(Vec<&str>, &str, Key)> {
    fn walk<'a>(
        value: &'a Value,
        path: &mut Vec<&'a str>,
        found: &mut Vec<(Vec<&'a str>, &'a str, Key)>,
    ) {
        for (key, member) in value.as_object().into_iter().flatten() {
            match meant_as(key) {
                Some(meant) => found.push((path.clone(), key, meant)),
                // Their keys are the user's own.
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

/// What a script does that could change the settings, as the end of a sentence.
pub(super) fn meddling(script: &str) -> Option<&'static str> {
    let has = |line: &str, words: &[&str]| words.iter().any(|word| line.contains(word));
    if mentions_shutdown(script) {
        Some("names a shutdown setting")
    } else if code_lines(script).any(|line| has(line, &DECODERS)) {
        Some("decodes base64")
    } else {
        // What a machine asks its own metadata service for is no file of settings.
        let fetches = |line: &str| {
            has(line, &DOWNLOADS) && !has(line, &["/latest/meta-data", "/latest/api/token"])
        };
        let downloads = code_lines(script).any(fetches)
            && code_lines(script).any(|line| has(line, &SETTINGS_PATHS));
        downloads.then_some("downloads something and touches the kubelet's config")
    }
}

fn code_lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().filter(|line| !line.trim_start().starts_with('#'))
}

/// A value for a message: itself if it looks like a duration, which no secret does.
pub(super) fn shown(value: &Value) -> String {
    let text = value.as_str().map_or_else(|| value.to_string(), String::from);
    let is_like_a_duration = text.len() <= 10
        && text.starts_with(|c: char| c.is_ascii_digit() || c == '-')
        && text.chars().all(|c| c.is_ascii_digit() || "-. dhminsec".contains(c));
    if is_like_a_duration { value.to_string() } else { "its value".into() }
}
