//! What a file seems to hold beyond the objects that were read of it.

use super::documents::{Document, documents};
use super::files::{Form, Manifest};
use crate::cluster::Text;
use crate::input::decode::Skipped;
use crate::input::variables::has_template_tags;

const KARPENTERS: [&str; 4] = ["NodePool", "EC2NodeClass", "Provisioner", "AWSNodeTemplate"];
const WORKLOADS: [&str; 6] = ["Deployment", "StatefulSet", "DaemonSet", "Job", "CronJob", "Pod"];
const SETTINGS: [&str; 2] = ["KubeletConfiguration", "NodeConfig"];
const PDB: &str = "PodDisruptionBudget";

/// How many lines from an object's `kind` its `metadata` or `spec` is looked for.
const NEAR: usize = 40;

/// A place that was not checked, or not in full.
#[derive(Debug)]
pub(crate) struct Unread {
    pub(crate) file: Text,
    pub(crate) line: u64,
    pub(crate) obstacle: Obstacle,
    /// The kinds that it seems to hold, and that could have a finding.
    pub(crate) kinds: Vec<&'static str>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Obstacle {
    Template,
    /// A template that is valid YAML as it stands.
    OpenValues,
    Broken(String),
    /// The object is a part of another, or of a values file.
    Embedded,
    Script,
    /// A kustomization changes a NodePool.
    Patches,
    /// A kustomization takes resources from outside the folders that were named.
    Elsewhere,
    OldApi {
        api_version: String,
        kind: String,
        name: Option<String>,
    },
    /// The command, and its complaint.
    RenderFailed(&'static str, String),
    /// The chart's default values leave the object out.
    NotRendered,
}

impl Unread {
    pub(super) fn at(file: Text, line: u64, obstacle: Obstacle) -> Self {
        Self { file, line, obstacle, kinds: Vec::new() }
    }
}

/// One for each object of an old API, and one for each other obstacle in the file.
pub(super) fn of_file(file: &Manifest, text: &str, skipped: Vec<Skipped>) -> Vec<Unread> {
    let (mut unread, mut faults) = (Vec::new(), Vec::new());
    for each in skipped {
        match each {
            Skipped::Faulty(line, fault) => faults.push((line, fault)),
            Skipped::OldApi { line, type_name, name } => {
                let (api_version, kind) = (type_name.api_version, type_name.kind);
                let obstacle = Obstacle::OldApi { api_version, kind, name };
                unread.push(Unread::at(file.name.clone(), line, obstacle));
            }
        }
    }
    let old = unread.len();
    if !text.contains("kind") && file.form != Form::Toml {
        return unread;
    }
    let is_karpenters =
        ["karpenter", "Karpenter", "odeClass"].iter().any(|each| text.contains(each));
    let mut read: Vec<u64> = file.objects.iter().map(|object| object.origin.line).collect();
    read.extend(unread.iter().map(|each| each.line));
    read.sort_unstable();
    let documents = documents(text);
    let end = documents.last().map_or(0, |last| last.lines.end);
    for document in &documents {
        let lines = &document.lines;
        // A fault beyond the text that was searched goes with the last document.
        let is_here = |line: &u64| lines.contains(line) || *line >= end && lines.end == end;
        let fault = faults.iter().find(|(line, _)| is_here(line)).map(|(_, fault)| fault);
        let was_read =
            read.get(read.partition_point(|line| *line < lines.start)).is_some_and(is_here);
        let is_open = file.form == Form::Template && document.text.contains("${")
            || has_template_tags(document.text);
        if was_read && fault.is_none() && !is_open {
            continue;
        }
        let mut kinds = kinds_in(document);
        kinds.retain(|(_, kind)| is_karpenters || !KARPENTERS.contains(kind));
        let (mut line, has_kinds) =
            (kinds.first().map_or(lines.start, |(line, _)| *line), !kinds.is_empty());
        let obstacle = match fault {
            _ if file.form == Form::Script => Obstacle::Script,
            _ if file.form == Form::Program => Obstacle::Template,
            Some(_) if is_open || file.form == Form::Template => Obstacle::Template,
            Some(fault) => {
                line = fault.position.map_or(line, |position| position.line);
                Obstacle::Broken(fault.cause.lines().next().unwrap_or_default().into())
            }
            // Pods and dumps have the tags of other programs in their scripts and annotations.
            None if was_read && (file.form != Form::Template || !has_kinds) => {
                let is_open_pool = file.objects.iter().any(|object| {
                    is_here(&object.origin.line) && object.is_pool() && !object.is_stored()
                });
                if !is_open_pool {
                    continue;
                }
                Obstacle::OpenValues
            }
            None if unread[..old].iter().any(|each| is_here(&each.line)) => continue,
            None if was_read => Obstacle::OpenValues,
            None if patches_a_pool(document.text) => Obstacle::Patches,
            None if is_open => Obstacle::Template,
            // A file that could not be cut into documents has one fault, at its start.
            None if read.is_empty() && faults.len() == 1 && faults[0].0 == 1 => {
                Obstacle::Broken(faults[0].1.cause.clone())
            }
            None => Obstacle::Embedded,
        };
        let is_worth_telling = match obstacle {
            Obstacle::Broken(_) => {
                has_kinds || document.text.contains("apiVersion") || file.form == Form::Toml
            }
            _ => has_kinds || obstacle == Obstacle::Patches,
        };
        if !is_worth_telling {
            continue;
        }
        kinds.retain(|(_, kind)| could_have_a_finding(kind, document.text));
        let place =
            unread[old..].iter().position(|each| each.obstacle == obstacle).map(|at| old + at);
        let place = place.unwrap_or_else(|| {
            unread.push(Unread::at(file.name.clone(), line, obstacle));
            unread.len() - 1
        });
        let entry = &mut unread[place];
        for (_, kind) in kinds {
            entry.line = if entry.kinds.is_empty() { line } else { entry.line };
            entry.kinds.extend((!entry.kinds.contains(&kind)).then_some(kind));
        }
    }
    unread
}

/// Nearly every template has a workload, and few of those speak to Karpenter.
fn could_have_a_finding(kind: &str, text: &str) -> bool {
    match kind {
        _ if WORKLOADS.contains(&kind) => text.contains("karpenter.sh/do-not-"),
        _ if SETTINGS.contains(&kind) => text.contains("shutdownGracePeriod"),
        _ => true,
    }
}

fn patches_a_pool(text: &str) -> bool {
    text.lines().any(|line| line.trim_start().starts_with("patches"))
        && text.lines().flat_map(kinds_on).any(|kind| kind == "NodePool")
}

/// Of objects, and not of references to them: those have no `metadata` or `spec` beside `kind`.
fn kinds_in(document: &Document<'_>) -> Vec<(u64, &'static str)> {
    let lines: Vec<&str> = document.text.lines().collect();
    let mut found = Vec::new();
    for (index, (number, line)) in document.numbered().enumerate() {
        let kinds = kinds_on(line);
        if kinds.is_empty() {
            continue;
        }
        let (indent, key) = key_of(line);
        let is_object = if key.starts_with("kind") {
            indent == 0
                || has_body(lines[index..].iter(), indent)
                || has_body(lines[..index].iter().rev(), indent)
        } else {
            line.contains("metadata") && line.contains("apiVersion")
        };
        found.extend(kinds.into_iter().filter(|_| is_object).map(|kind| (number, kind)));
    }
    found
}

fn has_body<'a>(lines: impl Iterator<Item = &'a &'a str>, indent: usize) -> bool {
    let keys = lines.take(NEAR).map(|line| key_of(line));
    keys.filter(|(_, key)| !key.is_empty() && !key.starts_with(['#', '{', '%']))
        .take_while(|(own, _)| *own >= indent)
        .any(|(own, key)| own == indent && (key.starts_with("metadata") || key.starts_with("spec")))
}

/// The column of a line's first key, and the line from there on.
fn key_of(line: &str) -> (usize, &str) {
    let key = line.trim_start_matches([' ', '\t', '-']);
    (line.len() - key.len(), key.trim_start_matches(['"', '\'']))
}

/// In YAML, JSON, HCL or Jsonnet.
fn kinds_on(line: &str) -> Vec<&'static str> {
    if !line.contains("kind") || line.trim_start().starts_with(['#', '/']) {
        return Vec::new();
    }
    let kind_after = |(at, _): (usize, &str)| {
        let padding = [' ', '\t', '"', '\''];
        let value = line[at + 4..].trim_start_matches(padding).strip_prefix([':', '='])?;
        let word =
            value.trim_start_matches(padding).split(|c: char| !c.is_alphanumeric()).next()?;
        KARPENTERS
            .iter()
            .chain(&[PDB])
            .chain(&WORKLOADS)
            .chain(&SETTINGS)
            .find(|kind| **kind == word)
    };
    line.match_indices("kind").filter_map(kind_after).copied().collect()
}
