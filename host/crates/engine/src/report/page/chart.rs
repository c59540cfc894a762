//! Nodes over time: a row for each node and its replacements, over its pool's budgets.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{Display, Formatter, Result};

use super::escaped::Escaped;
use crate::cluster::Reason;
use crate::karpenter::Karpenter;
use crate::plan::{PoolCalendar, Verdict};
use crate::report::calendar::{ReasonGroup, group_reasons, limit};
use crate::report::drain::how_cut_short;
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

struct Bar<'a> {
    class: &'a str,
    from: Time,
    /// With no end, the bar runs to the edge.
    to: Option<Time>,
    /// The tooltip, which may be empty.
    hint: &'a str,
    text: &'a str,
}

/// In a shared row, disruptions are drawn over waits.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Layer {
    Wait,
    Disruption,
}

/// Returns the CSS class that has a reason's colour.
fn colour(reasons: &[&Reason], reason: Option<&Reason>) -> String {
    match reason {
        None => "unknown".into(),
        Some(reason) if reason.is_plugins() => {
            let mut of_plugins = reasons.iter().filter(|other| other.is_plugins());
            let position = of_plugins.position(|other| *other == reason).unwrap_or(0);
            format!("plugin{}", position % PLUGIN_COLOURS)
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
    for (class, words) in marks {
        write!(f, "<li><i class=\"{class}\"></i>{words}</li>")?;
    }
    f.write_str("</ul>")
}

impl Display for Chart<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let mut lines: BTreeMap<usize, Line<'_>> = BTreeMap::new();
        for life in &self.run.lives {
            lines.entry(life.ancestor).or_default().push(life);
        }
        let total = lines.len();
        let mut pools: BTreeMap<_, Vec<Line<'_>>> = BTreeMap::new();
        for line in lines.into_values() {
            pools.entry(line[0].pool.as_deref()).or_default().push(line);
        }
        let rows_per_pool = (MOST_ROWS / pools.len().max(1)).max(3);

        f.write_str("<div class=\"chart\">")?;
        self.axis(f)?;
        self.cost(f)?;
        for (name, mut lines) in pools {
            lines.sort_by_key(|line| {
                line[0].disruption.as_ref().map_or(Time::MAX_UTC, |disruption| disruption.start)
            });
            let pool = self.run.calendar.pools.iter().find(|pool| Some(&*pool.name) == name);
            writeln!(f, "<div class=\"pool\" style=\"--budget:{}\">", self.backdrop(pool))?;
            write!(
                f,
                "<h3>{} <span class=\"faint\">{}</span></h3>",
                Escaped(name.unwrap_or("No NodePool")),
                count(lines.len(), "node")
            )?;
            if let Some(pool) = pool {
                self.budgets(f, pool)?;
            }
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

    /// Draws the cost on a scale that starts at 0, so that a small change looks small.
    fn cost(&self, f: &mut Formatter<'_>) -> Result {
        let means = self.run.mean_costs(CELLS as usize);
        let Some(highest) = means.iter().copied().reduce(f64::max).filter(|cost| *cost > 0.0)
        else {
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

    /// Returns how far into the span a time is, in percent.
    fn percent(&self, time: Time) -> f64 {
        let calendar = &self.run.calendar;
        (100.0 * (time - calendar.from).as_seconds_f64()
            / (calendar.to - calendar.from).as_seconds_f64())
        .clamp(0.0, 100.0)
    }

    fn bar(&self, f: &mut Formatter<'_>, bar: Bar<'_>) -> Result {
        let Bar { class, from, to, hint, text } = bar;
        let (left, right) = (self.percent(from), to.map_or(100.0, |to| self.percent(to)));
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
            .take_while(|time| self.percent(*time) < 95.0)
        {
            let label =
                time.format(if step < Duration::days(1) { "%a %H:%M" } else { "%a %b %-d" });
            write!(f, "<i style=\"left:{:.3}%\">{label}</i>", self.percent(time))?;
        }
        f.write_str("</span></div>\n")
    }

    /// Returns a CSS image that shades the times at which the budget for drift is below its highest.
    fn backdrop(&self, pool: Option<&PoolCalendar>) -> String {
        let drift = pool
            .and_then(|pool| pool.reasons.iter().find(|(reason, _)| *reason == Reason::Drifted));
        let Some((_, stretches)) =
            drift.filter(|(_, stretches)| (1..=MOST_STRETCHES).contains(&stretches.len()))
        else {
            return "none".into();
        };
        let stops = stretches.iter().map(|stretch| {
            format!(
                "var(--{}) {:.3}% {:.3}%",
                shade(stretch, stretches),
                self.percent(stretch.from),
                self.percent(stretch.to)
            )
        });
        format!("linear-gradient(90deg,{})", stops.collect::<Vec<_>>().join(","))
    }

    /// Draws a strip for each set of reasons that have the same limits.
    fn budgets(&self, f: &mut Formatter<'_>, pool: &PoolCalendar) -> Result {
        for ReasonGroup { names, stretches } in group_reasons(pool) {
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
            } else {
                for stretch in stretches {
                    let (from, to, text) = (stretch.from, stretch.to, limit(stretch.allowed));
                    let hint = format!("{text}, from {} to {}", short(from), short(to));
                    let class = shade(stretch, stretches);
                    self.bar(f, Bar { class, from, to: Some(to), hint: &hint, text: &text })?;
                }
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
            let to = life.disruption.as_ref().and_then(|disruption| disruption.end);
            self.bar(f, Bar { class: "lives", from: life.from, to, hint: "", text: "" })?;
            for period in &life.held_periods {
                let class = &self.class_of_wait(period.verdict, &period.reason);
                let hint = &format!("{}: {}", period.reason, listed(&period.blockers));
                self.bar(f, Bar { class, from: period.from, to: Some(period.to), hint, text: "" })?;
            }
        }
        // Disruptions come last, so that no bar of a replacement covers them.
        for disruption in line.iter().filter_map(|life| life.disruption.as_ref()) {
            let (from, to) = (disruption.start, disruption.end);
            let class = &format!("goes {}", colour(self.reasons, disruption.reason.as_ref()));
            let hint = &format!("{}: {}, {}", disruption.name, reason_of(disruption), short(from));
            self.bar(f, Bar { class, from, to, hint, text: "" })?;
        }
        f.write_str("</span></summary><table>")?;
        for life in line {
            write_history(f, life)?;
        }
        f.write_str("</table></details>\n")
    }

    /// Draws one row for several nodes, which opens to a row for each. Its bars are merged cell by
    /// cell, which keeps the page small for thousands of nodes.
    fn group(&self, f: &mut Formatter<'_>, lines: &[Line<'_>]) -> Result {
        let cell = |time: Time| (self.percent(time) / 100.0 * CELLS) as usize;
        let mut covered: BTreeMap<(Layer, String), BTreeSet<usize>> = BTreeMap::new();
        for life in lines.iter().flatten() {
            for period in &life.held_periods {
                let class = self.class_of_wait(period.verdict, &period.reason);
                covered
                    .entry((Layer::Wait, class))
                    .or_default()
                    .extend(cell(period.from)..cell(period.to));
            }
            if let Some(disruption) = &life.disruption {
                let class = format!("goes {}", colour(self.reasons, disruption.reason.as_ref()));
                covered.entry((Layer::Disruption, class)).or_default().extend(
                    cell(disruption.start)
                        ..=cell(disruption.end.unwrap_or(self.run.calendar.to))
                            .min(CELLS as usize - 1),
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
        for line in lines {
            self.line(f, line)?;
        }
        f.write_str("</details>\n")
    }

    fn class_of_wait(&self, verdict: Verdict, reason: &Reason) -> String {
        let pattern = if verdict == Verdict::Wait { "waits" } else { "blocked" };
        format!("{pattern} {}", colour(self.reasons, Some(reason)))
    }
}

/// Returns the CSS class for a limit: 0, below the highest of `all`, or the highest.
fn shade(stretch: &Stretch, all: &[Stretch]) -> &'static str {
    let size = |stretch: &Stretch| stretch.allowed.unwrap_or(u32::MAX);
    match size(stretch) {
        0 => "shut",
        own if all.iter().any(|other| size(other) > own) => "less",
        _ => "most",
    }
}

/// Writes the rows that say what held a node, and why it went.
fn write_history(f: &mut Formatter<'_>, life: &Life) -> Result {
    let mut entries: Vec<_> = (life.held_periods.iter())
        .map(|period| {
            (
                format!("{} to {}", short(period.from), short(period.to)),
                format!("{}, held: {}", period.reason, listed(&period.blockers)),
            )
        })
        .collect();
    match &life.disruption {
        Some(disruption) => {
            entries.push((short(disruption.start), course_of(disruption)));
            entries.extend(disruption.cut_short.iter().map(|pod| {
                (
                    String::new(),
                    format!("cuts short {}: {}", pod.pod, how_cut_short(pod).unwrap_or_default()),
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
