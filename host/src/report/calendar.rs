//! The budgets' calendar, for people and for scripts.

use std::fmt::{Display, Formatter, Result};

use anstyle::{AnsiColor, Style};
use chrono::{NaiveDate, NaiveTime};
use chrono_tz::Tz;
use serde::{Serialize, Serializer};

use super::columns::Page;
use super::karpenter::rules_of;
use super::words::pool_heading;
use crate::cluster::Reason;
use crate::karpenter::Karpenter;
use crate::plan::{Calendar, PoolCalendar};
use crate::rules::Stretch;
use crate::text::some_of;
use crate::time::{Duration, Time, UnknownTimeZone, first_instant, format_time, parse_time_zone};

const CELL: Duration = Duration::minutes(30);
const CELLS: i32 = 48;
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
    /// For people, in UTC.
    pub fn table(&self) -> CalendarTable<'_> {
        CalendarTable { calendar: self, zone: Tz::UTC, page: Page::default(), is_wide: false }
    }
}

fn limit(allowed: Option<u32>) -> String {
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
        page.paragraph(f, 0, &heading, Style::new().bold())?;
        for (place, (_, stretches)) in pool.reasons.iter().enumerate() {
            if pool.reasons[..place].iter().any(|(_, earlier)| earlier == stretches) {
                continue;
            }
            let alike = pool
                .reasons
                .iter()
                .filter(|(_, each)| each == stretches)
                .map(|(reason, _)| reason.name());
            let names = alike.collect::<Vec<_>>().join(", ");
            let [now, changes @ ..] = &stretches[..] else { continue };
            if changes.is_empty() {
                page.paragraph(
                    f,
                    2,
                    &format!("{names}: {} throughout", limit(now.allowed)),
                    Style::new(),
                )?;
                continue;
            }
            let changes = changes
                .iter()
                .map(|each| format!("{} from {}", limit(each.allowed), self.local(each.from)));
            let changes = some_of(changes, if self.is_wide { usize::MAX } else { MOST_CHANGES });
            page.paragraph(
                f,
                2,
                &format!("{names}: {} now, then {changes}", limit(now.allowed)),
                Style::new(),
            )?;
            self.grid(f, stretches)?;
        }
        Ok(())
    }

    fn grid(&self, f: &mut Formatter<'_>, stretches: &[Stretch]) -> Result {
        let page = self.page;
        let mut large: Vec<u32> =
            stretches.iter().filter_map(|each| each.allowed).filter(|each| *each > 9).collect();
        large.sort_unstable();
        large.dedup();
        let symbol = |allowed: Option<u32>| match allowed {
            None => ('.', AnsiColor::Yellow.on_default()),
            Some(0) => ('0', AnsiColor::Red.on_default()),
            Some(allowed) => {
                let letter = large
                    .iter()
                    .zip(LETTERS.chars())
                    .find(|(each, _)| **each == allowed)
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

    /// The smallest limit in one cell. `None` outside the span, and in an hour that the clocks skip.
    fn least(&self, stretches: &[Stretch], day: NaiveDate, cell: i32) -> Option<Option<u32>> {
        let edge = |cell| first_instant(day.and_time(NaiveTime::MIN) + CELL * cell, self.zone);
        let (from, to) = (edge(cell)?, edge(cell + 1)?);
        let within = stretches[stretches.partition_point(|each| each.to <= from)..]
            .iter()
            .take_while(|each| each.from < to && from < to);
        within.map(|each| each.allowed).min_by_key(|allowed| allowed.unwrap_or(u32::MAX))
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
        page.paragraph(f, 0, &heading, Style::new().bold())?;
        page.paragraph(f, 0, &rules_of(&self.calendar.karpenter), Style::new())?;
        let key = "Each digit is the most nodes that may go at once in that half hour; a dot is no limit.";
        page.paragraph(f, 0, key, Style::new())?;
        if *assumes_size {
            page.paragraph(
                f,
                0,
                "The input has no nodes, so percentages are of 100; --nodes sets another size.",
                Style::new(),
            )?;
        }
        pools.iter().try_for_each(|pool| self.pool(f, pool))
    }
}

impl Serialize for Calendar {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Document<'a> {
            version: u32,
            karpenter: &'a Karpenter,
            warnings: Vec<String>,
            node_pools: Vec<Pool<'a>>,
        }
        #[derive(Serialize)]
        struct Pool<'a> {
            name: &'a str,
            nodes: u32,
            #[serde(serialize_with = "reasons")]
            reasons: &'a [(Reason, Vec<Stretch>)],
        }
        let node_pools = self.pools.iter().map(|pool| Pool {
            name: &pool.name,
            nodes: pool.nodes,
            reasons: &pool.reasons,
        });
        let warnings = self.warnings.iter().map(ToString::to_string).collect();
        Document {
            version: 1,
            karpenter: &self.karpenter,
            warnings,
            node_pools: node_pools.collect(),
        }
        .serialize(serializer)
    }
}

fn reasons<S: Serializer>(
    reasons: &[(Reason, Vec<Stretch>)],
    serializer: S,
) -> std::result::Result<S::Ok, S::Error> {
    #[derive(Serialize)]
    struct Span {
        from: String,
        to: String,
        allowed: Option<u32>,
    }
    let span = |each: &Stretch| Span {
        from: format_time(each.from),
        to: format_time(each.to),
        allowed: each.allowed,
    };
    serializer.collect_map(
        reasons.iter().map(|(reason, stretches)| {
            (reason.name(), stretches.iter().map(span).collect::<Vec<_>>())
        }),
    )
}
