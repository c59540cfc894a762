//! Tests of what the simulation's worlds never bring about.

use std::sync::Arc;

use mortise_engine::cluster::annotations::{HOLD_CAUSE, TURN};
use mortise_engine::cluster::requests::REQUESTED;
use mortise_engine::cluster::{Field, Gate, PoolEvent, PoolEventKind, Reason};
use mortise_engine::input::{WatchReader, Watched};
use mortise_engine::plan::Progress;
use mortise_engine::rules::Scope;
use mortise_engine::time::Time;
use serde_json::{Value, json};

use super::attempts::{Attempts, Failure};
use super::*;
use crate::simulation::{World, configs, options};
use crate::steps::{Steps, preview};
use crate::write::{Action, Change};

fn start() -> Now {
    Now { instant: Instant::now(), time: "2027-03-10T12:00:00Z".parse::<Time>().unwrap() }
}

fn object(kind: Kind, version: u64, mut fields: Value) -> Watched {
    let metadata = json!({"name": "mortise", "resourceVersion": version.to_string()});
    json_patch::merge(&mut fields, &json!({"metadata": metadata}));
    WatchReader::new(kind, &[]).read(&fields.to_string()).unwrap()
}

/// A store whose lists have all ended.
struct Watching {
    store: Store,
    watches: Vec<(Kind, WatchId)>,
}

impl Watching {
    fn new() -> Self {
        let mut watching = Self { store: Store::new(Vec::new()), watches: Vec::new() };
        watching.list();
        watching
    }

    /// Returns the kinds that were due.
    fn list(&mut self) -> Vec<Kind> {
        let (mut out, mut kinds) = (VecDeque::new(), Vec::new());
        self.store.start_watches(Instant::now(), &mut out);
        for output in out {
            let Output::Watch(id, source, _) = output else { continue };
            kinds.push(source.resource.kind);
            self.watches.insert(0, (source.resource.kind, id));
            self.tell(source.resource.kind, Observation::ListEnded);
        }
        kinds
    }

    fn tell(&mut self, kind: Kind, observation: Observation) -> Option<Urgency> {
        let (_, id) = self.watches.iter().find(|(watched, _)| *watched == kind).unwrap();
        self.store.forget_changes();
        self.store.observe(Instant::now(), *id, observation, &mut VecDeque::new());
        self.store.changes.urgency
    }

    fn apply(&mut self, kind: Kind, version: u64, fields: Value) -> Option<Urgency> {
        self.tell(kind, Observation::Applied(object(kind, version, fields)))
    }
}

#[test]
fn new_fields_list_again_the_kinds_that_can_have_them() {
    let (mut watching, fields) =
        (Watching::new(), vec![Field::parse("pod:/spec/hostname").unwrap()]);
    watching.store.keep_fields(Vec::new());
    assert!(watching.store.is_current());
    watching.store.keep_fields(fields.clone());
    assert_eq!(
        [Kind::Pod, Kind::Node, Kind::Event, Kind::PersistentVolume]
            .map(|kind| watching.store.has_current(kind)),
        [false, false, true, true]
    );
    assert!(watching.list().contains(&Kind::Node) && watching.store.snapshot().fields == fields);
}

#[test]
fn news_from_a_watch_that_was_replaced_is_ignored() {
    let mut watching = Watching::new();
    watching.store.list_again(|kind| kind == Kind::Node);
    assert_eq!(watching.apply(Kind::Node, 1, json!({})), None);
    let old = watching.watches.clone();
    watching.list();
    watching.watches = old;
    assert_eq!(watching.apply(Kind::Node, 1, json!({})), None);
}

#[test]
fn the_urgency_of_a_change_depends_on_the_field() {
    let mut watching = Watching::new();
    let mut urgency = |kind, before, after| {
        watching.apply(kind, 1, before);
        watching.apply(kind, 2, after).unwrap()
    };
    let pool = |key: &str| json!({"metadata": {"annotations": {key: "true"}}, "spec": {}});
    let claim = |time| json!({"spec": {}, "status": {"lastPodEventTime": time}});
    assert_eq!(
        [
            urgency(Kind::NodePool, pool("a"), pool("b")),
            urgency(Kind::NodePool, pool("a"), pool("mortise/paused")),
            urgency(Kind::Gate, json!({"spec": {}}), json!({"spec": {"byTaint": true}})),
            urgency(Kind::Gate, json!({"spec": {}}), json!({"spec": {"pauses": {"a": {}}}})),
            urgency(Kind::NodeClaim, claim("2027-03-10T11:00:00Z"), claim("2027-03-10T12:00:00Z")),
        ],
        [Urgency::Normal, Urgency::Urgent, Urgency::Normal, Urgency::Urgent, Urgency::Normal]
    );
}

