//! Runs `kustomize build` and `helm template`, and reads what they print in place of their sources.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;

use super::documents::documents;
use super::files::{Manifest, name_of, text_of};
use super::kinds::kinds_in;
use super::locate::{Rendering, SourceFile, template_of};
use super::{Obstacle, RepositoryInput, Unread};
use crate::cluster::Text;
use crate::input::reader::Source;
use crate::input::{Fault, InputError};
use crate::text::clipped;

const KUSTOMIZE: &str = "kustomize build";
const HELM: &str = "helm template";

impl RepositoryInput {
    /// Renders every kustomization and chart, and returns what they print. The files that a
    /// rendering replaces are dropped from `self`.
    pub(super) fn render_all(&mut self) -> Result<Vec<Manifest>, InputError> {
        let mut renderings = self.render_kustomizations()?;
        renderings.extend(self.render_charts()?);
        Ok(renderings.into_iter().map(|rendering| self.read_rendering(rendering)).collect())
    }

    fn render_kustomizations(&mut self) -> Result<Vec<Rendering>, InputError> {
        let (mut renderings, mut replaced) = (Vec::new(), HashSet::new());
        let mut failed = Vec::new();
        self.kustomizations.read_included();
        for build in self.kustomizations.builds() {
            let root = &build.kustomizations[0].file;
            let text = match run(KUSTOMIZE, root)? {
                Ok(text) => text,
                Err(failure) => {
                    self.unread.push(failure);
                    failed.extend(build.resources.iter().chain(&build.patches).copied());
                    continue;
                }
            };
            let own = build.kustomizations.iter().map(|kustomization| &*kustomization.file.path);
            let changes: Vec<_> = build.patches.iter().copied().chain(own).collect();
            replaced.extend(changes.iter().chain(&build.resources).copied());
            let source = |path: &&Path| source_file(root, path);
            let (changes, bases) = (changes.iter().map(source), build.resources.iter().map(source));
            renderings.push(Rendering::new(
                KUSTOMIZE,
                &root.name,
                text,
                bases.collect(),
                changes.collect(),
            ));
        }
        // A file that a failed build needs is still checked as it is written.
        for path in failed {
            replaced.remove(path);
        }
        self.manifests.retain(|file| !replaced.contains(&*file.path));
        self.unread.retain(|unread| {
            let is_replaced =
                || resolved(&unread.file).is_some_and(|path| replaced.contains(&*path));
            unread.obstacle == Obstacle::Embedded || !is_replaced()
        });
        Ok(renderings)
    }

    fn render_charts(&mut self) -> Result<Vec<Rendering>, InputError> {
        let mut renderings = Vec::new();
        let charts = std::mem::take(&mut self.charts);
        for chart in &charts {
            let folder = chart.folder();
            // Helm renders a subchart with its parent, and cannot render a library.
            let is_inner =
                charts.iter().any(|outer| folder.starts_with(outer.folder().join("charts")));
            if is_inner || text_of(&chart.path).lines().any(|line| line.trim() == "type: library") {
                continue;
            }
            match run(HELM, chart)? {
                Ok(text) => renderings.push(self.replace_chart(chart, text)),
                Err(failure) => self.unread.push(failure),
            }
        }
        Ok(renderings)
    }

