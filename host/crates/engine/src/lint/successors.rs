//! Workloads that ask for their successors to start first, where that cannot be done.

use foldhash::HashSet;

use super::codes::CANNOT_START_FIRST;
use super::{LintFinding, Subject};
use crate::cluster::preparation::START_FIRST;
use crate::cluster::{Cluster, Node, Workload};
use crate::rules::Refusal;

pub(super) fn findings(cluster: &Cluster) -> Vec<LintFinding> {
    let (mut findings, mut seen) = (Vec::new(), HashSet::default());
    for workload in cluster.workloads() {
        if workload.labels.get(START_FIRST) == Some("true")
            && let Some(refusal) = refusal_of(cluster, workload)
        {
            seen.insert(format!("{}/{}/{}", workload.namespace, workload.kind, workload.name));
            findings.push(finding(Subject::of_workload(workload), &refusal));
        }
    }
    for (_, pod) in cluster.nodes().iter().flat_map(Node::opted_in_pods) {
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
Refusal::Recreate | Refusal::NoSurge => "# In the Deployment's spec, only if two of its pods may run at once:\nstrategy:\n  type: RollingUpdate\n  rollingUpdate: {maxSurge: 1}".into(),
_ => format!("# Remove the label {START_FIRST} from the pod template. To be told before the pod ends, set:\nmortise/ask-first: \"true\""),
};
    subject.finding(CANNOT_START_FIRST, "spec.template.metadata.labels", message, fix)
}
