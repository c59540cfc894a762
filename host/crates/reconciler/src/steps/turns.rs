//! Works out the turns, marks and permits that a plan calls for.
//!
//! The invariant: a node gets a permit only from a plan that has counted every turn under the same
//! budgets. A permit is void without its turn, so the permits that count never exceed what one plan
//! allowed, however late anyone hears of anything. One write to the NodeClaim, the end of its turn,
//! voids the permit on every API server at once.
//!
//! A permit is renewed only if Karpenter asks for the node or is backing off, so a cluster at rest
//! gets no writes. Before Karpenter 1.6 a refusal leaves no taint to see, so there each permit is
//! renewed after half of `--lead`.

use std::collections::{BTreeMap, BTreeSet};

use mortise_engine::cluster::annotations::TURN;
use mortise_engine::cluster::{Gate, GateReason, Node, NodeIndex, Permit, PoolIndex, Reason, Text};
use mortise_engine::plan::{NodeTurn, Steering, SteeringOptions};
use mortise_engine::time::{Duration, Time, format_duration, format_time};

use super::Context;
use crate::levers::{Attempt, Mark, Turn};
use crate::write::{Action, Annotations, Target, Write};

/// The longest that a permit takes from its plan to the API server's cache.
const PERMIT_ARRIVES: Duration = Duration::seconds(10);

pub(super) struct Turns<'a> {
    context: &'a Context<'a>,
    steering: &'a Steering,
    steering_options: &'a SteeringOptions,
    /// The Gate as the config calls for it.
    gate: &'a Gate,
    /// The groups of pools that have a turn which the plan has not counted.
    uncounted: BTreeSet<PoolIndex>,
    /// The indexes of the nodes whose turn or mark is being ended.
    ending: BTreeSet<NodeIndex>,
    pub(super) writes: Vec<Write>,
    pub(super) permits: BTreeMap<Text, Permit>,
    /// The times at which the clock alone changes one of these decisions.
    pub(super) deadlines: Vec<Time>,
}

/// How far a picked node has come, once this plan's writes are made.
#[derive(PartialEq)]
pub(super) enum Stage {
    /// Another turn has to end first.
    Waiting,
    /// The node's turn begins or ends.
    Changing,
    /// Only a hold can still be in Karpenter's way.
    Open,
}

/// How a turn or a mark ends.
struct Ending {
    action: Action,
    why: String,
    /// The annotation that passes the node over for a while, if any.
    attempt: Annotations,
}

impl Ending {
    fn new(action: Action, why: &str) -> Self {
        Self { action, why: why.into(), attempt: Vec::new() }
    }
}

