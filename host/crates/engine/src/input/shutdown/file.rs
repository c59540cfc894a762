//! Settings that are given on their own, outside any node class.

use serde_json::Value as Json;

use super::encoding::unwrapped;
use super::kubelet::read_fields;
use super::nodeadm::{self, Reader};
use super::{bottlerocket, named};
use crate::input::Fault;
use crate::kubelet::Declaration;

/// A larger file is a dump.
pub(in crate::input) const MOST_FILE_BYTES: u64 = 256 << 10;

/// Reads a `NodeConfig`, a `KubeletConfiguration`, or a node's `configz` reply.
pub(in crate::input) fn of_document(document: &Json) -> Declaration {
    if document["kind"] == "NodeConfig" {
        let mut reader = Reader::new();
        reader.node_config(document, "");
        return reader.finish();
    }
    let mut declaration =
        Declaration { is_whole: document.get("kubeletconfig").is_some(), ..Declaration::default() };
    read_fields(document.get("kubeletconfig").unwrap_or(document), &[], "", &mut declaration);
    declaration
}

enum Form {
    Archive,
    NodeConfigs,
    Script,
    Toml(Result<Json, Fault>),
}

fn form_of(text: &str) -> Option<Form> {
    let documents = || nodeadm::documents(text);
    let is_node_config = |document: &Json| document["kind"] == "NodeConfig";
    let is_table = |line: &str| {
        line.trim_start()
            .strip_prefix('[')
            .is_some_and(|name| name.trim_start().starts_with("settings"))
    };
    if nodeadm::is_archive(text) {
        return Some(Form::Archive);
    }
    if text.contains("node.eks.aws")
        && documents().is_some_and(|all| all.iter().all(is_node_config))
    {
        return Some(Form::NodeConfigs);
    }
    if text.starts_with("#!/") && documents().is_none() {
        return Some(Form::Script);
    }
    match bottlerocket::parse(text) {
        Ok(document) if document.get("settings").is_some() => Some(Form::Toml(Ok(document))),
        // Broken TOML is known by the header of a table. But a manifest can have such a line too, in
        // a node class's user data.
        Err(fault)
            if text.lines().any(is_table)
                && !text.contains("apiVersion")
                && documents().is_none() =>
        {
            Some(Form::Toml(Err(fault)))
        }
        _ => None,
    }
}

/// Reads user data as a machine gets it. Returns `None` for any other text.
pub(in crate::input) fn of_user_data(
    text: &str,
    location: &str,
) -> Result<Option<Declaration>, Fault> {
    let decoded = unwrapped(text.as_bytes());
    let text = decoded.as_deref().unwrap_or(text);
    let mut reader = Reader::new();
    match form_of(text) {
        None => return Ok(None),
        Some(Form::Toml(document)) => return Ok(Some(bottlerocket::read(&document?, location))),
        Some(Form::NodeConfigs) => reader.node_configs(text, location),
        Some(Form::Script) => reader
            .declaration
            .hide(format!("{} is a script, and mortise runs no scripts", named(location))),
        Some(Form::Archive) => {
            let parts = nodeadm::parts(text, location)
                .map_err(|flaw| Fault { position: None, cause: format!("it {flaw}") })?;
            reader.parts(&parts);
            if parts.iter().all(|part| !part.is_node_config) {
                reader.declaration.hide(format!(
                    "{} has no NodeConfig, and mortise runs no scripts",
                    named(location)
                ));
            }
        }
    }
    Ok(Some(reader.finish()))
}
