//! The moves that Karpenter does not make although nothing holds their nodes: the swaps that one of
//! its rules is against, and the merges that its search never tries.

use super::round::Round;
use super::{Miss, Missed};
use crate::cluster::{Node, PerPool, PoolIndex, Reason, Resources};
use crate::rules::{Declined, Proposal, RuledOut};

/// The most nodes that one merge is tried with. A larger merge is found in parts.
const WIDEST_MERGE: usize = 12;

/// How many of the merges that begin with one node are simulated, the most promising first.
const TRIES_FOR_A_NODE: usize = 3;

/// A node that Karpenter keeps because no cheaper one would do for its pods.
struct Kept<'a> {
    node: &'a Node,
    price: f64,
    /// What the node's pods that fit on no other node request together.
    new_node_requests: Resources,
}

/// Finds the missed moves: first each free node alone, and then merges of neighbours in Karpenter's
/// order within each pool. Each is committed, so no two count on the same capacity.
pub(super) fn missed(round: &mut Round<'_, '_, '_>) -> Vec<Missed> {
    let mut missed = Vec::new();
    let mut kept: PerPool<Vec<_>> =
        round.situation.cluster.pool_indexes().map(|_| Vec::new()).collect();
    for node in round.ranked.clone() {
        let Some((pool, price)) = node.pool.zip(round.situation.price(node)) else { continue };
        if !is_free(round, node) {
            continue;
        }
        let scheduler = round.inquiry.scheduler();
        match round.consolidation.single_node(scheduler, node) {
            Err(Declined::Rule(proposal, rule)) => {
                missed.extend(commit_missed(round, *proposal, Miss::Rule(rule)))
            }
            Err(Declined::NoCheaperType(results, _)) => {
                let near_miss = scheduler.near_miss(&results, price);
                match (near_miss.would, near_miss.but) {
                    (
                        Some(would),
                        rule @ (RuledOut::EarlierPool { .. } | RuledOut::DearestZone { .. }),
                    ) => {
                        scheduler.commit(&results, &[]);
                        round.is_gone[node.index] = true;
                        let waste = round.projection.waste(would.saving, [&node.name]);
                        let instance_type = Some(would.instance_type);
                        missed.push(Missed { waste, instance_type, why: Miss::Rule(rule) });
                    }
                    _ => kept[pool].push(Kept {
                        node,
                        price,
                        new_node_requests: results.new_node_requests(),
                    }),
                }
            }
            _ => {}
        }
    }
    for (pool, kept) in kept.iter_enumerated() {
        let mut first = 0;
        while first < kept.len() {
            let window = &kept[first..kept.len().min(first + WIDEST_MERGE)];
            let merged = merge(round, pool, window);
            first += merged.as_ref().map_or(1, |(_, nodes)| *nodes);
            missed.extend(merged.map(|(merge, _)| merge));
        }
    }
    missed
}

fn is_free(round: &Round<'_, '_, '_>, node: &Node) -> bool {
    !round.is_gone[node.index]
        && round.hindrances[node.index].is_empty()
        && round.reason(node) == Reason::Underutilized
}

/// Tries to merge the first nodes of the window, and returns how many it took. Sums of requests
/// rule most merges out with no simulation.
fn merge<'a>(
    round: &mut Round<'_, 'a, '_>,
    pool: PoolIndex,
    window: &[Kept<'a>],
) -> Option<(Missed, usize)> {
    let (mut requests, mut price, mut promising) = (Resources::default(), 0.0, Vec::new());
    for (count, kept) in (1..).zip(window) {
        requests.add(&kept.new_node_requests);
        price += kept.price;
        let Some(least) = round.inquiry.scheduler().least_price_for(pool, &requests) else { break };
        if count > 1 && least < price * (1.0 - 1e-9) {
            promising.push((price - least, count));
        }
    }
    promising.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
    for (_, count) in promising.into_iter().take(TRIES_FOR_A_NODE) {
        let nodes = Vec::from_iter(window[..count].iter().map(|kept| kept.node));
        let (proposal, why) =
            match round.consolidation.compute_consolidation(round.inquiry.scheduler(), &nodes) {
                Ok(proposal) => (proposal, why_not_tried(round, &nodes)),
                Err(Declined::Rule(proposal, rule)) => (*proposal, Miss::Rule(rule)),
                Err(_) => continue,
            };
        if let Some(missed) = commit_missed(round, proposal, why) {
            return Some((missed, count));
        }
    }
    None
}

/// Tells why Karpenter's own search does not come to a merge that works.
fn why_not_tried<'a>(round: &mut Round<'_, 'a, '_>, nodes: &[&'a Node]) -> Miss {
    let mut slots = round.slots.clone();
    for node in nodes {
        if !slots.has_one_for(node) {
            return Miss::Budget(node.pool_name.clone().unwrap_or_default());
        }
        slots.take(node);
    }
    let mut leading = round.fruitless.iter().take(nodes.len());
    match leading.find(|listed| nodes.iter().all(|node| node.index != **listed)) {
        Some(&listed) => {
            let name = &round.situation.cluster.nodes()[listed].name;
            Miss::NotFirst(round.projection.real_names(name).first().unwrap_or(name).clone())
        }
        None => Miss::Bisection,
    }
}

/// Commits a missed move. It returns `None` if the move saves nothing but an error of rounding.
fn commit_missed<'a>(
    round: &mut Round<'_, 'a, '_>,
    proposal: Proposal<'a>,
    why: Miss,
) -> Option<Missed> {
    let (results, command) = round.command(proposal);
    let saving = command.saving().filter(|saving| *saving > 1e-9)?;
    round.commit(&results, &command);
    Some(Missed::of(round.projection.waste(saving, &command.nodes), &command.launches, why))
}
