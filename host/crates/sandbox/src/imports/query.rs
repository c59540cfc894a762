//! The resources `selector` and `pod-query`, which filter in the host.

use mortise_engine::cluster::{Node, Operator, Pod, PodGroupIndex, Requirement, Text};
use wasmtime::Result;
use wasmtime::component::Resource;

use super::{FUEL_PER_ITEM, wit};
use crate::resources::{Filter, HeldSelector, PodQuery};
use crate::state::{Held, State};

/// What a small allocation and its owner take up.
const OVERHEAD_BYTES: usize = 64;
/// What a query pays for each pod covers a look at this many of the pod's replicas.
const FREE_REPLICAS: usize = 4;

impl HeldSelector {
    fn texts(&self) -> impl Iterator<Item = &Text> {
        self.0.0.iter().flat_map(|requirement| requirement.values.iter().chain([&requirement.key]))
    }

    pub(super) fn fuel_to_match(&self) -> usize {
        FUEL_PER_ITEM
            * self.0.0.iter().map(|requirement| 1 + requirement.values.len()).sum::<usize>()
    }
}

impl Held for HeldSelector {
    fn bytes(&self) -> usize {
        OVERHEAD_BYTES + self.texts().map(|text| OVERHEAD_BYTES + text.len()).sum::<usize>()
    }
}

impl Held for PodQuery {
    fn bytes(&self) -> usize {
        let of_filter = |filter: &Filter| match filter {
            Filter::Labels(selector) => selector.bytes(),
            Filter::Namespace(text) | Filter::Annotated(text) | Filter::OwnerKind(text) => {
                OVERHEAD_BYTES + text.len()
            }
            Filter::State(_) | Filter::NoReadyReplicaElsewhere => OVERHEAD_BYTES,
        };
        OVERHEAD_BYTES + self.0.iter().map(of_filter).sum::<usize>()
    }
}

impl Filter {
    fn passes(&self, state: &State, node: &Node, pod: &Pod) -> bool {
        match self {
            Self::Labels(selector) => selector.0.matches(&pod.labels),
            Self::Namespace(namespace) => pod.namespace == *namespace,
            Self::Annotated(key) => pod.annotation(key).is_some(),
            Self::OwnerKind(kind) => pod.owner().is_some_and(|owner| owner.kind == *kind),
            Self::State(test) => test(pod),
            Self::NoReadyReplicaElsewhere => {
                state.ready_replicas_besides(Some(node), pod.pod_group, 1) == 0
            }
        }
    }

    /// Whether any pod of the node may pass. For most nodes this spares a look at each pod.
    fn may_pass_on(&self, node: &Node) -> bool {
        match self {
            Self::Annotated(key) => node.load.has_annotation(key),
            Self::OwnerKind(kind) => node.load.has_owner_of_kind(kind),
            _ => true,
        }
    }

    fn fuel(&self) -> usize {
        FUEL_PER_ITEM + if let Self::Labels(selector) = self { selector.fuel_to_match() } else { 0 }
    }
}

