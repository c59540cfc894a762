//! Facts from the input, their place in the config, and `maxHold`.

use mortise::plan::OnError;
use mortise::{Evaluation, Failure, Plugin, Policy, Reason, Registration, Ruling};

use crate::support::*;

const ALERTS: &str = "facts: [{name: it, prometheus: {url: 'http://127.0.0.1:9', query: ALERTS}}]";

/// Vetoes with the fact `it` as its message, and swallows a failure.
#[derive(Clone)]
struct Echo(Registration);

impl Policy for Echo {
    fn registration(&self) -> Registration {
        self.0.clone().veto("Drifted")
    }

    fn veto(
        &mut self,
        evaluation: &Evaluation,
        _: &mortise::Node,
        _: &Reason,
        ruling: &mut Ruling,
    ) -> Result<(), Failure> {
        if let Ok(fact) = evaluation.fact("it") {
            ruling.deny(fact.to_string(), None);
        }
        Ok(())
    }
}

fn echo() -> Plugin {
    Plugin::new("echo", Echo(Registration::new().read_fact("it")))
}

fn drifted() -> Scenario {
    cluster![pool("general"), node("n").drifted()]
}

/// The fact's JSON, or why it failed.
fn seen(config: &str, objects: impl IntoIterator<Item = Object>) -> String {
    let plan = drifted().with_all(objects).config(config).plugin(echo()).plan();
    plan.why("n").trim_start_matches("echo: ").into()
}

fn objects(keys: &str) -> String {
    format!("facts: [{{name: it, kubernetes: {{apiVersion: apps/v1, kind: Deployment, {keys}}}}}]")
}

fn deployment(namespace: &str, name: &str) -> Object {
    let metadata =
        json!({"name": name, "namespace": namespace, "uid": "1", "labels": {"app": name}});
    Object(
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": {"replicas": 2, "paused": false}}),
    )
}

#[test]
fn objects_are_sorted_and_cut_down_to_the_listed_fields() {
    let applied = "kubectl.kubernetes.io/last-applied-configuration";
    let containers = json!([{"image": "a", "env": "secret"}, {"image": "b"}]);
    let web =
        deployment("shop", "web").annotate(applied, "secret").set("spec.containers", containers);
    let bare = deployment("ci", "zz").set("metadata.labels", Value::Null);
    let fields =
        "fields: [/spec/replicas, /spec/containers/*/image, /metadata/annotations, /status/absent]";
    assert_eq!(
        serde_json::from_str::<Value>(&seen(&objects(fields), [web, bare])).unwrap(),
        json!([
            {"metadata": {"name": "zz", "namespace": "ci", "labels": {}}, "spec": {"replicas": 2}},
            {
                "metadata": {"name": "web", "namespace": "shop", "labels": {"app": "web"}, "annotations": {}},
                "spec": {"replicas": 2, "containers": [{"image": "a"}, {"image": "b"}]},
            },
        ])
    );
}

#[test]
fn a_namespace_and_each_form_of_selector_narrow_the_objects() {
    let all = [
        deployment("shop", "web").label("tier", "front"),
        deployment("shop", "db"),
        deployment("ci", "job"),
    ];
    for (keys, expected) in [
        ("namespace: shop", "db web"),
        ("selector: 'app in (web, job), !tier'", "job"),
        ("selector: 'app!=db,tier'", "web"),
        ("selector: 'app==db'", "db"),
        ("selector: 'app notin (db)', namespace: ci", "job"),
        ("selector: {app: db}", "db"),
        (
            "selector: {matchLabels: {tier: front}, matchExpressions: [{key: app, operator: NotIn, values: [db]}]}",
            "web",
        ),
        ("selector: app=none", ""),
    ] {
        let items: Vec<Value> = serde_json::from_str(&seen(&objects(keys), all.clone())).unwrap();
        assert_eq!(Vec::from_iter(items.iter().map(api::name)).join(" "), expected, "{keys}");
    }
}

#[test]
fn a_kind_that_the_input_lacks_is_missing() {
    assert_has(
        &seen(&objects(""), []),
        &["the fact \"it\" is not available", "no Deployment of apps/v1"],
    );
}

