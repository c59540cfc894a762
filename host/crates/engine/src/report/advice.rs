//! What an operator could do about a node, what Karpenter's Events mean, and what stays unknown.

use super::circumstances::length_of_nomination;
use super::circumstances::pool_of_orphan;
use super::replacement::quantity;
use crate::cluster::Report;
use crate::cluster::annotations::DO_NOT_DISRUPT;
use crate::cluster::{Class, Cluster, Reason};
use crate::karpenter::Behaviour;
use crate::plan::{Explanation, Finding, Note, Verdict};
use crate::rules::{
    Absence, Allowance, Blocker, BudgetState, Consumption, Obstacle, Startup, Undone, Wait,
};
use crate::text::some_of;
use crate::time::format_duration;
use crate::time::format_time;

/// Returns a step against each blocker, and then what can be done about the verdict itself.
pub(super) fn advice(explanation: &Explanation) -> Vec<String> {
    let node = &explanation.node;
    let mut advice: Vec<String> = Vec::new();
    let wait = explanation.waits_for();
    let of_drain = wait.iter().flat_map(|wait| match wait {
        Wait::Pods { pods, .. } => &pods[..],
        _ => &[],
    });
    // These protections cannot keep the disruption from starting, and then hold its drain for ever.
    let passed = node.notes.iter().flat_map(|note| match note {
        Note::PassesProtection { blockers, grace_period: None, holds_drain: true } => &blockers[..],
        _ => &[],
    });
    if passed.clone().next().is_some() {
        advice.push("Its drain will not end, and it keeps a slot of its pool's budgets, for as long as its pods are protected.".into());
    }
    let of_drain = of_drain.filter_map(|pod| pod.protection.as_ref()).chain(passed);
    let blockers = node.blockers.iter().chain(of_drain.take(3));
    for line in blockers.map(|blocker| fix_for_node(explanation, blocker)) {
        if !advice.contains(&line) {
            advice.push(line);
        }
    }
    let passes_protection = node.reason == Some(Reason::Drifted)
        && node
            .notes
            .iter()
            .any(|note| matches!(note, Note::PassesProtection { grace_period: Some(_), .. }));
    let hold = match explanation.subject().and_then(|node| node.why_held()) {
        // Without `mortise/hold`, the do-not-disrupt that mortise has set counts as the user's own.
        Some(_) => format!("kubectl annotate node {} mortise/hold-", node.name),
        None => format!("kubectl annotate node {} karpenter.sh/do-not-disrupt=true", node.name),
    };
    advice.extend(match (node.verdict, &node.reason, node.class) {
        (Verdict::Disrupt, Some(Reason::StaticScaleDown), _) => Some("No budget or hold stops a scale-down. To keep it, raise the replicas of its NodePool.".into()),
        (Verdict::Disrupt, Some(Reason::Interrupted), _) => Some(format!("Nothing can stop an interruption. To see what happens to its pods: mortise timeline {}", node.name)),
        (Verdict::Disrupt, Some(reason), _) if *reason == Reason::requested() => Some(format!("To withdraw the request: mortise replace {} --cancel", node.name)),
        (Verdict::Disrupt, _, Some(Class::Forceful)) => Some("Nothing can keep it from starting, as the reason is forceful. To spare other nodes this, replace them gracefully first.".into()),
        (Verdict::Disrupt, Some(Reason::Unhealthy), _) => Some(format!("To keep it: kubectl annotate node {} karpenter.sh/do-not-repair=true", node.name)),
        (Verdict::Disrupt, ..) if passes_protection => Some(format!(
            "No PDB or pod will keep it from starting, because its NodeClaim has a terminationGracePeriod. A budget or a veto could. To keep it: {hold}"
        )),
        (Verdict::Disrupt, ..) => Some(format!("To keep it: {hold}")),
(Verdict::Unmanaged, ..) => explanation.subject().and_then(pool_of_orphan).map(|_| {
format!("Drain it, end its machine in the cloud if that still exists, and then: kubectl delete node {}", node.name)
}),
(Verdict::Preparing, ..) => Some(format!("Wait. To keep it, which undoes the steps: {hold}")),
        (Verdict::Leaving, ..) => Some(match wait {
            Some(Wait::Volumes { .. }) => "Get the CSI driver to detach the volume. Once the cloud shows it as detached, delete its VolumeAttachment.".into(),
            Some(Wait::Replacements { .. }) => "Fix what keeps the replacement from starting. Karpenter tries again with a new one after it has called this off.".into(),
            _ => "It has begun, and no budget or annotation on the node stops it now.".into(),
        }),
        _ => None,
    });
    advice
}

