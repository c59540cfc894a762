//! The `minSaving` of the bundled `churn-guard`, which needs prices.

use crate::support::prices::*;
use crate::support::*;

#[test]
fn min_saving_holds_a_move_that_saves_less_than_its_share_or_amount() {
    let scenario = priced_cluster().with(oversized());
    let under =
        |least: &str| scenario.bundled("churn-guard", &format!("{{minSaving: {least}}}")).plan();
    for enough in ["75%", "0.6"] {
        assert_eq!(under(enough).of("n"), "disrupt Underutilized");
    }
    assert_has(under("76%").why("n"), &["saves 75% of the price, less than 76%"]);
    assert_has(under("0.7").why("n"), &["saves 0.6000 an hour, less than 0.7"]);
}

#[test]
fn min_saving_judges_a_merge_as_a_whole() {
    let halves = priced_cluster().with_all(mergeable_pair());
    assert_eq!(moves(&halves.bundled("churn-guard", "{minSaving: 1}")), ["a b > c4: 1.2"]);
}

#[test]
fn min_saving_leaves_drift_alone() {
    let drifted = priced_cluster().with(priced("n", 4, &["3"]).drifted());
    let settings = "{minSaving: 1, reasons: [Drifted, Underutilized]}";
    assert_eq!(moves(&drifted.bundled("churn-guard", settings)), ["n > c4: 0.0"]);
}

#[test]
fn a_simulation_prices_the_swap_that_min_saving_holds() {
    let scenario = priced_cluster().with(oversized()).bundled("churn-guard", "{minSaving: 90%}");
    let played =
        scenario.ask("simulate --for 1h --config mortise.yaml --against none -o json").json();
    assert_eq!(played["summary"]["hourly"], json!({"start": 0.8, "end": 0.8}));
    assert_eq!(played["against"]["summary"]["hourly"], json!({"start": 0.8, "end": 0.2}));
    assert_eq!(played["against"]["disruptions"][0]["replacementType"], "c2");
}

#[test]
fn only_one_node_of_a_refused_merge_goes_alone_at_a_time() {
    let dear = catalog().set("types.c4.prices.on-demand", 0.7);
    let scenario = cluster![dear, priced_pool("general")].with_all(mergeable_pair());
    let guarded = scenario.bundled("churn-guard", "{minSaving: 60%}");
    assert_eq!(moves(&scenario), ["a b > c4: 0.9"]);
    assert_eq!(guarded.plan().picked().len(), 1);
}
