//! The findings on NodePools that the API server or Karpenter does not take as they are written.

use super::codes::{INVALID_SCHEDULE, MISPLACED_FIELD, NEEDS_NEWER_KARPENTER, REJECTED_NODEPOOL};
use super::{LintFinding, Subject};
use crate::cluster::{Flaw, FlawKind, NodePool, StrayField};
use crate::karpenter::{Behaviour, Karpenter};
use crate::text::printable;

const REFUSED_OR_DROPPED: &str = "With kubectl apply the API server refuses this key, and with a client that skips validation it drops it without a word";

/// `corrected` is the YAML that mends the pool's `spec.disruption`.
pub(super) fn findings(
    karpenter: &Karpenter,
    pool: &NodePool,
    corrected: &str,
) -> Vec<LintFinding> {
    let mut findings = Vec::new();
    for flaw in &pool.spelling.flaws {
        findings.extend(on_flaw(karpenter, pool, flaw, corrected));
    }
    for StrayField { path, cause, advice } in &pool.spelling.strays {
        let message = format!("{REFUSED_OR_DROPPED}: {path}: {cause}");
        let fix = format!("# {}", printable(advice));
        findings.push(Subject::of_pool(pool).finding(MISPLACED_FIELD, path, message, fix));
    }
    findings
}

fn on_flaw(
    karpenter: &Karpenter,
    pool: &NodePool,
    flaw: &Flaw,
    corrected: &str,
) -> Option<LintFinding> {
    let subject = Subject::of_pool(pool);
    let (code, effect) = match flaw.kind {
        // The missing key may be the one that is misspelt, and that finding's fix has it.
        FlawKind::Needs(Behaviour::OptionalConsolidateAfter)
            if pool.spelling.misspelt().is_some() =>
        {
            return None;
        }
        FlawKind::Needs(behaviour) => return too_new(karpenter, subject, flaw, behaviour),
        FlawKind::RejectedWith(behaviour) if !karpenter.does(behaviour) => return None,
        FlawKind::Misspelt | FlawKind::UnknownKey => (MISPLACED_FIELD, REFUSED_OR_DROPPED),
        FlawKind::Rejected | FlawKind::RejectedWith(_) => {
            (REJECTED_NODEPOOL, "The API server refuses this NodePool")
        }
        FlawKind::Unparsable => (
            INVALID_SCHEDULE,
            "The API server takes this, and Karpenter then allows no disruption in the pool",
        ),
    };
    let message = format!("{effect}: {}: {}", flaw.path, flaw.cause);
    let fix = format!(
        "# Replace spec.disruption with this, and check it. Schedules are in UTC.\n{corrected}"
    );
    Some(subject.finding(code, &flaw.path, message, fix))
}

/// The finding on a value that only releases with `behaviour` take, unless the cluster is known to
/// run one.
fn too_new(
    karpenter: &Karpenter,
    subject: Subject<'_>,
    flaw: &Flaw,
    behaviour: Behaviour,
) -> Option<LintFinding> {
    let Flaw { path, cause, .. } = flaw;
    let (since, version) = (behaviour.introduced(), karpenter.version);
    let (code, message) = if karpenter.is_assumed() {
        let message = format!(
            "Only Karpenter {since} and later take {cause} ({path}), and nothing tells which version this is for"
        );
        (NEEDS_NEWER_KARPENTER, message)
    } else if karpenter.does(behaviour) {
        return None;
    } else {
        let message = format!(
            "With Karpenter {version}, the API server refuses this NodePool: {path}: only {since} and later take {cause}"
        );
        (REJECTED_NODEPOOL, message)
    };
    let fix = if behaviour == Behaviour::OptionalConsolidateAfter {
        "# Add to spec.disruption, which every version takes:\nconsolidateAfter: 0s".into()
    } else if karpenter.is_assumed() {
        format!(
            "# Name your version with --karpenter-version, or in the config:\nkarpenter: {{version: \"{since}\"}}"
        )
    } else {
        format!("# Upgrade Karpenter and its CRDs to {since} first, or do without {cause}.")
    };
    Some(subject.finding(code, path, message, fix))
}
