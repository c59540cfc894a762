//! Pauses: the records in the Gate, and the annotations on NodePools.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::requests::unless_off;
use super::{Cluster, NodePool, PerPool, Request, Text};
use crate::time::{Time, is_supported};

/// The annotation that pauses a NodePool. People set it by hand, and releases without the Gate kept
/// their pauses in it.
#[doc(hidden)]
pub const PAUSED: &str = "mortise/paused";

/// A stop to all of a pool's graceful disruption that can be stopped. It displays as words for people.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Pause {
    /// Who asked for it.
    #[serde(flatten)]
    pub request: Request,
    /// When the pause ends. With `None`, it lasts until it is resumed.
    pub until: Option<Time>,
    /// Whether the pause covers all pools, including those that are created later.
    pub all_pools: bool,
}

/// A pause, with the pools that it covers.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
#[doc(hidden)]
pub struct PauseRecord {
    #[serde(flatten)]
    pub pause: Pause,
    pub pools: BTreeSet<Text>,
    /// The pools that were taken out of a pause of all pools.
    pub except_pools: BTreeSet<Text>,
}

impl Pause {
    #[doc(hidden)]
    pub fn new(request: Request, until: Option<Time>, all_pools: bool) -> Self {
        Self { request, until, all_pools }
    }

    #[doc(hidden)]
    pub fn is_over(&self, now: Time) -> bool {
        self.until.is_some_and(|until| until <= now)
    }
}

impl PauseRecord {
    /// The prefix of the id of a record that stands for a NodePool's annotation. The controller
    /// copies such annotations into the Gate, because the admission policies cannot see a NodePool.
    pub const OF_ANNOTATION: &str = "nodepool/";

    pub fn covers(&self, pool: &str) -> bool {
        self.pools.contains(pool) || self.pause.all_pools && !self.except_pools.contains(pool)
    }
}

impl NodePool {
    /// The pause in the pool's annotation, even if it is over.
    #[doc(hidden)]
    pub fn own_pause(&self) -> Option<Pause> {
        let text = unless_off(self.annotation(PAUSED))?;
        let parsed = serde_json::from_str::<Pause>(text).ok();
        let by_hand = || Pause { request: Request::by_hand(text), ..Pause::default() };
        Some(parsed.filter(|pause| pause.until.is_none_or(is_supported)).unwrap_or_else(by_hand))
    }
}

impl Cluster {
    /// All pauses by their ids, including those that are over.
    #[doc(hidden)]
    pub fn pause_records(&self) -> BTreeMap<Text, PauseRecord> {
        let mut records = self.gate().map(|gate| gate.pauses.clone()).unwrap_or_default();
        records.extend(self.annotated_pauses());
        records
    }

    /// The pauses in NodePools' annotations, each with the id that it has in the Gate.
    #[doc(hidden)]
    pub fn annotated_pauses(&self) -> impl Iterator<Item = (Text, PauseRecord)> {
        self.pools().iter().filter_map(|pool| {
            let pause = pool.own_pause()?;
            // A pool that was resumed by name since the pause began is no longer covered by it.
            let is_resumed = |other: &&NodePool| {
                pause.all_pools
                    && other.resumed_at.is_some()
                    && other.resumed_at >= pause.request.since
            };
            let except_pools =
                self.pools().iter().filter(is_resumed).map(|other| other.name.clone()).collect();
            let id = format!("{}{}", PauseRecord::OF_ANNOTATION, pool.name);
            Some((
                id.into(),
                PauseRecord { pause, pools: [pool.name.clone()].into(), except_pools },
            ))
        })
    }

    /// For each pool, the pauses that are in force. The one that lasts longest comes first.
    #[doc(hidden)]
    pub fn pauses(&self, now: Time) -> PerPool<Vec<Pause>> {
        let mut records = Vec::from_iter(self.pause_records().into_values());
        records.retain(|record| !record.pause.is_over(now));
        records.sort_by_key(|PauseRecord { pause, .. }| {
            (std::cmp::Reverse(pause.until.unwrap_or(Time::MAX_UTC)), pause.request.since)
        });
        let of_pool = |pool: &NodePool| {
            let covering = records.iter().filter(|record| record.covers(pool.name()));
            let mut pauses = Vec::from_iter(covering.map(|record| record.pause.clone()));
            // An earlier release wrote a pause of all pools on each of them.
            pauses.dedup();
            pauses
        };
        self.pools().iter().map(of_pool).collect()
    }
}
