//! What a pause does to a plan.

use crate::support::*;

fn paused(pool: Object, pause: Value) -> Object {
    let mut whole = json!({"by": "alice", "why": "night", "since": ago(10)});
    json_patch::merge(&mut whole, &pause);
    pool.annotate("mortise/paused", &whole.to_string())
}

#[test]
fn a_pause_blocks_every_graceful_reason_until_its_end_and_no_forceful_one() {
    let general = paused(pool("general"), json!({"until": ago(-60)}));
    let scenario =
        cluster![general, node("a").drifted(), node("b").empty(), node("c").expired(), node("d")];
    let answer = scenario.plan();
    assert_eq!(answer.of("a"), "blocked Drifted: paused general until 2027-03-10T13:00:00Z");
    assert_eq!(answer.of("b"), "blocked Empty: paused general until 2027-03-10T13:00:00Z");
    assert_eq!(answer.picked(), ["c"]);
    assert_has(
        &answer.warnings(),
        &[
            "NodePool general is paused by alice: \"night\" since 2027-03-10T11:50:00Z, until 2027-03-10T13:00:00Z",
        ],
    );
    for command in ["plan", "budgets"] {
        assert_has(&scenario.ask(command).ok(), &["NodePool general, 4 nodes, paused: the limits"]);
    }
    assert_has(&scenario.ask("explain a").ok(), &["mortise resume --pool general"]);
    assert_eq!(scenario.at(&ago(-60)).plan().of("a"), "disrupt Drifted");
    let simulated = scenario.ask("simulate --for 3h -o json").json();
    let starts = simulated["disruptions"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|each| each["reason"] == "Drifted");
    assert_eq!(Vec::from_iter(starts.map(|each| &each["start"])), ["2027-03-10T13:00:00Z"]);
}

#[test]
fn a_pause_of_all_pools_covers_each_that_has_not_been_resumed_since() {
    let verdict = |all_pools: bool, other: Object| {
        let general = paused(pool("general"), json!({"allPools": all_pools}));
        cluster![general, other, node("a").in_pool("other").drifted()].plan().of("a")
    };
    let resumed = |minutes| pool("other").annotate("mortise/resumed", &ago(minutes));
    assert_eq!(verdict(false, pool("other")), "disrupt Drifted");
    assert_eq!(verdict(true, resumed(10)), "disrupt Drifted");
    for other in [pool("other"), resumed(11), paused(pool("other"), json!({"until": ago(-5)}))] {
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
