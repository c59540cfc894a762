//! Ends pauses, and the halt of a named pool's rollout.

use std::collections::BTreeMap;

use anyhow::{Context, Result};

use super::handover::Handover;
use super::{Chosen, Outcome, Session, copying_pauses, end_of_general_pause, list};
use crate::cluster::annotations::RESUMED;
use crate::cluster::requests::PAUSED;
use crate::cluster::{Cluster, Kind, Node, NodePool};
use crate::controller::shell::now;
use crate::controller::write::Action;
use crate::controller::{ResumeOptions, Write, gate, levers};
use crate::input::Connection;
use crate::plan::HoldCause;
use crate::text::some_of;
use crate::time::{Time, format_time, round_up};

const WHY: &str = "the pause is over";

/// With a controller, only the last is needed.
const BY_HAND: [fn(&Opening<'_>, &Cluster) -> Vec<Write>; 3] = [
    |opening, cluster| opening.lifts(cluster),
    |opening, cluster| opening.gates(cluster),
    |opening, cluster| opening.notes(cluster),
];

/// `listener` gets each message at once.
///
/// # Errors
/// If there is no such pool, or something cannot be written. Running it again goes on from there.
pub fn resume(
    options: &ResumeOptions,
    connection: &Connection,
    listener: &dyn Fn(&str),
) -> Result<Outcome> {
    let ((), outcome) = Session::run(connection, listener, async |session| {
        let (chosen, cluster) =
            (Chosen(&options.pools), list(&session.api, Kind::is_machine).await?);
        chosen.check(&cluster)?;
        let pools = cluster.pools().iter().zip(cluster.pauses(now().time));
        let paused = pools.filter(|(pool, pause)| pause.is_some() || pool.own_pause().is_some());
        let paused = paused.map(|(pool, _)| pool).filter(|pool| chosen.has(Some(pool.name())));
        // The clock of whoever paused may be ahead of this one.
        let starts = cluster.pools().iter().filter_map(|pool| pool.own_pause()?.request.since);
        let opening = Opening {
            paused: paused.collect(),
            at: starts.fold(round_up(now().time), Time::max),
            chosen,
        };

        let is_closed = !opening.paused.is_empty() || !opening.lifts(&cluster).is_empty();
        let is_enforcing =
            !is_closed || session.has_leader().await.context("nothing is resumed")?;
        let steps = if is_enforcing { &BY_HAND[2..] } else { &BY_HAND[..] };
        if options.dry_run {
            return session
                .rehearse(steps.iter().flat_map(|step| step(&opening, &cluster)).collect())
                .await;
        }
        session
            .insist(
                |kind| kind == Kind::NodePool,
                |cluster| copying_pauses(cluster, &opening.chosen),
            )
            .await?;
        for step in steps {
            let kinds = if is_enforcing { |kind| kind == Kind::NodePool } else { Kind::is_machine };
            session.insist(kinds, |cluster| step(&opening, cluster)).await?;
        }

        let mut handover = if is_enforcing { Handover::Done } else { Handover::NoController };
        if is_enforcing && is_closed {
            handover = (session.hand_over(&cluster, |cluster| opening.closed(cluster)).await)
                .context("the pause is over, but the pools are still closed")?;
            for step in BY_HAND.iter().filter(|_| handover == Handover::NoController) {
                session.insist(Kind::is_machine, |cluster| step(&opening, cluster)).await?;
            }
        }
        let after = list(&session.api, |kind| kind == Kind::NodePool).await?;
        let general = end_of_general_pause(&cluster, &after).filter(|_| !opening.chosen.is_all());
        let lines = opening.report(&cluster, is_closed.then_some(handover));
        lines.into_iter().chain(general).for_each(|line| session.say(line));
        Ok(())
    })?;
    Ok(outcome)
}

struct Opening<'a> {
    chosen: Chosen<'a>,
    /// As they were at the start.
    paused: Vec<&'a NodePool>,
    at: Time,
}

