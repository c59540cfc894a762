//! Loads the cluster's policies, each by itself, with the config's own loader.
//!
//! Invariant: the policies in force always load together with the config. A version that does not is
//! refused, and no other policy changes. The policy's last good version then stays in force or, with
//! none, a stand-in holds what it could bind.

use crate::config::LoadedPlugin;
use mortise_engine::threads::on_plugin_threads;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use mortise_engine::cluster::{PolicyKind, PolicyObject};
use mortise_engine::plan::Plugin;
use mortise_engine::text::printable;
use mortise_sandbox::Runtime;
use serde_json::{Value, json};

use super::{Board, Key, Listing, Stored};
use crate::config::{Config, ConfigError, Location, PluginConfig, load_plugins, stand_in};

/// A cluster policy that fails is tried again, since a registry may have been away. The wait doubles.
const FIRST_RETRY: Duration = Duration::from_secs(2);
const LONGEST_RETRY: Duration = Duration::from_secs(60);

/// What has changed among the policies in force.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(in super::super) enum Change {
    Nothing,
    OnlyTeams,
    Cluster,
}

/// What has come of one version of a policy.
#[derive(Debug)]
pub(super) struct Outcome {
    pub(super) uid: String,
    pub(super) generation: u64,
    /// Why this version is not in force.
    pub(super) error: Option<String>,
    /// The last good `spec`, pinned to the plugin that it loaded.
    pub(super) last_good: Option<Value>,
    in_force: Option<PluginConfig>,
}

impl Outcome {
    /// Returns the plugin that is in force, which may be a stand-in.
    pub(super) fn plugin(&self) -> Option<&Plugin> {
        Some(&self.in_force.as_ref()?.loaded.as_ref()?.plugin)
    }

    fn has_good_version(&self) -> bool {
        self.plugin().is_some_and(|plugin| plugin.load_error.is_none())
    }
}

pub(in super::super) struct PolicySet {
    board: Arc<Board>,
    /// The config's own plugins are loaded already.
    base: Config,
    /// The paths of files are relative to this folder.
    folder: PathBuf,
    runtime: Option<Runtime>,
    outcomes: BTreeMap<Key, Arc<Outcome>>,
    /// The board's revision at the last update.
    revision: u64,
    /// When a cluster policy last failed, and how long the next try waits.
    retry: Option<(Instant, Duration)>,
    fetches: BTreeMap<Key, Fetch>,
}

/// A plugin that is being pulled and compiled, on a thread of its own so that no other policy waits.
struct Fetch {
    uid: String,
    generation: u64,
    thread: JoinHandle<Result<LoadedPlugin, ConfigError>>,
}

impl PolicySet {
    pub(in super::super) fn new(board: Arc<Board>, folder: PathBuf) -> Self {
        Self {
            board,
            base: Config::default(),
            folder,
            runtime: None,
            outcomes: BTreeMap::new(),
            revision: 0,
            retry: None,
            fetches: BTreeMap::new(),
        }
    }

    /// Loads every policy anew, since another config may have other facts, signers and bounds.
    pub(in super::super) fn rebase(&mut self, mut base: Config) {
        base.allows_stand_ins = false;
        self.base = base;
        self.fetches.clear();
        let earlier = std::mem::take(&mut self.outcomes);
        let stored = self.stored();
        // The last good versions have been in force together, so they get their names and facts first.
        for (key, stored) in &stored {
            let remembered = earlier
                .get(key)
                .filter(|outcome| outcome.uid == stored.uid)
                .and_then(|outcome| outcome.last_good.clone());
            let last_good = remembered.or_else(|| stored.status.get("lastGood").cloned());
            let in_force =
                last_good.as_ref().and_then(|spec| self.load_last_good(key, stored, spec));
            let is_current = in_force.is_some() && last_good.as_ref() == Some(&stored.object.spec);
            let generation = if is_current { stored.generation } else { 0 };
            self.outcomes.insert(
                key.clone(),
                Outcome { uid: stored.uid.clone(), generation, error: None, last_good, in_force }
                    .into(),
            );
        }
        self.update();
    }

