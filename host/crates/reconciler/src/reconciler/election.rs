//! Elects the leader by a Lease, since kube-rs has no election.
//!
//! The invariant: a leader stops writing after two thirds of the Lease's duration without a
//! renewal, and another replica takes over only once it has seen the Lease unchanged for the whole
//! duration. Each measures by its own monotonic clock, so clocks need not agree. Only `release`
//! takes the Lease sooner, and it waits out the [`Term::overlap`].

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use mortise_engine::cluster::Installation;
use mortise_engine::time::{Time, format_time};

use super::messages::{LONGEST_WRITE, Now, Request};
use crate::failure::{ApiError, Backoff};

/// The `leaseTransitions` of the last leader that gave the Lease up with no write on its way.
const SETTLED: &str = "mortise/settled";

/// What this process wants of the Lease.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum LeaseGoal {
    /// It only reads the Lease, and gives it up if it has it.
    Follow,
    Lead,
    /// It takes the Lease from whoever has it, for `release`.
    Seize,
}

/// Who had the Lease when it was last seen.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Holder {
    Nobody,
    /// We have the Lease, or have asked for it and got no answer.
    Us,
    Another,
}

#[derive(Debug, Clone, Copy)]
pub struct Term {
    /// When we took the Lease. A renewal does not change this.
    pub(super) began: Instant,
    /// The term ends then, well before anyone else may take over.
    valid_until: Instant,
    /// When the earlier leaders last saw the cluster.
    pub(super) watched_until: Option<Time>,
    /// How long the previous holder may go on writing, if the Lease was seized.
    pub overlap: Duration,
}

enum Call {
    Read,
    /// A save, with the term that holds if it succeeds.
    Save(Option<Term>),
}

pub struct Election {
    identity: String,
    duration: Duration,
    goal: LeaseGoal,
    pub(super) watched_until: Option<Time>,
    /// Why the history cannot be read or saved. The leader cannot tell that through the history.
    pub(super) problem: Option<String>,
    pub holder: Holder,
    /// Nobody else has been seen with the Lease since we had it, so what is open is ours to close.
    pub(super) was_last_leader: bool,
    /// Until then, a write of the leader before may yet be made.
    pub doubt_until: Option<Instant>,
    /// Whether no write can arrive any more, ours or the previous leader's.
    pub is_settled: bool,
    /// The `acquireTime` of our latest claim.
    acquired_at: Option<MicroTime>,
    /// Whether `release` has run since this process first saw the Lease.
    pub(super) is_released: bool,
    term: Option<Term>,
    call: Option<Call>,
    /// When the next read is due. `None` means at once.
    due: Option<Instant>,
    backoff: Backoff,
    /// The record of another holder, and since when it has not changed.
    observed: Option<(LeaseSpec, Instant)>,
    /// The Lease's note of a release, as it was when this process first saw the Lease.
    released_by: Option<Option<String>>,
}

impl Election {
    pub fn new(identity: String, duration: Duration) -> Self {
        Self {
            identity,
            duration,
            goal: LeaseGoal::Follow,
            watched_until: None,
            problem: None,
            holder: Holder::Nobody,
            was_last_leader: false,
            doubt_until: None,
            is_settled: false,
            acquired_at: None,
            is_released: false,
            term: None,
            call: None,
            due: None,
            backoff: Backoff::default(),
            observed: None,
            released_by: None,
        }
    }

    pub(super) fn period(&self) -> Duration {
        self.duration / 6
    }

    pub fn term(&self, now: Instant) -> Option<Term> {
        self.term.filter(|term| now < term.valid_until && self.goal != LeaseGoal::Follow)
    }

    pub fn set_goal(&mut self, goal: LeaseGoal) {
        if std::mem::replace(&mut self.goal, goal) != goal {
            self.due = None;
        }
    }

    pub fn poll(&mut self, now: Instant) -> Option<Request> {
        if self.call.is_some() || self.is_released || self.due > Some(now) {
            return None;
        }
        self.call = Some(Call::Read);
        self.due = Some(now + self.period());
        Some(Request::ReadLease)
    }

    pub(super) fn wake_at(&self, now: Instant) -> Option<Instant> {
        let due = if self.call.is_none() && !self.is_released { self.due } else { None };
        due.into_iter().chain(self.term(now).map(|term| term.valid_until)).min()
    }

