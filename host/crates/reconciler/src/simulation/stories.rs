//! Stories with nothing left to chance. The seeds show that nothing unsafe happens, and these what
//! exactly does, and when. Read the change to a snapshot before you accept it.

use mortise_engine::cluster::annotations::{DO_NOT_DISRUPT, HASH_VERSION, HOLD, TURN};
use mortise_engine::cluster::pauses::PAUSED;
use mortise_engine::cluster::preparation::{ASK_FIRST, START_FIRST};
use mortise_engine::cluster::{Gate, Installation, Kind, Record, Recorded};
use mortise_engine::time::Duration;
use serde_json::{Value, json};

use super::faults::Fault;
use super::objects::COSTLY;
use super::policy::{OLD, UNSURE, VETO};
use super::workloads::BUSY;
use super::{SECOND, World, options, trace};

const FOR_GOOD: u64 = u64::MAX;

#[test]
fn a_rollout_goes_node_by_node() {
    let mut world = World::enforcing(4);
    world.karpenters_round();
    world.drifts(&["a001", "a002"]).set("a003", OLD, true).wait(13).show_history().wait(70);
    insta::assert_snapshot!(world.told());
}

#[test]
fn a_veto_that_flaps_moves_holds_and_marks_only_after_their_least_time() {
    let mut world = World::enforcing(2);
    world
        .drifts(&["a001"])
        .wait(2)
        .set("a001", VETO, true)
        .wait(2)
        .set("a001", VETO, false)
        .wait(12);
    world
        .set("a001", VETO, true)
        .wait(2)
        .note(Kind::Node, "a001", json!({"mortise/ignore": "true"}))
        .wait(2);
    world.delete(Kind::Node, "a001");
    world.delete(Kind::NodeClaim, "a001");
    world
        .set("a002", OLD, true)
        .wait(2)
        .set("a002", VETO, true)
        .wait(2)
        .set("a002", VETO, false)
        .wait(12);
    world.note(Kind::Node, "a002", json!({"mortise/ignore": "true"})).wait(2);
    insta::assert_snapshot!(world.told());
}

#[test]
fn a_hold_follows_its_cause_and_what_a_person_takes_over_is_tidied() {
    let mut world = World::enforcing(3);
    world.drifts(&["a001", "a002", "a003"]).wait(2).set("a002", VETO, true).wait(25);
    world.protect("a003");
    world.note(Kind::Node, "a002", json!({TURN: "Drifted"})).wait(2);
    world.note(Kind::NodePool, "a", json!({"karpenter.sh/nodepool-hash": "earlier"})).wait(15);
    insta::assert_snapshot!(world.told());
}

#[test]
fn a_turn_that_karpenter_does_not_use_ends_and_its_permit_is_renewed_only_when_asked_for() {
    let mut world = World::enforcing(2);
    world.drifts(&["a001", "a002"]).wait(12).tainted("a001", true).wait(1).tainted("a001", false);
    world.wait(30).tainted("a001", true).wait(1).tainted("a001", false).wait(100);
    insta::assert_snapshot!(world.told());
}

#[test]
fn a_node_that_is_refused_although_it_has_a_permit_is_passed_over() {
    let mut world = World::enforcing(2);
    world.drifts(&["a001"]).wait(13).tainted("a001", true).wait(8).tainted("a002", true).wait(8);
    world.tainted("a001", false).tainted("a002", false).wait(75);
    insta::assert_snapshot!(world.told());
}

#[test]
fn consolidation_gets_its_answer_when_karpenter_asks() {
    let mut world = World::story(4, "0s");
    world.start_replica(0);
    world
        .set("a001", VETO, true)
        .set("a001", COSTLY, true)
        .set("a002", COSTLY, true)
        .set("a003", COSTLY, true);
    world.wait(1).karpenters_round();
    world.wait(100).tainted("a004", true).wait(1).tainted("a004", false).wait(130);
    insta::assert_snapshot!(world.told());
}

#[test]
fn permits_end_before_a_freeze() {
    let mut world = World::story(1, "Never");
    world.policies.has_freezes = true;
    world.start_replica(0);
    world.wait(35).drifts(&["a001"]).wait(110);
    insta::assert_snapshot!(world.told());
}

