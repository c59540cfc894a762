//! What goes wrong, and what the cluster's people do.

use mortise_engine::cluster::annotations::{DO_NOT_DISRUPT, HASH, HOLD, MARKED_FOR, TURN};
use mortise_engine::cluster::preparation::PREPARING;
use mortise_engine::cluster::{Gate, Kind};
use serde_json::{Value, json};

use super::checks::CALM;
use super::objects::{COSTLY, Object};
use super::policy::{OLD, VETO};
use super::{FAULTS_END, SECOND, World, trace};
use crate::reconciler::{Input, State};
use crate::write::{Action, Write};

/// The pool that the faults which never end are in.
pub(super) const FAULTY_POOL: &str = "a";

/// A fault that lasts for a while.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum Fault {
    /// Requests, watches and plans are slow.
    Lag,
    LostReplies,
    /// Nothing gets through between the server and one replica.
    Silence(usize),
    /// One watch of one replica brings nothing, while all else works.
    SlowWatch(usize, Kind),
    Throttling,
    /// The server refuses mortise's writes to the objects of this name, also a pool's or the Gate's.
    Refusing {
        node: String,
        kinds: &'static [Kind],
        code: u16,
    },
    /// Karpenter does not take this node.
    Unreplaceable(String),
    /// Something undoes holds and marks in this pool.
    Reverting(String),
    /// A node of this pool drifts every 10 s.
    Drifting(String),
    /// Dry runs get this status.
    FailingProbes(u16),
    /// The history cannot be saved.
    FullQuota,
    /// Someone has deleted the admission policy.
    NoPolicy,
    SlowLists(Kind),
    FailingLists(Kind),
}

impl World {
    pub(super) fn faults(&self) -> impl Iterator<Item = &Fault> {
        self.faults.iter().filter(|(_, end)| self.clock < *end).map(|(fault, _)| fault)
    }

    pub(super) fn end_of(&self, fault: &Fault) -> u64 {
        self.faults
            .iter()
            .filter(|(other, _)| other == fault)
            .map(|(_, end)| *end)
            .max()
            .unwrap_or(0)
    }

    pub(super) fn has(&self, fault: &Fault) -> bool {
        self.faults().any(|other| other == fault)
    }

    /// Returns the faults that never end.
    pub(super) fn lasting(&self) -> impl Iterator<Item = &Fault> {
        self.faults.iter().filter(|(_, end)| *end == u64::MAX).map(|(fault, _)| fault)
    }

    pub(super) fn begin(&mut self, fault: Fault, end: u64) {
        let span =
            if end == u64::MAX { "for good".into() } else { format!("until {} s", end / SECOND) };
        trace!(self, "{fault:?}, {span}");
        self.faults.push((fault, end));
    }

    pub(super) fn any(&mut self, kind: Kind, pool: Option<&str>) -> String {
        let names = self.names(kind, pool);
        self.rng.choice(names).unwrap_or_default()
    }

    fn refusal(&mut self, pool: Option<&str>) -> Fault {
        let kinds = [&[Kind::Node][..], &[Kind::NodeClaim], &[Kind::Node, Kind::NodeClaim]];
        let (kinds, code) =
            (self.rng.choice(kinds).unwrap(), self.rng.choice([403, 422, 500, 409]).unwrap());
        Fault::Refusing { node: self.any(Kind::Node, pool), kinds, code }
    }

    pub(super) fn start_faults(&mut self) {
        match self.rng.u8(..16) {
            0..=2 => {
                let refusal = self.refusal(Some(FAULTY_POOL));
                if let (Fault::Refusing { node, .. }, true) = (&refusal, self.rng.bool()) {
                    self.begin(Fault::Unreplaceable(node.clone()), u64::MAX);
                }
                self.begin(refusal, u64::MAX);
            }
            3 => {
                self.begin(Fault::Drifting(FAULTY_POOL.into()), u64::MAX);
                self.keep_drifting();
            }
            4 => self.begin(Fault::Reverting(FAULTY_POOL.into()), u64::MAX),
            5 => self.begin(Fault::SlowLists(Kind::Node), u64::MAX),
            6 => self.at(CALM - 2 * SECOND, |world| {
                world.begin(Fault::SlowLists(Kind::Event), u64::MAX)
            }),
            7 => self.at(CALM - 2 * SECOND, |world| {
                world.begin(Fault::FailingLists(Kind::Event), u64::MAX);
                world.checks.lasts_until = CALM + 200 * SECOND;
                world.at(CALM + 170 * SECOND, |world| {
                    for replica_index in 0..2 {
                        world.expire_watches(replica_index, Kind::Node);
                    }
                });
            }),
            8 => self.after(0..FAULTS_END, |world| world.begin(Fault::NoPolicy, u64::MAX)),
            _ => {}
        }
        for _ in 0..self.rng.usize(..12) {
            self.after(0..FAULTS_END, Self::inject_fault);
        }
        for _ in 0..self.rng.usize(..8) {
            self.after(0..FAULTS_END, Self::change);
        }
        // So that each pool has something to do once the faults are over.
        self.at(CALM - SECOND, |world| {
            for replica_index in 0..2 {
                world.expire_watches(replica_index, Kind::Event);
            }
            for pool in world.pools.clone() {
                let node = world.any(Kind::Node, Some(&pool));
                world.label(&node, OLD, true);
            }
        });
    }

