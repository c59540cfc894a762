//! Keeps each node's story while a simulation runs.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use foldhash::HashMap;

use super::world::World;
use super::{HeldNode, Life, Rollout, Scenario, Simulated, Simulation, Spell};
use crate::cluster::{Node, Text};
use crate::plan::{Calendar, LogLine, NodePlan, PluginFailure, PluginOutcome, Verdict};
use crate::rules::Blocker;
use crate::time::Time;

/// Beyond this many, a node's spells are told apart only by their reason.
const MOST_DETAILED_SPELLS: usize = 24;
const MOST_WARNINGS: usize = 3;

#[derive(Default)]
pub(super) struct Journal {
    lives: Vec<Life>,
    pages: HashMap<Text, Page>,
    drifted: Vec<usize>,
    disruptions: Vec<Simulated>,
    under_way: Vec<Simulated>,
    failures: Vec<(Arc<str>, Time, PluginFailure)>,
    plugin_warnings: Vec<(Arc<str>, String)>,
}

struct Page {
    life: usize,
    /// While it has a reason: since when, and a digest of what holds it in its last spell.
    held: Option<(Time, u64)>,
}

impl Journal {
    pub(super) fn new(world: &World<'_>, from: Time) -> Self {
        let mut journal = Self::default();
        for node in
            world.cluster.nodes().iter().filter(|node| node.is_managed() && node.object.is_some())
        {
            let is_drifted =
                node.true_claim_condition("Drifted").is_some() && node.mark().is_none();
            journal.drifted.extend(is_drifted.then_some(journal.lives.len()));
            journal.note_birth(node, None, from);
        }
        for disruption in &world.under_way {
            journal.attach(disruption);
        }
        Self { under_way: world.under_way.clone(), ..journal }
    }

    pub(super) fn disruptions(&self) -> usize {
        self.disruptions.len()
    }

    pub(super) fn note_birth(&mut self, node: &Node, replaced: Option<&str>, from: Time) {
        let life = self.lives.len();
        let ancestor = replaced
            .and_then(|name| self.pages.get(name))
            .map_or(life, |page| self.lives[page.life].ancestor);
        self.pages.insert(node.name.clone(), Page { life, held: None });
        self.lives.push(Life {
            name: node.name.clone(),
            pool: node.pool_name.clone(),
            ancestor,
            from,
            spells: Vec::new(),
            disruption: None,
        });
    }

    pub(super) fn note_start(&mut self, disruption: Simulated) {
        self.attach(&disruption);
        self.disruptions.push(disruption);
    }

    fn attach(&mut self, disruption: &Simulated) {
        if let Some(page) = self.pages.get(&disruption.name) {
            self.lives[page.life].disruption = Some(disruption.clone());
        }
    }

    /// `before` is the plan before.
    pub(super) fn note_plan(
        &mut self,
        [before, nodes]: [&[NodePlan]; 2],
        plugins: &[PluginOutcome],
        now: Time,
    ) {
        for node in nodes {
            let Some(page) = self.pages.get_mut(&node.name) else { continue };
            let spells = &mut self.lives[page.life].spells;
            let was_held = page.held.take();
            if let Some(spell) = spells.last_mut().filter(|_| was_held.is_some()) {
                spell.to = now;
                // Of a node that goes, what held it last says most.
                if node.verdict == Verdict::Disrupt
                    && let Ok(place) = before.binary_search_by(|each| each.name.cmp(&node.name))
                {
                    spell.blockers =
                        before[place].blockers.iter().map(ToString::to_string).collect();
                }
            }
            let (Some(reason), Verdict::Wait | Verdict::Blocked) = (&node.reason, node.verdict)
            else {
                continue;
            };
            let digest = digest(&node.blockers);
            let is_alike = |(_, earlier)| earlier == digest || spells.len() >= MOST_DETAILED_SPELLS;
            if !(was_held.is_some_and(is_alike)
                && spells.last().is_some_and(|spell| spell.reason == *reason))
            {
                let blockers = node.blockers.iter().map(ToString::to_string).collect();
                spells.push(Spell {
                    from: now,
                    to: now,
                    reason: reason.clone(),
                    verdict: node.verdict,
                    blockers,
                });
            }
            page.held = Some((was_held.map_or(now, |(since, _)| since), digest));
        }
        for PluginOutcome { name, failure, usage, .. } in plugins {
            if let Some(failure) =
                failure.as_ref().filter(|_| self.failures.iter().all(|(each, ..)| each != name))
            {
                self.failures.push((name.clone(), now, failure.clone()));
            }
            for line in &usage.log {
                let known = || self.plugin_warnings.iter().filter(|(each, _)| each == name);
                if let LogLine::Warning(text) = line
                    && known().count() < MOST_WARNINGS
                    && known().all(|(_, each)| each != text)
                {
                    self.plugin_warnings.push((name.clone(), text.clone()));
                }
            }
        }
    }

    /// `last` is the last plan.
    pub(super) fn finish(
        mut self,
        scenario: &Scenario,
        calendar: Calendar,
        last: Vec<NodePlan>,
    ) -> Simulation {
        let mut held = Vec::new();
        for plan in last {
            if let Some(&Page { life, held: Some((since, _)) }) = self.pages.get(&plan.name) {
                self.lives[life]
                    .spells
                    .last_mut()
                    .into_iter()
                    .for_each(|spell| spell.to = calendar.to);
                held.push(HeldNode { since, plan });
            }
        }
        held.sort_by_key(|node| node.since);
        let ends = || {
            self.drifted.iter().map(|&life| {
                self.lives[life].disruption.as_ref()?.end.filter(|end| *end <= calendar.to)
            })
        };
        let left = ends().filter(Option::is_none).count();
        let rollout = Rollout {
            nodes: self.drifted.len(),
            left,
            end: ends().flatten().max().filter(|_| left == 0),
        };
        Simulation {
            scenario: scenario.clone(),
            rollout: (rollout.nodes > 0).then_some(rollout),
            calendar,
            disruptions: self.disruptions,
            under_way: self.under_way,
            lives: self.lives,
            held,
            plugins: Vec::new(),
            shadowed: Vec::new(),
            failures: self.failures,
            plugin_warnings: self.plugin_warnings,
            warnings: Vec::new(),
        }
    }
}

/// Beside another blocker, a budget comes and goes with every other node's turn, and says little.
fn digest(blockers: &[Blocker]) -> u64 {
    let mut hasher = DefaultHasher::new();
    for blocker in blockers {
        match blocker {
            Blocker::Budget { allowance, .. } if blockers.len() == 1 => {
                (allowance.allowed == Some(0)).hash(&mut hasher)
            }
            Blocker::Budget { .. } => {}
            other => (other.kind(), other.by()).hash(&mut hasher),
        }
    }
    hasher.finish()
}
