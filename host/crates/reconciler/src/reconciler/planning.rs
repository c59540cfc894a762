//! Starts plans, and takes over what they come to.

use std::time::{Duration, Instant};

use mortise_engine::cluster::annotations::{MARKED_FOR, TURN};
use mortise_engine::cluster::{Kind, Objects, Text};

use super::messages::{Now, Output, Report};
use super::pacing::Urgency;
use super::round::{Job, Round, Snapshot};
use super::self_report::Problems;
use super::{Reconciler, State};
use crate::options::std_duration;
use crate::probe::Unproven;
use crate::steps::Outcomes;
use crate::write::Target;

impl Reconciler {
    pub(super) fn plan_if_due(&mut self, now: Now) {
        if !self.pacing.start_plan(now.instant) {
            return;
        }
        let at = now.in_whole_seconds().time;
        let store = &self.store;
        let exists = |kind, name: &Text| store.get(&Target { kind, name: name.clone() }).is_some();
        let gone = self.history.note_gone(at, store.gate(), |claim| exists(Kind::NodeClaim, claim));
        for entry in gone {
            self.out.push_back(Report::Disruption(entry.into()).into());
        }
        let asks =
            self.asks.snapshot(at, self.options.retry_after, |node| exists(Kind::Node, node));
        let was_gated =
            || store.gate().cloned().unwrap_or_default().gates_all_of(&self.config.bound());
        if let Some(warning) = self.history.note_absence(at, was_gated) {
            self.warn(warning);
        }
        self.queue.needs_plan = false;
        self.store.forget_changes();
        self.facts.forget_changes(now.instant);
        let outcomes = self.queue.attempts.outcomes(now.instant);
        let job = Job {
            snapshot: self.snapshot(now),
            options: self.options.clone(),
            namespace: if self.options.enforce { Some(self.namespace.clone()) } else { None },
            outcomes: Outcomes {
                is_gate_proven: self.proof.is_proven(),
                has_history_failed: self.history.has_failed,
                ..outcomes
            },
            asks,
            standstills: self.standstills.clone(),
            unwritable: self.queue.attempts.unwritable(),
        };
        self.out.push_back(Output::Plan(job.into()));
    }

    pub(super) fn snapshot(&self, now: Now) -> Snapshot {
        let now = now.in_whole_seconds();
        let facts = self.facts.snapshot(now);
        Snapshot {
            objects: Objects {
                facts,
                catalog: self.prices.catalog(self.config.catalog.as_ref()),
                ..self.store.snapshot()
            },
            record: self.history.record.clone(),
            config: self.config.clone(),
            at: now.time,
        }
    }

    /// Takes a finished plan over, unless it has become void while it was made.
    pub(super) fn adopt(&mut self, now: Now, round: Box<Round>) {
        let at = now.instant;
        let Some(took) = self.pacing.end_plan(at) else { return };

        if let Some(time) = round.steps.changes_at {
            self.pacing.want_plan(Urgency::Normal, at + std_duration(time - now.time));
        }

        self.standstills = round.standstills.clone();
        if self.state == State::Enforcing {
            self.queue.adopt(at, &round.steps);
            self.proof.adopt(round.steps.probe.clone());
        }
        let contested: Vec<_> = self.queue.contested().cloned().collect();
        let refused = self.queue.attempts.outcomes(at).refused;
        let is_unwritten = round.steps.is_gate_behind && refused.contains(&Target::of_gate());
        let verdict =
            if is_unwritten { Some(Err(Unproven::Unwritten)) } else { self.proof.verdict.clone() };
        self.history.note_controller(self.self_report.with_problems(&Problems {
            no_plan: round.planned.as_ref().err(),
            unproven: verdict.as_ref().and_then(|verdict| verdict.as_ref().err()),
            refused: &refused,
            contested: &contested,
            flag_warnings: &self.options.unknown_gated_pools(&round.cluster),
        }));
        self.record(at, &round);
        let is_gate_proven = verdict.map(|verdict| verdict.is_ok());
        self.out.push_back(Report::Planned { round, took, contested, is_gate_proven }.into());
    }

    /// Brings the history up to date with a plan, and reports what is new in it.
    fn record(&mut self, now: Instant, round: &Round) {
        self.history.has_last_plan = round.planned.is_ok();
        let Ok((_, steering)) = &round.planned else { return };
        // The store knows of writes that the plan's snapshot does not. A claim that it no longer has
        // may have gone on its permit.
        let may_yet_go = |claim: &Text| {
            let target = Target { kind: Kind::NodeClaim, name: claim.clone() };
            let has =
                |key| self.store.get(&target).is_none_or(|claim| claim.annotation(key).is_some());
            has(TURN) || has(MARKED_FOR) || self.queue.is_writing(&target)
        };
        let is_in_doubt = self.is_in_doubt(now, Duration::ZERO);
        let begun = self
            .history
            .note_plan(round, self.options.enforce, |claim| is_in_doubt || may_yet_go(claim));
        // Without the stored history, all would seem new.
        if !self.options.enforce || !self.history.is_loaded {
            return;
        }
        // The metrics show a breach only from the next plan on.
        if begun.iter().any(|entry| entry.breach.is_some()) {
            self.pacing.want_plan(Urgency::Normal, now);
        }
        for entry in begun {
            self.out.push_back(Report::Disruption(entry.into()).into());
        }
        for event in self.history.note_pool_events(steering) {
            let pool = round.cluster.pools().iter().find(|pool| pool.name == event.pool);
            self.out
                .push_back(Report::PoolEvent(event, pool.and_then(|pool| pool.uid.clone())).into());
        }
    }
}
