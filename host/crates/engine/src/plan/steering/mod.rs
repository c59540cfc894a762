//! What Karpenter must be shown, node by node, so that it does what the plan says.
//!
//! The gate keeps Karpenter from every node that has no permit, and steering says which nodes get
//! one. A refusal ends Karpenter's round in all pools, so a node that it would pick and that gets no
//! permit is held.

mod ahead;
mod breaches;
mod consolidation;
mod controls;
mod guard;
mod hold_cause;
mod holds;
mod intent;
mod rollouts;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

pub(crate) use breaches::breaches;
pub(crate) use controls::bound_by;
use controls::{PoolControls, sharing_budgets};
pub use hold_cause::HoldCause;
use holds::{NodeHolds, Questions};
pub use intent::{Intent, NodeTurn};
pub use rollouts::{Progress, progress};

use super::pass::with_picker;
use super::picking::{Detail, Picker};
use super::{
    Mode, NodePlan, Plan, PlanError, Plugin, PluginOutcome, Verdict, in_mode, plan_following,
};
use crate::cluster::annotations::HeldBy;
use crate::cluster::{Cluster, Memory, Node, NodeIndex, PerNode, PerPool, PoolIndex, Reason, Text};
use crate::rules::{Blocker, Command, NodePhase, Premises, Preparation, Settings, Situation};
use crate::time::{Duration, Time};

/// How far ahead a node that is held with no end counts as about to expire.
const EXPIRY_NOTICE: Duration = Duration::days(1);

const BEING_PREPARED: &str = "it is being prepared, and mortise/preparing has the step";

#[derive(Debug, Clone, Default)]
#[doc(hidden)]
pub struct SteeringOptions {
    /// How long a permit lasts. What closes within this time counts as closed.
    pub lead: Duration,
    /// How long Karpenter gets to take a node.
    pub turn: Duration,
    /// The spans in which Karpenter could take no node. They are in order and do not overlap, and
    /// they do not count towards a turn.
    pub standstills: Vec<Range<Time>>,
    /// The nodes that Karpenter has asked for of late, by their names.
    pub asks: BTreeMap<Text, Ask>,
    /// Karpenter has been refused so often that it waits long between its rounds.
    pub is_backing_off: bool,
    /// Someone will read the plan, so it needs its notes and drains.
    pub shows_plan: bool,
}

/// Karpenter has tainted a node.
#[derive(Debug, Clone, Copy, PartialEq)]
#[doc(hidden)]
pub struct Ask {
    pub at: Time,
    /// The taint stayed with nothing after it, so this was no start that merely took a moment.
    pub has_lasted: bool,
}

impl Ask {
    /// Karpenter retries within milliseconds at first, and then ever more slowly.
    pub const LASTS_AFTER: Duration = Duration::seconds(5);
}

impl SteeringOptions {
    /// Returns when a turn ends that began at `since`. Each standstill within it makes it longer.
    pub fn end_of_turn(&self, since: Time) -> Time {
        let mut end = since + self.turn;
        for standstill in &self.standstills {
            if standstill.end > since && standstill.start < end {
                end += standstill.end - standstill.start.max(since);
            }
        }
        end
    }
}

#[derive(Debug)]
#[doc(hidden)]
pub struct Steering {
    /// The intent for each node, by its index.
    pub intents: PerNode<Intent>,
    /// The preparations to begin, to go on with or, if they have failed, to give up. Any other is undone.
    pub preparations: BTreeMap<NodeIndex, Preparation>,
    /// The pods that Karpenter may not evict yet, as `namespace/name`, the most urgent first.
    pub guarded_pods: Vec<String>,
    /// Karpenter's name as a user.
    pub karpenter_user: Text,
    /// The nodes that Karpenter will expire by force before they may go gracefully.
    pub expiring: Vec<Text>,
    /// The soonest time at which the clock alone may change any of this.
    pub changes_at: Option<Time>,

