//! What Karpenter makes of an `EC2NodeClass`, by its AMI family.

use serde_json::Value as Json;

use super::kubelet::read_fields;
use super::look_alikes::{LookAlike, action_of, keys_in, mentions_shutdown};
use super::nodeadm::{self, Reader, hidden_by_script, unusable};
use super::{bottlerocket, file};
use crate::kubelet::{Declaration, Dropped, SettingsFormat};

const USER_DATA: &str = "spec.userData";
const KUBELET: &str = "spec.kubelet";

pub(in crate::input) fn of_node_class(spec: &Json) -> Declaration {
    let user_data = spec["userData"].as_str().unwrap_or_default();
    let family = family(spec);
    if !spec["userData"].is_string() && !spec["userData"].is_null() {
        let mut declaration = Declaration::default();
        let cause = format!(
            "{USER_DATA} is not a string, so the API server refuses it; write `userData: |`"
        );
        unusable(cause, &spec["userData"].to_string(), &mut declaration);
        return declaration;
    }
    let mut declaration = match family.as_deref() {
        Some("al2023") => al2023(user_data, &spec["kubelet"]),
        Some("bottlerocket") => bottlerocket(user_data),
        Some("al2") => al2(user_data),
        Some("custom") => custom(user_data),
        Some(_) => hidden("mortise reads the user data of AL2023, Bottlerocket and AL2 only"),
        None => hidden("the node class has neither an amiFamily nor an alias"),
    };
    for (key, value) in spec.as_object().into_iter().flatten() {
        let is_misspelt =
            key != "userData" && key.replace(['-', '_'], "").eq_ignore_ascii_case("userData");
        if is_misspelt && value.as_str().is_some_and(mentions_shutdown) {
            declaration.drop_setting(
                "spec",
                format!("an EC2NodeClass has no field {key}"),
                "Rename it to userData.".into(),
            );
        }
    }
    for LookAlike { path, key, meant } in keys_in(spec) {
        let (location, cause, advice) = match (path.first(), family.as_deref()) {
            (Some(&"kubelet"), Some("al2023") | None) => continue,
            (Some(&"kubelet"), Some("custom")) => (
                KUBELET,
                format!(
                    "Karpenter applies nothing of {KUBELET} to the family Custom, so {key} is lost"
                ),
                in_user_data(),
            ),
            (Some(&"kubelet"), _) => (
                KUBELET,
                format!(
                    "{key} in {KUBELET} works only with AL2023; here Karpenter drops it, or launches no node"
                ),
                in_user_data(),
            ),
            _ => (
                "spec",
                format!("an EC2NodeClass has no field {key}"),
                format!("Set {} in {USER_DATA}.", meant.name_in(declaration.format)),
            ),
        };
        declaration.drop_setting(location, cause, advice);
    }
    declaration
}

fn in_user_data() -> String {
    format!("Set it in {USER_DATA}; `mortise kubelet render` writes that.")
}

pub(in crate::input) fn of_node_pool(spec: &Json) -> Vec<Dropped> {
    let dropped = keys_in(spec).into_iter().map(|LookAlike { path, key, .. }| Dropped {
        location: [&["spec"], &path[..], &[key]].concat().join("."),
        cause: format!("a NodePool has no field {key}, so it never reaches the kubelet"),
        advice: format!("Remove it, and set it in the node class's {USER_DATA}; `mortise kubelet render` writes that."),
    });
    dropped.collect()
}

fn family(spec: &Json) -> Option<String> {
    let mut terms = spec["amiSelectorTerms"].as_array().into_iter().flatten();
    let of_alias = || terms.find_map(|term| term["alias"].as_str()?.split('@').next());
    spec["amiFamily"].as_str().or_else(of_alias).map(str::to_ascii_lowercase)
}

fn hidden(cause: &str) -> Declaration {
    Declaration { hidden: Some(cause.into()), ..Declaration::default() }
}

/// Karpenter's own part, made of `spec.kubelet`, goes last.
fn al2023(user_data: &str, kubelet: &Json) -> Declaration {
    let mut reader = Reader::new();
    if nodeadm::is_archive(user_data) {
        match nodeadm::parts(user_data, USER_DATA) {
            Ok(parts) => reader.parts(&parts),
            Err(flaw) => unusable(launches_nothing(flaw), user_data, &mut reader.declaration),
        }
    } else if nodeadm::documents(user_data).is_some() && !user_data.starts_with("#!") {
        reader.node_configs(user_data, USER_DATA);
    } else {
        reader.script(user_data, USER_DATA);
    }
    read_fields(kubelet, &[], KUBELET, &mut reader.declaration);
    reader.finish()
}

fn bottlerocket(user_data: &str) -> Declaration {
    bottlerocket::parse(user_data)
        .map(|document| bottlerocket::read(&document, USER_DATA))
        .unwrap_or_else(|fault| {
            let line = fault.position.map_or(1, |position| position.line);
            let mut declaration = Declaration::of(SettingsFormat::Bottlerocket);
            unusable(
                launches_nothing(format!("is not valid TOML on its line {line}")),
                user_data,
                &mut declaration,
            );
            declaration
        })
}

fn launches_nothing(flaw: impl std::fmt::Display) -> String {
    format!("{USER_DATA} {flaw}, so Karpenter launches no node")
}

/// AL2 sets no shutdown period by itself, and only a script can set one.
fn al2(user_data: &str) -> Declaration {
    let mut declaration = Declaration::default();
    let parts = if nodeadm::is_archive(user_data)
        && let Ok(parts) = nodeadm::parts(user_data, USER_DATA)
    {
        parts
    } else {
        vec![nodeadm::Part {
            location: USER_DATA.into(),
            is_node_config: false,
            text: user_data.into(),
        }]
    };
    for part in parts {
        let Some(action) = action_of(&part.text) else { continue };
        if matches!(file::of_user_data(&part.text, ""), Ok(Some(read)) if read.hidden.is_none()) {
            let cause = format!(
                "{} is written for AL2023 or Bottlerocket, and nothing on AL2 reads it",
                part.location
            );
            declaration.drop_setting(
                &part.location,
                cause,
                "Change the AMI family, or edit the kubelet's config in a script.".into(),
            );
        } else {
            declaration.hide(hidden_by_script(&part.location, action));
        }
    }
    declaration
}

/// The machine gets the user data as it is, so its form shows what reads it.
fn custom(user_data: &str) -> Declaration {
    let declared = file::of_user_data(user_data, USER_DATA).ok().flatten();
    declared.unwrap_or_else(|| hidden("the family is Custom, and the user data is neither a NodeConfig nor Bottlerocket's TOML"))
}
