//! What a person's request to replace a node does to a plan.

use crate::support::*;

#[test]
fn a_request_needs_no_config_and_the_brakes_on_plugins_do_not_bind_it() {
    let scenario = cluster![
        pool("general"),
        node("a").aged(1).requested(),
        node("b"),
        history(json!({"gapUntil": ago(5)}))
    ];
    for scenario in [scenario.max_per_day(0), scenario] {
        let answer = scenario.plan();
        assert_eq!((answer.of("a"), answer.of("b")), ("disrupt Requested".into(), "keep".into()));
        assert_eq!(answer.node("a")["cause"], "requested by alice: \"bad disk\"");
    }
}

#[test]
fn budgets_bind_a_request() {
    assert_eq!(
        requested_in(pool("general").limit("0")).plan().of("a"),
        "wait Requested: budget general"
    );
}

#[test]
fn a_pdb_binds_a_request_despite_a_grace_period() {
    assert_has(
        &requested_in(pool("general")).with(pdb("db", 0)).plan().of("a"),
        &["blocked Requested: pdb"],
    );
}

#[test]
fn a_pause_binds_a_request() {
    assert_eq!(
        requested_in(pool("general").annotate("mortise/paused", "night")).plan().of("a"),
        "blocked Requested: paused general"
    );
}

#[test]
fn it_goes_before_a_rollout_also_where_it_has_drifted_itself() {
    for (own, outcome) in
        [(node("z"), "disrupt Requested"), (node("z").drifted_for(1), "disrupt Drifted")]
    {
        let answer =
            cluster![pool("general").limit("1"), node("a").drifted_for(99), own.requested()].plan();
        assert_eq!((answer.of("z"), answer.picked()), (outcome.into(), vec!["z"]));
    }
}

#[test]
fn the_mark_of_a_request_that_is_withdrawn_lapses() {
    let answer = cluster![pool("general"), node("a").marked("Requested")].plan();
    assert_eq!(answer.picked(), [""; 0]);
    assert_has(answer.note("a", "mark-lapsed"), &["Requested"]);
}

#[test]
fn a_request_for_an_ignored_node_is_left_alone() {
    let ignored = node("b").annotate("mortise/ignore", "true").requested();
    assert_eq!(cluster![pool("general"), ignored].plan().picked(), [""; 0]);
}
