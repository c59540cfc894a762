//! All that holds of a cluster at one time, whatever a plan goes on to pick.
//!
//! Invariant: every answer of a [`Situation`] is a function of its cluster, Karpenter, time and
//! premises. Answers are cached on first use, so it makes no difference which thread asks first.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;

use super::prices::Tables;
use super::repair::{self, Health};
use super::stall::Stalls;
use super::successor::ReadyByDeployment;
use super::{
    Absence, Blocker, Cause, Disruption, Drain, Ending, Premises, Rollout, consolidation, forceful,
    history, protection, static_pools, zonal_shifts,
};
use crate::cluster::annotations::DO_NOT_DISRUPT;
use crate::cluster::catalog::{OfferingId, TypeTable};
use crate::cluster::{
    Class, Cluster, Condition, Node, NodeIndex, Pause, PerNode, PerPool, Pod, PodGroupIndex,
    PoolIndex, Reason, Text,
};
use crate::karpenter::labels::{ZONE, ZONE_ID};
use crate::karpenter::{Behaviour, FeatureGate, Karpenter, Provider};
use crate::time::Time;

/// Where a node stands before any pick.
#[derive(Debug)]
pub(crate) enum NodePhase {
    Unmanaged,
    Leaving(Box<Disruption>),
    Staying,
}

/// A cluster at one time, as one release of Karpenter sees it.
#[derive(Debug)]
#[doc(hidden)]
pub struct Situation {
    pub cluster: Cluster,
    pub(crate) karpenter: Karpenter,
    pub now: Time,
    /// For each pool, the pause in force that lasts longest.
    pub pauses: PerPool<Option<Arc<Pause>>>,
    /// The zones that AWS has shifted away from, each with since when.
    pub(crate) zonal_shifts: BTreeMap<Text, Time>,
    nodes: PerNode<NodeSituation>,
    /// For each pod group, whether a PDB may refuse to evict its pods.
    may_be_held_by_pdb: Vec<OnceLock<bool>>,
    history: OnceLock<Vec<Disruption>>,
    health: OnceLock<Health>,
    /// The indexes of the nodes that static pools scale down, each with its cause.
    surplus: OnceLock<Vec<(NodeIndex, Cause)>>,
    stalls: Stalls,
    rollouts: OnceLock<Vec<Option<Rollout>>>,
    moved_at: OnceLock<HashMap<Text, Time>>,
    tables: OnceLock<Tables>,
    zone_ids: OnceLock<BTreeMap<Text, Text>>,
    pub(super) ready_by_deployment: OnceLock<ReadyByDeployment>,
    pub premises: Premises,
}

/// The nodes whose pods [`Situation::prefetch`] looks at.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Prefetch {
    AllNodes,
    /// A pass for verdicts alone never asks about the pods of a node that has no reason to go.
    DriftedNodes,
}

#[derive(Debug)]
struct NodeSituation {
    phase: NodePhase,
    /// This is worked out on demand, since most nodes are no candidate for anything.
    pod_blockers: OnceLock<Vec<Blocker>>,
    drain: OnceLock<Box<Drain>>,
    cost: OnceLock<f64>,
    price: OnceLock<Option<f64>>,
}

impl Situation {
    pub(crate) fn new(
        cluster: &Cluster,
        karpenter: &Karpenter,
        now: Time,
        premises: Premises,
    ) -> Self {
        let entries = history::entries_of_leaving(cluster);
        let nodes = cluster.nodes().iter().map(|node| NodeSituation {
            phase: if !node.is_managed() {
                NodePhase::Unmanaged
            } else if node.is_leaving() {
                let entry = node.claim_name().and_then(|claim| entries[claim]);
                NodePhase::Leaving(history::under_way(cluster, karpenter, node, entry, now).into())
            } else {
                NodePhase::Staying
            },
            pod_blockers: OnceLock::new(),
            drain: OnceLock::new(),
            cost: OnceLock::new(),
            price: OnceLock::new(),
        });
        Self {
            cluster: cluster.clone(),
            karpenter: karpenter.clone(),
            now,
            history: OnceLock::new(),
            pauses: (cluster.pauses(now).into_iter())
                .map(|all| all.into_iter().next().map(Arc::new))
                .collect(),
            zonal_shifts: zonal_shifts::in_force(cluster, now),
            nodes: nodes.collect(),
            may_be_held_by_pdb: vec![OnceLock::new(); cluster.pod_group_count()],
            health: OnceLock::new(),
            surplus: OnceLock::new(),
            rollouts: OnceLock::new(),
            moved_at: OnceLock::new(),
            tables: OnceLock::new(),
            zone_ids: OnceLock::new(),
            ready_by_deployment: OnceLock::new(),
            premises,
            stalls: Stalls::of(cluster, karpenter, now),
        }
    }

