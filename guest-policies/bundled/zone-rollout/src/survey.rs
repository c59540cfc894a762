//! Finds the zone in which a pool's rollout was under way before this plan.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::mem::ManuallyDrop;

use mortise_sdk::{Disruption, Duration, Evaluation, Node, Pool, Reasons, Timestamp, warn};

/// A plugin's reason has no time at which it began. In its rollout, a node that is younger than
/// this many seconds counts as a replacement.
const RECENT: i64 = 3600;

/// Nodes without the label share the zone `None`.
type Zone = Option<String>;

pub struct Survey {
    pub key: String,
    pub skip_stuck_after: Option<Duration>,
    pub reasons: Reasons,
    /// The leaving nodes, each with the start of its disruption. They are read once for all pools.
    pub leaving: OnceCell<Vec<(Node, Timestamp)>>,
}

/// The one zone of a pool in which nodes may go.
pub struct ActiveZone {
    pub zone: Zone,
    pub message: String,
    /// When the zone will have been stuck for so long that the rollout moves on.
    pub skipped_at: Option<Timestamp>,
}

impl ActiveZone {
    pub fn new(zone: Zone, cause: &str, skipped_at: Option<Timestamp>) -> Self {
        let name = zone.as_deref().unwrap_or("the nodes without a zone");
        Self { message: format!("the rollout stays in {name}, where {cause}"), zone, skipped_at }
    }
}

impl Survey {
    pub fn zone_of(&self, node: &Node) -> Zone {
        node.label(&self.key)
    }

    pub fn covers(&self, disruption: &Disruption) -> bool {
        disruption.reason().is_some_and(|reason| self.reasons.cover(&reason))
    }

    /// Prefers a zone with a leaving node that is not stuck, and then the zone that is furthest along.
    pub fn zone_under_way(&self, evaluation: &Evaluation, pool: &Pool) -> Option<ActiveZone> {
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
            let skipped_at =
                self.skip_stuck_after.map(|skip_stuck_after| started_at + skip_stuck_after.0);
            if node.pool_name() != Some(pool.name()) {
                continue;
            } else if skipped_at.is_none_or(|time| evaluation.now() < time) {
                return Some(ActiveZone::new(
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
        if share == 0 && stuck.is_empty() {
            // The rollout has not begun, so the first pick may choose any zone.
            return None;
        }
        let cause = if share > 0 { "it is furthest along" } else { "no drain is stuck" };
        Some(ActiveZone::new(zone, cause, None))
    }

    fn leaving(&self, evaluation: &Evaluation) -> &[(Node, Timestamp)] {
        self.leaving.get_or_init(|| {
            let history = ManuallyDrop::new(evaluation.history());
            let mut leaving = Vec::new();
            for disruption in history.iter() {
                if let Some(node) = disruption.node()
                    && self.covers(disruption)
                {
                    leaving.push((node, disruption.started_at()));
                }
            }
            leaving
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
                Some(reason) if node.is_blocked(&reason) => {}
                Some(_) => free.push(node),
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
