//! What was not checked, and the findings on that.

use super::codes::{Code, OLD_API, UNREAD_TEMPLATE, UNREADABLE_FILE};
use super::{LintFinding, NotChecked, Subject};
use crate::cluster::Cluster;
use crate::input::{Comment, Dialect, KARPENTERS, Obstacle, Unread};

pub(super) fn not_checked(Unread { file, line, obstacle, .. }: &Unread) -> NotChecked {
    let what = match obstacle {
        Obstacle::Template(_) => "templates",
        Obstacle::OpenBranches => "some branches of templates, and the values that they leave open",
        Obstacle::Generator => "programs that generate NodePools",
        Obstacle::OpenValues => "the values that templates leave open",
        Obstacle::Broken(_) => "what cannot be read (-f FILE says why)",
        Obstacle::Embedded => "objects within other objects or values",
        Obstacle::Script => "objects within shell scripts",
        Obstacle::Patches => "NodePools as kustomize patches them",
        Obstacle::Elsewhere => "resources that kustomizations take from elsewhere",
        Obstacle::OldApi { .. } => "objects of APIs before Karpenter 1.0",
        Obstacle::RenderFailed(..) => "what failed to render",
        Obstacle::NotRendered => "templates that a chart's default values turn off",
    };
    NotChecked { what, file: Some(file.clone()), line: Some(*line) }
}

/// What could not be checked because its values are variables.
pub(super) fn behind_variables(cluster: &Cluster) -> Vec<NotChecked> {
    let pools = cluster.pools().iter().filter_map(|pool| {
        Some(Subject::of_pool(pool).not_checked(
            "the budgets of NodePools with variables in spec.disruption",
            pool.spelling.variables.first()?,
        ))
    });
    let classes = cluster.classes().iter().map(|class| (&class.declaration, &class.origin));
    let files = cluster.settings_files().iter().map(|file| (&file.declaration, &file.origin));
    let hidden = classes.chain(files).filter(|(declaration, _)| declaration.has_variables);
    let settings = hidden.map(|(_, origin)| NotChecked {
        what: "shutdown settings behind variables",
        file: origin.file.clone(),
        line: Some(origin.line),
    });
    pools.chain(settings).collect()
}

pub(super) fn finding(Unread { file, line, obstacle, kinds }: &Unread) -> Option<LintFinding> {
    let finding = |code: Code, object: String, message, fix: String| {
        let (file, line) = (Some(file.clone()), Some(*line));
        Some(LintFinding {
            code: code.name,
            severity: code.severity,
            object,
            file,
            line,
            message,
            fix,
        })
    };
    let holds = format!("seems to hold {}", list(kinds));

    let (message, advice) = match obstacle {
        Obstacle::OldApi { api_version, kind, name } => {
            let successor = match &**kind {
                "Provisioner" | "NodePool" => "karpenter.sh/v1\nkind: NodePool",
                "Machine" | "NodeClaim" => "karpenter.sh/v1\nkind: NodeClaim",
                _ => "karpenter.k8s.aws/v1\nkind: EC2NodeClass",
            };
            return finding(
                OLD_API,
                name.as_ref().map_or(kind.clone(), |name| format!("{kind}/{name}")),
                format!(
                    "This {kind} is of {api_version}, an API from before Karpenter 1.0, so it was not checked"
                ),
                format!(
                    "# Delete it if it is no longer applied. Or else migrate it by Karpenter's upgrade guide, as its fields have changed too:\napiVersion: {successor}"
                ),
            );
        }
        Obstacle::RenderFailed(command, complaint) => (
            format!(
                "`{command}` failed in this folder, so its output was not checked: {complaint}"
            ),
            "Run that command in the folder, and fix what it reports.",
        ),
        _ if kinds.is_empty() => return None,
        Obstacle::Script
        | Obstacle::Patches
        | Obstacle::Elsewhere
        | Obstacle::Generator
        | Obstacle::OpenValues
        | Obstacle::OpenBranches => return None,
        Obstacle::Template(dialect) => (
            format!(
                "This template {holds}, which cannot be read without its values, and was not checked"
            ),
            how_to_render(*dialect),
        ),
        Obstacle::Embedded => (
            format!("This file {holds} within another object or value, where it was not checked"),
            "Pipe the object itself into `mortise lint -f -`, or add --render if this is the values.yaml of a chart.",
        ),
        Obstacle::Broken(cause) => (
            format!("This file {holds}, and was not checked, as it cannot be read: {cause}"),
            "Fix the file.",
        ),
        Obstacle::NotRendered => (
            format!(
                "This template {holds}, which the chart's default values leave out, so it was not checked"
            ),
            "Lint it with your values: `helm template CHART -f VALUES | mortise lint -f -`.",
        ),
    };
    // Only a broken file of Karpenter's kinds is an error. Of other kinds a repository also has
    // patches, which are not whole objects.
    let is_karpenters = kinds.iter().any(|kind| KARPENTERS.contains(kind));
    let code = if is_karpenters && matches!(obstacle, Obstacle::Broken(_)) {
        UNREADABLE_FILE
    } else {
        UNREAD_TEMPLATE
    };
    let fix = format!(
        "# {advice} To leave the file unchecked, use --exclude, or add this comment to it:\n# {} {}: REASON",
        Comment::WORD,
        code.name
    );
    finding(code, format!("File/{}", file.rsplit('/').next()?), message, fix)
}

fn how_to_render(dialect: Dialect) -> &'static str {
    match dialect {
        Dialect::Helm => {
            "Lint what it becomes: add --render, or run `helm template CHART -f VALUES | mortise lint -f -`."
        }
        Dialect::Jinja => "Have Ansible or Jinja fill it in, and lint the result.",
        Dialect::Terraform => {
            "Lint what it becomes: the cluster after `terraform apply`, or the manifest from `terraform console` with `mortise lint -f -`."
        }
        Dialect::Other => "Pipe what `jsonnet` or `cue export` prints into `mortise lint -f -`.",
    }
}

/// Lists kinds as in `a NodePool and an EC2NodeClass`.
fn list(kinds: &[&str]) -> String {
    let article =
        |kind: &&str| format!("{} {kind}", if kind.starts_with(['A', 'E']) { "an" } else { "a" });
    kinds.iter().map(article).collect::<Vec<_>>().join(" and ")
}
