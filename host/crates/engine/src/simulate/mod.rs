//! Plays a cluster forward with the real planner and plugins, from one event to the next.
//!
//! Each step applies the events that are due, makes a plan, and starts its picks. The clock then
//! jumps to the first time at which anything may change, so no verdict that the planner can foresee
//! changes between two plans. `run` takes the steps, `world` has the cluster and the events, and
//! `journal` records the result.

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
mod pending;
mod preparing;
mod run;
mod scenario;
mod starting;
mod world;

use std::ops::ControlFlow;

pub use outcome::{
    ForcedExpiry, HeldNode, HeldPeriod, Incident, Life, Outage, Rollout, SimulatedDisruption,
    Simulation,
};
pub use scenario::Scenario;

pub(crate) use destinations::{Destinations, LaunchKey, Target};
pub(crate) use machines::launched;
pub(crate) use preparing::ANSWER_TIME;

use crate::cluster::{Cluster, Text};
use crate::plan::{self, PlanError, Plugin};
use crate::rules::Settings;
use crate::time::Time;
use run::{Run, Setup};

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
    let (setup, calendar) = Setup::new(cluster, settings, plugins, from, scenario)?;
    let mut run = Run::new(&setup)?;
    while !run.is_over() {
        if progress(run.now).is_break() {
            return Err(PlanError::Stopped);
        }
        run.step()?;
    }
    Ok(run.finish(calendar, plugins, plan::warnings(&setup.opening, settings, plugins)))
}

/// When some nodes will be gone, as far as a simulation has shown that.
#[doc(hidden)]
pub struct Departures {
    /// The end of each node that has begun to leave, by its name. It is `None` for a drain that is stuck.
    pub ends: foldhash::HashMap<Text, Option<Time>>,
    /// The time up to which it was simulated.
    pub until: Time,
}

/// Simulates until each of these nodes has begun to leave, the scenario is over, or `progress` stops it.
#[doc(hidden)]
pub fn departures(
    cluster: &Cluster,
    settings: &Settings,
    plugins: &[Plugin],
    from: Time,
    scenario: &Scenario,
    mut nodes: Vec<Text>,
    mut progress: impl FnMut(Time) -> ControlFlow<()>,
) -> Result<Departures, PlanError> {
    let (setup, _) = Setup::new(cluster, settings, plugins, from, scenario)?;
    let (mut run, mut ends) = (Run::new(&setup)?, foldhash::HashMap::default());
    loop {
        nodes.retain(|name| match run.journal.disruption_of(name) {
            Some(disruption) => {
                ends.insert(name.clone(), disruption.end);
                false
            }
            None => true,
        });
        if nodes.is_empty() || run.is_over() || progress(run.now).is_break() {
            return Ok(Departures { ends, until: run.now.min(setup.to) });
        }
        run.step()?;
    }
}
