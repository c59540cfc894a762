//! Records what happens to each node while a simulation runs.

use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::HashMap;
use index_vec::IndexVec;

use super::{
    HeldNode, HeldPeriod, Incident, Life, Rollout, Scenario, SimulatedDisruption, Simulation,
};
use crate::cluster::{Cluster, Node, NodeIndex, Text};
use crate::plan::{
    Calendar, LogLine, Mode, NodePlan, Plugin, PluginFailure, PluginOutcome, Verdict, Warning,
};
use crate::rules::{Blocker, Situation};
use crate::time::Time;

/// Beyond this many, a node's periods are told apart only by their reason.
const MOST_DETAILED_PERIODS: usize = 24;
const MOST_WARNINGS: usize = 3;

index_vec::define_index_type! {
    /// The index of a node's [`Life`]. Unlike the node's own index, it stays the same as nodes come and go.
    struct LifeIndex = usize;
}

#[derive(Default)]
pub(super) struct Journal {
    lives: IndexVec<LifeIndex, Life>,
    /// The life of each node, by the node's name.
    life_of: HashMap<Text, LifeIndex>,
    /// The hold of each life whose node the last plan has held.
    holds: IndexVec<LifeIndex, Option<Hold>>,
    /// The lives that have a hold.
    held: Vec<LifeIndex>,
    /// How many plans have been noted.
    plans: usize,
    /// The nodes that were drifted at the start.
    drifted: Vec<LifeIndex>,
    disruptions: Vec<SimulatedDisruption>,
    under_way: Vec<SimulatedDisruption>,
    costs: Vec<(Time, f64)>,
    failures: Vec<Incident<PluginFailure>>,
    plugin_warnings: Vec<Incident<String>>,
}

/// The state of a node that has a reason, and has not been picked.
struct Hold {
    since: Time,
    /// The number of the last plan that held the node.
    plan: usize,
    /// A hash of what holds the node in its last period.
    digest: u64,
    /// The node's index in the last plan.
    node_index: NodeIndex,
}

impl Journal {
    pub(super) fn new(cluster: &Cluster, under_way: &[SimulatedDisruption], from: Time) -> Self {
        let mut journal = Self::default();
        for node in cluster.nodes().iter().filter(|node| node.is_managed() && node.object.is_some())
        {
            if node.has_drifted() && node.mark().is_none() {
                journal.drifted.push(journal.lives.next_idx());
            }
            journal.note_new_node(node, None, from);
        }
        for disruption in under_way {
            journal.attach(disruption);
        }
        Self { under_way: under_way.into(), ..journal }
    }

    pub(super) fn disruptions(&self) -> usize {
        self.disruptions.len()
    }

    /// Returns the disruption of the node that has this name, once that has begun.
    pub(super) fn disruption_of(&self, name: &str) -> Option<&SimulatedDisruption> {
        self.lives[*self.life_of.get(name)?].disruption.as_ref()
    }

    pub(super) fn note_new_node(&mut self, node: &Node, replaced: Option<&str>, from: Time) {
        let life_index = self.lives.next_idx();
        let ancestor = replaced
            .and_then(|name| self.life_of.get(name))
            .map_or(life_index.index(), |earlier| self.lives[*earlier].ancestor);
        self.life_of.insert(node.name.clone(), life_index);
        self.holds.push(None);
        self.lives.push(Life {
            name: node.name.clone(),
            pool: node.pool_name.clone(),
            ancestor,
            from,
            held_periods: Vec::new(),
            disruption: None,
        });
    }

    pub(super) fn note_cost(&mut self, situation: &Situation) {
        if let Some(hourly) = situation.hourly_cost()
            && self.costs.last().is_none_or(|(_, last)| (hourly - last).abs() > 1e-9)
        {
            self.costs.push((situation.now, hourly));
        }
    }

    pub(super) fn note_start(&mut self, disruption: SimulatedDisruption) {
        self.attach(&disruption);
        self.disruptions.push(disruption);
    }

    fn attach(&mut self, disruption: &SimulatedDisruption) {
        if let Some(life_index) = self.life_of.get(&disruption.name) {
            self.lives[*life_index].disruption = Some(disruption.clone());
        }
    }

