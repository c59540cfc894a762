//! The node, its pods and the cluster as CEL values. `shapes` lists their fields.

use std::ops::Deref;
use std::sync::{Arc, Mutex, OnceLock};

use interpreter::ExecutionError;
use interpreter::common::types::CelDouble;
use mortise_sdk::{Command, Launch, Pool, Taint};
use mortise_sdk::{Condition, Evaluation, Node, Pod, PodQuery};

use crate::expression::Call;
use crate::facts::{Facts, locked};
use crate::functions::{Form, ONE, Quantity};
use crate::shapes::{self, FILTERED_PODS};
use crate::values::{
    Boxed, LazyMap, Members, duration, flag, integer, list, map, of_json, text, time,
};
use crate::variables::Variables;

/// What all the calls of one instance share. Once one has read the cluster or the picks, the host uses the
/// instance for that pass only.
pub struct Shared {
    pub facts: Facts,
    pub all_pods: PodQuery,
    pending_pods: OnceLock<Vec<Arc<Pod>>>,
    nodes: OnceLock<Vec<Arc<Node>>>,
    /// The picks so far, each with its reason. The list only grows, so each is fetched once.
    picks: Mutex<Vec<(Option<Arc<Node>>, String)>>,
}

#[derive(Clone, Copy)]
pub struct World<'a> {
    pub evaluation: &'a Evaluation,
    pub shared: &'a Shared,
    /// Each call of a hook has its own number.
    pub call_number: u64,
}

