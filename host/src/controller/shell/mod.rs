//! The controller's I/O: the API server, the clock, the config's files, the log and the metrics.

mod access;
mod api;
mod commands;
mod events;
mod feeds;
mod flags;
mod http;
mod install;
mod metrics;
mod plan_log;
mod policies;
mod reload;
mod reporter;
mod run;
mod timing;
mod watch;

pub use commands::{Outcome, controller_config, observed_history, pause, release, request, resume};
pub use flags::{PauseOptions, ReleaseOptions, RequestOptions, ResumeOptions, RunOptions};
pub use install::{MANIFESTS, policy_manifests};
pub use reload::ConfigSource;
pub use run::run;

/// Returns a name for this process in the Lease, which no other process has.
fn identity(command: &str) -> String {
    let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "mortise".into());
    format!("{host}_{command}_{:08x}", fastrand::u32(..))
}
