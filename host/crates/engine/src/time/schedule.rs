//! Cron schedules in Karpenter's dialect, which is that of robfig/cron 3.0.1.
//!
//! The `cron` crate finds the firings. It reads another dialect, so each field is expanded here and
//! handed to it as a plain list of numbers.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use chrono::{NaiveDate, NaiveDateTime, NaiveTime};

use super::Duration;

/// A set of wall-clock minutes.
#[derive(Debug, Clone, PartialEq, Eq)]
#[doc(hidden)]
pub struct Schedule {
    text: String,
    /// It fires when any of these does. Two restricted kinds of day need one each, because
    /// Karpenter takes either day and the `cron` crate needs both.
    alternatives: Vec<cron::Schedule>,
    /// The firings of a day on which it fires, in order.
    times: Arc<[NaiveTime]>,
    /// The longest time between two firings of one day.
    longest_gap: Duration,
}

/// Why a text is not a schedule.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("the schedule {text:?} {fault}")]
#[doc(hidden)]
pub struct ScheduleError {
    text: String,
    fault: Fault,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
enum Fault {
    #[error("has {0} fields, and needs five: minute, hour, day of month, month, weekday")]
    FieldCount(usize),
    #[error("starts with a time zone, which is not allowed there")]
    TimeZone,
    #[error("is none of @hourly, @daily, @midnight, @weekly, @monthly, @yearly and @annually")]
    Macro,
    #[error("has {part:?} as its {unit}, which runs from {min} to {max}")]
    Value { part: String, unit: &'static str, min: u64, max: u64 },
    #[error("has the backward range {0:?}; write a list, or two ranges")]
    Backward(String),
    #[error("has a step that is not a positive number in {0:?}")]
    Step(String),
    #[error("cannot be evaluated: {0}")]
    Unsupported(String),
}

struct Unit {
    name: &'static str,
    min: u64,
    max: u64,
    words: &'static [&'static str],
}

const MINUTE: Unit = Unit { name: "minute", min: 0, max: 59, words: &[] };
const HOUR: Unit = Unit { name: "hour", min: 0, max: 23, words: &[] };
const DAY: Unit = Unit { name: "day of month", min: 1, max: 31, words: &[] };
const MONTH: Unit = Unit {
    name: "month",
    min: 1,
    max: 12,
    words: &["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"],
};
const WEEKDAY: Unit = Unit {
    name: "weekday",
    min: 0,
    max: 6,
    words: &["sun", "mon", "tue", "wed", "thu", "fri", "sat"],
};

#[derive(Default)]
struct Field {
    values: BTreeSet<u64>,
    unrestricted: bool,
}

impl Schedule {
    pub fn parse(text: &str) -> Result<Self, ScheduleError> {
        Self::of_fields(text).map_err(|fault| ScheduleError { text: text.into(), fault })
    }

