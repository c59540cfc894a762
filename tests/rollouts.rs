//! What `canary` makes of the controller's memory, and of a rollout's course. Its own scenarios have the rest.

use crate::support::*;

const STEPS: &str = "{steps: [{nodes: 1, soak: 30m}, {nodes: 50%, soak: 1h}]}";

fn new_node(name: &str, minutes: i64) -> Node {
    node(name).aged(minutes).with_claim(|claim| claim.condition("Initialized", "True", minutes))
}

fn old_nodes(count: usize) -> Scenario {
    Scenario::default()
        .with_all((0..count).map(|index| node(&format!("old{index}")).drifted_for(120)))
        .bundled("canary", STEPS)
}

/// As the controller stores it for `pool("general")`. A change of the digest would restart every rollout.
fn remembering(began_minutes_ago: i64, troubles: Value) -> Object {
    history(
        json!({"rollouts": {"general": {"beganAt": ago(began_minutes_ago), "template": "6962a282152684ee", "troubles": troubles}}}),
    )
}

fn trouble(pod: Option<&str>) -> Value {
    let workload = pod.map(|_| "shop/ReplicaSet/web");
    json!([{"node": "bad", "claim": "claim-bad", "hasJoined": true, "pod": pod, "workload": workload, "since": ago(50), "until": ago(40)}])
}

fn halted_under(pool: Object) -> Answer {
    let scenario = old_nodes(5).with(new_node("good", 35)).with(remembering(120, trouble(None)));
    scenario.with(pool).plan()
}

#[test]
fn a_halt_outlasts_its_node() {
    let halted = halted_under(pool("general"));
    assert_eq!(halted.of("old0"), "blocked Drifted: plugin-veto canary");
    assert_has(
        halted.why("old0"),
        &[
            "halted in step 2 of 2",
            "node bad was not ready for 10m",
            "mortise resume --pool general",
        ],
    );
}

#[test]
fn a_halt_ends_when_someone_resumes_after_it() {
    assert_eq!(
        halted_under(pool("general").annotate("mortise/resumed", &ago(45))).picked().len(),
        0
    );
    assert_eq!(
        halted_under(pool("general").annotate("mortise/resumed", &ago(5))).picked().len(),
        2
    );
}

#[test]
fn a_change_of_the_template_ends_a_halt_and_starts_again() {
    let changes = [
        pool("general").set("spec.template.metadata.labels.image", "2"),
        pool("general").requiring("arch", &["arm64"]),
    ];
    for changed in changes {
        let plan = halted_under(changed);
        assert_eq!(plan.picked().len(), 1);
        assert_has(plan.why("old4"), &["step 1 of 2"]);
    }
}

#[test]
fn a_new_node_that_drifts_starts_it_again_but_not_one_whose_mark_was_undone() {
    let scenario = old_nodes(5).with(pool("general").hashed("2")).with(new_node("good", 60));
    let second = new_node("second", 50)
        .with_claim(|claim| claim.condition_with_reason("Drifted", "True", "NodePoolDrifted", 2));
    let plan =
        |second: Node| scenario.clone().with(second).with(remembering(120, trouble(None))).plan();
    assert_has(
        plan(second.clone().hashed("1")).why("old4"),
        &["step 1 of 2: it waits for 1 new node"],
    );
    assert_has(plan(second.hashed("2")).why("old4"), &["halted"]);
}

#[test]
fn a_halt_ends_when_its_node_or_pod_recovers_there_and_not_elsewhere() {
    let is_halted = |pod, node: Node| {
        let plan = old_nodes(5)
            .with(pool("general"))
            .with(node)
            .with(remembering(120, trouble(pod)))
            .plan();
        plan.why("old4").contains("halted")
    };
    let successor = || pod("web").set("status.startTime", ago(5));
    assert!(!is_halted(None, new_node("bad", 55)));
    assert!(!is_halted(Some("shop/web-bad"), new_node("bad", 55)));
    assert!(!is_halted(Some("shop/web-first"), new_node("bad", 55).pods([successor()])));
    assert!(is_halted(Some("shop/web-first"), new_node("other", 55).pods([successor()])));
    assert!(is_halted(Some("shop/web-first"), new_node("bad", 55).pods([pod("db")])));
    let evicted =
        pod("web").set("status.phase", "Failed").condition("Ready", "False", 50).deleted(0);
    assert!(is_halted(Some("shop/web-bad"), new_node("bad", 55).pods([evicted])));
    let ended = |phase| {
        let pod = pod("web").set("status.phase", phase).condition("Ready", "False", 50);
        is_halted(Some("shop/web-bad"), new_node("bad", 55).pods([pod]))
    };
    assert_eq!([ended("Failed"), ended("Succeeded")], [true, false]);
}

