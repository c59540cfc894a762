//! Asks a pod's owner before the pod ends.

use mortise_sdk::{
    Checklist, Duration, Evaluation, Node, PodQuery, Policy, Reasons, Registration, Result,
    Selector,
};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Deserialize, JsonSchema, Default)]
#[serde(deny_unknown_fields, rename_all = "camelCase", default)]
struct Settings {
    /// How long an owner gets to answer. The default is 30m.
    timeout: Option<Duration>,
    /// The reasons for which a node stays unless the owner agrees. The default is all but Empty.
    reasons: Option<Reasons>,
}

struct AskFirst {
    pods: PodQuery,
    timeout: Duration,
}

impl Policy for AskFirst {
    type Settings = Settings;

    fn configure(settings: Settings, registration: &Registration) -> Result<Self> {
        registration.ask_owners();
        settings.reasons.unwrap_or_default().register_prepare(registration);
        let labelled = Selector::new().is_in("mortise/ask-first", &["true".into()]);
        let timeout = settings.timeout.unwrap_or(Duration(1800));
        Ok(Self { pods: PodQuery::new().active().matching(&labelled), timeout })
    }

    fn prepare(&mut self, _: &Evaluation, node: &Node, _: &str, checklist: &Checklist) -> Result {
        for pod in node.pods(&self.pods) {
            checklist.ask(&pod, self.timeout.0);
        }
        Ok(())
    }
}

mortise_sdk::export!(AskFirst);