    fn of_fields(text: &str) -> Result<Self, Fault> {
        let fields: Vec<&str> = expand_macro(text.trim())?.split_whitespace().collect();
        let [minutes, hours, days, months, weekdays] = fields[..] else {
            return Err(Fault::FieldCount(fields.len()));
        };
        let (minutes, hours, days) = (MINUTE.parse(minutes)?, HOUR.parse(hours)?, DAY.parse(days)?);
        let (months, weekdays) = (MONTH.parse(months)?, WEEKDAY.parse(weekdays)?);
        let times = || {
            hours
                .values
                .iter()
                .flat_map(|hour| minutes.values.iter().map(move |minute| hour * 60 + minute))
        };
        let longest_gap = times().zip(times().skip(1)).map(|(first, next)| next - first).max();
        let times = times().filter_map(|minute| {
            NaiveTime::from_num_seconds_from_midnight_opt(u32::try_from(minute * 60).ok()?, 0)
        });
        Ok(Self {
            text: text.into(),
            alternatives: alternatives(&minutes, &hours, &days, &months, &weekdays)?,
            times: times.collect(),
            longest_gap: Duration::minutes(longest_gap.unwrap_or(0).cast_signed()),
        })
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// The schedules that together fire this many minutes later, within a day. `None` where that
    /// would cross the end of a month.
    pub(crate) fn shift(text: &str, by_minutes: i64) -> Option<Vec<String>> {
        let fields: Vec<&str> = expand_macro(text).ok()?.split_whitespace().collect();
        let [minutes, hours, days, months, weekdays] = fields[..] else { return None };
        let (minutes, hours) = (MINUTE.parse(minutes).ok()?.values, HOUR.parse(hours).ok()?.values);
        let mut minutes_by_hour: BTreeMap<_, BTreeSet<u64>> = BTreeMap::new();
        for time in
            hours.iter().flat_map(|hour| minutes.iter().map(move |minute| hour * 60 + minute))
        {
            let time = time.cast_signed() + by_minutes;
            let dates = shift_dates(days, months, weekdays, time.div_euclid(24 * 60))?;
            let time = time.rem_euclid(24 * 60).cast_unsigned();
            minutes_by_hour.entry((dates, time / 60)).or_default().insert(time % 60);
        }
        let mut hours_by_rest: BTreeMap<_, BTreeSet<u64>> = BTreeMap::new();
        for ((dates, hour), minutes) in minutes_by_hour {
            hours_by_rest.entry((dates, MINUTE.write(&minutes))).or_default().insert(hour);
        }
        let write = |((dates, minutes), hours)| format!("{minutes} {} {dates}", HOUR.write(&hours));
        Some(hours_by_rest.into_iter().map(write).collect())
    }

    /// Whether no date matches, as for 30 February.
    pub fn never_fires(&self) -> bool {
        self.alternatives.is_empty()
    }

    /// The first firing strictly after a wall-clock time.
    pub(crate) fn next_after(&self, time: NaiveDateTime) -> Option<NaiveDateTime> {
        // The `cron` crate's search is far slower than its check, so today's next firing is tried
        // first.
        let later_today =
            self.times.get(self.times.partition_point(|firing| *firing <= time.time()));
        if let Some(later) = later_today.map(|later| time.date().and_time(*later))
            && self.alternatives.iter().any(|schedule| schedule.includes(later.and_utc()))
        {
            return Some(later);
        }
        let firings =
            self.alternatives.iter().filter_map(|schedule| schedule.after(&time.and_utc()).next());
        firings.min().map(|firing| firing.naive_utc())
    }

    /// The last firing of a day on which it fires, if none of that day is over `gap` after the one before.
    pub(super) fn last_of_run(&self, date: NaiveDate, gap: Duration) -> Option<NaiveDateTime> {
        if self.longest_gap > gap {
            return None;
        }
        Some(date.and_time(*self.times.last()?))
    }
}

/// Returns the schedules of the `cron` crate that together fire as these fields do. Any that never
/// fires is left out.
fn alternatives(
    minutes: &Field,
    hours: &Field,
    days: &Field,
    months: &Field,
    weekdays: &Field,
) -> Result<Vec<cron::Schedule>, Fault> {
    let needs_both_days = days.unrestricted || weekdays.unrestricted;
    // The `cron` crate counts Sunday as 1.
    let (days, weekdays) = (days.list(0), weekdays.list(1));
    let day_pairs: &[(&str, &str)] =
        if needs_both_days { &[(&days, &weekdays)] } else { &[(&days, "*"), ("*", &weekdays)] };
    let mut alternatives = Vec::new();
    for &(days, weekdays) in day_pairs {
        let fields = ["0", &minutes.list(0), &hours.list(0), days, &months.list(0), weekdays];
        // A field of nothing but commas is valid, and matches nothing.
        if fields.contains(&"") {
            continue;
        }
        let schedule: cron::Schedule = (fields.join(" ").parse())
            .map_err(|error: cron::error::Error| Fault::Unsupported(error.to_string()))?;
        if schedule.after(&chrono::DateTime::UNIX_EPOCH).next().is_some() {
            alternatives.push(schedule);
        }
    }
    Ok(alternatives)
}

/// Returns the last three fields for a day earlier or later, if cron can express that.
fn shift_dates(days: &str, months: &str, weekdays: &str, by_days: i64) -> Option<String> {
    let (of_month, of_week) = (DAY.parse(days).ok()?, WEEKDAY.parse(weekdays).ok()?);
    let moved = |day: &u64| (day + 7).saturating_add_signed(by_days);
    if by_days == 0 {
        Some(format!("{days} {months} {weekdays}"))
    } else if of_month.unrestricted && MONTH.parse(months).ok()?.unrestricted {
        let weekdays = of_week.values.iter().map(|day| moved(day) % 7).collect();
        Some(format!("{days} {months} {}", WEEKDAY.write(&weekdays)))
    } else {
        let shifted: BTreeSet<u64> = of_month.values.iter().map(|day| moved(day) - 7).collect();
        let is_in_every_month = shifted.union(&of_month.values).all(|day| (1..=28).contains(day));
        if !of_week.unrestricted || !is_in_every_month {
            return None;
        }
        Some(format!("{} {months} {weekdays}", DAY.write(&shifted)))
    }
}

fn expand_macro(text: &str) -> Result<&str, Fault> {
    Ok(match text {
        "@yearly" | "@annually" => "0 0 1 1 *",
        "@monthly" => "0 0 1 * *",
        "@weekly" => "0 0 * * 0",
        "@daily" | "@midnight" => "0 0 * * *",
        "@hourly" => "0 * * * *",
        _ if text.starts_with('@') => return Err(Fault::Macro),
        _ if text.starts_with("TZ=") || text.starts_with("CRON_TZ=") => {
            return Err(Fault::TimeZone);
        }
        _ => text,
    })
}

impl Unit {
    fn parse(&self, text: &str) -> Result<Field, Fault> {
        let mut field = Field::default();
        for part in text.split(',').filter(|part| !part.is_empty()) {
            let (range, step) = match part.split_once('/') {
                Some((range, step)) => (range, Some(parse_step(step, part)?)),
                None => (part, None),
            };
            let (low, high) = range.split_once('-').map_or((range, None), |(a, b)| (a, Some(b)));
            let (start, end) = match (low, high) {
                ("*" | "?", _) => {
                    field.unrestricted |= step.unwrap_or(1) == 1;
                    (self.min, self.max)
                }
                (low, Some(high)) => (self.value(low, part)?, self.value(high, part)?),
                (low, None) if step.is_some() => (self.value(low, part)?, self.max),
                (low, None) => (self.value(low, part)?, self.value(low, part)?),
            };
            if start > end {
                return Err(Fault::Backward(part.into()));
            }
            field.values.extend((start..=end).step_by(step.unwrap_or(1)));
        }
        Ok(field)
    }