impl State {
    /// Lists the node's pods that match a query, each with its number in the cluster.
    pub(super) fn matching_pods<'a>(
        &'a self,
        node: &'a Node,
        query: &Resource<PodQuery>,
    ) -> Result<impl Iterator<Item = (usize, &'a Pod)> + use<'a>> {
        let PodQuery(filters) = self.table.get(query)?;
        let visible = self.visible_pods(node);
        let fuel_per_pod = 1 + filters.iter().map(Filter::fuel).sum::<usize>();
        self.host_fuel.charge_ahead(fuel_per_pod.saturating_mul(visible.len().max(1)))?;
        let may_match = filters.iter().all(|filter| filter.may_pass_on(node))
            && !self.plainly_has_replicas(node, filters);
        Ok((node.first_pod + visible.start..)
            .zip(if may_match { &node.pods()[visible] } else { &[] })
            .filter(move |(_, pod)| filters.iter().all(|filter| filter.passes(self, node, pod))))
    }

    /// Whether a query for a node's last replicas shows itself to be empty without a look at any pod.
    /// This reads the picks, so it is only for a query that would do so anyway.
    fn plainly_has_replicas(&self, node: &Node, filters: &[Filter]) -> bool {
        let Some((Filter::NoReadyReplicaElsewhere, others)) = filters.split_last() else {
            return false;
        };
        let has_replica = |pod_group: &PodGroupIndex| {
            self.evaluation.as_ref().is_some_and(|evaluation| {
                let hosts = evaluation.cluster().nodes_of_ready_replicas(*pod_group);
                (hosts.take(FREE_REPLICAS))
                    .any(|host| host != node.index && evaluation.keeps_serving(host))
            })
        };
        others.iter().all(|filter| matches!(filter, Filter::State(_)))
            && !node.load.reschedulable.is_empty()
            && node.load.pod_groups.iter().all(has_replica)
    }

    /// Counts the ready pods of a group on nodes that keep serving, other than `own`.
    pub(super) fn ready_replicas_besides(
        &self,
        own: Option<&Node>,
        pod_group: PodGroupIndex,
        at_most: u32,
    ) -> u32 {
        let staying = self.evaluation.iter().flat_map(|evaluation| {
            let nodes = evaluation.cluster().nodes_of_ready_replicas(pod_group);
            (nodes.inspect(|_| self.host_fuel.charge(FUEL_PER_ITEM))).filter(|node| {
                own.is_none_or(|own| own.index != *node) && evaluation.keeps_serving(*node)
            })
        });
        staying.take(at_most as usize).count() as u32
    }

    fn require(
        &mut self,
        selector: &SelectorHandle,
        key: String,
        operator: Operator,
        values: Vec<String>,
    ) -> Result<SelectorHandle> {
        let mut narrower = self.table.get(selector)?.clone();
        let values = values.into_iter().map(Text::from).collect();
        narrower.0.0.push(Requirement { key: key.into(), operator, values });
        self.hold(narrower)
    }

    fn narrow(&mut self, query: &Query, filter: Filter) -> Result<Query> {
        let mut narrower = self.table.get(query)?.clone();
        narrower.0.push(filter);
        self.hold(narrower)
    }
}

type SelectorHandle = Resource<HeldSelector>;

impl wit::HostSelector for State {
    fn new(&mut self) -> Result<SelectorHandle> {
        self.hold(HeldSelector::default())
    }

    fn is_in(
        &mut self,
        selector: SelectorHandle,
        key: String,
        values: Vec<String>,
    ) -> Result<SelectorHandle> {
        self.require(&selector, key, Operator::In, values)
    }

    fn not_in(
        &mut self,
        selector: SelectorHandle,
        key: String,
        values: Vec<String>,
    ) -> Result<SelectorHandle> {
        self.require(&selector, key, Operator::NotIn, values)
    }

    fn exists(&mut self, selector: SelectorHandle, key: String) -> Result<SelectorHandle> {
        self.require(&selector, key, Operator::Exists, Vec::new())
    }

    fn does_not_exist(&mut self, selector: SelectorHandle, key: String) -> Result<SelectorHandle> {
        self.require(&selector, key, Operator::DoesNotExist, Vec::new())
    }

    fn drop(&mut self, selector: SelectorHandle) -> Result<()> {
        self.release(selector)
    }
}

type Query = Resource<PodQuery>;

impl wit::HostPodQuery for State {
    fn new(&mut self) -> Result<Query> {
        self.hold(PodQuery::default())
    }

    fn matching(&mut self, query: Query, selector: SelectorHandle) -> Result<Query> {
        self.narrow(&query, Filter::Labels(self.table.get(&selector)?.clone()))
    }

    fn in_namespace(&mut self, query: Query, namespace: String) -> Result<Query> {
        self.narrow(&query, Filter::Namespace(namespace.into()))
    }

    fn annotated(&mut self, query: Query, key: String) -> Result<Query> {
        self.narrow(&query, Filter::Annotated(key.into()))
    }

    fn owned_by_kind(&mut self, query: Query, kind: String) -> Result<Query> {
        self.narrow(&query, Filter::OwnerKind(kind.into()))
    }

    fn active(&mut self, query: Query) -> Result<Query> {
        self.narrow(&query, Filter::State(Pod::is_active))
    }

    fn ready(&mut self, query: Query) -> Result<Query> {
        self.narrow(&query, Filter::State(Pod::is_ready))
    }

    fn reschedulable(&mut self, query: Query) -> Result<Query> {
        self.narrow(&query, Filter::State(Pod::is_reschedulable))
    }

    fn without_ready_replica_elsewhere(&mut self, query: Query) -> Result<Query> {
        self.narrow(&query, Filter::NoReadyReplicaElsewhere)
    }

    fn drop(&mut self, query: Query) -> Result<()> {
        self.release(query)
    }
}
