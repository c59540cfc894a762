//! Loads the config and its plugins again when their files change, and times the plugins.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use tokio::sync::mpsc;

use super::access::InForce;
use super::metrics::Metrics;
use crate::cluster::{Node, Reason};
use crate::config::{Config, ConfigError};
use crate::controller::reconciler::Input;
use crate::karpenter::Version;
use crate::plan::{Evaluation, Failure, Policy, Proposals, Rating, Registration, Ruling, Usage};
use crate::planner::Planner;

/// A freeze is a change of the config, and takes two of these to be noticed.
const POLL: Duration = Duration::from_millis(250);
/// A registry may have been away.
const RETRY_AFTER: Duration = Duration::from_secs(60);

/// Where the config is.
#[derive(Debug, Clone)]
pub struct ConfigSource {
    /// `None` leaves Karpenter's own rules.
    pub path: Option<PathBuf>,
    /// For compiled and pulled plugins.
    pub cache: Option<PathBuf>,
    /// It comes before what the config and the cluster say.
    pub karpenter_version: Option<Version>,
}

/// For each file, where its links lead, its length and its time. A ConfigMap's update swaps a link.
type Fingerprint = Vec<Option<(PathBuf, u64, SystemTime)>>;

impl ConfigSource {
    fn config(&self) -> Result<Config, ConfigError> {
        let config = self.path.as_ref().map_or(Ok(Config::default()), Config::read)?;
        Ok(self.cache.iter().fold(config, Config::with_cache))
    }

    fn fingerprint(&self) -> Fingerprint {
        let plugins = self.config().map(|config| config.plugin_files()).unwrap_or_default();
        let of_file = |path: &PathBuf| {
            let metadata = std::fs::metadata(path).ok()?;
            Some((path.canonicalize().ok()?, metadata.len(), metadata.modified().ok()?))
        };
        self.path.iter().chain(&plugins).map(of_file).collect()
    }

    fn load(&self, metrics: &Arc<Metrics>) -> Result<(Config, Planner), ConfigError> {
        let config = self.config()?;
        let mut planner = self
            .karpenter_version
            .into_iter()
            .fold(Planner::new(&config)?, Planner::karpenter_version);
        for plugin in &mut planner.plugins {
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

    /// The first load must succeed. After that, the last good planner stays in force.
    pub(super) fn follow(
        self,
        sender: mpsc::Sender<Input>,
        metrics: Arc<Metrics>,
        in_force: Arc<InForce>,
    ) -> anyhow::Result<Planner> {
        let mut tried = self.fingerprint();
        let (config, first) = self.load(&metrics)?;
        in_force.note_config(config, first.clone());
        std::thread::Builder::new().name("mortise-reload".into()).spawn(move || {
            let (mut seen, mut failed_at) = (tried.clone(), None::<Instant>);
            while !sender.is_closed() {
                std::thread::sleep(POLL);
                // A file that is still being written may be valid, and say less than is meant.
                let before = std::mem::replace(&mut seen, self.fingerprint());
                if seen != before || seen == tried && failed_at.is_none_or(|time| time.elapsed() < RETRY_AFTER) {
                    continue;
                }
                let loaded = self.load(&metrics);
                if self.fingerprint() != seen {
                    continue;
                }
                (tried, failed_at) = (seen.clone(), loaded.is_err().then(Instant::now));
                metrics.note_config(loaded.is_ok());
                match &loaded {
                    Ok((config, planner)) => {
                        tracing::info!(plugins = planner.plugins.len(), "reloaded the config");
                        in_force.note_config(config.clone(), planner.clone());
                    }
                    Err(error) => tracing::error!(error = %crate::text::printable(&error.to_string()), "the config cannot be loaded, so the last good one stays in force"),
                }
                let loaded = loaded.map(|(_, planner)| planner).map_err(|error| error.to_string());
                drop(sender.blocking_send(Input::Reconfigured(loaded)));
            }
        })?;
        Ok(first)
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
