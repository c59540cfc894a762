//! What Karpenter must be shown, node by node and pool by pool, so that it does what the plan says.
//!
//! A plan judges the reasons that apply now. Karpenter does not wait to be told, so steering also
//! asks about those that may apply at any moment, or a little later.

mod consolidation;
mod hold_cause;
mod holds;
mod intent;
mod rollouts;
mod screening;

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashSet;

use super::pass::with_picker;
use super::picking::Detail;
use super::picking::Picker;
use super::plugin_calls::PluginCalls;
use super::{
    Mode, NodePlan, Plan, PlanError, Plugin, PluginOutcome, Verdict, checked_situation, in_mode,
    plan_following,
};
use crate::cluster::{Cluster, Memory, Node, NodePool, Pause, Reason, Text};
use crate::rules::{Blocker, Cause, NodePhase, PoolSet, Scope, Settings, Situation};
use crate::time::{Duration, Time};
pub(crate) use hold_cause::HoldCause;
use holds::NodeHolds;
pub(crate) use intent::{GateIntent, Intent};
pub(crate) use rollouts::{Progress, progress};
use screening::Pick;
pub(crate) use screening::{Baseline, Screened, Touched, Urgency, screen};

/// How far ahead a node that is held with no end counts as about to expire.
const EXPIRY_NOTICE: Duration = Duration::days(1);

#[derive(Debug, Clone)]
pub(crate) struct SteeringOptions {
    /// What closes within this time counts as closed.
    pub(crate) lead: Duration,
    /// How long Karpenter gets to take a node.
    pub(crate) turn: Duration,
    /// `None` gates no pool.
    pub(crate) gated: Option<PoolSet>,
    /// The pools whose gates are refused or keep being removed, so that holds have to do all.
    pub(crate) unsure_gates: Vec<Text>,
    /// When Karpenter waited for a NodeClaim's machine, in order and apart. No turn runs meanwhile.
    pub(crate) standstills: Vec<Range<Time>>,
}

impl SteeringOptions {
    pub(crate) fn end_of_turn(&self, since: Time) -> Time {
        let standstills = self.standstills.iter().filter(|standstill| standstill.end > since);
        standstills.fold(since + self.turn, |end, standstill| match standstill.start < end {
            true => end + (standstill.end - standstill.start.max(since)),
            false => end,
        })
    }
}

#[derive(Debug)]
pub(crate) struct Steering {
    /// For each node.
    pub(crate) intents: Vec<Intent>,
    /// For each pool, in the order of [`Reason::BUDGETED`].
    pub(crate) gates: Vec<[GateIntent; 3]>,
    /// The nodes that Karpenter will expire by force before they may go gracefully.
    pub(crate) expiring: Vec<Text>,
    /// The soonest time at which the clock alone may change any of this.
    pub(crate) changes_at: Option<Time>,
    /// The soonest end of a `consolidateAfter`, where that is as routine as the pod that began it.
    pub(crate) wait_ends_at: Option<Time>,
    pub(crate) baseline: Arc<Baseline>,
    pub(crate) plugins: Vec<PluginOutcome>,
    /// For each pool. Pools that share a budget have the same number.
    pub(crate) groups: Vec<usize>,
    /// What keeps Karpenter from all graceful disruption. The intents are those for when it is over.
    pub(crate) stall: Option<Blocker>,
    /// For each pool, whether it is of that Karpenter.
    pub(crate) is_stalled: Vec<bool>,
    pub(crate) memory: Memory,
    pub(crate) rollouts: Vec<Progress>,
    /// The one that the plan was made in.
    pub(crate) situation: Arc<Situation>,
}

/// Who has a say in one pool. Where nobody has, Karpenter is left to itself.
struct PoolControls<'a> {
    plugins: Vec<&'a Plugin>,
    settings: &'a Settings,
    pool: &'a NodePool,
    is_gated: bool,
    is_gate_unsure: bool,
    pause: Option<&'a Pause>,
    /// A person has asked for one of its nodes, which is to go before the others.
    has_request: bool,
}

