//! What the tests build their scenarios from.

// The engine's tests build their clusters in the same way, and own those builders.
#[path = "../../host/crates/engine/tests/rules/support"]
#[allow(dead_code, reason = "the engine's tests use the rest")]
mod builders {
    pub mod answer;
    pub mod objects;
    pub mod prices;
    pub mod random;

    use super::*;
}

pub mod api;
pub mod api_server;
mod binary;
mod guest;
pub mod karpenter;
pub mod proxy;
pub mod registry;
mod scenario;
pub mod schema;
mod server;
pub mod site;
mod source;
pub mod stand_ins;
pub mod witness;

pub use binary::{CACHE, Folder, ROOT, Run, in_narrow_terminal};
pub use builders::answer::{Answer, assert_has};
pub use builders::objects::*;
pub use builders::{prices, random};
pub use guest::Guest;
pub use proxy::Proxy;
pub use scenario::Scenario;
pub use schema::assert_fits_schema;
pub use serde_json::{Value, json};
pub use server::{Repeating, Server, eventually, free_ports, poll_every, throughout};
pub use source::Source;

/// A config under which repair is graceful, and may begin with a reboot.
pub const GRACEFUL_REPAIR: &str =
    "karpenter: {version: '1.15', featureGates: {NodeRepair: true, RebootForRepair: true}}";
