//! The promises of progress, which hold once the faults are over.

use mortise_engine::cluster::Kind;
use mortise_engine::cluster::annotations::{ATTEMPT, HOLD, TURN as HAS_TURN};
use mortise_engine::cluster::preparation::PREPARING;
use serde_json::Value;

use super::checks::CALM;
use super::faults::{FAULTY_POOL, Fault};
use super::gate::permitted;
use super::objects::{COSTLY, Object, is_entry};
use super::policy::{OLD, RATE_SPAN, VETO};
use super::{SECOND, TURN, World};
use crate::reconciler::State;

/// The longest time from a free slot to the next turn: `--settle`, `--min-hold`, and Karpenter's lag.
const LONGEST_IDLE: u64 = 35 * SECOND;
/// The same time where a pool, or one that it shares a budget with, has a fault that never ends.
const LONGEST_IDLE_UNDER_FAULT: u64 = 2 * TURN + LONGEST_IDLE;
/// The longest time from a need for a hold, a permit or its end to that write, while nothing is wrong.
const LONGEST_UNANSWERED: u64 = 6 * SECOND;
/// After so many refusals in a row, Karpenter waits for 10 s.
const LONG_BACKOFF_FROM: u32 = 12;
const TICK: u64 = 2 * SECOND;

/// What holds now and may not last, with how long it may.
pub(super) type TransientStates = Vec<(String, u64)>;

impl World {
    pub(super) fn is_refused(&self, name: &str) -> bool {
        self.faults().any(|fault| matches!(fault, Fault::Refusing { node, .. } if node == name))
    }

    /// Karpenter keeps asking for a node that cannot be held, and so gets to no other.
    fn is_karpenter_stuck(&self) -> bool {
        let cannot_be_held =
            |name: &String| self.is_refused(name) || self.has(&Fault::Reverting(name[..1].into()));
        self.karpenter.refused.iter().any(cannot_be_held)
    }

    /// Karpenter keeps meeting nodes that have no hold, so it may back off in every pool.
    fn is_restless(&self) -> bool {
        self.has(&Fault::Drifting(FAULTY_POOL.into()))
            || self.has(&Fault::Reverting(FAULTY_POOL.into()))
    }

    /// Checks that Karpenter is not refused again and again once it waits long between rounds.
    pub(super) fn check_backoff(&mut self) {
        if self.karpenter.failures < LONG_BACKOFF_FROM
            || self.clock < self.calm()
            || self.is_restless()
        {
            self.checks.long_backoffs = 0;
        } else if !self.is_karpenter_stuck() {
            self.checks.long_backoffs += 1;
        }
        if self.checks.long_backoffs > 2 {
            self.fail(format!(
                "Karpenter is refused again and again, now {:?}",
                self.karpenter.refused
            ));
        }
    }

    /// Slow lists make each start, and each new term, take that long.
    fn calm(&self) -> u64 {
        CALM + if self.has(&Fault::SlowLists(Kind::Node)) { 300 * SECOND } else { 0 }
    }

    pub(super) fn keep_checking(&mut self) {
        let (clock, calm, checks) = (self.clock, self.calm(), &mut self.checks);
        let vetoed =
            self.server.all(Kind::Node).filter(|node| node.has_label(VETO)).map(Object::name);
        checks.vetoed_since = vetoed
            .map(|name| (name.into(), checks.vetoed_since.get(name).copied().unwrap_or(clock)))
            .collect();
        let mut is_done = clock > (calm + LONGEST_IDLE).max(self.checks.lasts_until);
        let mut states = TransientStates::new();
        if clock >= calm {
            self.of_controller(&mut states);
            self.of_preparations(&mut states);
            for pool in self.server.all(Kind::NodePool) {
                is_done &= self.of_pool(pool, &mut states) || self.is_karpenter_stuck();
            }
            // Where nodes never stop drifting, or Karpenter can take none, something is always under way.
            let stays_closed =
                self.server.all(Kind::NodePool).any(|pool| self.keeps_its_entry(pool));
            let is_endless = (self.has(&Fault::Drifting(FAULTY_POOL.into())) || stays_closed)
                && clock > calm + 4 * TURN;
            is_done &= states.is_empty() || is_endless || self.is_karpenter_stuck();
        }
        let known = std::mem::take(&mut self.checks.since);
        for (state, longest) in states {
            let since = known.get(&state).copied().unwrap_or(clock);
            if clock - since > longest {
                self.fail(format!("for over {} s, {state}", longest / SECOND));
            }
            self.checks.since.insert(state, since);
        }
        if self.checks.reverts > 6 && !self.checks.was_alerted {
            self.fail("writes keep being reverted, and there is no alert".into());
        }
        if is_done {
            self.check_history();
            self.checks.verdict.get_or_insert(Ok(self.checks.starts.len()));
        } else if clock > calm + 40 * TURN {
            self.fail("the work never ends".into());
        }
        self.at(clock + TICK, Self::keep_checking);
    }

    fn of_controller(&self, states: &mut TransientStates) {
        if (0..2).all(|replica_index| self.state_of(replica_index) != Some(State::Enforcing)) {
            states.push(("no replica is enforcing".into(), TICK));
        }
        if self.server.history.is_none() {
            states.push(("the history is missing".into(), TICK));
        }
        let is_in_force = if self.is_gated { Some(!self.has(&Fault::NoPolicy)) } else { None };
        let has_nodes =
            self.server.all(Kind::Node).any(|node| !self.karpenter.taken.contains_key(node.name()));
        if self.checks.is_gate_proven != is_in_force && has_nodes {
            states.push((format!("the gate is not reported as {is_in_force:?}"), LONGEST_IDLE));
        }
        if self.gate()["pauses"].as_object().is_none_or(|pauses| !pauses.is_empty()) {
            states.push(("the Gate is missing, or keeps a pause that is over".into(), TICK));
        }
    }

