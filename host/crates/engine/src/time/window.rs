//! The stretches of time that a schedule opens.

use std::ops::Range;

use chrono::{NaiveDateTime, TimeZone};
use chrono_tz::{GapInfo, Tz};

use super::{Duration, Schedule, Time};
use crate::spelling::Suggestion;

/// A window is open from each firing of its schedule until `duration` later, the end excluded.
#[derive(Debug, Clone, PartialEq, Eq)]
#[doc(hidden)]
pub struct Window {
    pub schedule: Schedule,
    pub duration: Duration,
    pub zone: Tz,
}

impl Window {
    /// Whether the window is open at a time.
    ///
    /// A schedule that never fires is always open: Karpenter takes the zero time that its cron
    /// library then returns for a firing in the past.
    pub fn is_open(&self, time: Time) -> bool {
        self.schedule.never_fires() || self.firing_that_covers(time).is_some()
    }

    /// The first instant, from `time` on, at which it is open.
    pub fn opens(&self, time: Time) -> Option<Time> {
        if self.is_open(time) {
            return Some(time);
        }
        if self.duration <= Duration::zero() {
            return None;
        }
        self.firing_after(time)
    }

    /// If it is open at `time`, a later instant up to which it stays open. Overlapping openings
    /// join, so the caller goes on from there for as long as it cares to look.
    pub fn stays_open_until(&self, time: Time) -> Option<Time> {
        if self.schedule.never_fires() {
            return Some(time + Duration::days(366));
        }
        // Any firing that covers the time will do, and on a dense schedule the latest gets
        // furthest.
        let latest =
            self.firing_after(time - Duration::minutes(1)).filter(|firing| *firing <= time);
        let latest = latest.filter(|firing| *firing + self.duration > time);
        let firing = latest.or_else(|| self.firing_that_covers(time))?;
        // In UTC a day's overlapping firings are skipped in one go. In other zones a change of the
        // clocks can open a gap between them.
        if self.zone == Tz::UTC
            && let Some(last) = self.schedule.last_of_run(firing.date_naive(), self.duration)
        {
            return Some(last.and_utc() + self.duration);
        }
        Some(firing + self.duration)
    }

    /// Whether every week is sure to be like every other.
    pub(crate) fn repeats_weekly(&self) -> bool {
        let fields: Vec<_> = self.schedule.text().split_whitespace().collect();
        self.zone == Tz::UTC
            && matches!(
                fields[..],
                ["@hourly" | "@daily" | "@midnight" | "@weekly"] | [_, _, "*" | "?", "*" | "?", _]
            )
    }

    /// When it is open within a span, with overlapping openings joined.
    pub(crate) fn openings(&self, span: &Range<Time>) -> Vec<Range<Time>> {
        std::iter::successors(self.first_opening(span), |last| {
            self.first_opening(&(last.end..span.end))
        })
        .collect()
    }

    pub(crate) fn first_opening(&self, span: &Range<Time>) -> Option<Range<Time>> {
        let start = self.opens(span.start).filter(|start| *start < span.end)?;
        let mut end = self.stays_open_until(start)?;
        while end < span.end
            && let Some(later) = self.stays_open_until(end)
        {
            end = later;
        }
        Some(start..end.min(span.end))
    }

    fn firing_that_covers(&self, time: Time) -> Option<Time> {
        self.firing_after(time - self.duration).filter(|firing| *firing <= time)
    }

    fn firing_after(&self, time: Time) -> Option<Time> {
        if self.zone == Tz::UTC {
            return Some(self.schedule.next_after(time.naive_utc())?.and_utc());
        }
        let mut wall_clock = time.with_timezone(&self.zone).naive_local();
        loop {
            wall_clock = self.schedule.next_after(wall_clock)?;
            // During a repeated hour, a later wall-clock time may already have fired.
            match first_instant(wall_clock, self.zone) {
                Some(firing) if firing > time => return Some(firing),
                _ => {}
            }
        }
    }
}

