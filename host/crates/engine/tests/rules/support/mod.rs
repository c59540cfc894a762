//! What the tests build their scenarios from. The tests at the top of the repository share all but
//! `scenario`.

#[allow(dead_code, reason = "the tests at the top of the repository use the rest")]
mod answer;
#[allow(dead_code, reason = "the tests at the top of the repository use the rest")]
mod objects;
#[allow(dead_code, reason = "the tests at the top of the repository use the rest")]
pub mod prices;
#[allow(dead_code, reason = "the tests at the top of the repository use the rest")]
pub mod random;
mod scenario;

pub use answer::{Answer, assert_has};
pub use mortise_engine::karpenter::FeatureGate;
pub use objects::*;
pub use scenario::Scenario;
pub use serde_json::{Value, json};
