//! Karpenter's drain, in `mortise timeline` and in the plan.

use mortise::Time;

use crate::support::*;

fn seconds_from_now(time: &Value) -> Option<i64> {
    Some((time.as_str()?.parse::<Time>().unwrap() - NOW.parse::<Time>().unwrap()).num_seconds())
}

/// Such as `web evicted 0+30, db deleted 3570+30!; ends 3600`, where `!` is cut short.
#[track_caller]
fn drain_of(scenario: &Scenario, options: &str) -> String {
    let timeline = scenario.ask(&format!("timeline n -o json {options}")).json();
    let pods = timeline["drain"].as_array().unwrap().iter().map(|pod| {
        let name = pod["pod"].as_str().unwrap().trim_start_matches("shop/").trim_end_matches("-n");
        let when = seconds_from_now(&pod["at"]).map(|at| format!(" {at}+{}", pod["grace"]));
        let mark = if pod["cutShort"] == true { "!" } else { "" };
        format!("{name} {}{}{mark}", pod["how"].as_str().unwrap(), when.unwrap_or_default())
    });
    let end = seconds_from_now(&timeline["end"]).map_or("never".into(), |end| end.to_string());
    format!("{}; ends {end}", pods.collect::<Vec<_>>().join(", "))
}

fn with(node: Node, pods: impl IntoIterator<Item = Object>) -> Scenario {
    cluster![pool("general"), pdb("db", 0), node.pods(pods)]
}

fn critical(pod: Object) -> Object {
    pod.set("spec.priorityClassName", "system-node-critical")
}

fn tolerant(pod: Object) -> Object {
    pod.set("spec.tolerations", json!([{"operator": "Exists"}]))
}

#[test]
fn each_tier_waits_for_the_one_before_and_some_pods_are_skipped() {
    let pods = [
        critical(pod("cni").daemon().grace(5)),
        critical(pod("dns").grace(10)),
        pod("logs").daemon().grace(0),
        // Only the class's name makes a pod critical here.
        pod("web").priority(2_000_000_000).grace(100),
        pod("done").set("status.phase", "Succeeded"),
        pod("mirror").owned_by("v1", "Node"),
        tolerant(pod("proxy")).do_not_disrupt("true"),
        pod("zombie").deleted(2),
    ];
    assert_eq!(
        drain_of(&with(node("n"), pods), ""),
        "web evicted 0+100, logs evicted 100+0, dns evicted 100+10, cni evicted 110+5, \
         done left, mirror left, proxy left, zombie left; ends 115"
    );
}

#[test]
fn a_protected_pod_holds_the_later_tiers_until_it_is_due() {
    let pods = || [pod("db").grace(600), pod("logs").daemon(), pod("web")];
    assert_eq!(
        drain_of(&with(node("n"), pods()), ""),
        "web evicted 0+30, db stuck, logs stuck; ends never"
    );
    assert_eq!(
        drain_of(&with(node("n").grace_period(), pods()), ""),
        "web evicted 0+30, db deleted 3000+600!, logs deleted 3570+30; ends 3600"
    );
    // From 1.15 it does not hold its tier on the pass that deletes it.
    assert_eq!(
        drain_of(&with(node("n").grace_period(), pods()), "--karpenter-version 1.15"),
        "web evicted 0+30, db deleted 3000+600!, logs evicted 3000+30; ends 3600"
    );
}

#[test]
fn a_pod_that_asks_for_more_than_the_deadline_leaves_is_deleted_at_once() {
    let pods = [pod("batch").grace(7200), pod("logs").daemon(), critical(pod("dns"))];
    assert_eq!(
        drain_of(&with(node("n").grace_period(), pods), ""),
        "batch deleted 0+3600!, logs deleted 3570+30, dns deleted 3570+30; ends 3600"
    );
}

#[test]
fn a_timed_hold_lapses_unless_the_deadline_or_a_pdb_comes_first() {
    let held = |app, time| pod(app).do_not_disrupt(time);
    let pods = [held("soon", "70m"), held("late", "3h"), held("db", "70m"), held("over", "10m")];
    assert_eq!(
        drain_of(&with(node("n").grace_period(), pods), ""),
        "over evicted 0+30, soon evicted 600+30, db deleted 3570+30!, late deleted 3570+30!; ends 3600"
    );
}

