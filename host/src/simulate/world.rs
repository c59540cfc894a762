//! The cluster as it changes, and the events that are to come.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::journal::Journal;
use super::{Scenario, Simulated, machines};
use crate::cluster::{Class, Cluster, Limit, Node, Pod, Reason, Record, Recorded, Text};
use crate::plan::NodePlan;
use crate::rules::{Drain, DrainedPod, Ending, Facts, Fate, Move, Room, Standing};
use crate::time::{Duration, Time};

/// Karpenter ends no drain sooner.
const LEAST_DRAIN: Duration = Duration::seconds(5);

pub(super) struct World<'a> {
    pub(super) cluster: Cluster,
    /// The disruptions that had begun before the start.
    pub(super) under_way: Vec<Simulated>,
    /// With every PDB as it is while no pod is on the move. A drain waits for the rest to recover.
    rested: Cluster,
    scenario: &'a Scenario,
    /// By their time, and then the order in which they were foreseen.
    events: BTreeMap<(Time, usize), Event>,
    foreseen: usize,
    launched: usize,
}

enum Event {
    /// The replacement is ready, and takes all the pods that can leave.
    Ready {
        old: Text,
        new: Box<Node>,
        stuck: Vec<String>,
    },
    /// For each PDB, by its place, how many more disruptions it allows.
    Allow(Vec<(usize, i64)>),
    Gone(Box<Recorded>),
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
        cluster: &Cluster,
        scenario: &'a Scenario,
        node_repair: bool,
        now: Time,
    ) -> Self {
        let facts = Facts::new(cluster, node_repair, now);
        let mut world = Self {
            cluster: cluster.clone(),
            under_way: Vec::new(),
            rested: cluster.clone(),
            scenario,
            events: BTreeMap::new(),
            foreseen: 0,
            launched: 0,
        };
        let known_since = facts.history_known_since();
        world.cluster.record_mut().get_or_insert(Record {
            version: Record::VERSION,
            known_since,
            gap_until: None,
            disruptions: Vec::new(),
        });
        world.cluster.edit_nodes(|nodes| {
            // A machine that is still launching is most likely one of the replacements made below.
            nodes.retain(|node| node.object.is_some());
            let is_drifting = |node: &&mut Node| {
                scenario.drifting_pools.iter().any(|pool| node.pool_name() == Some(pool))
            };
            nodes
                .iter_mut()
                .filter(is_drifting)
                .filter(|node| !node.is_leaving())
                .for_each(|node| machines::drift(node, now));
        });

        let recovering = recovering_pdbs(cluster);
        recovering.iter().for_each(|&(pdb, more)| world.rested.add_allowed_disruptions(pdb, more));
        world.foresee(
            now + scenario.disruption_time.unwrap_or(scenario.launch_time),
            Event::Allow(recovering),
        );

        let mut moves = Room::new(&facts, |_| false).moves();
        for node in cluster.nodes().iter().filter(|node| node.object.is_some()) {
            if let Standing::Leaving(known) = facts.standing(node) {
                let moves = moves
                    .remove(node.name())
                    .filter(|_| known.reason() == Some(&Reason::Underutilized))
                    .unwrap_or_default();
                let start = Start {
                    name: node.name(),
                    reason: known.reason().cloned(),
                    why: "under way at the start".into(),
                    since: known.started_at().min(now),
                    moves: &moves,
                };
                let disruption = world.set_off(&start, now);
                world.under_way.extend(disruption);
            }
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

    fn set_off(&mut self, start: &Start<'_>, now: Time) -> Option<Simulated> {
        let node = self.cluster.node_named(start.name)?;
        let is_consolidation = matches!(start.reason, Some(Reason::Empty | Reason::Underutilized));
        let is_graceful =
            start.reason.as_ref().is_some_and(|reason| reason.class() == Class::Graceful);
        let pool = self.cluster.pool_of(node);
        // A dump with no pod at all has left them out.
        let always_replaced =
            pool.is_some_and(|pool| pool.is_static) || self.cluster.counts().pods == 0;
        let may_be_replaced = pool.is_some()
            && !is_consolidation
            && (always_replaced || node.reschedulable_pods().next().is_some());

        let exact_end = self.scenario.disruption_time.map(|length| (start.since + length).max(now));
        let ready = exact_end.unwrap_or((start.since + self.scenario.launch_time).max(now));
        let waits_for_launch =
            may_be_replaced && is_graceful && exact_end.is_none() && node.deleted_at().is_none();
        let drain_starts = if waits_for_launch { ready } else { now };
        let ending = Ending::of(&self.cluster, node, start.reason.as_ref(), now);
        let drain = Drain::of(&self.rested, node, ending, drain_starts);
        let drained = drain.end.map(|end| {
            end.max(drain.start + LEAST_DRAIN).max(if may_be_replaced { ready } else { now })
        });
        let end = exact_end.or(drained);
        let stuck: Vec<_> = drain
            .pods
            .iter()
            .filter(|pod| end.is_none() && pod.how == Fate::Stuck)
            .cloned()
            .collect();
        let stuck_names: Vec<_> = stuck.iter().map(|pod| pod.pod.clone()).collect();
        let can_leave = |pod: &&Pod| !stuck_names.contains(&pod.full_name());

        let is_replaced = may_be_replaced
            && (always_replaced || node.reschedulable_pods().any(|pod| can_leave(&pod)));
        let new = pool.filter(|_| is_replaced).map(|pool| {
            let mut names = (self.launched + 1..)
                .map(|number| (number, Text::from(format!("{}-new{number}", pool.name))));
            let (number, name) =
                names.find(|(_, name)| self.rested.node_named(name).is_none()).unwrap_or_default();
            self.launched = number;
            Box::new(machines::replacement(node, pool, &name, start.since, ready))
        });
        let evicted = count_by_pdb(
            &self.cluster,
            node.reschedulable_pods()
                .filter(can_leave)
                .filter(|pod| pod.is_active() && pod.is_ready()),
        );
        let disruption = Simulated {
            name: node.name.clone(),
            pool: node.pool_name.clone(),
            reason: start.reason.clone(),
            why: start.why.clone(),
            start: start.since,
            end,
            replacement: new.as_ref().map(|new| new.name.clone()),
            cut_short: drain.cut_short().cloned().collect(),
            stuck: stuck.into_iter().filter(|pod| pod.protection.is_some()).collect(),
        };

        let (index, is_leaving, entry) =
            (node.index, node.is_leaving(), Recorded::of(node, start.reason.as_ref(), start.since));
        let back =
            end.unwrap_or(drain.pods.iter().filter_map(DrainedPod::gone_at).fold(ready, Time::max));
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
        self.foresee(back, Event::Allow(evicted));
        end.into_iter().for_each(|end| self.foresee(end, Event::Gone(Box::new(entry.clone()))));
        if let Some(reason) = start.reason.as_ref().filter(|_| !is_leaving) {
            machines::begin_leaving(self.cluster.node_mut(index), reason, now);
        }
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
            .filter_map(|each| Some((each, self.cluster.node_named(&each.to)?.index)))
            .collect();
        self.cluster.edit_nodes(|nodes| {
            for (each, host) in hosts {
                let pods = nodes[from]
                    .take_pods(|pod| (&pod.namespace, &pod.name) == (&each.namespace, &each.pod));
                nodes[host]
                    .add_pods(pods.into_iter().map(|pod| machines::restarted(pod, now)).collect());
                nodes[host].claim.iter_mut().for_each(|claim| claim.last_pod_event = Some(now));
            }
        });
    }

    pub(super) fn advance_to(&mut self, now: Time, journal: &mut Journal) {
        let (mut readied, mut gone) = (Vec::new(), Vec::new());
        while let Some(due) = self.events.first_entry().filter(|next| next.key().0 <= now) {
            match due.remove_entry() {
                ((time, _), Event::Ready { old, new, stuck }) => readied.push((
                    self.cluster.node_named(&old).map(|old| old.index),
                    *new,
                    stuck,
                    time,
                )),
                (_, Event::Allow(changes)) => changes
                    .into_iter()
                    .for_each(|(pdb, more)| self.cluster.add_allowed_disruptions(pdb, more)),
                (_, Event::Gone(entry)) => gone.push(*entry),
            }
        }
        if readied.is_empty() && gone.is_empty() {
            return;
        }
        self.cluster.edit_nodes(|nodes| {
            for (old, mut new, stuck, time) in readied {
                let Some(old) = old.map(|old| &mut nodes[old]) else { continue };
                let pods = old.take_pods(|pod| {
                    pod.is_reschedulable()
                        && (stuck.is_empty() || !stuck.contains(&pod.full_name()))
                });
                new.add_pods(pods.into_iter().map(|pod| machines::restarted(pod, time)).collect());
                journal.note_birth(&new, Some(old.name()), time);
                nodes.push(new);
            }
            nodes.retain(|node| gone.iter().all(|entry| entry.node != node.name));
        });
        if let Some(record) = self.cluster.record_mut() {
            record
                .disruptions
                .retain(|earlier| gone.iter().all(|entry| entry.claim != earlier.claim));
            record.disruptions.append(&mut gone);
        }
    }
}

/// For each PDB, by its place, how many of these pods it selects.
fn count_by_pdb<'a>(cluster: &Cluster, pods: impl Iterator<Item = &'a Pod>) -> Vec<(usize, i64)> {
    let mut counts: HashMap<usize, i64> = HashMap::default();
    for place in pods.flat_map(|pod| cluster.pdbs().places_selecting(&pod.namespace, &pod.labels)) {
        *counts.entry(place).or_default() += 1;
    }
    counts.into_iter().collect()
}