    fn write(&self, values: &BTreeSet<u64>) -> String {
        let values: Vec<u64> = values.iter().copied().collect();
        let write = |run: &[u64]| match *run {
            [first, .., last] if (first, last) == (self.min, self.max) => "*".into(),
            [first, .., last] => format!("{first}-{last}"),
            _ => run[0].to_string(),
        };
        values.chunk_by(|a, b| a + 1 == *b).map(write).collect::<Vec<_>>().join(",")
    }

    fn value(&self, text: &str, part: &str) -> Result<u64, Fault> {
        let named = (self.min..).zip(self.words).find(|(_, word)| word.eq_ignore_ascii_case(text));
        (named.map(|(value, _)| value))
            .or_else(|| text.parse().ok())
            .filter(|value| (self.min..=self.max).contains(value))
            .ok_or_else(|| Fault::Value {
                part: part.into(),
                unit: self.name,
                min: self.min,
                max: self.max,
            })
    }
}

fn parse_step(text: &str, part: &str) -> Result<usize, Fault> {
    match text.parse::<i64>() {
        Ok(step @ 1..) => Ok(usize::try_from(step).unwrap_or(usize::MAX)),
        _ => Err(Fault::Step(part.into())),
    }
}

impl Field {
    fn list(&self, offset: u64) -> String {
        Vec::from_iter(self.values.iter().map(|value| (value + offset).to_string())).join(",")
    }
}

#[cfg(test)]
mod tests {
    use chrono::{Datelike, Timelike};

    use super::*;
    use crate::time::at;

    #[test]
    fn errors_name_the_part_at_fault() {
        for (text, words) in [
            ("0 0 * * 7", "\"7\" as its weekday, which runs from 0 to 6"),
            ("0 0 * * sat-sun", "backward range \"sat-sun\""),
            ("*/0 * * * *", "step"),
            ("1/2/3 * * * *", "step"),
            ("1-2-3 * * * *", "\"1-2-3\" as its minute"),
            ("0 0 0 * * *", "has 6 fields"),
            ("CRON_TZ=UTC 0 0 * * *", "time zone"),
            ("@every 1h", "none of @hourly"),
        ] {
            let error = Schedule::parse(text).unwrap_err().to_string();
            assert!(error.contains(words), "{error}");
        }
    }

    #[test]
    fn a_field_of_commas_matches_nothing() {
        assert!(Schedule::parse(", 0 * * *").unwrap().never_fires());
        assert!(!Schedule::parse("0 0 , * mon").unwrap().never_fires());
    }

    #[test]
    fn the_next_firing_is_the_one_that_a_walk_finds() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..300 {
            let (minute, hour, day) = (random.u32(0..60), random.u32(0..24), random.u32(1..32));
            let (month, weekday) = (random.u32(1..13), random.u32(0..7));
            let text = format!("{minute}/20 {hour} {day} {month}/5 {weekday}");
            let start = at("2027-01-01T00:00:00Z") + Duration::seconds(random.i64(0..63_000_000));
            let days = start.date_naive().iter_days().filter(|date| {
                (month..=12).step_by(5).any(|listed| listed == date.month())
                    && (date.day() == day || date.weekday().num_days_from_sunday() == weekday)
            });
            let expected = days
                .flat_map(|date| {
                    (0..60).filter_map(move |minute| date.and_hms_opt(hour, minute, 0))
                })
                .filter(|time| time.minute() >= minute && (time.minute() - minute) % 20 == 0)
                .find(|time| *time > start.naive_utc());
            let found = Schedule::parse(&text).unwrap().next_after(start.naive_utc());
            assert_eq!(found, expected, "{text} after {start}");
        }
    }
}
