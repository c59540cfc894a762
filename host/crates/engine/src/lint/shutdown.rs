//! The findings on the kubelet's shutdown settings.

use super::codes::{
    DROPPED_SETTING, INVALID_SHUTDOWN, NEEDS_NEWER_KARPENTER, NO_SHUTDOWN_GRACE, REJECTED_NODECLASS,
};
use super::{LintFinding, Subject};
use crate::cluster::{Cluster, Node};
use crate::karpenter::{Behaviour, Karpenter};
use crate::kubelet::{
    Declaration, Dropped, Key, KubeletVersion, PriorityGroup, SettingsFormat, ShutdownSettings,
    ShutdownState, Value, Wanted,
};
use crate::rules::{SettingsSource, class_of};
use crate::time::Duration;

/// What a fix gives a group that has no time: the default grace period of a pod.
const SOME_GRACE: i64 = 30;

pub(super) fn findings(cluster: &Cluster, karpenter: &Karpenter) -> Vec<LintFinding> {
    let mut findings = Vec::new();
    for pool in cluster.pools() {
        let subject = Subject::of_pool(pool);
        findings.extend(pool.dropped.iter().map(|setting| dropped(subject, setting)));
    }
    for class in cluster.classes() {
        let subject = Subject::of_class(class);
        if class.needs_shutdown_fields() {
            findings.extend(too_new(subject, karpenter));
        }
        let nodes = cluster
            .nodes()
            .iter()
            .filter(|node| class_of(cluster, node).is_ok_and(|own| own.name == class.name));
        let versions = nodes.filter_map(Node::kubelet_version).collect();
        findings.extend(on_settings(
            subject,
            &SettingsSource::of_class(class),
            &class.declaration,
            versions,
        ));
    }
    // A repository holds the files of many kinds of node, so each stands alone here.
    for file in cluster.settings_files() {
        let kind = match file.declaration.format {
            SettingsFormat::Kubelet => "KubeletConfiguration",
            SettingsFormat::Nodeadm => "NodeConfig",
            SettingsFormat::Bottlerocket => "Bottlerocket",
        };
        let name = file.name().rsplit(['/', '\\']).next().unwrap_or_default();
        let subject = Subject { kind, namespace: None, name, origin: &file.origin };
        let versions = cluster.nodes().iter().filter_map(Node::kubelet_version).collect();
        findings.extend(on_settings(
            subject,
            &SettingsSource::of_file(name, &file.declaration),
            &file.declaration,
            versions,
        ));
    }
    findings
}

fn too_new(subject: Subject<'_>, karpenter: &Karpenter) -> Option<LintFinding> {
    let behaviour = Behaviour::ShutdownInNodeClass;
    if karpenter.does(behaviour) {
        return None;
    }
    let cause = format!(
        "Karpenter {} and later take shutdown settings in spec.kubelet",
        behaviour.introduced()
    );
    let (code, message) = if karpenter.is_assumed() {
        (
            NEEDS_NEWER_KARPENTER,
            format!("Only {cause}, and nothing tells which version this is for"),
        )
    } else {
        let version = karpenter.version;
        let message = format!(
            "With Karpenter {version}, the API server refuses or drops these keys: only {cause}"
        );
        (REJECTED_NODECLASS, message)
    };
    let fix = "# Put them into spec.userData, which every release takes. `mortise kubelet render` writes that.";
    Some(subject.finding(code, "spec.kubelet", message, fix.into()))
}

fn dropped(subject: Subject<'_>, Dropped { location, cause, advice }: &Dropped) -> LintFinding {
    subject.finding(
        DROPPED_SETTING,
        field_of(location),
        format!("A shutdown setting is lost: {cause}"),
        format!("# {advice}"),
    )
}

/// The field in which a setting is, such as `spec.userData` for `spec.userData, part 2`.
fn field_of(location: &str) -> &str {
    location.split(',').next().unwrap_or_default()
}

