//! Keeps one copy of each object, whatever the order of the input.

use std::sync::Arc;

use super::InputError;
use super::decode::Skipped;
use crate::cluster::{
    Event, Kind, NodeClaim, NodeClass, NodeObject, NodePool, Objects, Origin, Pdb, Pod, Pods,
    Record, SettingsFile, Text, Volume, VolumeClaim, Workload,
};

/// An object as it was found.
#[derive(Debug, Clone)]
pub(super) struct Object {
    pub(super) namespace: Option<Text>,
    pub(super) name: Text,
    pub(super) resource_version: Option<u64>,
    pub(super) origin: Origin,
    pub(super) body: Body,
}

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
    Volume(Arc<Volume>),
    VolumeClaim(Box<VolumeClaim>),
    Workload(Kind, Box<Workload>),
}

impl Body {
    /// A pod is given back instead.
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
        }
        None
    }
}

impl Object {
    /// Tells the body where it was found.
    pub(super) fn note_origin(&mut self) {
        let own = match &mut self.body {
            Body::NodePool(pool) => &mut pool.origin,
            Body::NodeClaim(claim) => &mut Arc::make_mut(claim).machine.origin,
            Body::Node(node) => &mut Arc::make_mut(node).machine.origin,
            Body::Pod(pod) => &mut pod.origin,
            Body::Pdb(pdb) => &mut Arc::make_mut(pdb).origin,
            Body::Workload(_, workload) => &mut workload.origin,
            Body::NodeClass(class) => &mut class.origin,
            Body::Volume(_) | Body::VolumeClaim(_) | Body::Event(_) => return,
        };
        *own = Origin { version: self.resource_version, ..self.origin.clone() };
    }

    pub(super) fn is_stored(&self) -> bool {
        self.resource_version.is_some()
    }

    /// Whether it differs from a copy whose `resourceVersion` is no lower, and is not known to be older.
    pub(super) fn is_rival_of(&self, newest: &Self) -> bool {
        let is_older = self.is_stored() && self.resource_version < newest.resource_version;
        !is_older && self.body != newest.body
    }

    pub(super) fn is_pool(&self) -> bool {
        matches!(self.body, Body::NodePool(_))
    }

    /// A GitOps folder has a base and patches under one name, and `lint` looks at each.
    pub(super) fn is_workload(&self) -> bool {
        matches!(self.body, Body::Workload(..))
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
            Body::Workload(kind, _) => kind,
        };
        (kind, self.namespace.as_deref(), &self.name)
    }
}

/// Every object so far, with the number of its source.
#[derive(Debug, Default)]
pub(super) struct Pile {
    sources: Vec<String>,
    objects: Vec<(Object, usize)>,
    pub(super) settings_files: Vec<SettingsFile>,
    pub(super) records: Vec<Record>,
    pub(super) skipped: Vec<Skipped>,
    pub(super) others: usize,
    pub(super) is_paged: bool,
}

impl Pile {
    pub(super) fn add_source(&mut self, name: &str) -> usize {
        self.sources.push(name.into());
        self.sources.len() - 1
    }

    pub(super) fn add(&mut self, object: Object, source: usize) {
        self.objects.push((object, source));
    }

    pub(super) fn take_objects(&mut self) -> Vec<Object> {
        self.objects.drain(..).map(|(object, _)| object).collect()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.objects.is_empty() && self.settings_files.is_empty()
    }

    pub(super) fn settle(mut self) -> Result<Objects, InputError> {
        // The newest copy first. The sort is stable, and quick on kubectl's sorted runs.
        self.objects.sort_by(|(a, _), (b, _)| {
            a.key().cmp(&b.key()).then(b.resource_version.cmp(&a.resource_version))
        });
        for copies in self.objects.chunk_by(|(a, _), (b, _)| a.key() == b.key()) {
            let newest = &copies[0];
            let is_rival =
                |(copy, _): &&(Object, usize)| copy.is_rival_of(&newest.0) && !copy.is_workload();
            if let Some(rival) = copies[1..].iter().find(is_rival) {
                return Err(self.conflict(newest, rival));
            }
        }
        self.objects.dedup_by(|(later, _), (earlier, _)| {
            later.key() == earlier.key() && (!later.is_workload() || later.body == earlier.body)
        });

        let mut objects = Objects {
            others: self.others,
            is_paged: self.is_paged,
            settings_files: self.settings_files,
            record: self.records.into_iter().reduce(Record::merge),
            ..Objects::default()
        };
        let pods = self.objects.into_iter().filter_map(|(mut object, _)| {
            object.note_origin();
            object.body.add_to(&mut objects)
        });
        objects.pods = Pods::of(pods);
        Ok(objects)
    }

    fn conflict(&self, first: &(Object, usize), second: &(Object, usize)) -> InputError {
        let place = |(object, source): &(Object, usize)| {
            format!("{}:{}", self.sources[*source], object.origin.line)
        };
        let object = match first.0.key() {
            (kind, Some(namespace), name) => format!("{kind:?} {namespace}/{name}"),
            (kind, None, name) => format!("{kind:?} {name}"),
        };
        InputError::Conflict { object, first: place(first), second: place(second) }
    }
}
