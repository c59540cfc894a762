//! Tests of Karpenter's rules and of the planner, which need no wasmtime, kube or tokio.

mod support;

mod blockers;
mod budgets;
mod fit;
mod forceful;
mod graceful;
mod input;
mod limits;
mod pauses;
mod prices;
mod promises;
mod repair;
mod replacement;
mod requests;
mod soft_constraints;
mod threads;
