//! Nodes over time: a row for each node and its replacements, over its pool's budgets.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{Display, Formatter, Result};

use super::escaped::Escaped;
use crate::cluster::Reason;
use crate::karpenter::Karpenter;
use crate::plan::{PoolCalendar, Verdict};
use crate::report::drain::harm;
use crate::report::prices::money;
use crate::report::simulation::{course_of, listed, reason_of, short};
use crate::rules::Stretch;
use crate::simulate::{Life, Simulation};
use crate::text::{count, some_of};
use crate::time::{Duration, Time};

/// Above this many rows, those that start at about the same time share one.
const MOST_ROWS: usize = 60;
/// The width of a shared row in cells, each about two pixels.
const CELLS: f64 = 400.0;
/// A schedule that changes more often than this would be a blur.
const MOST_STRETCHES: usize = 800;
const PLUGIN_COLOURS: usize = 3;

/// A node, and then each of its replacements.
type Line<'a> = Vec<&'a Life>;

pub(super) struct Chart<'a> {
    run: &'a Simulation,
    reasons: &'a [&'a Reason],
}

/// The class that has a reason's colour.
fn colour(reasons: &[&Reason], reason: Option<&Reason>) -> String {
    match reason {
        None => "unknown".into(),
        Some(reason) if reason.is_plugins() => {
            let place =
                reasons.iter().filter(|each| each.is_plugins()).position(|each| *each == reason);
            format!("plugin{}", place.unwrap_or(0) % PLUGIN_COLOURS)
        }
        Some(reason) => reason.name().to_lowercase(),
    }
}

pub(super) fn legend(f: &mut Formatter<'_>, reasons: &[&Reason], karpenter: &Karpenter) -> Result {
    f.write_str("<ul class=\"legend\">")?;
    for reason in reasons {
        write!(
            f,
            "<li><i class=\"goes {}\"></i>{} <span class=\"faint\">{}</span></li>",
            colour(reasons, Some(reason)),
            Escaped(reason.name()),
            reason.class_in(karpenter)
        )?;
    }
    f.write_str("</ul><ul class=\"legend\">")?;
    let marks = [
        ("goes drifted", "being disrupted"),
        ("waits drifted", "waits for a budget"),
        ("blocked drifted", "blocked or vetoed"),
        ("less", "lower drift budget"),
        ("shut", "drift budget of 0"),
    ];
    marks
        .iter()
        .try_for_each(|(class, words)| write!(f, "<li><i class=\"{class}\"></i>{words}</li>"))?;
    f.write_str("</ul>")
}

impl Display for Chart<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let mut lines: BTreeMap<usize, Line<'_>> = BTreeMap::new();
        self.run.lives.iter().for_each(|life| lines.entry(life.ancestor).or_default().push(life));
        let total = lines.len();
        let mut pools: BTreeMap<_, Vec<Line<'_>>> = BTreeMap::new();
        lines
            .into_values()
            .for_each(|line| pools.entry(line[0].pool.as_deref()).or_default().push(line));
        let rows_per_pool = (MOST_ROWS / pools.len().max(1)).max(3);

        f.write_str("<div class=\"chart\">")?;
        self.axis(f)?;
        self.cost(f)?;
        for (name, mut lines) in pools {
            lines.sort_by_key(|line| {
                line[0].disruption.as_ref().map_or(Time::MAX_UTC, |each| each.start)
            });
            let pool = self.run.calendar.pools.iter().find(|pool| Some(&*pool.name) == name);
            writeln!(f, "<div class=\"pool\" style=\"--budget:{}\">", self.backdrop(pool))?;
            write!(
                f,
                "<h3>{} <span class=\"faint\">{}</span></h3>",
                Escaped(name.unwrap_or("No NodePool")),
                count(lines.len(), "node")
            )?;
            pool.iter().try_for_each(|pool| self.budgets(f, pool))?;
            let size = if total > MOST_ROWS { lines.len().div_ceil(rows_per_pool) } else { 1 };
            for group in lines.chunks(size) {
                if let [line] = group { self.line(f, line)? } else { self.group(f, group)? }
            }
            f.write_str("</div>\n")?;
        }
        f.write_str("</div>\n")
    }
}

