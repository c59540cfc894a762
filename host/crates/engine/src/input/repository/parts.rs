//! Sorts the objects of a repository into groups that may be applied to one cluster. To relate too
//! few costs a finding, and to relate too many makes a false one.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use super::files::Manifest;
use super::kustomize::Kustomizations;
use super::locate::Rendering;
use crate::input::raw::{Body, Object};

#[derive(Default)]
pub(super) struct Group {
    pub(super) objects: Vec<Object>,
    pub(super) is_patch: bool,
    pub(super) rendering: Option<Arc<Rendering>>,
}

/// No group holds two versions of one object. An object may be in several groups, as a base is in
/// each of its overlays. What kustomizations put together goes first, and the other files are
/// grouped by their folders.
pub(super) fn split(
    mut files: Vec<Manifest>,
    rendered: Vec<Manifest>,
    kustomizations: &Kustomizations,
) -> Vec<Group> {
    let (resources, patches) = (kustomizations.resources(), kustomizations.patches());
    let mut patch_objects = Vec::new();
    for file in files.iter_mut().filter(|file| !resources.contains(file.path.as_path())) {
        let is_listed = patches.contains(file.path.as_path());
        let is_patch = |object: &mut Object| is_listed || file.may_be_patch && !is_whole(object);
        patch_objects.extend(file.objects.extract_if(.., is_patch));
    }

    let (mut groups, mut used) = (Vec::new(), BTreeSet::new());
    let by_path: HashMap<&Path, &Manifest> = files.iter().map(|file| (&*file.path, file)).collect();
    let mut seen = HashSet::new();
    for build in kustomizations.groups() {
        // Overlays that only patch a base all come to the same group.
        if !seen.insert((build.resources.clone(), build.sets_replicas())) {
            continue;
        }
        let members = build.resources.iter().filter_map(|path| by_path.get(path));
        let mut members: Vec<Manifest> = members.map(|file| (*file).clone()).collect();
        used.extend(build.resources.iter().copied());
        for object in members.iter_mut().flat_map(|file| &mut file.objects) {
            if let Body::Workload(_, workload) = &mut object.body
                && build.sets_replicas()
            {
                // The build may change the number of replicas, so the one in the file says nothing.
                workload.replicas = None;
            }
        }
        by_folder(members, 0, &mut groups);
    }

    let mut variants: BTreeMap<_, Vec<Manifest>> = BTreeMap::new();
    for file in files.into_iter().filter(|file| !used.contains(file.path.as_path())) {
        variants.entry(file.variant.clone()).or_default().push(file);
    }
    for files in variants.into_values() {
        by_folder(files, 0, &mut groups);
    }
    for Manifest { objects, rendering, .. } in rendered {
        let group = |objects| Group { objects, is_patch: false, rendering: rendering.clone() };
        groups.extend(by_occurrence(objects).into_iter().map(group));
    }
    for mut object in patch_objects {
        if let Body::NodePool(pool) = &mut object.body {
            pool.spelling.take_as_patch();
        }
        groups.push(Group { objects: vec![object], is_patch: true, rendering: None });
    }
    groups.retain(|group| !group.objects.is_empty());
    groups
}

/// Whether an object has what a patch would leave to its base.
fn is_whole(object: &Object) -> bool {
    object.is_stored()
        || match &object.body {
            Body::NodePool(pool) => {
                pool.template.as_ref().is_some_and(|template| template.class.is_some())
            }
            Body::Pdb(pdb) => pdb.selector.is_some(),
            Body::Workload(_, workload) => workload.labels.iter().next().is_some(),
            _ => true,
        }
}

/// Files stay together unless they hold versions of one object. `depth` counts the leading folders
/// that they share.
fn by_folder(files: Vec<Manifest>, depth: usize, groups: &mut Vec<Group>) {
    if files_with_other_versions(&files).is_empty() {
        let objects = files.into_iter().flat_map(|file| file.objects).collect();
        groups.push(Group { objects, ..Group::default() });
        return;
    }
    let mut folders: BTreeMap<_, Vec<Manifest>> = BTreeMap::new();
    for file in files {
        folders
            .entry(file.folder().iter().nth(depth).map(ToOwned::to_owned))
            .or_default()
            .push(file);
    }
    for (folder, files) in folders {
        match folder {
            Some(_) => by_folder(files, depth + 1, groups),
            None => by_file(files, groups),
        }
    }
}

/// Each file that has a version of a contested object is an alternative to the other such files.
fn by_file(files: Vec<Manifest>, groups: &mut Vec<Group>) {
    let contested = files_with_other_versions(&files);
    let (alternatives, common): (Vec<_>, Vec<_>) =
        files.into_iter().enumerate().partition(|(index, _)| contested.contains(index));
    let common: Vec<Object> = common.into_iter().flat_map(|(_, file)| file.objects).collect();
    let is_pdb = |object: &&Object| matches!(object.body, Body::Pdb(_));
    let pdbs: Vec<&Object> = common.iter().filter(is_pdb).collect();
    for mut objects in alternatives.into_iter().flat_map(|(_, file)| by_occurrence(file.objects)) {
        // Findings relate PDBs to workloads, so an alternative gets the common ones that it could meet.
        if objects.iter().any(|object| is_pdb(&object)) {
            objects.extend(
                common.iter().filter(|object| is_pdb(object) || object.is_workload()).cloned(),
            );
        } else if objects.iter().any(Object::is_workload) {
            objects.extend(pdbs.iter().copied().cloned());
        }
        groups.push(Group { objects, ..Group::default() });
    }
    groups.push(Group { objects: common, ..Group::default() });
}

/// Groups the first object of each name, then the second of each, and so on.
fn by_occurrence(objects: Vec<Object>) -> Vec<Vec<Object>> {
    let mut seen = HashMap::new();
    let count =
        |object| *seen.entry(Object::key(object)).and_modify(|count| *count += 1).or_insert(0);
    let occurrences: Vec<usize> = objects.iter().map(count).collect();
    let mut groups = vec![Vec::new(); occurrences.iter().max().map_or(0, |most| most + 1)];
    for (object, occurrence) in objects.into_iter().zip(occurrences) {
        groups[occurrence].push(object);
    }
    groups
}

/// Returns the indexes of the files that hold an object of which there is another version. Copies
/// from an API server are one object, of which the newest counts, and so are equal copies in a dump.
fn files_with_other_versions(files: &[Manifest]) -> BTreeSet<usize> {
    let mut copies: HashMap<_, Vec<(usize, &Object)>> = HashMap::new();
    for (file_index, file) in files.iter().enumerate() {
        for object in &file.objects {
            copies.entry(object.key()).or_default().push((file_index, object));
        }
    }
    let is_dump = files.iter().any(Manifest::has_machines);
    copies.retain(|_, copies| {
        copies.sort_by_key(|(_, copy)| copy.resource_version);
        copies.windows(2).any(|pair| {
            let (a, b) = (pair[0].1, pair[1].1);
            !a.is_stored() && !is_dump || a.conflicts_with(b)
        })
    });
    copies.into_values().flatten().map(|(file_index, _)| file_index).collect()
}
