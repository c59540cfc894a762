//! Logs what a plan finds once, and not on every pass.

use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use mortise_engine::cluster::Kind;
use mortise_engine::plan::{Change, LogLine, Plan, Steering, Verdict};
use mortise_engine::text::printable;

use crate::controller::Write;

const REPEAT_AFTER: Duration = Duration::from_secs(3600);
/// At most this many warnings are remembered, since a plugin may word its warning anew on each pass.
const MOST_REMEMBERED: usize = 1000;

#[derive(Default)]
pub(super) struct PlanLog {
    warned: HashMap<String, Instant>,
    /// The writes of the last pass that only observed, without their times.
    would_write: HashSet<String>,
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
        if self.is_news(message) {
            tracing::warn!("{}", printable(message));
        }
    }

    /// Whether a plugin's failure is new. Only its cause counts, since the node and the count change
    /// from pass to pass.
    fn is_new_failure(&mut self, plugin: &str, is_crash: bool, message: &str) -> bool {
        self.is_news(&format!("{plugin} {is_crash} {message}"))
    }

    fn is_news(&mut self, key: &str) -> bool {
        if self.warned.get(key).is_some_and(|time| time.elapsed() < REPEAT_AFTER) {
            return false;
        }
        if self.warned.len() >= MOST_REMEMBERED {
            self.warned.retain(|_, time| time.elapsed() < Duration::from_secs(300));
        }
        let has_room = self.warned.len() < MOST_REMEMBERED;
        if has_room {
            self.warned.insert(key.into(), Instant::now());
        }
        has_room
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
        for warning in plan.warnings.iter().filter(|warning| warning.is_about_rules()) {
            self.warn(&warning.to_string());
        }
        for plugin in plan.plugins.iter().chain(&steering.plugins) {
            for line in &plugin.usage.log {
                if let LogLine::Warning(text) = line {
                    self.warn(&format!("plugin {:?}: {text}", plugin.name));
                }
            }
            if let Some(failure) = &plugin.failure
                && self.is_new_failure(&plugin.name, failure.is_crash, &failure.message)
            {
                tracing::warn!("{}", printable(&format!("plugin {:?}: {failure}", plugin.name)));
            }
        }
        self.note_shadows(plan);
    }

    /// Logs each verdict that a shadowed plugin would change, unless the last plan had it too.
    fn note_shadows(&mut self, plan: &Plan) {
        let known = std::mem::take(&mut self.shadowed);
        for (shadow, Change { actual, would_be, .. }) in plan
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

    /// Logs the writes that an observer would make, unless the last plan called for them too.
    pub(super) fn log_would_write<'a>(&mut self, writes: impl Iterator<Item = &'a Write>) {
        let known = std::mem::take(&mut self.would_write);
        for write in writes {
            let key = format!(
                "{} {} {}",
                write.action.name(),
                write.target,
                if write.target.kind == Kind::Gate { &*write.why } else { "" }
            );
            if !known.contains(&key) {
                log_write(write, "would write");
            }
            self.would_write.insert(key);
        }
    }
}

#[test]
fn a_failure_is_told_once_for_each_plugin_and_cause() {
    let mut log = PlanLog::default();
    assert!(log.is_new_failure("a", false, "no label"));
    assert!(!log.is_new_failure("a", false, "no label"));
    assert!(log.is_new_failure("a", false, "no fact"));
    assert!(log.is_new_failure("b", false, "no label"));
}