#[test]
fn a_long_absence_is_a_gap_only_where_the_gate_was_not_in_force() {
    let tell = |is_gated, has_policy: bool| {
        let mut world = World::story(2, "Never");
        world.is_gated = is_gated;
        world.start_replica(0);
        world.wait(10).kill().wait(1000).set("a001", OLD, true);
        if !has_policy {
            world.lasts(Fault::NoPolicy, FOR_GOOD);
        }
        world.start_replica(0);
        world.wait(40).told()
    };
    insta::assert_snapshot!([tell(true, true), tell(true, false), tell(false, true)].join("\n"));
}

#[test]
fn a_karpenter_that_has_backed_off_gets_through_its_next_round() {
    let mut world = World::enforcing(2);
    world.kill().set("a001", VETO, true).drifts(&["a001", "a002"]).wait(1).karpenters_round();
    world.wait(100).start_replica(0);
    insta::assert_snapshot!(world.wait(100).told());
}

#[test]
fn a_node_that_goes_with_no_policy_in_force_is_a_breach() {
    let mut world = World::enforcing(2);
    world.lasts(Fault::NoPolicy, 60).refuse("a001", &[Kind::Node], 403, 20);
    world.set("a001", VETO, true).drifts(&["a001"]).wait(1).karpenters_round();
    insta::assert_snapshot!(world.wait(50).show_history().wait(40).told());
}

#[test]
fn a_stop_leaves_its_work_to_a_successor_or_takes_it_back() {
    let mut world = World::enforcing(2);
    world.start_replica(1);
    world.set("a001", OLD, true).wait(2).stop(0);
    world.wait(1).stop(0);
    world.wait(20).stop(1);
    world.wait(30).show_history().set("a001", OLD, false).drifts(&["a002"]).start_replica(0);
    world.wait(5).stop(0);
    world.wait(30).note(Kind::NodePool, "a", json!({PAUSED: "night"})).start_replica(0);
    world.wait(5).stop(0);
    insta::assert_snapshot!(world.wait(30).told());
}

#[test]
fn a_stop_that_cannot_undo_a_mark_says_so() {
    let tell = |fault: fn(&mut World) -> &mut World| {
        let mut world = World::enforcing(1);
        fault(world.set("a001", OLD, true).wait(2)).wait(1).stop(0);
        world.wait(40).told()
    };
    insta::assert_snapshot!(
        [
            tell(|world| world.refuse("a001", &[Kind::NodeClaim], 403, FOR_GOOD)),
            tell(|world| {
                world.checks.has_upgraded = true;
                world.note(Kind::NodeClaim, "a001", json!({HASH_VERSION: "v1"}))
            }),
            tell(|world| world.lasts(Fault::Silence(0), 60)),
            tell(|world| world.lasts(Fault::LostReplies, 8).set("a001", VETO, true)),
            tell(|world| world.lasts(Fault::FullQuota, 60).set("a001", VETO, true)),
        ]
        .join("\n")
    );
}

#[test]
fn another_installations_gate_a_release_and_no_plan_each_end_its_openings() {
    let mut world = World::enforcing(2);
    world
        .edit(Kind::Gate, Gate::NAME, json!({"spec": {"namespace": "other"}}))
        .set("a001", OLD, true)
        .wait(2);
    world
        .edit(Kind::Gate, Gate::NAME, json!({"spec": {"isReleased": true}}))
        .wait(2)
        .add_karpenter_pod("0.37.0");
    world.wait(5).show_history().delete(Kind::Pod, "karpenter");
    world.wait(5);
    let annotations =
        world.server.lease.as_mut().unwrap().metadata.annotations.get_or_insert_default();
    annotations.insert(Installation::RELEASED_BY.into(), "someone".into());
    world.wait(5).set("a001", VETO, true).wait(40).start_replica(0);
    insta::assert_snapshot!(world.wait(20).told());
}

