//! A model Karpenter. It reads from caches that lag, each kind by itself, and does not look again
//! between choosing a drifted node and tainting it.

use std::collections::BTreeMap;
use std::rc::Rc;

use serde_json::{Value, json};

use super::faults::Trouble;
use super::objects::{Object, allowed};
use super::server::Objects;
use super::{SECOND, World, trace};
use crate::cluster::annotations::{HASH, HASH_VERSION};
use crate::cluster::{DISRUPTED_TAINT, Kind};

/// Together these stay within `--settle`, as the manual assumes.
const LONGEST_LAG: u64 = 6 * SECOND;
const LONGEST_DECISION: u64 = 5 * SECOND;

#[derive(Default)]
pub(super) struct Karpenter {
    view: Objects<Rc<Value>>,
    /// When each kind's cache gets the latest change.
    caught_up_at: BTreeMap<Kind, u64>,
    /// The nodes that it has chosen, and that still exist.
    pub(super) taken: BTreeMap<String, Taking>,
    pub(super) launched: usize,
}

pub(super) struct Taking {
    /// That of mortise's mark or turn, as Karpenter saw it.
    pub(super) invitation: Option<String>,
}

impl Karpenter {
    fn sees(&self, kind: Kind, name: &str) -> Option<&Value> {
        Some(self.view.get(&kind)?.get(name)?)
    }

    fn would_take(&self, name: &str, reason: &str) -> Option<Taking> {
        let (node, claim, pool) = (
            self.sees(Kind::Node, name)?,
            self.sees(Kind::NodeClaim, name)?,
            self.sees(Kind::NodePool, &name[..1])?,
        );
        let applies = match reason {
            "Drifted" => claim.has_condition("Drifted"),
            _ => {
                pool["spec"]["disruption"]["consolidateAfter"] != "Never"
                    && self.sees(Kind::Pod, name).is_none()
            }
        };
        if !applies || node.is_held() || self.taken.contains_key(name) {
            return None;
        }
        let has_room =
            self.taken.keys().filter(|each| each[..1] == name[..1]).count() < allowed(pool, reason);
        let invitation = claim
            .invitation()
            .filter(|_| reason == "Drifted")
            .or(node.invitation().filter(|turn| *turn == reason));
        has_room.then(|| Taking { invitation: invitation.map(String::from) })
    }
}

impl World {
    pub(super) fn tell_karpenter(&mut self, kind: Kind, name: String, object: Option<Rc<Value>>) {
        let longest = if self.rng.u8(..4) == 0 { LONGEST_LAG } else { 100 };
        let caught_up_at = self.karpenter.caught_up_at.entry(kind).or_default();
        *caught_up_at = (self.clock + self.rng.u64(..longest)).max(*caught_up_at);
        let time = *caught_up_at;
        self.at(time, move |world| {
            let cache = world.karpenter.view.entry(kind).or_default();
            match object {
                Some(object) => cache.insert(name.clone(), object),
                None => cache.remove(&name),
            };
            match kind {
                Kind::NodeClaim => world.judge_drift(&name),
                Kind::NodePool => world
                    .names(Kind::NodeClaim, Some(&name))
                    .iter()
                    .for_each(|claim| world.judge_drift(claim)),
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
            self.set_condition(name, "Drifted", has_drifted.then_some("NodePoolDrifted"));
        }
    }

    pub(super) fn start_karpenter(&mut self) {
        let mut names = self.names(Kind::Node, None);
        self.rng.shuffle(&mut names);
        names.retain(|name| {
            !self.troubles().any(|trouble| *trouble == Trouble::Unreplaceable(name.clone()))
        });
        for name in names {
            if let Some(taking) = self.karpenter.would_take(&name, "Drifted") {
                self.take(name, "Drifted", taking);
            } else if self.karpenter.would_take(&name, "Empty").is_some() {
                self.after(15 * SECOND..16 * SECOND, move |world| {
                    if let Some(taking) = world.karpenter.would_take(&name, "Empty") {
                        world.take(name, "Empty", taking);
                    }
                });
            }
        }
        self.after(2 * SECOND..10 * SECOND, Self::start_karpenter);
    }

    fn take(&mut self, name: String, reason: &'static str, taking: Taking) {
        trace!(self, "Karpenter chooses {name} as {reason}, invited for {:?}", taking.invitation);
        self.karpenter.taken.insert(name.clone(), taking);
        self.check_taking(&name);
        let longest = if self.rng.u8(..3) == 0 { LONGEST_DECISION } else { 200 };
        self.after(0..longest, move |world| {
            world.merge(
                Kind::Node,
                &name,
                json!({"spec": {"taints": [{"key": DISRUPTED_TAINT, "effect": "NoSchedule"}]}}),
            );
            world.after(0..SECOND, move |world| {
                world.set_condition(&name, "DisruptionReason", Some(reason));
                let replacement = (reason == "Drifted").then(|| world.launch(&name[..1]));
                world.after(3 * SECOND..15 * SECOND, move |world| {
                    replacement.inspect(|name| world.join(name));
                    [Kind::Pod, Kind::Node, Kind::NodeClaim]
                        .into_iter()
                        .for_each(|kind| world.delete(kind, &name));
                    world.karpenter.taken.remove(&name);
                    trace!(world, "{name} is gone");
                });
            });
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
            .filter(|each| pool.is_none_or(|pool| each.pool() == pool))
            .map(|each| each.name().into())
            .collect()
    }
}
