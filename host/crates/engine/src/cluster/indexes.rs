//! Lookups from pod groups to nodes, and from nodes to topology domains. Each is built at its first
//! use.

use foldhash::HashMap;

use super::{Cluster, Node, NodeIndex, PerNode, PodGroupIndex, Text};

/// The domains of one topology key.
#[derive(Debug, Clone)]
pub(crate) struct Domains {
    /// The number of each domain that has a node.
    pub(crate) numbers: HashMap<Text, u32>,
    /// For each node, the number of its domain, or `None` if the node lacks the label.
    pub(crate) of_node: PerNode<Option<u32>>,
}

impl Domains {
    /// Numbers the domains in the order in which they first appear among the nodes.
    fn of(topology_key: &str, nodes: &[Node]) -> Self {
        let mut numbers = HashMap::with_capacity_and_hasher(nodes.len(), Default::default());
        let mut of_node = PerNode::with_capacity(nodes.len());
        for node in nodes {
            let Some(domain) = node.labels.text(topology_key) else {
                of_node.push(None);
                continue;
            };
            let next = numbers.len() as u32;
            of_node.push(Some(numbers.get(domain).copied().unwrap_or_else(|| {
                numbers.insert(domain.clone(), next);
                next
            })));
        }
        Self { numbers, of_node }
    }
}

impl Cluster {
    /// The node index of each active and ready pod that has the same owner as the pods of this
    /// group.
    #[doc(hidden)]
    pub fn nodes_of_ready_replicas(
        &self,
        pod_group: PodGroupIndex,
    ) -> impl Iterator<Item = NodeIndex> {
        let first = self.0.pod_groups.first_of_owner()[pod_group];
        let replicas = first.map_or(&[][..], |first| self.ready_by_owner().get(first));
        replicas.iter().copied()
    }

    pub(crate) fn ready_by_owner(&self) -> &NodeLists {
        self.0.ready_by_owner.get_or_init(|| {
            let firsts = self.0.pod_groups.first_of_owner();
            let pairs = self.nodes().iter().flat_map(|node| {
                let ready = node.load.ready_pod_groups.iter();
                ready.filter_map(move |pod_group| Some((firsts[*pod_group]?, node.index)))
            });
            NodeLists::new(firsts.len(), pairs)
        })
    }

    /// The node of each pod of a pod group.
    pub(crate) fn nodes_of(&self, pod_group: PodGroupIndex) -> impl Iterator<Item = &Node> {
        self.nodes_by_pod_group().get(pod_group).iter().map(|&node| &self.nodes()[node])
    }

    pub(crate) fn nodes_by_pod_group(&self) -> &NodeLists {
        self.0.by_pod_group.get_or_init(|| {
            let pairs = self.nodes().iter().flat_map(|node| {
                node.load.pod_groups.iter().map(move |pod_group| (*pod_group, node.index))
            });
            NodeLists::new(self.pod_group_count(), pairs)
        })
    }

    /// The domains of each of the topology groups' keys, in the order of those keys.
    pub(crate) fn domains(&self) -> &[Domains] {
        let keys = &self.topology_groups().topology_keys;
        self.0
            .domains
            .get_or_init(|| keys.iter().map(|key| Domains::of(key, self.nodes())).collect())
    }
}

/// A list of nodes for each pod group, in one allocation.
#[derive(Debug, Clone)]
pub(crate) struct NodeLists {
    /// Where each list starts, and then where the last one ends.
    starts: Vec<u32>,
    nodes: Vec<NodeIndex>,
}

impl NodeLists {
    /// Sorts pairs of a pod group and a node index into one list for each pod group, by counting.
    /// Within a list, the nodes keep the order of their pairs.
    fn new(
        pod_group_count: usize,
        pairs: impl Iterator<Item = (PodGroupIndex, NodeIndex)> + Clone,
    ) -> Self {
        // Each list's length is counted one slot late, so that the running sums are the starts.
        let mut starts = vec![0; pod_group_count + 1];
        for (pod_group, _) in pairs.clone() {
            starts[pod_group.index() + 1] += 1;
        }
        for list in 1..=pod_group_count {
            starts[list] += starts[list - 1];
        }
        let mut next_free = starts.clone();
        let mut nodes = vec![NodeIndex::new(0); starts[pod_group_count] as usize];
        for (pod_group, node_index) in pairs {
            let slot = &mut next_free[pod_group.index()];
            nodes[*slot as usize] = node_index;
            *slot += 1;
        }
        Self { starts, nodes }
    }

    fn get(&self, pod_group: PodGroupIndex) -> &[NodeIndex] {
        let (start, end) = (self.starts[pod_group.index()], self.starts[pod_group.index() + 1]);
        &self.nodes[start as usize..end as usize]
    }
}
