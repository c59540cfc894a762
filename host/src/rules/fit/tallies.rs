//! A count of pods for each census and domain.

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

pub(super) struct Tallies {
    dense: Vec<[Tally; DENSE_DOMAINS]>,
    sparse: HashMap<u64, Tally>,
}

fn key(census: usize, domain: u32) -> u64 {
    (census as u64) << 32 | u64::from(domain)
}

impl Tallies {
    pub(super) fn new(censuses: usize, pods: usize) -> Self {
        let mut sparse = HashMap::default();
        sparse.reserve(pods.min(censuses * 32) / 2);
        Self { dense: vec![Default::default(); censuses], sparse }
    }

    pub(super) fn get(&self, census: usize, domain: u32) -> Tally {
        let dense = self.dense[census].get(domain as usize);
        dense.or_else(|| self.sparse.get(&key(census, domain))).copied().unwrap_or_default()
    }

    pub(super) fn get_mut(&mut self, census: usize, domain: u32) -> &mut Tally {
        let dense = self.dense[census].get_mut(domain as usize);
        dense.unwrap_or_else(|| self.sparse.entry(key(census, domain)).or_default())
    }
}
