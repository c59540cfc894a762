//! What a simulation says.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::Scenario;
use crate::cluster::{CatalogInfo, Reason};
use crate::plan::{Calendar, NodePlan, PluginFailure, Verdict, Warning};
use crate::rules::{Blocker, DrainedPod};
use crate::time::{Duration, Time};

/// How a span of time plays out. [`Self::report`] shows it.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Simulation {
    /// What was simulated.
    pub scenario: Scenario,
    /// Its span, and the budgets over it at the pools' first sizes.
    pub calendar: Calendar,
    /// The disruptions that start in the span, in that order.
    pub disruptions: Vec<SimulatedDisruption>,
    /// The disruptions that were under way at the start.
    pub under_way: Vec<SimulatedDisruption>,
    /// Every managed node, the first ones in name order and then the replacements as they came.
    pub lives: Vec<Life>,
    /// The nodes that still have a reason at the end, and have not gone.
    pub held: Vec<HeldNode>,
    /// What becomes of the drifted nodes. `None` if no node was drifted at the start.
    pub rollout: Option<Rollout>,
    /// The workloads that are left with no ready pod for a while, the longest first.
    pub outages: Vec<Outage>,
    /// Where its prices are from. `None` if it has none.
    pub catalog: Option<CatalogInfo>,
    /// What the nodes cost in an hour, from each of these times on. Empty with no catalog.
    pub costs: Vec<(Time, f64)>,
    /// The enforced plugins.
    pub plugins: Vec<Arc<str>>,
    /// Whether one of them asks pods' owners.
    pub(crate) asks_owners: bool,
    /// The plugins in shadow mode, which take no part.
    pub shadowed: Vec<Arc<str>>,
    /// The facts that the enforced plugins read, and that keep their values throughout. Those of
    /// NodePools, NodeClaims, Nodes and Pods follow the simulated cluster, and are not among them.
    pub facts: Vec<Arc<str>>,
    /// The first failure of each plugin that failed.
    pub failures: Vec<Incident<PluginFailure>>,
    /// The first few warnings of each plugin.
    pub plugin_warnings: Vec<Incident<String>>,
    /// The warnings about the input and the budgets.
    pub warnings: Vec<Warning>,
}

/// The time in which one workload has no ready pod.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Outage {
    /// The workload, as `namespace/Kind/name`.
    pub workload: String,
    /// All that time together.
    pub length: Duration,
    /// How often it happens.
    pub times: usize,
}

/// Something that a plugin did.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Incident<T> {
    /// Its name in the config.
    pub plugin: Arc<str>,
    /// The simulated time at which it first did so.
    pub at: Time,
    /// The failure, or the warning.
    pub what: T,
}

/// One disruption.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct SimulatedDisruption {
    /// The node's name.
    pub name: Arc<str>,
    /// Its NodePool's.
    pub pool: Option<Arc<str>>,
    /// The reason. It is `None` only for a disruption that was under way, where the objects do not
    /// tell.
    pub reason: Option<Reason>,
    /// Why that reason applied, for people.
    pub why: String,
    /// When it takes its slot.
    pub start: Time,
    /// When the node is gone, which may be after the span. `None` for a drain that is stuck.
    pub end: Option<Time>,
    /// The name of the node that takes its pods, if one is launched.
    pub replacement: Option<Arc<str>>,
    /// The instance type of that node, where a catalog tells.
    pub replacement_type: Option<Arc<str>>,
    /// The pods that its drain cuts short.
    pub cut_short: Vec<DrainedPod>,
    /// The protected pods that its drain waits for without end.
    pub stuck: Vec<DrainedPod>,
    /// Its node is kept until its volumes detach.
    pub awaits_volumes: bool,
}

/// One node's time in a simulation.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Life {
    /// Its name.
    pub name: Arc<str>,
    /// Its NodePool's.
    pub pool: Option<Arc<str>>,
    /// The index, in [`Simulation::lives`], of the first node in its line of replacements.
    pub ancestor: usize,
    /// The start of the span, or when it became ready.
    pub from: Time,
    /// The times at which it had a reason and did not go.
    pub held_periods: Vec<HeldPeriod>,
    /// How it went, if it did.
    pub disruption: Option<SimulatedDisruption>,
}

/// A stretch of time in which a node was held.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct HeldPeriod {
    /// Its start.
    pub from: Time,
    /// Its end.
    pub to: Time,
    /// The reason that applied.
    pub reason: Reason,
    /// [`Verdict::Wait`] or [`Verdict::Blocked`].
    pub verdict: Verdict,
    /// What held it, as at its end. A budget is left out beside another blocker.
    pub blockers: Vec<Blocker>,
}

/// A node that has not gone by the end.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct HeldNode {
    /// Since when it has had a reason, without a break.
    pub since: Time,
    /// Its last verdict, with what holds it.
    pub plan: NodePlan,
}

