//! Which files of a repository are looked at, and what their names tell.

use std::io::Read;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use ignore::WalkBuilder;
use ignore::gitignore::GitignoreBuilder;

use super::locate::Rendering;
use crate::cluster::Text;
use crate::input::raw::{Body, Object};
use crate::input::source::{is_manifest, walk};
use crate::input::{Fault, as_utf8};

/// This much of a file is searched for templates and comments. A larger one is a dump.
pub(super) const MOST_SEARCHED: u64 = 8 << 20;

pub(super) const KUSTOMIZATIONS: [&str; 3] =
    ["kustomization.yaml", "kustomization.yml", "Kustomization"];
const TEMPLATES: [&str; 10] =
    ["in", "tpl", "tftpl", "tmpl", "gotmpl", "template", "envsubst", "j2", "jinja", "jinja2"];
const TERRAFORM: [&str; 3] = ["tf", "tofu", "hcl"];
const PROGRAMS: [&str; 3] = ["jsonnet", "libsonnet", "cue"];
const GENERATORS: [&str; 12] =
    ["go", "py", "ts", "js", "mjs", "java", "kt", "cs", "rb", "nix", "pkl", "k"];

/// Each folder in one of these is applied apart from the others.
const COLLECTIONS: [&str; 9] = [
    "overlays",
    "clusters",
    "envs",
    "environments",
    "regions",
    "examples",
    "samples",
    "blueprints",
    "patterns",
];
const STAGES: [&str; 9] =
    ["dev", "development", "test", "qa", "uat", "stage", "staging", "prod", "production"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    Data,
    Toml,
    Kustomization,
    Chart,
    /// A file that is YAML once another program has filled it in.
    Template,
    Terraform,
    /// Jsonnet and the like.
    Program,
    /// Source code, such as that of CDK or Pulumi.
    Generator,
    Script,
}

impl Form {
    fn of(path: &Path) -> Option<Self> {
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        let extension = extension.to_str()?;
        Some(match &*path.file_name()?.to_string_lossy() {
            name if KUSTOMIZATIONS.contains(&name) => Self::Kustomization,
            "Chart.yaml" => Self::Chart,
            _ if extension == "toml" => Self::Toml,
            _ if is_manifest(path) => Self::Data,
            _ if TEMPLATES.contains(&extension) => Self::Template,
            _ if TERRAFORM.contains(&extension) => Self::Terraform,
            _ if PROGRAMS.contains(&extension) => Self::Program,
            _ if GENERATORS.contains(&extension) => Self::Generator,
            _ if extension == "sh" => Self::Script,
            _ => return None,
        })
    }

    /// Most files of a repository need no parser to be told from a manifest.
    pub(super) fn may_be_read(self, text: &str) -> bool {
        match self {
            Self::Terraform
            | Self::Program
            | Self::Generator
            | Self::Script
            | Self::Kustomization
            | Self::Chart => false,
            Self::Toml => true,
            Self::Data | Self::Template => {
                ["kind", "apiVersion", "kubeletconfig"].iter().any(|key| text.contains(key))
            }
        }
    }
}

/// A file or a stream, and the objects in it.
#[derive(Debug, Clone)]
pub(super) struct Manifest {
    pub(super) name: Text,
    /// The file's path with its links resolved, which is empty for a stream.
    pub(super) path: PathBuf,
    pub(super) form: Form,
    /// The overlay, cluster or example that the file is in, judged by the names of its folders.
    /// It is empty for none.
    pub(super) variant: PathBuf,
    /// Whether its name or its text suggests a patch. What a kustomization says overrides this.
    pub(super) may_be_patch: bool,
    pub(super) rendering: Option<Arc<Rendering>>,
    pub(super) objects: Vec<Object>,
}

