//! Budgets: the NodePool's own, the config's, and the safety limits.

use crate::support::*;

fn drifted(count: usize) -> impl Iterator<Item = Node> {
    (0..count).map(|number| node(&format!("n{number:02}")).drifted())
}

fn eleven_drifted_under(budgets: Value) -> Answer {
    cluster![pool("general").budgets(budgets)].with_all(drifted(11)).plan()
}

#[test]
fn omitted_budgets_are_ten_percent_rounded_up() {
    for default in [Value::Null, json!([{}])] {
        assert_eq!(eleven_drifted_under(default).budget("general", "Drifted"), "2 of 2, open");
    }
    assert_eq!(eleven_drifted_under(Value::Null).picked(), ["n00", "n01"]);
}

#[test]
fn an_empty_list_of_budgets_is_no_limit() {
    assert_eq!(
        eleven_drifted_under(json!([])).budget("general", "Drifted"),
        "null of null, unlimited"
    );
    assert_eq!(eleven_drifted_under(json!([])).picked().len(), 11);
}

#[test]
fn the_smallest_active_budget_that_binds_the_reason_counts() {
    let scenario = cluster![pool("general").budgets(json!([
        {"nodes": "5"},
        {"nodes": "30%", "reasons": ["Empty", "Drifted"]},
        {"nodes": "0", "reasons": []},
        {"nodes": "0", "reasons": ["Empty"], "schedule": "0 12 * * *", "duration": "1h"},
    ]))]
    .with_all(drifted(10));
    let limits = |plan: Answer| {
        ["Empty", "Drifted", "Underutilized"].map(|reason| plan.budget("general", reason))
    };
    assert_eq!(limits(scenario.plan()), ["0 of 0, zero", "3 of 3, open", "5 of 5, open"]);
    assert_eq!(limits(scenario.at("2027-03-10T13:00:00Z").plan())[0], "3 of 3, open");
}

#[test]
fn one_leaving_node_uses_up_every_reason() {
    let budgets = json!([{"nodes": "1", "reasons": ["Empty", "Drifted"]}, {"nodes": "0", "reasons": ["Underutilized"]}]);
    let plan = cluster![
        pool("general").budgets(budgets),
        node("going").leaving("Drifted"),
        node("idle").empty()
    ]
    .plan();
    assert_eq!(plan.budget("general", "Empty"), "0 of 1, used-up");
    assert_eq!(plan.budget("general", "Underutilized"), "0 of 0, zero");
    assert_eq!(plan.of("idle"), "wait Empty: budget general");
}

#[test]
fn only_initialized_nodes_whose_machine_is_still_there_count() {
    let plan = cluster![
        pool("general").limit("100%"),
        node("cordoned").with_node(|node| node.set("spec.unschedulable", true)),
        node("deleted").with_claim(|claim| claim.deleted(1)),
        node("sick").condition("Ready", "Unknown", 1),
        node("sick-and-tainted")
            .condition("Ready", "False", 1)
            .taint("karpenter.sh/disrupted", "NoSchedule"),
        node("gone").with_claim(|claim| claim.condition("InstanceTerminating", "True", 1)),
        node("booting").uninitialized().condition("Ready", "False", 1),
        node("launching").launching(),
        node("static").unmanaged(),
    ]
    .plan();
    assert_eq!(plan.budget("general", "Drifted"), "1 of 4, open");
    assert_eq!(
        plan.pool("general")["consumers"],
        json!([{"name": "deleted", "why": "leaving"}, {"name": "sick", "why": "not-ready"}, {"name": "sick-and-tainted", "why": "leaving"}])
    );
    assert_eq!([plan.of("gone"), plan.of("static")], ["leaving", "unmanaged"]);
    assert_eq!(plan.of("claim-launching"), "blocked: not-initialized claim-launching");
}

#[test]
fn a_node_that_is_not_ready_counts_once_when_it_is_picked() {
    let sick = node("a").drifted().condition("Ready", "False", 1);
    let plan =
        cluster![pool("general").limit("2"), sick, node("b").drifted(), node("c").drifted()].plan();
    assert_eq!(plan.picked(), ["a", "b"]);
}

