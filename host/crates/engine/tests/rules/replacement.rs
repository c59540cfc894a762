//! A node is replaced only if its pods have somewhere to go.

use crate::support::prices::INSTANCE_TYPE;
use crate::support::*;

#[test]
fn a_node_that_cannot_go_gives_its_slot_to_the_next() {
    let plan = unreplaceable_ahead_of_next().plan();
    assert_eq!(
        [plan.of("n"), plan.of("next")],
        ["blocked Drifted: no-replacement shop/web-n", "disrupt Drifted"]
    );
    assert_has(plan.why("n"), &["general has the taint dedicated:NoSchedule"]);
}

#[test]
fn another_node_or_another_pool_can_take_the_pods() {
    let scenario = cluster![pool("general").dedicated(), large_drifted()];
    for way_out in [Vec::from(node("spare").unmanaged().empty()), pool("other").into()] {
        let plan = scenario.clone().with(way_out).plan();
        assert_eq!((&*plan.of("n"), plan.note("n", "in-doubt")), ("disrupt Drifted", ""));
    }
}

#[test]
fn a_pool_that_is_not_ready_or_is_static_takes_no_pods() {
    let scenario = cluster![pool("general").dedicated(), large_drifted()];
    let unready = pool("other").condition("Ready", "False", 5);
    assert_has(scenario.clone().with(unready).plan().why("n"), &["other is not ready"]);
    assert_eq!(
        scenario.clone().with(pool("other").set("spec.replicas", 0)).plan().node("n")["verdict"],
        "blocked"
    );
}

#[test]
fn the_room_on_another_node_serves_only_one_pick() {
    let scenario = cluster![pool("general").dedicated(), large_drifted()];
    let room_for_one =
        scenario.with(node("second").drifted_for(5)).with(node("spare").unmanaged().empty());
    assert_eq!(room_for_one.plan().picked(), ["n"]);
}

fn pool_in_zone_b() -> Object {
    pool("general").requiring(ZONE, &["b"])
}

#[test]
fn a_selector_that_no_pool_can_serve_blocks() {
    let selecting = |key: &str, value: &str| {
        large_drifted()
            .label("disk", "fast")
            .pods([pod("web").set("spec.nodeSelector", json!({key: value}))])
    };
    assert_has(
        cluster![pool_in_zone_b(), selecting(ZONE, "a")].plan().why("n"),
        &["zone In [b]", "needs topology.kubernetes.io/zone In [a]"],
    );
    assert_has(
        cluster![pool("general"), selecting("disk", "fast")].plan().why("n"),
        &["makes no node with disk In [fast]"],
    );
    let labelled = pool("general").set("spec.template.metadata.labels.disk", "fast");
    assert_eq!(cluster![labelled, selecting("disk", "fast")].plan().of("n"), "disrupt Drifted");
}

#[test]
fn a_volume_blocks_once_it_is_known_to_be_where_no_pool_launches() {
    let [claim, volume] = bound_volume("data");
    let term = json!({"matchExpressions": [{"key": "topology.ebs.csi.aws.com/zone", "operator": "In", "values": ["a"]}]});
    let db = pod("db").set(
        "spec.volumes",
        json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]),
    );
    let unlocated =
        cluster![pool_in_zone_b(), large_drifted().pods([db]), node("other").label(ZONE, "b")];
    assert_has(unlocated.plan().note("n", "in-doubt"), &["shop/db-n has a volume"]);
    let located = unlocated
        .with(claim)
        .with(volume.set("spec.nodeAffinity.required.nodeSelectorTerms", json!([term])));
    assert_eq!(located.plan().of("n"), "blocked Drifted: no-replacement shop/db-n");
}

fn plan_with_limits(limits: Value, pool: Object) -> Answer {
    cluster![pool.set("spec.limits", limits), large_drifted(), node("m")].plan()
}

#[test]
fn a_pool_at_its_limit_replaces_like_for_like() {
    for limits in [json!({"cpu": 8}), json!({"memory": "32Gi"}), json!({"nodes": 2})] {
        let plan = plan_with_limits(limits, pool("general"));
        assert_eq!((&*plan.of("n"), plan.note("n", "in-doubt")), ("disrupt Drifted", ""));
    }
}

#[test]
fn a_pool_over_its_limit_replaces_nothing() {
    let over = plan_with_limits(json!({"cpu": "7500m"}), pool("general"));
    assert_eq!(over.of("n"), "blocked Drifted: pool-limit general");
    assert_has(over.why("n"), &["uses 8 of its limits.cpu of 7.5"]);
}

