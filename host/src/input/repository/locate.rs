//! Finds the line of a source file that a line of rendered text came from. The programs keep no
//! such record, so this goes by keys and values.

use std::path::Path;

use super::documents::{Document, documents};
use super::files::Manifest;
use crate::cluster::Text;

#[derive(Debug)]
pub(super) struct SourceFile {
    pub(super) name: Text,
    pub(super) text: String,
}

/// What `kustomize build` or `helm template` printed, and of which files.
#[derive(Debug)]
pub(crate) struct Rendering {
    /// Such as `kustomize build overlays/prod`.
    pub(crate) command: String,
    pub(super) text: String,
    /// The kustomization or `Chart.yaml`.
    root: Text,
    /// Resources or templates.
    homes: Vec<SourceFile>,
    /// Patches, kustomizations or values. The first wins.
    changes: Vec<SourceFile>,
}

impl Rendering {
    pub(super) fn new(
        command: &str,
        root: &Manifest,
        text: String,
        homes: Vec<SourceFile>,
        changes: Vec<SourceFile>,
    ) -> Self {
        let folder = Path::new(&*root.name).parent().filter(|path| !path.as_os_str().is_empty());
        let command = format!("{command} {}", folder.unwrap_or(Path::new(".")).display());
        Self { command, text, root: root.name.clone(), homes, changes }
    }

    pub(crate) fn locate(&self, line: u64) -> (Text, u64) {
        let all = documents(&self.text);
        let found = all.iter().find(|each| each.lines.contains(&line));
        found.and_then(|document| self.source_of(document, line)).unwrap_or((self.root.clone(), 1))
    }

    fn source_of(&self, object: &Document<'_>, line: u64) -> Option<(Text, u64)> {
        let (key, value) = entry(object.numbered().find(|(number, _)| *number == line)?.1);
        let home = self.home_of(object);
        let in_home = |is_it: &dyn Fn((&str, &str)) -> bool| {
            let (file, document) = home.as_ref()?;
            Some((file.name.clone(), find(document, is_it)?))
        };
        let in_changes = |is_it: &dyn Fn((&str, &str)) -> bool| {
            self.changes.iter().find_map(|file| {
                let documents = documents(&file.text);
                let mut relevant = documents.iter().filter(|each| may_change(each, object));
                Some((file.name.clone(), relevant.find_map(|each| find(each, is_it))?))
            })
        };
        let is_same = |each: (&str, &str)| each == (key, value);
        let start = || in_home(&|(key, _)| key == "apiVersion" || key == "kind");
        match key {
            "apiVersion" | "kind" => start(),
            // A patch replaces a whole list, so it wins over a line that its base has too.
            _ if key == "budgets" || line_is_in_budgets(object, line) => in_changes(&is_same),
            _ => None,
        }
        .or_else(|| in_home(&is_same))
        .or_else(|| in_changes(&is_same))
        .or_else(|| in_changes(&|(_, each)| !value.is_empty() && each == value))
        .or_else(|| in_home(&|(each, _)| each == key))
        .or_else(start)
    }

    /// Helm names the template. kustomize keeps the name of a resource within the one it prints.
    fn home_of(&self, object: &Document<'_>) -> Option<(&SourceFile, Document<'_>)> {
        let template = object.text.lines().find_map(|line| line.strip_prefix("# Source: "));
        let template = template.and_then(|path| path.split_once('/')).map(|(_, path)| path);
        let files =
            self.homes.iter().filter(|file| template.is_none_or(|path| file.name.ends_with(path)));
        let all =
            files.flat_map(|file| documents(&file.text).into_iter().map(move |each| (file, each)));
        let (kind, name) = (value_of(object, "kind"), value_of(object, "name")?);
        let likeness = |each: &Document<'_>| {
            let named = value_of(each, "name").filter(|own| name.contains(own));
            (value_of(each, "kind") == kind, named.map(str::len))
        };
        let best = all.min_by_key(|(_, each)| std::cmp::Reverse(likeness(each)))?;
        (template.is_some() || matches!(likeness(&best.1), (true, Some(_)))).then_some(best)
    }
}

/// Not if it is a patch of another object.
fn may_change(change: &Document<'_>, object: &Document<'_>) -> bool {
    let kind = change.text.lines().find_map(|line| line.strip_prefix("kind:")).map(str::trim);
    let is_named = || {
        value_of(object, "name").zip(value_of(change, "name")).is_none_or(|(a, b)| a.contains(b))
    };
    match kind {
        None | Some("Kustomization" | "Component") => true,
        _ => kind == value_of(object, "kind") && is_named(),
    }
}

fn line_is_in_budgets(object: &Document<'_>, line: u64) -> bool {
    let key = object.numbered().find(|(number, _)| *number == line).map(|(_, text)| entry(text).0);
    matches!(key, Some("nodes" | "reasons" | "schedule" | "duration"))
}

fn find(document: &Document<'_>, is_it: &dyn Fn((&str, &str)) -> bool) -> Option<u64> {
    document.numbered().find(|(_, line)| is_it(entry(line))).map(|(number, _)| number)
}

/// Of the least indented line that has the key.
fn value_of<'a>(document: &Document<'a>, key: &str) -> Option<&'a str> {
    let lines = document.text.lines().filter(|line| entry(line).0 == key);
    lines.min_by_key(|line| line.len() - line.trim_start().len()).map(|line| entry(line).1)
}

/// A line's key and value, without dash, quotes and comment.
fn entry(line: &str) -> (&str, &str) {
    let line = line.split(" #").next().unwrap_or(line).trim_start_matches([' ', '-']);
    let (key, value) = line.split_once(':').unwrap_or(("", line));
    (key.trim_matches('"'), value.trim().trim_matches(['"', '\'']))
}
