//! Turns what the reconciler reports into the log, the metrics and Events.

use std::sync::Arc;
use std::time::Duration;

use mortise_engine::cluster::Recorded;
use mortise_engine::text::printable;
use mortise_reconciler::failure::ApiError;
use mortise_reconciler::levers::{BudgetEntries, Hold, Lever, Mark, Preparing};
use mortise_reconciler::reconciler::{Reconciler, Report, Round, Source, State};
use mortise_reconciler::write::{Action, Write};

use super::access::InForce;
use super::api::Api;
use super::events::Events;
use super::metrics::Metrics;
use super::plan_log::{PlanLog, log_write};
use super::policies::{Board, Effects};

pub(super) struct Reporter {
    is_enforcing: bool,
    state: &'static str,
    metrics: Arc<Metrics>,
    in_force: Arc<InForce>,
    events: Events,
    board: Arc<Board>,
    plan_log: PlanLog,
}

impl Reporter {
    pub(super) fn new(
        api: &Api,
        metrics: Arc<Metrics>,
        in_force: Arc<InForce>,
        board: Arc<Board>,
        is_enforcing: bool,
    ) -> Self {
        Self {
            is_enforcing,
            state: "",
            events: Events::start(api, &metrics),
            metrics,
            in_force,
            board,
            plan_log: PlanLog::default(),
        }
    }

    pub(super) fn note_state(&mut self, reconciler: &Reconciler) {
        let state = reconciler.state();
        let before = std::mem::replace(&mut self.state, state.name());
        // While a plan hangs the loop gives no sign of life, so that /healthz fails.
        if !reconciler.is_hung(std::time::Instant::now()) {
            self.metrics.note_loop(reconciler.is_current());
        }
        if !self.is_enforcing {
            self.in_force.note_record(reconciler.history());
        }
        if before == self.state {
            return;
        }
        self.metrics.note_state(state);
        self.in_force.note_facts(&[]);
        self.board.note_effects(None);
        match state {
            State::Released => self.plan_log.warn(
                "`mortise release` has run, so nothing is enforced until this process is restarted",
            ),
            State::Stopping(_) | State::Stopped { .. } => {
                tracing::info!(state = self.state, "stopping")
            }
            State::Syncing if before == State::StandingBy.name() => {
                tracing::info!(state = self.state, "leading")
            }
            _ => tracing::info!(state = self.state, "the controller is now {}", self.state),
        }
    }

    pub(super) fn tell(&mut self, report: Report) {
        match report {
            Report::Planned { round, took, contested, is_gate_proven } => {
                self.note_round(&round, took);
                self.metrics.note_contested(&contested);
                self.metrics.note_gate(is_gate_proven, round.is_backing_off);
            }
            Report::PoolEvent(event, uid) => {
                self.metrics.count_pool_event(&event);
                tracing::info!(pool = %printable(&event.pool), event = ?event.kind, "{}", event.message);
                self.events.tell_of_pool(&event, uid);
            }
            Report::Disruption(disruption) => self.note_disruption(&disruption),
            Report::Wrote(write) => {
                self.metrics.count_write(write.action, "ok");
                if write.action == Action::Guard {
                    tracing::debug!("{}", printable(&write.to_string()));
                } else {
                    log_write(&write, "wrote");
                }
                self.events.tell_of(&write);
            }
            Report::WriteFailed(write, error) => self.note_failure(&write, &error),
            Report::GaveUp(write, error) => {
                let words = format!(
                    "mortise has tried to write {} for a whole turn, and goes on without it: {error}",
                    write.target
                );
                self.plan_log.warn(&words);
                self.events.warn(&write, "MortiseWriteRefused", &words);
            }
            Report::Reverted(write, is_contested) => self.note_revert(&write, is_contested),
            Report::WatchFailed(source, error, delay) => self.note_relist(source, &error, delay),
            Report::Warning(warning) => self.plan_log.warn(&warning),
            Report::Progress(words) => tracing::info!("{words}"),
        }
    }

