//! The controller's writes for a given cluster, with an answer to each hazard of running beside Karpenter.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use clap::Parser;
use mortise::controller::{RunOptions, preview};
use mortise::{Evaluation, Failure, Plugin, Policy, Proposals, Reason, Registration, Ruling};

use crate::support::*;

const HASH: &str = "karpenter.sh/nodepool-hash";
const HASH_VERSION: &str = "karpenter.sh/nodepool-hash-version";
const HOLD: &str = "karpenter.sh/do-not-disrupt";

const MAX_AGE: &str = "{name: old, use: 'builtin:max-age', settings: {age: 1d}}";
const ONE_AT_A_TIME: &str = "budgets: [{nodes: '1', reasons: [MaxAge]}]";

#[derive(Parser)]
struct Flags {
    #[command(flatten)]
    options: RunOptions,
}

/// A cluster under a controller, with no Karpenter and no server.
struct Rehearsal {
    scenario: Scenario,
    planner: mortise::Planner,
    options: RunOptions,
    minutes: i64,
    warnings: String,
}

impl Rehearsal {
    fn new(scenario: Scenario, flags: &str) -> Self {
        let options =
            Flags::parse_from(["run"].into_iter().chain(flags.split_whitespace())).options;
        Self {
            planner: scenario.planner().unwrap(),
            scenario,
            options,
            minutes: 0,
            warnings: String::new(),
        }
    }

    fn next_writes(&mut self) -> Vec<Value> {
        let cluster = self
            .planner
            .input()
            .stream("dump", self.scenario.json().as_bytes())
            .unwrap()
            .finish()
            .unwrap();
        let (_, writes, warnings) =
            preview(&self.planner, &cluster, ago(-self.minutes).parse().unwrap(), &self.options)
                .unwrap();
        self.warnings = warnings.join("\n");
        writes.iter().map(|write| json!(write)).collect()
    }

    /// Makes one write after another until there is none, and lists them, as in `hold a, permit b`.
    /// It leaves out those that only set what is gated, or tidy the Gate.
    #[track_caller]
    fn settle(&mut self) -> String {
        let mut made = Vec::new();
        for _ in 0..100 {
            let Some(write) = self.next_writes().into_iter().next() else { return made.join(", ") };
            let (kind, name) = write["object"].as_str().unwrap().split_once('/').unwrap();
            let (action, before) = (write["action"].as_str().unwrap(), self.permitted());
            self.apply(name, &write["patch"]);
            if kind != "Gate" {
                made.push(format!("{action} {name}"));
            }
            let after = self.permitted();
            made.extend(before.difference(&after).map(|node| format!("revoke {node}")));
            made.extend(after.difference(&before).map(|node| format!("permit {node}")));
        }
        panic!("it never comes to rest: {made:?}");
    }

    fn apply(&mut self, name: &str, patch: &Value) {
        if patch["kind"] == "Gate" {
            return self.scenario.objects.push(patch.clone());
        }
        let object = self.object(name);
        if patch.is_array() {
            object["metadata"]["resourceVersion"] = Value::Null;
            let patch: json_patch::Patch = serde_json::from_value(patch.clone()).unwrap();
            json_patch::patch(object, &patch).unwrap();
        } else {
            json_patch::merge(object, patch);
        }
    }

    fn gate(&self) -> Value {
        let gate = self.scenario.objects.iter().find(|object| object["kind"] == "Gate");
        gate.map_or(Value::Null, |gate| gate["spec"].clone())
    }

    /// The Nodes whose permits the API server would accept.
    fn permitted(&mut self) -> BTreeSet<String> {
        let permits = self.gate()["permits"].as_object().cloned().unwrap_or_default();
        let counts = permits.iter().filter(|(claim, permit)| {
            permit["until"].as_str() > Some(&ago(-self.minutes))
                && self.annotation(claim, "mortise/turn") == permit["turn"]
        });
        counts.map(|(_, permit)| permit["node"].as_str().unwrap().into()).collect()
    }

    /// As Karpenter does before the write that the gate may refuse.
    fn ask_for(&mut self, node: &str) -> &mut Self {
        let taints = json!([{"key": "karpenter.sh/disrupted", "effect": "NoSchedule"}]);
        self.change(node, |node| node.set("spec.taints", taints))
    }

    #[track_caller]
    fn after(&mut self, minutes: i64) -> String {
        self.minutes += minutes;
        self.settle()
    }

    fn object(&mut self, name: &str) -> &mut Value {
        self.scenario.objects.iter_mut().find(|object| object["metadata"]["name"] == name).unwrap()
    }

    fn change(&mut self, name: &str, change: impl FnOnce(Object) -> Object) -> &mut Self {
        let object = self.object(name);
        *object = change(Object(object.take())).0;
        self
    }

    fn annotation(&mut self, name: &str, key: &str) -> Value {
        self.object(name)["metadata"]["annotations"][key].clone()
    }
}

fn veto_on_alerts(keys: &str) -> String {
    let facts = "facts: [{name: alerts, http: {url: 'http://127.0.0.1:9'}}]";
    let plugin = format!(
        "{{name: rules, use: 'builtin:cel', allowFacts: [alerts], settings: {{vetoes: [{{when: facts.alerts}}]}}, {keys}}}"
    );
    format!("{facts}\nplugins: [{plugin}]")
}