/// When the clocks first show a time or, if they skip it, the end of that gap.
#[doc(hidden)]
pub fn first_instant(wall_clock: NaiveDateTime, zone: Tz) -> Option<Time> {
    let shown = zone.from_local_datetime(&wall_clock).earliest();
    Some(shown.or_else(|| GapInfo::new(&wall_clock, &zone)?.end)?.to_utc())
}

/// A name that is not in the time zone database.
#[derive(thiserror::Error)]
#[error("{name:?} is not an IANA time zone such as Europe/Berlin{suggestion}")]
pub struct UnknownTimeZone {
    name: String,
    suggestion: Suggestion,
}

crate::debug_as_display!(UnknownTimeZone);

#[doc(hidden)]
pub fn parse_time_zone(name: &str) -> Result<Tz, UnknownTimeZone> {
    // An abbreviation that is one letter off, such as MST for PST, is another zone altogether.
    let zones = chrono_tz::TZ_VARIANTS.iter().map(|zone| zone.name());
    let is_safe = |zone: &&str| zone.contains('/') || zone.eq_ignore_ascii_case(name);
    name.parse().map_err(|_| UnknownTimeZone {
        name: name.into(),
        suggestion: Suggestion::near(name, zones.filter(is_safe)),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::time::at;

    #[test]
    fn only_a_misspelling_of_the_same_zone_is_suggested() {
        let error = |name| parse_time_zone(name).unwrap_err().to_string();
        assert!(error("Europe/Berln").ends_with("did you mean \"Europe/Berlin\"?"));
        assert!(error("utc").ends_with("did you mean \"UTC\"?"));
        assert!(error("PST").ends_with("such as Europe/Berlin"));
    }

    fn window(schedule: &str, minutes: i64, zone: &str) -> Window {
        Window {
            schedule: Schedule::parse(schedule).unwrap(),
            duration: Duration::minutes(minutes),
            zone: parse_time_zone(zone).unwrap(),
        }
    }

    fn closes(window: &Window, time: Time) -> Option<Time> {
        std::iter::successors(Some(time), |time| window.stays_open_until(*time)).last()
    }

    #[test]
    fn overlapping_openings_join() {
        let mornings = window("0 9,10 * * *", 90, "UTC");
        assert_eq!(closes(&mornings, at("2027-03-10T09:00:00Z")), Some(at("2027-03-10T11:30:00Z")));
        assert_eq!(mornings.opens(at("2027-03-10T11:30:00Z")), Some(at("2027-03-11T09:00:00Z")));
    }

    #[test]
    fn an_opening_ends_at_the_first_minute_that_is_closed() {
        for schedule in ["* * * * mon", "*/2 0-5 * * *", "0,50 * * * tue", "10-20 3,23 * * *"] {
            for minutes in [1, 2, 10, 49, 50, 61] {
                let (window, start) =
                    (window(schedule, minutes, "UTC"), at("2027-03-08T00:00:00Z"));
                let span = start..start + Duration::days(3);
                let openings = window.openings(&span);
                for time in (0..3 * 24 * 60).map(|minute| start + Duration::minutes(minute)) {
                    let next = openings.partition_point(|open| open.end <= time);
                    let is_within = openings.get(next).is_some_and(|open| open.contains(&time));
                    assert_eq!(
                        is_within,
                        window.is_open(time),
                        "{schedule} for {minutes} at {time}"
                    );
                }
            }
        }
    }

    #[test]
    fn a_skipped_firing_happens_right_after_the_gap() {
        let night = window("30 2 * * *", 60, "America/New_York");
        assert_eq!(night.opens(at("2027-03-14T05:00:00Z")), Some(at("2027-03-14T07:00:00Z")));
        assert_eq!(closes(&night, at("2027-03-14T07:00:00Z")), Some(at("2027-03-14T08:00:00Z")));
    }

    #[test]
    fn a_repeated_firing_happens_once() {
        let night = window("30 1 * * *", 10, "America/New_York");
        assert!(night.is_open(at("2027-11-07T05:35:00Z")));
        assert!(!night.is_open(at("2027-11-07T06:35:00Z")));
        assert_eq!(night.opens(at("2027-11-07T06:10:00Z")), Some(at("2027-11-08T06:30:00Z")));
    }
}
