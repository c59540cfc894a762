//! Keeps the metrics, and the answers to the liveness and readiness probes.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use mortise_engine::cluster::{Cluster, Kind, PoolEvent, PoolEventKind, Reason, Recorded, Text};
use mortise_engine::plan::{Plan, Steering, Verdict};
use mortise_engine::time::Time;
use mortise_reconciler::reconciler::State;
use mortise_reconciler::steps::Steps;
use mortise_reconciler::write::Action;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

/// The loop comes round every 30 s, and never waits for a plan.
const STALLED_AFTER: Duration = Duration::from_secs(120);

type Labels = Vec<(&'static str, String)>;
type Gauges = Family<Labels, Gauge<f64, AtomicU64>>;
type Counters = Family<Labels, Counter<f64, AtomicU64>>;

macro_rules! families {
    ($type:ident of $family:ty { $($name:ident: $help:literal,)* }) => {
        #[derive(Default)]
        struct $type { $($name: $family,)* }

        impl $type {
            fn all(&self) -> impl Iterator<Item = (&'static str, &'static str, &$family)> {
                [$((stringify!($name), $help, &self.$name),)*].into_iter()
            }
        }
    };
}

families!(OfPlan of Gauges {
    budget_allowed: "The smallest active budget; absent where nothing limits the reason",
    budget_remaining: "The least that any active budget has left",
    nodes: "Nodes by their verdict",
    holds: "Holds that mortise placed, by what placed them",
    hold_oldest_age_seconds: "The age of the oldest hold that mortise placed",
    leaving_oldest_age_seconds: "For how long the oldest of a pool's leaving nodes has been leaving",
    marks: "NodeClaims that we made drift",
    gate: "The permits that count for a gated reason in a pool",
    gate_in_force: "Whether the API server refuses a dry run that the gate is against",
    karpenter_backing_off: "Whether refusals have made Karpenter wait long between its rounds",
    last_breach_timestamp_seconds: "When the latest node went although a policy was against it",
    nodes_expiring_while_held: "Nodes that Karpenter will expire by force before they may go gracefully",
    shadow_changes: "Verdicts that shadowed plugins would change",
    plugin_failing: "Whether a plugin failed in the last plan",
    fact_available: "Whether a fact had a value that was recent enough in the last plan",
    fact_age_seconds: "The age of a fact's latest value at the last plan",
    history_gap_timestamp_seconds: "The end of the latest gap in the history",
    plan_timestamp_seconds: "When the last plan was made",
    plan_duration_seconds: "How long the last plan took",
    writes_pending: "Writes that the last plan called for",
    writes_given_up: "Objects that have refused our writes for a whole turn",
    paused: "Whether a person has paused a pool",
    pause_start_timestamp_seconds: "When a pool's pause began",
    replacements_requested: "Nodes whose replacement a person has asked for, and that have not gone",
    rollout_nodes: "The nodes of a pool's rollout, while it has one",
    rollout_nodes_done: "The nodes of a pool's rollout that have gone",
    rollout_halted: "Whether a canary has halted a pool's rollout",
    rollout_start_timestamp_seconds: "When a pool's rollout began",
    steps: "The steps of the nodes that are being prepared or drained, by their kind and state",
    step_deadline_timestamp_seconds: "The soonest deadline of a pool's steps of one kind",
    guarded_pods: "Pods that Karpenter may not evict yet",
    contested: "Whether someone keeps reverting our writes in a pool",
});

families!(OfProcess of Gauges {
    enforcing: "Whether it was started with --enforce, and `mortise release` has not run since",
    leader: "Whether this replica plans: it holds the Lease, or only observes",
    state: "The state that this replica is in",
    cache_fresh: "Whether the watches are complete and current",
    config_valid: "Whether the config as it is now is the one in force",
    policies_not_loaded: "ClusterDisruptionPolicies whose present spec did not load",
});

families!(Totals of Counters {
    writes: "Writes, by their result",
    disruptions: "Nodes that began to leave while this replica led",
    breaches: "Nodes that began to leave against a veto, a budget of the config or a pause",
    pool_events: "Pauses and resumes, the turns of rollouts, and the steps and failures of preparations, while this replica led",
    reverts: "Writes that someone else has undone",
    relists: "Watches that had to start again from a list",
    events_dropped: "Events that were not created",
    plan_errors: "Passes that gave no plan",
    plugin_seconds: "Time spent in a plugin",
    plugin_fuel: "Fuel that a plugin used",
    plugin_errors: "Plans in which a plugin failed",
});

pub(super) struct Metrics {
    /// The registry is locked while the gauges are filled anew, so that no scrape sees them empty.
    registry: Mutex<Registry>,
    of_plan: OfPlan,
    of_process: OfProcess,
    totals: Totals,
    is_ready: AtomicBool,
    last_round: Mutex<Instant>,
}

/// Replaces odd characters, since the encoder does not escape and some values come from the cluster.
fn labels<const N: usize>(pairs: [(&'static str, &str); N]) -> Labels {
    let plain = |c: char| if c.is_alphanumeric() || "-_.,:/ ".contains(c) { c } else { '_' };
    pairs
        .into_iter()
        .map(|(key, value)| (key, value.chars().take(253).map(plain).collect()))
        .collect()
}

fn set<const N: usize>(gauges: &Gauges, pairs: [(&'static str, &str); N], value: impl Into<f64>) {
    gauges.get_or_create(&labels(pairs)).set(value.into());
}

fn add<const N: usize>(counters: &Counters, pairs: [(&'static str, &str); N], amount: f64) {
    counters.get_or_create(&labels(pairs)).inc_by(amount);
}

/// What the nodes of one pool add up to. The ages are in seconds.
#[derive(Default)]
struct PoolTally<'a> {
    /// The nodes by their verdict and reason.
    nodes: HashMap<(Verdict, &'a str), u32>,
    /// The holds by who has placed them.
    holds: HashMap<&'a str, u32>,
    oldest_hold: f64,
    oldest_leaving: f64,
}

impl Metrics {
    pub(super) fn new(is_enforcing: bool) -> Self {
        let (of_plan, of_process, totals) =
            (OfPlan::default(), OfProcess::default(), Totals::default());
        let mut registry = Registry::with_prefix("mortise");
        for (name, help, family) in of_plan.all().chain(of_process.all()) {
            registry.register(name, help, family.clone());
        }
        for (name, help, family) in totals.all() {
            registry.register(name, help, family.clone());
        }
        set(&of_process.enforcing, [], is_enforcing);
        set(&of_process.config_valid, [], true);
        add(&totals.events_dropped, [], 0.0);
        add(&totals.plan_errors, [], 0.0);
        Self {
            registry: registry.into(),
            of_plan,
            of_process,
            totals,
            is_ready: false.into(),
            last_round: Instant::now().into(),
        }
    }

    pub(super) fn text(&self) -> String {
        let (mut text, registry) =
            (String::new(), self.registry.lock().unwrap_or_else(PoisonError::into_inner));
        // Writing to a string cannot fail.
        let _ = prometheus_client::encoding::text::encode(&mut text, &registry);
        text
    }

    pub(super) fn is_ready(&self) -> bool {
        self.is_ready.load(Ordering::Relaxed)
    }

    pub(super) fn is_alive(&self) -> bool {
        self.last_round.lock().is_ok_and(|time| time.elapsed() < STALLED_AFTER)
    }

    pub(super) fn note_loop(&self, is_current: bool) {
        *self.last_round.lock().unwrap_or_else(PoisonError::into_inner) = Instant::now();
        self.is_ready.store(is_current, Ordering::Relaxed);
        set(&self.of_process.cache_fresh, [], is_current);
    }

    pub(super) fn note_state(&self, state: State) {
        let _scrapes_wait = self.registry.lock();
        let is_leader = matches!(state, State::Syncing | State::Enforcing | State::Observing);
        self.of_process.state.clear();
        set(&self.of_process.state, [("state", state.name())], true);
        set(&self.of_process.leader, [], is_leader);
        if state == State::Released {
            set(&self.of_process.enforcing, [], false);
        }
        if !is_leader {
            self.clear_plan();
        }
    }

    pub(super) fn note_contested(&self, pools: &[Text]) {
        for pool in pools {
            set(&self.of_plan.contested, [("pool", pool)], true);
        }
    }

    pub(super) fn note_gate(&self, is_proven: Option<bool>, is_backing_off: bool) {
        if let Some(is_proven) = is_proven {
            set(&self.of_plan.gate_in_force, [], is_proven);
        }
        set(&self.of_plan.karpenter_backing_off, [], is_backing_off);
    }

    pub(super) fn count_disruption(&self, Recorded { pool, reason, breach, .. }: &Recorded) {
        let pool = ("pool", pool.as_deref().unwrap_or_default());
        let reason = ("reason", reason.as_deref().unwrap_or_default());
        add(&self.totals.disruptions, [pool, reason], 1.0);
        add(&self.totals.breaches, [pool], breach.is_some().into());
    }

    pub(super) fn count_pool_event(&self, event: &PoolEvent) {
        add(
            &self.totals.pool_events,
            [("pool", &event.pool), ("kind", &format!("{:?}", event.kind))],
            1.0,
        );
    }

    pub(super) fn count_revert(&self, pool: &str) {
        add(&self.totals.reverts, [("pool", pool)], 1.0);
    }

    pub(super) fn note_config(&self, is_valid: bool) {
        set(&self.of_process.config_valid, [], is_valid);
    }

    pub(super) fn note_unloaded_policies(&self, count: usize) {
        set(&self.of_process.policies_not_loaded, [], count as f64);
    }

    pub(super) fn count_write(&self, action: Action, result: &str) {
        add(&self.totals.writes, [("action", action.name()), ("result", result)], 1.0);
    }

    pub(super) fn count_relist(&self, kind: Kind) {
        add(&self.totals.relists, [("kind", &kind.name())], 1.0);
    }

    pub(super) fn count_dropped_event(&self) {
        add(&self.totals.events_dropped, [], 1.0);
    }

    pub(super) fn count_plan_error(&self) {
        add(&self.totals.plan_errors, [], 1.0);
    }

    pub(super) fn count_plugin_time(&self, plugin: &str, time: Duration) {
        add(&self.totals.plugin_seconds, [("plugin", plugin)], time.as_secs_f64());
    }

    fn note_preparations(&self, steering: &Steering) {
        let gauges = &self.of_plan;
        set(&gauges.guarded_pods, [], steering.guarded_pods.len() as f64);
        for (&index, preparation) in &steering.preparations {
            let pool =
                ("pool", steering.situation.cluster.nodes()[index].pool_name().unwrap_or_default());
            for step in &preparation.steps {
                let kind = ("step", step.task.kind());
                gauges
                    .steps
                    .get_or_create(&labels([pool, kind, ("state", step.state.kind())]))
                    .inc();
                if step.is_open()
                    && let Some(until) = step.until
                {
                    let (soonest, until) = (
                        gauges.step_deadline_timestamp_seconds.get_or_create(&labels([pool, kind])),
                        until.timestamp() as f64,
                    );
                    if soonest.get() == 0.0 || until < soonest.get() {
                        soonest.set(until);
                    }
                }
            }
        }
    }

    fn note_pools(&self, steering: &Steering) {
        let (gauges, situation) = (&self.of_plan, &steering.situation);
        for (pool, pause) in situation.cluster.pools().iter().zip(&situation.pauses) {
            let label = ("pool", pool.name());
            set(&gauges.paused, [label], pause.is_some());
            set(&gauges.replacements_requested, [label], 0);
            add(&self.totals.pool_events, [label, ("kind", "NotPrepared")], 0.0);
            // A pause that was set by hand has no time of its own.
            let noted = || {
                let mut events = situation.cluster.record()?.pool_events.iter();
                Some(
                    events
                        .rfind(|event| {
                            event.pool == pool.name && event.kind == PoolEventKind::Paused
                        })?
                        .at,
                )
            };
            if let Some(since) = pause.as_ref().and_then(|pause| pause.request.since.or_else(noted))
            {
                set(&gauges.pause_start_timestamp_seconds, [label], since.timestamp() as f64);
            }
        }
        for rollout in &steering.rollouts {
            let label = [("pool", &*rollout.pool)];
            set(&gauges.rollout_nodes, label, rollout.total() as f64);
            set(&gauges.rollout_nodes_done, label, rollout.done as f64);
            set(&gauges.rollout_halted, label, rollout.is_halted);
            set(
                &gauges.rollout_start_timestamp_seconds,
                label,
                rollout.began_at.timestamp() as f64,
            );
        }
    }

    pub(super) fn note_plan(
        &self,
        cluster: &Cluster,
        plan: &Plan,
        steering: &Steering,
        steps: &Steps,
        took: Duration,
    ) {
        let _scrapes_wait = self.registry.lock();
        let gauges = &self.of_plan;
        self.clear_plan();
        self.note_budgets(cluster, plan);
        self.note_pools(steering);
        self.note_preparations(steering);
        self.note_nodes(cluster, plan);
        self.note_plugins(plan, steering);
        self.note_facts(cluster, plan);
        self.note_history(cluster);
        set(&gauges.nodes_expiring_while_held, [], steering.expiring.len() as f64);
        set(&gauges.plan_timestamp_seconds, [], plan.at.timestamp() as f64);
        set(&gauges.plan_duration_seconds, [], took.as_secs_f64());
        set(&gauges.writes_pending, [], steps.writes.len() as f64);
        set(&gauges.writes_given_up, [], steps.given_up as f64);
    }

    fn clear_plan(&self) {
        for (_, _, family) in self.of_plan.all() {
            family.clear();
        }
    }

    fn note_budgets(&self, cluster: &Cluster, plan: &Plan) {
        let gauges = &self.of_plan;
        for (pool, planned) in cluster.pools().iter().zip(&plan.pools) {
            set(&gauges.contested, [("pool", pool.name())], false);
            for (reason, allowance) in &planned.budgets {
                let pairs = [("pool", pool.name()), ("reason", reason.name())];
                // Prometheus sees no increase in a counter that begins at 1.
                add(&self.totals.disruptions, pairs, 0.0);
                if let Some(allowed) = allowance.allowed {
                    set(&gauges.budget_allowed, pairs, allowed);
                }
                if let Some(remaining) = allowance.remaining {
                    set(&gauges.budget_remaining, pairs, remaining);
                }
            }
            add(&self.totals.breaches, [("pool", pool.name())], 0.0);
            for reason in cluster.gate().into_iter().flat_map(|gate| gate.gated_in(pool.name())) {
                set(
                    &gauges.gate,
                    [("pool", pool.name()), ("reason", reason.as_stated().name())],
                    0,
                );
            }
        }
    }

    /// Adds up before it sets a gauge, since finding one takes far longer than counting a node.
    fn note_nodes(&self, cluster: &Cluster, plan: &Plan) {
        let gauges = &self.of_plan;
        let age =
            |since: Option<Time>| since.map_or(0.0, |since| (plan.at - since).as_seconds_f64());
        let mut pools = HashMap::<_, PoolTally<'_>>::default();
        for (node, planned) in cluster.nodes().iter().zip(&plan.nodes) {
            let name = node.pool_name().unwrap_or_default();
            let (pool, tally) = (("pool", name), pools.entry(name).or_default());
            let count = |gauges: &Gauges, labels: Labels| {
                gauges.get_or_create(&labels).inc();
            };
            let reason = planned.reason.as_ref().map_or("", Reason::name);
            *tally.nodes.entry((planned.verdict, reason)).or_default() += 1;
            let permit = cluster.gate().and_then(|gate| gate.permit_of(node));
            if let Some(permit) =
                permit.filter(|permit| plan.at < permit.until && !node.is_leaving())
            {
                count(&gauges.gate, labels([pool, ("reason", permit.reason.name())]));
            }
            tally.oldest_leaving = tally.oldest_leaving.max(age(node.leaving_since()));
            if node.is_requested() {
                count(&gauges.replacements_requested, labels([pool]));
            }
            if let Some(reason) = node.mark() {
                count(&gauges.marks, labels([pool, ("reason", reason.name())]));
            }
            if node.has_do_not_disrupt()
                && let Some(hold) = node.hold()
            {
                *tally.holds.entry(hold.subject).or_default() += 1;
                tally.oldest_hold = tally.oldest_hold.max(age(hold.time));
            }
        }
        for (name, tally) in pools {
            let pool = ("pool", name);
            for ((verdict, reason), count) in tally.nodes {
                set(
                    &gauges.nodes,
                    [pool, ("verdict", &verdict.to_string()), ("reason", reason)],
                    count,
                );
            }
            set(&gauges.leaving_oldest_age_seconds, [pool], tally.oldest_leaving);
            if !tally.holds.is_empty() {
                set(&gauges.hold_oldest_age_seconds, [pool], tally.oldest_hold);
            }
            for (by, count) in tally.holds {
                set(&gauges.holds, [pool, ("by", by)], count);
            }
        }
    }

    fn note_plugins(&self, plan: &Plan, steering: &Steering) {
        let gauges = &self.of_plan;
        for shadow in &plan.shadows {
            set(
                &gauges.shadow_changes,
                [("plugins", &shadow.plugins.join(","))],
                shadow.changes.len() as f64,
            );
        }
        // A team's policy has its status, and must neither page the operator nor add series without end.
        for plugin in plan.plugins.iter().filter(|plugin| plugin.team.is_none()) {
            let passes =
                || steering.plugins.iter().filter(|pass| pass.name == plugin.name).chain([plugin]);
            let (name, has_failed) = ([("plugin", &*plugin.name)], plugin.failure.is_some());
            set(&gauges.plugin_failing, name, has_failed);
            add(&self.totals.plugin_errors, name, has_failed.into());
            add(&self.totals.plugin_fuel, name, passes().map(|pass| pass.usage.fuel as f64).sum());
        }
    }

    fn note_facts(&self, cluster: &Cluster, plan: &Plan) {
        let gauges = &self.of_plan;
        for fact in cluster.facts() {
            let name = [("fact", &*fact.source.name)];
            set(&gauges.fact_available, name, fact.value.is_ok());
            if let Some(time) = fact.observed_at {
                set(&gauges.fact_age_seconds, name, (plan.at - time).as_seconds_f64());
            }
        }
    }

    fn note_history(&self, cluster: &Cluster) {
        let gauges = &self.of_plan;
        let entries = cluster.record().into_iter().flat_map(|record| &record.disruptions);
        let last_breach =
            entries.filter(|entry| entry.breach.is_some()).map(|entry| entry.started_at).max();
        set(
            &gauges.last_breach_timestamp_seconds,
            [],
            last_breach.map_or(0.0, |time| time.timestamp() as f64),
        );
        if let Some(time) = cluster.record().and_then(|record| record.gap_until) {
            set(&gauges.history_gap_timestamp_seconds, [], time.timestamp() as f64);
        }
    }
}
