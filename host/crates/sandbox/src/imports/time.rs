//! The interface `time`.

use chrono::{NaiveDate, NaiveTime};
use mortise_engine::time::{
    self, Duration, DurationError, Schedule, ScheduleError, Time, UnknownTimeZone, Window,
};
use wasmtime::component::Resource;
use wasmtime::{Result, bail};

use crate::bindings::time as wit;
use crate::resources::HeldWindow;
use crate::state::{Held, State};

/// The cost of finding one firing of a schedule.
const FUEL_PER_FIRING: usize = 2000;

/// The cost of parsing a schedule, or of searching the time zones for a near miss.
const FUEL_PER_PARSE: usize = 100_000;

/// This is longer than any schedule, time zone or duration.
const MOST_TEXT_BYTES: usize = 1000;

const THREE_YEARS: u64 = 3 * 365 * 24 * 3600;

const END_OF_9999: i64 = 253_402_300_799;

impl Held for HeldWindow {
    fn bytes(&self) -> usize {
        4096
    }
}

/// Returns the nearest time that RFC 3339 can write, so that `i64::MAX` for "never" does no harm.
fn instant(timestamp: i64) -> Time {
    Time::from_timestamp(timestamp.clamp(0, END_OF_9999), 0).unwrap_or_default()
}

/// Returns `None` for a time that no plan will ever be made for.
pub(crate) fn foreseeable(timestamp: i64) -> Option<Time> {
    Some(instant(timestamp)).filter(|time| time::is_supported(*time))
}

impl State {
    /// Refuses a time that is plainly in another unit, since a veto would then never end and a
    /// window never open. A time that is far from the plan's in every unit is an author's "never".
    pub(crate) fn in_seconds(&self, timestamp: i64) -> Result<i64> {
        let Some(evaluation) = &self.evaluation else { return Ok(timestamp) };
        let now = evaluation.second_unwatched();
        let is_near = |time: &i64| time.abs_diff(now) < THREE_YEARS;
        for (unit, factor) in [("milli", 1_000), ("micro", 1_000_000), ("nano", 1_000_000_000)] {
            if let Some(meant) = Some(timestamp / factor).filter(is_near).and_then(foreseeable) {
                bail!(
                    "it gave the time {timestamp}, which is {} in {unit}seconds; times are seconds since 1970",
                    time::format_time(meant)
                );
            }
        }
        Ok(timestamp)
    }
}

