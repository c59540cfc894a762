//! `plugin test`: short YAML scenarios, planned by the real host.

mod expectation;
mod objects;
mod record;
mod report;
mod schema;
mod size;

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

pub use record::{Recording, record};
pub use report::TestReport;
pub use schema::scenario_schema;
pub use size::Size;

use crate::cache::Cache;
use crate::cluster::{FactOrigin, FactSource};
use crate::config::entry::Entry;
use crate::config::{Config, ConfigError, PluginConfig, Source, check_fact_name, read_text};
use crate::input::files_below;
use crate::plan::{LogLine, Plan};
use crate::planner::Planner;
use crate::plugin::{Limits, Runtime};
use crate::time::Time;
use expectation::Expectation;
use report::{Difference, Forecast, Outcome};

/// Noon on a Wednesday, so that a scenario gives the same result on every day.
const DEFAULT_TIME: &str = "2027-03-10T12:00:00Z";

/// The keys that a scenario has as a plugin of a config does, and as a config does.
const OF_PLUGIN: [&str; 6] =
    ["settings", "nodePools", "allowFields", "limits", "onError", "maxHold"];
const OF_CONFIG: [&str; 3] = ["budgets", "safety", "karpenter"];

struct Scenario {
    entry: Entry,
    name: String,
    config: Config,
    at: Time,
    objects: Vec<Value>,
    limits: Limits,
    expectations: Vec<Expectation>,
    /// Text that the plugin's refusal or failure must have.
    error: Option<String>,
    /// Text that one of its warnings must have.
    warning: Option<String>,
}

/// A scenario that cannot be read stops the run before any other has been planned.
pub(super) fn run_all(
    folder: &Path,
    plugin_name: &str,
    source: &Source,
    cache: &Cache,
    size: Option<Size>,
) -> Result<TestReport> {
    let mut files = if folder.is_dir() { files_below(folder)? } else { Vec::new() };
    files.retain(|file| file.extension().is_none_or(|extension| extension != "toml"));
    ensure!(!files.is_empty(), "there are no scenarios in {}", folder.display());
    let mut scenarios = Vec::new();
    for file in files {
        let shown = file.strip_prefix(".").unwrap_or(&file).display().to_string();
        for entry in Entry::documents(&shown, &read_text(&file)?)? {
            let mut scenario = Scenario::read(entry, plugin_name, source)?;
            scenario.config.cache = cache.clone();
            scenarios.push(scenario);
        }
    }
    let mut runtime = None;
    let outcomes: Vec<Outcome> =
        scenarios.iter().map(|scenario| scenario.run(&mut runtime)).collect::<Result<_>>()?;
    let mut by_cost: Vec<_> =
        scenarios.iter().zip(&outcomes).filter(|(each, _)| each.error.is_none()).collect();
    by_cost.sort_by_key(|(_, outcome)| std::cmp::Reverse(outcome.fuel));
    let forecast = size.map(|size| {
        let grown =
            by_cost.iter().find_map(|(each, _)| Some((each, size::grown(&each.objects, size)?)));
        let (scenario, dump) =
            grown.context("no scenario has a node with a pod to make a large cluster of")?;
        scenario.forecast(&dump, size, &mut runtime)
    });
    let forecast = forecast.transpose()?;
    Ok(TestReport::new(outcomes, forecast))
}

/// Each fact that a scenario gives is granted.
fn fact_sources(scenario: &Entry) -> Result<Vec<Arc<FactSource>>, ConfigError> {
    let mut sources = Vec::new();
    for given in [scenario.get("facts"), scenario.get("failedFacts")].into_iter().flatten() {
        for (name, value) in given.members()? {
            sources.push(Arc::new(FactSource {
                name: check_fact_name(name, &sources).map_err(|cause| value.error(cause))?,
                origin: FactOrigin::Given,
                every: FactSource::EVERY,
                max_age: FactSource::MAX_AGE,
                timeout: FactSource::TIMEOUT,
            }));
        }
    }
    Ok(sources)
}

