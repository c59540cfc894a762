//! A copy of the cluster's objects, which knows when it is not current.
//!
//! After any failure a kind is listed again, since only a list shows that a copy has caught up.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use index_vec::IndexVec;
use mortise_engine::cluster::pauses::PAUSED;
use mortise_engine::cluster::{Field, Gate, Kind, Objects, Pods, Text};
use mortise_engine::input::Watched;

use super::messages::{Observation, Output, Report, WatchId};
use super::pacing::Urgency;
use super::source::{Source, SourceIndex};
use crate::failure::{ApiError, Backoff, HEALTHY_AFTER};
use crate::write::Target;

const RETRY_OPTIONAL_AFTER: Duration = Duration::from_secs(600);
/// With its watches failing for this long, a leader lets another replica try.
const LONGEST_BROKEN: Duration = Duration::from_secs(120);

type Key = (Option<Text>, Text);

pub(super) struct Store {
    fields: Vec<Field>,
    caches: IndexVec<SourceIndex, Cache>,
    pods: Pods,
    /// The node of each pod, and the serial of the last watch that showed the pod.
    pod_nodes: HashMap<Key, (Option<Text>, u32)>,
    /// Beyond this many pod groups, those with no pod are dropped.
    most_pod_groups: usize,
    pub(super) changes: Changes,
}

#[derive(Default)]
pub(super) struct Changes {
    /// How soon the changes call for a plan, or `None` if no plan could differ from the last.
    pub(super) urgency: Option<Urgency>,
}

impl Changes {
    fn note(&mut self, urgency: Urgency) {
        self.urgency = self.urgency.max(Some(urgency));
    }

    fn note_pod(&mut self, has_changed: bool) {
        if has_changed {
            self.note(Urgency::Normal);
        }
    }
}

/// The objects of one source. Pods are in [`Store::pods`], and here too if mortise may write to them.
struct Cache {
    source: Source,
    objects: BTreeMap<Key, Entry>,
    /// The serial of the source's latest watch.
    serial: u32,
    health: Health,
    was_ever_listed: bool,
    /// Whether the cluster lacks the kind's CRD, and so has no such objects.
    is_not_served: bool,
    /// The first and the last failure since its last healthy watch.
    failures: Option<(Instant, Instant)>,
    backoff: Backoff,
}

#[derive(Clone, Copy, PartialEq)]
enum Health {
    /// The config has no use for the source, and the chart then grants no right to it.
    Unwanted,
    /// The source is listed at this time, or at once if that is `None`.
    Waiting(Option<Instant>),
    Listing,
    CurrentSince(Instant),
}

struct Entry {
    object: Watched,
    /// The version since which nothing that a plan reads has changed in the object.
    unchanged_since: u64,
    /// The serial of the last watch that showed it.
    seen_in: u32,
    /// The serial of the watch during which a reply to a write of ours was put here.
    written_in: Option<u32>,
}

impl Store {
    pub(super) fn new(fields: Vec<Field>) -> Self {
        let cache = |source: Source| Cache {
            source,
            objects: BTreeMap::new(),
            serial: 0,
            health: if source.resource.kind.is_for_successors() {
                Health::Unwanted
            } else {
                Health::Waiting(None)
            },
            was_ever_listed: false,
            is_not_served: false,
            failures: None,
            backoff: Backoff::default(),
        };
        Self {
            fields,
            caches: Source::all().map(cache).collect(),
            pods: Pods::default(),
            pod_nodes: HashMap::default(),
            most_pod_groups: 0,
            changes: Changes::default(),
        }
    }

    pub(super) fn keep_fields(&mut self, fields: Vec<Field>) {
        let before = std::mem::replace(&mut self.fields, fields);
        if before != self.fields {
            self.list_again(|kind| kind != Kind::Event && !kind.is_optional());
        }
    }

    /// Watches the Deployments and Services from now on.
    pub(super) fn want_all(&mut self) {
        for cache in self.caches.iter_mut().filter(|cache| cache.health == Health::Unwanted) {
            cache.health = Health::Waiting(None);
        }
    }

    pub(super) fn list_again(&mut self, is_wanted: impl Fn(Kind) -> bool) {
        let caches = self.caches.iter_mut().filter(|cache| is_wanted(cache.source.resource.kind));
        for cache in caches.filter(|cache| cache.health != Health::Unwanted) {
            if cache.is_current() {
                cache.failures = None;
            }
            cache.health = Health::Waiting(None);
        }
    }

    pub(super) fn is_current(&self) -> bool {
        self.caches.iter().all(Cache::is_usable)
    }

    pub(super) fn has_current(&self, kind: Kind) -> bool {
        self.cache(kind).is_some_and(|cache| cache.is_current() || cache.is_not_served)
    }

    /// Whether a list that plans need has been failing for [`LONGEST_BROKEN`]. A list that merely
    /// takes long is no failure.
    pub(super) fn is_broken(&self) -> bool {
        let mut failures = self
            .caches
            .iter()
            .filter(|cache| !cache.is_usable())
            .filter_map(|cache| cache.failures);
        failures.any(|(first, last)| last - first > LONGEST_BROKEN)
    }

