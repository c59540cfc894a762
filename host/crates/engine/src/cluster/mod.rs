//! A compact, read-only snapshot of a cluster. It knows nothing of files, plugins or the clock.

#[doc(hidden)]
pub mod annotations;
mod assembly;
#[doc(hidden)]
pub mod canonical;
pub(crate) mod catalog;
mod daemon_set;
mod deployment;
mod editing;
mod event;
mod evidence;
mod exception;
mod fact;
mod fact_source;
mod fact_value;
mod fields;
mod gate;
mod index_types;
mod indexes;
mod installation;
mod labels;
mod load;
mod memory;
mod node;
mod node_class;
mod node_state;
mod node_version;
mod origin;
#[doc(hidden)]
pub mod pauses;
mod pdb;
mod placement;
mod pod;
mod pod_group;
mod pods;
mod policy_object;
mod pool;
#[doc(hidden)]
pub mod preparation;
mod reason;
mod record;
mod record_format;
#[doc(hidden)]
pub mod requests;
mod resources;
mod template;
mod topology_group;
mod volume;

use std::sync::{Arc, OnceLock};

use foldhash::HashMap;

pub use assembly::{Objects, Purpose};
pub use canonical::Canonical;
pub(crate) use catalog::NodeOverlay;
pub use catalog::{CapacityType, Catalog, CatalogInfo};
pub(crate) use daemon_set::DaemonSet;
pub(crate) use deployment::{Deployment, Service, Strategy};
pub use event::Interruption;
pub(crate) use event::{Event, Mention, Notice, Report, ShiftChange, Topic};
pub(crate) use exception::{EXCEPT, Exception};
pub use fact::{Fact, FactFailure, FactTooBig};
pub use fact_source::{Authorization, Credential, Endpoint, FactOrigin, FactSource, ObjectQuery};
pub use fact_value::{FactValue, Part, Shape};
pub use fields::{Field, FieldValues, Pointer};
pub(crate) use fields::{FieldError, Step};
pub use gate::{Bound, EvictionGuard, Gate, GateObject, GateReason, Permit};
pub(crate) use index_types::indexed_by;
pub use index_types::{NodeIndex, PerNode, PerPool, PoolIndex};
pub(crate) use indexes::Domains;
use indexes::NodeLists;
pub use installation::{ControllerPod, ControllerState, Installation};
pub use labels::{Labels, Operator, Requirement, Selector};
use load::Load;
pub use memory::Trouble;
pub(crate) use memory::{Memory, RememberedRollout};
pub use node::{Condition, Node};
pub(crate) use node::{Cordon, Machine, NodeClaim, NodeObject};
pub(crate) use node_class::{ClassImages, ClassRef, NodeClass, SettingsFile};
pub(crate) use node_version::NodeVersion;
pub(crate) use origin::{Correction, Flaw, FlawKind, Origin, Spelling, StrayField, Workload};
pub use pauses::{Pause, PauseRecord};
pub(crate) use pdb::{Pdb, PdbIndex, Pdbs};
pub use placement::{Constraint, DISRUPTED_TAINT};
pub(crate) use placement::{
    Effect, HostPort, NodeTerm, Placement, PodTerm, Preference, Spread, Taint, Toleration,
    TolerationOperator,
};
pub(crate) use pod::Ownership;
pub use pod::{DELETION_COST, Owner, Pod};
pub use pod_group::PodGroupIndex;
pub(crate) use pod_group::{Guard, TooManyPairs};
pub use pods::Pods;
pub use policy_object::{PolicyKind, PolicyObject, withhold_urls};
pub use pool::{Budget, Limit, NodePool};
pub(crate) use pool::{ConsolidationPolicy, FaultyBudget, LimitError};
pub use reason::{Class, Reason};
pub use record::{
    ControllerNote, Details, Downtime, PoolEvent, PoolEventKind, Record, Recorded, Tally,
};
pub use record_format::Packed;
pub use requests::Request;
pub(crate) use resources::Resources;
pub(crate) use template::{Template, can_all_hold, listed_values, lower_bound, on_key};
pub(crate) use topology_group::{Rule, TopologyGroup, TopologyGroupIndex, TopologyGroups};
pub(crate) use volume::{Volume, VolumeClaim, Volumes};

