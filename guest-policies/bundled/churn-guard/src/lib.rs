//! Holds nodes that are young or well used.

use mortise_sdk::{
    Duration, Evaluation, Node, Percent, Policy, Reasons, Registration, Result, Ruling, warn,
};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[schemars(extend("examples" = [{"minAge": "2h", "maxUtilization": "70%"}]))]
struct ChurnGuard {
    /// Holds a node until its NodeClaim is this old.
    min_age: Option<Duration>,
    /// Holds a node whose pods request more than this share of its CPU or its memory.
    max_utilization: Option<Percent>,
    /// The reasons to hold nodes for. The default is Underutilized.
    reasons: Option<Reasons>,
}

impl Policy for ChurnGuard {
    type Settings = Self;

    fn configure(mut settings: Self, registration: &Registration) -> Result<Self> {
        if settings.min_age.is_none() && settings.max_utilization.is_none() {
            warn("it holds nothing without minAge or maxUtilization");
        }
        settings.reasons.take().unwrap_or(Reasons::of(&["Underutilized"])).register(registration);
        Ok(settings)
    }

    fn veto(&mut self, evaluation: &Evaluation, node: &Node, _: &str, ruling: &Ruling) -> Result {
        if let Some(min_age) = self.min_age {
            let created = node.created_at().ok_or("its NodeClaim has no creationTimestamp")?;
            if evaluation.now() < created + min_age.0 {
                ruling.deny(&format!("younger than {min_age}"), Some(created + min_age.0));
            }
        }
        if let Some(most) = self.max_utilization {
            for (resource, name) in [("cpu", "CPU"), ("memory", "memory")] {
                let offered = i128::from(node.allocatable(resource));
                let hundredths = i128::from(node.requested(resource)) * 100;
                if offered > 0 && hundredths > offered * i128::from(most.0) {
                    let used = (hundredths + offered - 1) / offered;
                    ruling.deny(
                        &format!("{used}% of its {name} is requested, more than {most}"),
                        None,
                    );
                }
            }
        }
        Ok(())
    }
}

mortise_sdk::export!(ChurnGuard);
