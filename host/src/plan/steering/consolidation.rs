//! Limits `Underutilized`. Only Karpenter knows which nodes it can merge or swap, so a node is
//! never held for want of a move: as many stay open as budgets and vetoes allow, in turn.

use super::{GateIntent, HoldCause, Intent, Steerer, SteeringOptions, slot};
use crate::cluster::{Node, Reason};
use crate::plan::picking::Picker;
use crate::plan::running_plugin::Halt;
use crate::plan::{Plan, Verdict};
use crate::rules::Scope;
use crate::time::Time;

const REASON: Reason = Reason::Underutilized;

/// Who gets a place in the batch first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Precedence {
    InItsTurn,
    HasWaitedSince(Option<Time>),
    Open,
    HeldSince(Option<Time>),
    /// Karpenter would not take it now, so it uses no place. It is held once there is none.
    Blocked,
}

impl Steerer<'_> {
    pub(super) fn limit_consolidation(
        &mut self,
        picker: &mut Picker<'_, '_>,
        plan: &Plan,
        options: &SteeringOptions,
    ) -> Result<(), Halt> {
        for (pool, _) in
            self.pool_controls.iter().enumerate().filter(|(_, controls)| controls.is_gated)
        {
            let budget = picker.ledger.tightest_in_config(pool, &REASON, &[Scope::NodePool]);
            // Karpenter takes all of the pool's consumers off, whatever their reason.
            let limit = budget.map(|budget| match budget.remaining() {
                // It stays put while nodes come and go, as each write resets a condition of the pool.
                0 if budget.picks == 0 => budget.limit,
                0 => 0,
                room => room.saturating_add(picker.ledger.consumers_in(pool)),
            });
            let gate = &mut self.gates[pool][slot(&REASON)];
            *gate = match (*gate, limit) {
                (GateIntent::Absent, Some(limit)) => GateIntent::At(limit),
                (GateIntent::NoWider { .. }, limit) => GateIntent::NoWider { limit },
                (gate, _) => gate,
            };
        }

        let move_of = |node: &Node| {
            // Karpenter looks for drift first, so a drifted node that is let go would go as drift.
            let planned = &plan.nodes[node.index];
            if node.has_drifted() || node.mark().is_some() {
                return None;
            }
            planned
                .cause
                .as_ref()
                .filter(|_| planned.verdict == Verdict::Disrupt && planned.reason == Some(REASON))
        };
        let situation = self.situation;
        let nodes = situation.staying().filter(|node| {
            let has_controls = node.pool.is_some_and(|pool| self.pool_controls[pool].has_any())
                && !node.is_ignored();
            let could_go = !self.stays_held(node)
                || move_of(node).is_some() && !self.node_holds.has_failed(node);
            let is_spoken_for =
                matches!(self.intents[node.index], Intent::Offered { .. } | Intent::Going);
            has_controls
                && could_go
                && !is_spoken_for
                && situation.may_be_underutilized(node).is_ok()
                && self.node_holds.hold_cause(node, &REASON).is_none()
        });
        let queue = picker.queue(&REASON, nodes.collect(), |node| node)?;
        let mut queue: Vec<_> =
            queue.into_iter().map(|(node, _)| (self.precedence(node, options), node)).collect();
        queue.sort_by(|(a, _), (b, _)| a.cmp(b));

        let (mut batch, mut is_limited) = (Vec::new(), false);
        for (precedence, node) in queue {
            let Some(pool) = node.pool else { continue };
            let vetoes = picker.plugin_calls.vetoes_of(&picker.evaluation, node, &REASON)?;
            let budget = picker.ledger.tightest_in_config(
                pool,
                &REASON,
                self.pool_controls[pool].scopes_without_gate(),
            );
            let is_budgeted = budget.is_some();
            let spent = budget.filter(|budget| budget.remaining() == 0).map(|budget| HoldCause {
                by: "budget".into(),
                why: format!("other nodes have their turn under {budget}"),
                until: None,
            });
            match vetoes.iter().find_map(HoldCause::of).or(spent) {
                Some(hold_cause) => {
                    (self.intents[node.index], is_limited) = (Intent::Held(hold_cause), true)
                }
                // Karpenter may take a node whose veto failed if it has no hold, so that uses a place.
                None if !vetoes.is_empty() && !self.stays_held(node) => {
                    self.intents[node.index] = Intent::Unchanged;
                    if node.hold().is_none() && precedence != Precedence::Blocked {
                        picker.count_as_picked(node, &REASON);
                    }
                }
                None if vetoes.is_empty() && precedence != Precedence::Blocked => {
                    picker.count_as_picked(node, &REASON);
                    batch.push(node);
                }
                None if is_budgeted || picker.plugin_calls.counting_picks().next().is_some() => {
                    self.uncounted
                        .extend((precedence == Precedence::Blocked).then_some(node.index));
                }
                None => {}
            }
        }
        for node in batch {
            self.intents[node.index] = match move_of(node) {
                Some(cause)
                    if self.stays_held(node)
                        || node.is_offered_for(&REASON)
                            && self.intents[node.index] != Intent::Free =>
                {
                    Intent::Offered { reason: REASON, why: cause.to_string() }
                }
                _ if is_limited => Intent::InBatch,
                _ => continue,
            };
        }
        Ok(())
    }

    /// For another reason than this one.
    fn stays_held(&self, node: &Node) -> bool {
        match self.intents[node.index] {
            Intent::Held(_) => true,
            Intent::Unchanged | Intent::BehindGate(_) => node.hold().is_some(),
            _ => false,
        }
    }

    fn precedence(&self, node: &Node, options: &SteeringOptions) -> Precedence {
        let is_recent = |since: Option<Time>| {
            since.is_some_and(|since| self.situation.now < options.end_of_turn(since))
        };
        match (node.turn(), node.hold()) {
            _ if !self.situation.blockers(node, &REASON).is_empty() => Precedence::Blocked,
            (Some(turn), None) if turn.subject == REASON.name() && is_recent(turn.time) => {
                Precedence::InItsTurn
            }
            (_, None) => Precedence::Open,
            (_, Some(hold)) if is_recent(hold.time) => Precedence::HeldSince(hold.time),
            (_, Some(hold)) => Precedence::HasWaitedSince(hold.time),
        }
    }
}