    /// Drops what was read of a chart's templates. A template stays reported as unread only for the
    /// kinds of which it has more than Helm has printed.
    fn replace_chart(&mut self, chart: &Manifest, text: String) -> Rendering {
        let folder = chart.folder();
        let (mut templates, mut rendered) = (BTreeSet::new(), Vec::new());
        for document in documents(&text) {
            let source = folder.join(template_of(document.text).unwrap_or_default());
            rendered
                .extend(kinds_in(&document).into_iter().map(|(_, kind)| (source.clone(), kind)));
            templates.insert(source);
        }
        let is_helper = |path: &Path| {
            path.starts_with(folder)
                && path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"_"))
        };
        self.manifests.retain(|file| !templates.contains(&file.path) && !is_helper(&file.path));
        self.unread.retain_mut(|unread| {
            let Some(path) = resolved(&unread.file).filter(|path| path.starts_with(folder)) else {
                return true;
            };
            let is_replaced = templates.contains(&path) || is_helper(&path);
            if is_replaced || path == folder.join("values.yaml") {
                // A helper or a value may end up in any template.
                let is_its = |source: &PathBuf| *source == path || !templates.contains(&path);
                let source = text_of(&path);
                let written: Vec<_> = documents(&source).iter().flat_map(kinds_in).collect();
                unread.kinds.retain(|kind| {
                    let made =
                        rendered.iter().filter(|(source, made)| made == kind && is_its(source));
                    made.count() < written.iter().filter(|(_, written)| written == kind).count()
                });
                if unread.kinds.is_empty() {
                    return false;
                }
            }
            let is_unchecked = matches!(unread.obstacle, Obstacle::Template(_))
                || is_replaced
                    && matches!(unread.obstacle, Obstacle::OpenValues | Obstacle::OpenBranches);
            if is_unchecked && path.iter().any(|name| name == "templates") {
                unread.obstacle = Obstacle::NotRendered;
            }
            true
        });
        let bases = templates.iter().filter(|path| path.is_file());
        let bases = bases.map(|path| source_file(chart, path)).collect();
        let values = source_file(chart, &folder.join("values.yaml"));
        Rendering::new(HELM, &chart.name, text, bases, vec![values])
    }

    fn read_rendering(&mut self, rendering: Rendering) -> Manifest {
        let mut file = Manifest::of_stream(&rendering.command);
        let (known, comments) = (self.unread.len(), self.comments.len());
        if let Err(fault) = self.read(&mut file, rendering.text.as_bytes(), Source::InRepository) {
            self.unread.push(Unread::at(file.name.clone(), 1, Obstacle::Broken(fault.cause)));
        }
        // The sources have told of their comments, and of what is embedded in them.
        self.comments.truncate(comments);
        for mut unread in self.unread.split_off(known) {
            (unread.file, unread.line) = rendering.locate(unread.line);
            let is_reported = self.unread.iter().any(|earlier| {
                earlier.file == unread.file
                    && earlier.line == unread.line
                    && earlier.obstacle == unread.obstacle
            });
            if !is_reported && unread.obstacle != Obstacle::Embedded {
                self.unread.push(unread);
            }
        }
        Manifest { rendering: Some(Arc::new(rendering)), ..file }
    }
}

fn resolved(name: &str) -> Option<PathBuf> {
    Path::new(name).canonicalize().ok()
}

/// Reads a source, and names it relative to the same folder as `root`'s name is.
fn source_file(root: &Manifest, path: &Path) -> SourceFile {
    let (mut name, mut above) = (Path::new(&*root.name).to_owned(), root.path.as_path());
    // `name` and `above` climb together, until they are at a folder that holds `path`.
    while !path.starts_with(above)
        && let Some(parent) = above.parent()
    {
        if name.file_name().is_none() || !name.pop() {
            name.push("..");
        }
        above = parent;
    }
    let name: Text = name_of(&name.join(path.strip_prefix(above).unwrap_or(path)));
    SourceFile { name, text: text_of(path) }
}

/// Runs a command in the file's folder. The outer error is for a program that cannot be started.
fn run(command: &'static str, file: &Manifest) -> Result<Result<String, Unread>, InputError> {
    let (program, verb) = command.split_once(' ').unwrap_or_default();
    let mut process = Command::new(program);
    process.args([verb, "."]).current_dir(file.folder()).stdin(Stdio::null());
    let output = process.env("GIT_TERMINAL_PROMPT", "0").output().map_err(|error| {
        let cause = format!(
            "it cannot be rendered, as `{program}` does not start: {error}\n\
             install {program} in a folder on PATH, or leave this folder out with --exclude"
        );
        Fault { position: None, cause }.within(&file.name)
    })?;
    if output.status.success() {
        return Ok(Ok(String::from_utf8_lossy(&output.stdout).into()));
    }
    let said = String::from_utf8_lossy(&output.stderr);
    let complaint = said.lines().find(|line| line.starts_with("Error")).unwrap_or(said.trim());
    let obstacle = Obstacle::RenderFailed(command, clipped(complaint, 400));
    Ok(Err(Unread::at(file.name.clone(), 1, obstacle)))
}
