//! The command that replaces one node, for drift, a plugin's reason or repair.
//!
//! Karpenter simulates the node's removal before it starts, and passes over a node whose pods
//! cannot be scheduled. Invariant: a node is blocked only where Karpenter is sure to fail too.
//! Where the snapshot leaves that open, the node is picked with a [`Doubt`].

use std::cell::OnceCell;
use std::sync::Arc;

use super::scheduling::{DisplacedPod, movable_pods};
use super::startup::REGISTRATION_TIMEOUT;
use super::static_pools::NodeCounts;
use super::{
    Blocker, Command, Doubt, Goal, Launch, Obstacle, PodError, Results, Scheduler, Situation,
};
use crate::cluster::{Constraint, Node, NodeIndex, NodePool, PerPool, Pod, PoolIndex, Reason};
use crate::karpenter::{Behaviour, FeatureGate};

/// What Karpenter would do to replace a node.
pub(crate) struct Replacement<'a> {
    pub(crate) command: Arc<Command>,
    /// The node's static pool is full, so the node is deleted before it is replaced.
    pub(crate) terminates_first: bool,
    /// The simulation behind the command. It is `None` where Karpenter simulates nothing.
    results: Option<Results<'a>>,
}

impl Replacement<'_> {
    pub(crate) fn of_empty(situation: &Situation, node: &Node, doubt: Option<Doubt>) -> Self {
        let command = Command::deleting(Reason::Empty, &[node], situation.price(node));
        Self::unsimulated(Command { doubt, ..command })
    }

    fn unsimulated(command: Command) -> Self {
        Self { command: command.into(), terminates_first: false, results: None }
    }
}

/// Makes the replacements of one plan, and knows what the earlier ones have used up.
pub(crate) struct Replacer<'a> {
    situation: &'a Situation,
    node_counts: PerPool<NodeCounts>,
    /// What fails Karpenter's simulation whichever node it is for.
    common_blocker: Option<Blocker>,
    /// What may fail it, where that is not certain.
    common_doubt: Option<Doubt>,
    /// The nodes that should have initialized long ago.
    overdue: OnceCell<Vec<&'a Node>>,
    /// Karpenter keeps retrying this node, whose launch its pool's limits refuse.
    retried: Option<&'a Node>,
    /// The indexes of the nodes that Karpenter would keep retrying too, if it got to them.
    refused: foldhash::HashSet<NodeIndex>,
}

impl<'a> Replacer<'a> {
    pub(crate) fn new(scheduler: &mut Scheduler<'a>) -> Self {
        let mut replacer = Self {
            situation: scheduler.situation,
            node_counts: NodeCounts::of_pools(scheduler.situation),
            common_blocker: None,
            common_doubt: None,
            overdue: OnceCell::new(),
            retried: None,
            refused: Default::default(),
        };
        replacer.check_leaving_nodes(scheduler);
        replacer
    }

    /// Looks for a pod of a leaving node that cannot be scheduled. Karpenter simulates those pods
    /// along with each candidate's, so one of them can block every node.
    fn check_leaving_nodes(&mut self, scheduler: &mut Scheduler<'a>) {
        let situation = self.situation;
        let is_refilled = |node: &Node| {
            let pool = node.pool.zip(situation.cluster.pool_of(node));
            pool.is_some_and(|(pool_index, pool)| self.node_counts[pool_index].is_short(pool))
        };
        let mut needs_check = situation.cluster.per_node(false);
        for node in
            situation.cluster.nodes().iter().filter(|node| node.is_leaving() && !is_refilled(node))
        {
            if let Some(pod) = self.ignored_pod(node) {
                let (pod, leaving) = (pod.full_name(), Some(node.name.clone()));
                self.common_blocker = Some(Blocker::IgnoredResourceClaim { pod, leaving });
                return;
            }
            let is_static = situation.cluster.pool_of(node).is_some_and(NodePool::is_static);
            needs_check[node.index] = is_static || !scheduler.may_be_like_for_like(node);
        }
        for DisplacedPod { pod, node } in scheduler.unscheduled.clone() {
            let Some(node) = node.filter(|node| needs_check[node.index]) else { continue };
            let Some(obstacles) = scheduler.obstacles_alone(pod, node) else { continue };
            // The node's replacement is there already, and will most likely take the pod.
            let start = node.leaving_since();
            if situation.staying().any(|other| other.is_launched_for_any(start.as_slice())) {
                needs_check[node.index] = false;
                continue;
            }
            let is_limited =
                obstacles.iter().any(|(_, obstacle)| matches!(obstacle, Obstacle::Limit { .. }));
            if !is_limited && !scheduler.may_fit_elsewhere(pod, node) {
                self.common_blocker = Some(self.no_replacement(pod, obstacles, Some(node)));
                self.common_doubt = None;
                return;
            }
            let doubt = || Doubt::Stranded { pod: pod.full_name(), node: node.name.clone() };
            self.common_doubt.get_or_insert_with(doubt);
        }
    }

