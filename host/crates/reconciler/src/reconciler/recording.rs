//! Brings the history's entries up to date with what a plan has seen.

use foldhash::{HashMap, HashSet};
use mortise_engine::cluster::{Cluster, Details, Labels, Recorded, Text};
use mortise_engine::plan::{Plan, Steering, Verdict};
use mortise_engine::rules::{Breach, unrecorded};
use mortise_engine::text::clipped;
use mortise_engine::time::{Duration, Time};

/// Older Events are ignored, since their entries may have been cut for size. Events last an hour by
/// default.
const OLDEST_EVENT: Duration = Duration::hours(2);

/// Gives an entry to every node that is leaving, and a pending one to every node that is to get its
/// turn. Returns the entries of the nodes that are newly seen leaving.
pub(super) fn note_nodes(
    entries: &mut Vec<Recorded>,
    plan: &Plan,
    steering: &Steering,
    breaches: &HashMap<Text, Breach>,
    is_enforcing: bool,
    may_yet_go: impl Fn(&Text) -> bool,
) -> Vec<Recorded> {
    let indexes: HashMap<_, _> = entries
        .iter()
        .enumerate()
        .map(|(entry_index, entry)| (entry.claim.clone(), entry_index))
        .collect();
    let mut begun = Vec::new();
    let mut called_off = HashSet::default();
    for (node, planned) in steering.situation.cluster.nodes().iter().zip(&plan.nodes) {
        let Some(claim) = node.claim_machine().map(|claim| &claim.name) else { continue };
        let known = indexes.get(claim).map(|&entry_index| &mut entries[entry_index]);
        let wanted = if is_enforcing { steering.intents[node.index].turn() } else { None };
        let mut entry = match (&known, wanted) {
            _ if planned.verdict == Verdict::Leaving => {
                let is_news = match &known {
                    Some(known) => {
                        known.pending || known.reason.is_none() && planned.reason.is_some()
                    }
                    // A NodeClaim that never had a Node disrupts nothing.
                    None => node.object.is_some(),
                };
                if !is_news {
                    continue;
                }
                let start = node.leaving_since().unwrap_or(plan.at);
                let mut entry = Recorded::of(node, planned.reason.as_ref(), start);
                // The drain may have begun, so the pending entry may know of more workloads.
                let earlier = known.as_ref().and_then(|known| known.workloads.as_deref());
                entry.workloads = Some(node.workloads_and(earlier.unwrap_or_default()).into());
                entry.breach = breaches.get(&node.name).map(words_for);
                if known.as_ref().is_none_or(|known| known.pending) || entry.breach.is_some() {
                    begun.push(entry.clone());
                }
                entry
            }
            // The node may still go for the reason of the turn that it has.
            (Some(_), Some(wanted))
                if node.turn().is_some() && !node.has_turn_for(&wanted.reason) =>
            {
                continue;
            }
            (_, Some(wanted)) => {
                let start = known.as_ref().map_or(plan.at, |known| known.started_at);
                Recorded { pending: true, ..Recorded::of(node, Some(&wanted.reason), start) }
            }
            (Some(_), None) if !may_yet_go(claim) => {
                called_off.insert(claim);
                continue;
            }
            _ => continue,
        };
        let Some(known) = known else {
            entries.push(entry);
            continue;
        };
        // A plugin's message may change with the clock, and a mark waits until its entry is saved.
        if known.reason == entry.reason {
            entry.details = known.details.clone();
        }
        *known = entry;
    }
    entries.retain(|entry| !called_off.contains(&entry.claim));
    begun
}

/// Adds what only Events tell, before they expire. Returns the breaches among that.
pub(super) fn note_events(
    entries: &mut Vec<Recorded>,
    cluster: &Cluster,
    now: Time,
) -> Vec<Recorded> {
    let mut breaches = Vec::new();
    for told in unrecorded(cluster) {
        if now - told.started_at >= OLDEST_EVENT
            || entries.iter().any(|entry| entry.claim == told.node_name)
        {
            continue;
        }
        let entry = Recorded {
            node: told.node_name.clone(),
            claim: told.node_name.clone(),
            pool: told.pool_name.clone(),
            reason: told.reason().map(|reason| reason.name().into()),
            started_at: told.started_at,
            pending: false,
            labels: Labels::default(),
            workloads: None,
            breach: Breach::by_gate(cluster, &told).as_ref().map(words_for),
            details: Details::default(),
        };
        if entry.breach.is_some() {
            breaches.push(entry.clone());
        }
        entries.push(entry);
    }
    breaches
}

fn words_for(breach: &Breach) -> Text {
    clipped(&breach.to_string(), 250).into()
}
