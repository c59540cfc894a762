//! What the tests build their scenarios from.

pub mod api;
pub mod api_server;
mod binary;
mod guest;
pub mod karpenter;
mod objects;
pub mod prices;
pub mod proxy;
pub mod random;
pub mod registry;
mod scenario;
pub mod schema;
mod server;
pub mod site;
mod source;
pub mod stand_ins;
pub mod witness;

pub use binary::{CACHE, Folder, ROOT, Run, in_narrow_terminal};
pub use guest::Guest;
pub use objects::*;
pub use proxy::Proxy;
pub(crate) use scenario::{Answer, NOW, Scenario, cluster};
pub use schema::assert_fits_schema;
pub use serde_json::{Value, json};
pub use server::{Repeating, Server, eventually, free_ports, poll_every, throughout};
pub use source::Source;

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}
