//! Cordons a node, and lets it go once its Jobs have ended.

use mortise_sdk::{
    Checklist, Duration, Evaluation, Node, Pod, PodQuery, Policy, Reasons, Registration, Result,
};
use schemars::JsonSchema;
use serde::Deserialize;

const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";

#[derive(Deserialize, JsonSchema, Default)]
#[serde(deny_unknown_fields, rename_all = "camelCase", default)]
struct Settings {
    /// How long a node waits. It is then opened again, and the next one has its turn. The default is 2h.
    timeout: Option<Duration>,
    /// The reasons to wait for. The default is all but Empty.
    reasons: Option<Reasons>,
}

struct FinishJobs {
    jobs: PodQuery,
    annotated: PodQuery,
    timeout: Duration,
}

impl Policy for FinishJobs {
    type Settings = Settings;

    fn configure(settings: Settings, registration: &Registration) -> Result<Self> {
        settings.reasons.unwrap_or_default().register_prepare(registration);
        let active = PodQuery::new().active();
        Ok(Self {
            jobs: active.owned_by_kind("Job"),
            annotated: active.annotated(DO_NOT_DISRUPT),
            timeout: settings.timeout.unwrap_or(Duration(7200)),
        })
    }

    fn prepare(&mut self, _: &Evaluation, node: &Node, _: &str, checklist: &Checklist) -> Result {
        // A node with no Job is closed too, or one could land just before Karpenter takes it.
        checklist.cordon();
        let protected = node.pods(&self.annotated).into_iter().filter(is_protected_for_a_while);
        for pod in node.pods(&self.jobs).into_iter().chain(protected) {
            checklist.wait_for(&pod, self.timeout.0);
        }
        Ok(())
    }
}

/// A server's pod never finishes. To wait for it would only keep the budget's slot from other nodes.
fn is_protected_for_a_while(pod: &Pod) -> bool {
    let servers = ["ReplicaSet", "StatefulSet", "DaemonSet", "Node"];
    let is_server = pod.owner().is_some_and(|owner| servers.contains(&&*owner.kind));
    pod.is_protected() && !(is_server && pod.annotation(DO_NOT_DISRUPT).as_deref() == Some("true"))
}

mortise_sdk::export!(FinishJobs);
