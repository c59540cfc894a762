//! The least that a policy can do with a node, or with its pods.

use mortise_sdk::{Evaluation, Node, PodQuery, Policy, Proposals, Registration, Result};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Settings {
    reads: Reads,
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
enum Reads {
    Node,
    PodLabels,
    EachPod,
}

struct LabelReader(Reads, PodQuery);

impl Policy for LabelReader {
    type Settings = Settings;

    fn configure(settings: Settings, registration: &Registration) -> Result<Self> {
        registration.propose("Found");
        Ok(Self(settings.reads, PodQuery::new()))
    }

    fn reasons(&mut self, _: &Evaluation, node: &Node, proposals: &Proposals) -> Result {
        let is_ours = |team: &str| team == "payments";
        let is_found = match self {
            Self(Reads::Node, _) => {
                node.label("karpenter.sh/nodepool").is_some_and(|pool| pool == "pool-0")
            }
            Self(Reads::PodLabels, all) => {
                node.pod_labels(all, "team").iter().any(|team| is_ours(team))
            }
            Self(Reads::EachPod, all) => node
                .pods(all)
                .iter()
                .any(|pod| pod.label("team").is_some_and(|team| is_ours(&team))),
        };
        if is_found {
            proposals.propose("Found", "it has the label");
        }
        Ok(())
    }
}

mortise_sdk::export!(LabelReader);
