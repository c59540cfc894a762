//! Gathers the objects of any number of files and streams.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use super::decode::{Decoder, OnFault, Outcome};
use super::error::MOST_SELECTOR_PAIRS;
use super::merge::ObjectSet;
use super::piece::Format;
use super::progress::Listener;
use super::{
    Fault, InputError, LiveCluster, LiveFailure, Progress, as_utf8, dump_note, facts, files_below,
    shutdown, workers,
};
use crate::cluster::{
    Catalog, Cluster, Fact, FactSource, Field, Installation, NodePool, Objects, Origin, Purpose,
    SettingsFile, Text, TooManyPairs,
};
use crate::text::some_of;
use crate::time::Time;

/// Gathers objects from files and streams into a [`Cluster`].
///
/// Get one from [`Planner::input`](crate::Planner::input), so that it keeps the extra fields that
/// the plugins read. Each step takes it by value: after an error, no half-read input is left to
/// plan from.
#[derive(Debug)]
pub struct Input {
    decoders: Vec<Decoder>,
    pub(super) purpose: Purpose,
    /// The extra fields that plugins read.
    fields: Vec<Field>,
    pub(super) needs_history: bool,
    /// Whether a plugin starts successors, so that a live cluster's Deployments and Services are needed.
    #[doc(hidden)]
    pub starts_successors: bool,
    pub(super) installation: Option<Installation>,
    pub(super) read_at: Option<Time>,
    pub(super) object_set: ObjectSet,
    /// If this catalog has prices, it takes precedence over any among the objects.
    pub(super) catalog: Option<Arc<Catalog>>,
    /// Another planner's catalog that differs from `catalog`, for which the input is refused.
    other_catalog: Option<Arc<Catalog>>,
    pub(super) facts: facts::Gathered,
    /// The note of each file that `mortise dump` made.
    notes: Vec<dump_note::DumpNote>,
    /// The objects as a dump writes them. It is empty for any other purpose.
    pub(super) dumped: Vec<super::left_out::Line>,
    /// Whether only Karpenter's own pods were asked for.
    pub(super) lacks_pods: bool,
    /// Whether anything came from a file or a stream, and so may be a part of the whole.
    has_dump: bool,
    /// What the caller named, for the error on finding nothing.
    pub(super) given: Vec<String>,
    /// The files, folders and streams in which no object was found.
    pub(super) without_objects: Vec<String>,
    pub(super) warnings: Vec<String>,
    listener: Listener,
}

/// Where a stream comes from, which decides what counts as an error in it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Source {
    /// The user named it, so all that is in it must be meant for mortise.
    Named,
    /// It is in a folder that the user named, and may be a file of another tool.
    InFolder,
    /// It is in a folder that `lint` reads, where no file may stop the reading.
    InRepository,
    /// It is one page of a list from the API server, and the other pages follow.
    Live,
}

impl Input {
    #[doc(hidden)]
    pub fn new(fields: Vec<Field>, facts: Vec<Arc<FactSource>>, needs_history: bool) -> Self {
        let threads = std::thread::available_parallelism().map_or(1, |count| count.get().min(8));
        Self {
            decoders: (0..threads).map(|_| Decoder::new(fields.clone())).collect(),
            fields,
            needs_history,
            starts_successors: false,
            purpose: Purpose::Plan,
            installation: None,
            read_at: None,
            object_set: ObjectSet::default(),
            catalog: None,
            other_catalog: None,
            facts: facts::Gathered { sources: facts, ..Default::default() },
            notes: Vec::new(),
            dumped: Vec::new(),
            lacks_pods: false,
            has_dump: false,
            given: Vec::new(),
            without_objects: Vec::new(),
            warnings: Vec::new(),
            listener: Listener(Box::new(|_| ())),
        }
    }

    /// For [`Planner::lint`](crate::Planner::lint): also reads the pod templates of workloads, and
    /// keeps a NodePool that no plan could be made for.
    #[must_use]
    pub fn for_lint(self) -> Self {
        Self { purpose: Purpose::Lint, ..self }
    }

