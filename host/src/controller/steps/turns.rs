//! Turns, marks and permits.
//!
//! The invariant: a node gets a permit only from a plan that has counted every turn under the same
//! budgets. A permit is void without its turn, so the permits that count never exceed what one plan
//! allowed, however late anyone hears of anything.

use std::collections::{BTreeMap, BTreeSet};

use super::Context;
use crate::cluster::annotations::TURN;
use crate::cluster::{Gate, GateReason, Node, Permit, Reason, Text};
use crate::controller::levers::{Attempt, Mark, Turn};
use crate::controller::write::{Action, Annotations, Target, Write};
use crate::plan::{NodeTurn, Steering, SteeringOptions};
use crate::time::{Duration, Time, format_duration, format_time};

/// From a plan to its permit in the API server's cache, at the most.
const PERMIT_ARRIVES: Duration = Duration::seconds(10);

pub(super) struct Turns<'a> {
    context: &'a Context<'a>,
    steering: &'a Steering,
    steering_options: &'a SteeringOptions,
    /// As it is to be.
    gate: &'a Gate,
    /// The groups of pools that have a turn which the plan has not counted.
    uncounted: BTreeSet<usize>,
    /// The places of the nodes whose turn or mark is being ended.
    ending: BTreeSet<usize>,
    pub(super) writes: Vec<Write>,
    pub(super) permits: BTreeMap<Text, Permit>,
    /// When the clock alone changes any of this.
    pub(super) deadlines: Vec<Time>,
}

/// How far an offer has come, once this plan's writes are made.
#[derive(PartialEq)]
pub(super) enum Stage {
    /// Another turn has to end first.
    Waiting,
    /// Its turn begins or ends.
    Changing,
    /// Only a hold can still be in Karpenter's way.
    Open,
}

impl<'a> Turns<'a> {
    /// Ends every turn and mark that the plan does not stand behind.
    pub(super) fn new(
        context: &'a Context<'a>,
        (steering, steering_options): (&'a Steering, &'a SteeringOptions),
        gate: &'a Gate,
    ) -> Self {
        let mut turns = Self {
            context,
            steering,
            steering_options,
            gate,
            uncounted: BTreeSet::new(),
            ending: BTreeSet::new(),
            writes: Vec::new(),
            permits: BTreeMap::new(),
            deadlines: Vec::new(),
        };
        for node in context.cluster.nodes().iter().filter(|node| !node.is_leaving()) {
            turns.end_unless_kept(node);
        }
        turns
    }

    fn end_unless_kept(&mut self, node: &Node) {
        let Context { cluster, options, outcomes, now, .. } = *self.context;
        let (mark, turn) = (Mark::on(cluster, node), Turn::on(node));
        if mark.is_none() && turn.is_none() {
            return;
        }
        let offer = self.steering.intents[node.index].offer().filter(|offer| {
            node.is_offered_for(&offer.reason) && offer.reason.is_plugins() == mark.is_some()
        });
        let (action, why, attempt) = match offer {
            _ if mark.as_ref().is_some_and(|mark| !mark.is_sound()) => (
                Action::Unmark,
                match mark.as_ref().is_some_and(Mark::has_our_hash) {
                    true => "its pool's hash, or the hash's version, has changed".into(),
                    false => "its mark has been undone".into(),
                },
                Vec::new(),
            ),
            Some(offer) => match self.end_of(node, offer) {
                Some(end) => end,
                None => return,
            },
            None if mark.is_none() => {
                (Action::Withdraw, "it is no longer picked".into(), Vec::new())
            }
            None => {
                let rests =
                    node.mark().filter(|_| !options.min_hold.is_zero() && !node.is_ignored());
                let attempt =
                    rests.map(|reason| Attempt::withdrawn(&reason, now + options.min_hold));
                let why = "it is no longer picked for that reason".into();
                (Action::Unmark, why, attempt.unwrap_or_default())
            }
        };
        self.ending.insert(node.index);
        let write = match (mark, turn) {
            (Some(mark), _) => mark.end(action, &why, attempt),
            (None, turn) => turn.and_then(|turn| turn.end(action, &why, attempt)),
        };
        let Some(write) = write else { return };
        let Some((reason, pool)) =
            node.turn().map(|turn| Reason::named(turn.subject)).zip(node.pool)
        else {
            return self.writes.push(write);
        };
        // A claim that has refused us for a whole turn has had no permit for as long.
        if !outcomes.given_up.contains(&write.target) {
            self.uncounted.insert(self.steering.groups[pool]);
        }
        let is_fenced =
            outcomes.is_gate_proven && !self.gate.by_taint && cluster.is_gated(node, &reason);
        self.writes
            .push(Write { needs_settling: self.is_bound(node, &reason) && !is_fenced, ..write });
    }

