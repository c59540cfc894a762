//! Keeps the facts of NodePools, NodeClaims, Nodes and Pods in step with the simulated cluster.
//!
//! A fact may have fields that a snapshot lacks. So an object that changes keeps its item, or starts
//! from that of the one it replaces, and gets anew only what the simulation knows.

use std::sync::Arc;

use foldhash::HashMap;
use serde_json::{Map, Value, json};

use super::new_nodes::Change;
use super::starting::{PodKey, key_of};
use crate::cluster::annotations::LEFT_OUT;
use crate::cluster::{
    Cluster, Condition, DISRUPTED_TAINT, Fact, FactSource, Kind, Machine, Node, ObjectQuery, Pod,
    Text,
};
use crate::input::{Item, ObjectList};
use crate::plan::Plugin;
use crate::time::Time;

pub(super) struct FollowedFacts<'a> {
    facts: Vec<Followed>,
    changes: &'a [Change],
    /// The nodes as the facts have them, by name.
    known: HashMap<Text, Node>,
    unbound_pods: usize,
}

struct Followed {
    source: Arc<FactSource>,
    query: ObjectQuery,
    kind: Kind,
    items: ObjectList,
    /// The node of each pod that has changed. `None` is for a pod that waits for a node.
    nodes_of_pods: HashMap<PodKey, Option<Text>>,
    has_changed: bool,
}

/// The kind of a fact's objects, if a simulation changes those.
pub(super) fn kind_of(query: &ObjectQuery) -> Option<Kind> {
    match (&*query.api_version, &*query.kind) {
        ("karpenter.sh/v1", "NodePool") => Some(Kind::NodePool),
        ("karpenter.sh/v1", "NodeClaim") => Some(Kind::NodeClaim),
        ("v1", "Node") => Some(Kind::Node),
        ("v1", "Pod") => Some(Kind::Pod),
        _ => None,
    }
}

impl<'a> FollowedFacts<'a> {
    /// Starts from the cluster as it was read, with the facts of that moment.
    pub(super) fn new(cluster: &Cluster, plugins: &[Plugin], changes: &'a [Change]) -> Self {
        let is_read = |fact: &&Fact| {
            plugins.iter().any(|plugin| plugin.registration.facts.contains(&fact.source.name))
        };
        let facts = Vec::from_iter(cluster.facts().iter().filter(is_read).filter_map(Followed::of));
        let nodes = if facts.is_empty() { &[] } else { cluster.nodes() };
        let known = nodes.iter().map(|node| (node.name.clone(), node.clone())).collect();
        Self { facts, changes, known, unbound_pods: cluster.unbound_pods().len() }
    }

    pub(super) fn follows(&self, name: &str) -> bool {
        self.facts.iter().any(|fact| &*fact.source.name == name)
    }

    /// Writes what has changed in the cluster since the last call into its facts.
    pub(super) fn follow(&mut self, cluster: &mut Cluster, now: Time) {
        if self.facts.is_empty() {
            return;
        }
        let mut has_other_nodes = false;
        for node in cluster.nodes() {
            let before = self.known.get(&node.name);
            if before.is_some_and(|before| is_same(before, node)) {
                continue;
            }
            has_other_nodes |= before.is_none();
            let replaced = node.replaces.as_ref().and_then(|name| self.known.get(name));
            for fact in &mut self.facts {
                fact.note_node(node, before, replaced, self.changes);
            }
            self.known.insert(node.name.clone(), node.clone());
        }
        // A simulation only ever appends to the unbound pods.
        let pending = &cluster.unbound_pods()[self.unbound_pods..];
        self.unbound_pods += pending.len();
        for fact in self.facts.iter_mut().filter(|fact| fact.kind == Kind::Pod) {
            for pod in pending {
                fact.note_pod(pod);
            }
        }
        for (_, gone) in self.known.extract_if(|name, _| cluster.node(name).is_none()) {
            has_other_nodes = true;
            for fact in &mut self.facts {
                fact.note_gone(&gone);
            }
        }
        for fact in
            self.facts.iter_mut().filter(|fact| has_other_nodes && fact.kind == Kind::NodePool)
        {
            fact.note_pools(cluster);
        }
        for followed in self.facts.iter_mut().filter(|fact| fact.has_changed) {
            followed.has_changed = false;
            for fact in cluster.facts_mut().iter_mut().filter(|fact| fact.source == followed.source)
            {
                *fact = Fact::of(&followed.source, Some(now), Ok(followed.items.to_json()));
            }
        }
    }
}

