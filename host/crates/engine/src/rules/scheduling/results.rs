//! What a simulation finds: Karpenter's `scheduling.Results`.

use index_vec::IndexVec;

use super::claim_topology::TieBreak;
use super::existing::ExistingNodeIndex;
use super::node_claim::{NodeClaim, NodeClaimIndex};
use super::topology::PodBinding;
use super::{Goal, Obstacle, Scheduler};
use crate::cluster::{Constraint, Node, Pod, PoolIndex, Preference, Reason, Resources};
use crate::rules::{Command, Destination, Launch, Move};

/// Where one simulation has put each pod.
pub(crate) struct Results<'a> {
    /// The nodes whose removal was simulated.
    pub(crate) nodes: Vec<&'a Node>,
    pub(super) goal: Goal,
    /// The pods that go to existing nodes, in the order in which they were scheduled.
    pub(super) moves: Vec<(PodBinding<'a>, ExistingNodeIndex)>,
    /// The new nodes, with their pods.
    pub(super) claims: IndexVec<NodeClaimIndex, NodeClaim<'a>>,
    /// The pods that were not scheduled. A consolidation stops at the first.
    pub(crate) pod_errors: Vec<PodError<'a>>,
    pub(super) tie_break: TieBreak,
    /// The first pod that had to leave the zone of a volume that the input does not locate.
    pub(super) pod_outside_assumed_zone: Option<&'a Pod>,
    /// The first pod whose affinity or spread a new node meets only if unknown things fall out
    /// well.
    pub(super) pod_with_unsure_domain: Option<&'a Pod>,
}

/// A pod that was not scheduled, and why.
#[derive(Clone)]
pub(crate) enum PodError<'a> {
    /// No existing node takes the pod.
    NoExistingNode(&'a Pod),
    /// The other nodes have the capacity for fewer pods of this size than its node has.
    OneTooMany(&'a Pod),
    /// This node has the capacity for the pod, and may not take it.
    KeptOut(&'a Pod, &'a Node, KeptOut),
    /// The pod has this hard constraint, which the simulation does not model.
    Unchecked(&'a Pod, Constraint),
    /// Karpenter would rather launch a node than give up this soft constraint.
    Prefers(&'a Pod, &'a Preference),
    /// The pod cannot share the one new node, for this obstacle or else for this preference.
    SecondNode(&'a Pod, Option<Obstacle>, Option<&'a Preference>),
    /// No new node takes the pod either. These are the obstacles of the pools whose templates suit
    /// it.
    Stranded(&'a Pod, Vec<(PoolIndex, Obstacle)>),
}

/// What keeps a pod off a node that has the capacity for it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum KeptOut {
    /// The node is within its `consolidateAfter`.
    ConsolidateAfter,
    /// The node is still starting.
    Uninitialized,
    /// One of the pod's node ports is taken there.
    HostPort,
    /// The pod's affinity or spread, or another pod's anti-affinity.
    Topology,
}

impl<'a> PodError<'a> {
    pub(crate) fn pod(&self) -> &'a Pod {
        let (Self::NoExistingNode(pod)
        | Self::OneTooMany(pod)
        | Self::KeptOut(pod, ..)
        | Self::Unchecked(pod, _)
        | Self::Prefers(pod, _)
        | Self::SecondNode(pod, ..)
        | Self::Stranded(pod, _)) = self;
        pod
    }
}

impl<'a> Results<'a> {
    pub(super) fn new(nodes: &[&'a Node], goal: Goal, tie_choice: usize) -> Self {
        Self {
            nodes: nodes.into(),
            goal,
            moves: Vec::new(),
            claims: IndexVec::new(),
            pod_errors: Vec::new(),
            tie_break: TieBreak { choice: tie_choice, widest: 1 },
            pod_outside_assumed_zone: None,
            pod_with_unsure_domain: None,
        }
    }

    pub(in crate::rules) fn first_pod_on(&self, claim_index: NodeClaimIndex) -> Option<&'a Pod> {
        Some(self.claims[claim_index].pods.first()?.pod)
    }

    /// Returns the pods that go to existing nodes, in the order of a command's moves.
    pub(crate) fn moved_pods(&self) -> impl Iterator<Item = &'a Pod> {
        self.moves.iter().map(|(binding, _)| binding.pod)
    }

    /// Returns the index of the pool of the first new node.
    pub(crate) fn first_pool(&self) -> Option<PoolIndex> {
        Some(self.claims.first()?.pool)
    }

    /// Finds a pod for which only a type that the catalog lacks might do.
    pub(crate) fn pod_on_unseen_type(&self) -> Option<&'a Pod> {
        Some(self.claims.iter().find(|claim| claim.requirements.is_unseen)?.pods.first()?.pod)
    }

    /// Returns how many ways there were to break the widest tie between domains.
    pub(crate) fn tie_choices(&self) -> usize {
        self.tie_break.widest
    }

    /// Finds the first pod whose affinity or spread has narrowed a new node.
    pub(crate) fn narrowing_pod(&self) -> Option<&'a Pod> {
        self.claims.iter().find_map(|claim| claim.requirements.narrowed_by)
    }

    /// Sums the requests of the pods on the new nodes.
    pub(crate) fn new_node_requests(&self) -> Resources {
        let mut total = Resources::default();
        for claim in &self.claims {
            total.add(&claim.requirements.requests);
        }
        total
    }
}

