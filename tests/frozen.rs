//! What users have stored and compiled with earlier releases still works.

use mortise::plan::LogLine;
use mortise::{Config, Planner};

use crate::support::*;

const SECOND: &str = "tests/frozen/0.1.1";

/// Each node's verdict, and what the plugin `probe` logged.
fn outcome(folder: &str, cluster: &str, failing: &[&str]) -> String {
    let config = Config::read(format!("{ROOT}/{folder}/mortise.yaml")).unwrap();
    let planner = Planner::new(&config).unwrap();
    let input = planner.input().path(format!("{ROOT}/{folder}/{cluster}")).unwrap();
    let plan = planner.plan(&input.finish().unwrap(), NOW.parse().unwrap()).unwrap();
    let failed = plan.plugins.iter().filter(|plugin| plugin.failure.is_some());
    assert_eq!(Vec::from_iter(failed.map(|plugin| &*plugin.name)), failing, "{:?}", plan.plugins);
    let probe = plan.plugins.iter().find(|plugin| &*plugin.name == "probe").unwrap();
    let probed = probe.usage.log.iter().filter_map(|line| match line {
        LogLine::Debug(text) => Some(format!("{text}\n")),
        _ => None,
    });
    let probed: String = probed.collect();
    let answer = Answer { json: serde_json::from_str(&plan.to_json()).unwrap(), plan };
    let nodes =
        answer.plan.nodes.iter().map(|node| {
            format!("{}, score {}: {}\n", node.name, node.score, answer.of(&node.name))
        });
    format!("{}\n{probed}", nodes.collect::<String>())
}

fn run_in(folder: &str, arguments: &str) -> Run {
    Run::of(Folder::new().command(arguments).current_dir(format!("{ROOT}/{folder}")))
}

#[test]
fn its_plugins_config_annotations_and_history_give_the_same_plan() {
    insta::assert_snapshot!(outcome("tests/frozen", "cluster.yaml", &[]));
}

#[test]
fn facts_pauses_requests_and_interface_0_1_1_give_the_same_plan_also_from_a_dump() {
    let [objects, dump] =
        ["cluster.yaml", "dump.json"].map(|file| outcome(SECOND, file, &["change-freeze"]));
    assert_eq!(objects, dump);
    insta::assert_snapshot!(dump);
}

fn ask_second(what: &str) -> Value {
    run_in(SECOND, &format!("{what} -f cluster.yaml --at {NOW} -o json")).json()
}

#[test]
fn a_history_with_details_is_read() {
    let history = ask_second("history");
    let gone =
        history["disruptions"].as_array().unwrap().iter().find(|each| each["node"] == "gone");
    assert_has(
        &gone.unwrap().to_string(),
        &["rules", "kernel 5.10", "2027-03-10T11:20:00Z", "\"new\""],
    );
    assert_has(&history.to_string(), &["The rollout has stopped.", "2027-03-10T09:01:00Z"]);
}

#[test]
fn a_holds_cause_is_read() {
    assert_has(
        &ask_second("explain held")["inForce"].to_string(),
        &["canary: the first step soaks", "2027-03-10T12:30:00Z"],
    );
}

#[test]
fn scenarios_still_pass() {
    assert_has(&run_in(SECOND, "plugin test . --plugin builtin:cel").ok(), &["2 passed, 0 failed"]);
}

#[test]
fn silenced_findings_stay_silent() {
    let lint = run_in(SECOND, "lint -f silenced.yaml -o json").json();
    assert_eq!(lint["findings"], json!([]));
    assert_has(&lint["silenced"].to_string(), &["always-blocked", "redundant-budget"]);
}

#[test]
fn the_veto_component_holds_a_node() {
    let wasm = std::fs::read(format!("{ROOT}/tests/frozen/veto.wasm")).unwrap();
    let scenario =
        cluster![pool("general").consolidating(), node("n"), node("spare").unmanaged().empty()];
    let plan =
        scenario.file("veto.wasm", wasm).config("plugins: [{name: v, use: ./veto.wasm}]").plan();
    assert_eq!(plan.of("n"), "blocked Underutilized: plugin-veto v");
}

#[test]
fn its_holds_marks_and_gates_can_be_undone() {
    let writes = run_in("tests/frozen", &format!("run -f cluster.yaml --at {NOW} -o json")).json();
    let writes = writes["writes"].as_array().unwrap().iter();
    let lines = writes.map(|write| format!("{} {}\n", write["object"], write["patch"]));
    insta::assert_snapshot!(lines.collect::<String>());
}

fn explain_in_second(node: &str) -> String {
    run_in(SECOND, &format!("explain {node} -f cluster.yaml --at {NOW}")).ok()
}

fn on_one_line(text: String) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}

#[test]
fn explain_tells_what_the_history_knows() {
    assert_has(
        &explain_in_second("gone"),
        &["Why: rules: kernel 5.10.", "gone at 2027-03-10T11:20:00Z", "replaced by new"],
    );
}

#[test]
fn explain_tells_what_a_hold_knows_and_how_to_lift_it() {
    assert_has(
        &on_one_line(explain_in_second("held")),
        &[
            "as noted at 2027-03-10T11:04:00Z",
            "once the controller lifts the hold",
            "node held mortise/hold-",
        ],
    );
}

#[test]
fn explain_tells_how_to_cancel_a_request() {
    assert_has(&on_one_line(explain_in_second("asked")), &["mortise replace asked --cancel"]);
}