#[test]
fn a_closed_budget_says_when_its_windows_have_all_ended() {
    let closed =
        |schedule, duration| json!({"nodes": "0", "schedule": schedule, "duration": duration});
    let of =
        |budgets| cluster![pool("general").budgets(budgets), node("n").drifted()].plan().of("n");
    assert_eq!(
        of(json!([closed("0 15 * * *", "2h"), closed("0 9,12 * * *", "3h")])),
        "wait Drifted: budget general until 2027-03-10T17:00:00Z"
    );
    assert_eq!(
        of(json!([closed("0 9 * * *", "8h"), {"nodes": "0"}])),
        "wait Drifted: budget general"
    );
    assert_eq!(
        of(json!([closed("0 0 * * *", "12h"), closed("0 12 * * *", "12h")])),
        "wait Drifted: budget general"
    );
}

#[test]
fn a_faulty_budget_stops_its_own_pool_and_no_other() {
    for (budget, cause) in [
        (
            json!({"nodes": "9", "reasons": ["Empty"], "schedule": "0 0 * * sat-sun", "duration": "1h"}),
            "sat-sun",
        ),
        (json!({"nodes": "9", "schedule": "@daily"}), "no duration"),
        (json!({"nodes": "9", "schedule": "@daily", "duration": "1d"}), "\"1d\""),
        (json!({"nodes": "2.5%"}), "\"2.5%\""),
        (json!({"nodes": "-1"}), "\"-1\""),
        (json!({"reasons": ["Drift"]}), "did you mean \"Drifted\""),
        (json!({"reasons": "Empty"}), "must be a list"),
    ] {
        let broken = pool("general").budgets(json!([{"nodes": "9"}, budget]));
        let plan = cluster![
            broken,
            pool("other"),
            node("a").drifted(),
            node("b").drifted().in_pool("other")
        ]
        .plan();
        assert_eq!(plan.budget("general", "Drifted"), "0 of 0, invalid");
        assert_eq!(plan.picked(), ["b"]);
        assert_has(&plan.warnings(), &["NodePool general: budgets[1]", cause]);
    }
}

#[test]
fn a_number_of_nodes_is_read_as_karpenter_reads_it() {
    let allowed = |nodes| {
        cluster![pool("general").budgets(json!([{"nodes": nodes}]))]
            .plan()
            .budget("general", "Empty")
    };
    assert_eq!([allowed(json!(5)), allowed(json!("007"))], ["5 of 5, open", "7 of 7, open"]);
    assert_eq!(
        [allowed(json!("4294967297")), allowed(json!("2147483648"))],
        ["1 of 1, open", "0 of 0, zero"]
    );
}

#[test]
fn schedules_agree_with_the_cron_library_that_karpenter_uses() {
    for line in include_str!("data/schedules.jsonl").lines() {
        let vector: Value = serde_json::from_str(line).unwrap();
        let budget =
            json!([{"nodes": "3", "schedule": vector["schedule"], "duration": vector["duration"]}]);
        let scenario = cluster![pool("general").budgets(budget)];
        if vector["valid"] == false {
            assert_eq!(scenario.plan().budget("general", "Empty"), "0 of 0, invalid", "{line}");
        }
        for probe in vector["probes"].as_array().into_iter().flatten() {
            let plan = scenario.at(probe["at"].as_str().unwrap()).plan();
            let expected =
                if probe["active"] == true { "3 of 3, open" } else { "null of null, unlimited" };
            assert_eq!(
                plan.budget("general", "Empty"),
                expected,
                "{} at {probe}",
                vector["schedule"]
            );
        }
    }
}

#[test]
fn a_schedule_that_never_fires_gets_a_warning() {
    let budgets = json!([{"nodes": "0", "schedule": "0 0 30 2 *", "duration": "1h"}]);
    assert_has(&cluster![pool("general").budgets(budgets)].plan().warnings(), &["never fires"]);
}

fn outcome_when_closed(schedule: &str, duration: &str) -> String {
    let budgets = json!([{"nodes": "0", "schedule": schedule, "duration": duration}]);
    cluster![pool("general").budgets(budgets), node("n").drifted()].plan().of("n")
}

#[test]
fn the_end_of_a_long_window_is_found() {
    assert_eq!(
        outcome_when_closed("* * 1-28 * *", "1h"),
        "wait Drifted: budget general until 2027-03-29T00:59:00Z"
    );
}

#[test]
fn a_window_without_a_gap_has_no_end() {
    assert_eq!(
        [outcome_when_closed("@yearly", "9000h"), outcome_when_closed("0 0 30 2 *", "1h")],
        ["wait Drifted: budget general"; 2]
    );
}
