//! The nodes that exist, and the capacity that they have left: Karpenter's `ExistingNode`.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::collections::BTreeSet;

use index_vec::IndexVec;

use super::bit_sets::{ExistingNodeSet, PredicateCache};
use super::capacity_index::CapacityIndex;
use super::daemons::Daemon;
use super::pools::Pools;
use super::topology::{Certainty, PodBinding, Topology};
use super::{Attempt, Goal, KeptOut, PodError};
use crate::cluster::{Cluster, Node, PerNode, Pod, Resources, Taint};
use crate::karpenter::Behaviour;
use crate::karpenter::labels::ZONE;
use crate::rules::Situation;

index_vec::define_index_type! {
    /// An index into [`ExistingNodes::nodes`]. It differs from `Node::index`, because those are in
    /// the order in which pods try them, and lack the nodes that can take no pod.
    pub(super) struct ExistingNodeIndex = usize;
}

pub(super) struct ExistingNodes<'a> {
    cluster: &'a Cluster,
    /// The nodes in the order in which Karpenter tries them, which has the initialized ones first.
    pub(super) nodes: IndexVec<ExistingNodeIndex, ExistingNode<'a>>,
    /// For each node of the cluster, its index in `nodes` if it can take pods.
    pub(super) index_by_node: PerNode<Option<ExistingNodeIndex>>,
    capacity: CapacityIndex,
    /// For each distinct set of tolerations, node selector and node affinity, which nodes admit it.
    admissions: Vec<PredicateCache>,
    /// The nodes onto which a consolidation moves no pod, because of their `consolidateAfter`.
    within_consolidate_after: ExistingNodeSet,
    uninitialized: ExistingNodeSet,
    /// The nodes with an incoming pod that may as well end up on a new node.
    pub(super) with_guessed_pods: BTreeSet<ExistingNodeIndex>,
}

/// A node that can take pods.
#[derive(Clone)]
pub(super) struct ExistingNode<'a> {
    pub(super) node: &'a Node,
    /// What is left after the node's own pods and its incoming ones.
    pub(super) free: Cow<'a, Resources>,
    /// The node's taints, without those that it has only while it starts.
    taints: &'a [Taint],
    /// The pods that the plan has moved here, and that would have to move again if this node went.
    pub(super) incoming: Vec<PodBinding<'a>>,
    /// What is kept free for daemons that have not arrived. Most nodes are never asked for it.
    daemon_overhead: OnceCell<Resources>,
}

impl<'a> ExistingNode<'a> {
    /// Returns `None` for a node that takes no pod. Karpenter puts nothing on a node that is short
    /// of any resource.
    fn new(node: &'a Node) -> Option<Self> {
        let (free, taints) = match &node.claim {
            // A Node that is starting may not report all its resources yet, so its NodeClaim's
            // count.
            Some(claim) if !node.is_initialized() => {
                let mut free = claim.machine.allocatable.clone();
                if let Some(machine) = node.node_machine() {
                    free.raise_to(&machine.allocatable);
                }
                free.subtract(&node.load.requested);
                if free.is_overdrawn() || node.has_outlived_its_node() {
                    return None;
                }
                (Cow::Owned(free), &claim.taints[..])
            }
            _ => (Cow::Borrowed(node.free()?), node.taints()),
        };
        Some(Self { node, free, taints, incoming: Vec::new(), daemon_overhead: OnceCell::new() })
    }

    /// Whether the node's taints and labels suit the pod and its volumes.
    pub(super) fn admits(&self, cluster: &Cluster, pod: &Pod) -> bool {
        self.is_selected_by(pod) && self.reaches_volumes(cluster, pod)
    }

    fn is_selected_by(&self, pod: &Pod) -> bool {
        pod.placement.admits(self.node.name(), &self.node.labels, self.taints)
    }

    fn reaches_volumes(&self, cluster: &Cluster, pod: &Pod) -> bool {
        cluster.volumes().of(pod).flatten().all(|volume| volume.reaches(&self.node.labels))
    }

    fn has_ports_for(&self, pod: &Pod) -> bool {
        pod.placement.host_ports.iter().all(|wanted| {
            let own = self.node.pods().iter().filter(|other| !other.is_finished);
            let others = own.chain(self.incoming.iter().map(|binding| binding.pod));
            let mut taken = others.flat_map(|other| &other.placement.host_ports);
            !taken.any(|port| port.clashes_with(wanted))
        })
    }

    fn fits_beside_daemons(&self, cluster: &Cluster, pools: &Pools<'_>, pod: &Pod) -> bool {
        if cluster.daemon_sets().is_empty() {
            return true;
        }
        let overhead = || Daemon::remaining_overhead(pools.daemons(), self.node, self.taints);
        let mut needed = self.daemon_overhead.get_or_init(overhead).clone();
        needed.add(&pod.requests);
        self.free.covers(&needed)
    }

