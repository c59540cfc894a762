//! Steers `Underutilized`. The nodes of the plan's commands get permits where there are prices.
//! Karpenter may see other moves, so most nodes get neither a permit nor a hold until it asks for them.

use super::{BEING_PREPARED, HoldCause, Intent, Steerer, SteeringOptions};
use crate::cluster::annotations::HeldBy;
use crate::cluster::{Node, Reason};
use crate::plan::running_plugin::Halt;
use crate::plan::{NodePlan, Verdict};
use crate::rules::{Preparation, Situation};
use crate::time::Time;

const REASON: Reason = Reason::Underutilized;

/// At most as many nodes have a turn as Karpenter puts into one command. That keeps the Gate small.
const MOST_TURNS: usize = 100;

/// The order in which nodes get a slot under a limit. The first variant goes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Precedence {
    InItsTurn,
    AskedFor,
    Picked,
    /// The node has been held for a whole turn, since this time.
    HasWaitedSince(Option<Time>),
    Open,
    HeldSince(Option<Time>),
}

/// The nodes whose intents depend on how much of a limit the nodes before them use.
struct Contenders<'a> {
    /// Nothing else holds these nodes.
    open: Vec<&'a Node>,
    /// These nodes have a hold, and Karpenter's own rules block them for now.
    blocked: Vec<&'a Node>,
}

/// Whether a node's consolidation is to be answered with a permit or a hold.
pub(super) fn is_in_question(
    situation: &Situation,
    options: &SteeringOptions,
    node: &Node,
    planned: &NodePlan,
) -> bool {
    must_answer_all(situation, options)
        || is_asked_for(options, node)
        || node.has_hold()
        || planned.reason == Some(REASON)
        || node.has_turn_for(&REASON)
}

/// Whether every node needs a permit or a hold before Karpenter asks for it.
///
/// A Karpenter that backs off must get through its next round, whichever node it picks. And one
/// whose taint is refused leaves no sign that it has asked.
fn must_answer_all(situation: &Situation, options: &SteeringOptions) -> bool {
    options.is_backing_off || situation.karpenter.is_gated_by_taint()
}

/// A node whose preparation has begun was asked for or picked, and has been held since.
fn is_asked_for(options: &SteeringOptions, node: &Node) -> bool {
    node.is_refused || options.asks.contains_key(&node.name) || node.has_preparation_note()
}

impl<'a> Steerer<'a, '_, '_> {
    /// Sets the intents of the nodes that Karpenter may consolidate.
    ///
    /// A node is counted as picked before it gets a turn, so any number of those with a turn can go
    /// together. Once a limit is reached, the nodes after it are held.
    pub(super) fn steer_consolidation(&mut self) -> Result<(), Halt> {
        let must_answer_all = must_answer_all(self.situation, self.options);
        let Contenders { open, blocked } = self.hold_closed_nodes();

        let queue = self.picker.queue(&REASON, open, |node| node)?;
        let mut queue =
            Vec::from_iter(queue.into_iter().map(|(node, _)| (self.precedence(node), node)));
        queue.sort_by_key(|(precedence, _)| *precedence);
        let (mut within_limits, mut is_limited) = (Vec::new(), false);
        for (precedence, node) in queue {
            let mut limit = self.limit_on(node)?;
            if limit.is_none() && must_answer_all && within_limits.len() >= MOST_TURNS {
                limit = Some(HoldCause::queue("other nodes have their turn"));
            }
            if let Some(cause) = limit {
                self.intents[node.index] = Intent::Held(cause);
                is_limited = true;
                continue;
            }
            let mut blockers = Vec::new();
            let preparation = match &self.plan.nodes[node.index] {
                planned if planned.verdict == Verdict::Disrupt => planned.preparation.clone(),
                _ => self.picker.prepare(node, &REASON, None, &mut blockers)?,
            };
            match (blockers.first(), preparation) {
                (Some(blocker), _) => {
                    self.intents[node.index] = Intent::Held(HoldCause::of(blocker))
                }
                (None, Some(preparation)) if preparation.waits_for().is_some() => {
                    self.prepare_if_asked_for(node, *preparation)
                }
                (None, preparation) => {
                    self.picker.count_as_picked(node, &REASON);
                    within_limits.push((precedence, node, preparation));
                }
            }
        }
        // A node that Karpenter's own rules block keeps its hold while a limit is reached. Otherwise
        // each pod that comes or goes would lift a hold that is soon needed again.
        for node in blocked {
            if let Some(cause) = self.limit_on(node)? {
                self.intents[node.index] = Intent::Held(cause);
            }
        }

        // Where no limit is reached, Karpenter gets any of these as soon as it asks.
        let has_prices = self.situation.has_prices();
        for (precedence, node, preparation) in within_limits.into_iter().take(MOST_TURNS) {
            // With prices, the plan's commands are Karpenter's own, so they need not be asked for.
            let is_predicted = precedence == Precedence::Picked && has_prices;
            if must_answer_all || is_limited || is_predicted || precedence <= Precedence::AskedFor {
                let mut turn = self.turn(node, &REASON, self.why(node));
                // Karpenter makes few commands in a turn. A node that it has not got to, and that
                // takes no other node's slot, has not been passed over.
                turn.is_picked &= must_answer_all
                    || is_limited
                    || is_asked_for(self.options, node)
                    || !has_prices;
                // A prepared node must not have one turn after another, and stay cordoned for ever.
                let has_begun = node.has_preparation_note();
                turn.is_picked |= has_begun;
                let is_expected = is_predicted || is_asked_for(self.options, node);
                if let Some(preparation) = preparation
                    && (has_begun || is_expected && !preparation.is_done())
                {
                    self.preparations.insert(node.index, *preparation);
                }
                self.intents[node.index] = Intent::HasTurn(turn);
            }
        }
        Ok(())
    }

