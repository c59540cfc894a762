//! A watch of its own on the NodeClaims, which owes nothing to what mortise believes.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use super::Value;
use super::api::*;

pub struct Witness {
    seen: Arc<Mutex<Seen>>,
    _watch: Watch,
}

#[derive(Default, Clone)]
pub struct Seen {
    claims: BTreeMap<String, Value>,
    /// The most that were marked or leaving at once.
    pub most_under_way: usize,
    /// Each NodeClaim as it was when Karpenter took it, in that order.
    pub taken: Vec<Value>,
    /// For each of those, the others that were initialized when it was deleted.
    pub beside_deleted: Vec<usize>,
    /// The most zones in which nodes were leaving at once.
    pub most_zones: usize,
}

/// The note of a mark that has been undone stays a little longer.
pub fn is_marked(claim: &Value) -> bool {
    annotation(claim, "karpenter.sh/nodepool-hash").is_some_and(|hash| hash.starts_with("mortise-"))
}

impl Witness {
    pub fn start(api: &Api) -> Self {
        let seen = Arc::new(Mutex::new(Seen::default()));
        let noting = seen.clone();
        Self {
            seen,
            _watch: api
                .watch(CLAIMS, move |change, claim| noting.lock().unwrap().note(change, claim)),
        }
    }

    pub fn seen(&self) -> Seen {
        self.seen.lock().unwrap().clone()
    }
}

impl Seen {
    fn note(&mut self, change: &str, claim: &Value) {
        if change == "RESET" {
            return self.claims.clear();
        }
        let before = self.claims.remove(name(claim));
        if change == "DELETED" {
            return;
        }
        if is_deleted(claim) && before.is_some_and(|before| !is_deleted(&before)) {
            self.beside_deleted.push(
                self.claims
                    .values()
                    .filter(|other| has_condition(other, "Initialized") && !is_deleted(other))
                    .count(),
            );
        }
        if has_condition(claim, "DisruptionReason")
            && self.taken.iter().all(|earlier| name(earlier) != name(claim))
        {
            self.taken.push(claim.clone());
        }
        self.claims.insert(name(claim).into(), claim.clone());
        let living =
            || self.claims.values().filter(|claim| !has_condition(claim, "InstanceTerminating"));
        let leaving = |claim: &&Value| has_condition(claim, "DisruptionReason");
        let under_way = living().filter(|claim| leaving(claim) || is_marked(claim)).count();
        let zones: std::collections::BTreeSet<_> = living()
            .filter(leaving)
            .map(|claim| claim["metadata"]["labels"]["topology.kubernetes.io/zone"].as_str())
            .collect();
        (self.most_zones, self.most_under_way) =
            (self.most_zones.max(zones.len()), self.most_under_way.max(under_way));
    }

    pub fn taken_names(&self) -> Vec<&str> {
        self.taken.iter().map(name).collect()
    }
}
