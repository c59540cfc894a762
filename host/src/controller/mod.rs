//! Carries a plan out beside an unmodified Karpenter: `mortise run`, and the commands for operating
//! it.
//!
//! The plan makes every pick, and `plan::steering` says which nodes get permits and which get
//! holds. From there:
//!
//! - `levers` has one type for each thing that mortise writes, which observes, applies and undoes
//!   it.
//! - `steps` turns the difference between the cluster and the steering into writes.
//! - `reconciler` decides when to plan and when to send each write. It has no I/O and no clock.
//! - `shell` does the I/O with kube-rs. `shell::commands` has the commands that write once.
//! - `on_call` works out what `status` and `history` say.
//! - `simulation` runs real reconcilers under seeded faults, in tests.
//!
//! All state is on the cluster's objects, so any replica can go on from any moment. None of this
//! module is part of the library's API.

mod failure;
mod levers;
pub mod on_call;
mod options;
mod probe;
mod reconciler;
mod shell;
#[cfg(test)]
mod simulation;
mod standstills;
mod steps;
mod write;

pub use shell::{
    ConfigSource, MANIFESTS, Outcome, PauseOptions, ReleaseOptions, RequestOptions, ResumeOptions,
    RunOptions, controller_config, pause, release, request, resume, run,
};
pub use write::Write;

/// Returns the plan for a dump, the first writes that the controller would make for it, and
/// any warnings on the flags.
pub fn preview(
    planner: &crate::Planner,
    cluster: &crate::Cluster,
    at: crate::Time,
    options: &RunOptions,
) -> Result<(crate::Plan, Vec<Write>, Vec<String>), crate::PlanError> {
    steps::preview(&planner.loaded, cluster, at, &options.for_reconciler())
}