    /// How the plugins fared in the passes after the plan's own.
    pub plugins: Vec<PluginOutcome>,
    /// The group of each pool, by its index. Pools that share a budget are in one group.
    pub groups: PerPool<PoolIndex>,
    pub memory: Memory,
    pub rollouts: Vec<Progress>,
    /// The situation that the plan was made in. If Karpenter is stalled in it, the intents are those
    /// for when that is over.
    pub situation: Arc<Situation>,
}

/// Returns the situation as the controller plans in it.
fn controllers_situation(
    cluster: &Cluster,
    settings: &Settings,
    plugins: &[Plugin],
    at: Time,
) -> Result<Arc<Situation>, PlanError> {
    super::situation_given(Premises::OF_CONTROLLER, cluster, settings, plugins, at)
}

/// Makes a plan, and the intents that get Karpenter to follow it.
///
/// The picks are the plan's. Steering adds the nodes that Karpenter may consolidate, and the holds.
/// All the nodes that have a turn could go at once without passing a veto or a budget of the
/// config, since Karpenter chooses freely among them.
pub(crate) fn steer(
    cluster: &Cluster,
    settings: &Settings,
    plugins: &[Plugin],
    at: Time,
    options: &SteeringOptions,
) -> Result<(Plan, Steering), PlanError> {
    let situation = controllers_situation(cluster, settings, plugins, at)?;
    let detail = if options.shows_plan { Detail::Plan } else { Detail::Verdicts };
    let (plan, _) = plan_following(&situation, settings, plugins, detail)?;
    let controls = PoolControls::of(&situation, settings, plugins);
    let questions = Questions::of(&situation, &plan, &controls, options);
    let ahead =
        ahead::look_ahead(cluster, settings, plugins, &plan, &questions.ahead, options.lead)?;
    let enforced = in_mode(plugins, Mode::Enforce);

    let (mut steering, finished) = with_picker(&situation, settings, &enforced, |mut picker| {
        picker.find_candidates(&enforced)?;
        picker.show_commands(commands_of(cluster, &plan));
        let node_holds = NodeHolds::of(&mut picker, &plan, &questions)?.and(&ahead.node_holds);
        for (node, planned) in cluster.nodes().iter().zip(&plan.nodes) {
            let reason = match planned.verdict {
                Verdict::Preparing => planned.reason.as_ref(),
                _ => picked_for(planned).filter(|reason| reason.is_steerable()),
            };
            if let Some(reason) = reason {
                picker.count_as_picked(node, reason);
            }
        }
        let mut steerer = Steerer {
            situation: &situation,
            settings,
            options,
            controls: &controls,
            plan: &plan,
            node_holds,
            picker,
            intents: PerNode::new(),
            preparations: BTreeMap::new(),
        };
        steerer.intents = cluster.nodes().iter().map(|node| steerer.intent(node)).collect();
        steerer.follow_planned_preparations();
        steerer.steer_consolidation()?;
        steerer.hold_what_is_still_asked_for();
        Ok(steerer.finish())
    })?;
    steering.plugins = finished.into_outcomes();
    steering.guarded_pods = guard::guarded_pods(cluster, &enforced, &plan);

    let blockers = plan.nodes.iter().flat_map(|node| &node.blockers).filter_map(Blocker::until);
    // This also covers a veto against a reason that is not the node's first.
    let of_nodes = plan.nodes.iter().filter_map(|node| node.next_change).chain(blockers);
    let asked =
        steering.plugins.iter().chain(&plan.plugins).filter_map(|outcome| outcome.ask_again_at);
    let changes =
        (steering.changes_at.into_iter().chain(ahead.changes_at).chain(of_nodes).chain(asked))
            .chain(cluster.nodes().iter().filter_map(Node::expires_at))
            .chain(cluster.nodes().iter().filter_map(|node| Some(node.exception(plan.at)?.until)))
            .chain(steering.preparations.values().filter_map(|preparation| preparation.changes_at))
            .chain(cluster.pause_records().into_values().filter_map(|record| record.pause.until))
            .chain(ahead::edges_of_windows(cluster, settings, plan.at, options.lead));
    steering.changes_at = changes.filter(|time| *time > plan.at).min();
    steering.plugins.extend(ahead.plugins);
    let counting =
        plan.plugins.iter().chain(&steering.plugins).filter(|outcome| outcome.counts_picks);
    let counting = BTreeSet::from_iter(counting.map(|outcome| &outcome.name));
    let rate_limits = enforced.iter().copied().filter(|plugin| counting.contains(&plugin.name));
    steering.groups = sharing_budgets(cluster, settings, rate_limits);
    let holder_of = |node: &Node| match &steering.intents[node.index] {
        Intent::Held(HoldCause { by: HeldBy::Plugin(name), .. }) => Some(name.clone()),
        _ => None,
    };
    steering.memory = super::remember(&situation, plugins, &plan.nodes, &plan.plugins, holder_of);
    steering.rollouts = progress(&situation, settings, plugins)?;
    Ok((plan, steering))
}

