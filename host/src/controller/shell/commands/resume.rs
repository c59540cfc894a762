//! Ends pauses, and the halt of a named pool's rollout.

use anyhow::{Context, Result};

use super::{Chosen, Outcome, Session, copying_pauses, list};
use crate::cluster::requests::PAUSED;
use crate::cluster::traces::RESUMED;
use crate::cluster::{Cluster, Installation, Kind, NodePool};
use crate::controller::shell::now;
use crate::controller::write::Action;
use crate::controller::{ResumeOptions, Write, gate, levers};
use crate::input::Connection;
use crate::plan::Bar;
use crate::text::some_of;
use crate::time::{Duration, Time, format_time, round_up};

const HANDOVER: std::time::Duration = std::time::Duration::from_secs(5);
const WHY: &str = "the pause is over";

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
        let steps: &[fn(&Opening<'_>, &Cluster) -> Vec<Write>] = match is_enforcing {
            true => &[|opening, cluster| opening.notes(cluster)],
            false => &[
                |opening, cluster| opening.lifts(cluster),
                |opening, cluster| opening.gates(cluster),
                |opening, cluster| opening.notes(cluster),
            ],
        };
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

        let names = some_of(opening.paused.iter().map(|pool| pool.name()), 20);
        let how = match is_enforcing {
            true => "The controller now opens what nothing else holds.",
            false => {
                "No controller is enforcing, so this took back what the pause had closed, and nothing else."
            }
        };
        session.say(match &opening.paused[..] {
            [] if opening.chosen.is_all() => {
                "No NodePool is paused. To end a canary's halt, name its pool with --pool.".into()
            }
            [] => "It was not paused.".into(),
            _ => format!("No longer paused: {names}. {how}"),
        });
        if !opening.chosen.is_all() {
            session.say("The troubles of its new nodes so far halt its rollout no longer.".into());
        }
        Ok(())
    })?;
    Ok(outcome)
}

impl Session<'_> {
    /// Between two leaders, the Lease is free for a moment.
    async fn has_leader(&mut self) -> Result<bool> {
        let mut found = self.find_controller().await?.context(Installation::UNKNOWN)?;
        let was_there =
            found.renewed_at.is_some_and(|time| now().time - time < Duration::minutes(1));
        if found.leader.is_none() && was_there && !found.was_released {
            tokio::time::sleep(HANDOVER).await;
            found = self.find_controller().await?.context(Installation::UNKNOWN)?;
        }
        Ok(found.leader.is_some())
    }
}

struct Opening<'a> {
    chosen: Chosen<'a>,
    /// As they were at the start.
    paused: Vec<&'a NodePool>,
    at: Time,
}

impl Opening<'_> {
    fn lifts(&self, cluster: &Cluster) -> Vec<Write> {
        let nodes = cluster.nodes().iter().filter(|node| self.chosen.has(node.pool_name()));
        let held = nodes.filter(|node| node.hold().is_some_and(|hold| hold.subject == Bar::PAUSE));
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
        let why = if stamp.is_some() {
            "it is not paused, and the troubles of its new nodes so far halt its rollout no longer"
        } else {
            WHY
        };
        let note = |pool| {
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
