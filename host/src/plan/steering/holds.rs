//! What holds each node before any pick, for every reason that Karpenter could find for it.

use super::{GateIntent, HoldCause};
use crate::cluster::{Node, Reason};
use crate::plan::picking::Picker;
use crate::plan::running_plugin::Halt;
use crate::rules::{Scope, Situation};
use crate::time::Time;

/// For each node.
pub(super) struct NodeHolds(Vec<HoldsOnNode>);

#[derive(Clone, Default)]
struct HoldsOnNode {
    closed: Vec<(Reason, HoldCause)>,
    /// So many of those are closed already, and the others about to close.
    closed_now: usize,
    failed: Vec<Reason>,
}

impl NodeHolds {
    pub(super) fn ask(
        picker: &mut Picker<'_, '_>,
        is_asked: impl Fn(&Node) -> bool,
    ) -> Result<Self, Halt> {
        let situation = picker.situation;
        let mut questions = Vec::new();
        let nodes = situation.staying().filter(|node| is_asked(node));
        for node in nodes.filter(|node| node.object.is_some() && !node.is_ignored()) {
            let Some(pool) = situation.cluster.pool_of(node) else { continue };
            let proposed =
                picker.evaluation.reasons(node).iter().filter(|reason| reason.is_plugins());
            let reasons = pool.possible_reasons().into_iter().chain(proposed.cloned());
            questions.extend(reasons.map(|reason| (node, reason)));
        }
        let vetoes = picker.plugin_calls.vetoes(&picker.evaluation, &questions)?;
        let mut node_holds = vec![HoldsOnNode::default(); situation.cluster.nodes().len()];
        for ((node, reason), vetoes) in questions.into_iter().zip(vetoes) {
            let holds = &mut node_holds[node.index];
            let causes: Vec<_> = vetoes.iter().map(HoldCause::of).collect();
            holds.failed.extend(causes.contains(&None).then(|| reason.clone()));
            let shut = (node.pool)
                .and_then(|pool| picker.ledger.tightest_in_config(pool, &reason, &Scope::ALL))
                .filter(|each| each.limit == 0);
            let shut = shut.map(|budget| HoldCause {
                by: "budget".into(),
                why: budget.to_string(),
                until: (budget.budget.window.as_ref())
                    .and_then(|window| window.stays_open_until(situation.now)),
            });
            let causes = causes.into_iter().flatten().chain(shut);
            let longest = causes.max_by_key(|each| each.until.unwrap_or(Time::MAX_UTC));
            holds.closed.extend(longest.map(|hold_cause| (reason, hold_cause)));
            holds.closed_now = holds.closed.len();
        }
        Ok(Self(node_holds))
    }

    /// Adds what will have closed a little later.
    pub(super) fn and(mut self, ahead: &Self) -> Self {
        for (now, later) in self.0.iter_mut().zip(&ahead.0) {
            for (reason, hold_cause) in &later.closed {
                if now.closed.iter().all(|(each, _)| each != reason) {
                    now.closed.push((
                        reason.clone(),
                        HoldCause {
                            why: format!("about to close: {}", hold_cause.why),
                            ..hold_cause.clone()
                        },
                    ));
                }
            }
        }
        self
    }

    pub(super) fn hold_cause(&self, node: &Node, reason: &Reason) -> Option<&HoldCause> {
        self.0[node.index]
            .closed
            .iter()
            .find(|(each, _)| each == reason)
            .map(|(_, hold_cause)| hold_cause)
    }

    /// Each reason that is closed already, and whether that is since a veto failed.
    pub(super) fn closed_now(&self, node: &Node) -> Vec<(Reason, bool)> {
        let HoldsOnNode { closed, closed_now, failed } = &self.0[node.index];
        let closed = closed.iter().take(*closed_now).map(|(reason, _)| (reason.clone(), false));
        closed.chain(failed.iter().map(|reason| (reason.clone(), true))).collect()
    }

    pub(super) fn has_failed(&self, node: &Node) -> bool {
        !self.0[node.index].failed.is_empty()
    }

    pub(super) fn has_failed_for(&self, node: &Node, reason: &Reason) -> bool {
        self.0[node.index].failed.contains(reason)
    }

    /// What keeps it from being replaced gracefully.
    pub(super) fn on_replacement(&self, node: &Node) -> impl Iterator<Item = &HoldCause> {
        let closed = self.0[node.index].closed.iter();
        closed
            .filter(|(reason, _)| reason.is_bound_by(&[Reason::Drifted]))
            .map(|(_, hold_cause)| hold_cause)
    }

    pub(super) fn ends(&self) -> impl Iterator<Item = Time> {
        self.0.iter().flat_map(|each| &each.closed).filter_map(|(_, hold_cause)| hold_cause.until)
    }

    /// A gate can stand in for the holds only where every node is closed.
    pub(super) fn of_whole_pool(
        &self,
        situation: &Situation,
        pool: usize,
        reason: &Reason,
    ) -> GateIntent {
        let nodes =
            || situation.staying().filter(|node| node.pool == Some(pool) && node.object.is_some());
        if nodes().next().is_some() && nodes().all(|node| self.hold_cause(node, reason).is_some()) {
            GateIntent::At(0)
        } else if nodes().any(|node| self.has_failed_for(node, reason)) {
            GateIntent::NoWider { limit: None }
        } else {
            GateIntent::Absent
        }
    }
}
