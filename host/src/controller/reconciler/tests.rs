//! What the simulation's worlds never bring about.

use serde_json::{Value, json};

use super::attempts::Attempts;
use super::*;
use crate::cluster::annotations::HOLD_CAUSE;
use crate::cluster::{Field, Gate};
use crate::controller::simulation::options;
use crate::controller::write::{Action, Change};
use crate::input::{WatchReader, Watched};
use crate::time::at;

fn start() -> Now {
    Now { instant: Instant::now(), time: at("2027-03-10T12:00:00Z") }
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
        let (_, id) = self.watches.iter().find(|(each, _)| *each == kind).unwrap();
        self.store.forget_changes();
        self.store.observe(Instant::now(), *id, observation, &mut VecDeque::new());
        self.store.changes.urgency
    }

    fn apply(&mut self, kind: Kind, version: u64, fields: Value) -> Option<Urgency> {
        self.tell(kind, Observation::Applied(object(kind, version, fields)))
    }
}

#[test]
fn new_fields_list_again_what_can_have_them_and_the_old_watches_no_longer_count() {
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
    assert_eq!(watching.apply(Kind::Node, 1, json!({})), None);
    let old = watching.watches.clone();
    assert!(watching.list().contains(&Kind::Node) && watching.store.snapshot().fields == fields);
    watching.watches = old;
    assert_eq!(watching.apply(Kind::Node, 1, json!({})), None);
}

#[test]
fn a_pause_is_urgent_and_a_pods_coming_is_routine() {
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
        [Urgency::Normal, Urgency::Urgent, Urgency::Normal, Urgency::Urgent, Urgency::Routine]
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
    let (now, kept_for) = (start().time, crate::time::Duration::minutes(1));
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
        let text = format!(
            "{{version: 1, budgets: [{{nodes: '1', nodePools: [{}]}}]}}",
            "pool,".repeat(length)
        );
        let planner = Planner::new(&crate::config::Config::parse("config", &text, ".").unwrap());
        let mut note = ControllerNote::new("ours");
        note.note_config(Ok(&planner.unwrap()), start().time);
        note.config.is_some()
    };
    assert_eq!([1, 20_000].map(noted), [true, false]);
}
