//! Notes when a pool is paused or resumed, and when its rollout starts, halts or ends. The record
//! itself says what has been noted, so a new leader repeats nothing.

use foldhash::HashSet;

use crate::cluster::{NodePool, Pause, PoolEvent, PoolEventKind as Kind};
use crate::plan::{Progress, Steering};
use crate::rules::Situation;
use crate::text::{clipped, count};
use crate::time::{Time, format_time};

const MOST_EVENTS: usize = 300;

const OF_PAUSE: &[Kind] = &[Kind::Paused, Kind::Resumed];
const OF_ROLLOUT: &[Kind] = &[Kind::RolloutStarted, Kind::RolloutEnded];
const OF_HALT: &[Kind] = &[Kind::RolloutHalted, Kind::RolloutContinued, Kind::RolloutStarted];

/// Returns those that are new. Older ones than `oldest` are dropped. `is_back` is after a downtime.
pub(super) fn note(
    events: &mut Vec<PoolEvent>,
    steering: &Steering,
    oldest: Time,
    is_back: bool,
) -> Vec<PoolEvent> {
    let (situation, known) = (&*steering.situation, events.len());
    for (pool, pauses) in
        situation.cluster.pools().iter().zip(situation.cluster.pauses(situation.now))
    {
        let mut log = PoolLog { events, pool, situation };
        log.note_pauses(&pauses, is_back);
        log.note_rollout(steering.rollouts.iter().find(|each| each.pool == pool.name));
    }
    let new = events[known..].to_vec();

    // The latest of each kind stays for as long as its pool does, since it tells the pool's state.
    let (mut seen, mut later) = (HashSet::default(), 0);
    events.reverse();
    events.retain(|event| {
        later += 1;
        let has_pool = || situation.cluster.pools().iter().any(|pool| pool.name == event.pool);
        let is_latest = seen.insert((event.pool.clone(), event.kind as u8));
        later <= MOST_EVENTS && event.at >= oldest || is_latest && has_pool()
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
    /// The latest of these kinds, if it is of the first.
    fn open(&self, kinds: &[Kind]) -> Option<&PoolEvent> {
        let is_among =
            |event: &&PoolEvent| event.pool == self.pool.name && kinds.contains(&event.kind);
        self.events.iter().rfind(is_among).filter(|event| event.kind == kinds[0])
    }

    /// A pool's events stay in their order, also once they are sorted by time.
    fn add(&mut self, kind: Kind, at: Time, message: String) {
        let last = self.events.iter().rfind(|event| event.pool == self.pool.name);
        let at = last.map_or(at, |last| last.at.max(at));
        self.events.push(PoolEvent { at, pool: self.pool.name.clone(), kind, message });
    }

    fn note_pauses(&mut self, pauses: &[Pause], is_back: bool) {
        let now = self.situation.now;
        let all = Vec::from_iter(pauses.iter().map(Pause::in_full)).join(", and also ");
        let words = (!pauses.is_empty()).then(|| clipped(&format!("The pool is {all}."), 700));
        match (words, self.open(OF_PAUSE)) {
            (Some(words), known) if known.is_none_or(|known| !known.message.ends_with(&words)) => {
                let since = pauses.iter().filter_map(|pause| pause.request.since).max();
                let is_told = |known: &PoolEvent| {
                    pauses.iter().all(|pause| known.message.contains(&pause.in_full()))
                };
                match known.is_some_and(is_told) {
                    true => {
                        self.add(Kind::Paused, now, format!("One of its pauses has ended. {words}"))
                    }
                    false => {
                        self.add(Kind::Paused, since.map_or(now, |since| since.min(now)), words)
                    }
                }
            }
            (None, Some(_)) if is_back => {
                let words = "The pause ended before this, while no controller was enforcing.";
                self.add(Kind::Resumed, now, words.into());
            }
            (None, Some(_)) => self.add(Kind::Resumed, now, "The pool is no longer paused.".into()),
            _ => {}
        }
    }

    fn note_rollout(&mut self, progress: Option<&Progress>) {
        let now = self.situation.now;
        let Some(progress) = progress else {
            if let Some(start) = self.open(OF_ROLLOUT) {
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
        if self.open(OF_ROLLOUT).is_none_or(|known| !known.message.starts_with(&start)) {
            let mut nodes =
                progress.left.iter().map(|place| &self.situation.cluster.nodes()[*place]);
            let drift = nodes.find_map(|node| node.claim_condition("Drifted"));
            let cause = drift.map(|drift| format!(" ({})", clipped(&drift.reason, 100)));
            self.add(
                Kind::RolloutStarted,
                progress.began_at.min(now),
                format!("{start}{}.", cause.unwrap_or_default()),
            );
        }
        let so_far = format!("{} of {} done", progress.done, count(progress.total(), "node"));
        match (progress.is_halted, self.open(OF_HALT).is_some()) {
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
