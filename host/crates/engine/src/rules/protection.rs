//! Karpenter's blockers: `do-not-disrupt`, PDBs, and nodes that it will not consider.

use super::Blocker;
use crate::cluster::annotations::DO_NOT_DISRUPT;
use crate::cluster::{Cluster, Guard, Node, PdbIndex, Pod, PodGroupIndex};
use crate::karpenter::{Behaviour, Karpenter};
use crate::time::{Duration, Time, parse_go_duration};

/// Returns what keeps Karpenter from considering a node at all.
pub(super) fn unconsidered(node: &Node) -> impl Iterator<Item = Blocker> {
    let starting = if node.is_rebooting() {
        Some(Blocker::Rebooting { node: node.name.clone() })
    } else if !node.is_initialized() {
        Some(Blocker::NotInitialized {
            node: node.name.clone(),
            has_lost_its_node: node.has_outlived_its_node(),
        })
    } else {
        None
    };
    let orphaned = match node.pool {
        Some(_) => None,
        None => Some(Blocker::NoNodePool { pool: node.pool_name.clone() }),
    };
    starting.into_iter().chain(orphaned)
}

/// Returns the blocker for a Node's `do-not-disrupt`. mortise's own hold only carries out an
/// earlier plan, so it is no blocker in this one.
pub(super) fn node_hold(node: &Node) -> Option<Blocker> {
    if !node.has_do_not_disrupt() || node.has_hold() {
        return None;
    }
    Some(Blocker::NodeDoNotDisrupt { node: node.name.clone() })
}

/// Whether a drain evicts this pod. It passes over the others, which end with the machine.
pub(super) fn is_drained(pod: &Pod) -> bool {
    !pod.is_static() && !pod.tolerates_disruption()
}

pub(super) fn may_be_held_by_pdb(cluster: &Cluster, pod_group: PodGroupIndex) -> bool {
    match cluster.guard_of(pod_group) {
        Guard::None => false,
        Guard::One(_, pdb) => pdb.disruptions_allowed <= 0,
        Guard::Several(_) => true,
    }
}

/// Returns the blockers among some pods of one node. A PDB is listed once, however many of them it
/// holds.
pub(super) fn pod_blockers<'a>(
    cluster: &Cluster,
    karpenter: &Karpenter,
    pods: impl Iterator<Item = &'a Pod>,
    now: Time,
) -> Vec<Blocker> {
    let mut blockers = Vec::new();
    for pod in pods.filter(|pod| pod.is_active()) {
        if let Some(blocker) = pod_hold(karpenter, pod, now) {
            // Karpenter never tries to evict such a pod, so its PDBs do not come into it.
            blockers.push(blocker);
        } else if is_drained(pod) {
            add_pdb_blocker(cluster, pod, &mut blockers);
        }
    }
    blockers
}

/// Returns the PDBs that would hold a node once its pods' `do-not-disrupt` were gone.
pub(super) fn pdbs_behind_holds(cluster: &Cluster, node: &Node) -> Vec<Blocker> {
    let mut blockers = Vec::new();
    for pod in node.pods() {
        if pod.annotation(DO_NOT_DISRUPT).is_some() && pod.is_active() && is_drained(pod) {
            add_pdb_blocker(cluster, pod, &mut blockers);
        }
    }
    blockers
}

/// Whether a pod on a leaving node may never be evicted. Karpenter reserves no capacity for such a
/// pod.
pub(super) fn is_pinned(cluster: &Cluster, karpenter: &Karpenter, pod: &Pod, now: Time) -> bool {
    let is_held_by_pdb_for_good = || match cluster.guard_of(pod.pod_group) {
        Guard::None => false,
        Guard::One(_, pdb) => pdb.never_allows && !pdb.lets_pass(pod),
        Guard::Several(_) => karpenter.does(Behaviour::SeveralPdbsBlock),
    };
    pod.is_active()
        && !karpenter.does(Behaviour::RoomForPinnedPods)
        && (pod_hold(karpenter, pod, now).is_some()
            || !pod.tolerates_disruption() && is_held_by_pdb_for_good())
}

/// Whether several PDBs select a pod and each would let it go. Older releases see no obstacle in
/// that.
pub(super) fn has_only_spare_pdbs(cluster: &Cluster, pod: &Pod) -> bool {
    let allows = |pdb_index: &PdbIndex| {
        let pdb = &cluster.pdbs().all()[*pdb_index];
        pdb.disruptions_allowed > 0 || pdb.lets_pass(pod)
    };
    matches!(cluster.guard_of(pod.pod_group), Guard::Several(several) if several.iter().all(allows))
}

/// Returns the blocker for a pod's `do-not-disrupt`, which is `true` or a duration from the pod's
/// start.
pub(super) fn pod_hold(karpenter: &Karpenter, pod: &Pod, now: Time) -> Option<Blocker> {
    let until = match pod.annotation(DO_NOT_DISRUPT)? {
        "true" => None,
        _ if !karpenter.does(Behaviour::TimedDoNotDisrupt) => return None,
        text => {
            let duration =
                parse_go_duration(text).ok().filter(|duration| *duration > Duration::zero())?;
            pod.started_at.map(|start| start + duration)
        }
    };
    if until.is_some_and(|until| until <= now) {
        return None;
    }
    Some(Blocker::PodDoNotDisrupt { pod: pod.full_name(), until })
}

/// Returns what the eviction API holds against a pod. It lets more pods through than Karpenter does
/// when it picks a node.
pub(super) fn eviction_refusal(cluster: &Cluster, pod: &Pod) -> Option<Blocker> {
    let evicts_unready = || match cluster.guard_of(pod.pod_group) {
        Guard::One(_, pdb) => pdb.is_satisfied || pdb.always_evicts_unready,
        _ => false,
    };
    if pod.is_pending || !pod.is_ready() && evicts_unready() {
        return None;
    }
    let mut blockers = Vec::new();
    add_pdb_blocker(cluster, pod, &mut blockers);
    blockers.pop()
}

/// Adds what the pod's PDBs hold against it. `Situation::add_pod_blockers` makes an exception for
/// the releases that see no obstacle in several PDBs.
fn add_pdb_blocker(cluster: &Cluster, pod: &Pod, blockers: &mut Vec<Blocker>) {
    match cluster.guard_of(pod.pod_group) {
        Guard::None => {}
        Guard::One(_, pdb) if pdb.disruptions_allowed > 0 => {}
        Guard::One(_, pdb) if pdb.lets_pass(pod) => {}
        Guard::One(_, pdb) => {
            let name = pdb.full_name();
            let listed = blockers.iter_mut().find_map(|blocker| match blocker {
                Blocker::Pdb { pdb, more_pods, .. } if *pdb == name => Some(more_pods),
                _ => None,
            });
            match listed {
                Some(more_pods) => *more_pods += 1,
                None => {
                    blockers.push(Blocker::Pdb { pdb: name, pod: pod.full_name(), more_pods: 0 })
                }
            }
        }
        Guard::Several(several) => blockers.push(Blocker::MultiplePdbs {
            pod: pod.full_name(),
            pdbs: several
                .iter()
                .map(|pdb_index| cluster.pdbs().all()[*pdb_index].name.clone())
                .collect(),
        }),
    }
}
