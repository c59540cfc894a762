//! The moves that prices decide, and what is said where there is none.

use crate::support::prices::*;
use crate::support::*;

#[track_caller]
fn assert_stays(scenario: &Scenario, parts: &[&str]) {
    assert_eq!(moves(scenario), [""; 0]);
    assert_has(scenario.plan().note("n", "no-saving"), parts);
}

#[test]
fn a_node_is_swapped_for_the_cheapest_type_that_holds_its_pods() {
    let scenario = priced_cluster().with(oversized());
    assert_eq!(moves(&scenario), ["n > c2: 0.6"]);
    assert_eq!(
        scenario.plan().json["commands"][0]["launches"][0]["instanceTypes"],
        json!(["c2", "c4"])
    );
}

#[test]
fn with_no_catalog_no_swap_is_predicted() {
    let scenario = cluster![priced_pool("general"), oversized()];
    assert_eq!(moves(&scenario), [""; 0]);
}

#[test]
fn a_node_that_would_be_swapped_but_for_a_pdb_is_blocked_by_it() {
    let plan = priced_cluster().with(oversized()).with(pdb("web", 0)).plan();
    assert_eq!(plan.of("n"), "blocked Underutilized: pdb shop/web");
    assert_eq!(plan.node("n")["saving"], 0.6);
}

#[test]
fn nodes_are_merged_only_where_the_first_two_of_them_already_save() {
    let pair = priced_cluster().with(priced("a", 4, &["2500m"])).with(priced("b", 2, &["1500m"]));
    assert_eq!(moves(&pair.clone().with(priced("c", 8, &["7"]))), ["b > none: 0.2"]);
    let three = priced_cluster().with_all(["a", "b", "c"].map(|name| priced(name, 4, &["2500m"])));
    assert_eq!(moves(&three), [""; 0]);
    let halves = priced_cluster().with_all(mergeable_pair());
    assert_eq!(moves(&halves), ["a b > c4: 1.2"]);
}

#[test]
fn a_daemon_set_that_leaves_the_cheaper_type_short_is_named_with_its_numbers() {
    let container = json!({"name": "main", "resources": {"requests": {"cpu": "600m"}}});
    let agent = Object(json!({
        "apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": "agent", "namespace": "logs"},
        "spec": {"template": {"spec": {"containers": [container]}}},
    }));
    let scenario = priced_cluster().with(priced("n", 4, &["1500m"]));
    assert_eq!(moves(&scenario), ["n > c2: 0.2"]);
    assert_stays(
        &scenario.with(agent),
        &["c2 would save 0.200", "logs/agent takes 600m", "100m of cpu short"],
    );
}

#[test]
fn the_heaviest_pool_launches_although_a_lighter_one_is_cheaper() {
    let dear = priced_pool("general").requiring(INSTANCE_TYPE, &["c8"]);
    let with_weight = |weight: u32| {
        cluster![
            catalog(),
            dear.clone().set("spec.weight", weight),
            priced_pool("cheap").set("spec.weight", 5),
            oversized()
        ]
    };
    assert_eq!(moves(&with_weight(1)), ["n > c2: 0.6"]);
    assert_stays(&with_weight(9), &["NodePool cheap", "no further than general"]);
}

#[test]
fn spot_is_swapped_for_spot_only_with_the_gate_and_fifteen_cheaper_types() {
    let pool = pool("general").consolidating().requiring(CAPACITY_TYPE, &["spot"]);
    let spot = cluster![pool, oversized().label(CAPACITY_TYPE, "spot")];
    let with_gate = spot.feature_gate(FeatureGate::SpotToSpotConsolidation, true);
    assert_stays(&spot.with(catalog()), &["SpotToSpotConsolidation"]);
    assert_stays(&with_gate.clone().with(catalog()), &["15 cheaper types", "there are 2"]);
    let like_c4 = catalog().0["types"]["c4"].clone();
    let wide = (0..13).fold(catalog(), |all, it| all.set(&format!("types.d{it}"), like_c4.clone()));
    assert_eq!(moves(&with_gate.with(wide)), ["n > c2: 0.24"]);
}

#[test]
fn a_type_is_priced_by_its_dearest_zone_that_is_available() {
    let uneven = catalog().set("types.c2.prices.on-demand", json!({"a": 0.2, "b": 0.5}));
    let scenario = cluster![priced_pool("general"), priced("n", 4, &["1500m"])];
    assert_stays(&scenario.clone().with(uneven.clone()), &["most expensive zone", "0.500"]);
    let closed = uneven.set("types.c2.unavailable", json!({"on-demand": ["b"]}));
    assert_eq!(moves(&scenario.with(closed)), ["n > c2: 0.2"]);
}

#[test]
fn min_values_must_still_hold_among_the_cheaper_types() {
    let with = |least: u32| {
        let types = json!({"key": INSTANCE_TYPE, "operator": "Exists", "minValues": least});
        let bought = json!({"key": CAPACITY_TYPE, "operator": "In", "values": ["on-demand"]});
        let pool =
            priced_pool("general").set("spec.template.spec.requirements", json!([types, bought]));
        cluster![catalog(), pool, oversized()]
    };
    assert_eq!(moves(&with(2)), ["n > c2: 0.6"]);
    assert_stays(&with(3), &["minValues"]);
}

#[test]
fn an_overlay_reprices_types_where_its_gate_is_on() {
    let overlay = Object(json!({
        "apiVersion": "karpenter.sh/v1alpha1", "kind": "NodeOverlay", "metadata": {"name": "discount"},
        "spec": {"requirements": [{"key": INSTANCE_TYPE, "operator": "In", "values": ["c8"]}], "priceAdjustment": "-80%"},
    }));
    let scenario = priced_cluster().with(oversized()).with(overlay);
    let gate = |is_on| scenario.feature_gate(FeatureGate::NodeOverlay, is_on);
    assert_eq!(moves(&gate(false)), ["n > c2: 0.6"]);
    assert_eq!(moves(&gate(true)), [""; 0]);
    assert_eq!(gate(true).plan().node("n")["price"], 0.16);
}

