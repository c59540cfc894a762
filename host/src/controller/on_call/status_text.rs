//! The screen of `mortise status`.

use std::fmt::{Display, Formatter, Result};

use anstyle::{AnsiColor, Style};

use super::status::{Controller, Going, PauseInForce, Pool, Rollout, Status};
use crate::cluster::ControllerState;
use crate::report::columns::Page;
use crate::text::{count, some_of};
use crate::time::{Time, format_time};

const MOST_PROBLEMS: usize = 10;
const MOST_LEAVING: usize = 5;
const MOST_NAMES: usize = 3;

/// At the formatter's width if that has one. With `{:#}` it is in colour.
impl Display for Status {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let (page, bold) = (Page::of(f), Style::new().bold());
        if !self.problems.is_empty() {
            page.paragraph(f, 0, "Needs attention", AnsiColor::Red.on_default().bold())?;
            let hidden = self.problems.len().saturating_sub(MOST_PROBLEMS);
            let more = (hidden > 0).then(|| format!("And {hidden} more, which -o json lists."));
            for problem in self.problems.iter().take(MOST_PROBLEMS).chain(&more) {
                page.paragraph(f, 2, problem, Style::new())?;
            }
            writeln!(f)?;
        }
        page.paragraph(f, 0, &self.controller.headline(self.at), bold)?;
        self.controller
            .details()
            .iter()
            .try_for_each(|line| page.paragraph(f, 2, line, Style::new()))?;

        if !self.pauses.is_empty() {
            writeln!(f)?;
        }
        for PauseInForce { id, pause, pools } in &self.pauses {
            let which = match &pools[..] {
                _ if pause.all_pools && pools.len() == self.node_pools.len() => {
                    "Every NodePool is".into()
                }
                [] => "A NodePool that does not exist now is".into(),
                [one] => format!("NodePool {one} is"),
                _ => format!("The NodePools {} are", some_of(pools.iter(), 20)),
            };
            let line = format!("{which} {}. The id of that pause is {id}.", pause.in_full());
            page.paragraph(f, 0, &line, AnsiColor::Yellow.on_default().bold())?;
        }
        let gated = self.node_pools.iter().filter(|pool| !pool.gated.is_empty());
        let gated = Vec::from_iter(gated.map(|pool| {
            let reasons = Vec::from_iter(pool.gated.iter().map(|reason| reason.name()));
            format!("{} ({})", pool.name, reasons.join(", "))
        }));
        if !gated.is_empty() {
            writeln!(f)?;
            let line = format!("A node needs a permit to go in {}.", some_of(gated.iter(), 10));
            page.paragraph(f, 0, &line, Style::new())?;
        }
        let (mut quiet, mut busy) = (Vec::new(), Vec::new());
        for pool in &self.node_pools {
            match pool.lines() {
                lines if lines.is_empty() => {
                    quiet.push(format!("{} ({})", pool.name, count(pool.nodes, "node")))
                }
                lines => busy.push((pool, lines)),
            }
        }
        for (pool, lines) in busy {
            writeln!(f)?;
            page.paragraph(
                f,
                0,
                &format!("NodePool {}: {}", pool.name, count(pool.nodes, "node")),
                bold,
            )?;
            lines.iter().try_for_each(|line| page.paragraph(f, 2, line, Style::new()))?;
        }
        if !quiet.is_empty() {
            writeln!(f)?;
            page.paragraph(
                f,
                0,
                &format!("No node has a reason to go in {}.", some_of(quiet.iter(), 20)),
                Style::new(),
            )?;
        }
        Ok(())
    }
}

impl Controller {
    fn headline(&self, at: Time) -> String {
        let namespace = self
            .namespace
            .as_ref()
            .map(|name| format!(" in the namespace {name}"))
            .unwrap_or_default();
        let state = match self.state {
            ControllerState::Enforcing => "The controller is enforcing",
            ControllerState::Observing => "The controller only observes",
            ControllerState::Absent => "No controller is running",
        };
        format!("{state}{namespace}, at {}.", format_time(at))
    }

