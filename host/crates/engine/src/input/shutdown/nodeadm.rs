//! The user data of AL2023: `NodeConfig`s, alone or among the parts of a MIME archive.

use serde_json::Value as Json;

use super::encoding::unwrapped;
use super::kubelet::{read_fields, read_flags};
use super::look_alikes::{ScriptAction, action_of, keys_in, mentions_shutdown};
use super::{named, within};
use crate::input::yaml_options;
use crate::kubelet::{Declaration, SettingsFormat};

const PART_TYPE: &str = "application/node.eks.aws";
pub(super) const API_VERSION: &str = "node.eks.aws/v1alpha1";

/// One part of an archive, with its encodings undone.
pub(super) struct Part {
    pub(super) location: String,
    pub(super) is_node_config: bool,
    pub(super) text: String,
}

pub(super) fn is_archive(text: &str) -> bool {
    ["MIME-Version:", "Content-Type:"].iter().any(|start| text.trim_start().starts_with(start))
}

/// What is wrong with an archive. Each message ends a sentence about it.
#[derive(Debug, thiserror::Error)]
pub(super) enum ArchiveError {
    #[error("has a MIME header that cannot be read")]
    Header,
    #[error("has no Content-Type of multipart/mixed with a boundary")]
    NoBoundary,
    #[error("does not end with its MIME boundary")]
    Unterminated,
}

pub(super) fn parts(archive: &str, location: &str) -> Result<Vec<Part>, ArchiveError> {
    // The parser's own message may quote the text.
    let mail =
        mailparse::parse_mail(archive.trim_start().as_bytes()).map_err(|_| ArchiveError::Header)?;
    let boundary = match mail.ctype.params.get("boundary") {
        Some(boundary) if mail.ctype.mimetype.starts_with("multipart/") => boundary,
        _ => return Err(ArchiveError::NoBoundary),
    };
    let (opening, closing) = (format!("--{boundary}"), format!("--{boundary}--"));
    if !archive.lines().any(|line| line.trim_end() == closing)
        && !archive.trim_end().ends_with(&opening)
    {
        return Err(ArchiveError::Unterminated);
    }
    let parts = (1..).zip(&mail.subparts).map(|(number, part)| {
        let bytes = if part.subparts.is_empty() {
            part.get_body_raw().unwrap_or_default()
        } else {
            part.raw_bytes.to_vec()
        };
        Part {
            location: within(location, &format!("part {number}")),
            is_node_config: part.ctype.mimetype == PART_TYPE,
            text: unwrapped(&bytes).unwrap_or_else(|| String::from_utf8_lossy(&bytes).into()),
        }
    });
    Ok(parts.collect())
}

/// Parses the documents of a text that starts with a YAML map. Go's parser lets a repeated key win.
pub(super) fn documents(text: &str) -> Option<Vec<Json>> {
    let mut options = yaml_options();
    options.duplicate_keys = serde_saphyr::DuplicateKeyPolicy::LastWins;
    let documents: Vec<Json> = serde_saphyr::from_multiple_with_options(text, options).ok()?;
    if documents.first()?.is_object() { Some(documents) } else { None }
}

/// Names only the line of a fault in YAML, since the parser's own message may quote the text.
fn yaml_fault_line(text: &str) -> String {
    let fault = serde_saphyr::from_multiple_with_options::<Json>(text, yaml_options()).err();
    fault
        .and_then(|fault| fault.location())
        .map(|at| format!(" (see its line {})", at.line()))
        .unwrap_or_default()
}

fn is_node_config(document: &Json) -> bool {
    document["apiVersion"] == API_VERSION && document["kind"] == "NodeConfig"
}

/// Gathers the parts in the order in which nodeadm merges them.
pub(super) struct Reader {
    pub(super) declaration: Declaration,
    /// The flags of each `NodeConfig`, with its location. They override all files, so they go last.
    flags: Vec<(String, Vec<String>)>,
}

impl Reader {
    pub(super) fn new() -> Self {
        Self { declaration: Declaration::of(SettingsFormat::Nodeadm), flags: Vec::new() }
    }

    pub(super) fn parts(&mut self, parts: &[Part]) {
        for Part { location, is_node_config, text } in parts {
            if *is_node_config {
                self.node_configs(text, location);
            } else {
                self.script(text, location);
            }
        }
    }

    /// Reads a text that nodeadm takes for a `NodeConfig`.
    pub(super) fn node_configs(&mut self, text: &str, location: &str) {
        match documents(text).as_deref() {
            Some([first, later @ ..]) if is_node_config(first) => {
                self.node_config(first, location);
                if later.iter().any(|document| !keys_in(document).is_empty()) {
                    let cause = format!(
                        "nodeadm reads only the first YAML document of {}, and a later one has shutdown settings",
                        named(location)
                    );
                    self.declaration.drop_setting(
                        location,
                        cause,
                        "Move them into the first document, or give each document a MIME part."
                            .into(),
                    );
                }
            }
            _ => {
                let cause = format!(
                    "{} is not the YAML of a NodeConfig of {API_VERSION}{}, so nodeadm stops at it",
                    named(location),
                    yaml_fault_line(text)
                );
                unusable(cause, text, &mut self.declaration);
            }
        }
    }

    pub(super) fn node_config(&mut self, document: &Json, location: &str) {
        if document["apiVersion"] != API_VERSION {
            self.declaration.faults.push(format!("nodeadm reads only {API_VERSION}"));
        }
        read_fields(document, &["spec", "kubelet", "config"], location, &mut self.declaration);
        let flags = document["spec"]["kubelet"]["flags"].as_array().into_iter().flatten();
        self.flags
            .push((location.into(), flags.filter_map(Json::as_str).map(String::from).collect()));
    }

    /// Looks at a text that nodeadm passes over, which may still change the settings if it is run.
    pub(super) fn script(&mut self, text: &str, location: &str) {
        let Some(action) = action_of(text) else { return };
        let is_run =
            ["#!", "#cloud-", "#include"].iter().any(|start| text.trim_start().starts_with(start));
        if !is_run
            && (text.contains("NodeConfig")
                || text.contains("[settings")
                || unwrapped(text.as_bytes()).is_some())
        {
            let cause = format!(
                "{} has shutdown settings that nodeadm does not read: it is encoded, is no valid YAML{}, or has another Content-Type than {PART_TYPE}",
                named(location),
                yaml_fault_line(text)
            );
            let advice = "Write it as a plain NodeConfig; `mortise kubelet render --target nodeadm` writes one.".into();
            self.declaration.hide(cause.clone());
            self.declaration.drop_setting(location, cause, advice);
        }
        self.declaration.hide(hidden_by_script(location, action));
    }

    pub(super) fn finish(mut self) -> Declaration {
        for (location, flags) in &self.flags {
            read_flags(flags, location, &mut self.declaration);
        }
        self.declaration
    }
}

pub(super) fn hidden_by_script(location: &str, action: ScriptAction) -> String {
    format!("{} is a script that {action}, and mortise runs no scripts", named(location))
}

/// Notes user data with which no node starts. That is a fault in the shutdown settings only if it has some.
pub(super) fn unusable(cause: String, text: &str, into: &mut Declaration) {
    into.is_unparsed = true;
    if mentions_shutdown(text) { into.faults.push(cause) } else { into.hide(cause) }
}
