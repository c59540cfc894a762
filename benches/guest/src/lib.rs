//! The least that a policy can do with a node, or with its pods.

use mortise_sdk::{Evaluation, Node, PodQuery, Policy, Proposals, Registration, Result};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Settings {
    pods: bool,
}

struct LabelReader(Option<PodQuery>);

impl Policy for LabelReader {
    type Settings = Settings;

    fn configure(settings: Settings, registration: &Registration) -> Result<Self> {
        registration.propose("Payments");
        Ok(Self(settings.pods.then(PodQuery::new)))
    }

    fn reasons(&mut self, _: &Evaluation, node: &Node, proposals: &Proposals) -> Result {
        let is_found = match &self.0 {
            Some(all) => node.pod_labels(all, "team").iter().any(|team| team == "payments"),
            None => node.label("kubernetes.io/arch").is_some_and(|arch| arch == "arm64"),
        };
        if is_found {
            proposals.propose("Payments", "it has the label");
        }
        Ok(())
    }
}

mortise_sdk::export!(LabelReader);
