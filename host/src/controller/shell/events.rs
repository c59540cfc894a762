//! Creates Events on Nodes and NodePools, in the background and without floods.
//!
//! An Event that would repeat its object's last one is left out. When many wait, a Node's Event is
//! dropped, unless that would leave an earlier Event as the last word on the Node.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use mortise_engine::cluster::{Cluster, Kind, PoolEvent, PoolEventKind, Text};
use mortise_engine::text::clipped;
use mortise_engine::time::format_time;
use mortise_reconciler::steps::gated_reasons_in_words;
use mortise_reconciler::write::{Action, Target, Write};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::api::Api;
use super::metrics::Metrics;

/// Once this many Events wait, those that are not important are dropped and counted.
const MOST_WAITING: usize = 200;
/// Once this many wait, important Events are dropped too.
const MOST_IMPORTANT: usize = 5000;
/// The wait between two Events.
const PAUSE: Duration = Duration::from_millis(200);
/// One warning on one object is given once in this time.
const QUIET_FOR: Duration = Duration::from_secs(300);
/// The API server keeps an Event this long by default.
const KEPT_FOR: Duration = Duration::from_secs(3600);

/// An object, and its UID.
type Subject = (Target, Option<Text>);

struct Event<'a> {
    subject: &'a Subject,
    /// The Event's type, which is `Normal` or `Warning`.
    kind: &'static str,
    reason: &'a str,
    message: &'a str,
    /// Whether the subject's last Event would be false without this one.
    corrects_last: bool,
}

pub(super) struct Events {
    queue: mpsc::Sender<Value>,
    /// The last words on each object, about our actions or under a warning's reason.
    last: HashMap<(Target, Option<&'static str>), (Instant, String)>,
    /// Each pool with its UID, and the gated reasons that were last told of.
    pools: HashMap<Text, (Option<Text>, String)>,
    metrics: Arc<Metrics>,
    clock: crate::live::ServerClock,
}

impl Events {
    pub(super) fn start(api: &Api, metrics: &Arc<Metrics>) -> Self {
        let (queue, mut waiting) = mpsc::channel(MOST_IMPORTANT);
        let (clock, api, counting) = (api.clock.clone(), api.clone(), metrics.clone());
        tokio::spawn(async move {
            while let Some(event) = waiting.recv().await {
                // Events about objects that have no namespace belong in `default`.
                if let Err(error) = api.save("/api/v1/namespaces/default/events", &event).await {
                    counting.count_dropped_event();
                    tracing::debug!(%error, "cannot create an Event");
                }
                tokio::time::sleep(PAUSE).await;
            }
        });
        Self {
            queue,
            last: HashMap::default(),
            pools: HashMap::default(),
            metrics: metrics.clone(),
            clock,
        }
    }

    pub(super) fn tell_of(&mut self, write: &Write) {
        let (kind, reason) = match write.action {
            Action::Hold => ("Normal", "MortiseHeld"),
            Action::Lift => ("Normal", "MortiseReleased"),
            Action::Mark => ("Normal", "MortiseMarked"),
            Action::Unmark => ("Normal", "MortiseUnmarked"),
            Action::GiveTurn => ("Normal", "MortiseOffered"),
            Action::PassOver => ("Warning", "MortisePassedOver"),
            Action::Prepare => ("Normal", "MortisePreparing"),
            Action::Abandon => ("Warning", "MortiseNotPrepared"),
            Action::Restore => ("Normal", "MortiseRestored"),
            Action::Ask => ("Normal", "MortiseAsked"),
            Action::Detach => ("Normal", "MortiseDetached"),
            Action::Retire => ("Normal", "MortiseRetired"),
            _ => return,
        };
        let message = &if write.target.kind == Kind::Pod {
            format!("{}: {}", write.target, write.why)
        } else {
            write.why.clone()
        };
        let Some(subject) = &write.subject else { return };
        let (key, words) = ((subject.0.clone(), None), format!("{reason} {message}"));
        let last = self.last.get(&key).filter(|(time, _)| time.elapsed() < KEPT_FOR);
        if last.is_some_and(|(_, last)| *last == words) {
            return;
        }
        if self.add(Event { subject, kind, reason, message, corrects_last: last.is_some() }) {
            self.remember(key, words);
        }
    }

