//! Tracks how writing to each object has gone: what was refused, and what someone else has undone.
//!
//! Each failure in a row, and each revert, makes the next write to that object wait longer. After a
//! whole `--turn` of failures the object is given up, and its node is passed over for
//! `--retry-after`.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use mortise_engine::cluster::DELETION_COST;
use mortise_engine::cluster::annotations::{DO_NOT_DISRUPT, HASH, HOLD, HOLD_CAUSE, HOLD_UNTIL};
use mortise_engine::cluster::pauses::PAUSED;
use mortise_engine::input::Watched;
use mortise_engine::time::Time;

use super::messages::Now;
use crate::failure::{ApiError, Backoff};
use crate::levers::{OUR_HASH_PREFIX, REPLACED};
use crate::options::{Options, std_duration};
use crate::steps::Outcomes;
use crate::write::{Change, Target, Write};

/// Failures that are further apart are not in a row.
const FAILURES_LAST: Duration = Duration::from_secs(120);
/// Reverts that are further apart are not in a row.
pub(super) const REVERTS_LAST: Duration = Duration::from_secs(600);

#[derive(Default)]
pub(super) struct Attempts(BTreeMap<Target, Attempt>);

#[derive(Default)]
struct Attempt {
    failures: Option<Failures>,
    /// Until when the node is passed over, once writes have failed for a whole turn.
    passed_over_until: Option<Time>,
    /// Our last write and its time, for as long as the object shows it.
    made: Option<(Write, Instant)>,
    /// The wait that grows with each revert, and the time before which nothing is written again.
    reverts: Option<(Backoff, Instant)>,
}

struct Failures {
    first: Instant,
    last: Instant,
    backoff: Backoff,
    retry_at: Instant,
    /// The version that the last write named, if it met a conflict. A write with a newer version
    /// may be tried at once.
    outdated: Option<Option<u64>>,
    is_given_up: bool,
}

/// Where a failure stands in a row of failures.
#[derive(Debug, PartialEq)]
pub(super) enum Failure {
    First,
    Further,
    /// The failure ends a whole turn of failures.
    Last,
}

impl Attempts {
    pub(super) fn retry_at(&self, write: &Write) -> Option<Instant> {
        let attempt = self.0.get(&write.target)?;
        let failures = attempt
            .failures
            .as_ref()
            .filter(|failures| failures.outdated.is_none_or(|version| version >= write.version));
        failures
            .map(|failures| failures.retry_at)
            .max(attempt.reverts.as_ref().map(|(_, until)| *until))
    }

    pub(super) fn note_sent(&mut self, write: &Write) {
        if let Some(attempt) = self.0.get_mut(&write.target) {
            attempt.made = None;
        }
    }

    pub(super) fn note_made(&mut self, now: Instant, write: &Write) {
        let attempt = self.0.entry(write.target.clone()).or_default();
        (attempt.failures, attempt.passed_over_until) = (None, None);
        attempt.made = Some((write.clone(), now));
    }

    pub(super) fn note_failure(
        &mut self,
        now: Now,
        write: &Write,
        error: &ApiError,
        options: &Options,
    ) -> Failure {
        let at = now.instant;
        let attempt = self.0.entry(write.target.clone()).or_default();
        let known = attempt.failures.take().filter(|failures| at - failures.last < FAILURES_LAST);
        let mut which = if known.is_some() { Failure::Further } else { Failure::First };
        let failures = attempt.failures.insert(known.unwrap_or(Failures {
            first: at,
            last: at,
            backoff: Backoff::default(),
            retry_at: at,
            outdated: None,
            is_given_up: false,
        }));
        (failures.last, failures.retry_at) = (at, at + failures.backoff.after(error));
        // A conflict that a newer version has ended was no refusal, so the wait for a turn begins anew.
        let outdated = if error.is_outdated() { Some(write.version) } else { None };
        if std::mem::replace(&mut failures.outdated, outdated) != outdated {
            failures.first = at;
        }
        let turn_ends = failures.first + std_duration(options.turn);
        if at < turn_ends {
            failures.retry_at = failures.retry_at.min(turn_ends);
            return which;
        }
        if !std::mem::replace(&mut failures.is_given_up, true) {
            which = Failure::Last;
        }
        attempt.passed_over_until = Some(now.time + options.retry_after);
        which
    }