#[test]
fn a_pool_at_its_limit_cannot_replace_with_a_larger_type() {
    let larger = pool("general").requiring("karpenter.k8s.aws/instance-cpu", &["8", "16"]);
    assert_has(plan_with_limits(json!({"cpu": 8}), larger).why("n"), &["needs a limit of 12"]);
}

#[test]
fn releases_that_free_a_nodes_share_first_replace_it_with_a_smaller_one_over_the_limit() {
    let full = |node: Node| node.pods([pod("full").cpu("3900m")]);
    let small = node("m")
        .label(INSTANCE_TYPE, "small")
        .with_node(|node| node.set("status.capacity.cpu", 2));
    let over = cluster![full(small), full(node("k"))]
        .with(node("n").drifted_for(60).pods([pod("web").cpu("500m")]));
    let under = |limit: u32, version| {
        let over = over.clone().with(pool("general").set("spec.limits.cpu", limit));
        let plan = over.under(version).plan();
        (plan.of("n"), plan.note("n", "in-doubt").contains("keep retrying n"))
    };
    let (goes, stays) = ("disrupt Drifted", "blocked Drifted: pool-limit general");
    assert_eq!(
        ["1.1", "1.3", "1.4", "1.5", "1.6"].map(|version| under(9, version)),
        [(stays, false), (goes, true), (goes, false), (goes, false), (stays, false)]
            .map(|(verdict, is_in_doubt)| (verdict.to_owned(), is_in_doubt))
    );
    assert_eq!(under(6, "1.4").0, stays);
}

#[test]
fn what_no_node_shows_is_in_doubt_and_not_blocked() {
    let doubt = |scenario: Scenario| {
        let plan = scenario.with(large_drifted()).plan();
        assert_eq!(plan.of("n"), "disrupt Drifted");
        plan.note("n", "in-doubt").to_owned()
    };
    let newer = || cluster![pool("general").requiring(INSTANCE_TYPE, &["newer"])];
    assert_has(&doubt(newer()), &["may have no instance type for shop/web-n"]);
    assert_eq!(doubt(newer().with(node("m").label(INSTANCE_TYPE, "newer"))), "");
    assert_has(&doubt(cluster![pool("general").requiring(ZONE, &["z"])]), &[ZONE]);
    assert_has(
        &doubt(cluster![pool("general"), node("late").uninitialized().empty()]),
        &["late, which has not initialized"],
    );
    let over =
        pool("over").set("spec.limits.cpu", 7).set("spec.template.metadata.labels.team", "x");
    let own = || [pod("own").cpu("3").set("spec.nodeSelector.team", "x")];
    let retrying = cluster![
        pool("general"),
        over,
        node("j").in_pool("over").drifted_for(600).pods(own()),
        node("k").in_pool("over")
    ];
    assert_has(&doubt(retrying), &["keep retrying j"]);
}

#[test]
fn a_stranded_pod_of_a_leaving_node_stops_all_moves_and_no_empty_node() {
    let stranded = pod("db").set("spec.nodeSelector.disk", "gone");
    let plan = cluster![
        pool("general"),
        node("l").leaving("Drifted").pods([stranded]),
        large_drifted(),
        node("e").empty()
    ]
    .plan();
    assert_eq!(
        [plan.of("n"), plan.of("e")],
        ["blocked Drifted: no-replacement shop/db-l", "disrupt Empty"]
    );
}

#[test]
fn with_no_pool_ready_nothing_is_replaced() {
    let plan = cluster![pool("general").condition("Ready", "False", 5), large_drifted().empty()]
        .under("1.4")
        .plan();
    assert_eq!(plan.node("n")["reason"], "Empty");
    let plan = cluster![
        pool("general").condition("Ready", "False", 5),
        large_drifted(),
        node("spare").unmanaged().empty()
    ]
    .plan();
    assert_eq!(plan.of("n"), "blocked Drifted: nodepool-not-ready general");
}

#[test]
fn a_static_pool_replaces_within_its_limit() {
    assert_eq!(static_pool_of_two_drifted(2).plan().of("n"), "blocked Drifted: pool-limit general");
    assert_eq!(
        (
            static_pool_of_two_drifted(3).plan().picked(),
            static_pool_of_two_drifted(4).plan().picked()
        ),
        (vec!["n"], vec!["m", "n"])
    );
}

#[test]
fn a_static_pool_at_its_limit_may_terminate_first() {
    let first = static_pool_of_two_drifted(2)
        .under("1.15")
        .feature_gate(FeatureGate::TerminateFirstDrift, true)
        .plan();
    assert_has(first.note("n", "terminates-first"), &["deleted before"]);
}

#[test]
fn a_static_pool_sheds_empty_nodes_first() {
    assert_eq!(
        (static_pool_of_three(2).plan().picked(), static_pool_of_three(1).plan().picked()),
        (vec!["idle"], vec!["held", "idle"])
    );
}

