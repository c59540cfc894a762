//! Tells what a piece is, from as little of it as will do.

use std::cell::RefCell;
use std::fmt;

use serde::de::{
    self, Deserialize, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess,
};

use super::piece::Piece;
use super::raw::Str;
use super::{DUMP_COMMAND, Fault};
use crate::cluster::{FactSource, Kind, ObjectQuery};

/// An `apiVersion` and a `kind`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct TypeName {
    pub(super) api_version: String,
    pub(super) kind: String,
}

/// What a type means to a plan.
pub(super) enum Meaning {
    Ours(Kind),
    List,
    Other,
}

impl TypeName {
    /// `Pod` for a `PodList`, and nothing for a plain `List`.
    pub(super) fn of_items(&self) -> Option<Self> {
        let kind = self.kind.strip_suffix("List").filter(|kind| !kind.is_empty())?;
        Some(Self { api_version: self.api_version.clone(), kind: kind.into() })
    }

    /// If the fact is of objects of this type.
    pub(super) fn query_of<'a>(&self, fact: &'a FactSource) -> Option<&'a ObjectQuery> {
        fact.objects()
            .filter(|query| query.kind == self.kind && query.api_version == self.api_version)
    }

    /// Whether it is of an API that Karpenter 1.0 replaced. Its later kinds have alpha versions too.
    pub(super) fn is_old_karpenter(&self) -> bool {
        let kinds =
            ["Provisioner", "Machine", "AWSNodeTemplate", "NodePool", "NodeClaim", "EC2NodeClass"];
        let Some((group, version)) = self.api_version.split_once('/') else { return false };
        matches!(group, "karpenter.sh" | "karpenter.k8s.aws")
            && (version.starts_with("v1alpha") || version.starts_with("v1beta"))
            && kinds.contains(&&*self.kind)
    }

    /// In the groups that are read, `nodepool` or `Pod.` is a slip and not another kind.
    fn misspelling(&self, group: &str) -> Option<String> {
        let ours: &[&str] = match group {
            "karpenter.sh" => &["NodePool", "NodeClaim"],
            "" => &["Node", "Pod", "Event"],
            "policy" => &["PodDisruptionBudget"],
            "karpenter.k8s.aws" => &["EC2NodeClass"],
            "kubelet.config.k8s.io" => &["KubeletConfiguration"],
            "node.eks.aws" => &["NodeConfig"],
            "mortise" => &["Fact", "Dump"],
            _ => return None,
        };
        let stem = self.kind.trim_end_matches('s');
        let is_slip = ours.iter().any(|kind| kind.trim_end_matches('s').eq_ignore_ascii_case(stem))
            || !stem.chars().all(|c| c.is_ascii_alphanumeric());
        is_slip.then(|| crate::spelling::unknown("kind", &self.kind, ours))
    }

    /// An old version of one of our kinds is an error: its fields mean other things, and to
    /// pass it over would leave a hole in the plan.
    pub(super) fn meaning(&self, reads_workloads: bool) -> Result<Meaning, String> {
        let (group, version) = self.api_version.split_once('/').unwrap_or(("", &self.api_version));
        let is_read = reads_workloads && version == "v1";
        let kind = match (group, &*self.kind) {
            ("karpenter.sh", "NodePool" | "Provisioner") => Kind::NodePool,
            ("karpenter.sh", "NodeClaim" | "Machine") => Kind::NodeClaim,
            ("", "Node") => Kind::Node,
            ("", "Pod") => Kind::Pod,
            ("", "PersistentVolume") => Kind::PersistentVolume,
            ("", "PersistentVolumeClaim") => Kind::PersistentVolumeClaim,
            ("", "ConfigMap") if version == "v1" => Kind::ConfigMap,
            ("mortise", "Fact") => Kind::Fact,
            ("mortise", "Dump") => Kind::Dump,
            ("policy", "PodDisruptionBudget") => Kind::PodDisruptionBudget,
            ("" | "events.k8s.io", "Event") => Kind::Event,
            ("karpenter.k8s.aws", "EC2NodeClass") => Kind::EC2NodeClass,
            ("kubelet.config.k8s.io", "KubeletConfiguration") | ("node.eks.aws", "NodeConfig") => {
                return Ok(Meaning::Ours(Kind::Settings));
            }
            ("apps", "Deployment") if is_read => Kind::Deployment,
            ("apps", "StatefulSet") if is_read => Kind::StatefulSet,
            ("apps", "DaemonSet") if is_read => Kind::DaemonSet,
            ("batch", "Job") if is_read => Kind::Job,
            ("batch", "CronJob") if is_read => Kind::CronJob,
            (_, kind) if kind.ends_with("List") => return Ok(Meaning::List),
            ("", "Status") => return Err(
                "this is an API server's reply to a request that failed, so objects are missing"
                    .into(),
            ),
            _ => return self.misspelling(group).map_or(Ok(Meaning::Other), Err),
        };
        if version == "v1" {
            return Ok(Meaning::Ours(kind));
        }
        if group == "mortise" {
            return Err(format!(
                "a {} of {} cannot be read by this mortise, which reads mortise/v1",
                self.kind, self.api_version
            ));
        }
        Err(format!(
            "a {} of {} cannot be read: only v1 can, as Karpenter 1.0 and later serve it\n\
             make a dump with `mortise dump`, or with: {DUMP_COMMAND}",
            self.kind, self.api_version
        ))
    }
}

