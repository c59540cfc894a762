//! The writes to Nodes and NodeClaims: holds, marks and turns.

use super::gates::PoolTally;
use super::outcomes::Outcomes;
use crate::cluster::annotations::{ATTEMPT, HASH, PASSED_OVER, Stamp, TURN, WITHDRAWN};
use crate::cluster::{Cluster, Kind, Node, Reason};
use crate::controller::levers::{self, is_held_by_another, is_held_by_us, lifting_hold};
use crate::controller::write::{Action, Annotations, Order, Target, Write};
use crate::controller::{RunOptions, gate, hold_cause};
use crate::plan::{HoldCause, Intent, SteeringOptions};
use crate::time::{Time, format_duration, format_time};

pub(super) struct NodeSteps<'a> {
    cluster: &'a Cluster,
    options: &'a RunOptions,
    steering_options: &'a SteeringOptions,
    outcomes: &'a Outcomes,
    now: Time,
    pub(super) writes: Vec<Write>,
    pub(super) changes_at: Option<Time>,
    pub(super) pools: Vec<PoolTally<'a>>,
    held_nodes: usize,
}

impl<'a> NodeSteps<'a> {
    pub(super) fn new(
        cluster: &'a Cluster,
        options: &'a RunOptions,
        steering_options: &'a SteeringOptions,
        outcomes: &'a Outcomes,
        now: Time,
    ) -> Self {
        let pools = vec![PoolTally::default(); cluster.pools().len()];
        let held_nodes = cluster.nodes().iter().filter(|node| is_held_by_us(node)).count();
        Self {
            cluster,
            options,
            steering_options,
            outcomes,
            now,
            writes: Vec::new(),
            changes_at: None,
            pools,
            held_nodes,
        }
    }

    fn close(&mut self, node: &Node, order: Order, write: Option<Write>) {
        let Some(write) = write else { return };
        // A hold does what an unmark would.
        let is_replaced = write.target.kind == Kind::NodeClaim
            && node.has_do_not_disrupt()
            && self.outcomes.refused.contains(&write.target);
        let is_optional = is_replaced || self.outcomes.given_up.contains(&write.target);
        if let Some(pool) = node.pool {
            self.pools[pool].is_exposed |= order == Order::Drifting && !is_optional;
        }
        let ends_invitation = levers::has_mark(node) || node.is_offered_for(&Reason::Drifted);
        self.writes.push(Write { order, is_optional, ends_invitation, ..write });
    }

    fn plan_again_at(&mut self, time: Option<Time>) {
        let ahead = time.filter(|time| *time > self.now);
        self.changes_at = self.changes_at.into_iter().chain(ahead).min();
    }

    /// Whether a time has come. If not, it is a time to plan again.
    fn is_past(&mut self, time: Option<Time>) -> bool {
        self.plan_again_at(time);
        time.is_none_or(|time| time <= self.now)
    }

    fn has_had_its_turn(&mut self, since: Option<Time>) -> bool {
        self.is_past(since.map(|since| self.steering_options.end_of_turn(since)))
    }

    fn may_lift(&mut self, node: &Node) -> bool {
        let is_of_pause = node.hold().is_some_and(|hold| hold.subject == HoldCause::PAUSE);
        let since = node
            .hold()
            .and_then(|hold| hold.time)
            .filter(|_| is_held_by_us(node) && !node.is_ignored() && !is_of_pause);
        self.is_past(since.map(|since| since + self.options.min_hold))
    }

    pub(super) fn node(&mut self, node: &Node, intent: &'a Intent) {
        if let (Some(pool), Intent::Held(hold_cause) | Intent::BehindGate(hold_cause)) =
            (node.pool, intent)
            && (node.has_drifted() || matches!(intent, Intent::BehindGate(_)))
        {
            let known = &mut self.pools[pool].hold_cause;
            *known =
                known.filter(|known| known.is_veto() || !hold_cause.is_veto()).or(Some(hold_cause));
        }
        if *intent == Intent::Going && node.is_leaving() {
            return;
        }
        if levers::has_mark(node) && !self.keeps_mark(node, intent) {
            let is_stuck =
                Target::of_claim(node).is_some_and(|claim| self.outcomes.refused.contains(&claim));
            match intent {
                Intent::Held(hold_cause) => self.hold(node, hold_cause),
                _ if is_stuck && !node.is_ignored() => {
                    let why = "its mark cannot be undone".into();
                    self.hold(node, &HoldCause { by: "queue".into(), why, until: None });
                }
                _ => {}
            }
            return;
        }
        match intent {
            Intent::Going => {}
            Intent::LeftToDrift => {
                self.free(node);
                self.count_drift_offer(node);
            }
            Intent::Held(hold_cause) => self.hold(node, hold_cause),
            Intent::BehindGate(hold_cause) => self.back_gate(node, hold_cause),
            Intent::Offered { reason, why } if reason.is_plugins() => self.mark(node, reason, why),
            Intent::Offered { reason, why } => self.offer(node, reason, why),
            Intent::InBatch if is_held_by_us(node) => {
                self.lift(node, "it has its turn for consolidation", Some(&Reason::Underutilized));
            }
            Intent::InBatch
                if node.is_offered_for(&Reason::Underutilized)
                    && !self.has_had_its_turn(node.turn().and_then(|turn| turn.time)) => {}
            Intent::Unchanged => self.withdraw(node),
            Intent::Free | Intent::InBatch if node.turn().is_some() => self.withdraw(node),
            Intent::Free | Intent::InBatch => self.free(node),
        }
    }

