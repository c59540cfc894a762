//! NodePools and their budgets.

use std::fmt;

use super::annotations::{BudgetEntry, BudgetsOwner};
use super::{FieldValues, Labels, Origin, Reason, Spelling, Template, Text};
use crate::karpenter::{Behaviour, Karpenter, Provider};
use crate::kubelet::Dropped;
use crate::time::{Duration, Time, Window};

/// A Karpenter NodePool.
#[derive(Debug, Clone, PartialEq)]
pub struct NodePool {
    pub(crate) name: Text,
    pub(crate) labels: Labels,
    pub(crate) annotations: Labels,
    /// Without our entries, which only carry out an earlier plan.
    pub(crate) budgets: Result<Vec<Budget>, FaultyBudget>,
    pub(crate) entries: Vec<BudgetEntry>,
    pub(crate) budgets_owner: BudgetsOwner,
    pub(crate) uid: Option<Text>,
    /// When it was last resumed by its name. The troubles of its rollout are forgiven up to then.
    pub(crate) resumed_at: Option<Time>,
    /// Of what in its template drifts nodes through the hash.
    pub(crate) template_digest: Text,
    /// `None` is `Never`.
    pub(crate) consolidate_after: Option<Duration>,
    pub(crate) consolidation_policy: ConsolidationPolicy,
    /// The heaviest pool that can take a pod launches its node.
    pub(crate) weight: i64,
    /// A pool that has it is static.
    pub(crate) replicas: Option<u32>,
    /// By the resource's name, `nodes` among them.
    pub(crate) limits: Vec<(Text, i64)>,
    /// `None` for a manifest that has none, of which nothing is concluded.
    pub(crate) template: Option<Template>,
    /// Why it launches no node for any pod, in words: it is not ready, or is being deleted.
    pub(crate) unusable: Option<Text>,
    /// An API server has taken it, so the cluster's Karpenter knows all that it says.
    pub(crate) is_stored: bool,
    /// The budget reasons and the policy of a later Karpenter that it has, which are passed over.
    pub(crate) unknown_values: Vec<Text>,
    pub(crate) template_annotations: Labels,
    /// The template's, like the next. Only a NodeClaim's own have any effect. `None` is `Never`.
    pub(crate) expire_after: Option<Duration>,
    pub(crate) termination_grace_period: Option<Duration>,
    /// Its keys that were meant for the kubelet.
    pub(crate) dropped: Vec<Dropped>,
    pub(crate) fields: FieldValues,
    pub(crate) spelling: Spelling,
    pub(crate) origin: Origin,
}

impl NodePool {
    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The values of a `nodepool:` field that a policy has registered, each as JSON.
    pub fn field(&self, field: &str) -> impl Iterator<Item = &str> {
        self.fields.get(field)
    }

    pub(crate) fn is_static(&self) -> bool {
        self.replicas.is_some()
    }

    pub(crate) fn provider(&self) -> Provider {
        let class = self.template.as_ref().and_then(|template| template.class.as_ref());
        class.map(|class| class.provider).unwrap_or_default()
    }

    pub(crate) fn limit(&self, resource: &str) -> Option<i64> {
        self.limits.iter().find(|(name, _)| &**name == resource).map(|(_, limit)| *limit)
    }

    pub(crate) fn names_in_budgets(&self, reason: &Reason) -> bool {
        self.budgets.iter().flatten().any(|budget| budget.names(reason))
    }

    /// A manifest that the named Karpenter refuses has no budgets to go by either.
    pub(crate) fn faulty_budget(&self, karpenter: &Karpenter) -> Option<FaultyBudget> {
        let budgets = match &self.budgets {
            Ok(budgets) => budgets,
            Err(fault) => return Some(fault.clone()),
        };
        let may_know = karpenter.is_assumed() || karpenter.does(Behaviour::UnhealthyBudgets);
        let index = budgets.iter().position(|budget| budget.names(&Reason::Unhealthy))?;
        let cause = format!("Karpenter {} has no budgets for Unhealthy", karpenter.version);
        (!self.is_stored && !may_know).then_some(FaultyBudget { index, cause })
    }

    /// Those of Karpenter's graceful reasons that it does not turn off.
    pub(crate) fn possible_reasons(&self) -> Vec<Reason> {
        let consolidates = !self.is_static() && self.consolidate_after.is_some();
        let is_possible = |reason: &Reason| match reason {
            Reason::Drifted => true,
            Reason::Empty => consolidates,
            _ => consolidates && self.consolidation_policy != ConsolidationPolicy::WhenEmpty,
        };
        Reason::BUDGETED.into_iter().filter(is_possible).collect()
    }

    /// One of its labels.
    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key)
    }

    /// One of its annotations.
    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.get(key)
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Deserialize)]
pub(crate) enum ConsolidationPolicy {
    WhenEmpty,
    #[default]
    WhenEmptyOrUnderutilized,
    Balanced,
}

/// A cap on how many nodes are disrupted at once.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Budget {
    pub(crate) limit: Limit,
    /// `None` binds every reason, and an empty list binds none.
    pub(crate) reasons: Option<Vec<Reason>>,
    pub(crate) window: Option<Window>,
}

impl Budget {
    /// How many the API server takes in one NodePool.
    pub(crate) const MOST: usize = 50;

    /// What the API server fills in for a NodePool that has no `budgets`.
    pub(crate) const DEFAULT: Self =
        Self { limit: Limit::Percent(10), reasons: None, window: None };

    pub(crate) fn binds_repair(&self, karpenter: &Karpenter) -> bool {
        self.names(&Reason::Unhealthy)
            || self.reasons.is_none() && karpenter.does(Behaviour::AllBudgetsBindRepair)
    }

    pub(crate) fn binds(&self, reason: &Reason) -> bool {
        self.reasons.as_ref().is_none_or(|reasons| reason.is_bound_by(reasons))
    }

    pub(crate) fn names(&self, reason: &Reason) -> bool {
        self.reasons.as_ref().is_some_and(|reasons| reasons.contains(reason))
    }

    pub(crate) fn is_active(&self, time: Time) -> bool {
        self.window.as_ref().is_none_or(|window| window.is_open(time))
    }
}

/// A budget that cannot be read, which stops its whole pool.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct FaultyBudget {
    pub(crate) index: usize,
    pub(crate) cause: String,
}

/// A number of nodes, or a share of them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Limit {
    Nodes(u32),
    Percent(u8),
}

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is neither a number of nodes nor a whole percentage up to 100%")]
pub(crate) struct LimitError(pub(crate) String);

impl Limit {
    /// A percentage rounds up.
    pub(crate) fn of(self, total: u32) -> u32 {
        match self {
            Self::Nodes(count) => count,
            Self::Percent(percent) => total.saturating_mul(percent.into()).div_ceil(100),
        }
    }

    pub(crate) fn parse(text: &str) -> Result<Self, LimitError> {
        let limit = match text.strip_suffix('%') {
            _ if !text.starts_with(|c: char| c.is_ascii_digit()) => None,
            Some(percent) => percent.parse().ok().filter(|each| *each <= 100).map(Self::Percent),
            None => text.parse().ok().map(Self::Nodes),
        };
        limit.ok_or_else(|| LimitError(text.into()))
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Nodes(count) => write!(f, "{count}"),
            Self::Percent(percent) => write!(f, "{percent}%"),
        }
    }
}
