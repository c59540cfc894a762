//! Checks the configs and the policies that `lint` has found.
//!
//! Each is checked by itself, since nothing tells which are deployed together. Only bundled plugins are
//! loaded: a repository must not make `lint` ask a registry, and a file's path is the controller's.

use std::path::Path;
use std::sync::Arc;

use mortise_engine::cluster::{FactSource, PolicyObject};
use mortise_engine::input::ConfigFile;
use mortise_engine::lint::{LintFinding, NotChecked};
use mortise_engine::threads::on_plugin_threads;
use mortise_engine::time::Duration;
use mortise_sandbox::Runtime;
use mortise_sandbox::cache::Cache;

use super::policy::{TeamsSpec, object_at};
use super::reading::{Meant, Part};
use super::{Config, ConfigError, Location, load_plugins, parse_documents};

pub(crate) struct Linter {
    cache: Cache,
    runtime: Option<Runtime>,
    pub(crate) findings: Vec<LintFinding>,
    pub(crate) not_checked: Vec<NotChecked>,
}

impl Linter {
    pub(crate) fn new(cache: Cache) -> Self {
        Self { cache, runtime: None, findings: Vec::new(), not_checked: Vec::new() }
    }

    pub(crate) fn check_file(&mut self, file: &ConfigFile) {
        let name = Some(file.name.clone());
        let documents = match parse_documents(&file.name, &file.text) {
            Ok(documents) => documents,
            Err(error) => {
                return self.findings.push(LintFinding::on_config(
                    "config".into(),
                    name,
                    error.line,
                    error.cause,
                ));
            }
        };
        let folder = file.path.parent().unwrap_or(Path::new(""));
        for (index, pointer) in &file.parts {
            let Some(root) = documents.get(*index).map(|document| document.at_pointer(pointer))
            else {
                continue;
            };
            let mut skip =
                |what| self.not_checked.push(NotChecked::new(what, name.clone(), root.line()));
            if root.find_text(|text| text.contains("${") || text.contains("{{")).is_some() {
                skip("configs and policies with variables");
                continue;
            }
            let (object, checked) = match Meant::of(&root) {
                Meant::Config => (
                    "config".into(),
                    Config::of_configs(
                        &[Part { root: root.clone(), folder: folder.into() }],
                        !pointer.is_empty(),
                    ),
                ),
                _ => match object_at(&root) {
                    Ok(object) => {
                        skip("whether policies fit their config (`mortise test` checks that)");
                        (label(&object), alone(&object, &root, folder))
                    }
                    Err(error) => ("policy".into(), Err(error)),
                },
            };
            if checked.as_ref().is_ok_and(|config| !config.plugins_from_outside().is_empty()) {
                skip("the settings of plugins that are not bundled");
            }
            if let Err(error) = checked.and_then(|config| self.load(config)) {
                self.findings.push(LintFinding::on_config(
                    object,
                    name.clone(),
                    error.line,
                    error.cause,
                ));
            }
        }
    }

    /// Checks a policy of a live cluster.
    pub(crate) fn check_object(&mut self, object: &PolicyObject) {
        let checked =
            Location::of_manifest(object).and_then(|root| alone(object, &root, Path::new("")));
        if let Err(error) = checked.and_then(|config| self.load(config)) {
            self.findings.push(LintFinding::on_config(label(object), None, None, error.cause));
        }
    }

    fn load(&mut self, mut config: Config) -> Result<(), ConfigError> {
        config.has_lost_plugins |= !config.plugins_from_outside().is_empty();
        config.plugins.retain(|plugin| plugin.source.is_in_memory());
        config.cache = self.cache.clone();
        on_plugin_threads(|| load_plugins(&config, Vec::new(), &mut self.runtime).map(drop))
            .map_err(ConfigError::nowhere)?
    }
}

fn label(object: &PolicyObject) -> String {
    format!("{}/{}", object.kind.name(), object.plugin_name().trim_start_matches('/'))
}

/// Returns a config with only this policy, and with whatever the policy may expect of the real one.
fn alone(object: &PolicyObject, root: &Location, folder: &Path) -> Result<Config, ConfigError> {
    let teams = Some(TeamsSpec { max_hold: Duration::days(36_500).into() });
    let mut config =
        Config { teams, has_lost_plugins: true, suspects_slips: true, ..Config::default() };
    let is_own = |name: &str| {
        object.spec["facts"].as_array().into_iter().flatten().any(|fact| fact["name"] == name)
    };
    let granted =
        object.spec["allowFacts"].as_array().into_iter().flatten().filter_map(|name| name.as_str());
    config.facts = granted
        .filter(|name| !is_own(name))
        .map(|name| Arc::new(FactSource::given(name.into())))
        .collect();
    config.settings.facts = config.facts.clone();
    config.add(config.check_policy(object, root, folder)?)?;
    Ok(config)
}