#[test]
fn the_eviction_api_lets_pending_and_spare_unready_pods_past_a_pdb() {
    let unready = || pod("db").condition("Ready", "False", 1);
    let pending = pod("db").set("status.phase", "Pending");
    assert_eq!(drain_of(&with(node("n"), [pending]), ""), "db evicted 0+30; ends 30");
    assert_eq!(drain_of(&with(node("n"), [unready()]), ""), "db stuck; ends never");
    let satisfied = pdb("db", 0).set("status.currentHealthy", 2).set("status.desiredHealthy", 2);
    let scenario = cluster![pool("general"), satisfied, node("n").pods([unready()])];
    assert_eq!(drain_of(&scenario, ""), "db evicted 0+30; ends 30");
}

fn deleted_50_minutes_ago() -> Node {
    node("n").grace_period().with_claim(|claim| claim.deleted(50))
}

#[test]
fn a_node_that_is_leaving_keeps_its_own_start_and_deadline() {
    let stopping = |app, minutes_left: i64, grace: i64| {
        pod(app)
            .grace(grace)
            .deleted(-minutes_left)
            .set("metadata.deletionGracePeriodSeconds", grace)
    };
    let pods = || [pod("db"), stopping("quick", 1, 120), stopping("slow", 20, 1800)];
    assert_eq!(
        drain_of(&with(deleted_50_minutes_ago(), pods()), ""),
        "slow deleted -600+1200!, quick evicted -60+120, db deleted 570+30!; ends 600"
    );
    assert_eq!(
        with(deleted_50_minutes_ago(), pods()).ask("timeline n -o json").json()["start"],
        ago(50)
    );
}

#[test]
fn the_deadline_that_a_claim_states_counts() {
    let stated = |time: &str| {
        let key = "karpenter.sh/nodeclaim-termination-timestamp";
        with(deleted_50_minutes_ago().with_claim(|claim| claim.annotate(key, time)), [pod("db")])
    };
    assert_eq!(drain_of(&stated(&ago(-2)), ""), "db deleted 90+30!; ends 120");
    assert_eq!(drain_of(&stated(&ago(5)), ""), "db deleted 0+1!; ends 1");
    assert_eq!(drain_of(&stated("soon"), ""), "db stuck; ends never");
}

#[test]
fn a_spot_machine_goes_two_minutes_after_its_notice() {
    let scenario = with(node("n").grace_period(), [pod("batch").grace(300), pod("db"), pod("web")]);
    let expected = |end| format!("batch evicted 0+300!, web evicted 0+30, db stuck!; ends {end}");
    assert_eq!(drain_of(&scenario, "--cause spot"), expected(120));
    let timeline = scenario.ask("timeline n --cause spot -o json").json();
    assert_eq!(timeline["deadline"], ago(-60));
    assert_eq!(timeline["shutdown"]["running"], json!(["shop/batch-n", "shop/db-n"]));

    let noticed = scenario.with(event("SpotInterrupted", "Node", "n", 1));
    assert_eq!(drain_of(&noticed, ""), expected(60));
    assert_eq!(noticed.plan().node("n")["drain"]["seconds"], 60);
}

#[test]
fn a_spot_drain_ends_early_when_its_pods_are_gone() {
    assert_eq!(
        drain_of(&with(node("n"), [pod("web")]), "--cause spot"),
        "web evicted 0+30; ends 30"
    );
}

#[test]
fn only_a_power_off_applies_to_a_node_that_karpenter_does_not_manage() {
    let scenario = cluster![node("n").unmanaged()];
    assert_has(&scenario.ask("timeline n").refused(), &["no NodeClaim", "power-off"]);
    assert_eq!(drain_of(&scenario, "--cause power-off"), "; ends 0");
}

