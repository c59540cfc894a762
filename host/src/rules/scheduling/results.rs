//! What a simulation finds, and what is not sure about it.

use super::claim::Claim;
use super::domains::TieBreak;
use super::limits::{Headroom, size_of};
use super::topology::Resident;
use super::{Goal, Obstacle, Scheduler};
use crate::cluster::{Constraint, Effect, Node, Pod, Preference, Reason};
use crate::karpenter::labels::ZONE;
use crate::rules::{Command, Destination, Doubt, Launch, Move};

pub(crate) struct Results<'a> {
    /// The nodes that were simulated away.
    pub(crate) nodes: Vec<&'a Node>,
    pub(super) goal: Goal,
    /// Each pod that goes to an existing node, with the place of that host.
    pub(super) moves: Vec<(Resident<'a>, usize)>,
    pub(super) claims: Vec<Claim<'a>>,
    /// The pods that have found no place. A consolidation stops at the first.
    pub(crate) misfits: Vec<Misfit<'a>>,
    pub(super) tie_break: TieBreak,
    /// A pod had to leave the zone of a volume that the input does not locate.
    pub(super) has_moved_a_volume: Option<&'a Pod>,
    /// A new node meets this pod's affinity or spread only if things that are not known fall out well.
    pub(super) has_unsure_domain: Option<&'a Pod>,
}

/// A pod that finds no place.
#[derive(Clone)]
pub(crate) enum Misfit<'a> {
    /// No existing node takes it.
    NoRoom(&'a Pod),
    /// There is room for fewer pods of its size than the node has.
    OneTooMany(&'a Pod),
    /// This node has room for it, and may not take it.
    KeptOut(&'a Pod, &'a Node, KeptOut),
    Unchecked(&'a Pod, Constraint),
    /// Karpenter would rather launch a node than give up this soft constraint.
    Prefers(&'a Pod, &'a Preference),
    /// It cannot share the one new node, for this cause or else for this preference.
    SecondNode(&'a Pod, Option<Obstacle>, Option<&'a Preference>),
    /// No new node takes it either. These are the obstacles of the pools whose own terms suit it.
    Stranded(&'a Pod, Vec<(usize, Obstacle)>),
}

/// What keeps a pod off a node that has room for it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum KeptOut {
    /// The node is within its `consolidateAfter`.
    ConsolidateAfter,
    /// The node is still starting.
    Uninitialized,
    /// One of the pod's host ports is taken there.
    HostPort,
    /// The pod's affinity or spread, or another pod's anti-affinity.
    Topology,
}

impl<'a> Misfit<'a> {
    pub(crate) fn pod(&self) -> &'a Pod {
        let (Self::NoRoom(pod)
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
            claims: Vec::new(),
            misfits: Vec::new(),
            tie_break: TieBreak { choice: tie_choice, widest: 1 },
            has_moved_a_volume: None,
            has_unsure_domain: None,
        }
    }

    pub(in crate::rules) fn first_pod_on(&self, claim: usize) -> Option<&'a Pod> {
        Some(self.claims[claim].pods.first()?.pod)
    }

    /// Those that go to existing nodes, in the order of a command's moves.
    pub(crate) fn moved_pods(&self) -> impl Iterator<Item = &'a Pod> {
        self.moves.iter().map(|(resident, _)| resident.pod)
    }

    /// The pool of its first new node.
    pub(crate) fn first_pool(&self) -> Option<usize> {
        Some(self.claims.first()?.pool)
    }

    /// A pod for which only a type that the catalog lacks might do.
    pub(crate) fn pod_on_unseen_type(&self) -> Option<&'a Pod> {
        Some(self.claims.iter().find(|claim| claim.terms.is_unseen)?.pods.first()?.pod)
    }

    /// How many ways there were to break the widest tie between domains.
    pub(crate) fn tie_choices(&self) -> usize {
        self.tie_break.widest
    }

    /// The first pod whose affinity or spread has narrowed a new node.
    pub(crate) fn narrowing_pod(&self) -> Option<&'a Pod> {
        self.claims.iter().find_map(|claim| claim.terms.narrowed_by)
    }

    /// What the pods on its new nodes request together.
    pub(crate) fn overflow(&self) -> crate::cluster::Resources {
        let mut total = crate::cluster::Resources::default();
        self.claims.iter().for_each(|claim| total.add(&claim.terms.requests));
        total
    }
}

