//! The nodes that exist, and the room that they have left: Karpenter's `ExistingNode`.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::ops::Range;

use super::daemons::Daemon;
use super::pools::Pools;
use super::topology::{Certainty, Resident, Topology};
use super::vacancies::{CachedAnswers, Vacancies};
use super::{Goal, KeptOut};
use crate::cluster::{Cluster, Node, Pod, Resources, Taint};
use crate::karpenter::Behaviour;
use crate::karpenter::labels::ZONE;
use crate::rules::Situation;

pub(super) struct ExistingNodes<'a> {
    cluster: &'a Cluster,
    /// As Karpenter tries them: the initialized ones first.
    pub(super) hosts: Vec<Host<'a>>,
    /// For each node, its place among the hosts.
    pub(super) host_of: Vec<Option<usize>>,
    vacancies: Vacancies,
    /// For each set of tolerations, node selector and node affinity.
    admissions: Vec<CachedAnswers>,
    /// A bit for each host that is within its `consolidateAfter`, where that takes it out of consolidation.
    settling: Vec<u64>,
    /// A bit for each host that is not initialized.
    starting: Vec<u64>,
    /// The hosts with an incoming pod that may as well get a new node.
    pub(super) guessed: BTreeSet<usize>,
}

/// A node that can take pods.
#[derive(Clone)]
pub(super) struct Host<'a> {
    pub(super) node: &'a Node,
    pub(super) free: Cow<'a, Resources>,
    /// Without those that a node has only while it starts.
    taints: &'a [Taint],
    /// Pods that were moved here earlier in the plan, and would have to move again.
    pub(super) incoming: Vec<Resident<'a>>,
    /// What is kept for daemons. Most hosts are never asked.
    awaited: OnceCell<Resources>,
}

/// One pod, at one step of giving up its preferences.
#[derive(Clone)]
pub(super) struct Query<'a> {
    pub(super) pod: &'a Pod,
    /// The preferences at these places count as hard.
    pub(super) kept: Range<usize>,
    /// The zone that it is taken to be tied to by a volume that the input lacks.
    pub(super) zone: Option<&'a str>,
}

impl<'a> Host<'a> {
    /// Karpenter puts nothing on a node that is short of any resource.
    fn of(node: &'a Node) -> Option<Self> {
        let (free, taints) = match &node.claim {
            Some(claim) if !node.is_initialized() => {
                let mut free = claim.machine.allocatable.clone();
                node.node_machine().into_iter().for_each(|it| free.raise_to(&it.allocatable));
                free.subtract(&node.load.requested);
                if free.is_overdrawn() || node.has_outlived_its_node() {
                    return None;
                }
                (Cow::Owned(free), &claim.taints[..])
            }
            _ => (Cow::Borrowed(node.free()?), node.taints()),
        };
        Some(Self { node, free, taints, incoming: Vec::new(), awaited: OnceCell::new() })
    }

    /// By its taints and labels, and the pod's volumes.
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
            let others = own.chain(self.incoming.iter().map(|each| each.pod));
            !others.flat_map(|other| &other.placement.host_ports).any(|it| it.clashes_with(wanted))
        })
    }

    fn has_room_beside_daemons(&self, cluster: &Cluster, pools: &Pools<'_>, pod: &Pod) -> bool {
        if cluster.daemon_sets().is_empty() {
            return true;
        }
        let awaited = || Daemon::awaited_on(pools.daemons(), self.node, self.taints);
        let mut needed = self.awaited.get_or_init(awaited).clone();
        needed.add(&pod.requests);
        self.free.covers(&needed)
    }

    /// With the pods that may as well go to a new node left out.
    fn sure_free(&self) -> Resources {
        let mut free = Resources::clone(&self.free);
        for guess in self.incoming.iter().filter(|each| each.certainty != Certainty::Sure) {
            free.add(&guess.pod.requests);
        }
        free
    }
}

