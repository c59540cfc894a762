//! The DaemonSets, whose pods take capacity on a node before any other: Karpenter's daemon
//! overhead.

use std::collections::BTreeMap;

use foldhash::HashMap;
use index_vec::{IndexSlice, IndexVec};

use crate::cluster::catalog::TypeSet;
use crate::cluster::{Cluster, DaemonSet, Node, Pod, PoolIndex, Resources, Taint, Text};

index_vec::define_index_type! {
    /// An index into [`Daemons`].
    pub(super) struct DaemonIndex = usize;
}

/// All DaemonSets of the cluster.
pub(super) type Daemons = IndexSlice<DaemonIndex, [Daemon]>;

pub(super) struct Daemon {
    pub(super) set: DaemonSet,
    /// The pools in which the daemon's pods run. It is only set where the input has no DaemonSets.
    seen_in: Option<Vec<PoolIndex>>,
}

/// Instance types that run the same DaemonSets.
#[derive(Clone)]
pub(super) struct DaemonGroup {
    pub(super) types: TypeSet,
    pub(super) requests: Resources,
    pub(super) daemons: Vec<DaemonIndex>,
}

/// What the running pods of one DaemonSet show.
struct DaemonPods<'a> {
    newest: &'a Pod,
    /// The indexes of the pools that they run in.
    pools: Vec<PoolIndex>,
}

/// Finds the pods of each DaemonSet, by its namespace and name.
fn find_daemon_pods(cluster: &Cluster) -> BTreeMap<(&Text, &Text), DaemonPods<'_>> {
    // Pods share their owners, whose address is far quicker to look up than their names.
    let mut newest: HashMap<_, &Pod> = HashMap::default();
    for node in cluster.nodes() {
        for pod in node.load.daemons.iter().map(|pod_index| &node.pods[*pod_index]) {
            let key = (pod.owners.as_ptr(), pod.namespace.as_ptr(), node.pool);
            let known = newest.entry(key).or_insert(pod);
            if pod.created_at > known.created_at {
                *known = pod;
            }
        }
    }
    let mut daemon_pods = BTreeMap::new();
    for ((.., pool), pod) in newest {
        let Some(key) = DaemonSet::key_of(pod) else { continue };
        let known = daemon_pods.entry(key).or_insert(DaemonPods { newest: pod, pools: Vec::new() });
        // The name breaks a tie, so that the order of the hash map never shows.
        if (pod.created_at, &known.newest.name) > (known.newest.created_at, &pod.name) {
            known.newest = pod;
        }
        known.pools.extend(pool);
    }
    daemon_pods
}

impl Daemon {
    /// Lists the DaemonSets, or infers them from their pods where the input has none. Karpenter
    /// takes the requests from the newest pod, since a webhook may have changed the template's.
    pub(super) fn all(cluster: &Cluster) -> IndexVec<DaemonIndex, Self> {
        let daemon_pods = find_daemon_pods(cluster);
        if cluster.daemon_sets().is_empty() {
            let of_pods = daemon_pods.into_values().filter_map(|DaemonPods { newest, pools }| {
                Some(Self { set: DaemonSet::of_pod(newest)?, seen_in: Some(pools) })
            });
            return of_pods.collect();
        }
        let mut all = IndexVec::new();
        for stated in cluster.daemon_sets() {
            let mut set = DaemonSet::clone(stated);
            if let Some(pods) = daemon_pods.get(&(&stated.namespace, &stated.name)) {
                set.requests = pods.newest.requests.clone();
            }
            all.push(Self { set, seen_in: None });
        }
        all
    }

    /// Whether a DaemonSet that is known only by its pods has none on a pool's nodes. It may well
    /// have an affinity that keeps it out.
    pub(super) fn is_seen_to_avoid(&self, pool: PoolIndex, has_nodes: bool) -> bool {
        has_nodes && self.seen_in.as_ref().is_some_and(|pools| !pools.contains(&pool))
    }

    /// Returns what Karpenter keeps free on a node for the daemons that have not arrived.
    pub(super) fn remaining_overhead(all: &Daemons, node: &Node, taints: &[Taint]) -> Resources {
        let mut overhead = Resources::default();
        for Self { set, .. } in all.iter().filter(|daemon| daemon.seen_in.is_none()) {
            if set.placement.admits(node.name(), &node.labels, taints) {
                overhead.add(&set.requests);
            }
        }
        for pod_index in &node.load.daemons {
            overhead.subtract(&node.pods[*pod_index].requests);
        }
        overhead.raise_to_zero();
        overhead
    }
}

impl DaemonGroup {
    /// Splits the groups by whether their types run one more daemon.
    pub(super) fn split(
        groups: &mut Vec<Self>,
        daemon_index: DaemonIndex,
        daemon: &Daemon,
        runs_on: &TypeSet,
    ) {
        for mut group in std::mem::take(groups) {
            let mut others = group.clone();
            others.types.difference_with(runs_on);
            if !others.types.is_empty() {
                groups.push(others);
                group.types.intersect_with(runs_on);
                if group.types.is_empty() {
                    continue;
                }
            }
            group.requests.add(&daemon.set.requests);
            group.daemons.push(daemon_index);
            groups.push(group);
        }
    }
}
