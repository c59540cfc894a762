//! Loads the config and its plugins again when their files change, and joins the cluster's policies to it.
//!
//! Until everything has loaded once, a stand-in takes the part of what has not, and holds every node
//! that it could bind. After that, the last good config stays in force.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use mortise_engine::input::files_below;
use mortise_engine::karpenter::Version;
use mortise_engine::loaded_config::LoadedConfig;
use mortise_engine::plan::Plugin;
use mortise_engine::text::printable;
use mortise_engine::threads::on_plugin_threads;
use mortise_reconciler::reconciler::Input;
use tokio::sync::mpsc;

use super::access::InForce;
use super::metrics::Metrics;
use super::policies::{Board, Change, PolicySet};
use super::timing;
use crate::config::{Config, ConfigError, stand_in};
use crate::planner::Planner;

/// The files are looked at this often. A change takes two looks, and may be a freeze that is urgent.
const POLL: Duration = Duration::from_millis(250);
/// A load that failed is tried again, since a registry may have been away. The wait doubles.
const FIRST_RETRY: Duration = Duration::from_secs(2);
const LONGEST_RETRY: Duration = Duration::from_secs(60);

/// Where the config is.
#[derive(Debug, Clone)]
pub struct ConfigSource {
    /// The config's files and folders. With none, only Karpenter's own rules and the cluster's policies apply.
    pub paths: Vec<PathBuf>,
    /// A catalog that replaces the config's.
    pub catalog: Option<PathBuf>,
    /// The folder that keeps compiled and pulled plugins.
    pub cache: Option<PathBuf>,
    /// Karpenter's version, which overrides what the config and the cluster say.
    pub karpenter_version: Option<Version>,
}

/// For each file, where its links lead, its length and its time of change. The links matter since
/// the update of a ConfigMap swaps one.
type Fingerprint = Vec<Option<(PathBuf, u64, SystemTime)>>;

impl ConfigSource {
    fn config(&self) -> Result<Config, ConfigError> {
        let mut config = Config::read_all(&self.paths)?;
        config.catalog = self.catalog.clone().or(config.catalog);
        if let Some(cache) = &self.cache {
            config = config.with_cache(cache);
        }
        Ok(config)
    }

    fn fingerprint(&self) -> Fingerprint {
        let mut named = self.config().map(|config| config.files()).unwrap_or_default();
        for folder in self.paths.iter().filter(|path| path.is_dir()) {
            named.extend(files_below(folder).unwrap_or_default());
        }
        let of_file = |path: &PathBuf| {
            let metadata = std::fs::metadata(path).ok()?;
            Some((path.canonicalize().ok()?, metadata.len(), metadata.modified().ok()?))
        };
        self.paths.iter().chain(&named).map(of_file).collect()
    }

    /// Loads the config and its plugins. With `allows_stand_ins`, a stand-in replaces what fails.
    fn load(&self, allows_stand_ins: bool) -> Result<(Config, Planner), ConfigError> {
        let loaded = self.config().and_then(|mut config| {
            config.allows_stand_ins = allows_stand_ins;
            on_plugin_threads(|| config.preload(&mut None)).map_err(ConfigError::nowhere)??;
            Planner::new(&config).map(|planner| (config, planner))
        });
        match loaded {
            Err(error) if allows_stand_ins => {
                let (config, plugin) = stand_in::for_config(&error);
                let planner = Planner::with_plugins(&config, [plugin])?;
                Ok((config, planner))
            }
            loaded => loaded,
        }
    }

    /// Loads the config for the first time.
    pub(super) fn open(
        self,
        sender: mpsc::Sender<Input>,
        metrics: Arc<Metrics>,
        in_force: Arc<InForce>,
        board: Arc<Board>,
    ) -> anyhow::Result<Reloader> {
        let tried = self.fingerprint();
        let (config, planner) = self.load(true)?;
        let folder = self
            .paths
            .first()
            .and_then(|path| if path.is_dir() { Some(&**path) } else { path.parent() });
        let policies = PolicySet::new(board, folder.unwrap_or(Path::new("")).into());
        let mut reloader = Reloader {
            source: self,
            sender,
            metrics,
            in_force,
            tried,
            missing: BTreeMap::new(),
            retry: None,
            error: None,
            own: Default::default(),
            policies,
        };
        reloader.in_force.note_config(config.clone(), planner.clone());
        reloader.adopt(config, planner);
        Ok(reloader)
    }
}

#[derive(Debug, thiserror::Error)]
enum ReloadError {
    #[error(transparent)]
    Config(Box<ConfigError>),
    /// A plugin that is in force would need a stand-in.
    #[error("{cause}")]
    Plugin { cause: String },
}

pub(super) struct Reloader {
    source: ConfigSource,
    sender: mpsc::Sender<Input>,
    metrics: Arc<Metrics>,
    in_force: Arc<InForce>,
    /// The files as they were at the last load.
    tried: Fingerprint,
    /// The stand-ins that are in force, by name, each with why it is needed.
    missing: BTreeMap<Arc<str>, String>,
    /// When the last load failed, and how long the next one waits.
    retry: Option<(Instant, Duration)>,
    /// Why the files as they are now are not in force.
    error: Option<String>,
    /// The config that is in force, without the cluster's policies.
    own: (Config, Planner),
    policies: PolicySet,
}

fn stand_ins(planner: &Planner) -> BTreeMap<Arc<str>, String> {
    let missing = |plugin: &Plugin| Some((plugin.name.clone(), plugin.load_error.clone()?));
    planner.loaded.plugins.iter().filter_map(missing).collect()
}

