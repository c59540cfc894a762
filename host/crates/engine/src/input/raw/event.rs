//! Events, of the core API and of `events.k8s.io`.

use serde::Deserialize;

use super::metadata::Metadata;
use super::scalars::{Str, Timestamp, non_empty, time};
use crate::cluster::{
    Event, Interruption, Kind, Mention, Notice, Reason, Report, ShiftChange, Text, Topic,
};
use crate::input::interner::Interner;
use crate::time::Time;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub(in crate::input) struct RawEvent<'a> {
    pub(super) metadata: Metadata<'a>,
    #[serde(alias = "regarding")]
    involved_object: Option<Reference<'a>>,
    reason: Option<Str<'a>>,
    #[serde(alias = "note")]
    message: Option<Str<'a>>,
    #[serde(alias = "deprecatedFirstTimestamp")]
    first_timestamp: Option<Timestamp>,
    #[serde(alias = "deprecatedLastTimestamp")]
    last_timestamp: Option<Timestamp>,
    event_time: Option<Timestamp>,
    series: Option<Series>,
    #[serde(alias = "deprecatedSource")]
    source: Option<EventSource<'a>>,
    #[serde(alias = "reportingController")]
    reporting_component: Option<Str<'a>>,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"), expecting = "a map")]
struct EventSource<'a> {
    component: Option<Str<'a>>,
    host: Option<Str<'a>>,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"), expecting = "a map")]
struct Reference<'a> {
    kind: Option<Str<'a>>,
    name: Option<Str<'a>>,
    namespace: Option<Str<'a>>,
    uid: Option<Str<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a map")]
struct Series {
    last_observed_time: Option<Timestamp>,
}

impl RawEvent<'_> {
    pub(super) fn convert(self, interner: &mut Interner) -> Event {
        let first_seen =
            time(self.first_timestamp.or(self.event_time).or(self.metadata.creation_timestamp));
        let observed = self.series.as_ref().and_then(|series| series.last_observed_time);
        let last_seen = time(observed.or(self.last_timestamp)).or(first_seen);
        let reason = self.reason.as_deref().unwrap_or_default();
        let message = self.message.as_deref().unwrap_or_default();
        let mut about = |kinds: &[Kind]| self.mention(kinds, last_seen, interner);
        let interruption = interruption(reason);
        let disrupted_for = match reason {
            "DisruptionTerminating" => reason_in(message),
            _ => interruption.map(|_| Reason::Interrupted),
        };
        let notice = disrupted_for.and_then(|reason| {
            let about = about(&[Kind::Node, Kind::NodeClaim])?;
            Some(Notice { about, reason, interruption, first_seen: first_seen.or(last_seen) })
        });
        let of_machine = topic(reason, message).and_then(|topic| {
            Some((about(&[Kind::Node, Kind::NodeClaim, Kind::NodePool])?, topic))
        });
        let report = of_machine.or_else(|| {
            pod_topic(reason, message).and_then(|topic| Some((about(&[Kind::Pod])?, topic)))
        });
        let component = self.source.as_ref().and_then(|source| non_empty(&source.component));
        let host = self.source.as_ref().and_then(|source| non_empty(&source.host));
        let report = report.map(|(about, topic)| {
            let node = match topic {
                Topic::Scheduled => message.rsplit_once(" to ").map(|(_, node)| node),
                Topic::PodStopped | Topic::PodEnded => host,
                _ => None,
            };
            Report {
                about,
                topic,
                reason: interner.text(reason),
                message: interner.text(message),
                first_seen,
                source: interner
                    .text(component.or(non_empty(&self.reporting_component)).unwrap_or_default()),
                node: node.map(|node| interner.text(node)),
            }
        });
        let shift_change = last_seen.and_then(|at| shift_change(reason, message, at));
        Event { time: last_seen, notice, report, shift_change }
    }

    /// The object that the Event is about, if that is of one of these kinds.
    fn mention(
        &self,
        kinds: &[Kind],
        last_seen: Option<Time>,
        interner: &mut Interner,
    ) -> Option<Mention> {
        let object = self.involved_object.as_ref()?;
        let kind =
            *kinds.iter().find(|kind| object.kind.as_deref() == Some(&format!("{kind:?}")))?;
        let name = match (kind, non_empty(&object.name)?) {
            (Kind::Pod, name) => {
                let namespace = non_empty(&object.namespace)
                    .map_or_else(|| self.metadata.namespace(interner), Text::from);
                format!("{namespace}/{name}").into()
            }
            (_, name) => interner.text(name),
        };
        let uid = non_empty(&object.uid).map(Text::from);
        Some(Mention { kind, name, uid, last_seen })
    }
}

