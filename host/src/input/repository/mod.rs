//! Reads a repository for `lint`. Unlike a dump, it holds templates, files of other tools, and
//! several versions of one object.

mod documents;
mod files;
mod kinds;
mod kustomize;
mod locate;
mod parts;
mod render;
mod unread;

use std::collections::HashSet;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(crate) use documents::Comment;
use files::{Form, MOST_SEARCHED, Manifest};
pub(crate) use kinds::KARPENTERS;
use kustomize::Kustomizations;
use locate::Rendering;
pub(crate) use unread::{Obstacle, Unread};

use super::merge::{ObjectSet, Skipped};
use super::raw::{Body, Object};
use super::reader::{Source, assemble_within_limits};
use super::{Fault, Input, InputError, as_utf8};
use crate::cluster::{Cluster, Counts, Objects};

/// Gathers folders, files and streams into a [`Repository`]. Get one from
/// [`Input::for_repository`].
#[derive(Debug)]
pub struct RepositoryInput {
    input: Input,
    excluded: Vec<String>,
    renders: bool,
    /// The folders that were named, and each file so far, with their links resolved.
    folders: Vec<PathBuf>,
    seen: HashSet<PathBuf>,
    manifests: Vec<Manifest>,
    kustomizations: Kustomizations,
    /// The `Chart.yaml` of each chart.
    charts: Vec<Manifest>,
    unread: Vec<Unread>,
    comments: Vec<Comment>,
    /// The names of the workloads that an autoscaler scales.
    autoscaled: HashSet<String>,
    files: usize,
}

/// What [`Planner::lint_repository`](crate::Planner::lint_repository) checks: the objects of a
/// repository, in groups that belong together, and what could not be read.
#[derive(Debug)]
pub struct Repository {
    /// There is at least one.
    pub(crate) parts: Vec<Part>,
    pub(crate) unread: Vec<Unread>,
    pub(crate) comments: Vec<Comment>,
    pub(crate) files: usize,
    /// Those of an object that is in several parts count once.
    pub(crate) counts: Counts,
    pub(crate) workloads: usize,
}

/// Objects that may be applied to one cluster.
#[derive(Debug)]
pub(crate) struct Part {
    pub(crate) cluster: Cluster,
    pub(crate) is_patch: bool,
    /// The text that its objects' lines count in, if another program made it.
    pub(crate) rendering: Option<Arc<Rendering>>,
}

impl Repository {
    /// What is missing from the dumps in it, in words.
    #[must_use]
    pub fn omissions(&self) -> &[String] {
        self.parts[0].cluster.omissions()
    }
}

impl Input {
    /// For [`Planner::lint_repository`](crate::Planner::lint_repository): takes folders for what a
    /// repository holds, with templates, overlays and files of other tools.
    #[must_use]
    pub fn for_repository(self) -> RepositoryInput {
        RepositoryInput::new(self.for_lint())
    }
}

impl RepositoryInput {
    pub(super) fn new(input: Input) -> Self {
        Self {
            input,
            excluded: Vec::new(),
            renders: false,
            folders: Vec::new(),
            seen: HashSet::new(),
            manifests: Vec::new(),
            kustomizations: Kustomizations::default(),
            charts: Vec::new(),
            unread: Vec::new(),
            comments: Vec::new(),
            autoscaled: HashSet::new(),
            files: 0,
        }
    }

    /// Leaves out of the folders that follow what matches a pattern, as written in a `.gitignore`.
    #[must_use]
    pub fn exclude(mut self, pattern: impl Into<String>) -> Self {
        self.excluded.push(pattern.into());
        self
    }

    /// Has [`Self::finish`] run `kustomize build` and `helm template`, from `PATH`.
    #[must_use]
    pub fn render(self, renders: bool) -> Self {
        Self { renders, ..self }
    }