#[test]
fn a_write_follows_heartbeats_also_after_a_restore_of_etcd() {
    let (mut watching, node) =
        (Watching::new(), Target { kind: Kind::Node, name: "mortise".into() });
    watching.apply(Kind::Node, 10, json!({}));
    watching.apply(Kind::Node, 12, json!({}));
    assert_eq!(
        [9, 10].map(|read| watching.store.version_after(&node, Some(read))),
        [None, Some(12)]
    );
    watching.apply(Kind::Node, 3, json!({}));
    assert_eq!(watching.store.version_after(&node, Some(3)), Some(3));
}

#[test]
fn the_groups_of_pods_that_are_gone_do_not_pile_up() {
    let (mut watching, mut counts) = (Watching::new(), Vec::new());
    let pod = |name: String, turn: u64| {
        let pod = json!({"metadata": {"name": name, "resourceVersion": "1", "labels": {"turn": turn.to_string()}}, "spec": {"nodeName": "a"}});
        Observation::Applied(WatchReader::new(Kind::Pod, &[]).read(&pod.to_string()).unwrap())
    };
    for turn in 0..1000 {
        watching.tell(Kind::Pod, pod((turn % 40).to_string(), turn));
        counts.push(watching.store.snapshot().pods.pod_group_count());
    }
    let late = &counts[500..];
    assert_eq!((late.iter().min(), late.iter().max()), (Some(&41), Some(&161)));
}

fn annotating(key: &'static str) -> Write {
    let change = Change::Annotations(vec![(key, Some("ours".into()))]);
    Write::to_gate(Some(1), Action::Hold, String::new(), change)
}

#[test]
fn a_write_is_reverted_unless_it_only_noted_a_cause_or_the_watches_began_anew() {
    let (now, gate) = (Instant::now(), object(Kind::Gate, 2, json!({"spec": {}})));
    let is_reverted = |key, is_new_term: bool| {
        let mut attempts = Attempts::default();
        attempts.note_made(now, &annotating(key));
        if is_new_term {
            attempts.forget_writes(|_| true);
        }
        attempts.note_object(now, &Target::of_gate(), Some(&gate)).is_some()
    };
    assert_eq!(
        [is_reverted(TURN, false), is_reverted(HOLD_CAUSE, false), is_reverted(TURN, true)],
        [true, false, false]
    );
}

#[test]
fn a_stop_does_not_wait_to_try_a_write_again() {
    let (now, mut attempts, write) = (start(), Attempts::default(), annotating(TURN));
    attempts.note_failure(now, &write, &ApiError::other("no answer"), &options(true));
    assert!(attempts.retry_at(&write) > Some(now.instant));
    attempts.forget_waits(now.instant);
    assert_eq!(attempts.retry_at(&write), Some(now.instant));
}

#[test]
fn a_new_permit_waits_until_the_history_is_read_and_has_its_claim() {
    let now = start();
    let permit =
        json!({"node": "a", "reason": "Empty", "turn": "t", "since": now.time, "until": now.time});
    let gate: Gate = serde_json::from_value(json!({"permits": {"a": permit}})).unwrap();
    let write =
        Write::to_gate(None, Action::Permit, String::new(), Change::Gate(gate.clone().into()));
    let mut history = History::new(now.time);
    assert!(!history.allows(&write, Some(&gate)));
    history.poll(now.instant, true).unwrap();
    history.handle(now, Ok(None));
    assert_eq!([None, Some(&gate)].map(|known| history.allows(&write, known)), [false, true]);
}

#[test]
fn a_read_of_the_history_that_was_made_for_an_earlier_term_is_void() {
    let (now, mut history) = (start(), History::new(start().time));
    history.poll(now.instant, true).unwrap();
    history.begin_term(now.time, None);
    assert!(history.poll(now.instant, true).is_none());
    history.handle(now, Ok(None));
    assert!(!history.is_loaded && history.poll(now.instant, true).is_some());
}

