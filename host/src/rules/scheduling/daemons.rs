//! The DaemonSets that take room on a node before any other pod.

use std::collections::BTreeMap;

use foldhash::HashMap;

use crate::cluster::catalog::TypeSet;
use crate::cluster::{Cluster, DaemonSet, Node, Pod, Resources, Taint, Text};

pub(super) struct Daemon {
    pub(super) set: DaemonSet,
    /// Where the input lacks the DaemonSet itself, the pools in which its pods run.
    seen_in: Option<Vec<usize>>,
}

/// Instance types that run the same DaemonSets.
#[derive(Clone)]
pub(super) struct DaemonGroup {
    pub(super) types: TypeSet,
    pub(super) requests: Resources,
    /// By their places among all.
    pub(super) daemons: Vec<usize>,
}

/// The newest pod of one DaemonSet, and the pools that its pods run in.
type Sighting<'a> = (&'a Pod, Vec<usize>);

fn sightings(cluster: &Cluster) -> BTreeMap<(&Text, &Text), Sighting<'_>> {
    // Pods share their owners, whose address is far quicker to look up than their names.
    let mut newest: HashMap<_, &Pod> = HashMap::default();
    for node in cluster.nodes() {
        for pod in node.load.daemons.iter().map(|place| &node.pods[*place]) {
            let key = (pod.owners.as_ptr(), pod.namespace.as_ptr(), node.pool);
            let known = newest.entry(key).or_insert(pod);
            if pod.created_at > known.created_at {
                *known = pod;
            }
        }
    }
    let mut sightings = BTreeMap::new();
    for ((.., pool), pod) in newest {
        let Some(key) = DaemonSet::key_of(pod) else { continue };
        let (known, pools) = sightings.entry(key).or_insert((pod, Vec::new()));
        if (pod.created_at, &known.name) > (known.created_at, &pod.name) {
            *known = pod;
        }
        pools.extend(pool);
    }
    sightings
}

impl Daemon {
    /// Karpenter takes the requests from the newest pod, since a webhook may have changed the template's.
    pub(super) fn all(cluster: &Cluster) -> Vec<Self> {
        let sightings = sightings(cluster);
        if cluster.daemon_sets().is_empty() {
            let of_pods = sightings.into_values().filter_map(|(pod, pools)| {
                Some(Self { set: DaemonSet::of_pod(pod)?, seen_in: Some(pools) })
            });
            return of_pods.collect();
        }
        let mut all = Vec::new();
        for stated in cluster.daemon_sets() {
            let mut set = DaemonSet::clone(stated);
            if let Some((pod, _)) = sightings.get(&(&stated.namespace, &stated.name)) {
                set.requests = pod.requests.clone();
            }
            all.push(Self { set, seen_in: None });
        }
        all
    }

    /// A DaemonSet that is known only by its pods may have an affinity that keeps it out of a pool.
    pub(super) fn is_seen_to_avoid(&self, pool: usize, has_nodes: bool) -> bool {
        has_nodes && self.seen_in.as_ref().is_some_and(|pools| !pools.contains(&pool))
    }

    /// What Karpenter keeps free on a node for the daemons that have not arrived.
    pub(super) fn awaited_on(all: &[Self], node: &Node, taints: &[Taint]) -> Resources {
        let mut awaited = Resources::default();
        for Self { set, .. } in all.iter().filter(|daemon| daemon.seen_in.is_none()) {
            if set.placement.admits(node.name(), &node.labels, taints) {
                awaited.add(&set.requests);
            }
        }
        for place in &node.load.daemons {
            awaited.subtract(&node.pods[*place].requests);
        }
        awaited.raise_to_zero();
        awaited
    }
}

impl DaemonGroup {
    /// Splits the groups by whether their types run one more daemon.
    pub(super) fn split(groups: &mut Vec<Self>, place: usize, daemon: &Daemon, runs_on: &TypeSet) {
        for mut group in std::mem::take(groups) {
            let mut others = group.clone();
            others.types.difference_with(runs_on);
            if !others.types.is_clear() {
                groups.push(others);
                group.types.intersect_with(runs_on);
                if group.types.is_clear() {
                    continue;
                }
            }
            group.requests.add(&daemon.set.requests);
            group.daemons.push(place);
            groups.push(group);
        }
    }
}