    /// Takes facts that are known already, and so are not fetched.
    #[doc(hidden)]
    pub fn with_facts<'a>(mut self, facts: impl IntoIterator<Item = &'a Fact>) -> Self {
        self.facts.fetched.extend(facts.into_iter().cloned());
        self
    }

    /// Takes the catalog of each planner that has one. They must agree.
    #[doc(hidden)]
    pub fn with_catalogs<'a>(
        mut self,
        catalogs: impl IntoIterator<Item = &'a Arc<Catalog>>,
    ) -> Self {
        for catalog in catalogs {
            if !self.catalog.get_or_insert_with(|| catalog.clone()).has_same_types_as(catalog) {
                self.other_catalog = Some(catalog.clone());
            }
        }
        self
    }

    #[doc(hidden)]
    pub fn for_history(self) -> Self {
        Self { purpose: Purpose::History, ..self }
    }

    #[doc(hidden)]
    pub fn for_dump(self) -> Self {
        Self { purpose: Purpose::Dump, ..self }
    }

    /// Calls back after about every 256 kB of a file or a stream.
    #[must_use]
    pub fn on_progress(self, listener: impl FnMut(Progress<'_>) + Send + Sync + 'static) -> Self {
        Self { listener: Listener(Box::new(listener)), ..self }
    }

    /// Reads a file, or the YAML, JSON and Bottlerocket TOML files in a folder and below it.
    ///
    /// # Errors
    /// If a file cannot be read, is cut off or is no Kubernetes YAML or JSON.
    pub fn path(mut self, path: impl AsRef<Path>) -> Result<Self, InputError> {
        let path = path.as_ref();
        self.given.push(path.display().to_string());
        let in_folder = path.is_dir();
        let files = if in_folder { files_below(path)? } else { vec![path.into()] };
        if files.is_empty() {
            self.without_objects.push(path.display().to_string());
        }
        for file in files {
            let name = file.display().to_string();
            let opened = File::open(&file).map_err(|cause| Fault::from(cause).within(&name))?;
            self.read(&name, opened, if in_folder { Source::InFolder } else { Source::Named })
                .map_err(|fault| fault.within(&name))?;
        }
        Ok(self)
    }

    /// Reads a stream, which errors call `name`.
    ///
    /// # Errors
    /// As for [`Self::path`].
    pub fn stream(mut self, name: &str, stream: impl Read) -> Result<Self, InputError> {
        self.given.push(name.into());
        self.read(name, stream, Source::Named).map_err(|fault| fault.within(name))?;
        Ok(self)
    }

    /// Reads a live cluster. `progress` gets each resource's name and the count so far.
    ///
    /// It blocks, on a thread of its own, so async code should call it through `spawn_blocking`.
    ///
    /// # Errors
    /// If no cluster is configured, or any list fails. A missing permission or CRD is never taken
    /// to mean that there are no such objects. A fact that fails is no error here: it fails the hooks
    /// that read it.
    pub fn live(
        mut self,
        connection: &impl LiveCluster,
        progress: impl FnMut(&str, usize) + Send,
    ) -> Result<Self, InputError> {
        connection.read_into(&mut self, progress)?;
        Ok(self)
    }

    /// Joins what was read.
    ///
    /// # Errors
    /// If nothing was found, or two copies of an object differ and neither is the newer one,
    /// or thousands of selectors each match thousands of pods.
    pub fn finish(self) -> Result<Cluster, InputError> {
        let objects = self.settle()?;
        if objects.purpose != Purpose::Lint
            && let Some(error) = objects.pools.iter().find_map(unreadable)
        {
            return Err(error);
        }
        assemble_within_limits(objects)
    }

    /// The time on the API server's clock at which a live cluster had been read.
    pub fn read_at(&self) -> Option<Time> {
        self.read_at
    }

    /// As [`Self::into_objects`], but it is an error if nothing was found.
    pub(super) fn settle(self) -> Result<Objects, InputError> {
        let has_enough = match self.purpose {
            // A chart that has only a Service passes a lint.
            Purpose::Lint => self.object_set.others > 0,
            Purpose::History => !self.object_set.records.is_empty(),
            Purpose::Plan | Purpose::Dump => false,
        };
        if self.object_set.is_empty() && !has_enough {
            return Err(InputError::NoObjects { sources: self.given });
        }
        self.into_objects()
    }

    /// Keeps one copy of each object, and adds what belongs to the input as a whole.
    pub(super) fn into_objects(mut self) -> Result<Objects, InputError> {
        drop(self.decoders);
        if let (Some(first), Some(second)) = (&self.catalog, &self.other_catalog) {
            let [first, second] = [first, second].map(|catalog| catalog.info.source.to_string());
            return Err(InputError::CatalogsOfPlanners { first, second });
        }
        let has_prices = |catalog: &Arc<Catalog>| catalog.has_prices();
        if self.catalog.as_ref().is_some_and(has_prices) {
            self.object_set.catalogs.clear();
        }
        let mut objects = self.object_set.settle()?;
        let given = self.catalog.into_iter().chain(objects.catalog.take());
        let (priced, unpriced): (Vec<_>, Vec<_>) = given.partition(has_prices);
        objects.catalog = priced.into_iter().next();
        for catalog in unpriced {
            let source = &catalog.info.source;
            self.warnings.push(format!("the catalog from {source} has no prices, and is left out"));
        }
        // An empty file is often what a failed `kubectl` left behind.
        if !self.without_objects.is_empty() {
            let sources = some_of(self.without_objects.iter(), 5);
            self.warnings.push(format!("found no Kubernetes object in {sources}"));
        }
        // A plugin may rely on an extra field only if every dump has kept it.
        self.fields.retain(|field| self.notes.iter().all(|note| note.has_field(field)));
        self.warnings.extend(self.notes.iter().flat_map(|note| note.omissions.clone()));
        let damage = objects.record.as_ref().and_then(|record| record.damage.clone());
        if let Some(damage) = damage.filter(|damage| !self.warnings.contains(damage)) {
            self.warnings.push(damage);
        }
        objects.fields = self.fields;
        objects.omissions = self.warnings;
        objects.facts = self.facts.settle(&self.notes);
        objects.named_version = self.notes.iter().find_map(dump_note::DumpNote::named_version);
        objects.dumped_at = self.notes.iter().find_map(|note| note.made_at);
        objects.is_live = !self.has_dump || self.notes.iter().any(|note| note.is_whole);
        objects.purpose = self.purpose;
        objects.read_at = self.read_at;
        objects.lacks_pods = self.lacks_pods;
        if !self.has_dump {
            objects.installation = self.installation;
        }
        Ok(objects)
    }

    /// Reads a file's start as a node's user data. Returns whether the file is user data or TOML, and
    /// so holds no objects.
    fn read_user_data(&mut self, name: &str, start: &[u8], from: Source) -> Result<bool, Fault> {
        let text = String::from_utf8_lossy(start);
        // A folder also holds templates, and the TOML of other tools.
        let is_stray_toml = from != Source::Named && is_toml(name);
        let is_whole = (start.len() as u64) < shutdown::MOST_FILE_BYTES;
        if !is_whole || is_stray_toml && !text.contains("settings.kubernetes") {
            return Ok(is_stray_toml);
        }
        match shutdown::of_user_data(&text, "") {
            Ok(Some(declaration)) => {
                let declaration = shutdown::allowing_for_variables(declaration, &text);
                let origin = Origin { file: Some(name.into()), line: 1, ..Origin::default() };
                self.object_set.settings_files.push(SettingsFile {
                    is_named: from == Source::Named,
                    declaration,
                    origin,
                });
            }
            Ok(None) => return Ok(is_stray_toml),
            Err(fault) if is_stray_toml && from == Source::InFolder => {
                self.warnings.push(format!("passed over {}", fault.within(name)))
            }
            Err(fault) => return Err(fault),
        }
        Ok(true)
    }

    /// Adds all that is in one stream.
    pub(super) fn read(
        &mut self,
        name: &str,
        stream: impl Read,
        from: Source,
    ) -> Result<(), Fault> {
        let file = if from == Source::Live { None } else { Some(Text::from(name)) };
        let mut stream = as_utf8(stream)?;
        let mut start = Vec::new();
        if from != Source::Live {
            self.has_dump = true;
            stream.by_ref().take(shutdown::MOST_FILE_BYTES).read_to_end(&mut start)?;
            if self.read_user_data(name, &start, from)? {
                return Ok(());
            }
        }
        let mut report_progress = |bytes, format| {
            if from != Source::Live {
                self.listener.0(Progress { name, bytes, is_yaml: format == Format::Yaml });
            }
        };
        // A live cluster is asked for the objects of each fact separately.
        let facts = if from == Source::Live { &[][..] } else { &self.facts.sources };
        let on_fault = if from == Source::InRepository { OnFault::Skip } else { OnFault::Fail };
        for decoder in &mut self.decoders {
            decoder.begin_stream(self.purpose, on_fault, facts);
        }
        let outcomes =
            workers::decode(&mut start.chain(stream), &mut self.decoders, &mut report_progress)?;
        let source_index = self.object_set.add_source(name);
        let mut found = false;
        for outcome in outcomes {
            match outcome {
                Outcome::Object(mut object) => {
                    object.origin.file.clone_from(&file);
                    self.object_set.add(object, source_index);
                }
                Outcome::Settings(mut settings) => {
                    settings.origin.file.clone_from(&file);
                    settings.is_named = from == Source::Named;
                    self.object_set.settings_files.push(*settings);
                }
                Outcome::Record(record) => self.object_set.records.push(*record),
                Outcome::Catalog(mut catalog, line) => {
                    if catalog.info.source.is_empty() {
                        catalog.info.source = name.into();
                    }
                    self.object_set.catalogs.push((*catalog, format!("{name}:{line}")));
                }
                Outcome::Frozen(fact) => self.facts.frozen.push(*fact),
                Outcome::Policy(policy) => self.object_set.policies.push(*policy),
                Outcome::FactObject(object) => self.facts.objects.push(*object),
                Outcome::Note(note) => self.notes.push(*note),
                Outcome::Dumped(line) => self.dumped.push(*line),
                Outcome::OtherKind => self.object_set.others += 1,
                Outcome::MorePages => self.object_set.is_paged |= from != Source::Live,
                Outcome::List(_) | Outcome::Untyped(_) => {}
                Outcome::Skipped(skipped) => self.object_set.skipped.push(*skipped),
                // A GitOps folder holds values files and kustomizations too.
                Outcome::Foreign(_) if matches!(from, Source::InFolder | Source::InRepository) => {
                    continue;
                }
                Outcome::Foreign(fault) => return Err(fault),
            }
            found = true;
        }
        if !found && from != Source::InRepository {
            self.without_objects.push(name.into());
        }
        Ok(())
    }
}

