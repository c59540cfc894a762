//! Workloads that ask to be prepared, where that is not read or cannot be done.

use foldhash::HashSet;

use super::codes::{CANNOT_START_FIRST, IGNORED_LABEL};
use super::{LintFinding, PodOrTemplate, Subject, and_more, pods_and_templates};
use crate::cluster::preparation::{ASK_FIRST, START_FIRST};
use crate::cluster::{Cluster, Workload};
use crate::input::has_variable;
use crate::rules::Refusal;

pub(super) fn findings(cluster: &Cluster) -> Vec<LintFinding> {
    let (mut findings, mut seen) = (unread_labels(cluster), HashSet::default());
    for workload in cluster.workloads() {
        if workload.labels.get(START_FIRST) == Some("true")
            && let Some(refusal) = refusal_of(cluster, workload)
        {
            seen.insert(format!("{}/{}/{}", workload.namespace, workload.kind, workload.name));
            findings.push(finding(Subject::of_workload(workload), &refusal));
        }
    }
    for (_, pod) in cluster.opted_in_pods() {
        match Refusal::lasting(cluster, pod) {
            None | Some(Refusal::NoLabel(_) | Refusal::UnknownDeployment) => {}
            // Files may have a pod and lack its claim.
            Some(Refusal::Volume(claim))
                if cluster.volumes().claim(pod.namespace(), &claim).is_none() => {}
            Some(refusal) if seen.insert(pod.workload()) => {
                findings.push(finding(Subject::of_pod(pod), &refusal))
            }
            Some(_) => {}
        }
    }
    findings
}

/// Each workload gets its own finding. Pods come by the thousand from one manifest, so they share one.
fn unread_labels(cluster: &Cluster) -> Vec<LintFinding> {
    let mut findings = Vec::new();
    for key in [START_FIRST, ASK_FIRST] {
        let finding = |subject: Subject<'_>, cause: &str, count: usize| {
            let objects = and_more(&subject.label(), count);
            let message = format!("{key} does nothing on {objects}, since {cause}");
            let fix = format!("# In the pod template's metadata.labels:\n{key}: \"true\"");
            subject.finding(IGNORED_LABEL, "spec.template.metadata.labels", message, fix)
        };
        let mut pods = Vec::new();
        for pod in pods_and_templates(cluster) {
            match why_unread(&pod, key) {
                Some(cause) if pod.subject.kind == "Pod" => pods.push((pod.subject, cause)),
                Some(cause) => findings.push(finding(pod.subject, &cause, 1)),
                None => {}
            }
        }
        if let Some((first, cause)) = pods.first() {
            findings.push(finding(*first, cause, pods.len()));
        }
    }
    findings
}

/// The value `false` asks for nothing, so it is no mistake.
fn why_unread(pod: &PodOrTemplate<'_>, key: &str) -> Option<String> {
    let asks = |value: &str| !value.eq_ignore_ascii_case("false");
    match (pod.labels.get(key), pod.annotations.get(key)) {
        (Some(value), _) if value != "true" && asks(value) && !has_variable(value) => {
            Some(format!("its value is {value:?}, and only \"true\" is read"))
        }
        (None, Some(value)) if asks(value) => {
            Some("it is an annotation there, and only a label is read".into())
        }
        _ => None,
    }
}

fn refusal_of(cluster: &Cluster, workload: &Workload) -> Option<Refusal> {
    let Some(deployment) = &workload.deployment else {
        return Some(Refusal::NoDeployment(Some(workload.kind.clone())));
    };
    let mut claims = workload
        .volume_claims
        .iter()
        .filter_map(|name| cluster.volumes().claim(&workload.namespace, name));
    let exclusive = claims.find(|claim| !claim.is_shared);
    Refusal::of_strategy(deployment).or(exclusive.map(|claim| Refusal::Volume(claim.name.clone())))
}

fn finding(subject: Subject<'_>, refusal: &Refusal) -> LintFinding {
    let message =
        format!("the label {START_FIRST} does nothing on {}, since {refusal}", subject.label());
    let fix = match refusal {
        Refusal::Recreate | Refusal::NoSurge => {
            "# In the Deployment's spec, only if two of its pods may run at once:\n\
             strategy:\n  type: RollingUpdate\n  rollingUpdate: {maxSurge: 1}"
                .into()
        }
        _ => format!(
            "# Remove the label {START_FIRST} from the pod template. \
             To be told before the pod ends, set:\n{ASK_FIRST}: \"true\""
        ),
    };
    subject.finding(CANNOT_START_FIRST, "spec.template.metadata.labels", message, fix)
}
