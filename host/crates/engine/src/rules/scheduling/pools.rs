//! What each NodePool can launch: Karpenter's `NodeClaimTemplate`.
//!
//! With no catalog, a pool has the types that nodes show, and may have others that are unseen. A
//! launch is then impossible only where the pool's own template rules it out, and certain only
//! where a seen type would do.

use std::cell::{OnceCell, RefCell};
use std::sync::{Arc, LazyLock};

use foldhash::HashMap;
use index_vec::IndexVec;

use super::daemons::{Daemon, DaemonGroup, DaemonIndex, Daemons};
use super::requirements::{Filter, alternatives, clash};
use super::{Obstacle, seen_types};
use crate::cluster::catalog::{OfferingSet, TypeSet, TypeTable};
use crate::cluster::{
    CapacityType, Effect, NodePool, PerPool, Pod, PodGroupIndex, PoolIndex, Preference,
    Requirement, Template, listed_values,
};
use crate::karpenter::Behaviour;
use crate::karpenter::labels::{CAPACITY_TYPE, HOSTNAME, INSTANCE_TYPE, ZONE, ZONE_ID};
use crate::rules::Situation;

/// The stand-in for a NodePool that has no template. It rules no pod out.
static ANY_TEMPLATE: LazyLock<Template> = LazyLock::new(Template::default);

/// The templates of all NodePools. Each is worked out on demand, since many plans launch nothing.
pub(super) struct Pools<'a> {
    situation: &'a Situation,
    /// The indexes of the pools that are not static, in the order in which Karpenter tries them.
    pub(super) by_weight: Vec<PoolIndex>,
    templates: PerPool<OnceCell<NodeClaimTemplate<'a>>>,
    /// The types that running nodes show, for use with no catalog.
    seen: OnceCell<Arc<TypeTable>>,
    daemons: OnceCell<IndexVec<DaemonIndex, Daemon>>,
    node_summary: OnceCell<PerPool<NodeSummary>>,
    filters: RefCell<HashMap<FilterKey, Arc<[Filter<'a>]>>>,
}

/// What a NodeClaim of one pool may become before any pod has narrowed it.
pub(super) struct NodeClaimTemplate<'a> {
    pub(super) index: PoolIndex,
    pub(super) pool: &'a NodePool,
    pub(super) template: &'a Template,
    pub(super) table: Arc<TypeTable>,
    /// The types that meet the pool's own requirements.
    pub(super) types: TypeSet,
    /// The types that meet them only because one of their labels is not known.
    pub(super) unsure: Option<TypeSet>,
    pub(super) offerings: OfferingSet,
    pub(super) daemon_groups: Vec<DaemonGroup>,
    /// The cloud may have types for this pool that the table lacks.
    pub(super) may_have_unseen: bool,
}

/// What a pool's initialized nodes show.
#[derive(Clone, Copy, Default)]
struct NodeSummary {
    has_nodes: bool,
    has_unpriced_node: bool,
}

/// Pods with the same key have the same filter in a pool.
#[derive(PartialEq, Eq, Hash)]
struct FilterKey {
    pool: PoolIndex,
    admission: usize,
    /// For a pod that chooses among terms of node affinity: its pod group, and how many of its
    /// preferences are not relaxed.
    choice: Option<(PodGroupIndex, usize)>,
}

impl<'a> Pools<'a> {
    pub(super) fn new(situation: &'a Situation) -> Self {
        let pools = situation.cluster.pools();
        let mut by_weight = Vec::from_iter(
            situation.cluster.pool_indexes().filter(|index| !pools[*index].is_static()),
        );
        // Pools are in name order, and Karpenter breaks a tie by the last name.
        by_weight.sort_by_key(|index| std::cmp::Reverse((pools[*index].weight, *index)));
        Self {
            situation,
            by_weight,
            templates: pools.iter().map(|_| OnceCell::new()).collect(),
            seen: OnceCell::new(),
            daemons: OnceCell::new(),
            node_summary: OnceCell::new(),
            filters: RefCell::default(),
        }
    }

    pub(super) fn daemons(&self) -> &Daemons {
        self.daemons.get_or_init(|| Daemon::all(&self.situation.cluster))
    }

    fn table(&self, pool: Option<PoolIndex>) -> &Arc<TypeTable> {
        let seen = || self.seen.get_or_init(|| seen_types::table(&self.situation.cluster));
        self.situation.table_of(pool).unwrap_or_else(seen)
    }

    fn node_summary(&self, pool: PoolIndex) -> NodeSummary {
        let count = || {
            let mut all = self.situation.cluster.per_pool(NodeSummary::default());
            for node in self.situation.cluster.nodes().iter().filter(|node| node.is_initialized()) {
                let Some(pool) = node.pool else { continue };
                all[pool].has_nodes = true;
                all[pool].has_unpriced_node |= self.situation.price(node).is_none();
            }
            all
        };
        self.node_summary.get_or_init(count)[pool]
    }

