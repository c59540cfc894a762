//! The fields that are read of each kind, borrowed from the piece, and their compact form.
//!
//! Every field is optional, because Kubernetes takes `null` wherever a field may be missing.

mod admission;
mod catalog;
mod corrections;
mod event;
mod gate;
mod layout;
mod managed_fields;
mod metadata;
mod node;
mod node_class;
mod one_kind;
mod overlay;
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

pub(super) use catalog::CatalogFault;
pub(super) use metadata::LAST_APPLIED;
pub(super) use quantity::amount;
pub use quantity::parse_quantity;
pub use replica::LABEL as KARPENTER_LABEL;
pub(super) use replica::karpenters_settings;
pub(super) use scalars::Str;

use super::interner::Interner;
use crate::cluster::{
    DaemonSet, Deployment, Event, FieldValues, Gate, GateObject, Kind, NodeClaim, NodeClass,
    NodeObject, NodeOverlay, NodePool, Objects, Origin, Pdb, Pod, Service, Text, Volume,
    VolumeClaim, Workload,
};

/// The key under which a dump keeps what was derived from the fields that it leaves out.
pub(super) const DERIVED: &str = "mortise";

/// Why an object that is well-formed cannot be used.
#[derive(Debug, thiserror::Error)]
pub(super) enum ObjectError {
    #[error("this {} has no metadata.name", .0.name())]
    NoName(Kind),
    #[error("a cluster has one Gate, named {}, and this is {name:?}", Gate::NAME)]
    OtherGate { name: String },
    #[error("NodeOverlay {name}: spec.{field} {given:?} is no amount")]
    OverlayPrice { name: Text, field: &'static str, given: String },
    #[error("DaemonSet {namespace}/{name}: {error}")]
    PodTemplate { namespace: Text, name: Text, error: serde_json::Error },
}

/// An object of a cluster, with its strings still borrowed from the piece.
pub(super) enum Raw<'a> {
    NodePool(pool::RawNodePool<'a>),
    NodeClaim(node::RawNodeClaim<'a>),
    Node(node::RawNode<'a>),
    Pod(Box<pod::RawPod<'a>>),
    Pdb(pdb::RawPdb<'a>),
    Event(event::RawEvent<'a>),
    Volume(Kind, volume::RawVolume<'a>),
    NodeClass(node_class::RawNodeClass<'a>),
    Gate(Box<gate::RawGate<'a>>),
    Overlay(Box<overlay::RawOverlay<'a>>),
    Workload(Kind, Box<workload::RawWorkload<'a>>),
}

#[expect(clippy::large_enum_variant, reason = "nearly all are objects")]
pub(super) enum Parsed<'a> {
    Object(Raw<'a>),
    Settings(serde_json::Value),
    Catalog(Box<catalog::RawCatalog<'a>>),
    Fact(Box<super::facts::FrozenFact>),
    /// One of the other kinds that mortise itself writes.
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
            Some(Kind::Gate) => Raw::Gate(Deserialize::deserialize(parser)?),
            Some(Kind::NodeOverlay) => Raw::Overlay(Deserialize::deserialize(parser)?),
            Some(Kind::Catalog) => return Deserialize::deserialize(parser).map(Parsed::Catalog),
            Some(Kind::Fact) => return Deserialize::deserialize(parser).map(Parsed::Fact),
            Some(kind @ (Kind::ConfigMap | Kind::Dump)) => {
                return Deserialize::deserialize(parser).map(|object| Parsed::Own(kind, object));
            }
            Some(Kind::Settings) => return Deserialize::deserialize(parser).map(Parsed::Settings),
            Some(
                kind @ (Kind::DaemonSet | Kind::Deployment | Kind::Service | Kind::Workload(_)),
            ) => Raw::Workload(kind, Deserialize::deserialize(parser)?),
            None => return IgnoredAny::deserialize(parser).map(|_| Parsed::OtherKind),
        }))
    }
}

impl Parsed<'_> {
    /// Whether converting the object needs its JSON tree too. That is so for a NodePool, a Node that
    /// mortise holds or that is cordoned, and what may be Karpenter's own Pod, of which there are few.
    pub(super) fn needs_whole(&self) -> bool {
        matches!(self, Self::Object(Raw::NodePool(_)))
            || matches!(self, Self::Object(Raw::Node(node)) if node.is_held_or_cordoned())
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
    ) -> Result<Object, ObjectError> {
        let (kind, metadata) = self.kind_and_metadata();
        let name = metadata.name().ok_or(ObjectError::NoName(kind))?;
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
            Self::Node(raw) => Body::Node(raw.convert(own_name, whole, fields, interner).into()),
            Self::Pod(raw) => Body::Pod(raw.convert(own_name, whole, fields, interner).into()),
            Self::Pdb(raw) => Body::Pdb(raw.convert(own_name, interner).into()),
            Self::Event(raw) => Body::Event(raw.convert(interner).into()),
            Self::Volume(Kind::PersistentVolume, raw) => {
                Body::Volume(raw.into_volume(own_name, interner).into())
            }
            Self::Volume(_, raw) => Body::VolumeClaim(raw.into_claim(own_name, interner).into()),
            Self::NodeClass(raw) => Body::NodeClass(raw.convert(own_name, interner).into()),
            Self::Gate(raw) => Body::Gate(raw.convert(&own_name)?.into()),
            Self::Overlay(raw) => Body::Overlay(raw.convert(own_name)?.into()),
            Self::Workload(Kind::DaemonSet, raw) => {
                Body::DaemonSet(raw.into_daemon_set(own_name, interner)?.into())
            }
            Self::Workload(Kind::Deployment, raw) => {
                Body::Deployment(raw.deployment(own_name, interner).into())
            }
            Self::Workload(Kind::Service, raw) => {
                Body::Service(raw.service(own_name, interner).into())
            }
            Self::Workload(_, raw) => {
                Body::Workload(kind, raw.convert(&kind.name(), own_name, interner).into())
            }
        };
        let is_namespaced = !matches!(
            kind,
            Kind::NodePool
                | Kind::NodeClaim
                | Kind::Node
                | Kind::EC2NodeClass
                | Kind::Gate
                | Kind::NodeOverlay
                | Kind::PersistentVolume
        );
        Ok(Object {
            namespace: if is_namespaced { Some(namespace) } else { None },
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
            Self::Gate(raw) => (Kind::Gate, &raw.metadata),
            Self::Overlay(raw) => (Kind::NodeOverlay, &raw.metadata),
            Self::Workload(kind, raw) => (*kind, &raw.metadata),
        }
    }
}

/// An object as it was found.
#[derive(Debug, Clone)]
pub(super) struct Object {
    pub(super) namespace: Option<Text>,
    pub(super) name: Text,
    pub(super) resource_version: Option<u64>,
    pub(super) origin: Origin,
    pub(super) body: Body,
}

/// An object's compact form.
///
/// The kinds of which there are thousands are shared between the controller's store and its snapshots.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum Body {
    NodePool(Box<NodePool>),
    NodeClaim(Arc<NodeClaim>),
    Node(Arc<NodeObject>),
    Pod(Box<Pod>),
    Pdb(Arc<Pdb>),
    Event(Box<Event>),
    NodeClass(Box<NodeClass>),
    Gate(Arc<GateObject>),
    Volume(Arc<Volume>),
    VolumeClaim(Box<VolumeClaim>),
    Workload(Kind, Box<Workload>),
    DaemonSet(Arc<DaemonSet>),
    Overlay(Box<NodeOverlay>),
    Deployment(Arc<Deployment>),
    Service(Arc<Service>),
}

impl Body {
    /// Adds the object to its list. A pod is returned instead, since `Pods` is built from all at once.
    pub(super) fn add_to(self, objects: &mut Objects) -> Option<Pod> {
        match self {
            Self::NodePool(pool) => objects.pools.push(*pool),
            Self::NodeClaim(claim) => objects.claims.push(claim),
            Self::Node(node) => objects.nodes.push(node),
            Self::Pod(pod) => return Some(*pod),
            Self::Pdb(pdb) => objects.pdbs.push(pdb),
            Self::Workload(_, workload) => objects.workloads.push(*workload),
            Self::Volume(volume) => objects.volumes.push(volume),
            Self::VolumeClaim(claim) => objects.volume_claims.push(*claim),
            Self::Event(event) => objects.events.push(*event),
            Self::NodeClass(class) => objects.classes.push(*class),
            Self::DaemonSet(daemon_set) => objects.daemon_sets.push(daemon_set),
            Self::Overlay(overlay) => objects.overlays.push(*overlay),
            Self::Deployment(deployment) => objects.deployments.push(deployment),
            Self::Service(service) => objects.services.push(service),
            Self::Gate(gate) => objects.gate = Some(gate),
        }
        None
    }
}

impl Object {
    /// Copies the origin into the body. This comes last, so that copies from two files compare equal.
    pub(super) fn note_origin(&mut self) {
        let own = match &mut self.body {
            Body::NodePool(pool) => &mut pool.origin,
            Body::NodeClaim(claim) => &mut Arc::make_mut(claim).machine.origin,
            Body::Node(node) => &mut Arc::make_mut(node).machine.origin,
            Body::Pod(pod) => &mut pod.origin,
            Body::Pdb(pdb) => &mut Arc::make_mut(pdb).origin,
            Body::Workload(_, workload) => &mut workload.origin,
            Body::NodeClass(class) => &mut class.origin,
            Body::Gate(gate) => &mut Arc::make_mut(gate).origin,
            Body::Volume(_)
            | Body::VolumeClaim(_)
            | Body::Event(_)
            | Body::DaemonSet(_)
            | Body::Deployment(_)
            | Body::Service(_)
            | Body::Overlay(_) => return,
        };
        *own = Origin { version: self.resource_version, ..self.origin.clone() };
    }

    /// Whether it comes from an API server, and not from a manifest.
    pub(super) fn is_stored(&self) -> bool {
        self.resource_version.is_some()
    }

    /// Whether it differs from a copy whose `resourceVersion` is no lower, and is not known to be
    /// older.
    pub(super) fn conflicts_with(&self, newest: &Self) -> bool {
        let is_older = self.is_stored() && self.resource_version < newest.resource_version;
        !is_older && self.body != newest.body
    }

    pub(super) fn is_pool(&self) -> bool {
        matches!(self.body, Body::NodePool(_))
    }

    /// Whether it is a workload, of which differing copies are no conflict.
    ///
    /// A GitOps folder has a base and patches under one name, and `lint` looks at each.
    pub(super) fn is_workload(&self) -> bool {
        matches!(self.body, Body::Workload(..))
            || matches!(self.body, Body::DaemonSet(_) | Body::Deployment(_) | Body::Service(_))
                && !self.is_stored()
    }

    pub(super) fn key(&self) -> (Kind, Option<&str>, &str) {
        let kind = match self.body {
            Body::NodePool(_) => Kind::NodePool,
            Body::NodeClaim(_) => Kind::NodeClaim,
            Body::Node(_) => Kind::Node,
            Body::Pod(_) => Kind::Pod,
            Body::Pdb(_) => Kind::PodDisruptionBudget,
            Body::Volume(_) => Kind::PersistentVolume,
            Body::VolumeClaim(_) => Kind::PersistentVolumeClaim,
            Body::Event(_) => Kind::Event,
            Body::NodeClass(_) => Kind::EC2NodeClass,
            Body::Gate(_) => Kind::Gate,
            Body::Workload(kind, _) => kind,
            Body::DaemonSet(_) => Kind::DaemonSet,
            Body::Overlay(_) => Kind::NodeOverlay,
            Body::Deployment(_) => Kind::Deployment,
            Body::Service(_) => Kind::Service,
        };
        (kind, self.namespace.as_deref(), &self.name)
    }
}