/// The top-level keys that say what an object is.
#[derive(Debug, Default)]
pub(super) struct Header {
    pub(super) shape: Shape,
    pub(super) api_version: Option<String>,
    pub(super) kind: Option<String>,
    pub(super) has_items: bool,
    pub(super) has_metadata: bool,
    /// It is what a node's `configz` replies.
    pub(super) is_configz: bool,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub(super) enum Shape {
    #[default]
    Null,
    Map,
    Other,
}

impl Header {
    /// Stops as soon as the type is known, which in kubectl's output is after two lines.
    pub(super) fn of(piece: &Piece) -> Result<Self, Fault> {
        let header = RefCell::default();
        let result = piece.parse(Reader { header: &header, stop_early: true });
        let header: Self = header.into_inner();
        if header.is_typed() { Ok(header) } else { result.map(|()| header) }
    }

    pub(super) fn type_name(&self) -> Option<TypeName> {
        Some(TypeName { api_version: self.api_version.clone()?, kind: self.kind.clone()? })
    }

    fn is_typed(&self) -> bool {
        self.api_version.is_some() && self.kind.is_some()
    }
}

impl<'de> Deserialize<'de> for Header {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let header = RefCell::default();
        Reader { header: &header, stop_early: false }.deserialize(deserializer)?;
        Ok(header.into_inner())
    }
}

struct Reader<'a> {
    header: &'a RefCell<Header>,
    stop_early: bool,
}

impl Reader<'_> {
    #[expect(clippy::unnecessary_wraps, reason = "it is what the visitor's methods return")]
    fn not_a_map<E>(self) -> Result<(), E> {
        self.header.borrow_mut().shape = Shape::Other;
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for Reader<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> de::Visitor<'de> for Reader<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a Kubernetes object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let mut header = self.header.borrow_mut();
        header.shape = Shape::Map;
        while let Some(key) = map.next_key::<Str<'de>>()? {
            let text = |value: Option<Str<'_>>| {
                value.filter(|text| !text.is_empty()).map(|text| text.to_string())
            };
            match &*key {
                "apiVersion" => header.api_version = text(map.next_value()?),
                "kind" => header.kind = text(map.next_value()?),
                other => {
                    header.is_configz |= other == "kubeletconfig";
                    header.has_items |= other == "items";
                    header.has_metadata |= other == "metadata";
                    map.next_value::<IgnoredAny>()?;
                }
            }
            if self.stop_early && header.is_typed() {
                // An error is the only way out of a parser before its end.
                return Err(de::Error::custom(""));
            }
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while let Some(item) = items.next_element::<Header>()? {
            self.header.borrow_mut().has_metadata |= item.has_metadata;
        }
        self.not_a_map()
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_str<E>(self, _: &str) -> Result<(), E> {
        self.not_a_map()
    }

    fn visit_bool<E>(self, _: bool) -> Result<(), E> {
        self.not_a_map()
    }

    fn visit_i64<E>(self, _: i64) -> Result<(), E> {
        self.not_a_map()
    }

    fn visit_u64<E>(self, _: u64) -> Result<(), E> {
        self.not_a_map()
    }

    fn visit_f64<E>(self, _: f64) -> Result<(), E> {
        self.not_a_map()
    }
}
