//! What the planner records of one node while it makes a plan.

use std::sync::Arc;

use super::{Hook, NodePlan, Note, Plan, PlanError, PoolPlan};
use crate::cluster::{Cluster, Complaint, Node, Reason};
use crate::rules::{Absence, Blocker, BudgetUse, Cause};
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
    /// Every reason, in picking order. Empty for a node that is leaving or unmanaged.
    pub steps: Vec<Step>,
    /// Each answer of an enforced plugin on the node, in the order in which it was asked.
    pub answers: Vec<PluginAnswer>,
    /// Karpenter's `DisruptionBlocked` Events on the node and its pool, the newest first.
    pub(crate) complaints: Vec<Complaint>,
    /// Its pool without the config's budgets, which have no part in those Events.
    pub(crate) karpenters_view: Option<PoolPlan>,
}

/// What became of one reason.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Step {
    /// The reason.
    pub reason: Reason,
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
    Misfit(Note),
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
    /// Its weighted score.
    pub score: i64,
    /// Forceful reasons have no queue.
    pub place: Option<Place>,
    /// Every budget that binds the reason, as it stood at this turn.
    pub budgets: Vec<BudgetUse>,
    /// What held it. Empty if it was picked.
    pub blockers: Vec<Blocker>,
}

/// A place in a reason's queue.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Place {
    /// Counted from 1.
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

/// What a hook said.
#[derive(Debug, Clone)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's doc covers its fields")]
pub enum Said {
    /// These reasons, each with its message.
    #[non_exhaustive]
    Proposes { reasons: Vec<(Reason, String)> },
    /// This score, which is multiplied by this weight.
    #[non_exhaustive]
    Scores { score: i32, weight: i32 },
    /// It has nothing against it.
    Allows,
    /// It holds the node, with this message, and perhaps until this time.
    #[non_exhaustive]
    Denies { message: String, until: Option<Time> },
    /// It failed, with this message.
    #[non_exhaustive]
    Failed { message: String },
}

/// A record that is kept for one node and ignores the others.
#[derive(Debug, Default)]
pub(super) struct Trace {
    node: Option<usize>,
    pub(super) steps: Vec<Step>,
    pub(super) answers: Vec<PluginAnswer>,
}

impl Trace {
    pub(super) fn of(node: Option<&Node>) -> Self {
        Self { node: node.map(|node| node.index), ..Self::default() }
    }

    pub(super) fn restart(&mut self) {
        *self = Self { node: self.node, ..Self::default() };
    }

    fn follows(&self, node: &Node) -> bool {
        self.node == Some(node.index)
    }

    pub(super) fn step(&mut self, node: &Node, reason: &Reason, finding: impl FnOnce() -> Finding) {
        if self.follows(node) {
            self.steps.push(Step { reason: reason.clone(), finding: finding() });
        }
    }

    pub(super) fn answer(&mut self, node: &Node, answer: impl FnOnce() -> PluginAnswer) {
        if self.follows(node) {
            self.answers.push(answer());
        }
    }

    /// Puts the steps in order. One that was never taken came after the node's pick.
    pub(super) fn finish(&mut self, reasons: impl Iterator<Item = Reason>) {
        if self.steps.is_empty() {
            return;
        }
        let step_for = |reason: Reason| match self.steps.iter().find(|step| step.reason == reason) {
            Some(step) => step.clone(),
            None => Step { reason, finding: Finding::NotReached },
        };
        self.steps = reasons.map(step_for).collect();
    }
}

/// By the name of its Node or of its NodeClaim, with or without `node/` or `nodeclaim/` in front.
pub(super) fn find<'a>(cluster: &'a Cluster, given: &str) -> Result<&'a Node, PlanError> {
    let name = given.rsplit('/').next().unwrap_or(given);
    let nodes = || cluster.nodes().iter();
    let found = nodes()
        .find(|node| node.name() == name)
        .or_else(|| nodes().find(|node| node.claim_name() == Some(name)));
    found.ok_or_else(|| {
        let names = || nodes().flat_map(|node| [Some(node.name()), node.claim_name()]).flatten();
        let longer =
            names().find(|each| each.strip_prefix(name).is_some_and(|rest| rest.starts_with('.')));
        let nearest = longer.map_or_else(|| Suggestion::near(name, names()).or(""), String::from);
        PlanError::NoSuchNode {
            name: name.into(),
            nearest: (!nearest.is_empty()).then_some(nearest),
        }
    })
}

impl Explanation {
    /// The soonest time at which the clock alone changes something in it, and the reason affected.
    pub fn next_change(&self) -> Option<(Time, Option<&Reason>)> {
        let of_steps = self.steps.iter().flat_map(|step| {
            let times: Vec<Time> = match &step.finding {
                Finding::Absent(absence) => absence.ends().into_iter().collect(),
                Finding::Applies(turn) => {
                    let windows = turn.budgets.iter().filter_map(|budget| budget.changes_at);
                    turn.blockers.iter().filter_map(Blocker::until).chain(windows).collect()
                }
                Finding::Misfit(_) | Finding::NotReached => Vec::new(),
            };
            times.into_iter().map(|time| (time, Some(&step.reason)))
        });
        let of_plugins = self
            .answers
            .iter()
            .filter_map(|answer| Some((answer.ask_again_at?, answer.reason.as_ref())));
        of_steps.chain(of_plugins).min_by_key(|(time, _)| *time)
    }
}
