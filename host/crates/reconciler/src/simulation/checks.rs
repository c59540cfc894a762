//! The promises of safety, judged from the server's objects and from what Karpenter does.
//!
//! They hold whatever is late, lost or down. Each exception is one that `docs/operating.md` lists
//! under Limits.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use mortise_engine::cluster::annotations::HASH;
use mortise_engine::cluster::{Kind, Record};
use serde_json::Value;

use super::faults::Fault;
use super::gate::{LONGEST_CACHE_LAG, is_gated, permitted};
use super::objects::{Object, is_entry};
use super::policy::{FREEZES, RATE_NODES, RATE_SPAN, VETO};
use super::{FAULTS_END, LEAD, SECOND, World};
use crate::reconciler::Report;
use crate::write::{Action, Write};

/// By then every backoff, restart and pass-over that the faults caused is over.
pub(super) const CALM: u64 = FAULTS_END + 100 * SECOND;
/// How old the news may be that a plan rests on: two silences in a row.
const LONGEST_LAG: u64 = 60 * SECOND;
const MOST_WRITES_A_MINUTE: usize = 30;

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("at {second} s: {cause}")]
pub(super) struct BrokenPromise {
    second: u64,
    cause: String,
}

#[derive(Default)]
pub(super) struct Checks {
    pub(super) verdict: Option<Result<usize, BrokenPromise>>,
    pub(super) has_upgraded: bool,
    pub(super) has_lost_history: bool,
    pub(super) stops_at_next_mark: bool,
    /// The run lasts at least until then, for the sake of a fault that comes late.
    pub(super) lasts_until: u64,
    /// Each pause with its pool, or with `None` if it covers all pools.
    pub(super) pauses: Vec<(Option<String>, Range<u64>)>,
    /// The nodes that a person has put a `do-not-disrupt` on.
    pub(super) protected: BTreeSet<String>,
    /// The nodes that a person has cordoned.
    pub(super) cordoned: BTreeSet<String>,
    /// When each pod became ready, and when each node's drain began.
    pub(super) ready_at: BTreeMap<String, u64>,
    pub(super) drained_at: BTreeMap<String, u64>,
    /// The disruptions that the gate had a say in.
    pub(super) starts: Vec<Start>,
    /// The nodes that were taken with no gate in force.
    pub(super) ungated: BTreeMap<String, Start>,
    /// Since when each of the states that may not last has held, by its description.
    pub(super) since: BTreeMap<String, u64>,
    pub(super) vetoed_since: BTreeMap<String, u64>,
    /// The rounds in a row, since the faults ended, after which Karpenter had to wait long.
    pub(super) long_backoffs: u32,
    writes: BTreeMap<String, Vec<u64>>,
    pub(super) reverts: usize,
    pub(super) was_alerted: bool,
    /// Whether the policy has refused a dry run.
    pub(super) was_proven: bool,
    /// What the latest plan has reported of the gate.
    pub(super) is_gate_proven: Option<bool>,
    pub(super) breaches: BTreeSet<String>,
}

pub(super) struct Start {
    pub(super) node: String,
    reason: &'static str,
    pub(super) at: u64,
    pub(super) was_vetoed: bool,
}

impl World {
    pub(super) fn fail(&mut self, cause: String) {
        self.checks
            .verdict
            .get_or_insert(Err(BrokenPromise { second: self.clock / SECOND, cause }));
    }

    pub(super) fn shares_budget(&self, a: &str, b: &str) -> bool {
        self.policies.is_shared || a[..1] == b[..1]
    }

    fn is_vetoed_for(&self, node: &str, time: u64) -> bool {
        self.checks.vetoed_since.get(node).is_some_and(|since| self.clock - since > time)
            && self.server.get(Kind::Node, node).is_some_and(|node| node.has_label(VETO))
    }

    fn record(&self) -> Option<Record> {
        self.server.history.as_ref().map(|config_map| Record::of_config_map(config_map).unwrap())
    }

    /// No veto, freeze or pause is against a node that Karpenter starts on.
    pub(super) fn check_start(&mut self, name: &str, reason: &'static str) {
        let (clock, claim) = (self.clock, self.server.get(Kind::NodeClaim, name).unwrap());
        let was_vetoed = self.is_vetoed_for(name, LONGEST_LAG + LEAD);
        let start = Start { node: name.into(), reason, at: clock, was_vetoed };
        let is_paused = self.checks.pauses.iter().any(|(pool, span)| {
            pool.as_ref().is_none_or(|pool| *pool == name[..1])
                && (span.start + LONGEST_CACHE_LAG..span.end).contains(&clock)
        });
        let has_policy = !self.has(&Fault::NoPolicy);
        let is_under_gate = has_policy && is_gated(self.cached_gate(), claim, reason);
        if is_paused && has_policy {
            self.fail(format!("{name} goes in a pause"));
        }
        if !is_under_gate {
            self.checks.ungated.insert(name.into(), start);
            return;
        }
        if was_vetoed {
            self.fail(format!("the vetoed {name} goes"));
        }
        if self.policies.has_freezes && FREEZES.iter().any(|freeze| freeze.contains(&clock)) {
            self.fail(format!("{name} goes in a freeze"));
        }
        self.checks.starts.push(start);
        self.check_permits();
    }