use crate::karpenter::{Evidence, Replica, Source, Version};
use crate::time::Time;

/// A string that is shared between the objects that have it.
#[doc(hidden)]
pub type Text = Arc<str>;

/// The kinds of object that a snapshot is made of.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[doc(hidden)]
pub enum Kind {
    NodePool,
    NodeClaim,
    Node,
    Pod,
    PodDisruptionBudget,
    Event,
    PersistentVolume,
    PersistentVolumeClaim,
    EC2NodeClass,
    Gate,
    DaemonSet,
    NodeOverlay,
    Deployment,
    Service,
    /// Instance types and their prices.
    Catalog,
    /// A kubelet's or nodeadm's own file, which is no object of a cluster.
    Settings,
    /// Only the one with the controller's history is read.
    ConfigMap,
    /// A frozen fact.
    Fact,
    /// What `mortise dump` says of its own output.
    Dump,
    /// The pod template of a Deployment or the like, by its kind. Only `lint` reads those.
    Workload(&'static str),
}

impl Kind {
    pub fn name(self) -> String {
        match self {
            Self::Workload(name) => name.into(),
            other => format!("{other:?}"),
        }
    }
}

/// How many distinct objects of each kind were read.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counts {
    /// NodePools.
    pub node_pools: usize,
    /// NodeClaims.
    pub node_claims: usize,
    /// Nodes.
    pub nodes: usize,
    /// Pods.
    pub pods: usize,
    /// PodDisruptionBudgets.
    pub pdbs: usize,
    /// Events.
    pub events: usize,
    /// PersistentVolumes and their claims.
    pub volumes: usize,
    /// `EC2NodeClass`es.
    pub node_classes: usize,
    /// Kubelet settings that were given on their own.
    pub settings_files: usize,
    /// Objects of other kinds, which were passed over. Copies count each time.
    pub others: usize,
}

/// A snapshot of a cluster, made by [`Input`](crate::input::Input). Cloning it is cheap.
#[derive(Debug, Clone)]
pub struct Cluster(Arc<Snapshot>);

#[derive(Debug, Clone)]
struct Snapshot {
    pools: Vec<NodePool>,
    nodes: Vec<Node>,
    /// Pods that are not bound to a node.
    unbound: Vec<Pod>,
    /// Unfinished pods whose node is not in the snapshot.
    stray_pods: Vec<Pod>,
    is_paged: bool,
    policies: Vec<PolicyObject>,
    purpose: Purpose,
    /// Whether it was listed from an API server, so that nothing that was asked for is missing.
    is_live: bool,
    knows_pods: bool,
    replicas: Vec<Replica>,
    omissions: Vec<String>,
    pdbs: Pdbs,
    pod_groups: Arc<pod_group::PodGroups>,
    volumes: Volumes,
    notices: HashMap<Text, Vec<Notice>>,
    /// What Karpenter's Events say, by the name of the object that they are about.
    reports: HashMap<Text, Vec<Report>>,
    /// The starts and ends of zonal shifts, the oldest first.
    shift_changes: Vec<ShiftChange>,
    workloads: Vec<Workload>,
    record: Option<Record>,
    gate: Option<Arc<GateObject>>,
    installation: Option<Installation>,
    classes: Vec<NodeClass>,
    daemon_sets: Vec<Arc<DaemonSet>>,
    overlays: Vec<NodeOverlay>,
    /// The Deployments, by namespace and name.
    deployments: Vec<Arc<Deployment>>,
    /// The Services that select on `pod-template-hash`, sorted by [`Service::key`].
    services_on_hash: Vec<Arc<Service>>,
    catalog: Option<Arc<Catalog>>,
    /// The settings files, in the order in which they were given.
    settings_files: Vec<SettingsFile>,
    events_since: Option<Time>,
    counts: Counts,
    fields: Vec<Field>,
    facts: Vec<Fact>,
    /// The version that was named when the dump was made.
    named_version: Option<(Version, Source)>,
    dumped_at: Option<Time>,
    read_at: Option<Time>,
    evidence: OnceLock<Evidence>,
    /// The index of each bound pod's node, by the pod's number.
    node_of_pod: Vec<NodeIndex>,
    /// The node of each active and ready pod, by the first pod group that has its owner.
    ready_by_owner: OnceLock<NodeLists>,
    /// The node of each pod, by its pod group.
    by_pod_group: OnceLock<NodeLists>,
    /// The domains of each topology key.
    domains: OnceLock<Vec<Domains>>,
}

