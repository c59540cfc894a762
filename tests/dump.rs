//! `mortise dump`, on files. `with_api_server` compares it with a live cluster.

use crate::support::random::World;
use crate::support::*;

const SECRET: &str = "hunter2";

/// Of a plan's JSON, all but the counts of what was passed over.
fn answer(run: Run) -> Value {
    let mut answer: Value = serde_json::from_str(&run.stdout).unwrap_or_else(|_| panic!("{run:?}"));
    answer.as_object_mut().unwrap().remove("read");
    answer
}

#[test]
fn random_clusters_plan_the_same_from_their_dumps() {
    for seed in 0..100 {
        let scenario = World::new(&mut fastrand::Rng::with_seed(seed)).scenario();
        let planner = scenario.planner().unwrap();
        let input = planner.input_for_dump().stream("whole", scenario.json().as_bytes()).unwrap();
        let dump = planner.dump(input, NOW.parse().unwrap()).unwrap().to_string();
        assert_eq!(
            scenario.plan_from(dump.as_bytes()).unwrap().json,
            scenario.plan().json,
            "seed {seed}"
        );
    }
}

#[test]
fn every_command_answers_the_same_of_the_examples() {
    let folder = Folder::new();
    let config = format!("--config {ROOT}/host/assets/example/mortise.yaml --at {NOW}");
    let run = |arguments: String| Run::of(&mut folder.cached(&arguments));
    for (file, node) in [
        ("host/assets/example/cluster.yaml", "ip-10-0-3-19"),
        ("docs/examples/shutdown.yaml", "ip-10-0-4-7"),
    ] {
        folder.write("dump.json", run(format!("dump -f {ROOT}/{file} {config}")).ok());
        folder.write("again.json", run(format!("dump -f dump.json {config}")).ok());
        for question in [
            "plan",
            "explain NODE",
            "timeline NODE --cause power-off",
            "budgets",
            "simulate --for 6h",
            "run",
            "kubelet show",
        ] {
            let options = if question.starts_with("kubelet") { "" } else { &config };
            let ask = |input: &str| {
                answer(run(format!(
                    "{} -f {input} {options} -o json",
                    question.replace("NODE", node)
                )))
            };
            assert_eq!(ask("again.json"), ask(&format!("{ROOT}/{file}")), "{question} of {file}");
        }
    }
}

fn secretive() -> Scenario {
    let env = json!([{"name": "PASSWORD", "value": SECRET}, {"name": "FEATURE_GATES", "value": "NodeRepair=true"}]);
    let app = pod("app")
        .set("spec.containers.0.env", env.clone())
        .set("spec.containers.0.command", json!([SECRET]));
    let user_data = format!(
        "[settings.kubernetes]\nshutdown-grace-period = \"77s\"\nbootstrap-token = \"{SECRET}\"\n"
    );
    let [claim, volume] = bound_volume("data");
    cluster![
        pool("general").annotate("kubectl.kubernetes.io/last-applied-configuration", SECRET),
        node("n").drifted().on_aws("v1.34.1").pods([app]),
        karpenter_pod("1.8.2", "")
            .set("spec.containers.0.env", env)
            .set("spec.containers.0.args", json!(["--preference-policy=Ignore", SECRET])),
        node_class("bottlerocket", &user_data).annotate("original", SECRET),
        event("BackOff", "Pod", "app", 5).set("message", SECRET),
        claim,
        volume.set("spec.csi.volumeAttributes.key", SECRET),
        Object(
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "app"}, "data": {"key": SECRET}})
        ),
    ]
}

#[test]
fn it_has_no_secret() {
    let dump = secretive().ask("dump").ok();
    assert!(!dump.contains(SECRET) && !dump.contains("PASSWORD"), "{dump}");
}

#[test]
fn it_has_karpenters_settings_and_the_kubelets() {
    let scenario = secretive();
    let folder = Folder::new();
    let dump = scenario.ask("dump").ok();
    assert_has(&dump, &["NodeRepair=true", "Ignore"]);
    folder.write("dump.json", dump);
    assert_eq!(
        answer(folder.run(&format!("plan -f dump.json --at {NOW} -o json"))),
        answer(scenario.ask("plan -o json"))
    );
    assert_has(&folder.run("kubelet show n -f dump.json -o json").ok(), &["77"]);
}

#[test]
fn it_keeps_the_version_that_the_flag_names() {
    let folder = Folder::new();
    folder.write("named.json", secretive().ask("dump --karpenter-version 1.6").ok());
    assert_eq!(
        folder.run("plan -f named.json -o json").json()["karpenter"],
        json!({"version": "1.6", "source": "flag"})
    );
}

const COMMAND_FIELD: &str = "pod:/spec/containers/*/command";

fn dump_with_config(scenario: &Scenario) -> String {
    scenario.ask("dump --config mortise.yaml").ok()
}

fn secretive_with_rule(grants: &str, when: &str) -> Scenario {
    let facts = "facts: [{name: pods, kubernetes: {apiVersion: v1, kind: Pod, fields: [/spec/containers/*/env]}}]";
    secretive().config(&format!("{facts}\nplugins: [{{name: rules, use: 'builtin:cel', {grants}, settings: {{vetoes: [{{when: '{when}'}}]}}}}]"))
}

fn reading_a_field() -> Scenario {
    secretive_with_rule(
        &format!("allowFields: ['{COMMAND_FIELD}']"),
        &format!("node.pods.exists(p, p.field(\"{COMMAND_FIELD}\") != [])"),
    )
}

fn reading_a_fact() -> Scenario {
    secretive_with_rule("allowFacts: [pods]", "size(facts.pods) == 2")
}

