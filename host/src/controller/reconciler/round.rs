//! One plan and its writes. It is pure, and runs apart so that the Lease never waits for a plugin.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::cluster::{Cluster, Kind, Objects, Record, Text};
use crate::controller::RunOptions;
use crate::controller::standstills::Standstills;
use crate::controller::steps::{Outcomes, Steps};
use crate::controller::write::{Target, Write};
use crate::input::unreadable;
use crate::plan::{Baseline, Plan, Screened, Steering, SteeringOptions, Touched, Urgency};
use crate::planner::Planner;
use crate::time::Time;

/// What the reconciler knows at one time.
pub(super) struct Snapshot {
    pub(super) objects: Objects,
    pub(super) record: Arc<Record>,
    pub(super) planner: Planner,
    pub(super) options: RunOptions,
    pub(super) outcomes: Outcomes,
    pub(super) at: Time,
}

pub(in crate::controller) struct Job {
    pub(super) snapshot: Snapshot,
    pub(super) standstills: Standstills,
    /// Each with the time until which its node is passed over.
    pub(super) unwritable: BTreeMap<Target, Time>,
}

pub(in crate::controller) struct Round {
    pub(in crate::controller) cluster: Cluster,
    /// The error says why there is none.
    pub(in crate::controller) planned: Result<(Plan, Steering), String>,
    pub(in crate::controller) steps: Steps,
    pub(super) standstills: Standstills,
}

/// Finds out how soon the changes since the last plan call for another.
pub(in crate::controller) struct Screening {
    pub(super) snapshot: Snapshot,
    pub(super) baseline: Arc<Baseline>,
    pub(super) touched: Touched,
}

pub(in crate::controller) struct Findings {
    pub(super) screened: Screened,
    /// The names of the nodes that are closed.
    pub(super) closed: Vec<Text>,
    pub(super) holds: Vec<Write>,
}

impl Screening {
    /// An error is left for the plan to report.
    pub(in crate::controller) fn run(self) -> Findings {
        let Snapshot { objects, record, planner, options, outcomes, at } = self.snapshot;
        let cluster = assemble(objects, record);
        let screened = planner
            .screen(&cluster, at, (&self.baseline, &self.touched))
            .unwrap_or(Urgency::Normal.into());
        Findings {
            closed: screened
                .closed
                .iter()
                .map(|(place, _)| cluster.nodes()[*place].name.clone())
                .collect(),
            holds: Steps::holds(&cluster, &screened.closed, &options, &outcomes, at),
            screened,
        }
    }
}

impl Job {
    pub(in crate::controller) fn run(mut self) -> Round {
        let Snapshot { objects, record, planner, options, outcomes, at } = self.snapshot;
        let mut cluster = assemble(objects, record);
        for index in 0..cluster.nodes().len() * usize::from(!self.unwritable.is_empty()) {
            let node = cluster.node_mut(index);
            node.unwritable_until =
                Target::all_of(node).filter_map(|each| self.unwritable.get(&each).copied()).max();
        }
        self.standstills.note(&cluster, at);
        let refusing = outcomes.refused.iter().filter(|target| target.kind == Kind::NodePool);
        let unsure_gates = refusing.map(|pool| pool.name.clone()).collect();
        let steering_options = SteeringOptions {
            unsure_gates,
            standstills: self.standstills.0.clone(),
            ..options.steering_options()
        };
        let planned = match cluster.pools().iter().find_map(unreadable) {
            Some(error) => Err(error.to_string()),
            None => {
                planner.steer(&cluster, at, &steering_options).map_err(|error| error.to_string())
            }
        };
        let steps = match &planned {
            Ok((plan, steering)) => {
                Steps::of(&cluster, (plan, steering), &options, &steering_options, &outcomes)
            }
            // Holds stay as they are. Marks have to be judged on every change.
            Err(_) => Steps::retreat(&cluster, "there is no plan", at),
        };
        Round { cluster, planned, steps, standstills: self.standstills }
    }
}

fn assemble(objects: Objects, record: Arc<Record>) -> Cluster {
    Objects { record: Some(Arc::unwrap_or_clone(record)), ..objects }.assemble()
}
