//! The bundled plugins, through wasmtime.

use crate::support::*;

#[test]
fn max_age_proposes_from_the_moment_that_the_age_is_reached() {
    let plan = cluster![pool("general"), node("due").aged(1440), node("young").aged(1439)]
        .bundled("max-age", "{age: 1d, jitter: 0}")
        .plan();
    assert_eq!([plan.of("due"), plan.of("young")], ["disrupt MaxAge", "keep"]);
    assert_eq!(plan.plan.plugins[0].ask_again_at, Some(ago(-1).parse().unwrap()));
}

#[test]
fn max_age_spreads_nodes_of_one_age_over_its_jitter_and_keeps_each_ones_share() {
    let picked_at = |minutes| {
        let nodes = (0..60).map(|number| node(&format!("n{number}")).aged(minutes));
        let plan = cluster![pool("general")]
            .with_all(nodes)
            .bundled("max-age", "{age: 10h, jitter: 2h}")
            .plan();
        plan.picked().into_iter().map(String::from).collect::<Vec<_>>()
    };
    let [before, halfway, later, end] = [479, 540, 570, 600].map(picked_at);
    assert_eq!((before.len(), end.len()), (0, 60));
    assert!((15..=45).contains(&halfway.len()), "{halfway:?}");
    assert!(halfway.iter().all(|name| later.contains(name)));
    assert_has(
        &cluster![pool("general")].bundled("max-age", "{age: 1h, jitter: 2h}").error(),
        &["settings.jitter", "\"2h\" is more"],
    );
}

#[test]
fn churn_guard_holds_young_and_well_used_nodes_from_consolidation() {
    let requesting = |name, resources| {
        node(name).pods([pod("a").set("spec.containers.0.resources.requests", resources)])
    };
    let spare = node("spare").unmanaged().with_node(|node| {
        node.set("status.allocatable", json!({"cpu": 99, "memory": "1Ti", "pods": 99}))
    });
    let plan = cluster![
        pool("general").consolidating(),
        spare,
        requesting("young", json!({"cpu": 1})).aged(30),
        requesting("at-the-limit", json!({"cpu": "2800m"})),
        requesting("busy", json!({"cpu": "2801m"})).aged(30),
        requesting("full", json!({"memory": "12Gi"})),
        node("young-and-empty").aged(30).empty(),
    ]
    .bundled("churn-guard", "{minAge: 2h, maxUtilization: 70%}")
    .plan();
    assert_eq!(plan.picked(), ["at-the-limit", "young-and-empty"]);
    assert_eq!(
        plan.of("young"),
        "blocked Underutilized: plugin-veto churn-guard until 2027-03-10T13:30:00Z"
    );
    assert_eq!(plan.of("busy"), "blocked Underutilized: plugin-veto churn-guard");
    assert_eq!(plan.why("full"), "churn-guard: 75% of its memory is requested, more than 70%");
}

#[test]
fn churn_guard_refuses_a_reason_that_it_could_never_hold() {
    let error = |settings| cluster![pool("general")].bundled("churn-guard", settings).error();
    assert_has(
        &error("{minAge: 1h, reasons: [Empty, Drifetd]}"),
        &["settings.reasons[1]", "did you mean \"Drifted\""],
    );
    assert_has(&error("{maxUtilization: 70}"), &["settings.maxUtilization", "such as 70%"]);
}

#[test]
fn prefer_adds_up_the_rules_that_match() {
    let rules = "{rules: [{matchLabels: {spot: 'yes'}, score: 70}, {matchLabels: {spot: 'yes', ring: '0'}, score: 70}, {matchLabels: {}, score: -5}]}";
    let scenario = cluster![
        pool("general").limit("2"),
        node("a").drifted(),
        node("b").drifted().label("spot", "yes"),
        node("c").drifted().label("spot", "yes").label("ring", "0"),
    ];
    let plan = scenario.bundled("prefer", rules).plan();
    assert_eq!(["a", "b", "c"].map(|name| plan.node(name)["score"].clone()), [-5, 65, 100]);
    assert_eq!(plan.picked(), ["b", "c"]);
    let error = |rule| scenario.bundled("prefer", &format!("{{rules: [{rule}]}}")).error();
    assert_has(&error("{matchLabels: {}, score: 101}"), &["settings.rules[0].score", "101"]);
    assert_has(
        &error("{matchLabels: {ring: 0}, score: 1}"),
        &["matchLabels.ring", "put it in quotes"],
    );
    assert_has(&error("{matchLabel: {}, score: 1}"), &["did you mean \"matchLabels\""]);
}
