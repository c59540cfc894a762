//! `mortise simulate`.

use std::ops::ControlFlow;

use mortise::{Duration, Reason, Time};

use crate::support::prices::*;
use crate::support::*;

fn minutes(time: &Value) -> String {
    let since = |time: &str| {
        (time.parse::<Time>().unwrap() - NOW.parse::<Time>().unwrap()).as_seconds_f64() / 60.0
    };
    time.as_str().map_or("never".into(), |time| format!("{}", (since(time) * 10.0).round() / 10.0))
}

#[track_caller]
fn simulate(scenario: &Scenario, options: &str) -> Value {
    scenario.ask(&format!("simulate --config mortise.yaml -o json {options}")).json()
}

/// Such as `a Drifted 0-10, b Expired 60-70`, in minutes.
fn course(result: &Value) -> String {
    let each = result["disruptions"].as_array().unwrap().iter().map(|each| {
        format!(
            "{} {} {}-{}",
            each["name"].as_str().unwrap(),
            each["reason"].as_str().unwrap(),
            minutes(&each["start"]),
            minutes(&each["end"])
        )
    });
    each.collect::<Vec<_>>().join(", ")
}

fn expiring(node: Node, minutes_from_now: i64) -> Node {
    node.with_claim(|claim| claim.set("spec.expireAfter", format!("{}m", 2880 + minutes_from_now)))
}

fn three_for_one_slot() -> Scenario {
    cluster![
        pool("general").limit("1"),
        node("a").drifted().pods([pod("web").grace(300)]),
        node("b").drifted(),
        node("idle").empty()
    ]
}

#[test]
fn a_slot_is_held_for_the_launch_and_the_drain() {
    assert_eq!(
        course(&simulate(&three_for_one_slot(), "--for 1h")),
        "idle Empty 0-0.5, a Drifted 0.5-7.5, b Drifted 7.5-10"
    );
}

#[test]
fn a_slot_is_held_for_an_exact_time_on_request() {
    let exact = simulate(&three_for_one_slot(), "--for 25m --disruption-time 10m");
    assert_eq!(course(&exact), "idle Empty 0-10, a Drifted 10-20, b Drifted 20-30");
}

#[test]
fn the_summary_counts_what_is_left_of_a_rollout() {
    let exact = simulate(&three_for_one_slot(), "--for 25m --disruption-time 10m");
    assert_eq!(exact["summary"]["rollout"], json!({"nodes": 2, "left": 1, "end": null}));
}

#[test]
fn only_a_node_with_pods_to_move_gets_a_replacement() {
    let exact = simulate(&three_for_one_slot(), "--for 25m --disruption-time 10m");
    assert_eq!(
        [&exact["disruptions"][0]["replacement"], &exact["disruptions"][1]["replacement"]],
        [&Value::Null, &json!("general-new1")]
    );
}

#[test]
fn it_jumps_to_windows_expiry_and_the_end_of_each_blocker_between_its_steps() {
    let closed = json!([{"nodes": "0", "schedule": "0 9 * * *", "duration": "3h7m"}]);
    let scenario = cluster![
        pool("general").budgets(closed).consolidate_after("41m"),
        node("windowed").drifted(),
        node("timed").drifted().pods([pod("job").do_not_disrupt("83m")]),
        node("idle").empty().last_pod_event(10),
        expiring(node("old"), 4),
        node("sick").condition("KernelReady", "False", 12),
    ];
    assert_eq!(
        course(&simulate(
            &scenario.config("nodeRepair: true"),
            "--for 2h --step 24h --disruption-time 1m"
        )),
        "old Expired 4-5, windowed Drifted 7-8, sick Unhealthy 18-19, timed Drifted 23-24, idle Empty 31-32"
    );
}