#[test]
fn an_ask_is_forgotten_after_its_time_or_with_its_node() {
    let (now, kept_for) = (start().time, mortise_engine::time::Duration::minutes(1));
    let count = |time, exists: bool| {
        let mut asks = Asks::default();
        asks.note(&"a".into(), true, now);
        asks.note(&"a".into(), false, now);
        asks.snapshot(time, kept_for, |_| exists).len()
    };
    assert_eq!([count(now, true), count(now, false), count(now + kept_for, true)], [1, 0, 0]);
}

#[test]
fn the_note_has_a_config_unless_that_is_too_large() {
    let noted = |length: usize| {
        let mut config = LoadedConfig::default();
        config.settings.shareable_config = Some("pool,".repeat(length).into());
        let mut report = SelfReport::new("ours");
        report.note_config(&config, start().time);
        report.note.config.is_some()
    };
    assert_eq!([1, 20_000].map(noted), [true, false]);
}

#[test]
fn an_object_that_a_reply_only_repeats_follows_a_restore_of_etcd() {
    let (mut watching, node) =
        (Watching::new(), Target { kind: Kind::Node, name: "mortise".into() });
    watching.apply(Kind::Node, 10, json!({}));
    watching.store.put_reply(Kind::Node, object(Kind::Node, 10, json!({})));
    watching.apply(Kind::Node, 3, json!({}));
    assert_eq!(watching.store.get(&node).map(Watched::version), Some(3));
}

#[test]
fn a_list_is_broken_once_it_has_failed_for_over_two_minutes() {
    let is_broken = |seconds| {
        let (mut store, start) = (Store::new(Vec::new()), Instant::now());
        for at in [start, start + Duration::from_secs(seconds)] {
            let mut out = VecDeque::new();
            store.start_watches(at, &mut out);
            for output in out {
                let Output::Watch(id, ..) = output else { continue };
                let failed = Observation::Failed(ApiError::other("no answer"));
                store.observe(at, id, failed, &mut VecDeque::new());
            }
        }
        store.is_broken()
    };
    assert_eq!([120, 121].map(is_broken), [false, true]);
}

fn after(start: Now, seconds: u64) -> Now {
    let elapsed = Duration::from_secs(seconds);
    Now { instant: start.instant + elapsed, time: start.time + elapsed }
}

#[test]
fn failures_are_in_a_row_within_two_minutes() {
    assert_eq!(
        [119, 120].map(second_failure_after),
        [(true, Failure::Last), (false, Failure::First)]
    );
}

#[test]
fn an_object_is_given_up_after_a_turn_of_failures() {
    assert_eq!(
        [59, 60].map(second_failure_after),
        [(true, Failure::Further), (true, Failure::Last)]
    );
}

/// Returns whether the object still counts as refusing by then, and where the second failure stands.
fn second_failure_after(seconds: u64) -> (bool, Failure) {
    let (start, write, error) = (start(), annotating(TURN), ApiError::other("no answer"));
    let (mut attempts, later) = (Attempts::default(), after(start, seconds));
    attempts.note_failure(start, &write, &error, &options(true));
    let is_refused = !attempts.outcomes(later.instant).refused.is_empty();
    (is_refused, attempts.note_failure(later, &write, &error, &options(true)))
}

#[test]
fn the_wait_after_a_revert_grows_until_there_was_none_for_ten_minutes() {
    let (start, write) = (start(), annotating(TURN));
    let gate = object(Kind::Gate, 2, json!({"spec": {}}));
    let second_wait = |rest| {
        let mut attempts = Attempts::default();
        let mut revert = |at| {
            attempts.note_made(at, &write);
            attempts.note_object(at, &write.target, Some(&gate)).unwrap();
            attempts.retry_at(&write).unwrap() - at
        };
        let first = revert(start.instant);
        revert(start.instant + first + Duration::from_secs(rest)).div_duration_f64(first)
    };
    assert_eq!([599, 600].map(second_wait), [2.0, 1.0]);
}

/// A queue with these writes, and the store that they are for.
fn queued(now: Now, writes: &[Write]) -> (Queue, Store) {
    let mut watching = Watching::new();
    watching.apply(Kind::Gate, 1, json!({"spec": {}}));
    let mut queue = Queue::new(&options(true), now.instant);
    queue.adopt(now.instant, &Steps { writes: writes.to_vec(), ..Steps::default() });
    (queue, watching.store)
}

