//! Finds the existing nodes that may have the capacity for a pod, without a look at the others.
//!
//! For each of CPU, memory and pods, the index keeps some levels: an amount, and the set of nodes
//! that have at least that much free. The candidates for a pod are the intersection of three sets.
//!
//! Invariant: the candidates include every node that has the capacity. They may include others,
//! because requests are rounded down and a running simulation does not update the index, so the
//! caller checks each candidate.

use index_vec::IndexVec;

use super::bit_sets::{ExistingNodeSet, PredicateCache};
use super::existing::ExistingNodeIndex;
use crate::cluster::Resources;

/// Requests are rounded down to this many binary digits, so that there are few levels however
/// varied the requests are.
const SIGNIFICANT_BITS: u32 = 6;

pub(super) struct CapacityIndex {
    free: IndexVec<ExistingNodeIndex, Amounts>,
    cpu: Levels,
    memory: Levels,
    pods: Levels,
    /// The totals that have been asked for, in rising order of CPU.
    slot_totals: Vec<SlotTotal>,
}

#[derive(Clone, Copy)]
struct Amounts {
    cpu: i64,
    memory: i64,
    pods: i64,
}

/// The levels of one resource, in rising order. They are added as pods ask for them.
#[derive(Default)]
struct Levels(Vec<Level>);

struct Level {
    amount: i64,
    /// The nodes that have at least `amount` free.
    nodes: ExistingNodeSet,
}

/// The index of the level that a pod needs of each resource. It is valid until a level is added.
#[derive(Clone, Copy)]
pub(super) struct RequestLevels {
    cpu_index: usize,
    memory_index: usize,
    pods_index: usize,
}

/// How many pods that each request `cpu` fit on all nodes together.
struct SlotTotal {
    cpu: i64,
    slots: i64,
}

impl Amounts {
    /// A node that takes no more pods is below every level.
    const CLOSED: Self = Self { cpu: i64::MIN, memory: i64::MIN, pods: i64::MIN };

    fn of(resources: &Resources) -> Self {
        Self { cpu: resources.cpu, memory: resources.memory, pods: resources.pods }
    }

    /// Returns how many pods that each request `cpu` fit. It is capped so that no sum overflows.
    fn slots(self, cpu: i64) -> i64 {
        (self.cpu / cpu).clamp(0, i32::MAX.into())
    }
}

fn round_down(amount: i64) -> i64 {
    let dropped = (i64::BITS - amount.leading_zeros()).saturating_sub(SIGNIFICANT_BITS);
    amount >> dropped << dropped
}

impl Levels {
    /// Returns the index of the level for a request, which it adds if it is new.
    fn find_or_add(
        &mut self,
        request: i64,
        free: &[Amounts],
        resource: impl Fn(&Amounts) -> i64,
    ) -> usize {
        let amount = round_down(request);
        self.0.binary_search_by_key(&amount, |level| level.amount).unwrap_or_else(|level_index| {
            let nodes = ExistingNodeSet::matching(free, |free| resource(free) >= amount);
            self.0.insert(level_index, Level { amount, nodes });
            level_index
        })
    }

    fn update(&mut self, existing_index: ExistingNodeIndex, before: i64, after: i64) {
        // The node enters or leaves exactly the levels between the two amounts.
        let (low, high) = (before.min(after), before.max(after));
        let first = self.0.partition_point(|level| level.amount <= low);
        for level in self.0[first..].iter_mut().take_while(|level| level.amount <= high) {
            level.nodes.toggle(existing_index);
        }
    }
}

