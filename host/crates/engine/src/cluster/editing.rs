//! Changes a snapshot, for the simulation. The snapshot is copied first if anyone else still holds
//! it.

use std::sync::Arc;

use super::{Cluster, Fact, Load, Node, NodeIndex, PdbIndex, Pod, Record, Snapshot};

impl Snapshot {
    /// Gives the nodes and pods their indexes, and drops every lookup that used the old ones.
    pub(super) fn number_nodes_and_pods(&mut self) {
        for (index, node) in (0..).zip(&mut self.nodes) {
            node.index = NodeIndex::from_raw(index);
        }
        self.domains.take();
        self.number_pods();
    }

    fn number_pods(&mut self) {
        self.node_of_pod.clear();
        for node in &mut self.nodes {
            node.first_pod = self.node_of_pod.len();
            self.node_of_pod.extend(std::iter::repeat_n(node.index, node.pods.len()));
        }
        (self.ready_by_owner, self.by_pod_group, self.evidence) = Default::default();
    }
}

impl Cluster {
    /// Borrows a node for a change that leaves its name, labels and pods as they are.
    #[doc(hidden)]
    pub fn node_mut(&mut self, index: NodeIndex) -> &mut Node {
        let snapshot = Arc::make_mut(&mut self.0);
        snapshot.evidence.take();
        &mut snapshot.nodes[index]
    }

    /// Makes any change to the nodes. The indexes of nodes and pods may differ afterwards.
    pub(crate) fn edit_nodes<T>(&mut self, edit: impl FnOnce(&mut Vec<Node>) -> T) -> T {
        let snapshot = Arc::make_mut(&mut self.0);
        let result = edit(&mut snapshot.nodes);
        snapshot.nodes.sort_by(|a, b| a.name.cmp(&b.name));
        snapshot.number_nodes_and_pods();
        snapshot.counts.nodes = snapshot.nodes.len();
        result
    }

    /// Makes a change to the nodes that leaves their names and labels as they are.
    pub(crate) fn edit_pods(&mut self, edit: impl FnOnce(&mut [Node])) {
        let snapshot = Arc::make_mut(&mut self.0);
        edit(&mut snapshot.nodes);
        snapshot.number_pods();
    }

    pub(crate) fn add_pending_pods(&mut self, pods: Vec<Pod>) {
        let unbound = pods.into_iter().map(|pod| Pod {
            node_name: None,
            deleted_at: None,
            is_pending: true,
            ready: None,
            ..pod
        });
        Arc::make_mut(&mut self.0).unbound.extend(unbound);
    }

    /// Changes how many evictions a PDB allows. `more` may be negative.
    pub(crate) fn add_allowed_disruptions(&mut self, pdb_index: PdbIndex, more: i64) {
        let allowed = &mut Arc::make_mut(&mut self.0).pdbs.get_mut(pdb_index).disruptions_allowed;
        *allowed = allowed.saturating_add(more);
    }

    pub(crate) fn facts_mut(&mut self) -> &mut [Fact] {
        &mut Arc::make_mut(&mut self.0).facts
    }

    pub(crate) fn record_mut(&mut self) -> &mut Option<Record> {
        &mut Arc::make_mut(&mut self.0).record
    }
}

impl Node {
    pub(crate) fn take_pods(&mut self, is_taken: impl FnMut(&mut Pod) -> bool) -> Vec<Pod> {
        let taken = Arc::make_mut(&mut self.pods).extract_if(.., is_taken).collect();
        self.recount_load();
        taken
    }

    pub(crate) fn add_pods(&mut self, pods: Vec<Pod>) {
        let all = Arc::make_mut(&mut self.pods);
        all.extend(pods.into_iter().map(|pod| Pod { node_name: Some(self.name.clone()), ..pod }));
        all.sort_by(|a, b| (&a.namespace, &a.name).cmp(&(&b.namespace, &b.name)));
        self.recount_load();
    }

    pub(crate) fn annotate_pod(&mut self, pod_index: usize, key: &str, value: Option<&str>) {
        let pod = &mut Arc::make_mut(&mut self.pods)[pod_index];
        pod.annotations = pod.annotations.with(key, value);
    }

    fn recount_load(&mut self) {
        self.load = Load::of(&self.pods).into();
        self.free.take();
    }
}
