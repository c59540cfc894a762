//! The annotations and comments that silence a finding.

use foldhash::HashMap;

use super::codes::{CODES, UNREAD_TEMPLATE};
use super::{Lint, LintFinding, SilencedFinding, Subject};
use crate::cluster::{Cluster, Origin, Text};
use crate::input::Comment;
use crate::spelling::unknown;

pub(super) fn by_annotations(lint: &mut Lint, cluster: &Cluster) {
    let subjects = (cluster.pools().iter().map(Subject::of_pool))
        .chain(cluster.classes().iter().map(Subject::of_class))
        .chain(cluster.pdbs().all().iter().map(|pdb| Subject::of_pdb(pdb)))
        .chain(cluster.workloads().iter().map(Subject::of_workload));
    let mut silencer = Silencer::new(lint);
    for subject in subjects {
        let entries = subject.origin.silences.iter().flat_map(|text| text.lines());
        for entry in entries.filter(|entry| !entry.trim().is_empty()) {
            let (label, key) = (subject.label(), Origin::SILENCES);
            let location = format!("the annotation {key} of {label}");
            silencer
                .silence(entry, &location, &subject.origin.file, |finding| finding.object == label);
        }
    }
    silencer.finish();
}

pub(super) fn by_comments(lint: &mut Lint, comments: &[Comment]) {
    let mut silencer = Silencer::new(lint);
    for Comment { file, line, lines, text } in comments {
        let location = format!("the comment at {file}:{line}");
        silencer.silence(text, &location, &Some(file.clone()), |finding| {
            // An unread template's finding is about the whole file, so a comment anywhere in it
            // counts.
            finding.code == UNREAD_TEMPLATE.name
                || finding.line.is_some_and(|line| lines.contains(&line))
        });
    }
    silencer.finish();
}

/// Moves a lint's findings to its silenced ones.
struct Silencer<'a> {
    lint: &'a mut Lint,
    /// The findings in their order, with `None` for each that has been silenced.
    findings: Vec<Option<LintFinding>>,
    /// The indexes of each file's findings.
    by_file: HashMap<Option<Text>, Vec<usize>>,
}

impl<'a> Silencer<'a> {
    fn new(lint: &'a mut Lint) -> Self {
        let mut by_file: HashMap<_, Vec<_>> = HashMap::default();
        for (index, finding) in lint.findings.iter().enumerate() {
            by_file.entry(finding.file.clone()).or_default().push(index);
        }
        Self { findings: lint.findings.drain(..).map(Some).collect(), by_file, lint }
    }

    /// Silences the file's findings that `covers` accepts, if they have the code of `entry`, which reads
    /// `CODE: REASON`. A malformed entry becomes a remark that names its `location`.
    fn silence(
        &mut self,
        entry: &str,
        location: &str,
        file: &Option<Text>,
        covers: impl Fn(&LintFinding) -> bool,
    ) {
        let entry = entry.trim_start_matches(':').trim();
        let (code, reason) = entry.split_once([':', ' ']).unwrap_or((entry, ""));
        let reason = reason.trim();
        let codes = CODES.map(|code| code.name);
        if !codes.contains(&code) {
            let mistake = unknown("code", code, &codes);
            self.lint.remarks.push(format!("{location} silences nothing: {mistake}"));
        } else if reason.is_empty() {
            self.lint.remarks.push(format!(
                "{location} silences nothing: it gives no reason; write `{code}: REASON`"
            ));
        } else {
            for &index in self.by_file.get(file).into_iter().flatten() {
                let is_meant = |finding: &mut LintFinding| finding.code == code && covers(finding);
                if let Some(finding) = self.findings[index].take_if(is_meant) {
                    self.lint.silenced.push(SilencedFinding { finding, reason: reason.into() });
                }
            }
        }
    }

    fn finish(self) {
        self.lint.findings.extend(self.findings.into_iter().flatten());
    }
}
