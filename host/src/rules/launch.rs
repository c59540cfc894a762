//! Whether a NodePool can launch a node for a pod.
//!
//! The cloud's instance types are not in a snapshot. So a launch is impossible only where the
//! pool's own terms rule it out, and certain only where some node shows a type that would do.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashSet;

use super::{Doubt, Situation};
use crate::cluster::{
    Node, NodePool, NodeTerm, Operator, Pod, Requirement, Resources, Template, can_all_hold,
    listed_values, lower_bound, on_key,
};
use crate::karpenter::labels::{self, CPUS, HOSTNAME, INSTANCE_TYPE, NODE_POOL, OFFERING, ZONE};
use crate::karpenter::{Behaviour, Karpenter};

/// Of the combinations of a pod's volumes' terms. A real volume has one or two.
const MOST_ALTERNATIVES: usize = 64;

/// Why a NodePool launches no node for a pod. It displays as words that follow the pool's name.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's doc covers its fields")]
pub enum Obstacle {
    /// It is not ready, or is being deleted, in these words.
    #[non_exhaustive]
    Unusable { state: Arc<str> },
    /// The pod does not tolerate this taint of its template.
    #[non_exhaustive]
    Taint { taint: String },
    /// What it allows of a label is not what the pod or its volume needs.
    #[non_exhaustive]
    Label { needed: String, allowed: String },
    /// Its nodes use so much of a limit that no new one fits, even without the one that would go.
    /// A limit of `needed` is the least that might do. CPU is in thousandths of a core.
    #[non_exhaustive]
    Limit { resource: Arc<str>, limit: i64, used: i64, needed: i64 },
    /// All zones that suit the pod are shifted away from. This is the first of them.
    #[non_exhaustive]
    ZonalShift { zone: Arc<str> },
    /// It is static, and has more nodes than `replicas`.
    #[non_exhaustive]
    OverReplicas { nodes: usize, replicas: u32 },
}

pub(super) enum Prospect<'a> {
    /// This pool can launch a machine like this node. There is none for a pool with no template.
    Certain(usize, Option<&'a Node>),
    Unsure(Doubt),
    /// For each pool, by its place.
    Impossible(Vec<(usize, Obstacle)>),
}

pub(super) struct Launcher<'a> {
    situation: &'a Situation,
    /// On demand, since it takes a pass over all nodes.
    fleet: OnceCell<Fleet<'a>>,
}

/// What the nodes show of the cloud, and use of their pools' limits.
struct Fleet<'a> {
    /// A node of each instance type.
    types: Vec<&'a Node>,
    /// The values that nodes have, for each of the labels of an offering.
    offered: [BTreeSet<&'a str>; OFFERING.len()],
    /// For each pool, the capacity and the number of its nodes that are not leaving.
    used: Vec<(Resources, i64)>,
}

/// What a node counts for in its pool's limits.
fn capacity(node: &Node) -> Option<&Resources> {
    let stated = node.machines().map(|machine| &machine.capacity);
    stated.chain(node.machines().map(|machine| &machine.allocatable)).find(|each| each.cpu > 0)
}

/// What a new one of its type needs of a limit. Kwok's nodes show less than their type has.
pub(super) fn size(node: &Node, resource: &str) -> i64 {
    let shown = capacity(node).map_or(0, |capacity| capacity.get(resource));
    let cores = || CPUS.iter().find_map(|key| node.label(key)?.parse::<i64>().ok());
    match resource {
        "nodes" => 1,
        "cpu" => shown.max(cores().unwrap_or(0).saturating_mul(1000)),
        _ => shown,
    }
}

/// Whether a machine's type meets a requirement. The pool and the offering decide the other labels.
fn type_meets(
    karpenter: &Karpenter,
    machine: &Node,
    template: &Template,
    requirement: &Requirement,
) -> bool {
    let key = labels::normalized(&requirement.key);
    let value = machine.label(key);
    requirement.accepts(value)
        || value.is_none() && labels::is_on_every_node(key)
        || !karpenter.is_well_known(key)
        || OFFERING.contains(&key)
        || key == NODE_POOL
        || value.is_none() && template.labels.get(key).is_some()
}

fn clash(situation: &Situation, template: &Template, needs: &[&Requirement]) -> Option<Obstacle> {
    let of_labels = needs.iter().find_map(|need| {
        let key = labels::normalized(&need.key);
        let needed = || on_key(needs.iter().copied(), key);
        let holds = match template.on(key).next() {
            _ if key == HOSTNAME => need.operator != Operator::In,
            None if !situation.karpenter.is_well_known(key) => need.accepts(None),
            _ => can_all_hold(needed().chain(template.on(key))),
        };
        let words = |all: &mut dyn Iterator<Item = &Requirement>| {
            all.map(ToString::to_string).collect::<Vec<_>>().join(" and ")
        };
        (!holds).then(|| Obstacle::Label {
            needed: words(&mut needed()),
            allowed: words(&mut template.on(key)),
        })
    });
    if of_labels.is_some() || situation.zonal_shifts.is_empty() {
        return of_labels;
    }
    let zones = listed_values(on_key(needs.iter().copied(), ZONE).chain(template.on(ZONE)))?;
    if zones.iter().any(|zone| !situation.zonal_shifts.contains_key(*zone)) {
        return None;
    }
    Some(Obstacle::ZonalShift { zone: Arc::clone(zones.first()?) })
}