#[test]
fn a_plugin_that_changes_its_mind_with_time_alone_is_asked_at_each_step() {
    // From 12:20 on, and it does not say so.
    let guest = Guest::vetoing(
        "(if (i64.lt_s (call $now (local.get $evaluation)) (i64.const 1804681200)) (then (call $deny (local.get $answer) «no»)))",
    );
    let scenario = cluster![pool("general"), node("a").drifted()]
        .guest(&guest)
        .config("plugins: [{name: g, use: ./guest.wasm}]");
    assert_eq!(course(&simulate(&scenario, "--for 1h --disruption-time 1m")), "a Drifted 30-31");
    assert_eq!(
        course(&simulate(&scenario, "--for 1h --disruption-time 1m --step 7m")),
        "a Drifted 21-22"
    );
}

#[test]
fn replacements_age() {
    let aging = cluster![pool("general"), node("n")].bundled("max-age", "{age: 25h}");
    assert_eq!(
        course(&simulate(&aging, "--for 60h --disruption-time 10m")),
        "n MaxAge 0-10, general-new1 MaxAge 1500-1510, general-new2 MaxAge 3000-3010"
    );
}

#[test]
fn simulated_disruptions_count_toward_the_daily_limit() {
    let daily = cluster![pool("general"), node("n")].bundled("max-age", "{age: 2h}");
    assert_eq!(
        course(&simulate(&daily, "--for 30h --disruption-time 10m")),
        "n MaxAge 0-10, general-new1 MaxAge 1440-1450"
    );
}

#[test]
fn replacements_expire_under_their_pools_template() {
    let brief =
        cluster![pool("general").set("spec.template.spec.expireAfter", "1h"), node("n").drifted()];
    assert_eq!(
        course(&simulate(&brief, "--for 90m --disruption-time 10m")),
        "n Drifted 0-10, general-new1 Expired 60-70"
    );
}

#[test]
fn simulated_disruptions_count_toward_a_rate() {
    let paced = cluster![pool("general"), node("a"), node("b"), node("c")]
        .bundled("pace", "{max: 2, per: 1h}");
    assert_eq!(
        course(&simulate(&paced, "--for 2h --drift general --disruption-time 10m")),
        "a Drifted 0-10, b Drifted 0-10, c Drifted 60-70"
    );
}

#[test]
fn new_nodes_can_differ_from_those_that_they_replace() {
    let version = "node:/status/nodeInfo/kubeletVersion";
    let when = format!("node.field(\"{version}\") == [\"v1.30.0\"] || \"old\" in node.labels");
    let config = format!(
        "safety: {{maxPerDay: 9}}\nplugins: [{{name: old, use: 'builtin:cel', allowFields: ['{version}'], settings: {{reasons: [{{reason: Old, when: '{when}'}}]}}}}]"
    );
    let old = node("n")
        .label("old", "yes")
        .with_node(|node| node.set("status.nodeInfo.kubeletVersion", "v1.30.0"));
    let folder = cluster![pool("general"), old].config(&config).folder();
    let run = |options: &str| {
        let command = format!(
            "simulate -f cluster.json --config mortise.yaml --at {NOW} --for 90m --disruption-time 10m -o json {options}"
        );
        Run::of(&mut folder.cached(&command))
    };
    let unlabelled = "--new-nodes node:/metadata/labels/old=null";
    assert_eq!(course(&run(unlabelled).json()), "n Old 0-10, general-new1 Old 60-70");
    for change in [
        format!("{version}=v1.35.0"),
        r#"node:/status/nodeInfo={"kubeletVersion":"v1.35.0"}"#.into(),
    ] {
        assert_eq!(
            course(&run(&format!("{unlabelled} --new-nodes {change}")).json()),
            "n Old 0-10"
        );
    }
    assert_has(&run("--new-nodes node:/status/nodeinfo=1").refused(), &["would change nothing"]);
}

fn db_pods() -> [Object; 1] {
    [pod("db").cpu("3")]
}

#[test]
fn a_pdb_is_used_while_its_pod_moves_and_then_recovers() {
    let late = json!([{"nodes": "0", "schedule": "0 12 * * *", "duration": "5m"}]);
    let scenario = cluster![
        pool("general").budgets(late),
        pdb("db", 1),
        node("a").expired().pods(db_pods()),
        node("b").drifted().pods(db_pods())
    ];
    assert_eq!(
        course(&simulate(&scenario, "--for 1h --disruption-time 10m")),
        "a Expired 0-10, b Drifted 10-20"
    );
}