    /// Reads a file, or what git does not ignore in a folder and below it.
    ///
    /// # Errors
    /// If the path itself cannot be read, or a pattern is invalid. A file in a folder is
    /// an error only if the folder is a dump, with Nodes or NodeClaims.
    pub fn path(mut self, path: impl AsRef<Path>) -> Result<Self, InputError> {
        let path = path.as_ref();
        let name = path.display().to_string();
        let unreadable = |cause| Fault::from(cause).within(&name);
        if !path.is_dir() {
            let file = File::open(path).map_err(unreadable)?;
            return self.named(Manifest::new(path, path), file);
        }
        self.input.given.push(name.clone());
        self.folders.push(path.canonicalize().map_err(unreadable)?);
        let (manifests, mut own_files) = (self.manifests.len(), Vec::new());
        for found in files::below(path, &self.excluded).map_err(|fault| fault.within(&name))? {
            let (unread, objects) = (self.unread.len(), self.manifests.len());
            let file = match &found {
                Ok(file) | Err((file, _)) => file.clone(),
            };
            let read = |file: PathBuf| self.in_folder(Manifest::new(&file, path));
            if let Err(fault) = found.map_err(|(_, fault)| fault).and_then(read) {
                let line = fault.position.map_or(1, |position| position.line);
                self.unread.push(Unread::at(
                    files::name_of(&file),
                    line,
                    Obstacle::Broken(fault.cause),
                ));
            }
            let is_broken = self.unread[unread..]
                .iter()
                .any(|each| matches!(each.obstacle, Obstacle::Broken(_)));
            if file.parent() == Some(path) && (is_broken || self.manifests.len() == objects) {
                own_files.push((file, is_broken));
            }
        }
        let is_own =
            |file: &&Manifest| Some(file.folder()) == self.folders.last().map(PathBuf::as_path);
        if self.manifests[manifests..].iter().filter(is_own).any(Manifest::has_machines) {
            own_files
                .iter()
                .try_for_each(|(file, is_broken)| self.check_part_of_dump(file, *is_broken))?;
        }
        Ok(self)
    }

    /// A file beside Nodes or NodeClaims is a part of their dump, and must be whole.
    fn check_part_of_dump(&mut self, file: &Path, is_broken: bool) -> Result<(), InputError> {
        if is_broken {
            Input::new(Vec::new(), Vec::new(), false).for_lint().path(file)?;
        } else if file.metadata().is_ok_and(|metadata| metadata.len() == 0) {
            self.input.without_objects.push(file.display().to_string());
        }
        Ok(())
    }

    /// Reads a stream, which findings and errors call `name`.
    ///
    /// # Errors
    /// If it is cut off, or is no Kubernetes YAML or JSON.
    pub fn stream(self, name: &str, stream: impl Read) -> Result<Self, InputError> {
        self.named(Manifest::of_stream(name), stream)
    }

    fn named(mut self, mut manifest: Manifest, stream: impl Read) -> Result<Self, InputError> {
        self.input.given.push(manifest.name.to_string());
        self.read(&mut manifest, stream, Source::Named)
            .map_err(|fault| fault.within(&manifest.name))?;
        self.keep(manifest);
        Ok(self)
    }

    fn in_folder(&mut self, mut manifest: Manifest) -> Result<(), Fault> {
        if self.seen.contains(&manifest.path) {
            return Ok(());
        }
        match manifest.form {
            Form::Kustomization => self.kustomizations.read(&manifest)?,
            Form::Chart => self.charts.push(manifest.clone()),
            _ => {}
        }
        let file = File::open(&manifest.path)?;
        self.read(&mut manifest, file, Source::InRepository)?;
        self.keep(manifest);
        Ok(())
    }

    fn keep(&mut self, manifest: Manifest) {
        let is_new =
            manifest.path.as_os_str().is_empty() || self.seen.insert(manifest.path.clone());
        self.files += usize::from(is_new);
        self.manifests.extend((is_new && !manifest.objects.is_empty()).then_some(manifest));
    }

