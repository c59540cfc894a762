//! `plugin test` and `test`: short YAML scenarios, planned by the real host.

mod expectation;
mod objects;
mod record;
mod report;
mod selection;
mod size;
mod spec;
mod whole_config;

use std::cmp::Reverse;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

pub use record::{Recording, Subject, record};
pub use report::TestReport;
pub use size::Size;
pub use spec::scenario_schema;
pub use whole_config::test_config;

use expectation::Expectation;
use mortise_engine::cluster::FactSource;
use mortise_engine::input::files_below;
use mortise_engine::plan::{LogLine, Plan, PlanError};
use mortise_engine::time::Time;
use mortise_sandbox::cache::Cache;
use mortise_sandbox::{Limits, Runtime};
use report::{Difference, Forecast, Outcome};
use spec::ScenarioSpec;

use crate::config::{
    Allowed, Config, ConfigError, ConfigSpec, Invalid, Location, PluginConfig, PluginSpec, Source,
    Within, add_fact, parse_documents, parse_fact_name, read_text,
};
use crate::planner::Planner;

struct Scenario {
    location: Location,
    name: String,
    config: Config,
    at: Time,
    objects: Vec<Value>,
    limits: Limits,
    expectations: Vec<Expectation>,
    /// Text that the plugin's refusal or failure must have.
    error: Option<String>,
    /// Text that one of the plugin's warnings must have.
    warning: Option<String>,
}

/// Why a scenario has no plan. A scenario can expect this, with `error`.
#[derive(Debug, thiserror::Error)]
enum NoPlan {
    #[error("{}", .0.cause)]
    Refused(ConfigError),
    #[error(transparent)]
    Failed(PlanError),
}

#[derive(Debug, thiserror::Error)]
#[error("this scenario expects nothing; give a node an `expect`, or add `error` or `warning`")]
struct ExpectsNothing;

/// Runs the scenarios in a folder. With a size, it also grows one of them to that size.
///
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
        for root in parse_documents(&shown, &read_text(&file)?)? {
            scenarios.push(Scenario::read(&root, plugin_name, source, cache)?);
        }
    }
    let mut runtime = None;
    let outcomes: Vec<Outcome> =
        scenarios.iter().map(|scenario| scenario.run(&mut runtime)).collect::<Result<_>>()?;
    let forecast = match size {
        Some(size) => Some(forecast(&scenarios, &outcomes, size, &mut runtime)?),
        None => None,
    };
    Ok(TestReport::new(outcomes, forecast))
}

/// Plans the scenario that used the most fuel, of those that can be grown, at that size.
fn forecast(
    scenarios: &[Scenario],
    outcomes: &[Outcome],
    size: Size,
    runtime: &mut Option<Runtime>,
) -> Result<Forecast> {
    let mut by_fuel: Vec<_> =
        scenarios.iter().zip(outcomes).filter(|(scenario, _)| scenario.error.is_none()).collect();
    by_fuel.sort_by_key(|(_, outcome)| Reverse(outcome.fuel));
    for (scenario, _) in by_fuel {
        if let Some(dump) = size::grown(&scenario.objects, size) {
            return scenario.forecast(&dump, size, runtime);
        }
    }
    bail!("no scenario has a node with a pod to make a large cluster of")
}

/// Returns a source for each fact that the scenario gives a value or a failure.
fn fact_sources(spec: &ScenarioSpec) -> Result<Vec<Arc<FactSource>>, Invalid> {
    let mut sources = Vec::new();
    let with_values = spec.facts.iter().map(|(name, _)| ("facts", name));
    let failed = spec.failed_facts.iter().map(|(name, _)| ("failedFacts", name));
    for (key, name) in with_values.chain(failed) {
        let refuse = |cause| Invalid::at(name, cause).within(key);
        let source = FactSource::given(parse_fact_name(name).map_err(refuse)?);
        add_fact(&mut sources, source).map_err(refuse)?;
    }
    Ok(sources)
}

impl Scenario {
    fn read(
        root: &Location,
        plugin_name: &str,
        source: &Source,
        cache: &Cache,
    ) -> Result<Self, ConfigError> {
        let mut scenario = Self::check(root.decode()?, root, plugin_name, source)
            .map_err(|invalid| root.locate(invalid))?;
        scenario.config.cache = cache.clone();
        Ok(scenario)
    }

    fn check(
        spec: ScenarioSpec,
        root: &Location,
        plugin_name: &str,
        source: &Source,
    ) -> Result<Self, Invalid> {
        let scenario = Self::without_config(&spec, root)?;
        let facts = fact_sources(&spec)?;

        // A scenario has the keys of a plugin's entry and of a config at its top level, under the same
        // names. So the paths of their errors lead from `root` to the right line.
        let plugin = PluginSpec {
            settings: spec.settings,
            node_pools: spec.node_pools,
            allow_fields: spec.allow_fields,
            limits: spec.limits,
            on_error: spec.on_error,
            max_hold: spec.max_hold,
            allow: Some(Allowed::ALL.into()),
            ..PluginSpec::new(plugin_name, &source.text)
        };
        let mut plugin: PluginConfig =
            plugin.check_with_source(root, Path::new(""), source.clone(), &facts)?;
        plugin.options.granted_facts.clone_from(&facts);
        let config = ConfigSpec {
            budgets: spec.budgets,
            safety: spec.safety,
            karpenter: spec.karpenter,
            ..ConfigSpec::default()
        };
        Ok(Self {
            limits: plugin.options.limits,
            config: Config::of_scenario(&config, root, facts, plugin)?,
            ..scenario
        })
    }

