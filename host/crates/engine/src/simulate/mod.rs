//! Plays a cluster forward with the real planner and plugins, from one event to the next.
//!
//! Each step applies the events that are due, makes a plan, and starts its picks. The clock then
//! jumps to the first time at which anything may change, so no verdict that the planner can foresee
//! changes between two plans. `world` has the cluster and the events, and `journal` records the
//! result.

mod destinations;
mod disruption_times;
mod error;
mod facts;
mod journal;
pub(crate) mod machines;
mod new_nodes;
mod opening;
mod outages;
mod outcome;
mod preparing;
mod scenario;
mod starting;
mod world;

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::sync::Arc;

pub use outcome::{
    ForcedExpiry, HeldNode, HeldPeriod, Incident, Life, Outage, Rollout, SimulatedDisruption,
    Simulation,
};
pub use scenario::Scenario;

pub(crate) use destinations::{Destinations, LaunchKey, Target};
pub(crate) use machines::launched;
pub(crate) use preparing::ANSWER_TIME;

use crate::cluster::{Cluster, Node, Reason};
use crate::plan::{self, Mode, NodePlan, Pass, PlanError, Plugin, PluginOutcome};
use crate::rules::{Command, Premises, Scheduler, Settings, Situation, provision};
use crate::time::{Duration, Time, round_up};
use error::SimulationError;
use facts::FollowedFacts;
use journal::Journal;
use new_nodes::Change;
use world::World;

/// A policy that replaces nodes as fast as they come would otherwise run for hours.
const MOST_DISRUPTIONS: usize = 200_000;

/// Runs a simulation. `progress` gets the simulated time at each plan, and can stop it.
#[doc(hidden)]
pub fn simulate(
    cluster: &Cluster,
    settings: &Settings,
    plugins: &[Plugin],
    from: Time,
    scenario: &Scenario,
    mut progress: impl FnMut(Time) -> ControlFlow<()>,
) -> Result<Simulation, PlanError> {
    let enforced: Vec<_> = plan::in_mode(plugins, Mode::Enforce).into_iter().cloned().collect();
    let calendar = plan::calendar(cluster, settings, &enforced, from, scenario.length, None)?;
    let (from, to) = (calendar.from, plan::check_time(calendar.to)?);
    scenario.check(cluster)?;
    let opening = plan::checked_situation(cluster, settings, &enforced, from)?;
    let changes =
        scenario.new_nodes.iter().map(|(field, value)| Change::new(cluster, field, value));
    let changes: Vec<Change> = changes.collect::<Result<_, _>>()?;
    let mut world = World::new(&opening, scenario, &changes);
    let mut facts = FollowedFacts::new(cluster, &enforced, &changes);
    let mut journal = Journal::new(&world.cluster, &world.under_way, from);

    let stretches =
        calendar.pools.iter().flat_map(|pool| &pool.reasons).flat_map(|(_, stretches)| stretches);
    let windows: BTreeSet<Time> = stretches.map(|stretch| stretch.to).collect();

    let situation_at = |cluster: &Cluster, now| {
        // A simulation shows what the config would do, whether or not a controller works today.
        let premises = Premises {
            lacks_controller: false,
            has_stalled_controller: false,
            ..Premises::observed(cluster, settings)
        };
        Situation::new(cluster, &opening.karpenter, now, premises)
    };

    let (mut now, mut last) = (from, Vec::new());
    // One plan's plugins are freed on another thread, during the next.
    let mut spent = None;
    let mut owners = preparing::Owners::default();
    while now < to {
        if progress(now).is_break() {
            return Err(PlanError::Stopped);
        }
        world.advance_to(now, &mut journal);
        let next_answer = owners.answer(&mut world.cluster, now);
        let next_job =
            scenario.job_time.and_then(|time| preparing::end_jobs(&mut world.cluster, time, now));
        facts.follow(&mut world.cluster, now);
        let situation = Arc::new(situation_at(&world.cluster, now));
        let plan = || plan::verdicts(&situation, settings, &enforced);
        let Pass { nodes, commands, plugins: finished, .. } = rayon::join(plan, || drop(spent)).0?;
        let by_clock = next_change(&situation, &nodes, &finished.outcomes);
        let memory = plan::remember(&situation, &enforced, &nodes, &finished.outcomes, |_| None);
        let provisioned = provision_forceful(&situation, &nodes);
        journal.note_cost(&situation);
        // The world changes in place only once nothing else holds it.
        drop(situation);
        if let Some(record) = world.cluster.record_mut() {
            record.memory = memory;
        }
        journal.note_plan(&last, &nodes, now);
        journal.note_plugins(&finished.outcomes, now);
        let next_write = preparing::follow(&mut world.cluster, &nodes, now);
        world.start(
            nodes.iter().filter(|node| preparing::starts(node)),
            provisioned.iter().chain(commands.iter().map(Arc::as_ref)),
            now,
            &mut journal,
        );
        if journal.disruptions() > MOST_DISRUPTIONS {
            return Err(SimulationError::TooManyDisruptions.into());
        }
        let steps = (now - from).num_seconds() / scenario.step.num_seconds() + 1;
        let next_step = from + Duration::seconds(steps * scenario.step.num_seconds());
        let window = windows.range(now..).find(|edge| **edge > now).copied();
        // Only a plugin can tell that a pod has become ready. PDBs have events of their own.
        let pod_ready = if enforced.is_empty() { None } else { world.starting.next_ready() };
        let times =
            [by_clock, window, world.next_event(), pod_ready, next_answer, next_job, next_write];
        now = times.into_iter().flatten().fold(next_step, Time::min);
        (spent, last) = (Some(finished), nodes);
    }
    world.advance_to(to, &mut journal);
    journal.note_cost(&situation_at(&world.cluster, to));
    let warnings = plan::warnings(&opening, settings, plugins);
    let mut simulation = journal.finish(scenario, calendar, last, plugins, warnings);
    simulation.facts.retain(|name| !facts.follows(name));
    simulation.outages = world.gaps.outages(cluster, to);
    simulation.catalog = cluster.catalog_info().cloned();
    Ok(simulation)
}

/// Returns commands for the picks that the plan has not simulated, such as forceful ones. Their
/// pods take the spare capacity, and the rest get nodes of their size. This needs a catalog.
fn provision_forceful(situation: &Situation, plans: &[NodePlan]) -> Vec<Command> {
    let is_unsimulated = |node: &Node| {
        let plan = &plans[node.index];
        preparing::starts(plan) && (plan.command.is_none() || plan.reason == Some(Reason::Empty))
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
