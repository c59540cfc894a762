//! The writes that bring a cluster to what steering wants, in a safe order. Nothing here does I/O.

mod gates;
mod nodes;
mod outcomes;

use super::standstills::Standstills;
use super::write::{Action, Order, Write};
use super::{RunOptions, gate, levers};
use crate::cluster::{Cluster, Kind, Node, Text};
use crate::karpenter::{Behaviour, Karpenter};
use crate::plan::{HoldCause, Plan, PlanError, Steering, SteeringOptions};
use crate::planner::Planner;
use crate::rules::Blocker;
use crate::time::Time;
use nodes::NodeSteps;
pub(super) use outcomes::Outcomes;

#[derive(Debug, Default)]
pub(super) struct Steps {
    /// In their order.
    pub(super) writes: Vec<Write>,
    /// Each pool, with a number that it has in common with those that it shares a budget with.
    pub(super) groups: Vec<(Text, usize)>,
    /// Why nothing may open yet in a pool.
    pub(super) unsettled: Vec<(Text, String)>,
    pub(super) warnings: Vec<String>,
    /// Our marks that cannot be undone just now.
    pub(super) stuck_marks: usize,
    /// How many objects have refused our writes for a whole turn.
    pub(super) given_up: usize,
    pub(super) changes_at: Option<Time>,
}

/// The plan, and the writes that a controller would begin with.
///
/// # Errors
/// If there is no plan.
pub fn preview(
    planner: &Planner,
    cluster: &Cluster,
    at: Time,
    options: &RunOptions,
) -> Result<(Plan, Vec<Write>, Vec<String>), PlanError> {
    let mut standstills = Standstills::default();
    standstills.note(cluster, at);
    let steering_options =
        SteeringOptions { standstills: standstills.0, ..options.steering_options() };
    let (plan, steering) = planner.steer(cluster, at, &steering_options)?;
    let steps =
        Steps::of(cluster, (&plan, &steering), options, &steering_options, &Outcomes::default());
    let writes = steps.first_writes().cloned().collect();
    let waits = steps.unsettled.into_iter().map(|(_, cause)| cause);
    Ok((
        plan,
        writes,
        options.lacking_gates(planner).into_iter().chain(steps.warnings).chain(waits).collect(),
    ))
}

impl Steps {
    pub(super) fn of(
        cluster: &Cluster,
        (plan, steering): (&Plan, &Steering),
        options: &RunOptions,
        steering_options: &SteeringOptions,
        outcomes: &Outcomes,
    ) -> Self {
        let groups = cluster
            .pools()
            .iter()
            .map(|pool| pool.name.clone())
            .zip(steering.groups.iter().copied());
        let mut of_nodes = NodeSteps::new(cluster, options, steering_options, outcomes, plan.at);
        for (node, intent) in cluster.nodes().iter().zip(&steering.intents) {
            of_nodes.node(node, intent);
        }
        let mut steps = Self {
            writes: of_nodes.writes,
            changes_at: steering.changes_at.into_iter().chain(of_nodes.changes_at).min(),
            groups: groups.collect(),
            given_up: outcomes.given_up.len(),
            ..Self::default()
        };
        let wanted = steering.gates.iter().copied().zip(of_nodes.pools);
        for ((pool, wanted), pause) in
            cluster.pools().iter().zip(wanted).zip(&steering.situation.pauses)
        {
            steps.writes.extend(gates::next_write(
                pool,
                wanted,
                pause.as_deref(),
                outcomes,
                plan.at,
            ));
        }
        steps.writes.sort_by_key(|write| write.order);
        steps.unsettled = cluster
            .nodes()
            .iter()
            .filter_map(|node| unsettled(cluster, &plan.karpenter, node))
            .collect();
        steps.warnings.extend(unmarkable(cluster, plan));
        if let Some(stall) = &steering.stall {
            let pools = cluster.pools().iter().zip(&steering.is_stalled);
            let stalled: Vec<_> =
                pools.filter(|(_, is_stalled)| **is_stalled).map(|(pool, _)| &pool.name).collect();
            steps.writes.retain(|write| {
                let node =
                    write.subject.as_ref().and_then(|(subject, _)| cluster.node(&subject.name));
                write.order != Order::Opening
                    || !stalled.contains(&&write.pool)
                    || node.is_some_and(Node::is_ignored)
            });
            steps.warnings.push(format!(
                "mortise lets no further node go, and waits for those that it has let go: {stall}"
            ));
        }
        steps.warnings.extend(steering.expiring.iter().map(|name| {
            format!("{name} expires before it may be replaced gracefully, and Karpenter will then end it by force")
        }));
        let gated = &steering_options.gated;
        let unfit = cluster.pools().iter().filter(|pool| {
            !pool.has_room_for_gates
                && gated.as_ref().is_some_and(|gated| gated.contains(Some(pool.name())))
        });
        steps.warnings.extend(unfit.map(|pool| {
            format!(
                "NodePool {} gets no gate, as its list of budgets is missing or full",
                pool.name
            )
        }));
        steps.warnings.extend(options.unknown_gated_pools(cluster));
        steps
    }

