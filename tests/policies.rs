//! Policies as Kubernetes objects, read from files and dumps, and the exceptions to them.

use crate::support::*;

const TEAMS: &str = "teams: {maxHold: 1d}";
const PAUSE: &str = "{use: 'builtin:calendar', settings: {paused: true}}";

fn of_cluster(name: &str, spec: &str) -> String {
    format!(
        "\n---\napiVersion: policy.mortise/v1\nkind: ClusterDisruptionPolicy\nmetadata: {{name: {name}}}\nspec: {spec}"
    )
}

fn of_team(namespace: &str, name: &str, spec: &str) -> String {
    format!(
        "\n---\napiVersion: policy.mortise/v1\nkind: DisruptionPolicy\nmetadata: {{name: {name}, namespace: {namespace}}}\nspec: {spec}"
    )
}

fn vetoing(when: &str) -> String {
    format!("{{use: 'builtin:cel', settings: {{vetoes: [{{when: '{when}'}}]}}}}")
}

fn as_object(manifest: &str) -> Object {
    Object(serde_saphyr::from_str(manifest).unwrap())
}

fn in_namespace(namespace: &str) -> Object {
    pod(&format!("of-{namespace}")).set("metadata.namespace", namespace).cpu("1500m")
}

/// `pay` has pods on `ours` and `shared`, and `shop` on `shared` and `theirs`.
fn three_drifted() -> Scenario {
    cluster![
        pool("general"),
        node("ours").drifted().pods([in_namespace("pay")]),
        node("shared").drifted().pods([in_namespace("pay"), in_namespace("shop")]),
        node("theirs").drifted().pods([in_namespace("shop")])
    ]
}

fn under_team(spec: &str) -> Scenario {
    three_drifted().config(&format!("{TEAMS}{}", of_team("pay", "rule", spec)))
}

#[test]
fn a_cluster_policy_gives_the_plan_of_the_same_entry_in_a_config() {
    let entry = "use: 'builtin:max-age', settings: {age: 1d}";
    let budgets = "budgets: [{nodes: '1', reasons: [MaxAge]}]";
    let scenario = cluster![pool("general"), node("a"), node("b")];
    let in_config =
        scenario.config(&format!("plugins: [{{name: old, {entry}}}]\n{budgets}")).plan();
    let as_policy = scenario.config(&of_cluster("old", &format!("{{{entry}, {budgets}}}"))).plan();
    assert_eq!(as_policy.picked(), ["a"]);
    assert_eq!(
        ["a", "b"].map(|name| as_policy.of(name)),
        ["a", "b"].map(|name| in_config.of(name))
    );
    assert_has(as_policy.why("b"), &["policy old's budgets[0]"]);
}

#[test]
fn config_may_repeat_and_name_a_folder_and_nothing_is_replaced_in_silence() {
    let folder = three_drifted().config(TEAMS).folder();
    folder.write("policies/pay/pause.yaml", of_team("pay", "pause", PAUSE));
    folder.write("policies/deployment.yaml", "apiVersion: apps/v1\nkind: Deployment");
    let plan = |more: &str| {
        folder.run(&format!(
            "plan -f cluster.json --at {NOW} --config mortise.yaml --config policies {more}"
        ))
    };
    assert_has(&plan("").ok(), &["pay/pause"]);
    folder.write("twice.yaml", of_team("pay", "pause", PAUSE));
    assert_has(&plan("--config twice.yaml").refused(), &["pay/pause", "twice.yaml"]);
    folder.write("other.yaml", "version: 1\nteams: {maxHold: 2d}");
    assert_has(&plan("--config other.yaml").refused(), &["teams", "other.yaml:2"]);
}

#[test]
fn a_slip_in_a_manifest_is_an_error_and_no_policy_is_passed_over() {
    let sound = of_cluster("pause", PAUSE);
    for (from, to, words) in [
        ("ClusterDisruptionPolicy", "ClusterDisruptionPolcy", "did you mean"),
        ("policy.mortise/v1", "policy.mortise/v2", "apiVersion policy.mortise/v1"),
        ("settings", "setings", "did you mean \"settings\""),
        ("spec:", "spek:", "needs a spec"),
        ("{use", "{name: other, use", "its name in its metadata"),
        ("ClusterDisruptionPolicy", "DisruptionPolicy", "metadata.namespace"),
        ("name: pause", "name: pause, namespace: pay", "binds the whole cluster"),
    ] {
        assert_has(
            &three_drifted().config(&sound.replace(from, to)).error(),
            &["mortise.yaml:", words],
        );
    }
}

