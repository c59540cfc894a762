//! Fills in what people ask of a recorded disruption: its plugin, cause, end and replacement.

use foldhash::{HashMap, HashSet};
use mortise_engine::cluster::{Details, Node, NodeIndex, Reason, Recorded, Text};
use mortise_engine::plan::NodePlan;
use mortise_engine::rules::{Cause, Situation};
use mortise_engine::text::clipped;
use mortise_engine::time::{Duration, Time};

/// Plans come at least every 30 s. After a longer absence, the time of a node's end is not known.
const LONGEST_UNSEEN: Duration = Duration::minutes(2);
/// The seconds from a disruption's start to the creation of its replacement. No object links the
/// two, but Karpenter taints the one and makes the other in one go.
const LAUNCHED_WITHIN: std::ops::RangeInclusive<i64> = -2..=30;

/// Updates the details of every entry. `watched_until` is the time of the previous plan.
pub(super) fn note(
    entries: &mut [Recorded],
    situation: &Situation,
    plans: &[NodePlan],
    watched_until: Option<Time>,
) {
    let now = situation.now;
    let nodes = situation.cluster.nodes().iter();
    let by_claim: HashMap<_, _> =
        nodes.filter_map(|node| Some((node.claim_name()?, node))).collect();
    let was_watching = watched_until.is_some_and(|time| now - time <= LONGEST_UNSEEN);
    for entry in entries.iter_mut() {
        let node = by_claim.get(&*entry.claim);
        let details = &mut entry.details;
        match node {
            Some(node) if details.cause.is_none() => {
                (details.plugin, details.cause) = cause(situation, node, &plans[node.index]);
            }
            None if details.under_way => {
                details.ended_at = if was_watching { Some(now) } else { None }
            }
            _ => {}
        }
        details.under_way = node.is_some();
        details.created_at = node.and_then(|node| node.created_at()).or(details.created_at);
        // A replacement goes by its NodeClaim's name until it has a Node.
        if let Some(node) = details.replacement.as_deref().and_then(|claim| by_claim.get(claim)) {
            details.replacement = Some(node.name.clone());
        }
    }
    find_replacements(entries, situation);
}

/// Returns the plugin that proposed the node's disruption, if one did, and the cause in words.
pub fn cause(situation: &Situation, node: &Node, plan: &NodePlan) -> (Option<Text>, Option<Text>) {
    let Some(reason) = &plan.reason else {
        return (None, situation.deletion_by_hand(node).map(Text::from));
    };
    let cause = if node.is_leaving() {
        situation.cause_of_leaving(node, reason)
    } else if reason.is_plugins() {
        plan.cause.clone()
    } else {
        None
    };
    let (plugin, words) = match (cause, reason, node.request()) {
        (Some(Cause::Proposed { plugin, message, .. }), ..) => (Some(plugin), message),
        (Some(cause), Reason::Drifted, Some(request)) => {
            (None, format!("{cause}, and requested {request}"))
        }
        (Some(cause), ..) => (None, cause.to_string()),
        (None, Reason::Empty, _) => (None, "it had no pod worth moving".into()),
        (None, Reason::Underutilized, _) => {
            (None, "its pods fit on other nodes, or on a cheaper one".into())
        }
        (None, Reason::StaticScaleDown, _) => {
            (None, "its pool had more nodes than replicas".into())
        }
        (None, ..) => return (None, None),
    };
    (plugin, Some(clipped(&words, 250).into()))
}

/// A disruption and a node that may be its replacement. The likeliest pair sorts first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Pair {
    was_launched_before: bool,
    seconds_apart: i64,
    is_of_other_pool: bool,
    entry_index: usize,
    node_index: NodeIndex,
}

/// Pairs each disruption with at most one new node, and each new node with at most one disruption.
/// A node that was launched after the start comes first, then the closest in time, and then one of
/// the same pool.
fn find_replacements(entries: &mut [Recorded], situation: &Situation) {
    let needs_one = |Recorded { pending, reason, details, .. }: &Recorded| {
        let Details { under_way, replacement, .. } = details;
        let reason = reason.as_deref().map(Reason::named);
        *under_way
            && !pending
            && replacement.is_none()
            && !matches!(reason, Some(Reason::Empty | Reason::StaticScaleDown))
    };
    let taken: HashSet<_> =
        entries.iter().filter_map(|entry| entry.details.replacement.as_deref()).collect();
    let mut pairs = Vec::new();
    for (entry_index, entry) in entries.iter().enumerate().filter(|(_, entry)| needs_one(entry)) {
        for node in situation.staying() {
            let gap = node.created_at().map(|created| (created - entry.started_at).num_seconds());
            let is_free = || {
                [Some(node.name()), node.claim_name()]
                    .iter()
                    .flatten()
                    .all(|name| !taken.contains(name))
            };
            if let Some(gap) = gap.filter(|gap| LAUNCHED_WITHIN.contains(gap) && is_free()) {
                pairs.push(Pair {
                    was_launched_before: gap < 0,
                    seconds_apart: gap.abs(),
                    is_of_other_pool: node.pool_name != entry.pool,
                    entry_index,
                    node_index: node.index,
                });
            }
        }
    }
    pairs.sort_unstable();
    let mut used = HashSet::default();
    for Pair { entry_index, node_index, .. } in pairs {
        let replacement = &mut entries[entry_index].details.replacement;
        if replacement.is_none() && used.insert(node_index) {
            *replacement = Some(situation.cluster.nodes()[node_index].name.clone());
        }
    }
}
