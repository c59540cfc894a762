//! Finds what in a configuration does not do what it seems to.

mod annotations;
mod budget_list;
mod closing;
mod codes;
mod correction;
mod deadlines;
mod pdbs;
mod pool_flaws;
mod pools;
mod repository;
mod shutdown;
mod silence;
mod successors;
mod unread;

use std::sync::Arc;

pub(crate) use codes::CODES;
use codes::Code;
pub use repository::of_repository;

use crate::cluster::{
    Cluster, Counts, Labels, Machine, NodeClass, NodePool, Origin, Pdb, Pod, Workload,
};
use crate::karpenter::Karpenter;
use crate::plan::{Warning, on_version};
use crate::rules::{Settings, Situation};

/// What `lint` found. It serializes as the JSON of `mortise lint`, and displays as its text, at
/// the formatter's width if that has one and with `{:#}` in colour.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Lint {
    /// The findings, the most severe first.
    pub findings: Vec<LintFinding>,
    /// The Karpenter whose rules the findings follow.
    pub karpenter: Karpenter,
    /// The warnings about that Karpenter's version.
    pub warnings: Vec<Warning>,
    /// How many objects were read.
    pub read: Counts,
    /// How many Deployments and the like were read beside those.
    pub workloads: usize,
    /// How many files and streams of a [`Repository`](crate::input::Repository) were looked at.
    pub files: usize,
    /// The findings that an annotation or a comment has silenced.
    pub silenced: Vec<SilencedFinding>,
    /// What could have a finding, and was not checked.
    pub not_checked: Vec<NotChecked>,
    /// Remarks on annotations and comments that were meant to silence a finding, and cannot.
    pub(crate) remarks: Vec<String>,
}

/// A finding that does not count.
#[derive(Debug, Clone, PartialEq, serde::Serialize)]
#[non_exhaustive]
pub struct SilencedFinding {
    /// What was found.
    #[serde(flatten)]
    pub finding: LintFinding,
    /// Why it was silenced, in its author's words.
    pub reason: String,
}

/// A place that was not checked, or not in full.
#[derive(Debug, Clone, PartialEq, serde::Serialize)]
#[non_exhaustive]
pub struct NotChecked {
    /// What kind of thing was not checked, such as `templates`. The words are the same for all of
    /// that kind.
    pub what: &'static str,
    /// The file, or `None` in a live cluster.
    pub file: Option<Arc<str>>,
    /// The line, counted from 1.
    pub line: Option<u64>,
}

/// One mistake, however many objects have it.
#[derive(Debug, Clone, PartialEq, serde::Serialize)]
#[non_exhaustive]
pub struct LintFinding {
    /// Such as `unlimited-reason`.
    pub code: &'static str,
    /// The severity, which follows from the code.
    pub severity: Severity,
    /// The first object that has it, such as `NodePool/general` or `Pod/shop/web`.
    pub object: String,
    /// That object's file. `None` in a live cluster.
    pub file: Option<Arc<str>>,
    /// The line of the field at fault, or else of the object.
    pub line: Option<u64>,
    /// What is wrong.
    pub message: String,
    /// YAML or a command to paste, below a comment that says where.
    pub fix: String,
}

impl LintFinding {
    /// Makes the finding on a config or a policy that cannot be loaded.
    #[doc(hidden)]
    pub fn on_config(
        object: String,
        file: Option<Arc<str>>,
        line: Option<u64>,
        message: String,
    ) -> Self {
        let Code { name: code, severity, .. } = codes::REJECTED_CONFIG;
        let fix = "# Correct it. This prints all the keys, with the settings of the bundled plugins:\nmortise schema config".into();
        Self { code, severity, object, file, line, message, fix }
    }
}

impl NotChecked {
    #[doc(hidden)]
    pub fn new(what: &'static str, file: Option<Arc<str>>, line: Option<u64>) -> Self {
        Self { what, file, line }
    }
}

/// How much a finding matters. The most severe is the greatest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Severity {
    /// Worth knowing.
    Note,
    /// It works, and probably not as was meant.
    Warning,
    /// It is refused, or stops a pool.
    Error,
}

/// An object that a finding can be about.
#[derive(Clone, Copy)]
struct Subject<'a> {
    kind: &'a str,
    namespace: Option<&'a str>,
    name: &'a str,
    origin: &'a Origin,
}

impl<'a> Subject<'a> {
    fn of_pool(pool: &'a NodePool) -> Self {
        Self { kind: "NodePool", namespace: None, name: &pool.name, origin: &pool.origin }
    }

