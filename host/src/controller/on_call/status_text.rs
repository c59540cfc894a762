//! The screen of `mortise status`.

use std::fmt::{Display, Formatter, Result};

use anstyle::AnsiColor;
use mortise_engine::cluster::ControllerState;
use mortise_engine::report::columns::Page;
use mortise_engine::text::{count, some_of};
use mortise_engine::time::{Time, format_time};

use super::status_json::{
    ConfigInForce, Controller, DisruptedNode, PauseInForce, Pool, Rollout, Status,
};

const MOST_PROBLEMS: usize = 10;
const MOST_LEAVING: usize = 5;
const MOST_NAMES: usize = 3;

/// `{:100}` wraps the screen at 100 columns, and `{:#}` colours it.
impl Display for Status {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let page = Page::of(f);
        if !self.problems.is_empty() {
            page.paragraph(f, 0, "Needs attention", AnsiColor::Red.on_default().bold())?;
            for problem in self.problems.iter().take(MOST_PROBLEMS) {
                page.plain(f, 2, problem)?;
            }
            let hidden = self.problems.len().saturating_sub(MOST_PROBLEMS);
            if hidden > 0 {
                page.plain(f, 2, &format!("And {hidden} more, which -o json lists."))?;
            }
            writeln!(f)?;
        }
        page.heading(f, &self.controller.headline(self.at))?;
        for line in self.controller.details() {
            page.plain(f, 2, &line)?;
        }

        if !self.pauses.is_empty() {
            writeln!(f)?;
        }
        for PauseInForce { id, pause, pools, in_words } in &self.pauses {
            let which = match &pools[..] {
                _ if pause.all_pools && pools.len() == self.node_pools.len() => {
                    "Every NodePool is".into()
                }
                [] => "A NodePool that does not exist now is".into(),
                [one] => format!("NodePool {one} is"),
                _ => format!("The NodePools {} are", some_of(pools.iter(), 20)),
            };
            let line = format!("{which} {in_words}. The id of that pause is {id}.");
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
            page.plain(f, 0, &line)?;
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
            page.heading(f, &format!("NodePool {}: {}", pool.name, count(pool.nodes, "node")))?;
            for line in lines {
                page.plain(f, 2, &line)?;
            }
        }
        if !quiet.is_empty() {
            writeln!(f)?;
            page.plain(
                f,
                0,
                &format!("No node has a reason to go in {}.", some_of(quiet.iter(), 20)),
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
            let mut lines = Vec::new();
            if let Some(time) = self.last_seen_at.map(format_time) {
                lines.push(if self.released {
                    format!("`mortise release` ran at {time}. A controller that ran then stays idle until it is restarted.")
                } else {
                    format!("A controller last held the Lease at {time}.")
                });
            }
            lines
                .push("No plugin is in force, so what follows is by Karpenter's own rules.".into());
            return lines;
        };
        let leader = match &self.version {
            Some(version) => format!("The leader is {leader}, of version {version}."),
            None => format!("The leader is {leader}."),
        };
        let config = match &self.config {
            Some(config) => config.to_string(),
            None => "It has not said which config it runs; it may still be starting.".into(),
        };
        vec![leader, config]
    }
}

impl Display for ConfigInForce {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let loaded = match self.loaded_at {
            Some(time) => format!(" was loaded at {}", format_time(time)),
            None => String::new(),
        };
        let latest = if self.error.is_none() {
            "is the latest that it has seen"
        } else {
            "is not the latest"
        };
        let Some(digest) = &self.digest else {
            return write!(f, "Its config{loaded}, and {latest}.");
        };
        let plugins = match &self.plugins[..] {
            [] => "no plugin".into(),
            names => format!("{} ({})", count(names.len(), "plugin"), some_of(names.iter(), 12)),
        };
        let budgets = count(self.budgets, "budget");
        write!(f, "Its config {digest}{loaded}, and {latest}. It has {plugins} and {budgets}.")
    }
}

impl Pool {
    fn lines(&self) -> Vec<String> {
        let names =
            |nodes: &[DisruptedNode]| some_of(nodes.iter().map(ToString::to_string), MOST_NAMES);
        let mut lines = Vec::new();
        if let Some(rollout) = &self.rollout {
            lines.push(rollout.to_string());
            lines.extend(rollout.step.clone());
        }
        for (title, nodes) in [("Leaving", &self.leaving), ("Preparing", &self.preparing)] {
            for node in nodes.iter().take(MOST_LEAVING) {
                let since = node
                    .since
                    .map(|time| format!(", since {}", format_time(time)))
                    .unwrap_or_default();
                let wait = node.waits_for.as_deref().unwrap_or_default();
                lines.push(format!("{title}: {node}{since}. {wait}"));
            }
            if nodes.len() > MOST_LEAVING {
                lines.push(format!(
                    "Also {}: {}.",
                    title.to_lowercase(),
                    names(&nodes[MOST_LEAVING..])
                ));
            }
        }
        if !self.next.is_empty() {
            lines.push(format!("Next: {}.", names(&self.next)));
        }
        if !self.permitted.is_empty() {
            lines.push(format!("With a permit: {}.", some_of(self.permitted.iter(), MOST_NAMES)));
        }
        if !self.holds.is_empty() {
            lines.push(format!(
                "With mortise's do-not-disrupt: {}.",
                some_of(self.holds.iter(), MOST_NAMES)
            ));
        }
        for held in &self.held {
            let until =
                held.until.map(|time| format!(", until {}", format_time(time))).unwrap_or_default();
            let nodes = match &held.nodes[..] {
                [first, _, ..] => format!("{}, such as {first}", count(held.nodes.len(), "node")),
                one => one.concat(),
            };
            lines.push(format!("Held: {nodes}: {}{until}", held.message));
        }
        lines
    }
}

impl Display for Rollout {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let (total, began_at) = (count(self.total, "node"), format_time(self.began_at));
        write!(f, "Rollout: {} of {total} done, since {began_at}.", self.done)?;
        if let Some(time) = self.expected_end {
            write!(f, " It should end at about {}.", format_time(time))?;
        }
        if let Some(why) = &self.why_no_end {
            write!(f, " Its end cannot be predicted, because {why}.")?;
        }
        Ok(())
    }
}

impl Display for DisruptedNode {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match &self.reason {
            Some(reason) => write!(f, "{} ({reason})", self.node),
            None => f.write_str(&self.node),
        }
    }
}
