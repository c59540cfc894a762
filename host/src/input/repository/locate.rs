//! Finds the line of a source file that a line of rendered text came from. The programs keep no
//! such record, so this goes by keys and values.

use std::path::Path;

use super::documents::{Document, documents};
use crate::cluster::Text;

#[derive(Debug)]
pub(super) struct SourceFile {
    pub(super) name: Text,
    pub(super) text: String,
}

/// One document of a source, or of the rendered text.
#[derive(Debug)]
struct Excerpt {
    file: Text,
    first_line: u64,
    text: String,
    kind: Option<String>,
    name: Option<String>,
}

/// What `kustomize build` or `helm template` printed, and of which files.
#[derive(Debug)]
pub(crate) struct Rendering {
    /// Such as `kustomize build overlays/prod`.
    pub(crate) command: String,
    pub(super) text: String,
    /// They have the name of the kustomization or `Chart.yaml`.
    objects: Vec<Excerpt>,
    /// Resources or templates.
    homes: Vec<Excerpt>,
    /// Patches, kustomizations or values. The first wins.
    changes: Vec<Excerpt>,
}

impl Rendering {
    pub(super) fn new(
        command: &str,
        root: &Text,
        text: String,
        homes: Vec<SourceFile>,
        changes: Vec<SourceFile>,
    ) -> Self {
        let folder = Path::new(&**root).parent().filter(|path| !path.as_os_str().is_empty());
        let command = format!("{command} {}", folder.unwrap_or(Path::new(".")).display());
        let cut = |files: Vec<SourceFile>| {
            files.iter().flat_map(|file| excerpts(&file.name, &file.text)).collect()
        };
        Self {
            command,
            objects: excerpts(root, &text),
            text,
            homes: cut(homes),
            changes: cut(changes),
        }
    }

    pub(crate) fn locate(&self, line: u64) -> (Text, u64) {
        let after = self.objects.partition_point(|object| object.first_line <= line);
        let object = &self.objects[after.saturating_sub(1)];
        self.source_of(object, line).unwrap_or((object.file.clone(), 1))
    }

    fn source_of(&self, object: &Excerpt, line: u64) -> Option<(Text, u64)> {
        let (key, value) =
            entry(object.text.lines().nth(line.checked_sub(object.first_line)? as usize)?);
        let home = self.home_of(object);
        let in_home = |is_it: Test<'_>| home?.find(is_it);
        let in_changes = |is_it: Test<'_>| {
            self.changes
                .iter()
                .filter(|each| each.may_change(object))
                .find_map(|each| each.find(is_it))
        };
        let is_same = |each: (&str, &str)| each == (key, value);
        let start = || in_home(&|(key, _)| key == "apiVersion" || key == "kind");
        match key {
            "apiVersion" | "kind" => start(),
            // A patch replaces a whole list, so it wins over a line that its base has too.
            "budgets" | "nodes" | "reasons" | "schedule" | "duration"
                if template_of(&object.text).is_none() =>
            {
                in_changes(&is_same)
            }
            _ => None,
        }
        .or_else(|| in_home(&is_same))
        .or_else(|| in_changes(&is_same))
        .or_else(|| in_changes(&|(_, each)| !value.is_empty() && each == value))
        .or_else(|| in_home(&|(each, _)| each == key))
        .or_else(start)
    }

    /// Helm names the template. kustomize keeps the name of a resource within the one it prints.
    fn home_of(&self, object: &Excerpt) -> Option<&Excerpt> {
        let (template, name) = (template_of(&object.text), object.name.as_ref()?);
        let likeness = |each: &Excerpt| {
            let named = each.name.as_ref().filter(|own| name.contains(*own));
            (each.kind == object.kind, named.map(String::len))
        };
        let homes =
            self.homes.iter().filter(|each| template.is_none_or(|path| each.file.ends_with(path)));
        let best = homes.min_by_key(|each| std::cmp::Reverse(likeness(each)))?;
        (template.is_some() || matches!(likeness(best), (true, Some(_)))).then_some(best)
    }
}

/// Of a line's key and value.
type Test<'a> = &'a dyn Fn((&str, &str)) -> bool;

impl Excerpt {
    /// Not if it is a patch of another object.
    fn may_change(&self, object: &Self) -> bool {
        let is_named =
            object.name.as_ref().zip(self.name.as_ref()).is_none_or(|(a, b)| a.contains(b));
        match self.kind.as_deref() {
            None | Some("Kustomization" | "Component") => true,
            _ => self.kind == object.kind && is_named,
        }
    }

    fn find(&self, is_it: Test<'_>) -> Option<(Text, u64)> {
        let place = self.text.lines().position(|line| is_it(entry(line)))?;
        Some((self.file.clone(), self.first_line + place as u64))
    }
}

/// There is at least one.
fn excerpts(file: &Text, text: &str) -> Vec<Excerpt> {
    let excerpt = |Document { text, lines }| {
        let names = text.lines().filter(|line| entry(line).0 == "name");
        let outermost = names.min_by_key(|line| line.len() - line.trim_start().len());
        let kind = text.lines().find(|line| line.starts_with("kind:"));
        let [kind, name] = [kind, outermost].map(|line| Some(entry(line?).1.into()));
        Excerpt { file: file.clone(), first_line: lines.start, text: text.into(), kind, name }
    };
    documents(text).into_iter().map(excerpt).collect()
}

/// Its path in the chart, if Helm printed the document.
pub(super) fn template_of(document: &str) -> Option<&str> {
    let source = document.lines().find_map(|line| line.strip_prefix("# Source: "))?;
    Some(source.split_once('/')?.1)
}

/// A line's key and value, without dash, quotes and comment.
fn entry(line: &str) -> (&str, &str) {
    let line = line.split(" #").next().unwrap_or(line).trim_start_matches([' ', '-']);
    let (key, value) = line.split_once(':').unwrap_or(("", line));
    (key.trim_matches('"'), value.trim().trim_matches(['"', '\'']))
}
