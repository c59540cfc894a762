//! The model's objects. A Node, its NodeClaim and its pod have one name.

use mortise_engine::cluster::Kind;
use mortise_engine::cluster::annotations::{
    DO_NOT_DISRUPT, ENTRY_PREFIX, HASH, HASH_VERSION, MARKED_FOR, TURN,
};
use mortise_engine::karpenter::labels::NODE_POOL;
use serde_json::{Value, json};

use super::World;
use super::policy::{OLD, VETO};

/// The label of a node that Karpenter would consolidate, for reasons that only it knows.
pub(super) const COSTLY: &str = "costly";

pub(super) trait Object {
    fn name(&self) -> &str;
    fn pool(&self) -> &str;
    fn has_label(&self, key: &str) -> bool;
    fn annotation(&self, key: &str) -> Option<&str>;
    fn has_condition(&self, name: &str) -> bool;
    fn budgets(&self) -> &[Value];

    fn consolidates(&self) -> bool;
    /// Whether the pool also consolidates nodes that have pods.
    fn merges(&self) -> bool;

    fn is_held(&self) -> bool {
        self.annotation(DO_NOT_DISRUPT) == Some("true")
    }

    /// The reason that a mark or a turn names.
    fn turn_reason(&self) -> Option<&str> {
        self.annotation(MARKED_FOR).or(self.annotation(TURN))?.split(' ').next()
    }
}

impl Object for Value {
    fn name(&self) -> &str {
        self["metadata"]["name"].as_str().unwrap()
    }

    fn pool(&self) -> &str {
        &self.name()[..1]
    }

    fn has_label(&self, key: &str) -> bool {
        !self["metadata"]["labels"][key].is_null()
    }

    fn annotation(&self, key: &str) -> Option<&str> {
        self["metadata"]["annotations"][key].as_str()
    }

    fn has_condition(&self, name: &str) -> bool {
        self["status"]["conditions"]
            .as_array()
            .is_some_and(|all| all.iter().any(|condition| condition["type"] == name))
    }

    fn consolidates(&self) -> bool {
        self["spec"]["disruption"]["consolidateAfter"] != "Never"
    }

    fn merges(&self) -> bool {
        self.consolidates() && self["spec"]["disruption"]["consolidationPolicy"] != "WhenEmpty"
    }

    fn budgets(&self) -> &[Value] {
        self["spec"]["disruption"]["budgets"].as_array().unwrap()
    }
}

/// Whether a release without the Gate has added this budget.
pub(super) fn is_entry(budget: &Value) -> bool {
    budget["nodes"].as_str().unwrap().starts_with(ENTRY_PREFIX)
}

/// What a pool's budgets allow for a reason.
pub(super) fn allowed(pool: &Value, reason: &str) -> usize {
    let binding = pool
        .budgets()
        .iter()
        .filter(|budget| budget["reasons"].is_null() || budget["reasons"][0] == reason);
    binding.map(|budget| budget["nodes"].as_str().unwrap().parse().unwrap()).min().unwrap()
}

pub(super) fn managed_fields(manager: &str, operation: &str, owns_budgets: bool) -> Value {
    let fields = if owns_budgets { json!({"f:disruption": {"f:budgets": {}}}) } else { json!({}) };
    json!({"manager": manager, "operation": operation, "fieldsV1": {"f:spec": fields}})
}

impl World {
    pub(super) fn populate(&mut self) {
        for name in self.pools.clone() {
            let wait = if self.rng.u8(..3) == 0 { "0s" } else { "Never" };
            let policy =
                if self.rng.u8(..4) == 0 { "WhenEmpty" } else { "WhenEmptyOrUnderutilized" };
            let mut budgets = vec![json!({"nodes": "3"})];
            if self.rng.u8(..6) == 0 {
                budgets.push(json!({"nodes": "0000", "reasons": ["Drifted"]}));
            }
            self.add_pool(&name, json!({"budgets": budgets, "consolidateAfter": wait, "consolidationPolicy": policy}));
            for _ in 0..self.rng.usize(2..=4) {
                let node = self.launch(&name);
                self.join(&node);
                for (label, one_in) in [(OLD, 2), (VETO, 6), (COSTLY, 3)] {
                    if self.rng.u8(..one_in) == 0 {
                        self.label(&node, label, true);
                    }
                }
            }
        }
    }

    pub(super) fn add_pool(&mut self, name: &str, disruption: Value) {
        let metadata = json!({"name": name, "uid": format!("pool-{name}"), "annotations": {HASH: "0", HASH_VERSION: "v0"}, "managedFields": [managed_fields("helm", "Apply", true)]});
        self.store(
            Kind::NodePool,
            json!({"metadata": metadata, "spec": {"disruption": disruption}}),
        );
    }

    /// Returns the name of the new NodeClaim.
    pub(super) fn launch(&mut self, pool: &str) -> String {
        self.karpenter.launched += 1;
        let name = format!("{pool}{:03}", self.karpenter.launched);
        let of_pool = self.server.get(Kind::NodePool, pool).unwrap();
        let annotations =
            json!({HASH: of_pool.annotation(HASH), HASH_VERSION: of_pool.annotation(HASH_VERSION)});
        let metadata = json!({"name": name, "labels": {NODE_POOL: pool}, "annotations": annotations, "creationTimestamp": self.time()});
        self.store(Kind::NodeClaim, json!({"metadata": metadata, "spec": {"expireAfter": "Never"}, "status": {"providerID": name, "conditions": []}}));
        name
    }

    pub(super) fn join(&mut self, name: &str) {
        let labels = json!({NODE_POOL: name[..1], "karpenter.sh/initialized": "true"});
        let status = json!({"conditions": [{"type": "Ready", "status": "True"}], "allocatable": {"cpu": "4", "pods": "9"}});
        let metadata = json!({"name": name, "labels": labels, "creationTimestamp": self.time()});
        // A node gets a pod only where it would otherwise be consolidated as empty.
        if self.server.get(Kind::NodePool, &name[..1]).unwrap().consolidates() {
            let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "controller": true});
            // A plan sees a move for a small pod, and none for a large one.
            let cpu = if self.is_one_in(4) { "1" } else { "3" };
            let spec = json!({"nodeName": name, "containers": [{"name": "web", "resources": {"requests": {"cpu": cpu}}}]});
            self.store(Kind::Pod, json!({"metadata": {"name": name, "ownerReferences": [owner]}, "spec": spec, "status": {"phase": "Running"}}));
        }
        self.store(
            Kind::Node,
            json!({"metadata": metadata, "spec": {"providerID": name}, "status": status}),
        );
    }

    pub(super) fn label(&mut self, node: &str, key: &str, is_set: bool) {
        let value = if is_set { Some("true") } else { None };
        self.merge(Kind::Node, node, json!({"metadata": {"labels": {key: value}}}));
    }

    pub(super) fn annotate(&mut self, kind: Kind, name: &str, annotations: Value) {
        self.merge(kind, name, json!({"metadata": {"annotations": annotations}}));
    }

    /// Sets a condition with this reason, or removes it if there is none.
    pub(super) fn set_condition(&mut self, claim: &str, name: &str, reason: Option<&str>) {
        let Some(known) = self.server.get(Kind::NodeClaim, claim) else { return };
        let mut conditions = known["status"]["conditions"].as_array().unwrap().clone();
        conditions.retain(|condition| condition["type"] != name);
        conditions.extend(reason.map(|reason| json!({"type": name, "status": "True", "reason": reason, "message": reason, "lastTransitionTime": self.time()})));
        self.merge(Kind::NodeClaim, claim, json!({"status": {"conditions": conditions}}));
    }
}