impl Cluster {
    /// What could not be read or was empty, as sentences for people. A plan repeats them in its
    /// warnings.
    pub fn omissions(&self) -> &[String] {
        &self.0.omissions
    }

    /// When `mortise dump` made the input. It is public for the binary alone.
    #[doc(hidden)]
    pub fn dumped_at(&self) -> Option<Time> {
        self.0.dumped_at
    }

    /// The time on the API server's clock at which a live cluster had been read. Plan for that
    /// time, since this machine's clock may be off.
    pub fn read_at(&self) -> Option<Time> {
        self.0.read_at
    }

    #[doc(hidden)]
    pub fn purpose(&self) -> Purpose {
        self.0.purpose
    }

    pub(crate) fn is_live(&self) -> bool {
        self.0.is_live
    }

    /// Whether the pods were read. A dump with no pod at all has left them out, and would make
    /// every node look empty.
    pub(crate) fn knows_pods(&self) -> bool {
        self.0.knows_pods
    }

    /// Its NodePools, in name order.
    pub fn pools(&self) -> &[NodePool] {
        &self.0.pools
    }

    /// Its nodes, managed or not, in name order.
    pub fn nodes(&self) -> &[Node] {
        &self.0.nodes
    }

    /// The node that has this name.
    pub fn node(&self, name: &str) -> Option<&Node> {
        let index = self.nodes().partition_point(|node| node.name() < name);
        self.nodes().get(index).filter(|node| node.name() == name)
    }

    /// How many objects it was made of.
    pub fn counts(&self) -> Counts {
        self.0.counts
    }

    #[doc(hidden)]
    pub fn pool_of(&self, node: &Node) -> Option<&NodePool> {
        Some(&self.pools()[node.pool?])
    }

    #[doc(hidden)]
    pub fn unbound_pods(&self) -> &[Pod] {
        &self.0.unbound
    }

    pub(crate) fn stray_pods(&self) -> usize {
        self.0.stray_pods.len()
    }

    /// Whether a list that it was made of is one page of several.
    pub(crate) fn is_paged(&self) -> bool {
        self.0.is_paged
    }

    #[doc(hidden)]
    pub fn policies(&self) -> &[PolicyObject] {
        &self.0.policies
    }

    pub(crate) fn pdbs(&self) -> &Pdbs {
        &self.0.pdbs
    }

    pub(crate) fn volumes(&self) -> &Volumes {
        &self.0.volumes
    }

    /// The extra fields that the input kept.
    pub(crate) fn fields(&self) -> &[Field] {
        &self.0.fields
    }

    pub(crate) fn has_field(&self, field: &Field) -> bool {
        self.0.fields.contains(field)
    }

    #[doc(hidden)]
    pub fn facts(&self) -> &[Fact] {
        &self.0.facts
    }

    /// The pods that wait for a node, by namespace and name. One with scheduling gates does not.
    pub fn pending_pods(&self) -> impl Iterator<Item = &Pod> {
        self.numbered_pending_pods().map(|(_, pod)| pod)
    }

    #[doc(hidden)]
    pub fn numbered_pending_pods(&self) -> impl Iterator<Item = (usize, &Pod)> {
        let unbound = (self.0.node_of_pod.len()..).zip(&self.0.unbound);
        unbound.filter(|(_, pod)| pod.is_active() && !pod.is_gated)
    }

    /// Every notice, in no particular order.
    pub(crate) fn notices(&self) -> impl Iterator<Item = &Notice> {
        self.0.notices.values().flatten()
    }

    /// What Karpenter's Events say of a node or its NodeClaim.
    pub(crate) fn notices_of<'a>(&'a self, node: &'a Node) -> impl Iterator<Item = &'a Notice> {
        machines_by_kind(node).flat_map(|(kind, machine)| {
            let named = self.0.notices.get(&machine.name).into_iter().flatten();
            named.filter(move |notice| notice.about.kind == kind && notice.about.is_about(machine))
        })
    }

