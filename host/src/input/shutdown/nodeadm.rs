//! The user data of AL2023: `NodeConfig`s, alone or among the parts of a MIME archive.

use serde_json::Value as Json;

use super::encoding::unwrapped;
use super::kubelet::{read_fields, read_flags};
use super::look_alikes::{keys_in, meddling, mentions_shutdown};
use super::{named, within};
use crate::input::yaml_options;
use crate::kubelet::{Declaration, SettingsFormat};

const PART_TYPE: &str = "application/node.eks.aws";
pub(super) const API_VERSION: &str = "node.eks.aws/v1alpha1";

/// One part of an archive, with its encodings undone.
pub(super) struct Part {
    pub(super) place: String,
    pub(super) is_node_config: bool,
    pub(super) text: String,
}

pub(super) fn is_archive(text: &str) -> bool {
    ["MIME-Version:", "Content-Type:"].iter().any(|start| text.trim_start().starts_with(start))
}

/// Or what is wrong with it, as the end of a sentence.
pub(super) fn parts(archive: &str, place: &str) -> Result<Vec<Part>, &'static str> {
    let mail = mailparse::parse_mail(archive.trim_start().as_bytes())
        .map_err(|_| "has a MIME header that cannot be read")?;
    let boundary = (mail.ctype.params.get("boundary"))
        .filter(|_| mail.ctype.mimetype.starts_with("multipart/"))
        .ok_or("has no Content-Type of multipart/mixed with a boundary")?;
    let (opening, closing) = (format!("--{boundary}"), format!("--{boundary}--"));
    if !archive.lines().any(|line| line.trim_end() == closing)
        && !archive.trim_end().ends_with(&opening)
    {
        return Err("does not end with its MIME boundary");
    }
    let parts = (1..).zip(&mail.subparts).map(|(number, part)| {
        let bytes = if part.subparts.is_empty() {
            part.get_body_raw().unwrap_or_default()
        } else {
            part.raw_bytes.to_vec()
        };
        Part {
            place: within(place, &format!("part {number}")),
            is_node_config: part.ctype.mimetype == PART_TYPE,
            text: unwrapped(&bytes).unwrap_or_else(|| String::from_utf8_lossy(&bytes).into()),
        }
    });
    Ok(parts.collect())
}

/// The documents of a text that starts with a YAML map. Go's parser lets a repeated key win.
pub(super) fn documents(text: &str) -> Option<Vec<Json>> {
    let mut options = yaml_options();
    options.duplicate_keys = serde_saphyr::DuplicateKeyPolicy::LastWins;
    let documents: Vec<Json> = serde_saphyr::from_multiple_with_options(text, options).ok()?;
    documents.first().is_some_and(Json::is_object).then_some(documents)
}

/// The parser's own message may quote the text.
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
    flags: Vec<(String, Vec<String>)>,
}

impl Reader {
    pub(super) fn new() -> Self {
        Self { declaration: Declaration::of(SettingsFormat::Nodeadm), flags: Vec::new() }
    }

    pub(super) fn part(&mut self, Part { place, is_node_config, text }: &Part) {
        if *is_node_config {
            self.node_configs(text, place);
        } else {
            self.script(text, place);
        }
    }

    /// A text that nodeadm takes for a `NodeConfig`.
    pub(super) fn node_configs(&mut self, text: &str, place: &str) {
        match documents(text).as_deref() {
            Some([first, later @ ..]) if is_node_config(first) => {
                self.node_config(first, place);
                if later.iter().any(|document| !keys_in(document).is_empty()) {
                    let cause = format!(
                        "nodeadm reads only the first YAML document of {}, and a later one has shutdown settings",
                        named(place)
                    );
                    self.declaration.drop_setting(
                        place,
                        cause,
                        "Move them into the first document, or give each document a MIME part."
                            .into(),
                    );
                }
            }
            _ => {
                let cause = format!(
                    "{} is not the YAML of a NodeConfig of {API_VERSION}{}, so nodeadm stops at it",
                    named(place),
                    yaml_fault_line(text)
                );
                unusable(cause, text, &mut self.declaration);
            }
        }
    }

    pub(super) fn node_config(&mut self, document: &Json, place: &str) {
        if document["apiVersion"] != API_VERSION {
            self.declaration.faults.push(format!("nodeadm reads only {API_VERSION}"));
        }
        read_fields(document, &["spec", "kubelet", "config"], place, &mut self.declaration);
        let flags = document["spec"]["kubelet"]["flags"].as_array().into_iter().flatten();
        self.flags.push((place.into(), flags.filter_map(Json::as_str).map(String::from).collect()));
    }

    /// A text that nodeadm passes over.
    pub(super) fn script(&mut self, text: &str, place: &str) {
        let Some(deed) = meddling(text) else { return };
        let is_run =
            ["#!", "#cloud-", "#include"].iter().any(|start| text.trim_start().starts_with(start));
        if !is_run
            && (text.contains("NodeConfig")
                || text.contains("[settings")
                || unwrapped(text.as_bytes()).is_some())
        {
            let cause = format!(
                "{} has shutdown settings that nodeadm does not read: it is encoded, is no valid YAML{}, or has another Content-Type than {PART_TYPE}",
                named(place),
                yaml_fault_line(text)
            );
            let advice = "Write it as a plain NodeConfig; `mortise kubelet render --target nodeadm` writes one.".into();
            self.declaration.hide(cause.clone());
            self.declaration.drop_setting(place, cause, advice);
        }
        self.declaration.hide(hidden_by_script(place, deed));
    }

    pub(super) fn finish(mut self) -> Declaration {
        for (place, flags) in &self.flags {
            read_flags(flags, place, &mut self.declaration);
        }
        self.declaration
    }
}

pub(super) fn hidden_by_script(place: &str, deed: &str) -> String {
    format!("{} is a script that {deed}, and mortise runs no scripts", named(place))
}

/// User data with which no node starts. That is a fault in the shutdown settings only if it has some.
pub(super) fn unusable(cause: String, text: &str, into: &mut Declaration) {
    into.is_unparsed = true;
    if mentions_shutdown(text) { into.faults.push(cause) } else { into.hide(cause) }
}