    /// Makes a situation at the same time, with the cluster changed or as another Karpenter would
    /// see it.
    pub(crate) fn with(&self, cluster: &Cluster, karpenter: &Karpenter) -> Self {
        Self::new(cluster, karpenter, self.now, self.premises)
    }

    /// Fills the caches that a plan will come to ask for, in about its order, for as long as that
    /// `is_wanted`. A spare thread calls this.
    pub(crate) fn prefetch(&self, nodes: Prefetch, is_wanted: impl Fn() -> bool) {
        let is_for_all = nodes == Prefetch::AllNodes;
        let consolidates = self.staying().any(|node| self.may_be_underutilized(node).is_ok());
        for node in self.staying().filter(|node| is_for_all || node.has_drifted()) {
            if !is_wanted() {
                return;
            }
            self.pod_blockers(node);
        }
        if is_wanted() {
            self.history();
        }
        if is_for_all && is_wanted() {
            self.cluster.ready_by_owner();
        }
        if consolidates && is_wanted() {
            self.cluster.domains();
        }
        if consolidates && is_wanted() {
            self.cluster.nodes_by_pod_group();
        }
        if is_wanted() {
            self.rollouts();
        }
    }

    pub(crate) fn has_prices(&self) -> bool {
        self.cluster.catalog().is_some()
    }

    fn tables(&self) -> Option<&Tables> {
        let catalog = self.cluster.catalog()?;
        Some(self.tables.get_or_init(|| Tables::of(self, catalog)))
    }

    /// Returns the catalog's instance types, as a pool's node class and overlays make them.
    pub(super) fn table_of(&self, pool: Option<PoolIndex>) -> Option<&Arc<TypeTable>> {
        Some(self.tables()?.of_pool(pool))
    }

    /// Returns a node's hourly price. It is `None` where no catalog has the node's type, zone and
    /// capacity type.
    pub(crate) fn price(&self, node: &Node) -> Option<f64> {
        let tables = self.tables()?;
        *self.nodes.get(node.index)?.price.get_or_init(|| tables.price(node))
    }

    /// Sums the prices of all nodes that have one. It is `None` with no catalog.
    pub(crate) fn hourly_cost(&self) -> Option<f64> {
        self.tables()?;
        let prices = self.cluster.nodes().iter().filter_map(|node| self.price(node));
        // The `sum` of no prices is -0.0, which would print with its sign.
        Some(prices.fold(0.0, |sum, price| sum + price))
    }

    pub(super) fn offering_of(&self, node: &Node) -> Option<(Text, OfferingId)> {
        self.tables()?.offering_of(node)
    }

    /// Returns the nodes that the catalog has no price for. With no catalog there are none.
    pub(crate) fn unpriced(&self) -> Vec<&Node> {
        let nodes = self.cluster.nodes().iter();
        nodes.filter(|node| self.has_prices() && self.price(node).is_none()).collect()
    }

    /// Sums the prices of some nodes. It is `None` unless each has a price.
    pub(crate) fn price_of_all(&self, nodes: &[&Node]) -> Option<f64> {
        nodes.iter().map(|node| self.price(node)).sum()
    }

    /// Returns AWS's id of each zone, as far as nodes show it.
    pub(super) fn zone_ids(&self) -> &BTreeMap<Text, Text> {
        let of_node = |node: &Node| {
            Some((node.labels.text(ZONE)?.clone(), node.labels.text(ZONE_ID)?.clone()))
        };
        self.zone_ids.get_or_init(|| self.cluster.nodes().iter().filter_map(of_node).collect())
    }

    /// Returns a node's sort key for consolidation. Karpenter tries the lowest first.
    pub(crate) fn consolidation_order(&self, node: &Node) -> f64 {
        *self.nodes[node.index].cost.get_or_init(|| consolidation::order(self, node))
    }