    /// Finds a pod that Karpenter's scheduler refuses for its resource claim, whatever capacity
    /// there is.
    fn ignored_pod(&self, node: &'a Node) -> Option<&'a Pod> {
        let karpenter = &self.situation.karpenter;
        if !node.load.may_be_unchecked || !karpenter.ignores_dra_requests() {
            return None;
        }
        let counts_unused = karpenter.does(Behaviour::UnusedClaimsAreDraRequests);
        movable_pods(self.situation, node).find(|pod| {
            pod.placement.uses_resource_claim
                || counts_unused && pod.placement.unchecked == Some(Constraint::ResourceClaim)
        })
    }

    /// Makes the blocker for a pod that no node takes. A pool's limit is named before any other
    /// obstacle, since raising it would do.
    fn no_replacement(
        &self,
        pod: &Pod,
        obstacles: Vec<(PoolIndex, Obstacle)>,
        leaving: Option<&Node>,
    ) -> Blocker {
        let pools = self.situation.cluster.pools();
        let mut obstacles: Vec<_> = obstacles
            .into_iter()
            .map(|(pool, obstacle)| (pools[pool].name.clone(), obstacle))
            .collect();
        match obstacles.iter().position(|(_, obstacle)| matches!(obstacle, Obstacle::Limit { .. }))
        {
            Some(limit_index) => {
                let (pool, obstacle) = obstacles.swap_remove(limit_index);
                Blocker::PoolLimit { pool, obstacle }
            }
            None => Blocker::NoReplacement {
                pod: pod.full_name(),
                obstacles,
                leaving: leaving.map(|node| node.name.clone()),
            },
        }
    }

    /// Tells what fails Karpenter's simulation for a node, whatever the node's own pods and reason
    /// are.
    pub(crate) fn blocker_of_all(&self, node: &Node) -> Option<Blocker> {
        let pool = self.situation.cluster.pool_of(node)?;
        let mut launching =
            self.situation.cluster.pools().iter().filter(|other| !other.is_static());
        if let Some(state) = pool.unusable.clone()
            && (pool.is_static() || launching.all(|other| other.unusable.is_some()))
        {
            return Some(Blocker::PoolNotReady {
                pool: pool.name.clone(),
                obstacle: Obstacle::Unusable { state },
            });
        }
        if pool.is_static() { None } else { self.common_blocker.clone() }
    }

    /// Returns the doubt that Karpenter may never get past an earlier node, whose launch it keeps
    /// retrying.
    pub(crate) fn doubt_of_retries(&self) -> Option<Doubt> {
        Some(Doubt::RetriedOverLimit { node: self.retried?.name.clone() })
    }

    /// Returns the doubt that there is about every simulation.
    pub(crate) fn doubt_of_all(&self) -> Option<Doubt> {
        self.doubt_of_retries().or_else(|| self.common_doubt.clone())
    }

    /// Records that Karpenter would take this node next, and that its launch would fail.
    pub(crate) fn note_refused_launch(&mut self, node: &'a Node) {
        self.retried.get_or_insert(node);
    }

    /// Records that nothing else holds a simulated node, so that Karpenter gets as far as its
    /// launch.
    pub(crate) fn note_turn(&mut self, node: &'a Node) {
        if self.refused.contains(&node.index) {
            self.note_refused_launch(node);
        }
    }

    /// Finds only the blocker that [`Self::replacement`] would, mostly with no simulation. It is
    /// for a node that something else holds already.
    pub(crate) fn blocker(
        &mut self,
        scheduler: &mut Scheduler<'a>,
        node: &'a Node,
        reason: &Reason,
    ) -> Option<Blocker> {
        let is_static = self.situation.cluster.pool_of(node)?.is_static();
        if !is_static && self.ignored_pod(node).is_none() && scheduler.may_be_like_for_like(node) {
            if self.is_rebooted(node, reason) {
                return None;
            }
            return self.blocker_of_all(node);
        }
        self.replacement(scheduler, node, reason).err()
    }

    fn is_rebooted(&self, node: &Node, reason: &Reason) -> bool {
        *reason == Reason::Unhealthy && self.situation.is_rebooted_first(node)
    }

    /// Works out the command that replaces a node, or what blocks it. Nothing is committed.
    pub(crate) fn replacement(
        &mut self,
        scheduler: &mut Scheduler<'a>,
        node: &'a Node,
        reason: &Reason,
    ) -> Result<Replacement<'a>, Blocker> {
        let mut command = Command::deleting(reason.clone(), &[node], self.situation.price(node));
        let Some((pool_index, pool)) = node.pool.zip(self.situation.cluster.pool_of(node)) else {
            return Ok(Replacement::unsimulated(command));
        };
        if self.is_rebooted(node, reason) {
            command.doubt = self.doubt_of_retries();
            return Ok(Replacement::unsimulated(command));
        }
        let of_all = self.blocker_of_all(node);
        if let Some(blocker @ Blocker::PoolNotReady { .. }) = of_all {
            return Err(blocker);
        }
        if pool.is_static() {
            let terminates_first = self.terminates_first(pool_index, pool, reason)?;
            command.launches.push(Launch::in_pool(pool.name.clone()));
            return Ok(Replacement { terminates_first, ..Replacement::unsimulated(command) });
        }
        let (results, mut command) = self.simulate(scheduler, node, reason)?;
        // The node's own blocker tells more than the common one, so the simulation comes first.
        if let Some(blocker) = of_all {
            return Err(blocker);
        }
        command.doubt = command.doubt.or_else(|| self.doubt_of_all());
        Ok(Replacement { results: Some(results), ..Replacement::unsimulated(command) })
    }

