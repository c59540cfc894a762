//! The JSON of each command, as serde types. Scripts rely on it, so a key is only ever added.
//!
//! These types are apart from the results that they describe, so that a result can change and its
//! JSON stay. `mortise schema` prints their doc comments, so write those for the author of a script.

pub(super) mod calendar;
pub(super) mod cost;
pub(super) mod explanation;
pub(super) mod kubelets;
pub(super) mod lint;
pub(super) mod plan;
pub(super) mod pods;
pub(super) mod simulation;
mod sources;
pub(super) mod timeline;
mod values;

pub use values::FormatVersion;
