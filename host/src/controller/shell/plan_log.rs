//! Logs what a plan finds once, and not on every pass.

use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};

use crate::cluster::Kind;
use crate::controller::Write;
use crate::plan::{Change, LogLine, Plan, Steering, Verdict};
use crate::text::printable;

const REPEAT_AFTER: Duration = Duration::from_secs(3600);
/// A plugin may word its warning anew on each pass.
const MOST_REMEMBERED: usize = 1000;

#[derive(Default)]
pub(super) struct PlanLog {
    warned: HashMap<String, Instant>,
    /// The writes of the last pass that only observed, without their times.
    foreseen: HashSet<String>,
    shadowed: HashSet<String>,
    has_planned: bool,
    karpenter: String,
}

pub(super) fn log_write(write: &Write, message: &str) {
    let patch = write.patch().to_string();
    tracing::info!(action = write.action.name(), object = %printable(&write.target.to_string()), why = %printable(&write.why), patch = %printable(&patch), "{message}");
}

impl PlanLog {
    pub(super) fn warn(&mut self, message: &str) {
        if self.warned.get(message).is_some_and(|time| time.elapsed() < REPEAT_AFTER) {
            return;
        }
        if self.warned.len() >= MOST_REMEMBERED {
            self.warned.retain(|_, time| time.elapsed() < Duration::from_secs(300));
        }
        if self.warned.len() < MOST_REMEMBERED {
            self.warned.insert(message.into(), Instant::now());
            tracing::warn!("{}", printable(message));
        }
    }

    pub(super) fn note_plan(&mut self, plan: &Plan, steering: &Steering) {
        let karpenter = plan.karpenter.to_string();
        if std::mem::replace(&mut self.karpenter, karpenter) != self.karpenter {
            tracing::info!("following the rules of {}", printable(&self.karpenter));
        }
        if !std::mem::replace(&mut self.has_planned, true) {
            let tally = Verdict::ALL.map(|verdict| {
                format!(
                    "{} {verdict}",
                    plan.nodes.iter().filter(|node| node.verdict == verdict).count()
                )
            });
            tracing::info!(
                verdicts = tally.join(", "),
                "made the first plan; `mortise plan` with the same config shows why"
            );
        }
        plan.warnings
            .iter()
            .filter(|warning| warning.is_about_rules())
            .for_each(|warning| self.warn(&warning.to_string()));
        for plugin in plan.plugins.iter().chain(&steering.plugins) {
            let warnings = plugin.usage.log.iter().filter_map(|line| {
                if let LogLine::Warning(text) = line { Some(text.clone()) } else { None }
            });
            for text in warnings.chain(plugin.failure.iter().map(ToString::to_string)) {
                self.warn(&format!("plugin {:?}: {text}", plugin.name));
            }
        }
        let known = std::mem::take(&mut self.shadowed);
        for (shadow, Change { actual, would_be }) in plan
            .shadows
            .iter()
            .flat_map(|shadow| shadow.changes.iter().map(move |change| (shadow, change)))
        {
            let [is, would_be] = [actual, would_be].map(|node| {
                node.reason
                    .as_ref()
                    .map_or(node.verdict.to_string(), |reason| format!("{} {reason}", node.verdict))
            });
            let plugins = shadow.plugins.join(", ");
            let key = format!("{plugins} {} {is} {would_be}", actual.name);
            if !known.contains(&key) {
                tracing::info!(plugins = %printable(&plugins), node = %printable(&actual.name), is, would_be, "a shadowed plugin would change a verdict");
            }
            self.shadowed.insert(key);
        }
    }

    pub(super) fn foresee<'a>(&mut self, writes: impl Iterator<Item = &'a Write>) {
        let known = std::mem::take(&mut self.foreseen);
        for write in writes {
            let key = format!(
                "{} {} {}",
                write.action.name(),
                write.target,
                if write.target.kind == Kind::NodePool { &*write.why } else { "" }
            );
            if !known.contains(&key) {
                log_write(write, "would write");
            }
            self.foreseen.insert(key);
        }
    }
}
