//! Keeps the record of disruptions, and its ConfigMap in step with it.

use std::sync::Arc;
use std::time::Instant;

use foldhash::{HashMap, HashSet};
use serde_json::{Value, json};

use super::messages::Request;
use super::{details, pool_events};
use crate::cluster::{
    Cluster, ControllerNote, Details, Downtime, Labels, Node, PoolEvent, Record, Recorded,
};
use crate::controller::failure::{ApiError, Backoff};
use crate::plan::{Plan, Steering, Verdict};
use crate::time::{Duration, Time};

const KEPT_FOR: Duration = Duration::days(31);

/// They take far more room than the rest of an entry.
const WORKLOADS_KEPT_FOR: Duration = Duration::days(7);

/// A ConfigMap holds 1 MiB, of which the rest is for the note on the controller.
const MOST_BYTES: usize = 900_000;

/// Karpenter's Events last an hour by default, and tell what happened in a shorter absence.
const LONGEST_BRIDGED: Duration = Duration::minutes(15);

/// A shorter one is a change of leader.
const SHORTEST_DOWNTIME: Duration = Duration::seconds(10);
const MOST_DOWNTIMES: usize = 50;

/// It is read this often, to notice that it was deleted or changed.
const CHECK_EVERY: std::time::Duration = std::time::Duration::from_secs(10);

pub(super) struct History {
    /// Shared with what is stored while the two are the same, since comparing them takes long.
    pub(super) record: Arc<Record>,
    /// When this or an earlier leader last saw the cluster.
    pub(super) watched_until: Option<Time>,
    /// Until the first plan of a term: when an earlier leader last saw the cluster.
    unled_since: Option<Time>,
    /// Whether an earlier leader has saved one.
    should_exist: bool,
    stored: Stored,
    /// It existed when it was last read or saved.
    has_existed: bool,
    /// Whether any read has succeeded.
    pub(super) is_loaded: bool,
    pub(super) has_failed: bool,
    call: Option<Call>,
    /// `None` is at once.
    read_at: Option<Instant>,
    backoff: Backoff,
}

enum Stored {
    Unknown,
    Missing,
    /// The ConfigMap as it was last read or written, and what it holds.
    As(Value, Arc<Record>),
}

enum Call {
    Read,
    Save(Arc<Record>),
    /// It was made for an earlier term.
    Void,
}

impl History {
    pub(super) fn new(now: Time) -> Self {
        Self {
            record: Record::new(now).into(),
            watched_until: None,
            unled_since: None,
            should_exist: false,
            stored: Stored::Unknown,
            has_existed: false,
            is_loaded: false,
            has_failed: false,
            call: None,
            read_at: None,
            backoff: Backoff::default(),
        }
    }

    /// Another leader may have written it since. What we had not saved is kept.
    pub(super) fn begin_term(&mut self, now: Time, watched_until: Option<Time>) {
        let (call, new) = (self.call.take().map(|_| Call::Void), Self::new(now));
        let is_unbroken = self.is_loaded && watched_until <= self.watched_until;
        let (record, watched_until) = match is_unbroken {
            true => (self.record.clone(), self.watched_until),
            false => (new.record.clone(), watched_until),
        };
        *self = Self {
            record,
            watched_until,
            unled_since: watched_until.filter(|_| !is_unbroken),
            should_exist: watched_until.is_some() && !is_unbroken,
            call,
            ..new
        };
    }

    pub(super) fn check_now(&mut self) {
        self.read_at = None;
    }

    pub(super) fn is_saved(&self) -> bool {
        matches!(&self.stored, Stored::As(_, stored) if Arc::ptr_eq(stored, &self.record) || *stored == self.record)
    }

    fn record_mut(&mut self) -> &mut Record {
        Arc::make_mut(&mut self.record)
    }

    /// Whether all that can be done for it is done.
    pub(super) fn is_at_rest(&self) -> bool {
        self.call.is_none() && self.read_at.is_some() && (self.has_failed || self.is_saved())
    }

    pub(super) fn is_sound(&self) -> bool {
        self.is_loaded && !self.has_failed
    }

