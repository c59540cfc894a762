//! What the planner makes of plugins' answers and failures.

use std::sync::{Arc, Mutex};

use mortise::{Evaluation, Failure, Plugin, Policy, Reason, Registration, Ruling};

use crate::support::*;

const PROPOSE: &str = "(call $propose (local.get $answer) «Test» «because»)";
const DENY: &str = "(call $deny (local.get $answer) «no»)";

fn enabled(options: &str) -> String {
    format!("plugins: [{{name: guest, use: guest.wasm, {options}}}]")
}

fn two_drifted() -> Scenario {
    cluster![
        pool("general"),
        node("a").drifted(),
        node("b").drifted(),
        node("idle").empty(),
        node("old").expired()
    ]
}

#[test]
fn a_plugins_reason_is_bound_like_drift_and_takes_the_oldest_first() {
    let scenario = cluster![
        pool("general").budgets(json!([{"nodes": "1", "reasons": ["Drifted"]}])),
        pdb("db", 0),
        node("a").aged(100),
        node("b").aged(200),
        node("c").aged(300).grace_period().pods([pod("db")]),
    ];
    let plan = scenario.guest(&Guest::proposing(PROPOSE)).config(&enabled("")).plan();
    assert_eq!(
        ["a", "b", "c"].map(|name| plan.of(name)),
        ["wait Test: budget general", "disrupt Test", "blocked Test: pdb shop/db"]
    );
    assert_eq!(plan.node("b")["cause"], "guest: because");
    assert_eq!(plan.budget("general", "Test"), "1 of 1, open");
}

#[test]
fn a_veto_holds_only_the_reasons_and_pools_that_it_is_for() {
    let scenario = two_drifted()
        .with(pool("other"))
        .with(node("elsewhere").in_pool("other").drifted())
        .with(node("exempt").drifted().annotate("mortise/ignore", "true"))
        .with(node("marked").marked("Rotate"));
    let plan =
        scenario.guest(&Guest::vetoing(DENY)).config(&enabled("nodePools: [general]")).plan();
    assert_eq!(plan.picked(), ["elsewhere", "exempt", "idle", "old"]);
    // No plugin of the config stands behind that mark, so the controller would undo it.
    assert_eq!([plan.of("a"), plan.of("marked")], ["blocked Drifted: plugin-veto guest", "keep"]);
}

#[test]
fn a_mark_lapses_when_its_plugin_no_longer_proposes_it() {
    let plan = cluster![pool("general"), node("n").marked("Test")]
        .guest(&Guest::proposing(""))
        .config(&enabled(""))
        .plan();
    assert_eq!(plan.of("n"), "keep");
    assert_eq!(plan.node("n")["notes"][0]["kind"], "mark-lapsed");
}

#[test]
fn scores_are_weighted_and_one_out_of_range_counts_as_nothing() {
    let score = "(call $rate (local.get $answer) (i32.add (global.get $calls) (i32.const 99)))";
    let guest = Guest {
        configure: "(call $register_score (local.get $registration))",
        score,
        ..Guest::default()
    };
    let scenario = cluster![pool("general").limit("1"), node("a").drifted(), node("b").drifted()]
        .guest(&guest);
    let plan = scenario.config(&enabled("weight: -3")).plan();
    assert_eq!([&plan.node("a")["score"], &plan.node("b")["score"]], [-300, 0]);
    assert_eq!(plan.picked(), ["b"]);
    assert_has(plan.error_of("guest"), &["score hook failed on b", "101"]);
}

#[test]
fn a_node_whose_pods_are_too_large_for_any_other_is_not_scored() {
    let guest = Guest {
        configure: "(call $register_score (local.get $registration))",
        score: "(call $rate (local.get $answer) (global.get $calls))",
        ..Guest::default()
    };
    let scenario = cluster![
        pool("general").consolidating(),
        node("a").pods([pod("large").cpu("3500m")]),
        node("b").pods([pod("small")]),
        node("spare").unmanaged().pods([pod("base")])
    ];
    let plan = scenario.guest(&guest).config(&enabled("")).plan();
    assert_eq!([plan.of("a"), plan.of("b")], ["keep", "disrupt Underutilized"]);
    assert_eq!(plan.node("b")["score"], 1);
}

