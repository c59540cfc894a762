//! Joins separate objects into a snapshot.

use std::sync::{Arc, LazyLock, OnceLock};

use foldhash::HashMap;

use super::pods::Unbound;
use super::{
    Catalog, Cluster, Counts, DaemonSet, Deployment, Event, Fact, Field, GateObject, Installation,
    Load, Node, NodeClaim, NodeClass, NodeIndex, NodeObject, NodeOverlay, NodePool, Pdb, Pdbs, Pod,
    Pods, PoolIndex, Record, Service, SettingsFile, Snapshot, Text, Volume, VolumeClaim, Volumes,
    Workload, evidence,
};
use crate::karpenter::labels::NODE_POOL;
use crate::karpenter::{Replica, Source, Version};
use crate::time::Time;

/// All nodes without a pod share these, so that such a node has the same version in each snapshot.
static NO_PODS: LazyLock<Arc<Vec<Pod>>> = LazyLock::new(Arc::default);
static NO_LOAD: LazyLock<Arc<Load>> = LazyLock::new(Arc::default);

/// What an input is read for.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[doc(hidden)]
pub enum Purpose {
    #[default]
    Plan,
    /// The pod templates of workloads are read too, and a NodePool that no plan could be made for
    /// is kept. NodeOverlays are passed over.
    Lint,
    /// Each object is also kept as JSON, cut down to the fields that are read.
    Dump,
    /// The controller's history alone will do as input, and it is an error if it may not be read.
    History,
}

/// Distinct objects, each list sorted by namespace and name.
#[derive(Debug, Default)]
#[doc(hidden)]
pub struct Objects {
    pub pools: Vec<NodePool>,
    pub claims: Vec<Arc<NodeClaim>>,
    pub nodes: Vec<Arc<NodeObject>>,
    pub pods: Pods,
    pub pdbs: Vec<Arc<Pdb>>,
    pub volumes: Vec<Arc<Volume>>,
    pub volume_claims: Vec<VolumeClaim>,
    pub events: Vec<Event>,
    pub workloads: Vec<Workload>,
    pub classes: Vec<NodeClass>,
    pub daemon_sets: Vec<Arc<DaemonSet>>,
    pub overlays: Vec<NodeOverlay>,
    pub deployments: Vec<Arc<Deployment>>,
    pub services: Vec<Arc<Service>>,
    pub catalog: Option<Arc<Catalog>>,
    pub settings_files: Vec<SettingsFile>,
    pub record: Option<Record>,
    pub gate: Option<Arc<GateObject>>,
    pub installation: Option<Installation>,
    pub others: usize,
    pub is_paged: bool,
    pub policies: Vec<super::PolicyObject>,
    pub purpose: Purpose,
    pub is_live: bool,
    /// Whether only Karpenter's own pods were asked for.
    pub lacks_pods: bool,
    pub omissions: Vec<String>,
    /// The extra fields that were kept of the objects.
    pub fields: Vec<Field>,
    pub facts: Vec<Fact>,
    pub named_version: Option<(Version, Source)>,
    pub dumped_at: Option<Time>,
    pub read_at: Option<Time>,
}

impl Objects {
    pub(crate) fn replicas(&self) -> Vec<Replica> {
        evidence::replicas(self.pods.of_karpenter())
    }