fn bits<'h, 'a: 'h>(hosts: &'h [Host<'a>], is_set: impl Fn(&Node) -> bool) -> Vec<u64> {
    let word = |hosts: &[Host<'_>]| {
        hosts.iter().rev().fold(0, |word, host| word << 1 | u64::from(is_set(host.node)))
    };
    hosts.chunks(64).map(word).collect()
}

impl<'a> ExistingNodes<'a> {
    pub(super) fn new(situation: &'a Situation, nodes: impl Iterator<Item = &'a Node>) -> Self {
        let cluster = &situation.cluster;
        let mut hosts = Vec::from_iter(nodes.filter_map(Host::of));
        hosts.sort_by_key(|host| !host.node.is_initialized());
        let mut host_of = vec![None; cluster.nodes().len()];
        for (place, host) in hosts.iter().enumerate() {
            host_of[host.node.index] = Some(place);
        }
        let spares_new_nodes = situation.karpenter.does(Behaviour::NoRoomWithinConsolidateAfter);
        let is_settling = |node: &Node| {
            spares_new_nodes && node.is_initialized() && situation.waiting_time(node).is_some()
        };
        Self {
            cluster,
            host_of,
            vacancies: Vacancies::new(hosts.iter().map(|host| &*host.free)),
            admissions: vec![CachedAnswers::default(); cluster.topology_groups().admissions],
            settling: bits(&hosts, is_settling),
            starting: bits(&hosts, |node| !node.is_initialized()),
            guessed: BTreeSet::new(),
            hosts,
        }
    }

    /// From now on, no host is left out for its `consolidateAfter`.
    pub(super) fn let_all_settle(&mut self) {
        self.settling.clear();
    }

    fn admission(&self, pod: &Pod) -> usize {
        self.cluster.topology_groups().rules_of(pod.pod_group).admission
    }

    /// The first host that takes the pod, which must be on no node.
    pub(super) fn find(
        &mut self,
        topology: &mut Topology<'a>,
        pools: &Pools<'a>,
        Query { pod, kept, zone }: Query<'a>,
        goal: Goal,
    ) -> Option<usize> {
        let preferences = &pod.placement.preferences[kept.clone()];
        let need = self.vacancies.need(&pod.requests);
        let admission = self.admission(pod);
        let admissions = &mut self.admissions[admission];
        admissions.cover(self.hosts.len());
        let crowded = topology.crowded_hosts(pod, kept.clone());
        let closed = match goal {
            Goal::Delete | Goal::Consolidate => &self.settling[..],
            Goal::Replace => &self.starting[..],
            Goal::Provision | Goal::KeepRoom => &[],
        };
        let hosts = &self.hosts;
        let mut roomy = (self.vacancies.candidates(need, admissions, [&crowded, closed]))
            .filter(|place| hosts[*place].free.covers(&pod.requests))
            .peekable();
        roomy.peek()?;
        let demands = topology.demands(pod, kept, pools);
        roomy.find(|&place| {
            let host @ Host { node, .. } = &hosts[place];
            let mut terms = pod.placement.node_terms(preferences);
            admissions.ask(place, || host.is_selected_by(pod))
                && !topology.is_going(node)
                && topology.are_met(&demands, node.index)
                && host.reaches_volumes(self.cluster, pod)
                && (preferences.is_empty() || terms.all(|it| it.matches(node.name(), &node.labels)))
                && zone.is_none_or(|zone| node.label(ZONE) == Some(zone))
                && host.has_ports_for(pod)
                && host.has_room_beside_daemons(self.cluster, pools, pod)
        })
    }