impl Scenario {
    fn read(entry: Entry, plugin_name: &str, source: &Source) -> Result<Self, ConfigError> {
        let [name, at, error, warning, ..] = entry.keys([
            "name",
            "at",
            "error",
            "warning",
            "nodes",
            "expect",
            "history",
            "objects",
            "pendingPods",
            "facts",
            "failedFacts",
            "settings",
            "nodePools",
            "allowFields",
            "limits",
            "onError",
            "maxHold",
            "budgets",
            "safety",
            "karpenter",
        ])?;
        let parse_time = |text: &str| {
            text.parse().map_err(|_| format!("{text:?} is not a time such as {DEFAULT_TIME}"))
        };
        let at = at.map_or_else(
            || parse_time(DEFAULT_TIME).map_err(ConfigError::nowhere),
            |at| at.parsed(parse_time),
        )?;
        let (objects, expectations) =
            (objects::expand(&entry, at)?, Expectation::of_scenario(&entry)?);
        if expectations.is_empty() && error.is_none() && warning.is_none() {
            return Err(entry.error("this scenario expects nothing; give a node an `expect`, or add `error` or `warning`"));
        }
        let text = |entry: Option<&Entry>| entry.map(Entry::text).transpose();
        let facts = fact_sources(&entry)?;
        let mut plugin = PluginConfig::of(&entry, plugin_name.into(), source.clone(), &facts)?;
        plugin.options.granted_facts.clone_from(&facts);
        Ok(Self {
            name: text(name)?.unwrap_or_default(),
            limits: plugin.options.limits,
            config: Config::of(&entry, facts, vec![plugin])?,
            error: text(error)?,
            warning: text(warning)?,
            at,
            objects,
            expectations,
            entry,
        })
    }

    fn dump(&self) -> String {
        self.objects.iter().cloned().collect::<Value>().to_string()
    }

    /// The inner error is one that a scenario may expect.
    fn plan(&self, dump: &str, runtime: &mut Option<Runtime>) -> Result<Result<Plan, String>> {
        let planner = match Planner::load(&self.config, Vec::new(), runtime) {
            Ok(planner) => planner,
            Err(refusal) => return Ok(Err(refusal.cause)),
        };
        let name = format!("the objects of {}", self.entry.place());
        let cluster = planner.input().stream(&name, dump.as_bytes())?.finish()?;
        Ok(planner.plan(&cluster, self.at).map_err(|error| error.to_string()))
    }

    fn forecast(&self, dump: &str, size: Size, runtime: &mut Option<Runtime>) -> Result<Forecast> {
        let plan = self.plan(dump, runtime)?.map_err(anyhow::Error::msg)?;
        let plugin = plan.plugins.first().context("the plan has no plugin")?;
        Ok(Forecast {
            scenario: if self.name.is_empty() { self.entry.place() } else { self.name.clone() },
            size,
            fuel: plugin.usage.fuel,
            fuel_limit: self.limits.fuel_for(plan.read),
            memory: plugin.usage.memory,
            failure: plugin.failure.as_ref().map(ToString::to_string),
        })
    }

    fn run(&self, runtime: &mut Option<Runtime>) -> Result<Outcome> {
        let mut outcome =
            Outcome { name: self.name.clone(), place: self.entry.place(), ..Outcome::default() };
        let error = match self.plan(&self.dump(), runtime)? {
            Ok(plan) => self.compare(&plan, &mut outcome),
            Err(error) => {
                let expects_a_plan = self.error.is_some()
                    && (!self.expectations.is_empty() || self.warning.is_some());
                outcome.differences.extend(
                    expects_a_plan
                        .then(|| self.difference("nodes", "a plan".into(), error.clone())),
                );
                Some(error)
            }
        };
        let is_as_expected = match (&self.error, &error) {
            (Some(expected), Some(found)) => found.contains(expected),
            (expected, found) => expected.is_none() && found.is_none(),
        };
        if !is_as_expected {
            let expected =
                self.error.as_ref().map_or("none".into(), |text| format!("one with {text:?}"));
            outcome
                .differences
                .insert(0, self.difference("error", expected, error.unwrap_or("none".into())));
        }
        Ok(outcome)
    }

    /// Returns the plugin's failure.
    fn compare(&self, plan: &Plan, outcome: &mut Outcome) -> Option<String> {
        outcome
            .differences
            .extend(self.expectations.iter().filter_map(|each| each.difference(plan)));
        let plugin = plan.plugins.first()?;
        (outcome.fuel, outcome.memory) = (plugin.usage.fuel, plugin.usage.memory);
        let lines = plugin.usage.log.iter().map(|line| match line {
            LogLine::Debug(text) => format!("debug: {text}"),
            LogLine::Warning(text) => format!("warning: {text}"),
        });
        outcome.log = lines.collect();
        if let Some(expected) = &self.warning
            && !plugin
                .usage
                .log
                .iter()
                .any(|line| matches!(line, LogLine::Warning(text) if text.contains(expected)))
        {
            outcome.differences.push(self.difference(
                "warning",
                format!("one with {expected:?}"),
                "none such".into(),
            ));
        }
        plugin.failure.as_ref().map(ToString::to_string)
    }

    fn difference(&self, key: &str, expected: String, got: String) -> Difference {
        Difference {
            subject: key.into(),
            place: self.entry.get(key).unwrap_or(&self.entry).place(),
            expected,
            got,
        }
    }
}