fn on_startup(explanation: &Explanation) -> String {
    let claim = explanation.node.claim.as_deref().unwrap_or_default();
    match explanation.subject().and_then(|node| explanation.situation.startup(node)) {
        Some(Startup::Unlaunched { .. }) => "If it does not launch, fix the cause in the cloud or the node class: a new NodeClaim would meet it too.".into(),
        Some(Startup::Unregistered { .. }) => "If it does not join, the cause is on the machine: its role, its user data or its route to the API server.".into(),
        Some(Startup::Tainted { key }) => format!("Get the agent that removes {key} to run on it. Karpenter never gives up on such a node, so else: kubectl delete nodeclaim {claim}"),
        _ => format!("Karpenter never gives up on a node that has joined. If it does not finish starting: kubectl delete nodeclaim {claim}"),
    }
}

/// Waiting helps only where the slots are in use by nodes that will go.
fn on_used_up_budget(Explanation { plan, node, situation, .. }: &Explanation) -> String {
    let pools = plan.pools.iter().filter(|pool| Some(&pool.name) == node.pool.as_ref());
    let consumers: Vec<_> = pools.flat_map(|pool| &pool.consumers).collect();
    let stays_broken =
        |name: &str| plan.node(name).is_some_and(|node| node.verdict != Verdict::Disrupt);
    let broken = consumers.iter().filter(|consumer| {
        consumer.why == Consumption::NotReady
            && node.reason != Some(Reason::Unhealthy)
            && stays_broken(&consumer.name)
    });
    if let Some(broken) = broken.min_by_key(|consumer| consumer.name != node.name) {
        let who = if broken.name == node.name {
            "It is not ready, and so uses up a slot itself".into()
        } else {
            format!("{} is not ready, and so uses up a slot", broken.name)
        };
        let claim =
            plan.node(&broken.name).and_then(|node| node.claim.as_deref()).unwrap_or_default();
        return format!(
            "{who} for as long as that lasts. Raise each budget that has no slot free or, if the node is dead: kubectl delete nodeclaim {claim}"
        );
    }
    let leaving = consumers
        .iter()
        .filter(|consumer| consumer.why == Consumption::Leaving)
        .filter_map(|consumer| situation.cluster.node(&consumer.name));
    let free_by = leaving
        .clone()
        .filter(|node| node.deleted_at().is_some())
        .filter_map(|node| situation.drain(node).end)
        .min();
    let free_by = free_by
        .map(|time| format!(" until {} at the latest", format_time(time)))
        .unwrap_or_default();
    match leaving.clone().find(|node| situation.drain(node).end.is_none()) {
        Some(stuck) => {
            let wait = situation
                .wait(stuck, situation.drain(stuck))
                .map(|wait| wait.to_string())
                .unwrap_or_default();
            format!(
                "Free {}, which keeps a slot, or raise each budget that has no slot free. {wait}",
                stuck.name()
            )
        }
        None => format!(
            "Wait{free_by}, or raise each budget that has no slot free. A budget limits how many nodes go at once, and not how many in an hour: a slot is free again as soon as its node is gone."
        ),
    }
}

