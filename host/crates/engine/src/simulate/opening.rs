//! What is already in motion when a simulation starts.

use foldhash::HashMap;

use crate::cluster::{Cluster, Limit, Node, PdbIndex, Pod, Reason};
use crate::rules::{Command, NodePhase, Scheduler, Situation, provision};
use crate::time::Time;

/// A disruption that is under way.
pub(super) struct Leaving<'a> {
    pub(super) node: &'a Node,
    pub(super) reason: Option<&'a Reason>,
    pub(super) since: Time,
}

/// Returns the disruptions that are under way, and commands that say where their pods go.
///
/// With no catalog, a node that is no older than a disruption is most likely its replacement, so it
/// gets the pods. Only a consolidation then also fills older nodes.
pub(super) fn leaving(situation: &Situation) -> (Vec<Leaving<'_>>, Vec<Command>) {
    let mut leaving = Vec::new();
    for node in situation.cluster.nodes().iter().filter(|node| node.object.is_some()) {
        if let NodePhase::Leaving(known) = situation.phase(node) {
            let since = known.started_at().min(situation.now);
            leaving.push(Leaving { node, reason: known.reason(), since });
        }
    }
    let nodes = Vec::from_iter(leaving.iter().map(|disruption| disruption.node));
    let mut commands = provision(&mut Scheduler::newest_first(situation), &nodes);
    for (command, Leaving { reason, since, .. }) in commands.iter_mut().zip(&leaving) {
        if !situation.has_prices() && *reason != Some(&Reason::Underutilized) {
            let host = |name: &str| situation.cluster.node(name)?.created_at();
            command
                .moves
                .retain(|pod_move| pod_move.host().and_then(|name| host(name)) >= Some(*since));
        }
    }
    (leaving, commands)
}

/// Returns the index of each PDB that selects some of these pods, with how many it selects.
pub(super) fn count_by_pdb<'a>(
    cluster: &Cluster,
    pods: impl Iterator<Item = &'a Pod>,
) -> Vec<(PdbIndex, i64)> {
    let mut counts: HashMap<PdbIndex, i64> = HashMap::default();
    for &pdb_index in pods.flat_map(|pod| cluster.pdbs_of(pod.pod_group)) {
        *counts.entry(pdb_index).or_default() += 1;
    }
    counts.into_iter().collect()
}

/// Returns how many more disruptions each PDB allows once the pods that are on the move at the
/// start are back.
pub(super) fn recovering_pdbs(cluster: &Cluster) -> Vec<(PdbIndex, i64)> {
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
    let gains = moving.into_iter().map(|(pdb_index, pods)| {
        let pdb = &cluster.pdbs().all()[pdb_index];
        let expected =
            pdb.expected_pods.unwrap_or(present.get(&pdb_index).map_or(0, |count| *count as u32));
        let of_expected = |limit: Limit| i64::from(limit.of(expected));
        let at_rest = pdb
            .max_unavailable
            .map(of_expected)
            .or(pdb.min_available.map(|least| i64::from(expected) - of_expected(least)));
        (pdb_index, pods.min(at_rest.unwrap_or(0).saturating_sub(pdb.disruptions_allowed)))
    });
    gains.filter(|(_, more)| *more > 0).collect()
}
