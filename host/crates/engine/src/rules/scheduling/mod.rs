//! Karpenter's scheduling simulation: where the pods of some nodes would go, on existing nodes and
//! on new ones.
//!
//! [`Scheduler::schedule`] is Karpenter's `SimulateScheduling`. Pods go largest first. Each takes
//! the first existing node that accepts it, else a NodeClaim that the simulation has already made,
//! else a new NodeClaim of the pool with the highest weight. Price plays no part.
//!
//! Invariant: a simulation leaves the free capacity and the topology counts as it found them. Only
//! [`Scheduler::commit`] changes them for good, so no two commands count on the same capacity.
//!
//! | Here | In Karpenter's `provisioning/scheduling` |
//! |---|---|
//! | This file, and `new_nodes` | `scheduler.go` |
//! | `existing` | `existingnode.go` |
//! | `node_claim` | `nodeclaim.go` |
//! | `pools` | `nodeclaimtemplate.go` |
//! | `topology`, `claim_topology` | `topology.go`, `topologygroup.go` |

mod bit_sets;
mod capacity_index;
mod claim_topology;
mod commit;
mod daemons;
mod domain_counts;
mod doubts;
mod existing;
mod launch;
mod limits;
mod near_miss;
mod new_nodes;
mod node_claim;
mod obstacle;
mod pools;
mod requirements;
mod results;
mod seen_types;
mod topology;

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::ops::Range;

use foldhash::HashMap;

use super::{Situation, protection};
use crate::cluster::catalog::OfferingId;
use crate::cluster::{
    CapacityType, Constraint, Node, NodeIndex, PerNode, Pod, Preference, Text, TopologyGroupIndex,
};
use crate::karpenter::Behaviour;
use crate::karpenter::labels::ZONE;
pub(crate) use commit::Undo;
use existing::{ExistingNodeIndex, ExistingNodes};
pub(super) use launch::InstanceTypeOptions;
use limits::Limits;
use node_claim::TypeScope;
pub use obstacle::Obstacle;
use pools::Pools;
pub use results::KeptOut;
pub(crate) use results::{PodError, Results};
use topology::{Certainty, PodBinding, Topology};

/// The state of the cluster after the commands so far, on which further commands are simulated.
pub(crate) struct Scheduler<'a> {
    pub(super) situation: &'a Situation,
    existing: ExistingNodes<'a>,
    topology: Topology<'a>,
    pools: Pools<'a>,
    limits: Limits<'a>,
    /// The pods with required affinity that the commands so far have moved, by the topology group
    /// that they must stay near.
    moved_with_affinity: HashMap<TopologyGroupIndex, Vec<PodBinding<'a>>>,
    /// How many machines the commands so far take from each reservation, by instance type and
    /// offering.
    reserved: HashMap<(Text, OfferingId), u32>,
    /// The pods that are pending or on a leaving node, and that fit on no existing node.
    pub(super) unscheduled: Vec<DisplacedPod<'a>>,
}

/// A pod that needs a node before any command is simulated.
#[derive(Clone, Copy)]
pub(super) struct DisplacedPod<'a> {
    pub(super) pod: &'a Pod,
    /// The leaving node that the pod runs on. It is `None` for a pending pod.
    pub(super) node: Option<&'a Node>,
}

/// What a simulation is for, which decides where pods may go.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Goal {
    /// A consolidation with no prices, for which no new node can be shown to be cheaper.
    Delete,
    /// A consolidation, which gives up at a second new node.
    Consolidate,
    /// Drift and the like, with any number of new nodes. It goes on past a pod that fits nowhere.
    Replace,
    /// The pods need a node in any case, and may wait for one that is starting.
    Provision,
    /// Like `Provision`, but on existing nodes only. Karpenter's provisioner launches what is
    /// missing.
    ReserveCapacity,
}

impl Goal {
    fn is_consolidation(self) -> bool {
        matches!(self, Self::Delete | Self::Consolidate)
    }

    fn may_launch(self) -> bool {
        !matches!(self, Self::Delete | Self::ReserveCapacity)
    }
}

/// One try at scheduling a pod, with some of its preferences relaxed.
#[derive(Clone)]
struct Attempt<'a> {
    pod: &'a Pod,
    /// The indexes of the pod's preferences that still count as requirements. Karpenter relaxes
    /// them from the first on.
    unrelaxed: Range<usize>,
    /// The zone that the pod is assumed to be tied to, by a volume that the input lacks.
    zone: Option<&'a str>,
}

