//! Notes when a pool is paused or resumed, and when its rollout starts, halts or ends.
//!
//! The record itself says what has been noted, so a new leader repeats nothing. A stored event has
//! only its kind, its time and its message. So the message is all that tells which pauses or which
//! rollout it was about.

use foldhash::HashSet;
use mortise_engine::cluster::Request;
use mortise_engine::cluster::{NodePool, Pause, PoolEvent, PoolEventKind as Kind};
use mortise_engine::plan::{Progress, Steering};
use mortise_engine::rules::Situation;
use mortise_engine::text::{clipped, count};
use mortise_engine::time::{Time, format_time};

use super::preparation_events;

const MOST_EVENTS: usize = 300;

/// A state of a pool, by the kinds of events that begin and end it.
struct Phase {
    begins: Kind,
    ends: &'static [Kind],
}

const PAUSE: Phase = Phase { begins: Kind::Paused, ends: &[Kind::Resumed] };
const ROLLOUT: Phase = Phase { begins: Kind::RolloutStarted, ends: &[Kind::RolloutEnded] };
const HALT: Phase =
    Phase { begins: Kind::RolloutHalted, ends: &[Kind::RolloutContinued, Kind::RolloutStarted] };

/// Adds the new events, and returns them. Events from before `oldest` are dropped. `is_back` says
/// that this is the first plan after a downtime.
pub(super) fn note(
    events: &mut Vec<PoolEvent>,
    steering: &Steering,
    oldest: Time,
    is_back: bool,
) -> Vec<PoolEvent> {
    let situation = &*steering.situation;
    let known = events.len();
    for (pool, pauses) in
        situation.cluster.pools().iter().zip(situation.cluster.pauses(situation.now))
    {
        let mut log = PoolLog { events, pool, situation };
        log.note_pauses(&pauses, is_back);
        log.note_rollout(steering.rollouts.iter().find(|rollout| rollout.pool == pool.name));
    }
    let preparing = preparation_events::note(events, steering);
    let new = events[known..].to_vec();

    // The latest of each kind stays for as long as its pool does, since it tells the pool's state.
    let mut seen = HashSet::default();
    // Preparations are many, so they are counted apart and push no pause out.
    let (mut of_pools, mut of_nodes) = (0, 0);
    events.reverse();
    events.retain(|event| {
        if let Some(node) = &event.node {
            of_nodes += 1;
            return of_nodes <= MOST_EVENTS && event.at >= oldest || preparing.contains(node);
        }
        of_pools += 1;
        let has_pool = || situation.cluster.pools().iter().any(|pool| pool.name == event.pool);
        let is_latest = seen.insert((event.pool.clone(), event.kind as u8));
        of_pools <= MOST_EVENTS && event.at >= oldest || is_latest && has_pool()
    });
    events.reverse();
    new
}

struct PoolLog<'a> {
    events: &'a mut Vec<PoolEvent>,
    pool: &'a NodePool,
    situation: &'a Situation,
}

impl PoolLog<'_> {
    /// Returns the event that began this state, if the pool is still in it.
    fn open(&self, phase: &Phase) -> Option<&PoolEvent> {
        let is_of_phase = |event: &&PoolEvent| {
            event.pool == self.pool.name
                && (event.kind == phase.begins || phase.ends.contains(&event.kind))
        };
        self.events.iter().rfind(is_of_phase).filter(|event| event.kind == phase.begins)
    }

    /// Adds an event no earlier than the pool's last, so that sorting by time keeps their order.
    fn add(&mut self, kind: Kind, at: Time, message: String) {
        let last =
            self.events.iter().rfind(|event| event.pool == self.pool.name && event.node.is_none());
        let at = last.map_or(at, |last| last.at.max(at));
        self.events.push(PoolEvent {
            at,
            pool: self.pool.name.clone(),
            kind,
            message,
            node: None,
            step: None,
        });
    }

    fn note_pauses(&mut self, pauses: &[Pause], is_back: bool) {
        let now = self.situation.now;
        let all = Vec::from_iter(pauses.iter().map(Pause::in_full)).join(", and also ");
        let words = if pauses.is_empty() {
            None
        } else {
            Some(clipped(&format!("The pool is {all}."), 700))
        };
        match (words, self.open(&PAUSE)) {
            (Some(words), known) if known.is_none_or(|known| !known.message.ends_with(&words)) => {
                let since = pauses.iter().filter_map(|pause| pause.request.since).max();
                let is_told = |known: &PoolEvent| {
                    pauses.iter().all(|pause| known.message.contains(&pause.in_full()))
                };
                if known.is_some_and(is_told) {
                    self.add(Kind::Paused, now, format!("One of its pauses has ended. {words}"));
                } else {
                    self.add(Kind::Paused, since.map_or(now, |since| since.min(now)), words);
                }
            }
            (None, Some(paused)) if let Some(request) = self.resumption_since(paused.at) => {
                let at = request.since.map_or(now, |since| since.min(now));
                self.add(
                    Kind::Resumed,
                    at,
                    format!(
                        "The pool is no longer paused: {} has resumed it.",
                        clipped(&request.by, 250)
                    ),
                );
            }
            (None, Some(_)) if is_back => {
                let words = "The pause ended before this, while no controller was enforcing.";
                self.add(Kind::Resumed, now, words.into());
            }
            (None, Some(_)) => self.add(Kind::Resumed, now, "The pool is no longer paused.".into()),
            _ => {}
        }
    }

    fn resumption_since(&self, time: Time) -> Option<Request> {
        let request = self.situation.cluster.gate()?.resumed_by.get(&self.pool.name)?;
        if request.since >= Some(time) { Some(request.clone()) } else { None }
    }

    fn note_rollout(&mut self, progress: Option<&Progress>) {
        let now = self.situation.now;
        let Some(progress) = progress else {
            if let Some(start) = self.open(&ROLLOUT) {
                let done = count(self.situation.replaced_since(self.pool.name(), start.at), "node");
                self.add(
                    Kind::RolloutEnded,
                    now,
                    format!("No drifted node is left. The controller saw {done} go for drift."),
                );
            }
            return;
        };
        let start =
            format!("The pool's nodes began to drift at {}", format_time(progress.began_at));
        if self.open(&ROLLOUT).is_none_or(|known| !known.message.starts_with(&start)) {
            let mut nodes =
                progress.left.iter().map(|node_index| &self.situation.cluster.nodes()[*node_index]);
            let drift = nodes.find_map(|node| node.claim_condition("Drifted"));
            let cause = drift.map(|drift| format!(" ({})", clipped(&drift.reason, 100)));
            self.add(
                Kind::RolloutStarted,
                progress.began_at.min(now),
                format!("{start}{}.", cause.unwrap_or_default()),
            );
        }
        let so_far = format!("{} of {} done", progress.done, count(progress.total(), "node"));
        match (progress.is_halted, self.open(&HALT).is_some()) {
            (true, false) => {
                let why = clipped(progress.step.as_deref().unwrap_or_default(), 500);
                self.add(
                    Kind::RolloutHalted,
                    now,
                    format!("The rollout has stopped with {so_far}. {why}"),
                );
            }
            (false, true) => self.add(
                Kind::RolloutContinued,
                now,
                format!("The rollout goes on, with {so_far}."),
            ),
            _ => {}
        }
    }
}
