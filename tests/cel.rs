//! A CEL rule gives Kubernetes' answer, or is refused at load.

use crate::support::*;

fn vetoing(rules: &[&str]) -> Scenario {
    let vetoes = Value::from_iter(rules.iter().map(|rule| json!({"when": rule})));
    cluster![pool("general"), node("n").drifted()]
        .bundled("cel", &json!({"vetoes": vetoes}).to_string())
}

#[test]
fn these_are_true_as_in_kubernetes() {
    let rules = [
        r#"timestamp("2027-01-02T03:04:05+05:00").getHours() == 22"#,
        r#"(timestamp("2027-01-01T01:00:00+05:00") + duration("1h")).getFullYear() == 2026"#,
        r#"dyn(node.name) != 1 && (true ? node.?labels : node.?annotations).orValue({}).size() > 0"#,
        r#"now.getHours("Europe/Berlin") == 13"#,
        r#"["1000m", "1.0", "1.5Gi"].all(q, !quantity(q).isInteger()) && ["1", "1.5k", "2Gi"].all(q, quantity(q).isInteger())"#,
        r#"node.allocatable.cpu.isInteger() && !isSemver("1.2-rc", true) && isSemver("v1.2", true)"#,
        r#"string(1000000.0) == "1e+06" && string(0.000015) == "1.5e-05" && string(100000.0) == "100000""#,
        r#"string(timestamp("2027-03-10T12:00:00+02:00")) == "2027-03-10T12:00:00+02:00" && string(1) == "1""#,
        r#"!"\u000b".matches(r"\s") && "a b".matches(r"^[[:alpha:]\s]+$") && "] ".matches(r"^[]]\s$")"#,
        r#"duration("90m").getMinutes() == 90"#,
        r#"[1, 2, 1].indexOf(1) == 0 && [1, 2, 1].lastIndexOf(1) == 2 && ["a"].indexOf("b") == -1"#,
        r#"node.reasons.indexOf("Drifted") == 0"#,
        r#""a.b".matches(r"^\Qa.b\E$") && !"axb".matches(r"\Qa.b\E")"#,
        r#""a{".matches("a{") && "aa".matches("^a{2}$") && "a{,2}".matches("^a{,2}$")"#,
        r#"!"a".matches(r"\<a\>") && "<a>".matches(r"^\<a\>$")"#,
        r#"quantity("100u").isLessThan(quantity("200u")) && quantity("1n").sign() == 1"#,
        r#"quantity("0.0000015").add(quantity("500n")) == quantity("2u")"#,
        r#"quantity("64Ti").asInteger() == 70368744177664 && !isQuantity(" 1")"#,
        r#"node.allocatable.cpu == quantity("4000m") && node.allocatable.memory == quantity("16Gi")"#,
        r#"node.?labels.orValue({}).size() > 0 && node.conditions.all(type, type.size() > 0)"#,
        r#"double(node.pods.size()) * 1.5 > 1 && (now - node.age).getDayOfWeek() < 7"#,
    ];
    let negated = rules.map(|rule| format!("!({rule})"));
    let plan = vetoing(&negated.each_ref().map(String::as_str)).plan();
    assert_eq!(plan.of("n"), "disrupt Drifted", "{}", plan.why("n"));
}