impl<'a> Scheduler<'a> {
    /// `launches` has one for each new node of the results.
    pub(crate) fn command(
        &self,
        reason: Reason,
        results: &Results<'a>,
        launches: Vec<Launch>,
    ) -> Command {
        let mut moves = Vec::with_capacity(results.moves.len());
        for (Resident { pod, .. }, place) in &results.moves {
            let host = self.existing.hosts[*place].node;
            moves.push(Move::of(pod, Destination::Node(host.name.clone())));
        }
        for (index, claim) in results.claims.iter().enumerate() {
            moves.extend(
                claim.pods.iter().map(|each| Move::of(each.pod, Destination::Launch(index))),
            );
        }
        let price = self.situation.price_of_all(&results.nodes);
        Command { launches, moves, ..Command::deleting(reason, &results.nodes, price) }
    }

    /// Where each pod that has to move has its room now. It may have moved on since its node's turn.
    pub(crate) fn incoming(&self) -> impl Iterator<Item = (&'a Pod, &'a Node)> {
        let hosts = self.existing.hosts.iter();
        hosts.flat_map(|host| host.incoming.iter().map(|each| (each.pod, host.node)))
    }

    /// Tells want of room from what else may keep a pod off the other nodes.
    pub(crate) fn look_closer(&mut self, misfit: Misfit<'a>, going: &[&Node]) -> Misfit<'a> {
        let (Misfit::NoRoom(pod) | Misfit::Stranded(pod, _)) = misfit else { return misfit };
        match self.existing.kept_out(pod, going) {
            Some((host, why)) => Misfit::KeptOut(pod, host, why),
            None => Misfit::NoRoom(pod),
        }
    }

    /// Karpenter places pending pods in every simulation. One that it can launch a node for soon has
    /// that, but one that only a limit keeps waiting competes for the share of each node that goes.
    fn doubt_on_pending(&self, results: &Results<'a>) -> Option<Doubt> {
        let pools =
            std::collections::BTreeSet::from_iter(results.nodes.iter().filter_map(|it| it.pool));
        let pending = self.unplaced.iter().filter(|(_, home)| home.is_none());
        for pool in
            pools.into_iter().filter(|_| self.situation.has_prices()).map(|it| self.pools.get(it))
        {
            if pool.pool.limits.is_empty() {
                continue;
            }
            let [before, after] =
                [&[][..], &results.nodes].map(|going| self.limits.headroom(pool.index, going));
            for (pod, _) in pending.clone() {
                if self.pools.filters(pool.index, pod, &[]).is_empty() {
                    continue;
                }
                let mut types = pool.types.clone();
                pool.table.keep_fitting(&pod.requests, &mut types);
                let has_room = |all: &[Headroom<'_>]| {
                    let mut rows = types.ones().map(|id| &pool.table.rows[id]);
                    rows.any(|row| all.iter().all(|it| size_of(row, it.resource) <= it.left))
                };
                if has_room(&after) && !has_room(&before) {
                    return Some(Doubt::Pending {
                        pod: pod.full_name(),
                        pool: pool.pool.name.clone(),
                    });
                }
            }
        }
        None
    }

    /// What Karpenter may judge otherwise about the moves to existing nodes.
    pub(crate) fn doubt_on_moves(&self, results: &Results<'a>) -> Option<Doubt> {
        if let Some(doubt) = self.doubt_on_pending(results) {
            return Some(doubt);
        }
        let may_lack_zones = std::cell::LazyCell::new(|| self.pools.may_have_unseen_value(ZONE));
        for (Resident { pod, .. }, place) in &results.moves {
            let host = self.existing.hosts[*place].node;
            let is_avoided = host.taints().iter().any(|taint| {
                taint.effect == Effect::PreferNoSchedule
                    && !pod.placement.tolerates(&taint.key, &taint.value, taint.effect)
            });
            if is_avoided {
                return Some(Doubt::AvoidedNode { pod: pod.full_name(), node: host.name.clone() });
            }
            let soft = self.preferences(pod).iter().filter_map(|each| match each {
                Preference::Spread(spread) => Some(spread),
                _ => None,
            });
            let mut spreads = pod.placement.spread.iter().chain(soft);
            if spreads.any(|each| &*each.term.topology_key == ZONE) && *may_lack_zones {
                return Some(Doubt::Zones { pod: pod.full_name() });
            }
        }
        None
    }

    /// A pod of the results has a constraint that the simulation has had to pass over.
    pub(crate) fn doubt_on_constraints(&self, results: &Results<'a>) -> Option<Doubt> {
        if let Some(pod) = results.has_moved_a_volume {
            return Some(Doubt::Claim { pod: pod.full_name() });
        }
        let unchecked = results.nodes.iter().filter(|node| node.load.may_be_unchecked);
        for pod in unchecked.flat_map(|node| super::movable_pods(self.situation, node)) {
            match pod.placement.unchecked {
                Some(Constraint::ResourceClaim) => {
                    return Some(Doubt::Claim { pod: pod.full_name() });
                }
                Some(Constraint::PodAffinity) => {
                    return Some(Doubt::Neighbours { pod: pod.full_name() });
                }
                _ => {}
            }
        }
        Some(Doubt::Neighbours { pod: results.has_unsure_domain?.full_name() })
    }

    /// Whether Karpenter fails on a stranded pod too. The simulation errs on the side of failing
    /// where it has had to guess where other pods go.
    pub(crate) fn is_surely_stranded(&mut self, pod: &'a Pod, results: &Results<'a>) -> bool {
        let Some(node) = results.nodes.first() else { return false };
        let has_guesses = !self.existing.guessed.is_empty() || !self.unplaced.is_empty();
        let cluster = &self.situation.cluster;
        let is_exact = |each: &Pod| {
            let placement = &each.placement;
            let is_plain = placement.affinity.is_empty()
                && placement.spread.is_empty()
                && placement.preferences.is_empty();
            let mut guessed = self.existing.guessed.iter().map(|it| &self.existing.hosts[*it]);
            (is_plain || self.situation.has_prices() && !has_guesses && results.tie_choices() == 1)
                && self.unchecked(each).is_none()
                && (placement.anti_affinity.is_empty() || !has_guesses)
                && !guessed.any(|host| host.admits(cluster, each))
        };
        if node.reschedulable_pods().all(is_exact) {
            return true;
        }
        // Or there is too little room for those of its kind that no new node takes, wherever the others go.
        let is_rival = |other: &&Pod| other.is_no_easier_to_place_than(pod);
        let rivals = Vec::from_iter(super::movable_pods(self.situation, node).filter(is_rival));
        let rivals =
            rivals.into_iter().filter(|it| self.obstacles_alone(it, node).is_some()).count();
        rivals > 0 && !self.existing.may_take(pod, rivals, node)
    }

    /// Whether some node that stays admits a pod, and had room for it before any other moved.
    pub(crate) fn has_possible_host(&mut self, pod: &Pod, home: &Node) -> bool {
        self.existing.may_take(pod, 1, home)
    }

    /// Whether a node that is still starting would take one of these pods.
    pub(crate) fn would_take_one(
        &self,
        host: &Node,
        mut pods: impl Iterator<Item = &'a Pod>,
    ) -> bool {
        let Some(place) = self.existing.host_of[host.index] else { return false };
        let host = &self.existing.hosts[place];
        pods.any(|pod| host.free.covers(&pod.requests) && host.admits(&self.situation.cluster, pod))
    }
}
