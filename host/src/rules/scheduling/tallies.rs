//! A count of pods for each topology group and domain.

use foldhash::HashMap;

/// Enough for zones, which then need no hashing. Hostnames have one for each node.
const DENSE_DOMAINS: usize = 8;

#[derive(Clone, Copy, Default)]
pub(super) struct Tally {
    pub(super) present: i32,
    pub(super) active: i32,
    /// Those that can be counted on to be there, and to stay.
    pub(super) staying: i32,
}

impl Tally {
    pub(super) fn add(&mut self, other: Self, times: i32) {
        self.present += other.present * times;
        self.active += other.active * times;
        self.staying += other.staying * times;
    }
}

pub(super) struct Tallies {
    dense: Vec<[Tally; DENSE_DOMAINS]>,
    sparse: HashMap<u64, Tally>,
}

fn key(group: usize, domain: u32) -> u64 {
    (group as u64) << 32 | u64::from(domain)
}

impl Tallies {
    pub(super) fn new(topology_groups: usize) -> Self {
        Self { dense: vec![Default::default(); topology_groups], sparse: HashMap::default() }
    }

    pub(super) fn get(&self, group: usize, domain: u32) -> Tally {
        let dense = self.dense[group].get(domain as usize);
        dense.or_else(|| self.sparse.get(&key(group, domain))).copied().unwrap_or_default()
    }

    pub(super) fn get_mut(&mut self, group: usize, domain: u32) -> &mut Tally {
        let dense = self.dense[group].get_mut(domain as usize);
        dense.unwrap_or_else(|| self.sparse.entry(key(group, domain)).or_default())
    }
}
