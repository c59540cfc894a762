//! The cluster as it changes, and the events that are to come.

use std::collections::BTreeMap;

use super::course::{Course, DisruptionStart};
use super::journal::Journal;
use super::new_nodes::Change;
use super::opening::{self, Leaving, count_by_pdb};
use super::starting::Starting;
use super::{Scenario, SimulatedDisruption, machines};
use crate::cluster::{Cluster, Node, Pod, Reason, Record, Recorded, Text};
use crate::karpenter::Karpenter;
use crate::plan::NodePlan;
use crate::rules::{Fate, Move, Pacing, STUCK_TERMINATING, Situation, launch_deadline};
use crate::time::{Time, round_up};

pub(super) struct World<'a> {
    pub(super) cluster: Cluster,
    /// The disruptions that had begun before the start.
    pub(super) under_way: Vec<SimulatedDisruption>,
    /// With every PDB as it is while no pod is on the move. A drain waits for the rest to recover.
    rested: Cluster,
    pacing: Pacing,
    pub(super) starting: Starting,
    scenario: &'a Scenario,
    changes: &'a [Change],
    karpenter: &'a Karpenter,
    /// By their time, and then the order in which they were foreseen.
    events: BTreeMap<(Time, usize), Event>,
    foreseen: usize,
    launched: usize,
}

enum Event {
    /// The replacement is ready, and has the room of all the pods that can leave.
    Ready {
        old: Text,
        new: Box<Node>,
        stuck: Vec<String>,
    },
    /// For each PDB, by its place, how many more disruptions it allows.
    Allow(Vec<(usize, i64)>),
    /// The pods of this node that were terminating at the start, and are due, end.
    PodsEnd(Text),
    Gone(Box<Recorded>),
    /// Karpenter gives up on this NodeClaim, which has no machine.
    TimeOut(Text),
}

/// A disruption to set off.
struct Start<'a> {
    name: &'a str,
    reason: Option<Reason>,
    why: String,
    since: Time,
    moves: &'a [Move],
}

impl<'a> World<'a> {
    pub(super) fn new(
        situation: &'a Situation,
        scenario: &'a Scenario,
        changes: &'a [Change],
    ) -> Self {
        let Situation { ref cluster, ref karpenter, now, .. } = *situation;
        let mut world = Self {
            cluster: cluster.clone(),
            under_way: Vec::new(),
            rested: cluster.clone(),
            pacing: Pacing::default(),
            starting: Starting::default(),
            scenario,
            changes,
            karpenter,
            events: BTreeMap::new(),
            foreseen: 0,
            launched: 0,
        };
        let known_since = situation.history_known_since();
        world.cluster.record_mut().get_or_insert(Record::new(known_since));
        let is_stalling = |node: &Node| node.is_unlaunched() && situation.stall_on(node).is_some();
        for claim in cluster.nodes().iter().filter(|node| is_stalling(node)) {
            let deadline = launch_deadline(karpenter, claim).map_or(now, round_up);
            world.foresee(deadline.max(now), Event::TimeOut(claim.name.clone()));
        }
        world.cluster.edit_nodes(|nodes| {
            // A machine that is still launching is most likely one of the replacements made below.
            nodes.retain(|node| node.object.is_some() || is_stalling(node));
            let is_drifting = |node: &&mut Node| {
                scenario.drifting_pools.iter().any(|pool| node.pool_name() == Some(pool))
            };
            nodes
                .iter_mut()
                .filter(is_drifting)
                .filter(|node| !node.is_leaving())
                .for_each(|node| machines::drift(node, now));
        });

        let recovering = opening::recovering_pdbs(cluster);
        recovering.iter().for_each(|&(pdb, more)| world.rested.add_allowed_disruptions(pdb, more));
        world.foresee(
            now + scenario.disruption_time.unwrap_or(scenario.launch_time),
            Event::Allow(recovering),
        );

        for node in cluster.nodes().iter().filter(|node| !node.is_leaving()) {
            let due = node.pods().iter().filter_map(|pod| pod.deleted_at);
            for due in due.filter(|due| now - *due <= STUCK_TERMINATING) {
                world.foresee(round_up(due).max(now), Event::PodsEnd(node.name.clone()));
            }
        }
        for Leaving { node, reason, since, moves } in opening::leaving(situation) {
            let why = "under way at the start".into();
            let start =
                Start { name: node.name(), reason: reason.cloned(), why, since, moves: &moves };
            let disruption = world.set_off(&start, now);
            world.under_way.extend(disruption);
        }
        world
    }

