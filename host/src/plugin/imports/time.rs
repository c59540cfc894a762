//! The interface `time`.

use chrono::{NaiveDate, NaiveTime};
use wasmtime::component::Resource;
use wasmtime::{Result, bail};

use crate::plugin::bindings::time as wit;
use crate::plugin::resources::HeldWindow;
use crate::plugin::state::{Held, State};
use crate::time::{self, Duration, Schedule, Time, Window};

/// For finding one firing of a schedule.
const FUEL_PER_FIRING: usize = 2000;

/// For parsing a schedule, or searching the time zones for a near miss.
const FUEL_PER_PARSE: usize = 100_000;

/// Longer than any schedule, time zone or duration.
const MOST_TEXT_BYTES: usize = 1000;

const THREE_YEARS: u64 = 3 * 365 * 24 * 3600;

const END_OF_9999: i64 = 253_402_300_799;

impl Held for HeldWindow {
    fn bytes(&self) -> usize {
        4096
    }
}

/// The nearest time that RFC 3339 can write, so that `i64::MAX` for "never" does no harm.
fn instant(timestamp: i64) -> Time {
    Time::from_timestamp(timestamp.clamp(0, END_OF_9999), 0).unwrap_or_default()
}

/// `None` for a time that no plan will ever be made for.
pub(in crate::plugin) fn foreseeable(timestamp: i64) -> Option<Time> {
    Some(instant(timestamp)).filter(|time| time::is_supported(*time))
}

impl State {
    /// Refuses a time that is plainly in another unit. It would count as none, so that a veto would
    /// never end and a window never open. One far from the plan's time is some author's "never".
    pub(in crate::plugin) fn in_seconds(&self, timestamp: i64) -> Result<i64> {
        let Some(now) = self.evaluation.as_ref().map(|each| each.now()) else {
            return Ok(timestamp);
        };
        let is_near = |time: &i64| time.abs_diff(now.timestamp()) < THREE_YEARS;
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

fn short(text: &str) -> Result<&str, String> {
    if text.len() > MOST_TEXT_BYTES {
        Err(format!("a text of {} bytes is too long", text.len()))
    } else {
        Ok(text)
    }
}

fn zone(name: &str) -> Result<chrono_tz::Tz, String> {
    time::parse_time_zone(short(name)?).map_err(|error| error.to_string())
}

fn window(schedule: &str, seconds: i64, time_zone: &str) -> Result<Window, String> {
    let schedule = Schedule::parse(short(schedule)?).map_err(|error| error.to_string())?;
    if schedule.never_fires() {
        return Err(format!("the schedule {:?} never fires", schedule.text()));
    }
    let nanoseconds = seconds.checked_mul(1_000_000_000).filter(|nanoseconds| *nanoseconds > 0);
    let nanoseconds =
        nanoseconds.ok_or_else(|| format!("a window cannot last {seconds} seconds"))?;
    Ok(Window { schedule, duration: Duration::nanoseconds(nanoseconds), zone: zone(time_zone)? })
}

fn day_bounds(date: &str, time_zone: &str) -> Result<(i64, i64), String> {
    let zone = zone(time_zone)?;
    let start =
        |day: NaiveDate| Some(time::first_instant(day.and_time(NaiveTime::MIN), zone)?.timestamp());
    let day = short(date)?.parse::<NaiveDate>().ok().filter(|_| date.len() == "2027-03-15".len());
    let bounds = day.and_then(|day| Some((start(day)?, start(day.succ_opt()?)?)));
    bounds.ok_or_else(|| format!("{date:?} is not a date such as 2027-03-15"))
}

impl wit::Host for State {
    fn parse_duration(&mut self, text: String) -> Result<Result<i64, String>> {
        let parse = |text| time::parse_duration(text).map_err(|error| error.to_string());
        Ok(short(self.paid(&text)).and_then(parse).map(time::whole_seconds))
    }

    fn format_duration(&mut self, seconds: i64) -> Result<String> {
        let duration = Duration::try_seconds(seconds).unwrap_or(Duration::MAX);
        Ok(self.copy(&time::format_duration(duration)))
    }

    fn format_time(&mut self, timestamp: i64) -> Result<String> {
        Ok(self.copy(&time::format_time(instant(self.in_seconds(timestamp)?))))
    }

    fn parse_time(&mut self, text: String) -> Result<Result<i64, String>> {
        let parse = |text| {
            let time = chrono::DateTime::parse_from_rfc3339(text).map(|time| time.timestamp());
            time.map_err(|_| format!("{text:?} is not a time such as 2027-03-10T12:00:00Z"))
        };
        Ok(short(self.paid(&text)).and_then(parse))
    }

    fn day_bounds(
        &mut self,
        date: String,
        time_zone: String,
    ) -> Result<Result<(i64, i64), String>> {
        self.host_fuel.charge(FUEL_PER_PARSE);
        Ok(day_bounds(&date, &time_zone))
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
        match window(&schedule, seconds, &time_zone) {
            Ok(window) => self.hold(HeldWindow(window)).map(Ok),
            Err(message) => Ok(Err(message)),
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
