//! Keeps the record of disruptions, and its ConfigMap in step with it.
//!
//! The invariant: a pick is in the stored history before its mark or its permit is written, so no
//! crash can lose a disruption of ours. While the history cannot be read or saved, nothing opens. A
//! read is merged with what is in memory, and a ConfigMap that cannot be decoded is never
//! overwritten.

use std::sync::Arc;
use std::time::Instant;

use foldhash::HashSet;
use mortise_engine::cluster::{
    Cluster, ControllerNote, Downtime, Gate, GateReason, Node, Packed, PoolEvent, Reason, Record,
    Recorded, Text,
};
use mortise_engine::plan::Steering;
use mortise_engine::text::clipped;
use mortise_engine::time::{Duration, Time};
use serde_json::{Value, json};

use super::messages::{DOUBT_LASTS, Request};
use super::round::Round;
use super::{details, history_size, pool_events, recording};
use crate::failure::{ApiError, Backoff};
use crate::write::{Action, Change, Write};

const KEPT_FOR: Duration = Duration::days(31);

/// Workloads go sooner, since they take far more room than the rest of an entry.
const WORKLOADS_KEPT_FOR: Duration = Duration::days(7);

/// An absence up to this long is no gap. Karpenter's Events last an hour by default, and tell what
/// happened in it.
const LONGEST_BRIDGED: Duration = Duration::minutes(15);

/// A shorter time with no leader is only a change of leader.
const SHORTEST_DOWNTIME: Duration = Duration::seconds(10);
const MOST_DOWNTIMES: usize = 50;

/// The ConfigMap is read this often, to notice that it was deleted or changed.
const CHECK_EVERY: std::time::Duration = std::time::Duration::from_secs(10);

pub(super) struct History {
    /// The record shares its `Arc` with what is stored while the two are equal, since comparing
    /// them takes long.
    pub(super) record: Arc<Record>,
    /// When this or an earlier leader last saw the cluster.
    pub(super) watched_until: Option<Time>,
    /// When an earlier leader last saw the cluster. The first plan of a term takes this.
    unled_since: Option<Time>,
    /// A long absence was no gap, provided that the gate proves to be in force.
    relies_on_gate: bool,
    /// Whether an earlier leader has saved a history.
    pub(super) should_exist: bool,
    stored: Stored,
    packed: Packed,
    /// Whether the last plan of this term is on record.
    pub(super) has_last_plan: bool,
    /// Why the history could not be read or saved, as a sentence for `status`.
    pub(super) problem: Option<String>,
    /// Whether the ConfigMap existed when it was last read or saved.
    has_existed: bool,
    /// Whether any read has succeeded.
    pub(super) is_loaded: bool,
    pub(super) has_failed: bool,
    call: Option<Call>,
    /// When the next read is due. `None` means at once.
    read_at: Option<Instant>,
    /// Until then, a save that got no answer may yet replace what a read shows.
    doubt_until: Option<Instant>,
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
    /// The request was made for an earlier term, so its reply is ignored.
    Void,
}

impl History {
    pub(super) fn new(now: Time) -> Self {
        Self {
            record: Record::new(now).into(),
            watched_until: None,
            unled_since: None,
            relies_on_gate: false,
            should_exist: false,
            stored: Stored::Unknown,
            packed: Packed::default(),
            has_last_plan: false,
            problem: None,
            has_existed: false,
            is_loaded: false,
            has_failed: false,
            call: None,
            read_at: None,
            doubt_until: None,
            backoff: Backoff::default(),
        }
    }

