//! What the cluster's objects stop showing after a while, and the controller therefore keeps beside
//! its history.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Text;
use crate::time::{Time, is_supported};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
#[doc(hidden)]
pub struct Memory {
    /// The rollouts under way, by the names of their pools.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub rollouts: BTreeMap<Text, RememberedRollout>,
    /// Since when a reason has applied to a node, by the reason and then by the NodeClaim's name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub reasons_since: BTreeMap<Text, BTreeMap<Text, Time>>,
    /// When each zonal shift was last reported, by its zone.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) zonal_shifts: BTreeMap<Text, Time>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[doc(hidden)]
pub struct RememberedRollout {
    pub(crate) began_at: Time,
    /// A digest of the pool's template.
    pub(crate) template: Text,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) troubles: Vec<Trouble>,
}

/// A new node of a rollout, or a pod on one, that is not ready or never became so.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Trouble {
    /// The Node's name, or the NodeClaim's where it has none.
    pub node: Text,
    /// Whether the node has ever been initialized.
    pub has_joined: bool,
    /// The pod's `namespace/name`, if the trouble is a pod that is not ready.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pod: Option<Text>,
    /// Since when the node or the pod has not been ready.
    pub since: Time,
    /// If the node or the pod is gone or going and has not recovered, the last time at which it is
    /// known not to have been ready.
    pub until: Option<Time>,
    pub(crate) claim: Text,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) workload: Option<Text>,
}

impl Trouble {
    pub(crate) fn is_same_as(&self, other: &Self) -> bool {
        (&self.claim, &self.pod, self.since) == (&other.claim, &other.pod, other.since)
    }
}

impl Memory {
    /// Adds what only `other` has. Where the two differ, `self` wins, because `other` may come from
    /// a plan that was made without it.
    pub(super) fn merge(&mut self, other: Self) {
        for (pool, rollout) in other.rollouts {
            let own = self.rollouts.entry(pool).or_insert_with(|| rollout.clone());
            if rollout.began_at != own.began_at {
                // These are the troubles of another rollout of the same pool.
                continue;
            }
            for trouble in rollout.troubles {
                if !own.troubles.iter().any(|known| known.is_same_as(&trouble)) {
                    own.troubles.push(trouble);
                }
            }
        }
        for (zone, since) in other.zonal_shifts {
            self.zonal_shifts.entry(zone).or_insert(since);
        }
        for (reason, mut claims) in other.reasons_since {
            let own = self.reasons_since.entry(reason).or_default();
            // `append` overwrites, so our own times go in last.
            claims.append(own);
            *own = claims;
        }
    }

    pub(super) fn drop_unsupported_times(&mut self) {
        self.rollouts.retain(|_, rollout| {
            rollout.troubles.retain(|trouble| {
                is_supported(trouble.since) && trouble.until.is_some_and(is_supported)
            });
            is_supported(rollout.began_at)
        });
        self.zonal_shifts.retain(|_, since| is_supported(*since));
        for claims in self.reasons_since.values_mut() {
            claims.retain(|_, since| is_supported(*since));
        }
    }
}
