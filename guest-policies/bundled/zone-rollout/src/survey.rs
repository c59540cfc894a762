//! Finds the zone in which a pool's rollout was under way before this plan.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::mem::ManuallyDrop;

use mortise_sdk::{Disruption, Duration, Evaluation, Node, Pool, Reasons, Timestamp, warn};

/// A plugin's reason has no time at which it began, so there a node this young is a replacement.
const RECENT: i64 = 3600;

/// Nodes without the label share the zone `None`.
type Zone = Option<String>;

pub struct Survey {
    pub key: String,
    pub patience: Option<Duration>,
    pub reasons: Reasons,
    /// Each with the start of its disruption. The history is read once for all pools.
    pub leaving: OnceCell<Vec<(Node, Timestamp)>>,
}

pub struct Stay {
    pub zone: Zone,
    pub message: String,
    /// When it will have been stuck for too long.
    pub skipped_at: Option<Timestamp>,
}

impl Stay {
    pub fn in_zone(zone: Zone, sign: &str, skipped_at: Option<Timestamp>) -> Self {
        let name = zone.as_deref().unwrap_or("the nodes without a zone");
        Self { message: format!("the rollout stays in {name}, where {sign}"), zone, skipped_at }
    }
}

impl Survey {
    pub fn zone_of(&self, node: &Node) -> Zone {
        node.label(&self.key)
    }

    pub fn covers(&self, disruption: &Disruption) -> bool {
        disruption.reason().is_some_and(|reason| self.reasons.cover(&reason))
    }

    pub fn zone_under_way(&self, evaluation: &Evaluation, pool: &Pool) -> Option<Stay> {
        // Giving a handle back is a call into the host, and the end of the plan frees them all.
        let nodes = ManuallyDrop::new(pool.nodes());
        if nodes.iter().all(|node| self.zone_of(node).is_none()) {
            warn(&format!(
                "no node of the pool {} has the label {}, so it is one zone",
                pool.name(),
                self.key
            ));
        }
        let mut stuck = Vec::new();
        for (node, started_at) in self.leaving(evaluation) {
            let skipped_at = self.patience.map(|patience| started_at + patience.0);
            if node.pool_name() != Some(pool.name()) {
                continue;
            } else if skipped_at.is_none_or(|time| evaluation.now() < time) {
                return Some(Stay::in_zone(
                    self.zone_of(node),
                    &format!("{} is leaving", node.name()),
                    skipped_at,
                ));
            }
            stuck.push(self.zone_of(node));
        }

        let progress = self.progress(evaluation.now(), &nodes);
        let open = progress.into_iter().filter(|(zone, _)| !stuck.contains(zone));
        let (zone, share) = open.rev().max_by_key(|(_, share)| *share)?;
        let sign = if share > 0 { "it is furthest along" } else { "no drain is stuck" };
        (share > 0 || !stuck.is_empty()).then(|| Stay::in_zone(zone, sign, None))
    }

    fn leaving(&self, evaluation: &Evaluation) -> &[(Node, Timestamp)] {
        let living = |each: &Disruption| {
            Some((each.node().filter(|_| self.covers(each))?, each.started_at()))
        };
        self.leaving.get_or_init(|| {
            ManuallyDrop::new(evaluation.history()).iter().filter_map(living).collect()
        })
    }

    /// For each zone that has a node which could go, how far along it is, in thousandths.
    ///
    /// A dump does not tell where gone nodes were, so new nodes stand in for them. That is a guess,
    /// which is why it only chooses between zones that can go on, and never makes a rollout wait.
    fn progress(&self, now: Timestamp, nodes: &[Node]) -> BTreeMap<Zone, usize> {
        let (mut free, mut done) = (Vec::new(), Vec::new());
        // A node that is leaving has no reasons.
        for node in nodes {
            match self.reason_of(node) {
                Some(reason) => free.extend((!node.is_blocked(&reason)).then_some(node)),
                None => done.push(node),
            }
        }
        if free.is_empty() {
            return BTreeMap::new();
        }
        let drifted_since =
            free.iter().filter_map(|node| node.claim_condition("Drifted")?.since).min();
        let began = drifted_since.unwrap_or(now - RECENT);

        let mut counts: BTreeMap<Zone, (usize, usize)> = BTreeMap::new();
        for node in free {
            counts.entry(self.zone_of(node)).or_default().0 += 1;
        }
        for node in
            done.into_iter().filter(|node| node.created_at() > Some(began) && !node.is_leaving())
        {
            counts.entry(self.zone_of(node)).and_modify(|(_, new)| *new += 1);
        }
        counts
            .into_iter()
            .map(|(zone, (free, new))| (zone, (new * 1000).div_ceil(free + new)))
            .collect()
    }

    fn reason_of(&self, node: &Node) -> Option<String> {
        node.reasons().into_iter().find(|reason| self.reasons.cover(reason))
    }
}
