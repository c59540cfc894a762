//! Karpenter's disruption rules, exactly, with sandboxed WebAssembly plugins on top.
//!
//! One pure function is the product: a cluster, a config with its plugins and a time go in, and a
//! [`Plan`] comes out.
//!
//! ```
//! use mortise::{Config, Planner, Verdict};
//!
//! # let dump = mortise::example::CLUSTER.as_bytes();
//! let config = Config::parse(
//!     "mortise.yaml",
//!     "{version: 1, plugins: [{name: weekly, use: 'builtin:max-age', settings: {age: 7d}}]}",
//!     ".",
//! )?;
//! let planner = Planner::new(&config)?;
//! let cluster = planner.input().stream("dump.yaml", dump)?.finish()?;
//! let plan = planner.plan(&cluster, "2027-03-10T12:00:00Z".parse()?)?;
//!
//! for node in plan.nodes.iter().filter(|node| node.verdict == Verdict::Blocked) {
//!     println!("{} is held: {}", node.name, node.blockers[0]);
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Start at [`Planner`]. The root has all that it takes to load, plan and explain, and the modules
//! have the details of each answer.
//!
//! - To add a policy in plain Rust, implement [`Policy`] and pass it to [`Planner::with_plugins`].
//! - Every call blocks, and none needs or minds an async runtime. From async code, call it through
//!   `spawn_blocking`. A [`Planner`] and a [`Cluster`] are `Send`, `Sync` and cheap to clone.
//! - Turn off the default feature `cli` to leave out what only the binary needs. Turn on `oci` for
//!   plugins from registries, `signatures` to verify them, and `kubernetes` to read a live cluster.

#![cfg_attr(
    not(feature = "cli"),
    allow(
        dead_code,
        unused_imports,
        reason = "the commands use them, and that build finds what is dead"
    )
)]

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod authoring;
mod config;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod controller;
pub mod example;
#[cfg(feature = "kubernetes")]
mod live;
mod planner;
#[cfg(feature = "oci")]
mod registry;
#[cfg(feature = "signatures")]
mod signature;
#[cfg(any(feature = "kubernetes", feature = "oci"))]
mod tls;

#[doc(inline)]
pub use cluster::{Cluster, Node, NodePool, Pod, Reason};
pub use config::{Config, ConfigError};
#[doc(inline)]
pub use input::{Input, InputError};
pub use mortise_engine::text::printable;
pub use mortise_sandbox::compile_plugins_apart;
#[doc(inline)]
pub use plan::{
    Checklist, Evaluation, Explanation, Failure, NodePlan, Plan, PlanError, Plugin, Policy,
    Proposals, Rating, Registration, Ruling, Verdict,
};
pub use planner::Planner;
#[doc(inline)]
pub use rules::Blocker;
#[doc(inline)]
pub use time::{Duration, Time};

/// A compact, read-only snapshot of a cluster. It knows nothing of files, plugins or the clock.
pub mod cluster {
    pub use mortise_engine::cluster::{
        CapacityType, CatalogInfo, Class, Cluster, Condition, Constraint, Counts, Interruption,
        Node, NodePool, Owner, Pause, Pod, Reason, Request, Trouble,
    };
}

/// What a cluster costs, and what Karpenter will save, is kept from saving, and does not find.
pub mod cost {
    pub use mortise_engine::cost::{Blocked, Cost, Hindrance, Miss, Missed, Waste};
}

/// Reads `kubectl` dumps and manifests into a [`Cluster`].
pub mod input {
    #[cfg(feature = "kubernetes")]
    pub use crate::live::Connection;
    pub use mortise_engine::input::{
        CatalogImport, DUMP_COMMAND, Dump, ImportedCatalog, Input, InputError, LiveCluster,
        LiveFailure, Progress, Repository, RepositoryInput,
    };
}

/// Which Karpenter a cluster runs, and what that release does.
pub mod karpenter {
    pub use mortise_engine::karpenter::{Karpenter, Source, Version, VersionError};
}

/// The kubelet's graceful node shutdown: its settings, how they merge, and when they are valid.
pub mod kubelet {
    pub use mortise_engine::kubelet::{
        KubeletVersion, PriorityGroup, RenderError, Rendered, SettingInForce, SettingsFormat,
        ShutdownSettings, ShutdownState, VersionError, Wanted,
    };
}

/// Finds what in a configuration does not do what it seems to.
pub mod lint {
    pub use mortise_engine::lint::{Lint, LintFinding, NotChecked, Severity, SilencedFinding};
}

/// The planner: a cluster, settings, policies and a time go in, and a [`Plan`] comes out.
pub mod plan {
    pub use mortise_engine::plan::{
        Calendar, Change, Checklist, Comparison, Consumer, EndCause, Evaluation, Explanation,
        FactRead, Failure, Finding, Hook, KubeletGroup, Kubelets, LogLine, Mode, NodePlan, Note,
        OnError, Plan, PlanError, Plugin, PluginAnswer, PluginFailure, PluginOutcome,
        PodsExplanation, Policy, PoolCalendar, PoolPlan, Proposals, QueuePosition, Rating,
        Registration, Ruling, Said, Shadow, Step, Timeline, Turn, Usage, Verdict, Warning,
    };
}

/// Plans for people and for scripts. Every sentence about a plan is made here, from its data.
pub mod report {
    pub use mortise_engine::report::{CalendarTable, CostTable, SimulationReport, Table};
}

/// Karpenter's disruption rules, and the config's budgets and safety limits on top of them.
pub mod rules {
    pub use mortise_engine::rules::{
        Absence, Allowance, Alternative, Blocker, BudgetRef, BudgetState, BudgetUse, Cause,
        Command, Consumption, Decision, Destination, Disruption, Doubt, Drain, DrainedPod, Fate,
        KeptOut, Launch, Move, Obstacle, Preparation, PreparationStep, Refusal, Rollout, RuledOut,
        Shutdown, Skip, Startup, StepState, StoppedPod, Stretch, Task, Tier, Unconsolidatable,
        Undone, Wait,
    };
}

/// Plays a cluster forward with the real planner and plugins, from one event to the next.
pub mod simulate {
    pub use mortise_engine::simulate::{
        ForcedExpiry, HeldNode, HeldPeriod, Incident, Life, Outage, Rollout, Scenario,
        SimulatedDisruption, Simulation,
    };
}

/// Durations, cron schedules and the windows that they open. Nothing here reads a clock.
pub mod time {
    pub use mortise_engine::time::{
        Duration, DurationError, Time, UnknownTimeZone, parse_duration,
    };
}