    /// Takes a reply, and returns the request that follows from it, or a failure that is worth
    /// telling.
    pub fn handle(
        &mut self,
        now: Now,
        reply: Result<Option<Box<Lease>>, ApiError>,
    ) -> Result<Option<Request>, ApiError> {
        match (self.call.take(), reply) {
            (_, Err(error)) => {
                self.due = Some(now.instant + self.backoff.after(&error).min(self.period()));
                return if error.code == Some(409) { Ok(None) } else { Err(error) };
            }
            (Some(Call::Read), Ok(lease)) => {
                return Ok(self.decide(now, lease).map(Request::SaveLease));
            }
            (Some(Call::Save(term)), Ok(_)) => {
                (self.term, self.backoff) = (term, Backoff::default());
                self.holder = if term.is_some() { Holder::Us } else { Holder::Nobody };
                if self.goal == LeaseGoal::Seize {
                    (self.goal, self.released_by) =
                        (LeaseGoal::Lead, Some(Some(self.identity.clone())));
                }
            }
            (None, Ok(_)) => {}
        }
        Ok(None)
    }

    /// Takes the Lease as it was read. Returns the Lease to save, if we take, renew or give it up.
    fn decide(&mut self, now: Now, lease: Option<Box<Lease>>) -> Option<Box<Lease>> {
        let exists = lease.is_some();
        let mut lease = lease.unwrap_or_default();
        lease.metadata.name = Some(Installation::LEASE.into());
        let mut spec = lease.spec.take().unwrap_or_default();
        self.holder = match spec.holder_identity.as_deref().unwrap_or_default() {
            "" => Holder::Nobody,
            name if name == self.identity => Holder::Us,
            _ => Holder::Another,
        };
        let released_by = annotation(&lease, Installation::RELEASED_BY).cloned();
        let first_seen = self.released_by.get_or_insert_with(|| released_by.clone());
        self.is_released =
            self.goal != LeaseGoal::Seize && released_by.is_some() && *first_seen != released_by;
        if self.holder == Holder::Another || self.is_released {
            self.was_last_leader = false;
        }
        if self.holder != Holder::Us || self.is_released {
            self.term = None;
        }
        // The holder of a Lease that was deleted goes on until it notices.
        if exists && self.observed.as_ref().is_none_or(|(known, _)| *known != spec) {
            self.observed = if self.holder == Holder::Another {
                Some((spec.clone(), now.instant))
            } else {
                None
            };
        }
        let overlap = self.observed.as_ref().map_or(Duration::ZERO, |(spec, since)| {
            let seconds = spec.lease_duration_seconds.unwrap_or(0).max(0).unsigned_abs();
            (*since + Duration::from_secs(seconds.into())).saturating_duration_since(now.instant)
        });
        let stated =
            annotation(&lease, Installation::WATCHED_UNTIL).and_then(|time| time.parse().ok());
        let term = match self.goal {
            _ if self.is_released => return None,
            LeaseGoal::Follow if self.holder == Holder::Us => None,
            LeaseGoal::Follow => return None,
            LeaseGoal::Lead if !overlap.is_zero() => return None,
            LeaseGoal::Lead | LeaseGoal::Seize => {
                let valid_until = now.instant + self.duration * 2 / 3;
                let new = Term { began: now.instant, valid_until, watched_until: stated, overlap };
                Some(Term { valid_until, ..self.term.unwrap_or(new) })
            }
        };
        if let Some(time) = self.watched_until.max(stated) {
            annotations_mut(&mut lease)
                .insert(Installation::WATCHED_UNTIL.into(), format_time(time));
        }
        match self.problem.clone() {
            Some(problem) if term.is_some() => {
                annotations_mut(&mut lease).insert(Installation::PROBLEM.into(), problem)
            }
            _ => annotations_mut(&mut lease).remove(Installation::PROBLEM),
        };
        if self.goal == LeaseGoal::Seize {
            annotations_mut(&mut lease)
                .insert(Installation::RELEASED_BY.into(), self.identity.clone());
        }
        // A new leader removes the note of a release, so that the Lease tells who held it last.
        if term.is_some()
            && self.goal == LeaseGoal::Lead
            && released_by.as_ref() != Some(&self.identity)
        {
            annotations_mut(&mut lease).remove(Installation::RELEASED_BY);
        }
        let transitions = spec.lease_transitions.unwrap_or(0).to_string();
        if term.is_some() {
            // A write of the previous leader may still arrive, unless that leader said that it had
            // none in flight, or the Lease has been ours all along.
            let is_settled =
                self.holder == Holder::Nobody && annotation(&lease, SETTLED) == Some(&transitions);
            let was_ours = spec.acquire_time.is_some() && spec.acquire_time == self.acquired_at;
            if (exists || self.observed.is_some()) && !is_settled && !was_ours {
                self.doubt_until = Some(now.instant + LONGEST_WRITE);
            }
            self.claim(&mut spec, now.time);
        } else {
            if self.is_settled {
                annotations_mut(&mut lease).insert(SETTLED.into(), transitions);
            }
            (spec.holder_identity, self.term) = (Some(String::new()), None);
        }
        (lease.spec, self.call) = (Some(spec), Some(Call::Save(term)));
        Some(lease)
    }

