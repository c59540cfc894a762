//! What closes a node, for the reasons that Karpenter may come to take it for.

use super::consolidation::is_in_question;
use super::controls::PoolControls;
use super::{HoldCause, SteeringOptions};
use crate::cluster::annotations::HeldBy;
use crate::cluster::{Node, PerNode, PerPool, Reason};
use crate::plan::picking::Picker;
use crate::plan::running_plugin::{Halt, Question};
use crate::plan::{NodePlan, Plan};
use crate::rules::{Blocker, Situation};
use crate::time::{Duration, Time};

/// A node that expires within this time gets a warning if it may not be replaced before then.
const EXPIRY_IN_SIGHT: Duration = Duration::days(7);

/// The nodes and reasons whose holds can matter to steering. Most nodes of a cluster have none.
#[derive(Default)]
pub(super) struct Questions<'a> {
    /// The plan has put these to the vetoes.
    pub(super) answered: Vec<Question<'a>>,
    /// These are asked anew, before any pick.
    pub(super) now: Vec<Question<'a>>,
    /// These may get a permit, which outlasts the plan.
    pub(super) ahead: Vec<Question<'a>>,
}

impl<'a> Questions<'a> {
    pub(super) fn of(
        situation: &'a Situation,
        plan: &Plan,
        controls: &PerPool<PoolControls>,
        options: &SteeringOptions,
    ) -> Self {
        let mut questions = Self::default();
        for node in situation.staying().filter(|node| node.object.is_some()) {
            let Some((pool_index, pool)) = node.pool.zip(situation.cluster.pool_of(node)) else {
                continue;
            };
            let (planned, controls) = (&plan.nodes[node.index], &controls[pool_index]);
            let to_hold = controls.reason_to_hold(situation, node, planned);
            let expires = node.expires_at().is_some_and(|at| at - situation.now <= EXPIRY_IN_SIGHT);
            let proposed = planned.reasons.iter().filter(|reason| reason.is_plugins());
            for reason in pool.possible_reasons().into_iter().chain(proposed.cloned()) {
                let may_go = is_on_its_way(planned, &reason)
                    || reason == Reason::Underutilized
                        && to_hold.is_none()
                        && is_in_question(situation, options, node, planned);
                if may_go || expires && reason.is_bound_by(&[Reason::Drifted]) {
                    questions.ahead.push((node, reason.clone()));
                } else if to_hold != Some(&reason) {
                    continue;
                }
                if plan_has_answered(planned, &reason, expires) {
                    questions.answered.push((node, reason));
                } else {
                    questions.now.push((node, reason));
                }
            }
        }
        questions
    }
}

/// Whether the plan prepares the node for this reason, or has picked it for it. A pick for
/// `Underutilized` does not count, since Karpenter makes its own.
fn is_on_its_way(planned: &NodePlan, reason: &Reason) -> bool {
    let is_picked = planned.verdict.is_picked() && *reason != Reason::Underutilized;
    planned.reason.as_ref() == Some(reason) && (is_picked || planned.preparation.is_some())
}

/// Whether what the vetoes have told the plan will do for the node's hold.
fn plan_has_answered(planned: &NodePlan, reason: &Reason, expires: bool) -> bool {
    // Karpenter may consolidate other nodes than the plan does, so the plan's picks must not count.
    if planned.reason.as_ref() != Some(reason) || *reason == Reason::Underutilized {
        return false;
    }
    if !planned.blockers.iter().any(is_veto) {
        return true;
    }
    // The plan's vetoes have seen its picks. Such a veto comes and goes with them, so it must not
    // take the place of another cause, or raise the warning of an expiry.
    let causes =
        planned.blockers.iter().filter(|blocker| !matches!(blocker, Blocker::Budget { .. }));
    causes.count() == 1 && !expires
}

fn is_veto(blocker: &Blocker) -> bool {
    matches!(blocker, Blocker::PluginVeto { .. } | Blocker::PluginError { .. })
}