    pub(super) fn start_watches(&mut self, now: Instant, out: &mut VecDeque<Output>) {
        for (source, cache) in self.caches.iter_mut_enumerated() {
            if matches!(cache.health, Health::Waiting(until) if until <= Some(now)) {
                (cache.health, cache.serial) = (Health::Listing, cache.serial.wrapping_add(1));
                let id = WatchId { source, serial: cache.serial };
                out.push_back(Output::Watch(id, cache.source, self.fields.clone()));
            }
        }
    }

    pub(super) fn wake_at(&self) -> Option<Instant> {
        let waiting =
            |cache: &Cache| if let Health::Waiting(until) = cache.health { until } else { None };
        self.caches.iter().filter_map(waiting).min()
    }

    /// Applies news from a watch. Returns the object that it is about, if we may write to it.
    pub(super) fn observe(
        &mut self,
        now: Instant,
        id: WatchId,
        observation: Observation,
        out: &mut VecDeque<Output>,
    ) -> Option<Target> {
        let cache = self.caches.get_mut(id.source).filter(|cache| {
            cache.serial == id.serial && !matches!(cache.health, Health::Waiting(_))
        })?;
        let kind = cache.source.resource.kind;
        let written = |cache: &Cache, object: &Watched| match object.key() {
            (_, name) if kind.is_written() => Some(Target { kind, name }),
            key if kind == Kind::Pod && cache.objects.contains_key(&key) => Some(Target {
                kind,
                name: format!("{}/{}", key.0.unwrap_or_default(), key.1).into(),
            }),
            _ => None,
        };
        match observation {
            Observation::Listed(object) | Observation::Applied(object) => {
                let target = written(cache, &object);
                self.put(id.source, object);
                target
            }
            Observation::Deleted(object) => {
                let target = written(cache, &object);
                self.remove(id.source, &object.key());
                target
            }
            Observation::ListEnded => {
                (cache.health, cache.was_ever_listed) = (Health::CurrentSince(now), true);
                cache.is_not_served = false;
                self.remove_unseen(id.source);
                None
            }
            Observation::Failed(error) => {
                let delay = cache.fail(now, &error);
                if !cache.is_not_served {
                    out.push_back(Report::WatchFailed(cache.source, error, delay).into());
                }
                None
            }
        }
    }

    fn put(&mut self, source: SourceIndex, object: Watched) {
        let cache = &self.caches[source];
        if cache.source.resource.kind != Kind::Pod {
            return self.put_entry(source, object);
        }
        let (key, serial) = (object.key(), cache.serial);
        if !object.is_opted_in() && !cache.objects.contains_key(&key) {
            return self.put_pod(key, object, serial);
        }
        self.put_entry(source, object);
        // The entry may be newer than what the watch has shown.
        let latest = self.caches[source].objects[&key].object.clone();
        self.put_pod(key, latest, serial);
    }

    fn put_pod(&mut self, key: Key, object: Watched, serial: u32) {
        let Some(pod) = object.into_pod() else { return };
        let before = self.pod_nodes.insert(key, (pod.node_name.clone(), serial));
        if let Some((node, _)) = before.filter(|(node, _)| *node != pod.node_name) {
            self.changes.note_pod(self.pods.remove(&node, &pod.namespace, &pod.name));
        }
        self.changes.note_pod(self.pods.put(pod));
    }

    fn put_entry(&mut self, source: SourceIndex, object: Watched) {
        let cache = &mut self.caches[source];
        let key = object.key();
        let known = cache.objects.get_mut(&key);
        let selector = |object: &Watched| object.pdb().map(|pdb| pdb.selector.clone());
        if selector(&object) != known.as_ref().and_then(|known| selector(&known.object)) {
            self.pods.forget_pdbs();
        }
        let Some(known) = known else {
            self.changes.note(Urgency::Normal);
            let entry = Entry {
                unchanged_since: object.version(),
                object,
                seen_in: cache.serial,
                written_in: None,
            };
            cache.objects.insert(key, entry);
            return;
        };
        known.seen_in = cache.serial;
        // The watch may be behind our own write. Otherwise it is right, even after a restore of etcd.
        if known.written_in != Some(cache.serial) || object.version() >= known.object.version() {
            known.replace(object, &mut self.changes);
        }
    }

    fn remove(&mut self, source: SourceIndex, key: &Key) {
        let cache = &mut self.caches[source];
        let kind = cache.source.resource.kind;
        if kind == Kind::PodDisruptionBudget {
            self.pods.forget_pdbs();
        }
        cache.objects.remove(key);
        if kind != Kind::Pod {
            self.changes.note(Urgency::Normal);
        } else if let Some((node, _)) = self.pod_nodes.remove(key) {
            let namespace = key.0.as_deref().unwrap_or_default();
            self.changes.note_pod(self.pods.remove(&node, namespace, &key.1));
        }
    }

