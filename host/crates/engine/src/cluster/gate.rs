//! The `Gate`: what mortise's admission policies let Karpenter start.
//!
//! The policies are in `deploy/chart/files/gate`, and read these same fields.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::annotations::TURN;
use super::{Cluster, Node, Origin, PauseRecord, Reason, Text};
use crate::time::Time;

/// The object as it is stored.
#[derive(Debug, Clone, PartialEq)]
#[doc(hidden)]
pub struct GateObject {
    pub origin: Origin,
    pub spec: Gate,
    /// This is beside `spec`, so that its renewals conflict with no other write.
    pub guard: Option<EvictionGuard>,
}

/// The evictions that the API server refuses, so that a pod is prepared before it ends.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[doc(hidden)]
pub struct EvictionGuard {
    /// Karpenter's name as a user. Nobody else's evictions are refused.
    pub user: Text,
    /// The guard lapses at this time, unless a plan renews it.
    pub until: Time,
    /// The pods, as `namespace/name` and sorted.
    pub pods: Vec<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
#[doc(hidden)]
pub struct Gate {
    /// The namespace of the controller's Lease and history. A Gate that only `pause` has written
    /// names none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<Text>,
    /// Whether `release` has run, so that any installation may take over.
    pub is_released: bool,
    pub bound: Bound,
    /// The pools in which the policies enforce `bound`. `None` stands for all pools.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub only_pools: Option<BTreeSet<Text>>,
    /// Whether Karpenter is older than 1.6, so that its taint needs a permit too, whatever the
    /// reason.
    pub by_taint: bool,
    /// The permits, by the names of their NodeClaims.
    pub permits: BTreeMap<Text, Permit>,
    /// The pauses, by their ids.
    pub pauses: BTreeMap<Text, PauseRecord>,
    /// For each pool, when it was last resumed by its name.
    pub resumed: BTreeMap<Text, Time>,
    /// For each pool, who last ended a pause of it. Only the history reads this.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub resumed_by: BTreeMap<Text, super::Request>,
}

/// The reasons that a veto or a budget of the config binds. They follow from the config alone, so
/// they also cover a pool that is created while no controller runs.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
#[doc(hidden)]
pub struct Bound {
    pub all_pools: BTreeSet<GateReason>,
    pub pools: BTreeMap<Text, BTreeSet<GateReason>>,
}

/// A reason, as far as the API server can tell it from a NodeClaim.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[doc(hidden)]
pub enum GateReason {
    Empty,
    Drifted,
    Underutilized,
    /// Drift that mortise has caused, for any plugin's reason or a request.
    Marked,
}

/// Lets Karpenter start on one NodeClaim.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[doc(hidden)]
pub struct Permit {
    pub node: Text,
    /// The reason that Karpenter will state, which is `Drifted` for a mark.
    pub reason: GateReason,
    /// The claim's `mortise/turn`. The permit counts only while the claim has this very value.
    pub turn: Text,
    /// Since when the permit has counted without a break.
    pub since: Time,
    pub until: Time,
}

impl Permit {
    pub fn lasts_at(&self, time: Time) -> bool {
        time < self.until
    }
}

impl GateReason {
    /// Returns `None` for repair and for every forceful reason, which the Gate never holds back.
    pub fn of(reason: &Reason) -> Option<Self> {
        match reason {
            Reason::Empty => Some(Self::Empty),
            Reason::Drifted => Some(Self::Drifted),
            Reason::Underutilized => Some(Self::Underutilized),
            Reason::Plugin(_) => Some(Self::Marked),
            _ => None,
        }
    }

    /// The reason that Karpenter states. It cannot tell a mark from real drift.
    pub fn as_stated(self) -> Self {
        if self == Self::Marked { Self::Drifted } else { self }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Empty => "Empty",
            Self::Drifted => "Drifted",
            Self::Underutilized => "Underutilized",
            Self::Marked => "Marked",
        }
    }
}

impl Bound {
    pub(crate) fn in_pool(&self, pool: &str) -> BTreeSet<GateReason> {
        self.all_pools.iter().chain(self.pools.get(pool).into_iter().flatten()).copied().collect()
    }