#[test]
fn a_change_that_does_not_drift_the_bad_node_ends_no_halt() {
    let bad = new_node("bad", 55).pods([pod("web").condition("Ready", "False", 50)]);
    let is_halted = |bad: Node| {
        let wider = pool("general").requiring("arch", &["amd64", "arm64"]);
        let memory = remembering(120, trouble(Some("shop/web-bad")));
        old_nodes(5).with(wider).with(bad).with(memory).plan().why("old4").contains("halted")
    };
    assert_eq!([is_halted(bad.clone()), is_halted(bad.drifted_for(1))], [true, false]);
}

#[test]
fn a_remembered_beginning_keeps_nodes_new_once_the_first_that_drifted_are_gone() {
    let scenario = old_nodes(5).with(pool("general")).with(new_node("good", 150));
    assert_eq!(scenario.plan().picked().len(), 1);
    assert_eq!(scenario.with(remembering(180, json!([]))).plan().picked().len(), 2);
}

fn second_step_with(node: Node) -> Answer {
    old_nodes(5).with(pool("general")).with(new_node("good", 60)).with(node).plan()
}

#[test]
fn a_claim_that_never_joins_halts_it() {
    assert_has(
        second_step_with(node("stuck").aged(10).launching()).why("old4"),
        &["halted", "claim-stuck has not been initialized"],
    );
}

#[test]
fn a_pod_that_is_being_drained_does_not_halt_it() {
    let draining = new_node("going", 60)
        .leaving_for("Underutilized", 20)
        .pods([pod("web").condition("Ready", "False", 19)]);
    assert_has(second_step_with(draining).why("old4"), &["canary: step 2 of 2"]);
}

#[test]
fn a_claim_that_outlives_its_node_begins_no_halt_and_leaves_one_as_it_is() {
    let scenario = old_nodes(5).with(pool("general")).with(new_node("good", 60));
    let remains = || new_node("bad", 60).without_its_node();
    // The deletion of the Node may be seen before that of the NodeClaim.
    for remains in [remains().with_claim(|claim| claim.deleted(1)), remains()] {
        let scenario = scenario.clone().with(remains);
        assert_has(scenario.plan().why("old4"), &["canary: step 2 of 2"]);
        let halted = scenario.with(remembering(120, trouble(None))).plan();
        assert_has(halted.why("old4"), &["halted", "node bad was not ready for 10m"]);
    }
}

#[test]
fn it_holds_no_plugins_reason() {
    let plugins = format!(
        "plugins: [{{name: age, use: 'builtin:max-age', settings: {{age: 1d}}}}, {{name: canary, use: 'builtin:canary', settings: {STEPS}}}]"
    );
    let plan = old_nodes(2).with(pool("general")).with(node("aged")).config(&plugins).plan();
    assert_eq!(plan.of("aged"), "disrupt MaxAge");
}

#[test]
fn in_a_simulation_each_step_soaks_and_a_node_with_no_replacement_skips_no_soak() {
    let idle = node("idle").empty().drifted_for(130);
    let scenario = old_nodes(6).with(pool("general").consolidate_after("Never")).with(idle);
    let result =
        scenario.ask("simulate --config mortise.yaml --for 3h --disruption-time 5m -o json").json();
    let starts = result["disruptions"]
        .as_array()
        .unwrap()
        .iter()
        .map(|each| each["start"].as_str().unwrap());
    assert_eq!(Vec::from_iter(starts), [0, -5, -40, -40, -105, -105, -105].map(ago));
}
