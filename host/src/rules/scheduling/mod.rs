//! Karpenter's scheduling simulation: where the pods of some nodes would go, on existing nodes and on new ones.
//!
//! [`Scheduler::schedule`] is its `SimulateScheduling`. Pods go largest first. Each takes the first
//! existing node that accepts it, else a new node that is open already, else a new one of the heaviest
//! pool. Price plays no part. A simulation leaves the scheduler as it was, and only
//! [`Scheduler::commit`] changes it, so that room is given away once.

mod claim;
mod commit;
mod daemons;
mod domains;
mod existing;
mod launch;
mod limits;
mod near_miss;
mod new_nodes;
mod obstacle;
mod pools;
mod requirements;
mod results;
mod seen;
mod tallies;
mod topology;
mod vacancies;

use std::cmp::Reverse;
use std::collections::VecDeque;

use foldhash::HashMap;

use super::{Situation, protection};
use crate::cluster::catalog::OfferingId;
use crate::cluster::{CapacityType, Constraint, Node, Pod, Preference, Text};
use crate::karpenter::Behaviour;
use crate::karpenter::labels::ZONE;
pub(crate) use commit::Undo;
use existing::{ExistingNodes, Query};
pub(super) use launch::Options;
use limits::Limits;
use new_nodes::Reach;
pub use obstacle::Obstacle;
use pools::Pools;
pub use results::KeptOut;
pub(crate) use results::{Misfit, Results};
use topology::{Certainty, Resident, Topology};

pub(crate) struct Scheduler<'a> {
    pub(super) situation: &'a Situation,
    existing: ExistingNodes<'a>,
    topology: Topology<'a>,
    pools: Pools<'a>,
    limits: Limits<'a>,
    /// The pods of the commands so far that have required affinity, by the topology group that attracts them.
    attracted: HashMap<usize, Vec<Resident<'a>>>,
    /// How many machines those commands take from each reservation, by its instance type.
    reserved: HashMap<(Text, OfferingId), u32>,
    /// The pods that are pending or on a node that is going, and that fit on no other. Each has its node.
    pub(super) unplaced: Vec<(&'a Pod, Option<&'a Node>)>,
}

/// What a simulation is for, which decides where pods may go.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Goal {
    /// A consolidation with no prices, for which no new node can be shown to be cheaper.
    Delete,
    /// A consolidation, which gives up at a second new node.
    Consolidate,
    /// Drift and the like, with any number of new nodes. It goes on past a pod that finds no place.
    Replace,
    /// The pods need a place in any case, and may wait for a node that is starting.
    Provision,
    /// The same, where Karpenter's provisioner is left to launch what is missing.
    KeepRoom,
}

