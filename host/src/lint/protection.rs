//! The findings on PDBs, and on protected pods that meet a deadline or lack one.

use std::collections::BTreeMap;

use super::codes::{
    BLOCKING_PDB, Code, DRAIN_WITHOUT_DEADLINE, DRIFT_OVERRIDES_PROTECTION, GRACE_PERIOD_MISMATCH,
    OVERLAPPING_PDBS,
};
use super::{LintFinding, NotChecked, Subject, and_more, pod_like, shell_word};
use crate::cluster::{Cluster, Node, NodePool, Pdb, Workload};
use crate::input::has_variable;
use crate::rules::Situation;
use crate::time::format_duration;

/// With the PDBs of which it cannot be told whether they block.
pub(super) fn findings(situation: &Situation) -> (Vec<LintFinding>, Vec<NotChecked>) {
    let cluster = &situation.cluster;
    let pdbs = Vec::from_iter(with_declared_pods(cluster));
    let mut findings = overlapping(cluster);
    findings.extend(pdbs.iter().copied().filter_map(blocking));
    let mut by_pool: BTreeMap<Option<&str>, Vec<&Node>> = BTreeMap::new();
    for node in cluster.nodes().iter().filter(|node| node.is_managed()) {
        by_pool.entry(node.pool_name()).or_default().push(node);
    }
    for nodes in by_pool.values() {
        findings.extend(deadlines(situation, cluster.pool_of(nodes[0]), nodes));
    }
    (findings, pdbs.into_iter().filter_map(not_checked).collect())
}

fn overlapping(cluster: &Cluster) -> Vec<LintFinding> {
    let mut groups: BTreeMap<Vec<String>, (Vec<&Pdb>, String, usize)> = BTreeMap::new();
    for (pod, labels, _) in pod_like(cluster) {
        let places = cluster.pdbs().selecting(pod.namespace.unwrap_or_default(), labels);
        let pdbs: Vec<_> = places.into_iter().map(|place| &*cluster.pdbs().all()[place]).collect();
        if pdbs.len() > 1 {
            groups
                .entry(pdbs.iter().map(|pdb| pdb.full_name()).collect())
                .or_insert_with(|| (pdbs, pod.label(), 0))
                .2 += 1;
        }
    }
    let finding = |(names, (mut pdbs, first, count)): (Vec<String>, (Vec<&Pdb>, String, usize))| {
        let message = format!(
            "The PDBs {} all select {}. A pod with more than one can never be evicted, whatever they allow",
            names.join(", "),
            and_more(&first, count)
        );
        // The one with the most requirements is likeliest to have been meant for these pods.
        pdbs.sort_by_key(|pdb| {
            std::cmp::Reverse(pdb.selector.as_ref().map(|selector| selector.0.len()))
        });
        let others: Vec<_> = pdbs[1..].iter().map(|pdb| shell_word(&pdb.name)).collect();
        let fix = format!(
            "# Narrow the selectors, or keep only one PDB:\nkubectl delete pdb -n {} {}",
            shell_word(&pdbs[0].namespace),
            others.join(" ")
        );
        Subject::of_pdb(pdbs[1]).finding(OVERLAPPING_PDBS, "", message, fix)
    };
    groups.into_iter().map(finding).collect()
}

fn not_checked((pdb, declared_pods): (&Pdb, Option<u32>)) -> Option<NotChecked> {
    let is_open = match pdb.min_available {
        _ if pdb.never_allows || pdb.expected_pods.is_some() => false,
        Some(_) => declared_pods.is_none(),
        None => pdb.max_unavailable.is_none(),
    };
    let what = "PDBs whose limit or number of pods is unknown";
    is_open.then(|| Subject::of_pdb(pdb).not_checked(what, ""))
}

/// Each PDB, with the number of pods that the workloads declare for it.
fn with_declared_pods(cluster: &Cluster) -> impl Iterator<Item = (&Pdb, Option<u32>)> {
    let has_variables = |each: &Workload| each.labels.iter().any(|(_, value)| has_variable(value));
    let mut selected = vec![Vec::new(); cluster.pdbs().all().len()];
    let mut with_variables: BTreeMap<&str, usize> = BTreeMap::new();
    for each in cluster.workloads() {
        cluster
            .pdbs()
            .selecting(&each.namespace, &each.labels)
            .into_iter()
            .for_each(|place| selected[place].push(each));
        *with_variables.entry(&each.namespace).or_default() += usize::from(has_variables(each));
    }
    cluster.pdbs().all().iter().zip(selected).map(move |(pdb, selected)| {
        // Of several versions the largest counts. With no count, an autoscaler sets it.
        let mut most: BTreeMap<_, Option<u32>> = BTreeMap::new();
        for each in &selected {
            let replicas = most.entry((&each.kind, &each.name)).or_default();
            *replicas = each.replicas.max(*replicas);
        }
        let may_select_more = with_variables
            .get(&*pdb.namespace)
            .is_some_and(|all| *all > selected.iter().filter(|each| has_variables(each)).count());
        let pods =
            most.into_values().try_fold(0u32, |sum, replicas| Some(sum.saturating_add(replicas?)));
        (&**pdb, pods.filter(|pods| *pods > 0 && !may_select_more))
    })
}