    /// Whether a static pool deletes a node before it replaces it. The error is that the pool can
    /// do neither.
    fn terminates_first(
        &self,
        pool_index: PoolIndex,
        pool: &NodePool,
        reason: &Reason,
    ) -> Result<bool, Blocker> {
        let gate = match reason {
            Reason::Unhealthy => FeatureGate::TerminateFirstRepair,
            _ => FeatureGate::TerminateFirstDrift,
        };
        let karpenter = &self.situation.karpenter;
        match self.node_counts[pool_index].launch_blocker(pool) {
            Some(Blocker::PoolLimit { obstacle: Obstacle::Limit { .. }, .. })
                if karpenter.does(Behaviour::TerminateFirst) && karpenter.is_on(gate) =>
            {
                Ok(true)
            }
            Some(blocker) => Err(blocker),
            None => Ok(false),
        }
    }

    /// Schedules a node's pods elsewhere, and checks each new node as Karpenter does when it
    /// launches one.
    fn simulate(
        &mut self,
        scheduler: &mut Scheduler<'a>,
        node: &'a Node,
        reason: &Reason,
    ) -> Result<(Results<'a>, Command), Blocker> {
        if let Some(pod) = self.ignored_pod(node) {
            return Err(Blocker::IgnoredResourceClaim { pod: pod.full_name(), leaving: None });
        }
        let results = scheduler.schedule(&[node], Goal::Replace, 0);
        let mut doubt = self.check_pod_errors(scheduler, &results, node)?;
        doubt = scheduler.doubt_on_constraints(&results).or(doubt);
        let mut launches = Vec::new();
        for options in scheduler.options(&results) {
            let karpenter = &self.situation.karpenter;
            if let Some(obstacle) = scheduler.exceeded_limit(&results, options.pool) {
                let is_freed_first = karpenter.does(Behaviour::ShareFreedBeforeLaunch);
                if !is_freed_first || karpenter.does(Behaviour::LimitsUseStatus) {
                    self.refused.insert(node.index);
                    doubt = Some(Doubt::RetriedOverLimit { node: node.name.clone() });
                }
                if !is_freed_first {
                    let pool = self.situation.cluster.pools()[options.pool].name.clone();
                    return Err(Blocker::PoolLimit { pool, obstacle });
                }
            }
            if let Err(obstacle) = scheduler.types_for_min_values(&results, &options) {
                let pool = self.situation.cluster.pools()[options.pool].name.clone();
                let pod = results
                    .first_pod_on(options.claim_index)
                    .map(Pod::full_name)
                    .unwrap_or_default();
                return Err(Blocker::NoReplacement {
                    pod,
                    obstacles: vec![(pool, obstacle)],
                    leaving: None,
                });
            }
            if !self.situation.has_prices()
                && scheduler.may_choose_exceeded_pool(&results, options.claim_index)
            {
                self.refused.insert(node.index);
                doubt = Some(Doubt::RetriedOverLimit { node: node.name.clone() });
            }
            let launch = scheduler.launch(&results, &options);
            doubt = doubt.or_else(|| scheduler.doubt_on_launch(&results, &options, &launch));
            launches.push(launch);
        }
        let doubt = doubt.or_else(|| {
            let takes_a_pod = |starting: &&&Node| {
                scheduler.would_take_one(starting, movable_pods(self.situation, node))
            };
            Some(Doubt::Uninitialized {
                node: self.overdue().iter().find(takes_a_pod)?.name.clone(),
            })
        });
        let may_be_like_for_like = scheduler.may_be_like_for_like(node);
        let command = scheduler.command(reason.clone(), &results, launches);
        Ok((results, Command { doubt, may_be_like_for_like, ..command }))
    }

