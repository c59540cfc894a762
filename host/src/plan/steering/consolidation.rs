//! Limits `Underutilized`. Only Karpenter knows which nodes it can merge or swap, so a node is
//! never held for want of a move: as many stay open as budgets and vetoes allow, in turn.

use super::{Bar, GateStance, Stance, Steerer, Terms, slot};
use crate::cluster::{Node, Reason};
use crate::plan::panel::Halt;
use crate::plan::picking::Picker;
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
        terms: &Terms,
    ) -> Result<(), Halt> {
        for (pool, _) in self.says.iter().enumerate().filter(|(_, say)| say.is_gated) {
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
                (GateStance::Absent, Some(limit)) => GateStance::At(limit),
                (GateStance::NoWider { .. }, limit) => GateStance::NoWider { limit },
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
            let has_say =
                node.pool.is_some_and(|pool| self.says[pool].has_any()) && !node.is_ignored();
            let could_go = !self.stays_held(node)
                || move_of(node).is_some() && !self.standings.has_failed(node);
            let is_spoken_for =
                matches!(self.stances[node.index], Stance::Offered { .. } | Stance::Going);
            has_say
                && could_go
                && !is_spoken_for
                && situation.may_be_underutilized(node).is_ok()
                && self.standings.bar(node, &REASON).is_none()
        });
        let queue = picker.queue(&REASON, nodes.collect(), |node| node)?;
        let mut queue: Vec<_> =
            queue.into_iter().map(|(node, _)| (self.precedence(node, terms), node)).collect();
        queue.sort_by(|(a, _), (b, _)| a.cmp(b));

        let (mut batch, mut is_limited) = (Vec::new(), false);
        for (precedence, node) in queue {
            let Some(pool) = node.pool else { continue };
            let vetoes = picker.panel.vetoes(&picker.evaluation, node, &REASON)?;
            let budget = picker.ledger.tightest_in_config(
                pool,
                &REASON,
                self.says[pool].scopes_without_gate(),
            );
            let is_budgeted = budget.is_some();
            let spent = budget.filter(|budget| budget.remaining() == 0).map(|budget| Bar {
                by: "budget".into(),
                why: format!("other nodes have their turn under {budget}"),
                until: None,
            });
            match vetoes.iter().find_map(Bar::of).or(spent) {
                Some(bar) => (self.stances[node.index], is_limited) = (Stance::Held(bar), true),
                // Karpenter may take a node whose veto failed if it has no hold, so that uses a place.
                None if !vetoes.is_empty() && !self.stays_held(node) => {
                    self.stances[node.index] = Stance::Unchanged;
                    if node.hold().is_none() && precedence != Precedence::Blocked {
                        picker.count_as_picked(node, &REASON);
                    }
                }
                None if vetoes.is_empty() && precedence != Precedence::Blocked => {
                    picker.count_as_picked(node, &REASON);
                    batch.push(node);
                }
                None if is_budgeted || picker.panel.counting_picks().next().is_some() => {
                    self.uncounted
                        .extend((precedence == Precedence::Blocked).then_some(node.index));
                }
                None => {}
            }
        }
        for node in batch {
            self.stances[node.index] = match move_of(node) {
                Some(cause)
                    if self.stays_held(node)
                        || node.is_offered_for(&REASON)
                            && self.stances[node.index] != Stance::Free =>
                {
                    Stance::Offered { reason: REASON, why: cause.to_string() }
                }
                _ if is_limited => Stance::InBatch,
                _ => continue,
            };
        }
        Ok(())
    }

    /// For another reason than this one.
    fn stays_held(&self, node: &Node) -> bool {
        match self.stances[node.index] {
            Stance::Held(_) => true,
            Stance::Unchanged | Stance::BehindGate(_) => node.hold().is_some(),
            _ => false,
        }
    }

    fn precedence(&self, node: &Node, terms: &Terms) -> Precedence {
        let is_recent = |since: Option<Time>| {
            since.is_some_and(|since| self.situation.now < terms.end_of_turn(since))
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
