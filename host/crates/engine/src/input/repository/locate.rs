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
    /// The command, such as `kustomize build overlays/prod`.
    pub(crate) command: String,
    pub(super) text: String,
    /// The documents of `text`. Each has the kustomization or `Chart.yaml` as its file.
    objects: Vec<Excerpt>,
    /// The documents of the resources or templates.
    bases: Vec<Excerpt>,
    /// The documents of the patches, kustomizations or values. An earlier one overrides a later one.
    changes: Vec<Excerpt>,
}

impl Rendering {
    pub(super) fn new(
        command: &str,
        root: &Text,
        text: String,
        bases: Vec<SourceFile>,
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
            bases: cut(bases),
            changes: cut(changes),
        }
    }

    pub(crate) fn locate(&self, line: u64) -> (Text, u64) {
        let after = self.objects.partition_point(|object| object.first_line <= line);
        let object = &self.objects[after.saturating_sub(1)];
        self.source_of(object, line).unwrap_or((object.file.clone(), 1))
    }

    /// Tries the likeliest sources first: the same key and value, then the value alone, then the
    /// key alone, and at last the start of the object.
    fn source_of(&self, object: &Excerpt, line: u64) -> Option<(Text, u64)> {
        let line_index = line.checked_sub(object.first_line)? as usize;
        let wanted = Entry::of(object.text.lines().nth(line_index)?);
        let base = self.base_of(object);
        let in_base = |matches: Predicate<'_>| base?.find(matches);
        let in_changes = |matches: Predicate<'_>| {
            let mut relevant = self.changes.iter().filter(|change| change.may_change(object));
            relevant.find_map(|change| change.find(matches))
        };
        let is_same = |entry: Entry<'_>| entry.key == wanted.key && entry.value == wanted.value;
        let start = || in_base(&|entry| entry.key == "apiVersion" || entry.key == "kind");
        let preferred = match wanted.key {
            "apiVersion" | "kind" => start(),
            // A patch replaces a whole list, so it wins over a line that its base has too.
            "budgets" | "nodes" | "reasons" | "schedule" | "duration"
                if template_of(&object.text).is_none() =>
            {
                in_changes(&is_same)
            }
            _ => None,
        };
        preferred
            .or_else(|| in_base(&is_same))
            .or_else(|| in_changes(&is_same))
            .or_else(|| {
                in_changes(&|entry| !wanted.value.is_empty() && entry.value == wanted.value)
            })
            .or_else(|| in_base(&|entry| entry.key == wanted.key))
            .or_else(start)
    }

    /// Finds the document that an object was made from. Helm names its template. kustomize does
    /// not, but keeps a resource's name within the name that it prints.
    fn base_of(&self, object: &Excerpt) -> Option<&Excerpt> {
        let (template, name) = (template_of(&object.text), object.name.as_ref()?);
        let likeness = |base: &Excerpt| {
            let named = base.name.as_ref().filter(|own| name.contains(*own));
            (base.kind == object.kind, named.map(String::len))
        };
        let bases =
            self.bases.iter().filter(|base| template.is_none_or(|path| base.file.ends_with(path)));
        let best = bases.min_by_key(|base| std::cmp::Reverse(likeness(base)))?;
        let has_kind_and_name = matches!(likeness(best), (true, Some(_)));
        if template.is_some() || has_kind_and_name { Some(best) } else { None }
    }
}

type Predicate<'a> = &'a dyn Fn(Entry<'_>) -> bool;

impl Excerpt {
    /// Whether this document may change the object. A patch of another object does not.
    fn may_change(&self, object: &Self) -> bool {
        let is_named =
            object.name.as_ref().zip(self.name.as_ref()).is_none_or(|(a, b)| a.contains(b));
        match self.kind.as_deref() {
            None | Some("Kustomization" | "Component") => true,
            _ => self.kind == object.kind && is_named,
        }
    }

    fn find(&self, matches: Predicate<'_>) -> Option<(Text, u64)> {
        let line_index = self.text.lines().position(|line| matches(Entry::of(line)))?;
        Some((self.file.clone(), self.first_line + line_index as u64))
    }
}

/// Returns at least one excerpt, even of an empty text.
fn excerpts(file: &Text, text: &str) -> Vec<Excerpt> {
    let excerpt = |Document { text, lines }| {
        let names = text.lines().filter(|line| Entry::of(line).key == "name");
        let outermost = names.min_by_key(|line| line.len() - line.trim_start().len());
        let kind = text.lines().find(|line| line.starts_with("kind:"));
        let [kind, name] = [kind, outermost].map(|line| Some(Entry::of(line?).value.into()));
        Excerpt { file: file.clone(), first_line: lines.start, text: text.into(), kind, name }
    };
    documents(text).into_iter().map(excerpt).collect()
}

/// Returns the path of a document's template within its chart, if Helm printed the document.
pub(super) fn template_of(document: &str) -> Option<&str> {
    let source = document.lines().find_map(|line| line.strip_prefix("# Source: "))?;
    Some(source.split_once('/')?.1)
}

/// A line's key and value, without dash, quotes and comment.
struct Entry<'a> {
    key: &'a str,
    value: &'a str,
}

impl<'a> Entry<'a> {
    fn of(line: &'a str) -> Self {
        let line = line.split(" #").next().unwrap_or(line).trim_start_matches([' ', '-']);
        let (key, value) = line.split_once(':').unwrap_or(("", line));
        Self { key: key.trim_matches('"'), value: value.trim().trim_matches(['"', '\'']) }
    }
}