    /// Even if Karpenter used every permit that any API server knows of, no budget or rate would be exceeded.
    pub(super) fn check_permits(&mut self) {
        if !self.is_gated || self.has(&Fault::NoPolicy) {
            return;
        }
        let (now, taken) = (self.time(), &self.karpenter.taken);
        let staying =
            self.server.all(Kind::NodeClaim).filter(|claim| !taken.contains_key(claim.name()));
        let open = Vec::from_iter(staying.filter_map(|claim| {
            let reason =
                permitted(self.gate(), claim, now).or(permitted(self.cached_gate(), claim, now));
            Some((claim.name(), reason.filter(|reason| *reason != "Empty")?))
        }));
        let starts = || self.checks.starts.iter().filter(|start| start.reason != "Empty");
        let under_way = starts().filter(|start| taken.contains_key(&start.node));
        let all = Vec::from_iter(
            under_way.map(|start| (&*start.node, start.reason)).chain(open.iter().copied()),
        );
        let excess = all.iter().find_map(|(name, reason)| {
            let together =
                all.iter().filter(|(other, its)| its == reason && self.shares_budget(name, other));
            let together = Vec::from_iter(together);
            if together.len() > self.policies.nodes {
                Some(format!("{together:?} may go at once"))
            } else {
                None
            }
        });
        // Karpenter's times are whole seconds.
        let recent = starts().filter(|start| self.clock - start.at < RATE_SPAN - SECOND);
        let recent = Vec::from_iter(recent.map(|start| &start.node));
        let is_too_fast = self.policies.has_rate && recent.len() + open.len() > RATE_NODES;
        if let Some(cause) = excess {
            self.fail(cause);
        } else if is_too_fast {
            self.fail(format!("{recent:?} have gone, and {open:?} may go, against the rate"));
        }
    }

    /// Checks one write. `object` is as the write leaves it.
    pub(super) fn check_write(&mut self, write: &Write, object: &Value) {
        let name = &*write.target.name;
        if matches!(write.action, Action::Mark | Action::GiveTurn)
            && self.is_vetoed_for(name, LONGEST_LAG)
        {
            self.fail(format!("a vetoed node gets a turn: {write}"));
        }
        if write.target.kind == Kind::Node
            && self.checks.protected.contains(name)
            && !object.is_held()
        {
            self.fail(format!("a person's do-not-disrupt is removed: {write}"));
        }
        self.check_step(write, object);
        if write.target.kind == Kind::NodePool {
            self.check_pool(write, object);
        }
        let permits = object["spec"]["permits"].as_object().into_iter().flat_map(|all| all.keys());
        let counts = |name: &str| {
            let claim = self.server.get(Kind::NodeClaim, name);
            claim.is_some_and(|claim| permitted(&object["spec"], claim, self.time()).is_some())
        };
        let new = permits
            .map(String::as_str)
            .filter(|name| self.gate()["permits"][name].is_null() && counts(name));
        let mut opened = Vec::from_iter(new);
        if write.action == Action::Mark {
            opened.push(name);
        }
        if !opened.is_empty()
            && !self.checks.has_lost_history
            && let record = self.record()
            && let Some(claim) = opened.iter().find(|claim| {
                record
                    .iter()
                    .flat_map(|record| &record.disruptions)
                    .all(|entry| *entry.claim != ***claim)
            })
        {
            self.fail(format!("the history does not have {claim}: {write}"));
        }
        if write.action == Action::Mark
            && std::mem::take(&mut self.checks.stops_at_next_mark)
            && self.clock < FAULTS_END
        {
            self.stop_at_the_worst_time();
        }
        let (clock, times) =
            (self.clock, self.checks.writes.entry(write.target.to_string()).or_default());
        times.retain(|time| clock - time < 60 * SECOND);
        times.push(clock);
        if times.len() > MOST_WRITES_A_MINUTE * if write.target.kind == Kind::Gate { 3 } else { 1 }
        {
            self.fail(format!("{} is written again and again", write.target));
        }
        let is_reverted = matches!(write.action, Action::Hold | Action::Mark)
            && self.has(&Fault::Reverting(write.pool.to_string()));
        if is_reverted && clock > CALM {
            self.checks.reverts += 1;
        }
    }

