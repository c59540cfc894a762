//! The findings on a NodeClaim's `terminationGracePeriod`, which is the deadline of its drain.

use std::collections::BTreeMap;

use super::codes::{
    Code, DRAIN_WITHOUT_DEADLINE, DRIFT_OVERRIDES_PROTECTION, GRACE_PERIOD_MISMATCH,
};
use super::{LintFinding, Subject, and_more, shell_word};
use crate::cluster::Node;
use crate::rules::Situation;
use crate::time::{Duration, format_duration};

/// Each pool has at most one finding of each code, at its first node that has the problem.
pub(super) fn findings(situation: &Situation) -> Vec<LintFinding> {
    let cluster = &situation.cluster;
    let mut by_pool: BTreeMap<Option<&str>, Vec<&Node>> = BTreeMap::new();
    for node in cluster.nodes().iter().filter(|node| node.is_managed()) {
        by_pool.entry(node.pool_name()).or_default().push(node);
    }
    let mut findings = Vec::new();
    for nodes in by_pool.values() {
        let pools_period = cluster.pool_of(nodes[0]).and_then(|pool| pool.termination_grace_period);
        findings.extend(drain_without_deadline(situation, nodes, pools_period));
        if let Some(pools_period) = pools_period {
            findings.extend(grace_period_mismatch(nodes, pools_period));
        }
        findings.extend(drift_overrides_protection(situation, nodes));
    }
    findings
}

/// The nodes of one pool that have a problem. There is at least one.
struct Affected<'a>(Vec<&'a Node>);

impl<'a> Affected<'a> {
    fn among(nodes: &[&'a Node], has_problem: impl Fn(&Node) -> bool) -> Option<Self> {
        let affected: Vec<_> = nodes.iter().copied().filter(|node| has_problem(node)).collect();
        if affected.is_empty() { None } else { Some(Self(affected)) }
    }

    fn first(&self) -> &'a Node {
        self.0[0]
    }

    /// Names the first node, and counts the others.
    fn summary(&self) -> String {
        and_more(self.first().name(), self.0.len())
    }

    fn finding(&self, code: Code, message: String, fix: String) -> Option<LintFinding> {
        Some(Subject::of_claim(self.first().claim_machine()?).finding(code, "", message, fix))
    }
}

fn drain_without_deadline(
    situation: &Situation,
    nodes: &[&Node],
    pools_period: Option<Duration>,
) -> Option<LintFinding> {
    // Protection that lapses by itself is a deadline of its own.
    let endless_blocker = |node: &Node| {
        situation.drain_blockers(node).into_iter().find(|blocker| blocker.until().is_none())
    };
    let affected = Affected::among(nodes, |node| {
        node.expires_at().is_some()
            && node.termination_grace_period().is_none()
            && endless_blocker(node).is_some()
    })?;
    let message = format!(
        "When {} expires, the drain can hang for ever and keep its slot: {}, and the NodeClaim has no terminationGracePeriod",
        affected.summary(),
        endless_blocker(affected.first())?
    );
    let fix = match pools_period {
        Some(_) => replace_claim(affected.first()),
        None => "# In the NodePool's spec.template.spec. It drifts the pool, and lets drift past protected pods:\nterminationGracePeriod: 24h".into(),
    };
    affected.finding(DRAIN_WITHOUT_DEADLINE, message, fix)
}

fn grace_period_mismatch(nodes: &[&Node], pools_period: Duration) -> Option<LintFinding> {
    let affected = Affected::among(nodes, |node| {
        node.termination_grace_period() != Some(pools_period) && !node.is_leaving()
    })?;
    let message = format!(
        "The NodePool's terminationGracePeriod is {}, but only the NodeClaim's counts, which differs on {} ({})",
        format_duration(pools_period),
        affected.summary(),
        affected.first().termination_grace_period().map_or("none".into(), format_duration)
    );
    affected.finding(GRACE_PERIOD_MISMATCH, message, replace_claim(affected.first()))
}

fn drift_overrides_protection(situation: &Situation, nodes: &[&Node]) -> Option<LintFinding> {
    let affected = Affected::among(nodes, |node| {
        node.termination_grace_period().is_some()
            && !node.is_leaving()
            && !situation.pod_blockers(node).is_empty()
            && !Situation::is_held(node)
    })?;
    let message = format!(
        "On {}, drift starts although {}, and the pod is gone by the time the NodeClaim's terminationGracePeriod ends",
        affected.summary(),
        situation.pod_blockers(affected.first()).first()?
    );
    let names: Vec<_> = affected.0.iter().map(|node| shell_word(node.name())).collect();
    let fix = format!(
        "# To hold drift too, protect the Node itself:\nkubectl annotate node --overwrite {} karpenter.sh/do-not-disrupt=true",
        names.join(" ")
    );
    affected.finding(DRIFT_OVERRIDES_PROTECTION, message, fix)
}

fn replace_claim(node: &Node) -> String {
    let claim = shell_word(node.claim_name().unwrap_or_default());
    format!(
        "# A NodeClaim's spec cannot change. Let drift replace them, or drain them one at a time:\nkubectl delete nodeclaim {claim}"
    )
}
