//! Signs that the input is partial, or that a budget does not do what it seems to.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Plugin;
use crate::cluster::PolicyKind;
use crate::cluster::{Budget, Cluster, Node, NodePool, Pause, PoolIndex};
use crate::karpenter::labels::{INSTANCE_TYPE, NODE_POOL};
use crate::karpenter::{NEWEST, Version};
use crate::rules::{Settings, Situation};

/// Why a plan may not be the whole truth. It displays as a sentence for people.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's doc covers its fields")]
pub enum Warning {
    /// The budget at this index cannot be read, so the pool allows nothing.
    #[non_exhaustive]
    FaultyBudget { pool: Arc<str>, index: usize, cause: String },
    /// The budget at this index, of a pool, a policy or else the config, has a schedule that never
    /// fires, which makes it active at all times.
    #[non_exhaustive]
    NeverFires { pool: Option<Arc<str>>, policy: Option<Arc<str>>, index: usize, schedule: String },
    /// The budget at this index, of a policy or else of the config, has `reasons: []`, or a duration of 0.
    #[non_exhaustive]
    IdleBudget { policy: Option<Arc<str>>, index: usize },
    /// The cluster has these policies, and the config lacks them.
    #[non_exhaustive]
    PoliciesLeftOut { policies: Vec<String> },
    /// These teams' policies do nothing, since the config has no `teams`.
    #[non_exhaustive]
    TeamsOff { policies: Vec<Arc<str>> },
    /// A field was probably meant for the pool's `spec.disruption`, and is not read as written.
    #[non_exhaustive]
    MisspeltField { pool: Arc<str>, field: String, cause: String },
    /// The pool has budgets that an earlier mortise added, which are left out.
    #[non_exhaustive]
    Gated { pool: Arc<str> },
    /// A person has paused these pools.
    #[non_exhaustive]
    Paused { pools: Vec<Arc<str>>, pause: Arc<Pause> },
    /// The cluster shows a controller, and the plan was made with no config.
    NoConfig,
    /// No controller is enforcing, and this many holds and gated pools are left. They count.
    #[non_exhaustive]
    NoController { holds: usize, gates: usize },
    /// The controller runs this plugin, which cannot be run here for this cause.
    #[non_exhaustive]
    UnknownPlugin { plugin: Arc<str>, cause: String },
    /// The pool has a budget reason or a policy that is newer than mortise, in these words.
    #[non_exhaustive]
    UnknownValue { pool: Arc<str>, value: Arc<str> },
    /// This Karpenter is newer than the newest whose rules are known, and gets those.
    #[non_exhaustive]
    NewerKarpenter { version: Version, newest: Version },
    /// Pods of two versions run, and the answer is for the one that is taken to lead.
    #[non_exhaustive]
    TwoKarpenters { leading: Version, other: Version },
    /// The version that was named is not the one that Karpenter's Pod runs.
    #[non_exhaustive]
    OtherKarpenter { named: Version, running: Version },
    /// One of [`Cluster::omissions`].
    #[non_exhaustive]
    Omission { cause: String },
    /// The catalog lacks these instance types, or their nodes' zones or capacity types.
    #[non_exhaustive]
    Unpriced { nodes: usize, instance_types: Vec<Arc<str>> },
    /// A list in the input says that more of it follows.
    PagedList,
    /// The config names a pool that is not among these.
    #[non_exhaustive]
    UnknownPool { pool: Arc<str>, known: Vec<Arc<str>> },
    /// There are NodeClaims and no NodePool.
    NoNodePools,
    /// This many Nodes have a NodePool's label and no NodeClaim.
    #[non_exhaustive]
    MissingNodeClaims { nodes: usize },
    /// This many NodeClaims are registered, and their Nodes are missing.
    #[non_exhaustive]
    MissingNodes { claims: usize },
    /// This many unfinished pods run on nodes that are missing.
    #[non_exhaustive]
    StrayPods { pods: usize },
    /// There are Nodes and no Pod.
    NoPods,
    /// All pods are in this namespace.
    #[non_exhaustive]
    OneNamespace { namespace: Arc<str> },
    /// There are Nodes and no PDB.
    NoPdbs,
}

impl Warning {
    #[doc(hidden)]
    pub fn teams_off(settings: &Settings) -> Option<Self> {
        let policies = settings.idle_policies.clone();
        if policies.is_empty() { None } else { Some(Self::TeamsOff { policies }) }
    }

    /// Whether the warning is about the budgets or Karpenter's version. The others are about dumps,
    /// or about the controller itself.
    #[doc(hidden)]
    pub fn is_about_rules(&self) -> bool {
        matches!(
            self,
            Self::FaultyBudget { .. }
                | Self::NeverFires { .. }
                | Self::IdleBudget { .. }
                | Self::UnknownPool { .. }
                | Self::UnknownValue { .. }
                | Self::NewerKarpenter { .. }
                | Self::TwoKarpenters { .. }
                | Self::OtherKarpenter { .. }
        )
    }
}