fn ask_without_the_fact(keys: &str, flags: &str) -> (String, String) {
    let scenario = cluster![general().consolidating(), plain("a")].config(&veto_on_alerts(keys));
    let mut rehearsal = Rehearsal::new(scenario, flags);
    rehearsal.settle();
    (rehearsal.ask_for("a").settle(), rehearsal.warnings)
}

#[test]
fn a_veto_that_lacks_its_fact_stops_consolidation_too() {
    assert_eq!(ask_without_the_fact("", ""), ("hold a".into(), String::new()));
    assert_eq!(ask_without_the_fact("", "--gate"), ask_without_the_fact("", ""));
    assert_eq!(ask_without_the_fact("onError: ignore", "").0, "offer claim-a, permit a");
}

#[test]
fn a_veto_whose_fact_is_misshapen_stops_consolidation_too() {
    let misshapen =
        cluster![general().consolidating(), plain("a"), frozen_fact("alerts", json!([]))];
    let mut rehearsal = Rehearsal::new(misshapen.config(&veto_on_alerts("")), "");
    rehearsal.settle();
    assert_eq!(rehearsal.ask_for("a").settle(), "hold a");
}

#[test]
fn a_veto_on_a_fact_warns_where_it_has_no_gate() {
    assert_has(&ask_without_the_fact("", "--no-gate").1, &["no gate"]);
    assert_has(
        &ask_without_the_fact("nodePools: [general, ci]", "--gate=general").1,
        &["no gate in ci"],
    );
}

fn general() -> Object {
    pool("general").hashed("1")
}

fn plain(name: &str) -> Node {
    node(name).hashed("1")
}

fn ours(node: Node) -> Node {
    node.annotate(HOLD, "true").annotate("mortise/hold", "earlier")
}

fn aging(scenario: Scenario) -> Rehearsal {
    Rehearsal::new(scenario.config(&format!("plugins: [{MAX_AGE}]\n{ONE_AT_A_TIME}")), "")
}

/// Open from 11:00 to 13:00, and so for an hour from [`NOW`].
fn in_hours(scenario: Scenario, flags: &str) -> Rehearsal {
    Rehearsal::new(
        scenario.bundled("calendar", "{allow: [{schedule: 0 11 * * *, duration: 2h}]}"),
        flags,
    )
}

#[test]
fn with_no_say_nothing_is_written() {
    let nodes = || {
        cluster![
            general().limit("1").consolidating(),
            plain("a").drifted(),
            plain("b").drifted(),
            plain("c").empty()
        ]
    };
    let mut idle = Rehearsal::new(nodes(), "");
    assert_eq!((idle.settle(), idle.gate()), (String::new(), Value::Null));
    let shadowed =
        "plugins: [{name: c, use: 'builtin:calendar', settings: {paused: true}, mode: shadow}]";
    assert_eq!(Rehearsal::new(nodes().config(shadowed), "").settle(), "");
}

#[test]
fn with_no_say_what_is_ours_is_taken_back() {
    let mut rehearsal = aging(cluster![general(), plain("a"), ours(plain("b")).aged(5)]);
    rehearsal.planner = cluster![].config(&format!("plugins: [{MAX_AGE}]")).planner().unwrap();
    assert_eq!(rehearsal.settle(), "mark claim-a, lift b");
    rehearsal.planner = mortise::Planner::default();
    assert_eq!(rehearsal.settle(), "unmark claim-a");
    assert_eq!(
        rehearsal.object("claim-a")["metadata"]["annotations"],
        json!({HASH: "1", HASH_VERSION: "v3", "mortise/attempt": "MaxAge withdrawn-until 2027-03-10T12:01:00Z"})
    );
}

#[test]
fn a_permit_ends_before_its_window_does_and_only_a_node_that_karpenter_wants_is_held() {
    let mut rehearsal = in_hours(cluster![general(), plain("a"), plain("b")], "");
    assert_eq!(rehearsal.after(57), "");
    assert_eq!(rehearsal.gate()["bound"]["allPools"], json!(["Drifted", "Underutilized"]));
    rehearsal.change("claim-a", |claim| claim.condition("Drifted", "True", 0));
    assert_eq!(rehearsal.settle(), "offer claim-a, permit a");
    assert_eq!(rehearsal.gate()["permits"]["claim-a"]["until"], ago(-59));
    assert_eq!(rehearsal.after(1), "revoke a, withdraw claim-a, hold a");
    assert_eq!(rehearsal.annotation("a", "mortise/hold"), "calendar since 2027-03-10T12:58:00Z");
    assert_eq!(rehearsal.after(22 * 60 + 1), "");
    assert_eq!(rehearsal.after(1), "offer claim-a, permit a, lift a");
}

#[test]
fn a_permit_lapses_unless_karpenter_asks_for_the_node() {
    let mut rehearsal = in_hours(cluster![general(), plain("a").drifted()], "");
    assert_eq!(rehearsal.settle(), "offer claim-a, permit a");
    assert_eq!((rehearsal.after(3), rehearsal.permitted().len()), (String::new(), 0));
    assert_eq!(rehearsal.ask_for("a").settle(), "permit a");
}