/// Returns what Karpenter does or would do for each node, as far as the plan has worked that out.
fn commands_of<'a>(
    cluster: &'a Cluster,
    plan: &'a Plan,
) -> impl Iterator<Item = (&'a Node, &'a Arc<Command>)> {
    let nodes = cluster.nodes().iter().zip(&plan.nodes);
    nodes.filter_map(|(node, planned)| Some((node, planned.command.as_ref()?)))
}

/// Returns the reason that a node is picked for, unless that is `Underutilized`. Karpenter makes
/// its own choice of those nodes, which `consolidation` steers.
fn picked_for(plan: &NodePlan) -> Option<&Reason> {
    plan.picked_for().filter(|reason| **reason != Reason::Underutilized)
}

/// Turns a plan into intents.
struct Steerer<'a, 's, 'p> {
    situation: &'a Arc<Situation>,
    settings: &'a Settings,
    options: &'a SteeringOptions,
    /// The controls of each pool, by its index.
    controls: &'a PerPool<PoolControls>,
    plan: &'a Plan,
    node_holds: NodeHolds,
    /// The picker has counted the plan's picks, and every node that has a turn.
    picker: Picker<'s, 'p>,
    intents: PerNode<Intent>,
    preparations: BTreeMap<NodeIndex, Preparation>,
}

