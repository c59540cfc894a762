//! Loads the config and its plugins again when their files change, and times the plugins.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use tokio::sync::mpsc;

use super::access::InForce;
use super::metrics::Metrics;
use crate::cluster::{Node, Reason};
use crate::config::{Config, ConfigError, stand_in};
use crate::controller::reconciler::Input;
use crate::karpenter::Version;
use crate::plan::{
    Evaluation, Failure, Plugin, Policy, Proposals, Rating, Registration, Ruling, Usage,
};
use crate::planner::Planner;
use crate::text::printable;

/// A freeze is a change of the config, and takes two of these to be noticed.
const POLL: Duration = Duration::from_millis(250);
/// A registry may have been away. The wait doubles from the first of these to the second.
const RETRY_AFTER: [Duration; 2] = [Duration::from_secs(2), Duration::from_secs(60)];

/// Where the config is.
#[derive(Debug, Clone)]
pub struct ConfigSource {
    /// `None` leaves Karpenter's own rules.
    pub path: Option<PathBuf>,
    /// In place of the config's `catalog`.
    pub catalog: Option<PathBuf>,
    /// For compiled and pulled plugins.
    pub cache: Option<PathBuf>,
    /// It comes before what the config and the cluster say.
    pub karpenter_version: Option<Version>,
}

/// For each file, where its links lead, its length and its time. A ConfigMap's update swaps a link.
type Fingerprint = Vec<Option<(PathBuf, u64, SystemTime)>>;

impl ConfigSource {
    fn config(&self) -> Result<Config, ConfigError> {
        let mut config = self.path.as_ref().map_or(Ok(Config::default()), Config::read)?;
        config.catalog = self.catalog.clone().or(config.catalog);
        Ok(self.cache.iter().fold(config, Config::with_cache))
    }

    fn fingerprint(&self) -> Fingerprint {
        let named = self.config().map(|config| config.files()).unwrap_or_default();
        let of_file = |path: &PathBuf| {
            let metadata = std::fs::metadata(path).ok()?;
            Some((path.canonicalize().ok()?, metadata.len(), metadata.modified().ok()?))
        };
        self.path.iter().chain(&named).map(of_file).collect()
    }

    /// With `allows_stand_ins`, what cannot be loaded is replaced by what holds all that it could bind.
    fn load(
        &self,
        metrics: &Arc<Metrics>,
        allows_stand_ins: bool,
    ) -> Result<(Config, Planner), ConfigError> {
        let loaded = self.config().and_then(|mut config| {
            config.allows_stand_ins = allows_stand_ins;
            Planner::new(&config).map(|planner| (config, planner))
        });
        let (config, planner) = match loaded {
            Err(error) if allows_stand_ins => {
                let (config, plugin) = stand_in::for_config(&error);
                let planner = Planner::with_plugins(&config, [plugin])?;
                (config, planner)
            }
            loaded => loaded?,
        };
        let mut planner =
            self.karpenter_version.into_iter().fold(planner, Planner::karpenter_version);
        for plugin in &mut planner.loaded.plugins {
            let (fresh, name, metrics) =
                (plugin.fresh.clone(), plugin.name.clone(), metrics.clone());
            plugin.fresh = Arc::new(move |evaluation| {
                let started = Instant::now();
                Box::new(Timed {
                    policy: fresh(evaluation),
                    name: name.clone(),
                    metrics: metrics.clone(),
                    spent: started.elapsed(),
                })
            });
        }
        Ok((config, planner))
    }

    /// Until all has loaded once, stand-ins take the place of what has not. After that, the last good
    /// planner stays in force.
    pub(super) fn follow(
        self,
        sender: mpsc::Sender<Input>,
        metrics: Arc<Metrics>,
        in_force: Arc<InForce>,
    ) -> anyhow::Result<Planner> {
        let tried = self.fingerprint();
        let (config, first) = self.load(&metrics, true)?;
        let mut reloader = Reloader {
            source: self,
            sender,
            metrics,
            in_force,
            tried,
            missing: BTreeMap::new(),
            retry: None,
        };
        reloader.adopt(config, &first);
        std::thread::Builder::new().name("mortise-reload".into()).spawn(move || reloader.run())?;
        Ok(first)
    }
}

