//! The JSON of `mortise lint`.

use schemars::JsonSchema;
use serde::{Serialize, Serializer};

use super::sources::KarpenterEntry;
use super::values::FormatVersion;
use crate::lint::{Lint, LintFinding};

impl Serialize for Lint {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        LintDocument::new(self).serialize(serializer)
    }
}

/// What in a repository or a cluster does not do what it seems to.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(in crate::report) struct LintDocument<'a> {
    version: FormatVersion,
    karpenter: KarpenterEntry,
    /// The findings, the most severe first.
    findings: Vec<FindingEntry<'a>>,
    /// The findings that an annotation or a comment has silenced.
    silenced: Vec<SilencedEntry<'a>>,
    checked: CheckedEntry,
    /// What could have a finding, and was not checked.
    not_checked: Vec<NotCheckedEntry<'a>>,
}

#[derive(Serialize, JsonSchema)]
struct FindingEntry<'a> {
    /// The kind of mistake, such as `unlimited-reason`.
    code: &'static str,
    /// `error`, `warning` or `note`. The code decides it.
    severity: String,
    /// The first object that has the mistake, such as NodePool/general or Pod/shop/web.
    object: &'a str,
    /// That object's file. Null in a live cluster.
    file: Option<&'a str>,
    /// The line of the field at fault, or else of the object.
    line: Option<u64>,
    /// What is wrong, for people.
    message: &'a str,
    /// YAML or a command to paste, below a comment that says where.
    fix: &'a str,
}

#[derive(Serialize, JsonSchema)]
struct SilencedEntry<'a> {
    #[serde(flatten)]
    finding: FindingEntry<'a>,
    /// Why the finding was silenced, in its author's words.
    reason: &'a str,
}

/// How many files and objects were checked.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct CheckedEntry {
    files: usize,
    node_classes: usize,
    /// To fail where no NodePool was found, test `.checked.nodePools > 0`.
    node_pools: usize,
    pdbs: usize,
    workloads: usize,
}

#[derive(Serialize, JsonSchema)]
struct NotCheckedEntry<'a> {
    /// What was not checked, such as `templates`.
    what: &'static str,
    /// Its file. Null in a live cluster.
    file: Option<&'a str>,
    /// Its line, counted from 1.
    line: Option<u64>,
}

impl<'a> LintDocument<'a> {
    fn new(lint: &'a Lint) -> Self {
        let silenced = lint.silenced.iter().map(|silenced| SilencedEntry {
            finding: FindingEntry::new(&silenced.finding),
            reason: &silenced.reason,
        });
        let not_checked = lint.not_checked.iter().map(|skipped| NotCheckedEntry {
            what: skipped.what,
            file: skipped.file.as_deref(),
            line: skipped.line,
        });
        Self {
            version: FormatVersion,
            karpenter: KarpenterEntry::new(&lint.karpenter),
            findings: lint.findings.iter().map(FindingEntry::new).collect(),
            silenced: silenced.collect(),
            checked: CheckedEntry {
                files: lint.files,
                node_classes: lint.read.node_classes,
                node_pools: lint.read.node_pools,
                pdbs: lint.read.pdbs,
                workloads: lint.workloads,
            },
            not_checked: not_checked.collect(),
        }
    }
}

impl<'a> FindingEntry<'a> {
    fn new(finding: &'a LintFinding) -> Self {
        Self {
            code: finding.code,
            severity: finding.severity.to_string(),
            object: &finding.object,
            file: finding.file.as_deref(),
            line: finding.line,
            message: &finding.message,
            fix: &finding.fix,
        }
    }
}
