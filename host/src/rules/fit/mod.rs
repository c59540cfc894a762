//! Whether a node's pods fit on the other nodes.
//!
//! It places the largest pod first, on the first node that takes it, as Karpenter does. That can
//! miss a tighter packing, and never claims one that does not exist.

mod neighbours;

use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::HashMap;

use super::{Cause, Facts, protection};
use crate::cluster::{Cluster, Constraint, Node, Placement, Pod, Resources, Text};
use neighbours::Neighbours;

/// The room that is left in the cluster.
pub(crate) struct Room<'a> {
    offers: Vec<Offer<'a>>,
    /// For each node, the place of its offer.
    offer_of: Vec<Option<usize>>,
    cluster: &'a Cluster,
    neighbours: Neighbours<'a>,
    /// Which offers admit a set of constraints, as far as that has been asked.
    admissions: HashMap<*const Placement, Vec<Option<bool>>>,
    /// The pods of the picks so far that have required affinity.
    attracted: Vec<&'a Pod>,
}

struct Offer<'a> {
    free: Resources,
    is_open: bool,
    node: &'a Node,
    /// Pods that were moved here earlier in the plan, and would have to move again.
    guests: Vec<&'a Pod>,
}

/// Where each of a node's pods would go.
pub(crate) struct Moves<'a>(Vec<(&'a Pod, usize)>);

/// A pod, and the node that the plan has room for it on.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Move {
    pub(crate) namespace: Text,
    pub(crate) pod: Text,
    pub(crate) to: Text,
}

impl Move {
    pub(crate) fn is_of(&self, pod: &Pod) -> bool {
        (&pod.namespace, &pod.name) == (&self.namespace, &self.pod)
    }
}

