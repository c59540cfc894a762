//! Judges the nodes that have begun to leave with no permit, as of the time at which they began.

use foldhash::{HashMap, HashSet};

use super::controllers_situation;
use crate::cluster::{NodeIndex, Reason, Text};
use crate::plan::pass::with_picker;
use crate::plan::{Mode, PlanError, Plugin, in_mode};
use crate::rules::{Blocker, Breach, Disruption, Settings, Situation};
use crate::time::Duration;

/// Starts that are this close are judged in one pass, as of the first.
const TOGETHER: Duration = Duration::seconds(30);

/// Returns the breaches among the disruptions that are under way and not yet on record, by the
/// names of their nodes.
///
/// Each start is judged in a cluster in which it and all later unjudged starts are called off. So
/// it is charged only for what began before it.
pub(crate) fn breaches(
    situation: &Situation,
    settings: &Settings,
    plugins: &[Plugin],
) -> Result<HashMap<Text, Breach>, PlanError> {
    let cluster = &situation.cluster;
    let entries = cluster.record().into_iter().flat_map(|record| &record.disruptions);
    let begun = entries.filter(|entry| !entry.pending && entry.reason.is_some());
    let begun: HashSet<&str> = begun.map(|entry| &*entry.claim).collect();

    let (mut breaches, mut unjudged) = (HashMap::default(), Vec::new());
    for disruption in situation.history() {
        let Some(node_index) = disruption.node else { continue };
        if cluster.nodes()[node_index].claim_name().is_some_and(|claim| begun.contains(claim)) {
            continue;
        }
        match Breach::by_gate(cluster, disruption) {
            Some(Breach::NoPermit(reason)) => {
                unjudged.push(Start { disruption, node_index, reason })
            }
            Some(breach) => drop(breaches.insert(disruption.node_name.clone(), breach)),
            None => {}
        }
    }

    let enforced = in_mode(plugins, Mode::Enforce);
    let mut left = &unjudged[..];
    while let Some(first) = left.first() {
        let at = first.disruption.started_at.min(situation.now);
        let mut before = cluster.clone();
        for start in left {
            before.node_mut(start.node_index).call_off();
        }
        let count = left.partition_point(|start| {
            start.disruption.started_at - first.disruption.started_at <= TOGETHER
        });
        let (together, later) = left.split_at(count);
        let then = controllers_situation(&before, settings, plugins, at)?;
        let (found, _) = with_picker(&then, settings, &enforced, |mut picker| {
            picker.find_candidates(&enforced)?;
            let nodes = picker.situation.cluster.nodes();
            let started = together.iter().map(|start| (&nodes[start.node_index], &start.reason));
            picker.show_likely_commands(&Vec::from_iter(started));
            let mut found = Vec::new();
            for Start { node_index, reason, .. } in together {
                let node = &before.nodes()[*node_index];
                let mut against =
                    picker.plugin_calls.vetoes_of(&picker.evaluation, node, reason)?;
                against.extend(picker.ledger.blocker(node, reason));
                if let Some(blocker) = against.into_iter().find(Blocker::is_policy) {
                    found.push((node.name.clone(), Breach::Blocked(blocker.into())));
                }
                if !picker.evaluation.is_picked(node) {
                    picker.count_as_picked(node, reason);
                }
            }
            Ok(found)
        })?;
        breaches.extend(found);
        left = later;
    }
    Ok(breaches)
}

struct Start<'a> {
    disruption: &'a Disruption,
    /// The index of the disruption's node.
    node_index: NodeIndex,
    reason: Reason,
}
