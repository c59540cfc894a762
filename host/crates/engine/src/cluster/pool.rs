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
    #[doc(hidden)]
    pub name: Text,
    pub(crate) labels: Labels,
    pub(crate) annotations: Labels,
    /// The user's budgets. Our own `entries` are left out, because they only carry out an earlier
    /// plan.
    pub(crate) budgets: Result<Vec<Budget>, FaultyBudget>,
    #[doc(hidden)]
    pub entries: Vec<BudgetEntry>,
    #[doc(hidden)]
    pub budgets_owner: BudgetsOwner,
    #[doc(hidden)]
    pub uid: Option<Text>,
    /// When the pool was last resumed by name. The troubles of its rollout are forgiven up to then.
    pub(crate) resumed_at: Option<Time>,
    /// A digest of the template's fields that Karpenter hashes, and whose change so drifts nodes.
    #[doc(hidden)]
    pub template_digest: Text,
    /// The pool's `consolidateAfter`, where `None` stands for `Never`.
    pub(crate) consolidate_after: Option<Duration>,
    pub(crate) consolidation_policy: ConsolidationPolicy,
    /// The heaviest pool that can take a pod launches its node.
    pub(crate) weight: i64,
    /// A pool that has `replicas` is static.
    pub(crate) replicas: Option<u32>,
    /// The pool's limits by the name of their resource, which may be `nodes`.
    pub(crate) limits: Vec<(Text, i64)>,
    /// This is `None` for a manifest without a template. The rules then conclude nothing about new
    /// nodes.
    pub(crate) template: Option<Template>,
    /// Why the pool launches no node for any pod, in words: it is not ready, or is being deleted.
    pub(crate) unusable: Option<Text>,
    /// Whether an API server has stored the pool, in which case the cluster's Karpenter knows all
    /// its fields.
    pub(crate) is_stored: bool,
    /// The budget reasons and the consolidation policy that only a later Karpenter knows. The rules
    /// ignore them.
    pub(crate) unknown_values: Vec<Text>,
    pub(crate) template_annotations: Labels,
    /// The template's `expireAfter`, where `None` stands for `Never`. Only a NodeClaim's own has
    /// any effect.
    pub(crate) expire_after: Option<Duration>,
    /// The template's `terminationGracePeriod`. Only a NodeClaim's own has any effect.
    pub(crate) termination_grace_period: Option<Duration>,
    /// The pool's keys that were meant for the kubelet, and never reach it.
    pub(crate) dropped: Vec<Dropped>,
    #[doc(hidden)]
    pub fields: FieldValues,
    pub(crate) spelling: Spelling,
    #[doc(hidden)]
    pub origin: Origin,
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

    /// The budget that stops this pool: one that cannot be read, or one for which the named release
    /// of Karpenter would refuse the manifest.
    pub(crate) fn faulty_budget(&self, karpenter: &Karpenter) -> Option<FaultyBudget> {
        let budgets = match &self.budgets {
            Ok(budgets) => budgets,
            Err(fault) => return Some(fault.clone()),
        };
        if self.is_stored || karpenter.is_assumed() || karpenter.does(Behaviour::UnhealthyBudgets) {
            return None;
        }
        let index = budgets.iter().position(|budget| budget.names(&Reason::Unhealthy))?;
        let cause = format!("Karpenter {} has no budgets for Unhealthy", karpenter.version);
        Some(FaultyBudget { index, cause })
    }

    /// Karpenter's graceful reasons that the pool's settings do not turn off.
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
#[doc(hidden)]
pub struct Budget {
    pub limit: Limit,
    /// `None` binds every reason, and an empty list binds none.
    pub reasons: Option<Vec<Reason>>,
    pub window: Option<Window>,
}

impl Budget {
    /// How many budgets the API server takes in one NodePool.
    pub(crate) const MOST: usize = 50;

    /// What the API server fills in for a NodePool that has no `budgets`.
    pub const DEFAULT: Self = Self { limit: Limit::Percent(10), reasons: None, window: None };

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
#[doc(hidden)]
pub enum Limit {
    Nodes(u32),
    Percent(u8),
}

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is neither a number of nodes nor a whole percentage up to 100%")]
#[doc(hidden)]
pub struct LimitError(pub(crate) String);

impl Limit {
    /// How many of `total` nodes the limit allows. A percentage rounds up.
    pub(crate) fn of(self, total: u32) -> u32 {
        match self {
            Self::Nodes(count) => count,
            Self::Percent(percent) => total.saturating_mul(percent.into()).div_ceil(100),
        }
    }

    pub fn parse(text: &str) -> Result<Self, LimitError> {
        let limit = match text.strip_suffix('%') {
            // Rust would parse a leading `+`, which is not valid here.
            _ if !text.starts_with(|c: char| c.is_ascii_digit()) => None,
            Some(percent) => {
                percent.parse().ok().filter(|percent| *percent <= 100).map(Self::Percent)
            }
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
