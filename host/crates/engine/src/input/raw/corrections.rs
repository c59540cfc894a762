//! Finds the valid value that comes closest to a refused one, or else a common one.

use chrono::{NaiveDate, Offset, TimeZone};

use crate::spelling::Suggestion;
use crate::time::{Schedule, format_minutes, parse_duration, parse_time_zone, whole_seconds};

/// This stands in for a schedule that comes close to no valid one.
pub(super) const PLACEHOLDER_SCHEDULE: &str = "0 9 * * mon-fri";

/// One of the five fields of a schedule.
struct CronField {
    index: usize,
    lowest: u8,
    highest: u8,
}

const WEEKDAY: CronField = CronField { index: 4, lowest: 0, highest: 6 };
const CRON_FIELDS: [CronField; 5] = [
    CronField { index: 0, lowest: 0, highest: 59 },
    CronField { index: 1, lowest: 0, highest: 23 },
    CronField { index: 2, lowest: 1, highest: 31 },
    CronField { index: 3, lowest: 1, highest: 12 },
    WEEKDAY,
];

pub(super) fn correct_limit(text: &str) -> String {
    let text = text.replace(' ', "");
    let number = |text: &str| {
        text.parse::<f64>().ok().filter(|number| (0.0..1e9).contains(number)).map(f64::ceil)
    };
    match text.strip_suffix('%') {
        Some(percent) => format!("{}%", number(percent).unwrap_or(10.0).min(100.0).abs()),
        None if text.eq_ignore_ascii_case("all") => "100%".into(),
        None => number(&text).map_or("10%".into(), |count| count.abs().to_string()),
    }
}

pub(super) fn correct_duration(text: &str) -> String {
    let duration =
        parse_duration(&text.to_lowercase()).or_else(|_| parse_duration(&format!("{text}h")));
    duration
        .ok()
        .filter(|duration| duration.num_days() < 100_000)
        .map_or("1h".into(), format_minutes)
}

pub(super) fn correct_wait(text: &str) -> String {
    match parse_duration(&text.to_lowercase()).map(|wait| (wait, whole_seconds(wait))) {
        _ if text.eq_ignore_ascii_case("never") => "Never".into(),
        Ok((wait, seconds)) if seconds > 0 && seconds % 60 == 0 => format_minutes(wait),
        Ok((_, seconds)) => format!("{seconds}s"),
        Err(_) => format!("{}s", text.parse::<u32>().unwrap_or(0)),
    }
}

pub(super) fn correct_schedule(text: &str) -> String {
    nearest_schedule(text).unwrap_or_else(|| PLACEHOLDER_SCHEDULE.into())
}

pub(super) fn nearest_schedule(text: &str) -> Option<String> {
    let mut fields: Vec<&str> =
        text.split_whitespace().filter(|field| !field.contains("TZ=")).collect();
    if let Some(name) = fields.first().filter(|field| field.starts_with('@')) {
        let macros =
            ["@hourly", "@daily", "@midnight", "@weekly", "@monthly", "@yearly", "@annually"];
        let nearest = Suggestion::near(name, macros).or("");
        return if nearest.is_empty() { None } else { Some(nearest) };
    }
    // Other dialects of cron have a year at the end, or seconds at the start.
    match fields[..] {
        [.., year] if fields.len() == 6 && year.len() == 4 && year.starts_with("20") => {
            fields.truncate(5)
        }
        [_seconds, _, _, _, _, _, ..] => fields = fields.split_off(1),
        _ => {}
    }
    fields.resize(5, "*");
    let fields = fields.iter().zip(&CRON_FIELDS).map(|(text, field)| {
        text.split(',').map(|part| correct_part(part, field)).collect::<Vec<_>>().join(",")
    });
    let corrected = fields.collect::<Vec<_>>().join(" ");
    if Schedule::parse(&corrected).is_ok() { Some(corrected) } else { None }
}

