//! Whether a node's pods fit on the other nodes.
//!
//! It places the largest pod first, on the first node that takes it, as Karpenter does. That can
//! miss a tighter packing, and never claims one that does not exist.

use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::{Cause, Facts, protection};
use crate::cluster::{Constraint, Node, Placement, Pod, PodTerm, Resources};

/// The room that is left in the cluster.
pub(crate) struct Room<'a> {
    offers: Vec<Offer<'a>>,
    /// For each node, the place of its offer.
    offer_of: Vec<Option<usize>>,
    /// For each anti-affinity term of a running pod, the topology domains that it closes.
    repelling: HashMap<&'a PodTerm, HashSet<&'a str>>,
    /// Which offers admit a set of constraints, as far as that has been asked.
    admissions: HashMap<*const Placement, Vec<Option<bool>>>,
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

/// The pod that keeps a node from being emptied.
pub(crate) enum Misfit<'a> {
    NoRoom(&'a Pod),
    Unchecked(&'a Pod, Constraint),
}

impl<'a> Room<'a> {
    /// Pending pods and those of nodes that are going take their room first.
    pub(crate) fn new(facts: &'a Facts, is_picked: impl Fn(&Node) -> bool) -> Self {
        let nodes = facts.cluster.nodes();
        let mut room = Self {
            offers: Vec::new(),
            offer_of: vec![None; nodes.len()],
            repelling: HashMap::default(),
            admissions: HashMap::default(),
        };
        let pending = facts.cluster.unbound_pods().iter();
        let mut homeless: Vec<&Pod> =
            pending.filter(|pod| pod.is_reschedulable() && !pod.is_gated).collect();
        for node in nodes {
            for pod in node.pods().iter().filter(|pod| !pod.is_finished) {
                room.repel_from(node, pod);
            }
            if node.is_leaving() || is_picked(node) {
                let can_leave = |pod: &&Pod| !protection::is_pinned(&facts.cluster, pod, facts.now);
                homeless.extend(node.reschedulable_pods().filter(can_leave));
            } else if node.is_initialized() && facts.waiting_time(node).is_none() {
                room.offer(node);
            }
        }
        // One that fits nowhere gets a new node. One whose constraints are not modelled takes
        // room all the same, which errs on the side of keeping nodes.
        for pod in largest_first(homeless) {
            if let Some(place) = room.find(pod, None) {
                room.settle(pod, place);
            }
        }
        room
    }

    /// Finds a place for all of a node's pods, and leaves the room as it was.
    pub(crate) fn try_emptying(&mut self, node: &'a Node) -> Result<Moves<'a>, Misfit<'a>> {
        let unchecked = |pod: &'a Pod| Some(Misfit::Unchecked(pod, pod.placement.unchecked?));
        if let Some(misfit) = node.reschedulable_pods().find_map(unchecked) {
            return Err(misfit);
        }
        let own = self.offer_of[node.index];
        let guests = own.iter().flat_map(|&place| &self.offers[place].guests).copied();
        let pods: Vec<&Pod> = node.reschedulable_pods().chain(guests).collect();
        let mut moves = Vec::new();
        let outcome = largest_first(pods).into_iter().try_for_each(|pod| {
            let place = self.find(pod, own).ok_or(Misfit::NoRoom(pod))?;
            self.offers[place].free.subtract(&pod.requests);
            moves.push((pod, place));
            Ok(())
        });
        for (pod, place) in &moves {
            self.offers[*place].free.add(&pod.requests);
        }
        outcome.map(|()| Moves(moves))
    }

    pub(crate) fn cause(&self, node: &Node, moves: &Moves<'_>) -> Cause {
        let own = moves.0.iter().filter(|(pod, _)| pod.node_name.as_ref() == Some(&node.name));
        fits_on(own.map(|(_, place)| self.offers[*place].node))
    }

    /// By the name of each node that was emptied. A pod may have moved on since its node's turn.
    pub(crate) fn final_causes(&self) -> impl Iterator<Item = (&'a str, Cause)> {
        let mut hosts: HashMap<&str, Vec<&Node>> = HashMap::default();
        for offer in self.offers.iter().filter(|offer| offer.is_open) {
            for origin in offer.guests.iter().filter_map(|pod| pod.node_name.as_deref()) {
                hosts.entry(origin).or_default().push(offer.node);
            }
        }
        hosts.into_iter().map(|(origin, hosts)| (origin, fits_on(hosts.into_iter())))
    }

    /// Carries out what [`Self::try_emptying`] has just found.
    pub(crate) fn empty(&mut self, node: &Node, moves: Moves<'a>) {
        if let Some(own) = self.offer_of[node.index] {
            self.offers[own].is_open = false;
        }
        for (pod, place) in moves.0 {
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
        let node = offer.node;
        self.repel_from(node, pod);
    }

    fn repel_from(&mut self, node: &'a Node, pod: &'a Pod) {
        for term in &pod.placement.anti_affinity {
            self.repelling.entry(term).or_default().extend(node.label(&term.topology_key));
        }
    }

    fn find(&mut self, pod: &Pod, except: Option<usize>) -> Option<usize> {
        let has_room = |(place, offer): &(usize, &Offer<'_>)| {
            offer.free.covers(&pod.requests) && offer.is_open && Some(*place) != except
        };
        let mut roomy = self.offers.iter().enumerate().filter(has_room).peekable();
        roomy.peek()?;
        let admissions = self.admissions.entry(Arc::as_ptr(&pod.placement));
        let admissions = admissions.or_insert_with(|| vec![None; self.offers.len()]);
        let repelled: Vec<_> = self
            .repelling
            .iter()
            .filter(|(term, _)| term.selects(&pod.namespace, &pod.labels))
            .collect();
        let takes_it = |(place, Offer { node, .. }): &(usize, &Offer<'_>)| {
            let admits = || pod.placement.admits(node.name(), &node.labels, node.taints());
            *admissions[*place].get_or_insert_with(admits)
                && !repelled.iter().any(|(term, domains)| {
                    node.label(&term.topology_key).is_some_and(|domain| domains.contains(domain))
                })
        };
        roomy.find(takes_it).map(|(place, _)| place)
    }
}

/// From the new node of each pod.
fn fits_on<'a>(hosts: impl Iterator<Item = &'a Node>) -> Cause {
    let mut on: Vec<Arc<str>> = hosts.map(|node| node.name.clone()).collect();
    let pods = on.len();
    on.sort();
    on.dedup();
    Cause::Fits { pods, on }
}

fn largest_first(mut pods: Vec<&Pod>) -> Vec<&Pod> {
    pods.sort_by_key(|pod| Reverse((pod.requests.cpu, pod.requests.memory)));
    pods
}
