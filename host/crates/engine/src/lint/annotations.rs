//! Annotations that look like protection, and that Karpenter does not read.

use std::collections::BTreeMap;

use super::codes::IGNORED_ANNOTATION;
use super::{LintFinding, Subject, and_more, pods_and_templates};
use crate::cluster::annotations::DO_NOT_DISRUPT;
use crate::cluster::{Cluster, Labels, Node};
use crate::input::has_variable;
use crate::karpenter::{Behaviour, Karpenter};
use crate::time::{Duration, format_minutes, parse_duration, parse_go_duration};

const RETIRED: [&str; 2] = ["karpenter.sh/do-not-evict", "karpenter.sh/do-not-consolidate"];

/// What kind of object has an annotation.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Annotated {
    Pod,
    Node,
    PoolTemplate,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Mistake<'a> {
    RetiredKey(&'a str),
    Value(&'a str),
    /// The value is a duration, and this release reads none.
    TooNew,
    OnClaim,
    OnWorkload,
    Unquoted,
}

/// Objects that have the same key share one finding. Findings are in the order of their keys.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct FindingKey<'a> {
    annotated: Annotated,
    mistake: Mistake<'a>,
    manifest: Option<Manifest<'a>>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Manifest<'a> {
    file: Option<&'a str>,
    line: u64,
    object: String,
}

struct Occurrences<'a> {
    first: Subject<'a>,
    count: usize,
}

/// Someone has to correct each manifest, so each gets its own finding. Pods and Nodes come by the
/// thousand from one manifest, so they have none here, and share a finding.
fn manifest_of(subject: Subject<'_>) -> Option<Manifest<'_>> {
    if matches!(subject.kind, "Pod" | "Node") {
        return None;
    }
    let origin = subject.origin;
    Some(Manifest { file: origin.file.as_deref(), line: origin.line, object: subject.label() })
}

pub(super) fn findings(cluster: &Cluster, karpenter: &Karpenter) -> Vec<LintFinding> {
    let mut findings = Vec::new();
    for (FindingKey { annotated, mistake, .. }, Occurrences { first, count }) in
        occurrences(cluster, karpenter)
    {
        let message = format!(
            "{}, so it protects nothing on {}",
            complaint(annotated, mistake),
            and_more(&first.label(), count)
        );
        let fix = fix(cluster, karpenter, annotated, mistake);
        findings.push(first.finding(
            IGNORED_ANNOTATION,
            "spec.template.metadata.annotations",
            message,
            fix,
        ));
    }
    findings
}

fn occurrences<'a>(
    cluster: &'a Cluster,
    karpenter: &Karpenter,
) -> BTreeMap<FindingKey<'a>, Occurrences<'a>> {
    let mut found = BTreeMap::new();
    let mut note = |annotated, mistake, subject: Subject<'a>| {
        let key = FindingKey { annotated, mistake, manifest: manifest_of(subject) };
        found.entry(key).or_insert(Occurrences { first: subject, count: 0 }).count += 1;
    };
    for pool in cluster.pools() {
        for mistake in mistakes(karpenter, Annotated::PoolTemplate, &pool.template_annotations) {
            note(Annotated::PoolTemplate, mistake, Subject::of_pool(pool));
        }
    }
    for node in cluster.nodes().iter().filter_map(Node::node_machine) {
        for mistake in mistakes(karpenter, Annotated::Node, &node.annotations) {
            note(Annotated::Node, mistake, Subject::of_node(node));
        }
    }
    for pod in pods_and_templates(cluster) {
        for mistake in mistakes(karpenter, Annotated::Pod, pod.annotations) {
            note(Annotated::Pod, mistake, pod.subject);
        }
    }
    for workload in cluster.workloads() {
        let on_workload = workload.own_annotations.get(DO_NOT_DISRUPT);
        let on_template = workload.annotations.get(DO_NOT_DISRUPT);
        if on_workload.is_some_and(|value| value != "false") && on_template.is_none() {
            note(Annotated::Pod, Mistake::OnWorkload, Subject::of_workload(workload));
        }
        if on_template == Some("true")
            && workload.unquoted.iter().any(|key| &**key == DO_NOT_DISRUPT)
        {
            note(Annotated::Pod, Mistake::Unquoted, Subject::of_workload(workload));
        }
    }
    let claims: Vec<_> = annotated_only_on_claim(cluster).filter_map(Node::claim_machine).collect();
    if let Some(claim) = claims.first() {
        let key =
            FindingKey { annotated: Annotated::Node, mistake: Mistake::OnClaim, manifest: None };
        found.insert(key, Occurrences { first: Subject::of_claim(claim), count: claims.len() });
    }
    found
}

