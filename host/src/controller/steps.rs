//! The writes that bring a cluster to what steering wants, in a safe order. Nothing here does I/O.

use std::collections::BTreeSet;

use super::levers::{self, is_held_by_another, is_held_by_us, lifting_hold};
use super::standstills::Standstills;
use super::write::{Action, Annotations, Order, Target, Write};
use super::{RunOptions, gate, hold_cause};
use crate::cluster::annotations::{ATTEMPT, HASH, PASSED_OVER, Stamp, TURN, WITHDRAWN};
use crate::cluster::requests::PAUSED;
use crate::cluster::{Cluster, Kind, Node, NodePool, Pause, Reason, Text};
use crate::karpenter::{Behaviour, Karpenter};
use crate::plan::{GateIntent, HoldCause, Intent, Plan, PlanError, Steering, SteeringOptions};
use crate::planner::Planner;
use crate::rules::Blocker;
use crate::text::count;
use crate::time::{Time, format_duration, format_time};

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

/// How writing to each object has gone.
#[derive(Debug, Default)]
pub(super) struct Outcomes {
    /// Of late, or undone again and again.
    pub(super) refused: BTreeSet<Target>,
    /// Refused for a whole turn.
    pub(super) given_up: BTreeSet<Target>,
    /// In this term.
    pub(super) written: BTreeSet<Target>,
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
        let steps = Self {
            changes_at: steering.changes_at,
            groups: groups.collect(),
            given_up: outcomes.given_up.len(),
            ..Self::default()
        };
        let mut stepper = Stepper {
            steps,
            ..Stepper::new(cluster, options, steering_options, outcomes, plan.at)
        };
        for (node, intent) in cluster.nodes().iter().zip(&steering.intents) {
            stepper.node(node, intent);
        }
        for (place, intents) in steering.gates.iter().enumerate() {
            stepper.gates(place, *intents, steering.situation.pauses[place].as_deref());
        }
        let mut steps = stepper.steps;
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
        let mut stepper = Stepper::new(cluster, options, &steering_options, outcomes, now);
        closed
            .iter()
            .for_each(|(place, hold_cause)| stepper.hold(&cluster.nodes()[*place], hold_cause));
        stepper.steps.writes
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

struct Stepper<'a> {
    cluster: &'a Cluster,
    options: &'a RunOptions,
    steering_options: &'a SteeringOptions,
    outcomes: &'a Outcomes,
    now: Time,
    steps: Steps,
    pools: Vec<PoolTally<'a>>,
    held_nodes: usize,
}

/// What a pool's gates need to know of its nodes.
#[derive(Clone, Copy, Default)]
struct PoolTally<'a> {
    /// The weightiest cause for which its gates keep a node from going.
    hold_cause: Option<&'a HoldCause>,
    /// How many are, or are about to be, open to go as drift.
    drift_offers: u32,
    /// One has drifted, and is open although it should not be.
    is_exposed: bool,
    /// One is vetoed, and cannot be held.
    has_open_veto: bool,
    /// And it has drifted, or is about to.
    has_open_veto_on_drift: bool,
}

impl<'a> Stepper<'a> {
    fn new(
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
            steps: Steps::default(),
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
        self.steps.writes.push(Write { order, is_optional, ends_invitation, ..write });
    }

