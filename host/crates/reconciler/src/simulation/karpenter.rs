//! A model Karpenter. It reads from caches that lag, each kind by itself, and does not look again
//! between choosing a drifted node and tainting it. A refusal ends its round, and it backs off.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use mortise_engine::cluster::annotations::{HASH, HASH_VERSION};
use mortise_engine::cluster::{DISRUPTED_TAINT, Kind};
use serde_json::{Value, json};

use super::faults::Fault;
use super::objects::{COSTLY, Object, allowed};
use super::server::Objects;
use super::{SECOND, World, trace};

const LONGEST_LAG: u64 = 6 * SECOND;
const LONGEST_DECISION: u64 = 5 * SECOND;
const VALIDATION: u64 = 15 * SECOND;
/// The backoff is that of controller-runtime.
const FIRST_BACKOFF: u64 = 5;
const LONGEST_BACKOFF: u64 = 1000 * SECOND;

#[derive(Default)]
pub(super) struct Karpenter {
    view: Objects<Rc<Value>>,
    /// When each kind's cache gets the latest change.
    caught_up_at: BTreeMap<Kind, u64>,
    /// The nodes that it has started on and that still exist, each with its reason.
    pub(super) taken: BTreeMap<String, &'static str>,
    /// The nodes that it was refused in the last round, and still have its taint.
    pub(super) refused: BTreeSet<String>,
    /// The rounds in a row that have ended with a refusal.
    pub(super) failures: u32,
    pub(super) next_round: u64,
    pub(super) launched: usize,
}

impl Karpenter {
    fn sees(&self, kind: Kind, name: &str) -> Option<&Value> {
        Some(self.view.get(&kind)?.get(name)?)
    }

    /// Whether it would add the node to a command that has the `chosen` nodes already.
    fn would_take(&self, name: &str, reason: &str, chosen: &[String]) -> bool {
        let objects = [(Kind::Node, name), (Kind::NodeClaim, name), (Kind::NodePool, &name[..1])];
        let [Some(node), Some(claim), Some(pool)] =
            objects.map(|(kind, name)| self.sees(kind, name))
        else {
            return false;
        };
        let has_pod = self.sees(Kind::Pod, name).is_some();
        let applies = match reason {
            "Drifted" => claim.has_condition("Drifted"),
            "Empty" => pool.consolidates() && !has_pod,
            _ => pool.merges() && has_pod && node.has_label(COSTLY),
        };
        let going = self.taken.keys().chain(chosen).filter(|other| other[..1] == name[..1]).count();
        applies
            && !node.is_held()
            && !self.taken.contains_key(name)
            && going < allowed(pool, reason)
    }
}

impl World {
    pub(super) fn tell_karpenter(&mut self, kind: Kind, name: String, object: Option<Rc<Value>>) {
        let longest = if self.is_one_in(4) { LONGEST_LAG } else { 100 };
        let seen_at = self.clock + self.delay(0..longest);
        let caught_up_at = self.karpenter.caught_up_at.entry(kind).or_default();
        *caught_up_at = seen_at.max(*caught_up_at);
        let time = *caught_up_at;
        self.at(time, move |world| {
            let cache = world.karpenter.view.entry(kind).or_default();
            match object {
                Some(object) => cache.insert(name.clone(), object),
                None => cache.remove(&name),
            };
            match kind {
                Kind::NodeClaim => world.judge_drift(&name),
                Kind::NodePool => {
                    for claim in &world.names(Kind::NodeClaim, Some(&name)) {
                        world.judge_drift(claim);
                    }
                }
                _ => {}
            }
        });
    }

    fn judge_drift(&mut self, name: &str) {
        let Some((claim, pool)) = self
            .karpenter
            .sees(Kind::NodeClaim, name)
            .zip(self.karpenter.sees(Kind::NodePool, &name[..1]))
        else {
            return;
        };
        let is_comparable = claim.annotation(HASH_VERSION) == pool.annotation(HASH_VERSION);
        let has_drifted = is_comparable && claim.annotation(HASH) != pool.annotation(HASH);
        // Its patch names the version that it read.
        if has_drifted != claim.has_condition("Drifted")
            && self.server.get(Kind::NodeClaim, name) == Some(claim)
        {
            let reason = if has_drifted { Some("NodePoolDrifted") } else { None };
            self.set_condition(name, "Drifted", reason);
        }
    }