#[derive(Clone)]
pub enum Object<'a> {
    Cluster,
    Facts,
    /// The node that the call is about.
    AskedNode(Call<'a>),
    Node(NodeRef<'a>),
    NodeLabels(NodeRef<'a>),
    NodeAnnotations(NodeRef<'a>),
    Conditions(NodeRef<'a>),
    Allocatable(NodeRef<'a>),
    Requested(NodeRef<'a>),
    /// The pool of this node.
    Pool(&'a Node),
    PoolLabels(Arc<Pool>),
    PoolAnnotations(Arc<Pool>),
    /// The command for this node and reason.
    Command(&'a Node, &'a str),
    Variables(Arc<Variables<'a>>),
    Pod(Arc<Pod>),
    PodLabels(Arc<Pod>),
    PodAnnotations(Arc<Pod>),
    Requests(Arc<Pod>),
}

/// The node that a hook is asked about is only borrowed, and any other is owned.
#[derive(Clone)]
pub enum NodeRef<'a> {
    Asked(&'a Node),
    Other(Arc<Node>),
}

impl Deref for NodeRef<'_> {
    type Target = Node;
    fn deref(&self) -> &Node {
        match self {
            Self::Asked(node) => node,
            Self::Other(node) => node,
        }
    }
}

#[derive(Clone)]
struct Located<'a>(World<'a>, Object<'a>);

impl Shared {
    pub fn new() -> Self {
        Self {
            facts: Facts::default(),
            all_pods: PodQuery::new(),
            pending_pods: OnceLock::new(),
            nodes: OnceLock::new(),
            picks: Mutex::default(),
        }
    }
}

impl<'a> World<'a> {
    pub fn lazy(self, object: Object<'a>) -> Boxed<'a> {
        Box::new(LazyMap::new(Located(self, object)))
    }

    pub fn now(self) -> i64 {
        self.evaluation.now()
    }

    fn nodes(self, nodes: impl IntoIterator<Item = impl Into<Arc<Node>>>) -> Boxed<'a> {
        list(nodes.into_iter().map(|node| self.lazy(Object::Node(NodeRef::Other(node.into())))))
    }

    fn pods(self, pods: impl IntoIterator<Item = impl Into<Arc<Pod>>>) -> Boxed<'a> {
        list(pods.into_iter().map(|pod| self.lazy(Object::Pod(pod.into()))))
    }

    fn of_cluster(self, key: &str) -> Option<Boxed<'a>> {
        let Self { evaluation, shared, .. } = self;
        Some(match key {
            "pendingPods" => {
                let pods = shared
                    .pending_pods
                    .get_or_init(|| evaluation.pending_pods().into_iter().map(Arc::new).collect());
                self.pods(pods.iter().cloned())
            }
            "nodes" => {
                let nodes = shared
                    .nodes
                    .get_or_init(|| evaluation.nodes().into_iter().map(Arc::new).collect());
                self.nodes(nodes.iter().cloned())
            }
            "picks" => {
                let mut picks = locked(&shared.picks);
                let new = evaluation.picks(picks.len() as u32);
                picks
                    .extend(new.iter().map(|pick| {
                        (pick.node().map(Arc::new), pick.reason().unwrap_or_default())
                    }));
                list(picks.iter().filter_map(|(node, reason)| {
                    let node = self.lazy(Object::Node(NodeRef::Other(node.clone()?)));
                    Some(map([("node", node), ("reason", text(reason))]))
                }))
            }
            _ => return None,
        })
    }

    fn of_pool(self, pool: Pool, key: &str) -> Option<Boxed<'a>> {
        Some(match key {
            "name" => text(pool.name()),
            "labels" => self.lazy(Object::PoolLabels(pool.into())),
            "annotations" => self.lazy(Object::PoolAnnotations(pool.into())),
            "nodes" => self.nodes(pool.nodes()),
            _ => return None,
        })
    }

    fn of_command(self, command: &Command, key: &str) -> Option<Boxed<'a>> {
        Some(match key {
            "nodes" => self.nodes(command.nodes()),
            "launches" => list(command.launches().iter().map(of_launch)),
            "movedPods" => self.pods(command.moved_pods()),
            "price" => double(command.price()?),
            "saving" => double(command.saving()?),
            "leastSaving" => double(command.least_saving()?),
            _ => return None,
        })
    }

    fn of_node(self, node: &NodeRef<'a>, key: &str) -> Option<Boxed<'a>> {
        Some(match key {
            "name" => text(node.name()),
            "pool" => text(node.pool_name().unwrap_or_default()),
            "labels" => self.lazy(Object::NodeLabels(node.clone())),
            "annotations" => self.lazy(Object::NodeAnnotations(node.clone())),
            "conditions" => self.lazy(Object::Conditions(node.clone())),
            "price" => double(node.price()?),
            "allocatable" => self.lazy(Object::Allocatable(node.clone())),
            "requested" => self.lazy(Object::Requested(node.clone())),
            "createdAt" => time(node.created_at()?),
            "expiresAt" => time(node.expires_at()?),
            "age" => duration(self.now() - node.created_at()?),
            "reasons" => list(node.reasons().into_iter().map(text)),
            "reasonsSince" => map(node
                .reasons()
                .into_iter()
                .filter_map(|reason| Some((time(node.reason_since(&reason)?), reason)))
                .map(|(since, reason)| (reason, since))),
            "pods" => self.pods(node.pods(&self.shared.all_pods)),
            "taints" => list(node.taints().into_iter().map(|Taint { key, value, effect }| {
                map([("key", text(key)), ("value", text(value)), ("effect", text(effect))])
            })),
            "drainTime" => duration(node.drain_time()?),
            "leaving" => flag(node.is_leaving()),
            "picked" => flag(node.is_picked()),

            _ if key.to_lowercase().starts_with("nodepool:/") => fields(node.pool()?.field(key)),
            _ if key.contains(":/") => fields(node.field(key)),
            _ => return None,
        })
    }

    fn of_asked_node(self, call: Call<'a>, key: &str) -> Option<Boxed<'a>> {
        match key.strip_prefix(FILTERED_PODS) {
            Some(index) => Some(self.pods(call.pod_filter(index.parse().ok()?)?.pods(call))),
            None => self.of_node(&NodeRef::Asked(call.node), key),
        }
    }

    fn of_pod(self, pod: &Arc<Pod>, key: &str) -> Option<Boxed<'a>> {
        Some(match key {
            "name" => text(pod.name()),
            "namespace" => text(pod.namespace()),
            "labels" => self.lazy(Object::PodLabels(pod.clone())),
            "annotations" => self.lazy(Object::PodAnnotations(pod.clone())),
            "requests" => self.lazy(Object::Requests(pod.clone())),
            "ready" => flag(pod.is_ready()),
            "active" => flag(pod.is_active()),
            "reschedulable" => flag(pod.is_reschedulable()),
            "priority" => integer(pod.priority()),
            "owner" => {
                let (kind, name) =
                    pod.owner().map(|owner| (owner.kind, owner.name)).unwrap_or_default();
                map([("kind", text(kind)), ("name", text(name))])
            }
            "workload" => {
                let workload = pod.workload();
                map(["kind", "name"].into_iter().zip(workload.splitn(3, '/').skip(1).map(text)))
            }
            "startedAt" => time(pod.started_at()?),
            "notReadySince" => time(pod.not_ready_since()?),
            "movedAt" => time(pod.moved_at()?),
            _ if key.contains(":/") => fields(pod.field(key)),
            _ => return None,
        })
    }
}

fn fields(values: Vec<String>) -> Boxed<'static> {
    list(values.iter().map(|json| of_json(serde_json::from_str(json).unwrap_or_default())))
}

fn double(number: f64) -> Boxed<'static> {
    Box::new(CelDouble::from(number))
}

fn of_launch(launch: &Launch) -> Boxed<'static> {
    let members = [
        ("pool", Some(text(launch.pool_name()))),
        ("capacityType", launch.capacity_type().map(text)),
        ("instanceType", launch.instance_type().map(text)),
        ("price", launch.price().map(double)),
    ];
    map(members.into_iter().filter_map(|(key, value)| Some((key, value?))))
}

fn of_condition(Condition { status, reason, since }: Condition) -> Boxed<'static> {
    map([("status", text(status)), ("reason", text(reason))]
        .into_iter()
        .chain(since.map(|since| ("since", time(since)))))
}