    fn details(&self) -> Vec<String> {
        let Some(leader) = &self.leader else {
            let last = self.last_seen_at.map(|time| match self.released {
                true => format!("`mortise release` ran at {}. A controller that ran then stays idle until it is restarted.", format_time(time)),
                false => format!("One last held the Lease at {}.", format_time(time)),
            });
            return last
                .into_iter()
                .chain([
                    "No plugin is in force, so what follows is by Karpenter's own rules.".into()
                ])
                .collect();
        };
        let version = self
            .version
            .as_ref()
            .map(|version| format!(", of version {version}"))
            .unwrap_or_default();
        let config = self.config.as_ref().map_or(
            "It has not said which config it runs; it may still be starting.".into(),
            |config| {
                let loaded = config
                    .loaded_at
                    .map(|time| format!(" was loaded at {}", format_time(time)))
                    .unwrap_or_default();
                let latest = if config.error.is_none() {
                    "is the latest that it has seen"
                } else {
                    "is not the latest"
                };
                let Some(digest) = &config.digest else {
                    return format!("Its config{loaded}, and {latest}.");
                };
                let plugins = match &config.plugins[..] {
                    [] => "no plugin".into(),
                    names => {
                        format!("{} ({})", count(names.len(), "plugin"), some_of(names.iter(), 12))
                    }
                };
                format!(
                    "Its config {digest}{loaded}, and {latest}. It has {plugins} and {}.",
                    count(config.budgets, "budget")
                )
            },
        );
        vec![format!("The leader is {leader}{version}."), config]
    }
}

impl Pool {
    fn lines(&self) -> Vec<String> {
        let mut lines = Vec::from_iter(self.rollout.iter().flat_map(Rollout::lines));
        lines.extend(self.leaving.iter().take(MOST_LEAVING).map(|going| {
            let since = going
                .since
                .map(|time| format!(", since {}", format_time(time)))
                .unwrap_or_default();
            format!("Leaving: {going}{since}. {}", going.waits_for.as_deref().unwrap_or_default())
        }));
        let more = self.leaving.get(MOST_LEAVING..).filter(|more| !more.is_empty());
        lines.extend(more.map(|more| {
            format!("Also leaving: {}.", some_of(more.iter().map(Going::to_string), MOST_NAMES))
        }));
        lines.extend((!self.next.is_empty()).then(|| {
            format!("Next: {}.", some_of(self.next.iter().map(Going::to_string), MOST_NAMES))
        }));
        if !self.permitted.is_empty() {
            lines.push(format!("With a permit: {}.", some_of(self.permitted.iter(), MOST_NAMES)));
        }
        lines.extend(self.held.iter().map(|held| {
            let until =
                held.until.map(|time| format!(", until {}", format_time(time))).unwrap_or_default();
            let who = match &held.nodes[..] {
                [first, _, ..] => format!("{}, such as {first}", count(held.nodes.len(), "node")),
                one => one.concat(),
            };
            format!("Held: {who}: {}{until}", held.message)
        }));
        lines
    }
}

impl Rollout {
    fn lines(&self) -> Vec<String> {
        let end = match (self.expected_end, &self.why_no_end) {
            (Some(time), _) => format!("It should end at about {}.", format_time(time)),
            (None, why) => {
                format!("No end is expected yet, as {}.", why.as_deref().unwrap_or_default())
            }
        };
        let progress = format!(
            "Rollout: {} of {} done, since {}. {end}",
            self.done,
            count(self.total, "node"),
            format_time(self.began_at)
        );
        [progress].into_iter().chain(self.step.clone()).collect()
    }
}

impl Display for Going {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        f.write_str(&self.node)?;
        self.reason.iter().try_for_each(|reason| write!(f, " ({reason})"))
    }
}
