//! Notes each step that a node's preparation comes to, and its failure.

use foldhash::HashSet;
use mortise_engine::cluster::{PoolEvent, PoolEventKind, Text};
use mortise_engine::plan::Steering;
use mortise_engine::text::clipped;

/// Adds the events that the record lacks. Returns the nodes that are being prepared, whose events
/// must be kept, or they would be noted again.
pub(super) fn note(events: &mut Vec<PoolEvent>, steering: &Steering) -> HashSet<Text> {
    let situation = &*steering.situation;
    let known = HashSet::from_iter(
        events.iter().filter_map(|event| event.node.clone().zip(event.step.clone())),
    );
    let mut preparing = HashSet::default();
    for (&index, preparation) in &steering.preparations {
        let node = &situation.cluster.nodes()[index];
        // Until then its start is the time of each plan.
        let has_begun = node.has_preparation_note() || node.deleted_at().is_some();
        let (Some(pool), true) = (&node.pool_name, has_begun) else { continue };
        preparing.insert(node.name.clone());
        let (kind, step) = match (preparation.failure(), preparation.waits_for()) {
            (Some(step), _) => (PoolEventKind::NotPrepared, step),
            (None, Some(step)) => (PoolEventKind::Preparing, step),
            (None, None) => continue,
        };
        let key = Text::from(format!(
            "{} {} {}",
            preparation.question_id(),
            step.task.kind(),
            step.is_open()
        ));
        if !known.contains(&(node.name.clone(), key.clone())) {
            let message = clipped(
                &format!(
                    "{} is to go for {}, and {}.",
                    node.name,
                    preparation.reason,
                    step.with_deadline()
                ),
                400,
            );
            events.push(PoolEvent {
                at: situation.now,
                pool: pool.clone(),
                kind,
                message,
                node: Some(node.name.clone()),
                step: Some(key),
            });
        }
    }
    preparing
}