    fn of_class(class: &'a NodeClass) -> Self {
        Self { kind: NodeClass::KIND, namespace: None, name: &class.name, origin: &class.origin }
    }

    fn of_pdb(pdb: &'a Pdb) -> Self {
        Self {
            kind: "PodDisruptionBudget",
            namespace: Some(&pdb.namespace),
            name: &pdb.name,
            origin: &pdb.origin,
        }
    }

    fn of_workload(workload: &'a Workload) -> Self {
        Self {
            kind: &workload.kind,
            namespace: Some(&workload.namespace),
            name: &workload.name,
            origin: &workload.origin,
        }
    }

    fn of_pod(pod: &'a Pod) -> Self {
        Self { kind: "Pod", namespace: Some(&pod.namespace), name: &pod.name, origin: &pod.origin }
    }

    fn of_node(node: &'a Machine) -> Self {
        Self { kind: "Node", namespace: None, name: &node.name, origin: &node.origin }
    }

    fn of_claim(claim: &'a Machine) -> Self {
        Self { kind: "NodeClaim", namespace: None, name: &claim.name, origin: &claim.origin }
    }

    /// A finding at the field `path` of this object. The empty path stands for the whole object.
    fn finding(self, code: Code, path: &str, message: String, fix: String) -> LintFinding {
        LintFinding {
            code: code.name,
            severity: code.severity,
            object: self.label(),
            file: self.origin.file.clone(),
            line: self.line_of(path),
            message,
            fix,
        }
    }

    fn not_checked(self, what: &'static str, path: &str) -> NotChecked {
        NotChecked { what, file: self.origin.file.clone(), line: self.line_of(path) }
    }

    /// An object of a live cluster has no file, and so no line.
    fn line_of(self, path: &str) -> Option<u64> {
        if self.origin.file.is_some() { Some(self.origin.line_of(path)) } else { None }
    }

    fn label(self) -> String {
        match self.namespace {
            Some(namespace) => format!("{}/{namespace}/{}", self.kind, self.name),
            None => format!("{}/{}", self.kind, self.name),
        }
    }
}

#[doc(hidden)]
pub fn lint(situation: &Situation, settings: &Settings) -> Lint {
    let Situation { cluster, karpenter, .. } = situation;
    let mut findings = pools::findings(situation, settings);
    findings.extend(annotations::findings(cluster, karpenter));
    let (on_pdbs, unchecked_pdbs) = pdbs::findings(cluster);
    findings.extend(on_pdbs);
    findings.extend(deadlines::findings(situation));
    findings.extend(successors::findings(cluster));
    findings.extend(shutdown::findings(cluster, karpenter));
    findings.sort_by_key(|finding| std::cmp::Reverse(finding.severity));
    let mut not_checked = unread::behind_variables(cluster);
    not_checked.extend(unchecked_pdbs);
    let mut lint = Lint {
        findings,
        karpenter: karpenter.clone(),
        warnings: on_version(situation, settings),
        read: cluster.counts(),
        workloads: cluster.workloads().len(),
        files: 0,
        silenced: Vec::new(),
        not_checked,
        remarks: Vec::new(),
    };
    silence::by_annotations(&mut lint, cluster);
    lint
}

/// A pod, or the pod template of a workload, which stands for the pods that it will make.
struct PodOrTemplate<'a> {
    subject: Subject<'a>,
    labels: &'a Labels,
    annotations: &'a Labels,
}

/// Each workload's pod template, and then each active pod.
fn pods_and_templates(cluster: &Cluster) -> impl Iterator<Item = PodOrTemplate<'_>> {
    let templates = cluster.workloads().iter().map(|workload| PodOrTemplate {
        subject: Subject::of_workload(workload),
        labels: &workload.labels,
        annotations: &workload.annotations,
    });
    let pods = cluster.nodes().iter().flat_map(|node| node.pods()).chain(cluster.unbound_pods());
    templates.chain(pods.filter(|pod| pod.is_active()).map(|pod| PodOrTemplate {
        subject: Subject::of_pod(pod),
        labels: &pod.labels,
        annotations: &pod.annotations,
    }))
}

/// Names the first of `count` objects, as in `Pod/shop/web and 999 more`.
fn and_more(first: &str, count: usize) -> String {
    if count > 1 { format!("{first} and {} more", count - 1) } else { first.into() }
}

/// Quotes a name for the shell. It may come from any file, and goes into a command that someone
/// will paste.
fn shell_word(name: &str) -> String {
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
    if is_plain {
        name.into()
    } else {
        format!("'{}'", crate::text::printable(name).replace('\'', r"'\''"))
    }
}