impl Manifest {
    /// `named` is what the user named: the folder that the file was found in, or else the file itself.
    pub(super) fn new(file: &Path, named: &Path) -> Self {
        let within = file.strip_prefix(named).unwrap_or(file);
        let words = |name: &std::ffi::OsStr| -> Vec<String> {
            let name = name.to_string_lossy().to_lowercase();
            name.split(|c: char| !c.is_alphanumeric()).map(String::from).collect()
        };
        let is_called = |path: &Path, names: &[&str]| {
            let words = path.file_name().map(words).unwrap_or_default();
            words.iter().any(|word| names.contains(&word.as_str()))
        };
        let variant =
            file.ancestors().skip(1).take(within.iter().count().saturating_sub(1)).find(|folder| {
                is_called(folder, &STAGES)
                    || folder.parent().is_some_and(|parent| is_called(parent, &COLLECTIONS))
            });
        Self {
            name: name_of(file),
            path: file.canonicalize().unwrap_or_else(|_| file.into()),
            form: Form::of(file).unwrap_or(Form::Data),
            variant: variant.map(Path::to_owned).unwrap_or_default(),
            may_be_patch: is_called(file, &["patch"])
                || within.parent().is_some_and(|folder| folder.ends_with("patches")),
            rendering: None,
            objects: Vec::new(),
        }
    }

    pub(super) fn of_stream(name: &str) -> Self {
        Self { name: name.into(), ..Self::new(Path::new(""), Path::new("")) }
    }

    pub(super) fn has_machines(&self) -> bool {
        self.objects.iter().any(|object| matches!(object.body, Body::Node(_) | Body::NodeClaim(_)))
    }

    pub(super) fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }
}

/// Names a file without a leading `./`, as git and the services around it do.
pub(super) fn name_of(path: &Path) -> Text {
    let path: PathBuf = path.components().filter(|part| *part != Component::CurDir).collect();
    path.display().to_string().into()
}

/// Returns no text for a file that cannot be read, since the walk has reported that already.
pub(super) fn text_of(path: &Path) -> String {
    let mut bytes = Vec::new();
    let file = std::fs::File::open(path).and_then(as_utf8);
    let _ = file.and_then(|file| file.take(MOST_SEARCHED).read_to_end(&mut bytes));
    String::from_utf8_lossy(&bytes).into()
}

/// A file that the walk has found, or a path that it could not follow.
type Found = Result<PathBuf, (PathBuf, Fault)>;

/// Lists the files of a known form in a folder and below it. A pattern in `excluded` is matched
/// against the path within the folder, and also against the path as the user wrote it.
pub(super) fn below(folder: &Path, excluded: &[String]) -> Result<Vec<Found>, Fault> {
    std::fs::read_dir(folder)?;
    let invalid = |error| Fault {
        position: None,
        cause: format!("a pattern to exclude is invalid: {error}"),
    };
    let mut patterns = GitignoreBuilder::new("");
    patterns.allow_unclosed_class(false);
    for pattern in excluded {
        let pattern = pattern.strip_prefix("./").map_or(pattern.clone(), |rest| format!("/{rest}"));
        patterns.add_line(None, &pattern).map_err(invalid)?;
    }
    let (patterns, top) = (patterns.build().map_err(invalid)?, folder.to_owned());
    let is_in_git = folder.canonicalize()?.ancestors().any(|above| above.join(".git").exists());
    let mut builder = WalkBuilder::new(folder);
    // One person's own ignore files would make CI and a laptop differ.
    builder.standard_filters(false).git_ignore(true).require_git(is_in_git).parents(is_in_git);
    builder.filter_entry(move |entry| {
        let (path, is_folder) = (entry.path(), entry.file_type().is_some_and(|kind| kind.is_dir()));
        let names =
            [path.strip_prefix(&top).unwrap_or(path), path.strip_prefix(".").unwrap_or(path)];
        !names.iter().any(|name| patterns.matched(name, is_folder).is_ignore())
    });
    let found = |builder: &mut WalkBuilder| {
        Vec::from_iter(walk(builder, folder, |path| Form::of(path).is_some()))
    };
    // Whoever names a folder in which git ignores every file, such as one of dumps, means those.
    let tracked = found(&mut builder);
    Ok(if tracked.is_empty() { found(builder.git_ignore(false)) } else { tracked })
}