    /// Starts and ends the periods by what has changed since the plan `before`. A period gets its end
    /// and its blockers when it is over.
    pub(super) fn note_plan(&mut self, before: &[NodePlan], nodes: &[NodePlan], now: Time) {
        self.plans += 1;
        let earlier = std::mem::take(&mut self.held);
        let end = |period: &mut HeldPeriod, hold: &Hold| {
            period.to = now;
            period.blockers =
                notable_blockers(&before[hold.node_index].blockers).cloned().collect();
        };
        for (node_index, node) in (0..).map(NodeIndex::new).zip(nodes) {
            if !matches!(node.verdict, Verdict::Wait | Verdict::Blocked) {
                continue;
            }
            let Some(reason) = &node.reason else { continue };
            let Some(&life_index) = self.life_of.get(&node.name) else { continue };
            let (periods, hold) =
                (&mut self.lives[life_index].held_periods, self.holds[life_index].take());
            let (digest, is_full) =
                (digest(&node.blockers), periods.len() >= MOST_DETAILED_PERIODS);
            match periods.last_mut().zip(hold.as_ref()) {
                Some((period, hold))
                    if period.reason == *reason && (hold.digest == digest || is_full) => {}
                last => {
                    if let Some((period, hold)) = last {
                        end(period, hold);
                    }
                    let (reason, blockers) = (reason.clone(), Vec::new());
                    periods.push(HeldPeriod {
                        from: now,
                        to: now,
                        reason,
                        verdict: node.verdict,
                        blockers,
                    });
                }
            }
            let since = hold.map_or(now, |hold| hold.since);
            self.holds[life_index] = Some(Hold { since, plan: self.plans, digest, node_index });
            self.held.push(life_index);
        }
        // The nodes that are left over are no longer held.
        for life_index in earlier {
            if let Some(hold) = self.holds[life_index].take_if(|hold| hold.plan != self.plans)
                && let Some(period) = self.lives[life_index].held_periods.last_mut()
            {
                end(period, &hold);
            }
        }
    }

    /// Keeps each plugin's first failure, and its first few warnings.
    pub(super) fn note_plugins(&mut self, plugins: &[PluginOutcome], now: Time) {
        for PluginOutcome { name, failure, usage, .. } in plugins {
            if let Some(failure) = failure
                && self.failures.iter().all(|incident| incident.plugin != *name)
            {
                self.failures.push(Incident {
                    plugin: name.clone(),
                    at: now,
                    what: failure.clone(),
                });
            }
            for line in &usage.log {
                let known =
                    || self.plugin_warnings.iter().filter(|incident| incident.plugin == *name);
                if let LogLine::Warning(text) = line
                    && known().count() < MOST_WARNINGS
                    && known().all(|incident| incident.what != *text)
                {
                    self.plugin_warnings.push(Incident {
                        plugin: name.clone(),
                        at: now,
                        what: text.clone(),
                    });
                }
            }
        }
    }

    /// Ends the periods that are still open, and returns the result. `last` is the last plan.
    pub(super) fn finish(
        mut self,
        scenario: &Scenario,
        calendar: Calendar,
        last: Vec<NodePlan>,
        plugins: &[Plugin],
        warnings: Vec<Warning>,
    ) -> Simulation {
        let mut held = Vec::new();
        for plan in last {
            if let Some(&life_index) = self.life_of.get(&plan.name)
                && let Some(Hold { since, .. }) = self.holds[life_index]
            {
                if let Some(period) = self.lives[life_index].held_periods.last_mut() {
                    (period.to, period.blockers) =
                        (calendar.to, notable_blockers(&plan.blockers).cloned().collect());
                }
                held.push(HeldNode { since, plan });
            } else if plan.verdict == Verdict::Preparing
                && !super::preparing::starts(&plan, scenario)
                && let Some(preparation) = &plan.preparation
            {
                held.push(HeldNode { since: preparation.since, plan });
            }
        }
        held.sort_by_key(|node| node.since);
        let ends = || {
            self.drifted.iter().map(|&life_index| {
                self.lives[life_index].disruption.as_ref()?.end.filter(|end| *end <= calendar.to)
            })
        };
        let left = ends().filter(Option::is_none).count();
        let rollout = Rollout {
            nodes: self.drifted.len(),
            left,
            end: if left == 0 { ends().flatten().max() } else { None },
        };
        let names_in = |mode| {
            crate::plan::in_mode(plugins, mode).iter().map(|plugin| plugin.name.clone()).collect()
        };
        let enforced = crate::plan::in_mode(plugins, Mode::Enforce).into_iter();
        let asks_owners = enforced.clone().any(|plugin| plugin.registration.asks_owners);
        let facts: std::collections::BTreeSet<_> =
            enforced.flat_map(|plugin| plugin.registration.facts.clone()).collect();
        Simulation {
            scenario: scenario.clone(),
            rollout: if rollout.nodes > 0 { Some(rollout) } else { None },
            calendar,
            disruptions: self.disruptions,
            under_way: self.under_way,
            lives: self.lives.raw,
            held,
            outages: Vec::new(),
            catalog: None,
            costs: self.costs,
            asks_owners,
            plugins: names_in(Mode::Enforce),
            shadowed: names_in(Mode::Shadow),
            facts: facts.into_iter().collect(),
            failures: self.failures,
            plugin_warnings: self.plugin_warnings,
            warnings,
        }
    }
}

/// Returns the blockers that are worth showing. Beside another blocker, a budget comes and goes
/// with every other node's turn, and says little.
fn notable_blockers(blockers: &[Blocker]) -> impl Iterator<Item = &Blocker> {
    blockers
        .iter()
        .filter(|blocker| blockers.len() == 1 || !matches!(blocker, Blocker::Budget { .. }))
}

fn digest(blockers: &[Blocker]) -> u64 {
    let mut hasher = foldhash::quality::FixedState::default().build_hasher();
    for blocker in notable_blockers(blockers) {
        match blocker {
            Blocker::Budget { allowance, .. } => (allowance.allowed == Some(0)).hash(&mut hasher),
            other => (other.kind(), other.by()).hash(&mut hasher),
        }
    }
    hasher.finish()
}