impl Steerer<'_, '_, '_> {
    /// Returns a node's intent for every reason but `Underutilized`.
    fn intent(&self, node: &Node) -> Intent {
        let planned = &self.plan.nodes[node.index];
        let picked_for = picked_for(planned);
        let is_forced = picked_for.is_some_and(|reason| !reason.is_steerable());
        if is_forced || matches!(self.situation.phase(node), NodePhase::Leaving(_)) {
            return Intent::Going;
        }
        let Some(controls) = self.controls_of(node) else { return Intent::Free };
        if planned.verdict == Verdict::Preparing {
            return Intent::Held(HoldCause::queue(BEING_PREPARED));
        }
        if let Some((reason, cause)) = picked_for.zip(planned.cause.as_ref()) {
            if !(reason.is_plugins() || controls.binds(reason) || controls.sets_order_of(node)) {
                return Intent::Free;
            }
            if self.node_holds.hold_cause(node, reason).is_none() {
                let why = format!("it is picked for {reason}: {cause}");
                return Intent::HasTurn(self.turn(node, reason, why));
            }
        }

        match controls.reason_to_hold(self.situation, node, planned) {
            Some(reason) => Intent::Held(self.hold_cause(node, reason)),
            None => Intent::Free,
        }
    }

    /// Takes over the plan's preparations. A consolidation that is only to be cordoned waits for its turn,
    /// since Karpenter may never ask for that node.
    fn follow_planned_preparations(&mut self) {
        for (node, planned) in self.situation.cluster.nodes().iter().zip(&self.plan.nodes) {
            let Some(preparation) = planned.preparation.as_deref() else { continue };
            let has_begun = node.has_preparation_note();
            let is_closing = self.node_holds.hold_cause(node, &preparation.reason).is_some();
            let is_followed = match &self.intents[node.index] {
                Intent::Going => true,
                _ if has_begun => planned.verdict.is_picked() || preparation.failure().is_some(),
                Intent::HasTurn(_) => !preparation.is_done(),
                _ => planned.verdict == Verdict::Preparing && !is_closing,
            };
            if is_followed {
                self.preparations.insert(node.index, preparation.clone());
            }
        }
    }

    /// Returns the controls of a node's pool, or `None` for a node that Karpenter cannot pick.
    fn controls_of(&self, node: &Node) -> Option<&PoolControls> {
        node.object.as_ref().and(Some(&self.controls[node.pool?]))
    }

    fn hold_cause(&self, node: &Node, reason: &Reason) -> HoldCause {
        let planned = &self.plan.nodes[node.index];
        if let Some(cause) = self.node_holds.hold_cause(node, reason) {
            return cause.clone();
        }
        match planned.blockers.first() {
            Some(blocker) if planned.reason.as_ref() == Some(reason) => HoldCause::of(blocker),
            _ => HoldCause::queue(format!("it is not picked for {reason}")),
        }
    }

    /// Returns a turn that lasts for the lead, or until a veto or a budget may change if that is sooner.
    fn turn(&self, node: &Node, reason: &Reason, why: String) -> NodeTurn {
        let (now, lead, planned) = (self.plan.at, self.options.lead, &self.plan.nodes[node.index]);
        let ends = [
            planned.allowed_until,
            self.picker.plugin_calls.allowed_until(node),
            node.exception(now).map(|exception| exception.until),
            ahead::next_budget(self.settings, node, reason, now, lead),
        ];
        NodeTurn {
            reason: reason.clone(),
            why,
            is_picked: planned.verdict == Verdict::Disrupt,
            until: ends.into_iter().flatten().fold(now + lead, Time::min),
        }
    }

    /// Holds each node that Karpenter keeps asking for and that gets no permit. Karpenter may see a
    /// reason that the plan does not, and would ask for that node for ever.
    fn hold_what_is_still_asked_for(&mut self) {
        for (name, ask) in self.options.asks.iter().filter(|(_, ask)| ask.has_lasted) {
            let Some(node) = self.situation.cluster.node(name) else { continue };
            let Some(controls) = self.controls_of(node) else { continue };
            let is_unanswered = match &self.intents[node.index] {
                Intent::Free if !self.picker.evaluation.is_picked(node) => {
                    node.is_refused || self.plan.at < ask.at + self.options.turn
                }
                Intent::Free | Intent::Going => node.is_refused,
                // A turn for a reason that nothing binds comes with no permit.
                Intent::HasTurn(NodeTurn { reason, .. }) => {
                    node.is_refused && !controls.binds(reason) && !reason.is_plugins()
                }
                Intent::Held(_) => false,
            };
            if is_unanswered && controls.binds_any() && node.mark().is_none() {
                let why = "Karpenter has asked for it, for a reason that the plan does not see";
                self.intents[node.index] = Intent::Held(HoldCause::queue(why));
            }
        }
    }

    fn finish(self) -> Steering {
        let (situation, now) = (self.situation, self.situation.now);
        let expires_first = |node: &&Node| {
            let causes = self.node_holds.on_replacement(node);
            let opens = causes.map(|cause| cause.until.unwrap_or(now + EXPIRY_NOTICE)).max();
            node.expires_at()
                .zip(opens)
                .is_some_and(|(expiry, opens)| now < expiry && expiry < opens)
        };
        let expiring = situation.staying().filter(expires_first).map(|node| node.name.clone());
        let waits = situation.staying().filter_map(|node| situation.waiting_time(node)?.until());

        Steering {
            expiring: expiring.collect(),
            changes_at: self.node_holds.ends().chain(waits).filter(|time| *time > now).min(),
            groups: PerPool::new(),
            intents: self.intents,
            preparations: self.preparations,
            guarded_pods: Vec::new(),
            karpenter_user: self.settings.karpenter.user(situation.cluster.evidence()),
            plugins: Vec::new(),
            memory: Memory::default(),
            rollouts: Vec::new(),
            situation: situation.clone(),
        }
    }
}
