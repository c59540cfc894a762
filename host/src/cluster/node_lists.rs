//! A list of nodes for each pod group, in one allocation.

#[derive(Debug, Clone)]
pub(super) struct NodeLists {
    /// Where each list starts, and then where the last one ends.
    starts: Vec<u32>,
    nodes: Vec<u32>,
}

impl NodeLists {
    /// Each pair is a list and the place of a node. A list keeps their order.
    pub(super) fn new(lists: usize, pairs: impl Iterator<Item = (u32, u32)> + Clone) -> Self {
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

    pub(super) fn get(&self, list: u32) -> &[u32] {
        &self.nodes[self.starts[list as usize] as usize..self.starts[list as usize + 1] as usize]
    }
}