    pub(crate) fn binds(&self, pool: &str, reason: &Reason) -> bool {
        let has = |reason| {
            self.all_pools.contains(&reason)
                || self.pools.get(pool).is_some_and(|own| own.contains(&reason))
        };
        GateReason::of(reason).is_some_and(|reason| has(reason) || has(reason.as_stated()))
    }

    /// The reasons for which a pool's nodes need permits. A taint does not show its reason, so with
    /// `by_taint` one bound reason makes all of them need permits.
    pub fn needing_permits(&self, pool: &str, by_taint: bool) -> BTreeSet<GateReason> {
        let mut reasons = self.in_pool(pool);
        if by_taint && !reasons.is_empty() {
            reasons.extend(Reason::BUDGETED.iter().filter_map(GateReason::of));
        }
        reasons
    }

    pub fn is_empty(&self) -> bool {
        self.all_pools.is_empty() && self.pools.is_empty()
    }
}

impl Gate {
    pub const NAME: &str = "mortise";
    pub const GROUP: &str = "policy.mortise";

    /// Whether the Gate has nothing to refuse.
    pub fn is_idle(&self) -> bool {
        self.bound.is_empty() && self.pauses.is_empty()
    }

    /// Whether the controller's flags have the policies enforce what is bound in this pool.
    pub(crate) fn covers(&self, pool: &str) -> bool {
        self.only_pools.as_ref().is_none_or(|only| only.contains(pool))
    }

    /// The reasons that need a permit in a pool.
    pub fn gated_in(&self, pool: &str) -> BTreeSet<GateReason> {
        if self.covers(pool) { self.bound.in_pool(pool) } else { BTreeSet::new() }
    }

    pub(crate) fn gates(&self, pool: &str, reason: &Reason) -> bool {
        self.covers(pool) && self.bound.binds(pool, reason)
    }

    /// Whether the Gate already enforces all of `wanted`, so that no node can have left without a
    /// permit for any of those reasons.
    pub fn gates_all_of(&self, wanted: &Bound) -> bool {
        let in_all = self.only_pools.is_none() && wanted.all_pools.is_subset(&self.bound.all_pools);
        (in_all || wanted.all_pools.is_empty())
            && wanted.pools.iter().all(|(pool, reasons)| reasons.is_subset(&self.gated_in(pool)))
    }

    /// The permit for the turn that the node has now, even if the permit has lapsed.
    pub fn permit_of(&self, node: &Node) -> Option<&Permit> {
        let permit = self.permits.get(node.claim_name()?)?;
        if node.claim_annotation(TURN) == Some(&permit.turn) { Some(permit) } else { None }
    }

    pub(crate) fn permits(&self, node: &Node, reason: &Reason, at: Time) -> bool {
        let stated = GateReason::of(reason).map(GateReason::as_stated);
        self.permit_of(node)
            .is_some_and(|permit| Some(permit.reason) == stated && permit.lasts_at(at))
    }
}

impl Cluster {
    #[doc(hidden)]
    pub fn gate(&self) -> Option<&Gate> {
        Some(&self.gate_object()?.spec)
    }

    #[doc(hidden)]
    pub fn gate_object(&self) -> Option<&GateObject> {
        self.0.gate.as_deref()
    }

    /// Whether the node needs a permit for this reason.
    #[doc(hidden)]
    pub fn is_gated(&self, node: &Node, reason: &Reason) -> bool {
        self.gate().zip(node.pool_name()).is_some_and(|(gate, pool)| gate.gates(pool, reason))
    }

    /// The names of the pools in which some reason needs a permit.
    #[doc(hidden)]
    pub fn gated_pools(&self) -> impl Iterator<Item = &Text> {
        let names = self.pools().iter().map(|pool| &pool.name);
        names.filter(|name| self.gate().is_some_and(|gate| !gate.gated_in(name).is_empty()))
    }
}

#[test]
fn a_permit_has_lapsed_at_its_end() {
    let (since, until) = (Time::UNIX_EPOCH, Time::MAX_UTC);
    let permit =
        Permit { node: "a".into(), reason: GateReason::Empty, turn: "t".into(), since, until };
    assert_eq!([since, until].map(|time| permit.lasts_at(time)), [true, false]);
}