    fn remove_unseen(&mut self, source: SourceIndex) {
        let cache = &self.caches[source];
        let mut unseen = Vec::new();
        for (key, entry) in &cache.objects {
            if entry.seen_in != cache.serial {
                unseen.push(key.clone());
            }
        }
        if cache.source.resource.kind == Kind::Pod {
            for (key, (_, seen_in)) in &self.pod_nodes {
                if *seen_in != cache.serial {
                    unseen.push(key.clone());
                }
            }
        }
        for key in unseen {
            self.remove(source, &key);
        }
    }

    /// Counts a write of ours before the watch shows it.
    pub(super) fn put_reply(&mut self, kind: Kind, object: Watched) {
        let Some(cache) = self.caches.iter_mut().find(|cache| cache.source.resource.kind == kind)
        else {
            return;
        };
        // If the object is missing, the watch has seen it go since.
        if let Some(known) = cache
            .objects
            .get_mut(&object.key())
            .filter(|known| known.object.version() < object.version())
        {
            known.written_in = Some(cache.serial);
            let seen_in = known.seen_in;
            known.replace(object.clone(), &mut self.changes);
            if kind == Kind::Pod {
                self.put_pod(object.key(), object, seen_in);
            }
        }
    }

    fn cache(&self, kind: Kind) -> Option<&Cache> {
        self.caches.iter().find(|cache| cache.source.resource.kind == kind)
    }

    fn entry(&self, target: &Target) -> Option<&Entry> {
        let key = match target.name.split_once('/') {
            Some((namespace, name)) => (Some(namespace.into()), name.into()),
            None => (None, target.name.clone()),
        };
        self.cache(target.kind)?.objects.get(&key)
    }

    pub(super) fn get(&self, target: &Target) -> Option<&Watched> {
        Some(&self.entry(target)?.object)
    }

    pub(super) fn gate(&self) -> Option<&Gate> {
        self.get(&Target::of_gate())?.gate()
    }

    /// Returns the object's latest version, if only heartbeats and the like have come since `read`.
    pub(super) fn version_after(&self, target: &Target, read: Option<u64>) -> Option<u64> {
        let entry = self.entry(target).filter(|entry| Some(entry.unchanged_since) <= read)?;
        Some(entry.object.version())
    }

    /// Forgets the changes, since a plan is about to see them or none will be made.
    pub(super) fn forget_changes(&mut self) {
        self.changes = Changes::default();
        if self.pods.pod_group_count() > self.most_pod_groups {
            self.pods.compact();
            self.most_pod_groups = self.pods.pod_group_count() * 3 / 2 + 100;
        }
    }

    /// Returns the objects for a plan. They are shared with the store, so this is quick.
    pub(super) fn snapshot(&self) -> Objects {
        let caches = self.caches.iter().filter(|cache| cache.source.resource.kind != Kind::Pod);
        let entries = caches.flat_map(|cache| cache.objects.values());
        let objects = Watched::gather(entries.map(|entry| &entry.object));
        Objects { pods: self.pods.clone(), fields: self.fields.clone(), ..objects }
    }
}

impl Cache {
    fn is_current(&self) -> bool {
        matches!(self.health, Health::CurrentSince(_))
    }

    /// Whether a plan may use these objects.
    ///
    /// The server keeps no cache of Events, so a quiet watch of them expires every few minutes.
    /// They and the optional kinds only refine a plan, so their last list is good enough meanwhile.
    fn is_usable(&self) -> bool {
        let kind = self.source.resource.kind;
        self.is_current()
            || self.is_not_served
            || self.health == Health::Unwanted
            || self.was_ever_listed && (kind == Kind::Event || kind.is_optional())
    }

    /// Notes that the watch has failed, and returns the wait before the next list.
    fn fail(&mut self, now: Instant, error: &ApiError) -> Duration {
        if matches!(self.health, Health::CurrentSince(since) if now - since > HEALTHY_AFTER) {
            (self.backoff, self.failures) = (Backoff::default(), None);
        }
        let kind = self.source.resource.kind;
        self.is_not_served = error.code == Some(404) && kind.may_be_unserved();
        if self.is_not_served {
            self.objects.clear();
        }
        let is_done_without = kind.is_optional() && (error.code == Some(403) || self.is_not_served);
        let delay = if is_done_without { RETRY_OPTIONAL_AFTER } else { self.backoff.after(error) };
        self.was_ever_listed |= is_done_without;
        self.failures = if is_done_without {
            None
        } else {
            Some((self.failures.map_or(now, |(first, _)| first), now))
        };
        self.health = Health::Waiting(Some(now + delay));
        delay
    }
}

impl Entry {
    fn replace(&mut self, object: Watched, changes: &mut Changes) {
        let differs = !self.object.means_the_same(&object);
        if differs {
            let changes_pauses = self.object.annotation(PAUSED) != object.annotation(PAUSED)
                || self.object.gate().map(|gate| &gate.pauses)
                    != object.gate().map(|gate| &gate.pauses);
            changes.note(if changes_pauses { Urgency::Urgent } else { Urgency::Normal });
        }
        // After a restore of etcd, versions go back.
        self.unchanged_since =
            if differs { object.version() } else { self.unchanged_since.min(object.version()) };
        self.object = object;
    }
}