impl Reloader {
    /// Loads the cluster's policies, which must have been listed, and starts a thread that sends each later
    /// config to the reconciler.
    pub(super) fn start(mut self) -> anyhow::Result<LoadedConfig> {
        self.rebase()?;
        let first = self.joined()?;
        std::thread::Builder::new().name("mortise-reload".into()).spawn(move || self.run())?;
        Ok(first)
    }

    /// With no config, nothing tells what a policy may do. Everything is closed then in any case.
    fn takes_policies(&self) -> bool {
        !self.missing.contains_key(stand_in::OF_CONFIG)
    }

    fn rebase(&mut self) -> Result<(), ConfigError> {
        if !self.takes_policies() {
            return Ok(());
        }
        let config = self.own.0.clone();
        on_plugin_threads(|| self.policies.rebase(config)).map_err(ConfigError::nowhere)
    }

    /// Returns the config with the cluster's policies, and notes that it is in force.
    fn joined(&self) -> Result<LoadedConfig, ConfigError> {
        let (mut config, mut planner) = self.own.clone();
        if self.takes_policies() {
            config = self.policies.config()?;
            config.catalog = None;
            let catalog = planner.loaded.catalog;
            planner = Planner::new(&config)?;
            planner.loaded.catalog = catalog;
        }
        if let Some(version) = self.source.karpenter_version {
            planner = planner.karpenter_version(version);
        }
        for plugin in planner.loaded.plugins.iter_mut().filter(|plugin| plugin.team.is_none()) {
            timing::measure(plugin, self.metrics.clone());
        }
        self.in_force.note_config(config, planner.clone());
        Ok(planner.loaded)
    }

    fn send(&self, input: Input) {
        drop(self.sender.blocking_send(input));
    }

    fn follow_policies(&mut self) {
        if !self.takes_policies() {
            return;
        }
        let change = if self.policies.is_due() {
            on_plugin_threads(|| self.policies.update()).unwrap_or(Change::Nothing)
        } else {
            Change::Nothing
        };
        self.metrics.note_unloaded_policies(self.policies.unloaded().count());
        if change == Change::Nothing {
            return;
        }
        self.send(match self.joined() {
            Ok(config) if change == Change::OnlyTeams => Input::TeamsChanged(config),
            joined => Input::Reconfigured(joined.map_err(Into::into)),
        });
        // A new config makes the reconciler forget that the files are broken.
        if let Some(error) = &self.error {
            self.send(Input::Reconfigured(Err(error.as_str().into())));
        }
    }

    fn run(mut self) {
        let mut seen = self.tried.clone();
        while !self.sender.is_closed() {
            std::thread::sleep(POLL);
            self.follow_policies();
            // A file that is still being written may be valid, and say less than is meant.
            let before = std::mem::replace(&mut seen, self.source.fingerprint());
            let is_retry_due = self.retry.is_some_and(|(since, wait)| since.elapsed() >= wait);
            if seen != before || seen == self.tried && !is_retry_due {
                continue;
            }
            let loaded = self.load();
            if self.source.fingerprint() != seen {
                continue;
            }
            let has_changed = std::mem::replace(&mut self.tried, seen.clone()) != seen;
            let news = match loaded {
                // A new planner would revoke every permit for nothing.
                Ok((_, planner))
                    if !has_changed
                        && !self.missing.is_empty()
                        && stand_ins(&planner) == self.missing =>
                {
                    self.note_outcome(false);
                    continue;
                }
                Ok((config, planner)) => {
                    tracing::info!(plugins = planner.loaded.plugins.len(), "reloaded the config");
                    self.adopt(config, planner);
                    self.rebase().and_then(|()| self.joined()).map_err(Into::into)
                }
                Err(error) => {
                    tracing::error!(error = %printable(&error.to_string()), "the config cannot be loaded, so the last good one stays in force");
                    self.note_outcome(false);
                    self.error = Some(error.to_string());
                    Err(error.into())
                }
            };
            self.send(Input::Reconfigured(news));
        }
    }

    /// Loads the config again. What has loaded once is never given up for a stand-in.
    fn load(&self) -> Result<(Config, Planner), ReloadError> {
        let loaded = self.source.load(!self.missing.is_empty());
        let (config, planner) = loaded.map_err(|error| ReloadError::Config(error.into()))?;
        let has_no_config = self.missing.contains_key(stand_in::OF_CONFIG);
        match stand_ins(&planner)
            .into_iter()
            .find(|(name, _)| !has_no_config && !self.missing.contains_key(name))
        {
            Some((_, cause)) => Err(ReloadError::Plugin { cause }),
            None => Ok((config, planner)),
        }
    }

    fn adopt(&mut self, config: Config, planner: Planner) {
        for error in planner.loaded.plugins.iter().filter_map(|plugin| plugin.load_error.as_ref()) {
            tracing::error!(error = %printable(error), "the config or a plugin cannot be loaded, so no node that it could hold goes until it loads");
        }
        self.missing = stand_ins(&planner);
        self.note_outcome(self.missing.is_empty());
        (self.own, self.error) = ((config, planner), None);
    }

    fn note_outcome(&mut self, is_whole: bool) {
        self.metrics.note_config(is_whole);
        let wait = self.retry.map_or(FIRST_RETRY, |(_, wait)| LONGEST_RETRY.min(wait * 2));
        self.retry = if is_whole { None } else { Some((Instant::now(), wait)) };
    }
}