    /// An earlier release's entry closes its pool until the gate is in force.
    fn keeps_its_entry(&self, pool: &Value) -> bool {
        self.is_gated && self.has(&Fault::NoPolicy) && pool.budgets().iter().any(is_entry)
    }

    /// Says whether the pool has no node left that should go.
    fn of_pool(&self, pool: &Value, states: &mut TransientStates) -> bool {
        let name = pool.name();
        let has_fault = self.lasting().any(|fault| {
            !matches!(fault, Fault::SlowLists(_) | Fault::FailingLists(_) | Fault::NoPolicy)
        });
        let is_joined = |other: &str| self.shares_budget(name, other) || self.policies.has_rate;
        let is_affected = has_fault && is_joined(FAULTY_POOL);
        if is_affected && self.has(&Fault::Reverting(FAULTY_POOL.into())) {
            return true;
        }
        if pool["metadata"]["managedFields"][0]["fieldsV1"]["f:spec"]["f:disruption"].is_null() {
            states.push((format!("pool {name} has lost its owner"), LONGEST_IDLE));
        }
        if self.keeps_its_entry(pool) {
            return true;
        }
        if pool.budgets().iter().any(is_entry) {
            states.push((format!("pool {name} keeps an earlier release's entry"), LONGEST_IDLE));
        }

        let has_gap = (self.server.history.iter())
            .any(|history| history["data"]["history.json"].as_str().unwrap().contains("gapUntil"));
        let is_endless = self.has(&Fault::Drifting(FAULTY_POOL.into())) && is_joined(FAULTY_POOL);
        let (mut can_go, mut is_costly) = (false, false);
        for node in self.server.all(Kind::Node).filter(|node| node.pool() == name) {
            let own = node.name();
            if self.karpenter.taken.contains_key(own)
                || self.is_refused(own)
                || self.checks.protected.contains(own)
            {
                continue;
            }
            let claim = self.server.get(Kind::NodeClaim, own).unwrap();
            let is_empty = pool.consolidates() && self.server.get(Kind::Pod, own).is_none();
            let is_wanted = claim.has_condition("Drifted") || is_empty;
            let is_passed_over = (self.is_restless() || self.is_karpenter_stuck())
                && claim.annotation(ATTEMPT).is_some();
            let retry_at = node
                .annotation(ATTEMPT)
                .and_then(|attempt| attempt.rsplit(' ').next()?.parse().ok());
            let is_passed_over = is_passed_over || retry_at > Some(self.time());
            can_go |= !is_passed_over
                && !node.has_label(VETO)
                && (is_wanted || node.has_label(OLD) && !has_gap);
            is_costly |= !node.has_label(VETO) && pool.merges() && node.has_label(COSTLY);
            if !is_affected {
                self.of_node(node, claim, pool, is_wanted, states);
            }
        }
        let turns =
            self.server.all(Kind::NodeClaim).filter(|claim| claim.annotation(HAS_TURN).is_some());
        let preparing =
            self.server.all(Kind::Node).filter(|node| node.annotation(PREPARING).is_some());
        let turns = turns.chain(preparing).map(Object::name).filter(|name| !self.is_refused(name));
        // A turn may be over between two looks.
        let just_gone =
            self.checks.starts.iter().rev().take_while(|start| start.at + TICK >= self.clock);
        let going = self.karpenter.taken.keys().chain(just_gone.map(|start| &start.node));
        if can_go && !turns.chain(going.map(String::as_str)).any(is_joined) {
            let longest = if is_affected { LONGEST_IDLE_UNDER_FAULT } else { LONGEST_IDLE };
            let for_rate = if self.policies.has_rate { RATE_SPAN } else { 0 };
            states.push((
                format!("pool {name} has a node that can go, and none has a turn"),
                longest + for_rate,
            ));
        }
        is_endless || !(can_go || is_costly)
    }

    fn of_node(
        &self,
        node: &Value,
        claim: &Value,
        pool: &Value,
        is_wanted: bool,
        states: &mut TransientStates,
    ) {
        let name = node.name();
        let may_merge = pool.merges();
        let has_permit = permitted(self.gate(), claim, self.time()).is_some();
        let has_turn = claim.annotation(HAS_TURN).is_some();
        if has_permit && node.has_label(VETO) {
            states.push((format!("{name} is vetoed and has a permit"), LONGEST_UNANSWERED));
        }
        if has_permit && node.is_held() {
            states.push((format!("{name} has a permit and a hold"), LONGEST_IDLE));
        }
        if is_wanted && !has_turn && !node.is_held() {
            states.push((
                format!("{name} would be picked, and has no turn and no hold"),
                LONGEST_IDLE,
            ));
        }
        if self.karpenter.refused.contains(name)
            && !has_permit
            && !node.is_held()
            && (is_wanted || may_merge)
        {
            states.push((format!("{name} is refused, and gets no answer"), LONGEST_IDLE));
        }
        let was_asked_for = self.karpenter.next_round > self.clock + 10 * SECOND
            || self.karpenter.refused.contains(name);
        if node.annotation(HOLD).is_some() && !is_wanted && !may_merge && !was_asked_for {
            states.push((format!("{name} has a hold for nothing"), LONGEST_IDLE_UNDER_FAULT));
        }
    }
}
