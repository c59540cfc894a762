//! What a person's request to replace a node does to a plan.

use crate::support::*;

fn requested(node: Node) -> Node {
    node.with_claim(|claim| {
        claim.annotate("mortise/requested", r#"{"by": "alice", "why": "bad disk"}"#)
    })
}

#[test]
fn a_request_needs_no_config_and_the_brakes_on_plugins_do_not_bind_it() {
    let scenario = cluster![
        pool("general"),
        requested(node("a").aged(1)),
        node("b"),
        history(json!({"gapUntil": ago(5)}))
    ];
    for scenario in [scenario.config("safety: {maxPerDay: '0'}"), scenario] {
        let answer = scenario.plan();
        assert_eq!((answer.of("a"), answer.of("b")), ("disrupt Requested".into(), "keep".into()));
        assert_eq!(answer.node("a")["cause"], "requested by alice: \"bad disk\"");
    }
}

#[test]
fn budgets_pdbs_vetoes_and_pauses_bind_it() {
    let with = |pool: Object| cluster![pool, requested(node("a").pods([pod("db")]).grace_period())];
    assert_eq!(with(pool("general").limit("0")).plan().of("a"), "wait Requested: budget general");
    let closed = with(pool("general")).config("budgets: [{nodes: '0', reasons: [Requested]}]");
    assert_eq!(closed.plan().of("a"), "wait Requested: budget general");
    assert_has(
        &with(pool("general")).with(pdb("db", 0)).plan().of("a"),
        &["blocked Requested: pdb"],
    );
    assert_has(
        &with(pool("general")).bundled("calendar", "{paused: true}").plan().of("a"),
        &["blocked Requested: plugin-veto"],
    );
    assert_eq!(
        with(pool("general").annotate("mortise/paused", "night")).plan().of("a"),
        "blocked Requested: paused general"
    );
}

#[test]
fn it_goes_before_a_rollout_also_where_it_has_drifted_itself() {
    for (own, outcome) in
        [(node("z"), "disrupt Requested"), (node("z").drifted_for(1), "disrupt Drifted")]
    {
        let answer =
            cluster![pool("general").limit("1"), node("a").drifted_for(99), requested(own)].plan();
        assert_eq!((answer.of("z"), answer.picked()), (outcome.into(), vec!["z"]));
    }
}

#[test]
fn the_mark_of_a_request_that_is_withdrawn_lapses_and_an_ignored_node_is_left_alone() {
    let ignored = requested(node("b").annotate("mortise/ignore", "true"));
    let answer = cluster![pool("general"), node("a").marked("Requested"), ignored].plan();
    assert_eq!(answer.picked(), [""; 0]);
    assert_has(answer.note("a", "mark-lapsed"), &["Requested"]);
}