#[test]
fn an_error_from_a_veto_affects_one_node() {
    let veto = Guest::vetoing(
        "(if (i32.eq (global.get $calls) (i32.const 1)) (then (call $fail «bad label»)))",
    );
    let plan = two_drifted().guest(&veto).config(&enabled("")).plan();
    assert_eq!(
        [plan.of("a"), plan.of("b")],
        ["blocked Drifted: plugin-error guest", "disrupt Drifted"]
    );
    assert_eq!(plan.error_of("guest"), "its veto hook failed on a: bad label");
    assert_eq!(
        two_drifted().guest(&veto).config(&enabled("onError: ignore")).plan().of("a"),
        "disrupt Drifted"
    );
}

#[test]
fn an_error_from_the_reasons_hook_affects_one_node() {
    let reasons = "(call $propose (local.get $answer) «Test» «») (if (i32.eq (global.get $calls) (i32.const 1)) (then (call $fail «oops»)))";
    let plan = cluster![pool("general"), node("a"), node("b")]
        .guest(&Guest::proposing(reasons))
        .config(&enabled(""))
        .plan();
    assert_eq!(plan.picked(), ["b"]);
}

#[test]
fn a_trap_voids_the_vetoes_before_it_too() {
    let veto = Guest::vetoing(
        "(if (i32.eq (global.get $calls) (i32.const 2)) (then unreachable)) (call $deny (local.get $answer) «no»)",
    );
    let plan = two_drifted().guest(&veto).config(&enabled("")).plan();
    assert_eq!([plan.of("a"), plan.of("b")], ["blocked Drifted: plugin-error guest"; 2]);
    assert_eq!(plan.picked(), ["idle", "old"]);
    assert_eq!(
        two_drifted().guest(&veto).config(&enabled("onError: ignore")).plan().picked(),
        ["a", "b", "idle", "old"]
    );
}

#[test]
fn a_trap_voids_the_proposals_before_it_too() {
    let reasons = Guest::proposing(
        "(call $propose (local.get $answer) «Test» «») (if (i32.eq (global.get $calls) (i32.const 2)) (then unreachable))",
    );
    let plan =
        cluster![pool("general"), node("a"), node("b")].guest(&reasons).config(&enabled("")).plan();
    assert_eq!([plan.of("a"), plan.of("b")], ["keep"; 2]);
}

#[test]
fn only_an_enforced_plugins_failure_changes_the_exit_status() {
    let run = |options| {
        let folder =
            two_drifted().guest(&Guest::vetoing("unreachable")).config(&enabled(options)).folder();
        folder.run(&format!("plan -f cluster.json --config mortise.yaml --at {NOW}"))
    };
    assert_eq!(
        ["", "onError: ignore", "mode: shadow"].map(|options| run(options).status),
        [1, 1, 0]
    );
    assert_has(&run("").stderr, &["plugin \"guest\"", "none of its answers count"]);
    assert_has(&run("").stdout, &["guest failed"]);
}

#[test]
fn shadow_mode_changes_nothing_and_shows_what_each_plugin_and_all_would() {
    let config = "plugins: [{name: hold, use: guest.wasm, mode: shadow}, {name: rotate, use: rotate.wasm, mode: shadow}]";
    let scenario = cluster![pool("general"), node("drifted").drifted(), node("plain")];
    let plan = scenario
        .guest(&Guest::vetoing(DENY))
        .file("rotate.wasm", Guest::proposing(PROPOSE).build())
        .config(config)
        .plan();
    assert_eq!(plan.json["nodes"], scenario.plan().json["nodes"]);
    let shadows = plan.plan.shadows.iter().map(|shadow| {
        let changes = shadow
            .changes
            .iter()
            .map(|change| &change.would_be)
            .map(|node| format!(" {} {}", node.name, node.verdict));
        format!("{}:{}", shadow.plugins.join("+"), changes.collect::<String>())
    });
    assert_eq!(
        shadows.collect::<Vec<_>>(),
        [
            "hold: drifted blocked",
            "rotate: plain disrupt",
            "hold+rotate: drifted blocked plain blocked"
        ]
    );
}