/// Says what lifts a blocker of this node.
fn fix_for_node(explanation: &Explanation, blocker: &Blocker) -> String {
    match blocker {
        Blocker::NotInitialized { has_lost_its_node: false, .. } => on_startup(explanation),
        Blocker::NodeDoNotDisrupt { .. } => release(explanation, DO_NOT_DISRUPT),
        Blocker::NodeDoNotRepair { .. } => release(explanation, "karpenter.sh/do-not-repair"),
        // The node's reason is a plugin's, so mortise/ignore would remove the reason with the veto.
        Blocker::PluginVeto { plugin, until, .. }
            if explanation.node.reason.as_ref().is_some_and(Reason::is_plugins) =>
        {
            format!(
                "{} the settings of {plugin}.",
                if until.is_some() { "Wait, or change" } else { "Change" }
            )
        }
        Blocker::PluginVeto { plugin, .. } => format!(
            "{} If it protects a Job or a single replica, the plugins finish-jobs and start-first do that and still let the node go. To lift it from this node for a while, annotate the Node with mortise/except='{plugin} until TIME'.",
            fix_for(&explanation.situation.cluster, blocker)
        ),
        Blocker::Budget { allowance, .. } if allowance.state == BudgetState::UsedUp => {
            on_used_up_budget(explanation)
        }
        _ => fix_for(&explanation.situation.cluster, blocker),
    }
}

