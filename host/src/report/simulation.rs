//! A simulation, alone or against another, for people and for scripts.

use std::fmt::{Display, Formatter, Result};

use anstyle::Style;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::columns::{Page, Row};
use super::drain::{harm, protection};
use super::json::{held, pod_entry};
use super::karpenter::rules_of;
use super::prices::{catalog_entry, money, prices_from, rounded};
use crate::cluster::{Class, Reason};
use crate::rules::{Blocker, POD_START};
use crate::simulate::{SimulatedDisruption, Simulation};
use crate::text::{count, some_of};
use crate::time::{Time, format_duration, format_time};

/// A list in the table is cut after this many lines.
const MOST_LINES: usize = 10;

/// It serializes as the JSON of `mortise simulate`, and displays as its text, at the formatter's
/// width if that has one and with `{:#}` in colour.
#[derive(Debug, Clone)]
#[must_use]
pub struct SimulationReport<'a> {
    /// Each with the name of its config. There are one or two.
    pub(super) runs: Vec<(&'a str, &'a Simulation)>,
    is_wide: bool,
}

/// A heading, and a line about each of some nodes.
pub(super) struct Findings {
    pub(super) title: &'static str,
    pub(super) lines: Vec<(String, String)>,
}

impl Simulation {
    /// `config` is what the report calls its config.
    pub fn report<'a>(&'a self, config: &'a str) -> SimulationReport<'a> {
        SimulationReport { runs: vec![(config, self)], is_wide: false }
    }
}

impl<'a> SimulationReport<'a> {
    /// Sets the same scenario under another config beside it.
    pub fn against(mut self, config: &'a str, other: &'a Simulation) -> Self {
        self.runs.truncate(1);
        self.runs.push((config, other));
        self
    }

    /// Leaves nothing out of the text, and lists every disruption.
    pub fn wide(self, is_wide: bool) -> Self {
        Self { is_wide, ..self }
    }

