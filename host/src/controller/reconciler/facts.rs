//! The latest value of each fact, and how long it may stand in.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use super::messages::{FactNews, Now, Output};
use super::pacing::Urgency;
use crate::cluster::{Fact, FactSource, FactValue};
use crate::controller::options::real;
use crate::time::format_duration;

#[derive(Default)]
pub(super) struct Facts {
    entries: Vec<Entry>,
    /// When the first of those in the last snapshot grows too old, unless news comes.
    expiry: Option<Instant>,
    urgency: Option<Urgency>,
}

struct Entry {
    source: Arc<FactSource>,
    /// With the time at which it was last known to be true.
    value: Option<(Arc<FactValue>, Now)>,
    /// A watch would tell of any change, so it does not age.
    is_watched: bool,
    failure: Option<String>,
}

impl Facts {
    /// A source that is as it was keeps its value.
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
        let (before, was_failing) = (entry.at(now).value, entry.failure.is_some());
        match news {
            FactNews::Value(value) => {
                (entry.value, entry.is_watched, entry.failure) =
                    (Some((value, now)), source.objects().is_some(), None);
            }
            FactNews::Failed(cause) => {
                let was_watched = std::mem::take(&mut entry.is_watched);
                entry.value.iter_mut().filter(|_| was_watched).for_each(|(_, seen)| *seen = now);
                entry.failure = Some(cause);
            }
            FactNews::TooBig => {
                (entry.value, entry.is_watched, entry.failure) =
                    (None, false, Some(Fact::too_big()))
            }
        }
        let after = entry.at(now).value;
        // Of the changes of watched objects there may be no end.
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

    /// `None` if no plan could differ from the last.
    pub(super) fn urgency(&self, now: Instant) -> Option<Urgency> {
        self.urgency.max(self.expiry.filter(|expiry| *expiry <= now).map(|_| Urgency::Urgent))
    }

    pub(super) fn wake_at(&self) -> Option<Instant> {
        self.expiry
    }

    /// For when a plan is about to see them.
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
        let (_, seen) = self.value.as_ref().filter(|_| !self.is_watched)?;
        Some(seen.instant + real(self.source.max_age))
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
        let stale = self.failure.clone().filter(|_| value.is_ok());
        Fact { source: self.source.clone(), observed_at, value, stale }
    }
}

#[test]
fn a_value_stands_in_until_its_max_age_and_one_that_is_watched_ages_only_once_the_watch_fails() {
    let config = "{version: 1, facts: [{name: a, http: {url: 'http://127.0.0.1:9'}}, {name: b, kubernetes: {apiVersion: v1, kind: Service}}]}";
    let sources = crate::config::Config::parse("", config, "").unwrap().settings.facts;
    let (mut facts, start) = (Facts::default(), Instant::now());
    let after = |seconds| Now {
        instant: start + std::time::Duration::from_secs(seconds),
        time: crate::time::Time::UNIX_EPOCH,
    };
    let usable = |facts: &mut Facts, seconds| {
        facts.forget_changes(after(seconds).instant);
        Vec::from_iter(facts.snapshot(after(seconds)).iter().map(|fact| fact.value.is_ok()))
    };
    facts.follow(&sources, &mut VecDeque::new());
    assert_eq!(usable(&mut facts, 0), [false, false]);

    let value = FactValue::new(crate::cluster::Canonical::of(&1.into()));
    sources
        .iter()
        .for_each(|source| drop(facts.handle(after(0), source, FactNews::Value(value.clone()))));
    facts.follow(&sources[..1], &mut VecDeque::new());
    assert_eq!(usable(&mut facts, 0), [true]);
    assert_eq!(facts.wake_at(), Some(after(120).instant));
    facts.follow(&sources, &mut VecDeque::new());
    facts.handle(after(0), &sources[1], FactNews::Value(value.clone()));
    assert_eq!(usable(&mut facts, 0), [true, true]);
    facts.handle(after(30), &sources[0], FactNews::Value(value.clone()));
    assert!(facts.handle(after(60), &sources[0], FactNews::Failed("refused".into())).is_some());
    assert_eq!(facts.urgency(after(60).instant), Some(Urgency::Urgent));
    assert_eq!(facts.snapshot(after(60))[0].stale.as_deref(), Some("refused"));
    facts.forget_changes(after(60).instant);
    assert!(facts.handle(after(61), &sources[0], FactNews::Failed("refused".into())).is_none());
    assert_eq!(
        [149, 150].map(|seconds| facts.urgency(after(seconds).instant)),
        [None, Some(Urgency::Urgent)]
    );
    assert_eq!(usable(&mut facts, 150), [false, true]);

    facts.handle(after(1000), &sources[1], FactNews::Failed("gone".into()));
    facts.handle(after(1100), &sources[0], FactNews::Value(value));
    assert_eq!(
        [1119, 1120].map(|seconds| usable(&mut facts, seconds)),
        [[true, true], [true, false]]
    );
    assert_eq!(facts.urgency(after(1121).instant), None);
    facts.handle(after(1121), &sources[0], FactNews::TooBig);
    assert_eq!(facts.urgency(after(1121).instant), Some(Urgency::Urgent));
    assert_eq!(usable(&mut facts, 1121), [false, false]);
}