#[test]
fn a_static_pool_sheds_past_budgets_and_holds() {
    assert_eq!(static_pool_of_three(1).plan().of("held"), "disrupt StaticScaleDown");
}

#[test]
fn a_static_pool_sheds_nothing_without_its_feature_gate() {
    assert_eq!(static_pool_of_three(1).with(karpenter_pod("1.14.1", "")).plan().picked(), [""; 0]);
}

#[test]
fn an_anti_affinity_over_zones_that_its_own_zone_breaks_is_in_doubt() {
    let term = json!({"topologyKey": ZONE, "labelSelector": {"matchLabels": {"app": "web"}}});
    let web = || {
        [pod("web").set(
            "spec.affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution",
            json!([term]),
        )]
    };
    let with = |zone| {
        cluster![
            pool("general").requiring(ZONE, &["a"]),
            large_drifted().pods(web()),
            node("m").label(ZONE, zone).pods(web())
        ]
        .plan()
    };
    assert_has(with("a").note("n", "in-doubt"), &["affinity or spread of shop/web-n"]);
    assert_eq!(with("b").note("n", "in-doubt"), "");
}

#[test]
fn an_affinity_over_zones_is_in_doubt_unless_what_attracts_stays() {
    let term = json!({"topologyKey": ZONE, "labelSelector": {"matchLabels": {"app": "db"}}});
    let web = pod("web").set(
        "spec.affinity.podAffinity.requiredDuringSchedulingIgnoredDuringExecution",
        json!([term]),
    );
    let together = cluster![pool("general"), large_drifted().pods([web.clone(), pod("db")])].plan();
    assert_has(together.note("n", "in-doubt"), &["affinity or spread of shop/web-n"]);
    let full = node("m").label(ZONE, "a").pods([pod("db").cpu("3900m")]);
    let apart = cluster![pool("general"), large_drifted().pods([web]), full].plan();
    assert_eq!((&*apart.of("n"), apart.note("n", "in-doubt")), ("disrupt Drifted", ""));
}

#[test]
fn stranded_pods_that_fit_one_by_one_and_not_together_block() {
    let term = json!({"weight": 1, "preference": {"matchExpressions": [{"key": ZONE, "operator": "Exists"}]}});
    let web = pod("web").cpu("1500m").set(
        "spec.affinity.nodeAffinity.preferredDuringSchedulingIgnoredDuringExecution",
        json!([term]),
    );
    let plan = cluster![
        pool("general").dedicated(),
        large_drifted().pods([web.clone(), web]),
        node("m").pods([pod("db").cpu("2")])
    ]
    .plan();
    assert_eq!(plan.node("n")["blockers"][0]["kind"], "no-replacement");
}

#[test]
fn a_local_volume_does_not_stop_karpenter_and_a_drivers_tie_to_one_node_does() {
    let with = |key: &str, source: &str| {
        let [claim, volume] = bound_volume("data");
        let term = json!({"matchExpressions": [{"key": key, "operator": "In", "values": ["n"]}]});
        let volume = volume
            .set("spec.nodeAffinity.required.nodeSelectorTerms", json!([term]))
            .set(source, json!({"path": "/data"}));
        let db = pod("db").set(
            "spec.volumes",
            json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]),
        );
        cluster![pool("general"), large_drifted().label(key, "n").pods([db]), claim, volume]
            .plan()
            .of("n")
    };
    assert_eq!(with("kubernetes.io/hostname", "spec.local"), "disrupt Drifted");
    assert_eq!(
        with("topology.topolvm.io/node", "spec.csi"),
        "blocked Drifted: no-replacement shop/db-n"
    );
}

#[test]
fn only_the_providers_own_labels_are_taken_to_come_with_a_new_node() {
    for key in ["karpenter.acme.io/team", "eks.amazonaws.com/nodegroup"] {
        let node = large_drifted()
            .label(key, "x")
            .pods([pod("web").set("spec.nodeSelector", json!({key: "x"}))]);
        assert_eq!(cluster![pool("general"), node].plan().node("n")["verdict"], "blocked");
    }
}

#[test]
fn an_instance_type_in_the_templates_labels_that_no_node_has_is_in_doubt() {
    let typed =
        pool("general").set("spec.template.metadata.labels", json!({INSTANCE_TYPE: "other"}));
    assert_has(cluster![typed, large_drifted()].plan().note("n", "in-doubt"), &["instance type"]);
}

