//! Follows the cluster through the moves that Karpenter will make, and sums what they save.
//!
//! Invariant: every [`Waste`] names only nodes of the real cluster. A node that a move has launched
//! stands for the real nodes that it has replaced.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};

use super::Waste;
use crate::cluster::{Cluster, Node, Pod, Text};
use crate::rules::{Command, Scheduler, Situation, provision};
use crate::simulate::{Destinations, LaunchKey, Target, launched};

pub(super) struct Projection<'s> {
    /// The real cluster, before any move.
    first: &'s Situation,
    /// For each node that a move has launched, the real ones that it stands for.
    origins: HashMap<Text, Vec<Text>>,
    /// For each leaving node whose drain is stuck, what the end of that drain would save.
    stuck: HashMap<Text, f64>,
    /// The nodes that the moves so far have removed.
    gone: Vec<Text>,
    saving: f64,
}

impl<'s> Projection<'s> {
    /// Starts from the real cluster. A node that is leaving is as good as gone, unless its drain is
    /// stuck.
    pub(super) fn new(first: &'s Situation) -> Self {
        let mut projection = Self {
            first,
            origins: <_>::default(),
            stuck: <_>::default(),
            gone: Vec::new(),
            saving: 0.0,
        };
        let leaving = Vec::from_iter(first.cluster.nodes().iter().filter(|node| node.is_leaving()));
        if leaving.is_empty() {
            return projection;
        }
        let commands = provision(&mut Scheduler::newest_first(first), &leaving);
        for (node, command) in leaving.into_iter().zip(commands) {
            let saving = Command { price: first.price(node), ..command }.saving().unwrap_or(0.0);
            if first.drain(node).end.is_none() {
                projection.stuck.insert(node.name.clone(), saving.max(0.0));
            } else if saving > 0.0 {
                projection.gone.push(node.name.clone());
                projection.saving += saving;
            }
        }
        projection
    }

    /// Returns what it would save if a node's stuck drain ended: its price, less that of the nodes
    /// which its pods still need. It is `None` for any other node.
    pub(super) fn stuck_saving(&self, node: &Node) -> Option<f64> {
        self.stuck.get(&node.name).copied()
    }

    pub(super) fn is_launched(&self, node: &Node) -> bool {
        self.origins.contains_key(&node.name)
    }

    /// Adds the nodes and the savings of these commands to the totals.
    pub(super) fn count(&mut self, commands: &[Command]) {
        self.gone.extend(commands.iter().flat_map(|command| command.nodes.clone()));
        self.saving += commands.iter().filter_map(Command::saving).sum::<f64>();
    }

    pub(super) fn saved(&self) -> Waste {
        self.waste(self.saving, &self.gone)
    }

    /// Returns the real nodes that a node stands for, which is itself unless a move has launched
    /// it.
    pub(super) fn real_names<'n>(&'n self, name: &'n Text) -> &'n [Text] {
        self.origins.get(name).map_or(std::slice::from_ref(name), Vec::as_slice)
    }

    pub(super) fn waste<'n>(
        &'n self,
        saving: f64,
        nodes: impl IntoIterator<Item = &'n Text>,
    ) -> Waste {
        let names = BTreeSet::from_iter(nodes.into_iter().flat_map(|name| self.real_names(name)));
        let mut waste = Waste::default();
        if self.first.has_prices() {
            waste.saving = Some(saving);
        }
        for name in names {
            if let Some(free) = self.first.cluster.node(name).and_then(Node::free) {
                waste.idle_cpu = waste.idle_cpu.saturating_add(free.cpu);
                waste.idle_memory = waste.idle_memory.saturating_add(free.memory);
            }
            waste.nodes.push(name.clone());
        }
        waste
    }

    /// Returns the key that waste is ranked by: its saving, or with no prices its shares of the
    /// cluster's CPU and memory.
    pub(super) fn measure(&self) -> impl Fn(&Waste) -> f64 + use<> {
        let nodes = self.first.cluster.nodes();
        let total =
            |resource| nodes.iter().map(|node| node.allocatable(resource) as f64).sum::<f64>();
        let (cpu, memory) = (total("cpu").max(1.0), total("memory").max(1.0));
        move |waste| {
            waste.saving.unwrap_or(waste.idle_cpu as f64 / cpu + waste.idle_memory as f64 / memory)
        }
    }

    /// Returns the cluster once these commands are done, with each pod where Karpenter's simulation
    /// has put it.
    pub(super) fn apply(&mut self, situation: &Situation, commands: &[Command]) -> Cluster {
        let (cluster, now) = (&situation.cluster, situation.now);
        let mut new_nodes = BTreeMap::new();
        for (number, command) in commands.iter().enumerate() {
            let Some(old) = command.nodes.first().and_then(|name| cluster.node(name)) else {
                continue;
            };
            for (index, launch) in command.launches.iter().enumerate() {
                // No real node has a space in its name.
                let name = Text::from(format!("{} {}", old.name, self.origins.len()));
                let origins = command.nodes.iter().flat_map(|name| self.real_names(name));
                self.origins.insert(name.clone(), origins.cloned().collect());
                let new = launched(cluster, old, launch, &name, now, now);
                if let Some(new) = new {
                    new_nodes.insert(LaunchKey { command_index: number, launch_index: index }, new);
                }
            }
        }
        let destinations = Destinations::of(commands);
        let removed = HashSet::from_iter(commands.iter().flat_map(|command| &command.nodes));
        let mut arrivals: HashMap<Text, Vec<Pod>> = HashMap::default();
        let old_nodes = cluster.nodes().iter().filter(|node| removed.contains(&node.name));
        for pod in old_nodes.flat_map(Node::reschedulable_pods) {
            let target = match destinations.of_pod(pod) {
                Some(Target::Node(name)) => Some(name),
                Some(Target::Launch(key, _)) => new_nodes.get(&key).map(|new| &new.name),
                None => None,
            };
            if let Some(target) = target {
                arrivals.entry(target.clone()).or_default().push(pod.clone());
            }
        }
        let mut after = cluster.clone();
        after.edit_nodes(|nodes| {
            nodes.retain(|node| !removed.contains(&node.name));
            nodes.extend(new_nodes.into_values());
            for node in nodes {
                if let Some(pods) = arrivals.remove(&node.name) {
                    node.add_pods(pods);
                }
            }
        });
        after
    }
}
