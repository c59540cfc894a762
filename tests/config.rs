//! A mistake in the config is an error with its place.

use crate::support::*;

fn scenario() -> Scenario {
    cluster![pool("general"), node("n").drifted()]
}

#[test]
fn an_error_has_no_password_of_a_registry() {
    let error = cluster![pool("general")]
        .config("plugins: [{name: a, use: 'oci://me:hunter2@127.0.0.1:9/a:b'}]")
        .error();
    assert!(error.contains("127.0.0.1:9") && !error.contains("hunter2"), "{error}");
}

#[test]
fn each_mistake_names_its_line_and_the_nearest_spelling() {
    let plugin = |rest: &str| format!("plugins:\n- name: p\n  use: builtin:max-age\n  {rest}");
    for (config, expected) in [
        (
            "plugin: []".into(),
            "mortise.yaml:2:1: unknown key \"plugin\"; did you mean \"plugins\"?",
        ),
        ("plugins: {}".into(), ":2:1: plugins: a map stands where a list is expected"),
        ("plugins: [{name: p}]".into(), "plugins[0]: the key \"use\" is missing"),
        ("plugins: [{name: p, use: 'builtin:maxage'}]".into(), "did you mean \"max-age\"?"),
        ("plugins: [{name: p, use: max-age}]".into(), "did you mean \"builtin:max-age\"?"),
        ("plugins: [{name: p, use: ./nowhere.wasm}]".into(), "nowhere.wasm"),
        (
            plugin("mode: shadows"),
            ":5:3: plugins[0].mode: unknown value \"shadows\"; did you mean \"shadow\"?",
        ),
        (
            plugin("onerror: block"),
            ":5:3: plugins[0]: unknown key \"onerror\"; did you mean \"onError\"?",
        ),
        (plugin("weight: 1.5"), "\"1.5\" is not a whole number"),
        (plugin("nodePools: general"), "\"general\" is neither `all` nor a list"),
        (plugin("allowFields: [spec.containers]"), "\"spec.containers\" is not a field"),
        (plugin("limits: {memory: 64m}"), "limits.memory: \"64m\" is not an amount"),
        (plugin("sha256: abc"), "\"abc\" is not a sha256 digest"),
        (
            plugin(&format!("sha256: {}", "ab".repeat(32))),
            ":5:3: plugins[0].sha256: plugin \"p\": the sha256 of builtin:max-age is",
        ),
        (
            plugin("\n- {name: p, use: 'builtin:prefer'}"),
            "plugins[1].name: an earlier plugin is named \"p\" too",
        ),
        (
            plugin("settings:\n    age: soon"),
            ":6:5: plugins[0].settings.age: plugin \"p\": \"soon\" is not a duration",
        ),
        (
            plugin("settings:\n    agee: 1h"),
            ":6:5: plugins[0].settings.agee: plugin \"p\": unknown setting \"agee\"; did you mean \"age\"?",
        ),
        (plugin(""), "the setting \"age\" is missing"),
        (
            plugin("settings: {age: 1h}\nbudgets: [{reasons: [MaxAeg]}]"),
            ":6:22: budgets[0].reasons[0]: unknown reason \"MaxAeg\"; did you mean \"MaxAge\"?",
        ),
        ("budgets: [{reasons: [Expired]}]".into(), "\"Expired\" is forceful"),
        ("budgets: [{nodes: 120%}]".into(), "budgets[0].nodes: \"120%\""),
        ("budgets: [{schedule: '@daily'}]".into(), "needs a duration"),
        ("budgets: [{schedule: 0 0 * * 7, duration: 1d}]".into(), "\"7\" as its weekday"),
        ("budgets: [{timeZone: Europe/Berln}]".into(), "did you mean \"Europe/Berlin\"?"),
        ("safety: {minNodeAge: -1h}".into(), "safety.minNodeAge: \"-1h\" is negative"),
        (plugin("sha256:"), "plugins[0].sha256: it has no value"),
        (plugin("mode: ~"), "plugins[0].mode: it has no value"),
        (plugin("settings: {aeg: 1h}"), "did you mean \"age\"?"),
        ("budgets:\n- schedule: */5 * * * *".into(), "needs quotes"),
        ("budgets:\n- schedule: @daily".into(), "needs quotes"),
        ("nodeRepair: maybe".into(), "\"maybe\" is neither true nor false"),
        ("version: 1".into(), "mortise.yaml:2:1: "),
        ("---\nbudgets: []".into(), "a second YAML document"),
    ] {
        assert_has(&scenario().config(&config).error(), &[expected]);
    }
}

#[test]
fn a_config_needs_a_version_that_is_known() {
    let error = |text| mortise::Config::parse("c.yaml", text, ".").unwrap_err().to_string();
    assert_eq!(error("# nothing\n"), "c.yaml: is empty");
    assert_has(&error("budgets: []"), &["version: 1"]);
    assert_has(&error("version: 2"), &["c.yaml:1:1: version: 2 is not a version"]);
}

#[test]
fn a_pool_that_is_not_in_the_cluster_gets_a_warning() {
    let plan = scenario().config("budgets: [{nodes: 0, nodePools: [genral]}]").plan();
    assert_eq!(plan.of("n"), "disrupt Drifted");
    assert_has(&plan.warnings(), &["\"genral\"", "did you mean \"general\"?"]);
}

#[test]
fn a_config_is_read_however_it_was_saved_and_finds_plugins_beside_itself() {
    let folder = scenario().folder();
    folder.write(
        "policies/hold.wasm",
        Guest::vetoing("(call $deny (local.get $answer) «no»)").build(),
    );
    let yaml = "\u{feff}---\r\nversion: '1'\r\nbudgets:\r\nplugins:\r\n- &a {name: a, use: ./hold.wasm}\r\n- {<<: *a, name: b}\r\n---\r\n";
    let json = "{\n\t\"version\": 1,\n\t\"plugins\": [{\"name\": \"a\", \"use\": \"hold.wasm\"}, {\"name\": \"b\", \"use\": \"hold.wasm\"}]\n}";
    for bytes in
        [yaml.into(), yaml.encode_utf16().flat_map(u16::to_le_bytes).collect(), Vec::from(json)]
    {
        folder.write("policies/config", bytes);
        let plan = folder
            .run(&format!("plan -f cluster.json --config policies/config --at {NOW} -o json"))
            .json();
        assert_eq!(plan["nodes"][0]["blockers"][1]["by"], "b");
    }
}
