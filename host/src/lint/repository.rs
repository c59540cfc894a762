//! Joins the findings on the parts of a repository.

use std::collections::HashMap;
use std::hash::Hash;

use super::codes::{ALWAYS_BLOCKED, REDUNDANT_BUDGET, UNLIMITED_REASON};
use super::{Lint, LintFinding, NotChecked, silence, unread};
use crate::input::{Part, Repository};
use crate::text::some_of;

/// These turn on fields that a patch may leave to its base.
const NEED_WHOLE_OBJECTS: [&str; 3] = [UNLIMITED_REASON.0, ALWAYS_BLOCKED.0, REDUNDANT_BUDGET.0];

pub(crate) fn of_repository<E>(
    repository: &Repository,
    lint_part: impl Fn(&Part) -> Result<Lint, E>,
) -> Result<Lint, E> {
    let mut commands: HashMap<_, Vec<&str>> = HashMap::new();
    let mut lints = Vec::new();
    for part in &repository.parts {
        let mut lint = lint_part(part)?;
        if part.is_patch {
            lint.findings.retain(|finding| !NEED_WHOLE_OBJECTS.contains(&finding.code));
            lint.not_checked.extend(part.cluster.pools().iter().map(|pool| NotChecked {
                what: "NodePools as kustomize patches them",
                file: pool.origin.file.clone(),
                line: Some(pool.origin.line),
            }));
        }
        if let Some(rendering) = &part.rendering {
            let silenced = lint.silenced.iter_mut().map(|each| &mut each.finding);
            let findings = lint.findings.iter_mut().chain(silenced);
            let places = findings.map(|each| (&mut each.file, &mut each.line));
            let places = places
                .chain(lint.not_checked.iter_mut().map(|each| (&mut each.file, &mut each.line)));
            for (file, line) in
                places.filter(|(file, _)| file.as_deref() == Some(&rendering.command))
            {
                (*file, *line) = line.map(|line| rendering.locate(line)).unzip();
            }
            for finding in &lint.findings {
                commands.entry(identity(finding)).or_default().push(&rendering.command);
            }
        }
        lints.push(lint);
    }

    let mut whole = lints.remove(0);
    for lint in lints {
        whole.findings.extend(lint.findings);
        whole.silenced.extend(lint.silenced);
        whole.not_checked.extend(lint.not_checked);
        whole.remarks.extend(lint.remarks);
        let new: Vec<_> =
            lint.warnings.into_iter().filter(|each| !whole.warnings.contains(each)).collect();
        whole.warnings.extend(new);
        if whole.karpenter.is_assumed() {
            whole.karpenter = lint.karpenter;
        }
    }
    whole.findings.extend(repository.unread.iter().filter_map(unread::finding));
    whole.not_checked.extend(repository.unread.iter().map(unread::not_checked));
    keep_first(&mut whole.findings, identity);
    for finding in &mut whole.findings {
        if let Some(commands) = commands.get(&identity(finding)) {
            let commands = commands.iter().map(|command| format!("`{command}`"));
            finding.message += &format!(" (in the output of {})", some_of(commands, 3));
        }
    }
    silence::by_comments(&mut whole, &repository.comments);
    keep_first(&mut whole.silenced, |each| identity(&each.finding));
    keep_first(&mut whole.not_checked, |each| (each.what, each.file.clone(), each.line));
    keep_first(&mut whole.remarks, String::clone);
    if repository.parts.len() > 1 || !repository.unread.is_empty() {
        whole
            .findings
            .sort_by_key(|each| (std::cmp::Reverse(each.severity), each.file.clone(), each.line));
    }
    Ok(Lint {
        read: repository.counts,
        workloads: repository.workloads,
        files: repository.files,
        ..whole
    })
}

/// A base has its findings in each overlay.
fn identity(finding: &LintFinding) -> impl Hash + Eq + use<> {
    (
        finding.code,
        finding.file.clone(),
        finding.line,
        finding.object.clone(),
        finding.message.clone(),
    )
}

fn keep_first<T, K: Hash + Eq>(items: &mut Vec<T>, key: impl Fn(&T) -> K) {
    let mut seen = std::collections::HashSet::new();
    items.retain(|item| seen.insert(key(item)));
}