pub(crate) fn warnings(
    situation: &Situation,
    settings: &Settings,
    plugins: &[Plugin],
) -> Vec<Warning> {
    let mut warnings = on_budgets(situation, settings, plugins);
    warnings.extend(signs_of_a_partial_dump(&situation.cluster));
    warnings.extend(on_prices(situation));
    warnings
}

fn on_prices(situation: &Situation) -> Option<Warning> {
    let mut unpriced = situation.unpriced();
    // A NodeClaim has no type until it is launched.
    unpriced.retain(|node| node.is_managed() && node.object.is_some());
    if unpriced.is_empty() {
        return None;
    }
    let types = unpriced.iter().filter_map(|node| node.labels.text(INSTANCE_TYPE).cloned());
    let instance_types = Vec::from_iter(BTreeSet::from_iter(types));
    Some(Warning::Unpriced { nodes: unpriced.len(), instance_types })
}

pub(crate) fn on_version(situation: &Situation, settings: &Settings) -> Vec<Warning> {
    let Situation { cluster, karpenter, .. } = situation;
    let (version, mut warnings) = (karpenter.version, Vec::new());
    if karpenter.is_past_newest() {
        warnings.push(Warning::NewerKarpenter { version, newest: NEWEST });
    }
    if let Some(running) = karpenter.contradicted_by_pod() {
        warnings.push(Warning::OtherKarpenter { named: version, running });
    }
    for other in karpenter.others(&settings.karpenter, cluster.evidence()) {
        warnings.push(Warning::TwoKarpenters { leading: version, other: other.version });
    }
    warnings
}

pub(super) fn on_budgets(
    situation: &Situation,
    settings: &Settings,
    plugins: &[Plugin],
) -> Vec<Warning> {
    let (cluster, mut warnings) = (&situation.cluster, on_version(situation, settings));
    warnings.extend(on_controller(situation, settings, plugins));
    warnings.extend(on_policies(situation, settings, plugins));
    for (pool, pause) in cluster.pools().iter().zip(&situation.pauses) {
        warnings.extend(pool.spelling.misspelt().map(|flaw| Warning::MisspeltField {
            pool: pool.name.clone(),
            field: flaw.path.clone(),
            cause: flaw.cause.clone(),
        }));
        let is_left_out =
            !pool.entries.is_empty() && pause.is_none() && !situation.premises.lacks_controller;
        if is_left_out {
            warnings.push(Warning::Gated { pool: pool.name.clone() });
        }
        let unknown = pool.unknown_values.iter().cloned();
        warnings
            .extend(unknown.map(|value| Warning::UnknownValue { pool: pool.name.clone(), value }));
        match pool.faulty_budget(&situation.karpenter) {
            None => {
                for (index, budget) in pool.budgets.iter().flatten().enumerate() {
                    warnings.extend(never_firing(budget).map(|schedule| Warning::NeverFires {
                        pool: Some(pool.name.clone()),
                        policy: None,
                        index,
                        schedule,
                    }));
                }
            }
            Some(fault) => warnings.push(Warning::FaultyBudget {
                pool: pool.name.clone(),
                index: fault.index,
                cause: fault.cause,
            }),
        }
    }

    let is_idle = |budget: &Budget| {
        budget.reasons.as_ref().is_some_and(Vec::is_empty)
            || budget.window.as_ref().is_some_and(|window| window.duration.is_zero())
    };
    for entry in &settings.budgets {
        let (policy, index) = (entry.policy.clone(), entry.index);
        if let Some(schedule) = never_firing(&entry.budget) {
            warnings.push(Warning::NeverFires {
                pool: None,
                policy: policy.clone(),
                index,
                schedule,
            });
        }
        if is_idle(&entry.budget) {
            warnings.push(Warning::IdleBudget { policy, index });
        }
    }

    let known: Vec<_> = cluster.pools().iter().map(|pool| pool.name.clone()).collect();
    let sets = plugins
        .iter()
        .map(|plugin| &plugin.pools)
        .chain(settings.budgets.iter().map(|entry| &entry.pools));
    let unknown: BTreeSet<_> =
        sets.flat_map(|set| set.names()).filter(|name| !known.contains(name)).collect();
    warnings.extend(
        unknown
            .into_iter()
            .map(|pool| Warning::UnknownPool { pool: pool.clone(), known: known.clone() }),
    );
    warnings
}