/// Why one try has not placed a pod.
enum Failure<'a> {
    /// It has given up a preference, and queues again.
    Relaxed,
    /// It may yet find a place once other pods have theirs.
    ForNow(Misfit<'a>),
    ForGood(Misfit<'a>),
}

impl<'a> Scheduler<'a> {
    /// Pending pods and those of nodes that are going take their room first.
    pub(crate) fn new(situation: &'a Situation, is_picked: impl Fn(&Node) -> bool) -> Self {
        Self::on(situation.cluster.nodes().iter(), situation, is_picked)
    }

    /// A node that is no older than a disruption is most likely its replacement, and gets its pods.
    pub(crate) fn newest_first(situation: &'a Situation) -> Self {
        let mut hosts = Vec::from_iter(situation.cluster.nodes());
        hosts.retain(|node| node.is_initialized());
        hosts.sort_by_key(|node| Reverse(node.created_at()));
        Self::on(hosts.into_iter(), situation, |_| false)
    }

    fn on(
        hosts: impl Iterator<Item = &'a Node>,
        situation: &'a Situation,
        is_picked: impl Fn(&Node) -> bool,
    ) -> Self {
        let cluster = &situation.cluster;
        let is_going: Vec<_> =
            cluster.nodes().iter().map(|node| node.is_leaving() || is_picked(node)).collect();
        let existing = ExistingNodes::new(situation, hosts.filter(|node| !is_going[node.index]));

        let pending = cluster.unbound_pods().iter();
        let pending = pending.filter(|pod| pod.is_reschedulable() && !pod.is_gated);
        let mut homeless = Vec::from_iter(pending.map(|pod| (pod, None)));
        for node in cluster.nodes().iter().filter(|node| is_going[node.index]) {
            homeless.extend(movable_pods(situation, node).map(|pod| (pod, Some(node))));
        }
        homeless.sort_by_key(|(pod, _)| pod.size_order());

        let mut scheduler = Self {
            situation,
            topology: Topology::new(cluster, is_going, existing.host_of.clone()),
            existing,
            pools: Pools::new(situation),
            limits: Limits::new(situation),
            attracted: HashMap::default(),
            reserved: simulated_reservations(situation),
            unplaced: Vec::new(),
        };
        for (pod, home) in homeless {
            scheduler.keep_room_for(pod, home);
        }
        scheduler
    }

    /// A pod whose constraints are not modelled takes room all the same, which errs on the side of keeping nodes.
    fn keep_room_for(&mut self, pod: &'a Pod, home: Option<&'a Node>) {
        let at_home = home.map(|home| Resident::at_home(pod, home));
        at_home.into_iter().for_each(|before| self.topology.remove(before));
        let certainty = Certainty::Guess { from: home.map(|home| home.index) };
        let mut results = Results::new(&[], Goal::KeepRoom, 0);
        self.solve(vec![Resident { pod, node: 0, certainty }], &mut results);
        match results.moves.first() {
            Some((_, place)) => self.existing.publish(*place),
            None => {
                // Its new node may well be in the same zone.
                at_home.into_iter().for_each(|before| self.topology.add(before));
                self.unplaced.push((pod, home));
            }
        }
    }

    /// For a cost, which does not depend on when the nodes' `consolidateAfter` ends.
    pub(crate) fn let_all_settle(&mut self) {
        self.existing.let_all_settle();
    }

    /// Simulates these nodes away. `tie_choice` says which domain a pod takes where several tie.
    pub(crate) fn schedule(
        &mut self,
        nodes: &[&'a Node],
        goal: Goal,
        tie_choice: usize,
    ) -> Results<'a> {
        let mut results = Results::new(nodes, goal, tie_choice);
        let residents = self.vacate(nodes);
        let mut moving = residents.clone();
        if goal == Goal::Replace
            && nodes.iter().any(|it| !self.situation.pod_blockers(it).is_empty())
        {
            moving.retain(|each| !is_pinned(self.situation, each.pod));
        }
        self.solve(moving, &mut results);
        if results.misfits.is_empty() {
            let abandoning = self.pod_that_abandons_another(&residents);
            results.misfits.extend(abandoning.map(Misfit::NoRoom));
        }
        self.take_back(&results);
        self.reoccupy(nodes, &residents);
        results
    }

    /// New nodes for those pods of a node that is going which fit on no other.
    pub(crate) fn provision(&mut self, node: &'a Node, pods: &[&'a Pod]) -> Results<'a> {
        let mut results = Results::new(&[], Goal::Provision, 0);
        let residents = Vec::from_iter(pods.iter().map(|pod| Resident::at_home(pod, node)));
        residents.iter().for_each(|each| self.topology.remove(*each));
        self.solve(residents.clone(), &mut results);
        self.take_back(&results);
        residents.iter().for_each(|each| self.topology.add(*each));
        results
    }

    /// Takes the nodes' own pods that would move out of the counts, and their incoming ones. They are returned in order.
    fn vacate(&mut self, nodes: &[&'a Node]) -> Vec<Resident<'a>> {
        let mut residents = Vec::new();
        for node in nodes {
            let first = residents.len();
            let own = node.load.reschedulable.iter().map(|(_, place)| &node.pods[*place]);
            residents.extend(own.map(|pod| Resident::at_home(pod, node)));
            if let Some(place) = self.existing.host_of[node.index] {
                residents.extend(&self.existing.hosts[place].incoming);
            }
            residents[first..].iter().for_each(|each| self.topology.remove(*each));
            self.topology.set_going(node, true);
        }
        residents.sort_by_cached_key(|each| each.pod.size_order());
        residents
    }

    fn reoccupy(&mut self, nodes: &[&'a Node], residents: &[Resident<'a>]) {
        nodes.iter().for_each(|node| self.topology.set_going(node, false));
        residents.iter().for_each(|each| self.topology.add(*each));
    }

    fn take_back(&mut self, results: &Results<'a>) {
        for &(resident, place) in results.moves.iter().rev() {
            self.existing.take_back(place);
            self.topology.remove(resident);
        }
        results.claims.iter().for_each(|claim| self.topology.apply(&claim.counted, -1));
    }

    /// Karpenter's `Solve`. A pod that fails queues again, until a whole round places nothing.
    fn solve(&mut self, pods: Vec<Resident<'a>>, results: &mut Results<'a>) {
        let mut queue = VecDeque::from_iter(pods.into_iter().map(|resident| (resident, 0)));
        let mut failures_in_a_row = 0;
        while let Some((resident, given_up)) = queue.pop_front() {
            match self.try_schedule(resident, given_up, results) {
                Ok(()) => failures_in_a_row = 0,
                Err(Failure::Relaxed) => {
                    failures_in_a_row = 0;
                    queue.push_back((resident, given_up + 1));
                }
                Err(Failure::ForNow(_)) if failures_in_a_row < queue.len() => {
                    failures_in_a_row += 1;
                    queue.push_back((resident, given_up));
                }
                Err(Failure::ForNow(misfit) | Failure::ForGood(misfit)) => {
                    results.misfits.push(misfit);
                    if matches!(results.goal, Goal::Delete | Goal::Consolidate) {
                        return;
                    }
                }
            }
        }
    }

    /// Karpenter gives a soft constraint up only if neither a node nor a new one meets it.
    fn try_schedule(
        &mut self,
        resident: Resident<'a>,
        given_up: usize,
        results: &mut Results<'a>,
    ) -> Result<(), Failure<'a>> {
        let (pod, goal) = (resident.pod, results.goal);
        let all = self.preferences(pod).len();
        let depends_on_others =
            !pod.placement.affinity.is_empty() || !pod.placement.spread.is_empty();
        let may_launch = !matches!(goal, Goal::Delete | Goal::KeepRoom);
        let mut query = Query { pod, kept: given_up..all, zone: self.assumed_zone(resident, goal) };
        let mut obstacles = Vec::new();
        loop {
            if let Some(place) =
                self.existing.find(&mut self.topology, &self.pools, query.clone(), goal)
            {
                return self.add_to_existing(resident, place, results);
            }
            let is_last = query.kept.is_empty();
            if is_last && !may_launch && !depends_on_others {
                return Err(Failure::ForGood(Misfit::NoRoom(pod)));
            }
            // A replacement is in doubt only if no known type will do with every preference given up.
            let tries_unseen =
                is_last || matches!(goal, Goal::Delete | Goal::Consolidate | Goal::KeepRoom);
            let mut found = self.find_new_node(&query, Reach::Known, results, &mut obstacles);
            if found.is_none() && tries_unseen {
                found = self.find_new_node(&query, Reach::Unseen, results, &mut obstacles);
            }
            match found {
                Some(_) if !may_launch => {
                    return Err(Failure::ForGood(self.why_launched(query, goal)));
                }
                Some(found)
                    if goal == Goal::Consolidate
                        && found.is_new()
                        && !results.claims.is_empty() =>
                {
                    return Err(Failure::ForGood(self.why_second_node(query, results)));
                }
                Some(found) => {
                    self.add_to_new_node(resident, found, results);
                    return Ok(());
                }
                None if is_last && query.zone.is_some() => {
                    results.has_moved_a_volume = results.has_moved_a_volume.or(Some(pod));
                    query.zone = None;
                }
                None if is_last && depends_on_others => {
                    return Err(Failure::ForNow(Misfit::Stranded(pod, obstacles)));
                }
                None if is_last => return Err(Failure::ForGood(Misfit::Stranded(pod, obstacles))),
                None if self.situation.karpenter.does(Behaviour::RelaxesAtOnce) => {
                    query.kept.start += 1
                }
                None => return Err(Failure::Relaxed),
            }
            obstacles.clear();
        }
    }

    fn add_to_existing(
        &mut self,
        resident: Resident<'a>,
        place: usize,
        results: &mut Results<'a>,
    ) -> Result<(), Failure<'a>> {
        let host = self.existing.hosts[place].node;
        if !host.is_initialized() && matches!(results.goal, Goal::Delete | Goal::Consolidate) {
            return Err(Failure::ForGood(Misfit::KeptOut(
                resident.pod,
                host,
                KeptOut::Uninitialized,
            )));
        }
        let moved = Resident { node: host.index, ..resident };
        self.existing.add(place, moved);
        self.topology.add(moved);
        results.moves.push((moved, place));
        Ok(())
    }

    /// For a pod that gets a new node: the preference without which an existing one would do, if any.
    fn why_launched(&mut self, query: Query<'a>, goal: Goal) -> Misfit<'a> {
        let pod = query.pod;
        for last in query.kept.clone() {
            let relaxed = Query { kept: last + 1..query.kept.end, ..query.clone() };
            if self.existing.find(&mut self.topology, &self.pools, relaxed, goal).is_some() {
                return Misfit::Prefers(pod, &pod.placement.preferences[last]);
            }
        }
        Misfit::NoRoom(pod)
    }

    /// Those that this Karpenter tries.
    fn preferences(&self, pod: &'a Pod) -> &'a [Preference] {
        let all = &pod.placement.preferences;
        let is_tried = |each: &&Preference| {
            self.situation.karpenter.respects_preferences()
                || matches!(each, Preference::RequiredTerm(_))
        };
        &all[..all.iter().take_while(is_tried).count()]
    }

    /// A hard constraint of the pod that is not modelled.
    fn unchecked(&self, pod: &Pod) -> Option<Constraint> {
        let lacks_volume = self.situation.cluster.volumes().of(pod).any(|volume| volume.is_none());
        pod.placement.unchecked.or(if lacks_volume { Some(Constraint::VolumeClaim) } else { None })
    }

    /// A volume that the input lacks can at least be reached from the zone that its pod runs in.
    fn assumed_zone(&self, resident: Resident<'a>, goal: Goal) -> Option<&'a str> {
        if !matches!(goal, Goal::Replace | Goal::Provision)
            || self.unchecked(resident.pod) != Some(Constraint::VolumeClaim)
        {
            return None;
        }
        self.situation.cluster.nodes()[resident.node].label(ZONE)
    }

    /// The first of a node's pods that has a hard constraint which is not modelled.
    pub(crate) fn unchecked_pod(&self, node: &'a Node) -> Option<(&'a Pod, Constraint)> {
        if !node.load.may_be_unchecked {
            return None;
        }
        node.reschedulable_pods().find_map(|pod| Some((pod, self.unchecked(pod)?)))
    }

    /// Whether pods are to move onto it.
    pub(crate) fn has_incoming(&self, node: &Node) -> bool {
        let host = self.existing.host_of[node.index];
        host.is_some_and(|place| !self.existing.hosts[place].incoming.is_empty())
    }

    /// A pod for which the other nodes plainly lack the room.
    pub(crate) fn plain_misfit(&mut self, node: &'a Node) -> Option<Misfit<'a>> {
        self.existing.plain_misfit(node)
    }
}

/// The catalog counts a reservation's free machines as they were before a simulation launched any.
fn simulated_reservations(situation: &Situation) -> HashMap<(Text, OfferingId), u32> {
    let mut taken = HashMap::default();
    for node in situation.cluster.nodes().iter().filter(|node| node.replaces.is_some()) {
        if let Some(key) = situation.offering_of(node)
            && key.1.capacity_type() == CapacityType::Reserved
        {
            *taken.entry(key).or_default() += 1;
        }
    }
    taken
}

fn is_pinned(situation: &Situation, pod: &Pod) -> bool {
    protection::is_pinned(&situation.cluster, &situation.karpenter, pod, situation.now)
}

/// The pods that Karpenter looks for room for, the largest first. It keeps none for one that may never leave.
pub(super) fn movable_pods<'a>(
    situation: &'a Situation,
    node: &'a Node,
) -> impl Iterator<Item = &'a Pod> {
    let may_be_pinned = !situation.pod_blockers(node).is_empty();
    let pods = node.load.reschedulable.iter().map(|(_, place)| &node.pods[*place]);
    pods.filter(move |pod| !(may_be_pinned && is_pinned(situation, pod)))
}