impl PoolControls<'_> {
    fn budgets(&self) -> impl Iterator<Item = &crate::rules::ConfigBudget> {
        self.settings.budgets.iter().filter(|each| each.pools.contains(Some(self.pool.name())))
    }

    fn has_any(&self) -> bool {
        !self.plugins.is_empty() || self.budgets().next().is_some() || self.has_request
    }

    fn limits(&self, reason: &Reason) -> bool {
        self.budgets().any(|each| each.budget.binds(reason))
            || self.plugins.iter().any(|plugin| reason.is_bound_by(&plugin.registration.vetoes))
    }

    fn sets_order(&self) -> bool {
        self.has_request || self.plugins.iter().any(|plugin| plugin.registration.scores)
    }

    fn steers_drift(&self) -> bool {
        self.limits(&Reason::Drifted) || self.sets_order()
    }

    /// The scopes of the config's budgets that holds have to keep, since the gate does not.
    fn scopes_without_gate(&self) -> &'static [Scope] {
        if self.is_gated && !self.is_gate_unsure { &[Scope::Cluster] } else { &Scope::ALL }
    }
}

/// The picks are the plan's. Steering only adds what keeps Karpenter from all other nodes.
pub(crate) fn steer(
    cluster: &Cluster,
    settings: &Settings,
    plugins: &[Plugin],
    at: Time,
    options: &SteeringOptions,
) -> Result<(Plan, Steering), PlanError> {
    let situation = checked_situation(cluster, settings, plugins, at)?;
    let (plan, _) = plan_following(&situation, settings, plugins, Detail::Plan)?;
    let ahead = look_ahead(cluster, settings, plugins, at, options)?;
    let enforced = in_mode(plugins, Mode::Enforce);
    let requested: HashSet<_> = situation
        .staying()
        .filter(|node| node.is_requested())
        .filter_map(|node| node.pool)
        .collect();
    let pool_controls: Vec<_> = (cluster.pools().iter().enumerate())
        .map(|(place, pool)| PoolControls {
            pause: situation.pauses[place].as_deref(),
            has_request: requested.contains(&place),
            plugins: enforced
                .iter()
                .copied()
                .filter(|each| each.pools.contains(Some(pool.name())))
                .collect(),
            settings,
            pool,
            is_gate_unsure: options.unsure_gates.contains(&pool.name),
            is_gated: pool.has_room_for_gates
                && options.gated.as_ref().is_some_and(|gated| gated.contains(Some(pool.name()))),
        })
        .collect();

    let (mut steering, finished) = with_picker(&situation, settings, &enforced, |mut picker| {
        picker.find_candidates(&enforced)?;
        let node_holds = NodeHolds::ask(&mut picker, |_| true)?.and(&ahead.node_holds);
        let mut picks = Vec::new();
        for (node, planned) in cluster.nodes().iter().zip(&plan.nodes) {
            if let Some(reason) = picked_for(planned).filter(|reason| reason.is_steerable()) {
                picks.push(Pick::count(&mut picker, node, reason, true)?);
            }
        }
        let mut steerer = Steerer::new(&situation, &pool_controls, &node_holds, (&plan, &picker));
        steerer.limit_consolidation(&mut picker, &plan, options)?;
        let baseline = steerer.baseline(&picker.evaluation, picks);
        Ok(steerer.finish(baseline, sharing_budgets(cluster, settings, picker.plugin_calls)))
    })?;
    let outcomes = finished.into_outcomes();

    let blockers = (plan.nodes.iter().flat_map(|node| &node.blockers))
        .filter(|blocker| !matches!(blocker, Blocker::ConsolidateAfter { .. }))
        .filter_map(Blocker::until);
    let asked = outcomes.iter().chain(&plan.plugins).filter_map(|each| each.ask_again_at);
    let changes =
        (steering.changes_at.into_iter().chain(ahead.changes_at).chain(blockers).chain(asked))
            .chain(cluster.nodes().iter().filter_map(Node::expires_at))
            .chain(cluster.pools().iter().filter_map(|pool| pool.own_pause()?.until))
            .chain(edges_of_windows(cluster, settings, plan.at, options.lead));
    steering.changes_at = changes.filter(|time| *time > plan.at).min();
    steering.plugins = outcomes;
    steering.memory = super::remember(&situation, plugins, &plan.nodes, &plan.plugins);
    steering.rollouts = progress(&situation, settings, plugins)?;
    Ok((plan, steering))
}

