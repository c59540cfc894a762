//! `mortise dump`: of each object only what `raw` reads, with the facts and a note on what is there.

use std::fmt;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::facts::FrozenFact;
use super::fields::cut_down;
use super::header::{Meaning, TypeName};
use super::merge::Body;
use super::raw::{DERIVED, karpenters_settings};
use super::{Input, InputError};
use crate::cluster::{Cluster, Field, Kind, ObjectQuery, Pointer};
use crate::karpenter::{Karpenter, Source, Stated, Version};
use crate::text::to_json_line;
use crate::time::Time;

pub(super) const API_VERSION: &str = "mortise/v1";

/// A pointer that ends in `/-` keeps that the field is there, and nothing of it.
macro_rules! pointers {
    ($($pointers:literal)*) => {{
        static PARSED: LazyLock<Vec<Pointer>> = LazyLock::new(|| {
            [$($pointers),*].iter().flat_map(|each| each.split(' ')).filter_map(Pointer::parse).collect()
        });
        &PARSED[..]
    }};
}

fn kept_of(kind: Kind) -> &'static [Pointer] {
    match kind {
        Kind::NodePool => pointers!("/metadata /spec /status/conditions"),
        Kind::Node | Kind::NodeClaim => pointers!(
            "/metadata/uid /metadata/labels /metadata/annotations /metadata/creationTimestamp /metadata/deletionTimestamp"
            "/spec/providerID /spec/taints /spec/startupTaints /spec/unschedulable /spec/nodeClassRef /spec/expireAfter"
            "/spec/terminationGracePeriod /status/allocatable /status/capacity /status/nodeInfo/kubeletVersion"
            "/status/providerID /status/nodeName /status/lastPodEventTime /status/conditions/*/type /status/conditions/*/status"
            "/status/conditions/*/reason /status/conditions/*/message /status/conditions/*/lastTransitionTime"
        ),
        Kind::Pod => pointers!(
            "/metadata/labels /metadata/annotations /metadata/creationTimestamp /metadata/deletionTimestamp"
            "/metadata/deletionGracePeriodSeconds /metadata/ownerReferences/*/apiVersion /metadata/ownerReferences/*/kind"
            "/metadata/ownerReferences/*/name /metadata/ownerReferences/*/controller"
            "/spec/nodeName /spec/priority /spec/priorityClassName /spec/terminationGracePeriodSeconds /spec/resources"
            "/spec/overhead /spec/tolerations /spec/nodeSelector /spec/affinity /spec/hostNetwork /spec/topologySpreadConstraints"
            "/spec/containers/*/name /spec/containers/*/resources /spec/containers/*/ports /spec/initContainers/*/name"
            "/spec/initContainers/*/resources /spec/initContainers/*/ports /spec/initContainers/*/restartPolicy"
            "/spec/volumes/*/persistentVolumeClaim/claimName /spec/volumes/*/ephemeral/- /spec/resourceClaims/*/- /spec/schedulingGates"
            "/status/phase /status/startTime /status/conditions/*/type /status/conditions/*/status /status/conditions/*/lastTransitionTime"
            "/status/containerStatuses/*/name /status/containerStatuses/*/resources/requests"
            "/status/initContainerStatuses/*/name /status/initContainerStatuses/*/resources/requests"
        ),
        Kind::PodDisruptionBudget => pointers!(
            "/spec /status/disruptionsAllowed /status/expectedPods /status/currentHealthy /status/desiredHealthy"
        ),
        Kind::Event => pointers!(
            "/metadata/creationTimestamp /firstTimestamp /lastTimestamp /deprecatedFirstTimestamp /deprecatedLastTimestamp"
            "/eventTime /series/lastObservedTime"
        ),
        Kind::PersistentVolume => {
            pointers!("/metadata/labels /spec/nodeAffinity /spec/local/- /spec/hostPath/-")
        }
        Kind::PersistentVolumeClaim => pointers!("/metadata/deletionTimestamp /spec/volumeName"),
        Kind::EC2NodeClass => pointers!(
            "/metadata/annotations/karpenter.k8s.aws~1ec2nodeclass-hash /metadata/annotations/karpenter.k8s.aws~1ec2nodeclass-hash-version"
        ),
        Kind::ConfigMap => pointers!("/data/history.json"),
        _ => &[],
    }
}

/// Whether a dump has objects of this kind that lack fields.
pub(super) fn cuts_down(query: &ObjectQuery) -> bool {
    let type_name = TypeName { api_version: query.api_version.clone(), kind: query.kind.clone() };
    matches!(type_name.meaning(false), Ok(Meaning::Ours(_)))
}