    /// Undoes it otherwise.
    fn keeps_mark(&mut self, node: &Node, intent: &Intent) -> bool {
        let pool = self.cluster.pool_of(node);
        let (action, why, attempt) = match intent {
            _ if !pool.is_some_and(|pool| levers::is_mark_sound(node, pool)) => {
                (Action::Unmark, "its hash or its pool's has changed under the mark".into(), None)
            }
            Intent::Offered { reason, .. } if node.mark().as_ref() == Some(reason) => {
                if !self.has_had_its_turn(levers::undo_of(node).map(|undo| undo.since)) {
                    return true;
                }
                let (why, attempt) = self.attempt(reason);
                (Action::PassOver, why, Some(attempt))
            }
            _ => {
                // A blocker that flaps must not make the mark flap.
                let rests =
                    node.mark().filter(|_| !self.options.min_hold.is_zero() && !node.is_ignored());
                let stamp = rests.map(|reason| {
                    Stamp::new(reason.name(), WITHDRAWN, self.now + self.options.min_hold)
                        .to_string()
                });
                (
                    Action::Unmark,
                    "it is no longer picked for that reason".into(),
                    stamp.map(|stamp| (ATTEMPT, Some(stamp))),
                )
            }
        };
        let changes = levers::unmarking(node, pool)
            .map(|changes| changes.into_iter().chain(attempt).collect());
        self.close(
            node,
            Order::Drifting,
            Write::annotating(Kind::NodeClaim, node, action, why, changes.unwrap_or_default()),
        );
        false
    }