/// Karpenter makes its own choice of `Underutilized` nodes, which is limited apart.
fn picked_for(plan: &NodePlan) -> Option<&Reason> {
    plan.reason
        .as_ref()
        .filter(|reason| plan.verdict == Verdict::Disrupt && **reason != Reason::Underutilized)
}

/// For each pool, a number that it has in common with those that it shares a budget with.
fn sharing_budgets(
    cluster: &Cluster,
    settings: &Settings,
    plugin_calls: &PluginCalls<'_>,
) -> Vec<usize> {
    let mut groups = Vec::from_iter(0..cluster.pools().len());
    let budgets = settings
        .budgets
        .iter()
        .filter(|each| each.scope == Scope::Cluster)
        .map(|budget| &budget.pools);
    for counted in budgets.chain(plugin_calls.counting_picks().map(|plugin| &plugin.pools)) {
        let pools = cluster.pools().iter().zip(&groups);
        let sharing = pools.filter(|(pool, _)| counted.contains(Some(pool.name())));
        let joined: Vec<_> = sharing.map(|(_, group)| *group).collect();
        groups
            .iter_mut()
            .filter(|group| joined.contains(group))
            .for_each(|group| *group = joined[0]);
    }
    groups
}

/// What the plugins will say once the lead has passed.
struct Ahead {
    node_holds: NodeHolds,
    changes_at: Option<Time>,
}

fn look_ahead(
    cluster: &Cluster,
    settings: &Settings,
    plugins: &[Plugin],
    at: Time,
    options: &SteeringOptions,
) -> Result<Ahead, PlanError> {
    let enforced = in_mode(plugins, Mode::Enforce);
    let later =
        checked_situation(cluster, settings, plugins, super::check_time(at)? + options.lead)?;
    let (node_holds, finished) = with_picker(&later, settings, &enforced, |mut picker| {
        picker.find_candidates(&enforced)?;
        NodeHolds::ask(&mut picker, |_| true)
    })?;
    let asked = finished.outcomes.iter().filter_map(|each| each.ask_again_at).min();
    Ok(Ahead { node_holds, changes_at: asked.map(|time| time - options.lead) })
}

/// Within the next minutes, each as it is and as seen ahead of time.
fn edges_of_windows(
    cluster: &Cluster,
    settings: &Settings,
    now: Time,
    lead: Duration,
) -> Vec<Time> {
    let span = now..now + lead + Duration::minutes(2);
    let of_pools = cluster.pools().iter().flat_map(|pool| pool.budgets.iter().flatten());
    let budgets = of_pools.chain(settings.budgets.iter().map(|each| &each.budget));
    let openings = budgets
        .filter_map(|budget| budget.window.as_ref())
        .flat_map(move |window| window.openings(&span));
    openings.flat_map(move |open| [open.start, open.end, open.start - lead]).collect()
}

/// Turns picks and standings into intents.
struct Steerer<'a> {
    situation: &'a Arc<Situation>,
    pool_controls: &'a [PoolControls<'a>],
    node_holds: &'a NodeHolds,
    intents: Vec<Intent>,
    gates: Vec<[GateIntent; 3]>,
    /// For each pool, whether a node is open to go as drift.
    drifts_now: Vec<bool>,
    /// The nodes that are open for consolidation with no place under a limit, since something blocks them.
    uncounted: HashSet<usize>,
}