#[test]
fn a_node_that_cannot_get_its_permit_is_held_once_karpenter_asks() {
    let tell = |fault: fn(&mut World) -> &mut World| {
        let mut world = World::enforcing(2);
        fault(&mut world).drifts(&["a001"]).wait(2).tainted("a001", true).wait(8);
        world.tainted("a001", false).show_history().wait(50).told()
    };
    insta::assert_snapshot!(
        [
            tell(|world| world.lasts(Fault::FullQuota, 15)),
            tell(|world| world.refuse(Gate::NAME, &[Kind::Gate], 403, 15)),
            tell(|world| world.refuse("a001", &[Kind::NodeClaim], 403, 15)),
            tell(|world| world.lasts(Fault::Throttling, 10)),
        ]
        .join("\n")
    );
}

#[test]
fn a_mark_that_cannot_be_undone_gets_a_hold_and_keeps_the_next_waiting_for_a_turn() {
    let mut world = World::enforcing(2);
    world.set("a001", OLD, true).wait(2).refuse("a001", &[Kind::NodeClaim], 500, 150);
    world.set("a001", OLD, false).set("a002", OLD, true).wait(100).show_history().wait(200);
    insta::assert_snapshot!(world.told());
}

#[test]
fn what_is_reverted_is_written_again_ever_more_slowly() {
    let mut world = World::enforcing(2);
    world
        .lasts(Fault::Reverting("a".into()), 5)
        .set("a001", VETO, true)
        .drifts(&["a001"])
        .set("a002", OLD, true);
    world.wait(20).show_history().set("a002", OLD, false).wait(640);
    insta::assert_snapshot!(world.told());
}

#[test]
fn pauses_overlap_and_an_earlier_releases_entry_goes_once_the_gate_is_proven() {
    let mut world = World::story(2, "Never");
    let pause = json!({"why": "night", "since": world.time(), "until": world.time() + Duration::seconds(20)});
    let budgets = json!([{"nodes": "3"}, {"nodes": "0000", "reasons": ["Drifted"]}]);
    world.edit(Kind::NodePool, "a", json!({"spec": {"disruption": {"budgets": budgets}}}));
    world
        .note(Kind::NodePool, "a", json!({PAUSED: pause.to_string()}))
        .drifts(&["a001"])
        .start_replica(0);
    world.wait(10).pause(None, 25 * SECOND);
    let resumed = json!({"a": world.time(), "gone": world.time()});
    world
        .edit(Kind::Gate, Gate::NAME, json!({"spec": {"resumed": resumed}}))
        .wait(20)
        .pause(Some("a".into()), 50 * SECOND);
    assert_eq!(Vec::from_iter(world.gate()["resumed"].as_object().unwrap().keys()), ["a"]);
    world.wait(2).kill().wait(30).start_replica(0);
    insta::assert_snapshot!(world.wait(20).told());
}

#[test]
fn with_no_fence_nothing_opens_until_an_ended_turn_has_settled() {
    let tell = |is_gated, version| {
        let mut world = World::story(2, "Never");
        world.is_gated = is_gated;
        world.add_karpenter_pod(version);
        world.start_replica(0);
        world.drifts(&["a001", "a002"]).wait(12).set("a001", VETO, true).wait(30).told()
    };
    insta::assert_snapshot!(
        [tell(true, "1.14.1"), tell(false, "1.14.1"), tell(true, "1.5.5")].join("\n")
    );
}

#[test]
fn a_new_config_revokes_every_permit_also_while_a_list_fails() {
    let mut world = World::enforcing(1);
    let is_current = |world: &World| world.replicas[0].reconciler.as_ref().unwrap().is_current();
    world.start_replica(1);
    world
        .drifts(&["a001"])
        .wait(2)
        .reconfigure(Err("it is broken"))
        .wait(2)
        .show_history()
        .reconfigure(Ok(()));
    assert!(is_current(world.wait(2)));
    world.lasts(Fault::FailingLists(Kind::Pod), 200).expire_watches(0, Kind::Pod);
    assert!(!is_current(world.wait(1)));
    insta::assert_snapshot!(world.reconfigure(Ok(())).wait(250).told());
}