/// What becomes of the nodes that are drifted at the start.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Rollout {
    /// How many they are.
    pub nodes: usize,
    /// How many of them are still there at the end.
    pub left: usize,
    /// When the last is gone. `None` if that is not within the span.
    pub end: Option<Time>,
}

/// A node that reached its `expireAfter`.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct ForcedExpiry<'a> {
    /// Its disruption.
    pub disruption: &'a SimulatedDisruption,
    /// The unbroken time before, in which it had another reason and did not go.
    pub held: &'a [HeldPeriod],
}

impl<'a> ForcedExpiry<'a> {
    /// Each thing that held it, the latest first.
    pub fn held_by(&self) -> Vec<&'a Blocker> {
        let mut seen = BTreeSet::new();
        let blockers = self.held.iter().rev().flat_map(|period| &period.blockers);
        blockers.filter(|blocker| seen.insert((blocker.kind(), blocker.by()))).collect()
    }
}

impl Simulation {
    /// What the nodes cost in an hour, at the start and at the end.
    pub fn hourly(&self) -> Option<(f64, f64)> {
        Some((self.costs.first()?.1, self.costs.last()?.1))
    }

    /// What they cost over the whole span.
    pub fn total_cost(&self) -> Option<f64> {
        let hours = (self.calendar.to - self.calendar.from).as_seconds_f64() / 3600.0;
        Some(self.mean_costs(1).first()? * hours)
    }

    /// The mean hourly cost in each of so many equal parts of the span.
    pub(crate) fn mean_costs(&self, parts: usize) -> Vec<f64> {
        let Calendar { from, to, .. } = self.calendar;
        let position = |time: Time| {
            (time - from).as_seconds_f64() / (to - from).as_seconds_f64() * parts as f64
        };
        let mut means = vec![0.0; if self.costs.is_empty() { 0 } else { parts }];
        let ends = self.costs.iter().skip(1).map(|(time, _)| *time).chain([to]);
        for ((start, hourly), end) in self.costs.iter().zip(ends) {
            let (start, end) = (position(*start), position(end));
            for (part, mean) in
                means.iter_mut().enumerate().take(end.ceil() as usize).skip(start as usize)
            {
                *mean += hourly * (end.min(part as f64 + 1.0) - start.max(part as f64));
            }
        }
        means
    }

    /// How many disruptions start for each reason, in picking order.
    pub fn by_reason(&self) -> BTreeMap<&Reason, usize> {
        let mut counts = BTreeMap::new();
        for reason in self.disruptions.iter().filter_map(|disruption| disruption.reason.as_ref()) {
            *counts.entry(reason).or_default() += 1;
        }
        counts
    }

    /// The most disruptions that are under way at once, and the first time at which they are.
    pub fn peak(&self) -> Option<(usize, Time)> {
        let all = self.under_way.iter().chain(&self.disruptions);
        let edges = all.flat_map(|disruption| {
            [
                Some((disruption.start.max(self.calendar.from), 1)),
                disruption.end.map(|end| (end, -1)),
            ]
        });
        let mut edges: Vec<(Time, isize)> = edges.flatten().collect();
        // An end sorts before a start at the same time, so the two do not count as overlapping.
        edges.sort_unstable();
        let (mut count, mut peak) = (0, None);
        for (time, change) in edges {
            count += change;
            if count > peak.map_or(0, |(most, _)| most) {
                peak = Some((count, time));
            }
        }
        peak.map(|(most, time)| (most.unsigned_abs(), time))
    }

    /// The nodes that reached their `expireAfter`, in the order of their times.
    pub fn forced_expiries(&self) -> Vec<ForcedExpiry<'_>> {
        let expired = self.lives.iter().filter_map(|life| {
            let disruption = life.disruption.as_ref().filter(|disruption| {
                disruption.reason == Some(Reason::Expired) && !self.under_way.contains(disruption)
            })?;
            let unbroken = life.held_periods.chunk_by(|a, b| a.to == b.from).next_back();
            let lasts = |periods: &&[HeldPeriod]| {
                periods.last().is_some_and(|period| period.to == disruption.start)
            };
            Some(ForcedExpiry { disruption, held: unbroken.filter(lasts).unwrap_or_default() })
        });
        let mut expired: Vec<_> = expired.collect();
        expired.sort_by_key(|disruption| disruption.disruption.start);
        expired
    }

    /// The pods that a drain cuts short, each with its disruption.
    pub fn cut_short(&self) -> impl Iterator<Item = (&SimulatedDisruption, &DrainedPod)> {
        self.under_way
            .iter()
            .chain(&self.disruptions)
            .flat_map(|disruption| disruption.cut_short.iter().map(move |pod| (disruption, pod)))
    }

    /// The disruptions that never end, and so keep their slots.
    pub fn stuck(&self) -> impl Iterator<Item = &SimulatedDisruption> {
        self.under_way.iter().chain(&self.disruptions).filter(|disruption| disruption.end.is_none())
    }

    /// Whether an enforced plugin failed at any time.
    pub fn is_degraded(&self) -> bool {
        !self.failures.is_empty()
    }
}
