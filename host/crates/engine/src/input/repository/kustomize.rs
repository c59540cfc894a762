//! Which files the kustomizations of a repository put together, and which they take as patches.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::files::{KUSTOMIZATIONS, Manifest, text_of};
use super::{Obstacle, Unread};
use crate::input::{Fault, yaml_fault, yaml_options};

#[derive(Debug)]
pub(super) struct Kustomization {
    pub(super) file: Manifest,
    /// Files, and the folders of other kustomizations, with their links resolved.
    resources: Vec<PathBuf>,
    patches: Vec<PathBuf>,
    /// Some resource is a URL, or is missing.
    has_remote: bool,
    /// The kustomization changes names, namespaces or labels, by which objects relate.
    relabels: bool,
    sets_replicas: bool,
    is_component: bool,
}

/// The kustomizations of a repository, by their folders.
#[derive(Debug, Default)]
pub(super) struct Kustomizations(BTreeMap<PathBuf, Kustomization>);

/// All that goes into one `kustomize build`, the outermost first.
#[derive(Default)]
pub(super) struct Build<'a> {
    pub(super) kustomizations: Vec<&'a Kustomization>,
    pub(super) resources: Vec<&'a Path>,
    pub(super) patches: Vec<&'a Path>,
}

impl Build<'_> {
    pub(super) fn sets_replicas(&self) -> bool {
        self.kustomizations.iter().any(|kustomization| kustomization.sets_replicas)
    }
}

impl Kustomizations {
    pub(super) fn read(&mut self, file: &Manifest) -> Result<(), Fault> {
        let text = text_of(&file.path);
        let fields: Value = serde_saphyr::from_str_with_options(&text, yaml_options())
            .map_err(|error| yaml_fault(&error))?;
        let paths = |keys: [&str; 3]| -> Vec<Option<PathBuf>> {
            let entries = keys.iter().filter_map(|key| fields[key].as_array()).flatten();
            let names = entries.filter_map(|entry| entry.as_str().or(entry["path"].as_str()));
            names.map(|name| file.folder().join(name).canonicalize().ok()).collect()
        };
        let resources = paths(["resources", "bases", "components"]);
        let patches = paths(["patches", "patchesStrategicMerge", "patchesJson6902"]);
        let patches: Vec<PathBuf> =
            patches.into_iter().flatten().filter(|path| path.is_file()).collect();
        let relabeling = ["namespace", "namePrefix", "nameSuffix", "commonLabels", "labels"];
        let kustomization = Kustomization {
            file: file.clone(),
            has_remote: resources.contains(&None),
            resources: resources.into_iter().flatten().collect(),
            relabels: relabeling.iter().any(|key| !fields[key].is_null()),
            sets_replicas: text.contains("replicas")
                || patches.iter().any(|patch| text_of(patch).contains("replicas")),
            patches,
            is_component: fields["kind"] == "Component",
        };
        self.0.insert(file.folder().into(), kustomization);
        Ok(())
    }

    /// Adds the kustomizations that are included from folders that were not walked.
    pub(super) fn read_included(&mut self) {
        let mut tried: BTreeSet<PathBuf> = self.0.keys().cloned().collect();
        loop {
            let new = self.resources().into_iter().filter(|folder| tried.insert(folder.into()));
            let files = new.flat_map(|folder| KUSTOMIZATIONS.map(|name| folder.join(name)));
            let files: Vec<PathBuf> = files.filter(|file| file.is_file()).collect();
            if files.is_empty() {
                return;
            }
            for file in &files {
                // If the file is broken, `kustomize build` will say so.
                let _ = self.read(&Manifest::new(file, file));
            }
        }
    }

    /// Reports each kustomization that takes resources from outside these folders.
    pub(super) fn beyond(&self, folders: &[PathBuf]) -> Vec<Unread> {
        let is_outside = |path: &PathBuf| !folders.iter().any(|folder| path.starts_with(folder));
        let reaching = self.0.values().filter(|kustomization| {
            kustomization.has_remote || kustomization.resources.iter().any(is_outside)
        });
        reaching
            .map(|kustomization| {
                Unread::at(kustomization.file.name.clone(), 1, Obstacle::Elsewhere)
            })
            .collect()
    }

    pub(super) fn resources(&self) -> BTreeSet<&Path> {
        self.0
            .values()
            .flat_map(|kustomization| &kustomization.resources)
            .map(PathBuf::as_path)
            .collect()
    }

    pub(super) fn patches(&self) -> BTreeSet<&Path> {
        self.0
            .values()
            .flat_map(|kustomization| &kustomization.patches)
            .map(PathBuf::as_path)
            .collect()
    }

    /// Returns a build for each kustomization that no other includes.
    pub(super) fn builds(&self) -> Vec<Build<'_>> {
        let included = self.resources();
        let roots = self.0.iter().filter(|(folder, kustomization)| {
            !included.contains(folder.as_path()) && !kustomization.is_component
        });
        roots.map(|(_, root)| self.build(root, &mut |_, _| true)).collect()
    }

    /// Does what [`Self::builds`] does, for files that are not rendered. Their names and labels are then not
    /// the final ones, so a kustomization that changes those of its objects, and not those of their
    /// siblings, makes a group of its own.
    pub(super) fn groups(&self) -> Vec<Build<'_>> {
        let mut waiting: Vec<_> =
            self.builds().iter().map(|build| build.kustomizations[0]).collect();
        let (mut groups, mut done) = (Vec::new(), BTreeSet::new());
        while let Some(root) = waiting.pop() {
            if done.insert(&root.file.path) {
                groups.push(self.build(root, &mut |outer, inner| {
                    let stands_alone = inner.relabels && outer.resources.len() > 1;
                    if stands_alone {
                        waiting.push(inner);
                    }
                    !stands_alone
                }));
            }
        }
        groups
    }

    /// Goes through what `root` includes, breadth first. Each path is visited once, so a cycle ends.
    /// `includes` says whether to follow an outer kustomization into an inner one.
    fn build<'a>(
        &'a self,
        root: &'a Kustomization,
        includes: &mut dyn FnMut(&'a Kustomization, &'a Kustomization) -> bool,
    ) -> Build<'a> {
        let mut build = Build { kustomizations: vec![root], ..Build::default() };
        let (mut next, mut seen) = (0, BTreeSet::from([root.file.folder()]));
        while let Some(&outer) = build.kustomizations.get(next) {
            build.patches.extend(outer.patches.iter().map(PathBuf::as_path));
            for path in outer.resources.iter().filter(|path| seen.insert(path)) {
                match self.0.get(path) {
                    Some(inner) if includes(outer, inner) => build.kustomizations.push(inner),
                    Some(_) => {}
                    None => build.resources.push(path),
                }
            }
            next += 1;
        }
        build
    }
}
