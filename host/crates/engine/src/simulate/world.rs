//! The cluster as it changes, and the events that are to come.
//!
//! All the events of a disruption are scheduled when it starts, and none is ever taken back. Events
//! of the same time happen in the order in which they were scheduled, which makes a run repeatable.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use super::destinations::{Destinations, LaunchKey, Target};
use super::disruption_times::{DisruptionStart, DisruptionTimes};
use super::journal::Journal;
use super::new_nodes::Change;
use super::opening::{self, Leaving, count_by_pdb};
use super::outages::Gaps;
use super::pending::PendingSuccessors;
use super::starting::{PodKey, Starting, key_of};
use super::{Scenario, SimulatedDisruption, machines};
use crate::cluster::{Cluster, Node, NodeIndex, PdbIndex, Pod, Reason, Record, Recorded, Text};
use crate::karpenter::Karpenter;
use crate::karpenter::labels::INSTANCE_TYPE;
use crate::plan::NodePlan;
use crate::rules::{
    Command, Fate, Launch, Pacing, Preparation, STUCK_TERMINATING, Situation, launch_deadline,
};
use crate::time::{Time, round_up};

pub(super) struct World<'a> {
    pub(super) cluster: Cluster,
    /// The disruptions that had begun before the start.
    pub(super) under_way: Vec<SimulatedDisruption>,
    /// The first cluster, with every PDB as it is while no pod is on the move. Drains are timed
    /// against it.
    at_rest: Cluster,
    pacing: Pacing,
    pub(super) starting: Starting,
    pub(super) gaps: Gaps,
    scenario: &'a Scenario,
    changes: &'a [Change],
    karpenter: &'a Karpenter,
    /// The events to come, by their time and then the order in which they were scheduled.
    events: BTreeMap<(Time, usize), Event>,
    scheduled: usize,
    launched: usize,
    /// The new nodes that are not ready yet, by their names.
    launching: HashMap<Text, Node>,
}

enum Event {
    /// A new node is ready, and takes these pods of an old one.
    Ready {
        old: Text,
        new: Text,
        pods: HashSet<PodKey>,
    },
    /// Each PDB at these indexes allows so many more disruptions, or fewer.
    Allow(Vec<(PdbIndex, i64)>),
    /// The pods of this node that were terminating at the start, and are due, end.
    PodsEnd(Text),
    Gone(Box<Recorded>),
    /// Karpenter gives up on this NodeClaim, which has no machine.
    TimeOut(Text),
}

/// A disruption that is to start.
struct Start<'a> {
    name: &'a str,
    reason: Option<Reason>,
    why: String,
    since: Time,
    preparation: Option<&'a Preparation>,
}

/// What the disruptions that one plan starts have in common.
struct Round<'c> {
    destinations: Destinations<'c>,
    /// The name of each launch so far. The nodes of a merge share one.
    names: HashMap<LaunchKey, Text>,
    /// The pods whose successors stay pending until they are gone.
    in_the_way: HashSet<PodKey>,
}

/// The launch that brings up a new node. `None` is for a node like the old one.
type NewNode<'c> = Option<(LaunchKey, &'c Launch)>;

/// Where the pods of one node go.
#[derive(Default)]
struct PodMoves<'c, 'p> {
    to_nodes: Vec<(PodKey, &'c Text)>,

    to_new_nodes: Vec<(NewNode<'c>, Vec<&'p Pod>)>,
}

impl<'c> Round<'c> {
    fn of(commands: impl IntoIterator<Item = &'c Command>, in_the_way: HashSet<PodKey>) -> Self {
        Self { destinations: Destinations::of(commands), names: HashMap::default(), in_the_way }
    }

    /// Sorts a node's pods by where they go.
    ///
    /// With no catalog, nothing tells which types Karpenter would launch. So a node is replaced by its
    /// like wherever that would do, and the cluster keeps its shape.
    fn pod_moves<'p>(&self, cluster: &Cluster, node: &'p Node) -> PodMoves<'c, 'p> {
        let command = self.destinations.command_of(node.name());
        let keeps_shape = cluster.catalog().is_none()
            && command.is_none_or(|command| command.may_be_like_for_like);
        let mut moves = PodMoves::default();
        for pod in node.reschedulable_pods() {
            let launch = match self.destinations.of_pod(pod) {
                _ if keeps_shape => None,
                Some(Target::Node(name)) => {
                    moves.to_nodes.push((key_of(pod), name));
                    continue;
                }
                Some(Target::Launch(key, launch)) => Some((key, launch)),
                None => None,
            };
            let key = launch.map(|(key, _)| key);
            match moves.to_new_nodes.iter_mut().find(|(other, _)| other.map(|(key, _)| key) == key)
            {
                Some((_, pods)) => pods.push(pod),
                None => moves.to_new_nodes.push((launch, vec![pod])),
            }
        }
        moves
    }
}

