//! Keeps one copy of each object, whatever the order of the input.

use super::kinds::TypeName;
use super::raw::Object;
use super::{Fault, InputError};
use crate::cluster::{Catalog, Objects, Pods, Record, SettingsFile};

/// A piece that could not be read, and the line on which it starts.
#[derive(Debug)]
pub(super) enum Skipped {
    Faulty(u64, Fault),
    OldApi { line: u64, type_name: TypeName, name: Option<String> },
}

/// Every object so far, with the number of its source.
#[derive(Debug, Default)]
pub(crate) struct ObjectSet {
    sources: Vec<String>,
    objects: Vec<(Object, usize)>,
    pub(super) settings_files: Vec<SettingsFile>,
    pub(super) records: Vec<Record>,
    /// Each with its place in the input.
    pub(super) catalogs: Vec<(Catalog, String)>,
    pub(super) skipped: Vec<Skipped>,
    pub(super) others: usize,
    pub(super) is_paged: bool,
}

impl ObjectSet {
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

    /// A copy of the pools, the machines and their classes so far, with Karpenter's own pods.
    pub(crate) fn machines(&self) -> Objects {
        use super::raw::Body;
        let mut objects = Objects::default();
        let bodies = self.objects.iter().map(|(object, _)| &object.body);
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
            catalog: super::catalog::newest(self.catalogs)?,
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
