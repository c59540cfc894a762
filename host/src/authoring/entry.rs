//! The entry that `plugin inspect`, `push` and `pull` offer to paste.

use mortise_engine::plan::Hook;
use mortise_engine::text::{sha256, to_json_line};
use mortise_sandbox::Inspection;

/// Returns a plugin's entry as one line of YAML. It is pinned, and allows only what the plugin registers
/// with the settings that it was tried with.
pub(super) fn entry_for(source: &str, bytes: &[u8], inspection: &Inspection) -> String {
    let name = &inspection.description.name;
    let name = if name.is_empty() { "plugin" } else { name };
    let mut keys =
        vec![format!("name: {}", to_json_line(&name)), format!("use: {}", to_json_line(&source))];
    let is_bundled = source.starts_with("builtin:");
    // A reference has its digest, and a bundled plugin changes with mortise.
    if !is_bundled && !source.starts_with("oci://") {
        keys.push(format!("sha256: \"{}\"", sha256(bytes)));
    }
    if inspection.settings.as_object().is_some_and(|settings| !settings.is_empty()) {
        keys.push(format!("settings: {}", to_json_line(&inspection.settings)));
    }
    let Ok(registration) = &inspection.registration else {
        // The error at the first load names the hooks that it needs.
        return format!("{{{}, allow: []}}", keys.join(", "));
    };
    let mut hooks = Vec::from_iter(
        Hook::ALL.into_iter().filter(|hook| hook.is_registered(registration)).map(Hook::name),
    );
    // No registration tells whether a veto ever stops. A bundled plugin is trusted to do so only with cause.
    if is_bundled && Hook::Veto.is_registered(registration) {
        hooks.push("stop");
    }
    keys.push(format!("allow: [{}]", hooks.join(", ")));
    if !registration.fields.is_empty() {
        keys.push(format!(
            "allowFields: {}",
            to_json_line(&Vec::from_iter(registration.fields.iter().map(ToString::to_string)))
        ));
    }
    if !registration.facts.is_empty() {
        keys.push(format!("allowFacts: {}", to_json_line(&registration.facts)));
    }
    format!("{{{}}}", keys.join(", "))
}
