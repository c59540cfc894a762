//! What a file seems to hold beyond the objects that were read of it.

use std::collections::BTreeMap;

use super::Dialect;
use super::documents::{Document, documents};
use super::files::{Form, Manifest};
use super::kinds::{KARPENTERS, could_have_a_finding, karpenters_api, kinds_in, patches_a_pool};
use crate::cluster::Text;
use crate::input::Fault;
use crate::input::merge::Skipped;
use crate::input::variables::has_template_tags;

/// A part of a file that was not checked, or not in full.
#[derive(Debug)]
pub(crate) struct Unread {
    pub(crate) file: Text,
    pub(crate) line: u64,
    pub(crate) obstacle: Obstacle,
    /// The kinds that it seems to hold, and that could have a finding.
    pub(crate) kinds: Vec<&'static str>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Obstacle {
    /// A template, or an object in it, that cannot be read without its values.
    Template(Dialect),
    /// A template that was read, with its expressions as variables.
    OpenValues,
    /// The same, but some of its branches could not be read.
    OpenBranches,
    /// A program in a general language makes NodePools.
    Generator,
    Broken(String),
    /// The object is a part of another, or of a values file.
    Embedded,
    Script,
    /// A kustomization changes a NodePool.
    Patches,
    /// A kustomization takes resources from outside the folders that were named.
    Elsewhere,
    OldApi {
        api_version: String,
        kind: String,
        name: Option<String>,
    },
    /// The command, and its complaint.
    RenderFailed(&'static str, String),
    /// The chart's default values leave the object out.
    NotRendered,
}

impl Unread {
    pub(super) fn at(file: Text, line: u64, obstacle: Obstacle) -> Self {
        Self { file, line, obstacle, kinds: Vec::new() }
    }
}

/// What the decoder made of a piece. Of a document's pieces, the greatest counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Decoded {
    Nothing,
    OldApi,
    Object,
    /// A NodePool that no API server has stored.
    PoolManifest,
    /// A fault, by its index among the file's faults.
    Fault(usize),
}

pub(super) fn of_old_api(file: &Manifest, piece: Skipped) -> Option<Unread> {
    let Skipped::OldApi { line, type_name, name } = piece else { return None };
    let obstacle =
        Obstacle::OldApi { api_version: type_name.api_version, kind: type_name.kind, name };
    Some(Unread::at(file.name.clone(), line, obstacle))
}

/// Finds where a program names a NodePool as a kind, or makes one with a library's type.
pub(super) fn of_generator(file: &Manifest) -> Option<Unread> {
    let text = super::files::text_of(&file.path);
    if !text.contains("NodePool") || !text.contains("karpenter") && !text.contains("Karpenter") {
        return None;
    }
    let makes_one = |line: &str| {
        ["\"NodePool\"", "'NodePool'", "kind: NodePool", "NodePool(", "NodePool{", "NodePool {"]
            .iter()
            .any(|sign| line.contains(sign))
    };
    Some(Unread::at(
        file.name.clone(),
        text.lines().position(makes_one)? as u64 + 1,
        Obstacle::Generator,
    ))
}