    pub(super) fn warn(&mut self, write: &Write, reason: &'static str, message: &str) {
        let key = (write.target.clone(), Some(reason));
        let is_quiet = self.last.get(&key).is_some_and(|(time, _)| time.elapsed() < QUIET_FOR);
        if !is_quiet && let Some(subject) = &write.subject {
            self.add(Event { subject, kind: "Warning", reason, message, corrects_last: false });
            self.remember(key, String::new());
        }
    }

    pub(super) fn tell_of_pool(&mut self, event: &PoolEvent, uid: Option<Text>) {
        let subject = (Target { kind: Kind::NodePool, name: event.pool.clone() }, uid);
        let kind = match event.kind {
            // The Node has an Event for each write of that step.
            PoolEventKind::Preparing => return,
            PoolEventKind::RolloutHalted | PoolEventKind::NotPrepared => "Warning",
            _ => "Normal",
        };
        let reason = &format!("Mortise{:?}", event.kind);
        self.add(Event {
            subject: &subject,
            kind,
            reason,
            message: &event.message,
            corrects_last: true,
        });
    }

    /// Tells of each pool whose gated reasons have changed.
    pub(super) fn tell_of_gate(&mut self, cluster: &Cluster) {
        let before = std::mem::take(&mut self.pools);
        for pool in cluster.pools() {
            let gated = cluster.gate().map(|gate| gate.gated_in(pool.name())).unwrap_or_default();
            let reasons = gated_reasons_in_words(&gated);
            if before.get(&pool.name).map_or("", |(_, told)| told) != reasons {
                let message = &if reasons.is_empty() {
                    "Karpenter no longer needs a permit from mortise in this pool.".into()
                } else {
                    format!(
                        "Karpenter needs a permit from mortise to disrupt a node for {reasons}."
                    )
                };
                let subject = &(Target::of_pool(pool), pool.uid.clone());
                self.add(Event {
                    subject,
                    kind: "Normal",
                    reason: "MortiseGated",
                    message,
                    corrects_last: true,
                });
            }
            self.pools.insert(pool.name.clone(), (pool.uid.clone(), reasons));
        }
    }

    pub(super) fn tell_of_breach(&mut self, pool: &Text, words: &str) {
        let uid = self.pools.get(pool).and_then(|(uid, _)| uid.clone());
        let subject = (Target { kind: Kind::NodePool, name: pool.clone() }, uid);
        self.add(Event {
            subject: &subject,
            kind: "Warning",
            reason: "MortiseBreach",
            message: words,
            corrects_last: false,
        });
    }

    fn remember(&mut self, key: (Target, Option<&'static str>), words: String) {
        if self.last.len().is_multiple_of(256) {
            self.last.retain(|_, (time, _)| time.elapsed() < KEPT_FOR);
        }
        self.last.insert(key, (Instant::now(), words));
    }

    /// Queues an Event, and returns whether there was room for it.
    fn add(&self, event: Event) -> bool {
        let Event { subject: (subject, uid), kind, reason, message, corrects_last } = event;
        let version = if subject.kind == Kind::Node { "v1" } else { "karpenter.sh/v1" };
        // `kubectl describe` looks for the UID too.
        let about = json!({"apiVersion": version, "kind": subject.kind.name(), "name": subject.name, "uid": uid});
        let event = self::event(&about, kind, reason, message, self.clock.now());
        let is_important = corrects_last || subject.kind == Kind::NodePool;
        let has_room = is_important || MOST_IMPORTANT - self.queue.capacity() < MOST_WAITING;
        let is_queued = has_room && self.queue.try_send(event).is_ok();
        if !is_queued {
            self.metrics.count_dropped_event();
        }
        is_queued
    }
}

/// Returns an Event about an object. `kind` is `Normal` or `Warning`.
pub(super) fn event(
    about: &Value,
    kind: &str,
    reason: &str,
    message: &str,
    now: mortise_engine::time::Time,
) -> Value {
    // kubectl sorts by the second, and then by the name.
    let name = format!("mortise-{:x}-", now.timestamp_micros());
    json!({
        "apiVersion": "v1", "kind": "Event", "metadata": {"generateName": name}, "involvedObject": about,
        "type": kind, "reason": reason, "message": clipped(message, 700), "source": {"component": "mortise"},
        "count": 1, "firstTimestamp": format_time(now), "lastTimestamp": format_time(now),
    })
}