/// AWS's provider deletes a node for each of these. A rebalance recommendation is not among them.
fn interruption(reason: &str) -> Option<Interruption> {
    Some(match reason {
        "SpotInterrupted" => Interruption::Spot,
        "CapacityReservationInstanceInterrupted" => Interruption::Reservation,
        "InstanceUnhealthy" => Interruption::Health,
        "InstanceStopping" | "InstanceTerminating" => Interruption::StateChange,
        "TerminatingOnInterruption" => Interruption::Unspecified,
        _ => return None,
    })
}

/// Reads "Zonal shift detected: offerings in zone eu-west-1a (euw1-az1) are unavailable".
fn shift_change(reason: &str, message: &str, at: Time) -> Option<ShiftChange> {
    let is_active = match reason {
        "ZonalShiftActive" => true,
        "ZonalShiftCleared" => false,
        _ => return None,
    };
    let zone = message.split_once(" in zone ")?.1.split_whitespace().next()?;
    Some(ShiftChange { zone: zone.into(), is_active, at })
}

/// Reads "Disrupting Node: Underutilized". Older releases add "/Delete".
fn reason_in(message: &str) -> Option<Reason> {
    let said = message.split_once(": ")?.1.to_lowercase();
    let mut known = Reason::BUDGETED.into_iter().chain([Reason::Unhealthy]);
    known.find(|reason| said.starts_with(&reason.name().to_lowercase()))
}

/// Returns `None` for an Event that says nothing of where a pod runs, or of how it ends.
fn pod_topic(reason: &str, message: &str) -> Option<Topic> {
    Some(match reason {
        "Scheduled" => Topic::Scheduled,
        "FailedScheduling" => Topic::Unschedulable,
        "Nominated" => Topic::Nominated,
        "Evicted"
        | "Disrupted"
        | "Preempted"
        | "Preempting"
        | "TaintManagerEviction"
        | "ScaleDown"
        | "EvictedByVPA" => Topic::PodEnded,
        "Killing" if !message.contains("will be restarted") => Topic::PodStopped,
        _ => return None,
    })
}

/// Returns `None` for an Event that says nothing of how a node starts, stays or ends.
fn topic(reason: &str, message: &str) -> Option<Topic> {
    let topic = match reason {
        "DisruptionBlocked" => Topic::Blocked,
        "Unconsolidatable" | "ConsolidationRejected" => Topic::Unconsolidatable,
        "NodeRepairBlocked" => Topic::RepairBlocked,
        "ConsolidationCandidate" | "ConsolidationApproved" => Topic::Proposed,
        "DisruptionLaunching" | "DisruptionWaitingReadiness" => Topic::Replacement,
        "AwaitingVolumeDetachment" => Topic::Volumes,
        "FailedDraining" => Topic::Routine,
        "SpotRebalanceRecommendation" | "RebalanceRecommendation" => Topic::Rebalance,
        "NodeNotSchedulable" | "NodeNotReady" | "Rebooted" | "Shutdown" | "DeletingNode"
        | "RemovingNode" | "ScaleDown" | "Cordon" | "CordonAndDrain" => Topic::OfOthers,
        "DisruptionTerminating"
        | "TerminationGracePeriodExpiring"
        | "InsufficientCapacityError"
        | "NodeClassNotReady"
        | "FailedConsistencyCheck"
        | "UnregisteredTaintMissing" => Topic::Lifecycle,
        _ => interruption(reason).map(|_| Topic::Lifecycle)?,
    };
    // Karpenter gives these the same reasons as real blockers, so only the message tells them apart.
    let routine = [
        "deleting or marked for deletion",
        "is marked for deletion",
        "consolidation disabled",
        "policy whenempty",
        "already being disrupted",
        "does not have an associated node",
    ];
    let message = message.to_lowercase();
    Some(if routine.iter().any(|words| message.contains(words)) { Topic::Routine } else { topic })
}