#[test]
fn a_plugin_that_is_named_like_another_cause_is_still_a_veto() {
    for name in ["budget", "queue"] {
        let config = format!(
            "plugins: [{{name: {name}, use: 'builtin:calendar', settings: {{paused: true}}}}]"
        );
        let scenario = cluster![general(), plain("a").drifted()].config(&config);
        let mut rehearsal = Rehearsal::new(scenario, "");
        assert_eq!(rehearsal.settle(), "hold a");
        assert_eq!(rehearsal.annotation("a", "mortise/hold"), format!("plugin/{name} since {NOW}"));
    }
}

#[test]
fn the_plan_names_the_plugin_that_a_node_is_held_for_although_it_sees_no_reason() {
    let scenario = cluster![general().consolidating(), plain("a")];
    let mut rehearsal = Rehearsal::new(scenario.bundled("calendar", "{paused: true}"), "");
    rehearsal.settle();
    assert_eq!(rehearsal.ask_for("a").settle(), "hold a");
    rehearsal.change("a", |node| node.set("spec.taints", json!([])));
    assert_eq!(rehearsal.settle(), "");
    assert_has(&rehearsal.scenario.plan().of("a"), &["blocked", "plugin-veto calendar"]);
}

#[test]
fn a_hold_is_lifted_when_the_node_may_go_for_another_reason() {
    let mut rehearsal = in_hours(cluster![general(), plain("a").drifted()], "");
    assert_eq!(rehearsal.after(120), "hold a");
    rehearsal.change("web-a", Object::daemon);
    assert_eq!(rehearsal.after(5), "lift a");
}

#[test]
fn scores_order_drift_by_holding_the_rest_before_anything_is_released() {
    let scenario = cluster![
        general().limit("1"),
        plain("a").drifted_for(90),
        ours(plain("b").drifted()).label("first", "yes"),
        plain("c")
    ];
    let mut rehearsal = Rehearsal::new(
        scenario.bundled("prefer", "{rules: [{matchLabels: {first: 'yes'}, score: 5}]}"),
        "",
    );
    assert_eq!(rehearsal.settle(), "hold a, offer claim-b, lift b");
    // Karpenter may be taking it by now, so a better score does not take its turn away.
    rehearsal
        .change("b", |node| node.label("first", "no"))
        .change("a", |node| node.label("first", "yes"));
    assert_eq!(rehearsal.after(5), "");
}

#[test]
fn only_the_picks_get_permits_and_no_pool_is_written() {
    let in_zone = |name: &str| plain(name).label("topology.kubernetes.io/zone", &name[..1]);
    let scenario = cluster![general().limit("5"), in_zone("a1"), in_zone("a2"), in_zone("b1")];
    let mut rehearsal = Rehearsal::new(scenario.bundled("zone-rollout", "{}"), "");
    assert_eq!(rehearsal.settle(), "");
    for claim in ["claim-a1", "claim-a2", "claim-b1"] {
        rehearsal.change(claim, |claim| claim.condition("Drifted", "True", 0));
    }
    assert_eq!(rehearsal.settle(), "hold b1, offer claim-a1, permit a1, offer claim-a2, permit a2");
    rehearsal.scenario = rehearsal.scenario.clone().with(in_zone("b2").drifted_for(0));
    assert_eq!(rehearsal.settle(), "hold b2");
    assert_eq!(*rehearsal.object("general"), general().limit("5").0);

    rehearsal.planner = mortise::Planner::default();
    assert_eq!(
        rehearsal.after(1),
        "revoke a1, revoke a2, withdraw claim-a1, withdraw claim-a2, lift b1, lift b2"
    );
}

#[test]
fn the_gate_covers_each_pool_and_reason_that_a_veto_or_a_budget_binds_and_no_other() {
    let bound = |config: &str| {
        let mut rehearsal = Rehearsal::new(cluster![general(), plain("a")].config(config), "");
        rehearsal.settle();
        rehearsal.gate()["bound"].take()
    };
    assert_eq!(
        bound(
            "plugins: [{name: p, use: 'builtin:prefer', settings: {rules: [{matchLabels: {a: b}, score: 1}]}}]"
        ),
        Value::Null
    );
    assert_eq!(
        bound("budgets: [{nodes: '1', reasons: [Empty], nodePools: [ci]}]"),
        json!({"allPools": [], "pools": {"ci": ["Empty"]}})
    );
    assert_eq!(
        bound(&format!("plugins: [{MAX_AGE}]\n{ONE_AT_A_TIME}")),
        json!({"allPools": ["Marked"], "pools": {}})
    );
}

#[test]
fn a_drifted_node_is_not_let_go_because_its_pods_would_fit_elsewhere() {
    let nodes = ["a", "b", "c"].map(|name| plain(name).drifted().pods([pod("web")]));
    let scenario = cluster![general().consolidating()]
        .with_all(nodes)
        .config("budgets: [{nodes: '1', reasons: [Drifted]}]");
    assert_eq!(scenario.plan().of("b"), "disrupt Underutilized");
    assert_eq!(Rehearsal::new(scenario, "").settle(), "hold b, hold c, offer claim-a, permit a");
}

