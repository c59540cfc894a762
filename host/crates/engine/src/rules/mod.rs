//! Karpenter's disruption rules, and the config's budgets and safety limits on top of them.
//!
//! Everything here is a function of a snapshot and a time, and returns data.
//!
//! Start at `Situation`, which tells whether a reason applies to a node and what blocks it.
//! `ledger` counts the budgets. `scheduling` simulates where pods go, on which `consolidation` and
//! `replacement` build their commands. `drain` and `shutdown` play out what follows a deletion.
//! `preparing` tells how far the steps have come that plugins want before a node goes.

mod absence;
mod blocker;
mod breach;
mod calendar;
mod cause;
mod command;
mod consolidation;
mod doubt;
mod drain;
mod forceful;
mod history;
mod ledger;
mod node_settings;
mod pacing;
mod premises;
mod preparation;
mod preparing;
mod prices;
mod protection;
mod provisioning;
mod repair;
mod replacement;
mod rollout;
mod safety;
mod scheduling;
mod settings;
mod shutdown;
mod situation;
mod stall;
mod startup;
mod static_pools;
mod successor;
mod wait;
mod zonal_shifts;

pub use absence::Absence;
pub use blocker::{Blocker, Undone};
pub use breach::Breach;
pub use calendar::Stretch;
pub(crate) use calendar::{each_change, stretches};
pub use cause::Cause;
pub use command::{Command, Decision, Destination, Launch, Move};
pub use consolidation::{Alternative, RuledOut, Unconsolidatable};
pub(crate) use consolidation::{
    Consolidation, ConsolidationMethods, Declined, MOST_MERGED, Merge, Proposal,
    interleave_by_pool, multi_node_candidates, search,
};
pub use doubt::Doubt;
pub use drain::{Drain, DrainedPod, Fate, Skip, Tier};
pub(crate) use drain::{Ending, GuardedPod, STUCK_TERMINATING, Surroundings};
pub(crate) use history::of_gone;
pub use history::{Disruption, unrecorded};
pub use ledger::{Allowance, BudgetRef, BudgetState, BudgetUse, Consumption};
pub(crate) use ledger::{Ledger, Slots};
pub(crate) use node_settings::{SettingsSource, class_of};
pub(crate) use pacing::{POD_START, Pacing, successor_ready};
pub(crate) use premises::Premises;
pub use preparation::{Preparation, PreparationStep, StepState, Task};
pub(crate) use preparing::{LONGEST_PREPARATION, WantedStep};
pub(crate) use provisioning::provision;
pub(crate) use replacement::{Replacement, Replacer};
pub use rollout::Rollout;
pub(crate) use safety::SafetyLimits;
pub(crate) use scheduling::{Goal, PodError, Results, Scheduler, Undo};
pub use scheduling::{KeptOut, Obstacle};
pub use settings::{ConfigBudget, PoolSet, Safety, Scope, Settings, UnknownPlugin};
pub use shutdown::{Shutdown, StoppedPod};
pub use situation::Situation;
pub(crate) use situation::{NodePhase, Prefetch};
pub use startup::Startup;
pub(crate) use startup::launch_deadline;
pub(crate) use successor::CORDON_TAINT;
pub use successor::Refusal;
pub use wait::Wait;
