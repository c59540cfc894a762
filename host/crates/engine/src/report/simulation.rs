//! The text of `mortise simulate`, and the parts of it that its HTML page shows too.

use std::collections::BTreeSet;
use std::fmt::{Display, Formatter, Result};

use anstyle::Style;

use super::columns::{Page, Row};
use super::drain::{how_cut_short, protection};
use super::karpenter::rules_of;
use super::prices::{money, prices_from};
use crate::cluster::{Class, Reason};
use crate::rules::{Blocker, POD_START};
use crate::simulate::{ANSWER_TIME, SimulatedDisruption, Simulation};
use crate::text::{count, some_of};
use crate::time::{Time, format_duration, format_time};

/// A list in the table is cut after this many lines.
const MOST_LINES: usize = 10;

/// A simulation, alone or beside another. It serializes as the JSON of `mortise simulate`, and
/// displays as its text. `{:100}` wraps that at 100 columns, and `{:#}` colours it.
#[derive(Debug, Clone)]
#[must_use]
pub struct SimulationReport<'a> {
    /// There are one or two runs.
    pub(super) runs: Vec<NamedRun<'a>>,
    is_wide: bool,
}

/// A simulation, and the name of its config.
#[derive(Debug, Clone, Copy)]
pub(super) struct NamedRun<'a> {
    pub(super) config: &'a str,
    pub(super) run: &'a Simulation,
}

/// A row of the summary, with one value for each run.
pub(super) struct SummaryRow {
    pub(super) title: String,
    pub(super) values: Vec<String>,
}

/// A heading, and a line about each of some nodes.
pub(super) struct NodeList {
    pub(super) title: &'static str,
    pub(super) lines: Vec<NodeLine>,
}

pub(super) struct NodeLine {
    pub(super) node: String,
    pub(super) text: String,
}

impl Simulation {
    /// Makes a report, which calls the config by this name.
    pub fn report<'a>(&'a self, config: &'a str) -> SimulationReport<'a> {
        SimulationReport { runs: vec![NamedRun { config, run: self }], is_wide: false }
    }
}

impl<'a> SimulationReport<'a> {
    /// Sets the same scenario under another config beside it.
    pub fn against(mut self, config: &'a str, other: &'a Simulation) -> Self {
        self.runs.truncate(1);
        self.runs.push(NamedRun { config, run: other });
        self
    }

    /// Leaves nothing out of the text, and lists every disruption.
    pub fn wide(self, is_wide: bool) -> Self {
        Self { is_wide, ..self }
    }