/// Returns the schedules that fire at the same instants in UTC, and a remark for the user. It returns
/// `None` for a schedule that has no time zone.
pub(super) fn in_utc(text: &str) -> Option<(Vec<String>, String)> {
    /// Any year with today's rules will do, and reading has no clock.
    const YEAR: i32 = 2027;
    let (_, name) = text.split_whitespace().find_map(|field| field.split_once("TZ="))?;
    let local = nearest_schedule(text)?;
    let converted = || {
        let zone = parse_time_zone(name).ok()?;
        let offset_in = |month| {
            let day = NaiveDate::from_ymd_opt(YEAR, month, 15)?;
            Some(zone.offset_from_utc_date(&day).fix().local_minus_utc() / 60)
        };
        let (january, july) = (offset_in(1)?, offset_in(7)?);
        Some((Schedule::shift(&local, -i64::from(january.min(july)))?, january != july))
    };
    let in_config = "A budget in mortise's config can have a timeZone";
    Some(match converted() {
        Some((schedules, false)) => (schedules, format!("The hours are converted from {name}.")),
        Some((schedules, true)) => (
            schedules,
            format!(
                "The hours are converted from the winter time of {name}. In summer the window opens later by its clocks, as Karpenter has only UTC. {in_config}."
            ),
        ),
        None => (
            vec![local],
            format!(
                "The hours below are not converted from {name:?}. Shift them to UTC, the only zone that Karpenter has. {in_config}."
            ),
        ),
    })
}

/// Corrects one item of a field's list: long names, Sunday as 7, and ranges that wrap round.
fn correct_part(part: &str, field: &CronField) -> String {
    let CronField { index, lowest, highest } = *field;
    let is_valid = |part: &str| {
        let mut fields = ["*"; 5];
        fields[index] = part;
        Schedule::parse(&fields.join(" ")).is_ok()
    };
    let end = |text: &str| match text {
        "7" if index == WEEKDAY.index => "0".to_owned(),
        _ => text.chars().take(3).collect(),
    };
    match part.split_once('-').map(|(from, to)| (end(from), end(to))) {
        _ if is_valid(part) => part.into(),
        Some((from, to)) if is_valid(&format!("{from}-{to}")) && part != "0-7" => {
            format!("{from}-{to}")
        }
        Some((from, to)) => format!("{from}-{highest},{lowest}-{to}"),
        None => end(part),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_schedule_is_corrected_to_the_nearest_valid_one() {
        for (given, corrected) in [
            ("0 0 * * 7", "0 0 * * 0"),
            ("0 0 * * 1-7", "0 0 * * 1-6,0-0"),
            ("0 0 * * sat-sun", "0 0 * * sat-6,0-sun"),
            ("0 22-4 * * *", "0 22-23,0-4 * * *"),
            ("0 9 * * monday-friday", "0 9 * * mon-fri"),
            ("0 30 7 * * *", "30 7 * * *"),
            ("0 7 * * * 2027", "0 7 * * *"),
            ("CRON_TZ=Asia/Tokyo 0 7 * * *", "0 7 * * *"),
            ("@Weekly", "@weekly"),
        ] {
            assert_eq!(correct_schedule(given), corrected);
        }
    }

    #[test]
    fn a_schedule_with_a_zone_is_converted_to_utc() {
        for (given, converted) in [
            ("CRON_TZ=Asia/Tokyo 0 9 * * mon-fri", &["0 0 * * mon-fri"][..]),
            ("CRON_TZ=Asia/Tokyo 0 7 * * mon-fri", &["0 22 * * 0-4"]),
            ("TZ=America/New_York 0 22 * * fri,sat", &["0 3 * * 0,6"]),
            ("CRON_TZ=Australia/Sydney 0 12 * * *", &["0 2 * * *"]),
            ("CRON_TZ=Asia/Kolkata 0 9 * * *", &["30 3 * * *"]),
            ("CRON_TZ=Asia/Tokyo 0 7,12 * * *", &["0 3,22 * * *"]),
            ("CRON_TZ=Asia/Tokyo 0 7,12 * * mon", &["0 22 * * 0", "0 3 * * mon"]),
            ("CRON_TZ=Europe/Berlin @daily", &["0 23 * * *"]),
            ("CRON_TZ=Asia/Tokyo 0 0 15 * *", &["0 15 14 * *"]),
        ] {
            let (mut schedules, remark) = in_utc(given).unwrap();
            schedules.sort();
            assert_eq!(schedules, converted, "{given}");
            assert!(remark.contains("are converted"), "{remark}");
        }
    }

    #[test]
    fn a_schedule_that_cannot_be_converted_says_so() {
        // Cron has no word for the last day of a month.
        for given in ["CRON_TZ=Asia/Tokyo 0 0 1 * *", "CRON_TZ=Mars/Olympus 0 0 * * *"] {
            assert!(in_utc(given).unwrap().1.contains("not converted"));
        }
    }
}
