//! Ends pauses, and the halt of a named pool's rollout.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use mortise_engine::cluster::Request;
use mortise_engine::cluster::annotations::HeldBy;
use mortise_engine::cluster::{Cluster, Kind, Node, Pause, PauseRecord, Text};
use mortise_engine::spelling::unknown;
use mortise_engine::text::some_of;
use mortise_engine::time::{Time, format_time, round_up};
use mortise_reconciler::levers::{BudgetEntries, GateLever, Hold, Lever, PauseNote};
use mortise_reconciler::write::Action;

use super::handover::Handover;
use super::{ChosenPools, Outcome, Session, has_pauses, list};
use crate::controller::shell::api::WriteMode;
use crate::controller::shell::install::{Parts, install};
use crate::controller::{ResumeOptions, Write};
use crate::live::Connection;

const WHY: &str = "the pause is over";

/// Ends pauses, and sees that their holds go. `listener` gets each message at once.
///
/// # Errors
/// If there is no such pool or pause, or something cannot be written. Running it again goes on from there.
pub fn resume(
    options: &ResumeOptions,
    connection: &Connection,
    listener: &dyn Fn(&str),
) -> Result<Outcome> {
    let ((), outcome) = Session::run(connection, listener, async |session| {
        let before = list(&session.api, Kind::is_written).await?;
        let request = session.request("").await;
        let resuming = Resuming::new(options, &before, request, session.api.now().time)?;
        if options.dry_run {
            let writes = [resuming.of_gate(&before), resuming.of_annotations(&before)];
            return session.dry_run(writes.concat()).await;
        }
        if before.gate().is_none() && !resuming.of_gate(&before).is_empty() {
            install(&session.api, Parts::OnlyCrd, WriteMode::Store)
                .await
                .context("nothing is resumed")?;
        }
        // The controller copies an annotation into the Gate for as long as it is there, so the Gate
        // is written again once the annotations are gone.
        for step in [Resuming::of_gate, Resuming::of_annotations, Resuming::of_gate] {
            session.write_until_done(has_pauses, |cluster| step(&resuming, cluster)).await?;
        }
        let after = list(&session.api, Kind::is_written).await?;
        for line in resuming.report(&after) {
            session.say(line);
        }

        let left = |cluster: &Cluster| resuming.leftovers(cluster);
        if left(&after).is_empty() {
            return Ok(());
        }
        let handover = session.hand_over(&after, |cluster| left(cluster).len()).await;
        let words = match handover.context("the pause is over, but its holds are still there")? {
            Handover::Done => "The controller is letting those nodes go that nothing else holds.",
            Handover::Waiting => {
                "The controller has lifted no hold yet. `mortise status` says what holds the nodes now."
            }
            Handover::NoController => {
                session.write_until_done(Kind::is_written, left).await?;
                "No controller is enforcing, so this took back what the pause had closed, and nothing else."
            }
        };
        session.say(words.into());
        Ok(())
    })?;
    Ok(outcome)
}

struct Resuming<'a> {
    chosen: ChosenPools<'a>,
    before: &'a Cluster,
    /// The pauses that end, in all their pools or in some. A pause that is made meanwhile stays.
    ending: BTreeMap<Text, PauseRecord>,
    /// The time up to which the named pools' troubles are forgiven.
    forgives_until: Option<Time>,
    request: Request,
    now: Time,
}

impl<'a> Resuming<'a> {
    fn new(
        options: &'a ResumeOptions,
        before: &'a Cluster,
        request: Request,
        now: Time,
    ) -> Result<Self> {
        let (chosen, mut ending) = (ChosenPools(&options.pools), before.pause_records());
        chosen.check(before)?;
        if let Some(id) = &options.id {
            let ids = Vec::from_iter(ending.keys());
            ensure!(!ids.is_empty(), "there is no pause {id:?}, nor any other");
            ensure!(ending.contains_key(id.as_str()), unknown("pause", id, &ids));
            ending.retain(|own, _| **own == **id);
        }
        ending.retain(|_, record| {
            chosen.is_all() || options.pools.iter().any(|pool| record.covers(pool))
        });
        let forgives_until =
            if chosen.is_all() || options.id.is_some() { None } else { Some(round_up(now)) };
        Ok(Self { chosen, before, ending, forgives_until, request, now })
    }

    /// Returns what is left of a pause without the chosen pools.
    fn rest_of(&self, record: &PauseRecord) -> Option<PauseRecord> {
        let mut rest = record.clone();
        rest.pools.retain(|pool| !self.chosen.has(Some(pool)));
        if rest.pause.all_pools {
            rest.except_pools.extend(self.chosen.0.iter().map(|pool| pool.as_str().into()));
        }
        let is_left = !self.chosen.is_all() && (rest.pause.all_pools || !rest.pools.is_empty());
        if is_left { Some(rest) } else { None }
    }