    /// For the nodes that a screening has found closed.
    pub(super) fn holds(
        cluster: &Cluster,
        closed: &[(usize, HoldCause)],
        options: &RunOptions,
        outcomes: &Outcomes,
        now: Time,
    ) -> Vec<Write> {
        let steering_options = options.steering_options();
        let mut steps = NodeSteps::new(cluster, options, &steering_options, outcomes, now);
        closed
            .iter()
            .for_each(|(place, hold_cause)| steps.hold(&cluster.nodes()[*place], hold_cause));
        steps.writes
    }

    /// For when nobody will be there to judge the open invitations again.
    pub(super) fn retreat(cluster: &Cluster, why: &str, now: Time) -> Self {
        let mut steps = Self::default();
        for (pool, pause) in cluster.pools().iter().zip(cluster.pauses(now)) {
            let is_paused = pause.is_some() && pool.has_room_for_gates;
            let limits =
                if is_paused { gate::SHUT } else { gate::shut_for_drift(gate::limits_of(pool)) };
            let shutting = gate::setting(pool, limits).filter(|_| limits != gate::limits_of(pool));
            let shutting = shutting.map(|write| Write { order: Order::Pool, ..write });
            steps.writes.extend(shutting.or_else(|| gate::disowning(pool)));
        }
        for node in cluster.nodes().iter().filter(|node| !node.is_leaving()) {
            let Some(changes) = levers::unmarking(node, cluster.pool_of(node)) else {
                steps.stuck_marks += 1;
                continue;
            };
            let write =
                Write::annotating(Kind::NodeClaim, node, Action::Unmark, why.into(), changes);
            steps.writes.extend(write.map(|write| Write { order: Order::Drifting, ..write }));
        }
        steps.writes.sort_by_key(|write| write.order);
        steps
    }

    /// Without those that have to wait.
    pub(super) fn first_writes(&self) -> impl Iterator<Item = &Write> {
        let group_of =
            |pool: &Text| self.groups.iter().find(|(name, _)| name == pool).map(|each| each.1);
        let waiting: Vec<_> = self.unsettled.iter().map(|(pool, _)| group_of(pool)).collect();
        self.writes.iter().filter(move |write| match write.order {
            Order::Opening => waiting.is_empty() || !waiting.contains(&group_of(&write.pool)),
            order => order != Order::AtLeisure,
        })
    }
}

/// A node that has drifted goes as that, which is no cause for a warning.
fn unmarkable(cluster: &Cluster, plan: &Plan) -> impl Iterator<Item = String> {
    let nodes = cluster.nodes().iter().zip(&plan.nodes);
    nodes.filter(|(node, _)| node.claim_condition("Drifted").is_none()).filter_map(
        |(node, plan)| {
            plan.blockers.iter().find_map(|blocker| match (blocker, &plan.reason) {
                (Blocker::Unmarkable { cause, .. }, Some(reason)) => {
                    Some(format!("{} cannot be marked for {reason}: {cause}", node.name))
                }
                _ => None,
            })
        },
    )
}

/// The states in between, in which the budgets cannot be counted by reason.
fn unsettled(cluster: &Cluster, karpenter: &Karpenter, node: &Node) -> Option<(Text, String)> {
    let is_just_tainted = karpenter.does(Behaviour::StatesDisruptionReason)
        && node.is_managed()
        && node.is_leaving()
        && node.leaving_since().is_none()
        && !node.is_instance_terminating();
    let cause = match () {
        () if is_just_tainted => "says why it has tainted",
        () if cluster.has_stale_drift(node) => "clears the drift of",
        () => return None,
    };
    let pool = node.pool_name.clone()?;
    let words = format!(
        "mortise lets no further node go in NodePool {pool} until Karpenter {cause} {}",
        node.name
    );
    Some((pool, words))
}