    fn without_config(spec: &ScenarioSpec, root: &Location) -> Result<Self, Invalid> {
        let objects = objects::expand(spec)?;
        let expectations = Expectation::all_of(spec, root);
        if expectations.is_empty() && spec.error.is_none() && spec.warning.is_none() {
            return Err(Invalid::new(ExpectsNothing));
        }
        let text = |key: &Option<crate::config::values::Scalar>| {
            key.as_ref().map(|text| text.value.clone())
        };
        Ok(Self {
            location: root.clone(),
            name: text(&spec.name).unwrap_or_default(),
            limits: Limits::default(),
            config: Config::default(),
            at: spec.at.value,
            objects,
            expectations,
            error: text(&spec.error),
            warning: text(&spec.warning),
        })
    }

    fn dump(&self) -> String {
        json!(self.objects).to_string()
    }

    /// The outer error is for objects that cannot be read, which no scenario can expect.
    fn plan(&self, dump: &str, runtime: &mut Option<Runtime>) -> Result<Result<Plan, NoPlan>> {
        let planner = match Planner::load(&self.config, Vec::new(), runtime) {
            Ok(planner) => planner,
            Err(refusal) => return Ok(Err(NoPlan::Refused(refusal))),
        };
        let name = format!("the objects of {}", self.location);
        let cluster = planner.input().stream(&name, dump.as_bytes())?.finish()?;
        Ok(planner.plan(&cluster, self.at).map_err(NoPlan::Failed))
    }

    fn forecast(&self, dump: &str, size: Size, runtime: &mut Option<Runtime>) -> Result<Forecast> {
        let plan = self.plan(dump, runtime)??;
        let plugin = plan.plugins.first().context("the plan has no plugin")?;
        Ok(Forecast {
            scenario: if self.name.is_empty() {
                self.location.to_string()
            } else {
                self.name.clone()
            },
            size,
            fuel: plugin.usage.fuel,
            fuel_limit: self.limits.fuel_for(plan.read),
            memory: plugin.usage.memory,
            failure: plugin.failure.as_ref().map(ToString::to_string),
        })
    }

    fn run(&self, runtime: &mut Option<Runtime>) -> Result<Outcome> {
        let location = self.location.to_string();
        let mut outcome = Outcome { name: self.name.clone(), location, ..Outcome::default() };
        let error = match self.plan(&self.dump(), runtime)? {
            Ok(plan) => {
                self.compare(&plan, &mut outcome);
                let has_several = plan.plugins.len() > 1;
                let failures = Vec::from_iter(plan.plugins.iter().filter_map(|plugin| {
                    let failure = plugin.failure.as_ref()?;
                    Some(if has_several {
                        format!("{}: {failure}", plugin.name)
                    } else {
                        failure.to_string()
                    })
                }));
                if failures.is_empty() { None } else { Some(failures.join("; ")) }
            }
            Err(no_plan) => {
                // The expected `error` must not pass a scenario whose other expectations were never compared.
                let needs_plan = !self.expectations.is_empty() || self.warning.is_some();
                if needs_plan && self.error.is_some() {
                    let difference = self.difference("nodes", "a plan".into(), no_plan.to_string());
                    outcome.differences.push(difference);
                }
                Some(no_plan.to_string())
            }
        };
        let is_as_expected = match (&self.error, &error) {
            (Some(expected), Some(found)) => found.contains(expected),
            (expected, found) => expected.is_none() && found.is_none(),
        };
        if !is_as_expected {
            let expected =
                self.error.as_ref().map_or("none".into(), |text| format!("one with {text:?}"));
            let difference = self.difference("error", expected, error.unwrap_or("none".into()));
            outcome.differences.insert(0, difference);
        }
        Ok(outcome)
    }

    /// Records where the plan differs from what is expected, and what the plugin used and logged.
    fn compare(&self, plan: &Plan, outcome: &mut Outcome) {
        for expectation in &self.expectations {
            outcome.differences.extend(expectation.difference(plan));
        }
        let usages = || plan.plugins.iter().map(|plugin| &plugin.usage);
        outcome.fuel = usages().map(|usage| usage.fuel).sum();
        outcome.memory = usages().map(|usage| usage.memory).sum();
        let mut warnings = Vec::new();
        for line in usages().flat_map(|usage| &usage.log) {
            match line {
                LogLine::Debug(text) => outcome.log.push(format!("debug: {text}")),
                LogLine::Warning(text) => {
                    outcome.log.push(format!("warning: {text}"));
                    warnings.push(text);
                }
                other => outcome.log.push(format!("{other:?}")),
            }
        }
        if let Some(expected) = &self.warning
            && !warnings.iter().any(|text| text.contains(expected))
        {
            let expected = format!("one with {expected:?}");
            outcome.differences.push(self.difference("warning", expected, "none such".into()));
        }
    }

    fn difference(&self, key: &str, expected: String, got: String) -> Difference {
        let location = self.location.at(key).to_string();
        Difference { subject: key.into(), location, expected, got }
    }
}
