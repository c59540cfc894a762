//! A NodeClaim with no machine stops every pool.

use crate::support::*;

fn stalled(minutes: i64) -> Scenario {
    cluster![pool("general"), pool("batch"), node("new").in_pool("batch").unlaunched(minutes)]
}

#[test]
fn after_a_minute_it_blocks_what_is_graceful_and_nothing_else() {
    let of = |minutes, node: Node| stalled(minutes).with(node).plan().of("n");
    assert_eq!(of(1, node("n").empty()), "disrupt Empty");
    assert_eq!(of(2, node("n").empty()), "blocked Empty: unlaunched-claim claim-new");
    assert_eq!(of(2, node("n").expired()), "disrupt Expired");
    assert_eq!(of(2, node("n").empty().of_provider("eks.amazonaws.com")), "disrupt Empty");
}

#[test]
fn its_blocker_says_why_it_has_no_machine_and_when_it_times_out() {
    assert_has(
        stalled(2).with(node("n").drifted()).plan().why("n"),
        &["the quota is used up", "times out at 2027-03-10T12:03:00Z"],
    );
}

#[test]
fn a_simulation_lets_it_time_out() {
    for (version, start) in [("1.14", "2027-03-10T12:03:00Z"), ("1.6", "2027-03-10T12:13:00Z")] {
        let played = stalled(2)
            .with(node("n").drifted())
            .ask(&format!("simulate --for 1h -o json --karpenter-version {version}"))
            .json();
        assert_eq!(played["disruptions"][0]["start"], start);
    }
}

#[test]
fn the_controller_keeps_its_writes_and_stops_the_clock_of_its_turns() {
    let turn = format!("Drifted since {}", ago(12));
    let offered = node("n").drifted().with_claim(|claim| claim.annotate("mortise/turn", &turn));
    let actions = |scenario: Scenario| {
        let scenario = scenario
            .with(offered.clone())
            .with(node("later").drifted_for(5))
            .config("budgets: [{nodes: '1'}]");
        let writes = scenario.ask("run --config mortise.yaml -o json").json();
        Vec::from_iter(
            writes["writes"]
                .as_array()
                .unwrap()
                .iter()
                .map(|write| write["action"].as_str().unwrap().to_owned()),
        )
    };
    assert_eq!(actions(stalled(0)), ["gate", "pass-over", "hold"]);
    assert_eq!(actions(stalled(4)), ["gate", "hold"]);
}