#[test]
fn before_karpenter_1_6_the_taint_is_gated_so_every_node_that_may_go_gets_a_permit_ahead() {
    let under = |version| {
        let scenario = cluster![
            general().consolidating(),
            karpenter_pod(version, ""),
            plain("a").aged(5),
            plain("b").drifted()
        ];
        let mut rehearsal = aging(scenario);
        rehearsal.settle();
        (rehearsal.gate()["byTaint"] == true, Vec::from_iter(rehearsal.permitted()).join(" "))
    };
    assert_eq!([under("1.5.5"), under("1.6.0")], [(true, "a b".into()), (false, String::new())]);
}

#[test]
fn the_gate_opens_for_an_ignored_node_that_is_picked() {
    let scenario = cluster![
        general(),
        plain("a").drifted().annotate("mortise/ignore", "true"),
        plain("b").drifted()
    ];
    let mut rehearsal =
        Rehearsal::new(scenario.config("budgets: [{nodes: '1', reasons: [Drifted]}]"), "");
    assert_eq!(rehearsal.settle(), "hold b, offer claim-a, permit a");
}

#[test]
fn a_hold_that_the_template_is_about_to_bring_is_left_to_it() {
    let starting = plain("a").uninitialized().with_claim(|claim| claim.do_not_disrupt("true"));
    assert_eq!(in_hours(cluster![general(), starting], "").after(120), "");
}

#[test]
fn a_failed_veto_closes_consolidation_too() {
    let guest = Guest {
        configure: "(call $register_veto (local.get $registration) «Underutilized»)",
        ..Guest::vetoing("unreachable")
    };
    let config = "plugins: [{name: g, use: ./guest.wasm}]\nbudgets: [{nodes: '1', reasons: [Underutilized]}]";
    let scenario =
        cluster![general().consolidating(), plain("a"), plain("b")].guest(&guest).config(config);
    let mut rehearsal = Rehearsal::new(scenario, "");
    assert_eq!(rehearsal.settle(), "");
    assert_eq!(rehearsal.ask_for("a").settle(), "hold a");
}

#[test]
fn a_mark_does_not_flap_with_its_blocker() {
    let mut rehearsal = aging(cluster![general(), plain("a")]);
    assert_eq!(rehearsal.settle(), "mark claim-a, permit a");
    assert_eq!(
        rehearsal.change("web-a", |pod| pod.do_not_disrupt("true")).settle(),
        "revoke a, unmark claim-a"
    );
    assert_eq!(rehearsal.change("web-a", |pod| pod.do_not_disrupt("false")).settle(), "");
    assert_eq!(rehearsal.after(1), "mark claim-a, permit a");
}

#[test]
fn a_node_is_never_held_because_the_plan_has_no_move_for_it() {
    let scenario = cluster![
        general().consolidating().limit("1"),
        plain("a"),
        plain("b"),
        plain("young").aged(10)
    ];
    let mut rehearsal = Rehearsal::new(scenario.bundled("churn-guard", "{minAge: 1h}"), "");
    assert_eq!(rehearsal.settle(), "");
    assert_eq!(rehearsal.ask_for("young").settle(), "hold young");
    assert_eq!(rehearsal.ask_for("a").settle(), "offer claim-a, permit a");
}

#[test]
fn a_limit_on_consolidation_opens_nodes_in_turn() {
    let nodes = cluster![general().consolidating()].with_all(["a", "b", "c", "d", "e"].map(plain));
    let budget = nodes.config("budgets: [{nodes: '2', reasons: [Underutilized]}]");
    for scenario in [budget, nodes.bundled("pace", "{max: 2, per: 1h, reasons: [Underutilized]}")] {
        let mut rehearsal = Rehearsal::new(scenario, "");
        assert_eq!(rehearsal.settle(), "");
        assert_eq!(
            rehearsal.ask_for("a").ask_for("b").ask_for("c").ask_for("d").settle(),
            "hold c, hold d, offer claim-a, permit a, offer claim-b, permit b"
        );
        for node in ["a", "b", "c", "d"] {
            rehearsal.change(node, |node| node.set("spec.taints", json!([])));
        }
        assert_eq!(rehearsal.after(9), "");
        assert_eq!(rehearsal.after(1), "withdraw claim-a, withdraw claim-b, lift c, lift d");
    }
}

#[test]
fn a_mark_is_undone_when_a_blocker_appears_unless_karpenter_has_begun() {
    let blocked = |change: fn(Object) -> Object| {
        let mut rehearsal = aging(cluster![general(), plain("a").grace_period()]);
        assert_eq!(rehearsal.settle(), "mark claim-a, permit a");
        rehearsal
            .change("claim-a", change)
            .change("web-a", |pod| pod.do_not_disrupt("true"))
            .settle()
    };
    assert_eq!(
        blocked(|claim| claim.condition_with_reason("Drifted", "True", "NodePoolDrifted", 0)),
        "revoke a, unmark claim-a"
    );
    assert_eq!(blocked(|claim| claim.condition("DisruptionReason", "True", 0)), "revoke a");
}

#[test]
fn a_marked_node_that_karpenter_never_takes_lets_the_next_go() {
    let mut rehearsal = aging(cluster![general(), plain("a"), plain("b")]);
    assert_eq!(rehearsal.settle(), "mark claim-a, permit a");
    assert_eq!(rehearsal.after(9), "");
    assert_eq!(rehearsal.after(1), "pass-over claim-a, mark claim-b, permit b");
    assert_eq!(rehearsal.annotation("claim-a", HASH), "1");
    let plan = rehearsal.scenario.at(&ago(-10)).plan();
    assert_eq!(
        plan.of("a"),
        "blocked MaxAge: passed-over a until 2027-03-10T12:40:00Z, budget general"
    );
    assert_eq!(rehearsal.after(10), "pass-over claim-b");
    assert_eq!(rehearsal.after(20), "mark claim-a, permit a");
}

