//! The JSON of `mortise timeline`.

use schemars::JsonSchema;
use serde::{Serialize, Serializer};

use super::kubelets::GroupEntry;
use super::plan::{PodEntry, WaitEntry};
use super::sources::KarpenterEntry;
use super::values::{FormatVersion, Timestamp};
use crate::kubelet::ShutdownState;
use crate::plan::{EndCause, Timeline};
use crate::report::timeline::pods_in_order;
use crate::rules::Shutdown;

impl Serialize for Timeline {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let drain = self.drain.as_ref();
        let document = TimelineDocument {
            version: FormatVersion,
            node: &self.node,
            at: Timestamp(self.at),
            karpenter: KarpenterEntry::new(&self.karpenter),
            cause: self.cause,
            waits_for: self.waits_for.as_ref().map(WaitEntry::new),
            start: Timestamp(drain.map_or(self.at, |drain| drain.start)),
            deadline: drain.and_then(|drain| drain.deadline).map(Timestamp),
            end: self.end().map(Timestamp),
            drain: drain.into_iter().flat_map(pods_in_order).map(PodEntry::new).collect(),
            shutdown: ShutdownEntry::new(&self.shutdown),
        };
        document.serialize(serializer)
    }
}

/// What happens to each pod if a node is ended, and when.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(in crate::report) struct TimelineDocument<'a> {
    version: FormatVersion,
    /// The node's name.
    node: &'a str,
    /// The time of the answer.
    at: Timestamp,
    karpenter: KarpenterEntry,
    /// What ends the node: `drain`, `spot` or `power-off`.
    #[schemars(with = "String")]
    cause: EndCause,
    /// Null unless the node is leaving.
    waits_for: Option<WaitEntry>,
    /// When the drain starts.
    start: Timestamp,
    /// The drain's deadline. Null with none.
    deadline: Option<Timestamp>,
    /// When the machine powers off. Null with no bound.
    end: Option<Timestamp>,
    /// The pods of Karpenter's drain, in order.
    drain: Vec<PodEntry<'a>>,
    shutdown: ShutdownEntry<'a>,
}

/// What the kubelet does when the machine powers off.
#[derive(Serialize, JsonSchema)]
struct ShutdownEntry<'a> {
    /// Why the state is not `on`, for people.
    causes: &'a [String],
    /// The priority groups, in the order in which they are stopped.
    groups: Vec<GroupEntry>,
    /// The pods that the kubelet stops, in order. Empty unless the state is `on`.
    pods: Vec<StoppedPodEntry<'a>>,
    /// Every pod that is still running at the power-off, as namespace/name.
    running: &'a [String],
    /// How long the shutdown takes. Null where the settings are invalid or unknown.
    seconds: Option<i64>,
    /// Whether graceful shutdown is `on` or `off`, or the settings are `invalid` or `unknown`.
    #[schemars(with = "String")]
    state: ShutdownState,
    /// What may not be as it was meant, for people.
    warnings: &'a [String],
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct StoppedPodEntry<'a> {
    /// The seconds from the power-off until the pod is told to stop.
    after: i64,
    /// The seconds that it asks for.
    asked: i64,
    /// Whether it gets less than that.
    cut_short: bool,
    /// The seconds that it gets.
    grace: i64,
    /// The pod, as namespace/name.
    pod: &'a str,
}

impl<'a> ShutdownEntry<'a> {
    fn new(shutdown: &'a Shutdown) -> Self {
        let pods = shutdown.pods.iter().map(|pod| StoppedPodEntry {
            after: pod.after,
            asked: pod.asked,
            cut_short: pod.is_cut_short(),
            grace: pod.grace,
            pod: &pod.pod,
        });
        Self {
            causes: &shutdown.settings.causes,
            groups: shutdown.settings.groups.iter().map(GroupEntry::new).collect(),
            pods: pods.collect(),
            running: &shutdown.running,
            seconds: shutdown.seconds,
            state: shutdown.settings.state,
            warnings: &shutdown.settings.warnings,
        }
    }
}