impl<'a> Turns<'a> {
    /// Ends every turn and mark that the plan does not stand behind.
    pub(super) fn new(
        context: &'a Context<'a>,
        steering: &'a Steering,
        steering_options: &'a SteeringOptions,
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
        let mark = Mark::on(cluster, node);
        let turn = Turn::on(node);
        if mark.is_none() && turn.is_none() {
            return;
        }
        let wanted = self.steering.intents[node.index].turn().filter(|wanted| {
            node.has_turn_for(&wanted.reason) && wanted.reason.is_plugins() == mark.is_some()
        });
        let Ending { action, why, attempt } = match (&mark, wanted) {
            (Some(mark), _) if !mark.is_sound() => {
                let why = if mark.has_our_hash() {
                    "its pool's hash, or the hash's version, has changed"
                } else {
                    "its mark has been undone"
                };
                Ending::new(Action::Unmark, why)
            }
            (_, Some(wanted)) => match self.end_of(node, wanted) {
                Some(ending) => ending,
                None => return,
            },
            (None, None) => Ending::new(Action::Withdraw, "it is no longer picked"),
            (Some(_), None) => {
                let mut ending =
                    Ending::new(Action::Unmark, "it is no longer picked for that reason");
                if let Some(reason) = node.mark()
                    && !options.min_hold.is_zero()
                    && !node.is_ignored()
                {
                    ending.attempt = Attempt::withdrawn(&reason, now + options.min_hold);
                }
                ending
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
        let is_enforced =
            outcomes.is_gate_proven && !self.gate.by_taint && cluster.is_gated(node, &reason);
        self.writes
            .push(Write { needs_settling: self.is_bound(node, &reason) && !is_enforced, ..write });
    }

    /// Says how the turn of a node that the plan stands behind ends, or `None` if it goes on.
    fn end_of(&mut self, node: &Node, wanted: &NodeTurn) -> Option<Ending> {
        let Context { options, now, .. } = *self.context;
        let reason = &wanted.reason;
        let retry_at = now + options.retry_after;
        // A turn with no time was written by hand, and is over.
        let end = node.turn()?.time.map_or(now, |since| self.steering_options.end_of_turn(since));
        let why = if self.is_refused_despite_permit(node) {
            format!("Karpenter asks for it for another reason than {reason}")
        } else if now < end {
            self.deadlines.push(end);
            return None;
        } else if wanted.is_picked {
            format!("Karpenter did not take it for {reason} in {}", format_duration(options.turn))
        } else {
            return Some(Ending::new(Action::Withdraw, "its turn is over"));
        };
        let why = format!("{why}; it is tried again from {}", format_time(retry_at));
        Some(Ending {
            action: Action::PassOver,
            why,
            attempt: Attempt::passed_over(reason, retry_at),
        })
    }

    /// Whether Karpenter was refused the node while its permit was in force. Karpenter then wants
    /// the node for another reason than the permit's.
    fn is_refused_despite_permit(&self, node: &Node) -> bool {
        let ask = self.steering_options.asks.get(&node.name).filter(|ask| ask.has_lasted);
        node.is_refused
            && ask.zip(self.gate.permit_of(node)).is_some_and(|(ask, permit)| {
                (permit.since + PERMIT_ARRIVES..permit.until).contains(&ask.at)
            })
    }

    /// Whether the node needs a permit to go for this reason.
    fn is_bound(&self, node: &Node, reason: &Reason) -> bool {
        let Some((pool, reason)) = node.pool_name().zip(GateReason::of(reason)) else {
            return false;
        };
        let bound = self.gate.bound.needing_permits(pool, self.gate.by_taint);
        bound.contains(&reason) || bound.contains(&reason.as_stated())
    }

    /// Takes a picked node one step on: first its turn, and in the next plan its permit.
    pub(super) fn advance(&mut self, node: &Node, wanted: &NodeTurn, may_begin: bool) -> Stage {
        let Context { cluster, now, .. } = *self.context;
        let NodeTurn { reason, why, .. } = wanted;
        let Some((pool_index, pool)) = node.pool.zip(cluster.pool_of(node)) else {
            return Stage::Waiting;
        };
        if self.ending.contains(&node.index) {
            return Stage::Changing;
        }
        let known = self.gate.permit_of(node);
        // A turn that is being ended still counts until its end is written, and this plan has not
        // counted it. So its group gets no new turn or permit yet.
        if known.is_none() && self.uncounted.contains(&self.steering.groups[pool_index]) {
            return Stage::Waiting;
        }
        let Some(turn) = node.claim_annotation(TURN) else {
            if may_begin {
                let needs_mark = reason.is_plugins() && node.mark().is_none();
                let write = if needs_mark {
                    Mark::apply(node, pool, reason, why, now)
                } else {
                    Turn::apply(node, reason, why, now)
                };
                self.writes.extend(write);
            }
            let is_refused = Target::of_claim(node)
                .is_some_and(|claim| self.context.outcomes.refused.contains(&claim));
            return if is_refused { Stage::Waiting } else { Stage::Changing };
        };
        if let Some((claim, stated)) = node.claim_name().zip(GateReason::of(reason))
            && self.is_bound(node, reason)
        {
            let new = Permit {
                node: node.name.clone(),
                reason: stated.as_stated(),
                turn: turn.into(),
                since: now,
                until: wanted.until,
            };
            let permit = known.map_or(new.clone(), |known| self.renewed(node, known, new));
            self.permits.insert(claim.into(), permit);
        }
        Stage::Open
    }

    /// Returns the permit that follows `known`. One that Karpenter has no use for is left to lapse.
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
        if !is_wanted || self.context.now < due {
            Permit { until: known.until.min(new.until), ..known.clone() }
        } else if known.until <= self.context.now {
            new
        } else {
            Permit { since: known.since, ..new }
        }
    }
}
