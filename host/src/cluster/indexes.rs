//! Where a snapshot's pods and nodes are. Each index is built at its first use.

use foldhash::HashMap;

use super::{Cluster, Node, Text};

/// The domains of one topology key.
#[derive(Debug, Clone)]
pub(crate) struct Domains {
    /// The number of each domain that has a node.
    pub(crate) numbers: HashMap<Text, u32>,
    pub(crate) of_node: Vec<Option<u32>>,
}

impl Cluster {
    /// The place of the node of each active and ready pod that has the same owner as a pod group.
    pub(crate) fn nodes_of_ready_replicas(&self, pod_group: u32) -> impl Iterator<Item = usize> {
        let first = self.0.pod_groups.first_of_owner()[pod_group as usize];
        let replicas = first.map_or(&[][..], |first| self.ready_by_owner().get(first));
        replicas.iter().map(|&node| node as usize)
    }

    pub(crate) fn ready_by_owner(&self) -> &NodeLists {
        self.0.ready_by_owner.get_or_init(|| {
            let firsts = self.0.pod_groups.first_of_owner();
            let pairs = (0..).zip(self.nodes()).flat_map(|(place, node)| {
                let ready = node.load.ready_pod_groups.iter();
                ready.filter_map(move |each| Some((firsts[*each as usize]?, place)))
            });
            NodeLists::new(firsts.len(), pairs)
        })
    }

    /// The node of each pod of a pod group.
    pub(crate) fn nodes_of(&self, pod_group: u32) -> impl Iterator<Item = &Node> {
        self.nodes_by_pod_group().get(pod_group).iter().map(|&node| &self.nodes()[node as usize])
    }

    pub(crate) fn nodes_by_pod_group(&self) -> &NodeLists {
        self.0.by_pod_group.get_or_init(|| {
            let pairs = (0..).zip(self.nodes()).flat_map(|(place, node)| {
                node.load.pod_groups.iter().map(move |each| (*each, place))
            });
            NodeLists::new(self.pod_group_count(), pairs)
        })
    }

    /// For each of the topology groups' keys.
    pub(crate) fn domains(&self) -> &[Domains] {
        let of_key = |key: &Text| {
            let mut numbers = HashMap::with_capacity_and_hasher(self.nodes().len(), <_>::default());
            let number = |node: &Node| {
                let (name, next) = (node.labels.text(key)?, numbers.len() as u32);
                Some(numbers.get(name).copied().unwrap_or_else(|| {
                    numbers.insert(name.clone(), next);
                    next
                }))
            };
            Domains { of_node: self.nodes().iter().map(number).collect(), numbers }
        };
        let keys = &self.topology_groups().topology_keys;
        self.0.domains.get_or_init(|| keys.iter().map(of_key).collect())
    }
}

/// A list of nodes for each pod group, in one allocation.
#[derive(Debug, Clone)]
pub(crate) struct NodeLists {
    /// Where each list starts, and then where the last one ends.
    starts: Vec<u32>,
    nodes: Vec<u32>,
}

impl NodeLists {
    /// Each pair is a list and the place of a node. A list keeps their order.
    fn new(lists: usize, pairs: impl Iterator<Item = (u32, u32)> + Clone) -> Self {
        let mut starts = vec![0; lists + 1];
        pairs.clone().for_each(|(list, _)| starts[list as usize + 1] += 1);
        (1..=lists).for_each(|list| starts[list] += starts[list - 1]);
        let (mut next, mut nodes) = (starts.clone(), vec![0; starts[lists] as usize]);
        pairs.for_each(|(list, node)| {
            nodes[next[list as usize] as usize] = node;
            next[list as usize] += 1;
        });
        Self { starts, nodes }
    }

    fn get(&self, list: u32) -> &[u32] {
        &self.nodes[self.starts[list as usize] as usize..self.starts[list as usize + 1] as usize]
    }
}