    pub(super) fn first(&self) -> &'a Simulation {
        self.runs[0].run
    }

    pub(super) fn simulations(&self) -> impl Iterator<Item = &'a Simulation> {
        self.runs.iter().map(|named| named.run)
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

    pub(super) fn summary(&self) -> Vec<SummaryRow> {
        let row = |title: &str, value: &dyn Fn(&Simulation) -> String| SummaryRow {
            title: title.into(),
            values: self.simulations().map(value).collect(),
        };
        let mut reasons: Vec<_> =
            self.simulations().flat_map(|run| run.by_reason().into_keys()).collect();
        reasons.sort();
        reasons.dedup();
        let mut rows = vec![row("Disruptions", &|run| run.disruptions.len().to_string())];
        for class in [Class::Graceful, Class::Forceful] {
            rows.push(row(&format!("  {class}"), &|run| count_of_class(run, class).to_string()));
            for reason in reasons.iter().filter(|reason| {
                self.simulations().any(|run| reason.class_in(&run.calendar.karpenter) == class)
            }) {
                rows.push(row(&format!("    {reason}"), &|run| {
                    // A reason's class depends on Karpenter's release, which the runs may differ in.
                    let is_of_class = reason.class_in(&run.calendar.karpenter) == class;
                    match run.by_reason().get(reason) {
                        Some(count) if is_of_class => count.to_string(),
                        _ => "0".into(),
                    }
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
                &|run| match run.rollout.map(|rollout| (rollout.end, rollout.left)) {
                    Some((Some(end), _)) => {
                        format!("{}, {}", format_duration(end - run.calendar.from), short(end))
                    }
                    other => format!("not done, {} left", other.map_or(0, |(_, left)| left)),
                },
            ));
        }
        if self.simulations().any(|run| run.catalog.is_some()) {
            let amount = |amount: Option<f64>| amount.map_or("-".into(), money);
            rows.push(row("Cost an hour, at the start", &|run| {
                amount(run.hourly().map(|(start, _)| start))
            }));
            rows.push(row("  at the end", &|run| amount(run.hourly().map(|(_, end)| end))));
            rows.push(row("  over time", &sparkline));
            rows.push(row("Cost in all", &|run| amount(run.total_cost())));
        }
        rows.push(row("Forced expiries", &|run| run.forced_expiries().len().to_string()));
        rows.push(row("Pods cut short", &|run| run.cut_short().count().to_string()));
        rows.push(row("Workloads with no ready pod", &|run| run.outages.len().to_string()));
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
            match scenario.job_time {
None => "The workload stays as it is: no pod is added or finishes, and every evicted one comes back.".into(),
Some(time) => format!("A Job's pod ends {} after its start. No other pod is added or finishes, and every evicted one comes back.", format_duration(time)),
},
            format!("Evictions take turns at a PDB, and a new pod is ready in {}. A PDB that allows 0 for another cause than moving pods stays so.", format_duration(POD_START)),
            "No new drift, spot notice or change of health comes.".into(),
        ];
        let mut rules: Vec<_> = self
            .simulations()
            .map(|run| format!("{}.", rules_of(&run.calendar.karpenter)))
            .collect();
        rules.dedup();
        assumptions.splice(..0, rules);
        if self.simulations().any(|run| run.asks_owners) {
            assumptions.push(format!(
                "A pod's owner answers \"done\" {} after it is asked.",
                format_duration(ANSWER_TIME)
            ));
        }
        let facts: BTreeSet<_> = self.simulations().flat_map(|run| &run.facts).collect();
        if !facts.is_empty() {
            let facts = some_of(facts.iter(), 5);
            assumptions
                .push(format!("These facts keep the values that they have at the start: {facts}."));
        }
        let shadowed: Vec<_> = self.simulations().flat_map(|run| &run.shadowed).collect();
        if !shadowed.is_empty() {
            let plugins = some_of(shadowed.iter(), 5);
            assumptions.push(format!("Plugins in shadow mode take no part: {plugins}."));
        }
        assumptions
    }
}

/// Draws the mean cost in each twentieth of the span, on a scale from 0 to the highest.
fn sparkline(run: &Simulation) -> String {
    const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let means = run.mean_costs(20);
    let highest = means.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
    means.iter().map(|mean| BARS[(mean / highest * 7.0).round() as usize]).collect()
}

pub(super) fn count_of_class(run: &Simulation, class: Class) -> usize {
    run.by_reason()
        .into_iter()
        .filter(|(reason, _)| reason.class_in(&run.calendar.karpenter) == class)
        .map(|(_, count)| count)
        .sum()
}

pub(super) fn listed<'a>(blockers: impl IntoIterator<Item = &'a Blocker>) -> String {
    blockers.into_iter().map(ToString::to_string).collect::<Vec<_>>().join("; ")
}

/// Formats a time in UTC, to the minute and with no year.
pub(super) fn short(time: Time) -> String {
    time.format("%a %b %-d %H:%M").to_string()
}