/// Notes what it is shown, and allows one pick in each zone.
#[derive(Clone, Default)]
struct OnePerZone(Arc<Mutex<Vec<String>>>);

impl Policy for OnePerZone {
    fn registration(&self) -> Registration {
        Registration::new().veto("Drifted")
    }

    fn veto(
        &mut self,
        evaluation: &Evaluation,
        node: &mortise::Node,
        _: &Reason,
        ruling: &mut Ruling,
    ) -> Result<(), Failure> {
        let history = evaluation.history().iter().map(|each| {
            format!(
                "{} {} {}",
                each.node_name(),
                each.pool_name().unwrap_or("-"),
                each.reason().map_or("-", Reason::name)
            )
        });
        *self.0.lock().unwrap() =
            history.chain([evaluation.history_known_since().to_string()]).collect();
        if evaluation.picks().iter().any(|pick| pick.label("zone") == node.label("zone")) {
            ruling.deny("one at a time", None);
        }
        Ok(())
    }
}

#[test]
fn a_veto_in_plain_rust_sees_the_picks_before_it() {
    let in_zone = |name, zone| node(name).drifted().label("zone", zone);
    let scenario = cluster![
        pool("general"),
        in_zone("a", "1"),
        in_zone("b", "1"),
        in_zone("c", "2"),
        in_zone("d", "2").expired()
    ];
    assert_eq!(
        scenario.plugin(Plugin::new("zones", OnePerZone::default())).plan().picked(),
        ["a", "d"]
    );
}

#[test]
fn the_history_has_each_disruption_once_from_leaving_nodes_and_events() {
    let terminating = |kind, name, minutes| {
        event("DisruptionTerminating", kind, name, minutes)
            .set("message", format!("Disrupting {kind}: Empty"))
    };
    let policy = OnePerZone::default();
    cluster![
        pool("general"),
        node("n").drifted(),
        node("going").leaving_for("Empty", 3),
        terminating("Node", "going", 2),
        terminating("NodeClaim", "claim-going", 2),
        terminating("Node", "gone", 20),
        terminating("NodeClaim", "general-x7k2p", 20),
        event("SpotInterrupted", "Node", "reclaimed", 10),
        event("Pulled", "Pod", "web", 50),
    ]
    .plugin(Plugin::new("zones", policy.clone()))
    .plan();
    assert_eq!(
        *policy.0.lock().unwrap(),
        [
            "general-x7k2p general Empty",
            "reclaimed - Interrupted",
            "going general Empty",
            "2027-03-10 11:10:00 UTC"
        ]
    );
}

#[test]
fn a_failure_lets_no_mark_lapse() {
    let scenario =
        cluster![pool("general"), node("n").marked("Test")].guest(&Guest::proposing("unreachable"));
    let plan = scenario.config(&enabled("")).plan();
    assert_eq!((plan.of("n"), &plan.node("n")["notes"]), ("keep".into(), &json!([])));
}

#[test]
fn a_failure_does_not_pass_for_a_harmless_trial() {
    let scenario =
        cluster![pool("general"), node("n").marked("Test")].guest(&Guest::proposing("unreachable"));
    assert_has(
        &scenario.config(&enabled("mode: shadow")).plan().plan.table().to_string(),
        &["but guest failed in that trial"],
    );
}

#[test]
fn a_plugin_that_registers_nothing_gets_a_warning() {
    let plan = two_drifted().guest(&Guest::default()).config(&enabled("")).plan();
    assert_has(&format!("{:?}", plan.plan.plugins[0].usage.log), &["Warning", "it does nothing"]);
}
