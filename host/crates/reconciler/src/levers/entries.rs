//! The entries that releases without the Gate put among a NodePool's budgets. They are only undone.

use mortise_engine::cluster::annotations::{MANAGER, MANAGER_FOR};
use mortise_engine::cluster::pauses::PAUSED;
use mortise_engine::cluster::{Cluster, NodePool};
use serde_json::{Value, json};

use super::Lever;
use crate::write::{Action, Change, Write};

/// The annotation that states the entries. Those releases' MutatingAdmissionPolicy derives the
/// entries from it on every write.
const STATED: &str = "mortise/gate";
/// The annotation that the MutatingAdmissionPolicy sets whenever it has acted.
const KEPT: &str = "mortise/gate-kept";

pub struct BudgetEntries<'a>(pub &'a NodePool);

impl BudgetEntries<'_> {
    /// Whether the pool has the entries only because of the pause in its annotation.
    pub fn are_of_pause(&self) -> bool {
        let pause = self.0.annotation(PAUSED).and_then(|text| text.parse::<Value>().ok());
        pause.is_some_and(|pause| pause.is_object() && pause["gatesBefore"].is_null())
    }

    fn write(&self, operations: Vec<Value>, manager: String, why: &str) -> Write {
        Write::to_pool(self.0, Action::Tidy, why.into(), Change::Pool { operations, manager })
    }
}

impl<'a> Lever<'a> for BudgetEntries<'a> {
    fn observe(cluster: &'a Cluster) -> impl Iterator<Item = Self> {
        let has_any = |pool: &&NodePool| {
            !pool.entries.is_empty()
                || pool.budgets_owner.without_us.is_some()
                || [STATED, KEPT].iter().any(|key| pool.annotation(key).is_some())
        };
        cluster.pools().iter().filter(has_any).map(Self)
    }

    /// Removing the entries takes up to three writes. Each is worked out from what the last has
    /// left.
    fn undo(&self, why: &str) -> Option<Write> {
        let pool = self.0;
        let removal = |path: String| json!({"op": "remove", "path": path});
        let of_annotation =
            |key: &str| removal(format!("/metadata/annotations/{}", key.replace('/', "~1")));
        let keys =
            Vec::from_iter([STATED, KEPT].into_iter().filter(|key| pool.annotation(key).is_some()));
        // If the policy is still there, it takes a write that drops both annotations for a replaced
        // pool, and puts everything back.
        if keys.len() == 2 {
            let why = format!("removes {STATED}, as {why}");
            return Some(self.write(vec![of_annotation(STATED)], MANAGER.into(), &why));
        }
        let entries = pool.entries.iter().rev();
        let mut operations = Vec::from_iter(
            entries.map(|entry| removal(format!("/spec/disruption/budgets/{}", entry.index))),
        );
        operations.extend(keys.into_iter().map(of_annotation));
        if !operations.is_empty() {
            // The manager's name tells the last write whom to give the list back to. The server
            // allows 128 bytes for it.
            let applier = pool.budgets_owner.applier.as_ref().filter(|name| name.len() < 100);
            let manager = applier.map_or(MANAGER.into(), |name| format!("{MANAGER_FOR}{name}"));
            let why = format!("removes what an earlier mortise added to the budgets, as {why}");
            return Some(self.write(operations, manager, &why));
        }
        // Whoever changes the list owns it, and then another's server-side apply fails.
        let others = pool.budgets_owner.without_us.as_ref()?;
        let giving_back =
            json!({"op": "replace", "path": "/metadata/managedFields", "value": others});
        let why =
            "mortise gives up its ownership of the budgets, so that an apply does not conflict";
        Some(self.write(vec![giving_back], MANAGER.into(), why))
    }
}