#[test]
fn a_pool_is_contested_until_its_reverts_are_ten_minutes_old() {
    let (now, (mut queue, store)) = (start(), queued(start(), &[]));
    for _ in 0..3 {
        queue.handle(now, annotating(TURN), Ok(()), &store, &mut VecDeque::new());
    }
    let counts = [599, 600].map(|seconds| {
        queue.adopt(after(now, seconds).instant, &Steps::default());
        queue.contested().count()
    });
    assert_eq!(counts, [1, 0]);
}

#[test]
fn an_opening_waits_for_the_gates_write_whether_that_is_sent_or_not() {
    let (now, out) = (start(), &mut VecDeque::new());
    let target = Target { kind: Kind::Node, name: "a".into() };
    let lift = Write { target, pool: "a".into(), version: None, ..annotating(TURN) };
    let writes = [annotating(TURN), lift].map(|write| write.in_order(Order::Opening));
    let (mut queue, store) = queued(now, &writes);
    assert!(queue.next(now, &store, |write| write.target.kind == Kind::Node, out).is_none());

    let (mut queue, store) = queued(now, &writes);
    let sent = queue.next(now, &store, |_| true, out).unwrap();
    assert!(queue.next(after(now, 1), &store, |_| true, out).is_none());
    queue.handle(after(now, 1), sent, Ok(()), &store, out);
    let next = queue.next(after(now, 2), &store, |_| true, out);
    assert_eq!(next.map(|write| write.target.kind), Some(Kind::Node));
}

#[test]
fn only_a_revocation_outlasts_its_plan() {
    let now = start();
    let writes = [annotating(TURN), Write { action: Action::Revoke, ..annotating(TURN) }];
    let (mut queue, store) = queued(now, &writes);
    queue.keep_revocations();
    let next = queue.next(now, &store, |_| true, &mut VecDeque::new());
    assert_eq!(next.map(|write| write.action), Some(Action::Revoke));
}

fn observer(now: Now) -> Reconciler {
    let mut options = options(true);
    options.enforce = false;
    Reconciler::new(options, "mortise", String::new(), LoadedConfig::default(), now)
}

#[test]
fn a_write_that_got_no_answer_is_in_doubt_for_five_seconds() {
    let (now, mut reconciler) = (start(), observer(start()));
    let reply = Reply::Patch(annotating(TURN).into(), Err(ApiError::other("no answer")));
    reconciler.handle(now, Input::Replied(reply));
    let is_in_doubt = |seconds| reconciler.is_in_doubt(after(now, seconds).instant, Duration::ZERO);
    assert_eq!([4, 5].map(is_in_doubt), [true, false]);
}

#[test]
fn a_plan_gets_the_facts() {
    let sources = [configs::polled_fact("a")];
    let mut reconciler = observer(start());
    reconciler.facts.follow(&sources, &mut VecDeque::new());
    assert_eq!(reconciler.snapshot(start()).objects.facts.len(), 1);
}

#[test]
fn a_probe_is_not_sent_twice_at_once() {
    let (now, mut proof) = (start().instant, Proof::default());
    let world = World::enforcing(1);
    let probe = Probe::of_permits(&world.cluster()).unwrap();
    proof.adopt(Some(probe.clone()));
    proof.poll(now).unwrap();
    proof.adopt(None);
    proof.adopt(Some(probe.clone()));
    assert!(proof.poll(now).is_none());
}

#[test]
fn a_probe_that_failed_waits() {
    let (now, mut proof) = (start().instant, Proof::default());
    let probe = Probe::of_permits(&World::enforcing(1).cluster()).unwrap();
    proof.handle(now, &probe, Err(ApiError::other("no answer")));
    assert!(proof.wake_at() > Some(now));
}

/// Notes a plan for each step of a rollout in the pool `a`, and returns the pools' events.
fn events_after(mut events: Vec<PoolEvent>, halts: &[bool]) -> Vec<PoolEvent> {
    let mut world = World::enforcing(2);
    let (cluster, now) = (world.drifts(&["a001"]).cluster(), start().time);
    let config = LoadedConfig::default();
    let (_, mut steering) = config.steer(&cluster, now, &options(true).steering_options()).unwrap();
    for &is_halted in halts {
        let (pool, left) = ("a".into(), vec![cluster.nodes()[0].index]);
        steering.rollouts =
            vec![Progress { pool, began_at: now, left, done: 0, step: None, is_halted }];
        pool_events::note(&mut events, &steering, now, false);
    }
    events
}