#[test]
fn each_pick_carries_its_drain() {
    let scenario = cluster![
        pool("general"),
        pdb("db", 0),
        node("past-pdb").drifted().grace_period().pods([pod("db"), pod("web")]),
        node("expired").expired().pods([pod("db")]),
        node("broken").condition("Ready", "False", 60).pods([pod("web")]),
        node("kept"),
    ];
    let answer = scenario.config("nodeRepair: true").plan();
    let drain = |name| {
        let drain = &answer.node(name)["drain"];
        let pods = drain["cutShort"].as_array().unwrap().iter();
        json!([
            drain["seconds"],
            pods.map(|pod| json!([pod["pod"], pod["grace"], pod["protection"]["by"]]))
                .collect::<Vec<_>>()
        ])
    };
    assert_eq!(drain("past-pdb"), json!([3600, [["shop/db-past-pdb", 30, "shop/db"]]]));
    assert_eq!(drain("expired"), json!([null, []]));
    assert_eq!(drain("broken"), json!([1, [["shop/web-broken", 1, null]]]));
    assert_eq!(answer.node("kept")["drain"], Value::Null);
    assert_has(
        &answer.plan.table().to_string(),
        &["takes up to 1h, and cuts short shop/db-past-pdb", "the drain has no deadline"],
    );
}

#[test]
fn no_pod_outlasts_a_deadline_or_is_evicted_while_protected() {
    for seed in 0..200 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let pods = (0..rng.usize(0..8)).map(|_| {
            let app = if rng.u8(..4) == 0 { "db" } else { "web" };
            let pod = pod(app).grace(rng.choice([0, 1, 30, 1800, 3600, i64::MAX]).unwrap());
            let changes: [fn(Object) -> Object; 4] =
                [Object::daemon, critical, tolerant, |pod| pod.do_not_disrupt("90m")];
            changes.into_iter().filter(|_| rng.u8(..3) == 0).fold(pod, |pod, change| change(pod))
        });
        let answer = with(node("n").expired().grace_period(), pods.collect::<Vec<_>>()).plan();
        let drain = answer.plan.nodes[0].drain.as_ref().unwrap();
        assert!(drain.length().unwrap().num_seconds() <= 3601, "seed {seed}");
        for pod in &drain.pods {
            assert_ne!(pod.how, mortise::rules::Fate::Stuck, "seed {seed}");
            assert!(
                pod.how != mortise::rules::Fate::Evicted
                    || !pod.pod.contains("db") && !pod.is_cut_short(),
                "seed {seed}"
            );
        }
    }
}

#[test]
fn the_bars_fit_a_narrow_terminal() {
    insta::assert_snapshot!(in_narrow_terminal(&format!(
        "timeline ip-10-0-4-7 -f docs/examples/shutdown.yaml --cause spot --at {NOW}"
    )));
}

#[test]
fn a_deletion_time_beyond_the_deadline_is_brought_forward() {
    let ahead = pod("web").set("metadata.deletionTimestamp", "2027-03-10T13:09:00.5Z");
    assert_eq!(
        drain_of(&with(node("n").grace_period(), [ahead]), ""),
        "web deleted 0+3600; ends 3600"
    );
}

#[test]
fn a_pod_that_ends_during_the_drain_is_not_running_at_shutdown() {
    let scenario = with(node("n"), [tolerant(pod("agent")).deleted(-1), pod("web").grace(600)]);
    assert_eq!(scenario.ask("timeline n -o json").json()["shutdown"]["running"], json!([]));
}

fn drain_under(version: &str, node: Node, pods: Vec<Object>) -> String {
    drain_of(&with(node, pods), &format!("--karpenter-version {version}"))
}

#[test]
fn before_1_1_a_protected_pod_holds_no_later_tier() {
    let pods = || vec![pod("job").do_not_disrupt("true"), pod("logs").daemon()];
    assert_eq!(drain_under("1.0", node("n"), pods()), "job stuck, logs evicted 0+30; ends never");
    assert_eq!(drain_under("1.1", node("n"), pods()), "job stuck, logs stuck; ends never");
}

#[test]
fn before_1_6_a_terminating_pod_outlasts_the_deadline() {
    let slow = || vec![pod("slow").grace(7200).deleted(-120)];
    assert_eq!(
        drain_under("1.5", node("n").grace_period(), slow()),
        "slow evicted 0+7200; ends 7200"
    );
    assert_eq!(
        drain_under("1.6", node("n").grace_period(), slow()),
        "slow deleted 0+3600!; ends 3600"
    );
}

#[test]
fn in_1_12_0_an_overdue_pod_gets_no_grace() {
    let overdue = || node("n").grace_period().with_claim(|claim| claim.deleted(90));
    assert_eq!(drain_under("1.12.0", overdue(), vec![pod("web")]), "web deleted 0+0!; ends 0");
    assert_eq!(drain_under("1.11.2", overdue(), vec![pod("web")]), "web deleted 0+1!; ends 1");
}