#[test]
fn a_pdb_at_zero_recovers_when_a_leaving_nodes_pod_has_moved() {
    let going = node("going").leaving_for("Drifted", 4).pods([pod("db").deleted(-1)]);
    let at_zero = cluster![
        pool("general"),
        pdb("db", 0).set("status.expectedPods", 2),
        going,
        node("b").drifted().pods(db_pods())
    ];
    let result = simulate(&at_zero, "--for 1h --disruption-time 10m");
    assert_eq!(
        (course(&result), minutes(&result["underWay"][0]["end"])),
        ("b Drifted 10-20".into(), "6".into())
    );
}

#[test]
fn consolidated_pods_take_up_room_where_they_land() {
    let light = |name| node(name).pods([pod("web").cpu("2")]);
    let scenario = cluster![
        pool("general").consolidating().limit("1"),
        light("a"),
        light("b"),
        light("c"),
        light("d"),
        light("e")
    ];
    assert_eq!(
        course(&simulate(&scenario, "--for 1h --disruption-time 10m")),
        "a Underutilized 0-10, c Underutilized 10-20"
    );
}

#[test]
fn drains_take_turns_at_a_pdb() {
    let of = |owner, change: fn(Node) -> Node| {
        let db = |name| {
            change(node(name).drifted().pods([pod("db").grace(1500).owned_by("apps/v1", owner)]))
        };
        simulate(&cluster![pool("general"), pdb("db", 1), db("a"), db("b"), db("c")], "--for 3h")
    };
    assert_eq!(
        course(&of("ReplicaSet", |node| node)),
        "a Drifted 0-27, b Drifted 0-27.5, c Drifted 0-28"
    );
    assert_eq!(
        course(&of("StatefulSet", |node| node)),
        "a Drifted 0-27, b Drifted 0-52.5, c Drifted 0-78"
    );
    let hurried = of("StatefulSet", Node::grace_period);
    assert_eq!(course(&hurried), "a Drifted 0-27, b Drifted 0-52.5, c Drifted 0-62");
    assert_eq!(hurried["summary"]["podsCutShort"], 1);
    assert_eq!(hurried["disruptions"][2]["cutShort"][0]["protection"]["by"], "shop/db");
}

#[test]
fn an_eviction_that_is_hours_away_does_not_use_a_pdb_now() {
    let dns = || pod("dns").set("spec.priorityClassName", "system-cluster-critical");
    let slow = node("a").drifted().pods([dns(), pod("web").grace(7200)]);
    let scenario =
        cluster![pool("general"), pdb("dns", 1), slow, node("b").drifted().pods([dns()])];
    assert_eq!(course(&simulate(&scenario, "--for 3h")), "a Drifted 0-122.5, b Drifted 0-2.5");
}

#[test]
fn its_caller_can_stop_it() {
    let (planner, dump) = (mortise::Planner::default(), cluster![pool("general")].json());
    let cluster = planner.input().stream("dump", dump.as_bytes()).unwrap().finish().unwrap();
    let week = mortise::simulate::Scenario::lasting(Duration::days(7));
    let run = planner.simulate(&cluster, NOW.parse().unwrap(), &week, |_| ControlFlow::Break(()));
    assert!(matches!(run, Err(mortise::PlanError::Stopped)));
}

#[test]
fn a_leaving_nodes_pods_go_to_the_replacement_that_it_has_or_else_get_one() {
    for reason in ["Drifted", "Underutilized"] {
        let alone = || {
            cluster![pool("general").consolidate_after("5m"), node("old").leaving_for(reason, 3)]
        };
        let result =
            simulate(&alone().with(node("fresh").empty().aged(2).last_pod_event(1)), "--for 1h");
        assert_eq!((&*course(&result), &result["underWay"][0]["replacement"]), ("", &Value::Null));
        assert_eq!(simulate(&alone(), "--for 1h")["underWay"][0]["replacement"], "general-new1");
        assert_has(
            &alone().ask("simulate --for 1h").ok(),
            &["Already leaving", "replaced by general-new1"],
        );
    }
}

