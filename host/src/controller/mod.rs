//! Carries a plan out beside an unmodified Karpenter: `mortise run`, and the commands for operating it.
//!
//! The planner says what Karpenter must be shown, and `steps` turns the difference into writes.
//! `reconciler` decides when each is safe, with no I/O and no clock, and `shell` does the I/O for it.
//! None of this is part of the library's API.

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

pub use options::{PauseOptions, ReleaseOptions, RequestOptions, ResumeOptions, RunOptions};
pub use shell::{
    ConfigSource, MANIFESTS, Outcome, controller_config, pause, release, request, resume, run,
};
pub use write::Write;

/// Returns the plan for a dump, the first writes that the controller would make for it, and any warnings on the flags.
pub fn preview(
    planner: &crate::Planner,
    cluster: &crate::Cluster,
    at: crate::Time,
    options: &RunOptions,
) -> Result<(crate::Plan, Vec<Write>, Vec<String>), crate::PlanError> {
    steps::preview(&planner.loaded, cluster, at, options)
}
