//! Settings that are given on their own, outside any node class.

use serde_json::Value as Json;

use super::encoding::unwrapped;
use super::kubelet::read_fields;
use super::nodeadm::{self, Reader};
use super::{bottlerocket, named};
use crate::input::Fault;
use crate::kubelet::Declaration;

/// A larger file is a dump.
pub(in crate::input) const MOST_FILE_BYTES: u64 = 1 << 20;

/// A `NodeConfig`, a `KubeletConfiguration`, or a node's `configz` reply.
pub(in crate::input) fn of_document(document: &Json) -> Declaration {
    if document["kind"] == "NodeConfig" {
        let mut reader = Reader::new();
        reader.node_config(document, "");
        return reader.finish();
    }
    let mut declaration = Declaration::default();
    read_fields(document.get("kubeletconfig").unwrap_or(document), &[], "", &mut declaration);
    declaration
}

/// User data in a form that is no YAML or JSON. `None` for any other text.
pub(in crate::input) fn of_file(text: &str) -> Result<Option<Declaration>, Fault> {
    // Plain YAML goes the way of every other object, whose errors name the line.
    let is_an_object = text.trim_start().starts_with(['{', '[']) && !text.contains("[settings")
        || !nodeadm::is_archive(text)
            && !text.starts_with("#!/")
            && text.contains("apiVersion")
            && bottlerocket::parse(text).is_err();
    if is_an_object { Ok(None) } else { of_user_data(text, "") }
}

/// As a machine gets it. `None` where it is in no known form.
pub(super) fn of_user_data(text: &str, place: &str) -> Result<Option<Declaration>, Fault> {
    let decoded = unwrapped(text.as_bytes());
    let text = decoded.as_deref().unwrap_or(text);
    let mut reader = Reader::new();
    if nodeadm::is_archive(text) {
        let parts = nodeadm::parts(text, place)
            .map_err(|flaw| Fault { position: None, cause: format!("it {flaw}") })?;
        parts.iter().for_each(|part| reader.part(part));
        if parts.iter().all(|part| !part.is_node_config) {
            reader
                .declaration
                .hide(format!("{} has no NodeConfig, and mortise runs no scripts", named(place)));
        }
    } else if nodeadm::documents(text)
        .is_some_and(|documents| nodeadm::is_node_config(&documents[0]))
    {
        reader.node_configs(text, place);
    } else if text.starts_with("#!/") && nodeadm::documents(text).is_none() {
        reader
            .declaration
            .hide(format!("{} is a script, and mortise runs no scripts", named(place)));
    } else if text
        .lines()
        .any(|line| line.trim_start_matches([' ', '\t', '[', '"']).starts_with("settings"))
    {
        return match bottlerocket::parse(text) {
            Ok(document) => {
                Ok(document.get("settings").map(|_| bottlerocket::read(&document, place)))
            }
            Err(fault)
                if nodeadm::documents(text).is_none()
                    && text.lines().any(|line| line.trim_start().starts_with("[settings")) =>
            {
                Err(fault)
            }
            Err(_) => Ok(None),
        };
    } else {
        return Ok(None);
    }
    Ok(Some(reader.finish()))
}