    /// Starts over for a new term, since another leader may have written the ConfigMap. The record
    /// in memory is kept unless another leader has watched the cluster since.
    pub(super) fn begin_term(&mut self, now: Time, watched_until: Option<Time>) {
        let call = self.call.take().map(|_| Call::Void);
        let new = Self { call, doubt_until: self.doubt_until, ..Self::new(now) };
        let is_unbroken = self.is_loaded && watched_until <= self.watched_until;
        *self = if is_unbroken {
            Self { record: self.record.clone(), watched_until: self.watched_until, ..new }
        } else {
            Self {
                watched_until,
                unled_since: watched_until,
                should_exist: watched_until.is_some(),
                ..new
            }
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

    /// Whether the history is saved or has failed, with no request in flight or due at once.
    pub(super) fn is_at_rest(&self) -> bool {
        self.call.is_none() && self.read_at.is_some() && (self.has_failed || self.is_saved())
    }

    /// Whether an opening may be made. A mark or a permit is on record first, so that no crash can
    /// lose a disruption of ours.
    pub(super) fn allows(&self, write: &Write, gate: Option<&Gate>) -> bool {
        let is_on_record = match &write.change {
            Change::Gate(next) => next.permits.iter().all(|(claim, permit)| {
                gate.is_some_and(|gate| gate.permits.get(claim) == Some(permit))
                    || self.has_stored(claim, permit.reason)
            }),
            _ => {
                write.action != Action::Mark
                    || self.has_stored(&write.target.name, GateReason::Drifted)
            }
        };
        self.is_loaded && !self.has_failed && self.has_stored_rollouts() && is_on_record
    }

    /// Whether the ConfigMap has the claim's entry with this reason, and no save in flight drops
    /// it.
    fn has_stored(&self, claim: &str, stated: GateReason) -> bool {
        let has = |record: &Record| {
            let entry = record.disruptions.iter().rfind(|entry| *entry.claim == *claim);
            let reason = entry.and_then(|entry| entry.reason.as_deref()).map(Reason::named);
            reason.as_ref().and_then(GateReason::of).map(GateReason::as_stated) == Some(stated)
        };
        let is_being_dropped = matches!(&self.call, Some(Call::Save(next)) if !has(next));
        matches!(&self.stored, Stored::As(_, stored) if has(stored)) && !is_being_dropped
    }

    /// Whether the rollouts are stored. A leader that did not know when a rollout began would take
    /// its new nodes for old ones.
    fn has_stored_rollouts(&self) -> bool {
        let own = &self.record.memory.rollouts;
        own.is_empty()
            || self.is_saved()
            || matches!(&self.stored, Stored::As(_, stored) if stored.memory.rollouts == *own)
    }

    /// Returns the read or the save that is due. An observer reads once, and writes nothing.
    pub(super) fn poll(&mut self, now: Instant, may_write: bool) -> Option<Request> {
        if self.call.is_some()
            || self.doubt_until > Some(now)
            || !may_write && self.read_at.is_some()
        {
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
        history_size::write(Arc::make_mut(&mut self.record), &mut self.packed, &mut config_map);
        self.call = Some(Call::Save(self.record.clone()));
        Some(Request::SaveHistory(config_map))
    }

    pub(super) fn wake_at(&self) -> Option<Instant> {
        if self.call.is_some() {
            return None;
        }
        self.read_at.max(self.doubt_until)
    }

    /// Takes the reply to a read or a save, and returns a warning if there is cause for one.
    pub(super) fn handle(
        &mut self,
        now: super::Now,
        reply: Result<Option<Value>, ApiError>,
    ) -> Option<String> {
        let call = self.call.take()?;
        if !matches!(call, Call::Read) && reply.as_ref().is_err_and(ApiError::leaves_doubt) {
            self.doubt_until = Some(now.instant + DOUBT_LASTS);
        }
        let is_save = matches!(call, Call::Save(_));
        let outcome = match call {
            Call::Void => return None,
            Call::Read => reply.and_then(|config_map| self.load(config_map, now.time)),
            Call::Save(record) => reply.map(|config_map| {
                self.stored = Stored::As(config_map.unwrap_or_default(), record);
                None
            }),
        };
        match outcome {
            Ok(warning) => {
                self.has_existed = matches!(self.stored, Stored::As(..));
                if is_save || self.is_saved() {
                    (self.has_failed, self.problem, self.backoff) =
                        (false, None, Backoff::default());
                }
                warning
            }
            Err(error) => {
                (self.stored, self.has_failed) = (Stored::Unknown, true);
                let verb = if is_save { "save" } else { "read" };
                // A conflict only shows that someone else has written it.
                if error.code != Some(409) {
                    let problem = format!(
                        "The controller cannot {verb} its history, so it lets no further node go: {error}"
                    );
                    self.problem = Some(clipped(&problem, 1000));
                }
                self.read_at = Some(now.instant + self.backoff.after(&error));
                Some(format!(
                    "cannot {verb} the history, so an enforcing mortise lets no further node go: {error}"
                ))
            }
        }
    }

    /// Merges the ConfigMap that was read with the record in memory, and returns any warning.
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

    /// Returns a warning if no controller has watched for too long. It is called before each plan.
    /// No gated node can go without being on record, so an absence leaves a gap only if something
    /// was not gated.
    pub(super) fn note_absence(
        &mut self,
        now: Time,
        was_gated: impl FnOnce() -> bool,
    ) -> Option<String> {
        if self.watched_until.is_none_or(|since| now - since <= LONGEST_BRIDGED) {
            return None;
        }
        // A reason may have ended and begun again meanwhile.
        self.record_mut().memory.reasons_since.clear();
        self.relies_on_gate = was_gated();
        if self.relies_on_gate { None } else { self.note_gap(now) }
    }

    /// Turns an absence that relied on the gate into a gap, if the gate proves not to be in force.
    pub(super) fn note_proof(&mut self, is_in_force: bool, now: Time) -> Option<String> {
        let has_gap = std::mem::take(&mut self.relies_on_gate) && !is_in_force;
        if has_gap { self.note_gap(now) } else { None }
    }

    /// Settles the entries of nodes that had their turn and are gone, and returns them. It is
    /// called before each plan. Such a node counts as having begun as late as it can have, so that
    /// no rate is exceeded.
    pub(super) fn note_gone(
        &mut self,
        now: Time,
        gate: Option<&Gate>,
        exists: impl Fn(&Text) -> bool,
    ) -> Vec<Recorded> {
        let is_gone = |entry: &Recorded| entry.pending && !exists(&entry.claim);
        if !self.record.disruptions.iter().any(is_gone) {
            return Vec::new();
        }
        let mut gone = Vec::new();
        for entry in self.record_mut().disruptions.iter_mut().filter(|entry| is_gone(entry)) {
            let permit = gate.and_then(|gate| gate.permits.get(&entry.claim));
            entry.started_at = permit.map_or(now, |permit| permit.until.min(now));
            entry.pending = false;
            gone.push(entry.clone());
        }
        gone
    }

    fn note_gap(&mut self, now: Time) -> Option<String> {
        let is_new = self
            .record_mut()
            .gap_until
            .replace(now)
            .is_none_or(|known| now - known > LONGEST_BRIDGED);
        if !is_new {
            return None;
        }
        let warning = "the history has a gap up to now, as no controller was recording; \
                       rate limits assume that as many nodes went in that time as they allow";
        Some(warning.into())
    }

    pub(super) fn note_controller(&mut self, note: ControllerNote) {
        self.record_mut().controller = Some(note);
    }

    /// Adds the pools' new events, and returns them.
    pub(super) fn note_pool_events(&mut self, steering: &Steering) -> Vec<PoolEvent> {
        let oldest = steering.situation.now - KEPT_FOR;
        let is_back = self.is_back_at(steering.situation.now);
        pool_events::note(&mut self.record_mut().pool_events, steering, oldest, is_back)
    }

    /// Whether the plan of this time is the first after a downtime.
    fn is_back_at(&self, now: Time) -> bool {
        self.record.downtimes.last().is_some_and(|downtime| downtime.until == Some(now))
    }

    /// Brings the record up to date with a plan, and returns the disruptions that are seen to have
    /// begun. A pending entry stays for as long as its NodeClaim `may_yet_go`.
    pub(super) fn note_plan(
        &mut self,
        round: &Round,
        is_enforcing: bool,
        may_yet_go: impl Fn(&Text) -> bool,
    ) -> Vec<Recorded> {
        let Ok((plan, steering)) = &round.planned else { return Vec::new() };
        self.note_downtime(steering.situation.now);
        let watched_until =
            if self.is_back_at(steering.situation.now) { None } else { self.watched_until };
        self.record_mut().memory.clone_from(&steering.memory);
        // Workloads expire a day at a time, so that their expiry is seldom a write of its own.
        let expiry = plan.at.date_naive() - WORKLOADS_KEPT_FOR;
        self.record_mut().moved_at.retain(|_, time| time.date_naive() >= expiry);
        let entries = &mut self.record_mut().disruptions;
        let mut begun = recording::note_nodes(
            entries,
            plan,
            steering,
            &round.breaches,
            is_enforcing,
            may_yet_go,
        );
        begun.extend(recording::note_events(entries, &round.cluster, plan.at));
        entries.sort_by(|a, b| (a.started_at, &a.claim).cmp(&(b.started_at, &b.claim)));
        details::note(entries, &steering.situation, &plan.nodes, watched_until);
        for entry in entries.iter_mut().take_while(|entry| entry.started_at.date_naive() < expiry) {
            entry.workloads = None;
        }
        let oldest_entry = entries.first().map(|entry| entry.started_at);
        let oldest = self.record.tallies.iter().map(|tally| tally.until).chain(oldest_entry).min();
        if oldest.is_some_and(|oldest| plan.at - oldest > KEPT_FOR + Duration::days(1)) {
            self.forget_before(plan.at - KEPT_FOR);
        }
        self.watched_until = Some(plan.at);
        begun
    }

    /// Notes that nothing has changed since the last plan, so that what it put on record still
    /// holds.
    pub(super) fn note_no_change(&mut self, now: Time) {
        if self.has_last_plan {
            self.watched_until = self.watched_until.max(Some(now));
        }
    }

    /// Records the time with no leader, if this is the first plan of a term.
    pub(super) fn note_downtime(&mut self, now: Time) {
        if let Some(from) = self.unled_since.take().filter(|at| now - *at > SHORTEST_DOWNTIME) {
            let downtimes = &mut self.record_mut().downtimes;
            downtimes.push(Downtime { from, until: Some(now) });
            downtimes.drain(..downtimes.len().saturating_sub(MOST_DOWNTIMES));
        }
    }

    /// Drops the entries of nodes that have no mark or turn and are not leaving. Whatever takes
    /// those nodes later does not take them for our reason.
    pub(super) fn forget_undone_marks(&mut self, cluster: &Cluster) {
        let unmarked = cluster
            .nodes()
            .iter()
            .filter(|node| node.mark().is_none() && node.turn().is_none() && !node.is_leaving());
        let claims: HashSet<_> = unmarked.filter_map(Node::claim_name).collect();
        self.record_mut().disruptions.retain(|entry| !claims.contains(&*entry.claim));
    }

    fn forget_before(&mut self, time: Time) {
        self.record_mut().disruptions.retain(|entry| entry.started_at >= time);
        self.record_mut().tallies.retain(|tally| tally.until >= time);
        self.record_mut().known_since = self.record.known_since.max(time);
    }
}
