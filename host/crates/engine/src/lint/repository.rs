//! Joins the findings on the parts of a repository.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

use super::codes::{ALWAYS_BLOCKED, REDUNDANT_BUDGET, UNLIMITED_REASON};
use super::{Lint, LintFinding, NotChecked, silence, unread};
use crate::input::{Part, Repository};
use crate::text::some_of;

/// These findings depend on fields that a patch may leave to its base.
const NEED_WHOLE_OBJECTS: [&str; 3] =
    [UNLIMITED_REASON.name, ALWAYS_BLOCKED.name, REDUNDANT_BUDGET.name];

/// Lints each part of a repository, and joins the results so that each finding appears once.
#[doc(hidden)]
pub fn of_repository<E>(
    repository: &Repository,
    on_configs: Vec<LintFinding>,
    lint_part: impl Fn(&Part) -> Result<Lint, E>,
) -> Result<Lint, E> {
    // This notes which commands rendered the object of each finding.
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
            // A line of a command's output is of no use to a reader, so it is traced to its source.
            let trace = |file: &mut Option<Arc<str>>, line: &mut Option<u64>| {
                if file.as_deref() == Some(&rendering.command) {
                    (*file, *line) = line.map(|line| rendering.locate(line)).unzip();
                }
            };
            let silenced = lint.silenced.iter_mut().map(|silenced| &mut silenced.finding);
            for finding in lint.findings.iter_mut().chain(silenced) {
                trace(&mut finding.file, &mut finding.line);
            }
            for unchecked in &mut lint.not_checked {
                trace(&mut unchecked.file, &mut unchecked.line);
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
            lint.warnings.into_iter().filter(|warning| !whole.warnings.contains(warning)).collect();
        whole.warnings.extend(new);
        if whole.karpenter.is_assumed() {
            whole.karpenter = lint.karpenter;
        }
    }
    whole.findings.splice(..0, on_configs);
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
    keep_first(&mut whole.silenced, |silenced| identity(&silenced.finding));
    keep_first(&mut whole.not_checked, |unchecked| {
        (unchecked.what, unchecked.file.clone(), unchecked.line)
    });
    keep_first(&mut whole.remarks, String::clone);
    if repository.parts.len() > 1 || !repository.unread.is_empty() {
        whole.findings.sort_by_key(|finding| {
            (std::cmp::Reverse(finding.severity), finding.file.clone(), finding.line)
        });
    }
    Ok(Lint {
        read: repository.counts,
        workloads: repository.workloads,
        files: repository.files,
        ..whole
    })
}

/// What makes two findings the same. A kustomize base has its findings again in each overlay.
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
