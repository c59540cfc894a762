//! `mortise cost`.

use crate::support::prices::*;
use crate::support::*;

fn cost(scenario: &Scenario) -> Value {
    scenario.ask("cost --config mortise.yaml -o json").json()
}

/// Each as `kind by: saving`, with the others that must go too.
fn blocked(cost: &Value) -> Vec<String> {
    let words = |entry: &Value| {
        let all = std::iter::once(entry).chain(entry["with"].as_array().unwrap());
        let names = all
            .map(|it| format!("{} {}", it["kind"].as_str().unwrap(), it["by"].as_str().unwrap()));
        format!("{}: {}", Vec::from_iter(names).join(" and "), entry["saving"])
    };
    cost["blocked"].as_array().unwrap().iter().map(words).collect()
}

fn guarded(name: &str, cpus: u32, app: &str, request: &str) -> Vec<Value> {
    [priced(name, cpus, &[]).pods([pod(app).cpu(request)]).into(), Vec::from(pdb(app, 0))].concat()
}

#[test]
fn what_only_waits_for_its_turn_will_be_saved() {
    let pool = priced_pool("general").limit("1").consolidate_after("1h");
    let nodes =
        [priced("a", 8, &["3"]).last_pod_event(1), priced("b", 4, &[]), priced("c", 2, &[])];
    let cost = cost(&cluster![catalog(), pool].with_all(nodes));
    assert_eq!(
        json!([cost["hourly"], cost["willSave"], cost["blocked"], cost["missed"]]),
        json!([1.4, 1.0, [], []])
    );
}

#[test]
fn the_moves_onto_a_node_that_is_yet_to_be_launched_count_too() {
    let pool = priced_pool("general").limit("1");
    let scenario =
        cluster![catalog(), pool, priced("a", 8, &["2500m"]), priced("b", 2, &["1200m"])];
    let cost = cost(&scenario.with(priced("c", 8, &["7", "1"])));
    assert_eq!(json!([cost["willSave"], cost["willSaveOn"]]), json!([0.6, ["a", "b"]]));
}

fn two_guarded_nodes() -> Scenario {
    priced_cluster().with(guarded("a", 2, "api", "900m")).with(guarded("b", 8, "db", "1500m"))
}

#[test]
fn a_blocker_costs_the_difference_and_the_largest_comes_first() {
    assert_eq!(blocked(&cost(&two_guarded_nodes())), ["pdb shop/db: 0.6", "pdb shop/api: 0.2"]);
}

#[test]
fn a_blocker_has_its_owner_and_its_fix() {
    assert_has(
        &cost(&two_guarded_nodes())["blocked"][0].to_string(),
        &["shop/ReplicaSet/db", "pdb db -n shop"],
    );
}

#[test]
fn two_blockers_that_compete_for_one_saving_count_once_in_the_total() {
    let cost =
        cost(&priced_cluster().with(guarded("a", 2, "api", "1")).with(guarded("b", 2, "db", "1")));
    assert_eq!(blocked(&cost), ["pdb shop/api: 0.2", "pdb shop/db: 0.2"]);
    assert_eq!(json!([cost["blockedTotal"], cost["waste"]]), json!([0.2, 0.2]));
}

#[test]
fn blockers_on_one_node_must_go_together_and_one_that_costs_nothing_is_left_out() {
    let pods = [pod("db").cpu("1500m").do_not_disrupt("true")];
    let scenario = priced_cluster().with(priced("a", 8, &[]).pods(pods)).with(pdb("db", 0));
    let cost = cost(&scenario.with(guarded("full", 8, "api", "8")));
    assert_eq!(blocked(&cost), ["pdb shop/db and pod-do-not-disrupt shop/db-a: 0.6"]);
}

#[test]
fn a_pools_own_settings_and_a_veto_are_blockers() {
    let of = |pool: Object| cluster![catalog(), pool, priced("n", 8, &["1500m"])];
    let pool = || priced_pool("general");
    for (scenario, expected) in [
        (of(pool().limit("0")), "budget general"),
        (of(pool().consolidate_after("Never")), "consolidate-after general"),
        (
            of(pool().set("spec.disruption.consolidationPolicy", "WhenEmpty")),
            "consolidation-policy general",
        ),
        (
            of(crate::support::pool("general")
                .consolidate_after("Never")
                .requiring(CAPACITY_TYPE, &["on-demand"])),
            "consolidate-after general and consolidation-policy general",
        ),
        (of(pool()).bundled("churn-guard", "{minSaving: 90%}"), "plugin-veto churn-guard"),
    ] {
        assert_eq!(blocked(&cost(&scenario)), [format!("{expected}: 0.6")]);
    }
}

#[test]
fn a_leaving_node_saves_its_price_less_what_its_pods_still_need_unless_its_drain_is_stuck() {
    let alone = priced_cluster().with(priced("n", 8, &["3"]).leaving("Drifted"));
    let replaced = alone.clone().with(priced("new", 4, &["1"]));
    assert_eq!([&alone, &replaced].map(|it| cost(it)["willSave"].clone()), [0.4, 0.8]);
    assert_eq!(blocked(&cost(&replaced.with(pdb("web", 0)))), ["pdb shop/web: 0.8"]);
}

#[test]
fn a_drain_that_is_stuck_with_no_pod_to_blame_is_charged_to_its_node() {
    let deleted = || priced("n", 8, &[]).leaving("Empty").with_claim(|claim| claim.deleted(40));
    let attached = deleted().with_claim(|claim| claim.condition("VolumesDetached", "Unknown", 30));
    let unreadable = deleted()
        .with_claim(|claim| claim.annotate("karpenter.sh/nodeclaim-termination-timestamp", "soon"));
    for node in [attached, unreadable] {
        let cost = cost(&priced_cluster().with(node));
        assert_eq!(blocked(&cost), ["stuck-drain n: 0.8"]);
        assert_eq!(cost["blocked"][0]["owner"], "NodePool general");
    }
}

