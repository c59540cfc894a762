//! The policies in the cluster: `watch` follows the objects, `set` loads them, and `status` tells their
//! owners what came of that. They meet in a [`Board`].

mod set;
mod status;
mod watch;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use mortise_engine::cluster::{PolicyKind, PolicyObject};
use serde_json::Value;
pub(super) use set::{Change, PolicySet};
pub(super) use status::{Effects, write_statuses};
pub(super) use watch::follow;

/// A policy's kind, and the name by which plans show it.
type Key = (PolicyKind, String);

/// A policy as the API server has it.
#[derive(Debug)]
struct Stored {
    object: PolicyObject,
    uid: String,
    generation: u64,
    status: Value,
}

/// What is known of the objects of one kind.
#[derive(Debug, Clone, PartialEq)]
enum Listing {
    Listed,
    /// The cluster has the kind, and the controller has never been allowed to list it.
    Forbidden,
}

#[derive(Default)]
pub(super) struct Board(Mutex<Notes>);

#[derive(Default)]
struct Notes {
    stored: BTreeMap<Key, Arc<Stored>>,
    listings: BTreeMap<PolicyKind, Listing>,
    /// This counts the changes that may call for loading a policy.
    revision: u64,
    outcomes: BTreeMap<Key, Arc<set::Outcome>>,
    /// What the policies do in the last plan. `None` unless this replica is enforcing.
    effects: Option<Arc<Effects>>,
}

impl Board {
    fn lock(&self) -> MutexGuard<'_, Notes> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether both kinds have been listed. Until then a plan would let nodes go past a policy.
    pub(super) fn is_listed(&self) -> bool {
        self.lock().listings.len() == PolicyKind::ALL.len()
    }

    pub(super) fn note_effects(&self, effects: Option<Effects>) {
        self.lock().effects = effects.map(Arc::new);
    }

    pub(super) fn has_policies(&self) -> bool {
        !self.lock().stored.is_empty()
    }
}