    pub(in super::super) fn is_due(&self) -> bool {
        self.revision != self.board.lock().revision
            || self.is_retry_due()
            || self.fetches.values().any(|fetch| fetch.thread.is_finished())
    }

    fn is_retry_due(&self) -> bool {
        self.retry.is_some_and(|(since, wait)| since.elapsed() >= wait)
    }

    /// Loads the policies that have changed, and those that are due for another try.
    pub(in super::super) fn update(&mut self) -> Change {
        let is_retry_due = self.is_retry_due();
        self.revision = self.board.lock().revision;
        let (stored, mut changed) = (self.stored(), Vec::new());
        let is_gone = |key: &Key, outcome: &mut Arc<Outcome>| {
            stored.get(key).is_none_or(|stored| stored.uid != outcome.uid)
        };
        changed.extend(
            self.outcomes
                .extract_if(.., is_gone)
                .filter(|(_, outcome)| outcome.in_force.is_some())
                .map(|(key, _)| key),
        );
        let has_lost_some = !changed.is_empty();
        self.fetches.retain(|key, fetch| {
            stored.get(key).is_some_and(|stored| {
                (&stored.uid, stored.generation) == (&fetch.uid, fetch.generation)
            })
        });
        for (key, stored) in &stored {
            let known = self.outcomes.get(key).cloned();
            let is_new = known.as_ref().is_none_or(|known| known.generation != stored.generation);
            // A team's policy fails alike each time, unless another has made room for it or brought its reason.
            let has_new_chance =
                has_lost_some || changed.iter().any(|(kind, _)| *kind == PolicyKind::Cluster);
            let may_load_now =
                if key.0 == PolicyKind::Cluster { is_retry_due } else { has_new_chance };
            let has_failed = known.as_ref().is_some_and(|known| known.error.is_some());
            let is_due = is_new || has_failed && may_load_now || self.fetches.contains_key(key);
            if !is_due {
                continue;
            }
            let (outcome, has_changed) = self.try_version(key, stored, known.as_deref());
            if let Some(error) = &outcome.error
                && known.is_none_or(|known| known.error != outcome.error)
            {
                tracing::warn!(policy = %printable(&key.1), error = %printable(error), "a policy is not loaded");
            }
            self.outcomes.insert(key.clone(), outcome.into());
            if has_changed {
                changed.push(key.clone());
            }
        }
        self.retry = match self.retry {
            _ if self.unloaded().next().is_none() => None,
            Some((_, wait)) if is_retry_due => Some((Instant::now(), LONGEST_RETRY.min(wait * 2))),
            retry => retry.or(Some((Instant::now(), FIRST_RETRY))),
        };
        if let Some(runtime) = &mut self.runtime {
            runtime.forget_unused();
        }
        self.board.lock().outcomes = self.outcomes.clone();
        let change_of = |(kind, _): &Key| {
            if *kind == PolicyKind::Team { Change::OnlyTeams } else { Change::Cluster }
        };
        changed.iter().map(change_of).max().unwrap_or(Change::Nothing)
    }

    /// Returns the names of the cluster's policies whose present version is not in force.
    pub(in super::super) fn unloaded(&self) -> impl Iterator<Item = &str> {
        let failed = self
            .outcomes
            .iter()
            .filter(|((kind, _), outcome)| *kind == PolicyKind::Cluster && outcome.error.is_some());
        failed.map(|((_, name), _)| name.as_str())
    }

    /// Returns the config with all the policies in force.
    pub(in super::super) fn config(&self) -> Result<Config, ConfigError> {
        self.config_with(|_| true)
    }

    fn config_with(&self, is_wanted: impl Fn(&Key) -> bool) -> Result<Config, ConfigError> {
        let mut config = self.base.clone();
        for (_, outcome) in self.outcomes.iter().filter(|(key, _)| is_wanted(key)) {
            if let Some(entry) = &outcome.in_force {
                config.add(entry.clone())?;
            }
        }
        Ok(config)
    }