    /// Returns what would be free if every pod that is only guessed to come went elsewhere.
    fn free_without_guesses(&self) -> Resources {
        let mut free = Resources::clone(&self.free);
        for guess in self.incoming.iter().filter(|binding| binding.certainty != Certainty::Sure) {
            free.add(&guess.pod.requests);
        }
        free
    }
}

impl<'a> ExistingNodes<'a> {
    pub(super) fn new(situation: &'a Situation, nodes: impl Iterator<Item = &'a Node>) -> Self {
        let cluster = &situation.cluster;
        let mut nodes: IndexVec<ExistingNodeIndex, _> =
            nodes.filter_map(ExistingNode::new).collect();
        nodes.sort_by_key(|existing| !existing.node.is_initialized());
        let mut index_by_node = cluster.per_node(None);
        for (existing_index, existing) in nodes.iter_enumerated() {
            index_by_node[existing.node.index] = Some(existing_index);
        }
        let spares_new_nodes = situation.karpenter.does(Behaviour::NoRoomWithinConsolidateAfter);
        let is_within_consolidate_after = |existing: &ExistingNode<'_>| {
            spares_new_nodes
                && existing.node.is_initialized()
                && situation.waiting_time(existing.node).is_some()
        };
        let is_uninitialized = |existing: &ExistingNode<'_>| !existing.node.is_initialized();
        Self {
            cluster,
            index_by_node,
            capacity: CapacityIndex::new(nodes.iter().map(|existing| &*existing.free)),
            admissions: vec![PredicateCache::default(); cluster.topology_groups().admissions],
            within_consolidate_after: ExistingNodeSet::matching(
                &nodes.raw,
                is_within_consolidate_after,
            ),
            uninitialized: ExistingNodeSet::matching(&nodes.raw, is_uninitialized),
            with_guessed_pods: BTreeSet::new(),
            nodes,
        }
    }

    pub(super) fn get(&self, node: &Node) -> Option<&ExistingNode<'a>> {
        Some(&self.nodes[self.index_by_node[node.index]?])
    }

    /// From now on, no node is left out for its `consolidateAfter`.
    pub(super) fn ignore_consolidate_after(&mut self) {
        self.within_consolidate_after = ExistingNodeSet::default();
    }

    fn admission_index(&self, pod: &Pod) -> usize {
        self.cluster.topology_groups().rules_of(pod.pod_group).admission
    }

    /// Finds the first node that takes a pod, as Karpenter's `ExistingNode.CanAdd` decides that.
    /// The pod must be out of the topology counts.
    pub(super) fn find(
        &mut self,
        topology: &mut Topology<'a>,
        pools: &Pools<'a>,
        attempt: &Attempt<'a>,
        goal: Goal,
    ) -> Option<ExistingNodeIndex> {
        let (pod, preferences) = (attempt.pod, attempt.preferences());
        let levels = self.capacity.levels_for(&pod.requests);
        let admission_index = self.admission_index(pod);
        let admissions = &mut self.admissions[admission_index];
        admissions.resize(self.nodes.len());
        let occupied = topology.occupied_nodes(attempt);
        let excluded: &[_] = match goal {
            Goal::Delete | Goal::Consolidate => &[&occupied, &self.within_consolidate_after],
            Goal::Replace => &[&occupied, &self.uninitialized],
            Goal::Provision | Goal::ReserveCapacity => &[&occupied],
        };
        let nodes = &self.nodes;
        let candidates = self.capacity.candidates(levels, admissions, excluded);
        let mut fitting =
            candidates.filter(|index| nodes[*index].free.covers(&pod.requests)).peekable();
        // The topology's requirements are costly, so they wait until some node has the capacity.
        fitting.peek()?;
        let requirements = topology.requirements(attempt, pools);
        fitting.find(|&existing_index| {
            let existing @ ExistingNode { node, .. } = &nodes[existing_index];
            let mut terms = pod.placement.node_terms(preferences);
            admissions.get_or_test(existing_index.index(), || existing.is_selected_by(pod))
                && !topology.is_leaving(node)
                && topology.are_met(&requirements, node.index)
                && existing.reaches_volumes(self.cluster, pod)
                && (preferences.is_empty()
                    || terms.all(|term| term.matches(node.name(), &node.labels)))
                && attempt.zone.is_none_or(|zone| node.label(ZONE) == Some(zone))
                && existing.has_ports_for(pod)
                && existing.fits_beside_daemons(self.cluster, pools, pod)
        })
    }

    /// Finds a node that has the capacity for a pod and admits it, and tells what keeps the pod off
    /// it.
    pub(super) fn kept_out(&mut self, pod: &Pod, leaving: &[&Node]) -> Option<(&'a Node, KeptOut)> {
        let levels = self.capacity.levels_for(&pod.requests);
        let admissions = &self.admissions[self.admission_index(pod)];
        let existing_index = self.capacity.candidates(levels, admissions, &[]).find(|index| {
            let existing = &self.nodes[*index];
            existing.free.covers(&pod.requests)
                && leaving.iter().all(|node| node.index != existing.node.index)
                && existing.admits(self.cluster, pod)
        })?;
        let existing = &self.nodes[existing_index];
        let rules = &self.cluster.topology_groups().rules_of(pod.pod_group).rules;
        let why = if self.within_consolidate_after.contains(existing_index) {
            KeptOut::ConsolidateAfter
        } else if self.uninitialized.contains(existing_index) {
            KeptOut::Uninitialized
        } else if !existing.has_ports_for(pod) {
            KeptOut::HostPort
        } else if !rules.is_empty() {
            KeptOut::Topology
        } else {
            return None;
        };
        Some((existing.node, why))
    }

    /// Finds, without moving a pod, one for which the other nodes lack the capacity. Most nodes
    /// fail so: at their largest pod, or at the first that is one too many of its size.
    ///
    /// Invariant: it reports only what a simulation would fail on too. Commands never add free
    /// capacity, so such a node keeps failing for the rest of the plan.
    pub(super) fn capacity_shortfall(&mut self, node: &'a Node) -> Option<PodError<'a>> {
        let (by_size, largest) = (&node.load.reschedulable, &node.load.largest);
        let own_index = self.index_by_node[node.index];
        let &(_, first_pod_index) = by_size.first()?;
        let levels = self.capacity.levels_for(largest);
        let fits = |index| Some(index) != own_index && self.nodes[index].free.covers(largest);
        if !self.capacity.candidates(levels, &PredicateCache::default(), &[]).any(fits) {
            return Some(PodError::NoExistingNode(&node.pods[first_pod_index]));
        }
        // Each larger pod uses up at least one of the slots that there are for a smaller one.
        let mut larger_pods = 0;
        for same_cpu in by_size.chunk_by(|(a, _), (b, _)| a == b) {
            let (cpu, _) = same_cpu[0];
            let Ok(slots) = usize::try_from(self.capacity.most_pods(cpu, own_index)) else {
                continue;
            };
            if let Some(&(_, pod_index)) = same_cpu.get(slots.saturating_sub(larger_pods)) {
                return Some(PodError::OneTooMany(&node.pods[pod_index]));
            }
            larger_pods += same_cpu.len();
        }
        None
    }

    /// Whether the nodes other than `from` could take `count` pods like this one at best: with no
    /// regard to topology, and with every guessed pod gone elsewhere.
    pub(super) fn may_take(&mut self, pod: &Pod, count: usize, from: &Node) -> bool {
        let levels = self.capacity.levels_for(&pod.requests);
        let admissions = &self.admissions[self.admission_index(pod)];
        // The index counts guessed pods, so it may lack a node that would do without them.
        let candidates = self.capacity.candidates(levels, admissions, &[]);
        let without_guesses = candidates.filter(|index| !self.with_guessed_pods.contains(index));
        let mut slots = 0;
        for existing_index in without_guesses.chain(self.with_guessed_pods.iter().copied()) {
            let existing = &self.nodes[existing_index];
            if existing.node.index == from.index || !existing.admits(self.cluster, pod) {
                continue;
            }
            let mut free = existing.free_without_guesses();
            while slots < count && free.covers(&pod.requests) {
                free.subtract(&pod.requests);
                slots += 1;
            }
            if slots == count {
                break;
            }
        }
        slots == count
    }

    /// Puts a pod on a node. Follow it with [`Self::remove_last_pod`] to undo that, or with
    /// [`Self::reindex`] to keep it.
    pub(super) fn add_pod(&mut self, existing_index: ExistingNodeIndex, binding: PodBinding<'a>) {
        let existing = &mut self.nodes[existing_index];
        existing.free.to_mut().subtract(&binding.pod.requests);
        existing.incoming.push(binding);
    }

    pub(super) fn remove_last_pod(&mut self, existing_index: ExistingNodeIndex) {
        let existing = &mut self.nodes[existing_index];
        if let Some(binding) = existing.incoming.pop() {
            existing.free.to_mut().add(&binding.pod.requests);
        }
    }

    /// Brings the indexes up to date with a node, after a change that outlasts a simulation.
    pub(super) fn reindex(&mut self, existing_index: ExistingNodeIndex) {
        let existing = &self.nodes[existing_index];
        self.capacity.set_free(existing_index, &existing.free);
        if existing.incoming.iter().any(|binding| binding.certainty != Certainty::Sure) {
            self.with_guessed_pods.insert(existing_index);
        } else {
            self.with_guessed_pods.remove(&existing_index);
        }
    }

    /// Takes a node that a command removes out of all later searches.
    pub(super) fn close(&mut self, existing_index: ExistingNodeIndex) {
        self.nodes[existing_index].incoming.clear();
        self.with_guessed_pods.remove(&existing_index);
        self.capacity.close(existing_index);
    }
}