/// A plugin has passed something that cannot be parsed. It gets the message, and may go on.
#[derive(Debug, thiserror::Error)]
enum ParseError {
    #[error("a text of {bytes} bytes is too long")]
    TooLong { bytes: usize },
    #[error(transparent)]
    Duration(#[from] DurationError),
    #[error(transparent)]
    Schedule(#[from] ScheduleError),
    #[error(transparent)]
    TimeZone(#[from] UnknownTimeZone),
    #[error("the schedule {schedule:?} never fires")]
    NeverFires { schedule: String },
    #[error("a window cannot last {seconds} seconds")]
    WindowLength { seconds: i64 },
    #[error("{text:?} is not a date such as 2027-03-15")]
    Date { text: String },
    #[error("{text:?} is not a time such as 2027-03-10T12:00:00Z")]
    Time { text: String },
}

fn short(text: &str) -> Result<&str, ParseError> {
    if text.len() > MOST_TEXT_BYTES {
        return Err(ParseError::TooLong { bytes: text.len() });
    }
    Ok(text)
}

fn parse_seconds(text: &str) -> Result<i64, ParseError> {
    Ok(time::whole_seconds(time::parse_duration(short(text)?)?))
}

fn parse_timestamp(text: &str) -> Result<i64, ParseError> {
    let time = chrono::DateTime::parse_from_rfc3339(short(text)?);
    time.map(|time| time.timestamp()).map_err(|_| ParseError::Time { text: text.into() })
}

fn parse_window(schedule: &str, seconds: i64, time_zone: &str) -> Result<Window, ParseError> {
    let schedule = Schedule::parse(short(schedule)?)?;
    if schedule.never_fires() {
        return Err(ParseError::NeverFires { schedule: schedule.text().to_string() });
    }
    let Some(nanoseconds @ 1..) = seconds.checked_mul(1_000_000_000) else {
        return Err(ParseError::WindowLength { seconds });
    };
    let zone = time::parse_time_zone(short(time_zone)?)?;
    Ok(Window { schedule, duration: Duration::nanoseconds(nanoseconds), zone })
}

/// Returns the start of a day, and the start of the next.
fn day_bounds(date: &str, time_zone: &str) -> Result<(i64, i64), ParseError> {
    let zone = time::parse_time_zone(short(time_zone)?)?;
    let not_a_date = || ParseError::Date { text: date.into() };
    // chrono alone would also take a date without its leading zeros.
    if short(date)?.len() != "2027-03-15".len() {
        return Err(not_a_date());
    }
    let day: NaiveDate = date.parse().map_err(|_| not_a_date())?;
    let start =
        |day: NaiveDate| Some(time::first_instant(day.and_time(NaiveTime::MIN), zone)?.timestamp());
    start(day).zip(day.succ_opt().and_then(start)).ok_or_else(not_a_date)
}

impl wit::Host for State {
    fn parse_duration(&mut self, text: String) -> Result<Result<i64, String>> {
        Ok(parse_seconds(self.charge_for(&text)).map_err(|error| error.to_string()))
    }

    fn format_duration(&mut self, seconds: i64) -> Result<String> {
        let duration = Duration::try_seconds(seconds).unwrap_or(Duration::MAX);
        Ok(self.copy(&time::format_duration(duration)))
    }

    fn format_time(&mut self, timestamp: i64) -> Result<String> {
        Ok(self.copy(&time::format_time(instant(self.in_seconds(timestamp)?))))
    }

    fn parse_time(&mut self, text: String) -> Result<Result<i64, String>> {
        Ok(parse_timestamp(self.charge_for(&text)).map_err(|error| error.to_string()))
    }

    fn day_bounds(
        &mut self,
        date: String,
        time_zone: String,
    ) -> Result<Result<(i64, i64), String>> {
        self.host_fuel.charge(FUEL_PER_PARSE);
        Ok(day_bounds(&date, &time_zone).map_err(|error| error.to_string()))
    }
}

impl State {
    fn window_at(&self, window: &Resource<HeldWindow>) -> Result<&Window> {
        self.host_fuel.charge(2 * FUEL_PER_FIRING);
        Ok(&self.table.get(window)?.0)
    }
}

impl wit::HostWindow for State {
    fn parse(
        &mut self,
        schedule: String,
        seconds: i64,
        time_zone: String,
    ) -> Result<Result<Resource<HeldWindow>, String>> {
        self.host_fuel.charge(FUEL_PER_PARSE);
        match parse_window(&schedule, seconds, &time_zone) {
            Ok(window) => self.hold(HeldWindow(window)).map(Ok),
            Err(error) => Ok(Err(error.to_string())),
        }
    }

    fn is_open(&mut self, window: Resource<HeldWindow>, timestamp: i64) -> Result<bool> {
        let window = self.window_at(&window)?;
        Ok(foreseeable(self.in_seconds(timestamp)?).is_some_and(|time| window.is_open(time)))
    }

    fn opens(&mut self, window: Resource<HeldWindow>, timestamp: i64) -> Result<Option<i64>> {
        let window = self.window_at(&window)?;
        let opens = foreseeable(self.in_seconds(timestamp)?).and_then(|time| window.opens(time));
        Ok(opens.filter(|time| time::is_supported(*time)).map(|time| time.timestamp()))
    }

    fn closes(
        &mut self,
        window: Resource<HeldWindow>,
        timestamp: i64,
        horizon: i64,
    ) -> Result<i64> {
        let window = self.window_at(&window)?;
        let mut reached = self.in_seconds(timestamp)?;
        // Each firing may extend the window, and a schedule can fire every minute for ever.
        while reached < horizon
            && let Some(later) = foreseeable(reached).and_then(|time| window.stays_open_until(time))
        {
            self.host_fuel.charge_ahead(2 * FUEL_PER_FIRING)?;
            reached = later.timestamp();
        }
        Ok(reached.min(horizon.max(timestamp)))
    }

    fn drop(&mut self, window: Resource<HeldWindow>) -> Result<()> {
        self.release(window)
    }
}
