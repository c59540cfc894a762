//! Annotations that look like protection, and that Karpenter does not read.

use std::collections::BTreeMap;

use super::codes::IGNORED_ANNOTATION;
use super::{LintFinding, Subject, and_more, pod_like};
use crate::cluster::annotations::DO_NOT_DISRUPT;
use crate::cluster::{Cluster, Labels, Machine, Node};
use crate::input::has_variable;
use crate::karpenter::{Behaviour, Karpenter};
use crate::time::{Duration, format_minutes, parse_duration, parse_go_duration};

const RETIRED: [&str; 2] = ["karpenter.sh/do-not-evict", "karpenter.sh/do-not-consolidate"];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Bearer {
    Pod,
    Node,
    PoolTemplate,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Mistake<'a> {
    RetiredKey(&'a str),
    Value(&'a str),
    /// A duration, under a release that reads none.
    TooNew,
    OnClaim,
    OnWorkload,
    Unquoted,
}

/// The objects that share one finding.
type Group<'a> = (Bearer, Mistake<'a>, Option<Place<'a>>);
type Place<'a> = (Option<&'a str>, u64, String);

/// Someone has to correct each manifest, while pods and nodes come by the thousand from one.
fn own_place(subject: Subject<'_>) -> Option<Place<'_>> {
    let Subject { kind, origin, .. } = subject;
    (!matches!(kind, "Pod" | "Node"))
        .then(|| (origin.file.as_deref(), origin.line, subject.label()))
}

pub(super) fn findings(cluster: &Cluster, karpenter: &Karpenter) -> Vec<LintFinding> {
    let pods =
        pod_like(cluster).map(|(subject, _, annotations)| (Bearer::Pod, subject, annotations));
    let nodes = cluster
        .nodes()
        .iter()
        .filter_map(Node::node_machine)
        .map(|node| (Bearer::Node, subject("Node", node), &node.annotations));
    let pools = cluster.pools().iter().map(|pool| {
        let subject = Subject::of_pool(pool);
        (Bearer::PoolTemplate, subject, &pool.template_annotations)
    });
    let mut groups: BTreeMap<Group<'_>, (Subject<'_>, usize)> = BTreeMap::new();
    for (bearer, subject, annotations) in pools.chain(nodes).chain(pods) {
        for mistake in mistakes(karpenter, bearer, annotations) {
            groups.entry((bearer, mistake, own_place(subject))).or_insert((subject, 0)).1 += 1;
        }
    }
    for workload in cluster.workloads() {
        let is_misplaced =
            workload.own_annotations.get(DO_NOT_DISRUPT).is_some_and(|value| value != "false")
                && workload.annotations.get(DO_NOT_DISRUPT).is_none();
        let is_unquoted = workload.unquoted.iter().any(|key| &**key == DO_NOT_DISRUPT)
            && workload.annotations.get(DO_NOT_DISRUPT) == Some("true");
        for mistake in is_misplaced
            .then_some(Mistake::OnWorkload)
            .into_iter()
            .chain(is_unquoted.then_some(Mistake::Unquoted))
        {
            groups
                .entry((Bearer::Pod, mistake, own_place(Subject::of_workload(workload))))
                .or_insert((Subject::of_workload(workload), 0))
                .1 += 1;
        }
    }
    let held_in_vain = cluster.nodes().iter().filter(|node| {
        node.object.is_some()
            && node.claim_annotation(DO_NOT_DISRUPT) == Some("true")
            && node.annotation(DO_NOT_DISRUPT) != Some("true")
    });
    let held_in_vain: Vec<&Node> = held_in_vain.collect();
    if let Some(claim) = held_in_vain.first().and_then(|node| node.claim_machine()) {
        groups.insert(
            (Bearer::Node, Mistake::OnClaim, None),
            (subject("NodeClaim", claim), held_in_vain.len()),
        );
    }
    let finding = |((bearer, mistake, _), (subject, count)): (Group<'_>, (Subject<'_>, usize))| {
        let fix = match (bearer, mistake) {
            (_, Mistake::OnClaim) => on_nodes(held_in_vain.iter().map(|node| node.name())),
            (Bearer::Node, _) => {
                let alike = cluster.nodes().iter().filter_map(Node::node_machine);
                on_nodes(
                    alike
                        .filter(|node| {
                            mistakes(karpenter, bearer, &node.annotations).contains(&mistake)
                        })
                        .map(|node| &*node.name),
                )
            }
            (Bearer::Pod, _) => format!(
                "# In the pod template's metadata.annotations:\n{DO_NOT_DISRUPT}: \"{}\"",
                if karpenter.does(Behaviour::TimedDoNotDisrupt) {
                    pods_value(mistake)
                } else {
                    "true".into()
                }
            ),
            (Bearer::PoolTemplate, _) => format!(
                "# In spec.template.metadata.annotations; the change drifts the pool's nodes:\n{DO_NOT_DISRUPT}: \"true\""
            ),
        };
        let message = format!(
            "{}, so it protects nothing on {}",
            complaint(bearer, mistake),
            and_more(&subject.label(), count)
        );
        subject.finding(IGNORED_ANNOTATION, "spec.template.metadata.annotations", message, fix)
    };
    groups.into_iter().map(finding).collect()
}

fn subject<'a>(kind: &'a str, machine: &'a Machine) -> Subject<'a> {
    Subject { kind, namespace: None, name: &machine.name, origin: &machine.origin }
}

/// `false` asks for nothing, and an old key beside a working new one does no harm.
fn mistakes<'a>(
    karpenter: &Karpenter,
    bearer: Bearer,
    annotations: &'a Labels,
) -> Vec<Mistake<'a>> {
    let asks = |value: &&str| !value.eq_ignore_ascii_case("false");
    let is_timed = |value: &str| {
        bearer == Bearer::Pod && parse_go_duration(value).is_ok_and(|each| each > Duration::zero())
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
        .filter(|key| annotations.get(key).filter(asks).is_some())
        .map(Mistake::RetiredKey);
    retired.chain(value.filter(asks).map(Mistake::Value)).collect()
}

fn complaint(bearer: Bearer, mistake: Mistake<'_>) -> String {
    match (bearer, mistake) {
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
        (Bearer::Pod, Mistake::Value(value)) => format!(
            "{DO_NOT_DISRUPT}: {value:?} is neither \"true\" nor a positive duration in h, m and s"
        ),
        (_, Mistake::Value(value)) => format!(
            "On a node {DO_NOT_DISRUPT} must be exactly \"true\", and not {value:?}; durations are for pods"
        ),
    }
}

fn pods_value(mistake: Mistake<'_>) -> String {
    let Mistake::Value(value) = mistake else { return "true".into() };
    parse_duration(&value.to_lowercase())
        .ok()
        .filter(|each| *each > Duration::zero())
        .map_or("true".into(), format_minutes)
}

fn on_nodes<'a>(names: impl Iterator<Item = &'a str>) -> String {
    format!(
        "# Run:\nkubectl annotate node --overwrite {} {DO_NOT_DISRUPT}=true",
        names.map(super::shell_word).collect::<Vec<_>>().join(" ")
    )
}
