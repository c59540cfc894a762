//! The annotations and comments that silence a finding.

use super::codes::{CODES, UNREAD_TEMPLATE};
use super::{Lint, LintFinding, SilencedFinding, Subject};
use crate::cluster::{Cluster, Origin};
use crate::input::Comment;
use crate::spelling::unknown;

pub(super) fn by_annotations(lint: &mut Lint, cluster: &Cluster) {
    let subjects = (cluster.pools().iter().map(Subject::of_pool))
        .chain(cluster.classes().iter().map(Subject::of_class))
        .chain(cluster.pdbs().all().iter().map(|pdb| Subject::of_pdb(pdb)))
        .chain(cluster.workloads().iter().map(Subject::of_workload));
    for subject in subjects {
        let entries = subject.origin.silences.iter().flat_map(|text| text.lines());
        for entry in entries.filter(|entry| !entry.trim().is_empty()) {
            let (label, key) = (subject.label(), Origin::SILENCES);
            let location = format!("the annotation {key} of {label}");
            lint.silence(entry, &location, |finding| {
                finding.object == label && finding.file == subject.origin.file
            });
        }
    }
}

pub(super) fn by_comments(lint: &mut Lint, comments: &[Comment]) {
    for Comment { file, line, lines, text } in comments {
        lint.silence(text, &format!("the comment at {file}:{line}"), |finding| {
            // An unread template's finding is about the whole file, so a comment anywhere in it
            // counts.
            let is_within = finding.code == UNREAD_TEMPLATE.name
                || finding.line.is_some_and(|line| lines.contains(&line));
            finding.file.as_ref() == Some(file) && is_within
        });
    }
}

impl Lint {
    /// Silences the findings that `covers` accepts, if they have the code of `entry`, which reads
    /// `CODE: REASON`. A malformed entry becomes a remark that names its `location`.
    fn silence(&mut self, entry: &str, location: &str, covers: impl Fn(&LintFinding) -> bool) {
        let entry = entry.trim_start_matches(':').trim();
        let (code, reason) = entry.split_once([':', ' ']).unwrap_or((entry, ""));
        let reason = reason.trim();
        let codes = CODES.map(|code| code.name);
        if !codes.contains(&code) {
            let mistake = unknown("code", code, &codes);
            self.remarks.push(format!("{location} silences nothing: {mistake}"));
        } else if reason.is_empty() {
            self.remarks.push(format!(
                "{location} silences nothing: it gives no reason; write `{code}: REASON`"
            ));
        } else {
            for finding in
                self.findings.extract_if(.., |finding| finding.code == code && covers(finding))
            {
                self.silenced.push(SilencedFinding { finding, reason: reason.into() });
            }
        }
    }
}