impl<'a> Scheduler<'a> {
    /// Makes the command for a simulation. `launches` has one for each NodeClaim of the results.
    pub(crate) fn command(
        &self,
        reason: Reason,
        results: &Results<'a>,
        launches: Vec<Launch>,
    ) -> Command {
        let mut moves = Vec::with_capacity(results.moves.len());
        for (PodBinding { pod, .. }, existing_index) in &results.moves {
            let node = self.existing.nodes[*existing_index].node;
            moves.push(Move::of(pod, Destination::Node(node.name.clone())));
        }
        for (index, claim) in results.claims.iter().enumerate() {
            moves.extend(
                claim.pods.iter().map(|binding| Move::of(binding.pod, Destination::Launch(index))),
            );
        }
        let price = self.situation.price_of_all(&results.nodes);
        Command { launches, moves, ..Command::deleting(reason, &results.nodes, price) }
    }

    /// Returns each pod that has to move, with the node that it is now bound to. A later command
    /// may have moved it on from where its own command put it.
    pub(crate) fn incoming(&self) -> impl Iterator<Item = (&'a Pod, &'a Node)> {
        let nodes = self.existing.nodes.iter();
        nodes.flat_map(|existing| {
            existing.incoming.iter().map(|binding| (binding.pod, existing.node))
        })
    }

    /// Tells want of capacity apart from whatever else keeps a pod off the other nodes.
    pub(crate) fn refine_pod_error(
        &mut self,
        error: PodError<'a>,
        leaving: &[&Node],
    ) -> PodError<'a> {
        let (PodError::NoExistingNode(pod) | PodError::Stranded(pod, _)) = error else {
            return error;
        };
        match self.existing.kept_out(pod, leaving) {
            Some((node, why)) => PodError::KeptOut(pod, node, why),
            None => PodError::NoExistingNode(pod),
        }
    }

    /// Whether some node that stays admits a pod, and has the capacity if every guessed pod goes
    /// elsewhere.
    pub(crate) fn may_fit_elsewhere(&mut self, pod: &Pod, from: &Node) -> bool {
        self.existing.may_take(pod, 1, from)
    }

    /// Whether a node that is still starting would take one of these pods.
    pub(crate) fn would_take_one(
        &self,
        node: &Node,
        mut pods: impl Iterator<Item = &'a Pod>,
    ) -> bool {
        let Some(existing) = self.existing.get(node) else { return false };
        pods.any(|pod| {
            existing.free.covers(&pod.requests) && existing.admits(&self.situation.cluster, pod)
        })
    }
}