/// The host answers 0 for any name, so an amount of 0 counts as present only for CPU, memory and
/// a resource that the node has.
fn amount(resource: &str, amount: i64, allocatable: i64) -> Option<Boxed<'static>> {
    if amount <= 0 && allocatable <= 0 && !["cpu", "memory"].contains(&resource) {
        return None;
    }
    let billionths = i128::from(amount) * if resource == "cpu" { ONE / 1000 } else { ONE };
    let form = if billionths % ONE == 0 { Form::Whole } else { Form::Fractional };
    Some(Box::new(Quantity(billionths, form)))
}

impl Members for Located<'_> {
    fn get<'v>(&self, key: &str) -> Result<Option<Boxed<'v>>, ExecutionError>
    where
        Self: 'v,
    {
        let Self(world, object) = self;
        Ok(match object {
            Object::Facts => {
                let fact = world.shared.facts.get(world.evaluation, key);
                Some(fact.map_err(|cause| ExecutionError::function_error(key, cause))?)
            }
            Object::Variables(variables) => variables.get(key)?,
            Object::Cluster => world.of_cluster(key),
            Object::Pool(node) => node.pool().and_then(|pool| world.of_pool(pool, key)),
            Object::PoolLabels(pool) => pool.label(key).map(text),
            Object::PoolAnnotations(pool) => pool.annotation(key).map(text),
            Object::Command(node, reason) => world
                .evaluation
                .command(node, reason)
                .and_then(|command| world.of_command(&command, key)),
            Object::AskedNode(call) => world.of_asked_node(*call, key),
            Object::Node(node) => world.of_node(node, key),
            Object::NodeLabels(node) => node.label(key).map(text),
            Object::NodeAnnotations(node) => node.annotation(key).map(text),
            Object::Conditions(node) => node.condition(key).map(of_condition),
            Object::Allocatable(node) => amount(key, node.allocatable(key), 0),
            Object::Requested(node) => amount(key, node.requested(key), node.allocatable(key)),
            Object::Pod(pod) => world.of_pod(pod, key),
            Object::PodLabels(pod) => pod.label(key).map(text),
            Object::PodAnnotations(pod) => pod.annotation(key).map(text),
            Object::Requests(pod) => amount(key, pod.requested(key), 0),
        })
    }

    fn keys(&self) -> Vec<String> {
        let of_pairs =
            |pairs: Vec<(String, String)>| pairs.into_iter().map(|(key, _)| key).collect();
        let present = |fields: &[(&str, _)]| {
            fields
                .iter()
                .map(|(key, _)| *key)
                .filter(|key| matches!(self.get(key), Ok(Some(_))))
                .map(String::from)
                .collect()
        };
        match &self.1 {
            Object::Cluster => present(shapes::CLUSTER),
            Object::AskedNode(_) | Object::Node(_) => present(shapes::NODE),
            Object::Pod(_) => present(shapes::POD),
            Object::Pool(_) => present(shapes::POOL),
            Object::Command(..) => present(shapes::COMMAND),
            Object::NodeLabels(node) => of_pairs(node.labels()),
            Object::NodeAnnotations(node) => of_pairs(node.annotations()),
            Object::Conditions(node) => node.condition_names(),
            Object::PodLabels(pod) => of_pairs(pod.labels()),
            Object::PodAnnotations(pod) => of_pairs(pod.annotations()),
            Object::Allocatable(_) | Object::Requested(_) | Object::Requests(_) => {
                vec!["cpu".into(), "memory".into()]
            }
            Object::Facts
            | Object::Variables(_)
            | Object::PoolLabels(_)
            | Object::PoolAnnotations(_) => Vec::new(),
        }
    }
}