#[test]
fn a_new_config_voids_the_plan_that_is_being_made_and_the_writes_that_wait_but_no_revocation() {
    let mut world = World::enforcing(3);
    world.plan_time = 2 * SECOND..3 * SECOND;
    world.drifts(&["a001", "a002"]).wait(1).reconfigure(Ok(())).wait(30);
    world.lasts(Fault::Throttling, 1).drifts(&["a003"]).pass(2200);
    world.lasts(Fault::Throttling, 1).set("a003", VETO, true).reconfigure(Ok(())).wait(15);
    world
        .lasts(Fault::Throttling, 1)
        .reconfigure(Ok(()))
        .wait(1)
        .reconfigure(Ok(()))
        .expire_watches(0, Kind::Pod);
    insta::assert_snapshot!(world.wait(20).told());
}

#[test]
fn a_permit_ends_with_its_reason_its_pool_or_a_vetos_doubt_and_not_for_a_taint_that_came_before_it()
{
    let mut world = World::story(2, "0s");
    world.add_pool("b", json!({"budgets": [{"nodes": "3"}], "consolidateAfter": "Never"}));
    let other = world.launch("b");
    world.join(&other);
    world.start_replica(0);
    world
        .drifts(&["a001", &other])
        .wait(2)
        .set(&other, UNSURE, true)
        .wait(1)
        .set(&other, UNSURE, false);
    world.wait(22).tainted("a001", true).wait(8).tainted("a001", false).delete(Kind::Pod, "a001");
    world.wait(2).note(Kind::NodePool, "a", json!({PAUSED: "night"})).wait(2);
    world.note(Kind::NodePool, "a", json!({PAUSED: null})).delete(Kind::NodeClaim, "a001");
    world.delete(Kind::Node, "a001");
    world.set("a002", OLD, true).wait(2).note(
        Kind::Node,
        "a002",
        json!({"mortise/ignore": "true"}),
    );
    insta::assert_snapshot!(world.wait(2).told());
}

#[test]
fn only_an_answer_that_tells_of_the_gate_counts_against_it() {
    let tell = |code| {
        let mut world = World::enforcing(1);
        world.lasts(Fault::FailingProbes(code), 60).wait(100).told()
    };
    insta::assert_snapshot!([500, 429, 409, 403].map(tell).join("\n"));
}

#[test]
fn a_term_keeps_what_was_not_saved_and_reads_what_a_person_has_changed() {
    let mut world = World::enforcing(1);
    world.karpenters_round();
    world
        .drifts(&["a001"])
        .wait(2)
        .lasts(Fault::FullQuota, 40)
        .wait(20)
        .lasts(Fault::Silence(0), 20);
    world.wait(40).show_history();
    let stored = world.server.history.as_mut().unwrap();
    let mut record: Value = stored["data"]["history.json"].as_str().unwrap().parse().unwrap();
    record["gapUntil"] = "2027-03-10T12:01:00Z".into();
    stored["data"]["history.json"] = record.to_string().into();
    world.wait(15).set("a002", OLD, true);
    insta::assert_snapshot!(world.wait(5).told());
}

#[test]
fn nothing_opens_or_is_lifted_while_a_claim_has_no_machine() {
    let mut world = World::enforcing(3);
    world.set("a002", VETO, true).drifts(&["a001", "a002"]).wait(2);
    let stuck = world.launch("a");
    world.edit(Kind::NodeClaim, &stuck, json!({"status": {"providerID": null}})).wait(70);
    world
        .set("a002", VETO, false)
        .note(Kind::NodeClaim, "a002", json!({"karpenter.sh/nodepool-hash": "0"}))
        .wait(30);
    world.note(Kind::Node, "a002", json!({"mortise/ignore": "true"}));
    world.note(Kind::Node, "a001", json!({DO_NOT_DISRUPT: "true", HOLD: "queue"})).wait(2);
    world.delete(Kind::NodeClaim, &stuck);
    insta::assert_snapshot!(world.wait(70).told());
}

#[test]
fn an_observer_writes_nothing_and_a_lost_history_or_term_loses_nothing() {
    let mut world = World::story(2, "Never");
    let mut observing = options(true);
    observing.enforce = false;
    world.start_replica_with(1, observing);
    world.drifts(&["a001"]).wait(5).start_replica(0);
    world.karpenters_round();
    world.wait(20).show_history().server.history = None;
    world.wait(15).show_history().lasts(Fault::Silence(0), 20).wait(50).kill();
    (world.server.history, world.checks.has_lost_history) = (None, true);
    world.start_replica(0);
    insta::assert_snapshot!(world.wait(20).told());
}

