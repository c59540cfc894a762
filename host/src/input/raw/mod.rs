//! The fields that are read of each kind, borrowed from the piece, and their compact form.
//!
//! Every field is optional, because Kubernetes takes `null` wherever a field may be missing.

mod admission;
mod event;
mod layout;
mod managed_fields;
mod mending;
mod metadata;
mod node;
mod node_class;
mod one_kind;
mod pdb;
mod placement;
mod pod;
mod pool;
mod quantity;
mod replica;
mod scalars;
mod template;
mod volume;
mod workload;

use std::sync::Arc;

use serde::Deserialize;
use serde::de::value::MapAccessDeserializer;
use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, Visitor};

pub(super) use metadata::LAST_APPLIED;
pub(crate) use quantity::parse_quantity;
#[cfg(feature = "kubernetes")]
pub(super) use replica::LABEL as KARPENTER_LABEL;
pub(super) use replica::karpenters_settings;
pub(super) use scalars::Str;

use super::interner::Interner;
use super::merge::{Body, Object};
use crate::cluster::{FieldValues, Kind, Origin};

/// The key under which a dump keeps what was derived from the fields that it leaves out.
pub(super) const DERIVED: &str = "mortise";

pub(super) enum Raw<'a> {
    NodePool(pool::RawNodePool<'a>),
    NodeClaim(node::RawNodeClaim<'a>),
    Node(node::RawNode<'a>),
    Pod(Box<pod::RawPod<'a>>),
    Pdb(pdb::RawPdb<'a>),
    Event(event::RawEvent<'a>),
    Volume(Kind, volume::RawVolume<'a>),
    NodeClass(node_class::RawNodeClass<'a>),
    Workload(Kind, Box<workload::RawWorkload<'a>>),
}

#[expect(clippy::large_enum_variant, reason = "nearly all are objects")]
pub(super) enum Parsed<'a> {
    Object(Raw<'a>),
    Settings(serde_json::Value),
    /// One of the kinds that mortise itself writes.
    Own(Kind, serde_json::Value),
    OtherKind,
}

/// Reads an object of a known kind. `None` only checks that it is well-formed.
pub(super) struct RawOf(pub(super) Option<Kind>);

impl<'de> DeserializeSeed<'de> for RawOf {
    type Value = Parsed<'de>;

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<Self::Value, D::Error> {
        parser.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for RawOf {
    type Value = Parsed<'de>;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a Kubernetes object")
    }

    fn visit_map<A: MapAccess<'de>>(self, members: A) -> Result<Self::Value, A::Error> {
        let parser = MapAccessDeserializer::new(one_kind::OneKind::new(members));
        Ok(Parsed::Object(match self.0 {
            Some(Kind::NodePool) => Raw::NodePool(Deserialize::deserialize(parser)?),
            Some(Kind::NodeClaim) => Raw::NodeClaim(Deserialize::deserialize(parser)?),
            Some(Kind::Node) => Raw::Node(Deserialize::deserialize(parser)?),
            Some(Kind::Pod) => Raw::Pod(Deserialize::deserialize(parser)?),
            Some(Kind::PodDisruptionBudget) => Raw::Pdb(Deserialize::deserialize(parser)?),
            Some(Kind::Event) => Raw::Event(Deserialize::deserialize(parser)?),
            Some(kind @ (Kind::PersistentVolume | Kind::PersistentVolumeClaim)) => {
                Raw::Volume(kind, Deserialize::deserialize(parser)?)
            }
            Some(Kind::EC2NodeClass) => Raw::NodeClass(Deserialize::deserialize(parser)?),
            Some(kind @ (Kind::ConfigMap | Kind::Fact | Kind::Dump)) => {
                return Deserialize::deserialize(parser).map(|object| Parsed::Own(kind, object));
            }
            Some(Kind::Settings) => return Deserialize::deserialize(parser).map(Parsed::Settings),
            Some(kind) => Raw::Workload(kind, Deserialize::deserialize(parser)?),
            None => return IgnoredAny::deserialize(parser).map(|_| Parsed::OtherKind),
        }))
    }
}

impl Parsed<'_> {
    /// More is read of a NodePool, and of what may be Karpenter's own Pod, than of the many others.
    pub(super) fn needs_whole(&self) -> bool {
        matches!(self, Self::Object(Raw::NodePool(_)))
            || matches!(self, Self::Object(Raw::Pod(pod)) if pod.may_be_karpenter())
    }
}

impl Raw<'_> {
    pub(super) fn kind(&self) -> Kind {
        self.kind_and_metadata().0
    }

    pub(super) fn convert(
        self,
        whole: &serde_json::Value,
        fields: FieldValues,
        mut origin: Origin,
        interner: &mut Interner,
    ) -> Result<Object, String> {
        let (kind, metadata) = self.kind_and_metadata();
        let name = metadata.name().ok_or_else(|| format!("this {kind:?} has no metadata.name"))?;
        let namespace = metadata.namespace(interner);
        let resource_version = metadata.resource_version();
        if kind != Kind::Pod {
            origin.silences =
                metadata.annotation(Origin::SILENCES).map(|text| Arc::new(text.into()));
        }
        let own_name = name.clone();
        let body = match self {
            Self::NodePool(raw) => {
                Body::NodePool(raw.convert(own_name, whole, fields, interner).into())
            }
            Self::NodeClaim(raw) => Body::NodeClaim(raw.convert(own_name, fields, interner).into()),
            Self::Node(raw) => Body::Node(raw.convert(own_name, fields, interner).into()),
            Self::Pod(raw) => Body::Pod(raw.convert(own_name, whole, fields, interner).into()),
            Self::Pdb(raw) => Body::Pdb(raw.convert(own_name, interner).into()),
            Self::Event(raw) => Body::Event(raw.convert(interner).into()),
            Self::Volume(Kind::PersistentVolume, raw) => {
                Body::Volume(raw.into_volume(own_name, interner).into())
            }
            Self::Volume(_, raw) => Body::VolumeClaim(raw.into_claim(own_name, interner).into()),
            Self::NodeClass(raw) => Body::NodeClass(raw.convert(own_name, interner).into()),
            Self::Workload(_, raw) => {
                Body::Workload(kind, raw.convert(&format!("{kind:?}"), own_name, interner).into())
            }
        };
        let is_namespaced = !matches!(
            kind,
            Kind::NodePool
                | Kind::NodeClaim
                | Kind::Node
                | Kind::EC2NodeClass
                | Kind::PersistentVolume
        );
        Ok(Object {
            namespace: is_namespaced.then_some(namespace),
            name,
            resource_version,
            origin,
            body,
        })
    }

    fn kind_and_metadata(&self) -> (Kind, &metadata::Metadata<'_>) {
        match self {
            Self::NodePool(raw) => (Kind::NodePool, &raw.metadata),
            Self::NodeClaim(raw) => (Kind::NodeClaim, &raw.metadata),
            Self::Node(raw) => (Kind::Node, &raw.metadata),
            Self::Pod(raw) => (Kind::Pod, &raw.metadata),
            Self::Pdb(raw) => (Kind::PodDisruptionBudget, &raw.metadata),
            Self::Event(raw) => (Kind::Event, &raw.metadata),
            Self::Volume(kind, raw) => (*kind, &raw.metadata),
            Self::NodeClass(raw) => (Kind::EC2NodeClass, &raw.metadata),
            Self::Workload(kind, raw) => (*kind, &raw.metadata),
        }
    }
}

/// The items of a list that may be missing.
fn each<T>(list: &Option<Vec<T>>) -> std::slice::Iter<'_, T> {
    list.as_deref().unwrap_or_default().iter()
}