#[test]
fn picks_use_up_the_limit_of_the_pool_that_their_pods_move_to() {
    let second = node("second").drifted_for(5).label(INSTANCE_TYPE, "large");
    let plan = cluster![
        pool("general").dedicated(),
        pool("other").set("spec.limits.cpu", 4),
        large_drifted(),
        second
    ]
    .plan();
    assert_eq!(plan.note("n", "in-doubt"), "");
    assert_has(plan.note("second", "in-doubt"), &["other is close to its limits"]);
}

#[test]
fn a_pool_over_its_limit_may_be_chosen_although_another_would_launch() {
    let plan = cluster![
        pool("general").set("spec.limits.cpu", 7).set("spec.weight", 1),
        pool("other"),
        large_drifted(),
        node("m")
    ]
    .plan();
    assert_has(plan.note("n", "in-doubt"), &["keep retrying n"]);
}

#[test]
fn a_leaving_nodes_pod_that_a_limit_strands_puts_other_picks_in_doubt_unless_it_has_a_replacement()
{
    let own =
        pod("db").cpu("3").set("spec.nodeSelector", json!({"karpenter.sh/nodepool": "closed"}));
    let leaving = node("l").in_pool("closed").leaving("Drifted").pods([own]);
    let scenario = cluster![
        pool("general"),
        pool("closed").set("spec.limits.cpu", 0),
        leaving,
        large_drifted()
    ];
    assert_has(scenario.plan().note("n", "in-doubt"), &["shop/db-l of the leaving node l"]);
    assert_eq!(
        scenario
            .with(node("new").in_pool("closed").launching().aged(2))
            .plan()
            .note("n", "in-doubt"),
        ""
    );
}

fn with_device(app: &str) -> Object {
    pod(app).cpu("3").set("spec.resourceClaims", json!([{"name": "gpu"}]))
}

#[test]
fn a_pod_with_a_resource_claim_blocks_its_node_unless_karpenter_heeds_such_claims() {
    let scenario = cluster![pool("general"), large_drifted().pods([with_device("train")])];
    let plan = scenario.plan();
    assert_eq!(plan.of("n"), "blocked Drifted: no-replacement shop/train-n");
    assert_has(plan.why("n"), &["IGNORE_DRA_REQUESTS"]);

    let mut karpenter = karpenter_pod("1.14.1", "");
    karpenter.0["spec"]["containers"][0]["env"][0] =
        json!({"name": "IGNORE_DRA_REQUESTS", "value": "false"});
    for heeding in [
        scenario.karpenter(|options| options.ignore_dra_requests = Some(false)),
        scenario.with(karpenter),
    ] {
        assert_eq!(heeding.plan().of("n"), "disrupt Drifted");
    }
}

#[test]
fn such_a_pod_on_a_node_that_is_leaving_blocks_every_other() {
    let leaving = node("gone").leaving("Drifted").pods([with_device("train")]);
    let plan = cluster![pool("general"), large_drifted(), leaving].plan();
    assert_eq!(plan.of("n"), "blocked Drifted: no-replacement shop/train-gone");
}

#[test]
fn a_zonal_shift_blocks_its_zone() {
    let plan = shifted_away_from_zone_a().plan();
    assert_eq!(
        [plan.of("n"), plan.of("other")],
        ["blocked Drifted: zonal-shift a", "disrupt Drifted"]
    );
}

#[test]
fn a_zonal_shift_ends_with_its_event_or_a_new_node_in_its_zone() {
    let shifted = shifted_away_from_zone_a();
    let new = node("new")
        .label(ZONE, "a")
        .with_claim(|claim| claim.set("metadata.creationTimestamp", ago(5)));
    for sign_of_end in [Vec::from(zonal_shift("ZonalShiftCleared", 5)), new.into()] {
        assert_eq!(shifted.clone().with(sign_of_end).plan().of("n"), "disrupt Drifted");
    }
}

#[test]
fn a_shift_that_the_controller_remembers_counts_for_three_days() {
    let of = |hours: i64| {
        let remembered = history(json!({"zonalShifts": {"a": ago(hours * 60)}}));
        let old =
            large_drifted().with_claim(|claim| claim.set("metadata.creationTimestamp", ago(6000)));
        cluster![pool("general"), old, remembered].plan().of("n")
    };
    assert_eq!([71, 72].map(of), ["blocked Drifted: zonal-shift a", "disrupt Drifted"]);
}

#[test]
fn no_replacement_is_planned_in_a_shifted_zone() {
    let only_there = json!([{"key": ZONE, "operator": "In", "values": ["a"]}]);
    let general = pool("general").set("spec.template.spec.requirements", only_there);
    let plan =
        cluster![general, node("n").drifted().label(ZONE, "b"), zonal_shift("ZonalShiftActive", 1)]
            .plan();
    assert_has(plan.why("n"), &["only in a, which AWS has shifted away from"]);
}