#[test]
fn pods_budgets_and_events_count_as_they_come_and_go() {
    let mut world = World::enforcing(2);
    let pod = |node| json!({"metadata": {"name": "db", "namespace": "shop", "labels": {"app": "db"}}, "spec": {"nodeName": node}, "status": {"phase": "Running"}});
    let pdb = json!({"metadata": {"name": "db", "namespace": "shop"}, "spec": {"selector": {"matchLabels": {"app": "web"}}}, "status": {"disruptionsAllowed": 0}});
    world.store(Kind::Pod, pod("a001"));
    world.store(Kind::PodDisruptionBudget, pdb);
    world.set("a001", OLD, true).wait(12);
    world
        .edit(
            Kind::PodDisruptionBudget,
            "db",
            json!({"spec": {"selector": {"matchLabels": {"app": "db"}}}}),
        )
        .wait(12);
    world
        .edit(Kind::Pod, "db", json!({"spec": {"nodeName": "a002"}}))
        .wait(12)
        .store(Kind::Pod, pod("a001"));
    world.wait(12).delete(Kind::PodDisruptionBudget, "db");
    world.wait(12).edit(Kind::Pod, "db", json!({"metadata": {"labels": {VETO: "true"}}})).wait(12);
    // Only the next list shows that this pod has gone.
    world.expire_watches(0, Kind::Pod);
    world.delete(Kind::Pod, "db");
    for (name, minutes) in [("a-told", 1), ("a-long-ago", 130)] {
        let time = world.time() - Duration::minutes(minutes);
        world.store(Kind::Event, json!({
            "metadata": {"name": name}, "involvedObject": {"kind": "NodeClaim", "name": name},
            "reason": "DisruptionTerminating", "message": "Disrupting NodeClaim: Empty", "lastTimestamp": time,
        }));
    }
    insta::assert_snapshot!(world.wait(12).told());
}

#[test]
fn it_goes_on_without_volumes_events_or_the_gates_crd_but_not_without_nodes() {
    let mut world = World::enforcing(1);
    for (kind, code) in [
        (Kind::PersistentVolume, 403),
        (Kind::PersistentVolumeClaim, 404),
        (Kind::Event, 403),
        (Kind::Node, 403),
        (Kind::Node, 404),
        (Kind::Gate, 404),
        (Kind::Gate, 403),
    ] {
        trace!(world, "the watch of {kind:?} ends with {code}");
        world.end_watches(0, kind, code);
        world.wait(1);
    }
    world.wait(100).end_watches(0, Kind::Node, 410);
    insta::assert_snapshot!(world.wait(5).told());
}

/// A leader's first save of a history with so many entries, the oldest of so many days ago.
fn kept_of(count: i64, days: i64, details: Value) -> Record {
    let mut world = World::story(1, "Never");
    let entries = Vec::from_iter((0..count).map(|number| {
        let started_at = world.time() - Duration::seconds(days * 86_400 * (count - number) / count);
        let mut entry = json!({"node": format!("n{number}"), "claim": format!("c{number}"), "reason": "Empty", "startedAt": started_at});
        json_patch::merge(&mut entry, &details);
        entry
    }));
    let events = Vec::from_iter((0..count.min(400)).map(|number| {
        let (pool, kind) = [("a", "Resumed"), ("gone", "Paused")][number as usize % 2];
        json!({"at": entries[number as usize]["startedAt"], "pool": pool, "kind": kind, "message": ""})
    }));
    let record = json!({"version": 1, "knownSince": entries[0]["startedAt"], "disruptions": entries, "poolEvents": events});
    world.server.history = Some(
        json!({"metadata": {"resourceVersion": "0"}, "data": {"history.json": record.to_string()}}),
    );
    world.start_replica(0);
    let stored = world.wait(1).server.history.take().unwrap();
    Record::of_config_map(&stored).unwrap()
}

