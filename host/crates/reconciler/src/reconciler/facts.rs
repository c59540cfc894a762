//! Keeps the latest value of each fact, for as long as its `maxAge` lets it be used.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use mortise_engine::cluster::{Fact, FactFailure, FactSource, FactTooBig, FactValue};
use mortise_engine::time::format_duration;

use super::messages::{FactNews, Now, Output};
use super::pacing::Urgency;
use crate::options::std_duration;

#[derive(Default)]
pub(super) struct Facts {
    entries: Vec<Entry>,
    /// When the first value grows too old, unless news comes.
    expiry: Option<Instant>,
    urgency: Option<Urgency>,
}

struct Entry {
    source: Arc<FactSource>,
    /// The value, with the time at which it was last known to be true.
    value: Option<(Arc<FactValue>, Now)>,
    /// Whether a watch would tell of any change, so that the value does not age.
    is_watched: bool,
    failure: Option<String>,
}

impl Facts {
    /// Follows these sources from now on. A source that has not changed keeps its value.
    pub(super) fn follow(&mut self, sources: &[Arc<FactSource>], out: &mut VecDeque<Output>) {
        if self.entries.iter().map(|entry| &entry.source).eq(sources) {
            return;
        }
        let mut earlier = std::mem::take(&mut self.entries);
        for source in sources {
            let kept = earlier.extract_if(.., |entry| entry.source == *source).next();
            self.entries.push(kept.unwrap_or(Entry {
                source: source.clone(),
                value: None,
                is_watched: false,
                failure: None,
            }));
        }
        out.push_back(Output::FollowFacts(sources.into()));
    }

    /// Returns what the log should say, as a source begins to fail or answers again.
    pub(super) fn handle(
        &mut self,
        now: Now,
        source: &FactSource,
        news: FactNews,
    ) -> Option<String> {
        let entry = self.entries.iter_mut().find(|entry| *entry.source == *source)?;
        let before = entry.at(now).value;
        let was_failing = entry.failure.is_some();
        match news {
            FactNews::Value(value) => {
                (entry.value, entry.is_watched, entry.failure) =
                    (Some((value, now)), source.objects().is_some(), None);
            }
            FactNews::Failed(cause) => {
                let was_watched = std::mem::take(&mut entry.is_watched);
                // A watched value was true until now, and ages from here.
                if was_watched && let Some((_, seen)) = &mut entry.value {
                    *seen = now;
                }
                entry.failure = Some(cause);
            }
            FactNews::TooBig => {
                (entry.value, entry.is_watched, entry.failure) =
                    (None, false, Some(FactTooBig.to_string()))
            }
        }
        let after = entry.at(now).value;
        // Watched objects may never stop changing, so their changes are not urgent.
        let urgency =
            if entry.is_watched && before.is_ok() { Urgency::Normal } else { Urgency::Urgent };
        let differs = match (before, after) {
            (Ok(before), Ok(after)) => !Arc::ptr_eq(&before, &after),
            (before, after) => before.err() != after.err(),
        };
        let name = &source.name;
        let warning = match &entry.failure {
            Some(cause) if !was_failing => Some(format!(
                "the source of the fact {name:?} fails, so no further node goes on its word: {cause}"
            )),
            None if was_failing => Some(format!("the source of the fact {name:?} answers again")),
            _ => None,
        };
        if differs || warning.is_some() {
            self.urgency = self.urgency.max(Some(urgency));
        }
        self.urgency = self.urgency(now.instant);
        self.expiry = self.next_expiry(now.instant);
        warning
    }

    /// Returns how soon the facts call for a plan, or `None` if no plan could differ from the last.
    pub(super) fn urgency(&self, now: Instant) -> Option<Urgency> {
        let has_expired = self.expiry.is_some_and(|expiry| expiry <= now);
        if has_expired { Some(Urgency::Urgent) } else { self.urgency }
    }

    pub(super) fn wake_at(&self) -> Option<Instant> {
        self.expiry
    }

    /// Forgets the changes, since a plan is about to see them.
    pub(super) fn forget_changes(&mut self, now: Instant) {
        (self.urgency, self.expiry) = (None, self.next_expiry(now));
    }

    pub(super) fn snapshot(&self, now: Now) -> Vec<Fact> {
        self.entries.iter().map(|entry| entry.at(now)).collect()
    }

    fn next_expiry(&self, now: Instant) -> Option<Instant> {
        self.entries.iter().filter_map(Entry::expiry).filter(|expiry| *expiry > now).min()
    }
}

impl Entry {
    fn expiry(&self) -> Option<Instant> {
        if self.is_watched {
            return None;
        }
        let (_, seen) = self.value.as_ref()?;
        Some(seen.instant + std_duration(self.source.max_age))
    }