fn slot(reason: &Reason) -> usize {
    Reason::BUDGETED.iter().position(|each| each == reason).unwrap_or_default()
}

impl<'a> Steerer<'a> {
    fn new(
        situation: &'a Arc<Situation>,
        pool_controls: &'a [PoolControls<'a>],
        node_holds: &'a NodeHolds,
        (plan, picker): (&Plan, &Picker<'_, '_>),
    ) -> Self {
        let mut steerer = Self {
            situation,
            pool_controls,
            node_holds,
            intents: Vec::new(),
            drifts_now: vec![false; pool_controls.len()],
            uncounted: HashSet::default(),
            gates: vec![[GateIntent::Absent; 3]; pool_controls.len()],
        };
        let nodes = situation.cluster.nodes();
        let offers: Vec<_> =
            nodes.iter().map(|node| steerer.offer(node, &plan.nodes[node.index])).collect();
        for (node, offer) in nodes.iter().zip(&offers) {
            if let Some(pool) = node.pool {
                steerer.drifts_now[pool] |= match offer {
                    Some(Intent::Offered { reason, .. }) => *reason != Reason::Empty,
                    other => *other == Some(Intent::LeftToDrift),
                };
            }
        }
        for (pool, controls) in
            pool_controls.iter().enumerate().filter(|(_, controls)| controls.is_gated)
        {
            for reason in [Reason::Empty, Reason::Underutilized] {
                steerer.gates[pool][slot(&reason)] =
                    node_holds.of_whole_pool(situation, pool, &reason);
            }
            if controls.steers_drift() {
                steerer.gates[pool][slot(&Reason::Drifted)] =
                    GateIntent::ForOffers { consumers: picker.ledger.consumers_in(pool) };
            }
        }
        for (gates, controls) in steerer.gates.iter_mut().zip(pool_controls) {
            if controls.pause.is_some() && controls.pool.has_room_for_gates {
                *gates = [GateIntent::At(0); 3];
            }
        }
        steerer.intents = (nodes.iter().zip(offers))
            .map(|(node, offer)| {
                offer.unwrap_or_else(|| steerer.restraint(node, &plan.nodes[node.index], picker))
            })
            .collect();
        steerer
    }

    /// The intent of a node that is going, is picked, or is none of our business.
    fn offer(&self, node: &Node, plan: &NodePlan) -> Option<Intent> {
        let picked_for = picked_for(plan);
        let is_forced = picked_for.is_some_and(|reason| !reason.is_steerable());
        if is_forced || matches!(self.situation.phase(node), NodePhase::Leaving(_)) {
            return Some(Intent::Going);
        }
        if node.object.is_some()
            && node.pool.is_some_and(|pool| self.pool_controls[pool].pause.is_some())
        {
            return None;
        }
        if node.is_ignored() && picked_for == Some(&Reason::Drifted) {
            return Some(Intent::LeftToDrift);
        }
        if node.is_ignored()
            || node.object.is_none()
            || node.pool.is_none_or(|pool| !self.pool_controls[pool].has_any())
        {
            return Some(Intent::Free);
        }
        // A mark that no plugin stands behind any more is to be undone.
        let (reason, cause) =
            picked_for.zip(plan.cause.as_ref()).filter(|(_, cause)| **cause != Cause::Marked)?;
        let is_open = self.node_holds.hold_cause(node, reason).is_none()
            && !self.node_holds.has_failed_for(node, reason);
        is_open.then(|| Intent::Offered { reason: reason.clone(), why: cause.to_string() })
    }

    /// The intent of a node that is not picked.
    fn restraint(&self, node: &Node, plan: &NodePlan, picker: &Picker<'_, '_>) -> Intent {
        let Some(pool) = node.pool else { return Intent::Free };
        let controls = &self.pool_controls[pool];
        if let Some(pause) = controls.pause.filter(|_| node.is_ignored()) {
            return Intent::Held(HoldCause::of_pause(pause));
        }
        let is_queued = |reason: &Reason| {
            let is_ordered = match reason {
                Reason::Empty => {
                    controls.sets_order()
                        && plan.blockers.iter().any(|each| matches!(each, Blocker::Budget { .. }))
                }
                _ => controls.sets_order(),
            };
            picker.evaluation.reasons(node).contains(reason)
                && (controls.limits(reason) || is_ordered)
        };
        let queued = |reason: &Reason| {
            let blocker = plan
                .blockers
                .iter()
                .find_map(HoldCause::of)
                .filter(|_| plan.reason.as_ref() == Some(reason));
            blocker.unwrap_or(HoldCause {
                by: "queue".into(),
                why: format!("it is not picked for {reason}"),
                until: None,
            })
        };
        let mut intent =
            if self.node_holds.has_failed(node) { Intent::Unchanged } else { Intent::Free };
        for reason in &Reason::BUDGETED {
            let hold_cause = self.node_holds.hold_cause(node, reason).cloned();
            let Some(hold_cause) = hold_cause.or_else(|| is_queued(reason).then(|| queued(reason)))
            else {
                continue;
            };
            if !self.is_shut(pool, reason) {
                return Intent::Held(hold_cause);
            }
            intent = Intent::BehindGate(hold_cause);
        }
        // A pause holds every node. One that would be held without it keeps that cause, and so
        // stays held after a resume with no controller.
        match (controls.pause, intent) {
            (Some(_), Intent::BehindGate(hold_cause)) => Intent::Held(hold_cause),
            (Some(_), Intent::Unchanged) if node.hold().is_some() => Intent::Unchanged,
            (Some(pause), _) => Intent::Held(HoldCause::of_pause(pause)),
            (None, Intent::Unchanged)
                if node.hold().is_some_and(|hold| hold.subject == HoldCause::PAUSE) =>
            {
                Intent::Free
            }
            (None, intent) => intent,
        }
    }

    /// Whether a gate does what a hold would.
    fn is_shut(&self, pool: usize, reason: &Reason) -> bool {
        match self.gates[pool][slot(reason)] {
            _ if self.pool_controls[pool].is_gate_unsure => false,
            GateIntent::ForOffers { .. } => !self.drifts_now[pool],
            gate => gate == GateIntent::At(0),
        }
    }

    fn finish(self, baseline: Baseline, groups: Vec<usize>) -> Steering {
        let now = self.situation.now;
        let expires_first = |node: &&Node| {
            let causes = self.node_holds.on_replacement(node);
            let opens =
                causes.map(|hold_cause| hold_cause.until.unwrap_or(now + EXPIRY_NOTICE)).max();
            node.expires_at()
                .zip(opens)
                .is_some_and(|(expiry, opens)| now < expiry && expiry < opens)
        };
        let waits = |is_uncounted: bool| {
            let nodes = self.situation.staying();
            let nodes = nodes.filter(|node| self.uncounted.contains(&node.index) == is_uncounted);
            let ends = nodes.filter_map(|node| self.situation.waiting_time(node)?.until());
            ends.filter(|time| *time > now).min()
        };
        Steering {
            expiring: self
                .situation
                .staying()
                .filter(expires_first)
                .map(|node| node.name.clone())
                .collect(),
            changes_at: self.node_holds.ends().filter(|time| *time > now).chain(waits(true)).min(),
            wait_ends_at: waits(false),
            baseline: baseline.into(),
            intents: self.intents,
            gates: self.gates,
            plugins: Vec::new(),
            memory: Memory::default(),
            rollouts: Vec::new(),
            situation: self.situation.clone(),
            groups,
            stall: self.situation.stall().cloned(),
            is_stalled: self
                .situation
                .cluster
                .pools()
                .iter()
                .map(|pool| self.situation.stall_of(pool.provider()).is_some())
                .collect(),
        }
    }
}