    pub fn assemble(mut self) -> Cluster {
        let counts = Counts {
            node_pools: self.pools.len(),
            node_claims: self.claims.len(),
            nodes: self.nodes.len(),
            pods: self.pods.count(),
            pdbs: self.pdbs.len(),
            events: self.events.len(),
            volumes: self.volumes.len() + self.volume_claims.len(),
            node_classes: self.classes.len(),
            settings_files: self.settings_files.len(),
            others: self.others,
        };
        self.daemon_sets.dedup_by(|a, b| (&a.namespace, &a.name) == (&b.namespace, &b.name));
        // `lint` reads each Deployment as a workload. Where a cluster's pods are there too, those stand for it.
        self.deployments
            .extend(self.workloads.iter().filter_map(|workload| workload.deployment.clone()));
        if self.is_live || self.dumped_at.is_some() {
            self.workloads.retain(|workload| workload.origin.version.is_none());
        }
        self.services.retain(|service| service.selector_with_hash.is_some());
        self.services.sort_by(|a, b| (a.key(), &a.name).cmp(&(b.key(), &b.name)));
        let replicas = self.replicas();
        let mut nodes = pair(self.nodes, self.claims, &self.pools);
        if let Some(GateObject { spec: gate, .. }) = self.gate.as_deref() {
            for pool in &mut self.pools {
                pool.resumed_at = pool.resumed_at.max(gate.resumed.get(&pool.name).copied());
            }
            if !gate.by_taint {
                for node in &mut nodes {
                    node.note_refusal();
                }
            }
        }
        let Unbound { pods: unbound, strays: stray_pods, pod_groups } = self.pods.bind(&mut nodes);
        let events_since = self.events.iter().filter_map(|event| event.time).min();
        let mut reports: HashMap<Text, Vec<_>> = HashMap::default();
        for report in self.events.iter_mut().filter_map(|event| event.report.take()) {
            reports.entry(report.about.name.clone()).or_default().push(report);
        }
        let mut shift_changes =
            Vec::from_iter(self.events.iter_mut().filter_map(|event| event.shift_change.take()));
        shift_changes.sort_by_key(|change| (change.at, change.is_active));
        let mut notices: HashMap<Text, Vec<_>> = HashMap::default();
        for notice in self.events.into_iter().filter_map(|event| event.notice) {
            notices.entry(notice.about.name.clone()).or_default().push(notice);
        }
        let mut snapshot = Snapshot {
            volumes: Volumes::new(self.volume_claims, self.volumes),
            pools: self.pools,
            nodes,
            unbound,
            stray_pods,
            is_paged: self.is_paged,
            policies: self.policies,
            purpose: self.purpose,
            is_live: self.is_live,
            knows_pods: !self.lacks_pods && (self.is_live || counts.pods > 0),
            replicas,
            omissions: self.omissions,
            pdbs: Pdbs::new(self.pdbs),
            pod_groups,
            notices,
            reports,
            shift_changes,
            workloads: self.workloads,
            record: self.record,
            gate: self.gate,
            installation: self.installation,
            classes: self.classes,
            daemon_sets: self.daemon_sets,
            overlays: self.overlays,
            deployments: self.deployments,
            services_on_hash: self.services,
            catalog: self.catalog,
            settings_files: self.settings_files,
            events_since,
            counts,
            fields: self.fields,
            facts: self.facts,
            named_version: self.named_version,
            dumped_at: self.dumped_at,
            read_at: self.read_at,
            evidence: OnceLock::new(),
            node_of_pod: Vec::new(),
            ready_by_owner: OnceLock::new(),
            by_pod_group: OnceLock::new(),
            domains: OnceLock::new(),
        };
        snapshot.number_nodes_and_pods();
        Cluster(Arc::new(snapshot))
    }
}

/// Pairs Nodes with NodeClaims by `providerID`, as Karpenter does. Each object is in exactly one
/// node of the result, which is in name order.
fn pair(
    objects: Vec<Arc<NodeObject>>,
    claims: Vec<Arc<NodeClaim>>,
    pools: &[NodePool],
) -> Vec<Node> {
    // A machine that registered twice leaves two Nodes with one ID, so the Nodes of an ID form a
    // linked list: `first` has its head, and `next` the link from each Node.
    let mut first = HashMap::with_capacity_and_hasher(objects.len(), Default::default());
    let mut next = vec![None; objects.len()];
    for (index, object) in objects.iter().enumerate().rev() {
        next[index] = object.machine.provider_id.as_deref().and_then(|id| first.insert(id, index));
    }
    let mut claim_of = vec![None; objects.len()];
    let mut alone = Vec::new();
    for claim in claims {
        let start = claim.machine.provider_id.as_deref().and_then(|id| first.get(id).copied());
        let sharing = std::iter::successors(start, |index| next[*index]);
        let free = sharing.filter(|index| claim_of[*index].is_none());
        let is_named =
            |index: &usize| Some(&objects[*index].machine.name) == claim.node_name.as_ref();
        // The NodeClaim takes the Node that its status names, or else the first that is free.
        match free.reduce(|earlier, later| if is_named(&later) { later } else { earlier }) {
            Some(index) => claim_of[index] = Some(claim),
            None => alone.push((None, Some(claim))),
        }
    }
    let mut nodes = Vec::with_capacity(objects.len() + alone.len());
    let pairs = objects.into_iter().map(Some).zip(claim_of).chain(alone);
    nodes.extend(pairs.filter_map(|(object, claim)| join(object, claim, pools)));
    nodes.sort_by(|a, b| (&a.name, a.object.is_none()).cmp(&(&b.name, b.object.is_none())));
    nodes
}

fn join(
    object: Option<Arc<NodeObject>>,
    claim: Option<Arc<NodeClaim>>,
    pools: &[NodePool],
) -> Option<Node> {
    let claimed = claim.as_ref().map(|claim| &claim.machine);
    let shown = object.as_ref().map(|object| &object.machine).or(claimed)?;
    let pool_name =
        claimed.and_then(|claimed| shown.labels.get(NODE_POOL).or(claimed.labels.get(NODE_POOL)));
    let pool = pool_name.and_then(|name| pools.binary_search_by(|pool| pool.name().cmp(name)).ok());
    Some(Node {
        index: NodeIndex::new(0),
        name: shown.name.clone(),
        labels: shown.labels.clone(),
        pool_name: pool
            .map(|index| pools[index].name.clone())
            .or_else(|| pool_name.map(Text::from)),
        pool: pool.map(PoolIndex::new),
        object,
        claim,
        pods: NO_PODS.clone(),
        first_pod: 0,
        load: NO_LOAD.clone(),
        unwritable_until: None,
        is_refused: false,
        replaces: None,
        state: OnceLock::new(),
        free: OnceLock::new(),
    })
}