    fn at(&self, now: Now) -> Fact {
        let value = match (&self.value, &self.failure) {
            (Some(_), failure) if self.expiry().is_some_and(|expiry| expiry <= now.instant) => {
                let cause = failure.as_ref().map(|cause| format!(": {cause}")).unwrap_or_default();
                Err(format!(
                    "it is older than its maxAge of {}{cause}",
                    format_duration(self.source.max_age)
                ))
            }
            (Some((value, _)), _) => Ok(value.clone()),
            (None, Some(cause)) => Err(cause.clone()),
            (None, None) => Err("its source has not answered yet".into()),
        };
        let observed_at =
            self.value.as_ref().map(|(_, seen)| if self.is_watched { now.time } else { seen.time });
        let stale = if value.is_ok() { self.failure.clone() } else { None };
        Fact {
            source: self.source.clone(),
            observed_at,
            value: value.map_err(FactFailure::new),
            stale,
        }
    }
}

#[cfg(test)]
mod tests {
    use mortise_engine::cluster::Canonical;

    use super::*;
    use crate::simulation::configs;

    const POLLED: usize = 0;
    const WATCHED: usize = 1;

    /// One polled and one watched fact, both with a `maxAge` of 120 s. Times are in seconds.
    struct Following {
        facts: Facts,
        sources: Vec<Arc<FactSource>>,
        start: Instant,
    }

    impl Following {
        fn new() -> Self {
            let sources = vec![configs::polled_fact("a"), configs::watched_fact("b")];
            let mut facts = Facts::default();
            facts.follow(&sources, &mut VecDeque::new());
            Self { facts, sources, start: Instant::now() }
        }

        fn with_values() -> Self {
            let mut following = Self::new();
            for source in [POLLED, WATCHED] {
                following.tell(
                    0,
                    source,
                    FactNews::Value(FactValue::new(Canonical::of(&1.into()))),
                );
            }
            following.facts.forget_changes(following.start);
            following
        }

        fn at(&self, seconds: u64) -> Now {
            Now {
                instant: self.start + std::time::Duration::from_secs(seconds),
                time: mortise_engine::time::Time::UNIX_EPOCH,
            }
        }

        fn tell(&mut self, seconds: u64, source: usize, news: FactNews) -> Option<String> {
            self.facts.handle(self.at(seconds), &self.sources[source], news)
        }

        fn fail(&mut self, seconds: u64, source: usize) -> Option<String> {
            self.tell(seconds, source, FactNews::Failed("refused".into()))
        }

        fn is_usable(&self, seconds: u64, source: usize) -> bool {
            self.facts.snapshot(self.at(seconds))[source].value.is_ok()
        }

        fn urgency(&self, seconds: u64) -> Option<Urgency> {
            self.facts.urgency(self.at(seconds).instant)
        }
    }

    #[test]
    fn a_fact_is_unusable_until_its_source_answers() {
        assert!(!Following::new().is_usable(0, POLLED));
    }

    #[test]
    fn a_source_that_stays_in_the_config_keeps_its_value() {
        let mut following = Following::with_values();
        following.facts.follow(&following.sources[..1], &mut VecDeque::new());
        following.facts.follow(&following.sources, &mut VecDeque::new());
        assert_eq!([POLLED, WATCHED].map(|source| following.is_usable(0, source)), [true, false]);
    }

    #[test]
    fn a_value_stands_in_for_a_failing_source_until_its_max_age() {
        let mut following = Following::with_values();
        following.fail(60, POLLED);
        assert_eq!(
            following.facts.snapshot(following.at(60))[POLLED].stale.as_deref(),
            Some("refused")
        );
        assert_eq!([119, 120].map(|seconds| following.is_usable(seconds, POLLED)), [true, false]);
    }

    #[test]
    fn a_watched_value_ages_only_once_the_watch_fails() {
        let mut following = Following::with_values();
        following.fail(1000, WATCHED);
        assert_eq!(
            [1119, 1120].map(|seconds| following.is_usable(seconds, WATCHED)),
            [true, false]
        );
    }

    #[test]
    fn only_the_first_failure_in_a_row_is_logged() {
        let mut following = Following::with_values();
        assert_eq!(
            [60, 61].map(|seconds| following.fail(seconds, POLLED).is_some()),
            [true, false]
        );
    }

    #[test]
    fn a_failure_calls_for_an_urgent_plan() {
        let mut following = Following::with_values();
        following.fail(60, POLLED);
        assert_eq!(following.urgency(60), Some(Urgency::Urgent));
    }

    #[test]
    fn an_expiry_calls_for_one_urgent_plan() {
        let mut following = Following::with_values();
        assert_eq!(following.facts.wake_at(), Some(following.at(120).instant));
        assert_eq!(
            [119, 120].map(|seconds| following.urgency(seconds)),
            [None, Some(Urgency::Urgent)]
        );
        following.facts.forget_changes(following.at(120).instant);
        assert_eq!(following.urgency(121), None);
    }

    #[test]
    fn a_value_that_has_grown_too_big_is_dropped_at_once() {
        let mut following = Following::with_values();
        following.tell(1, POLLED, FactNews::TooBig);
        assert_eq!(
            (following.is_usable(1, POLLED), following.urgency(1)),
            (false, Some(Urgency::Urgent))
        );
    }
}
