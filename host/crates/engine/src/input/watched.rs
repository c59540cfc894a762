//! Objects that arrive one at a time and are kept, for the controller.

use super::decode::Decoder;
use super::piece::{Format, Piece, Role};
use super::raw::{Body, Object};
use super::{Fault, Position};
use crate::cluster::{DISRUPTED_TAINT, Field, Gate, Kind, Objects, Pdb, Pod, Text};

/// After this many objects the decoder starts anew, or it would keep every name it ever saw.
const MOST_OBJECTS: usize = 50_000;

/// One object in its compact form.
#[derive(Debug, Clone)]
#[doc(hidden)]
pub struct Watched(Object);

/// Why an object from the API server cannot be kept.
#[derive(Debug, thiserror::Error)]
#[doc(hidden)]
pub enum WatchError {
    #[error("{}", .0.cause)]
    Unreadable(Fault),
    #[error("{kind:?} {name} has no numeric resourceVersion")]
    NoVersion { kind: Kind, name: Text },
}

/// Decodes the objects of one kind, one at a time.
#[doc(hidden)]
pub struct WatchReader {
    kind: Kind,
    fields: Vec<Field>,
    decoder: Decoder,
    count: usize,
}

impl WatchReader {
    pub fn new(kind: Kind, fields: &[Field]) -> Self {
        Self { kind, fields: fields.to_vec(), decoder: Decoder::new(fields.to_vec()), count: 0 }
    }

    pub fn read(&mut self, json: &str) -> Result<Watched, WatchError> {
        self.count += 1;
        if self.count.is_multiple_of(MOST_OBJECTS) {
            self.decoder = Decoder::new(self.fields.clone());
        }
        let piece =
            Piece::new(json.into(), Format::Json, Position { line: 1, column: 1 }, Role::Document);
        let mut object = self.decoder.object(self.kind, &piece).map_err(WatchError::Unreadable)?;
        if object.resource_version.is_none() {
            return Err(WatchError::NoVersion { kind: self.kind, name: object.name });
        }
        if let Body::Event(event) = &mut object.body {
            event.report.take_if(|report| report.is_only_for_people());
        }
        object.note_origin();
        Ok(Watched(object))
    }
}

impl Watched {
    pub fn key(&self) -> (Option<Text>, Text) {
        (self.0.namespace.clone(), self.0.name.clone())
    }

    pub fn version(&self) -> u64 {
        self.0.resource_version.unwrap_or_default()
    }

    /// Whether a plan reads the same in both. That holds for most updates, such as heartbeats.
    pub fn means_the_same(&self, other: &Self) -> bool {
        match (&self.0.body, &other.0.body) {
            // No plan rests on the guard, and each renews it.
            (Body::Gate(one), Body::Gate(other)) => one.spec == other.spec,
            (one, other) => one == other,
        }
    }

    /// Whether it is a pod that mortise may write to.
    pub fn is_opted_in(&self) -> bool {
        matches!(&self.0.body, Body::Pod(pod) if pod.opted_in.is_some())
    }

    pub fn is_cordoned(&self) -> bool {
        matches!(&self.0.body, Body::Node(node) if node.is_cordoned)
    }

    pub fn into_pod(self) -> Option<Pod> {
        self.0.body.add_to(&mut Objects::default())
    }

    pub fn gate(&self) -> Option<&Gate> {
        if let Body::Gate(gate) = &self.0.body { Some(&gate.spec) } else { None }
    }

    /// Whether it is a Node that Karpenter has tainted, and not yet deleted.
    pub fn is_asked_for(&self) -> bool {
        let Body::Node(node) = &self.0.body else { return false };
        node.machine.deleted_at.is_none()
            && node.taints.iter().any(|taint| &*taint.key == DISRUPTED_TAINT)
    }

    pub fn pdb(&self) -> Option<&Pdb> {
        if let Body::Pdb(pdb) = &self.0.body { Some(pdb) } else { None }
    }

    /// An annotation of a Node, a NodeClaim, a NodePool or a Pod. Other kinds give `None`.
    pub fn annotation(&self, key: &str) -> Option<&str> {
        match &self.0.body {
            Body::Node(node) => node.machine.annotations.get(key),
            Body::NodeClaim(claim) => claim.machine.annotations.get(key),
            Body::NodePool(pool) => pool.annotation(key),
            Body::Pod(pod) => pod.annotation(key),
            _ => None,
        }
    }

    /// Joins objects for a snapshot. Those of each kind must be sorted by [`Self::key`].
    pub fn gather<'a>(watched: impl IntoIterator<Item = &'a Self>) -> Objects {
        let mut objects = Objects { is_live: true, ..Objects::default() };
        let pods =
            watched.into_iter().filter_map(|object| object.0.body.clone().add_to(&mut objects));
        objects.pods = crate::cluster::Pods::of(pods.collect::<Vec<_>>());
        objects
    }
}