impl<'a> Fleet<'a> {
    fn of(situation: &'a Situation) -> Self {
        let used = vec![Default::default(); situation.cluster.pools().len()];
        let mut fleet = Self { types: Vec::new(), offered: Default::default(), used };
        let mut known = HashSet::default();
        for node in situation.cluster.nodes() {
            for (values, key) in fleet.offered.iter_mut().zip(OFFERING) {
                values.extend(node.label(key));
            }
            if node.is_managed() && node.label(INSTANCE_TYPE).is_some_and(|name| known.insert(name))
            {
                fleet.types.push(node);
            }
            if let Some(pool) = node.pool.filter(|_| !node.is_leaving()) {
                let (resources, nodes) = &mut fleet.used[pool];
                capacity(node).into_iter().for_each(|capacity| resources.add(capacity));
                *nodes += 1;
            }
        }
        fleet
    }
}

impl<'a> Launcher<'a> {
    pub(super) fn new(situation: &'a Situation) -> Self {
        Self { situation, fleet: OnceCell::new() }
    }

    fn fleet(&self) -> &Fleet<'a> {
        self.fleet.get_or_init(|| Fleet::of(self.situation))
    }

    /// Those that launch nodes for pods, with their places.
    pub(super) fn pools(&self) -> impl Iterator<Item = (usize, &'a NodePool)> + Clone + use<'a> {
        self.situation.cluster.pools().iter().enumerate().filter(|(_, pool)| !pool.is_static())
    }

    fn templates(&self) -> impl Iterator<Item = &'a Template> + use<'a> {
        self.pools()
            .filter(|(_, pool)| pool.unusable.is_none())
            .filter_map(|(_, pool)| pool.template.as_ref())
    }

    /// The values of a label that a pool's new nodes are known to be able to have.
    pub(super) fn values(&self, template: &'a Template, key: &'a str) -> Vec<&'a str> {
        if let Some(listed) = listed_values(template.on(key)) {
            return listed.into_iter().map(|value| &**value).collect();
        }
        let offered = OFFERING.iter().zip(&self.fleet().offered).filter(|(each, _)| **each == key);
        let offered = offered.flat_map(|(_, values)| values).copied();
        offered.filter(|value| template.on(key).all(|each| each.accepts(Some(value)))).collect()
    }

    /// Those of all pools, each with its pool's template. Karpenter spreads over them, used or not.
    pub(super) fn domains(&self, key: &'a str) -> impl Iterator<Item = (&'a Template, &'a str)> {
        self.templates().flat_map(move |template| {
            self.values(template, key).into_iter().map(move |value| (template, value))
        })
    }

    /// Whether a new node of some pool may have this label at all.
    pub(super) fn may_label(&self, key: &str) -> bool {
        key == HOSTNAME
            || self.situation.karpenter.is_well_known(key)
            || self.pools().any(|(_, pool)| {
                pool.template.as_ref().is_none_or(|template| template.on(key).next().is_some())
            })
    }

    /// Whether a pool may well have a value of this label that [`Self::domains`] lacks. Three zones
    /// are taken to be all.
    pub(super) fn may_have_unseen(&self, key: &str) -> bool {
        let is_open = self.templates().any(|template| listed_values(template.on(key)).is_none());
        is_open
            && self.situation.karpenter.is_well_known(key)
            && (key != ZONE || self.fleet().offered[0].len() < 3)
    }

    /// Each limit, with what the pool uses of it, and what is left once `going` has gone.
    pub(super) fn limits(
        &self,
        pool: usize,
        going: &Node,
    ) -> impl Iterator<Item = (&'a Arc<str>, [i64; 3])> {
        let (resources, nodes) = &self.fleet().used[pool];
        let is_freed = going.pool == Some(pool) && !going.is_leaving();
        let counts_nodes = self.situation.karpenter.does(Behaviour::NodeLimit);
        let limits = self.situation.cluster.pools()[pool].limits.iter();
        limits.filter(move |(name, _)| counts_nodes || &**name != "nodes").map(
            move |(name, limit)| {
                let (used, own) = match &**name {
                    "nodes" => (*nodes, 1),
                    _ => (resources.get(name), capacity(going).map_or(0, |own| own.get(name))),
                };
                (
                    name,
                    [
                        *limit,
                        used,
                        limit.saturating_sub(used).saturating_add(if is_freed { own } else { 0 }),
                    ],
                )
            },
        )
    }

    /// The least that any type of a pool needs of a limit, as far as that is known.
    fn least_size(&self, template: &Template, resource: &str) -> i64 {
        let of_listed_types = || {
            let sizes = listed_values(template.on(INSTANCE_TYPE))?.into_iter().map(|name| {
                let known =
                    self.fleet().types.iter().find(|node| node.label(INSTANCE_TYPE) == Some(name));
                known.map_or(0, |node| size(node, resource))
            });
            sizes.min()
        };
        let cores = CPUS.iter().filter(|_| resource == "cpu").filter_map(|key| {
            let listed = listed_values(template.on(key)).into_iter().flatten();
            listed.filter_map(|cores| cores.parse().ok()).min().or(lower_bound(template.on(key)))
        });
        let floor = match resource {
            "cpu" => 1000,
            "nodes" | "memory" => 1,
            _ => 0,
        };
        cores.map(|cores| cores.saturating_mul(1000)).chain(of_listed_types()).fold(floor, i64::max)
    }

    fn frees_share_first(&self) -> bool {
        self.situation.karpenter.does(Behaviour::ShareFreedBeforeLaunch)
    }

    /// In most releases a pool that is over a limit launches nothing, although Karpenter's simulation may pass.
    fn want_of_room(
        &self,
        pool: usize,
        template: &Template,
        pod: &Pod,
        going: &Node,
    ) -> Option<Obstacle> {
        self.limits(pool, going).find_map(|(name, [limit, used, left])| {
            let least = self.least_size(template, name).max(pod.requests.get(name));
            let with_new = limit.saturating_sub(left).saturating_add(least);
            let needed = if self.frees_share_first() { with_new } else { with_new.max(used) };
            (needed > limit).then(|| Obstacle::Limit {
                resource: name.clone(),
                limit,
                used,
                needed,
            })
        })
    }

    /// Whether Karpenter's simulation may find room in a pool that then refuses the launch.
    pub(super) fn refuses_late(&self, pool: usize, going: &Node) -> bool {
        let Some(template) = &self.situation.cluster.pools()[pool].template else { return false };
        (!self.frees_share_first() || self.situation.karpenter.does(Behaviour::LimitsUseStatus))
            && self.limits(pool, going).any(|(_, [limit, used, _])| used > limit)
            && self
                .limits(pool, going)
                .all(|(name, [.., left])| left >= self.least_size(template, name))
    }

    /// The sets of requirements of which a new node must meet one. `terms` must all hold.
    fn needs(
        &self,
        pod: &'a Pod,
        terms: impl Iterator<Item = &'a NodeTerm>,
    ) -> Vec<Vec<&'a Requirement>> {
        let own = pod.placement.node_selector.0.iter().chain(terms.flat_map(|term| &term.labels.0));
        let mut sets = vec![Vec::from_iter(own)];
        for volume in self.situation.cluster.volumes().of(pod).flatten() {
            let alternatives = volume.alternatives();
            let joined = sets
                .iter()
                .flat_map(|set| alternatives.iter().map(|more| [&set[..], more].concat()));
            sets = joined.take(MOST_ALTERNATIVES).collect();
        }
        sets
    }

    fn obstacle_in(pool: &NodePool, pod: &Pod) -> Option<Obstacle> {
        let unusable = pool.unusable.clone().map(|state| Obstacle::Unusable { state });
        unusable.or_else(|| {
            let taint = pod.placement.untolerated(&pool.template.as_ref()?.taints)?;
            Some(Obstacle::Taint { taint: taint.to_string() })
        })
    }

    /// Whether some pool's terms let it launch a node that matches these terms too.
    pub(super) fn may_launch(
        &self,
        pod: &'a Pod,
        terms: impl Iterator<Item = &'a NodeTerm>,
    ) -> bool {
        let sets = self.needs(pod, terms);
        self.pools().filter(|(_, pool)| Self::obstacle_in(pool, pod).is_none()).any(|(_, pool)| {
            pool.template.as_ref().is_none_or(|template| {
                sets.iter().any(|needs| clash(self.situation, template, needs).is_none())
            })
        })
    }

    /// Whether the pool of a node can launch its like, in its zone.
    pub(super) fn can_launch_twin(&self, node: &Node) -> bool {
        let Some((place, pool)) = node.pool.zip(self.situation.cluster.pool_of(node)) else {
            return false;
        };
        let Some(template) = &pool.template else { return true };
        let is_offered = |key| {
            node.label(key).is_none_or(|own| template.on(key).all(|each| each.accepts(Some(own))))
        };
        let is_shifted = |zone| self.situation.zonal_shifts.contains_key(zone);
        pool.unusable.is_none()
            && !node.label(ZONE).is_some_and(is_shifted)
            && OFFERING.into_iter().all(is_offered)
            && template
                .requirements
                .iter()
                .all(|each| type_meets(&self.situation.karpenter, node, template, each))
            && self.limits(place, node).all(|(name, [.., left])| size(node, name) <= left)
    }

    /// Given [`Self::can_launch_twin`], whether a pod of the node would be let onto the twin.
    pub(super) fn suits_twin(&self, pod: &Pod, node: &Node) -> bool {
        let Some(template) =
            self.situation.cluster.pool_of(node).and_then(|pool| pool.template.as_ref())
        else {
            return true;
        };
        let holds = |need: &Requirement| {
            let value = node.label(&need.key).or(node.label(labels::normalized(&need.key)));
            let is_kept = self.situation.karpenter.is_well_known(labels::normalized(&need.key))
                || template.on(&need.key).next().is_some() == value.is_some();
            is_kept && need.accepts(value) && template.on(&need.key).all(|each| each.accepts(value))
        };
        let placement = &pod.placement;
        placement.tolerates_all(&template.taints)
            && placement.node_selector.0.iter().all(holds)
            && placement
                .node_affinity
                .as_ref()
                .is_none_or(|terms| terms.iter().any(|term| term.labels.0.iter().all(holds)))
            && self.situation.cluster.volumes().of(pod).flatten().all(|volume| {
                volume.alternatives().iter().any(|needs| needs.iter().copied().all(holds))
            })
    }

    /// For a pod of a node that would go, by its hard constraints on the node itself.
    pub(super) fn prospect(&self, pod: &'a Pod, going: &'a Node) -> Prospect<'a> {
        let sets = match &pod.placement.node_affinity {
            Some(terms) => {
                terms.iter().flat_map(|term| self.needs(pod, [term].into_iter())).collect()
            }
            None => self.needs(pod, [].into_iter()),
        };
        let mut pools: Vec<_> = self.pools().collect();
        pools.sort_by_key(|(place, _)| going.pool != Some(*place));
        let (mut doubt, mut obstacles) = (None, Vec::new());
        for (place, pool) in pools {
            let mut obstacle = Self::obstacle_in(pool, pod);
            let Some(template) = pool.template.as_ref().filter(|_| obstacle.is_none()) else {
                match obstacle {
                    Some(obstacle) => obstacles.push((place, obstacle)),
                    None => return Prospect::Certain(place, None),
                }
                continue;
            };
            let mut open = Vec::new();
            for needs in &sets {
                match clash(self.situation, template, needs) {
                    Some(clash) => obstacle = obstacle.or(Some(clash)),
                    None => open.push(needs),
                }
            }
            if !open.is_empty() {
                obstacle = self.want_of_room(place, template, pod, going);
            }
            if let Some(obstacle) = obstacle {
                obstacles.push((place, obstacle));
                continue;
            }
            for needs in open {
                match self.model((place, template), pod, needs, going) {
                    Ok(model) => return Prospect::Certain(place, Some(model)),
                    Err(found) => doubt = doubt.or(Some(found)),
                }
            }
        }
        doubt.map_or(Prospect::Impossible(obstacles), Prospect::Unsure)
    }

    /// A node of a type that the pool can launch for the pod.
    fn model(
        &self,
        (place, template): (usize, &Template),
        pod: &Pod,
        needs: &[&Requirement],
        going: &'a Node,
    ) -> Result<&'a Node, Doubt> {
        let all = || template.requirements.iter().chain(needs.iter().copied());
        let pool = || self.situation.cluster.pools()[place].name.clone();
        for (key, values) in OFFERING.into_iter().zip(&self.fleet().offered) {
            let is_allowed =
                |value: &&str| on_key(all(), key).all(|each| each.accepts(Some(value)));
            if !values.is_empty() && !values.iter().any(is_allowed) {
                return Err(Doubt::Offering {
                    pod: pod.full_name(),
                    pool: pool(),
                    label: key.into(),
                });
            }
        }
        let is_large_enough = |machine: &Node| {
            let mut needed = pod.requests.clone();
            going
                .pods()
                .iter()
                .filter(|each| each.is_daemon())
                .for_each(|each| needed.add(&each.requests));
            machine.index == going.index
                || machine.machines().next().is_some_and(|each| each.allocatable.covers(&needed))
        };
        let mut machines = std::iter::once(going).chain(self.fleet().types.iter().copied());
        let found = machines.find(|machine| {
            all().all(|each| type_meets(&self.situation.karpenter, machine, template, each))
                && is_large_enough(machine)
                && self.limits(place, going).all(|(name, [.., left])| size(machine, name) <= left)
        });
        found.ok_or_else(|| Doubt::InstanceType { pod: pod.full_name(), pool: pool() })
    }
}
