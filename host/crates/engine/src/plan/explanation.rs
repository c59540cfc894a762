//! What the planner records of one node while it makes a plan.

use std::sync::Arc;

use super::{Hook, NodePlan, Note, Plan, PlanError, PoolPlan, Said, Verdict};
use crate::cluster::{Class, Cluster, Kind, Node, NodeIndex, Reason};
use crate::rules::{
    Absence, Blocker, BudgetUse, Cause, Command, Situation, Startup, Wait, of_gone,
};
use crate::spelling::Suggestion;
use crate::time::Time;

/// Why one node goes or stays, rule by rule. It serializes as the JSON of `mortise explain`.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Explanation {
    /// The whole plan, of which this is the account for one node.
    pub plan: Plan,
    /// The node's part of it.
    pub node: NodePlan,
    /// Every reason, in picking order. Empty for a node that is leaving, gone or unmanaged.
    pub steps: Vec<Step>,
    /// Each answer of an enforced plugin on the node, in the order in which it was asked.
    pub answers: Vec<PluginAnswer>,
    pub(crate) situation: Arc<Situation>,
    /// The node's index in the cluster. `None` if the node is gone.
    pub(super) node_index: Option<NodeIndex>,
    /// The node's pool as Karpenter's Events describe it, which is without the config's budgets.
    pub(crate) karpenters_view: Option<PoolPlan>,
}

/// What became of one reason.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Step {
    /// The reason.
    pub reason: Reason,
    /// The reason's class under this Karpenter.
    pub class: Class,
    /// What the planner found.
    pub finding: Finding,
}

/// What the planner found for a reason.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Finding {
    /// The reason does not apply.
    Absent(Absence),
    /// `Underutilized` does not apply, since the pods were not shown to fit.
    DoesNotFit(Note),
    /// The node had been picked for an earlier reason.
    NotReached,
    /// The reason applies.
    Applies(Turn),
}

/// A candidate's turn.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Turn {
    /// Why the reason applies.
    pub cause: Cause,
    /// What Karpenter would do, where that was worked out.
    pub command: Option<Arc<Command>>,
    /// The candidate's weighted score.
    pub score: i64,
    /// The candidate's position in its queue. `None` for a forceful reason, which has no queue.
    pub position: Option<QueuePosition>,
    /// Every budget that binds the reason, as it stood at this turn.
    pub budgets: Vec<BudgetUse>,
    /// What held the candidate. The list is empty if it was picked.
    pub blockers: Vec<Blocker>,
}

/// A position in a reason's queue.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct QueuePosition {
    /// The position, counted from 1.
    pub number: usize,
    /// The queue's length.
    pub of: usize,
}

/// One answer of one plugin.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct PluginAnswer {
    /// The plugin's name in the config.
    pub plugin: Arc<str>,
    /// The hook that was asked.
    pub hook: Hook,
    /// The reason that it was asked about.
    pub reason: Option<Reason>,
    /// What it said.
    pub said: Said,
    /// When it says that its answer may change.
    pub ask_again_at: Option<Time>,
}

/// A record that is kept for one node and ignores the others.
#[derive(Debug, Default)]
pub(super) struct Trace {
    node: Option<NodeIndex>,
    findings: Vec<(Reason, Finding)>,
    pub(super) steps: Vec<Step>,
    pub(super) answers: Vec<PluginAnswer>,
}

impl Trace {
    pub(super) fn of(node: Option<&Node>) -> Self {
        Self { node: node.map(|node| node.index), ..Self::default() }
    }

    pub(super) fn follows(&self, node: &Node) -> bool {
        self.node == Some(node.index)
    }

    pub(super) fn step(&mut self, node: &Node, reason: &Reason, finding: impl FnOnce() -> Finding) {
        if self.follows(node) {
            self.findings.push((reason.clone(), finding()));
        }
    }

    /// Puts the steps in picking order. A reason with no finding came after the node's pick, and is
    /// `NotReached`.
    pub(super) fn finish(&mut self, situation: &Situation, graceful: impl FnOnce() -> Vec<Reason>) {
        // A veto is asked again about a node that a merge could not take. Its last answer counts.
        for answer in std::mem::take(&mut self.answers) {
            let question =
                |answer: &PluginAnswer| (answer.plugin.clone(), answer.hook, answer.reason.clone());
            self.answers.retain(|earlier| question(earlier) != question(&answer));
            self.answers.push(answer);
        }
        let Some(node) = self.node else { return };
        if self.findings.is_empty() {
            return;
        }
        let forceful = situation.forceful_reasons(&situation.cluster.nodes()[node]).cloned();
        let step_for = |reason: Reason| {
            let found = self.findings.iter().rfind(|(tried, _)| *tried == reason);
            let finding = found.map_or(Finding::NotReached, |(_, finding)| finding.clone());
            Step { class: situation.class(&reason), reason, finding }
        };
        self.steps = forceful.chain(graceful()).map(step_for).collect();
    }
}

