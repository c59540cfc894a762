//! Karpenter's blockers: `do-not-disrupt`, PDBs, and nodes that it will not consider.

use super::Blocker;
use crate::cluster::annotations::DO_NOT_DISRUPT;
use crate::cluster::{Cluster, Guard, Node, Pod};
use crate::karpenter::{Behaviour, Karpenter};
use crate::time::{Duration, Time, parse_go_duration};

/// What keeps Karpenter from considering a node at all.
pub(super) fn unconsidered(node: &Node) -> impl Iterator<Item = Blocker> {
    let starting = match node.is_rebooting() {
        true => Some(Blocker::Rebooting { node: node.name.clone() }),
        false => (!node.is_initialized()).then(|| Blocker::NotInitialized {
            node: node.name.clone(),
            has_lost_its_node: node.has_outlived_its_node(),
        }),
    };
    let orphaned =
        node.pool.is_none().then(|| Blocker::NoNodePool { pool: node.pool_name.clone() });
    starting.into_iter().chain(orphaned)
}

/// Our own hold only carries out an earlier plan, so it is no blocker in this one.
pub(super) fn node_hold(node: &Node) -> Option<Blocker> {
    (node.has_do_not_disrupt() && node.hold().is_none())
        .then(|| Blocker::NodeDoNotDisrupt { node: node.name.clone() })
}

/// The drain passes over the other pods, which end with the machine.
pub(super) fn is_drained(pod: &Pod) -> bool {
    !pod.is_static() && !pod.tolerates_disruption()
}

pub(super) fn may_be_held_by_pdb(cluster: &Cluster, pod_group: u32) -> bool {
    match cluster.guard_of(pod_group) {
        Guard::None => false,
        Guard::One(_, pdb) => pdb.disruptions_allowed <= 0,
        Guard::Several(_) => true,
    }
}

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

/// The PDBs that would hold a node once its pods' `do-not-disrupt` were gone.
pub(super) fn pdbs_behind_holds(cluster: &Cluster, node: &Node) -> Vec<Blocker> {
    let mut blockers = Vec::new();
    for pod in node.pods() {
        if pod.annotation(DO_NOT_DISRUPT).is_some() && pod.is_active() && is_drained(pod) {
            add_pdb_blocker(cluster, pod, &mut blockers);
        }
    }
    blockers
}

/// Whether a pod on a node that is going may never leave it. Karpenter keeps no room for such a pod.
pub(super) fn is_pinned(cluster: &Cluster, karpenter: &Karpenter, pod: &Pod, now: Time) -> bool {
    let is_walled_in = || match cluster.guard_of(pod.pod_group) {
        Guard::None => false,
        Guard::One(_, pdb) => pdb.never_allows && !pdb.lets_pass(pod),
        Guard::Several(_) => karpenter.does(Behaviour::SeveralPdbsBlock),
    };
    pod.is_active()
        && !karpenter.does(Behaviour::RoomForPinnedPods)
        && (pod_hold(karpenter, pod, now).is_some()
            || !pod.tolerates_disruption() && is_walled_in())
}

/// Several PDBs select it, and each would let it go. Older releases see no obstacle in that.
pub(super) fn has_only_spare_pdbs(cluster: &Cluster, pod: &Pod) -> bool {
    let allows = |place: &usize| {
        let pdb = &cluster.pdbs().all()[*place];
        pdb.disruptions_allowed > 0 || pdb.lets_pass(pod)
    };
    matches!(cluster.guard_of(pod.pod_group), Guard::Several(several) if several.iter().all(allows))
}

pub(super) fn pod_hold(karpenter: &Karpenter, pod: &Pod, now: Time) -> Option<Blocker> {
    let until = match pod.annotation(DO_NOT_DISRUPT)? {
        "true" => None,
        _ if !karpenter.does(Behaviour::TimedDoNotDisrupt) => return None,
        text => {
            let duration = parse_go_duration(text).ok().filter(|each| *each > Duration::zero())?;
            pod.started_at.map(|start| start + duration)
        }
    };
    let holds = until.is_none_or(|until| now < until);
    holds.then(|| Blocker::PodDoNotDisrupt { pod: pod.full_name(), until })
}

/// What the eviction API holds against a pod. It lets more through than Karpenter does at a start.
pub(super) fn eviction_refusal(cluster: &Cluster, pod: &Pod) -> Option<Blocker> {
    let is_spare = || matches!(cluster.guard_of(pod.pod_group), Guard::One(_, pdb) if pdb.is_satisfied || pdb.always_evicts_unready);
    if pod.is_pending || !pod.is_ready() && is_spare() {
        return None;
    }
    let mut blockers = Vec::new();
    add_pdb_blocker(cluster, pod, &mut blockers);
    blockers.pop()
}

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
            pdbs: several.iter().map(|place| cluster.pdbs().all()[*place].name.clone()).collect(),
        }),
    }
}
