//! Installs the Gate's CRD and the admission policies where they are missing.

use std::time::Duration;

use mortise_reconciler::failure::ApiError;
use serde_json::{Value, json};

use super::api::{Api, WriteMode};
use crate::live::is_gate_served;

/// The gate's manifests, which are the chart's own files, as one stream of YAML. The CRD comes first.
pub const MANIFESTS: &str = concat!(
    include_str!("../../../assets/gate/resource.yaml"),
    "---\n",
    include_str!("../../../assets/gate/policies.yaml")
);

const CRD: &str = "CustomResourceDefinition";
const POLL: Duration = Duration::from_millis(100);
const MOST_POLLS: u32 = 100;

#[derive(Debug, thiserror::Error)]
#[error("{}", self.in_words())]
pub(super) struct InstallError {
    /// The object's kind and name.
    object: String,
    pub(super) cause: ApiError,
}

impl InstallError {
    fn in_words(&self) -> String {
        let Self { object, cause } = self;
        match cause.code {
            _ if cause.leaves_doubt() => format!("cannot look for the {object}: {cause}"),
            Some(404) => format!(
                "the cluster takes no {object}; the gate needs Kubernetes 1.30 or later, and `mortise run --no-gate` does without it"
            ),
            _ => format!(
                "the {object} is missing, and cannot be created: {cause}\n\
                 install the chart with `gate: true`, or have an administrator run: mortise manifests | kubectl apply -f -"
            ),
        }
    }
}

/// Which of the manifests are installed.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Parts {
    OnlyCrd,
    CrdAndPolicies,
}

/// Creates the manifests that are missing, and returns their kinds and names.
pub(super) async fn install(
    api: &Api,
    parts: Parts,
    mode: WriteMode,
) -> Result<Vec<String>, InstallError> {
    let objects: Vec<Value> =
        serde_saphyr::from_multiple(MANIFESTS).map_err(|error| InstallError {
            object: "manifest of the gate".into(),
            cause: ApiError { code: Some(400), ..ApiError::other(error) },
        })?;
    let objects = Vec::from_iter(
        objects
            .into_iter()
            .filter(|object| parts == Parts::CrdAndPolicies || object["kind"] == CRD),
    );
    let paths = Vec::from_iter(
        objects.iter().map(|object| format!("{}/{}", collection_of(object), name_of(object))),
    );
    let found = futures_util::future::join_all(paths.iter().map(|path| api.get_at(path))).await;

    let (mut created, mut crd) = (Vec::new(), Value::Null);
    for (mut object, found) in objects.into_iter().zip(found) {
        let (is_crd, collection) = (object["kind"] == CRD, collection_of(&object));
        let named = format!("{} {}", object["kind"].as_str().unwrap_or_default(), name_of(&object));
        let failed = |cause| InstallError { object: named.clone(), cause };
        let stored = match found {
            Ok(Some(stored)) => stored,
            // An account that may not look leaves it to the dry run to show that the gate is there.
            Err(error)
                if error.code == Some(403) && (!is_crd || is_gate_served(&api.client).await) =>
            {
                continue;
            }
            Err(error) if error.code != Some(403) => return Err(failed(error)),
            _ => {
                // A policy whose CRD is gone would refuse every write to a NodeClaim's status.
                if !crd.is_null() && mode == WriteMode::Store {
                    let owner = json!({"apiVersion": crd["apiVersion"], "kind": CRD, "name": name_of(&crd), "uid": crd["metadata"]["uid"]});
                    object["metadata"]["ownerReferences"] = json!([owner]);
                }
                match api.create(&collection, &object, mode).await {
                    Ok(stored) => {
                        created.push(named.clone());
                        stored
                    }
                    // Another replica was quicker.
                    Err(error) if error.code == Some(409) => Value::Null,
                    Err(error) => return Err(failed(error)),
                }
            }
        };
        if is_crd {
            crd = stored;
            if mode == WriteMode::Store {
                wait_until_served(api).await;
            }
        }
    }
    Ok(created)
}

/// Waits until the API server serves Gates. If that takes too long, the first write to the Gate
/// fails and says so.
async fn wait_until_served(api: &Api) {
    for _ in 0..MOST_POLLS {
        if is_gate_served(&api.client).await {
            return;
        }
        tokio::time::sleep(POLL).await;
    }
}

fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}

fn collection_of(object: &Value) -> String {
    let plural = match object["kind"].as_str() {
        Some(CRD) => "customresourcedefinitions",
        Some("ValidatingAdmissionPolicy") => "validatingadmissionpolicies",
        _ => "validatingadmissionpolicybindings",
    };
    format!("/apis/{}/{plural}", object["apiVersion"].as_str().unwrap_or_default())
}

/// Returns the CRDs of the two kinds of policy, as one stream of YAML. The controller does without them, so
/// it never installs them.
pub fn policy_manifests() -> String {
    crate::config::policy_crds().map(|crd| mortise_engine::text::to_yaml(&crd)).join("---\n")
}
