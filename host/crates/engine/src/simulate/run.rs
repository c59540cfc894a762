//! Takes a simulation's steps.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::error::SimulationError;
use super::facts::FollowedFacts;
use super::journal::Journal;
use super::new_nodes::Change;
use super::pending::PendingSuccessors;
use super::world::World;
use super::{Scenario, Simulation, preparing};
use crate::cluster::{Cluster, Node, Reason};
use crate::plan::{
    self, Calendar, Finished, Mode, NodePlan, Pass, PlanError, Plugin, PluginOutcome, Warning,
};
use crate::rules::{Command, Premises, Scheduler, Settings, Situation, provision};
use crate::time::{Duration, Time, round_up};

/// A policy that replaces nodes as fast as they come would otherwise run for hours.
pub(super) const MOST_DISRUPTIONS: usize = 200_000;

/// What stays the same throughout a simulation.
pub(super) struct Setup<'a> {
    pub(super) opening: Arc<Situation>,
    pub(super) to: Time,
    settings: &'a Settings,
    scenario: &'a Scenario,
    enforced: Vec<Plugin>,
    changes: Vec<Change>,
    /// The times at which a budget's window opens or closes.
    windows: BTreeSet<Time>,
}

/// A simulation that is under way.
pub(super) struct Run<'a> {
    setup: &'a Setup<'a>,
    /// The time of the next step.
    pub(super) now: Time,
    pub(super) journal: Journal,
    world: World<'a>,
    facts: FollowedFacts<'a>,
    owners: preparing::Owners,
    last_plan: Vec<NodePlan>,
    /// The last plan's plugins, which are freed on another thread during the next.
    spent: Option<Finished>,
}

impl<'a> Setup<'a> {
    pub(super) fn new(
        cluster: &Cluster,
        settings: &'a Settings,
        plugins: &[Plugin],
        from: Time,
        scenario: &'a Scenario,
    ) -> Result<(Self, Calendar), PlanError> {
        let enforced = plan::in_mode(plugins, Mode::Enforce).into_iter().cloned();
        let enforced = Vec::from_iter(enforced.map(Plugin::keeping_answers));
        let calendar = plan::calendar(cluster, settings, &enforced, from, scenario.length, None)?;
        let to = plan::check_time(calendar.to)?;
        scenario.check(cluster)?;
        let opening = plan::checked_situation(cluster, settings, &enforced, calendar.from)?;
        let changes =
            scenario.new_nodes.iter().map(|(field, value)| Change::new(cluster, field, value));
        let changes = changes.collect::<Result<_, _>>()?;
        let reasons = calendar.pools.iter().flat_map(|pool| &pool.reasons);
        let windows =
            reasons.flat_map(|(_, stretches)| stretches).map(|stretch| stretch.to).collect();
        Ok((Self { opening, to, settings, scenario, enforced, changes, windows }, calendar))
    }

    /// Returns the first plan, if it may have steps for the drains that are under way, or else nothing.
    fn plans_for_drains(&self) -> Result<Vec<NodePlan>, PlanError> {
        let Situation { ref cluster, now, .. } = *self.opening;
        let has_steps = |node: &Node| {
            node.is_leaving() && self.enforced.iter().any(|plugin| plugin.prepares(node, now))
        };
        if !cluster.nodes().iter().any(has_steps) {
            return Ok(Vec::new());
        }
        let situation = Arc::new(self.situation(cluster, now));
        let mut plans = plan::verdicts(&situation, self.settings, &self.enforced)?.nodes;
        PendingSuccessors::new(&situation).mark_steps(&mut plans, Node::is_leaving);
        Ok(plans)
    }

    fn situation(&self, cluster: &Cluster, now: Time) -> Situation {
        // A simulation shows what the config would do, whether or not a controller works today.
        let premises = Premises {
            lacks_controller: false,
            has_stalled_controller: false,
            ..Premises::observed(cluster, self.settings)
        };
        Situation::new(cluster, &self.opening.karpenter, now, premises)
    }

    /// Returns the first time after `now` at which the scenario's step or a window calls for a plan.
    fn next_step(&self, now: Time) -> Time {
        let (from, step) = (self.opening.now, self.scenario.step.num_seconds());
        let next = from + Duration::seconds(((now - from).num_seconds() / step + 1) * step);
        self.windows.range(now..).find(|edge| **edge > now).map_or(next, |edge| next.min(*edge))
    }
}

impl<'a> Run<'a> {
    pub(super) fn new(setup: &'a Setup<'a>) -> Result<Self, PlanError> {
        let Setup { opening, scenario, enforced, changes, .. } = setup;
        let world = World::new(opening, &setup.plans_for_drains()?, scenario, changes);
        Ok(Self {
            setup,
            now: opening.now,
            journal: Journal::new(&world.cluster, &world.under_way, opening.now),
            facts: FollowedFacts::new(&opening.cluster, enforced, changes),
            world,
            owners: preparing::Owners::default(),
            last_plan: Vec::new(),
            spent: None,
        })
    }

