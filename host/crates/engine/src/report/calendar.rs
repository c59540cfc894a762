//! The text of `mortise budgets`: a grid of what the budgets allow in each half hour.

use std::fmt::{Display, Formatter, Result};

use anstyle::{AnsiColor, Style};
use chrono::{NaiveDate, NaiveTime};
use chrono_tz::Tz;

use super::columns::Page;
use super::karpenter::rules_of;
use super::words::pool_heading;
use crate::plan::{Calendar, PoolCalendar};
use crate::rules::Stretch;
use crate::text::some_of;
use crate::time::{Duration, Time, UnknownTimeZone, first_instant, parse_time_zone};

const CELL: Duration = Duration::minutes(30);
const CELLS: i32 = 48;
/// A limit above 9 does not fit one cell, so a letter stands for it.
const LETTERS: &str = "abcdefghijklmnopqrstuvwxyz";
const MOST_CHANGES: usize = 4;

/// Displays a [`Calendar`] as `mortise budgets` does.
#[derive(Debug, Clone, Copy)]
#[must_use]
pub struct CalendarTable<'a> {
    calendar: &'a Calendar,
    zone: Tz,
    page: Page,
    is_wide: bool,
}

impl Calendar {
    /// Returns the calendar as text for people, in UTC.
    pub fn table(&self) -> CalendarTable<'_> {
        CalendarTable { calendar: self, zone: Tz::UTC, page: Page::default(), is_wide: false }
    }
}

/// Reasons that have the same limits at all times, and so are shown once.
pub(super) struct ReasonGroup<'a> {
    pub(super) names: Vec<&'a str>,
    pub(super) stretches: &'a [Stretch],
}

pub(super) fn group_reasons(pool: &PoolCalendar) -> Vec<ReasonGroup<'_>> {
    let mut groups: Vec<ReasonGroup<'_>> = Vec::new();
    for (reason, stretches) in &pool.reasons {
        match groups.iter_mut().find(|group| group.stretches == stretches.as_slice()) {
            Some(group) => group.names.push(reason.name()),
            None => groups.push(ReasonGroup { names: vec![reason.name()], stretches }),
        }
    }
    groups
}

pub(super) fn limit(allowed: Option<u32>) -> String {
    allowed.map_or("no limit".into(), |allowed| allowed.to_string())
}