#[test]
fn a_gate_keeps_its_pauses_and_makes_a_taint_a_request_also_in_a_dump() {
    let objects = std::fs::read(format!("{ROOT}/tests/frozen/gate/cluster.yaml")).unwrap();
    let dump = run_in("tests/frozen/gate", "dump -f cluster.yaml").ok();
    for input in [&objects[..], dump.as_bytes()] {
        let plan = cluster![].plan_from(input).unwrap();
        assert_eq!(
            [plan.of("first"), plan.of("second")],
            ["disrupt Drifted", "blocked Drifted: paused payments until 2027-03-10T15:00:00Z"]
        );
    }
}

fn with_packed_history() -> Scenario {
    let stored =
        std::fs::read_to_string(format!("{ROOT}/tests/frozen/packed/history.yaml")).unwrap();
    let shifted = node("shifted").drifted().label("topology.kubernetes.io/zone", "eu-west-1b");
    cluster![
        pool("general"),
        node("n").drifted(),
        shifted,
        Object(serde_saphyr::from_str(&stored).unwrap())
    ]
}

#[test]
fn a_packed_history_is_read_whole() {
    let scenario = with_packed_history();
    let told = scenario.ask("history -o json").json();
    assert_eq!(
        (&told["disruptions"][0]["node"], &told["onlyCounted"]),
        (&json!("packed"), &json!(3))
    );
    assert_eq!(scenario.plan().of("shifted"), "blocked Drifted: zonal-shift eu-west-1b");
}

#[test]
fn a_rate_counts_the_tallies_of_a_packed_history() {
    let scenario = with_packed_history();
    let picks =
        |max| scenario.bundled("pace", &format!("{{max: {max}, per: 1h}}")).plan().picked().len();
    assert_eq!([5, 6].map(picks), [0, 1]);
}

#[test]
fn a_catalog_and_a_plugin_that_reads_commands_give_the_same_verdict() {
    let scenario = cluster![prices::priced_pool("general"), prices::priced("n", 8, &["1500m"])];
    let config = format!("{ROOT}/tests/frozen/0.1.2/mortise.yaml");
    let plan = scenario.ask(&format!("plan -o json --config {config}")).json();
    assert_eq!(
        json!([plan["catalog"]["currency"], plan["nodes"][0]["saving"]]),
        json!(["EUR", 0.6])
    );
    assert_has(&plan["nodes"][0]["blockers"].to_string(), &["saves 75% of the price"]);
}

#[test]
fn a_preparation_goes_on_from_its_annotations() {
    let command = format!("plan -f cluster.yaml --config mortise.yaml --at {NOW} -o json");
    let plan = run_in("tests/frozen/preparing", &command).json();
    let steps = plan["nodes"][0]["steps"].as_array().unwrap().iter();
    assert_eq!(
        Value::from_iter(steps.map(|step| json!([step["step"], step["state"]]))),
        json!([["cordon", "done"], ["ask", "done"], ["start-successor", "running"]])
    );
}

#[test]
fn a_preparation_can_be_undone() {
    let command = format!("run -f cluster.yaml --at {NOW} -o json");
    let writes = run_in("tests/frozen/preparing", &command).json()["writes"].to_string();
    assert_has(
        &writes,
        &[
            r#""unschedulable":null"#,
            r#""pod-template-hash":"h""#,
            r#""karpenter.sh/do-not-disrupt":"false""#,
            r#""mortise/asked":null"#,
            r#""guard":null"#,
        ],
    );
}

#[test]
fn policies_an_exception_a_signature_and_a_scenario_of_a_whole_config_still_work() {
    let report = run_in("tests/frozen/policies", "test . -o json").json();
    assert_eq!((&report["passed"], &report["failed"]), (&json!(1), &json!(0)));
}

#[test]
fn a_plugin_that_keeps_no_notes_still_has_its_answer_change_in_time() {
    let wasm = std::fs::read(format!("{ROOT}/tests/frozen/kept/max-age.wasm")).unwrap();
    let scenario = cluster![pool("general").hashed("1"), node("n").aged(30).hashed("1")]
        .file("max-age.wasm", wasm)
        .config("plugins: [{name: age, use: ./max-age.wasm, settings: {age: 1h}}]");
    assert_eq!(scenario.plan().of("n"), "keep");
    assert_has(
        &scenario.ask("simulate --config mortise.yaml --for 1h -o json").ok(),
        &["MaxAge", "2027-03-10T12:30:00Z"],
    );
}

#[test]
fn a_plugin_that_looks_at_one_pod_of_each_class_still_finds_its_nodes() {
    let wasm = std::fs::read(format!("{ROOT}/tests/frozen/kept/cel.wasm")).unwrap();
    let rule = r#"{when: 'node.pods.exists(p, p.labels.app == "db" && !p.ready)'}"#;
    let unready = |app| pod(app).condition("Ready", "False", 5);
    let plan = cluster![
        pool("general").limit("2"),
        node("held").drifted().pods([pod("db"), unready("db")]),
        node("free").drifted().pods([pod("db"), unready("web")])
    ]
    .file("cel.wasm", wasm)
    .config(&format!("plugins: [{{name: rule, use: ./cel.wasm, settings: {{vetoes: [{rule}]}}}}]"))
    .plan();
    assert_eq!(
        [plan.of("held"), plan.of("free")],
        ["blocked Drifted: plugin-veto rule", "disrupt Drifted"]
    );
}