    /// Returns the objects. A kind that may not be listed gets one that cannot be loaded.
    fn stored(&self) -> BTreeMap<Key, Arc<Stored>> {
        let notes = self.board.lock();
        let mut all = notes.stored.clone();
        for (kind, _) in
            notes.listings.iter().filter(|(_, listing)| **listing == Listing::Forbidden)
        {
            if *kind == PolicyKind::Cluster || self.base.settings.has_teams {
                let object = PolicyObject {
                    kind: PolicyKind::Cluster,
                    namespace: String::new(),
                    name: format!("the {}", kind.plural()),
                    spec: Value::Null,
                };
                all.insert(
                    (object.kind, object.name.clone()),
                    Stored { object, uid: String::new(), generation: 1, status: Value::Null }
                        .into(),
                );
            }
        }
        all
    }

    /// Tries a policy's present version. Also returns whether another plugin is in force for it now.
    fn try_version(
        &mut self,
        key: &Key,
        stored: &Stored,
        known: Option<&Outcome>,
    ) -> (Outcome, bool) {
        let last_good = known.and_then(|known| known.last_good.clone());
        let mut outcome = Outcome {
            uid: stored.uid.clone(),
            generation: stored.generation,
            error: None,
            last_good,
            in_force: None,
        };
        let was_fetching = self.fetches.contains_key(key);
        let Some(loaded) = self.load_present_version(key, stored).transpose() else {
            // The stand-in for an earlier version may cover fewer pools.
            let is_current = |known: &&Outcome| {
                was_fetching || known.has_good_version() || known.generation == stored.generation
            };
            return self.while_fetching(key, stored, known.filter(is_current), outcome);
        };
        let error = match loaded {
            Ok(entry) => {
                let mut spec = stored.object.spec.clone();
                if let Some(pinned) =
                    entry.loaded.as_ref().and_then(|loaded| loaded.pinned.as_deref())
                {
                    spec["use"] = pinned.into();
                } else if entry.source.file().is_some() {
                    spec["sha256"] = entry
                        .loaded
                        .as_ref()
                        .and_then(|loaded| loaded.plugin.digest.clone())
                        .into();
                }
                return (Outcome { last_good: Some(spec), in_force: Some(entry), ..outcome }, true);
            }
            Err(_) if stored.uid.is_empty() => {
                "the controller may not list them; grant it `list` and `watch`".into()
            }
            Err(error) => error.cause,
        };
        let earlier = known.and_then(|known| known.in_force.clone());
        let mut has_changed = false;
        outcome.in_force = if known.is_some_and(Outcome::has_good_version) {
            earlier
        } else if let Some(entry) =
            outcome.last_good.as_ref().and_then(|spec| self.load_last_good(key, stored, spec))
        {
            has_changed = true;
            Some(entry)
        } else if known.is_some_and(|known| {
            known.generation == stored.generation && known.error.as_ref() == Some(&error)
        }) {
            earlier
        } else {
            let stand_in = self.stand_in(key, &stored.object, outcome.last_good.as_ref(), &error);
            has_changed = stand_in.is_some() || earlier.is_some();
            stand_in
        };
        (Outcome { error: Some(error), ..outcome }, has_changed)
    }

    /// Returns what is in force until a version's plugin has been fetched: what was before, or else a stand-in.
    fn while_fetching(
        &mut self,
        key: &Key,
        stored: &Stored,
        known: Option<&Outcome>,
        outcome: Outcome,
    ) -> (Outcome, bool) {
        let generation = known.map_or(0, |known| known.generation);
        let outcome =
            Outcome { generation, error: known.and_then(|known| known.error.clone()), ..outcome };
        if let Some(entry) = known.and_then(|known| known.in_force.clone()) {
            return (Outcome { in_force: Some(entry), ..outcome }, false);
        }
        let in_force = self.stand_in(
            key,
            &stored.object,
            outcome.last_good.as_ref(),
            "it is still being loaded",
        );
        let has_changed = in_force.is_some();
        (Outcome { in_force, ..outcome }, has_changed)
    }