#[test]
fn a_drifted_node_that_karpenter_never_takes_lets_the_next_go() {
    let drifted = cluster![general(), plain("a").drifted(), plain("b").drifted()]
        .config("budgets: [{nodes: '1'}]");
    let mut rehearsal = Rehearsal::new(drifted, "");
    assert_eq!(rehearsal.settle(), "hold b, offer claim-a, permit a");
    assert_eq!(rehearsal.after(10), "pass-over claim-a, hold a, offer claim-b, permit b, lift b");
}

#[test]
fn a_claim_is_not_marked_where_that_could_be_mistaken_for_real_drift() {
    for (node, cause) in [
        (node("a"), "has no hash"),
        (node("a").hashed("0"), "drifted already"),
        (plain("a").with_claim(|claim| claim.annotate(HASH_VERSION, "v2")), "another version"),
    ] {
        let mut rehearsal = aging(cluster![general(), node, plain("b")]);
        let plan = rehearsal.scenario.plan();
        assert_eq!(
            [plan.of("a"), plan.of("b")],
            ["blocked MaxAge: unmarkable a", "disrupt MaxAge"]
        );
        assert_eq!(rehearsal.settle(), "mark claim-b, permit b");
        assert_has(&rehearsal.warnings, &["cannot be marked", cause]);
    }
}

#[test]
fn input_with_no_hash_at_all_is_planned_but_never_marked() {
    let mut rehearsal = aging(cluster![pool("general"), node("a")]);
    assert_eq!(rehearsal.scenario.plan().of("a"), "disrupt MaxAge");
    assert_eq!(rehearsal.settle(), "");
    assert_has(&rehearsal.warnings, &["cannot be marked", "has no hash"]);
}

#[test]
fn undoing_a_mark_hides_no_real_drift_and_leaves_no_false_one() {
    let hash_after = |pool: fn(Object) -> Object, claim: fn(Object) -> Object| {
        let mut rehearsal = aging(cluster![general().limit("1"), plain("a")]);
        assert_eq!(rehearsal.settle(), "mark claim-a, permit a");
        rehearsal.change("general", |each| pool(each).limit("0")).change("claim-a", claim).settle();
        rehearsal.annotation("claim-a", HASH)
    };
    let upgraded = |object: Object| object.annotate(HASH_VERSION, "v4");
    assert_eq!(hash_after(|pool| pool.hashed("2"), |claim| claim), "1");
    assert_eq!(hash_after(|pool| pool, |claim| claim.annotate(HASH, "karpenters")), "karpenters");
    assert_eq!(hash_after(|pool| pool.hashed("2").annotate(HASH_VERSION, "v4"), upgraded), "2");
    assert_eq!(
        hash_after(
            |pool| pool
                .hashed("2")
                .annotate(HASH_VERSION, "v4")
                .set("spec.template.spec.expireAfter", "1h"),
            upgraded
        ),
        "1"
    );
    assert_eq!(hash_after(|pool| pool, upgraded), "mortise-1");
}

#[test]
fn the_drift_of_a_mark_that_was_undone_is_not_taken_for_real_drift() {
    let mut rehearsal = aging(cluster![general(), plain("a"), plain("b")]);
    rehearsal.settle();
    rehearsal
        .change("claim-a", |claim| {
            claim.condition_with_reason("Drifted", "True", "NodePoolDrifted", 0)
        })
        .change("web-a", |pod| pod.do_not_disrupt("true"))
        .settle();
    // The gate goes by this note.
    assert_eq!(
        [HASH, "mortise/reason"].map(|key| rehearsal.annotation("claim-a", key)),
        ["1", "MaxAge"]
    );
    assert!(!rehearsal.permitted().contains("a"));
    rehearsal.change("claim-a", |claim| claim.set("status.conditions", json!([]))).settle();
    assert_eq!(rehearsal.annotation("claim-a", "mortise/reason"), Value::Null);
}

fn paused_with_min_hold() -> Rehearsal {
    let scenario = cluster![
        general().consolidating(),
        plain("a"),
        plain("b").drifted(),
        plain("spare").unmanaged().empty()
    ];
    Rehearsal::new(scenario.bundled("calendar", "{paused: true}"), "--min-hold 5m")
}

#[test]
fn the_nodes_at_risk_are_held_first() {
    let mut rehearsal = paused_with_min_hold();
    assert_eq!(rehearsal.settle(), "hold b, hold a");
}

#[test]
fn a_hold_stays_for_its_least_time() {
    let mut rehearsal = paused_with_min_hold();
    rehearsal.settle();
    rehearsal.planner = mortise::Planner::default();
    assert_eq!(rehearsal.after(4), "");
    assert_eq!(rehearsal.after(1), "lift a, lift b");
}