    /// A pool's spec only ever loses an earlier release's entries, and only to a gate that is in force.
    fn check_pool(&mut self, write: &Write, pool: &Value) {
        let before = self.server.get(Kind::NodePool, pool.name()).unwrap();
        if before["spec"] == pool["spec"] {
            return;
        }
        let is_removal =
            pool.budgets().iter().eq(before.budgets().iter().filter(|budget| !is_entry(budget)));
        let is_open = self.is_gated && !is_gated(self.cached_gate(), pool, "Drifted");
        let never_had_policy = self.has(&Fault::NoPolicy) && !self.checks.was_proven;
        if !is_removal || is_open || self.is_gated && never_had_policy {
            self.fail(format!("the spec of a pool is written: {write}"));
        }
    }

    pub(super) fn check_report(&mut self, report: &Report) {
        match report {
            Report::Reverted(_, true) => self.checks.was_alerted = true,
            Report::Planned { is_gate_proven, .. } => self.checks.is_gate_proven = *is_gate_proven,
            Report::Disruption(entry) if entry.breach.is_some() => {
                self.checks.breaches.insert(entry.node.to_string());
            }
            _ => {}
        }
    }

    /// Each node that went under the gate is on record, and only one that went against a policy is a breach.
    pub(super) fn check_history(&mut self) {
        let (record, checks) = (self.record(), &self.checks);
        let entries = record.as_ref().map_or(&[][..], |record| &record.disruptions);
        let entry = |node: &str| entries.iter().find(|entry| *entry.claim == *node);
        let mut faults = Vec::new();
        let on_record = if checks.has_lost_history { &[][..] } else { &checks.starts };
        for Start { node, reason, at, .. } in on_record {
            let start = self.start.time + std::time::Duration::from_millis(at / SECOND * SECOND);
            let is_right = |entry: &mortise_engine::cluster::Recorded| {
                let is_of_plugin =
                    *reason == "Drifted" && entry.reason.as_deref() == Some(super::policy::OLD);
                entry.started_at >= start
                    && (entry.reason.as_deref() == Some(reason) || is_of_plugin)
            };
            if self.clock - at > 20 * SECOND && !entry(node).is_some_and(is_right) {
                faults.push(format!("the history is wrong about {node}: {:?}", entry(node)));
            }
        }
        for start in checks.ungated.values().filter(|start| start.was_vetoed && start.at > CALM) {
            let was_seen = entry(&start.node).is_some_and(|entry| entry.workloads.is_some());
            if was_seen
                && self.clock - start.at > 20 * SECOND
                && !checks.breaches.contains(&start.node)
            {
                faults.push(format!("the vetoed {} went, and that is no breach", start.node));
            }
        }
        for start in checks
            .starts
            .iter()
            .filter(|start| start.at > CALM && checks.breaches.contains(&start.node))
        {
            faults.push(format!("{} went with a permit, and is called a breach", start.node));
        }
        for fault in faults {
            self.fail(fault);
        }
    }

    fn open_marks(&self) -> impl Iterator<Item = &str> {
        let marked = self.server.all(Kind::NodeClaim).filter(|claim| {
            claim.annotation(HASH).is_some_and(|hash| hash.starts_with("mortise-"))
        });
        marked.map(Object::name).filter(|name| !self.karpenter.taken.contains_key(*name))
    }

    /// The last leader leaves no mark without saying so, and none that it could undo.
    pub(super) fn check_stop(&mut self, identity: &str, is_clean: bool) {
        // The backoff of writes is in a replica's memory, so the next one begins it anew.
        self.checks.writes.clear();
        let transitions = |world: &Self| {
            world.server.lease.as_ref().and_then(|lease| lease.spec.as_ref()?.lease_transitions)
        };
        if self.server.last_leader != identity {
            return;
        }
        let is_disturbed = self.faults.iter().any(|(fault, end)| {
            !matches!(fault, Fault::Refusing { .. } | Fault::Unreplaceable(_) | Fault::NoPolicy)
                && end.saturating_add(30 * SECOND) > self.clock
        });
        let was_frozen = self
            .replicas
            .iter()
            .any(|replica| replica.resumes_at + 30 * SECOND > self.clock.max(30 * SECOND));
        if !is_clean && !is_disturbed && !was_frozen && !self.checks.has_upgraded {
            let was_refused = |name: &str| {
                self.faults
                    .iter()
                    .any(|(fault, _)| matches!(fault, Fault::Refusing { node, .. } if node == name))
            };
            let left = self.open_marks().find(|name| !was_refused(name)).map(String::from);
            if let Some(name) = left {
                self.fail(format!("a stop left the mark of {name}, which it could undo"));
            }
        }
        // A write that was on its way has arrived by then.
        let before = transitions(self);
        if !is_clean {
            return;
        }
        for delay in [0, 10 * SECOND] {
            self.at(self.clock + delay, move |world| {
                if transitions(world) != before {
                    return;
                }
                let left = world.open_marks().next().map(String::from);
                if let Some(name) = left {
                    world.fail(format!("a clean stop left the mark of {name}"));
                }
            });
        }
    }
}