/// Says what lifts a blocker, as far as that does not depend on the node that it holds.
pub(super) fn fix_for(cluster: &Cluster, blocker: &Blocker) -> String {
    let in_namespace = |name: &str| {
        name.split_once('/')
            .map_or(name.into(), |(namespace, name)| format!("{name} -n {namespace}"))
    };
    let pdbs = cluster.pdbs().all();
    let never_allows =
        |name: &str| pdbs.iter().any(|pdb| pdb.never_allows && pdb.full_name() == name);
    match blocker {
        Blocker::NotInitialized { node, has_lost_its_node: true } => format!("If its Node is gone and the NodeClaim stays: kubectl delete nodeclaim {node}"),
        Blocker::NotInitialized { node, .. } => format!("See why it has not started: mortise explain {node}"),
        Blocker::NoNodePool { .. } => "Put its NodePool into the input or, if that is gone, delete the NodeClaim.".into(),
        Blocker::NodeDoNotDisrupt { node } => format!("To release it: kubectl annotate node {node} {DO_NOT_DISRUPT}-"),
        Blocker::NodeDoNotRepair { node } => format!("To release it: kubectl annotate node {node} karpenter.sh/do-not-repair-"),
        Blocker::Rebooting { .. } => "Wait for the reboot. Karpenter replaces the node if it fails.".into(),
        Blocker::DriftSkipsEmpty { .. } => "Upgrade Karpenter to the latest patch of its minor, or let consolidation take the node.".into(),
        Blocker::NoReplacement { obstacles, .. } if matches!(obstacles.first(), Some((_, Obstacle::Unusable { .. }))) => {
            format!("Fix the NodePool {} or its node class, so that it is ready.", obstacles[0].0)
        }
        Blocker::NoReplacement { pod, .. } => format!("Change a NodePool or {pod} so that they suit each other, or make room for the pod on another node."),
        Blocker::IgnoredResourceClaim { pod, .. } => format!("Move {pod} yourself, or set IGNORE_DRA_REQUESTS=false on Karpenter. If it is off there already, say so in the config with karpenter.ignoreDRARequests: false."),
        Blocker::ZonalShift { .. } => "Wait for the shift to end. `aws arc-zonal-shift list-zonal-shifts` shows until when it lasts.".into(),
        Blocker::PoolLimit { pool, obstacle: Obstacle::Limit { resource, needed, .. } } => format!("Raise limits.{resource} of the NodePool {pool} to at least {}, and higher if its pods need a larger node.", quantity(resource, *needed)),
        Blocker::PoolLimit { .. } => "Wait for its replacements or its scale-down. Karpenter scales down only with the feature gate StaticCapacity.".into(),
        Blocker::PoolNotReady { pool, .. } => format!("Fix the node class of the NodePool {pool}, or add a pool that is ready."),
        Blocker::UnlaunchedClaim { claim, .. } => format!("Fix what keeps {claim} from launching. Deleting it helps only until Karpenter makes the next one for the same pods."),
        Blocker::PodDoNotDisrupt { pod, .. } => {
            format!("Wait for the pod, which the plugin finish-jobs does with the node closed to new pods. Or release it: kubectl annotate pod {} karpenter.sh/do-not-disrupt-", in_namespace(pod))
        }
        Blocker::Pdb { pdb, .. } if never_allows(pdb) => {
            format!("More replicas will not help, since the PDB allows no eviction however many are ready. Change it to maxUnavailable: 1 with kubectl edit pdb {}", in_namespace(pdb))
        }
        Blocker::Pdb { pdb, .. } => format!("Add ready replicas, have the plugin start-first start a successor, or loosen the PDB: kubectl describe pdb {}", in_namespace(pdb)),
        Blocker::MultiplePdbs { pdbs, .. } => format!("Narrow the selectors of {}, so that each pod has one PDB.", some_of(pdbs.iter(), 3)),
        Blocker::ConsolidateAfter { pool, .. } => {
            format!("Each pod that comes or goes starts the wait anew. Lower consolidateAfter of the NodePool {pool} if it never ends.")
        }
        Blocker::RepairLimit { .. } => "Find what the unhealthy nodes have in common, or delete their NodeClaims yourself.".into(),
        Blocker::MinNodeAge { .. } => "Wait, or lower safety.minNodeAge in the config.".into(),
        Blocker::MaxPerDay { .. } => "Wait, or raise safety.maxPerDay in the config.".into(),
        Blocker::HistoryGap { .. } => "Wait, or remove gapUntil from the ConfigMap mortise-history and restart the controller.".into(),
        Blocker::PassedOver { .. } => "Wait for its next turn, or remove the annotation mortise/attempt from its Node and NodeClaim.".into(),
        Blocker::NotPrepared { .. } => "Remove that cause, or give the plugin a longer timeout. To try again at once, remove the annotation mortise/attempt from its Node.".into(),
Blocker::Unmarkable { .. } => "A node that has drifted goes as Drifted. Otherwise Karpenter writes the hashes itself, so check that it is running, and that its upgrade is over.".into(),
        Blocker::Unwritable { .. } => "Look for the refusal in the controller's log, and allow its writes.".into(),
        Blocker::Paused { pool, .. } => format!("Once it is safe: mortise resume --pool {pool}"),
        Blocker::NoController { is_stalled: true, .. } => "Run `mortise status`, and fix the first problem that it lists.".into(),
        Blocker::NoController { undone: Undone::Request, .. } => "Start the controller with --enforce, which is `enforce: true` in its chart.".into(),
        Blocker::NoController { .. } => "Start the controller again, or take back all that it wrote: mortise release".into(),
        Blocker::PluginVeto { plugin, until, .. } => {
            let step = until.map_or(format!("Remove the cause that the plugin {plugin} names"), |time| format!("Wait until {}, when the veto of the plugin {plugin} ends", format_time(time)));
            format!("{step}, or change its settings.")
        }
        Blocker::PluginError { plugin, fact: Some(fact), .. } => format!("Restore the source of the fact {fact}, or set the onError of {plugin} to ignore."),
        Blocker::PluginError { plugin, .. } => format!("Repair {plugin}, or set its onError to ignore."),
        Blocker::Budget { allowance, .. } => match allowance.state {
            BudgetState::Invalid => "Fix the faulty budget; `mortise lint` shows how.".into(),
            _ => "Raise each budget that has no slot free, or change its hours; `mortise budgets` shows the week.".into(),
        },
    }
}

