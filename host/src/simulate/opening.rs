//! What is already in motion when a simulation starts.

use foldhash::HashMap;

use crate::cluster::{Cluster, Limit, Node, Pod, Reason};
use crate::rules::{Move, NodePhase, Room, Situation};
use crate::time::Time;

/// A disruption that is under way.
pub(super) struct Leaving<'a> {
    pub(super) node: &'a Node,
    pub(super) reason: Option<&'a Reason>,
    pub(super) since: Time,
    pub(super) moves: Vec<Move>,
}

/// A node that is no older than a disruption is most likely its replacement, so it gets the pods.
/// Only a consolidation also fills older ones.
pub(super) fn leaving(situation: &Situation) -> Vec<Leaving<'_>> {
    let nodes = situation.cluster.nodes().iter().filter(|node| node.object.is_some());
    let mut moves = Room::newest_first(situation).moves();
    let leaving = nodes.filter_map(|node| {
        let NodePhase::Leaving(known) = situation.phase(node) else { return None };
        let (reason, since) = (known.reason(), known.started_at().min(situation.now));
        let mut moves = moves.remove(node.name()).unwrap_or_default();
        moves.retain(|each| {
            let created = situation.cluster.node(&each.to).and_then(Node::created_at);
            reason == Some(&Reason::Underutilized) || created >= Some(since)
        });
        Some(Leaving { node, reason, since, moves })
    });
    leaving.collect()
}

/// For each PDB, by its place, how many of these pods it selects.
pub(super) fn count_by_pdb<'a>(
    cluster: &Cluster,
    pods: impl Iterator<Item = &'a Pod>,
) -> Vec<(usize, i64)> {
    let mut counts: HashMap<usize, i64> = HashMap::default();
    for &place in pods.flat_map(|pod| cluster.pdbs_of(pod.pod_group)) {
        *counts.entry(place).or_default() += 1;
    }
    counts.into_iter().collect()
}

/// What the PDBs gain once the pods that are on the move at the start are back.
pub(super) fn recovering_pdbs(cluster: &Cluster) -> Vec<(usize, i64)> {
    let pods = || {
        cluster
            .nodes()
            .iter()
            .flat_map(Node::pods)
            .chain(cluster.unbound_pods())
            .filter(|pod| !pod.is_finished)
    };
    let moving =
        count_by_pdb(cluster, pods().filter(|pod| pod.deleted_at.is_some() || pod.is_pending));
    let present: HashMap<_, _> = if moving.is_empty() {
        HashMap::default()
    } else {
        count_by_pdb(cluster, pods().filter(|pod| pod.is_active())).into_iter().collect()
    };
    let gains = moving.into_iter().map(|(place, pods)| {
        let pdb = &cluster.pdbs().all()[place];
        let expected =
            pdb.expected_pods.unwrap_or(present.get(&place).map_or(0, |count| *count as u32));
        let of_expected = |limit: Limit| i64::from(limit.of(expected));
        let at_rest = pdb
            .max_unavailable
            .map(of_expected)
            .or(pdb.min_available.map(|least| i64::from(expected) - of_expected(least)));
        (place, pods.min(at_rest.unwrap_or(0).saturating_sub(pdb.disruptions_allowed)))
    });
    gains.filter(|(_, more)| *more > 0).collect()
}