    fn plan_again_at(&mut self, time: Option<Time>) {
        let ahead = time.filter(|time| *time > self.now);
        self.steps.changes_at = self.steps.changes_at.into_iter().chain(ahead).min();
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

    fn node(&mut self, node: &Node, intent: &'a Intent) {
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

    fn hold(&mut self, node: &Node, hold_cause: &HoldCause) {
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
            self.steps.writes.push(write);
        }
    }

    /// A gate is never weaker than none: where an apply could remove it, the node is held too.
    fn back_gate(&mut self, node: &Node, hold_cause: &HoldCause) {
        let Some(pool) = self.cluster.pool_of(node) else { return };
        let is_lasting = hold_cause.until.is_none_or(|until| until > self.now + self.options.turn);
        let is_open = !node.has_do_not_disrupt() && !levers::awaits_anothers_hold(node);
        if is_lasting && is_open && node.turn().is_none() && !gate::is_kept_by_policy(pool) {
            let write = levers::holding(node, hold_cause, self.now);
            self.steps.writes.extend(write.map(|write| Write { order: Order::AtLeisure, ..write }));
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
            self.steps.writes.extend(tidy(Kind::NodeClaim, vec![(ATTEMPT, None)]));
            if node.hold().is_none() {
                return self.steps.writes.extend(tidy(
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
        self.steps.writes.extend(Write::annotating(Kind::Node, node, action, why.into(), changes));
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
            self.steps.writes.extend(Write::annotating(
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

    /// A gate tightens at once, and loosens only after the holds.
    fn gates(&mut self, place: usize, intents: [GateIntent; 3], pause: Option<&Pause>) {
        let pool: &NodePool = &self.cluster.pools()[place];
        let PoolTally {
            drift_offers: offers,
            is_exposed,
            has_open_veto,
            has_open_veto_on_drift,
            hold_cause,
        } = self.pools[place];
        let cause = |limits| match (pause, hold_cause) {
            (Some(pause), _) => format!("the pool is {}", pause.in_full()),
            _ if offers > 0 && gate::for_drift(limits) > Some(0) => {
                let more = gate::for_drift(limits).unwrap_or(0).saturating_sub(offers);
                let others = format!(
                    ", and {} leaving or not ready",
                    if more == 1 { "1 is".into() } else { format!("{more} are") }
                );
                format!(
                    "it is the turn of {}{}",
                    count(offers, "node"),
                    if more > 0 { &others } else { "" }
                )
            }
            _ if offers > 0 => "a node gets its turn only once the others are held".into(),
            (None, Some(hold_cause)) => format!("a node of the pool may not go: {hold_cause}"),
            (None, None) => "the config's plugins and budgets decide what goes".into(),
        };
        let setting = |limits| Some(gate::because(gate::setting(pool, limits)?, &cause(limits)));
        let current = gate::limits_of(pool);
        let wanted: [_; 3] = std::array::from_fn(|slot| match intents[slot] {
            GateIntent::Absent => None,
            GateIntent::NoWider { limit } => current[slot].into_iter().chain(limit).min(),
            GateIntent::At(limit) => Some(limit),
            GateIntent::ForOffers { consumers } => {
                Some(if offers == 0 { 0 } else { consumers + offers })
            }
        });
        let tightened: [_; 3] = std::array::from_fn(|slot| match intents[slot] {
            GateIntent::ForOffers { .. } if is_exposed || has_open_veto_on_drift => Some(0),
            _ => current[slot].into_iter().chain(wanted[slot]).min(),
        });
        let is_pinned = |slot: usize| {
            if Reason::BUDGETED[slot] == Reason::Drifted {
                has_open_veto_on_drift
            } else {
                has_open_veto
            }
        };
        let loosened =
            std::array::from_fn(
                |slot| if is_pinned(slot) { tightened[slot] } else { wanted[slot] },
            );
        // If several are due, the next is worked out anew once the first is made.
        if let Some(write) = setting(tightened) {
            let is_optional = self.outcomes.given_up.contains(&write.target);
            return self.steps.writes.push(Write { order: Order::Pool, is_optional, ..write });
        }
        let is_unproven = !self.outcomes.written.contains(&Target::of_pool(pool));
        let upkeep = gate::disowning(pool).or_else(|| setting(loosened));
        let is_over = pool.own_pause().is_some_and(|pause| pause.is_over(self.now));
        let upkeep = upkeep.or_else(|| {
            let (why, changes) = ("its pause is over".into(), vec![(PAUSED, None)]);
            let write =
                Write::annotating_pool(pool, Action::Tidy, why, changes).filter(|_| is_over)?;
            Some(Write { order: Order::Ownership, ..write })
        });
        self.steps
            .writes
            .extend(upkeep.or_else(|| gate::probing_policy(pool).filter(|_| is_unproven)));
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
        let input = Planner::default().input().stream("", objects.to_string().as_bytes());
        let (cluster, options) =
            (input.unwrap().finish().unwrap(), super::simulation::options(true));
        let (node, steering_options) = (&cluster.nodes()[0], options.steering_options());
        let outcomes = Outcomes { given_up: Target::all_of(node).collect(), ..Outcomes::default() };
        let mut stepper =
            Stepper::new(&cluster, &options, &steering_options, &outcomes, Time::default());
        stepper.hold(node, &HoldCause { by: "calendar".into(), why: "closed".into(), until: None });
        stepper.pools[0].has_open_veto_on_drift
    };
    assert_eq!([pins_gate("1"), pins_gate("0")], [false, true]);
}
