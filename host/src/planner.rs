//! [`Planner`], through which a program asks every question of the library.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::sync::Arc;

use mortise_engine::cluster::{Cluster, Fact, FactSource, Purpose};
use mortise_engine::cost::{Cost, cost};
use mortise_engine::input::{Dump, Input, InputError, Repository, read_catalog};
use mortise_engine::karpenter::Version;
use mortise_engine::kubelet::KubeletVersion;
use mortise_engine::lint::{self, Lint};
use mortise_engine::loaded_config::LoadedConfig;
use mortise_engine::plan::{
    self, Calendar, EndCause, Explanation, Kubelets, Plan, PlanError, Plugin, Timeline,
};
use mortise_engine::rules::Settings;
use mortise_engine::simulate::{Scenario, Simulation, simulate};
use mortise_engine::threads::on_plugin_threads;
use mortise_engine::time::{Duration, Time};
use mortise_sandbox::Runtime;

use crate::config::Linter;
use crate::config::{Config, ConfigError, load_plugins};

/// A config with its plugins loaded, ready to plan any number of times and from any thread.
///
/// The default has no plugins, and follows Karpenter's own rules.
#[derive(Debug, Clone, Default)]
pub struct Planner {
    #[doc(hidden)]
    pub loaded: LoadedConfig,
    /// The values that a controller has handed over. Those are never fetched.
    pub(crate) supplied_facts: Vec<Fact>,
    /// The annotations whose values a dump keeps, whether or not anything reads them.
    kept_annotations: Vec<String>,
    /// A lint keeps the plugins that it compiles here.
    cache: mortise_sandbox::cache::Cache,
}

impl Planner {
    /// Compiles the config's plugins, and gives them their settings.
    ///
    /// # Errors
    /// If a plugin cannot be loaded or refuses its settings, or the config names a reason that
    /// nothing proposes.
    pub fn new(config: &Config) -> Result<Self, ConfigError> {
        Self::with_plugins(config, [])
    }

    /// As [`Self::new`], with policies in plain Rust after the config's. The config's budgets and
    /// vetoes may name their reasons.
    ///
    /// # Errors
    /// As for [`Self::new`].
    pub fn with_plugins(
        config: &Config,
        plugins: impl IntoIterator<Item = Plugin>,
    ) -> Result<Self, ConfigError> {
        Self::load(config, plugins.into_iter().collect(), &mut None)
    }

    /// Loads a config. The runtime is started if it is needed, and keeps what it compiles for the
    /// next call.
    pub(crate) fn load(
        config: &Config,
        added: Vec<Plugin>,
        runtime: &mut Option<Runtime>,
    ) -> Result<Self, ConfigError> {
        let plugins = on_plugin_threads(|| load_plugins(config, added, runtime))
            .map_err(|cause| ConfigError::nowhere(PlanError::NoThread(cause).to_string()))??;
        let is_used = |fact: &&Arc<FactSource>| {
            config.grants(fact)
                || plugins.iter().any(|plugin| plugin.registration.facts.contains(&fact.name))
        };
        let facts = config.settings.facts.iter().filter(is_used).cloned().collect();
        let catalog = config.catalog.as_deref().map(read_catalog).transpose();
        let catalog = catalog.map_err(|error| ConfigError::nowhere(error.to_string()))?;
        let loaded =
            LoadedConfig { settings: config.settings_for(&plugins), plugins, facts, catalog };
        Ok(Self { loaded, cache: config.cache.clone(), ..Self::default() })
    }

    /// Follows this release of Karpenter, whatever the config and the cluster say.
    #[must_use]
    pub fn karpenter_version(mut self, version: Version) -> Self {
        self.loaded.settings.karpenter.flag = Some(version);
        self
    }

    /// A planner for the same Karpenter and catalog, with no plugin and none of the config's
    /// budgets.
    #[must_use]
    pub fn karpenter_alone(&self) -> Self {
        let settings =
            Settings { karpenter: self.loaded.settings.karpenter.clone(), ..Settings::default() };
        let catalog = self.loaded.catalog.clone();
        Self {
            loaded: LoadedConfig { settings, catalog, ..LoadedConfig::default() },
            ..Self::default()
        }
    }

    /// Takes instance types and prices from this file, whatever the config and the cluster have.
    ///
    /// # Errors
    /// If the file cannot be read, or has no sound `Catalog`.
    pub fn catalog(mut self, path: impl AsRef<std::path::Path>) -> Result<Self, InputError> {
        self.loaded.catalog = Some(read_catalog(path.as_ref())?);
        Ok(self)
    }

    /// An empty input, which keeps the extra fields and the facts that these plugins read.
    pub fn input(&self) -> Input {
        Self::input_for_all(&[self])
    }

