//! Finds the zone in which a pool's rollout was under way before this plan.

use std::collections::BTreeMap;

use mortise_sdk::{Disruption, Duration, Evaluation, Node, Pool, Reasons, Timestamp};

pub struct Survey {
    pub key: String,
    pub patience: Option<Duration>,
    pub reasons: Reasons,
}

pub struct Stay {
    /// Nodes without the label are a zone of their own.
    pub zone: Option<String>,
    pub message: String,
    /// When it will have been stuck for too long.
    pub skipped_at: Option<Timestamp>,
}

impl Stay {
    pub fn in_zone(zone: Option<String>, sign: String, skipped_at: Option<Timestamp>) -> Self {
        let name = zone.as_deref().unwrap_or("the nodes without a zone");
        Self { message: format!("the rollout stays in {name}, where {sign}"), zone, skipped_at }
    }
}

#[derive(Default)]
struct Zone {
    /// The nodes that are still to go, and whether Karpenter's own blockers hold each.
    due: Vec<(Node, bool)>,
    /// When each of its other nodes was created.
    others: Vec<Timestamp>,
    last_start: Option<Timestamp>,
}

impl Survey {
    pub fn zone_of(&self, node: &Node) -> Option<String> {
        node.label(&self.key)
    }

    pub fn covers(&self, disruption: &Disruption) -> bool {
        disruption.reason().is_some_and(|reason| self.reasons.cover(&reason))
    }

    pub fn zone_under_way(&self, evaluation: &Evaluation, pool: &Pool) -> Option<Stay> {
        let name = Some(pool.name());
        let history = evaluation
            .history()
            .into_iter()
            .filter(|each| each.pool_name() == name && self.covers(each));
        let mut zones = self.zones(pool);
        for disruption in history {
            let (zone, skipped_at) =
                (disruption.label(&self.key), self.skipped_at(disruption.started_at()));
            let is_leaving = disruption.node().is_some();
            if is_leaving && skipped_at.is_none_or(|time| evaluation.now() < time) {
                return Some(Stay::in_zone(
                    zone,
                    format!("{} is leaving", disruption.node_name()),
                    skipped_at,
                ));
            }
            if is_leaving || zone.is_some() {
                zones.entry(zone).or_default().last_start = Some(disruption.started_at());
            }
        }
        self.between_waves(evaluation.now(), zones)
    }

    fn zones(&self, pool: &Pool) -> BTreeMap<Option<String>, Zone> {
        let mut zones: BTreeMap<_, Zone> = BTreeMap::new();
        for node in pool.nodes().into_iter().filter(|node| !node.is_leaving()) {
            let zone = zones.entry(self.zone_of(&node)).or_default();
            match node.reasons().into_iter().find(|reason| self.reasons.cover(reason)) {
                Some(reason) => {
                    let is_blocked = node.is_blocked(&reason);
                    zone.due.push((node, is_blocked));
                }
                None => zone.others.extend(node.created_at()),
            }
        }
        zones
    }

    /// With no node leaving, the zone to finish is the one of the latest known start. A dump does
    /// not tell where gone nodes were, so else it is the one with the largest share of nodes that
    /// are newer than the drift.
    fn between_waves(&self, now: Timestamp, zones: BTreeMap<Option<String>, Zone>) -> Option<Stay> {
        let due = zones.values().flat_map(|zone| &zone.due);
        let drift_began = due.filter_map(|(node, _)| node.claim_condition("Drifted")?.since).min();
        let begun = zones.into_iter().filter_map(|(name, zone)| {
            let (first, _) = zone.due.first()?;
            let replacements = zone
                .others
                .iter()
                .copied()
                .filter(|created| drift_began.is_some_and(|began| *created > began));
            let last_progress = replacements.clone().chain(zone.last_start).max()?;
            let replaced = replacements.count();
            let rank = (zone.last_start, replaced * 1000 / (replaced + zone.due.len()));
            if zone.due.iter().any(|(_, is_blocked)| !is_blocked) {
                return Some((
                    rank,
                    Stay::in_zone(name, format!("{} more are due", zone.due.len()), None),
                ));
            }
            let skipped_at = self.skipped_at(last_progress);
            let stay = Stay::in_zone(name, format!("{} is stuck", first.name()), skipped_at);
            skipped_at.is_none_or(|time| now < time).then_some((rank, stay))
        });
        begun.max_by_key(|(rank, _)| *rank).map(|(_, stay)| stay)
    }

    fn skipped_at(&self, since: Timestamp) -> Option<Timestamp> {
        self.patience.map(|patience| since + patience.0)
    }
}
