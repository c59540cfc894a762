//! Tests through the binary and the public API, in one program so that wasmtime is linked once.
//!
//! The suites that need other tools are marked as ignored. `scripts/test` gets the tools and runs them.

mod support;

mod authoring;
mod bundled;
mod cache;
mod calendar;
mod catalog;
mod causes;
mod cel;
mod churn_guard;
mod config;
mod config_budgets;
mod cost;
mod drain;
mod dump;
mod explain;
mod facts;
mod files;
mod frozen;
mod generated;
mod history;
mod library;
mod lint;
mod manual;
mod output;
mod package;
mod plugins;
mod policies;
mod preparing;
mod recipes;
mod repositories;
mod rollouts;
mod sandbox;
mod shutdown;
mod simulate;
mod stalls;
mod steering;
mod tooling;
mod user_data;
mod versions;
mod wasi;
mod whole_config;
mod with_api_server;
mod with_browser;
mod with_controller;
mod with_cosign;
mod with_gitops_tools;
mod with_karpenter;
mod with_kubelet;
mod with_other_languages;
mod with_pod_network;
mod with_registry;
mod with_scheduler;
mod with_wasm_toolchain;
