//! `mortise explain`.

use crate::support::*;

fn explain(scenario: &Scenario, name: &str) -> Value {
    scenario
        .folder()
        .run(&format!("explain {name} -f cluster.json --config mortise.yaml --at {NOW} -o json"))
        .json()
}

fn reason<'a>(explanation: &'a Value, name: &str) -> &'a Value {
    explanation["reasons"].as_array().unwrap().iter().find(|each| each["name"] == name).unwrap()
}

#[test]
fn it_has_the_plans_verdict_for_every_node_and_an_account_that_leads_to_it() {
    let example = format!("{ROOT}/host/assets/example");
    let planner =
        mortise::Planner::new(&mortise::Config::read(format!("{example}/mortise.yaml")).unwrap())
            .unwrap();
    let cluster =
        planner.input().path(format!("{example}/cluster.yaml")).unwrap().finish().unwrap();
    let at = NOW.parse().unwrap();
    for node in planner.plan(&cluster, at).unwrap().nodes {
        let explanation =
            planner.explain(&cluster, at, node.claim.as_ref().unwrap_or(&node.name)).unwrap();
        assert_eq!(explanation.node, node);
        let mut is_picked = false;
        for step in &explanation.steps {
            match &step.finding {
                mortise::plan::Finding::NotReached => {
                    assert!(is_picked, "{}: {}", node.name, step.reason)
                }
                mortise::plan::Finding::Applies(turn)
                    if node.reason.as_ref() == Some(&step.reason) =>
                {
                    assert_eq!((&turn.blockers, turn.score), (&node.blockers, node.score));
                    is_picked = turn.blockers.is_empty();
                }
                _ => {}
            }
        }
        assert_eq!(is_picked, node.verdict == mortise::Verdict::Disrupt);
    }
}

#[test]
fn it_says_who_used_up_a_budget_that_karpenters_event_calls_blocking() {
    let budgets =
        json!([{"nodes": "1", "reasons": ["Empty"]}, {"nodes": "1", "reasons": ["Drifted"]}]);
    let blocked = |pool: &str, minutes| {
        event("DisruptionBlocked", "NodePool", pool, minutes).set(
            "message",
            "No allowed disruptions for disruption reason Empty due to blocking budget",
        )
    };
    let scenario = cluster![
        pool("general").budgets(budgets),
        node("idle").empty(),
        node("going").leaving("Drifted"),
        blocked("general", 1),
        blocked("other", 2)
    ];
    let explanation = explain(&scenario, "node/idle");
    let budget = &reason(&explanation, "Empty")["budgets"][0];
    assert_eq!(
        json!([budget["allowed"], budget["remaining"], budget["consumers"]]),
        json!([1, 0, ["going"]])
    );
    assert_eq!(
        explain(&scenario.config("budgets: [{nodes: '0'}]"), "idle")["events"],
        explanation["events"]
    );
    assert_eq!(explanation["events"].as_array().unwrap().len(), 1);
    assert_has(explanation["events"][0]["meaning"].as_str().unwrap(), &["is 1, not 0", "going"]);
}

fn two_drifted_in_a_window() -> Scenario {
    let budgets = json!([{"nodes": "1", "schedule": "0 9 * * *", "duration": "5h"}]);
    cluster![
        pool("general").budgets(budgets),
        node("first").drifted_for(90),
        node("second").drifted_for(10)
    ]
}

#[test]
fn it_shows_the_queue() {
    let explanation = explain(&two_drifted_in_a_window(), "claim-second");
    let drifted = reason(&explanation, "Drifted");
    assert_eq!(
        json!([drifted["place"], drifted["queueLength"], drifted["budgets"][0]["picks"]]),
        json!([2, 2, ["first"]])
    );
}

#[test]
fn it_shows_when_the_clock_changes_something() {
    let explanation = explain(&two_drifted_in_a_window(), "claim-second");
    assert_eq!(explanation["nextChange"], "2027-03-10T14:00:00Z");
}

#[test]
fn it_shows_a_reason_that_does_not_apply() {
    let explanation = explain(&two_drifted_in_a_window(), "claim-second");
    assert_eq!(reason(&explanation, "Expired")["applies"], false);
}

#[test]
fn a_misspelt_node_gets_a_suggestion() {
    assert_has(
        &two_drifted_in_a_window().folder().run("explain secnod -f cluster.json").refused(),
        &["did you mean \"second\""],
    );
}

#[test]
fn a_node_that_waits_for_a_budget_reads_well() {
    insta::assert_snapshot!(in_narrow_terminal("explain ip-10-0-2-31 --example"));
}

#[test]
fn drift_past_a_protected_pod_reads_well() {
    insta::assert_snapshot!(in_narrow_terminal(&format!(
        "explain pod-deadline -f docs/examples/drift.yaml --at {NOW}"
    )));
}

#[test]
fn the_tables_say_that_a_pool_is_paused() {
    let scenario = paused_for_an_hour();
    for command in ["plan", "budgets"] {
        assert_has(&scenario.ask(command).ok(), &["NodePool general, 4 nodes, paused: the limits"]);
    }
}

#[test]
fn it_says_how_to_resume_a_paused_pool() {
    assert_has(&paused_for_an_hour().ask("explain a").ok(), &["mortise resume --pool general"]);
}