impl<'a> World<'a> {
    /// `plans` has the steps of the drains that are under way. It is empty if they have none.
    pub(super) fn new(
        situation: &'a Situation,
        plans: &[NodePlan],
        scenario: &'a Scenario,
        changes: &'a [Change],
    ) -> Self {
        let Situation { ref cluster, ref karpenter, now, .. } = *situation;
        let mut world = Self {
            cluster: cluster.clone(),
            under_way: Vec::new(),
            at_rest: cluster.clone(),
            pacing: Pacing::default(),
            starting: Starting::default(),
            gaps: Gaps::default(),
            scenario,
            changes,
            karpenter,
            events: BTreeMap::new(),
            scheduled: 0,
            launched: 0,
            launching: HashMap::default(),
        };
        let known_since = situation.history_known_since();
        world.cluster.record_mut().get_or_insert(Record::new(known_since));
        let is_stalling = |node: &Node| node.is_unlaunched() && situation.stall_on(node).is_some();
        for claim in cluster.nodes().iter().filter(|node| is_stalling(node)) {
            let deadline = launch_deadline(karpenter, claim).map_or(now, round_up);
            world.schedule(deadline.max(now), Event::TimeOut(claim.name.clone()));
        }
        world.cluster.edit_nodes(|nodes| {
            // A machine that is still launching is most likely one of the replacements made below.
            nodes.retain(|node| node.object.is_some() || is_stalling(node));
            let is_drifting = |node: &&mut Node| {
                scenario.drifting_pools.iter().any(|pool| node.pool_name() == Some(pool))
            };
            for node in nodes.iter_mut().filter(is_drifting) {
                if !node.is_leaving() {
                    machines::drift(node, now);
                }
            }
        });

        let recovering = opening::recovering_pdbs(cluster);
        for &(pdb, more) in &recovering {
            world.at_rest.add_allowed_disruptions(pdb, more);
        }
        world.schedule(
            now + scenario.disruption_time.unwrap_or(scenario.launch_time),
            Event::Allow(recovering),
        );

        for node in cluster.nodes().iter().filter(|node| !node.is_leaving()) {
            let due = node.pods().iter().filter_map(|pod| pod.deleted_at);
            for due in due.filter(|due| now - *due <= STUCK_TERMINATING) {
                world.schedule(round_up(due).max(now), Event::PodsEnd(node.name.clone()));
            }
        }
        let (leaving, commands) = opening::leaving(situation);
        let nodes = leaving.iter().map(|disruption| disruption.node);
        let mut round = Round::of(&commands, PendingSuccessors::new(situation).in_the_way(nodes));
        for Leaving { node, reason, since } in leaving {
            let why = "under way at the start".into();
            let preparation =
                plans.get(node.index.index()).and_then(|plan| plan.preparation.as_deref());
            let start =
                Start { name: node.name(), reason: reason.cloned(), why, since, preparation };
            let disruption = world.start_disruption(&start, &mut round, now);
            world.under_way.extend(disruption);
        }
        world
    }

    pub(super) fn next_event(&self) -> Option<Time> {
        Some(self.events.first_key_value()?.0.0)
    }

    fn schedule(&mut self, time: Time, event: Event) {
        if !matches!(&event, Event::Allow(changes) if changes.is_empty()) {
            self.scheduled += 1;
            self.events.insert((time, self.scheduled), event);
        }
    }