/// Whether a node is unchanged. Comparing pointers is enough: the known node shares its parts with
/// the cluster's, so each change has to copy the part that it is made to.
fn is_same(a: &Node, b: &Node) -> bool {
    a.object.as_ref().map(Arc::as_ptr) == b.object.as_ref().map(Arc::as_ptr)
        && a.claim.as_ref().map(Arc::as_ptr) == b.claim.as_ref().map(Arc::as_ptr)
        && Arc::ptr_eq(&a.pods, &b.pods)
}

impl Followed {
    fn of(fact: &Fact) -> Option<Self> {
        let query = fact.source.objects()?.clone();
        let (kind, mut items) = (kind_of(&query)?, ObjectList::default());
        for item in fact.value.as_ref().ok()?.root().values() {
            items.put(Item::of(&serde_json::from_str(item.json()).ok()?)).ok()?;
        }
        Some(Self {
            source: fact.source.clone(),
            query,
            kind,
            items,
            nodes_of_pods: HashMap::default(),
            has_changed: false,
        })
    }

    fn machine_of<'n>(&self, node: &'n Node) -> Option<&'n Machine> {
        match self.kind {
            Kind::Node => node.node_machine(),
            Kind::NodeClaim => node.claim_machine(),
            _ => None,
        }
    }

    /// Returns the fact's item of this name, or an empty object if there is none.
    fn item(&self, namespace: &str, name: &str) -> Value {
        let item = self.items.get(&(namespace.into(), name.into())).map(|item| item.to_tree());
        item.filter(Value::is_object).unwrap_or(json!({}))
    }

    fn put(&mut self, object: &Value) {
        if self.query.selects(object) {
            // The limit on a fact's size is for what comes from outside, so it is no error here.
            self.has_changed |= self.items.put(self.query.cut_down(object)).unwrap_or(true);
        }
    }

    fn note_node(
        &mut self,
        node: &Node,
        before: Option<&Node>,
        replaced: Option<&Node>,
        changes: &[Change],
    ) {
        if self.kind == Kind::Pod {
            for pod in node.pods() {
                if !before.is_some_and(|before| before.pods().contains(pod)) {
                    self.note_pod(pod);
                }
            }
        }
        let Some(machine) = self.machine_of(node) else { return };
        let earlier = before.or(replaced).and_then(|node| self.machine_of(node));
        let mut object = self.item("", &earlier.unwrap_or(machine).name);
        // A frozen fact has the values that its dump leaves out of the objects.
        let annotations = Map::from_iter(machine.annotations.iter().map(|(key, value)| {
            let value = if value == LEFT_OUT {
                object["metadata"]["annotations"][key].clone()
            } else {
                value.into()
            };
            (key.into(), value)
        }));
        set(
            &mut object,
            "metadata",
            json!({
                "name": machine.name,
                "labels": machine.labels,
                "annotations": annotations,
                "creationTimestamp": machine.created_at,
                "deletionTimestamp": machine.deleted_at.or(node.deleted_at()),
            }),
        );
        set(&mut object, "status", json!({"conditions": conditions(&machine.conditions)}));
        if self.kind == Kind::Node {
            let mut taints = Vec::from_iter(node.taints().iter().map(|taint| {
                json!({"key": taint.key, "value": Some(&taint.value).filter(|value| !value.is_empty()), "effect": format!("{:?}", taint.effect)})
            }));
            if node.is_leaving() && node.taints().iter().all(|taint| &*taint.key != DISRUPTED_TAINT)
            {
                taints.push(json!({"key": DISRUPTED_TAINT, "effect": "NoSchedule"}));
            }
            set(
                &mut object,
                "spec",
                json!({"taints": Some(taints).filter(|taints| !taints.is_empty())}),
            );
        } else {
            set(
                &mut object,
                "status",
                json!({"nodeName": node.node_machine().map(|machine| &machine.name)}),
            );
        }
        if before.is_none() {
            for change in changes {
                change.apply_to_json(self.kind, &mut object);
            }
        }
        self.put(&object);
    }

    fn note_gone(&mut self, node: &Node) {
        if self.kind == Kind::Pod {
            for pod in node.pods() {
                if self
                    .nodes_of_pods
                    .get(&key_of(pod))
                    .is_none_or(|now_on| *now_on == pod.node_name)
                {
                    self.items.remove(&(pod.namespace.to_string(), pod.name.to_string()));
                    self.has_changed = true;
                }
            }
        }
        if let Some(machine) = self.machine_of(node) {
            self.items.remove(&(String::new(), machine.name.to_string()));
            self.has_changed = true;
        }
    }

    /// Updates a pod's item. In a simulation, a pod's successor keeps its name.
    fn note_pod(&mut self, pod: &Pod) {
        self.nodes_of_pods.insert(key_of(pod), pod.node_name.clone());
        let mut object = self.item(&pod.namespace, &pod.name);
        let ready =
            json!({"type": "Ready", "status": if pod.is_ready() { "True" } else { "False" }});
        let has_started =
            pod.node_name.is_some() && (pod.is_ready() || pod.unready_since.is_some());
        set(
            &mut object,
            "metadata",
            json!({
                "name": pod.name,
                "namespace": pod.namespace,
                "labels": pod.labels,
                "deletionTimestamp": pod.deleted_at,
            }),
        );
        set(&mut object, "spec", json!({"nodeName": pod.node_name}));
        set(
            &mut object,
            "status",
            json!({
                "phase": if has_started { "Running" } else { "Pending" },
                "startTime": pod.started_at,
                "conditions": [ready],
            }),
        );
        self.put(&object);
    }

    fn note_pools(&mut self, cluster: &Cluster) {
        let mut totals = cluster.per_pool((0, crate::cluster::Resources::default()));
        for node in cluster.nodes() {
            if let Some((pool_index, machine)) = node.pool.zip(node.machines().next()) {
                totals[pool_index].0 += 1;
                totals[pool_index].1.add(&machine.capacity);
            }
        }
        for (pool, (nodes, capacity)) in cluster.pools().iter().zip(totals) {
            let mut object = self.item("", &pool.name);
            if object.get("metadata").is_none() {
                continue;
            }
            let cpu = if capacity.cpu % 1000 == 0 {
                (capacity.cpu / 1000).to_string()
            } else {
                format!("{}m", capacity.cpu)
            };
            set(&mut object, "status", json!({"nodes": nodes}));
            set(
                &mut object["status"],
                "resources",
                json!({
                    "nodes": nodes.to_string(),
                    "cpu": cpu,
                    "memory": capacity.memory.to_string(),
                    "pods": capacity.pods.to_string(),
                }),
            );
            self.put(&object);
        }
    }
}

/// Replaces these members of one of an object's maps. A `null` removes its member.
fn set(object: &mut Value, key: &str, members: Value) {
    let mut map = match object[key].take() {
        Value::Object(map) => map,
        _ => Map::new(),
    };
    if let Value::Object(members) = members {
        map.extend(members);
    }
    map.retain(|_, member| !member.is_null());
    object[key] = map.into();
}

/// Writes conditions as the API has them. Of two of one type, the first counts.
fn conditions(all: &[Condition]) -> Value {
    let mut written: Vec<Value> = Vec::new();
    for condition in all {
        if written.iter().all(|known| known["type"] != *condition.name) {
            written.push(json!({
                "type": condition.name,
                "status": condition.status_name(),
                "reason": condition.reason,
                "message": condition.message,
                "lastTransitionTime": condition.since,
            }));
        }
    }
    written.into()
}