    pub(super) fn is_over(&self) -> bool {
        self.now >= self.setup.to
    }

    /// Applies the events that are due, makes a plan, starts its picks, and moves the clock on.
    pub(super) fn step(&mut self) -> Result<(), PlanError> {
        let Self { setup, now, ref mut journal, ref mut world, .. } = *self;
        let Setup { settings, scenario, enforced, .. } = setup;
        world.advance_to(now, journal);
        let next_answer = self.owners.answer(&mut world.cluster, now);
        let next_job =
            scenario.job_time.and_then(|time| preparing::end_jobs(&mut world.cluster, time, now));
        self.facts.follow(&mut world.cluster, now);

        let (situation, spent) =
            (Arc::new(setup.situation(&world.cluster, now)), self.spent.take());
        let plan = || plan::verdicts(&situation, settings, enforced);
        let Pass { mut nodes, commands, plugins: finished, .. } =
            rayon::join(plan, || drop(spent)).0?;
        let in_the_way = {
            let mut pending = PendingSuccessors::new(&situation);
            // A disruption that has started has all its times already.
            pending.mark_steps(&mut nodes, |node| !node.is_leaving());
            let starts = |node: &&Node| preparing::starts(&nodes[node.index], scenario);
            pending.in_the_way(situation.cluster.nodes().iter().filter(starts))
        };
        let by_clock = next_change(&situation, &nodes, &finished.outcomes);
        let memory = plan::remember(&situation, enforced, &nodes, &finished.outcomes, |_| None);
        let provisioned = provision_forceful(&situation, &nodes, scenario);
        journal.note_cost(&situation);
        // The world changes in place only once nothing else holds it.
        drop(situation);

        if let Some(record) = world.cluster.record_mut() {
            record.memory = memory;
        }
        journal.note_plan(&self.last_plan, &nodes, now);
        journal.note_plugins(&finished.outcomes, now);
        let next_write = preparing::follow(&mut world.cluster, &nodes, scenario, now);
        world.start(
            nodes.iter().filter(|node| preparing::starts(node, scenario)),
            provisioned.iter().chain(commands.iter().map(Arc::as_ref)),
            in_the_way,
            now,
            journal,
        );
        if journal.disruptions() > MOST_DISRUPTIONS {
            return Err(SimulationError::TooManyDisruptions.into());
        }

        // Only a plugin can tell that a pod has become ready. PDBs have events of their own.
        let pod_ready = if enforced.is_empty() { None } else { world.starting.next_ready() };
        let times = [by_clock, world.next_event(), pod_ready, next_answer, next_job, next_write];
        self.now = times.into_iter().flatten().fold(setup.next_step(now), Time::min);
        (self.spent, self.last_plan) = (Some(finished), nodes);
        Ok(())
    }

    /// Plays the events up to the end, and returns the result. `plugins` include the shadowed ones.
    pub(super) fn finish(
        self,
        calendar: Calendar,
        plugins: &[Plugin],
        warnings: Vec<Warning>,
    ) -> Simulation {
        let Self { setup, mut journal, mut world, facts, last_plan, .. } = self;
        world.advance_to(setup.to, &mut journal);
        journal.note_cost(&setup.situation(&world.cluster, setup.to));
        let mut simulation = journal.finish(setup.scenario, calendar, last_plan, plugins, warnings);
        simulation.facts.retain(|name| !facts.follows(name));
        simulation.outages = world.gaps.outages(&setup.opening.cluster, setup.to);
        simulation.catalog = setup.opening.cluster.catalog_info().cloned();
        simulation
    }
}

/// Returns commands for the picks that the plan has not simulated, such as forceful ones. Their
/// pods take the spare capacity, and the rest get nodes of their size. This needs a catalog.
fn provision_forceful(
    situation: &Situation,
    plans: &[NodePlan],
    scenario: &Scenario,
) -> Vec<Command> {
    let is_unsimulated = |node: &Node| {
        let plan = &plans[node.index];
        preparing::starts(plan, scenario)
            && (plan.command.is_none() || plan.reason == Some(Reason::Empty))
    };
    let has_pods = |node: &&Node| is_unsimulated(node) && !node.load.reschedulable.is_empty();
    let nodes = Vec::from_iter(situation.staying().filter(has_pods));
    if !situation.has_prices() || nodes.is_empty() {
        return Vec::new();
    }
    provision(&mut Scheduler::new(situation, is_unsimulated), &nodes)
}

/// The soonest time at which the clock alone may change a verdict.
fn next_change(
    situation: &Situation,
    nodes: &[NodePlan],
    plugins: &[PluginOutcome],
) -> Option<Time> {
    let of_nodes = nodes.iter().filter_map(|node| node.next_change);
    let asked = plugins.iter().filter_map(|plugin| plugin.ask_again_at);
    let waits = situation.staying().filter_map(|node| situation.waiting_time(node)?.until());
    let changes = of_nodes.chain(asked).chain(waits);
    changes.filter(|time| *time > situation.now).min().map(round_up)
}
