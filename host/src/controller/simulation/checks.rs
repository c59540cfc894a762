//! The promises, judged from the server's objects and from what Karpenter does.
//!
//! Each exception here is a race that `docs/operating.md` lists under Limits.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::faults::{TROUBLED, Trouble};
use super::objects::{Object, allowed, is_gate};
use super::policy::{OLD, VETO};
use super::{FAULTS_END, SECOND, TURN, World};
use crate::cluster::annotations::HOLD;
use crate::cluster::{Kind, Record};
use crate::controller::reconciler::{Report, State};
use crate::controller::write::{Action, Write};

/// By then every backoff, restart and pass-over that the faults caused is over.
pub(super) const CALM: u64 = FAULTS_END + 100 * SECOND;
/// How old the news may be that a write rests on: a silence, and then a slow plan and request.
const LONGEST_LAG: u64 = 45 * SECOND;
/// From a free slot to the next invitation: `--settle`, `--min-hold`, and Karpenter's lag.
const LONGEST_IDLE: u64 = 35 * SECOND;
/// The same where a pool, or one that it shares a budget with, has a trouble that never ends.
const LONGEST_IDLE_IN_TROUBLE: u64 = 2 * TURN + LONGEST_IDLE;
/// From a need for a hold to the hold, while nothing is wrong.
const LONGEST_EXPOSED: u64 = 20 * SECOND;
const MOST_WRITES_A_MINUTE: usize = 30;
const TICK: u64 = 2 * SECOND;

#[derive(Default)]
pub(super) struct Checks {
    pub(super) verdict: Option<Result<usize, String>>,
    pub(super) has_upgraded: bool,
    pub(super) stops_at_next_mark: bool,
    /// For a fault that comes late.
    pub(super) lasts_until: u64,
    invited: usize,
    /// Since when each of the states that may not last has held, by its description.
    since: BTreeMap<String, u64>,
    vetoed_since: BTreeMap<String, u64>,
    /// The nodes whose writes were refused for a whole turn.
    given_up: BTreeSet<String>,
    writes: BTreeMap<String, Vec<u64>>,
    reverts: usize,
    was_alerted: bool,
}

impl World {
    pub(super) fn fail(&mut self, cause: String) {
        self.checks.verdict.get_or_insert(Err(cause));
    }

    fn shares_budget(&self, a: &str, b: &str) -> bool {
        self.budgets.is_shared || a[..1] == b[..1]
    }

    fn is_long_vetoed(&self, node: &str) -> bool {
        self.checks.vetoed_since.get(node).is_some_and(|since| self.clock - since > LONGEST_LAG)
            && self.server.get(Kind::Node, node).is_some_and(|node| node.has_label(VETO))
    }

    fn is_refused(&self, name: &str) -> bool {
        self.troubles()
            .any(|trouble| matches!(trouble, Trouble::Refusing { node, .. } if node == name))
    }

    /// No budget is exceeded by the nodes that mortise invited Karpenter to take.
    pub(super) fn check_taking(&mut self, name: &str) {
        let taken = &self.karpenter.taken;
        let Some(reason) = taken[name].invitation.as_ref().filter(|reason| *reason != "Empty")
        else {
            return;
        };
        let together = taken.iter().filter(|(other, taking)| {
            self.shares_budget(name, other) && taking.invitation.as_ref() == Some(reason)
        });
        let together: Vec<_> = together
            .map(|(name, _)| name)
            .filter(|name| !self.checks.given_up.contains(*name))
            .collect();
        if together.len() > self.budgets.nodes {
            self.fail(format!("{together:?} go at once as {reason}"));
        }
        self.checks.invited += 1;
    }