impl CalendarTable<'_> {
    /// Shows days and hours in an IANA time zone.
    ///
    /// # Errors
    /// If there is no such zone.
    pub fn time_zone(self, name: &str) -> std::result::Result<Self, UnknownTimeZone> {
        Ok(Self { zone: parse_time_zone(name)?, ..self })
    }

    /// Lists every change.
    pub fn wide(self, is_wide: bool) -> Self {
        Self { is_wide, ..self }
    }

    fn local(&self, time: Time) -> impl Display {
        time.with_timezone(&self.zone).format("%a %b %-d %H:%M")
    }

    fn pool(&self, f: &mut Formatter<'_>, pool: &PoolCalendar) -> Result {
        let page = self.page;
        writeln!(f)?;
        let heading = pool_heading(&pool.name, pool.nodes, &self.calendar.warnings);
        page.heading(f, &heading)?;
        for ReasonGroup { names, stretches } in group_reasons(pool) {
            let names = names.join(", ");
            let [now, changes @ ..] = stretches else { continue };
            if changes.is_empty() {
                page.plain(f, 2, &format!("{names}: {} throughout", limit(now.allowed)))?;
                continue;
            }
            let changes = changes.iter().map(|stretch| {
                format!("{} from {}", limit(stretch.allowed), self.local(stretch.from))
            });
            let changes = some_of(changes, if self.is_wide { usize::MAX } else { MOST_CHANGES });
            page.plain(f, 2, &format!("{names}: {} now, then {changes}", limit(now.allowed)))?;
            self.grid(f, stretches)?;
        }
        Ok(())
    }

    fn grid(&self, f: &mut Formatter<'_>, stretches: &[Stretch]) -> Result {
        let page = self.page;
        let mut large: Vec<u32> = stretches
            .iter()
            .filter_map(|stretch| stretch.allowed)
            .filter(|allowed| *allowed > 9)
            .collect();
        large.sort_unstable();
        large.dedup();
        let symbol = |allowed: Option<u32>| match allowed {
            None => ('.', AnsiColor::Yellow.on_default()),
            Some(0) => ('0', AnsiColor::Red.on_default()),
            Some(allowed) => {
                let letter = large
                    .iter()
                    .zip(LETTERS.chars())
                    .find(|(limit, _)| **limit == allowed)
                    .map(|(_, letter)| letter);
                (
                    char::from_digit(allowed, 10).or(letter).unwrap_or('+'),
                    AnsiColor::Green.on_default(),
                )
            }
        };
        let hours: String = (0..24).step_by(3).map(|hour| format!("{hour:02}    ")).collect();
        writeln!(f, "{:16}{}", "", page.styled(hours.trim_end(), Style::new().dimmed()))?;
        let day_of = |time: Time| time.with_timezone(&self.zone).date_naive();
        let last = day_of(self.calendar.to - Duration::seconds(1));
        for day in day_of(self.calendar.from).iter_days().take_while(|day| *day <= last) {
            let cells: Vec<_> = (0..CELLS)
                .map(|cell| self.least(stretches, day, cell).map_or((' ', Style::new()), symbol))
                .collect();
            let runs = cells
                .chunk_by(|a, b| a == b)
                .map(|run| page.styled(&run[0].0.to_string().repeat(run.len()), run[0].1));
            writeln!(
                f,
                "    {:12}{}",
                day.format("%a %b %-d").to_string(),
                runs.collect::<String>().trim_end()
            )?;
        }
        let legend: Vec<_> = LETTERS
            .chars()
            .zip(&large)
            .map(|(letter, allowed)| format!("{letter} is {allowed}"))
            .collect();
        if legend.is_empty() {
            Ok(())
        } else {
            page.paragraph(f, 16, &legend.join(", "), Style::new().dimmed())
        }
    }

    /// Returns the smallest limit in one cell, where `Some(None)` is no limit. Returns `None` outside
    /// the span, and in an hour that the clocks skip.
    fn least(&self, stretches: &[Stretch], day: NaiveDate, cell: i32) -> Option<Option<u32>> {
        let edge = |cell| first_instant(day.and_time(NaiveTime::MIN) + CELL * cell, self.zone);
        let (from, to) = (edge(cell)?, edge(cell + 1)?);
        let within = stretches[stretches.partition_point(|stretch| stretch.to <= from)..]
            .iter()
            .take_while(|stretch| stretch.from < to && from < to);
        within.map(|stretch| stretch.allowed).min_by_key(|allowed| allowed.unwrap_or(u32::MAX))
    }
}

impl Display for CalendarTable<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        Self { page: Page::of(f), ..*self }.write(f)
    }
}

impl CalendarTable<'_> {
    fn write(&self, f: &mut Formatter<'_>) -> Result {
        let (page, Calendar { from, to, pools, assumes_size, .. }) = (self.page, self.calendar);
        let heading =
            format!("Budgets from {} to {}, in {}", self.local(*from), self.local(*to), self.zone);
        page.heading(f, &heading)?;
        page.plain(f, 0, &rules_of(&self.calendar.karpenter))?;
        let key = "Each digit is the most nodes that may go at once in that half hour; a dot is no limit.";
        page.plain(f, 0, key)?;
        if *assumes_size {
            page.plain(
                f,
                0,
                "The input has no nodes, so percentages are of 100; --nodes sets another size.",
            )?;
        }
        for pool in pools {
            self.pool(f, pool)?;
        }
        Ok(())
    }
}
