//! Finds the pods that a person asks about, also those that are gone.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::picking::Detail;
use super::{Plan, PlanError, Plugin, checked_situation, plan_following};
use crate::cluster::{Cluster, Pod};
use crate::rules::{Disruption, Settings, Situation};
use crate::spelling::Suggestion;
use crate::time::Time;

/// Why a pod or the pods of a workload have ended, and when they will move. It serializes as the JSON
/// of `mortise explain NAMESPACE/NAME`, and displays as its text.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct PodsExplanation {
    /// The plan that the account follows.
    pub plan: Plan,
    /// The pod as `namespace/name`, or the workload as `namespace/Kind/name`.
    pub name: String,
    /// The pods as `namespace/name`. Those that exist come first, and then those that only Events know.
    pub pods: Vec<String>,
    /// The disruptions that are known to have moved the workload's pods, the oldest first.
    pub moves: Vec<Disruption>,
    /// For a pod that is gone, this is a guess from its name.
    pub(crate) workload: Option<String>,
    pub(crate) situation: Arc<Situation>,
}

impl PodsExplanation {
    /// Whether a name is meant for a pod or a workload, and not for a node.
    pub fn takes(name: &str) -> bool {
        let Some((prefix, _)) = name.split_once('/') else { return false };
        let kind = prefix.split('.').next().unwrap_or_default().to_lowercase();
        !["no", "node", "nodes", "nodeclaim", "nodeclaims"].contains(&&*kind)
    }
}

#[doc(hidden)]
pub fn explain_pods(
    cluster: &Cluster,
    settings: &Settings,
    plugins: &[Plugin],
    at: Time,
    given: &str,
) -> Result<PodsExplanation, PlanError> {
    let situation = checked_situation(cluster, settings, plugins, at)?;
    let (namespace, _) = given.split_once('/').unwrap_or_default();
    let names = Names::in_namespace(&situation, namespace);
    let (name, pods, workload) = names.find(given).ok_or_else(|| PlanError::NoSuchPod {
        name: given.into(),
        nearest: names.nearest(given),
    })?;
    let has_moved = |disruption: &&Disruption| {
        disruption
            .workloads(cluster)
            .is_some_and(|moved| moved.iter().any(|each| Some(&**each) == workload.as_deref()))
    };
    let moves = situation.history().iter().filter(has_moved).cloned().collect();
    let (plan, _) = plan_following(&situation, settings, plugins, Detail::Plan)?;
    Ok(PodsExplanation { plan, name, pods, moves, workload, situation })
}

/// All that a name in one namespace can mean.
struct Names<'a> {
    pods: Vec<&'a Pod>,
    /// The pods that only Events know, as `namespace/name`.
    gone: BTreeSet<&'a str>,
    /// The workloads of the pods and of the history.
    workloads: BTreeSet<String>,
}

impl<'a> Names<'a> {
    fn in_namespace(situation: &'a Situation, namespace: &str) -> Self {
        let (cluster, prefix) = (&situation.cluster, format!("{namespace}/"));
        let pods = Vec::from_iter(cluster.all_pods().filter(|pod| pod.namespace() == namespace));
        let mut gone =
            BTreeSet::from_iter(cluster.reported_names().filter(|name| name.starts_with(&prefix)));
        for pod in &pods {
            gone.remove(&*pod.full_name());
        }
        let moved = situation
            .history()
            .iter()
            .filter_map(|disruption| disruption.workloads(cluster))
            .flatten();
        let mut workloads = BTreeSet::from_iter(pods.iter().map(|pod| pod.workload()));
        workloads.extend(
            moved
                .filter(|workload| workload.starts_with(&prefix))
                .map(|workload| workload.to_string()),
        );
        Self { pods, gone, workloads }
    }

    /// Returns the subject's name, its pods and its workload.
    fn find(&self, given: &str) -> Option<(String, Vec<String>, Option<String>)> {
        let (namespace, rest) = given.split_once('/')?;
        let (kind, name) =
            rest.split_once('/').map_or((None, rest), |(kind, name)| (Some(kind), name));
        let pod_name = format!("{namespace}/{name}");
        let may_be_pod = kind.is_none_or(|kind| is_kind("Pod", kind));
        if may_be_pod && let Some(pod) = self.pods.iter().find(|pod| pod.name() == name) {
            return Some((pod_name.clone(), vec![pod_name], Some(pod.workload())));
        }
        let is_meant = |workload: &&String| {
            let (own_kind, own_name) = kind_and_name(workload);
            own_name == name && kind.is_none_or(|kind| is_kind(own_kind, kind))
        };
        if let Some(workload) = self.workloads.iter().find(is_meant) {
            let living = self
                .pods
                .iter()
                .filter(|pod| pod.workload() == *workload)
                .map(|pod| pod.full_name());
            let gone =
                self.gone.iter().filter(|pod| self.likely_workload_of(pod) == Some(workload));
            return Some((
                workload.clone(),
                living.chain(gone.map(|pod| pod.to_string())).collect(),
                Some(workload.clone()),
            ));
        }
        let workload = self.likely_workload_of(&pod_name).cloned();
        let is_known = self.gone.contains(&*pod_name) || workload.is_some();
        if may_be_pod && is_known {
            Some((pod_name.clone(), vec![pod_name], workload))
        } else {
            None
        }
    }

    /// A workload names its pods by its own name and a suffix, so the longest name that fits is likeliest.
    fn likely_workload_of(&self, pod: &str) -> Option<&String> {
        let (_, name) = pod.split_once('/')?;
        let fits = |workload: &&String| {
            let (kind, own) = kind_and_name(workload);
            name.strip_prefix(own).is_some_and(|rest| {
                if kind == "Pod" { rest.is_empty() } else { rest.starts_with('-') }
            })
        };
        self.workloads.iter().filter(fits).max_by_key(|workload| kind_and_name(workload).1.len())
    }

    fn nearest(&self, given: &str) -> Option<String> {
        let (namespace, _) = given.split_once('/')?;
        let workloads = self.workloads.iter().map(|workload| kind_and_name(workload).1);
        let names = Vec::from_iter(workloads.chain(self.pods.iter().map(|pod| pod.name())));
        Some(format!(
            "{namespace}/{}",
            Suggestion::near(given.rsplit('/').next()?, names).into_word()?
        ))
    }
}

fn kind_and_name(workload: &str) -> (&str, &str) {
    workload.split_once('/').and_then(|(_, rest)| rest.split_once('/')).unwrap_or_default()
}

/// kubectl takes a kind in any case, in the plural, and by a short name.
fn is_kind(kind: &str, given: &str) -> bool {
    let short_names =
        [("po", "Pod"), ("deploy", "Deployment"), ("sts", "StatefulSet"), ("ds", "DaemonSet")];
    short_names.contains(&(given, kind))
        || given.strip_suffix('s').unwrap_or(given).eq_ignore_ascii_case(kind)
}
