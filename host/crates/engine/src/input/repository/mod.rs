//! Reads a repository for `lint`. Unlike a dump, it holds templates, files of other tools, and
//! several versions of one object.

mod configs;
mod documents;
mod files;
mod kinds;
mod kustomize;
mod locate;
mod parts;
mod render;
mod templates;
mod unread;

use std::collections::HashSet;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use configs::ConfigFile;
pub(crate) use documents::Comment;
use files::{Form, MOST_SEARCHED, Manifest};
pub(crate) use kinds::KARPENTERS;
use kustomize::Kustomizations;
use locate::Rendering;
pub(crate) use templates::Dialect;
pub(crate) use unread::{Obstacle, Unread};

use super::merge::{ObjectSet, Skipped};
use super::raw::{Body, Object};
use super::reader::{Source, assemble_within_limits};
use super::variables::has_template_tags;
use super::{Fault, Input, InputError, as_utf8};
use crate::cluster::{Cluster, Counts, Objects, Purpose};

/// Gathers folders, files and streams into a [`Repository`]. Get one from
/// [`Input::for_repository`].
#[derive(Debug)]
pub struct RepositoryInput {
    input: Input,
    excluded: Vec<String>,
    renders: bool,
    /// The folders that were named, with their links resolved.
    folders: Vec<PathBuf>,
    /// The files that have been read, with their links resolved.
    seen: HashSet<PathBuf>,
    manifests: Vec<Manifest>,
    kustomizations: Kustomizations,
    /// The `Chart.yaml` of each chart.
    charts: Vec<Manifest>,
    unread: Vec<Unread>,
    configs: Vec<ConfigFile>,
    comments: Vec<Comment>,
    /// The names of the workloads that an autoscaler scales.
    autoscaled: HashSet<String>,
    /// The Terraform modules that have manifests, by their folders.
    modules: std::collections::HashMap<PathBuf, templates::Module>,
    files: usize,
}

/// What [`Planner::lint_repository`](crate::Planner::lint_repository) checks: the objects of a
/// repository, in groups that belong together, and what could not be read.
#[derive(Debug)]
pub struct Repository {
    /// There is always at least one part.
    pub(crate) parts: Vec<Part>,
    pub(crate) unread: Vec<Unread>,
    pub(crate) comments: Vec<Comment>,
    #[doc(hidden)]
    pub configs: Vec<ConfigFile>,
    pub(crate) files: usize,
    /// An object that is in several parts counts once.
    pub(crate) counts: Counts,
    pub(crate) workloads: usize,
}

