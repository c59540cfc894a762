//! Tells from text that need not parse which kinds of object it seems to hold.

use super::documents::Document;
use crate::cluster::preparation::START_FIRST;

pub(crate) const KARPENTERS: [&str; 4] =
    ["NodePool", "EC2NodeClass", "Provisioner", "AWSNodeTemplate"];
const WORKLOADS: [&str; 6] = ["Deployment", "StatefulSet", "DaemonSet", "Job", "CronJob", "Pod"];
const SETTINGS: [&str; 2] = ["KubeletConfiguration", "NodeConfig"];
const PDB: &str = "PodDisruptionBudget";

/// How many lines from an object's `kind` its `metadata` or `spec` is looked for.
const NEAR: usize = 40;

/// Nearly every template has a workload, and few of those speak to Karpenter.
pub(super) fn could_have_a_finding(kind: &str, text: &str) -> bool {
    match kind {
        _ if WORKLOADS.contains(&kind) => {
            text.contains("karpenter.sh/do-not-") || text.contains(START_FIRST)
        }
        _ if SETTINGS.contains(&kind) => text.contains("shutdownGracePeriod"),
        _ => true,
    }
}

pub(super) fn patches_a_pool(text: &str) -> bool {
    text.lines().any(|line| line.trim_start().starts_with("patches"))
        && text.lines().flat_map(kinds_on).any(|kind| kind == "NodePool")
}

/// Lists the kinds of the objects in a document, each with its line. A reference to an object has a
/// `kind` too, and is told apart by having no `metadata` or `spec` beside it.
pub(super) fn kinds_in(document: &Document<'_>) -> Vec<(u64, &'static str)> {
    let lines: Vec<&str> = document.text.lines().collect();
    let mut found = Vec::new();
    for (index, (number, line)) in document.numbered().enumerate() {
        if line.starts_with("resource \"kubernetes_pod_disruption_budget") {
            found.push((number, PDB));
        }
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
            // The whole object is on this line, as in JSON.
            line.contains("metadata") && line.contains("apiVersion")
        };
        if is_object {
            found.extend(kinds.into_iter().map(|kind| (number, kind)));
        }
    }
    found
}

/// The line on which a document names one of Karpenter's APIs as its own.
pub(super) fn karpenters_api(document: &Document<'_>) -> Option<u64> {
    let is_it = |line: &str| line.starts_with("apiVersion") && line.contains("karpenter.");
    document.numbered().find(|(_, line)| is_it(line)).map(|(number, _)| number)
}

/// Whether the map at this indent has `metadata` or `spec`, within the next few of these lines.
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

/// Lists the known kinds that a line of YAML, JSON, HCL or Jsonnet gives to a key `kind`.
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

/// The names of the workloads that a HorizontalPodAutoscaler or the like scales.
pub(super) fn autoscaled(text: &str) -> impl Iterator<Item = &str> {
    text.split("scaleTargetRef").skip(1).filter_map(|rest| {
        let (_, value) = rest[..rest.floor_char_boundary(200)].split_once("name")?;
        value
            .split(|c: char| !c.is_alphanumeric() && !"-.".contains(c))
            .find(|word| !word.is_empty())
    })
}