/// Returns the command that removes an annotation, from the Node or else from the NodeClaim.
fn release(explanation: &Explanation, key: &str) -> String {
    let is_on_node = explanation.subject().is_some_and(|node| {
        node.annotation(key) == Some("true") && (key != DO_NOT_DISRUPT || !node.has_hold())
    });
    match &explanation.node.claim {
        Some(claim) if !is_on_node => {
            format!("To release it: kubectl annotate nodeclaim {claim} {key}-")
        }
        _ => format!("To release it: kubectl annotate node {} {key}-", explanation.node.name),
    }
}

/// Says what one of Karpenter's Events means now. An Event has its cause only in its message, so
/// this has to read Karpenter's words.
pub(super) fn meaning_of_event(explanation: &Explanation, event: &Report) -> Option<String> {
    let message = &event.message;
    if event.is_about_nomination() {
        return Some(match length_of_nomination(event) {
            Some(length) => format!(
                "A nomination lasts some seconds, but Karpenter has renewed this one for {}.",
                format_duration(length)
            ),
            None => "Karpenter spares a node for some seconds after it has planned a pod onto it."
                .into(),
        });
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
    let gate = explanation
        .subject()
        .and_then(|node| explanation.situation.cluster.pool_of(node)?.entry_for(reason));
    if let Some(limit) = gate
        && allowance.remaining != Some(0)
    {
        return Some(match (limit as usize).saturating_sub(pool.consumers.len()) {
            0 => format!(
                "That is an earlier mortise's gate among the NodePool's budgets, which leaves no room for {reason} now."
            ),
            room => format!(
                "That was most likely an earlier mortise's gate among the NodePool's budgets, which now leaves room for {room}."
            ),
        });
    }
    let consumers = some_of(
        pool.consumers.iter().map(|consumer| format!("{} ({})", consumer.name, consumer.why)),
        5,
    );
    let Allowance { allowed, remaining, state, tightest, .. } = allowance;
    let (allowed, remaining) = (allowed.unwrap_or(0), remaining.unwrap_or(0));
    Some(match (state, tightest) {
        (BudgetState::Invalid, _) => {
            "A budget of the pool is faulty, so Karpenter allows 0 for every reason.".into()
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

/// Lists what a snapshot cannot tell, and could make Karpenter act otherwise.
pub(super) fn unknowns(explanation: &Explanation) -> Vec<&'static str> {
    let found = |test: &dyn Fn(&Reason, &Finding) -> bool| {
        explanation.steps.iter().any(|step| test(&step.reason, &step.finding))
    };
    let applies = |wanted: Reason| {
        found(&|reason, finding| *reason == wanted && matches!(finding, Finding::Applies(_)))
    };
    let is_graceful_pick = explanation.node.verdict == Verdict::Disrupt
        && explanation.node.class == Some(Class::Graceful);
    let has_no_events = explanation.plan.read.events == 0
        && found(&|_, finding| matches!(finding, Finding::Absent(Absence::NoNotice)));
    let mut unknowns = Vec::new();
    if found(&|_, finding| matches!(finding, Finding::DoesNotFit(Note::FitNotChecked { .. }))) {
        unknowns.push("Prices: Karpenter may still swap it for a cheaper node.");
    }
    if explanation.plan.karpenter.does(Behaviour::ConsolidationByPrice)
        && explanation.plan.catalog.is_none()
        && (applies(Reason::Empty) || applies(Reason::Underutilized))
    {
        unknowns.push(
            "Prices: Karpenter orders consolidation by them, so it may take another node first.",
        );
    }
    if applies(Reason::Drifted) {
        unknowns.push("Whether the cloud has a machine to spare for its replacement.");
    }
    if is_graceful_pick {
        unknowns.push("Whether Karpenter has just nominated it for a pending pod, which spares it for some seconds.");
    }
    if has_no_events {
        unknowns.push("An interruption, since the input has no Events.");
    }
    if !explanation.steps.is_empty() {
        unknowns.push("What pods and PDBs do next. They can change this answer at any time.");
    }
    unknowns
}
