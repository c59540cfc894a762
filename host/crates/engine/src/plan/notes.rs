//! The notes that change no verdict, and are added once the picks are made.

use std::cell::LazyCell;

use foldhash::HashMap;

use super::{NodePlan, Note, Verdict};
use crate::cluster::{Class, Guard, Kind, Node, Pod, Reason, Report, Topic, listed_values};
use crate::cluster::{EXCEPT, Exception};
use crate::karpenter::labels::{CAPACITY_TYPE, INSTANCE_TYPE};
use crate::karpenter::{Behaviour, FeatureGate, Provider, Version};
use crate::rules::{Blocker, Cause, Doubt, Settings, Situation, Wait};
use crate::time::Duration;

/// Adds the notes to each node's plan.
pub(super) fn add(situation: &Situation, settings: &Settings, plans: &mut [NodePlan]) {
    let deployments = LazyCell::new(|| ready_pods_by_deployment(situation));
    // These nodes wait for nothing but a budget. They are kept by their pool and their reason.
    let mut waiting: HashMap<_, Vec<&Node>> = HashMap::default();
    for (node, plan) in situation.cluster.nodes().iter().zip(&mut *plans) {
        let is_budget = |blocker: &Blocker| matches!(blocker, Blocker::Budget { .. });
        if plan.verdict == Verdict::Wait && plan.blockers.iter().all(is_budget) {
            waiting.entry((node.pool, plan.reason.clone())).or_default().push(node);
        }
        if node.is_leaving() {
            note_wait(situation, node, plan);
        }
    }
    for node in situation.staying() {
        let plan = &mut plans[node.index];
        if plan.verdict.is_picked()
            && let Some(reason) = &plan.reason
        {
            let queue =
                waiting.get(&(node.pool, Some(reason.clone()))).map_or(&[][..], Vec::as_slice);
            if let Some(rival) = price_rival(situation, node, plan, queue) {
                plan.notes.push(Note::PriceOrder { rival: rival.name.clone() });
            }
            let is_steerable = reason.is_steerable();
            if is_steerable
                && !node.is_ignored()
                && let Some(plugin) = settings.unknown_plugin_in(node.pool_name())
            {
                plan.notes
                    .push(Note::InDoubt(Doubt::UnknownPlugin { plugin: plugin.name.clone() }));
            }
            let only_replicas = node
                .reschedulable_pods()
                .filter(|pod| is_only_replica(situation, pod, node, &deployments));
            let mut pods: Vec<_> = only_replicas.map(Pod::full_name).collect();
            for step in plan.preparation.iter().flat_map(|preparation| preparation.successors()) {
                pods.retain(|pod| Some(&**pod) != step.task.pod());
            }
            if !pods.is_empty() {
                plan.notes.push(Note::OnlyReplica { pods, is_steerable });
            }
        } else {
            if plan.verdict == Verdict::Keep
                && plan.notes.iter().any(Note::needs_a_new_node)
                && may_be_swapped(situation, node)
            {
                plan.notes.push(Note::MayBeSwapped);
            }
            if node.provider() == Provider::Azure && node.is_preempted() {
                plan.notes.push(Note::Preempted);
            }
        }
        if let Some(note) = contradiction(situation, node, plan) {
            plan.notes.insert(0, note);
        }
    }
}

/// Notes each exception that is in force, or cannot be read.
pub(super) fn add_exceptions(
    situation: &Situation,
    plugins: &[super::Plugin],
    plans: &mut [NodePlan],
) {
    for node in situation.staying() {
        let notes = &mut plans[node.index].notes;
        if let Some(exception) = node.exception(situation.now) {
            let policies = Vec::from_iter(exception.policies().map(String::from));
            let mut unknown = policies.clone();
            unknown.retain(|name| plugins.iter().all(|plugin| *plugin.name != **name));
            notes.push(Note::Excepted { policies, unknown, until: exception.until });
        } else if node.annotation(EXCEPT).is_some_and(|text| Exception::parse(text).is_none()) {
            notes.push(Note::MalformedException);
        }
    }
}

/// Notes what a leaving node waits for, unless that wait has a known end.
fn note_wait(situation: &Situation, node: &Node, plan: &mut NodePlan) {
    let drain = situation.drain_for(node, plan.reason.as_ref());
    if let Some(wait) = situation.wait(node, &drain)
        && matches!(
            wait,
            Wait::Replacements { .. }
                | Wait::Pods { until: None, .. }
                | Wait::Volumes { until: None, .. }
        )
    {
        plan.notes.push(Note::Waiting(wait));
    }
}

/// Casts doubt on each pick that differs under a second version of Karpenter, which runs but does
/// not lead. `others` are the plans under that version.
pub(super) fn add_upgrade_doubts(plans: &mut [NodePlan], others: &[NodePlan], version: Version) {
    for (plan, other) in plans.iter_mut().zip(others) {
        let differs = (plan.verdict, &plan.reason) != (other.verdict, &other.reason);
        if differs && [plan.verdict, other.verdict].contains(&Verdict::Disrupt) {
            plan.notes.push(Note::InDoubt(Doubt::Upgrade { version }));
        }
    }
}