#[test]
fn a_merge_that_two_blockers_hold_is_charged_to_both() {
    let cheap_large = catalog().set("types.c8.prices.on-demand", 0.5);
    let scenario = cluster![
        cheap_large,
        priced_pool("general"),
        guarded("a", 4, "api", "3"),
        guarded("b", 4, "db", "3")
    ];
    assert_eq!(blocked(&cost(&scenario)), ["pdb shop/api and pdb shop/db: 0.3"]);
}

#[test]
fn a_merge_that_the_search_or_a_budget_misses_is_told_with_its_cause() {
    let three = |pool| {
        cluster![catalog(), pool].with_all(["a", "b", "c"].map(|it| priced(it, 4, &["2500m"])))
    };
    for (pool, kind) in
        [(priced_pool("general"), "search"), (priced_pool("general").limit("2"), "budget")]
    {
        let missed = &cost(&three(pool))["missed"];
        let told = json!([
            missed[0]["kind"],
            missed[0]["saving"],
            missed[0]["nodes"],
            missed[0]["instanceType"],
            missed[1]
        ]);
        assert_eq!(told, json!([kind, 0.4, ["a", "b", "c"], "c8", null]));
    }
}

#[test]
fn a_swap_that_a_rule_is_against_is_missed() {
    let pool = pool("general").consolidating().requiring(CAPACITY_TYPE, &["spot"]);
    let cost =
        cost(&cluster![catalog(), pool, priced("n", 8, &["1500m"]).label(CAPACITY_TYPE, "spot")]);
    assert_eq!(cost["missedTotal"], 0.24);
    assert_has(&cost["missed"][0].to_string(), &["SpotToSpotConsolidation", "FEATURE_GATES"]);
}

#[test]
fn with_no_prices_blockers_are_ranked_by_what_is_idle() {
    let scenario = cluster![
        priced_pool("general"),
        guarded("a", 2, "api", "1"),
        guarded("b", 8, "db", "1500m")
    ];
    let cost = cost(&scenario);
    assert_eq!(blocked(&cost), ["pdb shop/db: null", "pdb shop/api: null"]);
    assert_eq!(json!([cost["hourly"], cost["blocked"][0]["idleCpu"]]), json!([null, 6.5]));
    assert_has(&scenario.ask("cost").ok(), &["6.5 CPU", "ranked by idle CPU and memory"]);
}

#[test]
fn the_example_fits_one_screen() {
    let text = Run::of(Folder::new().cached("cost --example").env("COLUMNS", "140")).ok();
    assert!(
        text.lines().count() <= 40 && text.lines().all(|line| line.chars().count() <= 140),
        "{text}"
    );
    insta::assert_snapshot!(text);
}

#[test]
fn a_plugins_message_stays_text_on_the_page() {
    let settings = "{vetoes: [{when: 'true', message: '<script>alert(1)</script>'}]}";
    let folder = priced_cluster().with(priced("n", 8, &["1"])).bundled("cel", settings).folder();
    Run::of(&mut folder.cached(&format!(
        "cost -f cluster.json --config mortise.yaml --at {NOW} --html cost.html"
    )))
    .ok();
    let page = std::fs::read_to_string(folder.path().join("cost.html")).unwrap();
    assert_has(&page, &["&#60;script&#62;alert(1)", "0.700"]);
    assert!(!page.contains("<script"));
}

#[test]
fn no_node_is_saved_twice_and_the_waste_is_never_more_than_the_cost() {
    let mut parts_seen = [0; 3];
    for seed in 0..150 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let mut scenario = priced_cluster().with(pdb("db", 0));
        for number in 0..random.usize(2..14) {
            let cpus = random.choice([2, 4, 4, 8]).unwrap();
            let app = if random.u8(..4) == 0 { "db" } else { "web" };
            let request = format!("{}m", random.u32(cpus * 400..cpus * 700));
            scenario = scenario
                .with(priced(&format!("n{number}"), cpus, &[]).pods([pod(app).cpu(&request)]));
        }
        let planner = scenario.planner().unwrap();
        let cluster =
            planner.input().stream("dump", scenario.json().as_bytes()).unwrap().finish().unwrap();
        let cost = planner.cost(&cluster, NOW.parse().unwrap()).unwrap();
        let needed =
            cluster.nodes().iter().map(|node| node.requested("cpu")).sum::<i64>() as f64 / 1e4;
        assert!(cost.hourly.unwrap() - cost.waste().unwrap() >= needed - 1e-9, "seed {seed}");
        let mut missed = Vec::from_iter(cost.missed.iter().flat_map(|each| &each.waste.nodes));
        let count = missed.len();
        missed.sort();
        missed.dedup();
        assert_eq!(missed.len(), count, "seed {seed}");
        let savings = [cost.will_save.saving, cost.all_blocked.saving, cost.missed_saving()];
        for (seen, saving) in parts_seen.iter_mut().zip(savings) {
            if saving > Some(0.0) {
                *seen += 1;
            }
        }
    }
    assert!(parts_seen.iter().all(|count| *count >= 5), "{parts_seen:?}");
}

#[test]
fn a_reservation_is_saved_only_once() {
    let scenario = with_one_reservation(&["reserved", "on-demand"]).with_all(three_full_nodes());
    assert_eq!(scenario.ask("cost -o json").json()["willSave"], 0.4);
}