/// `body` is `None` for the history. `fields` are those that plugins read.
pub(super) fn line(
    type_name: &TypeName,
    kind: Kind,
    whole: &Value,
    body: Option<&Body>,
    fields: &[Field],
) -> String {
    let (more, derived) = match body {
        Some(Body::Event(event)) if event.notice.is_some() || event.report.is_some() => {
            (pointers!("/reason /message /note /involvedObject /regarding"), None)
        }
        Some(Body::Pod(pod)) if pod.replica.is_some() => (
            pointers!("/spec/containers/*/image"),
            Some(json!({"settings": karpenters_settings(whole)})),
        ),
        Some(Body::NodeClass(class)) => (&[][..], Some(json!({"shutdown": class.declaration}))),
        _ => (&[][..], None),
    };
    let granted = fields.iter().filter(|field| field.kind == kind).map(|field| &field.pointer);
    let identity = pointers!("/metadata/name /metadata/namespace /metadata/resourceVersion");
    let mut object =
        cut_down(whole, [identity, kept_of(kind), more].into_iter().flatten().chain(granted));
    if let Some(members) = object.as_object_mut() {
        members.extend(derived.map(|derived| (DERIVED.into(), derived)));
        members.extend([
            ("apiVersion".into(), json!(type_name.api_version)),
            ("kind".into(), json!(type_name.kind)),
        ]);
    }
    to_json_line(&object)
}

/// What a dump says of itself.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct DumpNote {
    made_at: Option<Time>,
    made_by: String,
    karpenter: Option<NamedKarpenter>,
    /// Every kind was listed from an API server, so one with no object has none.
    pub(super) is_whole: bool,
    /// The extra fields that its objects have.
    fields: Vec<String>,
    pub(super) omissions: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
struct NamedKarpenter {
    version: String,
    source: String,
}

const SOURCES: [(&str, Source); 4] = [
    ("flag", Source::Flag),
    ("config", Source::Config),
    ("pod", Source::Pod),
    ("assumed", Source::Assumed),
];

impl DumpNote {
    pub(super) fn has_field(&self, field: &Field) -> bool {
        self.fields.iter().any(|kept| Field::parse(kept).is_ok_and(|kept| kept.covers(field)))
    }

    /// The objects show the others again.
    pub(super) fn named_version(&self) -> Option<(Version, Source)> {
        let NamedKarpenter { version, source } = self.karpenter.as_ref()?;
        Some((version.parse().ok()?, SOURCES[..2].iter().find(|(name, _)| name == source)?.1))
    }
}

/// A cluster, cut down to what mortise reads. It displays as the JSON that [`Input`] takes.
#[derive(Debug)]
pub struct Dump {
    lines: Vec<String>,
    warnings: Vec<String>,
}

impl Dump {
    /// What could not be read, and the facts that failed, as sentences for people.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Each is one object.
    #[cfg(feature = "cli")]
    pub(crate) fn lines(&self) -> &[String] {
        &self.lines
    }
}

impl fmt::Display for Dump {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(r#"{"apiVersion":"v1","kind":"List","items":["#)?;
        let mut separators = std::iter::once("\n").chain(std::iter::repeat(",\n"));
        self.lines
            .iter()
            .zip(&mut separators)
            .try_for_each(|(line, separator)| write!(f, "{separator}{line}"))?;
        f.write_str("\n]}\n")
    }
}

impl Input {
    /// A NodePool that no plan can be made for is kept, since a bug report may be about just that.
    pub(crate) fn finish_dump(mut self, stated: &Stated, at: Time) -> Result<Dump, InputError> {
        let mut lines = std::mem::take(&mut self.dumped);
        if lines.is_empty() {
            return Err(InputError::NoObjects { sources: self.given });
        }
        if self.pile.is_paged || !self.pile.settings_files.is_empty() {
            self.warnings.push("the dump was made from one page of a list, or leaves out kubelet settings that were given".into());
        }
        let objects = self.settle()?;
        let fields = objects.fields.iter().map(Field::to_string).collect();
        let cluster: Cluster = objects.assemble();
        let karpenter =
            Karpenter::of(stated, cluster.evidence()).ok().map(|karpenter| NamedKarpenter {
                version: karpenter.version.to_string(),
                source: SOURCES
                    .iter()
                    .filter(|(_, source)| *source == karpenter.source)
                    .map(|(name, _)| *name)
                    .collect(),
            });
        let mut note = json!(DumpNote {
            made_at: Some(chrono::SubsecRound::trunc_subsecs(at, 0)),
            made_by: concat!("mortise ", env!("CARGO_PKG_VERSION")).into(),
            karpenter,
            is_whole: cluster.is_live(),
            fields,
            omissions: cluster.omissions().into(),
        });
        (note["apiVersion"], note["kind"], note["metadata"]) =
            (json!(API_VERSION), json!("Dump"), json!({"name": "dump"}));
        lines.insert(0, to_json_line(&note));
        lines.extend(cluster.facts().iter().map(|fact| to_json_line(&FrozenFact::of(fact, at))));
        let failed = cluster.facts().iter().filter_map(|fact| fact.read().err());
        Ok(Dump { lines, warnings: cluster.omissions().iter().cloned().chain(failed).collect() })
    }
}
