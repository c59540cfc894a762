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
            let place = format!("the annotation {key} of {label}");
            lint.silence(entry, &place, |finding| {
                finding.object == label && finding.file == subject.origin.file
            });
        }
    }
}

pub(super) fn by_comments(lint: &mut Lint, comments: &[Comment]) {
    for Comment { file, line, lines, text } in comments {
        lint.silence(text, &format!("the comment at {file}:{line}"), |finding| {
            // That finding is about the whole file.
            let is_within = finding.code == UNREAD_TEMPLATE.0
                || finding.line.is_some_and(|line| lines.contains(&line));
            finding.file.as_ref() == Some(file) && is_within
        });
    }
}

impl Lint {
    /// `entry` is `CODE: REASON`.
    fn silence(&mut self, entry: &str, place: &str, covers: impl Fn(&LintFinding) -> bool) {
        let entry = entry.trim_start_matches(':').trim();
        let (code, reason) = entry.split_once([':', ' ']).unwrap_or((entry, ""));
        let (codes, reason) = (CODES.map(|code| code.0), reason.trim());
        let mistake = if !codes.contains(&code) {
            unknown("code", code, &codes)
        } else if reason.is_empty() {
            format!("it gives no reason; write `{code}: REASON`")
        } else {
            let found = self.findings.extract_if(.., |each| each.code == code && covers(each));
            let silenced = found.map(|finding| SilencedFinding { finding, reason: reason.into() });
            return self.silenced.extend(silenced);
        };
        self.remarks.push(format!("{place} silences nothing: {mistake}"));
    }
}