#[test]
fn a_free_reservation_attracts_one_node_and_no_more() {
    let reserved = catalog()
        .set("types.c4.prices.reserved", json!({"a": 0.0}))
        .set("types.c4.freeReservations", json!({"a": 1}));
    let pool = pool("general").consolidating().requiring(CAPACITY_TYPE, &["reserved", "on-demand"]);
    let scenario =
        cluster![reserved, pool].with_all(["a", "b"].map(|name| priced(name, 4, &["4"])));
    assert_eq!(moves(&scenario), ["a > c4: 0.4"]);
    assert_eq!(scenario.plan().json["commands"][0]["launches"][0]["capacityType"], "reserved");
}

#[test]
fn balanced_declines_a_swap_that_does_not_halve_the_price_among_equal_nodes() {
    let pool = priced_pool("general").set("spec.disruption.consolidationPolicy", "Balanced");
    let with = |price: f64| {
        cluster![
            catalog().set("types.c2.prices.on-demand", price),
            pool.clone(),
            priced("n", 4, &["1500m"])
        ]
    };
    assert_eq!(moves(&with(0.15)), ["n > c2: 0.25"]);
    assert_stays(&with(0.25), &["Balanced", "0.200 an hour or more"]);
}

#[test]
fn drift_launches_the_cheapest_type_whatever_that_costs() {
    let dearer = priced_pool("general").requiring(INSTANCE_TYPE, &["c8"]);
    assert_eq!(
        moves(&cluster![catalog(), dearer, priced("n", 4, &["3"]).drifted()]),
        ["n > c8: -0.4"]
    );
}

#[test]
fn a_node_whose_type_the_catalog_lacks_puts_the_moves_of_others_in_doubt() {
    let stranger = priced("x", 4, &["4"]).label(INSTANCE_TYPE, "unlisted");
    let plan = priced_cluster().with(oversized()).with(stranger).plan();
    assert_has(plan.note("n", "in-doubt"), &["x"]);
    assert_has(&plan.warnings(), &["unlisted"]);
}

#[test]
fn a_pool_that_allows_spot_launches_nothing_else() {
    let scenario = cluster![pool("general").consolidating(), priced("n", 4, &["1500m"])];
    let closed = json!({"spot": ["a", "b"]});
    let no_small_spot =
        catalog().set("types.c2.unavailable", closed.clone()).set("types.c4.unavailable", closed);
    assert_stays(
        &scenario.with(no_small_spot.set("types.c8.prices.spot", 0.5)),
        &["no cheaper type is available as spot"],
    );
}

#[test]
fn a_catalog_with_no_spot_prices_puts_a_pool_that_allows_spot_in_doubt() {
    let scenario = cluster![pool("general").consolidating(), priced("n", 4, &["1500m"])];
    let only_on_demand = [1, 2, 4, 8].into_iter().fold(catalog(), |all, cpus| {
        all.set(&format!("types.c{cpus}.prices"), json!({"on-demand": f64::from(cpus) / 10.0}))
    });
    assert_has(scenario.with(only_on_demand).plan().note("n", "in-doubt"), &["no spot prices"]);
}

#[test]
fn a_pending_pod_that_waits_for_a_limit_puts_a_move_in_doubt() {
    let pending = pod("big").cpu("7").set("status", json!({"phase": "Pending"}));
    let with_limit = |cpus: u32| {
        cluster![
            catalog(),
            priced_pool("general").set("spec.limits.cpu", cpus),
            oversized(),
            pending.clone()
        ]
        .plan()
    };
    assert_has(with_limit(8).note("n", "in-doubt"), &["pending pod shop/big"]);
    assert_eq!(with_limit(64).note("n", "in-doubt"), "");
}

#[test]
fn a_reservation_replaces_only_one_drifted_node() {
    assert_eq!(
        with_one_reservation(&["reserved"])
            .with_all(three_full_nodes().map(Node::drifted))
            .plan()
            .picked(),
        ["a"]
    );
}

#[test]
fn the_first_moves_of_two_pools_that_want_the_same_room_are_in_doubt() {
    let limited = |name| priced_pool(name).limit("1").requiring(INSTANCE_TYPE, &["c1"]);
    let pools = cluster![catalog(), limited("general"), limited("other")];
    let guest = |name: &str, pool: &str| priced(name, 2, &["1500m"]).in_pool(pool);
    let with_room = |used: &str| {
        let host = priced("host", 8, &[used]).unmanaged();
        pools.clone().with(guest("a", "general")).with(guest("b", "other")).with(host).plan()
    };
    assert_has(with_room("6").note("a", "in-doubt"), &["random order", "may first consolidate b"]);
    assert_eq!(with_room("5").note("a", "in-doubt"), "");
}

#[test]
fn another_pools_first_move_that_the_plan_does_not_come_to_is_noted() {
    // The pod of `b` fits on `a` as it is, and not on its replacement, which has no room to spare.
    let pool = |name, types| priced_pool(name).limit("1").requiring(INSTANCE_TYPE, types);
    let a = priced("a", 8, &["1950m"]);
    let b = priced("b", 1, &["10m", "900m"]).in_pool("other");
    let plan = cluster![catalog(), pool("general", &["c2"]), pool("other", &["c1"]), a, b].plan();
    assert_eq!(plan.picked(), ["a"]);
    assert_has(plan.note("b", "may-go-first"), &["random order", "delete with no replacement"]);
}
