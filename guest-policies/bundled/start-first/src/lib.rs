//! Starts a pod's successor before the pod ends.

use mortise_sdk::{
    Checklist, Duration, Evaluation, Node, PodQuery, Policy, Reasons, Registration, Result,
    Selector,
};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Deserialize, JsonSchema, Default)]
#[serde(deny_unknown_fields, rename_all = "camelCase", default)]
struct Settings {
    /// How long a successor gets to be ready, with the launch of its node. The default is 10m.
    timeout: Option<Duration>,
    /// How long both pods are ready before the old one ends, for load balancers. The default is 5s.
    overlap: Option<Duration>,
    /// The reasons for which a pod is moved past its PDB. The default is all but Empty.
    reasons: Option<Reasons>,
}

struct StartFirst {
    pods: PodQuery,
    timeout: Duration,
    overlap: Duration,
}

impl Policy for StartFirst {
    type Settings = Settings;

    fn configure(settings: Settings, registration: &Registration) -> Result<Self> {
        let timeout = settings.timeout.unwrap_or(Duration(600));
        let overlap = settings.overlap.unwrap_or(Duration(5));
        if overlap >= timeout {
            return Err(format!(
                "the overlap of {overlap} must be shorter than the timeout of {timeout}"
            )
            .into());
        }
        registration.start_successors();
        settings.reasons.unwrap_or_default().register_prepare(registration);
        let labelled = Selector::new().is_in("mortise/start-first", &["true".into()]);
        Ok(Self { pods: PodQuery::new().active().matching(&labelled), timeout, overlap })
    }

    fn prepare(&mut self, _: &Evaluation, node: &Node, _: &str, checklist: &Checklist) -> Result {
        for pod in node.pods(&self.pods) {
            checklist.start_successor(&pod, self.overlap.0, self.timeout.0);
        }
        Ok(())
    }
}

mortise_sdk::export!(StartFirst);
