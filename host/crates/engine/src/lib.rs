//! Karpenter's rules: a cluster, a loaded config and a time go in, and a plan comes out.
//!
//! **Invariant:** the same input gives the same answer on any machine. This crate reads only the
//! files that it is given, and has no clock, no network, no async runtime and no WebAssembly. It sees
//! plugins through [`plan::Policy`], and a live cluster through [`input::LiveCluster`].
//!
//! Programs depend on `mortise-host`, which exports the API by name. An item here that is
//! `#[doc(hidden)]` is public only for mortise's other crates, and may change at any time.

pub mod cluster;
pub mod cost;
pub mod input;
pub mod karpenter;
pub mod kubelet;
pub mod lint;
#[doc(hidden)]
pub mod loaded_config;
pub mod plan;
pub mod report;
pub mod rules;
pub mod simulate;
#[doc(hidden)]
pub mod spelling;
#[doc(hidden)]
pub mod text;
#[doc(hidden)]
pub mod threads;
pub mod time;