#[test]
fn of_two_copies_of_an_object_the_newer_counts_and_a_tie_fails() {
    let copy = |version: &str, replicas| {
        deployment("shop", "web")
            .set("metadata.resourceVersion", version)
            .set("spec.replicas", replicas)
            .set("kind", "Rollout")
    };
    let config = objects("fields: [/spec/replicas]").replace("Deployment", "Rollout");
    assert_has(&seen(&config, [copy("10", 5), copy("9", 4)]), &["\"replicas\":5"]);
    assert_has(&seen(&config, [copy("9", 5), copy("9", 4)]), &["two copies of web"]);
}

fn firing_alert() -> Object {
    frozen_fact("it", json!([{"labels": {}, "value": 1}]))
}

#[test]
fn a_frozen_fact_counts_as_current() {
    let old = frozen_fact("it", json!([])).set("observedAt", ago(9000));
    assert_eq!(seen(ALERTS, [old.clone()]), "[]");
}

#[test]
fn of_two_frozen_copies_the_later_counts_and_a_tie_fails() {
    let firing = firing_alert();
    let old = frozen_fact("it", json!([])).set("observedAt", ago(9000));
    let undated = firing.clone().set("observedAt", Value::Null).set("error", "it timed out");
    assert_has(&seen(ALERTS, [old.clone(), undated]), &["two copies"]);
    assert_eq!(seen(ALERTS, [firing.clone(), old]), r#"[{"labels":{},"value":1.0}]"#);
    assert_has(&seen(ALERTS, [firing.clone(), frozen_fact("it", json!([]))]), &["two copies"]);
}

#[test]
fn a_frozen_error_fails_the_fact() {
    assert_has(
        &seen(ALERTS, [firing_alert().set("error", "it timed out")]),
        &["not available: it timed out"],
    );
}

#[test]
fn a_fact_that_was_frozen_for_another_query_fails() {
    assert_has(&seen(ALERTS, [firing_alert().set("query", "up")]), &["another query"]);
}

#[test]
fn a_fact_that_the_input_lacks_fails() {
    assert_has(&seen(ALERTS, []), &["the input does not have it"]);
}

#[test]
fn a_frozen_fact_needs_a_value_or_an_error() {
    let hollow =
        Object(json!({"apiVersion": "mortise/v1", "kind": "Fact", "metadata": {"name": "it"}}));
    assert_has(&drifted().with(hollow).error(), &["dump:", "neither a value nor an error"]);
}

#[test]
fn a_fact_over_the_limit_fails() {
    let ballast = "x".repeat(9 << 20);
    let heavy = ["a", "b"].map(|name| deployment("shop", name).set("spec.ballast", &*ballast));
    assert_has(&seen(&objects("fields: [/spec]"), heavy), &["over the limit of 16 MiB"]);
}

#[test]
fn a_hook_that_swallows_a_failure_has_failed_all_the_same() {
    let scenario = drifted().config(ALERTS);
    let plan = scenario.plugin(echo()).plan();
    assert_eq!(
        (&*plan.of("n"), plan.plan.is_degraded()),
        ("blocked Drifted: plugin-error echo", true)
    );
    assert_eq!(scenario.plugin(echo().on_error(OnError::Ignore)).plan().of("n"), "disrupt Drifted");
}

#[test]
fn a_fact_that_a_plugin_did_not_register_is_not_read() {
    let scenario = drifted().config(ALERTS);
    let snooping = Plugin::new("snoop", Echo(Registration::new()));
    let plan = scenario.with(frozen_fact("it", json!([]))).plugin(echo()).plugin(snooping).plan();
    assert_has(plan.error_of("snoop"), &["\"it\", which it did not register"]);
}

#[test]
fn a_plugin_cannot_register_a_fact_that_the_config_lacks() {
    assert_has(&drifted().plugin(echo()).error(), &["there is no fact \"it\""]);
}

#[test]
fn a_native_policy_reads_the_extra_fields_that_it_registers() {
    #[derive(Clone)]
    struct Images(&'static str);
    impl Policy for Images {
        fn registration(&self) -> Registration {
            Registration::new().veto("Drifted").read_field(self.0)
        }

        fn veto(
            &mut self,
            _: &Evaluation,
            node: &mortise::Node,
            _: &Reason,
            ruling: &mut Ruling,
        ) -> Result<(), Failure> {
            ruling.deny(String::from_iter(node.pods()[0].field(self.0)), None);
            Ok(())
        }
    }
    let reading = |field| drifted().plugin(Plugin::new("images", Images(field)));
    assert_eq!(
        reading("pod:/spec/containers/*/image").plan().why("n"),
        "images: \"example.com/app\""
    );
    assert_has(&reading("spec.image").error(), &["\"images\"", "is not a field"]);
}

#[test]
fn mistakes_in_a_fact_name_their_line_and_never_the_url() {
    for (fact, expected) in [
        ("{name: a, kubernetes: {apiVersion: v1, kind: Secret}}", "Secrets cannot be a fact"),
        ("{name: a, kubernetes: {apiVersion: v1, kind: secrets}}", "Secrets cannot be a fact"),
        ("{name: a, kubernetes: {apiVersion: /v1, kind: Secret}}", "not an apiVersion"),
        (
            "{name: a, kubernetes: {apiVersion: v1, kind: Pod, fields: [spec.nodeName]}}",
            "not a JSON pointer",
        ),
        (
            "{name: a, kubernetes: {apiVersion: v1, kind: Pod, selector: 'a in b'}}",
            "not a selector",
        ),
        (
            "{name: a, kubernetes: {apiVersion: v1, kind: Pod, namespace: ../x}}",
            "not the name of a namespace",
        ),
        ("{name: a, kubernetes: {apiVersion: v1, kind: Pod}, every: 1m}", "watched and not polled"),
        ("{name: a, http: {url: 'https://me:hunter2@example.com'}}", "use tokenFile"),
        ("{name: a, http: 'https://example.com/?key=hunter2'}", "write {url: URL}"),
        ("{name: a, prometheus: 'https://example.com/hunter2'}", "write {url: URL, query: QUERY}"),
        ("hunter2", "a text stands where keys and values are expected"),
        ("{name: a, http: {'https://example.com/?key=hunter2'}}", "unknown key"),
        ("{name: a, http: {url: 'http://x'}, every: 'https://me:hunter2@example.com'}", "every"),
        ("{name: a, http: {url: 'http://x', tokenEnv: hunter2-is.a/token}}", "not its value"),
        ("{name: a, http: {url: 'http://x', username: me}}", "needs both"),
        ("{name: a, http: {url: 'http://x', headerFiles: {'Key: hunter2': f}}}", "a header's name"),
        ("{name: a, http: {url: 'example.com/hunter2'}}", "starts with http://"),
        ("{name: a, http: {url: 'http://x', token: hunter2}}", "unknown key \"token\""),
        ("{name: a, http: {url: 'http://x', tokenFile: f, tokenEnv: E}}", "keep one"),
        ("{name: a, http: {url: 'http://x'}, every: 5m, maxAge: 2m}", "between two fetches"),
        ("{name: a, prometheus: {url: 'http://x'}}", "\"query\" is missing"),
        ("{name: a}", "exactly one of"),
        ("{name: a b, http: {url: 'http://x'}}", "not a name"),
    ] {
        let error = drifted().config(&format!("facts:\n  - {fact}")).error();
        assert_has(&error, &["mortise.yaml:3:", expected]);
        assert!(!error.contains("hunter2"), "{error}");
    }
}

fn cel(facts: &str, grants: &str, when: &str) -> Scenario {
    drifted().config(&format!("{facts}\nplugins:\n  - name: rules\n    use: builtin:cel\n    allowFacts: [{grants}]\n    settings:\n      vetoes:\n        - when: '{when}'"))
}

#[test]
fn cel_is_refused_at_the_line_that_reads_what_it_may_not_or_cannot() {
    let kept = objects("fields: [/spec/replicas]");
    for (scenario, expected) in [
        (cel(ALERTS, "", "size(facts.it) > 0"), "add it to its allowFacts"),
        (cel(ALERTS, "it", "facts.it.exists(a, a.lables.x == 1)"), "did you mean \"labels\""),
        (
            cel(&kept, "it", "facts.it.exists(d, has(d.spec.paused))"),
            "keeps no field \"paused\" there; there are replicas",
        ),
        (
            cel(&kept, "it", "facts.it.lookup(\"a\", \"b\").?status.hasValue()"),
            "keeps no field \"status\"",
        ),
    ] {
        assert_has(&scenario.error(), &["mortise.yaml:9:", expected]);
    }
    assert_has(&cel(ALERTS, "its", "true").error(), &["mortise.yaml:6:", "did you mean \"it\""]);
}

#[test]
fn cel_refuses_a_pointer_that_a_fact_lacks() {
    let misspelt = cel(ALERTS, "it", r#"size(facts.it.having("/lables/a", "b")) > 0"#);
    assert_has(&misspelt.error(), &["did you mean \"labels\""]);
}

#[test]
fn cel_refuses_a_duration_with_more_behind_it() {
    let waiting = frozen_fact("it", json!([{"labels": {"for": "6months"}, "value": "1"}]));
    let rule = "facts.it[0].value == 1.0 && node.age > duration(facts.it[0].labels[\"for\"])";
    assert_has(cel(ALERTS, "it", rule).with(waiting).plan().why("n"), &["is not a duration"]);
}

#[test]
fn explain_shows_a_facts_age() {
    let scenario = cel(ALERTS, "it", "size(facts.it) > 0").with(frozen_fact("it", json!([])));
    assert_has(
        &scenario.ask("explain n --config mortise.yaml").ok(),
        &["rules read the fact it, which is 1m old"],
    );
    assert_eq!(
        scenario.ask("explain n --config mortise.yaml -o json").json()["facts"],
        json!([{"plugin": "rules", "name": "it", "observedAt": ago(1), "ageSeconds": 60, "error": null}])
    );
}

#[test]
fn simulate_says_that_a_fact_is_held_still() {
    let scenario = cel(ALERTS, "it", "size(facts.it) > 0").with(frozen_fact("it", json!([])));
    assert_has(
        &scenario.ask("simulate --config mortise.yaml --for 1h").ok(),
        &["These facts keep the values that they have at the start: it."],
    );
}

fn holding_for_an_hour(name: &str, settings: &str) -> String {
    format!("{{name: {name}, use: 'builtin:{name}', maxHold: 1h, settings: {settings}}}")
}

fn churn_guard_for_an_hour() -> String {
    holding_for_an_hour("churn-guard", "{minAge: 9d, reasons: [Drifted, Empty]}")
}

fn drifted_aged_and_idle() -> Scenario {
    cluster![pool("general"), node("n").drifted_for(60), node("aged"), node("idle").empty()]
}

fn under_plugins(plugins: &str) -> Scenario {
    drifted_aged_and_idle().config(&format!("plugins: [{plugins}]"))
}

fn guarded_and_aging() -> Scenario {
    let guard = churn_guard_for_an_hour();
    under_plugins(&format!("{guard}, {{name: age, use: 'builtin:max-age', settings: {{age: 1d}}}}"))
}

#[test]
fn max_hold_lifts_a_veto_when_it_runs_out() {
    let young = churn_guard_for_an_hour();
    assert_eq!(under_plugins(&young).plan().picked(), ["n"]);
    assert_has(
        &under_plugins(&young).ask("explain n --config mortise.yaml").ok(),
        &["its maxHold ran out at 2027-03-10T12:00:00Z"],
    );
}

#[test]
fn max_hold_lifts_no_stop() {
    assert_eq!(
        under_plugins(&holding_for_an_hour("calendar", "{paused: true}")).plan().of("n"),
        "blocked Drifted: plugin-veto calendar"
    );
}

#[test]
fn max_hold_lifts_no_budget() {
    let young = churn_guard_for_an_hour();
    assert_eq!(
        drifted_aged_and_idle()
            .config(&format!("plugins: [{young}]\nbudgets: [{{nodes: '0'}}]"))
            .plan()
            .of("n"),
        "wait Drifted: budget general"
    );
}

#[test]
fn max_hold_lifts_no_failure() {
    let failing = echo().max_hold(mortise::Duration::zero());
    assert_eq!(
        drifted_aged_and_idle().config(ALERTS).plugin(failing).plan().of("n"),
        "blocked Drifted: plugin-error echo"
    );
}

#[test]
fn max_hold_needs_a_start_that_the_claim_or_the_history_knows() {
    let both = guarded_and_aging();
    assert_eq!(both.plan().picked(), ["n"]);
    let since = json!({"MaxAge": {"claim-aged": ago(61)}, "Empty": {"claim-idle": ago(45)}});
    let plan = both.clone().with(history(json!({"reasonsSince": since}))).plan();
    assert_eq!(plan.of("aged"), "disrupt MaxAge");
    assert_eq!(
        plan.of("idle"),
        format!("blocked Empty: plugin-veto churn-guard until {}", ago(-15))
    );
}

#[test]
fn a_simulation_starts_the_clock_of_max_hold() {
    let both = guarded_and_aging();
    let simulated = both.ask("simulate --config mortise.yaml --for 90m -o json").json();
    let starts = simulated["disruptions"]
        .as_array()
        .unwrap()
        .iter()
        .map(|disruption| [&disruption["name"], &disruption["start"]]);
    assert_eq!(
        json!(Vec::from_iter(starts)),
        json!([["n", NOW], ["aged", ago(-60)], ["idle", ago(-60)]])
    );
}

#[test]
fn a_stale_fact_holds_only_the_nodes_for_which_a_rule_reads_it() {
    for (reads, other) in [("a", "b"), ("b", "a")] {
        let rule = format!("{{when: 'node.name == \"{reads}\" && size(facts.it) > 0'}}");
        let config = format!(
            "{ALERTS}\nplugins: [{{name: rules, use: 'builtin:cel', allowFacts: [it], settings: {{vetoes: [{rule}]}}}}]"
        );
        let answer = cluster![pool("general").limit("2"), node("a").drifted(), node("b").drifted()]
            .with(frozen_fact("it", json!([])).set("stale", "it is down"))
            .config(&config)
            .plan();
        assert_eq!(
            [reads, other].map(|node| answer.of(node)),
            ["blocked Drifted: plugin-error rules", "disrupt Drifted"]
        );
    }
}

#[test]
fn a_stale_fact_keeps_what_is_closed_and_what_is_under_way_and_opens_nothing() {
    let turn = format!("Drifted since {}", ago(0));
    let offered =
        node("offered").drifted().with_claim(|claim| claim.annotate("mortise/turn", &turn));
    let nodes = cluster![pool("general"), offered, node("next").drifted(), node("plain")];
    let rules = "{vetoes: [{when: 'size(facts.it) > 0'}], reasons: [{reason: Quiet, when: 'size(facts.it) == 0 && node.name == \"plain\"'}]}";
    let config = format!(
        "{ALERTS}\nplugins: [{{name: rules, use: 'builtin:cel', allowFacts: [it], settings: {rules}}}]"
    );
    let plan = |value| {
        nodes
            .clone()
            .with(frozen_fact("it", value).set("stale", "it is down"))
            .config(&config)
            .plan()
    };

    let clear = plan(json!([]));
    assert_eq!(
        ["offered", "next", "plain"].map(|node| clear.of(node)),
        ["disrupt Drifted", "blocked Drifted: plugin-error rules", "keep"]
    );
    assert_has(clear.why("next"), &["is stale, since its source fails: it is down"]);
    let firing = plan(json!([{"labels": {}, "value": 1}]));
    assert_eq!(
        ["offered", "next"].map(|node| firing.of(node)),
        ["blocked Drifted: plugin-veto rules"; 2]
    );
}