    /// What Karpenter's Events say of the objects of a name, whether or not they exist.
    pub(crate) fn reports_on(&self, name: &str) -> &[Report] {
        self.0.reports.get(name).map_or(&[], Vec::as_slice)
    }

    /// What Events say of the pod with this `namespace/name`.
    pub(crate) fn reports_on_pod(&self, name: &str) -> impl Iterator<Item = &Report> + use<'_> {
        self.reports_on(name).iter()
    }

    /// The names of all the objects that Events tell of.
    pub(crate) fn reported_names(&self) -> impl Iterator<Item = &str> {
        self.0.reports.keys().map(|name| &**name)
    }

    /// The pods of all nodes, and then those that have no node or have lost theirs.
    #[doc(hidden)]
    pub fn all_pods(&self) -> impl Iterator<Item = &Pod> {
        self.nodes()
            .iter()
            .flat_map(Node::pods)
            .chain(self.unbound_pods())
            .chain(&self.0.stray_pods)
    }

    /// What Events say of a node, its NodeClaim or its pool, the newest first.
    pub(crate) fn reports_of(&self, node: &Node) -> Vec<&Report> {
        let mut reports = Vec::new();
        if self.0.reports.is_empty() {
            return reports;
        }
        for (kind, machine) in machines_by_kind(node) {
            let named = self.reports_on(&machine.name).iter();
            reports.extend(
                named.filter(|report| report.about.kind == kind && report.about.is_about(machine)),
            );
        }
        let of_pool = node.pool_name.iter().flat_map(|pool| self.reports_on(pool));
        reports.extend(of_pool.filter(|report| report.about.kind == Kind::NodePool));
        reports.sort_by_key(|report| std::cmp::Reverse(report.about.last_seen));
        reports
    }

    pub(crate) fn shift_changes(&self) -> &[ShiftChange] {
        &self.0.shift_changes
    }

    pub(crate) fn workloads(&self) -> &[Workload] {
        &self.0.workloads
    }

    /// The node classes, in name order.
    pub(crate) fn classes(&self) -> &[NodeClass] {
        &self.0.classes
    }

    /// The DaemonSets, by namespace and name. Where the input has none, only their pods tell of them.
    pub(crate) fn daemon_sets(&self) -> &[Arc<DaemonSet>] {
        &self.0.daemon_sets
    }

    pub(crate) fn overlays(&self) -> &[NodeOverlay] {
        &self.0.overlays
    }

    pub(crate) fn catalog(&self) -> Option<&Arc<Catalog>> {
        self.0.catalog.as_ref()
    }

    /// Which catalog its prices are from, if it has one.
    pub fn catalog_info(&self) -> Option<&CatalogInfo> {
        Some(&self.catalog()?.info)
    }

    /// The controller's history, where the input has it.
    #[doc(hidden)]
    pub fn record(&self) -> Option<&Record> {
        self.0.record.as_ref()
    }

    pub(crate) fn settings_files(&self) -> &[SettingsFile] {
        &self.0.settings_files
    }

    /// The time of the oldest Event, which shows how far back Events were kept.
    pub(crate) fn events_since(&self) -> Option<Time> {
        self.0.events_since
    }

    /// A pod by its number, which counts through the nodes in order, and then the unbound pods.
    #[doc(hidden)]
    pub fn pod(&self, number: usize) -> Option<(Option<&Node>, &Pod)> {
        let Some(node_index) = self.0.node_of_pod.get(number) else {
            return Some((None, self.0.unbound.get(number - self.0.node_of_pod.len())?));
        };
        let node = &self.nodes()[*node_index];
        Some((Some(node), &node.pods[number - node.first_pod]))
    }
}

/// A node's Node and its NodeClaim, where it has them.
fn machines_by_kind(node: &Node) -> impl Iterator<Item = (Kind, &Machine)> {
    let machines = [(Kind::Node, node.node_machine()), (Kind::NodeClaim, node.claim_machine())];
    machines.into_iter().filter_map(|(kind, machine)| Some((kind, machine?)))
}