    /// Returns the disruptions that are finished or under way, the oldest first.
    pub fn history(&self) -> &[Disruption] {
        self.history.get_or_init(|| {
            let mut history = history::finished(&self.cluster);
            history.extend(self.nodes.iter().filter_map(|node| match &node.phase {
                NodePhase::Leaving(disruption) => Some(Disruption::clone(disruption)),
                _ => None,
            }));
            history.sort_by(|a, b| (a.started_at, &a.node_name).cmp(&(b.started_at, &b.node_name)));
            history
        })
    }

    pub(crate) fn phase(&self, node: &Node) -> &NodePhase {
        &self.nodes[node.index].phase
    }

    /// Returns the nodes that a plan can pick, in name order.
    pub fn staying(&self) -> impl Iterator<Item = &Node> {
        self.cluster.nodes().iter().filter(|node| matches!(self.phase(node), NodePhase::Staying))
    }

    /// Returns how far back the history reaches. Events expire, so without the controller's record
    /// only the oldest Event shows that.
    pub fn history_known_since(&self) -> Time {
        let recorded = self.cluster.record().map(|record| record.known_since);
        self.cluster.events_since().into_iter().chain(recorded).fold(self.now, Time::min)
    }

    /// Returns when the latest gap in the controller's record ended. A damaged record has a gap
    /// until now.
    pub fn history_gap_end(&self) -> Option<Time> {
        let record = self.cluster.record()?;
        if record.damage.is_some() {
            return Some(self.now);
        }
        Some(record.gap_until?.min(self.now))
    }

    /// Returns the rollout of each pool that has one, by the pool's index.
    pub(crate) fn rollouts(&self) -> &[Option<Rollout>] {
        self.rollouts.get_or_init(|| Rollout::of_pools(self))
    }

    /// Counts the nodes of a pool that are gone for drift, and whose disruption began at or after
    /// `since`.
    pub fn replaced_since(&self, pool: &str, since: Time) -> usize {
        let later = &self.history()
            [self.history().partition_point(|disruption| disruption.started_at < since)..];
        let gone = later
            .iter()
            .filter(|disruption| disruption.node.is_none() && disruption.pool_name() == Some(pool));
        gone.filter(|disruption| disruption.reason == Some(Reason::Drifted)).count()
    }

    /// Returns when the latest disruption in the history began that moved a pod of this workload.
    pub(crate) fn moved_at(&self, workload: &str) -> Option<Time> {
        let index = || {
            let moves = self.history().iter().flat_map(|disruption| {
                let workloads = disruption.workloads(&self.cluster).unwrap_or_default();
                workloads.into_iter().map(|workload| (workload, disruption.started_at))
            });
            moves.collect()
        };
        // The record keeps these times for the entries that it has had to drop.
        let of_cut_entries = self.cluster.record().and_then(|record| record.moved_at.get(workload));
        self.moved_at.get_or_init(index).get(workload).max(of_cut_entries).copied()
    }

    /// Returns since when a reason has applied to a node. Only drift leaves that time on the
    /// objects. The controller remembers it for the other reasons.
    pub(crate) fn reason_since(&self, node: &Node, reason: &Reason) -> Option<Time> {
        match reason {
            Reason::Drifted => node.drifted_since(),
            _ => {
                let by_claim = self.cluster.record()?.memory.reasons_since.get(reason.name())?;
                by_claim.get(node.claim_name()?).copied()
            }
        }
    }

    pub(crate) fn class(&self, reason: &Reason) -> Class {
        reason.class_in(&self.karpenter)
    }