#[test]
fn a_cluster_policy_reaches_none_of_the_controllers_files_and_variables() {
    let with = |keys: &str| {
        let spec = format!("{{use: 'builtin:cel', {keys}}}");
        three_drifted().config(&of_cluster("nosy", &spec)).error()
    };
    for key in [
        "tokenFile: token",
        "tokenEnv: TOKEN",
        "caFile: ca",
        "headerFiles: {X-Key: key}",
        "username: a, passwordEnv: KEY",
    ] {
        let fact = format!("facts: [{{name: it, http: {{url: 'https://127.0.0.1:9', {key}}}}}]");
        assert_has(&with(&fact), &["may not read the controller's files and variables"]);
    }
    let objects = |keys: &str| with(&format!("facts: [{{name: it, kubernetes: {{{keys}}}}}]"));
    assert_has(&objects("apiVersion: v1, kind: Secret"), &["Secret"]);
    assert_has(
        &objects("apiVersion: apps/v1, kind: Deployment, fields: [/spec/template]"),
        &["pods' variables"],
    );
    assert_has(&with("allowFields: ['pod:/spec/containers/*/env']"), &["pods' variables"]);
    let file = three_drifted().config(&of_cluster("nosy", "{use: cluster.json}"));
    assert_has(&file.error(), &["ends in .wasm"]);
}

#[test]
fn a_team_holds_only_the_nodes_that_run_its_pods() {
    let plan = under_team(PAUSE).plan();
    assert_eq!(plan.picked(), ["theirs"]);
    assert_eq!(plan.node("shared")["blockers"][0]["by"], "pay/rule");
}

#[test]
fn a_teams_daemon_or_finished_pod_holds_no_node() {
    let finished = in_namespace("pay").set("status.phase", "Succeeded");
    let pods = [in_namespace("shop"), in_namespace("pay").daemon(), finished];
    let scenario = under_team(PAUSE).with(node("visited").drifted().pods(pods));
    assert_eq!(scenario.plan().picked(), ["theirs", "visited"]);
}

#[test]
fn a_team_sees_no_pod_of_another_namespace() {
    let waiting = in_namespace("shop").set("status", json!({"phase": "Pending"}));
    for pods in [
        "node.pods",
        "cluster.pendingPods",
        "cluster.nodes.map(n, n.pods).flatten()",
        "pool.nodes.map(n, n.pods).flatten()",
        "cluster.picks.map(k, k.node.pods).flatten()",
        "command.movedPods",
    ] {
        for test in ["p.namespace == \"shop\"", "p.labels.app == \"of-shop\""] {
            let when = format!("{pods}.exists(p, {test})");
            let plan = under_team(&vetoing(&when)).with(waiting.clone()).plan();
            assert_eq!(
                plan.picked(),
                ["ours", "shared", "theirs"],
                "{when}: {}",
                plan.error_of("pay/rule")
            );
        }
    }
    let own = under_team(&vetoing("node.pods.exists(p, p.namespace == \"pay\")"));
    assert_eq!(own.plan().picked(), ["theirs"]);
}

#[test]
fn a_team_holds_no_longer_than_the_operator_allows_whether_it_denies_stops_or_fails() {
    let stopping = "{use: 'builtin:cel', settings: {vetoes: [{when: true, stop: true}]}}";
    for spec in [PAUSE, stopping, &vetoing("node.labels.missing == \"a\"")] {
        let scenario = under_team(spec);
        assert_eq!(scenario.at(&ago(60 - 1439)).plan().picked(), ["theirs"], "{spec}");
        assert_eq!(
            scenario.at(&ago(60 - 1440)).plan().picked(),
            ["ours", "shared", "theirs"],
            "{spec}"
        );
    }
}

#[test]
fn a_team_can_do_nothing_but_hold() {
    for (spec, words) in [
        ("{use: 'builtin:max-age', settings: {age: 1h}}", "can only veto"),
        ("{use: 'builtin:cel', settings: {scores: [{value: 1}]}}", "can only veto"),
        ("{use: 'builtin:start-first'}", "can only veto"),
        ("{use: guest.wasm}", "only a bundled plugin"),
        ("{use: 'builtin:cel', allowFacts: [alerts]}", "takes only the keys"),
        ("{use: 'builtin:cel', allow: [reasons]}", "takes only the keys"),
        ("{use: 'builtin:cel', budgets: [{nodes: '0'}]}", "takes only the keys"),
        ("{use: 'builtin:cel', maxHold: 2d}", "at most 24h"),
    ] {
        assert_has(&under_team(spec).error(), &[words]);
    }
}

#[test]
fn without_teams_in_the_config_their_policies_do_nothing_and_the_plan_says_so() {
    let plan = three_drifted().config(&of_team("pay", "rule", PAUSE)).plan();
    assert_eq!(plan.picked(), ["ours", "shared", "theirs"]);
    assert_has(&plan.warnings(), &["pay/rule", "teams"]);
}

#[test]
fn cost_names_the_team_whose_policy_keeps_a_node_from_being_swapped() {
    let scenario = prices::priced_cluster().with(prices::oversized());
    let config = format!("{TEAMS}{}", of_team("shop", "pause", PAUSE));
    let report = scenario.config(&config).ask("cost --config mortise.yaml").ok();
    assert_has(&report, &["shop/pause", "namespace shop"]);
}