    /// As [`Self::input`], for a cluster that several planners are to be compared on.
    ///
    /// They all get the catalog that any of them has. Two different catalogs make [`Input::finish`] fail.
    pub fn input_for_all(planners: &[&Self]) -> Input {
        let fields: BTreeSet<_> =
            planners.iter().flat_map(|planner| planner.loaded.fields()).collect();
        let mut facts = Vec::new();
        for fact in planners.iter().flat_map(|planner| &planner.loaded.facts) {
            if !facts.contains(fact) {
                facts.push(fact.clone());
            }
        }
        let mut input = Input::new(
            fields.into_iter().collect(),
            facts,
            planners.iter().any(|planner| !planner.loaded.plugins.is_empty()),
        )
        .with_facts(planners.iter().flat_map(|planner| &planner.supplied_facts))
        .with_catalogs(planners.iter().flat_map(|planner| &planner.loaded.catalog));
        input.starts_successors = planners.iter().any(|planner| planner.loaded.starts_successors());
        input
    }

    /// As [`Self::input`], for [`Self::dump`].
    pub fn input_for_dump(&self) -> Input {
        Input::new(self.loaded.fields(), self.loaded.facts.clone(), true)
            .with_facts(&self.supplied_facts)
            .with_catalogs(&self.loaded.catalog)
            .for_dump()
    }

    /// Also reads the config's facts that no plugin is granted, so that one can be written against a dump.
    #[must_use]
    pub fn with_all_facts(mut self) -> Self {
        self.loaded.facts = self.loaded.settings.facts.clone();
        self
    }

    /// A dump also keeps the values of these annotations. A key that ends in `*` stands for all that begin so.
    ///
    /// It keeps those that the rules and WebAssembly plugins read in any case. What a native policy reads cannot be seen.
    #[must_use]
    pub fn keep_annotations(mut self, keys: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.kept_annotations.extend(keys.into_iter().map(Into::into));
        self
    }

    /// Cuts what was read down to what any question reads, and freezes the facts. `at` is noted as
    /// the time at which it was made.
    ///
    /// # Errors
    /// As for [`Input::finish`], or if the input is not from [`Self::input_for_dump`].
    pub fn dump(&self, input: Input, at: Time) -> Result<Dump, InputError> {
        let mut warnings = Vec::new();
        let dump = input.finish_dump(&self.loaded.settings.karpenter, at, |cluster| {
            let read = self.annotations_read(cluster, at, &mut warnings);
            move |key: &str| {
                let matches = |pattern: &String| {
                    pattern.strip_suffix('*').map_or(pattern == key, |start| key.starts_with(start))
                };
                read.contains(key) || self.kept_annotations.iter().any(matches)
            }
        });
        Ok(dump?.with_warnings(warnings))
    }

    /// Returns the annotation keys that plugins read now, and those that their settings name, which
    /// they may read at another time.
    fn annotations_read(
        &self,
        cluster: &Cluster,
        at: Time,
        warnings: &mut Vec<String>,
    ) -> BTreeSet<String> {
        let mut keys = BTreeSet::new();
        let Ok(situation) =
            plan::checked_situation(cluster, &self.loaded.settings, &self.loaded.plugins, at)
        else {
            return keys;
        };
        for plugin in &self.loaded.plugins {
            let read = on_plugin_threads(|| {
                plan::annotations_read(&situation, &self.loaded.settings, plugin)
            })
            .unwrap_or_default();
            if read.has_listed && !self.kept_annotations.iter().any(|pattern| pattern == "*") {
                warnings.push(format!(
                    "the plugin {} lists all of an object's annotations, so it fails on this dump where a value is left out; --keep-annotations '*' keeps them all, with any secret that they hold",
                    plugin.name
                ));
            }
            keys.extend(read.keys);
            keys.extend(plugin.named_in_settings.iter().cloned());
        }
        keys
    }

    /// What may be disrupted at a time. The same cluster and time always give the same plan.
    ///
    /// A plugin that fails is no error: the plan tells of it, and [`Plan::is_degraded`] says so.
    ///
    /// # Errors
    /// If a plugin runs into its wall-clock limit, the year is out of range, or the cluster was
    /// read for lint or without a field that a plugin needs.
    pub fn plan(&self, cluster: &Cluster, at: Time) -> Result<Plan, PlanError> {
        refuse_lint_input(cluster)?;
        self.loaded.plan(cluster, at)
    }

    /// Makes the plan, and records every rule's finding on one node. `name` is its Node's or its
    /// NodeClaim's.
    ///
    /// # Errors
    /// As for [`Self::plan`], or if there is no such node, and no trace of one that is gone.
    pub fn explain(
        &self,
        cluster: &Cluster,
        at: Time,
        name: &str,
    ) -> Result<Explanation, PlanError> {
        refuse_lint_input(cluster)?;
        on_plugin_threads(|| {
            plan::explain(cluster, &self.loaded.settings, &self.loaded.plugins, at, name)
        })
        .map_err(PlanError::NoThread)?
    }

