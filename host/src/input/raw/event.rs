//! Events, of the core API and of `events.k8s.io`.

use serde::Deserialize;

use super::metadata::Metadata;
use super::scalars::{Str, Timestamp, non_empty, time};
use crate::cluster::{Complaint, Event, Kind, Mention, Notice, Reason, Text};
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
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"), expecting = "a map")]
struct Reference<'a> {
    kind: Option<Str<'a>>,
    name: Option<Str<'a>>,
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
        let mut about = |kinds: &[Kind]| self.mention(kinds, last_seen, interner);
        let notice = self.disruption_reason().and_then(|reason| {
            Some(Notice {
                about: about(&[Kind::Node, Kind::NodeClaim])?,
                reason,
                first_seen: first_seen.or(last_seen),
            })
        });
        let message = non_empty(&self.message)
            .filter(|_| self.reason.as_deref() == Some("DisruptionBlocked"));
        let complaint = message.and_then(|message| {
            Some(Complaint {
                about: about(&[Kind::Node, Kind::NodeClaim, Kind::NodePool])?,
                message: message.into(),
            })
        });
        Event { time: last_seen, notice, complaint }
    }

    fn disruption_reason(&self) -> Option<Reason> {
        match self.reason.as_deref()? {
            "SpotInterrupted" => Some(Reason::Interrupted),
            // Its message is "Disrupting Node: Underutilized". Older releases add "/Delete".
            "DisruptionTerminating" => {
                let (_, said) = self.message.as_deref()?.split_once(": ")?;
                Reason::BUDGETED.into_iter().find(|reason| said.starts_with(reason.name()))
            }
            _ => None,
        }
    }

    fn mention(
        &self,
        kinds: &[Kind],
        last_seen: Option<Time>,
        interner: &mut Interner,
    ) -> Option<Mention> {
        let object = self.involved_object.as_ref()?;
        let kind =
            *kinds.iter().find(|kind| object.kind.as_deref() == Some(&format!("{kind:?}")))?;
        let (name, uid) =
            (interner.text(non_empty(&object.name)?), non_empty(&object.uid).map(Text::from));
        Some(Mention { kind, name, uid, last_seen })
    }
}