#[test]
fn the_history_is_cut_by_age() {
    let counts = |count, days, details| {
        let record = kept_of(count, days, details);
        let having = |has: fn(&Recorded) -> bool| {
            record.disruptions.iter().filter(|entry| has(entry)).count()
        };
        let kept = [
            having(|_| true),
            having(|entry| entry.details.cause.is_some()),
            having(|entry| entry.workloads.is_some()),
        ];
        (kept, record.pool_events.len(), record.gap_until.is_some())
    };
    let details = json!({"cause": "c", "workloads": ["w"]});
    assert_eq!(counts(32, 32, details.clone()), ([32, 32, 7], 31, false));
    assert_eq!(counts(40, 40, details), ([31, 31, 7], 31, false));
}

#[test]
fn each_replacement_is_named_for_one_node_and_only_if_it_began_with_its_start() {
    let mut world = World::enforcing(4);
    let start = |world: &mut World, node, reason| {
        world.set_condition(node, "DisruptionReason", Some(reason))
    };
    world.lasts(Fault::NoPolicy, FOR_GOOD).wait(40).launch("a");
    start(world.wait(1), "a001", "Underutilized");
    start(&mut world, "a002", "Empty");
    start(&mut world, "a003", "Underutilized");
    world.launch("a");
    start(world.wait(1), "a004", "Underutilized");
    world.wait(40).launch("a");
    world.wait(1).show_history().kill().wait(200).delete(Kind::NodeClaim, "a001");
    world.start_replica(0);
    insta::assert_snapshot!(world.wait(20).told());
}

#[test]
fn holds_that_karpenter_needs_now_come_first_and_no_pool_waits_for_another() {
    let mut world = World::story(4, "0s");
    world.add_pool("b", json!({"budgets": [{"nodes": "3"}], "consolidateAfter": "Never"}));
    let other = world.launch("b");
    world.join(&other);
    let small =
        json!({"spec": {"containers": [{"name": "web", "resources": {"requests": {"cpu": "1"}}}]}});
    world.merge(Kind::Pod, "a001", small);
    world.delete(Kind::Pod, "a002");
    for node in ["a001", "a002", "a003", "a004"] {
        world.set(node, VETO, true);
    }
    world.drifts(&["a003", &other]).tainted("a004", true).wait(1).start_replica(0);
    world.wait(3).tainted("a004", false).refuse("a001", &[Kind::Node], 500, 5).refuse(
        "a002",
        &[Kind::Node],
        500,
        5,
    );
    world.pause(None, 100 * SECOND);
    for node in ["a001", "a002", "a003", "a004"] {
        world.set(node, VETO, false);
    }
    insta::assert_snapshot!(world.wait(25).told());
}

#[test]
fn a_stop_looks_again_while_a_write_that_got_no_answer_may_be_unseen() {
    let tell = |seconds_since, fault: Option<Fault>| {
        let mut world = World::enforcing(2);
        world.wait(1).refuse("a001", &[Kind::Node], 500, 1).refuse("a002", &[Kind::Node], 500, 1);
        world
            .set("a001", VETO, true)
            .set("a002", VETO, true)
            .drifts(&["a001", "a002"])
            .wait(seconds_since);
        if let Some(fault) = fault {
            world.lasts(fault, 60);
        }
        world.stop(0);
        world.wait(40).told()
    };
    let failing = Some(Fault::FailingLists(Kind::NodeClaim));
    insta::assert_snapshot!([tell(2, None), tell(20, failing), tell(50, None)].join("\n"));
}

#[test]
fn a_stop_looks_again_after_an_undoing_that_got_no_answer() {
    let mut world = World::enforcing(1);
    world.set("a001", OLD, true).wait(2).refuse("a001", &[Kind::NodeClaim], 500, 6).stop(0);
    insta::assert_snapshot!(world.wait(1).show_lease().wait(30).told());
}

#[test]
fn a_stop_before_the_term_begins_or_after_it_has_lapsed_leaves_the_history_alone() {
    let early = |millis| {
        let mut world = World::story(1, "Never");
        world.start_replica(0);
        world.pass(millis);
        world.stop(0);
        world.wait(30).told()
    };
    let mut world = World::enforcing(1);
    world.set("a001", OLD, true).wait(2).lasts(Fault::Silence(0), 13).wait(12).stop(0);
    insta::assert_snapshot!([early(35), early(45), world.wait(40).told()].join("\n"));
}

