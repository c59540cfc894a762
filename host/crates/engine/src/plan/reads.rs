//! What one call of a hook has read, and so what its answer rests on.
//!
//! Invariant: whatever a policy can learn through an [`Evaluation`](super::Evaluation) is noted here,
//! and what has no narrower [`Read`] counts as [`Read::Cluster`]. One thread at a time makes notes.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU32, AtomicU64};
use std::sync::{Mutex, PoisonError};

use crate::cluster::NodeIndex;

/// Something that an answer can rest on. The first four are of the node that is asked about.
#[derive(Debug, Clone, Copy)]
#[doc(hidden)]
pub enum Read {
    /// The name of its pool, and whether that exists.
    Pool,
    Reasons,
    /// Some of its labels, whose keys are noted too.
    Labels,
    /// Anything of its Node, its NodeClaim or its pods.
    Node,
    Picks,
    /// Anything else that is fixed for one pass.
    Cluster,
    /// A command, which differs from call to call.
    Command,
    /// The call has written to the log, which a kept answer would not do again.
    Log,
}

/// A set of [`Read`]s.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct ReadSet(u32);

impl ReadSet {
    pub(super) fn has(self, read: Read) -> bool {
        self.0 & 1 << read as u32 != 0
    }

    pub(super) fn add(&mut self, read: Read) {
        self.0 |= 1 << read as u32;
    }
}

/// All that one call has read.
pub(super) struct CallReads {
    pub(super) set: ReadSet,
    pub(super) label_keys: Vec<String>,
    /// Bit `n` is set if it has read the fact at index `n`.
    pub(super) facts: u64,
    /// The seconds at which the clock would have told it the same.
    pub(super) seconds: Range<i64>,
}

#[derive(Debug, Default)]
pub(super) struct Reads {
    /// The picks of all pools were read, as a rate limit does.
    pub(super) were_picks_read: AtomicBool,
    /// Bit `n` is set once the fact at index `n` has been read.
    pub(super) facts: AtomicU64,
    asked: AtomicU32,
    set: AtomicU32,
    label_keys: Mutex<Vec<String>>,
    from: AtomicI64,
    until: AtomicI64,
}

impl Reads {
    pub(super) fn begin_call(&self, asked: NodeIndex) {
        self.asked.store(asked.raw(), Relaxed);
        self.set.store(0, Relaxed);
        self.from.store(i64::MIN, Relaxed);
        self.until.store(i64::MAX, Relaxed);
    }

    pub(super) fn end_call(&self) -> CallReads {
        let mut label_keys = self.label_keys.lock().unwrap_or_else(PoisonError::into_inner);
        CallReads {
            set: ReadSet(self.set.load(Relaxed)),
            label_keys: std::mem::take(&mut label_keys),
            facts: self.facts.load(Relaxed),
            seconds: self.from.load(Relaxed)..self.until.load(Relaxed),
        }
    }

    #[inline]
    pub(super) fn note(&self, read: Read) {
        let mut set = ReadSet(self.set.load(Relaxed));
        set.add(read);
        self.set.store(set.0, Relaxed);
    }

    /// Notes a read of a node, which is one of the cluster unless that node is asked about.
    #[inline]
    pub(super) fn note_of(&self, node: NodeIndex, read: Read) {
        self.note(if node == self.asked() { read } else { Read::Cluster });
    }

    pub(super) fn has(&self, read: Read) -> bool {
        ReadSet(self.set.load(Relaxed)).has(read)
    }

    pub(super) fn asked(&self) -> NodeIndex {
        NodeIndex::from_raw(self.asked.load(Relaxed))
    }

    pub(super) fn note_label(&self, node: NodeIndex, key: &str) {
        self.note_of(node, Read::Labels);
        if node == self.asked() {
            let mut keys = self.label_keys.lock().unwrap_or_else(PoisonError::into_inner);
            if keys.iter().all(|known| known != key) {
                keys.push(key.into());
            }
        }
    }

    /// Notes that the call has learned that the time is within these seconds.
    #[inline]
    pub(super) fn note_seconds(&self, seconds: Range<i64>) {
        self.from.store(self.from.load(Relaxed).max(seconds.start), Relaxed);
        self.until.store(self.until.load(Relaxed).min(seconds.end), Relaxed);
    }
}