#[test]
fn a_terminating_pod_gives_up_its_room() {
    let host = node("host").unmanaged().pods([pod("old").cpu("3").deleted(-2)]);
    let scenario = cluster![pool("general").consolidating(), node("n"), host];
    assert_eq!(course(&simulate(&scenario, "--for 1h")), "n Underutilized 2-2.5");
}

#[test]
fn a_window_counts_for_a_nodes_second_reason_too() {
    let budgets = json!([
        {"nodes": "0", "reasons": ["Drifted"]},
        {"nodes": "0", "reasons": ["Underutilized"], "schedule": "10 * * * *", "duration": "55m"},
    ]);
    let scenario = cluster![
        pool("general").consolidating().budgets(budgets),
        node("n").drifted(),
        node("host").unmanaged().empty()
    ];
    assert_eq!(course(&simulate(&scenario, "--for 1h")), "n Underutilized 5-5.5");
}

#[test]
fn a_forced_expiry_names_all_that_held_it_and_no_budget_that_came_and_went_beside() {
    let held_by = |scenario| {
        let result = simulate(&scenario, "--for 6h");
        let blockers = result["summary"]["forcedExpiries"][0]["heldBy"].as_array().unwrap();
        blockers.iter().map(|each| each["kind"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
    };
    let late = |hold| expiring(node("n"), 300).drifted().pods([pod("job").do_not_disrupt(hold)]);
    assert_eq!(
        held_by(cluster![pool("general").limit("1"), node("a").drifted(), late("true")]),
        "pod-do-not-disrupt"
    );
    let closing = json!([{"nodes": "0", "schedule": "0 14 * * *", "duration": "20h"}]);
    assert_eq!(
        held_by(cluster![pool("general").budgets(closing), late("210m")]),
        "budget pod-do-not-disrupt"
    );
}

fn troubled() -> Scenario {
    cluster![
        pool("general").limit("3"),
        pdb("db", 0),
        expiring(node("too-late"), 120)
            .drifted()
            .pods([pod("db")])
            .grace_period()
            .annotate("karpenter.sh/do-not-disrupt", "true"),
        node("never").drifted().pods([pod("db")]),
        expiring(node("jammed"), 30).pods([pod("db"), pod("web")]),
        node("easy").drifted(),
    ]
}

#[test]
fn the_summary_names_what_went_wrong() {
    let result = simulate(&troubled(), "--for 6h");
    assert_eq!(
        course(&result),
        "easy Drifted 0-2.5, jammed Expired 30-never, too-late Expired 120-180"
    );
    let summary = &result["summary"];
    assert_eq!(
        [&summary["byReason"], &summary["byClass"]],
        [&json!({"Drifted": 1, "Expired": 2}), &json!({"graceful": 1, "forceful": 2})]
    );
    assert_eq!(summary["peak"], json!({"nodes": 2, "at": ago(-120)}));
    assert_eq!(summary["forcedExpiries"][1]["heldBy"][0]["kind"], "node-do-not-disrupt");
    assert_eq!(
        [&summary["podsCutShort"], &summary["stuck"], &summary["held"][0]["name"]],
        [&json!(1), &json!(["jammed"]), &json!("never")]
    );
    assert_eq!(summary["held"][0]["blockers"][0]["by"], "shop/db");
    insta::assert_snapshot!(troubled().ask("simulate --for 6h").ok());
}

#[test]
fn two_configs_are_compared_side_by_side() {
    let scenario = cluster![pool("general"), node("a")]
        .bundled("calendar", "{paused: true}")
        .file("other.yaml", "{version: 1}".into());
    for other in ["none", "other.yaml"] {
        let result = simulate(&scenario, &format!("--for 1h --drift general --against {other}"));
        assert_eq!([course(&result), course(&result["against"])], ["", "a Drifted 0-2.5"]);
    }
    insta::assert_snapshot!(in_narrow_terminal("simulate --example --against none"));
}

#[test]
fn bad_usage_gets_no_answer() {
    let scenario = cluster![pool("general"), node("a").drifted()];
    for (options, cause) in [
        ("--drift genral", "did you mean \"general\""),
        ("--step 0s", "the step"),
        ("--for 400d", "366d"),
        ("--disruption-time 0s", "disruption time"),
        ("--step 1s --for 30d", "longer step"),
        ("--html gone/week.html", "does not exist"),
        ("--html mortise.yaml", "would overwrite"),
        ("--against gone.yaml", "gone.yaml"),
    ] {
        assert_has(&scenario.ask(&format!("simulate {options}")).refused(), &[cause]);
    }
}

#[test]
fn a_failing_plugin_is_told_of_once() {
    let scenario = cluster![pool("general"), node("a").drifted()];
    let run = scenario
        .guest(&Guest::vetoing("unreachable"))
        .config("plugins: [{name: g, use: ./guest.wasm}]")
        .ask("simulate --for 1h --config mortise.yaml");
    assert_eq!((run.status, run.stderr.matches("plugin \"g\"").count()), (1, 1));
}

#[test]
fn no_graceful_start_exceeds_a_budget_at_its_own_time_and_a_run_repeats() {
    let start: Time = NOW.parse().unwrap();
    let planner = cluster![].config("plugins: [{name: old, use: 'builtin:max-age', settings: {age: 7h}}]\nbudgets: [{nodes: '2', reasons: [MaxAge]}]").planner().unwrap();
    let mut graceful = 0;
    for seed in 0..40 {
        let mut rng = fastrand::Rng::with_seed(seed);
        // A limit, whether it is a percentage, the reason that it binds, and the hours of the day in which it holds.
        let budgets: Vec<_> = (0..rng.usize(1..4))
            .map(|_| {
                (
                    rng.usize(0..4),
                    rng.u8(..3) == 0,
                    rng.choice([None, None, Some("Drifted"), Some("Underutilized")]).unwrap(),
                    rng.bool().then(|| (rng.i64(0..24), rng.i64(1..20))),
                )
            })
            .collect();
        let written = budgets.iter().map(|(limit, is_percent, reason, hours)| {
            json!({
                "nodes": if *is_percent { format!("{}%", limit * 15) } else { limit.to_string() }, "reasons": reason.map(|reason| [reason]),
                "schedule": hours.map(|(from, _)| format!("0 {from} * * *")), "duration": hours.map(|(_, length)| format!("{length}h")),
            })
        });
        let nodes = (0..rng.usize(2..12)).map(|index| {
            let node = node(&format!("n{index}"))
                .aged(rng.i64(0..600))
                .pods([pod("web").cpu(rng.choice(["1", "3"]).unwrap()).grace(rng.i64(0..3000))]);
            let changes: [fn(Node) -> Node; 3] = [Node::drifted, Node::empty, |node| {
                node.with_claim(|claim| claim.set("spec.expireAfter", "11h"))
            }];
            changes.into_iter().filter(|_| rng.u8(..4) == 0).fold(node, |node, change| change(node))
        });
        let dump = cluster![pool("general").consolidating().budgets(written.collect())]
            .with_all(nodes.collect::<Vec<_>>())
            .json();
        let cluster = planner.input().stream("dump", dump.as_bytes()).unwrap().finish().unwrap();
        let mut scenario = mortise::simulate::Scenario::lasting(Duration::hours(30));
        (scenario.step, scenario.disruption_time) =
            (Duration::hours(3), (seed % 2 == 0).then_some(Duration::minutes(25)));
        let run =
            planner.simulate(&cluster, start, &scenario, |_| ControlFlow::Continue(())).unwrap();
        assert!(
            seed % 8 != 0
                || run
                    == planner
                        .simulate(&cluster, start, &scenario, |_| ControlFlow::Continue(()))
                        .unwrap(),
            "seed {seed}"
        );

        for (place, each) in run
            .disruptions
            .iter()
            .enumerate()
            .filter(|(_, each)| each.reason != Some(Reason::Expired))
        {
            let (time, reason) = (each.start, each.reason.as_ref().unwrap());
            let is_there = |end: Option<Time>| end.is_none_or(|end| end > time);
            let size = run
                .lives
                .iter()
                .filter(|life| {
                    life.from <= time
                        && life.disruption.as_ref().is_none_or(|own| is_there(own.end))
                })
                .count();
            // Of those that start together, the ones that a plan picks first count against the later ones.
            let rank = |other: usize| {
                (run.disruptions[other].start, &run.disruptions[other].reason, other)
            };
            let under_way: Vec<_> = (0..run.disruptions.len())
                .filter(|&other| rank(other) <= rank(place) && is_there(run.disruptions[other].end))
                .collect();
            for (limit, is_percent, bound, hours) in &budgets {
                let is_active = hours.is_none_or(|(from, length)| {
                    (time.timestamp() - from * 3600).rem_euclid(86_400) < length * 3600
                });
                let allowed = if *is_percent { (size * limit * 15).div_ceil(100) } else { *limit };
                let binds = bound.is_none_or(|bound| reason.is_bound_by(&[Reason::named(bound)]));
                assert!(
                    !is_active || !binds || under_way.len() <= allowed,
                    "seed {seed}: {each:?}"
                );
            }
            assert!(under_way.iter().filter(|&&other| run.disruptions[other].reason == Some(Reason::named("MaxAge"))).count() <= 2, "seed {seed}");
            graceful += 1;
        }
    }
    assert!(graceful > 150, "{graceful}");
}

#[test]
fn a_pod_is_ready_only_after_it_has_moved() {
    let of = |kind: &str| {
        let owner =
            json!([{"apiVersion": "apps/v1", "kind": kind, "name": "db", "controller": true}]);
        let replica = |name: &str| {
            let pod = pod("db")
                .cpu("3")
                .set("metadata.name", name)
                .set("metadata.ownerReferences", owner.clone());
            node(name).drifted().pods([pod.set("spec.terminationGracePeriodSeconds", 600)])
        };
        let scenario = cluster![pool("general"), replica("a"), replica("b")];
        course(&simulate(
            &scenario.bundled("workload-guard", "{lastReadyReplica: true}"),
            "--for 1h",
        ))
    };
    assert_eq!(of("StatefulSet"), "a Drifted 0-12, b Drifted 12.5-24.5");
    assert_eq!(of("ReplicaSet"), "a Drifted 0-12, b Drifted 2.5-14.5");
}

#[test]
fn a_fact_of_the_simulated_kinds_follows_the_cluster() {
    let scenario = cluster![
        pool("staging"),
        pool("general"),
        node("n").drifted(),
        node("s").in_pool("staging").drifted()
    ];
    for (query, is_staging_behind) in [
        (
            "apiVersion: karpenter.sh/v1, kind: NodeClaim, selector: karpenter.sh/nodepool=staging, fields: [/status/conditions]",
            "facts.it.exists(c, c.status.conditions.exists(k, k.type == \"Drifted\"))",
        ),
        ("apiVersion: v1, kind: Node", "facts.it.exists(n, n.metadata.name == \"s\")"),
        (
            "apiVersion: v1, kind: Pod, fields: [/spec/nodeName, /status/phase]",
            "facts.it.exists(p, p.spec.nodeName == \"s\" || p.status.phase != \"Running\")",
        ),
    ] {
        let config = format!(
            "facts: [{{name: it, kubernetes: {{{query}}}}}]\nplugins: [{{name: order, use: 'builtin:cel', nodePools: [general], allowFacts: [it], settings: {{vetoes: [{{when: '{is_staging_behind}'}}]}}}}]"
        );
        let result = simulate(&scenario.config(&config), "--for 1h");
        assert_eq!(course(&result), "s Drifted 0-2.5, n Drifted 2.5-5", "{query}");
        assert!(!result["assumptions"].to_string().contains("These facts keep"));
    }
}

#[test]
fn a_fact_of_nodepools_counts_the_simulated_nodes() {
    let staging = pool("staging").set("status.nodes", 1);
    let scenario = cluster![
        staging,
        pool("general"),
        node("n").drifted(),
        node("s").in_pool("staging").empty()
    ];
    let config = "facts: [{name: it, kubernetes: {apiVersion: karpenter.sh/v1, kind: NodePool, fields: [/status/nodes]}}]
plugins: [{name: order, use: 'builtin:cel', nodePools: [general], allowFacts: [it], settings: {vetoes: [{when: 'facts.it[1].status.nodes > 0'}]}}]";
    assert_eq!(
        course(&simulate(&scenario.config(config), "--for 1h")),
        "s Empty 0-0.5, n Drifted 0.5-3"
    );
}

#[test]
fn a_pod_that_ends_with_its_node_leaves_a_fact() {
    let finished = pod("job").set("status.phase", "Succeeded");
    let scenario = cluster![
        pool("staging"),
        pool("general"),
        node("n").drifted(),
        node("s").in_pool("staging").pods([finished])
    ];
    let config = "facts: [{name: it, kubernetes: {apiVersion: v1, kind: Pod, selector: app=job}}]
plugins: [{name: order, use: 'builtin:cel', nodePools: [general], allowFacts: [it], settings: {vetoes: [{when: 'size(facts.it) > 0'}]}}]";
    assert_eq!(
        course(&simulate(&scenario.config(config), "--for 1h")),
        "s Empty 0-0.1, n Drifted 0.1-2.6"
    );
}

#[test]
fn a_paused_node_goes_when_its_pause_ends() {
    let scenario = paused_for_an_hour();
    let simulated = scenario.ask("simulate --for 3h -o json").json();
    let starts = simulated["disruptions"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|disruption| disruption["reason"] == "Drifted");
    assert_eq!(
        Vec::from_iter(starts.map(|disruption| &disruption["start"])),
        ["2027-03-10T13:00:00Z"]
    );
}

#[test]
fn graceful_repairs_and_drift_take_turns_at_one_slot() {
    let played = two_sick_and_one_drifted()
        .config(GRACEFUL_REPAIR)
        .ask("simulate --for 1h --config mortise.yaml -o json")
        .json();
    assert_eq!(played["summary"]["byClass"], json!({"graceful": 3, "forceful": 0}));
    assert_eq!(played["summary"]["peak"]["nodes"], 1);
}

#[test]
fn against_none_is_the_same_karpenter() {
    let pool = pool("general").consolidating().requiring(CAPACITY_TYPE, &["spot"]);
    let halves = ["a", "b"].map(|name| priced(name, 8, &["1500m"]).label(CAPACITY_TYPE, "spot"));
    let scenario = cluster![catalog(), pool]
        .with_all(halves)
        .config("karpenter: {featureGates: {SpotToSpotConsolidation: true}}");
    let played = scenario.ask("simulate --for 1h --config mortise.yaml --against none --karpenter-version 1.8 -o json").json();
    for run in [&played, &played["against"]] {
        assert_eq!(
            json!([run["karpenter"]["version"], run["summary"]["hourly"]["end"]]),
            json!(["1.8", 0.16])
        );
    }
}

#[test]
fn a_reservation_that_is_used_up_stays_so() {
    let scenario = with_one_reservation(&["reserved", "on-demand"]).with_all(three_full_nodes());
    assert_eq!(scenario.ask("simulate --for 1h -o json").json()["summary"]["hourly"]["end"], 0.8);
}

#[test]
fn a_node_that_cannot_be_replaced_stays_while_the_next_goes() {
    let played = unreplaceable_ahead_of_next().ask("simulate --for 1d -o json").json();
    assert_eq!(
        (&played["summary"]["disruptions"], &played["summary"]["held"][0]["name"]),
        (&json!(1), &json!("n"))
    );
}

#[test]
fn a_static_pool_with_one_node_to_spare_ends_its_rollout() {
    assert_eq!(
        static_pool_of_two_drifted(3).ask("simulate --for 1h -o json").json()["summary"]["rollout"]
            ["left"],
        0
    );
}

#[test]
fn the_nodes_that_a_static_pool_sheds_get_no_replacement() {
    let played = static_pool_of_three(1).ask("simulate --for 1h -o json").json();
    assert_eq!(
        (&played["summary"]["disruptions"], &played["disruptions"][0]["replacement"]),
        (&json!(2), &Value::Null)
    );
}
