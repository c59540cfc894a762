//! The budgets that a config adds to those of the NodePools.

use crate::support::*;

fn three_pools_of_two_drifted() -> Scenario {
    let pools = ["a", "b", "c"];
    let nodes = pools.iter().flat_map(|pool| {
        (1..=2).map(move |number| node(&format!("{pool}{number}")).in_pool(pool).drifted())
    });
    Scenario::default().with_all(pools.map(pool)).with_all(nodes)
}

#[test]
fn a_config_budget_counts_for_each_pool() {
    assert_eq!(
        three_pools_of_two_drifted().config("budgets: [{nodes: 1}]").plan().picked(),
        ["a1", "b1", "c1"]
    );
}

#[test]
fn a_config_budget_of_cluster_scope_counts_across_the_listed_pools() {
    let across = three_pools_of_two_drifted()
        .config("budgets: [{nodes: 75%, scope: cluster, nodePools: [a, b]}]")
        .plan();
    assert_eq!(across.picked(), ["a1", "a2", "b1", "c1", "c2"]);
    assert_eq!(across.budget("b", "Drifted"), "3 of 3, open");
}

#[test]
fn a_config_budget_that_names_reasons_is_used_up_only_by_those() {
    let scenario = cluster![
        pool("general"),
        node("emptied").leaving("Empty"),
        node("rotated").marked("MaxAge").leaving("Drifted"),
        node("sick").condition("Ready", "False", 1),
        node("expired").expired(),
    ]
    .with_all(["n00", "n01", "n02"].map(|name| node(name).drifted()));
    let named = scenario.config("budgets: [{nodes: 3, reasons: [Drifted]}]").plan();
    assert_eq!(named.budget("general", "Drifted"), "2 of 3, open");
    assert_eq!(named.picked(), ["expired", "n00", "n01"]);
    assert_eq!(scenario.config("budgets: [{nodes: 4}]").plan().picked(), ["expired"]);
}

#[test]
fn a_config_budget_follows_its_time_zone() {
    let scenario = cluster![pool("general"), node("n").drifted()]
        .config("budgets: [{nodes: 0, schedule: 0 9 * * mon-fri, duration: 8h, timeZone: America/New_York}]");
    assert_eq!(scenario.at("2027-03-12T13:30:00Z").plan().of("n"), "disrupt Drifted");
    assert_eq!(
        scenario.at("2027-03-15T13:30:00Z").plan().of("n"),
        "wait Drifted: budget general until 2027-03-15T21:00:00Z"
    );
}

#[test]
fn a_config_budget_that_can_limit_nothing_gets_a_warning() {
    for budget in ["reasons: []", "schedule: '@daily', duration: 0s"] {
        let plan =
            cluster![pool("general")].config(&format!("budgets: [{{nodes: 0, {budget}}}]")).plan();
        assert_has(&plan.warnings(), &["budgets[0] limits nothing"]);
    }
}

#[test]
fn a_config_budget_cannot_name_repair() {
    let scenario = cluster![pool("general")];
    assert_has(
        &scenario.config("budgets: [{nodes: '0', reasons: [Unhealthy]}]").error(),
        &["Karpenter's repair"],
    );
}

#[test]
fn a_config_budget_binds_a_request() {
    let closed = cluster![pool("general"), node("a").requested()]
        .config("budgets: [{nodes: '0', reasons: [Requested]}]");
    assert_eq!(closed.plan().of("a"), "wait Requested: budget general");
}