impl CapacityIndex {
    pub(super) fn new<'a>(free: impl Iterator<Item = &'a Resources>) -> Self {
        Self {
            free: free.map(Amounts::of).collect(),
            cpu: Levels::default(),
            memory: Levels::default(),
            pods: Levels::default(),
            slot_totals: Vec::new(),
        }
    }

    pub(super) fn set_free(&mut self, existing_index: ExistingNodeIndex, free: &Resources) {
        self.update(existing_index, Amounts::of(free));
    }

    /// Makes a node no candidate for any pod.
    pub(super) fn close(&mut self, existing_index: ExistingNodeIndex) {
        self.update(existing_index, Amounts::CLOSED);
    }

    fn update(&mut self, existing_index: ExistingNodeIndex, after: Amounts) {
        let before = std::mem::replace(&mut self.free[existing_index], after);
        for total in &mut self.slot_totals {
            total.slots -= before.slots(total.cpu) - after.slots(total.cpu);
        }
        self.cpu.update(existing_index, before.cpu, after.cpu);
        self.memory.update(existing_index, before.memory, after.memory);
        self.pods.update(existing_index, before.pods, after.pods);
    }

    /// Returns an upper bound on how many pods that request at least `cpu` fit on all nodes but
    /// one.
    pub(super) fn most_pods(&mut self, cpu: i64, except: Option<ExistingNodeIndex>) -> i64 {
        let cpu @ 1.. = round_down(cpu) else { return i64::MAX };
        let known = self.slot_totals.binary_search_by_key(&cpu, |total| total.cpu);
        let total_index = known.unwrap_or_else(|total_index| {
            let slots = self.free.iter().map(|free| free.slots(cpu)).sum();
            self.slot_totals.insert(total_index, SlotTotal { cpu, slots });
            total_index
        });
        let excepted = except.map_or(0, |existing_index| self.free[existing_index].slots(cpu));
        self.slot_totals[total_index].slots - excepted
    }

    pub(super) fn levels_for(&mut self, requests: &Resources) -> RequestLevels {
        let free = &self.free.raw;
        RequestLevels {
            cpu_index: self.cpu.find_or_add(requests.cpu, free, |free| free.cpu),
            memory_index: self.memory.find_or_add(requests.memory, free, |free| free.memory),
            pods_index: self.pods.find_or_add(requests.pods, free, |free| free.pods),
        }
    }

    /// Returns, in order, the nodes that reach these levels. It leaves out those that are known not
    /// to admit the pod, and those in any of the `excluded` sets.
    pub(super) fn candidates(
        &self,
        levels: RequestLevels,
        admissions: &PredicateCache,
        excluded: &[&ExistingNodeSet],
    ) -> impl Iterator<Item = ExistingNodeIndex> {
        let cpu = self.cpu.0[levels.cpu_index].nodes.words();
        let memory = self.memory.0[levels.memory_index].nodes.words();
        let pods = self.pods.0[levels.pods_index].nodes.words();
        let words =
            cpu.iter().zip(memory).zip(pods).map(|((cpu, memory), pods)| cpu & memory & pods);
        words.enumerate().filter(|(_, word)| *word != 0).flat_map(move |(word_index, mut word)| {
            word &= !admissions.failed_word(word_index);
            for set in excluded {
                word &= !set.word(word_index);
            }
            ExistingNodeSet::members_of_word(word_index, word)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The free capacity of each node, or `None` for one that is closed.
    type Nodes = IndexVec<ExistingNodeIndex, Option<Resources>>;

    fn fitting(nodes: &Nodes, requests: &Resources) -> Vec<ExistingNodeIndex> {
        let fits = |free: &Resources| free.covers(requests);
        nodes.indices().filter(|index| nodes[*index].as_ref().is_some_and(fits)).collect()
    }

    fn candidates(index: &mut CapacityIndex, requests: &Resources) -> Vec<ExistingNodeIndex> {
        let levels = index.levels_for(requests);
        index.candidates(levels, &PredicateCache::default(), &[]).collect()
    }

    /// Fills and closes random nodes with random pods, and calls `check` before each pod.
    fn for_random_pods(check: impl Fn(&mut CapacityIndex, &Nodes, &Resources)) {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut random = |most| {
            let mut resources = Resources::default();
            resources.cpu = rng.i64(0..most);
            resources.memory = rng.i64(0..most << 20);
            resources.pods = 1;
            resources
        };
        let mut nodes: Nodes = (0..150).map(|_| Some(random(4000))).collect();
        let mut index = CapacityIndex::new(nodes.iter().flatten());
        for round in 0..300 {
            let requests = random(2000);
            check(&mut index, &nodes, &requests);
            let Some(&first) = fitting(&nodes, &requests).first() else { continue };
            if round % 5 == 0 {
                nodes[first] = None;
                index.close(first);
            } else if let Some(free) = &mut nodes[first] {
                free.subtract(&requests);
                index.set_free(first, free);
            }
        }
    }

    #[test]
    fn every_node_with_the_capacity_is_a_candidate_in_order() {
        for_random_pods(|index, nodes, requests| {
            let expected = fitting(nodes, requests);
            let mut found = candidates(index, requests);
            found.retain(|candidate| expected.contains(candidate));
            assert_eq!(found, expected);
        });
    }

    #[test]
    fn a_closed_node_is_no_candidate() {
        for_random_pods(|index, nodes, requests| {
            assert!(candidates(index, requests).iter().all(|found| nodes[*found].is_some()));
        });
    }

    #[test]
    fn most_pods_counts_the_slots_of_the_other_nodes() {
        for_random_pods(|index, nodes, requests| {
            if requests.cpu == 0 {
                return;
            }
            let others = nodes.iter().skip(1).flatten();
            let slots: i64 = others.map(|free| free.cpu / round_down(requests.cpu)).sum();
            assert_eq!(index.most_pods(requests.cpu, Some(ExistingNodeIndex::new(0))), slots);
        });
    }
}