    pub(super) fn has_stored(&self, claim: &str) -> bool {
        let has =
            |record: &Record| record.disruptions.iter().rev().any(|each| *each.claim == *claim);
        let is_being_dropped = matches!(&self.call, Some(Call::Save(next)) if !has(next));
        matches!(&self.stored, Stored::As(_, stored) if has(stored)) && !is_being_dropped
    }

    /// A leader that did not know when a rollout began would take its new nodes for old ones.
    pub(super) fn has_stored_rollouts(&self) -> bool {
        let own = &self.record.memory.rollouts;
        own.is_empty()
            || self.is_saved()
            || matches!(&self.stored, Stored::As(_, stored) if stored.memory.rollouts == *own)
    }

    /// An observer reads it once, and writes nothing.
    pub(super) fn poll(&mut self, now: Instant, may_write: bool) -> Option<Request> {
        if self.call.is_some() || !may_write && self.read_at.is_some() {
            return None;
        }
        if self.read_at <= Some(now) {
            (self.call, self.read_at) = (Some(Call::Read), Some(now + CHECK_EVERY));
            return Some(Request::ReadHistory);
        }
        let mut config_map = match &self.stored {
            Stored::As(_, stored) if self.is_saved() => {
                self.record = stored.clone();
                return None;
            }
            Stored::As(config_map, _) => config_map.clone(),
            Stored::Missing => {
                let metadata = json!({"name": Record::CONFIG_MAP, "labels": {"app.kubernetes.io/name": "mortise"}});
                json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata})
            }
            Stored::Unknown => return None,
        };
        config_map["data"][Record::KEY] = self.text().into();
        if let Some(note) = &self.record.controller {
            config_map["data"][Record::CONTROLLER_KEY] = json!(note).to_string().into();
        }
        self.call = Some(Call::Save(self.record.clone()));
        Some(Request::SaveHistory(config_map))
    }

    pub(super) fn wake_at(&self) -> Option<Instant> {
        self.read_at.filter(|_| self.call.is_none())
    }

    /// Returns what is worth a warning.
    pub(super) fn handle(
        &mut self,
        now: super::Now,
        reply: Result<Option<Value>, ApiError>,
    ) -> Option<String> {
        let (verb, outcome) = match self.call.take()? {
            Call::Void => return None,
            Call::Read => ("read", reply.and_then(|config_map| self.load(config_map, now.time))),
            Call::Save(record) => (
                "save",
                reply.map(|config_map| {
                    self.stored = Stored::As(config_map.unwrap_or_default(), record);
                    None
                }),
            ),
        };
        match outcome {
            Ok(warning) => {
                self.has_existed = matches!(self.stored, Stored::As(..));
                if verb == "save" || self.is_saved() {
                    (self.has_failed, self.backoff) = (false, Backoff::default());
                }
                warning
            }
            Err(error) => {
                (self.stored, self.has_failed) = (Stored::Unknown, true);
                self.read_at = Some(now.instant + self.backoff.after(&error));
                Some(format!(
                    "cannot {verb} the history, so an enforcing mortise lets no further node go: {error}"
                ))
            }
        }
    }

    /// What is in memory and not in it is kept.
    fn load(&mut self, config_map: Option<Value>, now: Time) -> Result<Option<String>, ApiError> {
        let mut warning = None;
        match (config_map, &self.stored) {
            (Some(read), Stored::As(known, _)) if read == *known => {}
            (Some(read), _) => {
                let record = Record::of_config_map(&read).map_err(ApiError::other)?;
                self.record = record.clone().merge(Record::clone(&self.record)).into();
                self.stored = Stored::As(read, record.into());
            }
            (None, _) => {
                if self.has_existed {
                    warning = Some(format!(
                        "the ConfigMap {} was deleted, so it is written again from memory",
                        Record::CONFIG_MAP
                    ));
                } else if !self.is_loaded && self.should_exist {
                    warning = self.note_gap(now);
                }
                self.stored = Stored::Missing;
            }
        }
        self.is_loaded = true;
        Ok(warning)
    }

    /// Before each plan. Returns a warning if no controller has watched for too long.
    pub(super) fn note_absence(&mut self, now: Time) -> Option<String> {
        self.watched_until.filter(|since| now - *since > LONGEST_BRIDGED)?;
        self.note_gap(now)
    }

    fn note_gap(&mut self, now: Time) -> Option<String> {
        // A reason may have ended and begun again meanwhile.
        self.record_mut().memory.reasons_since.clear();
        let is_new = self
            .record_mut()
            .gap_until
            .replace(now)
            .is_none_or(|known| now - known > LONGEST_BRIDGED);
        is_new.then(|| {
            "the history has a gap up to now, as no controller was recording; rate limits assume that as many nodes went in that time as they allow".into()
        })
    }

    pub(super) fn note_controller(&mut self, note: ControllerNote) {
        self.record_mut().controller = Some(note);
    }

    /// Returns those that are new.
    pub(super) fn note_pool_events(&mut self, steering: &Steering) -> Vec<PoolEvent> {
        let oldest = steering.situation.now - KEPT_FOR;
        let is_back = self.is_back_at(steering.situation.now);
        pool_events::note(&mut self.record_mut().pool_events, steering, oldest, is_back)
    }

    /// Whether the plan of this time is the first after a downtime.
    fn is_back_at(&self, now: Time) -> bool {
        self.record.downtimes.last().is_some_and(|downtime| downtime.until == Some(now))
    }

    /// `marks` are the NodeClaims that are about to be marked. They are on record first, so that no
    /// crash can lose a disruption of ours. Until its pool `is_settled`, Karpenter may yet take a
    /// node whose mark is undone. Returns the disruptions that are seen to have begun.
    pub(super) fn note_plan(
        &mut self,
        (plan, steering): (&Plan, &Steering),
        marks: &HashSet<&str>,
        is_settled: impl Fn(&Node) -> bool,
    ) -> Vec<Recorded> {
        if let Some(from) = self.unled_since.take().filter(|at| plan.at - *at > SHORTEST_DOWNTIME) {
            let downtimes = &mut self.record_mut().downtimes;
            downtimes.push(Downtime { from, until: Some(steering.situation.now) });
            downtimes.drain(..downtimes.len().saturating_sub(MOST_DOWNTIMES));
        }
        let cluster = &steering.situation.cluster;
        let watched_until = self.watched_until.filter(|_| !self.is_back_at(steering.situation.now));
        self.record_mut().memory.clone_from(&steering.memory);
        let (entries, mut begun) = (&mut self.record_mut().disruptions, Vec::new());
        let places: HashMap<_, _> =
            entries.iter().enumerate().map(|(place, each)| (each.claim.clone(), place)).collect();
        let mut called_off = HashSet::default();
        for (node, planned) in cluster.nodes().iter().zip(&plan.nodes) {
            let Some(claim) = node.claim_name() else { continue };
            let seen = || {
                Recorded::of(node, planned.reason.as_ref(), node.leaving_since().unwrap_or(plan.at))
            };
            match (places.get(claim).map(|&place| &mut entries[place]), planned.verdict) {
                (Some(known), Verdict::Leaving)
                    if known.pending || known.reason.is_none() && planned.reason.is_some() =>
                {
                    // Its drain may have begun.
                    let workloads =
                        node.workloads_and(known.workloads.as_deref().unwrap_or_default());
                    let (was_pending, seen) = (known.pending, seen());
                    let details = if known.reason == seen.reason {
                        known.details.clone()
                    } else {
                        Details::default()
                    };
                    *known = Recorded { workloads: Some(workloads.into()), details, ..seen };
                    begun.extend(was_pending.then(|| known.clone()));
                }
                (Some(_), Verdict::Leaving) => {}
                // A NodeClaim that never had a Node disrupts nothing.
                (None, Verdict::Leaving) if node.object.is_some() => {
                    entries.push(seen());
                    begun.push(seen());
                }
                (None, _) if marks.contains(claim) => {
                    entries.push(Recorded { pending: true, ..seen() })
                }
                (Some(known), _) if marks.contains(claim) => {
                    let (started_at, seen) = (known.started_at, seen());
                    // A plugin's message may change with the clock, and a mark waits until its entry is saved.
                    let details = if known.reason == seen.reason {
                        known.details.clone()
                    } else {
                        Details::default()
                    };
                    *known = Recorded { pending: true, started_at, details, ..seen }
                }
                (Some(_), _) if node.mark().is_none() && is_settled(node) => {
                    called_off.insert(claim);
                }
                _ => {}
            }
        }
        // What Events tell of a short absence, before they expire.
        let missed = crate::rules::unrecorded(cluster).into_iter().filter(|each| {
            plan.at - each.started_at() < LONGEST_BRIDGED * 2
                && !places.contains_key(each.node_name())
        });
        entries.extend(missed.map(|each| Recorded {
            node: each.node_name().into(),
            claim: each.node_name().into(),
            pool: each.pool_name.clone(),
            reason: each.reason().map(|reason| reason.name().into()),
            started_at: each.started_at(),
            pending: false,
            labels: Labels::default(),
            workloads: None,
            details: Details::default(),
        }));
        entries.retain(|each| !called_off.contains(&*each.claim));
        entries.sort_by(|a, b| (a.started_at, &a.claim).cmp(&(b.started_at, &b.claim)));
        details::note(entries, (&steering.situation, &plan.nodes), watched_until);
        // A day at a time, so that it is seldom a write of its own.
        let expiry = plan.at.date_naive() - WORKLOADS_KEPT_FOR;
        entries
            .iter_mut()
            .take_while(|each| each.started_at.date_naive() < expiry)
            .for_each(|each| each.workloads = None);
        if entries
            .first()
            .is_some_and(|oldest| plan.at - oldest.started_at > KEPT_FOR + Duration::days(1))
        {
            self.forget_before(plan.at - KEPT_FOR);
        }
        self.watched_until = Some(plan.at);
        begun
    }

    /// Whatever takes those nodes later does not take them for our reason.
    pub(super) fn forget_undone_marks(&mut self, cluster: &Cluster) {
        let unmarked =
            cluster.nodes().iter().filter(|node| node.mark().is_none() && !node.is_leaving());
        let claims: HashSet<_> = unmarked.filter_map(Node::claim_name).collect();
        self.record_mut().disruptions.retain(|each| !claims.contains(&*each.claim));
    }

    fn forget_before(&mut self, time: Time) {
        self.record_mut().disruptions.retain(|each| each.started_at >= time);
        self.record_mut().known_since = self.record.known_since.max(time);
    }

    /// Cut to fit: first the oldest workloads, then the oldest details, and then the oldest entries.
    fn text(&mut self) -> String {
        loop {
            let (text, entries) =
                (json!(*self.record).to_string(), &mut self.record_mut().disruptions);
            if text.len() <= MOST_BYTES {
                return text;
            }
            let detailed = entries.iter().filter(|each| each.workloads.is_some()).count();
            if detailed > 0 {
                let oldest = entries.iter_mut().filter(|each| each.workloads.is_some());
                oldest.take(detailed / 10 + 1).for_each(|each| each.workloads = None);
                continue;
            }
            let has_details =
                |each: &Recorded| !each.details.under_way && each.details != Details::default();
            let detailed = entries.iter().filter(|each| has_details(each)).count();
            if detailed > 0 {
                let oldest = entries.iter_mut().filter(|each| has_details(each));
                oldest.take(detailed / 10 + 1).for_each(|each| each.details = Details::default());
                continue;
            }
            if entries.is_empty() {
                self.record_mut().memory.reasons_since.clear();
                return json!(*self.record).to_string();
            }
            let cut = entries[entries.len() / 10].started_at + Duration::seconds(1);
            self.forget_before(cut);
            // A limit whose span reaches that far back would count too few.
            self.record_mut().gap_until = self.record.gap_until.max(Some(cut));
        }
    }
}
