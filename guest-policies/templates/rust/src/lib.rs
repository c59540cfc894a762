//! Retires, keeps or hurries a node by its label.

use mortise_sdk::{
    Error, Evaluation, Node, Policy, Proposals, Rating, Registration, Result, Ruling, debug,
};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(extend("examples" = [{"label": "lifecycle"}]))]
struct Lifecycle {
    /// The node label to read.
    label: String,
}

impl Lifecycle {
    fn says(&self, node: &Node, value: &str) -> bool {
        node.label(&self.label).as_deref() == Some(value)
    }
}

impl Policy for Lifecycle {
    type Settings = Self;

    fn configure(settings: Self, registration: &Registration) -> Result<Self> {
        if settings.label.is_empty() {
            return Err(Error::setting("/label", "the label cannot be empty"));
        }
        registration.propose("Retired");
        registration.veto("Drifted");
        registration.veto("Underutilized");
        registration.score();
        Ok(settings)
    }

    fn reasons(&mut self, _: &Evaluation, node: &Node, proposals: &Proposals) -> Result {
        if self.says(node, "retire") {
            proposals.propose("Retired", "its label says retire");
        }
        Ok(())
    }

    fn veto(&mut self, _: &Evaluation, node: &Node, reason: &str, ruling: &Ruling) -> Result {
        if self.says(node, "keep") {
            debug(&format!("holding {} for {reason}", node.name()));
            ruling.deny("its label says keep", None);
        }
        Ok(())
    }

    fn score(&mut self, _: &Evaluation, node: &Node, _: &str, rating: &Rating) -> Result {
        if self.says(node, "first") {
            rating.set(50);
        }
        Ok(())
    }
}

mortise_sdk::export!(Lifecycle);
