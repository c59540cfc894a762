//! Keeps one copy of each object, whatever the order of the input.

use index_vec::IndexVec;

use super::kinds::TypeName;
use super::raw::{Body, Object};
use super::{Fault, InputError};
use crate::cluster::PolicyObject;
use crate::cluster::{Catalog, Objects, Pods, Record, SettingsFile};

/// A piece that could not be read, and the line on which it starts.
#[derive(Debug)]
pub(super) enum Skipped {
    Faulty(u64, Fault),
    OldApi { line: u64, type_name: TypeName, name: Option<String> },
}

index_vec::define_index_type! {
    /// The index of a file or a stream among those that were read.
    pub(super) struct SourceIndex = usize;
}

/// One copy of an object.
#[derive(Debug)]
struct Found {
    object: Object,
    source_index: SourceIndex,
}

/// All that has been read so far, with every copy of each object.
#[derive(Debug, Default)]
pub(super) struct ObjectSet {
    sources: IndexVec<SourceIndex, String>,
    objects: Vec<Found>,
    pub(super) settings_files: Vec<SettingsFile>,
    pub(super) records: Vec<Record>,
    pub(super) policies: Vec<PolicyObject>,
    /// Each catalog, with its file and line.
    pub(super) catalogs: Vec<(Catalog, String)>,
    pub(super) skipped: Vec<Skipped>,
    pub(super) others: usize,
    pub(super) is_paged: bool,
}

impl ObjectSet {
    pub(super) fn add_source(&mut self, name: &str) -> SourceIndex {
        self.sources.push(name.into())
    }

    pub(super) fn add(&mut self, object: Object, source_index: SourceIndex) {
        self.objects.push(Found { object, source_index });
    }

    pub(super) fn take_objects(&mut self) -> Vec<Object> {
        self.objects.drain(..).map(|found| found.object).collect()
    }

    /// A copy of the pools, the machines and their classes so far, with Karpenter's own pods.
    pub(super) fn machines(&self) -> Objects {
        let mut objects = Objects::default();
        let bodies = self.objects.iter().map(|found| &found.object.body);
        let wanted = bodies.filter(|body| match body {
            Body::Pod(pod) => pod.replica.is_some(),
            Body::NodePool(_) | Body::NodeClaim(_) | Body::Node(_) | Body::NodeClass(_) => true,
            _ => false,
        });
        let pods = Vec::from_iter(wanted.filter_map(|body| body.clone().add_to(&mut objects)));
        Objects { pods: Pods::of(pods), ..objects }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.objects.is_empty() && self.settings_files.is_empty()
    }

    /// Keeps the newest copy of each object, and every distinct copy of a workload.
    ///
    /// The result never depends on the order of the input: two copies that differ are an error,
    /// unless their `resourceVersion`s say which is newer.
    pub(super) fn settle(mut self) -> Result<Objects, InputError> {
        // The newest copy comes first. The sort is stable, and quick on kubectl's sorted runs.
        self.objects.sort_by(|Found { object: a, .. }, Found { object: b, .. }| {
            a.key().cmp(&b.key()).then_with(|| b.resource_version.cmp(&a.resource_version))
        });
        for copies in self.objects.chunk_by(|a, b| a.object.key() == b.object.key()) {
            let newest = &copies[0];
            for copy in &copies[1..] {
                if copy.object.conflicts_with(&newest.object) && !copy.object.is_workload() {
                    return Err(self.conflict(newest, copy));
                }
            }
        }
        self.objects.dedup_by(|Found { object: later, .. }, Found { object: earlier, .. }| {
            later.key() == earlier.key() && (!later.is_workload() || later.body == earlier.body)
        });

        self.policies.sort_by_cached_key(|policy| {
            (policy.kind, policy.plugin_name(), policy.spec.to_string())
        });
        self.policies.dedup();
        let mut objects = Objects {
            others: self.others,
            policies: self.policies,
            is_paged: self.is_paged,
            settings_files: self.settings_files,
            catalog: super::catalog::newest(self.catalogs)?,
            record: self.records.into_iter().reduce(Record::merge),
            ..Objects::default()
        };
        let pods = self.objects.into_iter().filter_map(|Found { mut object, .. }| {
            object.note_origin();
            object.body.add_to(&mut objects)
        });
        objects.pods = Pods::of(pods);
        Ok(objects)
    }

    fn conflict(&self, first: &Found, second: &Found) -> InputError {
        let location = |found: &Found| {
            format!("{}:{}", self.sources[found.source_index], found.object.origin.line)
        };
        let object = match first.object.key() {
            (kind, Some(namespace), name) => format!("{kind:?} {namespace}/{name}"),
            (kind, None, name) => format!("{kind:?} {name}"),
        };
        InputError::Conflict { object, first: location(first), second: location(second) }
    }
}