    fn note_round(&mut self, round: &Round, took: Duration) {
        let Round { cluster, planned, steps, .. } = round;
        self.in_force.note_facts(cluster.facts());
        let (plan, steering) = match planned {
            Ok(planned) => planned,
            Err(cause) => {
                self.metrics.count_plan_error();
                return self
                    .plan_log
                    .warn(&format!("there is no plan, so no further node is let go: {cause}"));
            }
        };
        self.metrics.note_plan(cluster, plan, steering, steps, took);
        self.plan_log.note_plan(plan, steering);
        for warning in
            cluster.facts().iter().filter_map(|fact| Some(fact.read().err()?.to_string()))
        {
            self.plan_log.warn(&warning);
        }
        for warning in &steps.warnings {
            self.plan_log.warn(warning);
        }
        if self.is_enforcing {
            self.board.note_effects(if self.board.has_policies() {
                Some(Effects::of(plan))
            } else {
                None
            });
            return self.events.tell_of_gate(cluster);
        }
        self.plan_log.log_would_write(steps.first_writes());
        let has_leftovers = Hold::observe(cluster).any(|hold| hold.is_ours())
            || Mark::observe(cluster).next().is_some()
            || Preparing::observe(cluster).next().is_some()
            || BudgetEntries::observe(cluster).next().is_some()
            || cluster.gated_pools().next().is_some();
        if has_leftovers && steering.situation.pauses.iter().all(Option::is_none) {
            self.plan_log.warn("the cluster still has holds, marks or the gate of an enforcing mortise; if none is running, take them back with `mortise release`");
        }
    }

    fn note_disruption(&mut self, disruption: &Recorded) {
        self.metrics.count_disruption(disruption);
        let Some(against) = &disruption.breach else { return };
        let words = format!("{} went although a policy was against it: {against}", disruption.node);
        self.plan_log.warn(&words);
        if let Some(pool) = &disruption.pool {
            self.events.tell_of_breach(pool, &words);
        }
    }

    fn note_failure(&mut self, write: &Write, error: &ApiError) {
        if error.is_outdated() {
            return self.metrics.count_write(write.action, "conflict");
        }
        self.metrics.count_write(write.action, "error");
        self.plan_log.warn(&format!(
            "cannot write {} ({}): {error}",
            write.target,
            write.action.name()
        ));
    }

    fn note_revert(&mut self, write: &Write, is_contested: bool) {
        self.metrics.count_revert(&write.pool);
        if !is_contested {
            return tracing::info!(action = write.action.name(), object = %printable(&write.target.to_string()), "someone else has undone a write of mortise's");
        }
        let words = format!(
            "something keeps reverting mortise's writes in NodePool {}, so it writes more slowly there; look for another tool among the managedFields of {}",
            write.pool, write.target
        );
        self.plan_log.warn(&words);
        self.events.warn(write, "MortiseReverted", &words);
    }

    fn note_relist(&mut self, source: Source, error: &ApiError, delay: Duration) {
        let (kind, resource) = (source.resource.kind, source.resource.path());
        if error.code == Some(403) && kind.is_volume() {
            return tracing::warn!(resource, %error, "mortise may not list this resource, so the zones of volumes are not known");
        }
        if error.code == Some(403) && kind.is_for_launches() {
            return tracing::warn!(resource, %error, "mortise may not list this resource, so a new node's size or price may be off");
        }
        if error.code == Some(403) && kind.is_for_successors() {
            return tracing::warn!(resource, %error, "mortise may not list this resource, which it needs to start a pod's successor safely");
        }
        self.metrics.count_relist(kind);
        if error.code == Some(410) {
            tracing::info!(
                resource,
                "the watch is too far behind, so this resource is listed again"
            );
        } else {
            tracing::warn!(resource, %error, retry_seconds = delay.as_secs_f32(), "cannot follow the cluster; this resource will be listed again");
        }
    }
}