/// Finds a node by the name of its Node or of its NodeClaim, with or without `node/` or
/// `nodeclaim/` in front.
#[doc(hidden)]
pub fn find<'a>(cluster: &'a Cluster, given: &str) -> Result<&'a Node, PlanError> {
    let name = without_kind(given);
    let nodes = || cluster.nodes().iter();
    let found = nodes()
        .find(|node| node.name() == name)
        .or_else(|| nodes().find(|node| node.claim_name() == Some(name)));
    // A NodeClaim that has lost its Node still has that Node's name.
    let was_named_so = |node: &&Node| {
        node.object.is_none()
            && node.claim.as_ref().is_some_and(|claim| claim.node_name.as_deref() == Some(name))
    };
    let found = found.or_else(|| nodes().find(was_named_so));
    found.ok_or_else(|| {
        let names = || nodes().flat_map(|node| [Some(node.name()), node.claim_name()]).flatten();
        // People often leave out the domain, as in `ip-10-0-1-14` for `ip-10-0-1-14.ec2.internal`.
        let with_domain =
            names().find(|full| full.strip_prefix(name).is_some_and(|rest| rest.starts_with('.')));
        let nearest = match with_domain {
            Some(full) => Some(full.into()),
            None if let Some(pod) = cluster.all_pods().find(|pod| pod.name() == name) => {
                Some(pod.full_name())
            }
            None => Suggestion::near(name, names()).into_word(),
        };
        PlanError::NoSuchNode { name: name.into(), nearest }
    })
}

fn without_kind(given: &str) -> &str {
    given.rsplit('/').next().unwrap_or(given)
}

/// Returns the plan of a node that no longer exists, if Events or the history still know its name.
pub(super) fn gone(situation: &Situation, given: &str) -> Option<NodePlan> {
    let name = without_kind(given);
    let disruption = of_gone(&situation.cluster, name);
    let has_events = || {
        situation.cluster.reports_on(name).iter().any(|event| event.about.kind != Kind::NodePool)
    };
    if disruption.is_none() && !has_events() {
        return None;
    }
    let reason = disruption.as_ref().and_then(|known| known.reason.clone());
    Some(NodePlan {
        pool: disruption.as_ref().and_then(|known| known.pool_name.clone()),
        class: reason.as_ref().map(|reason| situation.class(reason)),
        reason,
        cause: Some(Cause::Gone { since: disruption.as_ref().map(|known| known.started_at) }),
        ..NodePlan::bare(name.into(), Verdict::Gone)
    })
}

impl Explanation {
    pub(crate) fn subject(&self) -> Option<&Node> {
        Some(&self.situation.cluster.nodes()[self.node_index?])
    }

    /// What the node waits for, if it is leaving.
    pub fn waits_for(&self) -> Option<Wait> {
        let node = self.subject().filter(|node| node.is_leaving())?;
        self.situation.wait(node, &self.situation.drain_for(node, self.node.reason.as_ref()))
    }

    /// The soonest time at which the clock alone changes something in it, and the reason affected.
    pub fn next_change(&self) -> Option<(Time, Option<&Reason>)> {
        // A NodeClaim that has no Node times out long before anything else.
        let has_node = self.subject().is_some_and(|node| node.object.is_some());
        let steps = if has_node { &self.steps[..] } else { &[] };
        let of_steps = steps.iter().flat_map(|step| {
            let times: Vec<Time> = match &step.finding {
                Finding::Absent(absence) => absence.ends().into_iter().collect(),
                Finding::Applies(turn) => {
                    let windows = turn.budgets.iter().filter_map(|budget| budget.changes_at);
                    turn.blockers
                        .iter()
                        .filter_map(|blocker| match blocker {
                            Blocker::UnlaunchedClaim { times_out, .. } => Some(*times_out),
                            other => other.until(),
                        })
                        .chain(windows)
                        .collect()
                }
                Finding::DoesNotFit(_) | Finding::NotReached => Vec::new(),
            };
            times.into_iter().map(|time| (time, Some(&step.reason)))
        });
        let of_plugins = self
            .answers
            .iter()
            .filter_map(|answer| Some((answer.ask_again_at?, answer.reason.as_ref())));
        let timeout = self.startup_timeout().map(|time| (time, None));
        of_steps.chain(of_plugins).chain(timeout).min_by_key(|(time, _)| *time)
    }

    /// When Karpenter gives up on a NodeClaim that has no Node yet, if that is still to come.
    pub(crate) fn startup_timeout(&self) -> Option<Time> {
        match self.situation.startup(self.subject().filter(|node| !node.is_leaving())?)? {
            Startup::Unlaunched { times_out, .. } | Startup::Unregistered { times_out } => {
                times_out.filter(|time| *time > self.plan.at)
            }
            _ => None,
        }
    }
}