    pub(super) fn drift(&mut self, claim: &str) {
        if self
            .server
            .get(Kind::NodeClaim, claim)
            .is_some_and(|claim| claim.turn_reason().is_none())
        {
            trace!(self, "{claim} drifts");
            self.annotate(Kind::NodeClaim, claim, json!({HASH: "earlier"}));
        }
    }

    /// Adds a drifted node every 10 s, so that there is always a new hold to write. The node is
    /// deleted again unless it is soon to be picked.
    fn keep_drifting(&mut self) {
        let name = self.launch(FAULTY_POOL);
        self.join(&name);
        self.drift(&name);
        self.after(25 * SECOND..26 * SECOND, move |world| {
            let is_ahead = |claim: &&Value| {
                claim.pool() == FAULTY_POOL
                    && claim.has_condition("Drifted")
                    && *claim.name() < *name
            };
            let has_turn = world
                .server
                .get(Kind::NodeClaim, &name)
                .is_some_and(|claim| claim.turn_reason().is_some());
            let is_prepared = world
                .server
                .get(Kind::Node, &name)
                .is_some_and(|node| node.annotation(PREPARING).is_some());
            if !has_turn
                && !is_prepared
                && world.guarded_pods_on(&name).next().is_none()
                && !world.karpenter.taken.contains_key(&name)
                && world.server.all(Kind::NodeClaim).filter(is_ahead).count() > 3
            {
                for kind in [Kind::Pod, Kind::Node, Kind::NodeClaim] {
                    world.delete(kind, &name);
                }
            }
        });
        self.after(10 * SECOND..10 * SECOND + 1, Self::keep_drifting);
    }

    fn change(&mut self) {
        let (node, pool) = (self.any(Kind::Node, None), self.any(Kind::NodePool, None));
        let choice = self.rng.u8(..11);
        trace!(self, "change {choice}, to {node} or {pool}");
        match choice {
            _ if node.is_empty() => {}
            0 => self.label(&node, OLD, true),
            1 => self.drift(&node),
            2 => self.merge(Kind::NodePool, &pool, json!({"metadata": {"annotations": {HASH: self.clock.to_string()}}, "spec": {"template": {"metadata": {"annotations": {"image": self.clock.to_string()}}}}})),
            3 => self.delete(Kind::Pod, &node),
            4 => self.label(&node, VETO, false),
            5 => self.label(&node, COSTLY, true),
            6 => {
                let (end, is_of_all) = (self.clock + self.rng.u64(SECOND..60 * SECOND), self.rng.bool());
                self.pause(if is_of_all { None } else { Some(pool) }, end.min(FAULTS_END));
            }
            7 => self.protect(&node),
            _ => {
                // A node that has its turn is the one for which a veto is a race.
                let with_turn = [Kind::NodeClaim, Kind::Node].into_iter().flat_map(|kind| self.server.all(kind)).find(|object| object.turn_reason().is_some());
                self.label(&with_turn.map_or(node, |object| object.name().into()), VETO, true);
            }
        }
    }

    /// A person keeps a node for good, as the manual says to.
    pub(super) fn protect(&mut self, node: &str) {
        if !self.has(&Fault::Reverting(node[..1].into())) {
            self.annotate(Kind::Node, node, json!({DO_NOT_DISRUPT: "true", HOLD: null}));
            self.checks.protected.insert(node.into());
        }
    }