    /// The action, the words and the attempt with which an offered node's turn ends, if it does.
    fn end_of(&mut self, node: &Node, offer: &NodeTurn) -> Option<(Action, String, Annotations)> {
        let Context { options, now, .. } = *self.context;
        let (reason, retry_at) = (&offer.reason, now + options.retry_after);
        // One with no time was written by hand, and is over.
        let end = node.turn()?.time.map_or(now, |since| self.steering_options.end_of_turn(since));
        let why = if self.is_refused_despite_permit(node) {
            format!("Karpenter asks for it for another reason than {reason}")
        } else if now < end {
            self.deadlines.push(end);
            return None;
        } else if offer.is_picked {
            format!("Karpenter did not take it for {reason} in {}", format_duration(options.turn))
        } else {
            return Some((Action::Withdraw, "its turn is over".into(), Vec::new()));
        };
        let why = format!("{why}; it is tried again from {}", format_time(retry_at));
        Some((Action::PassOver, why, Attempt::passed_over(reason, retry_at)))
    }

    fn is_refused_despite_permit(&self, node: &Node) -> bool {
        let ask = self.steering_options.asks.get(&node.name).filter(|ask| ask.has_lasted);
        node.is_refused
            && ask.zip(self.gate.permit_of(node)).is_some_and(|(ask, permit)| {
                (permit.since + PERMIT_ARRIVES..permit.until).contains(&ask.at)
            })
    }

    fn is_bound(&self, node: &Node, reason: &Reason) -> bool {
        let Some((pool, reason)) = node.pool_name().zip(GateReason::of(reason)) else {
            return false;
        };
        let bound = self.gate.bound.needing_permits(pool, self.gate.by_taint);
        bound.contains(&reason) || bound.contains(&reason.as_stated())
    }

    /// Takes an offered node one step on: first its turn, and in the next plan its permit.
    pub(super) fn advance(&mut self, node: &Node, offer: &NodeTurn, may_begin: bool) -> Stage {
        let Context { cluster, now, .. } = *self.context;
        let NodeTurn { reason, why, .. } = offer;
        let Some((place, pool)) = node.pool.zip(cluster.pool_of(node)) else {
            return Stage::Waiting;
        };
        if self.ending.contains(&node.index) {
            return Stage::Changing;
        }
        let known = self.gate.permit_of(node);
        if known.is_none() && self.uncounted.contains(&self.steering.groups[place]) {
            return Stage::Waiting;
        }
        let Some(turn) = node.claim_annotation(TURN) else {
            if may_begin {
                self.writes.extend(match reason.is_plugins() && node.mark().is_none() {
                    true => Mark::apply((node, pool), reason, why, now),
                    false => Turn::apply(node, reason, why, now),
                });
            }
            let is_refused = Target::of_claim(node)
                .is_some_and(|claim| self.context.outcomes.refused.contains(&claim));
            return if is_refused { Stage::Waiting } else { Stage::Changing };
        };
        if let Some((claim, stated)) = node.claim_name().zip(GateReason::of(reason))
            && self.is_bound(node, reason)
        {
            let (node_name, reason) = (node.name.clone(), stated.as_stated());
            let new = Permit {
                node: node_name,
                reason,
                turn: turn.into(),
                since: now,
                until: offer.until,
            };
            let permit = known.map_or(new.clone(), |known| self.renewed(node, known, new));
            self.permits.insert(claim.into(), permit);
        }
        Stage::Open
    }

    /// A permit that Karpenter has no use for lapses, so that a cluster at rest gets no writes.
    fn renewed(&mut self, node: &Node, known: &Permit, new: Permit) -> Permit {
        let SteeringOptions { lead, asks, is_backing_off, .. } = self.steering_options;
        let due = known.until - *lead / 2;
        let is_wanted = *is_backing_off
            || self.gate.by_taint
            || node.is_refused
            || asks.get(&node.name).is_some_and(|ask| ask.at >= due);
        if is_wanted {
            self.deadlines.push(due);
        }
        match is_wanted && due <= self.context.now {
            true if known.until <= self.context.now => new,
            true => Permit { since: known.since, ..new },
            false => Permit { until: known.until.min(new.until), ..known.clone() },
        }
    }
}