    /// `object` is as the write leaves it.
    pub(super) fn check_write(&mut self, write: &Write, object: &Value) {
        let name = &*write.target.name;
        if matches!(write.action, Action::Mark | Action::Lift | Action::Offer)
            && self.is_long_vetoed(name)
        {
            self.fail(format!("a vetoed node is opened: {write}"));
        }
        let before = self.server.get(write.target.kind, name).unwrap();
        if write.action == Action::Gate
            && object.budgets().iter().any(is_gate)
            && allowed(object, "Drifted") > allowed(before, "Drifted")
        {
            let is_open = |node: &&Value| {
                node.pool() == name
                    && self.is_long_vetoed(node.name())
                    && !node.is_held()
                    && self.has_lasted(&format!("{} has drifted", node.name()), LONGEST_LAG)
            };
            let is_reverted =
                self.end_of(&Trouble::Reverting(name.into())).saturating_add(LONGEST_LAG)
                    > self.clock;
            let open = self.server.all(Kind::Node).find(is_open).filter(|_| !is_reverted);
            if let Some(node) = open.map(|node| node.name().to_owned()) {
                self.fail(format!("a gate opens although the vetoed {node} has no hold: {write}"));
            }
        }
        if write.action == Action::Mark {
            let record =
                self.server.history.as_ref().map(|each| Record::of_config_map(each).unwrap());
            if record.is_some_and(|record| {
                record.gap_until.is_none()
                    && record.disruptions.iter().all(|each| *each.claim != *name)
            }) {
                self.fail(format!("the history does not have this: {write}"));
            }
            if std::mem::take(&mut self.checks.stops_at_next_mark) && self.clock < FAULTS_END {
                self.stop_at_the_worst_time();
            }
        }
        let (clock, times) =
            (self.clock, self.checks.writes.entry(write.target.to_string()).or_default());
        times.retain(|time| clock - time < 60 * SECOND);
        times.push(clock);
        if times.len()
            > MOST_WRITES_A_MINUTE * if write.target.kind == Kind::NodePool { 2 } else { 1 }
        {
            self.fail(format!("{} is written again and again", write.target));
        }
        let is_reverted = matches!(write.action, Action::Hold | Action::Mark)
            && self.has(&Trouble::Reverting(write.pool.to_string()));
        self.checks.reverts += usize::from(is_reverted && clock > CALM);
    }

    pub(super) fn check_report(&mut self, report: &Report) {
        match report {
            Report::GaveUp(write, _) => {
                self.checks.given_up.insert(write.target.name.to_string());
            }
            Report::Reverted(_, true) => self.checks.was_alerted = true,
            _ => {}
        }
    }

    fn open_marks(&self) -> impl Iterator<Item = &str> {
        let marked = self.server.all(Kind::NodeClaim).filter(|claim| claim.invitation().is_some());
        marked.map(Object::name).filter(|name| !self.karpenter.taken.contains_key(*name))
    }

    /// The last leader leaves no mark without saying so, and none that it could undo.
    pub(super) fn check_stop(&mut self, identity: &str, is_clean: bool) {
        let transitions = |world: &Self| {
            world.server.lease.as_ref().and_then(|lease| lease.spec.as_ref()?.lease_transitions)
        };
        if self.server.last_leader != identity {
            return;
        }
        let is_disturbed = self.troubles.iter().any(|(trouble, end)| {
            !matches!(trouble, Trouble::Refusing { .. } | Trouble::Unreplaceable(_))
                && end.saturating_add(30 * SECOND) > self.clock
        });
        let was_frozen = self
            .replicas
            .iter()
            .any(|replica| replica.resumes_at + 30 * SECOND > self.clock.max(30 * SECOND));
        if !is_clean && !is_disturbed && !was_frozen && !self.checks.has_upgraded {
            let was_refused = |name: &str| {
                self.troubles.iter().any(|(trouble, _)| matches!(trouble, Trouble::Refusing { node, .. } if node == name))
            };
            let left = self.open_marks().find(|name| !was_refused(name)).map(String::from);
            left.into_iter().for_each(|name| {
                self.fail(format!("a stop left the mark of {name}, which it could undo"))
            });
        }
        // A write that was on its way has arrived by then.
        let before = transitions(self);
        for delay in [0, 10 * SECOND].into_iter().filter(|_| is_clean) {
            self.at(self.clock + delay, move |world| {
                let left = world
                    .open_marks()
                    .next()
                    .filter(|_| transitions(world) == before)
                    .map(String::from);
                left.into_iter()
                    .for_each(|name| world.fail(format!("a clean stop left the mark of {name}")));
            });
        }
    }

    fn has_lasted(&self, state: &str, time: u64) -> bool {
        self.checks.since.get(state).is_some_and(|since| self.clock - since > time)
    }

    pub(super) fn keep_checking(&mut self) {
        let (clock, checks) = (self.clock, &mut self.checks);
        let vetoed =
            self.server.all(Kind::Node).filter(|node| node.has_label(VETO)).map(Object::name);
        checks.vetoed_since = vetoed
            .map(|name| (name.into(), checks.vetoed_since.get(name).copied().unwrap_or(clock)))
            .collect();
        let drifted =
            self.server.all(Kind::NodeClaim).filter(|claim| claim.has_condition("Drifted"));
        let mut states: Vec<_> =
            drifted.map(|claim| (format!("{} has drifted", claim.name()), u64::MAX)).collect();
        // Slow lists make each start, and each new term, take that long.
        let calm = CALM + if self.has(&Trouble::SlowLists(Kind::Node)) { 300 * SECOND } else { 0 };
        let mut is_done = clock > (calm + LONGEST_IDLE).max(self.checks.lasts_until);
        if clock >= calm {
            let passing = self.passing_states(&mut is_done);
            is_done &= passing.is_empty();
            states.extend(passing);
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
            self.checks.verdict.get_or_insert(Ok(self.checks.invited));
        } else if clock > calm + 30 * TURN {
            self.fail("the work never ends".into());
        }
        self.at(clock + TICK, Self::keep_checking);
    }