    pub(super) fn first(&self) -> &'a Simulation {
        self.runs[0].1
    }

    pub(super) fn headline(&self) -> String {
        let Simulation { calendar, scenario, .. } = self.first();
        let drift = match &scenario.drifting_pools[..] {
            [] => String::new(),
            pools => format!(", if {} drifted now", some_of(pools.iter(), 5)),
        };
        format!(
            "{} from {}{drift}",
            format_duration(calendar.to - calendar.from),
            format_time(calendar.from)
        )
    }

    /// Each row's title, and its value in each run.
    pub(super) fn summary(&self) -> Vec<(String, Vec<String>)> {
        let row = |title: &str, value: &dyn Fn(&Simulation) -> String| {
            (title.to_owned(), self.runs.iter().map(|(_, run)| value(run)).collect())
        };
        let mut reasons: Vec<_> =
            self.runs.iter().flat_map(|(_, run)| run.by_reason().into_keys()).collect();
        reasons.sort();
        reasons.dedup();
        let mut rows = vec![row("Disruptions", &|run| run.disruptions.len().to_string())];
        for class in [Class::Graceful, Class::Forceful] {
            rows.push(row(&format!("  {class}"), &|run| of_class(run, class).to_string()));
            for reason in reasons.iter().filter(|reason| {
                self.runs.iter().any(|(_, run)| reason.class_in(&run.calendar.karpenter) == class)
            }) {
                rows.push(row(&format!("    {reason}"), &|run| {
                    let is_of_class = reason.class_in(&run.calendar.karpenter) == class;
                    run.by_reason().get(reason).filter(|_| is_of_class).unwrap_or(&0).to_string()
                }));
            }
        }
        if !self.first().under_way.is_empty() {
            rows.push(row("Already leaving", &|run| run.under_way.len().to_string()));
        }
        rows.push(row("Most at once", &|run| {
            run.peak().map_or("0".into(), |(most, time)| format!("{most}, {}", short(time)))
        }));
        if let Some(rollout) = self.first().rollout {
            rows.push(row(
                &format!("Rollout of {}", count(rollout.nodes, "drifted node")),
                &|run| match run.rollout.map(|each| (each.end, each.left)) {
                    Some((Some(end), _)) => {
                        format!("{}, {}", format_duration(end - run.calendar.from), short(end))
                    }
                    other => format!("not done, {} left", other.map_or(0, |(_, left)| left)),
                },
            ));
        }
        if self.runs.iter().any(|(_, run)| run.catalog.is_some()) {
            let amount = |amount: Option<f64>| amount.map_or("-".into(), money);
            rows.push(row("Cost an hour, at the start", &|run| {
                amount(run.hourly().map(|it| it.0))
            }));
            rows.push(row("  at the end", &|run| amount(run.hourly().map(|it| it.1))));
            rows.push(row("  over time", &sparkline));
            rows.push(row("Cost in all", &|run| amount(run.total_cost())));
        }
        rows.push(row("Forced expiries", &|run| run.forced_expiries().len().to_string()));
        rows.push(row("Pods cut short", &|run| run.cut_short().count().to_string()));
        rows.push(row("Drains that are stuck", &|run| run.stuck().count().to_string()));
        rows.push(row("Nodes held at the end", &|run| run.held.len().to_string()));
        rows
    }

    pub(super) fn assumptions(&self) -> Vec<String> {
        let scenario = &self.first().scenario;
        let length = match scenario.disruption_time {
            Some(time) => format!(
                "Every disruption takes {}, even one whose drain would be stuck.",
                format_duration(time)
            ),
            None => format!(
                "A replacement takes {} to launch, and a drain as long as if every pod used all of its grace.",
                format_duration(scenario.launch_time)
            ),
        };
        let mut assumptions = vec![
            length,
            format!("It plans at every event, and every {}. Karpenter starts each pick at once, as if the controller enforced the config.", format_duration(scenario.step)),
            match &self.first().catalog {
                None => "With no prices, a node with pods is replaced by one of the same type and zone, unless it is consolidated. No further launch fails, a node that Karpenter might skip goes, and swaps for cheaper nodes are left out.".into(),
                Some(catalog) => format!(
                    "{}. They stay as they are. Each launch gets the cheapest type that the cloud may choose, and pods land where Karpenter plans them. A node that Karpenter might skip goes.",
                    prices_from(Some(catalog), self.first().calendar.from)
                ),
            },
            "The workload stays as it is: no pod is added or finishes, and every evicted one comes back.".into(),
            format!("Evictions take turns at a PDB, and a new pod is ready in {}. A PDB that allows 0 for another cause than moving pods stays so.", format_duration(POD_START)),
            "No new drift, spot notice or change of health comes.".into(),
        ];
        let mut rules: Vec<_> = self
            .runs
            .iter()
            .map(|(_, run)| format!("{}.", rules_of(&run.calendar.karpenter)))
            .collect();
        rules.dedup();
        assumptions.splice(..0, rules);
        let facts: std::collections::BTreeSet<_> =
            self.runs.iter().flat_map(|(_, run)| &run.facts).collect();
        assumptions.extend((!facts.is_empty()).then(|| {
            format!(
                "The facts are held still, as they are at the start: {}.",
                some_of(facts.iter(), 5)
            )
        }));
        let shadowed: Vec<_> = self.runs.iter().flat_map(|(_, run)| &run.shadowed).collect();
        assumptions.extend((!shadowed.is_empty()).then(|| {
            format!("Plugins in shadow mode take no part: {}.", some_of(shadowed.iter(), 5))
        }));
        assumptions
    }
}

/// The mean cost in each twentieth of the span, on a scale from 0 to the highest.
fn sparkline(run: &Simulation) -> String {
    const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let means = run.mean_costs(20);
    let highest = means.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
    means.iter().map(|mean| BARS[(mean / highest * 7.0).round() as usize]).collect()
}

fn of_class(run: &Simulation, class: Class) -> usize {
    run.by_reason()
        .into_iter()
        .filter(|(reason, _)| reason.class_in(&run.calendar.karpenter) == class)
        .map(|(_, count)| count)
        .sum()
}

pub(super) fn listed<'a>(blockers: impl IntoIterator<Item = &'a Blocker>) -> String {
    blockers.into_iter().map(ToString::to_string).collect::<Vec<_>>().join("; ")
}

/// In UTC.
pub(super) fn short(time: Time) -> String {
    time.format("%a %b %-d %H:%M").to_string()
}