/// For each node, the reasons that a veto, a config budget of 0 or a pause closes.
pub(super) struct NodeHolds(PerNode<Vec<(Reason, HoldCause)>>);

impl NodeHolds {
    /// Finds the holds as they are at the time of the plan.
    pub(super) fn of(
        picker: &mut Picker<'_, '_>,
        plan: &Plan,
        questions: &Questions<'_>,
    ) -> Result<Self, Halt> {
        // No permit may rest on what a plugin has said before it crashed.
        if picker.plugin_calls.has_crash() {
            return Self::ask(picker, &[&questions.answered[..], &questions.now].concat());
        }
        let mut holds = Self::ask(picker, &questions.now)?;
        for question @ (node, _) in &questions.answered {
            let blockers = plan.nodes[node.index].blockers.iter();
            holds.note(picker, question, blockers.filter(|blocker| is_veto(blocker)));
        }
        Ok(holds)
    }

    pub(super) fn ask(
        picker: &mut Picker<'_, '_>,
        questions: &[Question<'_>],
    ) -> Result<Self, Halt> {
        let vetoes = picker.plugin_calls.vetoes(&picker.evaluation, questions)?;
        let mut holds = Self(picker.situation.cluster.per_node(Vec::new()));
        for (question, vetoes) in questions.iter().zip(vetoes) {
            holds.note(picker, question, vetoes.iter());
        }
        Ok(holds)
    }

    fn note<'b>(
        &mut self,
        picker: &mut Picker<'_, '_>,
        (node, reason): &Question<'_>,
        vetoes: impl Iterator<Item = &'b Blocker>,
    ) {
        let situation = picker.situation;
        let zero_budget = (node.pool)
            .and_then(|pool| picker.ledger.tightest_in_config(pool, reason))
            .filter(|budget| budget.limit == 0);
        let zero_budget = zero_budget.map(|budget| HoldCause {
            by: HeldBy::Budget,
            why: budget.to_string(),
            until: (budget.budget.window.as_ref())
                .and_then(|window| window.stays_open_until(situation.now)),
        });
        let causes = vetoes.map(HoldCause::of).chain(zero_budget);
        let longest = causes.max_by_key(|cause| cause.until.unwrap_or(Time::MAX_UTC));
        // A node that would be held without the pause keeps its own cause, so a resume leaves it held.
        let cause = longest.or_else(|| situation.paused(node).as_ref().map(HoldCause::of));
        self.0[node.index].extend(cause.map(|cause| (reason.clone(), cause)));
    }

    pub(super) fn none() -> Self {
        Self(PerNode::new())
    }

    /// Adds what will have closed a little later.
    pub(super) fn and(mut self, ahead: &Self) -> Self {
        for (now, later) in self.0.iter_mut().zip(&ahead.0) {
            for (reason, cause) in later {
                if now.iter().all(|(closed_for, _)| closed_for != reason) {
                    let why = format!("about to close: {}", cause.why);
                    now.push((reason.clone(), HoldCause { why, ..cause.clone() }));
                }
            }
        }
        self
    }

    pub(super) fn hold_cause(&self, node: &Node, reason: &Reason) -> Option<&HoldCause> {
        self.0[node.index]
            .iter()
            .find(|(closed_for, _)| closed_for == reason)
            .map(|(_, cause)| cause)
    }

    /// Returns what keeps a node from being replaced gracefully.
    pub(super) fn on_replacement(&self, node: &Node) -> impl Iterator<Item = &HoldCause> {
        let closed = self.0[node.index].iter();
        closed.filter(|(reason, _)| reason.is_bound_by(&[Reason::Drifted])).map(|(_, cause)| cause)
    }

    pub(super) fn ends(&self) -> impl Iterator<Item = Time> {
        self.0.iter().flatten().filter_map(|(_, cause)| cause.until)
    }
}