/// The pod that keeps a node from being emptied.
pub(crate) enum Misfit<'a> {
    NoRoom(&'a Pod),
    Unchecked(&'a Pod, Constraint),
}

impl<'a> Room<'a> {
    /// Pending pods and those of nodes that are going take their room first.
    pub(crate) fn new(facts: &'a Facts, is_picked: impl Fn(&Node) -> bool) -> Self {
        let hosts = facts.cluster.nodes().iter().filter(|node| facts.waiting_time(node).is_none());
        Self::on(hosts, facts, is_picked)
    }

    /// For the scheduler's work, which `consolidateAfter` does not hold up.
    pub(crate) fn newest_first(facts: &'a Facts) -> Self {
        let mut hosts = Vec::from_iter(facts.cluster.nodes());
        hosts.sort_by_key(|node| Reverse(node.created_at()));
        Self::on(hosts.into_iter(), facts, |_| false)
    }

    fn on(
        hosts: impl Iterator<Item = &'a Node>,
        facts: &'a Facts,
        is_picked: impl Fn(&Node) -> bool,
    ) -> Self {
        let nodes = facts.cluster.nodes();
        let is_going: Vec<_> =
            nodes.iter().map(|node| node.is_leaving() || is_picked(node)).collect();
        let mut room = Self {
            offers: Vec::new(),
            offer_of: vec![None; nodes.len()],
            cluster: &facts.cluster,
            neighbours: Neighbours::new(&facts.cluster, is_going.clone()),
            admissions: HashMap::default(),
            attracted: Vec::new(),
        };
        let pending = facts.cluster.unbound_pods().iter();
        let mut homeless: Vec<&Pod> =
            pending.filter(|pod| pod.is_reschedulable() && !pod.is_gated).collect();
        for node in nodes.iter().filter(|node| is_going[node.index]) {
            let can_leave = |pod: &&Pod| !protection::is_pinned(&facts.cluster, pod, facts.now);
            homeless.extend(node.reschedulable_pods().filter(can_leave));
        }
        hosts
            .filter(|node| node.is_initialized() && !is_going[node.index])
            .for_each(|node| room.offer(node));
        // One that fits nowhere gets a new node. One whose constraints are not modelled takes
        // room all the same, which errs on the side of keeping nodes.
        for pod in largest_first(homeless) {
            let before = room.neighbours.put(pod, None);
            match room.find(pod, None) {
                Some(place) => {
                    room.settle(pod, place);
                    room.neighbours.doubt(pod);
                }
                // Its new node may well be in the same zone.
                None => room.neighbours.put_back(pod, before),
            }
        }
        room
    }

    /// Finds a place for all of a node's pods, and leaves the room as it was.
    pub(crate) fn try_emptying(&mut self, node: &'a Node) -> Result<Moves<'a>, Misfit<'a>> {
        let unchecked = |pod: &'a Pod| {
            let lacks_volume = || {
                self.cluster
                    .volumes()
                    .of(pod)
                    .any(|volume| volume.is_none())
                    .then_some(Constraint::VolumeClaim)
            };
            Some(Misfit::Unchecked(pod, pod.placement.unchecked.or_else(lacks_volume)?))
        };
        if let Some(misfit) = node.reschedulable_pods().find_map(unchecked) {
            return Err(misfit);
        }
        let own = self.offer_of[node.index];
        let guests = own.iter().flat_map(|&place| &self.offers[place].guests).copied();
        let pods = largest_first(node.reschedulable_pods().chain(guests).collect());
        // Most nodes fail at their largest pod, for want of room alone.
        if let Some(largest) = pods.first().filter(|pod| self.roomy(pod, own).next().is_none()) {
            return Err(Misfit::NoRoom(largest));
        }

        let before: Vec<_> = pods.iter().map(|pod| self.neighbours.put(pod, None)).collect();
        self.neighbours.set_going(node, true);
        let mut moves = Vec::new();
        let outcome = self
            .settle_all(pods.clone(), own, &mut moves)
            .and_then(|()| self.keep_attractors(&pods));
        for (pod, place) in &moves {
            self.offers[*place].free.add(&pod.requests);
            self.offers[*place].guests.pop();
        }
        pods.iter().zip(before).for_each(|(pod, before)| self.neighbours.put_back(pod, before));
        self.neighbours.set_going(node, false);
        outcome.map(|()| Moves(moves))
    }

    /// A pod that depends on the others' places gets another try after them.
    fn settle_all(
        &mut self,
        mut pods: Vec<&'a Pod>,
        except: Option<usize>,
        moves: &mut Vec<(&'a Pod, usize)>,
    ) -> Result<(), Misfit<'a>> {
        while let Some(&first) = pods.first() {
            let settled = moves.len();
            for pod in std::mem::take(&mut pods) {
                match self.find(pod, except) {
                    Some(place) => {
                        self.settle(pod, place);
                        moves.push((pod, place));
                    }
                    None if pod.placement.affinity.is_empty()
                        && pod.placement.spread.is_empty() =>
                    {
                        return Err(Misfit::NoRoom(pod));
                    }
                    None => pods.push(pod),
                }
            }
            if moves.len() == settled {
                return Err(Misfit::NoRoom(first));
            }
        }
        Ok(())
    }

    /// Drains run side by side, so a pod that an earlier pick's pod needs nearby has to stay near.
    fn keep_attractors(&mut self, moved: &[&'a Pod]) -> Result<(), Misfit<'a>> {
        for &pod in &self.attracted {
            let attracts = |other: &&&Pod| {
                pod.placement
                    .affinity
                    .iter()
                    .all(|term| term.selects(&other.namespace, &other.labels))
            };
            if let Some(attractor) = moved.iter().find(attracts)
                && !self.neighbours.is_near_attractors(pod)
            {
                return Err(Misfit::NoRoom(attractor));
            }
        }
        Ok(())
    }

    pub(crate) fn cause(&self, node: &Node, moves: &Moves<'_>) -> Cause {
        let own = moves.0.iter().filter(|(pod, _)| pod.node_name.as_ref() == Some(&node.name));
        fits_on(own.map(|(_, place)| &self.offers[*place].node.name))
    }

    /// By the name of the node that each pod is on now. A pod may have moved on since its node's turn.
    pub(crate) fn moves(&self) -> HashMap<&'a str, Vec<Move>> {
        let mut moves: HashMap<_, Vec<_>> = HashMap::default();
        for offer in self.offers.iter().filter(|offer| offer.is_open) {
            for (origin, pod) in
                offer.guests.iter().filter_map(|pod| Some((pod.node_name.as_deref()?, pod)))
            {
                moves.entry(origin).or_default().push(Move {
                    namespace: pod.namespace.clone(),
                    pod: pod.name.clone(),
                    to: offer.node.name.clone(),
                });
            }
        }
        moves
    }

    /// Carries out what [`Self::try_emptying`] has just found.
    pub(crate) fn empty(&mut self, node: &Node, moves: Moves<'a>) {
        self.neighbours.set_going(node, true);
        if let Some(own) = self.offer_of[node.index] {
            self.offers[own].is_open = false;
        }
        for (pod, place) in moves.0 {
            self.attracted.extend((!pod.placement.affinity.is_empty()).then_some(pod));
            self.settle(pod, place);
        }
    }

    fn offer(&mut self, node: &'a Node) {
        let mut free =
            node.node_machine().map(|machine| machine.allocatable.clone()).unwrap_or_default();
        free.subtract(&node.requested);
        // Karpenter puts nothing on a node that is short of any resource.
        if !free.is_overdrawn() {
            self.offer_of[node.index] = Some(self.offers.len());
            self.offers.push(Offer { free, is_open: true, node, guests: Vec::new() });
        }
    }

    fn settle(&mut self, pod: &'a Pod, place: usize) {
        let offer = &mut self.offers[place];
        offer.free.subtract(&pod.requests);
        offer.guests.push(pod);
        self.neighbours.put(pod, Some(offer.node.index));
    }

    fn roomy(&self, pod: &Pod, except: Option<usize>) -> impl Iterator<Item = usize> {
        let has_room = move |place: &usize| {
            self.offers[*place].free.covers(&pod.requests)
                && self.offers[*place].is_open
                && Some(*place) != except
        };
        (0..self.offers.len()).filter(has_room)
    }

    fn find(&mut self, pod: &'a Pod, except: Option<usize>) -> Option<usize> {
        let first = self.roomy(pod, except).next()?;
        let openings = self.neighbours.openings(pod);
        let admissions = self
            .admissions
            .entry(Arc::as_ptr(&pod.placement))
            .or_insert_with(|| vec![None; self.offers.len()]);
        let volumes: Vec<_> = self.cluster.volumes().of(pod).flatten().collect();
        self.offers.iter().enumerate().skip(first).find_map(
            |(place, offer @ Offer { node, .. })| {
                let takes_it = offer.free.covers(&pod.requests)
                    && offer.is_open
                    && Some(place) != except
                    && *admissions[place].get_or_insert_with(|| {
                        pod.placement.admits(node.name(), &node.labels, node.taints())
                    })
                    && openings.include(node)
                    && volumes.iter().all(|volume| volume.reaches(&node.labels))
                    && offer.has_ports_for(pod);
                takes_it.then_some(place)
            },
        )
    }
}

impl Offer<'_> {
    fn has_ports_for(&self, pod: &Pod) -> bool {
        pod.placement.host_ports.iter().all(|wanted| {
            let others = self
                .node
                .pods()
                .iter()
                .filter(|other| !other.is_finished)
                .chain(self.guests.iter().copied());
            !others
                .flat_map(|other| &other.placement.host_ports)
                .any(|taken| taken.clashes_with(wanted))
        })
    }
}

/// From the new node of each pod.
pub(crate) fn fits_on<'a>(hosts: impl Iterator<Item = &'a Text>) -> Cause {
    let mut on: Vec<_> = hosts.cloned().collect();
    let pods = on.len();
    on.sort();
    on.dedup();
    Cause::Fits { pods, on }
}

fn largest_first(mut pods: Vec<&Pod>) -> Vec<&Pod> {
    pods.sort_by_key(|pod| Reverse((pod.requests.cpu, pod.requests.memory)));
    pods
}