    /// Judges the pods that were not scheduled. One blocks its node only where Karpenter is sure to
    /// fail as well, and otherwise raises a doubt.
    fn check_pod_errors(
        &self,
        scheduler: &mut Scheduler<'a>,
        results: &Results<'a>,
        node: &'a Node,
    ) -> Result<Option<Doubt>, Blocker> {
        let mut doubt = None;
        for error in &results.pod_errors {
            let (pod, found) = match error {
                PodError::Stranded(pod, found) => (*pod, &found[..]),
                other => {
                    doubt = doubt.or(Some(Doubt::Neighbours { pod: other.pod().full_name() }));
                    continue;
                }
            };
            // A pod that was only to move here gets its new node in the command for its own node.
            if pod.node_name.as_ref() != Some(&node.name) {
                continue;
            }
            let is_for_topology = found.iter().any(|(_, obstacle)| *obstacle == Obstacle::Topology);
            if (self.situation.has_prices() || !is_for_topology)
                && scheduler.is_surely_stranded(pod, results)
            {
                return Err(self.no_replacement(
                    pod,
                    scheduler.all_obstacles(pod, found, node),
                    None,
                ));
            }
            let pod = pod.full_name();
            doubt = doubt.or(Some(if is_for_topology {
                Doubt::Neighbours { pod }
            } else {
                Doubt::Fit { pod }
            }));
        }
        Ok(doubt)
    }

    /// Returns the nodes that should have initialized long ago.
    fn overdue(&self) -> &[&'a Node] {
        let is_late = |node: &&Node| {
            let is_old = |created| self.situation.now - created > REGISTRATION_TIMEOUT;
            !node.is_initialized() && node.created_at().is_some_and(is_old)
        };
        self.overdue.get_or_init(|| self.situation.staying().filter(is_late).collect())
    }

    /// Makes a replacement count for all later ones.
    pub(crate) fn commit(
        &mut self,
        scheduler: &mut Scheduler<'a>,
        node: &'a Node,
        replacement: &Replacement<'a>,
    ) {
        if let Some(pool) = node.pool
            && !replacement.terminates_first
        {
            self.node_counts[pool].all += 1;
        }
        match &replacement.results {
            Some(results) => drop(scheduler.commit(results, &replacement.command.launches)),
            None => scheduler.remove(node),
        }
    }
}
