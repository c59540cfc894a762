//! Decides what the controller writes, and when, so that an unmodified Karpenter follows a plan.
//!
//! The engine's plan makes every pick, and its `plan::steering` says which nodes get permits and
//! which get holds. From there:
//!
//! - `levers` has one type for each thing that mortise writes, which observes, applies and undoes it.
//! - `steps` turns the difference between the cluster and the steering into writes.
//! - `reconciler` decides when to plan, and when to send each write.
//! - `simulation` runs real reconcilers under seeded faults, in tests.
//!
//! **Invariant:** this crate does no I/O and reads no clock. Observations, replies, finished plans and
//! the time go in. Requests, plans to make and the next wake-up come out. All lasting state is on the
//! cluster's objects, so any replica can go on from any moment.

#![allow(missing_docs, reason = "only mortise-host uses this crate")]

pub mod failure;
pub mod levers;
pub mod options;
pub mod probe;
pub mod reconciler;
#[cfg(test)]
mod simulation;
mod standstills;
pub mod steps;
pub mod write;