    fn of_gate(&self, cluster: &Cluster) -> Vec<Write> {
        let known = cluster.gate().cloned().unwrap_or_default();
        let mut gate = known.clone();
        let annotated = BTreeMap::from_iter(cluster.annotated_pauses());
        for (id, record) in &self.ending {
            let Some(pool) = id.strip_prefix(PauseRecord::OF_ANNOTATION) else {
                let rest = gate.pauses.remove(id).and_then(|current| self.rest_of(&current));
                gate.pauses.extend(rest.map(|rest| (id.clone(), rest)));
                continue;
            };
            // A pause of all pools outlives the annotation that it was kept in.
            if self.chosen.has(Some(pool))
                && let Some(rest) = self.rest_of(record)
            {
                gate.pauses.insert(format!("was-on-{pool}").into(), rest);
            }
            match annotated.get(id) {
                None => drop(gate.pauses.remove(id)),
                Some(current) => {
                    if let Some(copy) = gate.pauses.get_mut(id) {
                        *copy = current.clone();
                    }
                }
            }
        }
        if let Some(at) = self.forgives_until {
            gate.resumed.extend(self.chosen.0.iter().map(|pool| (pool.as_str().into(), at)));
        }
        let why =
            if self.ending.is_empty() { "a canary's halt is over, if there is one" } else { WHY };
        if gate == known {
            return Vec::new();
        }
        for pool in self.before.pools().iter().filter(|pool| self.chosen.has(Some(pool.name()))) {
            if self.ending.values().any(|record| record.covers(pool.name())) {
                gate.resumed_by.insert(pool.name.clone(), self.request.clone());
            }
        }
        Vec::from_iter(GateLever::apply(cluster, gate, Action::Resume, why.into()))
    }

    fn of_annotations(&self, cluster: &Cluster) -> Vec<Write> {
        let notes = PauseNote::observe(cluster).filter(|PauseNote(pool)| {
            let id = format!("{}{}", PauseRecord::OF_ANNOTATION, pool.name);
            self.chosen.has(Some(pool.name())) && self.ending.contains_key(id.as_str())
        });
        notes.filter_map(|note| note.end(Action::Resume, WHY)).collect()
    }

    /// The writes that take back what a pause has left in pools that have none any more.
    fn leftovers(&self, cluster: &Cluster) -> Vec<Write> {
        let pauses = cluster.pauses(self.now);
        let pools = cluster.pools().iter().zip(&pauses);
        let open =
            pools.filter(|(pool, pauses)| pauses.is_empty() && self.chosen.has(Some(pool.name())));
        let open = Vec::from_iter(open.map(|(pool, _)| pool.name()));
        let holds = Hold::observe(cluster).filter(|Hold(node)| {
            node.held_by() == Some(HeldBy::Pause)
                && node.pool_name().is_some_and(|pool| open.contains(&pool))
        });
        let of_pause = BudgetEntries::observe(self.before).filter(BudgetEntries::are_of_pause);
        let of_pause = Vec::from_iter(of_pause.map(|entries| entries.0.name()));
        let entries = BudgetEntries::observe(cluster).filter(|BudgetEntries(pool)| {
            open.contains(&pool.name()) && of_pause.contains(&pool.name())
        });
        holds
            .filter_map(|hold| hold.undo(WHY))
            .chain(entries.filter_map(|entries| entries.undo(WHY)))
            .collect()
    }

    fn report(&self, after: &Cluster) -> Vec<String> {
        let mut lines = Vec::new();
        let mut tell = |records: &BTreeMap<Text, PauseRecord>,
                        sentence: fn(&str, &Pause) -> String| {
            for record in records.values().filter(|record| !record.pause.is_over(self.now)) {
                let names = self.before.pools().iter().map(|pool| pool.name());
                let names = Vec::from_iter(
                    names.filter(|pool| record.covers(pool) && self.chosen.has(Some(pool))),
                );
                let line = sentence(&some_of(names.iter(), 20), &record.pause);
                if !names.is_empty() && !lines.contains(&line) {
                    lines.push(line);
                }
            }
        };
        tell(&self.ending, |pools, pause| match pause.request.since.map(format_time) {
            Some(time) => {
                format!("Ended the pause of {pools} that was made at {time} {}.", pause.request)
            }
            None => format!("Ended the pause of {pools} that was made {}.", pause.request),
        });
        tell(&after.pause_records(), |pools, pause| {
            format!("Another pause still covers {pools}: {}.", pause.in_full())
        });
        if lines.is_empty() {
            lines.push(if self.chosen.is_all() {
                "No NodePool is paused. To end a canary's halt, name its pool with --pool.".into()
            } else {
                "It was not paused.".into()
            });
        }
        let is_rolling = |node: &Node| node.has_drifted() && self.chosen.has(node.pool_name());
        if self.forgives_until.is_some() && after.nodes().iter().any(is_rolling) {
            lines.push("If a canary had halted the rollout there, it now goes on.".into());
        }
        lines
    }
}
