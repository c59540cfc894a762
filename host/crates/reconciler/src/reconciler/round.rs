//! Makes one plan and its writes. That is pure, and the shell runs it on another thread, so that the
//! Lease never waits for a plugin.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use mortise_engine::cluster::{Cluster, NodeIndex, Objects, Record, Text};
use mortise_engine::input::{InputError, unreadable};
use mortise_engine::loaded_config::LoadedConfig;
use mortise_engine::plan::{Ask, Plan, PlanError, Steering, SteeringOptions};
use mortise_engine::rules::Breach;
use mortise_engine::time::Time;

use crate::options::Options;
use crate::standstills::Standstills;
use crate::steps::{Context, Outcomes, Steps};
use crate::write::Target;

/// What the reconciler knows at one time.
pub(super) struct Snapshot {
    pub(super) objects: Objects,
    pub(super) record: Arc<Record>,
    pub(super) config: LoadedConfig,
    pub(super) at: Time,
}

/// All that one plan is made from.
pub struct Job {
    pub(super) snapshot: Snapshot,
    pub(super) options: Options,
    /// The installation's namespace, or `None` for an observer.
    pub(super) namespace: Option<Text>,
    pub(super) outcomes: Outcomes,
    pub(super) asks: BTreeMap<Text, Ask>,
    pub(super) standstills: Standstills,
    /// The objects that refuse our writes, each with the time until which its node is passed over.
    pub(super) unwritable: BTreeMap<Target, Time>,
}

/// What a [`Job`] has come to.
pub struct Round {
    pub cluster: Cluster,
    pub planned: Result<(Plan, Steering), NoPlan>,
    pub steps: Steps,
    pub is_backing_off: bool,
    /// The nodes that are newly seen leaving against a policy, by their names.
    pub(super) breaches: HashMap<Text, Breach>,
    pub(super) standstills: Standstills,
}

/// Why a round has no plan.
#[derive(Debug, thiserror::Error)]
pub enum NoPlan {
    #[error(
        "the Gate belongs to the installation in the namespace {0}, and a cluster takes only one; stop this one, or run `mortise release` to end that"
    )]
    OtherInstallation(Text),
    #[error(transparent)]
    UnreadablePool(Box<InputError>),
    #[error(transparent)]
    Plan(#[from] PlanError),
}

impl Job {
    pub fn run(self) -> Round {
        let Self { snapshot, options, namespace, outcomes, asks, mut standstills, unwritable } =
            self;
        let Snapshot { objects, record, config, at } = snapshot;
        let record = Some(Arc::unwrap_or_clone(record));
        let mut cluster = Objects { record, ..objects }.assemble();
        if !unwritable.is_empty() {
            for index in (0..cluster.nodes().len()).map(NodeIndex::new) {
                let node = cluster.node_mut(index);
                node.unwritable_until = Target::all_of(node)
                    .filter_map(|target| unwritable.get(&target).copied())
                    .max();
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
            bound: &config.bound(),
            namespace: namespace.as_ref(),
            outcomes: &outcomes,
            now: at,
        };
        let mut breaches = HashMap::default();
        let mut plan = || {
            if let Some(namespace) = context.other_installation() {
                return Err(NoPlan::OtherInstallation(namespace.clone()));
            }
            if let Some(error) = cluster.pools().iter().find_map(unreadable) {
                return Err(NoPlan::UnreadablePool(error.into()));
            }
            let (plan, steering) = config.steer(&cluster, at, &steering_options)?;
            if options.enforce {
                breaches = config.breaches(&steering.situation)?;
            }
            Ok((plan, steering))
        };
        let planned = plan();
        let steps = match &planned {
            Ok((plan, steering)) => context.steps(plan, steering, &steering_options),
            Err(NoPlan::OtherInstallation(_)) => Steps::default(),
            Err(_) => context.without_plan(),
        };
        Round { cluster, planned, steps, is_backing_off, breaches, standstills }
    }
}