/// Returns one warning for each pause, which names all the pools that it covers.
fn on_pauses(situation: &Situation) -> Vec<Warning> {
    let (cluster, mut warnings) = (&situation.cluster, Vec::new());
    for (pool, pauses) in cluster.pools().iter().zip(cluster.pauses(situation.now)) {
        for pause in pauses {
            let same = warnings.iter_mut().find_map(|warning| match warning {
                Warning::Paused { pools, pause: known }
                    if (&known.request, known.until) == (&pause.request, pause.until) =>
                {
                    Some(pools)
                }
                _ => None,
            });
            match same {
                Some(pools) => pools.push(pool.name.clone()),
                None => warnings
                    .push(Warning::Paused { pools: vec![pool.name.clone()], pause: pause.into() }),
            }
        }
    }
    warnings
}

fn on_controller(situation: &Situation, settings: &Settings, plugins: &[Plugin]) -> Vec<Warning> {
    let (cluster, mut warnings) = (&situation.cluster, on_pauses(situation));
    let has_config = situation.premises.has_config || !plugins.is_empty();
    if !has_config && cluster.shows_controller() {
        warnings.push(Warning::NoConfig);
    }
    if situation.premises.lacks_controller {
        let is_paused =
            |pool: Option<PoolIndex>| pool.is_some_and(|pool| situation.pauses[pool].is_some());
        let holds = situation
            .staying()
            .filter(|node| node.why_held().is_some() && !is_paused(node.pool))
            .count();
        let pools = cluster.indexed_pools();
        let gated = Vec::from_iter(cluster.gated_pools());
        let is_gated = |pool: &NodePool| !pool.entries.is_empty() || gated.contains(&&pool.name);
        let gates = pools
            .filter(|(pool_index, pool)| is_gated(pool) && !is_paused(Some(*pool_index)))
            .count();
        if holds + gates > 0 {
            warnings.push(Warning::NoController { holds, gates });
        }
    }
    warnings.extend(settings.unknown_plugins.iter().map(|plugin| Warning::UnknownPlugin {
        plugin: plugin.name.clone(),
        cause: plugin.cause.clone(),
    }));
    warnings
}

/// Returns a budget's schedule if that never fires.
fn never_firing(budget: &Budget) -> Option<String> {
    let schedule = &budget.window.as_ref()?.schedule;
    if schedule.never_fires() { Some(schedule.text().into()) } else { None }
}

fn on_policies(situation: &Situation, settings: &Settings, plugins: &[Plugin]) -> Vec<Warning> {
    let mut warnings = Vec::new();
    let known = plugins.iter().map(|plugin| &*plugin.name);
    let known = BTreeSet::from_iter(
        known.chain(settings.unknown_plugins.iter().map(|plugin| &*plugin.name)),
    );
    let may_have_teams = settings.has_teams || !situation.premises.has_config;
    let mut policies = Vec::new();
    for policy in situation.cluster.policies() {
        let name = policy.plugin_name();
        if (policy.kind == PolicyKind::Cluster || may_have_teams) && !known.contains(&*name) {
            policies.push(name);
        }
    }
    if !policies.is_empty() {
        warnings.push(Warning::PoliciesLeftOut { policies });
    }
    warnings.extend(Warning::teams_off(settings));
    warnings
}

pub(super) fn signs_of_a_partial_dump(cluster: &Cluster) -> Vec<Warning> {
    let omissions = cluster.omissions().iter();
    let mut warnings =
        Vec::from_iter(omissions.map(|cause| Warning::Omission { cause: cause.clone() }));
    // A live cluster is listed whole, so what it lacks is really not there.
    if cluster.is_live() {
        return warnings;
    }
    let counts = cluster.counts();
    let count = |test: fn(&&Node) -> bool| {
        cluster.nodes().iter().filter(|node| !node.is_leaving()).filter(test).count()
    };
    let nodes = count(|node| !node.is_managed() && node.label(NODE_POOL).is_some());
    let claims =
        count(|node| node.object.is_none() && node.true_claim_condition("Registered").is_some());
    let pods = cluster.stray_pods();

    let bound = cluster.nodes().iter().flat_map(Node::pods);
    let mut namespaces = bound.chain(cluster.unbound_pods()).map(|pod| &pod.namespace);
    let only_namespace = namespaces.next().filter(|first| namespaces.all(|other| other == *first));
    if cluster.is_paged() {
        warnings.push(Warning::PagedList);
    }
    if counts.node_claims > 0 && counts.node_pools == 0 {
        warnings.push(Warning::NoNodePools);
    }
    if nodes > 0 {
        warnings.push(Warning::MissingNodeClaims { nodes });
    }
    if claims > 0 {
        warnings.push(Warning::MissingNodes { claims });
    }
    if pods > 0 {
        warnings.push(Warning::StrayPods { pods });
    }
    if counts.nodes > 0 && counts.pods == 0 {
        warnings.push(Warning::NoPods);
    }
    if let Some(namespace) = only_namespace {
        warnings.push(Warning::OneNamespace { namespace: namespace.clone() });
    }
    if counts.nodes > 0 && counts.pdbs == 0 {
        warnings.push(Warning::NoPdbs);
    }
    warnings
}
