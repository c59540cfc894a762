//! Keeps the record of disruptions in its ConfigMap.

use std::time::Instant;

use serde_json::{Value, json};

use super::api::{Api, ApiError, Backoff};
use crate::cluster::{Cluster, Labels, Node, Reason, Record, Recorded};
use crate::plan::{Plan, Verdict};
use crate::time::{Duration, Time};

const KEPT_FOR: Duration = Duration::days(31);

/// A ConfigMap holds 1 MiB.
const MOST_BYTES: usize = 900_000;

/// Karpenter's Events last an hour by default, and tell what happened in a shorter absence.
const LONGEST_BRIDGED: Duration = Duration::minutes(15);

pub(super) struct History {
    api: Api,
    pub(super) record: Record,
    /// The ConfigMap as it was last read or written, and what it holds.
    stored: Option<(Value, Record)>,
    backoff: Backoff,
    /// After a failure, no call is made until then.
    resting_until: Instant,
}

impl History {
    pub(super) fn new(api: &Api, now: Time) -> Self {
        let record = Record {
            version: Record::VERSION,
            known_since: now,
            gap_until: None,
            disruptions: Vec::new(),
        };
        Self {
            api: api.clone(),
            record,
            stored: None,
            backoff: Backoff::default(),
            resting_until: Instant::now(),
        }
    }

    fn collection(&self) -> String {
        format!("/api/v1/namespaces/{}/configmaps", self.api.namespace)
    }

    /// How long it still rests after a failure.
    pub(super) fn rest(&self) -> std::time::Duration {
        self.resting_until.saturating_duration_since(Instant::now())
    }

    pub(super) fn note_failure(&mut self, error: &ApiError) {
        self.resting_until = Instant::now() + self.backoff.after(error);
    }

    /// Says whether there is one. What is in memory and not in it is kept.
    pub(super) async fn load(&mut self) -> Result<bool, ApiError> {
        self.stored = None;
        let Some(config_map) =
            self.api.get(&format!("{}/{}", self.collection(), Record::CONFIG_MAP)).await?
        else {
            return Ok(false);
        };
        let record = Record::of_config_map(&config_map).map_err(ApiError::other)?;
        self.record = record.clone().merge(self.record.clone());
        self.stored = Some((config_map, record));
        Ok(true)
    }

    /// `since` is when a controller last watched.
    pub(super) fn note_absence(&mut self, since: Time, now: Time) {
        if now - since > LONGEST_BRIDGED {
            self.note_gap(now);
        }
    }

    pub(super) fn note_gap(&mut self, now: Time) {
        if self.record.gap_until.is_none_or(|known| now - known > LONGEST_BRIDGED) {
            tracing::warn!(
                "the history has a gap up to now, which counts as spent for rate limits"
            );
        }
        self.record.gap_until = Some(now);
    }

    /// Before the mark is made, so that no crash can lose a disruption of ours.
    pub(super) fn note_mark(&mut self, node: &Node, reason: Option<&Reason>, now: Time) {
        self.record.disruptions.retain(|each| Some(&*each.claim) != node.claim_name());
        self.record.disruptions.push(Recorded { pending: true, ..Recorded::of(node, reason, now) });
    }

    /// While things are not `settled`, Karpenter may yet take a node whose mark is undone.
    pub(super) fn note_plan(&mut self, cluster: &Cluster, plan: &Plan, is_settled: bool) {
        let entries = &mut self.record.disruptions;
        let places: foldhash::HashMap<_, _> =
            entries.iter().enumerate().map(|(place, each)| (each.claim.clone(), place)).collect();
        let mut called_off = foldhash::HashSet::default();
        for (node, planned) in cluster.nodes().iter().zip(&plan.nodes) {
            let Some(claim) = node.claim_name() else { continue };
            let seen = || {
                Recorded::of(node, planned.reason.as_ref(), node.leaving_since().unwrap_or(plan.at))
            };
            match (places.get(claim).map(|&place| &mut entries[place]), planned.verdict) {
                (Some(known), Verdict::Leaving)
                    if known.pending || known.reason.is_none() && planned.reason.is_some() =>
                {
                    *known = seen()
                }
                (Some(_), Verdict::Leaving) => {}
                // A NodeClaim that never had a Node disrupts nothing.
                (None, Verdict::Leaving) if node.object.is_some() => entries.push(seen()),
                (Some(_), _) if node.mark().is_none() && is_settled => {
                    called_off.insert(claim);
                }
                _ => {}
            }
        }
        // What Events tell of a short absence, before they expire.
        let missed = crate::rules::unrecorded(cluster)
            .into_iter()
            .filter(|each| plan.at - each.started_at() < LONGEST_BRIDGED * 2);
        entries.extend(missed.map(|each| Recorded {
            node: each.node_name().into(),
            claim: each.node_name().into(),
            pool: each.pool_name.clone(),
            reason: each.reason().map(|reason| reason.name().into()),
            started_at: each.started_at(),
            pending: false,
            labels: Labels::default(),
        }));
        entries.retain(|each| !called_off.contains(&*each.claim));
        entries.sort_by(|a, b| (a.started_at, &a.claim).cmp(&(b.started_at, &b.claim)));
        if entries
            .first()
            .is_some_and(|oldest| plan.at - oldest.started_at > KEPT_FOR + Duration::days(1))
        {
            self.forget_before(plan.at - KEPT_FOR);
        }
    }

    /// Whatever takes those nodes later does not take them for our reason.
    pub(super) fn forget_undone_marks(&mut self, cluster: &Cluster) {
        let unmarked =
            cluster.nodes().iter().filter(|node| node.mark().is_none() && !node.is_leaving());
        let claims: foldhash::HashSet<_> = unmarked.filter_map(Node::claim_name).collect();
        self.record.disruptions.retain(|each| !claims.contains(&*each.claim));
    }

    fn forget_before(&mut self, time: Time) {
        self.record.disruptions.retain(|each| each.started_at >= time);
        self.record.known_since = self.record.known_since.max(time);
    }

    /// Writes nothing unless it has changed.
    pub(super) async fn save(&mut self) -> Result<(), ApiError> {
        if self.stored.is_none() {
            self.load().await?;
        }
        if self.stored.as_ref().is_some_and(|(_, stored)| *stored == self.record) {
            return Ok(());
        }
        let mut text = json!(self.record).to_string();
        while text.len() > MOST_BYTES {
            let entries = &self.record.disruptions;
            let cut = entries[entries.len() / 10].started_at + Duration::seconds(1);
            self.forget_before(cut);
            // A limit whose span reaches that far back would count too few.
            self.record.gap_until = self.record.gap_until.max(Some(cut));
            text = json!(self.record).to_string();
        }
        let metadata =
            json!({"name": Record::CONFIG_MAP, "labels": {"app.kubernetes.io/name": "mortise"}});
        let mut config_map = self.stored.take().map_or(
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}),
            |(stored, _)| stored,
        );
        config_map["data"][Record::KEY] = text.into();
        self.stored =
            Some((self.api.save(&self.collection(), &config_map).await?, self.record.clone()));
        self.backoff = Backoff::default();
        Ok(())
    }
}