/// The registered nodes whose NodeClaim has `do-not-disrupt`, and whose Node does not.
fn annotated_only_on_claim(cluster: &Cluster) -> impl Iterator<Item = &Node> {
    cluster.nodes().iter().filter(|node| {
        node.object.is_some()
            && node.claim_annotation(DO_NOT_DISRUPT) == Some("true")
            && node.annotation(DO_NOT_DISRUPT) != Some("true")
    })
}

fn fix(
    cluster: &Cluster,
    karpenter: &Karpenter,
    annotated: Annotated,
    mistake: Mistake<'_>,
) -> String {
    match (annotated, mistake) {
        (_, Mistake::OnClaim) => annotate_nodes(annotated_only_on_claim(cluster).map(Node::name)),
        (Annotated::Node, _) => {
            let nodes = cluster.nodes().iter().filter_map(Node::node_machine);
            let mistaken = nodes.filter(|node| {
                mistakes(karpenter, annotated, &node.annotations).contains(&mistake)
            });
            annotate_nodes(mistaken.map(|node| &*node.name))
        }
        (Annotated::Pod, _) => {
            let value = intended_value(karpenter, mistake);
            format!("# In the pod template's metadata.annotations:\n{DO_NOT_DISRUPT}: \"{value}\"")
        }
        (Annotated::PoolTemplate, _) => format!(
            "# In spec.template.metadata.annotations; the change drifts the pool's nodes:\n{DO_NOT_DISRUPT}: \"true\""
        ),
    }
}

/// The mistakes in one object's annotations. The value `false` asks for nothing, so it is no
/// mistake. Nor is a retired key beside a new one that works.
fn mistakes<'a>(
    karpenter: &Karpenter,
    annotated: Annotated,
    annotations: &'a Labels,
) -> Vec<Mistake<'a>> {
    let asks_for_protection = |value: &&str| !value.eq_ignore_ascii_case("false");
    let is_timed = |value: &str| {
        annotated == Annotated::Pod
            && parse_go_duration(value).is_ok_and(|duration| duration > Duration::zero())
    };
    let value = annotations.get(DO_NOT_DISRUPT);
    if value.is_some_and(is_timed) && !karpenter.does(Behaviour::TimedDoNotDisrupt) {
        return vec![Mistake::TooNew];
    }
    if value.is_some_and(|value| value == "true" || is_timed(value) || has_variable(value)) {
        return Vec::new();
    }
    let retired = RETIRED
        .into_iter()
        .filter(|key| annotations.get(key).filter(asks_for_protection).is_some())
        .map(Mistake::RetiredKey);
    retired.chain(value.filter(asks_for_protection).map(Mistake::Value)).collect()
}

fn complaint(annotated: Annotated, mistake: Mistake<'_>) -> String {
    match (annotated, mistake) {
        (_, Mistake::RetiredKey(key)) => format!("Karpenter 1.0 and later do not read {key}"),
        (_, Mistake::TooNew) => format!(
            "Karpenter reads a duration in {DO_NOT_DISRUPT} only from {} on",
            Behaviour::TimedDoNotDisrupt.introduced()
        ),
        (_, Mistake::OnWorkload) => {
            format!("Pods do not get {DO_NOT_DISRUPT} from their workload's own annotations")
        }
        (_, Mistake::Unquoted) => {
            format!("The API server refuses {DO_NOT_DISRUPT}: true without quotes")
        }
        (_, Mistake::OnClaim) => format!(
            "Once a NodeClaim is registered, Karpenter reads {DO_NOT_DISRUPT} only on its Node"
        ),
        (Annotated::Pod, Mistake::Value(value)) => format!(
            "{DO_NOT_DISRUPT}: {value:?} is neither \"true\" nor a positive duration in h, m and s"
        ),
        (_, Mistake::Value(value)) => format!(
            "On a node {DO_NOT_DISRUPT} must be exactly \"true\", and not {value:?}; durations are for pods"
        ),
    }
}

/// The value that a pod's author probably meant: a duration if one can be made out and the release
/// reads durations, and else `true`.
fn intended_value(karpenter: &Karpenter, mistake: Mistake<'_>) -> String {
    if karpenter.does(Behaviour::TimedDoNotDisrupt)
        && let Mistake::Value(value) = mistake
        && let Ok(duration) = parse_duration(&value.to_lowercase())
        && duration > Duration::zero()
    {
        return format_minutes(duration);
    }
    "true".into()
}

fn annotate_nodes<'a>(names: impl Iterator<Item = &'a str>) -> String {
    format!(
        "# Run:\nkubectl annotate node --overwrite {} {DO_NOT_DISRUPT}=true",
        names.map(super::shell_word).collect::<Vec<_>>().join(" ")
    )
}
