//! A mistake in the config is an error with its line.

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
        ("---\nbudgets: []".into(), "a config starts with `version: 1`"),
    ] {
        assert_has(&scenario().config(&config).error(), &[expected]);
    }
}

#[test]
fn an_empty_config_is_refused() {
    let error = mortise::Config::parse("c.yaml", "# nothing\n", ".").unwrap_err();
    assert_eq!(error.to_string(), "c.yaml: is empty");
}

#[test]
fn a_config_needs_a_version_that_is_known() {
    let error = |text| mortise::Config::parse("c.yaml", text, ".").unwrap_err().to_string();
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

/// Returns the error for a config as the command line prints it.
fn printed_error(config: &str) -> String {
    scenario().config(config).ask("plan --config mortise.yaml").refused()
}

#[test]
fn the_command_line_shows_the_offending_line() {
    let error = printed_error("budgets:\n- nodes: 1\n  scope: clutser");
    assert_has(&error, &["4 |   scope: clutser\n", "|   ^^^^^^^^^^^^^^"]);
}

#[test]
fn an_error_displays_as_one_line() {
    let error = scenario().config("budgets:\n- scope: clutser").error();
    assert_eq!(error.lines().count(), 1, "{error}");
}

#[test]
fn the_shown_line_has_no_secret() {
    for config in [
        "facts:\n- name: a\n  http:\n    url: https://me:hunter2@example.com",
        "facts:\n- name: a\n  http:\n    url: http://x\n    token: hunter2",
        "facts:\n- name: a\n  http:\n    url: http://x\n    tokenEnv: hunter2-is.a/token",
        "facts:\n- name: a\n  http:\n    url: http://x\n    headerFiles: {'Key: hunter2': f}",
        "facts:\n- {name: a, http: {url: 'http://x?hunter2'}, every: soon}",
        "facts:\n- {every: soon, name: a, http: {url: 'http://x?hunter2'}}",
        "facts:\n- name: a\n  http: {'https://example.com/?key=hunter2'}",
        "facts:\n- name: a\n  every: https://example.com/?key=hunter2",
        "facts:\n- name: a\n  http: {url: 'http://x', headerFiles: {'Key: hunter2'}}",
        "facts:\n- hunter2",
        "plugins:\n- name: a\n  use: oci://me:hunter2@127.0.0.1:9/a:b",
        "plugins:\n- settings: {key: hunter2}\n  name: a",
        "plugins:\n- settings: {key: hunter2}\n  mode: shadows # hunter2\n  name: hunter2",
        "plugins:\n- name: a\n  use: builtin:max-age\n  settings: {key: hunter2, age: 1h}",
        "plugins:\n- settings: {key: hunter2}}",
    ] {
        let error = printed_error(config);
        assert!(error.contains("mortise.yaml:") && !error.contains("hunter2"), "{error}");
    }
}

#[test]
fn the_shown_line_is_printable() {
    let error = mortise::Config::parse("c.yaml", "version: 1\na\u{202e}b: 1", ".").unwrap_err();
    let shown = format!("{error:#}");
    assert!(shown.lines().skip(1).all(|line| !line.contains('\u{202e}')), "{shown}");
}

#[test]
fn a_key_with_no_value_is_refused_unless_it_can_only_mean_an_empty_list_or_section() {
    let plugin = |key: &str| format!("plugins: [{{name: p, use: 'builtin:pod-window', {key}: }}]");
    let objects = |key: &str| {
        format!("facts: [{{name: f, kubernetes: {{apiVersion: v1, kind: Pod, {key}: }}}}]")
    };
    let load = |text: &str| mortise::Config::parse("c.yaml", &format!("version: 1\n{text}"), ".");
    let mut taken = vec![objects("fields")];
    taken.extend(["plugins:", "facts:", "budgets:", "safety:"].map(String::from));
    taken.extend(["settings", "allowFields", "allowFacts", "limits"].map(plugin));
    for text in taken {
        assert!(load(&text).is_ok(), "{text}");
    }
    let mut refused = Vec::from(["namespace", "selector"].map(objects));
    refused.extend(["nodePools", "onError", "weight", "maxHold"].map(plugin));
    refused.extend(
        [
            "karpenter:",
            "catalog:",
            "karpenter: {featureGates: }",
            "budgets: [{reasons: }]",
            "safety: {maxPerDay: }",
            "facts: [{name: f, http: }]",
            "facts: [{name: f, http: {url: 'http://x', headerFiles: }}]",
        ]
        .map(String::from),
    );
    for text in refused {
        assert_has(&load(&text).unwrap_err().to_string(), &["it has no value"]);
    }
}

#[test]
fn a_list_is_not_taken_for_the_values_of_a_section() {
    let error = scenario().config("safety: [1h, 10%]").error();
    assert_has(&error, &["safety: a list stands where keys and values are expected"]);
}
