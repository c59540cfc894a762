//! Counts of pods for each topology group and domain.

use foldhash::HashMap;
use index_vec::{IndexVec, index_vec};

use crate::cluster::TopologyGroupIndex;

/// So many domains are counted in an array. That is enough for zones, which then need no hashing.
const DENSE_DOMAINS: usize = 8;

/// The pods of one topology group in one domain. Each count includes the next.
#[derive(Clone, Copy, Default)]
pub(super) struct PodCounts {
    /// The pods that may be there, terminating or not. Anti-affinity goes by these.
    pub(super) present: i32,
    /// The pods that are not terminating. A spread counts these in the domain that a pod would
    /// join.
    pub(super) active: i32,
    /// The pods that are sure to be there and to stay. Affinity, and a spread's minimum, go by
    /// these.
    pub(super) staying: i32,
}

/// Whether a change adds to the counts or takes from them.
#[derive(Clone, Copy)]
pub(super) enum Sign {
    Add,
    Subtract,
}

impl Sign {
    pub(super) fn unit(self) -> i32 {
        match self {
            Self::Add => 1,
            Self::Subtract => -1,
        }
    }
}

impl PodCounts {
    pub(super) const ONE_PRESENT: Self = Self { present: 1, active: 0, staying: 0 };
    pub(super) const ONE_ACTIVE: Self = Self { present: 1, active: 1, staying: 0 };
    pub(super) const ONE_STAYING: Self = Self { present: 1, active: 1, staying: 1 };

    pub(super) fn change(&mut self, sign: Sign, by: Self) {
        self.present += sign.unit() * by.present;
        self.active += sign.unit() * by.active;
        self.staying += sign.unit() * by.staying;
    }
}

pub(super) struct DomainCounts {
    dense: IndexVec<TopologyGroupIndex, [PodCounts; DENSE_DOMAINS]>,
    /// The counts of all further domains, such as hostnames, by [`sparse_key`].
    sparse: HashMap<u64, PodCounts>,
}

fn sparse_key(group_index: TopologyGroupIndex, domain: u32) -> u64 {
    (group_index.index() as u64) << 32 | u64::from(domain)
}

impl DomainCounts {
    pub(super) fn new(group_count: usize) -> Self {
        Self { dense: index_vec![Default::default(); group_count], sparse: HashMap::default() }
    }

    pub(super) fn get(&self, group_index: TopologyGroupIndex, domain: u32) -> PodCounts {
        match self.dense[group_index].get(domain as usize) {
            Some(counts) => *counts,
            None => self.sparse.get(&sparse_key(group_index, domain)).copied().unwrap_or_default(),
        }
    }

    pub(super) fn get_mut(
        &mut self,
        group_index: TopologyGroupIndex,
        domain: u32,
    ) -> &mut PodCounts {
        match self.dense[group_index].get_mut(domain as usize) {
            Some(counts) => counts,
            None => self.sparse.entry(sparse_key(group_index, domain)).or_default(),
        }
    }
}
