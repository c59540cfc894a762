//! Why there is no plan.

use std::sync::Arc;

use crate::karpenter::VersionError;
use crate::time::{self, Duration, SUPPORTED_YEARS, Time};

/// Why there is no plan.
#[derive(thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's doc covers its fields")]
pub enum PlanError {
    /// A plugin ran into its wall-clock limit. That depends on how busy the machine is, so it
    /// must not decide a verdict.
    #[error(
        "plugin {plugin:?} ran for more than {}, so there is no plan; raise its limits.time if \
         the machine is just busy",
        time::format_duration(*limit)
    )]
    #[non_exhaustive]
    OutOfTime { plugin: Arc<str>, limit: Duration },
    /// Schedules cannot be evaluated at this time.
    #[error(
        "cannot plan for {}: the year must be from {} to {}",
        time::format_time(*at), SUPPORTED_YEARS.start(), SUPPORTED_YEARS.end()
    )]
    #[non_exhaustive]
    UnsupportedTime { at: Time },
    /// A calendar cannot be this long, or this short.
    #[error("the span must be from 1s to 366d")]
    #[non_exhaustive]
    UnsupportedSpan { length: Duration },
    /// The node that was asked about is not in the cluster.
    #[error(
        "no Node or NodeClaim is named {name:?}{}",
        nearest.as_ref().map(|nearest| format!("; did you mean {nearest:?}?")).unwrap_or_default()
    )]
    #[non_exhaustive]
    NoSuchNode { name: String, nearest: Option<String> },
    /// Neither the cluster, its Events nor the history has the pod or the workload that was asked about.
    #[error("no pod or workload is named {name:?}, and neither Events nor the history know it{}", nearest.as_ref().map(|nearest| format!("; did you mean {nearest:?}?")).unwrap_or_default())]
    #[non_exhaustive]
    NoSuchPod { name: String, nearest: Option<String> },
    /// A timeline was asked for a node that only Events or the history still know.
    #[error("{name} no longer exists; `mortise explain` says why and when it went")]
    #[non_exhaustive]
    Gone { name: String },
    /// The scenario is not sound, or would run without end.
    #[error("cannot simulate: {cause}")]
    #[non_exhaustive]
    CannotSimulate { cause: String },
    /// The caller's callback stopped the simulation.
    #[error("the simulation was stopped")]
    Stopped,
    /// Karpenter does not drain the node that a timeline was asked for.
    #[error("{name} has no NodeClaim, so Karpenter does not drain it; ask with --cause power-off")]
    #[non_exhaustive]
    Unmanaged { name: String },
    /// The cluster was read without a field that a plugin needs.
    #[error(
        "plugin {plugin:?} reads {field}, which was not kept of this cluster; make the dump \
         with this config or, in the library, read it with this planner's input()"
    )]
    #[non_exhaustive]
    MissingField { plugin: Arc<str>, field: String },
    /// The cluster was read for lint and is asked another question, or the other way round.
    #[error("read a cluster with Input::for_lint to lint it, and without for all else")]
    WrongInput,
    /// The cluster's Pod runs a Karpenter whose rules are not known.
    #[error(transparent)]
    Karpenter(#[from] VersionError),
    /// The operating system refused the thread that plugins run on.
    #[error("cannot start a thread for the plugins: {0}")]
    NoThread(#[source] std::io::Error),
}

crate::debug_as_display!(PlanError);
