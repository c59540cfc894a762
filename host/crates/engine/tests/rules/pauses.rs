//! What a pause does to a plan.

use crate::support::*;

#[test]
fn a_pause_blocks_every_graceful_reason_and_no_forceful_one() {
    let answer = paused_for_an_hour().plan();
    assert_eq!(answer.of("a"), "blocked Drifted: paused general until 2027-03-10T13:00:00Z");
    assert_eq!(answer.of("b"), "blocked Empty: paused general until 2027-03-10T13:00:00Z");
    assert_eq!(answer.picked(), ["c"]);
}

#[test]
fn a_warning_says_who_paused_a_pool_and_why() {
    let answer = paused_for_an_hour().plan();
    assert_has(
        &answer.warnings(),
        &[
            "NodePool general is paused by alice: \"night\" since 2027-03-10T11:50:00Z, until 2027-03-10T13:00:00Z",
        ],
    );
}

#[test]
fn a_pause_ends_at_its_time() {
    assert_eq!(paused_for_an_hour().at(&ago(-60)).plan().of("a"), "disrupt Drifted");
}

#[test]
fn a_pause_of_all_pools_covers_each_that_has_not_been_resumed_since() {
    let verdict = |all_pools: bool, other: Object| {
        let general = pool("general").paused(json!({"allPools": all_pools}));
        cluster![general, other, node("a").in_pool("other").drifted()].plan().of("a")
    };
    let resumed = |minutes| pool("other").annotate("mortise/resumed", &ago(minutes));
    assert_eq!(verdict(false, pool("other")), "disrupt Drifted");
    assert_eq!(verdict(true, resumed(10)), "disrupt Drifted");
    for other in [pool("other"), resumed(11), pool("other").paused(json!({"until": ago(-5)}))] {
        assert_eq!(verdict(true, other), "blocked Drifted: paused other");
    }
}

#[test]
fn any_text_but_false_pauses_a_pool_by_hand() {
    let verdict = |text| {
        cluster![pool("general").annotate("mortise/paused", text), node("a").drifted()]
            .plan()
            .of("a")
    };
    for text in
        ["incident 7", "true", "", r#"{"until": "soon"}"#, r#"{"until": "9999-01-01T00:00:00Z"}"#]
    {
        assert_eq!(verdict(text), "blocked Drifted: paused general", "{text}");
    }
    assert_eq!(verdict("false"), "disrupt Drifted");
}