impl<'a> Chart<'a> {
    pub(super) fn new(run: &'a Simulation, reasons: &'a [&'a Reason]) -> Self {
        Self { run, reasons }
    }

    /// On a scale that starts at 0, so that a small change looks small.
    fn cost(&self, f: &mut Formatter<'_>) -> Result {
        let means = self.run.mean_costs(CELLS as usize);
        let Some(highest) = means.iter().copied().reduce(f64::max).filter(|it| *it > 0.0) else {
            return Ok(());
        };
        write!(
            f,
            "<div class=\"row cost\"><span>Cost an hour, up to {}</span><svg viewBox=\"0 0 {CELLS} 100\" \
             preserveAspectRatio=\"none\" role=\"img\" aria-label=\"Cost over time\"><path d=\"M0 100",
            money(highest)
        )?;
        for alike in means.chunk_by(|a, b| (a - b).abs() < 1e-9) {
            write!(f, "V{:.1}h{}", 100.0 - alike[0] / highest * 96.0, alike.len())?;
        }
        f.write_str("V100Z\"/></svg></div>\n")
    }

    /// In percent of the span.
    fn place(&self, time: Time) -> f64 {
        let calendar = &self.run.calendar;
        (100.0 * (time - calendar.from).as_seconds_f64()
            / (calendar.to - calendar.from).as_seconds_f64())
        .clamp(0.0, 100.0)
    }

    /// With no end, it runs to the edge.
    fn bar(
        &self,
        f: &mut Formatter<'_>,
        class: &str,
        (from, to): (Time, Option<Time>),
        hint: &str,
        text: &str,
    ) -> Result {
        let (left, right) = (self.place(from), to.map_or(100.0, |to| self.place(to)));
        write!(f, "<i class=\"{class}\" style=\"left:{left:.3}%;width:{:.3}%\"", right - left)?;
        if !hint.is_empty() {
            write!(f, " title=\"{}\"", Escaped(hint))?;
        }
        write!(f, ">{text}</i>")
    }

    fn axis(&self, f: &mut Formatter<'_>) -> Result {
        let (from, to) = (self.run.calendar.from, self.run.calendar.to);
        let steps = [1, 5, 15, 60, 180, 360, 720, 1440, 2880, 7 * 1440, 14 * 1440, 56 * 1440]
            .map(Duration::minutes);
        let step = steps.into_iter().find(|step| *step * 9 >= to - from).unwrap_or(to - from);
        let first = from
            + Duration::seconds((-from.timestamp()).rem_euclid(step.num_seconds().min(86_400)));
        f.write_str("<div class=\"row axis\"><span></span><span class=\"track\">")?;
        for time in std::iter::successors(Some(first), |time| Some(*time + step))
            .take_while(|time| self.place(*time) < 95.0)
        {
            let label =
                time.format(if step < Duration::days(1) { "%a %H:%M" } else { "%a %b %-d" });
            write!(f, "<i style=\"left:{:.3}%\">{label}</i>", self.place(time))?;
        }
        f.write_str("</span></div>\n")
    }

    /// A CSS image that shades the times at which drift has less than its most.
    fn backdrop(&self, pool: Option<&PoolCalendar>) -> String {
        let drift = pool
            .and_then(|pool| pool.reasons.iter().find(|(reason, _)| *reason == Reason::Drifted));
        let Some((_, stretches)) =
            drift.filter(|(_, stretches)| (1..=MOST_STRETCHES).contains(&stretches.len()))
        else {
            return "none".into();
        };
        let stops = stretches.iter().map(|each| {
            format!(
                "var(--{}) {:.3}% {:.3}%",
                shade(each, stretches),
                self.place(each.from),
                self.place(each.to)
            )
        });
        format!("linear-gradient(90deg,{})", stops.collect::<Vec<_>>().join(","))
    }

    /// A strip for each set of reasons that have the same limits.
    fn budgets(&self, f: &mut Formatter<'_>, pool: &PoolCalendar) -> Result {
        for (place, (_, stretches)) in pool.reasons.iter().enumerate() {
            if pool.reasons[..place].iter().any(|(_, earlier)| earlier == stretches) {
                continue;
            }
            let names: Vec<_> = pool
                .reasons
                .iter()
                .filter(|(_, each)| each == stretches)
                .map(|(reason, _)| reason.name())
                .collect();
            let label =
                if names.len() == pool.reasons.len() { "Budget".into() } else { names.join(", ") };
            write!(
                f,
                "<div class=\"row budget\"><span title=\"The budget for {}\">{}</span><span class=\"track\">",
                Escaped(&names.join(", ")),
                Escaped(&label)
            )?;
            if stretches.len() > MOST_STRETCHES {
                write!(f, "<i>changes {} times</i>", stretches.len())?;
            }
            for each in stretches.iter().filter(|_| stretches.len() <= MOST_STRETCHES) {
                let limit = each.allowed.map_or("no limit".into(), |allowed| allowed.to_string());
                let hint = format!("{limit}, from {} to {}", short(each.from), short(each.to));
                self.bar(f, shade(each, stretches), (each.from, Some(each.to)), &hint, &limit)?;
            }
            f.write_str("</span></div>\n")?;
        }
        Ok(())
    }

    fn line(&self, f: &mut Formatter<'_>, line: &Line<'_>) -> Result {
        write!(
            f,
            "<details class=\"line\"><summary class=\"row\"><span title=\"{0}\">{0}</span><span class=\"track\">",
            Escaped(&line[0].name)
        )?;
        for life in line {
            self.bar(
                f,
                "lives",
                (life.from, life.disruption.as_ref().and_then(|each| each.end)),
                "",
                "",
            )?;
            for spell in &life.spells {
                let class = format!(
                    "{} {}",
                    manner(spell.verdict),
                    colour(self.reasons, Some(&spell.reason))
                );
                self.bar(
                    f,
                    &class,
                    (spell.from, Some(spell.to)),
                    &format!("{}: {}", spell.reason, listed(&spell.blockers)),
                    "",
                )?;
            }
        }
        for each in line.iter().filter_map(|life| life.disruption.as_ref()) {
            let hint = format!("{}: {}, {}", each.name, reason_of(each), short(each.start));
            self.bar(
                f,
                &format!("goes {}", colour(self.reasons, each.reason.as_ref())),
                (each.start, each.end),
                &hint,
                "",
            )?;
        }
        f.write_str("</span></summary><table>")?;
        line.iter().try_for_each(|life| story(f, life))?;
        f.write_str("</table></details>\n")
    }

    fn group(&self, f: &mut Formatter<'_>, lines: &[Line<'_>]) -> Result {
        let cell = |time: Time| (self.place(time) / 100.0 * CELLS) as usize;
        let mut covered: BTreeMap<(bool, String), BTreeSet<usize>> = BTreeMap::new();
        for life in lines.iter().flatten() {
            for spell in &life.spells {
                let class = format!(
                    "{} {}",
                    manner(spell.verdict),
                    colour(self.reasons, Some(&spell.reason))
                );
                covered.entry((false, class)).or_default().extend(cell(spell.from)..cell(spell.to));
            }
            if let Some(each) = &life.disruption {
                let class = format!("goes {}", colour(self.reasons, each.reason.as_ref()));
                covered.entry((true, class)).or_default().extend(
                    cell(each.start)
                        ..=cell(each.end.unwrap_or(self.run.calendar.to)).min(CELLS as usize - 1),
                );
            }
        }
        let names = some_of(lines.iter().map(|line| &line[0].name), 4);
        write!(
            f,
            "<details class=\"group\"><summary class=\"row\"><span title=\"{}\">{}</span><span class=\"track\">",
            Escaped(&names),
            Escaped(&format!("{}: {names}", count(lines.len(), "node")))
        )?;
        for ((_, class), cells) in covered {
            for run in Vec::from_iter(cells).chunk_by(|a, b| a + 1 == *b) {
                let (left, width) =
                    (run[0] as f64 * 100.0 / CELLS, run.len() as f64 * 100.0 / CELLS);
                write!(f, "<i class=\"{class}\" style=\"left:{left}%;width:{width}%\"></i>")?;
            }
        }
        f.write_str("</span></summary>\n")?;
        lines.iter().try_for_each(|line| self.line(f, line))?;
        f.write_str("</details>\n")
    }
}