#[test]
fn what_would_fail_on_every_node_is_refused_at_load() {
    for (rule, complaint) in [
        (r#"node.name.matches("(")"#, "is not a pattern"),
        (r#"node.name.matches(r"\pL")"#, "is not a pattern"),
        (r#"node.name.matches("(?i)é")"#, "only ASCII"),
        (r#"node.name.startsWith(1)"#, "startsWith cannot be applied to a string and an int"),
        (r#"node.name + 1 == "a""#, "+ cannot be applied to a string and an int"),
        (r#"node.age + 1 > duration("1h")"#, "a duration and an int"),
        (r#"node.pods.size() * 1.5 > 2"#, "an int and a double"),
        (r#"node.name.getHours() == 1"#, "getHours cannot be applied to a string"),
        (r#"node.name.split("-").size() == "2""#, "cannot be compared"),
        (r#"node.pods.exists(p, p.priority.contains("a"))"#, "contains cannot be applied"),
        (r#"node.name == string(int("one"))"#, "int"),
        (r#"now.getHours("Europe/Berln") == 1"#, "Europe/Berln"),
        (r#"node.labels[?"a"].startsWith("b")"#, "applied to an optional value"),
        (r#"node.name in node.pods"#, "only a pod can be"),
        (r#"node.labels[0] == "a""#, "only a string can be"),
        (r#"node.pods.join(",") == """#, "a list that holds a pod"),
        (r#"node.name.matches("[" + "a")"#, "is not a pattern"),
        (r#"[1][2] == 1"#, "out of bounds"),
    ] {
        assert_has(&vetoing(&[rule]).error(), &["mortise.yaml:", complaint]);
    }
}

#[test]
fn one_rules_error_fails_that_rule_alone() {
    let rules =
        "[{when: 'node.labels.missing == \"a\"'}, {when: 'node.name == \"held\"', message: sound}]";
    let config = format!(
        "plugins: [{{name: rules, use: 'builtin:cel', onError: ignore, settings: {{vetoes: {rules}}}}}]"
    );
    let plan = cluster![pool("general"), node("free").drifted(), node("held").drifted()]
        .config(&config)
        .plan();
    assert_eq!((plan.picked(), plan.why("held")), (vec!["free"], "rules: sound"));
    assert_has(plan.error_of("rules"), &["missing"]);
}

#[test]
fn a_rule_reads_a_nodes_taints() {
    let settings = "{vetoes: [{when: 'node.taints.exists(t, t.key == \"gpu\" && t.effect == \"PreferNoSchedule\")'}]}";
    let tainted = node("tainted").drifted().taint("gpu", "PreferNoSchedule");
    assert_eq!(
        cluster![pool("general"), node("plain").drifted(), tainted]
            .bundled("cel", settings)
            .plan()
            .picked(),
        ["plain"]
    );
}

/// The terms that loops are made of. Some fail for some pods, and some read more than a pod's class.
const TERMS: [&str; 17] = [
    r#"p.labels.app == "web""#,
    r#"p.labels.tier == "gold""#,
    r#"!("tier" in p.labels)"#,
    r#"p.annotations[?"note"].orValue("") == "x""#,
    r#"p.ready"#,
    r#"p.owner.kind == "Job""#,
    r#"p.workload.name.startsWith("d")"#,
    r#"p.requests.cpu.isGreaterThan(quantity("500m"))"#,
    r#"100 / p.priority > 1"#,
    r#"p.name.endsWith("1")"#,
    r#"p.labels.app == node.labels.wants"#,
    r#"FACT.exists(i, i.app == p.labels.app && i.on)"#,
    r#"FACT.exists(i, p.labels.tier == i.tier.name)"#,
    r#"size(FACT.filter(i, i.app == p.priority)) == 0"#,
    r#"p.labels.app in facts.failed"#,
    r#"p.name in facts.failed"#,
    r#"FACT.exists(i, i.app == "none" && i.name == facts.failed.name)"#,
];

fn random_pod(random: &mut fastrand::Rng) -> Object {
    let pod = pod(["web", "db"][random.usize(..2)]).cpu(["100m", "1"][random.usize(..2)]);
    match random.u8(..7) {
        0 => pod.label("tier", "gold"),
        1 => pod.label("tier", "iron").priority(7),
        2 => pod.annotate("note", "x").priority(200),
        3 => pod.owned_by("batch/v1", "Job"),
        4 => pod.condition("Ready", "False", 1),
        _ => pod,
    }
}

#[test]
fn a_loops_shortcuts_change_neither_its_result_nor_its_error() {
    let mut random = fastrand::Rng::with_seed(1);
    let nodes = Vec::from_iter((0..12).map(|number| {
        let pods = Vec::from_iter((0..random.usize(1..5)).map(|_| random_pod(&mut random)));
        node(&format!("n{number}")).label("wants", ["web", "db"][number % 2]).drifted().pods(pods)
    }));
    let items = json!([{"app": "db", "on": false}, {"app": "web", "on": true, "tier": {"name": "gold"}}, {"app": 7}]);
    let failed = frozen_fact("failed", json!({})).set("error", "it timed out");
    let scenario = cluster![pool("general"), frozen_fact("it", items), failed].with_all(nodes);
    let mut rule = || {
        let [a, b, c] = [(); 3].map(|()| TERMS[random.usize(..TERMS.len())]);
        let [x, y] = [(); 2].map(|()| ["&&", "||"][random.usize(..2)]);
        let condition = format!("{a} {x} {b} {y} {c}");
        match random.u8(..4) {
            0 => format!("PODS.all(p, {condition})"),
            1 => format!("PODS.exists_one(p, {condition})"),
            2 => format!("size(PODS.filter(p, {condition})) == 2"),
            _ => format!("PODS.exists(p, {condition})"),
        }
    };
    let rules = Vec::from_iter((0..60).map(|_| rule()));
    let blockers = |pods, fact| {
        let plugins = Value::from_iter(rules.iter().enumerate().map(|(number, rule)| {
            let veto = json!({"when": rule.replace("PODS", pods).replace("FACT", fact), "message": "true"});
            json!({"name": format!("p{number}"), "use": "builtin:cel", "allowFacts": ["it", "failed"], "settings": {"vetoes": [veto]}})
        }));
        let facts = ["it", "failed"]
            .map(|name| json!({"name": name, "http": {"url": "http://127.0.0.1:9"}}));
        let answer =
            scenario.config(&format!("facts: {}\nplugins: {plugins}", json!(facts))).plan();
        Vec::from_iter(answer.plan.nodes.into_iter().map(|node| node.blockers))
    };
    // The shortcuts are taken only for a loop over `node.pods`, or over a fact itself.
    let (short, long) =
        (blockers("node.pods", "facts.it"), blockers("dyn(node.pods)", "dyn(facts.it)"));
    assert_eq!(short, long);
    let count = |kind| short.iter().flatten().filter(|blocker| blocker.kind() == kind).count();
    assert!(count("plugin-veto") > 100 && count("plugin-error") > 50, "too little happened");
}

#[test]
fn each_pod_can_be_looked_for_among_many_items_within_the_default_limits() {
    let pods = |number| (0..30).map(move |each| pod(&format!("app-{number}-{each}")).cpu("1m"));
    let nodes = (0..20).map(|number| node(&format!("n{number}")).drifted().pods(pods(number)));
    let items = (0..3000).map(|number| json!({"name": format!("app-{number}-7-n3")})).collect();
    let rule = "node.pods.exists(p, facts.it.exists(i, i.name == p.name))";
    let plugin = json!({"name": "cel", "use": "builtin:cel", "allowFacts": ["it"], "settings": {"vetoes": [{"when": rule}]}});
    let facts = "facts: [{name: it, http: {url: 'http://127.0.0.1:9'}}]";
    let scenario = cluster![pool("general"), frozen_fact("it", items)].with_all(nodes);
    let plan = scenario.config(&format!("{facts}\nplugins: [{plugin}]")).plan();
    assert_eq!((plan.picked().len(), &*plan.of("n3")), (19, "blocked Drifted: plugin-veto cel"));
}