fn blocking((pdb, declared_pods): (&Pdb, Option<u32>)) -> Option<LintFinding> {
    pdb.selector.as_ref()?;
    let pods = pdb.expected_pods.or(declared_pods).filter(|pods| *pods > 0);
    let message = match pdb.min_available.zip(pods) {
        _ if pdb.never_allows => "It allows no eviction however many pods are ready".into(),
        Some((least, pods)) if least.of(pods) >= pods => format!(
            "With minAvailable {least} and {pods} of its pods, it can never allow an eviction"
        ),
        _ => return None,
    };
    let fix =
        "# In its spec, in place of minAvailable or maxUnavailable:\nmaxUnavailable: 1".into();
    Some(Subject::of_pdb(pdb).finding(
        BLOCKING_PDB,
        "",
        format!("{message}, so only force or a terminationGracePeriod gets past it"),
        fix,
    ))
}

/// One finding of each code for a pool, at its first node that has it.
fn deadlines(situation: &Situation, pool: Option<&NodePool>, nodes: &[&Node]) -> Vec<LintFinding> {
    let wanted = pool.and_then(|pool| pool.termination_grace_period);
    let finding = |code: Code,
                   has_it: &dyn Fn(&Node) -> bool,
                   words: &dyn Fn(&Node, &str, &str) -> (String, String)| {
        let found: Vec<&Node> = nodes.iter().copied().filter(|node| has_it(node)).collect();
        let (first, claim) = (found.first()?, found.first()?.claim_machine()?);
        let names: Vec<_> = found.iter().map(|node| shell_word(node.name())).collect();
        let (message, fix) = words(first, &and_more(first.name(), found.len()), &names.join(" "));
        Some(
            Subject {
                kind: "NodeClaim",
                namespace: None,
                name: &claim.name,
                origin: &claim.origin,
            }
            .finding(code, "", message, fix),
        )
    };
    let replace_first = |node: &Node| {
        let claim = shell_word(node.claim_name().unwrap_or_default());
        format!(
            "# A NodeClaim's spec cannot change. Let drift replace them, or drain them one at a time:\nkubectl delete nodeclaim {claim}"
        )
    };
    let protection = |node: &Node| {
        situation.pod_blockers(node).first().map(ToString::to_string).unwrap_or_default()
    };

    // Protection that lapses by itself is a deadline of its own.
    let endless_hold = |node: &Node| {
        situation.drain_blockers(node).into_iter().find(|each| each.until().is_none())
    };
    let endless = finding(
        DRAIN_WITHOUT_DEADLINE,
        &|node| {
            node.expires_at().is_some()
                && node.termination_grace_period().is_none()
                && endless_hold(node).is_some()
        },
        &|first, nodes, _| {
            let message = format!(
                "When {nodes} expires, the drain can hang for ever and keep its slot: {}, and the NodeClaim has no terminationGracePeriod",
                endless_hold(first).map(|hold| hold.to_string()).unwrap_or_default()
            );
            let add = "# In the NodePool's spec.template.spec. It drifts the pool, and lets drift past protected pods:\nterminationGracePeriod: 24h";
            (message, if wanted.is_some() { replace_first(first) } else { add.into() })
        },
    );
    let mismatch = finding(
        GRACE_PERIOD_MISMATCH,
        &|node| wanted.is_some() && node.termination_grace_period() != wanted && !node.is_leaving(),
        &|first, nodes, _| {
            let [wanted, own] = [wanted, first.termination_grace_period()]
                .map(|period| period.map_or("none".into(), format_duration));
            (
                format!(
                    "The NodePool's terminationGracePeriod is {wanted}, but only the NodeClaim's counts, which differs on {nodes} ({own})"
                ),
                replace_first(first),
            )
        },
    );
    let overridden = finding(
        DRIFT_OVERRIDES_PROTECTION,
        &|node| {
            node.termination_grace_period().is_some()
                && !node.is_leaving()
                && !situation.pod_blockers(node).is_empty()
                && !Situation::is_held(node)
        },
        &|first, nodes, names| {
            let message = format!(
                "On {nodes}, drift starts although {}, and the pod is gone by the time the NodeClaim's terminationGracePeriod ends",
                protection(first)
            );
            (
                message,
                format!(
                    "# To hold drift too, protect the Node itself:\nkubectl annotate node --overwrite {names} karpenter.sh/do-not-disrupt=true"
                ),
            )
        },
    );
    [endless, mismatch, overridden].into_iter().flatten().collect()
}