    /// Begins to prepare a node that the plan has not picked, if Karpenter wants it.
    fn prepare_if_asked_for(&mut self, node: &Node, preparation: Preparation) {
        if is_asked_for(self.options, node) {
            self.picker.count_as_picked(node, &REASON);
            self.intents[node.index] = Intent::Held(HoldCause::queue(BEING_PREPARED));
            self.preparations.insert(node.index, preparation);
        } else if must_answer_all(self.situation, self.options) {
            let why = "it would have to be prepared first, and the plan sees no saving in it";
            self.intents[node.index] = Intent::Held(HoldCause::queue(why));
        }
    }

    /// Holds the nodes that are closed whatever else goes, and returns those that the limits decide.
    fn hold_closed_nodes(&mut self) -> Contenders<'a> {
        let (situation, must_answer_all) =
            (self.situation, must_answer_all(self.situation, self.options));
        let (mut open, mut blocked) = (Vec::new(), Vec::new());
        for node in situation.staying() {
            if !self.is_steered(node) {
                continue;
            }
            let is_wanted = must_answer_all || is_asked_for(self.options, node);
            let is_held = node.has_hold();
            let blockers = situation.blockers(node, &REASON);
            let would_be_picked =
                blockers.iter().all(|blocker| blocker.is_ours() || blocker.is_passed_over());
            match (self.node_holds.hold_cause(node, &REASON), blockers.first()) {
                (Some(cause), _) if is_held || would_be_picked => {
                    self.intents[node.index] = Intent::Held(cause.clone());
                }
                (None, None) => open.push(node),
                (None, Some(blocker)) if would_be_picked && is_wanted => {
                    self.intents[node.index] = Intent::Held(HoldCause::of(blocker));
                }
                _ if is_held => blocked.push(node),
                _ => {}
            }
        }
        Contenders { open, blocked }
    }

    fn is_steered(&self, node: &Node) -> bool {
        self.intents[node.index] == Intent::Free
            && self.controls_of(node).is_some_and(|controls| controls.binds(&REASON))
            && self.situation.may_be_underutilized(node).is_ok()
            && !self.picker.evaluation.is_picked(node)
            && node.mark().is_none()
            && is_in_question(self.situation, self.options, node, &self.plan.nodes[node.index])
    }

    /// Returns the veto or the config's budget that holds a node, now that the nodes before it
    /// count as picked.
    fn limit_on(&mut self, node: &Node) -> Result<Option<HoldCause>, Halt> {
        let vetoes = self.picker.plugin_calls.vetoes_of(&self.picker.evaluation, node, &REASON)?;
        let budget =
            node.pool.and_then(|pool| self.picker.ledger.tightest_in_config(pool, &REASON));
        let spent = budget.filter(|budget| budget.remaining() == 0).map(|budget| HoldCause {
            by: HeldBy::Budget,
            why: format!("other nodes have their turn under {budget}"),
            until: None,
        });
        Ok(vetoes.first().map(HoldCause::of).or(spent))
    }

    fn precedence(&self, node: &Node) -> Precedence {
        let has_waited = |since: Option<Time>| {
            since.is_none_or(|since| self.options.end_of_turn(since) <= self.situation.now)
        };
        match node.hold() {
            _ if node.has_turn_for(&REASON) => Precedence::InItsTurn,
            _ if is_asked_for(self.options, node) => Precedence::AskedFor,
            _ if self.plan.nodes[node.index].verdict == Verdict::Disrupt => Precedence::Picked,
            Some(hold) if has_waited(hold.time) => Precedence::HasWaitedSince(hold.time),
            Some(hold) => Precedence::HeldSince(hold.time),
            None => Precedence::Open,
        }
    }

    fn why(&self, node: &Node) -> String {
        let planned = &self.plan.nodes[node.index];
        match &planned.cause {
            Some(cause) if planned.verdict == Verdict::Disrupt => {
                format!("it is picked for {REASON}: {cause}")
            }
            _ if is_asked_for(self.options, node) => {
                "Karpenter has asked to consolidate it, and no policy is against that".into()
            }
            _ => "it has its turn for consolidation".into(),
        }
    }
}
