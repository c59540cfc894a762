//! What a plan says.

use std::sync::Arc;

use super::{Hook, Mode, Usage, Warning};
use crate::cluster::{
    CatalogInfo, Class, Constraint, Counts, NodeIndex, PoolIndex, Reason, indexed_by,
};
use crate::karpenter::Karpenter;
use crate::rules::{
    Allowance, Blocker, Cause, Command, Consumption, Doubt, Drain, KeptOut, Preparation,
    Unconsolidatable, Wait,
};
use crate::time::{Duration, Time};

/// What may be disrupted at one time, for which reason, and what holds the rest.
///
/// It serializes as the JSON of `mortise plan -o json`.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Plan {
    /// The time that it is for, to the second.
    pub at: Time,
    /// The Karpenter whose rules the plan follows.
    pub karpenter: Karpenter,
    /// How many objects it was made from.
    pub read: Counts,
    /// Where its prices are from. `None` if it has none.
    pub catalog: Option<CatalogInfo>,
    /// What Karpenter does for the graceful picks, in its order.
    pub commands: Vec<Arc<Command>>,
    /// The NodePools, in name order.
    pub pools: Vec<PoolPlan>,
    /// Every Node, and every NodeClaim that has none, in name order.
    pub nodes: Vec<NodePlan>,
    /// How each plugin fared, in config order.
    pub plugins: Vec<PluginOutcome>,
    /// What each shadowed plugin would change and, where there are several, all of them together.
    pub shadows: Vec<Shadow>,
    /// What another config would change, once [`Self::against`] has compared the two.
    pub comparison: Option<Comparison>,
    /// Why the plan may not be the whole truth.
    pub warnings: Vec<Warning>,
}

impl Plan {
    /// Compares this plan with that of another config, which reports call `name`. Both must be of one cluster.
    #[must_use]
    pub fn against(self, name: &str, other: Self) -> Self {
        let changes = super::shadows::changes(&self.nodes, other.nodes);
        Self { comparison: Some(Comparison { config: name.into(), changes }), ..self }
    }

    /// The plan for the node of this name.
    pub fn node(&self, name: &str) -> Option<&NodePlan> {
        self.nodes.iter().find(|node| &*node.name == name)
    }

    /// Whether an enforced plugin failed, on one node or altogether.
    pub fn is_degraded(&self) -> bool {
        self.plugins.iter().any(|plugin| plugin.mode == Mode::Enforce && plugin.failure.is_some())
    }
}

/// A NodePool's budgets as the cluster was read, before the plan's own picks.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct PoolPlan {
    /// The NodePool's name.
    pub name: Arc<str>,
    /// The total that percentages are of.
    pub nodes: u32,
    /// The nodes that use up its budgets.
    pub consumers: Vec<Consumer>,
    /// Every graceful reason, in picking order.
    pub budgets: Vec<(Reason, Allowance)>,
}

/// A node that uses up its pool's budgets.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Consumer {
    /// The node's name.
    pub name: Arc<str>,
    /// Why it counts.
    pub why: Consumption,
}

/// What happens to one node.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct NodePlan {
    /// The Node's name, or the NodeClaim's while there is no Node.
    pub name: Arc<str>,
    /// The NodeClaim's name.
    pub claim: Option<Arc<str>>,
    /// The NodePool's name.
    pub pool: Option<Arc<str>>,
    /// Whether it goes.
    pub verdict: Verdict,
    /// The reason that it is picked for or, when it is not picked, the first that applies.
    pub reason: Option<Reason>,
    /// That reason's class under this Karpenter.
    pub class: Option<Class>,
    /// Why that reason applies.
    pub cause: Option<Cause>,
    /// The sum of each plugin's score for that reason, times its weight.
    pub score: i64,
    /// Everything that holds it for that reason.
    pub blockers: Vec<Blocker>,
    /// What else there is to know.
    pub notes: Vec<Note>,
    /// For a pick, its drain at the worst: every pod uses all of its grace, and no PDB gives way.
    pub drain: Option<Drain>,
    /// The steps that plugins want before it goes. They are taken only if it is picked, `Preparing` or leaving.
    pub preparation: Option<Box<Preparation>>,
    /// What it costs in an hour.
    pub price: Option<f64>,
    /// What Karpenter does for it or, if it is held, would do. For a node that is replaced, that is
    /// only worked out once nothing holds it.
    pub command: Option<Arc<Command>>,
    /// The soonest time at which the clock lifts a blocker of any reason, or makes a reason apply.
    pub(crate) next_change: Option<Time>,
    /// All the graceful reasons that apply, apart from `Underutilized`.
    pub(crate) reasons: Vec<Reason>,
    /// If it is picked, the first time at which a veto that allows it may change its answer.
    pub(crate) allowed_until: Option<Time>,
}