    pub(super) fn next_event(&self) -> Option<Time> {
        Some(self.events.first_key_value()?.0.0)
    }

    fn foresee(&mut self, time: Time, event: Event) {
        if !matches!(&event, Event::Allow(changes) if changes.is_empty()) {
            self.foreseen += 1;
            self.events.insert((time, self.foreseen), event);
        }
    }

    pub(super) fn start<'p>(
        &mut self,
        picks: impl Iterator<Item = &'p NodePlan>,
        now: Time,
        journal: &mut Journal,
    ) {
        for pick in picks {
            let why = pick.cause.as_ref().map(ToString::to_string).unwrap_or_default();
            let start = Start {
                name: &pick.name,
                reason: pick.reason.clone(),
                why,
                since: now,
                moves: &pick.moves,
            };
            self.set_off(&start, now)
                .into_iter()
                .for_each(|disruption| journal.note_start(disruption));
        }
    }

    fn set_off(&mut self, start: &Start<'_>, now: Time) -> Option<SimulatedDisruption> {
        let node = self.cluster.node(start.name)?;
        let pool = self
            .cluster
            .pool_of(node)
            .filter(|_| !matches!(start.reason, Some(Reason::Empty | Reason::StaticScaleDown)));
        let always_replaced =
            pool.is_some_and(|pool| pool.is_static()) || !self.cluster.knows_pods();
        let homeless = || {
            node.reschedulable_pods().filter(|pod| !start.moves.iter().any(|each| each.is_of(pod)))
        };
        let launches = pool.is_some() && (always_replaced || homeless().next().is_some());
        let beginning = DisruptionStart {
            karpenter: self.karpenter,
            node,
            reason: start.reason.as_ref(),
            since: start.since,
            launches,
        };
        let course = Course::of(beginning, self.scenario, (&self.rested, &mut self.pacing), now);
        let Course { ready, drain_starts, ref drain, end, .. } = course;

        let stuck: Vec<_> = drain
            .pods
            .iter()
            .filter(|pod| end.is_none() && pod.how == Fate::Stuck)
            .cloned()
            .collect();
        let stuck_names: Vec<_> = stuck.iter().map(|pod| pod.pod.clone()).collect();
        let can_leave =
            |pod: &&Pod| stuck_names.is_empty() || !stuck_names.contains(&pod.full_name());
        let new =
            pool.filter(|_| always_replaced || homeless().any(|pod| can_leave(&pod))).map(|pool| {
                let mut names = (self.launched + 1..)
                    .map(|number| (number, Text::from(format!("{}-new{number}", pool.name))));
                let (number, name) =
                    names.find(|(_, name)| self.rested.node(name).is_none()).unwrap_or_default();
                self.launched = number;
                let mut new = machines::replacement(node, pool, &name, start.since, ready);
                self.changes.iter().for_each(|change| change.apply(&mut new));
                Box::new(new)
            });
        let evicted = count_by_pdb(
            &self.cluster,
            node.reschedulable_pods()
                .filter(can_leave)
                .filter(|pod| pod.is_active() && pod.is_ready()),
        );
        let disruption = SimulatedDisruption {
            name: node.name.clone(),
            pool: node.pool_name.clone(),
            reason: start.reason.clone(),
            why: start.why.clone(),
            start: start.since,
            end,
            replacement: new.as_ref().map(|new| new.name.clone()),
            awaits_volumes: drain.awaits_volumes,
            cut_short: drain.cut_short().cloned().collect(),
            stuck: stuck.into_iter().filter(|pod| pod.protection.is_some()).collect(),
        };

        let (index, is_leaving, entry) =
            (node.index, node.is_leaving(), Recorded::of(node, start.reason.as_ref(), start.since));
        new.into_iter().for_each(|new| {
            self.foresee(
                ready,
                Event::Ready { old: disruption.name.clone(), new, stuck: stuck_names.clone() },
            )
        });
        self.foresee(
            drain_starts,
            Event::Allow(evicted.iter().map(|&(pdb, pods)| (pdb, -pods)).collect()),
        );
        self.foresee(course.pods_back(), Event::Allow(evicted));
        end.into_iter().for_each(|end| self.foresee(end, Event::Gone(Box::new(entry.clone()))));
        if let Some(reason) = start.reason.as_ref().filter(|_| !is_leaving) {
            machines::begin_leaving(
                self.cluster.node_mut(index),
                reason,
                reason.class_in(self.karpenter),
                now,
            );
        }
        self.starting.expect(course.successors);
        self.make_moves(index, start.moves, drain_starts);
        Some(disruption)
    }

    /// At once, so that the room is not given away twice.
    fn make_moves(&mut self, from: usize, moves: &[Move], now: Time) {
        if moves.is_empty() {
            return;
        }
        let hosts: Vec<_> = moves
            .iter()
            .filter_map(|each| Some((each, self.cluster.node(&each.to)?.index)))
            .collect();
        self.cluster.edit_nodes(|nodes| {
            for (each, host) in hosts {
                let pods = nodes[from].take_pods(|pod| each.is_of(pod));
                let arrive = |pod| self.starting.arrive(pod, &each.to, now);
                nodes[host].add_pods(pods.into_iter().map(arrive).collect());
                nodes[host]
                    .claim_mut()
                    .into_iter()
                    .for_each(|claim| claim.last_pod_event = Some(now));
            }
        });
    }

    /// It leaves every node in its place.
    fn end_pods(&mut self, name: &str, now: Time) {
        let Some(index) = self.cluster.node(name).map(|node| node.index) else { return };
        self.cluster.edit_nodes(|nodes| {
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
        let (mut readied, mut gone, mut timed_out) = (Vec::new(), Vec::new(), Vec::new());
        while let Some(due) = self.events.first_entry().filter(|next| next.key().0 <= now) {
            match due.remove_entry() {
                ((time, _), Event::Ready { old, new, stuck }) => {
                    readied.push((self.cluster.node(&old).map(|old| old.index), *new, stuck, time))
                }
                (_, Event::Allow(changes)) => changes
                    .into_iter()
                    .for_each(|(pdb, more)| self.cluster.add_allowed_disruptions(pdb, more)),
                ((time, _), Event::PodsEnd(name)) => self.end_pods(&name, time),
                (_, Event::Gone(entry)) => gone.push(*entry),
                (_, Event::TimeOut(name)) => timed_out.push(name),
            }
        }
        if readied.is_empty() && gone.is_empty() && timed_out.is_empty() {
            return;
        }
        let evicted = self.cluster.edit_nodes(|nodes| {
            for (old, mut new, stuck, time) in readied {
                let Some(old) = old.map(|old| &mut nodes[old]) else { continue };
                let pods = old.take_pods(|pod| {
                    pod.is_reschedulable()
                        && (stuck.is_empty() || !stuck.contains(&pod.full_name()))
                });
                let pods = pods.into_iter().map(|pod| self.starting.arrive(pod, &new.name, time));
                new.add_pods(pods.collect());
                journal.note_birth(&new, Some(old.name()), time);
                nodes.push(new);
            }
            nodes.retain(|node| !timed_out.contains(&node.name));
            let ended =
                nodes.extract_if(.., |node| gone.iter().any(|entry| entry.node == node.name));
            ended.flat_map(|mut node| node.take_pods(|pod| pod.is_reschedulable())).collect()
        });
        self.cluster.add_pending_pods(evicted);
        if let Some(record) = self.cluster.record_mut() {
            record
                .disruptions
                .retain(|earlier| gone.iter().all(|entry| entry.claim != earlier.claim));
            record.disruptions.append(&mut gone);
        }
    }
}
