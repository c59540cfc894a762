//! `mortise test`: scenarios against a config as it will be deployed.

use std::path::Path;

use anyhow::{Result, ensure};
use mortise_engine::cluster::{FactSource, ObjectQuery};
use mortise_engine::input::ObjectList;
use mortise_engine::plan::Warning;
use mortise_engine::spelling::unknown;
use mortise_engine::threads::on_plugin_threads;
use serde_json::Value;

use super::spec::ScenarioSpec;
use super::{Scenario, TestReport};
use crate::config::{Config, ConfigError, Invalid, Location, Meant, Within, documents_at};
use crate::planner::Planner;

/// With these keys a scenario would test a copy of the config, and not the config.
const OF_CONFIG: [&str; 8] =
    ["settings", "nodePools", "allowFields", "limits", "onError", "maxHold", "budgets", "safety"];

/// Runs the scenarios at a path. No fact is fetched: each has the value that the scenario gives it.
pub fn test_config(path: &Path, mut config: Config, warn: fn(&str)) -> Result<TestReport> {
    let mut runtime = None;
    on_plugin_threads(|| config.preload(&mut runtime))??;
    // A config that does not load is one error, and not one for each scenario.
    Planner::load(&config, Vec::new(), &mut runtime)?;
    if let Some(warning) = Warning::teams_off(&config.settings) {
        warn(&warning.to_string());
    }
    let mut scenarios = Vec::new();
    for (root, _) in documents_at(path)? {
        // In a folder of its own, anything that is no object and no config was meant as a scenario.
        if Meant::of(&root) == Meant::Scenario
            || Meant::of(&root) == Meant::Config && root.get("version").is_none()
        {
            scenarios.push(Scenario::for_config(&root, &config)?);
        }
    }
    ensure!(!scenarios.is_empty(), "there are no scenarios in {}", path.display());
    let outcomes =
        scenarios.iter().map(|scenario| scenario.run(&mut runtime)).collect::<Result<_>>()?;
    Ok(TestReport::new(outcomes, None))
}

impl Scenario {
    pub(super) fn for_config(root: &Location, config: &Config) -> Result<Self, ConfigError> {
        let mut spec: ScenarioSpec = root.decode()?;
        if let Some(key) = OF_CONFIG.into_iter().find_map(|key| root.get(key)) {
            return Err(key.error("the config has this, so remove it; `mortise plugin test` runs a scenario that has its own settings"));
        }
        let check = |spec: &mut ScenarioSpec| {
            fit_facts(spec, &config.settings.facts)?;
            let mut scenario = Self { config: config.clone(), ..Self::without_config(spec, root)? };
            if root.get("karpenter").is_some() {
                let options = &mut scenario.config.settings.karpenter.config;
                *options = spec.karpenter.check().within("karpenter")?.or(*options);
            }
            Ok(scenario)
        };
        check(&mut spec).map_err(|invalid| root.locate(invalid))
    }
}

/// Checks the names of a scenario's facts, and cuts each list of objects down as its source would.
fn fit_facts(
    spec: &mut ScenarioSpec,
    sources: &[std::sync::Arc<FactSource>],
) -> Result<(), Invalid> {
    let source_of = |name: &str| {
        let names = Vec::from_iter(sources.iter().map(|source| &source.name));
        sources
            .iter()
            .find(|source| &*source.name == name)
            .ok_or_else(|| Invalid::at(name, unknown("fact", name, &names)))
    };
    for (name, _) in spec.failed_facts.iter() {
        source_of(name).within("failedFacts")?;
    }
    for (name, value) in &mut spec.facts.0.0 {
        if let Some(query) = source_of(name).within("facts")?.objects() {
            *value = cut_down(query, value).within(name.as_str()).within("facts")?;
        }
    }
    Ok(())
}

fn cut_down(query: &ObjectQuery, objects: &Value) -> Result<Value, Invalid> {
    let objects = objects.as_array().ok_or_else(|| {
        Invalid::new(format!("this fact is a list of objects of the kind {}", query.kind))
    })?;
    let mut list = ObjectList::default();
    for object in objects.iter().filter(|object| query.selects(object)) {
        list.put(query.cut_down(object)).map_err(Invalid::new)?;
    }
    serde_json::from_str(list.to_json().as_str()).map_err(Invalid::new)
}
