//! What people have asked of the controller: pauses on NodePools, and replacements on NodeClaims.

use serde::{Deserialize, Serialize};

use super::annotations::RESUMED;
use super::{Cluster, Node, NodePool, Text};
use crate::time::{Time, is_supported};

pub(crate) const PAUSED: &str = "mortise/paused";
pub(crate) const REQUESTED: &str = "mortise/requested";

/// Who has asked for a pause or a replacement, and why. It displays as words for people.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Request {
    /// The user's name. It is empty where the annotation was set by hand.
    pub by: Text,
    /// In the person's own words.
    pub why: Text,
    /// When it was made.
    pub since: Option<Time>,
}

/// A stop to all of a pool's graceful disruption that can be stopped. It displays as words for people.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Pause {
    /// Who asked for it.
    #[serde(flatten)]
    pub request: Request,
    /// `None` lasts until it is resumed.
    pub until: Option<Time>,
    /// It also covers the pools that have no pause of their own, such as those created since.
    pub all_pools: bool,
    /// The pool's gates when it began, for a resume with no controller.
    #[serde(skip_serializing_if = "has_no_gate")]
    pub(crate) gates_before: [Option<u32>; 3],
}

fn has_no_gate(limits: &[Option<u32>; 3]) -> bool {
    *limits == [None; 3]
}

impl Request {
    /// Text that is not ours was written by hand, and is the reason.
    fn by_hand(why: &str) -> Self {
        Self { why: why.into(), ..Self::default() }
    }
}

impl Pause {
    pub(crate) fn is_over(&self, now: Time) -> bool {
        self.until.is_some_and(|until| until <= now)
    }
}

fn unless_off(annotation: Option<&str>) -> Option<&str> {
    annotation.filter(|text| *text != "false")
}

impl NodePool {
    /// The one in its annotation, even if that is over.
    pub(crate) fn own_pause(&self) -> Option<Pause> {
        let text = unless_off(self.annotation(PAUSED))?;
        let parsed = serde_json::from_str::<Pause>(text).ok();
        let by_hand = || Pause { request: Request::by_hand(text), ..Pause::default() };
        Some(parsed.filter(|pause| pause.until.is_none_or(is_supported)).unwrap_or_else(by_hand))
    }

    pub(crate) fn resumed_at(&self) -> Option<Time> {
        self.annotation(RESUMED)?.parse().ok()
    }
}

impl Cluster {
    /// For each pool, the pause that is in force. Of several, that is the one that lasts longest.
    pub(crate) fn pauses(&self, now: Time) -> Vec<Option<Pause>> {
        let own = |pool: &NodePool| pool.own_pause().filter(|pause| !pause.is_over(now));
        let own: Vec<_> = self.pools().iter().map(own).collect();
        let general: Vec<_> = own.iter().flatten().filter(|pause| pause.all_pools).collect();
        let pools = self.pools().iter().zip(&own).map(|(pool, own)| {
            let resumed_at = pool.resumed_at();
            let covers = |pause: &&Pause| resumed_at.is_none() || resumed_at < pause.request.since;
            let all = general.iter().copied().filter(covers).chain(own);
            all.max_by_key(|pause| pause.until.unwrap_or(Time::MAX_UTC)).cloned()
        });
        pools.collect()
    }
}

impl Node {
    /// A person's request to replace it.
    pub(crate) fn request(&self) -> Option<Request> {
        let text =
            self.state().has_request.then(|| unless_off(self.claim_annotation(REQUESTED)))??;
        Some(serde_json::from_str(text).unwrap_or_else(|_| Request::by_hand(text)))
    }

    /// Whether it has a request that counts.
    pub(crate) fn is_requested(&self) -> bool {
        self.request().is_some() && !self.is_ignored()
    }
}