/// Finds a node of another price that Karpenter could take instead of this one. It either waits for
/// the same slot of a budget, or is where this node's pods would go.
fn price_rival<'a>(
    situation: &'a Situation,
    node: &Node,
    plan: &NodePlan,
    queue: &[&'a Node],
) -> Option<&'a Node> {
    // With prices, the plan has used Karpenter's own order.
    if !situation.karpenter.does(Behaviour::ConsolidationByPrice) || situation.has_prices() {
        return None;
    }
    let hosts = match &plan.cause {
        Some(Cause::Fits { on, .. }) => &on[..],
        Some(Cause::Empty { .. }) => &[],
        _ => return None,
    };
    let hosts = hosts.iter().filter_map(|name| situation.cluster.node(name)).filter(|host| {
        situation.may_be_underutilized(host).is_ok()
            && situation.blockers(host, &Reason::Underutilized).is_empty()
    });
    let differs = |rival: &&Node| {
        [INSTANCE_TYPE, CAPACITY_TYPE].iter().any(|key| rival.label(key) != node.label(key))
    };
    queue.iter().copied().chain(hosts).find(differs)
}

/// Whether Karpenter might replace the node with one of another type, as far as the pools tell.
fn may_be_swapped(situation: &Situation, node: &Node) -> bool {
    let offers_another = |pool: &crate::cluster::NodePool| {
        pool.template.as_ref().is_none_or(|template| {
            [INSTANCE_TYPE, CAPACITY_TYPE].into_iter().any(|key| {
                let listed = listed_values(template.on(key));
                listed.is_none_or(|values| {
                    values.iter().any(|value| Some(&***value) != node.label(key))
                })
            })
        })
    };
    let stays_spot = node.label(CAPACITY_TYPE) == Some("spot")
        && situation.karpenter.gate(FeatureGate::SpotToSpotConsolidation) == Some(false);
    !stays_spot
        && node.is_ready()
        && !node.is_preempted()
        && situation.cluster.pools().iter().filter(|pool| !pool.is_static()).any(offers_another)
        && situation
            .blockers(node, &Reason::Underutilized)
            .iter()
            .all(|blocker| blocker.is_a_wait())
}

fn deployment_of(pod: &Pod) -> Option<(&str, &str)> {
    Some((pod.namespace(), pod.deployment_name()?))
}

fn ready_pods_by_deployment(situation: &Situation) -> HashMap<(&str, &str), usize> {
    let mut counts = HashMap::default();
    let pods = situation.cluster.nodes().iter().flat_map(Node::pods);
    for deployment in pods.filter(|pod| pod.is_active() && pod.is_ready()).filter_map(deployment_of)
    {
        *counts.entry(deployment).or_default() += 1;
    }
    counts
}

/// Whether the pod's workload has no ready pod on another node. Several replicas on one node go
/// down together too, unless a PDB makes them take turns.
fn is_only_replica<'a>(
    situation: &Situation,
    pod: &'a Pod,
    node: &Node,
    deployments: &LazyCell<
        HashMap<(&'a str, &'a str), usize>,
        impl FnOnce() -> HashMap<(&'a str, &'a str), usize>,
    >,
) -> bool {
    let replicas = || situation.cluster.nodes_of_ready_replicas(pod.pod_group);
    pod.is_active()
        && pod.is_ready()
        && pod.owner().is_some_and(|owner| &*owner.kind != "Job")
        && replicas().all(|host| host == node.index)
        && (replicas().count() == 1
            || matches!(situation.cluster.guard_of(pod.pod_group), Guard::None))
        && deployment_of(pod).is_none_or(|key| deployments.get(&key) == Some(&replicas().count()))
}

/// Finds a recent Event of Karpenter's that goes against the verdict. Karpenter repeats an Event
/// for as long as it is true, so one that was not repeated in time is over.
fn contradiction(situation: &Situation, node: &Node, plan: &NodePlan) -> Option<Note> {
    let picked_for = plan.picked_for();
    let is_graceful_pick = picked_for.is_some() && plan.class == Some(Class::Graceful);
    let lasts = |report: &Report| {
        let says = |words: &str| report.message.to_lowercase().contains(&words.to_lowercase());
        let minutes = match (report.topic, picked_for) {
            (Topic::Proposed, None) => 5,
            (Topic::RepairBlocked, Some(Reason::Unhealthy)) => 20,
            (Topic::Unconsolidatable, Some(Reason::Empty | Reason::Underutilized)) => 20,
            (Topic::Blocked, Some(reason))
                if is_graceful_pick && report.about.kind == Kind::NodePool =>
            {
                let is_our_entry =
                    situation.cluster.pool_of(node).is_some_and(|pool| !pool.entries.is_empty());
                let seen_as = if reason.is_plugins() { &Reason::Drifted } else { reason };
                if is_our_entry || !says(seen_as.name()) {
                    return None;
                }
                2
            }
            (Topic::Blocked, Some(reason)) if is_graceful_pick => {
                let is_our_hold =
                    says("do-not-disrupt") && (node.has_hold() || node.turn().is_some());
                // Consolidation reports these also of a node that drift or repair will take.
                let passes =
                    *reason == Reason::Unhealthy || Situation::passes_pod_blockers(node, reason);
                if is_our_hold || passes && (says("do-not-disrupt") || says("pdb")) {
                    return None;
                }
                5
            }
            _ => return None,
        };
        Some(Duration::minutes(minutes))
    };
    for report in situation.cluster.reports_of(node) {
        // The API server's clock may be a little ahead of ours.
        if let Some(at) = report.about.last_seen
            && at <= situation.now + Duration::minutes(1)
            && lasts(report).is_some_and(|length| situation.now - at <= length)
        {
            return Some(Note::Contradicted { message: report.message.clone(), at });
        }
    }
    None
}
