//! What Karpenter does in one go: the nodes that it removes, and those that it launches.

use std::sync::Arc;

use super::Doubt;
use crate::cluster::catalog::{InstanceTypeIndex, OfferingSet, TypeRow, TypeTable};
use crate::cluster::{CapacityType, Labels, Node, Pod, Reason, Text};

/// One graceful disruption, of one node or of several together. It displays as words for people.
///
/// Prices are for an hour, in the catalog's currency, and `None` where the catalog does not tell.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Command {
    /// Why the nodes go.
    pub reason: Reason,
    /// The names of the nodes, in Karpenter's order.
    pub nodes: Vec<Arc<str>>,
    /// What they cost together.
    pub price: Option<f64>,
    /// The nodes that are launched first.
    pub launches: Vec<Launch>,
    /// Where Karpenter's simulation has put each pod. kube-scheduler may choose otherwise.
    pub moves: Vec<Move>,
    /// Why Karpenter may do something else.
    pub doubt: Option<Doubt>,
    /// Nodes that tie with these in Karpenter's order, and may go instead to the same effect.
    pub ties: Vec<Arc<str>>,
    /// A new node like the old one would do for all its pods.
    pub(crate) may_be_like_for_like: bool,
}

/// Whether a command launches a node.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Decision {
    /// The pods fit on the nodes that stay.
    Delete,
    /// Some need a new node.
    Replace,
}

/// A node that a command launches.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Launch {
    /// The name of the node's NodePool.
    pub pool: Arc<str>,
    /// How the node is bought.
    pub capacity_type: Option<CapacityType>,
    /// The cheapest type that the cloud may launch.
    pub instance_type: Option<Arc<str>>,
    /// What that type costs.
    pub price: Option<f64>,
    /// What the node costs at the most, where the cloud chooses its type or zone.
    pub highest_price: Option<f64>,
    /// The types that the NodeClaim allows.
    pub(crate) options: TypeList,
    /// The types among those that the cloud may launch.
    pub(crate) choices: TypeList,
    /// The one type that the node is taken to be of. With no catalog that is a guess.
    pub(crate) model: TypeList,
    /// The offerings of `instance_type` that have its price.
    pub(crate) offerings: OfferingSet,
    /// The values that it gets of the labels for which its pool has several.
    pub(crate) labels: Labels,
    /// The namespace and the name of each DaemonSet that runs on it.
    pub(crate) daemons: Vec<(Text, Text)>,
}

/// Instance types by their indexes in a table, since a plan may have thousands of such lists.
#[derive(Debug, Clone, Default)]
pub(crate) struct TypeList {
    table: Option<Arc<TypeTable>>,
    indexes: Vec<u16>,
}

/// A pod, and the node that has the capacity for it.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Move {
    /// The pod's namespace.
    pub namespace: Arc<str>,
    /// The pod's name.
    pub pod: Arc<str>,
    /// The pod's new node.
    pub to: Destination,
}

/// The node that a pod moves to.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Destination {
    /// An existing node, by its name.
    Node(Arc<str>),
    /// A new node, by its index in [`Command::launches`].
    Launch(usize),
}

impl Command {
    /// Makes a command that launches nothing and moves no pod.
    pub(crate) fn deleting(reason: Reason, nodes: &[&Node], price: Option<f64>) -> Self {
        Self {
            reason,
            nodes: nodes.iter().map(|node| node.name.clone()).collect(),
            price,
            launches: Vec::new(),
            moves: Vec::new(),
            doubt: None,
            ties: Vec::new(),
            may_be_like_for_like: false,
        }
    }

    /// Whether it launches a node.
    pub fn decision(&self) -> Decision {
        if self.launches.is_empty() { Decision::Delete } else { Decision::Replace }
    }

    /// Returns the hourly saving with the cheapest launches. It is negative where they cost more
    /// than the old nodes.
    pub fn saving(&self) -> Option<f64> {
        Some(self.price? - self.launches.iter().map(|launch| launch.price).sum::<Option<f64>>()?)
    }

    /// Returns the hourly saving with the dearest launches that the cloud may choose.
    pub fn least_saving(&self) -> Option<f64> {
        Some(
            self.price?
                - self.launches.iter().map(|launch| launch.highest_price).sum::<Option<f64>>()?,
        )
    }
}

impl Launch {
    /// Makes a launch of which nothing is known but its pool.
    pub(crate) fn in_pool(pool: Text) -> Self {
        Self {
            pool,
            capacity_type: None,
            instance_type: None,
            price: None,
            highest_price: None,
            options: TypeList::default(),
            choices: TypeList::default(),
            model: TypeList::default(),
            offerings: OfferingSet::default(),
            labels: Labels::default(),
            daemons: Vec::new(),
        }
    }

    /// The types that its NodeClaim allows, the cheapest first. With no catalog, those of running
    /// nodes that would do.
    pub fn instance_types(&self) -> impl Iterator<Item = &str> {
        self.options.names()
    }

    /// Returns the types that the cloud may launch: those that tie in price, or on AWS up to 60 for
    /// spot.
    pub fn possible_types(&self) -> impl Iterator<Item = &str> {
        self.choices.names()
    }

    /// Returns the row of the `model`, with its table.
    pub(crate) fn machine(&self) -> Option<(&TypeTable, &TypeRow)> {
        let table = self.model.table.as_deref()?;
        Some((table, &table.rows[usize::from(*self.model.indexes.first()?)]))
    }
}

impl TypeList {
    pub(crate) fn new(
        table: &Arc<TypeTable>,
        indexes: impl Iterator<Item = InstanceTypeIndex>,
    ) -> Self {
        Self {
            table: Some(table.clone()),
            indexes: indexes.filter_map(|type_index| type_index.index().try_into().ok()).collect(),
        }
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        let rows = self.table.iter().flat_map(|table| {
            self.indexes.iter().map(|type_index| &*table.rows[usize::from(*type_index)].name)
        });
        rows.filter(|name| !name.is_empty())
    }
}

impl PartialEq for TypeList {
    fn eq(&self, other: &Self) -> bool {
        self.names().eq(other.names())
    }
}

impl Move {
    pub(crate) fn of(pod: &Pod, to: Destination) -> Self {
        Self { namespace: pod.namespace.clone(), pod: pod.name.clone(), to }
    }

    /// Returns the name of the pod's new node, if that exists already.
    pub(crate) fn host(&self) -> Option<&Text> {
        if let Destination::Node(name) = &self.to { Some(name) } else { None }
    }
}