    pub(super) fn get(&self, index: PoolIndex) -> &NodeClaimTemplate<'a> {
        self.templates[index].get_or_init(|| self.make_template(index))
    }

    fn make_template(&self, index: PoolIndex) -> NodeClaimTemplate<'a> {
        let situation = self.situation;
        let pool = &situation.cluster.pools()[index];
        let template = pool.template.as_ref().unwrap_or(&ANY_TEMPLATE);
        let table = self.table(Some(index)).clone();
        let own = Filter::of(situation, &table, template, &Vec::from_iter(&template.requirements));
        let shifted = situation.zonal_shifts.keys().filter_map(|zone| table.zone(zone));
        let mut offerings =
            own.offerings & !shifted.map(OfferingSet::in_zone).collect::<OfferingSet>();
        if situation.has_prices() && !situation.karpenter.uses_reservations() {
            offerings = offerings & !OfferingSet::of_capacity_type(CapacityType::Reserved);
        }
        let mut types = own.types.unwrap_or_else(|| table.all());
        types.intersect_with(&table.price_list(offerings).types);
        let listed = listed_values(template.on(INSTANCE_TYPE)).unwrap_or_default();
        let may_have_unseen = !situation.has_prices()
            || types.is_empty()
            || self.node_summary(index).has_unpriced_node
            || listed.iter().any(|name| table.find(name).is_none())
            || types.iter().any(|type_index| table.rows[type_index].has_estimated_labels);
        let mut made = NodeClaimTemplate {
            index,
            pool,
            template,
            table,
            types,
            unsure: own.unsure,
            offerings,
            daemon_groups: Vec::new(),
            may_have_unseen,
        };
        made.daemon_groups = self.daemon_groups(&made);
        made
    }

    /// Groups a pool's types by the DaemonSets that would run on them.
    fn daemon_groups(&self, pool: &NodeClaimTemplate<'a>) -> Vec<DaemonGroup> {
        let (situation, table) = (self.situation, &pool.table);
        let all =
            DaemonGroup { types: pool.types.clone(), requests: <_>::default(), daemons: vec![] };
        let mut groups = vec![all];
        for (daemon_index, daemon) in self.daemons().iter_enumerated() {
            let placement = &daemon.set.placement;
            if !placement.tolerates_all(&pool.template.taints)
                || placement.uses_resource_claim && situation.karpenter.ignores_dra_requests()
                || daemon.is_seen_to_avoid(pool.index, self.node_summary(pool.index).has_nodes)
            {
                continue;
            }
            let terms = match &placement.node_affinity {
                Some(terms) => Vec::from_iter(terms.iter().map(|term| &term.labels.0[..])),
                None => vec![&[][..]],
            };
            // A daemon runs on the types that meet any one term of its node affinity.
            let mut runs_on = None;
            for term in terms {
                let needs: Vec<&Requirement> =
                    placement.node_selector.0.iter().chain(term).collect();
                if clash(situation, table, pool.template, &needs).is_some() {
                    continue;
                }
                let by_type = situation.karpenter.does(Behaviour::DaemonsByType);
                let types = match Filter::of(situation, table, pool.template, &needs).types {
                    Some(types) if by_type => types,
                    _ => table.all(),
                };
                runs_on.get_or_insert_with(|| table.none()).union_with(&types);
            }
            if let Some(runs_on) = runs_on {
                DaemonGroup::split(&mut groups, daemon_index, daemon, &runs_on);
            }
        }
        groups
    }

    /// Returns the pools in the order in which Karpenter tries them for a pod. Those with a
    /// `PreferNoSchedule` taint that the pod does not tolerate come last.
    pub(super) fn order_for(&self, pod: &Pod) -> Vec<PoolIndex> {
        let is_avoided = |index: &PoolIndex| {
            let template = &self.situation.cluster.pools()[*index].template;
            template.iter().flat_map(|template| &template.taints).any(|taint| {
                taint.effect == Effect::PreferNoSchedule
                    && !pod.placement.tolerates(&taint.key, &taint.value, taint.effect)
            })
        };
        let mut order = self.by_weight.clone();
        order.sort_by_key(is_avoided);
        order
    }

    /// Returns a filter for each way in which a pod's volumes can be reached, with these
    /// preferences counted as requirements. There is none where the pool's template rules the pod
    /// out.
    pub(super) fn filters(
        &self,
        pool: PoolIndex,
        pod: &'a Pod,
        preferences: &'a [Preference],
    ) -> Arc<[Filter<'a>]> {
        let make = || self.make_filters(pool, pod, preferences).unwrap_or_default().into();
        // Volumes differ from pod to pod, so a filter that depends on them is not cached.
        if !pod.volume_claims.is_empty() {
            return make();
        }
        let is_choice = |preference: &Preference| {
            matches!(preference, Preference::RequiredTerm(_) | Preference::Node(_))
        };
        let has_choice = preferences.iter().any(is_choice);
        let key = FilterKey {
            pool,
            admission: self.situation.cluster.topology_groups().rules_of(pod.pod_group).admission,
            choice: if has_choice { Some((pod.pod_group, preferences.len())) } else { None },
        };
        self.filters.borrow_mut().entry(key).or_insert_with(make).clone()
    }

    fn make_filters(
        &self,
        index: PoolIndex,
        pod: &'a Pod,
        preferences: &'a [Preference],
    ) -> Result<Vec<Filter<'a>>, Obstacle> {
        let (situation, pool) = (self.situation, &self.situation.cluster.pools()[index]);
        if let Some(state) = pool.unusable.clone() {
            return Err(Obstacle::Unusable { state });
        }
        let template = pool.template.as_ref().unwrap_or(&ANY_TEMPLATE);
        if let Some(taint) = pod.placement.untolerated(&template.taints) {
            return Err(Obstacle::Taint { taint: taint.to_string() });
        }
        let table = self.table(Some(index));
        let (mut filters, mut first_clash) = (Vec::new(), None);
        for needs in alternatives(&situation.cluster, pod, pod.placement.node_terms(preferences)) {
            match clash(situation, table, template, &needs) {
                Some(clash) if pool.template.is_some() => first_clash = first_clash.or(Some(clash)),
                _ => filters.push(Filter::of(situation, table, template, &needs)),
            }
        }
        match first_clash {
            Some(clash) if filters.is_empty() => Err(clash),
            _ => Ok(filters),
        }
    }

    /// Tells what in a pool's template rules a pod out, if that holds under every term of the pod's
    /// required node affinity.
    pub(super) fn obstacle(&self, pool: PoolIndex, pod: &'a Pod) -> Option<Obstacle> {
        let all = &pod.placement.preferences;
        let terms =
            all.iter().take_while(|preference| matches!(preference, Preference::RequiredTerm(_)));
        let mut first_obstacle = None;
        for unrelaxed in terms.map(std::slice::from_ref).chain([&[][..]]) {
            let Err(obstacle) = self.make_filters(pool, pod, unrelaxed) else { return None };
            first_obstacle.get_or_insert(obstacle);
        }
        first_obstacle
    }

    fn usable(&self) -> impl Iterator<Item = (PoolIndex, &'a Template)> {
        self.by_weight.iter().filter_map(|index| {
            let pool = &self.situation.cluster.pools()[*index];
            if pool.unusable.is_some() { None } else { Some((*index, pool.template.as_ref()?)) }
        })
    }

    /// Returns the values of a label that a pool's new nodes are known to be able to have.
    pub(super) fn values<'s>(
        &'s self,
        pool: PoolIndex,
        template: &'s Template,
        key: &'s str,
    ) -> Vec<&'s str> {
        if let Some(listed) = listed_values(template.on(key)) {
            return listed.into_iter().map(|value| &**value).collect();
        }
        let table = self.table(Some(pool));
        let zones = table
            .zones
            .iter()
            .enumerate()
            .filter(|(zone_index, _)| table.available.has_zone(*zone_index));
        let mut values: Vec<&str> = match key {
            ZONE => zones.map(|(_, name)| &**name).collect(),
            ZONE_ID => self.situation.zone_ids().values().map(|id| &**id).collect(),
            CAPACITY_TYPE => (CapacityType::ALL.into_iter())
                .filter(|capacity_type| table.available.has_capacity_type(*capacity_type))
                .map(CapacityType::name)
                .collect(),
            _ if self.situation.has_prices() => self
                .get(pool)
                .types
                .iter()
                .filter_map(|type_index| table.rows[type_index].label(key))
                .collect(),
            _ => Vec::new(),
        };
        values.retain(|value| template.on(key).all(|requirement| requirement.accepts(Some(value))));
        values.sort_unstable();
        values.dedup();
        values
    }

    /// Returns the values of a label in all pools, each with its pool's template. Karpenter spreads
    /// over these, whether or not a node has them.
    pub(super) fn domains<'s>(
        &'s self,
        key: &'s str,
    ) -> impl Iterator<Item = (&'a Template, &'s str)> {
        self.usable().flat_map(move |(pool, template)| {
            self.values(pool, template, key).into_iter().map(move |value| (template, value))
        })
    }

    /// Whether a pool may well have a value of this label that [`Self::domains`] lacks. With no
    /// catalog, three zones are taken to be all.
    pub(super) fn may_have_unseen_value(&self, key: &str) -> bool {
        if self.situation.has_prices() || key == HOSTNAME {
            return false;
        }
        let table = self.table(None);
        let seen_zones = (0..table.zones.len()).filter(|zone| table.available.has_zone(*zone));
        self.usable().any(|(_, template)| listed_values(template.on(key)).is_none())
            && self.situation.karpenter.is_well_known(key)
            && (key != ZONE || seen_zones.count() < 3)
    }
}