    fn claim(&mut self, spec: &mut LeaseSpec, now: Time) {
        let now = Timestamp::from_microsecond(now.timestamp_micros()).ok().map(MicroTime);
        if self.holder != Holder::Us {
            spec.lease_transitions =
                Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
            (spec.holder_identity, spec.acquire_time) = (Some(self.identity.clone()), now.clone());
        }
        (spec.renew_time, spec.lease_duration_seconds) =
            (now, Some(self.duration.as_secs_f64().ceil() as i32));
        (self.holder, self.was_last_leader) = (Holder::Us, true);
        self.acquired_at.clone_from(&spec.acquire_time);
    }
}

fn annotation<'a>(lease: &'a Lease, key: &str) -> Option<&'a String> {
    lease.metadata.annotations.as_ref()?.get(key)
}

fn annotations_mut(lease: &mut Lease) -> &mut BTreeMap<String, String> {
    lease.metadata.annotations.get_or_insert_default()
}

#[test]
fn a_write_of_the_leader_before_is_feared_unless_it_left_with_none_on_its_way() {
    let start =
        Now { instant: Instant::now(), time: "2027-03-10T12:00:00Z".parse::<Time>().unwrap() };
    let mut lease = None;
    let mut seconds = 0;
    // Whether it fears one after this step.
    let mut step = |election: &mut Election, goal, is_settled| {
        seconds += 60;
        let elapsed = Duration::from_secs(seconds);
        let now = Now { instant: start.instant + elapsed, time: start.time + elapsed };
        election.is_settled = is_settled;
        election.set_goal(goal);
        election.poll(now.instant).unwrap();
        if let Some(Request::SaveLease(saved)) = election.handle(now, Ok(lease.clone())).unwrap() {
            lease = Some(saved);
            election.handle(now, Ok(lease.clone())).unwrap();
        }
        election.doubt_until > Some(now.instant)
    };
    let [mut a, mut b] = ["a", "b"].map(|name| Election::new(name.into(), Duration::from_secs(15)));
    assert!(!step(&mut a, LeaseGoal::Lead, true), "it is the first");
    step(&mut a, LeaseGoal::Follow, true);
    assert!(!step(&mut b, LeaseGoal::Lead, true), "the other left with none");
    step(&mut b, LeaseGoal::Follow, false);
    assert!(step(&mut a, LeaseGoal::Lead, true), "the other came and went unseen");
    assert!(!step(&mut a, LeaseGoal::Lead, true), "it only renews");
}

#[test]
fn release_seizes_the_lease_and_only_a_process_that_starts_later_leads_again() {
    let now =
        Now { instant: Instant::now(), time: "2027-03-10T12:00:00Z".parse::<Time>().unwrap() };
    let mut lease = None;
    // Whether it leads after this step, and whom the Lease names as having released.
    let mut step = |election: &mut Election, goal| {
        election.set_goal(goal);
        election.due = None;
        if election.poll(now.instant).is_some()
            && let Some(Request::SaveLease(saved)) =
                election.handle(now, Ok(lease.clone())).unwrap()
        {
            lease = Some(saved);
            election.handle(now, Ok(lease.clone())).unwrap();
        }
        let released =
            lease.as_ref().and_then(|lease| annotation(lease, Installation::RELEASED_BY));
        (election.term(now.instant).is_some(), released.is_some())
    };
    let [mut first, mut release, mut later] = ["first", "release", "later"]
        .map(|name| Election::new(name.into(), Duration::from_secs(15)));
    assert_eq!(step(&mut first, LeaseGoal::Lead), (true, false));
    assert_eq!(step(&mut release, LeaseGoal::Seize), (true, true));
    assert_eq!(release.term(now.instant).unwrap().overlap, Duration::from_secs(15));
    assert_eq!(step(&mut release, LeaseGoal::Lead), (true, true));
    assert_eq!(step(&mut release, LeaseGoal::Follow), (false, true));
    assert_eq!(step(&mut first, LeaseGoal::Lead), (false, true));
    assert!(first.is_released && !first.was_last_leader && first.wake_at(now.instant).is_none());
    assert_eq!(step(&mut later, LeaseGoal::Follow), (false, true));
    assert_eq!(step(&mut later, LeaseGoal::Lead), (true, false));
    assert_eq!(step(&mut first, LeaseGoal::Lead), (false, false));
}