fn on_settings(
    subject: Subject<'_>,
    source: &SettingsSource<'_>,
    declaration: &Declaration,
    versions: Vec<KubeletVersion>,
) -> Vec<LintFinding> {
    let mut findings: Vec<_> =
        declaration.dropped.iter().map(|setting| dropped(subject, setting)).collect();
    // The defaults depend on the kubelet's version. A flaw that all of them have is reported once,
    // and any other names the kubelets that have it.
    let defaults = source.defaults(versions);
    let flaws: Vec<_> =
        defaults.iter().map(|defaults| flaws(&source.settings(*defaults))).collect();
    let field = declaration
        .assignments
        .last()
        .map_or("spec.userData", |assignment| field_of(&assignment.location));
    for (index, (defaults, own)) in defaults.iter().zip(&flaws).enumerate() {
        for flaw in own {
            let is_in_all = flaws.len() > 1 && flaws.iter().all(|others| others.contains(flaw));
            if is_in_all && index > 0 {
                continue;
            }
            let when = match defaults {
                Some(defaults) if !is_in_all => format!(" with {}", defaults.kubelets()),
                _ => String::new(),
            };
            let (code, message) = match flaw {
                Flaw::Invalid(cause) => {
                    (INVALID_SHUTDOWN, format!("No kubelet starts{when}: {cause}"))
                }
                Flaw::NoGrace(cause) => {
                    (NO_SHUTDOWN_GRACE, format!("In a shutdown{when}, {cause}"))
                }
            };
            findings.push(subject.finding(code, field, message, fix(declaration)));
        }
    }
    findings
}

#[derive(PartialEq)]
enum Flaw {
    Invalid(String),
    NoGrace(String),
}

fn flaws(settings: &ShutdownSettings) -> Vec<Flaw> {
    if settings.state == ShutdownState::Invalid {
        return settings.causes.iter().cloned().map(Flaw::Invalid).collect();
    }
    ShutdownSettings::without_grace(&settings.groups).map(Flaw::NoGrace).collect()
}

/// Writes the nearest settings in which every group has some time.
fn fix(declaration: &Declaration) -> String {
    let value = |key| {
        declaration
            .assignments
            .iter()
            .rfind(|assignment| assignment.key == key)?
            .value
            .as_ref()
            .ok()
    };
    if !declaration.faults.is_empty() {
        return "# Fix that first; `mortise kubelet render` writes settings that are valid.".into();
    }
    if declaration.assignments.iter().any(|assignment| assignment.value.is_err()) {
        return "# Write a period with its unit, as in \"90s\"; `mortise kubelet render` writes settings that are valid.".into();
    }
    let seconds =
        |key| if let Some(Value::Period(period)) = value(key) { period.num_seconds() } else { 0 };
    let with_grace = |seconds: i64| if seconds > 0 { seconds } else { SOME_GRACE };
    let wanted = match value(Key::ByPriority) {
        Some(Value::Groups(groups)) if !groups.is_empty() => {
            let mut groups: Vec<_> = groups
                .iter()
                .map(|group| PriorityGroup::new(group.priority, with_grace(group.seconds)))
                .collect();
            groups.sort_by_key(|group| group.priority);
            groups.dedup_by_key(|group| group.priority);
            Wanted::Groups(groups)
        }
        _ if value(Key::Total) == Some(&Value::Period(Duration::zero()))
            && seconds(Key::Critical) == 0 =>
        {
            Wanted::Periods { total: Duration::zero(), critical: Duration::zero() }
        }
        _ => {
            let critical = with_grace(seconds(Key::Critical));
            let ordinary = with_grace(seconds(Key::Total) - critical);
            Wanted::Periods {
                total: Duration::seconds(ordinary + critical),
                critical: Duration::seconds(critical),
            }
        }
    };
    let has_gate_off = Key::GATES.into_iter().any(|key| value(key) == Some(&Value::Switch(false)));
    let gates = if has_gate_off { " Turn the shutdown gates back on, too." } else { "" };
    let text = wanted.render(declaration.format).map(|rendered| rendered.text).unwrap_or_default();
    format!(
        "# Put these values in place of the shutdown settings, and check that the times suit you.{gates}\n{text}"
    )
}