#[test]
fn it_keeps_what_a_plugin_is_granted() {
    let of_field = reading_a_field();
    let of_fact = reading_a_fact();
    let [with_field, with_fact] = [&of_field, &of_fact].map(dump_with_config);
    assert!(
        with_field.contains(SECRET)
            && !with_field.contains("PASSWORD")
            && with_fact.contains("PASSWORD")
    );
    for (scenario, dump) in [(&of_field, &with_field), (&of_fact, &with_fact)] {
        assert_eq!(
            scenario.plan_from(dump.as_bytes()).unwrap().of("n"),
            "blocked Drifted: plugin-veto rules"
        );
    }
}

#[test]
fn a_plan_says_what_a_dump_for_another_config_lacks() {
    let of_field = reading_a_field();
    let of_fact = reading_a_fact();
    let [with_field, with_fact] = [&of_field, &of_fact].map(dump_with_config);
    assert_has(
        &of_field.plan_from(with_fact.as_bytes()).err().unwrap(),
        &[COMMAND_FIELD, "make the dump with this config"],
    );
    assert_has(
        of_fact.plan_from(with_field.as_bytes()).unwrap().why("n"),
        &["`mortise dump` with this config adds it"],
    );
}

#[test]
fn an_answer_for_now_from_an_old_dump_names_the_time_of_the_dump() {
    let folder = cluster![pool("general"), node("n")].folder();
    let then = "2020-01-01T00:00:00Z";
    folder.write("old.json", folder.run(&format!("dump -f cluster.json --at {then}")).ok());
    folder.write("new.json", folder.run("dump -f cluster.json").ok());
    assert_has(&folder.run("plan -f old.json").stderr, &[&format!("add --at {then}")]);
    for arguments in [format!("plan -f old.json --at {NOW}"), "plan -f new.json".into()] {
        let run = folder.run(&arguments);
        assert!(!run.stderr.contains("--at"), "{run:?}");
    }
}

/// Each kind that has annotations has a secret in one, beside one that a plugin may read.
fn annotated() -> Scenario {
    let copy = |object: Object| {
        object.annotate("example.com/copy", SECRET).annotate("example.com/tier", "gold")
    };
    let general = copy(pool("general"))
        .set("spec.template.metadata.annotations", json!({"example.com/copy": SECRET}));
    let node = node("n").drifted().annotate("example.com/copy", SECRET).with_claim(copy);
    cluster![general, node.pods([copy(pod("web")).annotate("mortise/schedule", "@daily")])]
}

fn vetoing(when: &str) -> String {
    format!(
        "plugins: [{{name: rules, use: 'builtin:cel', settings: {{vetoes: [{{when: '{when}'}}]}}}}]"
    )
}

const READS_TIER: &str = r#"node.pods.exists(p, p.annotations["example.com/" + "tier"] == "gold")"#;

#[test]
fn of_an_annotation_that_nothing_reads_only_the_key_is_kept() {
    let plain = annotated().ask("dump").ok();
    assert_has(&plain, &["example.com/copy", "@daily"]);
    assert!(!plain.contains(SECRET) && !plain.contains("gold"), "{plain}");
}

#[test]
fn the_value_of_an_annotation_that_a_plugin_reads_is_kept() {
    let reads_later =
        r#"now > timestamp("2030-01-01T00:00:00Z") && node.annotations["example.com/tier"] == "a""#;
    for rule in [READS_TIER, reads_later] {
        let scenario = annotated().config(&vetoing(rule));
        for command in
            ["dump", "plugin record n"].iter().take(if rule == READS_TIER { 2 } else { 1 })
        {
            let written = scenario.ask(&format!("{command} --config mortise.yaml")).ok();
            assert!(written.contains("gold") && !written.contains(SECRET), "{written}");
        }
    }
}

#[test]
fn a_flag_keeps_the_values_of_more_annotations() {
    assert_has(&annotated().ask("dump --keep-annotations example.com/c*").ok(), &[SECRET]);
}

#[test]
fn a_plugin_that_reads_a_value_that_was_left_out_fails_by_name() {
    let lists_all = r#"node.annotations.exists(key, key == "a")"#;
    let dump = annotated().ask("dump").ok();
    for (rule, key) in [(READS_TIER, "example.com/tier"), (lists_all, "example.com/copy")] {
        let plan = cluster![].config(&vetoing(rule)).plan_from(dump.as_bytes()).unwrap();
        assert_eq!(plan.of("n"), "blocked Drifted: plugin-error rules");
        assert_has(plan.why("n"), &[key, "the dump leaves out"]);
    }
}

#[test]
fn a_plugin_that_lists_all_annotations_gets_a_warning_and_no_values() {
    let lists_all = r#"node.annotations.exists(key, key == "a")"#;
    let listing = annotated().config(&vetoing(lists_all)).ask("dump --config mortise.yaml");
    assert_has(&listing.stderr, &["the plugin rules lists all"]);
    assert!(!listing.stdout.contains(SECRET));
}

#[test]
fn a_fact_that_no_plugin_is_granted_is_written_only_on_request() {
    let scenario = cluster![pool("general"), frozen_fact("it", json!(SECRET))]
        .config("facts: [{name: it, http: {url: 'http://127.0.0.1:9'}}]");
    let has_it =
        |flags| scenario.ask(&format!("dump --config mortise.yaml {flags}")).ok().contains(SECRET);
    assert_eq!(["", "--all-facts"].map(has_it), [false, true]);
}

#[test]
fn a_dump_keeps_a_zonal_shift() {
    let shifted = shifted_away_from_zone_a();
    let plan = shifted.plan();
    assert_eq!(
        cluster![].plan_from(shifted.ask("dump").ok().as_bytes()).unwrap().of("n"),
        plan.of("n")
    );
}
