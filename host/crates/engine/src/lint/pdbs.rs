//! The findings on PDBs that can never allow an eviction.

use std::collections::BTreeMap;

use index_vec::{IndexVec, index_vec};

use super::codes::{BLOCKING_PDB, OVERLAPPING_PDBS};
use super::{LintFinding, NotChecked, Subject, and_more, pods_and_templates, shell_word};
use crate::cluster::{Cluster, Pdb, PdbIndex, Workload};
use crate::input::has_variable;

/// Returns the findings, and the PDBs of which it cannot be told whether they block.
pub(super) fn findings(cluster: &Cluster) -> (Vec<LintFinding>, Vec<NotChecked>) {
    let mut findings = overlapping(cluster);
    let mut not_checked = Vec::new();
    for (pdb, declared_pods) in with_declared_pods(cluster) {
        findings.extend(blocking(pdb, declared_pods));
        if cannot_be_judged(pdb, declared_pods) {
            let what = "PDBs whose limit or number of pods is unknown";
            not_checked.push(Subject::of_pdb(pdb).not_checked(what, ""));
        }
    }
    (findings, not_checked)
}

/// Several PDBs that all select some pods.
struct Overlap<'a> {
    pdbs: Vec<&'a Pdb>,
    first_pod: String,
    pods: usize,
}

fn overlapping(cluster: &Cluster) -> Vec<LintFinding> {
    let mut overlaps: BTreeMap<Vec<String>, Overlap<'_>> = BTreeMap::new();
    for pod in pods_and_templates(cluster) {
        let pdb_indexes =
            cluster.pdbs().selecting(pod.subject.namespace.unwrap_or_default(), pod.labels);
        if pdb_indexes.len() < 2 {
            continue;
        }
        let pdbs: Vec<_> =
            pdb_indexes.into_iter().map(|index| &*cluster.pdbs().all()[index]).collect();
        let names = pdbs.iter().map(|pdb| pdb.full_name()).collect();
        let overlap = overlaps.entry(names).or_insert_with(|| Overlap {
            pdbs,
            first_pod: pod.subject.label(),
            pods: 0,
        });
        overlap.pods += 1;
    }
    let mut findings = Vec::new();
    for (names, Overlap { mut pdbs, first_pod, pods }) in overlaps {
        let message = format!(
            "The PDBs {} all select {}. A pod with more than one can never be evicted, whatever they allow",
            names.join(", "),
            and_more(&first_pod, pods)
        );
        // The PDB with the most requirements is likeliest to have been meant for these pods.
        pdbs.sort_by_key(|pdb| {
            std::cmp::Reverse(pdb.selector.as_ref().map(|selector| selector.0.len()))
        });
        let others: Vec<_> = pdbs[1..].iter().map(|pdb| shell_word(&pdb.name)).collect();
        let fix = format!(
            "# Narrow the selectors, or keep only one PDB:\nkubectl delete pdb -n {} {}",
            shell_word(&pdbs[0].namespace),
            others.join(" ")
        );
        findings.push(Subject::of_pdb(pdbs[1]).finding(OVERLAPPING_PDBS, "", message, fix));
    }
    findings
}

fn cannot_be_judged(pdb: &Pdb, declared_pods: Option<u32>) -> bool {
    if pdb.never_allows || pdb.expected_pods.is_some() {
        return false;
    }
    match pdb.min_available {
        Some(_) => declared_pods.is_none(),
        None => pdb.max_unavailable.is_none(),
    }
}

/// Each PDB, with the number of pods that the workloads declare for it, if that can be told.
fn with_declared_pods(cluster: &Cluster) -> impl Iterator<Item = (&Pdb, Option<u32>)> {
    let mut selected: IndexVec<PdbIndex, _> = index_vec![Vec::new(); cluster.pdbs().all().len()];
    let mut with_variables_by_namespace: BTreeMap<&str, usize> = BTreeMap::new();
    for workload in cluster.workloads() {
        for pdb_index in cluster.pdbs().selecting(&workload.namespace, &workload.labels) {
            selected[pdb_index].push(workload);
        }
        if has_variable_labels(workload) {
            *with_variables_by_namespace.entry(&workload.namespace).or_default() += 1;
        }
    }
    cluster.pdbs().all().iter().zip(selected).map(move |(pdb, selected)| {
        // A workload with a variable in its labels may turn out to be selected too.
        let in_namespace = with_variables_by_namespace.get(&*pdb.namespace).copied().unwrap_or(0);
        let among_selected =
            selected.iter().filter(|workload| has_variable_labels(workload)).count();
        (&**pdb, if in_namespace > among_selected { None } else { declared_pods(&selected) })
    })
}

fn has_variable_labels(workload: &Workload) -> bool {
    workload.labels.iter().any(|(_, value)| has_variable(value))
}

/// The sum of the workloads' replicas, or `None` if that is 0 or not known.
fn declared_pods(workloads: &[&Workload]) -> Option<u32> {
    // A repository may have several versions of one workload, of which the largest counts.
    let mut most_replicas: BTreeMap<_, Option<u32>> = BTreeMap::new();
    for workload in workloads {
        let replicas = most_replicas.entry((&workload.kind, &workload.name)).or_default();
        *replicas = workload.replicas.max(*replicas);
    }
    let mut pods = 0u32;
    for replicas in most_replicas.into_values() {
        // A workload that states no number leaves it to an autoscaler.
        pods = pods.saturating_add(replicas?);
    }
    if pods > 0 { Some(pods) } else { None }
}

fn blocking(pdb: &Pdb, declared_pods: Option<u32>) -> Option<LintFinding> {
    // A PDB without a selector selects no pod, and so blocks nothing.
    pdb.selector.as_ref()?;
    let cause = if pdb.never_allows {
        "It allows no eviction however many pods are ready".into()
    } else {
        let least = pdb.min_available?;
        let pods = pdb.expected_pods.or(declared_pods)?;
        if pods == 0 || least.of(pods) < pods {
            return None;
        }
        format!("With minAvailable {least} and {pods} of its pods, it can never allow an eviction")
    };
    let message =
        format!("{cause}, so only force, a terminationGracePeriod or start-first gets past it");
    let fix = "# In its spec, in place of minAvailable or maxUnavailable:\nmaxUnavailable: 1";
    Some(Subject::of_pdb(pdb).finding(BLOCKING_PDB, "", message, fix.into()))
}