#[test]
fn the_lease_tells_only_of_what_is_saved_and_is_lost_at_once_to_another_holder() {
    let mut world = World::enforcing(1);
    world.lasts(Fault::FullQuota, 40).drifts(&["a001"]).wait(35).show_lease().wait(30);
    let lease = world.server.lease.as_mut().unwrap();
    lease.spec.as_mut().unwrap().holder_identity = Some("another".into());
    lease.metadata.resource_version = Some("0".into());
    insta::assert_snapshot!(world.wait(12).told());
}

#[test]
fn nothing_opens_while_a_plan_is_being_made() {
    let mut world = World::story(2, "Never");
    world.set("a001", VETO, true).drifts(&["a001"]).start_replica(0);
    world.wait(40).plan_time = 4 * SECOND..5 * SECOND;
    // The offer is to be tried again in the middle of the plan that the pause brings about.
    world.set("a001", VETO, false).lasts(Fault::Throttling, 5).wait(5);
    world.note(Kind::NodePool, "a", json!({PAUSED: "true"}));
    insta::assert_snapshot!(world.wait(30).told());
}

#[test]
fn a_replacement_is_rather_of_the_same_pool_and_launched_after_the_start_than_before_it() {
    let mut world = World::enforcing(3);
    world.add_pool("b", json!({"budgets": [{"nodes": "3"}], "consolidateAfter": "Never"}));
    let other = world.launch("b");
    world.join(&other);
    world.lasts(Fault::NoPolicy, FOR_GOOD).wait(40);
    // Each has its start, and the seconds from it to the launches of two nodes that would fit.
    for (started, launches) in [
        (&["a001", &other][..], [(0, "b"), (0, "a")]),
        (&["a002"], [(-1, "a"), (2, "a")]),
        (&["a003"], [(2, "a"), (0, "a")]),
    ] {
        for (seconds, pool) in launches {
            let (claim, time) = (world.launch(pool), world.time() + Duration::seconds(seconds));
            world.merge(Kind::NodeClaim, &claim, json!({"metadata": {"creationTimestamp": time}}));
        }
        for node in started {
            world.set_condition(node, "DisruptionReason", Some("Underutilized"));
        }
        world.wait(40);
    }
    insta::assert_snapshot!(world.told());
}

#[test]
fn a_preview_has_the_first_writes_of_a_controller_that_starts_now() {
    let mut world = World::story(3, "Never");
    let ended = json!({"why": "night", "since": world.time(), "until": world.time()}).to_string();
    let budgets = json!([{"nodes": "3"}, {"nodes": "0000", "reasons": ["Drifted"]}]);
    world.add_pool("b", json!({"budgets": budgets, "consolidateAfter": "Never"}));
    for pool in ["a", "b"] {
        world.note(Kind::NodePool, pool, json!({PAUSED: ended}));
    }
    world.note(Kind::NodeClaim, "a003", json!({HASH_VERSION: "v1"})).set("a003", OLD, true);
    world.preview().set("a003", OLD, false).drifts(&["a001", "a002"]).start_replica(0);
    // The permit is due for renewal, and then has just lapsed.
    world.wait(2).kill().wait(10).preview().tainted("a001", true).preview();
    world.tainted("a001", false).wait(8).set("a001", VETO, true).preview().set("a001", VETO, false);
    // The turn has not run while a claim had no machine.
    let stuck = world.launch("a");
    world.edit(Kind::NodeClaim, &stuck, json!({"status": {"providerID": null}})).wait(45);
    insta::assert_snapshot!(world.preview().told());
}

#[test]
fn a_mark_that_is_undone_rests_unless_its_node_is_ignored() {
    let mut world = World::enforcing(1);
    world.set("a001", OLD, true).wait(2).kill().set("a001", OLD, false).preview();
    world.note(Kind::Node, "a001", json!({"mortise/ignore": "true"}));
    insta::assert_snapshot!(world.preview().told());
}