#[test]
fn a_dump_keeps_the_clusters_policies_and_serves_as_their_config() {
    let scenario = three_drifted().with(as_object(&of_cluster("pause", PAUSE)));
    assert_has(&scenario.plan().warnings(), &["pause"]);
    let folder = scenario.folder();
    folder.write("dump.json", scenario.ask("dump").ok());
    let plan =
        folder.run(&format!("plan -f dump.json --config dump.json --at {NOW} -o json")).json();
    assert_eq!(plan["nodes"][0]["blockers"][0]["by"], "pause");
}

#[test]
fn allow_refuses_a_plugin_that_has_begun_to_do_more() {
    let entry =
        "{use: 'builtin:cel', allow: [veto], settings: {reasons: [{reason: Old, when: true}]}}";
    assert_has(&three_drifted().config(&of_cluster("grown", entry)).error(), &["allow", "reasons"]);
}

#[test]
fn inspect_prints_an_entry_that_loads_and_allows_the_least() {
    let guest = Guest::vetoing("(call $deny (local.get $answer) «held»)");
    let folder = three_drifted().guest(&guest).folder();
    let inspection = folder.run("plugin inspect guest.wasm -o json").json();
    let entry = inspection["entry"].as_str().unwrap();
    assert_has(entry, &["sha256:", "allow: [veto]"]);
    folder.write("mortise.yaml", format!("version: 1\nplugins: [{entry}]"));
    assert_has(&folder.run("plan -f cluster.json --config mortise.yaml").ok(), &["held"]);
}

fn excepted(text: &str) -> Scenario {
    let config = format!("{}{}", of_cluster("first", PAUSE), of_cluster("second", PAUSE));
    cluster![pool("general"), node("n").drifted().annotate("mortise/except", text)].config(&config)
}

#[test]
fn an_exception_lifts_the_policies_that_it_names_until_it_ends() {
    let both = excepted(&format!("first, second until {}", ago(-60)));
    assert_eq!(both.plan().picked(), ["n"]);
    assert_eq!(
        both.at(&ago(-60)).plan().of("n"),
        "blocked Drifted: plugin-veto first, plugin-veto second"
    );
    let one = excepted(&format!("first,secnod until {}", ago(-60))).plan();
    assert_eq!(one.of("n"), "blocked Drifted: plugin-veto second");
    assert_has(one.note("n", "excepted"), &["first", "secnod"]);
}

#[test]
fn an_exception_that_cannot_be_read_lifts_nothing_and_is_noted() {
    for text in ["first,second", "first,second until tomorrow", " until 2030-01-01T00:00:00Z"] {
        let plan = excepted(text).plan();
        assert!(plan.picked().is_empty(), "{text}");
        assert_has(plan.note("n", "malformed-exception"), &["mortise/except"]);
    }
}

#[test]
fn a_dump_keeps_an_exception() {
    let scenario = excepted(&format!("first,second until {}", ago(-60)));
    assert_eq!(scenario.plan_from(scenario.ask("dump").ok().as_bytes()).unwrap().picked(), ["n"]);
}

#[test]
fn lint_checks_policies_a_config_and_a_config_in_the_charts_values() {
    let folder = Folder::new();
    let broken = "{use: 'builtin:calendar', settings: {pasued: true}}";
    let plugins = "plugins: [{name: a, use: 'builtin:calender'}]";
    folder.write("sound.yaml", of_team("pay", "sound", PAUSE));
    folder.write("policy.yaml", of_cluster("broken", broken));
    folder.write("mortise.yaml", format!("version: 1\n{plugins}"));
    folder.write("values.yaml", format!("enforce: true\nconfig:\n  version: 1\n  {plugins}"));
    let report = folder.run("lint -f . --fail-on never -o json").json();
    let findings = report["findings"].as_array().unwrap().iter();
    let mut places = Vec::from_iter(
        findings
            .filter(|finding| finding["code"] == "rejected-config")
            .map(|finding| format!("{}:{}", finding["file"].as_str().unwrap(), finding["line"])),
    );
    places.sort();
    assert_eq!(places, ["mortise.yaml:2", "policy.yaml:6", "values.yaml:4"], "{report}");
}

#[test]
fn lint_finds_a_slip_in_a_kind_a_reason_or_the_only_key_of_the_values() {
    let rotation =
        "{use: 'builtin:max-age', settings: {age: 7d}, budgets: [{nodes: '1', reasons: [Maxage]}]}";
    for text in [
        of_cluster("a", PAUSE).replace("Policy\n", "Polcy\n"),
        of_cluster("a", rotation),
        "config: {version: 1, teams: {maxhold: 7d}}".into(),
    ] {
        let folder = Folder::new();
        folder.write("values.yaml", &text);
        assert_eq!(
            folder.run("lint -f . --fail-on never -o json").json()["findings"][0]["code"],
            "rejected-config",
            "{text}"
        );
    }
}

#[test]
fn a_teams_pools_never_reach_the_gate() {
    let spec = "{use: 'builtin:calendar', nodePools: [general, made-up], settings: {paused: true}}";
    let writes = under_team(spec).ask("run --config mortise.yaml -o json").ok();
    assert!(writes.contains("allPools") && !writes.contains("made-up"), "{writes}");
}