impl Opening<'_> {
    /// How many holds and gates are still as a pause leaves them.
    fn closed(&self, cluster: &Cluster) -> usize {
        let was_paused = |pool: &&NodePool| self.paused.iter().any(|each| each.name == pool.name);
        let gates = cluster.pools().iter().filter(was_paused).map(gate::limits_of);
        self.lifts(cluster).len() + gates.filter(|limits| *limits == gate::SHUT).count()
    }

    /// `handover` is `None` if nothing was closed.
    fn report(&self, before: &Cluster, handover: Option<Handover>) -> Vec<String> {
        let mut by_pause: BTreeMap<String, Vec<&str>> = BTreeMap::new();
        for (pool, pause) in before.pools().iter().zip(before.pauses(now().time)) {
            let pause = pause.or_else(|| pool.own_pause());
            if let Some(pause) = pause.filter(|_| self.chosen.has(Some(pool.name()))) {
                by_pause.entry(pause.in_full()).or_default().push(pool.name());
            }
        }
        let mut lines = Vec::from_iter(by_pause.iter().map(|(pause, names)| {
            format!("No longer paused: {}. That was {pause}.", some_of(names.iter(), 20))
        }));
        lines.push(match handover {
            None if self.chosen.is_all() => "No NodePool is paused. To end a canary's halt, name its pool with --pool.",
            None => "It was not paused.",
            Some(Handover::Done) => "The controller is letting those nodes go that nothing else holds.",
            Some(Handover::Waiting) => "The controller has let no node go yet. `mortise status` says what holds the nodes now.",
            Some(Handover::NoController) if self.paused.is_empty() => "No controller is enforcing, so this lifted the holds that a pause had left. If a gate is left too, `mortise release` removes it.",
            Some(Handover::NoController) => "No controller is enforcing, so this took back what the pause had closed, and nothing else.",
        }.into());
        let is_rolling = |node: &Node| node.has_drifted() && self.chosen.has(node.pool_name());
        if !self.chosen.is_all() && before.nodes().iter().any(is_rolling) {
            lines.push("If a canary had halted the rollout there, it now goes on.".into());
        }
        lines
    }

    fn lifts(&self, cluster: &Cluster) -> Vec<Write> {
        let nodes = cluster.nodes().iter().filter(|node| self.chosen.has(node.pool_name()));
        let held =
            nodes.filter(|node| node.hold().is_some_and(|hold| hold.subject == HoldCause::PAUSE));
        let lift = |node| {
            Write::annotating(
                Kind::Node,
                node,
                Action::Lift,
                WHY.into(),
                levers::lifting_hold(node),
            )
        };
        held.filter_map(lift).collect()
    }

    fn gates(&self, cluster: &Cluster) -> Vec<Write> {
        let restoring = |pool: &NodePool| {
            let was = self.paused.iter().find(|each| each.name == pool.name)?;
            let limits = gate::shut_for_drift(
                was.own_pause().map(|pause| pause.gates_before).unwrap_or_default(),
            );
            gate::setting(pool, limits)
                .filter(|_| pool.has_room_for_gates)
                .or_else(|| gate::disowning(pool))
        };
        cluster.pools().iter().filter_map(restoring).collect()
    }

    fn notes(&self, cluster: &Cluster) -> Vec<Write> {
        let stamp = (!self.chosen.is_all()).then(|| (RESUMED, Some(format_time(self.at))));
        let note = |pool: &NodePool| {
            let is_paused = self.paused.iter().any(|each| each.name == pool.name);
            let why = if is_paused { WHY } else { "a canary's halt is over, if there is one" };
            let changes = [(PAUSED, None)].into_iter().chain(stamp.clone()).collect();
            Some(Write {
                version: None,
                ..Write::annotating_pool(pool, Action::Resume, why.into(), changes)?
            })
        };
        cluster
            .pools()
            .iter()
            .filter(|pool| self.chosen.has(Some(pool.name())))
            .filter_map(note)
            .collect()
    }
}