    pub(super) fn start<'p>(
        &mut self,
        picks: impl Iterator<Item = &'p NodePlan>,
        commands: impl Iterator<Item = &'p Command>,
        in_the_way: HashSet<PodKey>,
        now: Time,
        journal: &mut Journal,
    ) {
        let mut round = Round::of(commands, in_the_way);
        for pick in picks {
            let why = pick.cause.as_ref().map(ToString::to_string).unwrap_or_default();
            let start = Start {
                name: &pick.name,
                reason: pick.reason.clone(),
                why,
                since: now,
                preparation: pick.preparation.as_deref(),
            };
            if let Some(disruption) = self.start_disruption(&start, &mut round, now) {
                journal.note_start(disruption);
            }
        }
    }

    /// Makes a new node that is not ready yet, and returns its name.
    fn launch(
        &mut self,
        old: &Node,
        launch: Option<&Launch>,
        created: Time,
        ready: Time,
    ) -> Option<Text> {
        let pool = self.cluster.pool_of(old)?;
        let name = loop {
            self.launched += 1;
            let pool = launch.map_or(&pool.name, |launch| &launch.pool);
            let name = Text::from(format!("{pool}-new{}", self.launched));
            if self.at_rest.node(&name).is_none() {
                break name;
            }
        };
        let mut new = match launch {
            Some(launch) => machines::launched(&self.cluster, old, launch, &name, created, ready)?,
            None => machines::replacement(old, pool, &name, created, ready),
        };
        for change in self.changes {
            change.apply(&mut new);
        }
        self.launching.insert(name.clone(), new);
        Some(name)
    }

    /// Starts a disruption, and schedules all its events. Returns `None` if the node is gone.
    fn start_disruption(
        &mut self,
        start: &Start<'_>,
        round: &mut Round<'_>,
        now: Time,
    ) -> Option<SimulatedDisruption> {
        let node = &self.cluster.node(start.name)?.clone();
        // This is the pool that may launch a replacement.
        let pool = match start.reason {
            Some(Reason::Empty | Reason::StaticScaleDown) => None,
            _ => self.cluster.pool_of(node),
        };
        let always_replaced =
            pool.is_some_and(|pool| pool.is_static() || !self.cluster.knows_pods());
        let PodMoves { to_nodes, mut to_new_nodes } = round.pod_moves(&self.cluster, node);
        if pool.is_none() {
            to_new_nodes.clear();
        } else if always_replaced {
            let pods = to_new_nodes.into_iter().flat_map(|(_, pods)| pods).collect();
            to_new_nodes = vec![(None, pods)];
        }
        // No node of a merge drains before the new one is ready.
        let command = round.destinations.command_of(start.name);
        let launches = !to_new_nodes.is_empty()
            || command
                .is_some_and(|command| command.nodes.len() > 1 && !command.launches.is_empty());
        let beginning = DisruptionStart {
            karpenter: self.karpenter,
            node,
            reason: start.reason.as_ref(),
            since: start.since,
            launches,
            preparation: start.preparation,
            in_the_way: &round.in_the_way,
        };
        let times =
            DisruptionTimes::of(beginning, self.scenario, &self.at_rest, &mut self.pacing, now);
        let DisruptionTimes { ready, drain_starts, ref drain, end, .. } = times;

        for (pod_index, gap) in &times.gaps {
            self.gaps.note(&node.pods()[*pod_index], gap.clone());
        }
        let stuck: Vec<_> = drain
            .pods
            .iter()
            .filter(|pod| end.is_none() && pod.how == Fate::Stuck)
            .cloned()
            .collect();
        let stuck_names: Vec<_> = stuck.iter().map(|pod| pod.pod.clone()).collect();
        let can_leave =
            |pod: &&Pod| stuck_names.is_empty() || !stuck_names.contains(&pod.full_name());
        let mut replacement = None;
        for (launch, pods) in to_new_nodes {
            let pods: HashSet<_> = pods.into_iter().filter(can_leave).map(key_of).collect();
            if pods.is_empty() && !always_replaced {
                continue;
            }
            let known = launch.and_then(|(key, _)| round.names.get(&key).cloned());
            let new = known.or_else(|| {
                self.launch(node, launch.map(|(_, launch)| launch), start.since, ready)
            });
            let Some(new) = new else { continue };
            round.names.extend(launch.map(|(key, _)| (key, new.clone())));
            replacement.get_or_insert_with(|| new.clone());
            self.schedule(ready, Event::Ready { old: node.name.clone(), new, pods });
        }
        let evicted = count_by_pdb(
            &self.cluster,
            node.reschedulable_pods()
                .filter(can_leave)
                .filter(|pod| pod.is_active() && pod.is_ready()),
        );
        let replacement_type = match &replacement {
            Some(name) if self.cluster.catalog().is_some() => {
                self.launching.get(name).and_then(|new| new.labels.text(INSTANCE_TYPE).cloned())
            }
            _ => None,
        };
        let disruption = SimulatedDisruption {
            name: node.name.clone(),
            pool: node.pool_name.clone(),
            reason: start.reason.clone(),
            why: start.why.clone(),
            start: start.preparation.map_or(start.since, |preparation| preparation.since),
            end,
            replacement_type,
            replacement,
            awaits_volumes: drain.awaits_volumes,
            cut_short: drain.cut_short().cloned().collect(),
            stuck: stuck.into_iter().filter(|pod| pod.protection.is_some()).collect(),
        };

        let (index, is_leaving, entry) =
            (node.index, node.is_leaving(), Recorded::of(node, start.reason.as_ref(), start.since));
        // The evicted pods use up their PDBs from the start of the drain until they are back.
        self.schedule(
            drain_starts,
            Event::Allow(evicted.iter().map(|&(pdb, pods)| (pdb, -pods)).collect()),
        );
        self.schedule(times.pods_back(), Event::Allow(evicted));
        if let Some(end) = end {
            self.schedule(end, Event::Gone(Box::new(entry)));
        }
        if !is_leaving && let Some(reason) = &start.reason {
            machines::begin_leaving(
                self.cluster.node_mut(index),
                reason,
                reason.class_in(self.karpenter),
                now,
            );
        }
        self.starting.expect(times.successors);
        self.make_moves(index, &to_nodes, drain_starts);
        Some(disruption)
    }

    /// Moves pods to existing nodes. That happens at once, so the same capacity is not given away
    /// twice.
    fn make_moves(&mut self, from: NodeIndex, moves: &[(PodKey, &Text)], now: Time) {
        if moves.is_empty() {
            return;
        }
        let hosts: Vec<_> = moves
            .iter()
            .filter_map(|(pod, to)| Some((pod, *to, self.cluster.node(to)?.index)))
            .collect();
        self.cluster.edit_pods(|nodes| {
            for ((namespace, name), to, host) in hosts {
                let pods =
                    nodes[from].take_pods(|pod| (&pod.name, &pod.namespace) == (name, namespace));
                let arrive = |pod| self.starting.arrive(pod, to, now);
                nodes[host].add_pods(pods.into_iter().map(arrive).collect());
                if let Some(claim) = nodes[host].claim_mut() {
                    claim.last_pod_event = Some(now);
                }
            }
        });
    }

    /// Ends a node's terminating pods that are due.
    fn end_pods(&mut self, name: &str, now: Time) {
        let Some(index) = self.cluster.node(name).map(|node| node.index) else { return };
        self.cluster.edit_pods(|nodes| {
            let is_due = |due| due <= now && now - due <= STUCK_TERMINATING;
            let ended = nodes[index].take_pods(|pod| pod.deleted_at.is_some_and(is_due));
            let successors = ended.into_iter().filter(|pod| pod.is_stateful() || pod.is_daemon());
            nodes[index].add_pods(successors.map(|pod| machines::restarted(pod, now)).collect());
        });
    }

    pub(super) fn advance_to(&mut self, now: Time, journal: &mut Journal) {
        self.play_events(now, journal);
        self.starting.advance_to(&mut self.cluster, now);
    }

    fn play_events(&mut self, now: Time, journal: &mut Journal) {
        // Nodes are added and removed in one edit at the end, since that changes their indexes.
        let (mut readied, mut gone, mut timed_out) = (Vec::new(), Vec::new(), Vec::new());
        while let Some(due) = self.events.first_entry().filter(|next| next.key().0 <= now) {
            match due.remove_entry() {
                ((time, _), Event::Ready { old, new, pods }) => {
                    readied.push((self.cluster.node(&old).map(|old| old.index), new, pods, time))
                }
                (_, Event::Allow(changes)) => {
                    for (pdb, more) in changes {
                        self.cluster.add_allowed_disruptions(pdb, more);
                    }
                }
                ((time, _), Event::PodsEnd(name)) => self.end_pods(&name, time),
                (_, Event::Gone(entry)) => gone.push(*entry),
                (_, Event::TimeOut(name)) => timed_out.push(name),
            }
        }
        if readied.is_empty() && gone.is_empty() && timed_out.is_empty() {
            return;
        }
        let evicted = self.cluster.edit_nodes(|nodes| {
            let mut new_indexes = HashMap::default();
            for (old, name, pods, time) in readied {
                let Some(old) = old else { continue };
                if let Some(new) = self.launching.remove(&name) {
                    journal.note_new_node(&new, Some(nodes[old].name()), time);
                    new_indexes.insert(name.clone(), nodes.len());
                    nodes.push(new);
                }
                let Some(&new) = new_indexes.get(&name) else { continue };
                let pods = nodes[old]
                    .take_pods(|pod| pod.is_reschedulable() && pods.contains(&key_of(pod)));
                let pods = pods.into_iter().map(|pod| self.starting.arrive(pod, &name, time));
                nodes[new].add_pods(pods.collect());
            }
            nodes.retain(|node| !timed_out.contains(&node.name));
            let names = HashSet::from_iter(gone.iter().map(|entry| &entry.node));
            let ended = nodes.extract_if(.., |node| names.contains(&node.name));
            ended.flat_map(|mut node| node.take_pods(|pod| pod.is_reschedulable())).collect()
        });
        self.cluster.add_pending_pods(evicted);
        if let Some(record) = self.cluster.record_mut() {
            let claims = HashSet::from_iter(gone.iter().map(|entry| &entry.claim));
            record.disruptions.retain(|earlier| !claims.contains(&earlier.claim));
            record.disruptions.append(&mut gone);
        }
    }
}
