//! Whether a node's pods fit on the other nodes.
//!
//! It places the largest pod first, on the first node that takes it, as Karpenter does. That can
//! miss a tighter packing, and never claims one that does not exist.

mod neighbours;
mod tallies;
mod vacancies;

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::Range;

use foldhash::HashMap;

use super::launch::Launcher;
use super::{Cause, Doubt, Situation, protection};
use crate::cluster::{Cluster, Constraint, Effect, Node, Pod, Preference, Resources, Rule, Text};
use crate::karpenter::labels::ZONE;
use crate::karpenter::{Behaviour, Karpenter};
use neighbours::{Certainty, Neighbours, Resident};
use vacancies::{CachedAnswers, Vacancies};

/// The room that is left in the cluster.
pub(crate) struct Room<'a> {
    offers: Vec<Offer<'a>>,
    /// For each node, the place of its offer.
    offer_of: Vec<Option<usize>>,
    cluster: &'a Cluster,
    neighbours: Neighbours<'a>,
    vacancies: Vacancies,
    /// For each set of tolerations, node selector and node affinity.
    admissions: Vec<CachedAnswers>,
    /// The pods of the picks so far that have required affinity, by the topology group that attracts them.
    attracted: HashMap<usize, Vec<Resident<'a>>>,
    karpenter: &'a Karpenter,
    launcher: Launcher<'a>,
    /// The places of the offers with a guest that may as well get a new node.
    guessed: BTreeSet<usize>,
}

/// Where a pod can go if no other node takes it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Fallback {
    None,
    /// To a new node beside its own, if its affinity and spread allow that.
    Twin,
    Any,
}

struct Offer<'a> {
    free: Cow<'a, Resources>,
    node: &'a Node,
    /// Pods that were moved here earlier in the plan, and would have to move again.
    guests: Vec<Resident<'a>>,
}

/// Where each of a node's pods would go, with the place of that offer.
pub(crate) struct Moves<'a>(Vec<(Resident<'a>, usize)>);

/// A pod, and the node that the plan has room for it on.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Move {
    pub(crate) namespace: Text,
    pub(crate) pod: Text,
    pub(crate) to: Text,
}

impl Move {
    fn of(pod: &Pod, to: &Node) -> Self {
        Self { namespace: pod.namespace.clone(), pod: pod.name.clone(), to: to.name.clone() }
    }

    pub(crate) fn is_of(&self, pod: &Pod) -> bool {
        (&pod.namespace, &pod.name) == (&self.namespace, &self.pod)
    }
}