/// What the PDBs gain once the pods that are on the move at the start are back.
fn recovering_pdbs(cluster: &Cluster) -> Vec<(usize, i64)> {
    let pods = || {
        cluster
            .nodes()
            .iter()
            .flat_map(Node::pods)
            .chain(cluster.unbound_pods())
            .filter(|pod| !pod.is_finished)
    };
    let moving =
        count_by_pdb(cluster, pods().filter(|pod| pod.deleted_at.is_some() || pod.is_pending));
    let present: HashMap<_, _> = if moving.is_empty() {
        HashMap::default()
    } else {
        count_by_pdb(cluster, pods().filter(|pod| pod.is_active())).into_iter().collect()
    };
    let gains = moving.into_iter().map(|(place, pods)| {
        let pdb = &cluster.pdbs().all()[place];
        let expected =
            pdb.expected_pods.unwrap_or(present.get(&place).map_or(0, |count| *count as u32));
        let of_expected = |limit: Limit| i64::from(limit.of(expected));
        let at_rest = pdb
            .max_unavailable
            .map(of_expected)
            .or(pdb.min_available.map(|least| i64::from(expected) - of_expected(least)));
        (place, pods.min(at_rest.unwrap_or(0).saturating_sub(pdb.disruptions_allowed)))
    });
    gains.filter(|(_, more)| *more > 0).collect()
}