indexed_by!(NodeIndex: NodePlan);
indexed_by!(PoolIndex: PoolPlan);

impl NodePlan {
    pub(super) fn bare(name: Arc<str>, verdict: Verdict) -> Self {
        Self {
            name,
            claim: None,
            pool: None,
            verdict,
            reason: None,
            class: None,
            cause: None,
            score: 0,
            blockers: Vec::new(),
            notes: Vec::new(),
            drain: None,
            preparation: None,
            price: None,
            command: None,
            next_change: None,
            allowed_until: None,
            reasons: Vec::new(),
        }
    }

    /// Returns the reason that the node is picked for, if it is picked.
    pub(super) fn picked_for(&self) -> Option<&Reason> {
        if self.verdict == Verdict::Disrupt { self.reason.as_ref() } else { None }
    }

    /// Brings the next change forward to the soonest end of these blockers.
    pub(super) fn note_ends_of(&mut self, blockers: &[Blocker]) {
        for until in blockers.iter().filter_map(Blocker::until) {
            self.changes_at(until);
        }
    }

    /// Brings the next change forward to this time.
    pub(super) fn changes_at(&mut self, time: Time) {
        self.next_change = Some(self.next_change.map_or(time, |earlier| earlier.min(time)));
    }
}

/// Whether a node goes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Verdict {
    /// It may start now. All the graceful picks together fit the budgets.
    Disrupt,
    /// It has its slot, and Karpenter may not take it until the steps of its preparation are done.
    Preparing,
    /// It has a reason, and only a budget or `consolidateAfter` holds it.
    Wait,
    /// Something else holds it.
    Blocked,
    /// It is already being disrupted.
    Leaving,
    /// No reason applies.
    Keep,
    /// It has no NodeClaim.
    Unmanaged,
    /// It no longer exists. Only an explanation says this.
    Gone,
}

impl Verdict {
    #[doc(hidden)]
    pub const ALL: [Self; 7] = [
        Self::Disrupt,
        Self::Preparing,
        Self::Wait,
        Self::Blocked,
        Self::Leaving,
        Self::Keep,
        Self::Unmanaged,
    ];

    /// Whether the plan has picked the node, so that it uses a slot.
    pub(crate) fn is_picked(self) -> bool {
        matches!(self, Self::Disrupt | Self::Preparing)
    }
}

/// A remark on a node. It displays as a sentence for people.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's doc covers its fields")]
pub enum Note {
    /// The disruption starts although these protect pods. They hold the drain until the
    /// NodeClaim's `terminationGracePeriod` ends or, with none, for as long as they last. Pods that
    /// the drain passes over do not hold it.
    #[non_exhaustive]
    PassesProtection { blockers: Vec<Blocker>, grace_period: Option<Duration>, holds_drain: bool },
    /// It is not `Underutilized`, because this pod has a constraint that is not modelled.
    #[non_exhaustive]
    FitNotChecked { pod: String, constraint: Constraint },
    /// It is not `Underutilized`, because no other node can take this pod. An incoming pod is
    /// pending, or on a node that is going, and needs this one.
    #[non_exhaustive]
    NoRoom { pod: String, is_incoming: bool },
    /// It is not `Underutilized`, because the other nodes have the CPU for only some of its pods
    /// that are as large as this one.
    #[non_exhaustive]
    TooManyPods { pod: String },
    /// It is not `Underutilized`, although another node has room for this pod.
    #[non_exhaustive]
    KeptOut { pod: String, node: Arc<str>, why: KeptOut },
    /// It is not `Underutilized`, because no cheaper node would do for the pods that fit on no other.
    Unconsolidatable(Box<Unconsolidatable>),
    /// Its pool's policy is `Balanced`, and its price is not known.
    BalancedMayDecline,
    /// mortise made it drift for this reason, which no plugin proposes now.
    #[non_exhaustive]
    MarkLapsed { reason: Reason },
    /// It has `mortise/ignore`, so no plugin applies.
    Ignored,
    /// Its `mortise/except` lifts these policies until then. No plugin has the `unknown` ones of those names.
    #[non_exhaustive]
    Excepted { policies: Vec<String>, unknown: Vec<String>, until: Time },
    /// Its `mortise/except` cannot be read, and lifts nothing.
    MalformedException,
    /// It is picked, and Karpenter may yet pass it over.
    InDoubt(Doubt),
    /// A recent Event of Karpenter's, seen at this time, goes against the verdict.
    #[non_exhaustive]
    Contradicted { message: Arc<str>, at: Time },
    /// It is not `Underutilized`, because Karpenter would launch a node to keep this soft constraint.
    #[non_exhaustive]
    SoftConstraint { pod: String, constraint: String },
    /// Its pods fit on no other nodes, so it stays unless Karpenter finds a cheaper type for them.
    MayBeSwapped,
    /// Karpenter orders consolidation by price, so it may take this node of another type instead.
    #[non_exhaustive]
    PriceOrder { rival: Arc<str> },
    /// Karpenter takes the pools in a random order. If this one comes first, it makes this move, which the plan lacks.
    MayGoFirst(Arc<Command>),
    /// These pods' workloads have no ready pod elsewhere, and no successor is started first.
    /// `is_steerable` says that a plugin could hold it.
    #[non_exhaustive]
    OnlyReplica { pods: Vec<String>, is_steerable: bool },
    /// It is leaving, and waits for a replacement or for something that nothing bounds.
    Waiting(Wait),
    /// Its repair begins with a reboot.
    RebootsFirst,
    /// Its static pool is full, so it is deleted before it is replaced.
    TerminatesFirst,
    /// Azure is about to take the machine, and Karpenter does not drain it.
    Preempted,
}