#[test]
fn each_turn_of_a_rollout_is_noted_once() {
    use PoolEventKind::*;
    let events = events_after(Vec::new(), &[true, true, false, false]);
    assert_eq!(
        Vec::from_iter(events.iter().map(|event| (event.kind, event.at))),
        [RolloutStarted, RolloutHalted, RolloutContinued].map(|kind| (kind, start().time))
    );
}

#[test]
fn an_old_event_stays_if_it_is_the_last_of_its_kind_in_a_pool_that_exists() {
    let event = |pool: &str, at| PoolEvent {
        at,
        pool: pool.into(),
        kind: PoolEventKind::Resumed,
        message: String::new(),
        node: None,
        step: None,
    };
    let (old, later) =
        (start().time - mortise_engine::time::Duration::days(1), after(start(), 9).time);
    let events =
        events_after(vec![event("a", old), event("gone", old), event("other", later)], &[false]);
    assert_eq!(
        Vec::from_iter(events.iter().map(|event| (&*event.pool, event.at))),
        [("a", old), ("other", later), ("a", start().time)]
    );
}

/// Returns the history of a leader that has read it, and has watched the cluster until `now`.
fn loaded(now: Now) -> History {
    let mut history = History::new(now.time);
    history.poll(now.instant, true).unwrap();
    history.handle(now, Ok(None));
    history.watched_until = Some(now.time);
    history
}

/// Answers the history's next request, which is a save, as the API server would. Returns the ConfigMap.
fn save(history: &mut History, now: Now, meanwhile: impl FnOnce(&mut History)) -> Value {
    let Some(Request::SaveHistory(saved)) = history.poll(now.instant, true) else { panic!() };
    meanwhile(history);
    history.handle(now, Ok(Some(saved.clone())));
    saved
}

#[test]
fn a_new_term_keeps_what_is_in_memory_unless_another_has_led_since() {
    let (now, later) = (start(), after(start(), 60).time);
    let is_kept = |watched_until| {
        let mut history = loaded(now);
        history.begin_term(later, Some(watched_until));
        history.record.known_since == now.time
    };
    assert_eq!([now.time, later].map(is_kept), [true, false]);
}

#[test]
fn over_ten_seconds_with_no_leader_are_a_downtime() {
    let now = start();
    let downtimes = |seconds| {
        let mut history = History::new(now.time);
        history.begin_term(now.time, Some(now.time));
        history.note_downtime(after(now, seconds).time);
        history.record.downtimes.len()
    };
    assert_eq!([10, 11].map(downtimes), [0, 1]);
}

#[test]
fn over_fifteen_minutes_with_no_leader_are_a_gap() {
    let now = start();
    let mut history = loaded(now);
    let warns = [900, 901, 1801, 2702]
        .map(|seconds| history.note_absence(after(now, seconds).time, || false).is_some());
    assert_eq!(warns, [false, true, false, true]);
}

#[test]
fn a_failure_ends_with_a_save_or_with_a_read_that_shows_nothing_unsaved() {
    let (now, mut history) = (start(), loaded(start()));
    let note = |history: &mut History| history.note_controller(SelfReport::new("ours").note);
    history.has_failed = true;
    save(&mut history, now, note);
    assert!(!history.has_failed && !history.is_saved());

    let saved = save(&mut history, now, |_| ());
    history.has_failed = true;
    history.poll(after(now, 20).instant, true).unwrap();
    history.handle(now, Ok(Some(saved)));
    assert!(!history.has_failed);
}

#[test]
fn a_read_of_what_was_saved_brings_back_nothing_that_was_dropped_since() {
    let (now, mut history) = (start(), loaded(start()));
    let entry = json!({"node": "a", "claim": "a", "startedAt": now.time});
    Arc::make_mut(&mut history.record).disruptions.push(serde_json::from_value(entry).unwrap());
    let saved = save(&mut history, now, |_| ());
    Arc::make_mut(&mut history.record).disruptions.clear();
    history.poll(after(now, 20).instant, true).unwrap();
    history.handle(now, Ok(Some(saved)));
    assert_eq!(history.record.disruptions, []);
}

