//! The notes that change no verdict, and are added once the picks are made.

use std::cell::LazyCell;

use foldhash::HashMap;

use super::{NodePlan, Note, Verdict};
use crate::cluster::{Class, Guard, Kind, Node, Pod, Reason, Report, Topic, listed_values};
use crate::karpenter::labels::{CAPACITY_TYPE, INSTANCE_TYPE};
use crate::karpenter::{Behaviour, FeatureGate, Provider, Version};
use crate::rules::{Blocker, Cause, Doubt, Settings, Situation, Wait};
use crate::time::Duration;

pub(super) fn add(situation: &Situation, settings: &Settings, plans: &mut [NodePlan]) {
    let deployments = LazyCell::new(|| ready_pods_by_deployment(situation));
    let mut waiting: HashMap<_, Vec<&Node>> = HashMap::default();
    for (node, plan) in situation.cluster.nodes().iter().zip(&*plans) {
        let is_budget = |blocker: &Blocker| matches!(blocker, Blocker::Budget { .. });
        if plan.verdict == Verdict::Wait && plan.blockers.iter().all(is_budget) {
            waiting.entry((node.pool, plan.reason.clone())).or_default().push(node);
        }
    }
    for (node, plan) in
        situation.cluster.nodes().iter().zip(&mut *plans).filter(|(node, _)| node.is_leaving())
    {
        let wait = situation.wait(node, &situation.drain_for(node, plan.reason.as_ref()));
        let is_news = |wait: &Wait| {
            matches!(
                wait,
                Wait::Replacements { .. }
                    | Wait::Pods { until: None, .. }
                    | Wait::Volumes { until: None, .. }
            )
        };
        plan.notes.extend(wait.filter(is_news).map(Note::Waiting));
    }
    for node in situation.staying() {
        let plan = &mut plans[node.index];
        if let Some(reason) = plan.reason.as_ref().filter(|_| plan.verdict == Verdict::Disrupt) {
            let queue =
                waiting.get(&(node.pool, Some(reason.clone()))).map_or(&[][..], Vec::as_slice);
            let rival = price_rival(situation, node, plan, queue);
            plan.notes.extend(rival.map(|rival| Note::PriceOrder { rival: rival.name.clone() }));
            let unknown = settings
                .unknown_plugin_in(node.pool_name())
                .filter(|_| reason.is_steerable() && !node.is_ignored());
            plan.notes.extend(
                unknown
                    .map(|each| Note::InDoubt(Doubt::UnknownPlugin { plugin: each.name.clone() })),
            );
            let lone = node
                .reschedulable_pods()
                .filter(|pod| is_only_replica(situation, pod, node, &deployments));
            let pods: Vec<_> = lone.map(Pod::full_name).collect();
            plan.notes.extend(
                (!pods.is_empty())
                    .then(|| Note::OnlyReplica { pods, is_steerable: reason.is_steerable() }),
            );
        } else {
            let is_crowded =
                plan.verdict == Verdict::Keep && plan.notes.iter().any(Note::needs_a_new_node);
            plan.notes.extend(
                (is_crowded && may_be_swapped(situation, node)).then_some(Note::MayBeSwapped),
            );
            let is_preempted = node.provider() == Provider::Azure && node.is_preempted();
            plan.notes.extend(is_preempted.then_some(Note::Preempted));
        }
        let contradiction = contradiction(situation, node, plan);
        plan.notes.splice(..0, contradiction);
    }
}

/// `others` are the plans under the version that does not lead.
pub(super) fn add_upgrade_doubts(plans: &mut [NodePlan], others: &[NodePlan], version: Version) {
    for (plan, other) in plans.iter_mut().zip(others) {
        let differs = (plan.verdict, &plan.reason) != (other.verdict, &other.reason);
        if differs && [plan.verdict, other.verdict].contains(&Verdict::Disrupt) {
            plan.notes.push(Note::InDoubt(Doubt::Upgrade { version }));
        }
    }
}

/// A node with another price that could go in its place: for the same slot, or by the same room.
fn price_rival<'a>(
    situation: &'a Situation,
    node: &Node,
    plan: &NodePlan,
    queue: &[&'a Node],
) -> Option<&'a Node> {
    let hosts = match &plan.cause {
        _ if !situation.karpenter.does(Behaviour::ConsolidationByPrice) => return None,
        _ if situation.has_prices() => return None,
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

/// The ReplicaSets of one Deployment differ in this suffix.
fn deployment_of(pod: &Pod) -> Option<(&str, &str)> {
    let name = pod.owner()?.name.strip_suffix(pod.label("pod-template-hash")?)?;
    Some((pod.namespace(), name))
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

/// Several replicas on one node go down together too, unless a PDB makes them take turns.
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

/// Karpenter repeats an Event for as long as it holds, so one that was not repeated in time is over.
fn contradiction(situation: &Situation, node: &Node, plan: &NodePlan) -> Option<Note> {
    let picked_for = plan.reason.as_ref().filter(|_| plan.verdict == Verdict::Disrupt);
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
                (!is_our_entry && says(seen_as.name())).then_some(2)?
            }
            (Topic::Blocked, Some(reason)) if is_graceful_pick => {
                let is_our_hold =
                    says("do-not-disrupt") && (node.hold().is_some() || node.turn().is_some());
                // Consolidation reports these also of a node that drift or repair will take.
                let passes =
                    *reason == Reason::Unhealthy || Situation::passes_pod_blockers(node, reason);
                (!(is_our_hold || passes && (says("do-not-disrupt") || says("pdb"))))
                    .then_some(5)?
            }
            _ => return None,
        };
        Some(Duration::minutes(minutes))
    };
    situation.cluster.reports_of(node).into_iter().find_map(|report| {
        let at = report.about.last_seen.filter(|at| *at <= situation.now + Duration::minutes(1))?;
        (situation.now - at <= lasts(report)?)
            .then(|| Note::Contradicted { message: report.message.clone(), at })
    })
}