struct Reloader {
    source: ConfigSource,
    sender: mpsc::Sender<Input>,
    metrics: Arc<Metrics>,
    in_force: Arc<InForce>,
    /// The files as they were at the last load.
    tried: Fingerprint,
    /// The stand-ins that are in force, by name, each with why it is needed.
    missing: BTreeMap<Arc<str>, String>,
    /// After a failure: since when it waits, and for how long.
    retry: Option<(Instant, Duration)>,
}

fn stand_ins(planner: &Planner) -> BTreeMap<Arc<str>, String> {
    let missing = |plugin: &Plugin| Some((plugin.name.clone(), plugin.load_error.clone()?));
    planner.loaded.plugins.iter().filter_map(missing).collect()
}

impl Reloader {
    fn run(mut self) {
        let mut seen = self.tried.clone();
        while !self.sender.is_closed() {
            std::thread::sleep(POLL);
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
                    self.adopt(config, &planner);
                    Ok(planner.loaded)
                }
                Err(error) => {
                    tracing::error!(error = %printable(&error), "the config cannot be loaded, so the last good one stays in force");
                    self.note_outcome(false);
                    Err(error)
                }
            };
            drop(self.sender.blocking_send(Input::Reconfigured(news)));
        }
    }

    /// What has loaded once is never given up for a stand-in.
    fn load(&self) -> Result<(Config, Planner), String> {
        let loaded = self.source.load(&self.metrics, !self.missing.is_empty());
        let (config, planner) = loaded.map_err(|error| error.to_string())?;
        let has_no_config = self.missing.contains_key(stand_in::OF_CONFIG);
        match stand_ins(&planner)
            .into_iter()
            .find(|(name, _)| !has_no_config && !self.missing.contains_key(name))
        {
            Some((_, error)) => Err(error),
            None => Ok((config, planner)),
        }
    }

    fn adopt(&mut self, config: Config, planner: &Planner) {
        for error in planner.loaded.plugins.iter().filter_map(|plugin| plugin.load_error.as_ref()) {
            tracing::error!(error = %printable(error), "this cannot be loaded, so all that it could bind stays closed until it can");
        }
        self.missing = stand_ins(planner);
        self.note_outcome(self.missing.is_empty());
        self.in_force.note_config(config, planner.clone());
    }

    fn note_outcome(&mut self, is_whole: bool) {
        self.metrics.note_config(is_whole);
        let [first, longest] = RETRY_AFTER;
        let wait = self.retry.map_or(first, |(_, wait)| longest.min(wait * 2));
        self.retry = if is_whole { None } else { Some((Instant::now(), wait)) };
    }
}

/// A plan may not depend on time, so the time is taken from outside.
struct Timed {
    policy: Box<dyn Policy + Send>,
    name: Arc<str>,
    metrics: Arc<Metrics>,
    spent: Duration,
}

impl Timed {
    fn time<T>(&mut self, call: impl FnOnce(&mut dyn Policy) -> T) -> T {
        let started = Instant::now();
        let answer = call(self.policy.as_mut());
        self.spent += started.elapsed();
        answer
    }
}

#[deny(
    clippy::missing_trait_methods,
    reason = "the controller would skip a hook that is not passed on"
)]
impl Policy for Timed {
    fn registration(&self) -> Registration {
        self.policy.registration()
    }

    fn reasons(
        &mut self,
        evaluation: &Evaluation,
        node: &Node,
        answer: &mut Proposals,
    ) -> Result<(), Failure> {
        self.time(|policy| policy.reasons(evaluation, node, answer))
    }

    fn veto(
        &mut self,
        evaluation: &Evaluation,
        node: &Node,
        reason: &Reason,
        answer: &mut Ruling,
    ) -> Result<(), Failure> {
        self.time(|policy| policy.veto(evaluation, node, reason, answer))
    }

    fn score(
        &mut self,
        evaluation: &Evaluation,
        node: &Node,
        reason: &Reason,
        answer: &mut Rating,
    ) -> Result<(), Failure> {
        self.time(|policy| policy.score(evaluation, node, reason, answer))
    }

    fn finish(&mut self) -> Usage {
        self.policy.finish()
    }
}

impl Drop for Timed {
    fn drop(&mut self) {
        self.metrics.count_plugin_time(&self.name, self.spent);
    }
}