/// Returns the lists below the summary, without the empty ones.
pub(super) fn node_lists(run: &Simulation) -> Vec<NodeList> {
    let under_way = run.under_way.iter().map(|disruption| NodeLine {
        node: disruption.name.to_string(),
        text: format!("since {}  {}", short(disruption.start), course_of(disruption)),
    });
    let expiries = run.forced_expiries().into_iter().map(|expiry| {
        let cause = match expiry.held.last() {
            Some(period) => {
                format!("it could not go as {}: {}", period.reason, listed(expiry.held_by()))
            }
            None => "no graceful reason applied to it in the time simulated before that".into(),
        };
        NodeLine {
            node: expiry.disruption.name.to_string(),
            text: format!("{}; {cause}", short(expiry.disruption.start)),
        }
    });
    let cut_short = run.cut_short().map(|(disruption, pod)| NodeLine {
        node: disruption.name.to_string(),
        text: format!(
            "{} is {}, {} ({}, {})",
            pod.pod,
            if pod.at.is_some() { "stopped" } else { "cut off" },
            how_cut_short(pod).unwrap_or_default(),
            reason_of(disruption),
            short(disruption.start)
        ),
    });
    let held = run.held.iter().map(|node| {
        let blockers = node.plan.blockers.iter().map(|blocker| match blocker.until() {
            Some(until) => format!("{blocker} (until {})", short(until)),
            None => blocker.to_string(),
        });
        let step = match &node.plan.preparation {
            Some(preparation) if node.plan.blockers.is_empty() => preparation.waits_for(),
            _ => None,
        };
        let blockers = blockers.chain(step.map(ToString::to_string)).collect::<Vec<_>>().join("; ");
        let reason = node.plan.reason.as_ref().map_or("", Reason::name);
        NodeLine {
            node: node.plan.name.to_string(),
            text: format!("{reason}, held since {}: {blockers}", short(node.since)),
        }
    });
    let outages = run.outages.iter().map(|outage| NodeLine {
        node: outage.workload.clone(),
        text: format!(
            "for {} in all, in {}",
            format_duration(outage.length),
            count(outage.times, "outage")
        ),
    });
    let mut lists = vec![
        NodeList { title: "Already leaving", lines: under_way.collect() },
        NodeList { title: "Forced expiries", lines: expiries.collect() },
        NodeList { title: "Pods cut short", lines: cut_short.collect() },
        NodeList { title: "Workloads with no ready pod", lines: outages.collect() },
        NodeList { title: "Drains that are stuck", lines: run.stuck().map(stuck_drain).collect() },
        NodeList { title: "Nodes held at the end", lines: held.collect() },
    ];
    lists.retain(|list| !list.lines.is_empty());
    lists
}

fn stuck_drain(disruption: &SimulatedDisruption) -> NodeLine {
    let mut pods = Vec::new();
    for pod in &disruption.stuck {
        if let Some(blocker) = &pod.protection {
            pods.push(format!("{} under {}", pod.pod, protection(blocker)));
        }
    }
    let cause = if disruption.awaits_volumes {
        "a volume that does not detach".into()
    } else if pods.is_empty() {
        "its deadline annotation, which is not a valid time".into()
    } else {
        some_of(pods.iter(), 3)
    };
    let (reason, start) = (reason_of(disruption), short(disruption.start));
    NodeLine {
        node: disruption.name.to_string(),
        text: format!("{reason} since {start}, and keeps its slot; held by {cause}"),
    }
}

pub(super) fn reason_of(disruption: &SimulatedDisruption) -> &str {
    disruption.reason.as_ref().map_or("leaving", Reason::name)
}

/// Says why a node goes, how long that takes, and what replaces it.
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
        let page = Page::of(f);
        page.heading(f, &format!("Simulated {}. Times are in UTC.", self.headline()))?;
        writeln!(f)?;
        let rows = self.summary().into_iter().map(|SummaryRow { title, values }| Row {
            cells: [title].into_iter().chain(values).map(|text| (text, Style::new())).collect(),
            prose: Vec::new(),
        });
        let titles: Vec<_> = [""]
            .into_iter()
            .chain(self.runs.iter().map(|named| named.config))
            .chain([""])
            .collect();
        page.table(f, 0, &titles, &rows.collect::<Vec<_>>())?;

        for NamedRun { config, run } in &self.runs {
            let mut lists = node_lists(run);
            if self.is_wide && !run.disruptions.is_empty() {
                let lines = run.disruptions.iter().map(|disruption| NodeLine {
                    node: disruption.name.to_string(),
                    text: format!("{}  {}", short(disruption.start), course_of(disruption)),
                });
                lists.push(NodeList { title: "Disruptions", lines: lines.collect() });
            }
            for NodeList { title, lines } in lists {
                writeln!(f)?;
                if self.runs.len() > 1 {
                    page.heading(f, &format!("{title}, with {config}"))?;
                } else {
                    page.heading(f, title)?;
                }
                let shown = if self.is_wide { lines.len() } else { MOST_LINES };
                for NodeLine { node, text } in lines.iter().take(shown) {
                    page.plain(f, 2, &format!("{node}: {text}"))?;
                }
                if lines.len() > shown {
                    let hint = format!("and {} more (see -o wide)", lines.len() - shown);
                    page.paragraph(f, 2, &hint, Style::new().dimmed())?;
                }
            }
        }
        writeln!(f)?;
        page.heading(f, "Assumptions")?;
        for assumption in self.assumptions() {
            page.paragraph(f, 2, &format!("- {assumption}"), Style::new().dimmed())?;
        }
        Ok(())
    }
}
