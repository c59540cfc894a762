//! Durations, cron schedules and the windows that they open. Nothing here reads a clock.

mod duration;
mod schedule;
mod window;

pub use duration::{DurationError, format_duration, parse_duration};
pub(crate) use duration::{GoDurationError, format_minutes, parse_go_duration};
pub use schedule::{Schedule, ScheduleError};
pub use window::{UnknownTimeZone, Window, first_instant, parse_time_zone};

/// An instant, in UTC.
pub type Time = chrono::DateTime<chrono::Utc>;

/// A length of time.
pub type Duration = chrono::TimeDelta;

/// The years for which there are answers. The time zones' rules end in 2100, and a schedule may need
/// to look eight years ahead.
pub(crate) const SUPPORTED_YEARS: std::ops::RangeInclusive<i32> = 1971..=2090;

#[doc(hidden)]
pub fn is_supported(time: Time) -> bool {
    SUPPORTED_YEARS.contains(&chrono::Datelike::year(&time))
}

/// Writes a time as RFC 3339 in UTC, to the second.
#[doc(hidden)]
pub fn format_time(time: Time) -> String {
    time.to_rfc3339_opts(chrono::SecondsFormat::Secs, true)
}

/// Rounds up to a whole second, so that a wait never ends early.
#[doc(hidden)]
pub fn round_up(time: Time) -> Time {
    chrono::SubsecRound::trunc_subsecs(
        time.checked_add_signed(Duration::nanoseconds(999_999_999)).unwrap_or(time),
        0,
    )
}

/// Returns the whole seconds, rounded up so that a wait never ends early.
#[doc(hidden)]
pub fn whole_seconds(duration: Duration) -> i64 {
    if duration.subsec_nanos() > 0 { duration.num_seconds() + 1 } else { duration.num_seconds() }
}

#[cfg(test)]
#[doc(hidden)]
pub fn at(text: &str) -> Time {
    text.parse().unwrap()
}
