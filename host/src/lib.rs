//! Karpenter's disruption rules, exactly, with sandboxed WebAssembly plugins on top.
//!
//! One pure function is the product: a cluster, a config with its plugins and a time go in, and a
//! [`Plan`] comes out.
//!
//! ```
//! use mortise::{Config, Planner, Verdict};
//!
//! # let dump = include_bytes!("../assets/example/cluster.yaml").as_slice();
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
//! To add a policy in plain Rust, implement [`Policy`] and pass it to [`Planner::with_plugins`].
//! Turn off the default feature `cli` to leave out what only the binary needs, and turn on `oci`
//! for plugins from registries and `kubernetes` to read a live cluster.

mod cache;
mod cluster;
mod config;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod controller;
mod input;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod kit;
mod kubelet;
mod lint;
mod plan;
mod planner;
mod plugin;
#[cfg(feature = "oci")]
mod registry;
mod report;
mod rules;
mod simulate;
mod spelling;
mod time;

pub use cluster::{
    Class, Cluster, Condition, Constraint, Counts, Node, NodePool, Owner, Pod, Reason,
};
pub use config::{Config, ConfigError};
#[cfg(feature = "kubernetes")]
pub use input::Connection;
pub use input::{DUMP_COMMAND, Input, InputError};
pub use kubelet::{
    KubeletVersion, PriorityGroup, RenderError, Rendered, SettingInForce, SettingsFormat,
    ShutdownSettings, ShutdownState, VersionError, Wanted,
};
pub use lint::{Lint, LintFinding, Severity};
pub use plan::{
    Calendar, Consumer, EndCause, Evaluation, Explanation, Failure, Finding, Hook, KubeletGroup,
    Kubelets, LogLine, Mode, NodePlan, Note, OnError, Place, Plan, PlanError, Plugin, PluginAnswer,
    PluginFailure, PluginOutcome, Policy, PoolCalendar, PoolPlan, Proposals, Rating, Registration,
    Ruling, Said, Shadow, Step, Timeline, Turn, Usage, Verdict, Warning,
};
pub use planner::Planner;
pub use report::{CalendarTable, SimulationReport, Table, printable, to_json, to_yaml};
pub use rules::{
    Absence, Allowance, Blocker, BudgetRef, BudgetState, BudgetUse, Cause, Consumption, Disruption,
    Drain, DrainedPod, Fate, Shutdown, Skip, StoppedPod, Stretch, Tier,
};
pub use simulate::{
    ForcedExpiry, HeldNode, Life, Rollout, Scenario, SimulatedDisruption, Simulation, Spell,
};
pub use time::{Duration, DurationError, Time, UnknownTimeZone, parse_duration};