impl Note {
    /// Its `kind` in the JSON plan, such as `fit-not-checked`.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::PassesProtection { .. } => "passes-protection",
            Self::FitNotChecked { .. } => "fit-not-checked",
            Self::NoRoom { .. } | Self::TooManyPods { .. } | Self::KeptOut { .. } => "no-room",
            Self::Unconsolidatable(_) => "no-saving",
            Self::BalancedMayDecline => "balanced-may-decline",
            Self::MarkLapsed { .. } => "mark-lapsed",
            Self::Ignored => "ignored",
            Self::Excepted { .. } => "excepted",
            Self::MalformedException => "malformed-exception",
            Self::InDoubt(_) => "in-doubt",
            Self::Contradicted { .. } => "karpenter-disagrees",
            Self::SoftConstraint { .. } => "soft-constraint",
            Self::MayBeSwapped => "may-be-swapped",
            Self::PriceOrder { .. } => "price-order",
            Self::MayGoFirst(_) => "may-go-first",
            Self::OnlyReplica { .. } => "only-replica",
            Self::Waiting(_) => "waiting",
            Self::RebootsFirst => "reboots-first",
            Self::TerminatesFirst => "terminates-first",
            Self::Preempted => "preempted",
        }
    }

    pub(crate) fn is_contradiction(&self) -> bool {
        matches!(self, Self::Contradicted { .. })
    }

    /// Whether the note says that some of the node's pods fit on no other node.
    pub(crate) fn needs_a_new_node(&self) -> bool {
        matches!(
            self,
            Self::NoRoom { .. }
                | Self::TooManyPods { .. }
                | Self::KeptOut { .. }
                | Self::SoftConstraint { .. }
        )
    }

    pub(crate) fn is_against_consolidation(&self) -> bool {
        self.needs_a_new_node() || matches!(self, Self::Unconsolidatable(_))
    }
}

/// How one plugin fared.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct PluginOutcome {
    /// Its name in the config.
    pub name: Arc<str>,
    /// Whether its answers count.
    pub mode: Mode,
    /// The namespace of the team whose policy it is.
    pub team: Option<Arc<str>>,
    /// Its crash, or else its first failure.
    pub failure: Option<PluginFailure>,
    /// The soonest time at which it says that an answer may change.
    pub ask_again_at: Option<Time>,
    /// What it used and logged.
    pub usage: Usage,
    /// The facts that it read, in that order.
    pub facts: Vec<FactRead>,
    /// Its veto has looked at the picks of all pools, as a rate limit does.
    pub(crate) counts_picks: bool,
}

/// A fact that a plugin read.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct FactRead {
    /// Its name in the config.
    pub name: Arc<str>,
    /// When its source gave it, where known.
    pub observed_at: Option<Time>,
    /// Why it had no value.
    pub error: Option<String>,
}

/// A plugin's failure. It displays as a sentence for people.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct PluginFailure {
    /// The hook that failed.
    pub hook: Hook,
    /// The node that it was asked about.
    pub node: Arc<str>,
    /// The cause, which may be the plugin's own words.
    pub message: String,
    /// Whether it broke down, which voids all its answers.
    pub is_crash: bool,
    /// How many other calls failed.
    pub more: usize,
}

/// What would change if some shadowed plugins were enforced.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Shadow {
    /// The names of the plugins that were tried.
    pub plugins: Vec<Arc<str>>,
    /// The plugins that failed in this trial, and not in the plan itself. The changes are then
    /// those of the failure.
    pub failed: Vec<Arc<str>>,
    /// Each node whose verdict or reason would differ.
    pub changes: Vec<Change>,
}

/// What would change under another config.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Comparison {
    /// The other config's name.
    pub config: String,
    /// Each node whose verdict or reason would differ.
    pub changes: Vec<Change>,
}

/// One node that a shadowed plugin, or another config, would change.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Change {
    /// The node as the plan has it.
    pub actual: NodePlan,
    /// The node as it would be then.
    pub would_be: NodePlan,
}