    /// Why a pod has ended, or when it will move. `name` is `namespace/pod`, `namespace/workload` or
    /// `namespace/Kind/workload`.
    ///
    /// # Errors
    /// As for [`Self::plan`], or if nothing knows that name.
    pub fn explain_pods(
        &self,
        cluster: &Cluster,
        at: Time,
        name: &str,
    ) -> Result<plan::PodsExplanation, PlanError> {
        refuse_lint_input(cluster)?;
        on_plugin_threads(|| {
            plan::explain_pods(cluster, &self.loaded.settings, &self.loaded.plugins, at, name)
        })
        .map_err(PlanError::NoThread)?
    }

    /// What the cluster costs in an hour, and how much of that Karpenter will save, is kept from
    /// saving, and does not find.
    ///
    /// # Errors
    /// As for [`Self::plan`].
    pub fn cost(&self, cluster: &Cluster, at: Time) -> Result<Cost, PlanError> {
        refuse_lint_input(cluster)?;
        on_plugin_threads(|| cost(cluster, &self.loaded.settings, &self.loaded.plugins, at))
            .map_err(PlanError::NoThread)?
    }

    /// What the NodePools' budgets and the config's allow, from a time on. `nodes` replaces the size
    /// of every pool.
    ///
    /// # Errors
    /// If the year is out of range, or the length is not from a second to 366 days.
    pub fn budgets(
        &self,
        cluster: &Cluster,
        from: Time,
        length: Duration,
        nodes: Option<u32>,
    ) -> Result<Calendar, PlanError> {
        refuse_lint_input(cluster)?;
        plan::calendar(cluster, &self.loaded.settings, &self.loaded.plugins, from, length, nodes)
    }

    /// Plays the cluster forward from a time. The same input always gives the same result.
    /// `progress` gets the simulated time at each plan, and can stop it.
    ///
    /// # Errors
    /// As for [`Self::plan`], or if the scenario is not sound, or it was stopped.
    pub fn simulate(
        &self,
        cluster: &Cluster,
        from: Time,
        scenario: &Scenario,
        progress: impl FnMut(Time) -> ControlFlow<()> + Send,
    ) -> Result<Simulation, PlanError> {
        refuse_lint_input(cluster)?;
        on_plugin_threads(|| {
            simulate(cluster, &self.loaded.settings, &self.loaded.plugins, from, scenario, progress)
        })
        .map_err(PlanError::NoThread)?
    }

    /// What happens to each pod if a node is ended at a time. Without a cause it is a drain, or
    /// the spot notice that the node has.
    ///
    /// # Errors
    /// If there is no such node, Karpenter would not drain it, or the year is out of range.
    pub fn timeline(
        &self,
        cluster: &Cluster,
        at: Time,
        name: &str,
        cause: Option<EndCause>,
    ) -> Result<Timeline, PlanError> {
        refuse_lint_input(cluster)?;
        plan::timeline(cluster, &self.loaded.settings, at, name, cause)
    }

    /// The graceful-shutdown settings of one node, or of all nodes and node classes. `version`
    /// replaces that of every kubelet.
    ///
    /// # Errors
    /// If there is no such node.
    pub fn kubelets(
        &self,
        cluster: &Cluster,
        node: Option<&str>,
        version: Option<KubeletVersion>,
    ) -> Result<Kubelets, PlanError> {
        plan::kubelets(cluster, node, version)
    }

    /// Finds mistakes in a cluster that was read with [`Input::for_lint`]. Schedules are followed
    /// for a year from `at`.
    ///
    /// # Errors
    /// If it was read otherwise, or the year is out of range.
    pub fn lint(&self, cluster: &Cluster, at: Time) -> Result<Lint, PlanError> {
        let mut lint = self.lint_objects(cluster, at)?;
        let mut linter = Linter::new(self.cache.clone());
        for policy in cluster.policies() {
            linter.check_object(policy);
        }
        lint.findings.splice(..0, linter.findings);
        Ok(lint)
    }

    fn lint_objects(&self, cluster: &Cluster, at: Time) -> Result<Lint, PlanError> {
        if cluster.purpose() != Purpose::Lint {
            return Err(PlanError::WrongInput);
        }
        let situation = plan::checked_situation(cluster, &self.loaded.settings, &[], at)?;
        Ok(lint::lint(&situation, &self.loaded.settings))
    }

    /// As [`Self::lint`], for what was read with [`Input::for_repository`]. It also tells what
    /// could not be checked.
    ///
    /// # Errors
    /// If the year is out of range, or a dump in it is of a Karpenter that is not supported.
    pub fn lint_repository(&self, repository: &Repository, at: Time) -> Result<Lint, PlanError> {
        let mut linter = Linter::new(self.cache.clone());
        for file in &repository.configs {
            linter.check_file(file);
        }
        let mut lint = lint::of_repository(repository, linter.findings, |part| {
            self.lint_objects(&part.cluster, at)
        })?;
        lint.not_checked.extend(linter.not_checked);
        Ok(lint)
    }
}

/// Lint keeps a NodePool that cannot be read, whose budgets and times would be guesses.
fn refuse_lint_input(cluster: &Cluster) -> Result<(), PlanError> {
    if cluster.purpose() == Purpose::Lint { Err(PlanError::WrongInput) } else { Ok(()) }
}