/// Those that have something to say.
pub(super) fn findings(run: &Simulation) -> Vec<Findings> {
    let expiries = run.forced_expiries().into_iter().map(|expiry| {
        let cause = expiry.held.last().map_or(
            "no graceful reason applied to it in the time simulated before that".into(),
            |spell| format!("it could not go as {}: {}", spell.reason, listed(expiry.held_by())),
        );
        (expiry.disruption.name.to_string(), format!("{}; {cause}", short(expiry.disruption.start)))
    });
    let cut_short = run.cut_short().map(|(disruption, pod)| {
        (
            disruption.name.to_string(),
            format!(
                "{} is {}, {} ({}, {})",
                pod.pod,
                if pod.at.is_some() { "stopped" } else { "cut off" },
                harm(pod).unwrap_or_default(),
                reason_of(disruption),
                short(disruption.start)
            ),
        )
    });
    let stuck = run.stuck().map(|each| {
        let pods = each
            .stuck
            .iter()
            .filter_map(|pod| {
                Some(format!("{} under {}", pod.pod, protection(pod.protection.as_ref()?)))
            })
            .collect::<Vec<_>>();
        let cause = if each.awaits_volumes {
            "a volume that does not detach".into()
        } else if pods.is_empty() {
            "its deadline annotation, which is no time".into()
        } else {
            some_of(pods.iter(), 3)
        };
        (
            each.name.to_string(),
            format!(
                "{} since {}, and keeps its slot; held by {cause}",
                reason_of(each),
                short(each.start)
            ),
        )
    });
    let held = run.held.iter().map(|node| {
        let blockers = node.plan.blockers.iter().map(|blocker| match blocker.until() {
            Some(until) => format!("{blocker} (until {})", short(until)),
            None => blocker.to_string(),
        });
        let reason = node.plan.reason.as_ref().map_or("", Reason::name);
        (
            node.plan.name.to_string(),
            format!(
                "{reason} since {}: {}",
                short(node.since),
                blockers.collect::<Vec<_>>().join("; ")
            ),
        )
    });
    let under_way = run.under_way.iter().map(|each| {
        (each.name.to_string(), format!("since {}  {}", short(each.start), course_of(each)))
    });
    let all = [
        Findings { title: "Already leaving", lines: under_way.collect() },
        Findings { title: "Forced expiries", lines: expiries.collect() },
        Findings { title: "Pods cut short", lines: cut_short.collect() },
        Findings { title: "Drains that are stuck", lines: stuck.collect() },
        Findings { title: "Nodes held at the end", lines: held.collect() },
    ];
    all.into_iter().filter(|each| !each.lines.is_empty()).collect()
}

pub(super) fn reason_of(disruption: &SimulatedDisruption) -> &str {
    disruption.reason.as_ref().map_or("leaving", Reason::name)
}

pub(super) fn course_of(disruption: &SimulatedDisruption) -> String {
    let length = disruption.end.map_or("never ends".into(), |end| {
        format!("takes {}", format_duration(end - disruption.start))
    });
    let replacement = disruption
        .replacement
        .as_ref()
        .map(|name| match &disruption.replacement_type {
            Some(instance_type) => format!("; replaced by {name}, a {instance_type}"),
            None => format!("; replaced by {name}"),
        })
        .unwrap_or_default();
    format!("{}: {}; {length}{replacement}", reason_of(disruption), disruption.why)
}

impl Display for SimulationReport<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let (page, bold) = (Page::of(f), Style::new().bold());
        page.paragraph(f, 0, &format!("Simulated {}. Times are in UTC.", self.headline()), bold)?;
        writeln!(f)?;
        let rows = self.summary().into_iter().map(|(title, values)| Row {
            cells: [title].into_iter().chain(values).map(|text| (text, Style::new())).collect(),
            prose: Vec::new(),
        });
        let titles: Vec<_> =
            [""].into_iter().chain(self.runs.iter().map(|(name, _)| *name)).chain([""]).collect();
        page.table(f, 0, &titles, &rows.collect::<Vec<_>>())?;

        for (name, run) in &self.runs {
            let mut lists = findings(run);
            let every = run.disruptions.iter().map(|each| {
                (each.name.to_string(), format!("{}  {}", short(each.start), course_of(each)))
            });
            lists.extend(
                (self.is_wide && !run.disruptions.is_empty())
                    .then(|| Findings { title: "Disruptions", lines: every.collect() }),
            );
            for Findings { title, lines } in lists {
                writeln!(f)?;
                page.paragraph(
                    f,
                    0,
                    &if self.runs.len() > 1 {
                        format!("{title}, with {name}")
                    } else {
                        title.into()
                    },
                    bold,
                )?;
                let shown = if self.is_wide { lines.len() } else { MOST_LINES };
                lines.iter().take(shown).try_for_each(|(node, text)| {
                    page.paragraph(f, 2, &format!("{node}: {text}"), Style::new())
                })?;
                if lines.len() > shown {
                    page.paragraph(
                        f,
                        2,
                        &format!("and {} more (see -o wide)", lines.len() - shown),
                        Style::new().dimmed(),
                    )?;
                }
            }
        }
        writeln!(f)?;
        page.paragraph(f, 0, "Assumptions", bold)?;
        self.assumptions()
            .iter()
            .try_for_each(|text| page.paragraph(f, 2, &format!("- {text}"), Style::new().dimmed()))
    }
}

