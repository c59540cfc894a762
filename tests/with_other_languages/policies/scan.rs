//! Looks at every pod, in the plainest way.

use mortise_sdk::{Evaluation, Node, PodQuery, Policy, Registration, Result, Ruling};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Scan {}

impl Policy for Scan {
    type Settings = Self;

    fn configure(settings: Self, registration: &Registration) -> Result<Self> {
        registration.veto("Drifted");
        Ok(settings)
    }

    fn veto(&mut self, _: &Evaluation, node: &Node, _: &str, ruling: &Ruling) -> Result {
        for pod in node.pods(&PodQuery::new()) {
            if pod.namespace() == "default" && pod.label("app").as_deref() == Some("db") {
                ruling.deny("it runs a database", None);
            }
        }
        Ok(())
    }
}

mortise_sdk::export!(Scan);