    fn read(&mut self, file: &mut Manifest, stream: impl Read, from: Source) -> Result<(), Fault> {
        let (mut stream, mut start) = (as_utf8(stream)?, Vec::new());
        stream.by_ref().take(MOST_SEARCHED).read_to_end(&mut start)?;
        let text = String::from_utf8_lossy(&start);
        if from != Source::Named && file.form == Form::Data && text.contains('\0') {
            return Err(Fault {
                position: None,
                cause: "it is not text in UTF-8 or UTF-16".into(),
            });
        }
        let (settings, others) =
            (self.input.object_set.settings_files.len(), self.input.object_set.others);
        let mut skipped = Vec::new();
        if from == Source::Named || file.form.may_be_read(&text) {
            match self.input.read(&file.name, start.as_slice().chain(stream), from) {
                Err(fault) if from == Source::Named => return Err(fault),
                Err(fault) => skipped.push(Skipped::Faulty(1, fault)),
                Ok(()) => skipped.append(&mut self.input.object_set.skipped),
            }
        }
        file.objects = self.input.object_set.take_objects();
        file.may_be_patch |= text.contains("$patch:");
        let settings =
            self.input.object_set.settings_files[settings..].iter().map(|each| each.origin.line);
        let is_user_data = settings.len() > 0
            && (file.objects.len(), skipped.len(), self.input.object_set.others) == (0, 0, others);
        if !is_user_data {
            self.unread.extend(unread::of_file(file, &text, skipped, settings));
        }
        self.autoscaled.extend(kinds::autoscaled(&text).map(String::from));
        self.comments.extend(documents::comments(&file.name, &text));
        Ok(())
    }

    /// Sorts the objects into groups that belong together.
    ///
    /// # Errors
    /// If nothing of Kubernetes was found, a program for rendering is missing, or thousands of
    /// PDBs each select thousands of workloads.
    pub fn finish(mut self) -> Result<Repository, InputError> {
        self.unread.extend(self.kustomizations.beyond(&self.folders));
        let mut rendered = if self.renders { self.render_all()? } else { Vec::new() };
        for object in
            self.manifests.iter_mut().chain(&mut rendered).flat_map(|each| &mut each.objects)
        {
            if let Body::Workload(_, workload) = &mut object.body {
                workload.replicas.take_if(|_| self.autoscaled.contains(&*workload.name));
            }
        }
        let objects = || self.manifests.iter().chain(&rendered).flat_map(|each| &each.objects);
        let has_nothing = objects().next().is_none()
            && self.unread.is_empty()
            && self.input.object_set.is_empty()
            && self.input.object_set.others == 0;
        if has_nothing {
            return Err(InputError::NoObjects { sources: self.input.given });
        }
        let (mut counts, mut workloads) = tally(objects());
        let mut groups = parts::split(self.manifests, rendered, &self.kustomizations).into_iter();

        // The first also gets what belongs to no object: the settings files, and a dump's notes.
        let first = groups.next().unwrap_or_default();
        let source = self.input.object_set.add_source("");
        first.objects.into_iter().for_each(|object| self.input.object_set.add(object, source));
        let objects = self.input.into_objects()?;
        let named_version = objects.named_version;
        let cluster = assemble_within_limits(objects)?;
        let Counts { settings_files, others, .. } = cluster.counts();
        counts = Counts { settings_files, others, ..counts };
        if groups.len() == 0 {
            (counts, workloads) = (cluster.counts(), cluster.workloads().len());
        }
        let mut parts =
            vec![Part { cluster, is_patch: first.is_patch, rendering: first.rendering }];
        for group in groups {
            let mut object_set = ObjectSet::default();
            let source = object_set.add_source("");
            group.objects.into_iter().for_each(|object| object_set.add(object, source));
            let objects = Objects { is_for_lint: true, named_version, ..object_set.settle()? };
            let cluster = assemble_within_limits(objects)?;
            parts.push(Part { cluster, is_patch: group.is_patch, rendering: group.rendering });
        }
        let Self { unread, comments, files, .. } = self;
        Ok(Repository { parts, unread, comments, files, counts, workloads })
    }
}

fn tally<'a>(objects: impl Iterator<Item = &'a Object>) -> (Counts, usize) {
    let (mut counts, mut workloads) = (Counts::default(), 0);
    for object in objects {
        *match object.body {
            Body::NodePool(_) => &mut counts.node_pools,
            Body::NodeClaim(_) => &mut counts.node_claims,
            Body::Node(_) => &mut counts.nodes,
            Body::Pod(_) => &mut counts.pods,
            Body::Pdb(_) => &mut counts.pdbs,
            Body::Event(_) => &mut counts.events,
            Body::NodeClass(_) => &mut counts.node_classes,
            Body::Volume(_) | Body::VolumeClaim(_) => &mut counts.volumes,
            Body::Workload(..) => &mut workloads,
            Body::Gate(_) | Body::DaemonSet(_) | Body::Overlay(_) => &mut counts.others,
        } += 1;
    }
    (counts, workloads)
}
