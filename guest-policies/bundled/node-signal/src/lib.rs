//! Replaces a node gracefully on the operator's own conditions, or on request.

use mortise_sdk::{
    Duration, Error, Evaluation, Node, Policy, Proposals, Registration, Result, warn,
};
use schemars::JsonSchema;
use serde::Deserialize;

const REASON: &str = "Degraded";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(extend("examples" = [{"conditions": [{"type": "ReadonlyFilesystem", "status": "True", "for": "10m"}]}]))]
struct NodeSignal {
    /// A node is replaced once any of these has lasted long enough.
    conditions: Option<Vec<Signal>>,
    /// A node is replaced if it or its NodeClaim has this annotation, with any value but "false".
    annotation: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Signal {
    /// The type of a Node's condition.
    r#type: String,
    /// True, False or Unknown. The default is True.
    status: Option<Status>,
    /// How long it must have lasted.
    #[serde(default)]
    r#for: Duration,
}

/// YAML reads an unquoted `True` as a boolean.
#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
#[schemars(inline)]
enum Status {
    Word(String),
    Flag(bool),
}

impl Signal {
    fn status(&self) -> &str {
        match &self.status {
            Some(Status::Word(word)) => word,
            Some(Status::Flag(true)) | None => "True",
            Some(Status::Flag(false)) => "False",
        }
    }
}

impl Policy for NodeSignal {
    type Settings = Self;

    fn configure(settings: Self, registration: &Registration) -> Result<Self> {
        for (index, signal) in settings.conditions.iter().flatten().enumerate() {
            if !matches!(signal.status(), "True" | "False" | "Unknown") {
                let cause = format!("{:?} is none of True, False and Unknown", signal.status());
                return Err(Error::setting(format!("/conditions/{index}/status"), cause));
            }
        }
        if settings.conditions.iter().flatten().count() == 0 && settings.annotation.is_none() {
            warn("it proposes nothing without conditions or an annotation");
        }
        registration.propose(REASON);
        registration.keep_no_notes();
        Ok(settings)
    }

    fn reasons(&mut self, evaluation: &Evaluation, node: &Node, proposals: &Proposals) -> Result {
        if let Some(key) = &self.annotation
            && let Some(value) = node.annotation(key).or_else(|| node.claim_annotation(key))
            && !value.eq_ignore_ascii_case("false")
        {
            proposals.propose(REASON, &format!("requested by {key}={value}"));
        }
        for signal in self.conditions.iter().flatten() {
            let Some(condition) = node.condition(&signal.r#type) else { continue };
            if condition.status != signal.status() {
                continue;
            }
            // With no time on the condition, it is not known to have lasted at all.
            let lasted =
                Duration(condition.since.map_or(0, |since| (evaluation.now() - since).max(0)));
            if lasted >= signal.r#for {
                proposals.propose(
                    REASON,
                    &format!("{}={} for {lasted}", signal.r#type, condition.status),
                );
            } else if let Some(since) = condition.since {
                proposals.ask_again_at(since + signal.r#for.0);
            }
        }
        Ok(())
    }
}

mortise_sdk::export!(NodeSignal);