impl Serialize for SimulationReport<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        let calendar = &self.first().calendar;
        let mut document = run_as_json(self.runs[0]);
        (document["version"], document["assumptions"]) = (json!(1), json!(self.assumptions()));
        (document["from"], document["to"]) =
            (json!(format_time(calendar.from)), json!(format_time(calendar.to)));
        document["against"] = self.runs.get(1).copied().map(run_as_json).into();
        document.serialize(serializer)
    }
}

fn run_as_json((config, run): (&str, &Simulation)) -> Value {
    let disruption = |each: &SimulatedDisruption| {
        json!({
            "name": each.name, "nodePool": each.pool, "reason": each.reason.as_ref().map(Reason::name),
            "class": each.reason.as_ref().map(|reason| reason.class_in(&run.calendar.karpenter).to_string()), "cause": each.why,
            "start": format_time(each.start), "end": each.end.map(format_time), "replacement": each.replacement, "replacementType": each.replacement_type,
            "cutShort": each.cut_short.iter().map(pod_entry).collect::<Vec<_>>(), "stuck": each.stuck.iter().map(pod_entry).collect::<Vec<_>>(),
        })
    };
    let expiries = run.forced_expiries().into_iter().map(|each| {
        let (reason, blockers) = (each.held.last().map(|spell| spell.reason.name()), each.held_by().into_iter().map(held).collect::<Vec<_>>());
        json!({"name": each.disruption.name, "at": format_time(each.disruption.start), "reason": reason, "heldBy": blockers})
    });
    let still_held = run.held.iter().map(|node| {
        let blockers: Vec<_> = node.plan.blockers.iter().map(held).collect();
        json!({"name": node.plan.name, "reason": node.plan.reason.as_ref().map(Reason::name), "since": format_time(node.since), "blockers": blockers})
    });
    let failures = run.failures.iter().map(|each| json!({"name": each.plugin, "at": format_time(each.at), "error": each.what.to_string()}));
    json!({
        "config": config,
        "karpenter": run.calendar.karpenter,
        "catalog": run.catalog.as_ref().map(catalog_entry),
        "costs": run.costs.iter().map(|(time, hourly)| json!({"at": format_time(*time), "hourly": rounded(*hourly)})).collect::<Value>(),
        "disruptions": run.disruptions.iter().map(disruption).collect::<Value>(),
        "underWay": run.under_way.iter().map(disruption).collect::<Value>(),
        "pluginFailures": failures.collect::<Value>(),
        "warnings": run.warnings.iter().map(ToString::to_string).collect::<Value>(),
        "summary": {
            "disruptions": run.disruptions.len(),
            "byReason": run.by_reason().into_iter().map(|(reason, count)| (reason.name(), count)).collect::<Value>(),
            "byClass": {"graceful": of_class(run, Class::Graceful), "forceful": of_class(run, Class::Forceful)},
            "peak": {"nodes": run.peak().map_or(0, |(most, _)| most), "at": run.peak().map(|(_, time)| format_time(time))},
            "rollout": run.rollout.map(|each| json!({"nodes": each.nodes, "left": each.left, "end": each.end.map(format_time)})),
            "forcedExpiries": expiries.collect::<Value>(),
            "hourly": run.hourly().map(|(start, end)| json!({"start": rounded(start), "end": rounded(end)})),
            "cost": run.total_cost().map(rounded),
            "podsCutShort": run.cut_short().count(),
            "stuck": run.stuck().map(|each| &*each.name).collect::<Value>(),
            "held": still_held.collect::<Value>(),
        },
    })
}
