//! What an operator could do about a node, what Karpenter's Events mean, and what stays unknown.

use crate::cluster::{Class, Reason};
use crate::plan::{Explanation, Finding, Note, Verdict};
use crate::rules::{Absence, Allowance, Blocker, BudgetState};
use crate::text::some_of;

pub(super) fn advice(explanation: &Explanation) -> Vec<String> {
    let node = &explanation.node;
    let mut advice: Vec<String> = Vec::new();
    for line in node.blockers.iter().map(against) {
        if !advice.contains(&line) {
            advice.push(line);
        }
    }
    let passes_protection =
        node.notes.iter().any(|note| matches!(note, Note::PassesProtection { .. }));
    let hold = format!("kubectl annotate node {} karpenter.sh/do-not-disrupt=true", node.name);
    advice.extend(match (node.verdict, node.reason.as_ref().map(Reason::class)) {
        (Verdict::Disrupt, Some(Class::Forceful)) => Some("Nothing holds back a forceful reason. Replace nodes gracefully before it comes.".into()),
        (Verdict::Disrupt, _) if passes_protection => Some(format!(
            "Drift is graceful, but a terminationGracePeriod lets it start past protected pods. Only a budget or the Node's own annotation holds it: {hold}"
        )),
        (Verdict::Disrupt, _) => Some(format!("To keep it: {hold}")),
        (Verdict::Leaving, _) => Some("It has begun, and no budget or annotation on the node stops it now.".into()),
        _ => None,
    });
    advice
}

fn against(blocker: &Blocker) -> String {
    let in_namespace = |name: &str| {
        name.split_once('/')
            .map_or(name.into(), |(namespace, name)| format!("{name} -n {namespace}"))
    };
    match blocker {
        Blocker::NotInitialized { .. } => "If it does not finish starting, look at its NodeClaim's conditions and its startup taints.".into(),
        Blocker::NoNodePool { .. } => "Put its NodePool into the input or, if that is gone, delete the NodeClaim.".into(),
        Blocker::NodeDoNotDisrupt { node } => format!("To release it: kubectl annotate node {node} karpenter.sh/do-not-disrupt-"),
        Blocker::PodDoNotDisrupt { pod, .. } => {
            format!("Wait for the pod, or release it: kubectl annotate pod {} karpenter.sh/do-not-disrupt-", in_namespace(pod))
        }
        Blocker::Pdb { pdb, .. } => format!("Add ready replicas, or loosen the PDB: kubectl describe pdb {}", in_namespace(pdb)),
        Blocker::MultiplePdbs { pdbs, .. } => format!("Narrow the selectors of {}, so that each pod has one PDB.", some_of(pdbs.iter(), 3)),
        Blocker::ConsolidateAfter { pool, .. } => {
            format!("Each pod that comes or goes starts the wait anew. Lower consolidateAfter of the NodePool {pool} if it never ends.")
        }
        Blocker::RepairLimit { .. } => "Find what the unhealthy nodes have in common, or delete their NodeClaims yourself.".into(),
        Blocker::MinNodeAge { .. } => "Wait, or lower safety.minNodeAge in the config.".into(),
        Blocker::MaxPerDay { .. } => "Wait, or raise safety.maxPerDay in the config.".into(),
        Blocker::HistoryGap { .. } => "Wait, or remove gapUntil from the ConfigMap mortise-history and restart the controller.".into(),
        Blocker::PassedOver { .. } => "See the node's Events. If Karpenter passed it over, often its pods fit on no node that it can launch.".into(),
        Blocker::PluginVeto { plugin, .. } => format!("Change the settings of {plugin}, or annotate the node with mortise/ignore=true."),
        Blocker::PluginError { plugin, .. } => format!("Repair {plugin}, or set its onError to ignore."),
        Blocker::Budget { allowance, .. } => match allowance.state {
            BudgetState::Invalid => "Mend the faulty budget; `mortise lint` shows how.".into(),
            BudgetState::Zero => "Raise each budget that has 0 left, or change its hours; `mortise budgets` shows the week.".into(),
            _ => "Wait, or raise each budget that has 0 left. A budget caps how many go at once and is no rate: a slot is free again as soon as its node is gone.".into(),
        },
    }
}

pub(super) fn meaning_of_event(explanation: &Explanation, message: &str) -> Option<String> {
    if message.to_lowercase().contains("nominated for a pending pod") {
        return Some(
            "Karpenter spares a node for some seconds after it has planned a pod onto it.".into(),
        );
    }
    if !message.contains("due to blocking budget") {
        return None;
    }
    let pool = explanation.karpenters_view.as_ref()?;
    let named =
        message.split_once("disruption reason ").and_then(|(_, rest)| rest.split(' ').next());
    let Some((reason, allowance)) = pool
        .budgets
        .iter()
        .find(|(reason, _)| named.is_some_and(|name| reason.name().eq_ignore_ascii_case(name)))
    else {
        return Some("No reason had room in the pool at that time.".into());
    };
    let consumers =
        some_of(pool.consumers.iter().map(|each| format!("{} ({})", each.name, each.why)), 5);
    let Allowance { allowed, remaining, state, tightest, .. } = allowance;
    let (allowed, remaining) = (allowed.unwrap_or(0), remaining.unwrap_or(0));
    Some(match (state, tightest) {
        (BudgetState::Invalid, _) => {
            "A budget of the pool cannot be read, so Karpenter allows 0 for every reason.".into()
        }
        (BudgetState::Zero, Some(budget)) => {
            format!("The limit for {reason} really is 0 now: {budget}.")
        }
        (BudgetState::UsedUp, _) => format!(
            "The limit for {reason} is {allowed}, not 0, and `reasons` is not ignored. It is used up by {consumers}: a pool has one count for all reasons."
        ),
        (BudgetState::Open, _) => {
            format!(
                "That no longer holds: the NodePool's budgets leave {reason} {remaining} of {allowed}."
            )
        }
        _ => format!("That no longer holds: no budget of the NodePool limits {reason} now."),
    })
}

pub(super) fn unknowns(explanation: &Explanation) -> Vec<&'static str> {
    let found = |test: &dyn Fn(&Reason, &Finding) -> bool| {
        explanation.steps.iter().any(|step| test(&step.reason, &step.finding))
    };
    let applies = |wanted: Reason| {
        found(&|reason, finding| *reason == wanted && matches!(finding, Finding::Applies(_)))
    };
    let is_graceful_pick = explanation.node.verdict == Verdict::Disrupt
        && explanation.node.reason.as_ref().map(Reason::class) == Some(Class::Graceful);
    let has_no_events = explanation.plan.read.events == 0
        && found(&|_, finding| matches!(finding, Finding::Absent(Absence::NoNotice)));
    let unknowns = [
        (
            found(&|_, finding| matches!(finding, Finding::Misfit(_))),
            "Prices: Karpenter may still swap it for a cheaper node.",
        ),
        (
            applies(Reason::Empty) || applies(Reason::Underutilized),
            "Prices: Karpenter orders consolidation by them, so it may take another node first.",
        ),
        (
            applies(Reason::Drifted),
            "Whether a new node could take its pods. If none can, Karpenter passes it over.",
        ),
        (
            is_graceful_pick,
            "Whether Karpenter has just nominated it for a pending pod, which spares it for some seconds.",
        ),
        (has_no_events, "A spot notice, since the input has no Events."),
        (
            !explanation.steps.is_empty(),
            "What pods and PDBs do next: any of the above can change before the clock changes it.",
        ),
    ];
    unknowns.into_iter().filter_map(|(holds, text)| holds.then_some(text)).collect()
}