/// The pod that keeps a node from being emptied.
pub(crate) enum Misfit<'a> {
    NoRoom(&'a Pod),
    /// There is room for fewer pods of its size than the node has.
    OneTooMany(&'a Pod),
    Unchecked(&'a Pod, Constraint),
    /// Karpenter would rather launch a node than give up this soft constraint.
    Prefers(&'a Pod, &'a Preference),
}

impl<'a> Misfit<'a> {
    pub(super) fn pod(&self) -> &'a Pod {
        let (Self::NoRoom(pod)
        | Self::OneTooMany(pod)
        | Self::Unchecked(pod, _)
        | Self::Prefers(pod, _)) = self;
        pod
    }
}

impl<'a> Room<'a> {
    /// Pending pods and those of nodes that are going take their room first.
    pub(crate) fn new(situation: &'a Situation, is_picked: impl Fn(&Node) -> bool) -> Self {
        let spares_new_nodes = situation.karpenter.does(Behaviour::NoRoomWithinConsolidateAfter);
        let hosts = situation
            .cluster
            .nodes()
            .iter()
            .filter(|node| !spares_new_nodes || situation.waiting_time(node).is_none());
        Self::on(hosts, situation, is_picked)
    }

    /// `consolidateAfter` has no part in those.
    pub(super) fn for_replacements(
        situation: &'a Situation,
        is_picked: impl Fn(&Node) -> bool,
    ) -> Self {
        Self::on(situation.cluster.nodes().iter(), situation, is_picked)
    }

    /// For the scheduler's work, which `consolidateAfter` does not hold up.
    pub(crate) fn newest_first(situation: &'a Situation) -> Self {
        let mut hosts = Vec::from_iter(situation.cluster.nodes());
        hosts.sort_by_key(|node| Reverse(node.created_at()));
        Self::on(hosts.into_iter(), situation, |_| false)
    }

    fn on(
        hosts: impl Iterator<Item = &'a Node>,
        situation: &'a Situation,
        is_picked: impl Fn(&Node) -> bool,
    ) -> Self {
        let nodes = situation.cluster.nodes();
        let is_going: Vec<_> =
            nodes.iter().map(|node| node.is_leaving() || is_picked(node)).collect();
        let hosts = hosts.filter(|node| node.is_initialized() && !is_going[node.index]);
        let offers: Vec<_> = hosts.filter_map(Offer::of).collect();
        let mut offer_of = vec![None; nodes.len()];
        offers
            .iter()
            .enumerate()
            .for_each(|(place, offer)| offer_of[offer.node.index] = Some(place));

        let pending = situation.cluster.unbound_pods().iter();
        let mut homeless: Vec<_> = pending
            .filter(|pod| pod.is_reschedulable() && !pod.is_gated)
            .map(|pod| (pod, None))
            .collect();
        for node in nodes.iter().filter(|node| is_going[node.index]) {
            let can_leave = |pod: &&Pod| {
                !protection::is_pinned(&situation.cluster, &situation.karpenter, pod, situation.now)
            };
            homeless
                .extend(node.reschedulable_pods().filter(can_leave).map(|pod| (pod, Some(node))));
        }
        homeless.sort_by_key(|(pod, _)| pod.size_order());
        let mut room = Self {
            vacancies: Vacancies::new(offers.iter().map(|offer| &*offer.free)),
            offers,
            neighbours: Neighbours::new(&situation.cluster, is_going, offer_of.clone()),
            offer_of,
            cluster: &situation.cluster,
            admissions: vec![
                CachedAnswers::default();
                situation.cluster.topology_groups().admissions
            ],
            attracted: HashMap::default(),
            karpenter: &situation.karpenter,
            launcher: Launcher::new(situation),
            guessed: BTreeSet::new(),
        };
        homeless.into_iter().for_each(|(pod, home)| room.lodge(pod, home));
        room
    }

    /// A pod that fits nowhere gets a new node. One whose constraints are not modelled takes room
    /// all the same, which errs on the side of keeping nodes.
    fn lodge(&mut self, pod: &'a Pod, home: Option<&Node>) {
        let before = home.map(|home| Resident::at_home(pod, home));
        before.into_iter().for_each(|before| self.neighbours.remove(before));
        let Ok(place) = self.find(pod, None) else {
            // Its new node may well be in the same zone.
            return before.into_iter().for_each(|before| self.neighbours.add(before));
        };
        self.guessed.insert(place);
        self.settle(pod, Certainty::Guess { from: home.map(|home| home.index) }, place);
        self.vacancies.shrink(place, Some(&self.offers[place].free));
    }

    /// A node's own pods that would move, and its guests.
    fn residents(&self, node: &'a Node) -> impl Iterator<Item = Resident<'a>> {
        let guests = self.offer_of[node.index].into_iter().flat_map(|own| &self.offers[own].guests);
        let own = node
            .load
            .reschedulable
            .iter()
            .map(|(_, place)| Resident::at_home(&node.pods[*place], node));
        own.chain(guests.copied())
    }

    /// Most nodes fail for want of room alone, which shows without moving a pod: at their largest,
    /// or at the first that is one too many of its size.
    fn plain_misfit(&mut self, node: &'a Node) -> Option<Misfit<'a>> {
        let (sizes, own) = (&node.load.reschedulable, self.offer_of[node.index]);
        let (&(_, first), largest) = (sizes.first()?, &node.load.largest);
        let need = self.vacancies.need(largest);
        let has_room = |place| Some(place) != own && self.offers[place].free.covers(largest);
        if !self.vacancies.candidates(need, &CachedAnswers::default(), &[]).any(has_room) {
            return Some(Misfit::NoRoom(&node.pods[first]));
        }
        let mut larger = 0;
        sizes.chunk_by(|a, b| a.0 == b.0).find_map(|alike| {
            let most = usize::try_from(self.vacancies.most_pods(alike[0].0, own)).ok()?;
            let one_too_many = alike.get(most.saturating_sub(larger));
            larger += alike.len();
            Some(Misfit::OneTooMany(&node.pods[one_too_many?.1]))
        })
    }

    fn unchecked(&self, pod: &'a Pod) -> Option<Misfit<'a>> {
        let lacks_volume = || self.cluster.volumes().of(pod).any(|volume| volume.is_none());
        let constraint =
            pod.placement.unchecked.or_else(|| lacks_volume().then_some(Constraint::VolumeClaim));
        Some(Misfit::Unchecked(pod, constraint?))
    }

    /// Finds a place for all of a node's pods, and leaves the room as it was.
    pub(crate) fn try_emptying(&mut self, node: &'a Node) -> Result<Moves<'a>, Misfit<'a>> {
        self.check_without_moving(node)?;
        self.place(node, |_| Fallback::None)
    }

    /// Finds the misfits that show without moving a pod. Room never grows, so they stay misfits.
    pub(crate) fn check_without_moving(&mut self, node: &'a Node) -> Result<(), Misfit<'a>> {
        self.check_constraints(node, |_| Fallback::None)?;
        self.plain_misfit(node).map_or(Ok(()), Err)
    }

    /// The same for a node that is replaced. Its pods take the room that there is before a new node.
    pub(super) fn try_moving(
        &mut self,
        node: &'a Node,
        fallback: impl Fn(&Pod) -> Fallback,
    ) -> Result<Moves<'a>, Misfit<'a>> {
        self.check_constraints(node, &fallback)?;
        self.place(node, fallback)
    }

    fn check_constraints(
        &self,
        node: &'a Node,
        fallback: impl Fn(&Pod) -> Fallback,
    ) -> Result<(), Misfit<'a>> {
        let pods = if node.load.may_be_unchecked { node.pods() } else { &[] };
        let mut pods =
            pods.iter().filter(|pod| pod.is_reschedulable() && fallback(pod) == Fallback::None);
        pods.find_map(|pod| self.unchecked(pod)).map_or(Ok(()), Err)
    }

    fn admits(&self, offer: &Offer<'_>, pod: &Pod) -> bool {
        let Offer { node, .. } = offer;
        pod.placement.admits(node.name(), &node.labels, node.taints())
            && self.cluster.volumes().of(pod).flatten().all(|volume| volume.reaches(&node.labels))
    }

    /// Whether the other nodes could take this many pods like this one, if no other pod minded them.
    pub(super) fn may_take(&mut self, pod: &'a Pod, count: usize, from: &Node) -> bool {
        let need = self.vacancies.need(&pod.requests);
        let admissions =
            &self.admissions[self.cluster.topology_groups().rules_of(pod.pod_group).admission];
        let roomy = self
            .vacancies
            .candidates(need, admissions, &[])
            .filter(|place| !self.guessed.contains(place));
        let offers = roomy.chain(self.guessed.iter().copied()).map(|place| &self.offers[place]);
        let pod_slots = offers
            .filter(|offer| offer.node.index != from.index && self.admits(offer, pod))
            .flat_map(|offer| {
                let mut free = Resources::clone(&offer.free);
                let guesses =
                    offer.guests.iter().filter(|guest| guest.certainty != Certainty::Sure);
                guesses.for_each(|guest| free.add(&guest.pod.requests));
                std::iter::from_fn(move || {
                    free.covers(&pod.requests).then(|| free.subtract(&pod.requests))
                })
            });
        pod_slots.take(count).count() == count
    }

    /// Whether Karpenter packs this node's pods just as we do, so that our failure is its failure.
    pub(super) fn is_exact_for(&self, node: &'a Node) -> bool {
        node.reschedulable_pods().all(|pod| {
            let placement = &pod.placement;
            placement.affinity.is_empty()
                && placement.spread.is_empty()
                && placement.preferences.is_empty()
                && self.unchecked(pod).is_none()
                && (placement.anti_affinity.is_empty() || self.guessed.is_empty())
                && !self.guessed.iter().any(|place| self.admits(&self.offers[*place], pod))
        })
    }

    fn place(
        &mut self,
        node: &'a Node,
        fallback: impl Fn(&Pod) -> Fallback,
    ) -> Result<Moves<'a>, Misfit<'a>> {
        let own = self.offer_of[node.index];
        let mut residents = Vec::from_iter(self.residents(node));
        residents.sort_by_key(|each| each.pod.size_order());
        residents.iter().for_each(|each| self.neighbours.remove(*each));
        self.neighbours.set_going(node, true);
        let mut moves = Vec::with_capacity(residents.len());
        let mut on_twin = Vec::new();
        let has_fallback = |room: &mut Self, resident: Resident<'a>| match fallback(resident.pod) {
            Fallback::Twin if room.neighbours.allow_twin(resident, &room.launcher) => {
                room.neighbours.add(resident);
                on_twin.push(resident);
                true
            }
            other => other == Fallback::Any,
        };
        let outcome = self
            .settle_all(residents.clone(), own, has_fallback, &mut moves)
            .and_then(|()| self.keep_attractors(node, &residents));
        on_twin.into_iter().for_each(|each| self.neighbours.remove(each));
        for &(resident, place) in &moves {
            self.offers[place].free.to_mut().add(&resident.pod.requests);
            self.offers[place].guests.pop();
            self.neighbours.remove(resident);
        }
        self.neighbours.set_going(node, false);
        residents.iter().for_each(|each| self.neighbours.add(*each));
        outcome.map(|()| Moves(moves))
    }

    /// A pod that depends on the others' places gets another try after them.
    fn settle_all(
        &mut self,
        mut waiting: Vec<Resident<'a>>,
        except: Option<usize>,
        mut has_fallback: impl FnMut(&mut Self, Resident<'a>) -> bool,
        moves: &mut Vec<(Resident<'a>, usize)>,
    ) -> Result<(), Misfit<'a>> {
        while let Some(first) = waiting.first().map(|first| first.pod) {
            let before = waiting.len();
            for resident @ Resident { pod, certainty, .. } in std::mem::take(&mut waiting) {
                match self.find(pod, except) {
                    Ok(place) => moves.push((self.settle(pod, certainty, place), place)),
                    Err(_) if has_fallback(self, resident) => {}
                    Err(misfit @ Misfit::Prefers(..)) => return Err(misfit),
                    Err(_)
                        if pod.placement.affinity.is_empty() && pod.placement.spread.is_empty() =>
                    {
                        return Err(Misfit::NoRoom(pod));
                    }
                    Err(_) => waiting.push(resident),
                }
            }
            if waiting.len() == before {
                return Err(Misfit::NoRoom(first));
            }
        }
        Ok(())
    }

    /// Drains run side by side, so a pod that an earlier pick's pod needs nearby has to stay near.
    fn keep_attractors(&mut self, node: &Node, moved: &[Resident<'a>]) -> Result<(), Misfit<'a>> {
        if self.attracted.is_empty() {
            return Ok(());
        }
        for Resident { pod, .. } in moved {
            let groups = &self.cluster.topology_groups().rules_of(pod.pod_group).counted_in;
            let attracted = groups.iter().filter_map(|group| self.attracted.get(group)).flatten();
            let mut elsewhere = attracted.filter(|each| each.node != node.index);
            if !elsewhere.all(|each| self.neighbours.is_near_attractors(*each, &self.launcher)) {
                return Err(Misfit::NoRoom(pod));
            }
        }
        Ok(())
    }

    /// The topology group of the pods that its required affinity selects.
    fn attractors_of(&self, pod: &Pod) -> Option<usize> {
        let mut rules = self.cluster.topology_groups().rules_of(pod.pod_group).rules.iter();
        rules.find(|(_, rule)| matches!(rule, Rule::Join { .. })).map(|(group, _)| *group)
    }

    pub(crate) fn cause(&self, node: &Node, moves: &Moves<'_>) -> Cause {
        let own =
            moves.0.iter().filter(|(each, _)| each.pod.node_name.as_ref() == Some(&node.name));
        fits_on(own.map(|(_, place)| &self.offers[*place].node.name))
    }

    /// What Karpenter may judge otherwise about these moves.
    pub(crate) fn doubt(&self, moves: &Moves<'a>) -> Option<Doubt> {
        moves.0.iter().find_map(|(Resident { pod, .. }, place)| {
            let host = self.offers[*place].node;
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
            let mut keys =
                pod.placement.spread.iter().chain(soft).map(|each| &each.term.topology_key);
            keys.any(|key| &**key == ZONE && self.launcher.may_have_unseen(key))
                .then(|| Doubt::Zones { pod: pod.full_name() })
        })
    }

    /// Those of the node's own pods.
    pub(super) fn moves_from(&self, node: &Node, moves: &Moves<'_>) -> Vec<Move> {
        let own =
            moves.0.iter().filter(|(each, _)| each.pod.node_name.as_ref() == Some(&node.name));
        own.map(|(each, place)| Move::of(each.pod, self.offers[*place].node)).collect()
    }

    /// By the name of the node that each pod is on now. A pod may have moved on since its node's turn.
    pub(crate) fn moves(&self) -> HashMap<&'a str, Vec<Move>> {
        let mut moves: HashMap<_, Vec<_>> = HashMap::default();
        for Offer { node, guests, .. } in &self.offers {
            for Resident { pod, .. } in guests {
                let Some(origin) = pod.node_name.as_deref() else { continue };
                moves.entry(origin).or_default().push(Move::of(pod, node));
            }
        }
        moves
    }

    /// For a pick whose pods can all have a new node. They take what room there is all the same.
    pub(super) fn give_up(&mut self, node: &'a Node) {
        let pods: Vec<_> = self.residents(node).map(|each| each.pod).collect();
        self.empty(node, Moves(Vec::new()));
        pods.into_iter().for_each(|pod| self.lodge(pod, None));
    }

    /// Carries out what [`Self::try_emptying`] has just found.
    pub(crate) fn empty(&mut self, node: &'a Node, moves: Moves<'a>) {
        for resident in Vec::from_iter(self.residents(node)) {
            self.neighbours.remove(resident);
            if let Some(attracted) =
                self.attractors_of(resident.pod).and_then(|group| self.attracted.get_mut(&group))
            {
                attracted.retain(|each| each.node != node.index);
            }
        }
        self.neighbours.set_going(node, true);
        if let Some(own) = self.offer_of[node.index] {
            self.offers[own].guests.clear();
            self.guessed.remove(&own);
            self.vacancies.shrink(own, None);
        }
        for (resident @ Resident { pod, certainty, .. }, place) in moves.0 {
            self.settle(pod, certainty, place);
            self.vacancies.shrink(place, Some(&self.offers[place].free));
            if let Some(group) = self.attractors_of(pod) {
                self.attracted.entry(group).or_default().push(resident);
            }
        }
    }

    fn settle(&mut self, pod: &'a Pod, certainty: Certainty, place: usize) -> Resident<'a> {
        let offer = &mut self.offers[place];
        let resident = Resident { pod, node: offer.node.index, certainty };
        offer.free.to_mut().subtract(&pod.requests);
        offer.guests.push(resident);
        self.neighbours.add(resident);
        resident
    }

    /// Those that this Karpenter tries.
    fn preferences(&self, pod: &'a Pod) -> &'a [Preference] {
        let all = &pod.placement.preferences;
        let is_tried = |each: &&Preference| {
            self.karpenter.respects_preferences() || matches!(each, Preference::RequiredTerm(_))
        };
        &all[..all.iter().take_while(is_tried).count()]
    }

    /// Karpenter gives a soft constraint up only if neither a node nor a new one meets it.
    fn find(&mut self, pod: &'a Pod, except: Option<usize>) -> Result<usize, Misfit<'a>> {
        let all = self.preferences(pod);
        for given_up in 0..all.len() {
            let kept = given_up..all.len();
            if let Some(place) = self.find_under(pod, kept.clone(), except) {
                return Ok(place);
            }
            if self.launcher.may_launch(pod, pod.placement.node_terms(&all[given_up..]))
                && self.neighbours.may_allow_new_node(pod, kept, &self.launcher)
            {
                self.find_under(pod, 0..0, except).ok_or(Misfit::NoRoom(pod))?;
                let stops =
                    |last: &usize| self.find_under(pod, last + 1..all.len(), except).is_some();
                return Err(Misfit::Prefers(
                    pod,
                    &all[(given_up..all.len()).find(stops).unwrap_or(given_up)],
                ));
            }
        }
        self.find_under(pod, 0..0, except).ok_or(Misfit::NoRoom(pod))
    }

    /// With the preferences at these places counted as hard.
    fn find_under(
        &mut self,
        pod: &'a Pod,
        kept: Range<usize>,
        except: Option<usize>,
    ) -> Option<usize> {
        let preferences = &pod.placement.preferences[kept.clone()];
        let need = self.vacancies.need(&pod.requests);
        let admissions =
            &mut self.admissions[self.cluster.topology_groups().rules_of(pod.pod_group).admission];
        admissions.cover(self.offers.len());
        let crowded = self.neighbours.crowded_offers(pod, kept.clone());
        let mut roomy = (self.vacancies.candidates(need, admissions, &crowded))
            .filter(|place| {
                Some(*place) != except && self.offers[*place].free.covers(&pod.requests)
            })
            .peekable();
        roomy.peek()?;
        let demands = self.neighbours.demands(pod, kept, &self.launcher);
        let volumes: Vec<_> = self.cluster.volumes().of(pod).flatten().collect();
        roomy.find(|&place| {
            let offer @ Offer { node, .. } = &self.offers[place];
            let admits = || pod.placement.admits(node.name(), &node.labels, node.taints());
            admissions.ask(place, admits)
                && self.neighbours.are_met(&demands, node.index)
                && volumes.iter().all(|volume| volume.reaches(&node.labels))
                && (preferences.is_empty()
                    || pod
                        .placement
                        .node_terms(preferences)
                        .all(|term| term.matches(node.name(), &node.labels)))
                && offer.has_ports_for(pod)
        })
    }
}

impl<'a> Offer<'a> {
    /// Karpenter puts nothing on a node that is short of any resource.
    fn of(node: &'a Node) -> Option<Self> {
        Some(Self { free: Cow::Borrowed(node.free()?), node, guests: Vec::new() })
    }

    fn has_ports_for(&self, pod: &Pod) -> bool {
        pod.placement.host_ports.iter().all(|wanted| {
            let others = self
                .node
                .pods()
                .iter()
                .filter(|other| !other.is_finished)
                .chain(self.guests.iter().map(|guest| guest.pod));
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