    /// Returns the forceful reasons that can apply to a node, in the plan's order.
    pub(crate) fn forceful_reasons(
        &self,
        node: &Node,
    ) -> impl Iterator<Item = &'static Reason> + use<> {
        static SCALE_DOWN: Reason = Reason::StaticScaleDown;
        let is_static = self.cluster.pool_of(node).is_some_and(|pool| pool.is_static());
        let scale_down = if is_static { Some(&SCALE_DOWN) } else { None };
        forceful::reasons(&self.karpenter).iter().chain(scale_down)
    }

    /// Tells why a forceful reason applies to a node, or why it does not.
    #[inline]
    pub(crate) fn forceful_cause(&self, node: &Node, reason: &Reason) -> Result<Cause, Absence> {
        if *reason != Reason::StaticScaleDown {
            return forceful::cause(&self.cluster, &self.karpenter, node, reason, self.now);
        }
        let mut surplus = self.surplus.get_or_init(|| static_pools::surplus(self)).iter();
        let found = surplus.find(|(node_index, _)| *node_index == node.index);
        found.map(|(_, cause)| cause.clone()).ok_or(Absence::NotSurplus)
    }

    /// Tells why `Unhealthy` applies to a node, or why it does not, whether repair is graceful or
    /// forceful.
    pub(crate) fn repair(&self, node: &Node) -> Result<Cause, Absence> {
        repair::cause(&self.karpenter, node, self.now)
    }

    /// Returns the condition that repair would act on, whether or not repair is on.
    pub(crate) fn unhealthy_condition<'a>(&self, node: &'a Node) -> Option<&'a Condition> {
        Some(repair::unhealthy(&self.karpenter, node)?.condition)
    }

    /// Whether a node's repair begins with a reboot, which needs no replacement.
    pub(crate) fn is_rebooted_first(&self, node: &Node) -> bool {
        self.karpenter.is_on(FeatureGate::RebootForRepair)
            && self.karpenter.repairs_gracefully()
            && repair::unhealthy(&self.karpenter, node)
                .is_some_and(|unhealthy| unhealthy.policy.reboots)
    }

    /// Returns the NodeClaim with no machine that keeps Karpenter from disrupting this node
    /// gracefully.
    pub fn stall_on(&self, node: &Node) -> Option<&Blocker> {
        self.stall_of(node.provider())
    }

    pub(crate) fn stall_of(&self, provider: Provider) -> Option<&Blocker> {
        self.stalls.of_provider(provider)
    }

    pub fn stall(&self) -> Option<&Blocker> {
        self.stalls.any()
    }

    /// Tells why `Empty` applies to a node, or why it does not.
    #[inline]
    pub(crate) fn emptiness(&self, node: &Node) -> Result<Cause, Absence> {
        consolidation::empty(self, node)?;
        Ok(Cause::Empty { free_pods: node.load.reschedulable.len() })
    }

    /// Tells why `Drifted` applies to a node, or why it does not. Drift that mortise has caused
    /// counts as the reason for which it did so.
    #[inline]
    pub(crate) fn drift(&self, node: &Node) -> Result<Cause, Absence> {
        if !node.has_drifted() {
            return Err(Absence::NotDrifted);
        }
        let condition = node.claim_condition("Drifted").ok_or(Absence::NotDrifted)?;
        match node.mark() {
            Some(reason) => Err(Absence::MarkedFor { reason }),
            None => Ok(Cause::Drifted { condition: condition.clone() }),
        }
    }

    /// Whether a node is empty by Karpenter's measure, whatever its pool's policy.
    pub(crate) fn has_no_pod_to_move(&self, node: &Node) -> bool {
        consolidation::is_empty(&self.karpenter, node)
    }

    /// Checks that `Underutilized` applies to a node, provided that its pods fit elsewhere.
    pub(crate) fn may_be_underutilized(&self, node: &Node) -> Result<(), Absence> {
        consolidation::may_be_underutilized(self, node)
    }

    /// Whether the Node has a `do-not-disrupt` that is not mortise's own hold.
    pub(crate) fn is_held(node: &Node) -> bool {
        protection::node_hold(node).is_some()
    }

    /// Returns what holds a node even when no reason applies.
    pub(crate) fn blockers_for_any_reason(node: &Node) -> Vec<Blocker> {
        protection::unconsidered(node).collect()
    }

    /// Returns what holds a node back from a disruption for this reason, apart from budgets,
    /// stalls, vetoes and want of a replacement.
    pub(crate) fn blockers(&self, node: &Node, reason: &Reason) -> Vec<Blocker> {
        if *reason == Reason::Unhealthy {
            return self.repair_blockers(node);
        }
        if !reason.is_steerable() {
            return Vec::new();
        }
        let mut blockers = Vec::from_iter(self.paused(node));
        blockers.extend(protection::unconsidered(node));
        blockers.extend(protection::node_hold(node));
        blockers.extend(self.zonal_shift(node));
        if let Some(until) = node.retry_at(reason)
            && until > self.now
            && !node.is_ignored()
        {
            blockers.push(Blocker::PassedOver { node: node.name.clone(), until });
        }
        if let Some(attempt) = node.unprepared(reason)
            && attempt.time > Some(self.now)
            && !node.is_ignored()
        {
            blockers.push(Blocker::NotPrepared {
                node: node.name.clone(),
                cause: attempt.subject.into(),
                until: attempt.time,
            });
        }
        if let Some(until) = node.unwritable_until
            && until > self.now
        {
            blockers.push(Blocker::Unwritable { node: node.name.clone(), until });
        }
        blockers.extend(self.unmarkable(node, reason));
        if !Self::passes_pod_blockers(node, reason) {
            self.add_pod_blockers(node, reason, &mut blockers);
        }
        if reason.is_bound_by(&[Reason::Drifted])
            && self.karpenter.does(Behaviour::DriftSkipsEmptyNodes)
            && self.cluster.knows_pods()
            && node.load.reschedulable.is_empty()
        {
            blockers.push(Blocker::DriftSkipsEmpty { node: node.name.clone() });
        }
        if matches!(reason, Reason::Empty | Reason::Underutilized) {
            blockers.extend(self.waiting_time(node));
        }
        blockers
    }

    fn zonal_shift(&self, node: &Node) -> Option<Blocker> {
        if self.zonal_shifts.is_empty() {
            return None;
        }
        let (zone, since) = self.zonal_shifts.get_key_value(node.label(ZONE)?)?;
        Some(Blocker::ZonalShift { zone: zone.clone(), since: *since })
    }

    pub fn paused(&self, node: &Node) -> Option<Blocker> {
        let pause = self.pauses[node.pool?].clone()?;
        Some(Blocker::Paused { pool: node.pool_name.clone()?, pause })
    }

    /// Tells why a node is leaving, as far as the objects still show it.
    pub fn cause_of_leaving(&self, node: &Node, reason: &Reason) -> Option<Cause> {
        match reason {
            Reason::Interrupted => self.interruption(node),
            Reason::Unhealthy => self.repair(node).ok(),
            Reason::Expired => node.expires_at().map(|at| Cause::Expired { at }),
            Reason::Drifted => {
                Some(Cause::Drifted { condition: node.true_claim_condition("Drifted")?.clone() })
            }
            _ if *reason == Reason::requested() => {
                Some(Cause::Requested { request: node.request()? })
            }
            _ => None,
        }
    }

    /// Says who has most likely deleted a node that leaves for no stated reason.
    pub fn deletion_by_hand(&self, node: &Node) -> Option<String> {
        node.deleted_at()?;
        let [of_node, of_claim] =
            [node.node_machine(), node.claim_machine()].map(|machine| machine?.deleted_at);
        // Karpenter deletes the other of the two in turn.
        let object = match (of_node, of_claim) {
            (Some(_), None) => "Node",
            (None, Some(_)) => "NodeClaim",
            (Some(of_node), Some(of_claim)) if of_node < of_claim => "Node",
            _ => "Node or NodeClaim",
        };
        let is_static = self.cluster.pool_of(node).is_some_and(|pool| pool.is_static());
        let other_cause = match () {
            // Karpenter and the cloud's controller both clear away a node whose machine is gone.
            () if node.object.is_some() && !node.is_ready() => {
                "its machine was ended outside Karpenter, or "
            }
            () if is_static => "its static pool was scaled down, or ",
            () => "",
        };
        Some(format!(
            "no condition or Event gives a reason, so most likely {other_cause}someone deleted its {object}"
        ))
    }

    fn unmarkable(&self, node: &Node, reason: &Reason) -> Option<Blocker> {
        let needs_mark = reason.is_plugins() && node.mark().is_none() && node.is_initialized();
        if !needs_mark || !self.premises.needs_hashes {
            return None;
        }
        let pool = self.cluster.pool_of(node)?;
        Some(Blocker::Unmarkable {
            node: node.name.clone(),
            cause: node.hash_to_replace(pool).err()?.as_str(),
        })
    }

    fn repair_blockers(&self, node: &Node) -> Vec<Blocker> {
        let health = self.health.get_or_init(|| Health::of(&self.cluster, &self.karpenter));
        let mut blockers = Vec::from_iter(health.repair_limit(node));
        if self.karpenter.repairs_gracefully() {
            blockers.extend(protection::unconsidered(node).chain(repair::opt_out(node)));
            blockers.extend(self.zonal_shift(node));
        }
        blockers
    }

    /// Adds the blockers among a node's pods.
    ///
    /// Older releases start on a node although several PDBs select a pod, if each would let it go.
    /// The drain then hangs, so a plugin's reason never starts one, whatever the release.
    fn add_pod_blockers(&self, node: &Node, reason: &Reason, blockers: &mut Vec<Blocker>) {
        let (cluster, karpenter, all) = (&self.cluster, &self.karpenter, self.pod_blockers(node));
        if all.is_empty() || reason.is_plugins() || karpenter.does(Behaviour::SeveralPdbsBlock) {
            blockers.extend_from_slice(all);
            return;
        }
        let pods = node.pods().iter().filter(|pod| {
            protection::pod_hold(karpenter, pod, self.now).is_some()
                || !protection::has_only_spare_pdbs(cluster, pod)
        });
        blockers.extend(protection::pod_blockers(cluster, karpenter, pods, self.now));
    }

    /// Whether Karpenter starts on a node although its pods are protected. It does so for drift if
    /// the NodeClaim has a `terminationGracePeriod`. A plugin's reason never does.
    pub(crate) fn passes_pod_blockers(node: &Node, reason: &Reason) -> bool {
        *reason == Reason::Drifted && node.termination_grace_period().is_some()
    }

    /// Returns the `do-not-disrupt` annotations and the PDBs that protect a node's pods.
    pub(crate) fn pod_blockers(&self, node: &Node) -> &[Blocker] {
        self.nodes[node.index].pod_blockers.get_or_init(|| {
            // Most pods are cleared by their pod group, without a look at the pod itself.
            let has_annotated = node.load.has_annotation(DO_NOT_DISRUPT);
            let may_block = |(_, pod_group): &(&Pod, &PodGroupIndex)| {
                has_annotated
                    || *self.may_be_held_by_pdb[pod_group.index()]
                        .get_or_init(|| protection::may_be_held_by_pdb(&self.cluster, **pod_group))
            };
            let pods = node.pods().iter().zip(&node.load.pod_groups).filter(may_block);
            let pods = pods.map(|(pod, _)| pod);
            protection::pod_blockers(&self.cluster, &self.karpenter, pods, self.now)
        })
    }

    /// Whether a pod's `do-not-disrupt` is in force, and its own.
    pub(crate) fn is_protected(&self, pod: &Pod) -> bool {
        !pod.is_detached() && protection::pod_hold(&self.karpenter, pod, self.now).is_some()
    }

    pub(crate) fn pdbs_behind_holds(&self, node: &Node) -> Vec<Blocker> {
        protection::pdbs_behind_holds(&self.cluster, node)
    }

    /// Returns those of the pod blockers that also hold a drain.
    pub(crate) fn drain_blockers(&self, node: &Node) -> Vec<Blocker> {
        protection::pod_blockers(
            &self.cluster,
            &self.karpenter,
            node.pods().iter().filter(|pod| protection::is_drained(pod)),
            self.now,
        )
    }

    pub(crate) fn spot_notice(&self, node: &Node) -> Option<Time> {
        forceful::spot_notice(&self.cluster, node, self.now)
    }

    pub(crate) fn interruption(&self, node: &Node) -> Option<Cause> {
        forceful::interruption(&self.cluster, node)
    }

    /// Returns the drain of a graceful disruption that starts now, or of the one that is under way.
    pub(crate) fn drain(&self, node: &Node) -> &Drain {
        self.nodes[node.index].drain.get_or_init(|| {
            Drain::of(&self.cluster, &self.karpenter, node, Ending::Delete, self.now).into()
        })
    }

    pub fn drain_for(&self, node: &Node, reason: Option<&Reason>) -> Drain {
        match Ending::of(&self.cluster, &self.karpenter, node, reason, self.now) {
            Ending::Delete => self.drain(node).clone(),
            ending => Drain::of(&self.cluster, &self.karpenter, node, ending, self.now),
        }
    }

    pub(crate) fn waiting_time(&self, node: &Node) -> Option<Blocker> {
        consolidation::waiting_time(&self.cluster, node, self.now)
    }

    /// Tells which of two candidates goes first, where scores do not decide.
    pub(crate) fn order(&self, reason: &Reason, a: &Node, b: &Node) -> Ordering {
        let by_reason = match reason {
            Reason::Drifted => {
                let key = |node: &Node| (!node.load.reschedulable.is_empty(), node.drifted_since());
                key(a).cmp(&key(b))
            }
            Reason::Unhealthy => {
                let due =
                    |node| repair::unhealthy(&self.karpenter, node).map(|unhealthy| unhealthy.due);
                due(a).cmp(&due(b))
            }
            Reason::Plugin(_) => a.created_at().cmp(&b.created_at()),
            _ => self.consolidation_order(a).total_cmp(&self.consolidation_order(b)),
        };
        by_reason.then(a.index.cmp(&b.index))
    }
}