/// Objects that may be applied to one cluster.
#[derive(Debug)]
#[doc(hidden)]
pub struct Part {
    pub cluster: Cluster,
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
            configs: Vec::new(),
            autoscaled: HashSet::new(),
            modules: Default::default(),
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
        let first_manifest = self.manifests.len();
        // These lie directly in the folder, and are broken or have no objects.
        let mut suspects = Vec::new();
        for found in files::below(path, &self.excluded).map_err(|fault| fault.within(&name))? {
            let unread_before = self.unread.len();
            let manifests_before = self.manifests.len();
            let (file, result) = match found {
                Ok(file) => {
                    let result = self.in_folder(Manifest::new(&file, path));
                    (file, result)
                }
                Err((file, fault)) => (file, Err(fault)),
            };
            if let Err(fault) = result {
                let line = fault.position.map_or(1, |position| position.line);
                let obstacle = Obstacle::Broken(fault.cause);
                self.unread.push(Unread::at(files::name_of(&file), line, obstacle));
            }
            let is_broken = self.unread[unread_before..]
                .iter()
                .any(|unread| matches!(unread.obstacle, Obstacle::Broken(_)));
            let has_objects = self.manifests.len() > manifests_before;
            if file.parent() == Some(path) && (is_broken || !has_objects) {
                suspects.push((file, is_broken));
            }
        }
        let folder = self.folders.last().map(PathBuf::as_path);
        let is_dump = self.manifests[first_manifest..]
            .iter()
            .any(|manifest| Some(manifest.folder()) == folder && manifest.has_machines());
        // A file beside Nodes or NodeClaims is a part of their dump, and must be whole.
        if is_dump {
            for (file, is_broken) in suspects {
                if is_broken {
                    // Reading it again as a named file gives the error that a plan would give.
                    Input::new(Vec::new(), Vec::new(), false).for_lint().path(file)?;
                } else if file.metadata().is_ok_and(|metadata| metadata.len() == 0) {
                    self.input.without_objects.push(file.display().to_string());
                }
            }
        }
        Ok(self)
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
            Form::Generator => {
                self.unread.extend(unread::of_generator(&manifest));
                return Ok(());
            }
            _ => {}
        }
        let file = File::open(&manifest.path)?;
        self.read(&mut manifest, file, Source::InRepository)?;
        self.keep(manifest);
        Ok(())
    }

    fn keep(&mut self, manifest: Manifest) {
        // A stream has no path, and so cannot have been read before.
        let is_stream = manifest.path.as_os_str().is_empty();
        if !is_stream && !self.seen.insert(manifest.path.clone()) {
            return;
        }
        self.files += 1;
        if !manifest.objects.is_empty() {
            self.manifests.push(manifest);
        }
    }

    /// Reads a file's objects into its manifest, and notes what could not be read of it.
    fn read(&mut self, file: &mut Manifest, stream: impl Read, from: Source) -> Result<(), Fault> {
        let mut stream = as_utf8(stream)?;
        let mut start = Vec::new();
        stream.by_ref().take(MOST_SEARCHED).read_to_end(&mut start)?;
        let text = String::from_utf8_lossy(&start);
        if from != Source::Named && file.form == Form::Data && text.contains('\0') {
            return Err(Fault {
                position: None,
                cause: "it is not text in UTF-8 or UTF-16".into(),
            });
        }
        let is_data = from == Source::Named || file.form == Form::Data;
        let parts = if is_data { configs::parts_of(&file.name, &text) } else { Vec::new() };
        let has_config = !parts.is_empty();
        if has_config && self.configs.iter().all(|known| known.name != file.name) {
            self.configs.push(ConfigFile {
                name: file.name.clone(),
                path: file.path.clone(),
                text: text.to_string(),
                parts,
            });
        }
        let settings_before = self.input.object_set.settings_files.len();
        let others_before = self.input.object_set.others;
        let mut skipped = Vec::new();
        let is_whole = (start.len() as u64) < MOST_SEARCHED;
        let is_named_template = is_whole
            && !file.path.as_os_str().is_empty()
            && !text.contains("resourceVersion")
            && has_template_tags(&text);
        if has_config && !text.contains("metadata") {
            // It is a config or the chart's values, and so has no object.
        } else if file.form.may_be_read(&text)
            || from == Source::Named && file.form != Form::Terraform
        {
            match self.input.read(&file.name, start.as_slice().chain(stream), from) {
                Err(fault) if from == Source::Named && !is_named_template => return Err(fault),
                Err(fault) => skipped.push(Skipped::Faulty(1, fault)),
                Ok(()) => skipped.append(&mut self.input.object_set.skipped),
            }
        }
        file.objects = self.input.object_set.take_objects();
        file.may_be_patch |= text.contains("$patch:");
        let settings = &self.input.object_set.settings_files[settings_before..];
        let is_user_data = !settings.is_empty()
            && file.objects.is_empty()
            && skipped.is_empty()
            && self.input.object_set.others == others_before;
        if !is_user_data {
            let settings_lines = settings.iter().map(|settings| settings.origin.line);
            let mut unread = unread::of_file(file, &text, skipped, settings_lines);
            let is_template = |unread: &Unread| {
                matches!(unread.obstacle, Obstacle::Template(_) | Obstacle::OpenValues)
            };
            if is_whole
                && unread.iter().any(|unread| is_template(unread) && !unread.kinds.is_empty())
            {
                self.input.object_set.settings_files.truncate(settings_before);
                unread.retain(|unread| {
                    !is_template(unread) && !matches!(unread.obstacle, Obstacle::OldApi { .. })
                });
                unread.extend(self.read_template(file, &text));
            }
            self.unread.extend(unread);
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
            self.manifests.iter_mut().chain(&mut rendered).flat_map(|file| &mut file.objects)
        {
            // An autoscaler overrides the number in the manifest.
            if let Body::Workload(_, workload) = &mut object.body
                && self.autoscaled.contains(&*workload.name)
            {
                workload.replicas = None;
            }
        }
        let objects = || self.manifests.iter().chain(&rendered).flat_map(|file| &file.objects);
        let has_nothing = objects().next().is_none()
            && self.unread.is_empty()
            && self.configs.is_empty()
            && self.input.object_set.is_empty()
            && self.input.object_set.others == 0;
        if has_nothing {
            return Err(InputError::NoObjects { sources: self.input.given });
        }
        let (mut counts, mut workloads) = count_objects(objects());
        let mut groups = parts::split(self.manifests, rendered, &self.kustomizations).into_iter();

        // The first part also gets what belongs to no object: the settings files, and a dump's notes.
        let first = groups.next().unwrap_or_default();
        let source_index = self.input.object_set.add_source("");
        for object in first.objects {
            self.input.object_set.add(object, source_index);
        }
        let objects = self.input.into_objects()?;
        let named_version = objects.named_version;
        let cluster = assemble_within_limits(objects)?;
        let Counts { settings_files, others, .. } = cluster.counts();
        counts = Counts { settings_files, others, ..counts };
        if groups.len() == 0 {
            counts = cluster.counts();
            workloads = cluster.workloads().len();
        }
        let mut parts =
            vec![Part { cluster, is_patch: first.is_patch, rendering: first.rendering }];
        for group in groups {
            let mut object_set = ObjectSet::default();
            let source_index = object_set.add_source("");
            for object in group.objects {
                object_set.add(object, source_index);
            }
            let objects = Objects { purpose: Purpose::Lint, named_version, ..object_set.settle()? };
            let cluster = assemble_within_limits(objects)?;
            parts.push(Part { cluster, is_patch: group.is_patch, rendering: group.rendering });
        }
        let Self { unread, comments, configs, files, .. } = self;
        Ok(Repository { parts, unread, comments, configs, files, counts, workloads })
    }
}

/// Returns the counts of the objects, and the number of workloads among them.
fn count_objects<'a>(objects: impl Iterator<Item = &'a Object>) -> (Counts, usize) {
    let mut counts = Counts::default();
    let mut workloads = 0;
    // The branches of a template are versions of one object.
    let mut seen = HashSet::new();
    for object in objects.filter(|object| {
        object.is_stored() || seen.insert((&object.origin.file, object.origin.line, object.key()))
    }) {
        let count = match object.body {
            Body::NodePool(_) => &mut counts.node_pools,
            Body::NodeClaim(_) => &mut counts.node_claims,
            Body::Node(_) => &mut counts.nodes,
            Body::Pod(_) => &mut counts.pods,
            Body::Pdb(_) => &mut counts.pdbs,
            Body::Event(_) => &mut counts.events,
            Body::NodeClass(_) => &mut counts.node_classes,
            Body::Volume(_) | Body::VolumeClaim(_) => &mut counts.volumes,
            Body::Workload(..) => &mut workloads,
            Body::Gate(_)
            | Body::DaemonSet(_)
            | Body::Overlay(_)
            | Body::Deployment(_)
            | Body::Service(_) => &mut counts.others,
        };
        *count += 1;
    }
    (counts, workloads)
}