    /// Returns `None` while the version's plugin is being fetched.
    fn load_present_version(
        &mut self,
        key: &Key,
        stored: &Stored,
    ) -> Result<Option<PluginConfig>, ConfigError> {
        let fetch = self.fetches.remove(key);
        let (config, mut entry) = self.check(key, &stored.object)?;
        match fetch {
            _ if entry.source.is_in_memory() => {}
            Some(fetch) if fetch.thread.is_finished() => {
                entry.loaded = Some(
                    fetch.thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?,
                );
            }
            Some(fetch) => {
                self.fetches.insert(key.clone(), fetch);
                return Ok(None);
            }
            None => {
                let work = move || {
                    on_plugin_threads(|| config.load_entry(&entry, &mut None))
                        .map_err(ConfigError::nowhere)?
                };
                let thread =
                    std::thread::Builder::new().spawn(work).map_err(ConfigError::nowhere)?;
                self.fetches.insert(
                    key.clone(),
                    Fetch { uid: stored.uid.clone(), generation: stored.generation, thread },
                );
                return Ok(None);
            }
        }
        self.load_checked(config, entry, false).map(Some)
    }

    fn load_last_good(&mut self, key: &Key, stored: &Stored, spec: &Value) -> Option<PluginConfig> {
        self.load(key, &PolicyObject { spec: spec.clone(), ..stored.object.clone() }).ok()
    }

    /// Loads a version that has been good, or a stand-in.
    fn load(&mut self, key: &Key, object: &PolicyObject) -> Result<PluginConfig, ConfigError> {
        let (config, entry) = self.check(key, object)?;
        self.load_checked(config, entry, true)
    }

    /// Returns a policy's entry, and the config with those policies that it could clash with.
    fn check(
        &self,
        key: &Key,
        object: &PolicyObject,
    ) -> Result<(Config, PluginConfig), ConfigError> {
        let own_team = format!("{}/", object.namespace);
        // Beside a stand-in any reason may be named, and a slip would pass for good.
        let is_awaited = |other: &Key| {
            self.fetches.contains_key(other) && !self.outcomes[other].has_good_version()
        };
        let config = self.config_with(|other| {
            other != key
                && !is_awaited(other)
                && (other.0 == PolicyKind::Cluster || other.1.starts_with(&own_team))
        })?;
        let entry = config.check_policy(object, &Location::of_manifest(object)?, &self.folder)?;
        config.check_fact_urls(&entry)?;
        config.clone().add(entry.clone())?;
        Ok((config, entry))
    }

    /// One that `was_good` may name reasons whose plugins are gone by now.
    fn load_checked(
        &mut self,
        mut config: Config,
        mut entry: PluginConfig,
        was_good: bool,
    ) -> Result<PluginConfig, ConfigError> {
        entry.loaded = Some(config.load_entry(&entry, &mut self.runtime)?);
        entry.may_name_unknown_reasons = was_good;
        config.add(entry.clone())?;
        load_plugins(&config, Vec::new(), &mut self.runtime)?;
        entry.may_name_unknown_reasons = true;
        Ok(entry)
    }

    /// Returns what holds the nodes that a policy could bind. There is none where no version could hold any.
    fn stand_in(
        &mut self,
        key: &Key,
        object: &PolicyObject,
        last_good: Option<&Value>,
        error: &str,
    ) -> Option<PluginConfig> {
        // The last good version may have failed to load too, and what it held must not open.
        let versions = || last_good.into_iter().chain([&object.spec]);
        if object.kind == PolicyKind::Cluster && versions().all(|spec| spec["mode"] == "shadow") {
            return None;
        }
        let mut spec = stand_in::as_entry(if object.kind == PolicyKind::Team {
            "it cannot be loaded, and its status says why"
        } else {
            stand_in::MESSAGE
        });
        let mut specs = vec![spec.clone()];
        // A budget may name other pools than its policy does.
        if let Some(pools) = object.spec.get("nodePools")
            && versions().all(|spec| spec["nodePools"] == *pools && spec.get("budgets").is_none())
        {
            spec["nodePools"] = json!(pools);
            specs.insert(0, spec);
        }
        // The name may be what is wrong with the policy.
        for name in [object.name.clone(), format!("{} (the policy)", object.name)] {
            for spec in &specs {
                let object =
                    PolicyObject { name: name.clone(), spec: spec.clone(), ..object.clone() };
                if let Ok(mut entry) = self.load(key, &object) {
                    entry.loaded.as_mut()?.plugin.load_error = Some(error.into());
                    return Some(entry);
                }
            }
        }
        None
    }
}