    fn attempt(&self, reason: &Reason) -> (String, (&'static str, Option<String>)) {
        let retry_at = self.now + self.options.retry_after;
        let (turn, retry) = (format_duration(self.options.turn), format_time(retry_at));
        let why = format!(
            "Karpenter did not take it for {reason} in {turn}; it is tried again from {retry}"
        );
        (why, (ATTEMPT, Some(Stamp::new(reason.name(), PASSED_OVER, retry_at).to_string())))
    }

    fn risk(node: &Node) -> Order {
        match node.true_claim_condition("Drifted") {
            Some(_) => Order::Drifting,
            None if node.turn().is_some() || node.reschedulable_pods().next().is_none() => {
                Order::Consolidating
            }
            None => Order::Ahead,
        }
    }

    pub(super) fn hold(&mut self, node: &Node, hold_cause: &HoldCause) {
        if node.has_do_not_disrupt() || levers::awaits_anothers_hold(node) {
            // Its turn for consolidation may come with time alone.
            self.plan_again_at(
                node.hold().and_then(|hold| Some(self.steering_options.end_of_turn(hold.time?))),
            );
            self.update_cause(node, hold_cause);
            return self.withdraw(node);
        }
        let order = if levers::has_mark(node) { Order::Drifting } else { Self::risk(node) };
        let write = levers::holding(node, hold_cause, self.now);
        let is_refused =
            write.as_ref().is_some_and(|write| self.outcomes.given_up.contains(&write.target));
        if let Some(pool) = node.pool.filter(|_| is_refused && hold_cause.is_veto()) {
            self.pools[pool].has_open_veto = true;
            // While Karpenter changes its hash version, it clears Drifted and then sets it again.
            let hashes =
                node.claim_annotation(HASH).zip(self.cluster.pools()[pool].annotation(HASH));
            let is_outdated = hashes.is_some_and(|(own, wanted)| own != wanted);
            self.pools[pool].has_open_veto_on_drift |= order == Order::Drifting || is_outdated;
        }
        self.close(node, order, write);
    }

    fn update_cause(&mut self, node: &Node, hold_cause: &HoldCause) {
        let pace = (self.options.min_hold, self.held_nodes);
        let update = (node.has_do_not_disrupt() && node.turn().is_none())
            .then(|| hold_cause::update(node, hold_cause, pace, self.now));
        if let Some((write, due)) = update.flatten()
            && self.is_past(due)
            && !self.outcomes.refused.contains(&write.target)
        {
            self.writes.push(write);
        }
    }

    /// A gate is never weaker than none: where an apply could remove it, the node is held too.
    fn back_gate(&mut self, node: &Node, hold_cause: &HoldCause) {
        let Some(pool) = self.cluster.pool_of(node) else { return };
        let is_lasting = hold_cause.until.is_none_or(|until| until > self.now + self.options.turn);
        let is_open = !node.has_do_not_disrupt() && !levers::awaits_anothers_hold(node);
        if is_lasting && is_open && node.turn().is_none() && !gate::is_kept_by_policy(pool) {
            let write = levers::holding(node, hold_cause, self.now);
            self.writes.extend(write.map(|write| Write { order: Order::AtLeisure, ..write }));
        }
        self.update_cause(node, hold_cause);
        self.withdraw(node);
    }

    fn withdraw(&mut self, node: &Node) {
        let write = Write::annotating(
            Kind::Node,
            node,
            Action::Withdraw,
            "its turn is over".into(),
            vec![(TURN, None)],
        );
        self.close(node, Self::risk(node), write);
    }

    fn free(&mut self, node: &Node) {
        if node.is_ignored() {
            let tidy = |kind, changes| {
                Write::annotating(kind, node, Action::Tidy, "it has mortise/ignore".into(), changes)
            };
            self.writes.extend(tidy(Kind::NodeClaim, vec![(ATTEMPT, None)]));
            if node.hold().is_none() {
                return self.writes.extend(tidy(
                    Kind::Node,
                    [lifting_hold(node), vec![(ATTEMPT, None), (TURN, None)]].concat(),
                ));
            }
        }
        self.lift(
            node,
            if node.is_ignored() { "it has mortise/ignore" } else { "nothing holds it any more" },
            None,
        );
    }

    /// Says whether the node is open once the write is made.
    fn lift(&mut self, node: &Node, why: &str, turn: Option<&Reason>) -> bool {
        if !self.may_lift(node) {
            return false;
        }
        let stamp = turn.map(|reason| Stamp::new(reason.name(), "since", self.now).to_string());
        let changes: Annotations = [lifting_hold(node), vec![(TURN, stamp)]].concat();
        let action = match turn {
            _ if is_held_by_us(node) => Action::Lift,
            Some(_) => Action::Offer,
            None => Action::Tidy,
        };
        self.writes.extend(Write::annotating(Kind::Node, node, action, why.into(), changes));
        !is_held_by_another(node)
    }

    fn count_drift_offer(&mut self, node: &Node) {
        node.pool.iter().for_each(|&pool| self.pools[pool].drift_offers += 1);
    }

    fn offer(&mut self, node: &Node, reason: &Reason, why: &str) {
        let is_open =
            match node.turn().filter(|turn| turn.subject == reason.name() && node.hold().is_none())
            {
                None => self.lift(node, &format!("it is picked for {reason}: {why}"), Some(reason)),
                Some(turn) if self.has_had_its_turn(turn.time) => {
                    let (why, attempt) = self.attempt(reason);
                    self.close(
                        node,
                        Self::risk(node),
                        Write::annotating(
                            Kind::Node,
                            node,
                            Action::PassOver,
                            why,
                            vec![(TURN, None), attempt],
                        ),
                    );
                    false
                }
                Some(_) => true,
            };
        if is_open && *reason == Reason::Drifted {
            self.count_drift_offer(node);
        }
    }

    /// The hold goes after the mark, so that a mark that fails leaves the node as it was.
    fn mark(&mut self, node: &Node, reason: &Reason, why: &str) {
        let (why, Some(pool)) =
            (format!("it is picked for {reason}: {why}"), self.cluster.pool_of(node))
        else {
            return;
        };
        if !levers::has_mark(node) {
            let Some(changes) =
                levers::marking(node, pool, reason, self.now).filter(|_| self.may_lift(node))
            else {
                return;
            };
            self.writes.extend(Write::annotating(
                Kind::NodeClaim,
                node,
                Action::Mark,
                why.clone(),
                changes,
            ));
        }
        if self.lift(node, &why, None) {
            self.count_drift_offer(node);
        }
    }
}

#[test]
fn a_vetoed_node_that_cannot_be_held_pins_the_gate_by_its_hash_before_it_has_drifted() {
    let pins_gate = |hash: &str| {
        let metadata = |name: &str, hash: &str| serde_json::json!({"name": name, "labels": {"karpenter.sh/nodepool": "general"}, "annotations": {HASH: hash}});
        let objects = serde_json::json!([
            {"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": metadata("general", "1"), "spec": {}},
            {"apiVersion": "karpenter.sh/v1", "kind": "NodeClaim", "metadata": metadata("claim", hash), "status": {"providerID": "a", "nodeName": "a"}},
            {"apiVersion": "v1", "kind": "Node", "metadata": metadata("a", hash), "spec": {"providerID": "a"}},
        ]);
        let input =
            crate::planner::Planner::default().input().stream("", objects.to_string().as_bytes());
        let (cluster, options) =
            (input.unwrap().finish().unwrap(), crate::controller::simulation::options(true));
        let (node, steering_options) = (&cluster.nodes()[0], options.steering_options());
        let outcomes = Outcomes { given_up: Target::all_of(node).collect(), ..Outcomes::default() };
        let mut steps =
            NodeSteps::new(&cluster, &options, &steering_options, &outcomes, Time::default());
        steps.hold(node, &HoldCause { by: "calendar".into(), why: "closed".into(), until: None });
        steps.pools[0].has_open_veto_on_drift
    };
    assert_eq!([pins_gate("1"), pins_gate("0")], [false, true]);
}
