//! Why a node is disrupted.

use std::fmt;
use std::sync::Arc;

use crate::karpenter::Karpenter;

/// Why a node is disrupted.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Reason {
    /// The cloud is taking the machine back.
    Interrupted,
    /// Karpenter's node repair replaces it.
    Unhealthy,
    /// The NodeClaim has reached its `expireAfter`.
    Expired,
    /// No pod on it is worth moving.
    Empty,
    /// The NodeClaim no longer matches its NodePool or node class.
    Drifted,
    /// A plugin's reason, such as `MaxAge`. It is carried out as drift. [`Self::named`] makes one.
    #[non_exhaustive]
    Plugin(Arc<str>),
    /// Its pods fit on other nodes.
    Underutilized,
    /// Its pool is static, and has more nodes than `replicas`.
    StaticScaleDown,
}

/// Whether budgets and blockers can hold a disruption back.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Class {
    /// It waits for budgets, blockers and vetoes.
    Graceful,
    /// It starts regardless, and uses up budgets.
    Forceful,
}

static KARPENTERS: [Reason; 7] = [
    Reason::StaticScaleDown,
    Reason::Interrupted,
    Reason::Unhealthy,
    Reason::Expired,
    Reason::Empty,
    Reason::Drifted,
    Reason::Underutilized,
];

impl Reason {
    /// The graceful reasons that every release has, and that mortise can steer.
    #[doc(hidden)]
    pub const BUDGETED: [Self; 3] = [Self::Empty, Self::Drifted, Self::Underutilized];

    /// Karpenter's reason of this name, or else a plugin's.
    pub fn named(name: &str) -> Self {
        Self::karpenters(name).unwrap_or_else(|| Self::Plugin(name.into()))
    }

    /// Reads a name that may have been written by anyone, such as one in an annotation. Returns
    /// `None` unless it [is well formed](Self::is_well_formed).
    pub(crate) fn parse(name: &str) -> Option<Self> {
        Some(Self::named(name)).filter(Self::is_well_formed)
    }

    /// Does what [`Self::parse`] does, but shares the text, since a history repeats few names often.
    pub(super) fn parse_shared(name: &Arc<str>) -> Option<Self> {
        let reason = Self::karpenters(name).unwrap_or_else(|| Self::Plugin(name.clone()));
        Some(reason).filter(Self::is_well_formed)
    }

    fn karpenters(name: &str) -> Option<Self> {
        KARPENTERS.iter().find(|reason| reason.name() == name).cloned()
    }

    /// The reason of `mortise replace`. It is carried out as a plugin's reason is.
    #[doc(hidden)]
    pub fn requested() -> Self {
        Self::Plugin("Requested".into())
    }

    /// Its name in configs and plans.
    pub fn name(&self) -> &str {
        match self {
            Self::Interrupted => "Interrupted",
            Self::Unhealthy => "Unhealthy",
            Self::Expired => "Expired",
            Self::Empty => "Empty",
            Self::Drifted => "Drifted",
            Self::Plugin(name) => name,
            Self::Underutilized => "Underutilized",
            Self::StaticScaleDown => "StaticScaleDown",
        }
    }

    /// Whether the reason is graceful or forceful under this Karpenter. A `terminationGracePeriod`
    /// does not change that.
    pub fn class_in(&self, karpenter: &Karpenter) -> Class {
        if self.is_steerable() || *self == Self::Unhealthy && karpenter.repairs_gracefully() {
            Class::Graceful
        } else {
            Class::Forceful
        }
    }

    /// Whether plugins, the config's budgets and the controller have a say in it.
    #[doc(hidden)]
    pub fn is_steerable(&self) -> bool {
        !matches!(self, Self::Interrupted | Self::Unhealthy | Self::Expired | Self::StaticScaleDown)
    }

    pub(crate) fn is_consolidation(&self) -> bool {
        matches!(self, Self::Empty | Self::Underutilized)
    }

    #[doc(hidden)]
    pub fn is_plugins(&self) -> bool {
        matches!(self, Self::Plugin(_))
    }

    /// Whether a budget or a veto that names `reasons` binds this one.
    pub fn is_bound_by(&self, reasons: &[Self]) -> bool {
        reasons.contains(self) || self.is_plugins() && reasons.contains(&Self::Drifted)
    }

    /// Whether the name is that of one of Karpenter's reasons, in any letter case.
    #[doc(hidden)]
    pub fn is_reserved(&self) -> bool {
        KARPENTERS.iter().any(|reason| reason.name().eq_ignore_ascii_case(self.name()))
    }

    /// Whether the name is safe in an annotation, an Event and a metric's label.
    #[doc(hidden)]
    pub fn is_well_formed(&self) -> bool {
        let name = self.name();
        name.starts_with(|c: char| c.is_ascii_uppercase())
            && name.len() <= 63
            && name.chars().all(|c| c.is_ascii_alphanumeric())
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