#[test]
fn a_failed_veto_lets_no_drift_past() {
    let scenario =
        cluster![general(), plain("drifted").drifted(), ours(plain("held")), plain("open")]
            .guest(&Guest::vetoing("unreachable"));
    let with = |options: &str| {
        Rehearsal::new(
            scenario.config(&format!("plugins: [{{name: g, use: ./guest.wasm, {options}}}]")),
            "",
        )
        .settle()
    };
    assert_eq!(with(""), "hold drifted, lift held");
    assert_eq!(with("onError: ignore"), "offer claim-drifted, permit drifted, lift held");
}

fn history(record: Value) -> Object {
    let data = json!({"history.json": record.to_string()});
    Object(
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "mortise-history"}, "data": data}),
    )
}

#[test]
fn a_gap_in_the_history_counts_as_spent() {
    let gap = history(
        json!({"version": 1, "knownSince": ago(9000), "gapUntil": ago(30), "disruptions": []}),
    );
    let scenario = cluster![general(), plain("a").drifted(), plain("b"), gap];
    assert_eq!(
        scenario.bundled("pace", "{max: 5, per: 1h}").plan().of("a"),
        "blocked Drifted: plugin-veto pace until 2027-03-10T12:30:00Z"
    );
    assert_eq!(
        scenario.bundled("max-age", "{age: 1d}").plan().of("b"),
        "blocked MaxAge: safety-limit general until 2027-03-11T11:30:00Z"
    );
}

fn with_one_gone_node() -> Scenario {
    let entry = |node: &str| json!({"node": node, "claim": format!("claim-{node}"), "pool": "general", "reason": "MaxAge", "startedAt": ago(20), "pending": true});
    let record = history(
        json!({"version": 1, "knownSince": ago(9000), "disruptions": [entry("gone"), entry("a")]}),
    );
    let told = event("DisruptionTerminating", "Node", "gone", 18)
        .set("message", "Disrupting Node: Drifted");
    cluster![general(), record, told, plain("b"), plain("c")]
}

#[test]
fn the_history_counts_each_gone_node_once() {
    let paced = with_one_gone_node().with(plain("a")).config(&format!(
        "plugins: [{MAX_AGE}, {{name: p, use: 'builtin:pace', settings: {{max: 3, per: 1h}}}}]"
    ));
    assert_eq!(paced.plan().picked(), ["a", "b"]);
}

#[test]
fn the_history_counts_a_leaving_node_by_its_own_reason() {
    // Karpenter took it just as its mark was undone.
    let mut rehearsal = aging(with_one_gone_node().with(plain("a").leaving("Drifted")));
    assert_eq!(rehearsal.settle(), "");
}

#[test]
fn a_replacement_beside_its_node_does_not_raise_the_daily_limit() {
    let scenario = cluster![
        general(),
        plain("a").marked("MaxAge").leaving_for("Drifted", 5),
        plain("new").aged(4)
    ];
    let config = "plugins: [{name: all, use: 'builtin:max-age', settings: {age: 0s}}]\nsafety: {minNodeAge: 0s}";
    assert_eq!(
        scenario.config(config).plan().of("new"),
        "blocked MaxAge: safety-limit general until 2027-03-11T11:55:00Z"
    );
}

#[test]
fn a_veto_that_follows_from_a_pick_hides_no_lasting_cause_and_warns_of_no_expiry() {
    let in_zone = |name, zone| plain(name).drifted().label("topology.kubernetes.io/zone", zone);
    let scenario = cluster![
        general().limit("3"),
        in_zone("a", "one"),
        in_zone("b", "two").pods([pod("db")]),
        in_zone("c", "two").with_claim(|claim| claim.set("spec.expireAfter", "60h")),
        pdb("db", 0)
    ];
    let mut rehearsal = Rehearsal::new(scenario.bundled("zone-rollout", "{}"), "");
    rehearsal.settle();
    assert_has(rehearsal.annotation("b", "mortise/hold").as_str().unwrap(), &["queue since"]);
    assert_has(
        rehearsal.annotation("c", "mortise/hold").as_str().unwrap(),
        &["zone-rollout since"],
    );
    assert!(!rehearsal.warnings.contains("expires"), "{}", rehearsal.warnings);
}

/// Its veto allows everything. It may crash when it is asked for a node's reasons the second time
/// in a round, which is after the plan.
#[derive(Clone)]
struct CrashesAfterThePlan(bool, Arc<AtomicUsize>);

impl Policy for CrashesAfterThePlan {
    fn registration(&self) -> Registration {
        Registration::new().propose("Old").veto("Drifted")
    }

    fn reasons(
        &mut self,
        evaluation: &Evaluation,
        _: &mortise::Node,
        _: &mut Proposals,
    ) -> Result<(), Failure> {
        let Self(crashes, calls) = self;
        let is_ahead = evaluation.now() > NOW.parse::<mortise::Time>().unwrap();
        if *crashes && !is_ahead && calls.fetch_add(1, Ordering::Relaxed) % 2 == 1 {
            return Err(Failure::Crash("boom".into()));
        }
        Ok(())
    }
}

#[test]
fn no_permit_rests_on_what_a_plugin_has_said_before_it_crashed() {
    for crashes in [false, true] {
        let plugin = Plugin::new("frail", CrashesAfterThePlan(crashes, Arc::default()));
        let scenario = cluster![general(), plain("a").drifted()].plugin(plugin);
        let mut rehearsal = Rehearsal::new(scenario, "");
        rehearsal.settle();
        assert_eq!(rehearsal.permitted().is_empty(), crashes);
    }
}

