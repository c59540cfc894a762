//! Reads what can be known of a template without its values.
//!
//! A template has several readings, which between them have each of its branches. A reading is a
//! manifest in which each expression is a variable, and is checked as any other manifest is.

mod choices;
mod tags;
mod terraform;
mod text;

use std::collections::{BTreeSet, HashSet};

pub(super) use terraform::Module;

use super::documents::documents;
use super::files::{Form, Manifest};
use super::kinds::{KARPENTERS, could_have_a_finding, kinds_in};
use super::{Obstacle, RepositoryInput, Unread};
use crate::input::merge::Skipped;
use crate::input::reader::Source;
use crate::input::variables::has_template_tags;

/// A larger template is reported as unread. Real ones are under a tenth of this.
const MOST_BYTES: usize = 256 << 10;

/// The language of a template.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Dialect {
    /// Go's templates, which helmfile and gomplate have too.
    Helm,
    Jinja,
    /// A `.tf` file, or the text of `templatefile`.
    Terraform,
    /// Jsonnet, CUE and the like, which are not read.
    Other,
}

impl Dialect {
    pub(super) fn of(file: &Manifest, text: &str) -> Self {
        let has_extension = |names: &[&str]| names.iter().any(|name| file.name.ends_with(name));
        match file.form {
            Form::Terraform => Self::Terraform,
            Form::Program => Self::Other,
            _ if has_extension(&[".j2", ".jinja", ".jinja2"])
                || text.contains("{% ")
                || text.contains("{%-") =>
            {
                Self::Jinja
            }
            _ if text.contains("{{") && !has_extension(&[".tftpl"]) => Self::Helm,
            _ => Self::Terraform,
        }
    }
}

struct Readings {
    texts: Vec<String>,
    /// Whether they have every branch.
    is_complete: bool,
}

/// The offsets at which a text's lines start.
struct Lines(Vec<usize>);

impl Lines {
    fn of(text: &str) -> Self {
        Self([0].into_iter().chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect())
    }

    fn count(&self) -> usize {
        self.0.len()
    }

    /// The index of the line, from 0.
    fn index_at(&self, offset: usize) -> usize {
        self.0.partition_point(|start| *start <= offset) - 1
    }
}

/// Makes a variable that is named after an expression, with no sign that means something in YAML.
fn variable(expression: &str) -> String {
    let subject = expression.split('|').next().unwrap_or_default();
    let words = subject.split(|c: char| !c.is_ascii_alphanumeric() && !"_-".contains(c));
    let words = words.filter(|word| !["", "index", "toYaml", "include", "quote"].contains(word));
    let name = Vec::from_iter(words).join(".");
    format!("${{{:.60}}}", if name.is_empty() { "value" } else { &name })
}

/// Many charts choose a PDB's API by the cluster's version, and every cluster of today has `policy/v1`.
fn with_version_of_pdb(document: &str) -> String {
    let is_pdb = document.lines().any(|line| line.trim_end() == "kind: PodDisruptionBudget");
    let line_of = |line| {
        if is_pdb && str::starts_with(line, "apiVersion: ${") {
            "apiVersion: policy/v1\n"
        } else {
            line
        }
    };
    document.split_inclusive('\n').map(line_of).collect()
}

impl RepositoryInput {
    /// Reads a template's objects into its manifest, and returns what could not be read of it.
    pub(super) fn read_template(&mut self, file: &mut Manifest, source: &str) -> Vec<Unread> {
        let dialect = Dialect::of(file, source);
        let readings = match dialect {
            _ if source.len() > MOST_BYTES => None,
            Dialect::Terraform if file.form == Form::Terraform => {
                let module = self
                    .modules
                    .entry(file.folder().into())
                    .or_insert_with(|| Module::of_folder(file.folder()));
                terraform::readings(source, module).ok()
            }
            Dialect::Other => None,
            _ => text::readings(source, dialect, &|_| None),
        };
        let Readings { texts, mut is_complete } =
            readings.unwrap_or(Readings { texts: Vec::new(), is_complete: true });

        // These are the lines on which the objects that have been read name their kinds.
        let (mut read, mut old) = (BTreeSet::new(), Vec::new());
        let mut seen = HashSet::new();
        file.objects.clear();
        for text in &texts {
            for document in documents(text) {
                let kinds = Vec::from_iter(kinds_in(&document).into_iter().map(|(line, _)| line));
                let padding = "\n".repeat(document.lines.start as usize - 1);
                if kinds.is_empty() || !seen.insert((document.lines.start, document.text)) {
                    continue;
                }
                let settings_before = self.input.object_set.settings_files.len();
                let text = padding + &with_version_of_pdb(document.text);
                let failed =
                    self.input.read(&file.name, text.as_bytes(), Source::InRepository).is_err();
                let (objects, skipped) = (
                    self.input.object_set.take_objects(),
                    std::mem::take(&mut self.input.object_set.skipped),
                );
                let has_settings = self.input.object_set.settings_files.len() > settings_before;
                if !objects.is_empty()
                    || has_settings
                    || !failed && matches!(skipped[..], [Skipped::OldApi { .. }])
                {
                    read.extend(kinds);
                } else {
                    is_complete = false;
                }
                old.extend(
                    skipped.into_iter().filter_map(|piece| super::unread::of_old_api(file, piece)),
                );
                file.objects.extend(objects);
            }
        }
        // A template that has both APIs in its branches chooses by the version of its Karpenter.
        if file.form != Form::Terraform
            && file.objects.iter().any(|object| KARPENTERS.contains(&&*object.key().0.name()))
        {
            old.retain(|unread| {
                let mut lines = texts.iter().map(|text| text.lines().nth(unread.line as usize - 1));
                lines.all(|line| line.is_some_and(|line| !line.trim().is_empty()))
            });
        }

        let (mut open, mut closed) = (Vec::new(), Vec::new());
        let is_template = |text| file.form != Form::Data || has_template_tags(text);
        for document in documents(source).into_iter().filter(|document| is_template(document.text))
        {
            let wanted = kinds_in(&document)
                .into_iter()
                .filter(|(_, kind)| could_have_a_finding(kind, document.text));
            for (line, kind) in wanted {
                if read.contains(&line) {
                    open.push((line, kind));
                } else {
                    closed.push((line, kind));
                }
            }
        }
        let obstacle = if is_complete || !closed.is_empty() {
            Obstacle::OpenValues
        } else {
            Obstacle::OpenBranches
        };
        for (obstacle, found) in [(obstacle, open), (Obstacle::Template(dialect), closed)] {
            if let Some(&(line, _)) = found.first() {
                let kinds = BTreeSet::from_iter(found.into_iter().map(|(_, kind)| kind));
                old.push(Unread {
                    kinds: kinds.into_iter().collect(),
                    ..Unread::at(file.name.clone(), line, obstacle)
                });
            }
        }
        old
    }
}
