//! The bundled plugins, through wasmtime. Most of their tests are the scenarios beside each one.

use crate::support::*;

#[test]
fn max_age_says_when_the_next_node_is_due() {
    let scenario = cluster![pool("general"), node("young").aged(1439), node("younger").aged(99)];
    let plan = scenario.bundled("max-age", "{age: 1d, jitter: 0}").plan();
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
}

#[test]
fn a_wrong_setting_in_a_list_is_pointed_at() {
    let error =
        |rule| cluster![pool("general")].bundled("prefer", &format!("{{rules: [{rule}]}}")).error();
    assert_has(&error("{matchLabels: {}, score: 101}"), &["settings.rules[0].score", "101"]);
    assert_has(
        &error("{matchLabels: {ring: 0}, score: 1}"),
        &["matchLabels.ring", "put it in quotes"],
    );
    assert_has(&error("{matchLabel: {}, score: 1}"), &["did you mean \"matchLabels\""]);
}

#[test]
fn each_passes_its_own_scenarios_and_takes_its_own_example() {
    let folder = Folder::new();
    let listed = Run::of(&mut folder.cached("plugin list -o json")).json();
    let listed = listed["plugins"].as_array().unwrap();
    let sources = format!("{ROOT}/guest-policies/bundled");
    assert_eq!(listed.len(), std::fs::read_dir(&sources).unwrap().count());
    for plugin in listed {
        let name = plugin["name"].as_str().unwrap();
        assert_eq!(plugin["refusal"], Value::Null, "{name}");
        assert!(name != "cel" || plugin["hooks"] == json!(["reasons", "veto", "score"]));
        let mut command = folder.cached(&format!("plugin test --plugin builtin:{name}"));
        assert_has(&Run::of(command.arg(format!("{sources}/{name}"))).ok(), &["passed, 0 failed"]);
    }
}

#[test]
fn zone_rollout_keeps_a_plugins_reason_in_its_zone_between_waves() {
    let aged =
        |name, zone, minutes| node(name).aged(minutes).label("topology.kubernetes.io/zone", zone);
    let plugins = "plugins: [{name: age, use: 'builtin:max-age', settings: {age: 1d}}, {name: zones, use: 'builtin:zone-rollout'}]";
    let scenario = cluster![pool("general"), aged("a2", "a", 2000), aged("b1", "b", 3000)];
    assert_eq!(scenario.config(plugins).plan().picked(), ["b1"]);
    assert_eq!(scenario.with(aged("a-new", "a", 10)).config(plugins).plan().picked(), ["a2"]);
}

#[test]
fn a_grace_period_lifts_no_pod_blocker_for_a_node_that_max_age_has_marked() {
    let protected = [pod("db"), pod("job").do_not_disrupt("true")];
    let marked = node("marked").marked("MaxAge").grace_period().pods(protected);
    let plan =
        cluster![pool("general"), pdb("db", 0), marked].bundled("max-age", "{age: 1d}").plan();
    assert_eq!(
        plan.of("marked"),
        "blocked MaxAge: pdb shop/db, pod-do-not-disrupt shop/job-marked"
    );
}

#[test]
fn safety_limits_brake_plugin_reasons_and_nothing_else() {
    let plan = cluster![
        pool("general"),
        node("earlier").marked("MaxAge").leaving_for("Drifted", 30),
        node("new").aged(100),
        node("new-and-drifted").aged(100).drifted(),
        node("old").aged(200),
        node("older").aged(300),
    ]
    .config("plugins: [{name: all, use: 'builtin:max-age', settings: {age: 1m}}]\nsafety: {minNodeAge: 2h, maxPerDay: 2}")
    .plan();
    assert_eq!(plan.picked(), ["new-and-drifted", "older"]);
    assert_eq!(plan.of("old"), "blocked MaxAge: safety-limit general until 2027-03-11T11:30:00Z");
    assert_has(&plan.of("new"), &["safety-limit general until 2027-03-10T12:20:00Z"]);
}

#[test]
fn a_veto_binds_a_request() {
    assert_has(
        &requested_in(pool("general")).bundled("calendar", "{paused: true}").plan().of("a"),
        &["blocked Requested: plugin-veto"],
    );
}