#[test]
fn a_save_that_got_no_answer_keeps_the_history_unread_for_five_seconds_also_in_a_new_term() {
    let (now, mut history) = (start(), loaded(start()));
    history.poll(now.instant, true).unwrap();
    history.handle(now, Err(ApiError::other("no answer")));
    history.begin_term(now.time, None);
    let polls = [4, 5].map(|seconds| history.poll(after(now, seconds).instant, true).is_some());
    assert_eq!(polls, [false, true]);
}

#[test]
fn a_leader_is_not_settled_while_a_write_is_in_doubt() {
    let (now, config) = (start(), LoadedConfig::default());
    let mut reconciler = Reconciler::new(options(true), "mortise", String::new(), config, now);
    let reply = Reply::Patch(annotating(TURN).into(), Err(ApiError::other("no answer")));
    reconciler.handle(now, Input::Replied(reply));
    let is_settled = |seconds| {
        reconciler.advance(after(now, seconds));
        reconciler.election.as_ref().unwrap().is_settled
    };
    assert_eq!([4, 5].map(is_settled), [false, true]);
}

#[test]
fn a_kind_that_only_refines_launches_may_be_missing_or_forbidden() {
    for (kind, code) in
        [(Kind::EC2NodeClass, 404), (Kind::NodeOverlay, 404), (Kind::DaemonSet, 403)]
    {
        let mut watching = Watching::new();
        let error = ApiError { code: Some(code), ..ApiError::other("refused") };
        watching.tell(kind, Observation::Failed(error));
        assert!(watching.store.is_current(), "{kind:?}");
    }
}

#[test]
fn a_preview_has_no_gate_that_would_gate_nothing() {
    let world = World::story(1, "Never");
    let config = LoadedConfig::default();
    let (_, writes, _) = preview(&config, &world.cluster(), start().time, &options(true)).unwrap();
    assert_eq!(writes.len(), 0);
}

#[test]
fn a_node_whose_reason_is_not_bound_gets_its_turn_and_no_permit() {
    let mut world = World::enforcing(1);
    world.drifts(&["a001"]).wait(2);
    // A request gets its turn whether or not anything binds its reason.
    let cluster = world.note(Kind::NodeClaim, "a001", json!({REQUESTED: "now"})).cluster();
    let permits = |reason: Reason| {
        let config = configs::with_budgets(1, &[reason], Scope::NodePool);
        let (_, writes, _) =
            preview(&config, &cluster, after(start(), 3).time, &options(true)).unwrap();
        let written = writes.iter().find_map(|write| match &write.change {
            Change::Gate(gate) => Some(gate.permits.len()),
            _ => None,
        });
        written.unwrap()
    };
    assert_eq!([Reason::Drifted, Reason::Empty].map(permits), [1, 0]);
}

#[test]
fn conflicts_add_up_to_a_refusal_only_if_they_are_over_one_version() {
    let conflict = ApiError { code: Some(409), ..ApiError::other("refused") };
    let second_failure = |version| {
        let (start, mut attempts) = (start(), Attempts::default());
        attempts.note_failure(start, &annotating(TURN), &conflict, &options(true));
        let write = Write { version: Some(version), ..annotating(TURN) };
        attempts.note_failure(after(start, 70), &write, &conflict, &options(true))
    };
    assert_eq!([1, 2].map(second_failure), [Failure::Last, Failure::Further]);
}

#[test]
fn a_plan_waits_for_prices_at_the_start_and_after_standing_by() {
    let class = json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"});
    let mut watching = Watching::new();
    watching.apply(
        Kind::NodePool,
        1,
        json!({"spec": {"template": {"spec": {"nodeClassRef": class}}}}),
    );
    let labels = json!({"app.kubernetes.io/name": "karpenter"});
    let container =
        json!({"name": "controller", "image": "public.ecr.aws/karpenter/controller:1.14.1"});
    let pod = json!({"metadata": {"labels": labels}, "spec": {"containers": [container]}, "status": {"phase": "Running"}});
    watching.apply(Kind::Pod, 1, pod);
    let (mut prices, begin) = (Prices::default(), Instant::now());
    let is_awaited = [0, 61, 3600].map(|seconds| {
        let now = begin + Duration::from_secs(seconds);
        assert!(prices.poll(now, None, || watching.store.snapshot()).is_some());
        let is_awaited = prices.is_awaited();
        let _ = prices.handle(now, Err("no answer".into()), None, &watching.store.snapshot());
        is_awaited
    });
    assert_eq!(is_awaited, [true, false, true]);
}
