//! Holds nodes that are young or well used, or whose consolidation saves too little.

use mortise_sdk::{
    Command, Duration, Error, Evaluation, Node, Percent, Policy, Reasons, Registration, Result,
    Ruling, warn,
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
    /// Holds the nodes of a consolidation that saves less than this: a share of their price, or an amount an hour.
    min_saving: Option<Saving>,
    /// The reasons to hold nodes for. The default is Underutilized.
    reasons: Option<Reasons>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "minSaving is a share such as 20%, or an amount such as 0.05")]
enum Saving {
    Share(Percent),
    Amount(f64),
}

impl Saving {
    /// Says why a command saves less than this, if it does. An unknown saving counts as too little.
    fn shortfall(self, command: Option<Command>) -> Option<String> {
        let Some(command) = command else {
            return Some("no consolidation of it is known that saves enough".into());
        };
        // A sum of prices is off in its last digits.
        let falls_short = |saving: f64, least: f64| saving < least - 1e-9;
        match (self, command.saving().zip(command.price())) {
            // A command that launches nothing saves the whole price, whatever that is.
            (Self::Share(_), _) if command.launches().is_empty() => None,
            (_, None) => Some("its price is not known, so neither is the saving".into()),
            (Self::Share(least), Some((saving, price))) => {
                let percent = saving / price * 100.0;
                if !falls_short(percent, least.0.into()) {
                    return None;
                }
                Some(format!("the move saves {}% of the price, less than {least}", percent.floor()))
            }
            (Self::Amount(least), Some((saving, _))) if falls_short(saving, least) => {
                Some(format!("the move saves {saving:.4} an hour, less than {least}"))
            }
            (Self::Amount(_), Some(_)) => None,
        }
    }
}

impl Policy for ChurnGuard {
    type Settings = Self;

    fn configure(mut settings: Self, registration: &Registration) -> Result<Self> {
        if let Self { min_age: None, max_utilization: None, min_saving: None, .. } = settings {
            warn("it holds nothing without minAge, maxUtilization or minSaving");
        }
        if matches!(settings.min_saving, Some(Saving::Amount(..0.0))) {
            return Err(Error::setting("/minSaving", "a saving is not negative"));
        }
        settings.reasons.take().unwrap_or(Reasons::of(&["Underutilized"])).register(registration);
        registration.keep_no_notes();
        Ok(settings)
    }

    fn veto(
        &mut self,
        evaluation: &Evaluation,
        node: &Node,
        reason: &str,
        ruling: &Ruling,
    ) -> Result {
        if let Some(min_age) = self.min_age {
            let created = node.created_at().ok_or("its NodeClaim has no creationTimestamp")?;
            if !evaluation.has_passed(created + min_age.0) {
                ruling.deny(&format!("younger than {min_age}"), Some(created + min_age.0));
            }
        }
        if let Some(most) = self.max_utilization {
            for (resource, name) in [("cpu", "CPU"), ("memory", "memory")] {
                let allocatable = i128::from(node.allocatable(resource));
                let hundredths = i128::from(node.requested(resource)) * 100;
                if allocatable > 0 && hundredths > allocatable * i128::from(most.0) {
                    let used = (hundredths + allocatable - 1) / allocatable;
                    ruling.deny(
                        &format!("{used}% of its {name} is requested, more than {most}"),
                        None,
                    );
                }
            }
        }
        if let Some(least) = self.min_saving
            && reason == "Underutilized"
            && let Some(shortfall) = least.shortfall(evaluation.command(node, reason))
        {
            ruling.deny(&shortfall, None);
        }
        Ok(())
    }
}

mortise_sdk::export!(ChurnGuard);