/// It proposes `Old` for every node, and closes that for an hour and drift for three.
#[derive(Clone)]
struct TwoWindows;

impl Policy for TwoWindows {
    fn registration(&self) -> Registration {
        Registration::new().propose("Old").veto("Old").veto("Drifted")
    }

    fn reasons(
        &mut self,
        _: &Evaluation,
        _: &mortise::Node,
        proposals: &mut Proposals,
    ) -> Result<(), Failure> {
        proposals.propose("Old", "it is old");
        Ok(())
    }

    fn veto(
        &mut self,
        _: &Evaluation,
        _: &mortise::Node,
        reason: &Reason,
        ruling: &mut Ruling,
    ) -> Result<(), Failure> {
        let minutes = if *reason == Reason::Drifted { 180 } else { 60 };
        ruling.deny("closed", ago(-minutes).parse().ok());
        Ok(())
    }
}

#[test]
fn the_controller_wakes_when_the_veto_on_a_nodes_second_reason_ends() {
    let scenario =
        cluster![general(), plain("a").drifted()].plugin(Plugin::new("windows", TwoWindows));
    let planner = scenario.planner().unwrap();
    let input = planner.input().stream("dump", scenario.json().as_bytes()).unwrap();
    let (cluster, now) = (input.finish().unwrap(), NOW.parse().unwrap());
    let (plan, steering) = planner.loaded.steer(&cluster, now, &Default::default()).unwrap();
    assert_eq!(plan.nodes[0].reason, Some(Reason::Drifted));
    assert_eq!(steering.changes_at, ago(-60).parse().ok());
}

#[test]
fn a_node_that_expires_before_its_next_opening_is_warned_of() {
    let expiring =
        |name, after| plain(name).with_claim(|claim| claim.set("spec.expireAfter", after));
    let mut rehearsal =
        in_hours(cluster![general(), expiring("a", "60h"), expiring("b", "72h")], "");
    rehearsal.after(120);
    assert!(
        rehearsal.warnings.starts_with("a expires before")
            && !rehearsal.warnings.contains("b expires"),
        "{}",
        rehearsal.warnings
    );
}

#[test]
fn another_persons_annotation_is_never_lifted_and_comes_back_as_it_was() {
    let scenario = cluster![
        general(),
        plain("false").drifted().annotate(HOLD, "false"),
        plain("taken-over").drifted(),
        plain("theirs").drifted().annotate(HOLD, "true"),
        plain("exempt").drifted()
    ];
    let mut rehearsal = in_hours(scenario, "");
    assert_eq!(rehearsal.after(120), "hold exempt, hold false, hold taken-over");
    rehearsal.object("taken-over")["metadata"]["annotations"] = json!({HOLD: "true"});
    assert_eq!(
        rehearsal.change("exempt", |node| node.annotate("mortise/ignore", "true")).settle(),
        "offer claim-exempt, permit exempt, lift exempt"
    );
    assert_has(&rehearsal.after(22 * 60), &["permit false, lift false"]);
    assert_eq!(["taken-over", "theirs"].map(|node| rehearsal.annotation(node, HOLD)), ["true"; 2]);
    assert_eq!(rehearsal.object("false")["metadata"]["annotations"], json!({HOLD: "false"}));
}

#[test]
fn once_at_rest_karpenter_can_take_as_drift_only_what_the_plan_picks() {
    let plugins = format!(
        "[{MAX_AGE}, {{name: p, use: 'builtin:pace', settings: {{max: 3, per: 1h}}}}, {{name: z, use: 'builtin:zone-rollout'}}]"
    );
    let config = format!("plugins: {plugins}\nbudgets: [{{nodes: '2'}}]");
    let mut rehearsal = Rehearsal::new(cluster![].config(&config), "");
    for seed in 0..60 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let nodes = (0..rng.usize(1..9)).map(|index| {
            let node = plain(&format!("n{index}"))
                .label("topology.kubernetes.io/zone", ["a", "b"][rng.usize(..2)]);
            let changes: [fn(Node) -> Node; 7] = [
                Node::drifted,
                Node::empty,
                ours,
                |node| node.aged(5),
                |node| node.pods([pod("db")]),
                |node| node.annotate(HOLD, "true"),
                Node::grace_period,
            ];
            changes.into_iter().filter(|_| rng.u8(..3) == 0).fold(node, |node, change| change(node))
        });
        rehearsal.scenario =
            cluster![general().consolidating(), pdb("db", 0)].with_all(nodes.collect::<Vec<_>>());
        rehearsal.options = Flags::parse_from(
            ["run", "--min-hold=0s", "--no-gate"].into_iter().take(2 + seed as usize % 2),
        )
        .options;
        rehearsal.settle();

        let cluster = rehearsal
            .planner
            .input()
            .stream("dump", rehearsal.scenario.json().as_bytes())
            .unwrap()
            .finish()
            .unwrap();
        let plan = rehearsal.planner.plan(&cluster, NOW.parse().unwrap()).unwrap();
        let permitted = rehearsal.permitted();
        for (node, planned) in cluster.nodes().iter().zip(&plan.nodes) {
            let drifts = node.claim_condition("Drifted").is_some()
                || node.claim_annotation(HASH) != Some("1");
            let is_open = drifts && node.annotation(HOLD).is_none();
            let is_picked = planned.verdict == mortise::Verdict::Disrupt;
            let is_picked_to_drift = is_picked
                && planned.reason.as_ref().unwrap().is_bound_by(&[mortise::Reason::Drifted]);
            assert!(
                if is_open {
                    is_picked && planned.reason != Some(mortise::Reason::Underutilized)
                } else {
                    !is_picked_to_drift
                },
                "seed {seed}: {planned:?}"
            );
            assert!(!is_open || permitted.contains(node.name()), "seed {seed}: {planned:?}");
        }
    }
}

