//! Carries a plan out beside an unmodified Karpenter: `mortise run`, and the commands for operating
//! it.
//!
//! The crate `mortise-reconciler` decides what to write. `shell` does its I/O with kube-rs, and
//! `shell::commands` has the commands that write once. `on_call` works out what `status` and
//! `history` say. None of this module is part of the library's API.

pub mod on_call;
mod shell;

pub use mortise_reconciler::write::Write;
pub use shell::{
    ConfigSource, MANIFESTS, Outcome, PauseOptions, ReleaseOptions, RequestOptions, ResumeOptions,
    RunOptions, controller_config, observed_history, pause, policy_manifests, release, request,
    resume, run,
};

/// Returns the plan for a dump, the first writes that the controller would make for it, and
/// any warnings on the flags.
pub fn preview(
    planner: &crate::Planner,
    cluster: &mortise_engine::cluster::Cluster,
    at: mortise_engine::time::Time,
    options: &RunOptions,
) -> Result<(mortise_engine::plan::Plan, Vec<Write>, Vec<String>), mortise_engine::plan::PlanError>
{
    mortise_reconciler::steps::preview(&planner.loaded, cluster, at, &options.for_reconciler())
}