    /// Returns our last write to the object, if the object no longer shows it.
    pub(super) fn note_object(
        &mut self,
        now: Instant,
        target: &Target,
        object: Option<&Watched>,
    ) -> Option<Write> {
        let Some(object) = object else {
            self.0.remove(target);
            return None;
        };
        let attempt = self.0.get_mut(target)?;
        let (write, made_at) = attempt.made.take_if(|(write, _)| !shows(object, &write.change))?;
        let known = attempt.reverts.take().filter(|(_, until)| now < *until + REVERTS_LAST);
        let mut backoff = known.map(|(backoff, _)| backoff).unwrap_or_default();
        // The wait counts from our write, so that what is reverted only now and then is corrected at once.
        let until = now.max(made_at + backoff.next_delay());
        attempt.reverts = Some((backoff, until));
        Some(write)
    }

    /// Forgets our last writes and the objects that are gone. Watches that start anew may miss
    /// deletions and another leader's writes.
    pub(super) fn forget_writes(&mut self, exists: impl Fn(&Target) -> bool) {
        self.0.retain(|target, _| exists(target));
        for attempt in self.0.values_mut() {
            attempt.made = None;
        }
    }

    /// Ends every wait, since a stop has no time for them.
    pub(super) fn forget_waits(&mut self, now: Instant) {
        for attempt in self.0.values_mut() {
            attempt.reverts = None;
            if let Some(failures) = &mut attempt.failures {
                failures.backoff = Backoff::default();
                failures.retry_at = now;
            }
        }
    }

    pub(super) fn outcomes(&self, now: Instant) -> Outcomes {
        let mut outcomes = Outcomes::default();
        for (target, attempt) in &self.0 {
            let failures =
                attempt.failures.as_ref().filter(|failures| now - failures.last < FAILURES_LAST);
            let is_given_up = failures.is_some_and(|failures| failures.is_given_up);
            let is_refused =
                is_given_up || failures.is_some_and(|failures| failures.outdated.is_none());
            if is_refused {
                outcomes.refused.insert(target.clone());
            }
            if is_given_up {
                outcomes.given_up.insert(target.clone());
            }
        }
        outcomes
    }

    pub(super) fn unwritable(&self) -> BTreeMap<Target, Time> {
        let all = self.0.iter();
        all.filter_map(|(target, attempt)| {
            attempt.passed_over_until.map(|until| (target.clone(), until))
        })
        .collect()
    }
}

/// Whether the object still shows the part of a change that only we may alter. A person may take a
/// hold over or set their own, and Karpenter may give an unmarked claim a new hash.
fn shows(object: &Watched, change: &Change) -> bool {
    match change {
        Change::Pool { .. } | Change::Gate(_) | Change::Guard(_) | Change::Revocation(_) => true,
        Change::AnnotationsAnd(_, more)
            if more["spec"]["unschedulable"] == true && !object.is_cordoned() =>
        {
            false
        }
        Change::Annotations(changes) | Change::AnnotationsAnd(changes, _) => {
            changes.iter().all(|(key, value)| {
                let is_ours = match (*key, value.as_deref()) {
                    (DO_NOT_DISRUPT, value) => value == Some("true"),
                    (HOLD, value) => value.is_none(),
                    (HASH, value) => value.is_some_and(|hash| hash.starts_with(OUR_HASH_PREFIX)),
                    (key, _) => {
                        ![REPLACED, HOLD_CAUSE, HOLD_UNTIL, PAUSED, DELETION_COST].contains(&key)
                    }
                };
                !is_ours || object.annotation(key) == value.as_deref()
            })
        }
    }
}
