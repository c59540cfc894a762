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
//!   plugins from registries, and `kubernetes` to read a live cluster.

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
mod cache;
pub mod cluster;
mod config;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod controller;
pub mod cost;
pub mod example;
pub mod input;
pub mod karpenter;
pub mod kubelet;
pub mod lint;
#[cfg(feature = "kubernetes")]
mod live;
mod loaded_config;
pub mod plan;
mod planner;
mod plugin;
#[cfg(feature = "oci")]
mod registry;
pub mod report;
pub mod rules;
pub mod simulate;
mod spelling;
mod text;
mod threads;
pub mod time;
#[cfg(any(feature = "kubernetes", feature = "oci"))]
mod tls;

#[doc(inline)]
pub use cluster::{Cluster, Node, NodePool, Pod, Reason};
pub use config::{Config, ConfigError};
#[doc(inline)]
pub use input::{Input, InputError};
#[doc(inline)]
pub use plan::{
    Evaluation, Explanation, Failure, NodePlan, Plan, PlanError, Plugin, Policy, Proposals, Rating,
    Registration, Ruling, Verdict,
};
pub use planner::Planner;
pub use plugin::compile_plugins_apart;
#[doc(inline)]
pub use rules::Blocker;
pub use text::printable;
#[doc(inline)]
pub use time::{Duration, Time};