    fn inject_fault(&mut self) {
        let leader =
            (0..2).find(|replica_index| self.state_of(*replica_index) == Some(State::Enforcing));
        let hits_leader = leader.is_some() && self.rng.u8(..4) > 0;
        let any = self.rng.usize(..2);
        let replica_index = if hits_leader { leader.unwrap() } else { any };
        let (end, pool) = (
            (self.clock + self.rng.u64(SECOND..30 * SECOND)).min(FAULTS_END),
            self.any(Kind::NodePool, None),
        );
        let choice = self.rng.u8(..23);
        trace!(self, "fault {choice}, for replica {replica_index} or pool {pool}");
        match choice {
            0 => self.begin(Fault::Lag, end),
            1 => self.begin(Fault::LostReplies, end),
            2 => self.begin(Fault::Silence(replica_index), end),
            3 => {
                for replica_index in 0..2 {
                    self.begin(Fault::Silence(replica_index), end);
                }
            }
            4 => self.begin(Fault::Throttling, end),
            5 => {
                let refusal = self.refusal(None);
                self.begin(refusal, end);
            }
            6 => {
                self.begin(Fault::Refusing { node: pool, kinds: &[Kind::NodePool], code: 403 }, end)
            }
            7 => self.begin(Fault::Reverting(pool), end),
            8 => self.end_replica(replica_index),
            9 => {
                self.replicas[replica_index].resumes_at =
                    self.replicas[replica_index].resumes_at.max(end)
            }
            10 => {
                let kind = self
                    .rng
                    .choice([
                        Kind::NodePool,
                        Kind::NodeClaim,
                        Kind::Node,
                        Kind::Gate,
                        Kind::Pod,
                        Kind::Event,
                    ])
                    .unwrap();
                self.expire_watches(replica_index, kind);
            }
            11 => (self.server.history, self.checks.has_lost_history) = (None, true),
            12 => {
                let code = self.rng.choice([403, 500]).unwrap();
                self.begin(
                    Fault::Refusing { node: Gate::NAME.into(), kinds: &[Kind::Gate], code },
                    end,
                );
            }
            13 if !self.checks.has_upgraded => {
                self.checks.has_upgraded = true;
                self.upgrade_hashes(pool);
            }
            14 => self.stop(replica_index),
            15 => {
                for replica_index in 0..2 {
                    self.stop(replica_index);
                }
            }
            17 => {
                for replica_index in 0..2 {
                    self.end_replica(replica_index);
                }
            }
            18 => {
                let kind = self.rng.choice([Kind::NodeClaim, Kind::Node, Kind::Gate]).unwrap();
                self.begin(Fault::SlowWatch(replica_index, kind), end);
            }
            16 => self.begin(Fault::FailingLists(Kind::NodeClaim), end),
            19 => self.begin(Fault::FullQuota, end),
            20 => self.deliver(
                replica_index,
                self.clock,
                Input::Reconfigured(Ok(self.policies.config())),
            ),
            _ => self.checks.stops_at_next_mark = true,
        }
    }

    /// A mark has just been made, and the server may fall silent.
    pub(super) fn stop_at_the_worst_time(&mut self) {
        let silence =
            if self.rng.bool() { Some(self.rng.u64(6 * SECOND..40 * SECOND)) } else { None };
        for replica_index in 0..2 {
            if let Some(time) = silence {
                self.begin(Fault::Silence(replica_index), FAULTS_END.min(self.clock + time));
            }
            self.stop(replica_index);
        }
    }

    pub(super) fn stop(&mut self, replica_index: usize) {
        self.deliver(replica_index, self.clock, Input::Stop);
    }

    pub(super) fn revert_if_contested(&mut self, write: &Write) {
        let (action, name) = (write.action, write.target.name.to_string());
        if self.has(&Fault::Reverting(write.pool.to_string())) {
            self.after(0..200, move |world| match action {
                Action::Hold if !world.checks.protected.contains(&name) => {
                    world.annotate(Kind::Node, &name, json!({DO_NOT_DISRUPT: null, HOLD: null}))
                }
                Action::Mark => {
                    let hash = world
                        .server
                        .get(Kind::NodeClaim, &name)
                        .and_then(|claim| claim.annotation(HASH)?.strip_prefix("mortise-"));
                    if let Some(hash) = hash.map(String::from) {
                        world.annotate(
                            Kind::NodeClaim,
                            &name,
                            json!({HASH: hash, MARKED_FOR: null, TURN: null, "mortise/mark": null}),
                        );
                    }
                }
                _ => {}
            });
        }
    }
}