fn is_toml(name: &str) -> bool {
    Path::new(name).extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"))
}

/// The error for a NodePool that no plan can be made for.
#[doc(hidden)]
pub fn unreadable(pool: &NodePool) -> Option<InputError> {
    let flaw = pool.spelling.unreadable.as_ref()?;
    let cause = format!("NodePool {}: {}: {}", pool.name, flaw.path, flaw.cause);
    Some(match &pool.origin.file {
        Some(file) => InputError::Unreadable {
            file: file.to_string(),
            line: Some(pool.origin.line_of(&flaw.path)),
            column: None,
            cause,
        },
        None => InputError::Live { cause, failure: LiveFailure::InvalidReply, underlying: None },
    })
}

/// Makes the snapshot, unless matching its selectors would take minutes and gigabytes.
pub(super) fn assemble_within_limits(objects: Objects) -> Result<Cluster, InputError> {
    let cluster = objects.assemble();
    let too_broad =
        |selectors| move |TooManyPairs { pairs }| InputError::BroadSelectors { selectors, pairs };
    cluster.match_pdbs(MOST_SELECTOR_PAIRS).map_err(too_broad("PodDisruptionBudgets"))?;
    let topology = cluster.build_topology_groups(MOST_SELECTOR_PAIRS);
    topology.map_err(too_broad("pod affinity and spread"))?;
    Ok(cluster)
}
