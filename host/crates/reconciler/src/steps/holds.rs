//! Works out the writes that hold Nodes, lift holds, and update their causes.

use mortise_engine::cluster::Node;
use mortise_engine::cluster::annotations::HeldBy;
use mortise_engine::plan::HoldCause;
use mortise_engine::time::Time;

use super::Context;
use crate::levers::{Attempt, Hold, Lever, TurnOnNode};
use crate::write::{Order, Write};

pub(super) struct Holds<'a> {
    context: &'a Context<'a>,
    held_nodes: usize,
    pub(super) writes: Vec<Write>,
    /// The times at which the clock alone changes one of these decisions.
    pub(super) deadlines: Vec<Time>,
}

impl<'a> Holds<'a> {
    pub(super) fn new(context: &'a Context<'a>) -> Self {
        let nodes = context.cluster.nodes().iter();
        let held_nodes = nodes.filter(|node| node.why_held().is_some()).count();
        Self { context, held_nodes, writes: Vec::new(), deadlines: Vec::new() }
    }

    /// Whether a time has come. The time is also noted as one at which to plan again.
    fn is_past(&mut self, time: Option<Time>) -> bool {
        self.deadlines.extend(time);
        time.is_none_or(|time| time <= self.context.now)
    }

    /// Whether the node's hold may go. A hold stays for `--min-hold` against vetoes that flap, but
    /// not against a person's wish.
    pub(super) fn may_lift(&mut self, node: &Node) -> bool {
        if node.why_held().is_none() || node.is_ignored() || node.held_by() == Some(HeldBy::Pause) {
            return true;
        }
        let since = node.hold().and_then(|hold| hold.time);
        self.is_past(since.map(|since| since + self.context.options.min_hold))
    }

    pub(super) fn hold(&mut self, node: &Node, cause: &HoldCause, is_asked_for: bool) {
        let Context { options, outcomes, now, .. } = *self.context;
        if let Some(write) = Hold::apply(node, cause, now) {
            let is_wanted_now =
                is_asked_for || node.has_drifted() || node.reschedulable_pods().next().is_none();
            let order = if is_wanted_now { Order::Hold } else { Order::HoldAhead };
            self.writes.push(write.in_order(order));
            return;
        }
        let Some(hold) = Hold::on(node).filter(Hold::is_ours) else { return self.tidy(node) };
        if let Some((write, due)) = hold.update(cause, options.min_hold, self.held_nodes, now)
            && self.is_past(due)
            && !outcomes.refused.contains(&write.target)
        {
            self.writes.push(write);
        }
    }

    pub(super) fn lift(&mut self, node: &Node, why: &str) {
        match Hold::on(node).filter(Hold::is_ours) {
            Some(hold) if self.may_lift(node) => self.writes.extend(hold.undo(why)),
            Some(_) => {}
            None => self.tidy(node),
        }
    }

    /// Removes one thing that no longer means anything. A second write would conflict with the first.
    fn tidy(&mut self, node: &Node) {
        let of_hold = Hold::on(node).and_then(|hold| hold.undo("the hold is no longer mortise's"));
        let of_turn = || TurnOnNode(node).undo("turns are now kept on the NodeClaim");
        let of_attempt = || {
            if !node.is_ignored() || node.turn().is_some() {
                return None;
            }
            Attempt::on(node).next()?.undo("it has mortise/ignore")
        };
        self.writes.extend(of_hold.or_else(of_turn).or_else(of_attempt));
    }
}
