//! Sets of nodes with one bit for each, so that a search rules out 64 nodes at a time.

use std::cell::Cell;

use super::existing::ExistingNodeIndex;

const WORD_BITS: usize = u64::BITS as usize;

/// Returns the index of the word that has a bit, and the bit's mask within that word.
fn locate(bit_index: usize) -> (usize, u64) {
    (bit_index / WORD_BITS, 1 << (bit_index % WORD_BITS))
}

/// A set of existing nodes.
#[derive(Clone, Default)]
pub(super) struct ExistingNodeSet {
    words: Vec<u64>,
}

impl ExistingNodeSet {
    /// Makes an empty set to which this many nodes can be added.
    pub(super) fn with_capacity(node_count: usize) -> Self {
        Self { words: vec![0; node_count.div_ceil(WORD_BITS)] }
    }

    /// Makes the set of the nodes that pass a test. `nodes` has an item for each existing node.
    pub(super) fn matching<T>(nodes: &[T], is_member: impl Fn(&T) -> bool) -> Self {
        let word = |chunk: &[T]| {
            chunk.iter().rev().fold(0, |word, node| word << 1 | u64::from(is_member(node)))
        };
        Self { words: nodes.chunks(WORD_BITS).map(word).collect() }
    }

    pub(super) fn contains(&self, existing_index: ExistingNodeIndex) -> bool {
        let (word_index, mask) = locate(existing_index.index());
        self.word(word_index) & mask != 0
    }

    pub(super) fn set(&mut self, existing_index: ExistingNodeIndex, is_member: bool) {
        let (word_index, mask) = locate(existing_index.index());
        if is_member {
            self.words[word_index] |= mask;
        } else {
            self.words[word_index] &= !mask;
        }
    }

    pub(super) fn toggle(&mut self, existing_index: ExistingNodeIndex) {
        let (word_index, mask) = locate(existing_index.index());
        self.words[word_index] ^= mask;
    }

    pub(super) fn words(&self) -> &[u64] {
        &self.words
    }

    /// Returns one word of the set. A word beyond its capacity has no members.
    pub(super) fn word(&self, word_index: usize) -> u64 {
        self.words.get(word_index).copied().unwrap_or(0)
    }

    /// Returns the nodes that one word of a set stands for, in order.
    pub(super) fn members_of_word(
        word_index: usize,
        mut word: u64,
    ) -> impl Iterator<Item = ExistingNodeIndex> {
        std::iter::from_fn(move || {
            if word == 0 {
                return None;
            }
            let bit_index = word.trailing_zeros() as usize;
            word &= word - 1;
            Some(ExistingNodeIndex::new(word_index * WORD_BITS + bit_index))
        })
    }
}

/// The results of one test for each node, as far as it has been run.
#[derive(Clone, Default)]
pub(super) struct PredicateCache {
    words: Vec<ResultWord>,
}

/// The results for 64 nodes. A node that has neither bit has not been tested.
#[derive(Clone, Default)]
struct ResultWord {
    passed: Cell<u64>,
    failed: Cell<u64>,
}

impl PredicateCache {
    pub(super) fn with_capacity(node_count: usize) -> Self {
        Self { words: vec![ResultWord::default(); node_count.div_ceil(WORD_BITS)] }
    }

    pub(super) fn resize(&mut self, node_count: usize) {
        self.words.resize(node_count.div_ceil(WORD_BITS), ResultWord::default());
    }

    /// Returns the result for a node, and runs the test only if there is none yet.
    pub(super) fn get_or_test(&self, index: usize, test: impl FnOnce() -> bool) -> bool {
        let (word_index, mask) = locate(index);
        let ResultWord { passed, failed } = &self.words[word_index];
        if (passed.get() | failed.get()) & mask == 0 {
            let result = if test() { passed } else { failed };
            result.update(|word| word | mask);
        }
        passed.get() & mask != 0
    }

    /// Returns one word of the set of the nodes that are known to fail.
    pub(super) fn failed_word(&self, word_index: usize) -> u64 {
        self.words.get(word_index).map_or(0, |word| word.failed.get())
    }
}
