//! Chooses the objects of a dump that go into a recording.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;
use mortise_engine::cluster::preparation::{START_FIRST, TEMPLATE_HASH};
use mortise_engine::input::Dump;
use mortise_engine::plan::Plan;
use serde_json::{Map, Value};

/// With more nodes than this, a recording would be a dump and no test.
const MOST_NODES: usize = 100;

/// How much of the cluster goes with the recorded nodes. Each extent includes those before it.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Extent {
    /// The nodes come with their pods, their pools and their PDBs.
    Nodes,
    /// The history is added, and the pods that wait for a node.
    History,
    /// The other nodes of their pools are added.
    Pools,
    Cluster,
}

/// One object of a dump, with the fields that tell what it belongs to.
pub(super) struct DumpObject<'a> {
    /// The whole object, as one line of JSON.
    pub(super) text: &'a str,
    pub(super) kind: String,
    namespace: String,
    pub(super) name: String,
    /// The node that a pod is on, or that a Node or a NodeClaim is.
    node: Option<String>,
    /// The labels of a pod, or those that a PDB asks for.
    labels: Map<String, Value>,
}

impl<'a> DumpObject<'a> {
    fn parse(text: &'a str, nodes_by_claim: &HashMap<&str, &str>) -> Result<Self> {
        let object: Value = serde_json::from_str(text)?;
        let text_at = |pointer| object.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
        let (kind, name) = (text_at("/kind"), text_at("/metadata/name"));
        let node = match kind {
            "Node" => Some(name),
            "NodeClaim" => Some(nodes_by_claim.get(name).copied().unwrap_or(name)),
            "Pod" => Some(text_at("/spec/nodeName")).filter(|node| !node.is_empty()),
            _ => None,
        };
        let labels = if kind == "Pod" { "/metadata/labels" } else { "/spec/selector/matchLabels" };
        Ok(Self {
            text,
            kind: kind.into(),
            namespace: text_at("/metadata/namespace").into(),
            name: name.into(),
            node: node.map(String::from),
            labels: object.pointer(labels).and_then(Value::as_object).cloned().unwrap_or_default(),
        })
    }

    /// Returns whether this PDB may select the pod. Its `matchExpressions` are taken to match.
    fn may_select(&self, pod: &Self) -> bool {
        self.namespace == pod.namespace
            && self.labels.iter().all(|(key, value)| pod.labels.get(key) == Some(value))
    }
}

pub(super) struct DumpObjects<'a> {
    pub(super) all: Vec<DumpObject<'a>>,
    plan: &'a Plan,
}

impl<'a> DumpObjects<'a> {
    pub(super) fn new(dump: &'a Dump, plan: &'a Plan) -> Result<Self> {
        let nodes_by_claim = plan
            .nodes
            .iter()
            .filter_map(|node| Some((node.claim.as_deref()?, &*node.name)))
            .collect();
        let objects = dump.lines().iter().map(|line| DumpObject::parse(line, &nodes_by_claim));
        Ok(Self { all: objects.collect::<Result<_>>()?, plan })
    }

    /// Returns the objects that go with the named nodes, or `None` if they have too many nodes.
    pub(super) fn around(&self, named: &[String], extent: Extent) -> Option<Vec<&DumpObject<'a>>> {
        let pool_of = |name: &str| self.plan.node(name).and_then(|node| node.pool.as_deref());
        let pools: BTreeSet<_> = named.iter().filter_map(|name| pool_of(name)).collect();
        let mut nodes: BTreeSet<&str> =
            self.all.iter().filter_map(|object| object.node.as_deref()).collect();
        nodes.retain(|node| match extent {
            Extent::Nodes | Extent::History => named.iter().any(|name| name == node),
            Extent::Pools => pool_of(node).is_some_and(|pool| pools.contains(pool)),
            Extent::Cluster => true,
        });
        if nodes.len() > MOST_NODES.max(named.len()) {
            return None;
        }

        let is_of_kept_node = |object: &DumpObject<'_>| {
            object.node.as_deref().is_some_and(|node| nodes.contains(node))
        };
        let pods: Vec<_> = self
            .all
            .iter()
            .filter(|object| object.kind == "Pod" && is_of_kept_node(object))
            .collect();
        let is_kept = |object: &&DumpObject<'a>| match &*object.kind {
            _ if object.node.is_some() => is_of_kept_node(object),
            "Dump" | "Fact" | "ClusterDisruptionPolicy" | "DisruptionPolicy" => false,
            "NodePool" => pools.contains(&*object.name) || extent == Extent::Cluster,
            "PodDisruptionBudget" => pods.iter().any(|pod| object.may_select(pod)),
            "Deployment" => pods.iter().any(|pod| {
                pod.namespace == object.namespace
                    && pod.labels.contains_key(START_FIRST)
                    && pod.name.starts_with(&object.name)
            }),
            "Service" => object.text.contains(TEMPLATE_HASH),
            "Pod" | "ConfigMap" => extent >= Extent::History,
            // A dump cuts the Events that mean nothing to a plan down to their times.
            "Event" => extent >= Extent::History && object.text.contains("\"reason\""),
            _ => extent == Extent::Cluster,
        };
        Some(self.all.iter().filter(is_kept).collect())
    }
}