fn manner(verdict: Verdict) -> &'static str {
    if verdict == Verdict::Wait { "waits" } else { "blocked" }
}

fn shade(stretch: &Stretch, all: &[Stretch]) -> &'static str {
    let size = |stretch: &Stretch| stretch.allowed.unwrap_or(u32::MAX);
    match size(stretch) {
        0 => "shut",
        own if all.iter().any(|other| size(other) > own) => "less",
        _ => "most",
    }
}

fn story(f: &mut Formatter<'_>, life: &Life) -> Result {
    let mut entries: Vec<_> = (life.spells.iter())
        .map(|spell| {
            (
                format!("{} to {}", short(spell.from), short(spell.to)),
                format!("{}, held: {}", spell.reason, listed(&spell.blockers)),
            )
        })
        .collect();
    match &life.disruption {
        Some(each) => {
            entries.push((short(each.start), course_of(each)));
            entries.extend(each.cut_short.iter().map(|pod| {
                (
                    String::new(),
                    format!("cuts short {}: {}", pod.pod, harm(pod).unwrap_or_default()),
                )
            }));
        }
        None if entries.is_empty() => {
            entries.push((format!("from {}", short(life.from)), "no reason applies".into()))
        }
        None => {}
    }
    for (number, (time, text)) in entries.iter().enumerate() {
        let name = if number == 0 { &*life.name } else { "" };
        writeln!(
            f,
            "<tr><th scope=\"row\">{}</th><td class=\"time\">{time}</td><td>{}</td></tr>",
            Escaped(name),
            Escaped(text)
        )?;
    }
    Ok(())
}
