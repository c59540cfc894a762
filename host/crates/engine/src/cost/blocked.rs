//! What each blocker costs: the search runs without it, and its moves are then rolled back.
//!
//! Invariant: every blocker is measured on the same cluster, so the figures do not depend on their
//! order.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashSet;

use super::outcome::sort_and_dedup;
use super::round::{Lifted, Round};
use super::{Blocked, Hindrance, Waste};
use crate::cluster::{Node, Text};
use crate::plan::Halt;
use crate::rules::Command;

/// Returns what each blocker costs, and what would be saved with no blocker at all. The moves for
/// the latter stay committed, so that the search for missed moves does not count them again.
pub(super) fn blocked(round: &mut Round<'_, '_, '_>) -> Result<(Vec<Blocked>, Waste), Halt> {
    let (situation, projection) = (round.situation, round.projection);
    let mut blocked = Vec::new();
    let groups = held_nodes(round)?;
    let is_any_held = !groups.is_empty();
    for (by, held) in groups {
        let waste = if situation.has_prices() {
            let committed = round.search(Lifted::These(&by, &held))?;
            let waste = projection.waste(saving(&committed.commands), nodes(&committed.commands));
            round.roll_back(committed);
            waste
        } else {
            projection.waste(0.0, held.iter().map(|node| &node.name))
        };
        if !waste.nodes.is_empty() {
            blocked.push(Blocked { by, waste });
        }
    }
    let (mut all, mut names) = (0.0, Vec::new());
    if !situation.has_prices() {
        names.extend(blocked.iter().flat_map(|entry| entry.waste.nodes.clone()));
    } else if is_any_held {
        let commands = round.search(Lifted::All)?.commands;
        (all, names) = (saving(&commands), nodes(&commands).cloned().collect());
        blocked.extend(only_together(round, &commands, &blocked));
    }

    for (by, stuck) in stuck_nodes(round) {
        let price = stuck.iter().filter_map(|node| projection.stuck_saving(node)).sum::<f64>();
        if situation.has_prices() && price == 0.0 {
            continue;
        }
        let mut stuck = Vec::from_iter(stuck.iter().map(|node| node.name.clone()));
        all += price;
        names.extend(stuck.iter().cloned());
        // One blocker may hold both drains and nodes that stay, and is reported once.
        let same = blocked.iter().position(|entry| keys(&entry.by) == keys(&by));
        let before = same.map(|index| blocked.remove(index).waste).unwrap_or_default();
        stuck.extend(before.nodes);
        let waste = projection.waste(price + before.saving.unwrap_or(0.0), &stuck);
        blocked.push(Blocked { by, waste });
    }
    Ok((blocked, projection.waste(all, &names)))
}

/// Finds the merges of nodes that different blockers hold, none of which costs anything by itself.
fn only_together(
    round: &Round<'_, '_, '_>,
    commands: &[Command],
    known: &[Blocked],
) -> Vec<Blocked> {
    let known = HashSet::from_iter(known.iter().map(|entry| keys(&entry.by)));
    let mut together = Vec::new();
    for command in commands {
        let members = command.nodes.iter().filter_map(|name| round.situation.cluster.node(name));
        let held = Vec::from_iter(members.map(|node| &round.hindrances[node.index]));
        let mut by = Vec::from_iter(held.iter().copied().flatten().cloned());
        sort_and_dedup(&mut by);
        if by.len() > 1 && held.iter().all(|by| !known.contains(&keys(by))) {
            let waste = round.projection.waste(command.saving().unwrap_or(0.0), &command.nodes);
            together.push(Blocked { by, waste });
        }
    }
    together
}

fn saving(commands: &[Command]) -> f64 {
    commands.iter().filter_map(Command::saving).fold(0.0, |sum, saving| sum + saving)
}

fn nodes(commands: &[Command]) -> impl Iterator<Item = &Text> {
    commands.iter().flat_map(|command| &command.nodes)
}

fn keys(hindrances: &[Hindrance]) -> Vec<(&'static str, &str)> {
    hindrances.iter().map(Hindrance::key).collect()
}

/// Some nodes, and all that holds each of them.
type Held<'a> = (Vec<Hindrance>, Vec<&'a Node>);

fn grouped<'a, 'h>(nodes: impl Iterator<Item = (&'a Node, &'h [Hindrance])>) -> Vec<Held<'a>> {
    let mut groups = BTreeMap::new();
    for (node, by) in nodes.filter(|(_, by)| !by.is_empty()) {
        groups.entry(keys(by)).or_insert_with(|| (by.to_vec(), Vec::new())).1.push(node);
    }
    groups.into_values().collect()
}

/// Groups the nodes that stay by what holds them. The search has not asked the vetoes about a node
/// that something else holds, so this does that first.
fn held_nodes<'a>(round: &mut Round<'_, 'a, '_>) -> Result<Vec<Held<'a>>, Halt> {
    let mut staying = round.ranked.clone();
    staying.retain(|node| !round.is_gone[node.index]);
    for &node in &staying {
        if round.hindrances[node.index].is_empty() && round.situation.has_prices() {
            continue;
        }
        let command = round.single_node(node).map(|(_, command)| Arc::new(command));
        if command.is_some() || !round.situation.has_prices() {
            let objections = round.objections(node, command.as_ref())?;
            round.note(node, objections);
        }
    }
    Ok(grouped(staying.into_iter().map(|node| (node, &round.hindrances[node.index][..]))))
}

/// Groups the leaving nodes whose drains are stuck by what holds them.
fn stuck_nodes<'a>(round: &mut Round<'_, 'a, '_>) -> Vec<Held<'a>> {
    let situation = round.situation;
    let is_stuck = |node: &&Node| round.projection.stuck_saving(node).is_some();
    let stuck = Vec::from_iter(situation.cluster.nodes().iter().filter(is_stuck));
    for node in &stuck {
        let (drain, known) = (situation.drain(node), &mut round.hindrances[node.index]);
        if drain.has_unreadable_deadline {
            known.push(Hindrance::UnreadableDeadline(node.name.clone()));
        }
        if drain.awaits_volumes {
            known.push(Hindrance::AttachedVolumes(node.name.clone()));
        }
        round.note(node, situation.drain_blockers(node));
    }
    grouped(stuck.into_iter().map(|node| (node, &round.hindrances[node.index][..])))
}
