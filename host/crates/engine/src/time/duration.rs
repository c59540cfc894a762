//! Go's duration syntax.

use super::Duration;

const SECOND: i128 = 1_000_000_000;
const DAY: i128 = 86_400 * SECOND;

/// Why a text is no duration.
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's message says what it is")]
pub enum DurationError {
    #[error("{0:?} is not a duration such as 90s, 1h30m or 7d")]
    Malformed(String),
    #[error("{0:?} is longer than a duration can be (292 years)")]
    TooLong(String),
    #[error("{0:?} is negative")]
    Negative(String),
}

crate::debug_as_display!(DurationError);

/// Why a text is no duration in Go's syntax, which has no days.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub(crate) enum GoDurationError {
    #[error("{0:?} is not a duration such as 90s or 1h30m; the largest unit is h")]
    Malformed(String),
    #[error(transparent)]
    OutOfRange(DurationError),
}

/// Reads a duration as Go's `time.ParseDuration` does, for what Karpenter reads.
pub(crate) fn parse_go_duration(text: &str) -> Result<Duration, GoDurationError> {
    parse(text, go_unit).map_err(|error| match error {
        DurationError::Malformed(text) => GoDurationError::Malformed(text),
        other => GoDurationError::OutOfRange(other),
    })
}

/// Reads a duration of our own config: Go's units plus `d`, and never negative.
///
/// # Errors
/// If the text is no such duration.
pub fn parse_duration(text: &str) -> Result<Duration, DurationError> {
    let duration = parse(text, |unit| if unit == "d" { Some(DAY) } else { go_unit(unit) })?;
    if duration < Duration::zero() {
        return Err(DurationError::Negative(text.into()));
    }
    Ok(duration)
}

/// Writes the two largest units, as in `7d3h`. Hours run up to 47, since `36h` reads better than
/// `1d12h`.
#[doc(hidden)]
pub fn format_duration(duration: Duration) -> String {
    let seconds = duration.num_seconds().unsigned_abs();
    let sign = if duration.num_seconds() < 0 { "-" } else { "" };
    let (large, large_unit, small, small_unit) = match seconds {
        172_800.. => (seconds / 86_400, 'd', seconds % 86_400 / 3600, 'h'),
        3600.. => (seconds / 3600, 'h', seconds % 3600 / 60, 'm'),
        60.. => (seconds / 60, 'm', seconds % 60, 's'),
        _ => (seconds, 's', 0, 's'),
    };
    match small {
        0 => format!("{sign}{large}{large_unit}"),
        _ => format!("{sign}{large}{large_unit}{small}{small_unit}"),
    }
}

/// Writes a duration in hours and minutes, rounded up, as a NodePool's budget takes it.
pub(crate) fn format_minutes(duration: Duration) -> String {
    let minutes = super::whole_seconds(duration).max(0).unsigned_abs().div_ceil(60);
    match (minutes / 60, minutes % 60) {
        (0, minutes) => format!("{minutes}m"),
        (hours, 0) => format!("{hours}h"),
        (hours, minutes) => format!("{hours}h{minutes}m"),
    }
}

fn go_unit(unit: &str) -> Option<i128> {
    Some(match unit {
        "ns" => 1,
        "us" | "\u{b5}s" | "\u{3bc}s" => 1000,
        "ms" => 1_000_000,
        "s" => SECOND,
        "m" => 60 * SECOND,
        "h" => 3600 * SECOND,
        _ => return None,
    })
}

fn parse(text: &str, nanos_of: impl Fn(&str) -> Option<i128>) -> Result<Duration, DurationError> {
    let malformed = || DurationError::Malformed(text.into());
    let too_long = || DurationError::TooLong(text.into());
    let in_number = |c: char| c.is_ascii_digit() || c == '.';
    let mut rest = text.strip_prefix(['-', '+']).unwrap_or(text);
    match rest {
        "" => return Err(malformed()),
        "0" => return Ok(Duration::zero()),
        _ => {}
    }
    let mut total: i64 = 0;
    while !rest.is_empty() {
        let (number, tail) = rest.split_at(rest.find(|c| !in_number(c)).ok_or_else(malformed)?);
        let (unit, tail) = tail.split_at(tail.find(in_number).unwrap_or(tail.len()));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if whole.len() + fraction.len() == 0 || fraction.contains('.') {
            return Err(malformed());
        }
        let unit = nanos_of(unit).ok_or_else(malformed)?;
        let whole: i64 =
            if whole.is_empty() { 0 } else { whole.parse().map_err(|_| too_long())? };
        let fraction = (fraction.bytes().rev())
            .fold(0, |nanos, digit| (nanos + i128::from(digit - b'0') * unit) / 10);
        let sum = i128::from(total) + i128::from(whole) * unit + fraction;
        total = sum.try_into().map_err(|_| too_long())?;
        rest = tail;
    }
    Ok(Duration::nanoseconds(if text.starts_with('-') { -total } else { total }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn go_syntax_is_read() {
        for (text, milliseconds) in [
            ("0", 0),
            ("+5s", 5000),
            ("-1m", -60_000),
            ("1h30m", 5_400_000),
            ("30m1h", 5_400_000),
            ("1.5h", 5_400_000),
            (".5s", 500),
            ("2.s", 2000),
            ("3000µs", 3),
        ] {
            assert_eq!(parse_go_duration(text), Ok(Duration::milliseconds(milliseconds)), "{text}");
        }
    }

    #[test]
    fn what_go_refuses_is_refused() {
        for text in ["", "-", "5", "1d", "1H", "h", ".s", "1.2.3s", "1h 30m", " 1h", "1h30", "true"]
        {
            let message =
                format!("{text:?} is not a duration such as 90s or 1h30m; the largest unit is h");
            assert_eq!(parse_go_duration(text).unwrap_err().to_string(), message);
        }
    }

    #[test]
    fn a_duration_over_292_years_is_too_long() {
        for text in ["2562048h", "99999999999999999999s", "2562047h2562047h"] {
            assert_eq!(
                parse_go_duration(text),
                Err(GoDurationError::OutOfRange(DurationError::TooLong(text.into())))
            );
        }
    }

    #[test]
    fn our_own_durations_have_days() {
        assert_eq!(parse_duration("1.5d1h"), Ok(Duration::hours(37)));
    }

    #[test]
    fn our_own_durations_are_never_negative() {
        assert_eq!(parse_duration("-1h"), Err(DurationError::Negative("-1h".into())));
    }

    #[test]
    fn an_unknown_unit_is_told_that_there_are_days() {
        assert!(parse_duration("1w").unwrap_err().to_string().ends_with("or 7d"));
    }

    #[test]
    fn people_get_the_two_largest_units() {
        let written = [0, 90, 3600, 36 * 3600 + 61, 171 * 3600 + 60, -5]
            .map(|seconds| format_duration(Duration::seconds(seconds)));
        assert_eq!(written, ["0s", "1m30s", "1h", "36h1m", "7d3h", "-5s"]);
    }
}
