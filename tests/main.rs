//! Tests through the binary and the public API, in one program so that wasmtime is linked once.
//!
//! The suites that need other tools are marked as ignored. `scripts/test` gets the tools and runs them.

mod support;

mod blockers;
mod budgets;
mod bundled;
mod cache;
mod calendar;
mod causes;
mod config;
mod drain;
mod dump;
mod explain;
mod facts;
mod fit;
mod forceful;
mod frozen;
mod graceful;
mod history;
mod input;
mod kit;
mod library;
mod limits;
mod lint;
mod manual;
mod output;
mod package;
mod pauses;
mod plugins;
mod promises;
mod recipes;
mod repair;
mod replacement;
mod requests;
mod rollouts;
mod sandbox;
mod shutdown;
mod simulate;
mod soft_constraints;
mod stalls;
mod steering;
mod tooling;
mod user_data;
mod versions;
mod wasi;
mod with_api_server;
mod with_browser;
mod with_controller;
mod with_karpenter;
mod with_kubelet;
mod with_pod_network;
mod with_registry;
mod with_scheduler;
mod with_wasm_toolchain;