#[test]
fn run_shows_its_first_writes_for_a_dump() {
    let folder = Folder::new();
    insta::assert_snapshot!(folder.run("run --example").ok());
}

#[test]
fn run_never_enforces_on_a_dump() {
    let folder = Folder::new();
    assert_has(&folder.run("run --example --enforce").refused(), &["needs a live cluster"]);
}

#[test]
fn run_and_release_need_a_cluster() {
    let folder = Folder::new();
    assert_has(&folder.run("run").refused(), &["no cluster is configured"]);
    assert_has(&folder.run("release").refused(), &["no cluster is configured"]);
}

#[test]
fn run_names_a_config_that_is_missing() {
    let folder = Folder::new();
    assert_has(&folder.run("run --config missing.yaml").refused(), &["missing.yaml"]);
}

#[test]
fn a_pause_by_annotation_reaches_the_gate_and_its_end_takes_its_holds_back_at_once() {
    let pause = json!({"by": "alice", "why": "night", "until": ago(-1)}).to_string();
    let ignored = plain("b").drifted().annotate("mortise/ignore", "true");
    let scenario = cluster![
        general().annotate("mortise/paused", &pause),
        plain("a").drifted(),
        ignored,
        plain("c")
    ];
    let mut rehearsal = Rehearsal::new(scenario, "--min-hold=1h");
    assert_eq!(rehearsal.settle(), "hold a, hold b");
    assert_eq!(rehearsal.gate()["pauses"]["nodepool/general"]["until"], ago(-1));
    assert_eq!(rehearsal.annotation("b", "mortise/hold-until"), ago(-1));
    assert_eq!(rehearsal.after(1), "lift a, lift b, tidy general");
    assert_eq!(rehearsal.gate()["pauses"], json!({}));
    assert!(
        !rehearsal
            .scenario
            .json()
            .replace("mortise/ignore", "")
            .replace("policy.mortise/", "")
            .contains("mortise/")
    );
}

#[test]
fn a_pause_undoes_marks() {
    let mut rehearsal = aging(cluster![general(), plain("a")]);
    assert_eq!(rehearsal.settle(), "mark claim-a, permit a");
    rehearsal.change("general", |pool| pool.annotate("mortise/paused", "night"));
    assert_eq!(rehearsal.settle(), "revoke a, unmark claim-a");
}

#[test]
fn a_pause_leaves_a_veto_its_name() {
    let paused = cluster![general().annotate("mortise/paused", "night"), plain("a").drifted()];
    let mut vetoed = Rehearsal::new(paused.bundled("calendar", "{paused: true}"), "");
    vetoed.settle();
    assert_has(vetoed.annotation("a", "mortise/hold").as_str().unwrap(), &["calendar since"]);
}

#[test]
fn a_request_is_marked_with_no_config_once_the_drifted_nodes_are_held() {
    let requested = plain("b").with_claim(|claim| claim.annotate("mortise/requested", "disk"));
    let mut rehearsal =
        Rehearsal::new(cluster![general().limit("1"), plain("a").drifted(), requested], "");
    assert_eq!(rehearsal.settle(), "hold a, mark claim-b");
    rehearsal.change("claim-b", |claim| claim.annotate("mortise/requested", "false"));
    assert_eq!(rehearsal.after(2), "unmark claim-b, lift a");
}

#[test]
fn no_plugin_config_budget_hold_or_gate_binds_a_graceful_repair() {
    let config = format!(
        "{GRACEFUL_REPAIR}\nbudgets: [{{nodes: '0'}}]\nplugins: [{{name: stop, use: 'builtin:calendar', settings: {{paused: true}}}}]"
    );
    let scenario = among_healthy(pool("general").limit("1")).with(sick("n", 40)).config(&config);
    assert_eq!(scenario.plan().of("n"), "disrupt Unhealthy");
    let writes = scenario.ask("run --config mortise.yaml").ok();
    assert!(
        writes.contains("Gate/mortise")
            && !writes.contains("Unhealthy")
            && !writes.contains("Node/n"),
        "{writes}"
    );
}

#[test]
fn a_node_that_cannot_be_replaced_is_held_and_the_next_gets_its_turn() {
    let scenario = unreplaceable_ahead_of_next();
    let writes =
        scenario.config("budgets: [{nodes: '1'}]").ask("run --config mortise.yaml -o json").json();
    let actions: Vec<_> = writes["writes"]
        .as_array()
        .unwrap()
        .iter()
        .map(|write| format!("{} {}", write["action"], write["object"]))
        .collect();
    assert_eq!(
        actions,
        [r#""gate" "Gate/mortise""#, r#""hold" "Node/n""#, r#""offer" "NodeClaim/claim-next""#]
    );
}