    /// A host that has room for a pod and suits it, and what keeps the pod off it all the same.
    pub(super) fn kept_out(&mut self, pod: &Pod, going: &[&Node]) -> Option<(&'a Node, KeptOut)> {
        let need = self.vacancies.need(&pod.requests);
        let admissions = &self.admissions[self.admission(pod)];
        let place = self.vacancies.candidates(need, admissions, [&[]; 2]).find(|place| {
            let host = &self.hosts[*place];
            host.free.covers(&pod.requests)
                && going.iter().all(|node| node.index != host.node.index)
                && host.admits(self.cluster, pod)
        })?;
        let has_bit =
            |bits: &[u64]| bits.get(place / 64).is_some_and(|it| it >> (place % 64) & 1 == 1);
        let host = &self.hosts[place];
        let rules = &self.cluster.topology_groups().rules_of(pod.pod_group).rules;
        let why = if has_bit(&self.settling) {
            KeptOut::ConsolidateAfter
        } else if has_bit(&self.starting) {
            KeptOut::Uninitialized
        } else if !host.has_ports_for(pod) {
            KeptOut::HostPort
        } else if !rules.is_empty() {
            KeptOut::Topology
        } else {
            return None;
        };
        Some((host.node, why))
    }

    /// Most nodes fail for want of room alone, which shows without moving a pod: at their largest,
    /// or at the first that is one too many of its size. Room never grows, so such a node keeps failing.
    pub(super) fn plain_misfit(&mut self, node: &'a Node) -> Option<super::Misfit<'a>> {
        let (sizes, own) = (&node.load.reschedulable, self.host_of[node.index]);
        let (&(_, first), largest) = (sizes.first()?, &node.load.largest);
        let need = self.vacancies.need(largest);
        let has_room = |place| Some(place) != own && self.hosts[place].free.covers(largest);
        if !self.vacancies.candidates(need, &CachedAnswers::default(), [&[]; 2]).any(has_room) {
            return Some(super::Misfit::NoRoom(&node.pods[first]));
        }
        let mut larger = 0;
        sizes.chunk_by(|a, b| a.0 == b.0).find_map(|alike| {
            let most = usize::try_from(self.vacancies.most_pods(alike[0].0, own)).ok()?;
            let one_too_many = alike.get(most.saturating_sub(larger));
            larger += alike.len();
            Some(super::Misfit::OneTooMany(&node.pods[one_too_many?.1]))
        })
    }

    /// Whether the other nodes could take this many pods like this one, if no other pod minded them.
    pub(super) fn may_take(&mut self, pod: &Pod, count: usize, from: &Node) -> bool {
        let need = self.vacancies.need(&pod.requests);
        let admissions = &self.admissions[self.admission(pod)];
        let roomy = self.vacancies.candidates(need, admissions, [&[]; 2]);
        let places =
            roomy.filter(|it| !self.guessed.contains(it)).chain(self.guessed.iter().copied());
        let mut slots = 0;
        for host in places.map(|place| &self.hosts[place]) {
            if host.node.index == from.index || !host.admits(self.cluster, pod) {
                continue;
            }
            let mut free = host.sure_free();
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

    /// For one simulation. [`Self::take_back`] undoes it, in the reverse order.
    pub(super) fn add(&mut self, place: usize, resident: Resident<'a>) {
        self.hosts[place].free.to_mut().subtract(&resident.pod.requests);
        self.hosts[place].incoming.push(resident);
    }

    pub(super) fn take_back(&mut self, place: usize) {
        if let Some(resident) = self.hosts[place].incoming.pop() {
            self.hosts[place].free.to_mut().add(&resident.pod.requests);
        }
    }

    /// Makes what a host has now outlast the simulation.
    pub(super) fn publish(&mut self, place: usize) {
        let host = &self.hosts[place];
        self.vacancies.set(place, Some(&host.free));
        if host.incoming.iter().any(|each| each.certainty != Certainty::Sure) {
            self.guessed.insert(place);
        } else {
            self.guessed.remove(&place);
        }
    }

    pub(super) fn close(&mut self, place: usize) {
        self.hosts[place].incoming.clear();
        self.guessed.remove(&place);
        self.vacancies.set(place, None);
    }
}
