//! One plan and its writes. It is pure, and runs apart so that the Lease never waits for a plugin.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;

use crate::cluster::{Cluster, Objects, Record, Text};
use crate::controller::RunOptions;
use crate::controller::standstills::Standstills;
use crate::controller::steps::{Context, Outcomes, Steps};
use crate::controller::write::Target;
use crate::input::unreadable;
use crate::loaded_config::LoadedConfig;
use crate::plan::{Ask, Baseline, Plan, Steering, SteeringOptions};
use crate::rules::Breach;
use crate::time::Time;

/// What the reconciler knows at one time.
pub(super) struct Snapshot {
    pub(super) objects: Objects,
    pub(super) record: Arc<Record>,
    pub(super) planner: LoadedConfig,
    pub(super) at: Time,
}

pub(in crate::controller) struct Job {
    pub(super) snapshot: Snapshot,
    pub(super) options: RunOptions,
    /// `None` for an observer.
    pub(super) namespace: Option<Text>,
    pub(super) outcomes: Outcomes,
    pub(super) asks: BTreeMap<Text, Ask>,
    pub(super) standstills: Standstills,
    /// Each with the time until which its node is passed over.
    pub(super) unwritable: BTreeMap<Target, Time>,
}

pub(in crate::controller) struct Round {
    pub(in crate::controller) cluster: Cluster,
    /// The error says why there is none.
    pub(in crate::controller) planned: Result<(Plan, Steering), String>,
    pub(in crate::controller) steps: Steps,
    pub(in crate::controller) is_backing_off: bool,
    /// Among the nodes that are newly seen leaving, by their names.
    pub(super) breaches: HashMap<Text, Breach>,
    pub(super) standstills: Standstills,
}

/// Finds the picks of the last plan that a change has stopped since.
pub(in crate::controller) struct Screening {
    pub(super) snapshot: Snapshot,
    pub(super) baseline: Arc<Baseline>,
}

impl Screening {
    /// Returns their NodeClaims. An error is left for the plan to report.
    pub(in crate::controller) fn run(self) -> Option<Vec<Text>> {
        let Snapshot { objects, record, planner, at } = self.snapshot;
        planner.screen(&assemble(objects, record), at, &self.baseline).ok()
    }
}

impl Job {
    pub(in crate::controller) fn run(self) -> Round {
        let Self { snapshot, options, namespace, outcomes, asks, mut standstills, unwritable } =
            self;
        let Snapshot { objects, record, planner, at } = snapshot;
        let mut cluster = assemble(objects, record);
        if !unwritable.is_empty() {
            for index in 0..cluster.nodes().len() {
                let node = cluster.node_mut(index);
                node.unwritable_until =
                    Target::all_of(node).filter_map(|each| unwritable.get(&each).copied()).max();
            }
        }
        standstills.note(&cluster, &asks, at);
        let is_backing_off = standstills.is_backing_off(at);
        let steering_options = SteeringOptions {
            standstills: standstills.all.clone(),
            asks,
            is_backing_off,
            ..options.steering_options()
        };
        let context = Context {
            cluster: &cluster,
            options: &options,
            bound: &planner.bound(),
            namespace: namespace.as_ref(),
            outcomes: &outcomes,
            now: at,
        };
        let mut breaches = HashMap::default();
        let mut plan = || {
            if let Some(rival) = context.rival() {
                return Err(format!(
                    "the Gate belongs to the installation in the namespace {rival}, and a cluster takes only one; stop this one, or run `mortise release` to end that"
                ));
            }
            if let Some(error) = cluster.pools().iter().find_map(unreadable) {
                return Err(error.to_string());
            }
            let planned = planner
                .steer(&cluster, at, &steering_options)
                .map_err(|error| error.to_string())?;
            if options.enforce {
                breaches =
                    planner.breaches(&planned.1.situation).map_err(|error| error.to_string())?;
            }
            Ok(planned)
        };
        let planned = plan();
        let steps = match &planned {
            Ok((plan, steering)) => context.steps(plan, steering, &steering_options),
            Err(_) if context.rival().is_some() => Steps::default(),
            Err(_) => context.without_plan(),
        };
        Round { cluster, planned, steps, is_backing_off, breaches, standstills }
    }
}

fn assemble(objects: Objects, record: Arc<Record>) -> Cluster {
    Objects { record: Some(Arc::unwrap_or_clone(record)), ..objects }.assemble()
}