    /// What holds now and may not last, each with how long it may.
    fn passing_states(&self, is_done: &mut bool) -> Vec<(String, u64)> {
        let mut states = Vec::new();
        if (0..2).all(|place| self.state_of(place) != Some(State::Enforcing)) {
            states.push(("no replica is enforcing".into(), TICK));
        }
        if self.server.history.is_none() {
            states.push(("the history is missing".into(), TICK));
        }
        let has_gap =
            self.server.history.as_ref().is_some_and(|each| {
                each["data"][Record::KEY].as_str().unwrap().contains("gapUntil")
            });
        let has_trouble = self
            .lasting()
            .any(|trouble| !matches!(trouble, Trouble::SlowLists(_) | Trouble::FailingLists(_)));
        for pool in self.server.all(Kind::NodePool) {
            let name = pool.name();
            let is_troubled = has_trouble && self.shares_budget(name, TROUBLED);
            let is_contested = self.has(&Trouble::Reverting(TROUBLED.into())) && is_troubled;
            let nodes = || {
                self.server.all(Kind::Node).filter(|node| {
                    node.pool() == name && !self.karpenter.taken.contains_key(node.name())
                })
            };
            let claim = |node: &Value| self.server.get(Kind::NodeClaim, node.name()).unwrap();
            let is_wanted = |node: &Value| {
                claim(node).has_condition("Drifted") || node.has_label(OLD) && !has_gap
            };
            let is_unheld = |node: &Value| node.has_label(VETO) && !node.is_held();
            // Its gate stays shut, since a veto counts for more than progress. Its nodes still
            // get turns, which a budget that it shares has to pay for.
            let is_pinned = self.server.all(Kind::Node).any(|node| {
                let its_pool = self.server.get(Kind::NodePool, node.pool()).unwrap();
                self.shares_budget(name, node.pool())
                    && its_pool.budgets().iter().any(is_gate)
                    && is_unheld(node)
                    && self.is_refused(node.name())
            });
            let is_endless = name == TROUBLED && self.has(&Trouble::Drifting(name.into()));
            let can_go = |node: &Value| {
                is_wanted(node) && !node.has_label(VETO) && !self.is_refused(node.name())
            };
            if nodes().any(|node| can_go(node) && (!is_endless || node.has_label(OLD)))
                && !is_contested
                && !is_pinned
            {
                *is_done &= is_troubled
                    && self.has(&Trouble::Drifting(TROUBLED.into()))
                    && self.clock > CALM + 4 * TURN;
                let is_invited =
                    |each: &Value| each.invitation().is_some() && !self.is_refused(each.name());
                let invited = [Kind::Node, Kind::NodeClaim]
                    .into_iter()
                    .flat_map(|kind| self.server.all(kind))
                    .filter(|each| is_invited(each))
                    .map(Object::name);
                let mut under_way = invited.chain(self.karpenter.taken.keys().map(String::as_str));
                if !under_way.any(|other| self.shares_budget(name, other)) {
                    states.push((
                        format!("pool {name} has a node that can go, and none is invited"),
                        if is_troubled { LONGEST_IDLE_IN_TROUBLE } else { LONGEST_IDLE },
                    ));
                }
            }
            if is_contested {
                continue;
            }
            let is_kept = self.server.has_policy && self.is_gated;
            for node in nodes().filter(|node| !self.is_refused(node.name())) {
                if is_unheld(node) && !is_kept {
                    states.push((
                        format!("{} is vetoed and has no hold", node.name()),
                        LONGEST_EXPOSED,
                    ));
                }
                let is_empty = pool["spec"]["disruption"]["consolidateAfter"] != "Never"
                    && self.server.get(Kind::Pod, node.name()).is_none();
                if node.annotation(HOLD).is_some()
                    && !node.has_label(VETO)
                    && !is_wanted(node)
                    && !is_empty
                {
                    states.push((
                        format!("{} has a hold for nothing", node.name()),
                        LONGEST_IDLE_IN_TROUBLE,
                    ));
                }
            }
            if pool.budgets().iter().any(is_gate) != self.is_gated && !is_troubled {
                states.push((format!("pool {name} is not gated as the flag says"), LONGEST_IDLE));
            }
            if pool["metadata"]["managedFields"][0]["fieldsV1"]["f:spec"]["f:disruption"].is_null()
            {
                states.push((format!("pool {name} has lost its owner"), 2 * TICK));
            }
        }
        states
    }
}