impl<'a> Attempt<'a> {
    fn preferences(&self) -> &'a [Preference] {
        &self.pod.placement.preferences[self.unrelaxed.clone()]
    }
}

/// Why one try has not scheduled a pod.
enum Failure<'a> {
    /// The pod has had one more preference relaxed, and queues again.
    Relaxed,
    /// The pod's affinity or spread may yet be met, once other pods are scheduled.
    Retryable(PodError<'a>),
    /// Nothing that this simulation goes on to do can help the pod.
    Final(PodError<'a>),
}

impl<'a> Scheduler<'a> {
    /// Starts from the snapshot. Pending pods, and the pods of nodes that are leaving or picked,
    /// take their capacity first.
    pub(crate) fn new(situation: &'a Situation, is_picked: impl Fn(&Node) -> bool) -> Self {
        let is_leaving = |node: &Node| node.is_leaving() || is_picked(node);
        Self::with_nodes(situation.cluster.nodes().iter(), situation, is_leaving)
    }

    /// Like [`Self::new`], but pods try the newest nodes first. A node that is no older than a
    /// disruption is most likely its replacement, and so should get its pods.
    pub(crate) fn newest_first(situation: &'a Situation) -> Self {
        let mut nodes = Vec::from_iter(situation.cluster.nodes());
        nodes.retain(|node| node.is_initialized());
        nodes.sort_by_key(|node| Reverse(node.created_at()));
        Self::with_nodes(nodes.into_iter(), situation, Node::is_leaving)
    }

    /// As kube-scheduler sees the snapshot: a leaving node takes no pod, but its own still count there.
    pub(crate) fn as_bound(situation: &'a Situation) -> Self {
        let staying = situation.cluster.nodes().iter().filter(|node| !node.is_leaving());
        Self::with_nodes(staying, situation, |_| false)
    }

    fn with_nodes(
        nodes: impl Iterator<Item = &'a Node>,
        situation: &'a Situation,
        is_leaving: impl Fn(&Node) -> bool,
    ) -> Self {
        let cluster = &situation.cluster;
        let is_leaving: PerNode<_> = cluster.nodes().iter().map(is_leaving).collect();
        let existing = ExistingNodes::new(situation, nodes.filter(|node| !is_leaving[node.index]));

        let pending = cluster.unbound_pods().iter();
        let pending = pending.filter(|pod| pod.is_reschedulable() && !pod.is_gated);
        let mut displaced = Vec::from_iter(pending.map(|pod| DisplacedPod { pod, node: None }));
        for node in cluster.nodes().iter().filter(|node| is_leaving[node.index]) {
            let pods = movable_pods(situation, node);
            displaced.extend(pods.map(|pod| DisplacedPod { pod, node: Some(node) }));
        }
        displaced.sort_by_key(|displaced| displaced.pod.size_order());

        let mut scheduler = Self {
            situation,
            topology: Topology::new(cluster, is_leaving, existing.index_by_node.clone()),
            existing,
            pools: Pools::new(situation),
            limits: Limits::new(situation),
            moved_with_affinity: HashMap::default(),
            reserved: simulated_reservations(situation),
            unscheduled: Vec::new(),
        };
        for pod in displaced {
            scheduler.reserve_capacity(pod);
        }
        scheduler
    }

    /// Gives a displaced pod its capacity on an existing node for good, or lists it as unscheduled.
    ///
    /// A pod whose constraints are not modelled takes capacity all the same, which errs on the side
    /// of keeping nodes.
    fn reserve_capacity(&mut self, displaced: DisplacedPod<'a>) {
        let DisplacedPod { pod, node } = displaced;
        let current = node.map(|node| PodBinding::current(pod, node));
        if let Some(current) = current {
            self.topology.remove(current);
        }
        let certainty = Certainty::Guess { from_node_index: node.map(|node| node.index) };
        let mut results = Results::new(&[], Goal::ReserveCapacity, 0);
        // With this goal, nothing reads `node_index` before the pod's new node overwrites it.
        self.solve(
            vec![PodBinding { pod, node_index: NodeIndex::new(0), certainty }],
            &mut results,
        );
        if let Some(&(_, existing_index)) = results.moves.first() {
            self.existing.reindex(existing_index);
            return;
        }
        // The pod counts where it is now, because its new node may well be in the same zone.
        if let Some(current) = current {
            self.topology.add(current);
        }
        self.unscheduled.push(displaced);
    }

    /// Lets nodes within their `consolidateAfter` take pods, since a cost does not depend on when
    /// that wait ends.
    pub(crate) fn ignore_consolidate_after(&mut self) {
        self.existing.ignore_consolidate_after();
    }

    /// Simulates the removal of these nodes. `tie_choice` says which domain a pod takes where
    /// several tie.
    pub(crate) fn schedule(
        &mut self,
        nodes: &[&'a Node],
        goal: Goal,
        tie_choice: usize,
    ) -> Results<'a> {
        let mut results = Results::new(nodes, goal, tie_choice);
        let bindings = self.mark_for_deletion(nodes);
        let mut moving = bindings.clone();
        if goal == Goal::Replace
            && nodes.iter().any(|node| !self.situation.pod_blockers(node).is_empty())
        {
            moving.retain(|binding| !is_pinned(self.situation, binding.pod));
        }
        self.solve(moving, &mut results);
        if results.pod_errors.is_empty()
            && let Some(pod) = self.pod_that_breaks_affinity(&bindings)
        {
            results.pod_errors.push(PodError::NoExistingNode(pod));
        }
        self.undo_simulation(&results);
        self.unmark_for_deletion(nodes, &bindings);
        results
    }

    /// Simulates scheduling some pods of a node that is leaving, with new nodes where needed.
    pub(crate) fn provision(&mut self, node: &'a Node, pods: &[&'a Pod]) -> Results<'a> {
        let mut results = Results::new(&[], Goal::Provision, 0);
        let bindings = Vec::from_iter(pods.iter().map(|pod| PodBinding::current(pod, node)));
        for &binding in &bindings {
            self.topology.remove(binding);
        }
        self.solve(bindings.clone(), &mut results);
        self.undo_simulation(&results);
        for &binding in &bindings {
            self.topology.add(binding);
        }
        results
    }

    /// Whether a pod's successor can be scheduled only once the pod itself is gone.
    pub(crate) fn keeps_its_successor_out(&mut self, node: &'a Node, pod: &'a Pod) -> bool {
        if self.has_place_for_successor(node, pod) {
            return false;
        }
        let binding = PodBinding::current(pod, node);
        self.topology.remove(binding);
        self.topology.set_leaving(node, true);
        let has_place_then = self.has_place_for_successor(node, pod);
        self.unmark_for_deletion(&[node], &[binding]);
        has_place_then
    }

    /// The replacement may use the node's share of its pool's limits.
    fn has_place_for_successor(&mut self, node: &'a Node, pod: &'a Pod) -> bool {
        let mut results = Results::new(&[node], Goal::Provision, 0);
        self.solve(vec![PodBinding::current(pod, node)], &mut results);
        self.undo_simulation(&results);
        // A domain that is not sure to be free counts only if the pools may have one that is unseen.
        let mut keys = pod.placement.anti_affinity.iter().map(|term| &term.topology_key);
        results.pod_errors.is_empty()
            && (results.pod_with_unsure_domain.is_none()
                || keys.any(|key| self.pools.may_have_unseen_value(key)))
    }

    /// Marks nodes as leaving, and takes the pods that must move out of the topology counts: the
    /// nodes' own, and those that earlier commands have sent there. It returns them, largest first.
    fn mark_for_deletion(&mut self, nodes: &[&'a Node]) -> Vec<PodBinding<'a>> {
        let mut bindings = Vec::new();
        for node in nodes {
            let first = bindings.len();
            bindings.extend(pods_by_size(node).map(|pod| PodBinding::current(pod, node)));
            if let Some(existing) = self.existing.get(node) {
                bindings.extend(&existing.incoming);
            }
            for &binding in &bindings[first..] {
                self.topology.remove(binding);
            }
            self.topology.set_leaving(node, true);
        }
        bindings.sort_by_cached_key(|binding| binding.pod.size_order());
        bindings
    }

    fn unmark_for_deletion(&mut self, nodes: &[&'a Node], bindings: &[PodBinding<'a>]) {
        // The nodes come first, because a pod's counts depend on whether its node is leaving.
        for node in nodes {
            self.topology.set_leaving(node, false);
        }
        for &binding in bindings {
            self.topology.add(binding);
        }
    }

    /// Takes the pods that [`Self::solve`] has scheduled off their nodes again.
    fn undo_simulation(&mut self, results: &Results<'a>) {
        for &(binding, existing_index) in results.moves.iter().rev() {
            self.existing.remove_last_pod(existing_index);
            self.topology.remove(binding);
        }
        for claim in &results.claims {
            self.topology.revert(&claim.count_changes);
        }
    }

    /// Karpenter's `Solve`: schedules pods from a queue, to which a pod that fails may return.
    ///
    /// It ends because a pod queues again only with one preference fewer, or while some pod in the
    /// queue has not failed since the last progress.
    fn solve(&mut self, pods: Vec<PodBinding<'a>>, results: &mut Results<'a>) {
        let mut queue = VecDeque::from_iter(pods.into_iter().map(|binding| (binding, 0)));
        let mut failures_in_a_row = 0;
        while let Some((binding, relaxed_count)) = queue.pop_front() {
            match self.try_schedule(binding, relaxed_count, results) {
                Ok(()) => failures_in_a_row = 0,
                Err(Failure::Relaxed) => {
                    failures_in_a_row = 0;
                    queue.push_back((binding, relaxed_count + 1));
                }
                Err(Failure::Retryable(_)) if failures_in_a_row < queue.len() => {
                    failures_in_a_row += 1;
                    queue.push_back((binding, relaxed_count));
                }
                Err(Failure::Retryable(error) | Failure::Final(error)) => {
                    results.pod_errors.push(error);
                    // One pod that fails rules a consolidation out, so the rest need no try.
                    if results.goal.is_consolidation() {
                        return;
                    }
                }
            }
        }
    }

    /// Karpenter's `trySchedule`. A preference is relaxed only if neither an existing node nor a
    /// new one meets it, so a preference alone can cause a launch.
    fn try_schedule(
        &mut self,
        binding: PodBinding<'a>,
        relaxed_count: usize,
        results: &mut Results<'a>,
    ) -> Result<(), Failure<'a>> {
        let (pod, goal) = (binding.pod, results.goal);
        let depends_on_others =
            !pod.placement.affinity.is_empty() || !pod.placement.spread.is_empty();
        let mut attempt = Attempt {
            pod,
            unrelaxed: relaxed_count..self.preferences(pod).len(),
            zone: self.assumed_zone(binding, goal),
        };
        let mut obstacles = Vec::new();
        loop {
            let existing = self.existing.find(&mut self.topology, &self.pools, &attempt, goal);
            if let Some(existing_index) = existing {
                return self.add_to_existing_node(binding, existing_index, results);
            }
            let is_fully_relaxed = attempt.unrelaxed.is_empty();
            // A goal that launches nothing looks for a new node only to learn whether Karpenter
            // would launch one, or would relax the pod or try it again. Neither is left here.
            if is_fully_relaxed && !goal.may_launch() && !depends_on_others {
                return Err(Failure::Final(PodError::NoExistingNode(pod)));
            }
            // An unseen type puts a replacement in doubt, so a replacement takes one only if no
            // known type will do with every preference relaxed.
            let tries_unseen = is_fully_relaxed || !matches!(goal, Goal::Replace | Goal::Provision);
            let mut found = self.find_new_node(&attempt, TypeScope::Known, results, &mut obstacles);
            if found.is_none() && tries_unseen {
                found = self.find_new_node(&attempt, TypeScope::Unseen, results, &mut obstacles);
            }
            if let Some(found) = found {
                if !goal.may_launch() {
                    return Err(Failure::Final(self.why_launched(&attempt, goal)));
                }
                if goal == Goal::Consolidate && found.is_new() && !results.claims.is_empty() {
                    return Err(Failure::Final(self.why_second_node(&attempt, results)));
                }
                self.add_to_new_node(binding, found, results);
                return Ok(());
            }

            if !is_fully_relaxed {
                if !self.situation.karpenter.does(Behaviour::RelaxesAtOnce) {
                    return Err(Failure::Relaxed);
                }
                attempt.unrelaxed.start += 1;
            } else if attempt.zone.is_some() {
                // The zone was only assumed, so it may raise a doubt but must not fail the pod.
                results.pod_outside_assumed_zone.get_or_insert(pod);
                attempt.zone = None;
            } else if depends_on_others {
                return Err(Failure::Retryable(PodError::Stranded(pod, obstacles)));
            } else {
                return Err(Failure::Final(PodError::Stranded(pod, obstacles)));
            }
            obstacles.clear();
        }
    }

    fn add_to_existing_node(
        &mut self,
        binding: PodBinding<'a>,
        existing_index: ExistingNodeIndex,
        results: &mut Results<'a>,
    ) -> Result<(), Failure<'a>> {
        let node = self.existing.nodes[existing_index].node;
        // Karpenter schedules onto a node that is starting, and then rejects the consolidation.
        if !node.is_initialized() && results.goal.is_consolidation() {
            return Err(Failure::Final(PodError::KeptOut(
                binding.pod,
                node,
                KeptOut::Uninitialized,
            )));
        }
        let moved = PodBinding { node_index: node.index, ..binding };
        self.existing.add_pod(existing_index, moved);
        self.topology.add(moved);
        results.moves.push((moved, existing_index));
        Ok(())
    }

    /// Tells why Karpenter would launch a node for a pod: for a preference without which an
    /// existing node would do, or else for want of capacity.
    fn why_launched(&mut self, attempt: &Attempt<'a>, goal: Goal) -> PodError<'a> {
        let pod = attempt.pod;
        for preference_index in attempt.unrelaxed.clone() {
            let unrelaxed = preference_index + 1..attempt.unrelaxed.end;
            let relaxed = Attempt { unrelaxed, ..*attempt };
            if self.existing.find(&mut self.topology, &self.pools, &relaxed, goal).is_some() {
                return PodError::Prefers(pod, &pod.placement.preferences[preference_index]);
            }
        }
        PodError::NoExistingNode(pod)
    }

    /// Returns those of a pod's preferences that this Karpenter tries to meet.
    fn preferences(&self, pod: &'a Pod) -> &'a [Preference] {
        let all = &pod.placement.preferences;
        let is_tried = |preference: &&Preference| {
            self.situation.karpenter.respects_preferences()
                || matches!(preference, Preference::RequiredTerm(_))
        };
        &all[..all.iter().take_while(is_tried).count()]
    }

    /// Returns a hard constraint of the pod that the simulation does not model.
    fn unchecked_constraint(&self, pod: &Pod) -> Option<Constraint> {
        let lacks_volume = self.situation.cluster.volumes().of(pod).any(|volume| volume.is_none());
        match pod.placement.unchecked {
            None if lacks_volume => Some(Constraint::VolumeClaim),
            unchecked => unchecked,
        }
    }

    /// Returns the pod's current zone if the input lacks one of its volumes. Such a volume can at
    /// least be reached from there.
    fn assumed_zone(&self, binding: PodBinding<'a>, goal: Goal) -> Option<&'a str> {
        if !matches!(goal, Goal::Replace | Goal::Provision)
            || self.unchecked_constraint(binding.pod) != Some(Constraint::VolumeClaim)
        {
            return None;
        }
        self.situation.cluster.nodes()[binding.node_index].label(ZONE)
    }

    /// Returns the first of a node's pods that has a hard constraint which is not modelled.
    pub(crate) fn unchecked_pod(&self, node: &'a Node) -> Option<(&'a Pod, Constraint)> {
        if !node.load.may_be_unchecked {
            return None;
        }
        node.reschedulable_pods().find_map(|pod| Some((pod, self.unchecked_constraint(pod)?)))
    }

    /// Whether earlier commands move pods onto this node.
    pub(crate) fn has_incoming(&self, node: &Node) -> bool {
        self.existing.get(node).is_some_and(|existing| !existing.incoming.is_empty())
    }

    /// Finds, with no simulation, a pod of this node for which the other nodes lack the capacity.
    pub(crate) fn capacity_shortfall(&mut self, node: &'a Node) -> Option<PodError<'a>> {
        self.existing.capacity_shortfall(node)
    }
}

/// Counts the reserved machines that `mortise simulate` has launched. The catalog still lists them
/// as free.
fn simulated_reservations(situation: &Situation) -> HashMap<(Text, OfferingId), u32> {
    let mut taken = HashMap::default();
    for node in situation.cluster.nodes().iter().filter(|node| node.replaces.is_some()) {
        if let Some((instance_type, offering)) = situation.offering_of(node)
            && offering.capacity_type() == CapacityType::Reserved
        {
            *taken.entry((instance_type, offering)).or_default() += 1;
        }
    }
    taken
}

fn is_pinned(situation: &Situation, pod: &Pod) -> bool {
    protection::is_pinned(&situation.cluster, &situation.karpenter, pod, situation.now)
}

/// Returns a node's reschedulable pods, the largest first.
pub(super) fn pods_by_size(node: &Node) -> impl Iterator<Item = &Pod> {
    node.load.reschedulable.iter().map(|(_, pod_index)| &node.pods[*pod_index])
}

/// Returns the pods of a node that Karpenter schedules elsewhere, the largest first. It leaves out
/// those that may never be evicted.
pub(super) fn movable_pods<'a>(
    situation: &'a Situation,
    node: &'a Node,
) -> impl Iterator<Item = &'a Pod> {
    pods_by_size(node).filter(move |pod| is_movable(situation, node, pod))
}

fn is_movable(situation: &Situation, node: &Node, pod: &Pod) -> bool {
    situation.pod_blockers(node).is_empty() || !is_pinned(situation, pod)
}