    pub(super) fn karpenters_round(&mut self) {
        for name in std::mem::take(&mut self.karpenter.refused) {
            self.merge(Kind::Node, &name, json!({"spec": {"taints": null}}));
        }
        let mut names = self.names(Kind::Node, None);
        if !self.is_steady {
            self.rng.shuffle(&mut names);
        }
        names.retain(|name| !self.has(&Fault::Unreplaceable(name.clone())));
        for reason in ["Empty", "Drifted", "Underutilized"] {
            let most = match reason {
                "Empty" => usize::MAX,
                "Drifted" => 1,
                _ if self.is_steady => 3,
                _ => self.rng.usize(1..=3),
            };
            let chosen = self.choose(&names, reason, most);
            if chosen.is_empty() {
                continue;
            }
            let wait = if reason == "Drifted" { 0 } else { VALIDATION };
            return self.at(self.clock + wait, move |world| {
                let valid = if wait == 0 { chosen } else { world.choose(&chosen, reason, most) };
                let longest = if world.is_one_in(8) { LONGEST_DECISION } else { 200 };
                world.after(0..longest, move |world| world.taint(valid, reason));
            });
        }
        self.karpenter.failures = 0;
        self.rest(10 * SECOND);
    }

    fn choose(&self, names: &[String], reason: &str, most: usize) -> Vec<String> {
        let mut chosen = Vec::new();
        for name in names {
            if chosen.len() < most && self.karpenter.would_take(name, reason, &chosen) {
                chosen.push(name.clone());
            }
        }
        chosen
    }

    fn rest(&mut self, time: u64) {
        self.karpenter.next_round = self.clock + time;
        self.at(self.clock + time, Self::karpenters_round);
    }

    fn taint(&mut self, names: Vec<String>, reason: &'static str) {
        let taints = json!([{"key": DISRUPTED_TAINT, "effect": "NoSchedule"}]);
        for name in &names {
            self.merge(Kind::Node, name, json!({"spec": {"taints": taints}}));
        }
        // It tries the second write a few times.
        self.after(20..400, move |world| {
            let mut has_started = false;
            for name in names {
                let Some(claim) = world.server.get(Kind::NodeClaim, &name) else { continue };
                if world.karpenter.taken.contains_key(&name) {
                    continue;
                }
                if let Err(refusal) = world.admit(claim, reason, world.time()) {
                    trace!(world, "Karpenter is refused {name} as {reason}: {}", refusal.message);
                    world.karpenter.refused.insert(name);
                } else {
                    world.take(name, reason);
                    has_started = true;
                }
            }
            if has_started || world.karpenter.refused.is_empty() {
                world.karpenter.failures = 0;
                return world.rest(1);
            }
            world.karpenter.failures += 1;
            world.check_backoff();
            world.rest(
                (FIRST_BACKOFF << (world.karpenter.failures - 1).min(20)).min(LONGEST_BACKOFF),
            );
        });
    }

    fn take(&mut self, name: String, reason: &'static str) {
        trace!(self, "Karpenter takes {name} as {reason}");
        self.karpenter.taken.insert(name.clone(), reason);
        self.check_start(&name, reason);
        self.set_condition(&name, "DisruptionReason", Some(reason));
        let replacement = if reason == "Empty" { None } else { Some(self.launch(&name[..1])) };
        // Now and then it is over before anyone has planned.
        let time = if self.is_one_in(5) { 10..200 } else { 3 * SECOND..15 * SECOND };
        self.after(time, move |world| {
            if let Some(name) = &replacement {
                world.join(name);
            }
            world.drain(name);
        });
    }

    /// A NodeClaim that has drifted keeps its hash, and the pool's comes last.
    pub(super) fn upgrade_hashes(&mut self, pool: String) {
        let hashes =
            json!({HASH: self.clock.to_string(), HASH_VERSION: format!("v{}", self.clock)});
        let upgrade_claims = |world: &mut Self, pool: &str, hashes: &Value| {
            for name in world.names(Kind::NodeClaim, Some(pool)) {
                let has_drifted =
                    world.server.get(Kind::NodeClaim, &name).unwrap().has_condition("Drifted");
                let annotations = if has_drifted {
                    json!({HASH_VERSION: hashes[HASH_VERSION]})
                } else {
                    hashes.clone()
                };
                world.annotate(Kind::NodeClaim, &name, annotations);
            }
        };
        upgrade_claims(self, &pool, &hashes);
        self.after(0..2 * SECOND, move |world| {
            let is_behind = |claim: &Value| {
                claim.pool() == pool
                    && claim.annotation(HASH_VERSION) != hashes[HASH_VERSION].as_str()
            };
            if world.server.all(Kind::NodeClaim).any(is_behind) {
                upgrade_claims(world, &pool, &hashes);
            }
            world.annotate(Kind::NodePool, &pool, hashes);
        });
    }

    pub(super) fn names(&self, kind: Kind, pool: Option<&str>) -> Vec<String> {
        self.server
            .all(kind)
            .filter(|object| pool.is_none_or(|pool| object.pool() == pool))
            .map(|object| object.name().into())
            .collect()
    }
}