#[test]
fn a_preview_takes_the_gate_for_proven_and_holds_first_what_karpenter_asks_for() {
    let mut world = World::enforcing(2);
    let budgets = json!([{"nodes": "3"}, {"nodes": "0000", "reasons": ["Drifted"]}]);
    world.kill().add_pool("b", json!({"budgets": budgets, "consolidateAfter": "Never"}));
    world.edit(Kind::NodePool, "a", json!({"spec": {"disruption": {"consolidateAfter": "0s"}}}));
    for node in ["a001", "a002"] {
        let (spec, status) = (json!({"nodeName": node}), json!({"phase": "Running"}));
        world.store(Kind::Pod, json!({"metadata": {"name": node}, "spec": spec, "status": status}));
    }
    world.wait(5).set("a001", VETO, true).set("a002", VETO, true);
    world.tainted("a002", true);
    insta::assert_snapshot!(world.preview().told());
}

#[test]
fn a_history_that_is_gone_with_the_lease_is_a_gap_if_the_gate_has_permits() {
    let tell = |drifted: &[&str]| {
        let mut world = World::enforcing(2);
        world.drifts(drifted).wait(2).kill();
        (world.server.history, world.server.lease) = (None, None);
        world.start_replica(1);
        world.wait(2).told()
    };
    insta::assert_snapshot!([tell(&[]), tell(&["a001"])].join("\n"));
}

#[test]
fn a_downtime_begins_with_the_last_sign_of_life() {
    let mut world = World::enforcing(1);
    let killed_at = world.wait(25).kill().time();
    world.wait(60).start_replica(1);
    let stored = world.wait(20).server.history.take().unwrap();
    let [downtime] = Record::of_config_map(&stored).unwrap().downtimes[..] else { panic!() };
    assert!((0..=4).contains(&(killed_at - downtime.from).num_seconds()), "{downtime:?}");
}

#[test]
fn a_leader_that_cannot_plan_is_not_watching() {
    let mut world = World::enforcing(1);
    let broken_at = world.wait(10).time();
    world.edit(Kind::NodePool, "a", json!({"spec": {"disruption": {"consolidateAfter": "soon"}}}));
    let lease = world.wait(60).server.lease.take().unwrap();
    let watched_until: mortise_engine::time::Time =
        lease.metadata.annotations.unwrap()["mortise/watched-until"].parse().unwrap();
    assert!((0..=3).contains(&(broken_at - watched_until).num_seconds()), "{watched_until}");
}

#[test]
fn a_pod_is_asked_for_and_moved_ahead_of_the_permit_or_in_the_drain() {
    let tell = |has_pdb| {
        let mut world = World::preparing(&[START_FIRST, ASK_FIRST], has_pdb);
        world.drifts(&["a001"]).karpenters_round();
        world.wait(45).told()
    };
    insta::assert_snapshot!([true, false].map(tell).join("\n"));
}

#[test]
fn a_veto_a_pause_a_timeout_and_a_stop_each_undo_the_steps() {
    let tell = |event: fn(&mut World)| {
        let mut world = World::preparing(&[START_FIRST, ASK_FIRST], true);
        event(world.drifts(&["a001"]).wait(5));
        world.wait(30).told()
    };
    insta::assert_snapshot!(
        [
            tell(|world| world.label("a001", VETO, true)),
            tell(|world| world.pause(None, 100 * SECOND)),
            tell(|world| world.label("a001", BUSY, true)),
            tell(|world| world.stop(0)),
        ]
        .join("\n")
    );
}

#[test]
fn an_orphan_ends_with_a_scale_to_zero() {
    let mut world = World::preparing(&[START_FIRST], true);
    world.drifts(&["a001"]).wait(4).scale("a-app0", 0);
    assert_eq!(world.wait(1).names(Kind::Pod, None), [""; 0]);
}

#[test]
fn the_guard_lapses_within_a_minute_of_the_controllers_death() {
    let mut world = World::preparing(&[START_FIRST], false);
    world.kill().expire("a001".into());
    let is_there =
        [30, 31].map(|seconds| world.wait(seconds).server.get(Kind::Node, "a001").is_some());
    assert_eq!(is_there, [true, false]);
}