/// Returns an entry for each object of an old API, and one for each other obstacle in the file.
/// `settings` are the lines of the kubelet settings that were read of it.
pub(super) fn of_file(
    file: &Manifest,
    text: &str,
    skipped: Vec<Skipped>,
    settings: impl Iterator<Item = u64>,
) -> Vec<Unread> {
    let (mut old, mut faults) = (Vec::new(), Vec::new());
    let mut pieces: BTreeMap<u64, Decoded> = settings.map(|line| (line, Decoded::Object)).collect();
    pieces.extend(file.objects.iter().map(|object| {
        let is_manifest = object.is_pool() && !object.is_stored();
        (object.origin.line, if is_manifest { Decoded::PoolManifest } else { Decoded::Object })
    }));
    for piece in skipped {
        match piece {
            Skipped::Faulty(line, fault) => {
                pieces.insert(line, Decoded::Fault(faults.len()));
                faults.push(fault);
            }
            Skipped::OldApi { line, .. } => {
                pieces.entry(line).or_insert(Decoded::OldApi);
                old.extend(of_old_api(file, piece));
            }
        }
    }
    // Other projects have a `NodePool` or a `Provisioner` too.
    let is_karpenters =
        ["karpenter", "Karpenter", "odeClass"].iter().any(|word| text.contains(word));
    let (documents, mut unread) = (documents(text), Vec::<Unread>::new());
    for (index, document) in documents.iter().enumerate() {
        // What lies beyond the text that was searched goes with the last document.
        let end = if index + 1 == documents.len() { u64::MAX } else { document.lines.end };
        let decoded = pieces.range(document.lines.start..end).map(|(_, decoded)| *decoded).max();
        let Some(mut found) =
            of_document(file, document, decoded.unwrap_or(Decoded::Nothing), &faults)
        else {
            continue;
        };
        found.kinds.retain(|kind| is_karpenters || !KARPENTERS.contains(kind));
        if found.kinds.is_empty()
            && !matches!(found.obstacle, Obstacle::Broken(_) | Obstacle::Patches)
        {
            continue;
        }
        found.kinds.retain(|kind| could_have_a_finding(kind, document.text));
        match unread.iter_mut().find(|earlier| earlier.obstacle == found.obstacle) {
            Some(earlier) if earlier.kinds.is_empty() && !found.kinds.is_empty() => {
                *earlier = found
            }
            Some(earlier) => earlier.kinds.extend(found.kinds),
            None => unread.push(found),
        }
    }
    for entry in &mut unread {
        let mut seen = std::collections::HashSet::new();
        entry.kinds.retain(|kind| seen.insert(*kind));
    }
    old.into_iter().chain(unread).collect()
}

fn of_document(
    file: &Manifest,
    document: &Document<'_>,
    decoded: Decoded,
    faults: &[Fault],
) -> Option<Unread> {
    let (text, is_template) = (document.text, file.form == Form::Template);
    let is_open = || is_template && text.contains("${") || has_template_tags(text);
    let mut position = None;
    let obstacle = match decoded {
        Decoded::OldApi => return None,
        // Pods and dumps have the tags of other programs in their scripts and annotations.
        Decoded::Object if !is_template => return None,
        Decoded::Object | Decoded::PoolManifest if is_open() => Obstacle::OpenValues,
        Decoded::Object | Decoded::PoolManifest => return None,
        Decoded::Fault(_) if is_template || is_open() => {
            Obstacle::Template(Dialect::of(file, text))
        }
        Decoded::Fault(fault_index) => {
            position = faults[fault_index].position;
            let is_for_kubernetes =
                text.contains("apiVersion") || text.contains("kind") || file.form == Form::Toml;
            if !is_for_kubernetes {
                return None;
            }
            Obstacle::Broken(faults[fault_index].cause.lines().next()?.into())
        }
        Decoded::Nothing if file.form == Form::Script => Obstacle::Script,
        // This is a scenario, as `plugin record` prints one.
        Decoded::Nothing if text.contains("\nobjects:") && text.contains("\nexpect:") => {
            return None;
        }
        Decoded::Nothing if patches_a_pool(text) => Obstacle::Patches,
        Decoded::Nothing if matches!(file.form, Form::Terraform | Form::Program) || is_open() => {
            Obstacle::Template(Dialect::of(file, text))
        }
        Decoded::Nothing if text.lines().any(|line| line.trim_end() == "kind: NodePool") => {
            karpenters_api(document)?;
            Obstacle::Broken("a NodePool has the apiVersion karpenter.sh/v1".into())
        }
        Decoded::Nothing => Obstacle::Embedded,
    };
    let mut kinds = kinds_in(document);
    // A broken document of one of Karpenter's APIs may lack its kind, or have it misspelt.
    if kinds.is_empty() && matches!(obstacle, Obstacle::Broken(_)) {
        let kind = if text.contains("karpenter.k8s.aws/v") { "EC2NodeClass" } else { "NodePool" };
        kinds.extend(karpenters_api(document).map(|line| (line, kind)));
    }
    let line = position.map(|position| position.line).or(kinds.first().map(|(line, _)| *line));
    let kinds = kinds.into_iter().map(|(_, kind)| kind).collect();
    Some(Unread {
        file: file.name.clone(),
        line: line.unwrap_or(document.lines.start),
        obstacle,
        kinds,
    })
}
