//! A node is replaced only if its pods have somewhere to go.

use crate::support::karpenter::ZONE;
use crate::support::*;

const TYPE: &str = "node.kubernetes.io/instance-type";

fn tainted(pool: Object) -> Object {
    pool.set("spec.template.spec.taints", json!([{"key": "dedicated", "effect": "NoSchedule"}]))
}

fn tolerant(app: &str) -> Object {
    pod(app).cpu("3").set("spec.tolerations", json!([{"key": "dedicated", "operator": "Exists"}]))
}

fn old() -> Node {
    node("n").drifted().label(ZONE, "a").label(TYPE, "large")
}

#[test]
fn a_node_that_cannot_go_gives_its_slot_to_the_next_in_the_plan_the_simulation_and_the_controller()
{
    let next = node("next").drifted_for(5).pods([tolerant("job")]);
    let scenario = cluster![tainted(pool("general").limit("1")), old(), next];
    let plan = scenario.plan();
    assert_eq!(
        [plan.of("n"), plan.of("next")],
        ["blocked Drifted: no-replacement shop/web-n", "disrupt Drifted"]
    );
    assert_has(plan.why("n"), &["general has the taint dedicated:NoSchedule"]);

    let played = scenario.ask("simulate --for 1d -o json").json();
    assert_eq!(
        (&played["summary"]["disruptions"], &played["summary"]["held"][0]["name"]),
        (&json!(1), &json!("n"))
    );

    let writes =
        scenario.config("budgets: [{nodes: '1'}]").ask("run --config mortise.yaml -o json").json();
    let actions: Vec<_> = writes["writes"]
        .as_array()
        .unwrap()
        .iter()
        .map(|write| format!("{} {}", write["action"], write["object"]))
        .collect();
    assert_eq!(
        actions,
        [r#""gate" "Gate/mortise""#, r#""hold" "Node/n""#, r#""offer" "NodeClaim/claim-next""#]
    );
}

#[test]
fn another_node_or_another_pool_can_take_the_pods() {
    let scenario = cluster![tainted(pool("general")), old()];
    for way_out in [Vec::from(node("spare").unmanaged().empty()), pool("other").into()] {
        let plan = scenario.clone().with(way_out).plan();
        assert_eq!((&*plan.of("n"), plan.note("n", "in-doubt")), ("disrupt Drifted", ""));
    }
    let unready = pool("other").condition("Ready", "False", 5);
    assert_has(scenario.clone().with(unready).plan().why("n"), &["other is not ready"]);
    assert_eq!(
        scenario.clone().with(pool("other").set("spec.replicas", 0)).plan().node("n")["verdict"],
        "blocked"
    );
    let room_for_one =
        scenario.with(node("second").drifted_for(5)).with(node("spare").unmanaged().empty());
    assert_eq!(room_for_one.plan().picked(), ["n"]);
}

#[test]
fn a_selector_or_a_volume_that_no_pool_can_serve_blocks() {
    let moved = || pool("general").requiring(ZONE, &["b"]);
    let selecting = |key: &str, value: &str| {
        old().label("disk", "fast").pods([pod("web").set("spec.nodeSelector", json!({key: value}))])
    };
    assert_has(
        cluster![moved(), selecting(ZONE, "a")].plan().why("n"),
        &["zone In [b]", "needs topology.kubernetes.io/zone In [a]"],
    );
    assert_has(
        cluster![pool("general"), selecting("disk", "fast")].plan().why("n"),
        &["makes no node with disk In [fast]"],
    );
    let labelled = pool("general").set("spec.template.metadata.labels.disk", "fast");
    assert_eq!(cluster![labelled, selecting("disk", "fast")].plan().of("n"), "disrupt Drifted");

    let [claim, volume] = bound_volume("data");
    let term = json!({"matchExpressions": [{"key": "topology.ebs.csi.aws.com/zone", "operator": "In", "values": ["a"]}]});
    let db = pod("db").set(
        "spec.volumes",
        json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]),
    );
    let unlocated = cluster![moved(), old().pods([db]), node("other").label(ZONE, "b")];
    assert_has(unlocated.plan().note("n", "in-doubt"), &["shop/db-n has a volume"]);
    let located = unlocated
        .with(claim)
        .with(volume.set("spec.nodeAffinity.required.nodeSelectorTerms", json!([term])));
    assert_eq!(located.plan().of("n"), "blocked Drifted: no-replacement shop/db-n");
}

#[test]
fn a_pool_at_its_limit_replaces_like_for_like_and_one_over_it_or_with_larger_types_does_not() {
    let with = |limits: Value, pool: Object| {
        cluster![pool.set("spec.limits", limits), old(), node("m")].plan()
    };
    for limits in [json!({"cpu": 8}), json!({"memory": "32Gi"}), json!({"nodes": 2})] {
        let plan = with(limits, pool("general"));
        assert_eq!((&*plan.of("n"), plan.note("n", "in-doubt")), ("disrupt Drifted", ""));
    }
    let over = with(json!({"cpu": "7500m"}), pool("general"));
    assert_eq!(over.of("n"), "blocked Drifted: pool-limit general");
    assert_has(over.why("n"), &["uses 8 of its limits.cpu of 7.5"]);
    let larger = pool("general").requiring("karpenter.k8s.aws/instance-cpu", &["8", "16"]);
    assert_has(with(json!({"cpu": 8}), larger).why("n"), &["needs a limit of 12"]);
}

#[test]
fn releases_that_free_a_nodes_share_first_replace_it_with_a_smaller_one_over_the_limit() {
    let full = |node: Node| node.pods([pod("full").cpu("3900m")]);
    let small = node("m").label(TYPE, "small").with_node(|node| node.set("status.capacity.cpu", 2));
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
        let plan = scenario.with(old()).plan();
        assert_eq!(plan.of("n"), "disrupt Drifted");
        plan.note("n", "in-doubt").to_owned()
    };
    let newer = || cluster![pool("general").requiring(TYPE, &["newer"])];
    assert_has(&doubt(newer()), &["may have no instance type for shop/web-n"]);
    assert_eq!(doubt(newer().with(node("m").label(TYPE, "newer"))), "");
    assert_has(&doubt(cluster![pool("general").requiring(ZONE, &["z"])]), &[ZONE]);
    assert_has(
        &doubt(cluster![pool("general"), node("late").uninitialized().empty()]),
        &["late, which has not initialized"],
    );
    let over =
        pool("over").set("spec.limits.cpu", 7).set("spec.template.metadata.labels.team", "x");
    let own = || [pod("own").cpu("3").set("spec.nodeSelector.team", "x")];
    let jam = cluster![
        pool("general"),
        over,
        node("j").in_pool("over").drifted_for(600).pods(own()),
        node("k").in_pool("over")
    ];
    assert_has(&doubt(jam), &["keep retrying j"]);
}

#[test]
fn a_stranded_pod_of_a_leaving_node_stops_all_moves_and_no_empty_node() {
    let stranded = pod("db").set("spec.nodeSelector.disk", "gone");
    let plan = cluster![
        pool("general"),
        node("l").leaving("Drifted").pods([stranded]),
        old(),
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
    let plan =
        cluster![pool("general").condition("Ready", "False", 5), old().empty()].under("1.4").plan();
    assert_eq!(plan.node("n")["reason"], "Empty");
    let plan = cluster![
        pool("general").condition("Ready", "False", 5),
        old(),
        node("spare").unmanaged().empty()
    ]
    .plan();
    assert_eq!(plan.of("n"), "blocked Drifted: nodepool-not-ready general");
}

#[test]
fn a_static_pool_replaces_within_its_limit_unless_it_may_terminate_first() {
    let with = |limit: u32| {
        cluster![
            pool("general").set("spec.replicas", 2).set("spec.limits.nodes", limit),
            old(),
            node("m").drifted_for(5)
        ]
    };
    assert_eq!(with(2).plan().of("n"), "blocked Drifted: pool-limit general");
    assert_eq!((with(3).plan().picked(), with(4).plan().picked()), (vec!["n"], vec!["m", "n"]));
    let first = with(2)
        .config("karpenter: {version: '1.15', featureGates: {TerminateFirstDrift: true}}")
        .plan();
    assert_has(first.note("n", "terminates-first"), &["deleted before"]);
    assert_eq!(with(3).ask("simulate --for 1h -o json").json()["summary"]["rollout"]["left"], 0);
}

#[test]
fn a_static_pool_sheds_empty_nodes_first_and_past_budgets_and_holds() {
    let held = node("held").annotate("karpenter.sh/do-not-disrupt", "true");
    let with = |replicas: u32| {
        cluster![
            pool("general").limit("0").set("spec.replicas", replicas),
            held.clone(),
            node("idle").empty(),
            node("job").pods([pod("job").do_not_disrupt("true")])
        ]
    };
    assert_eq!(
        (with(2).plan().picked(), with(1).plan().picked()),
        (vec!["idle"], vec!["held", "idle"])
    );
    assert_eq!(with(1).plan().of("held"), "disrupt StaticScaleDown");
    assert_eq!(with(1).with(karpenter_pod("1.14.1", "")).plan().picked(), [""; 0]);
    let played = with(1).ask("simulate --for 1h -o json").json();
    assert_eq!(
        (&played["summary"]["disruptions"], &played["disruptions"][0]["replacement"]),
        (&json!(2), &Value::Null)
    );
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
            old().pods(web()),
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
    let together = cluster![pool("general"), old().pods([web.clone(), pod("db")])].plan();
    assert_has(together.note("n", "in-doubt"), &["affinity or spread of shop/web-n"]);
    let full = node("m").label(ZONE, "a").pods([pod("db").cpu("3900m")]);
    let apart = cluster![pool("general"), old().pods([web]), full].plan();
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
        tainted(pool("general")),
        old().pods([web.clone(), web]),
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
        cluster![pool("general"), old().label(key, "n").pods([db]), claim, volume].plan().of("n")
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
        let node =
            old().label(key, "x").pods([pod("web").set("spec.nodeSelector", json!({key: "x"}))]);
        assert_eq!(cluster![pool("general"), node].plan().node("n")["verdict"], "blocked");
    }
    let typed = pool("general").set("spec.template.metadata.labels", json!({TYPE: "other"}));
    assert_has(cluster![typed, old()].plan().note("n", "in-doubt"), &["instance type"]);
}

#[test]
fn picks_use_up_the_limit_of_the_pool_that_their_pods_move_to() {
    let second = node("second").drifted_for(5).label(TYPE, "large");
    let plan =
        cluster![tainted(pool("general")), pool("other").set("spec.limits.cpu", 4), old(), second]
            .plan();
    assert_eq!(plan.note("n", "in-doubt"), "");
    assert_has(plan.note("second", "in-doubt"), &["other is close to its limits"]);
}

#[test]
fn a_pool_over_its_limit_may_be_chosen_although_another_would_launch() {
    let plan = cluster![
        pool("general").set("spec.limits.cpu", 7).set("spec.weight", 1),
        pool("other"),
        old(),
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
    let scenario =
        cluster![pool("general"), pool("closed").set("spec.limits.cpu", 0), leaving, old()];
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
    let scenario = cluster![pool("general"), old().pods([with_device("train")])];
    let plan = scenario.plan();
    assert_eq!(plan.of("n"), "blocked Drifted: no-replacement shop/train-n");
    assert_has(plan.why("n"), &["IGNORE_DRA_REQUESTS"]);

    let mut karpenter = karpenter_pod("1.14.1", "");
    karpenter.0["spec"]["containers"][0]["env"][0] =
        json!({"name": "IGNORE_DRA_REQUESTS", "value": "false"});
    for heeding in
        [scenario.config("karpenter: {ignoreDRARequests: false}"), scenario.with(karpenter)]
    {
        assert_eq!(heeding.plan().of("n"), "disrupt Drifted");
    }
}

#[test]
fn such_a_pod_on_a_node_that_is_leaving_blocks_every_other() {
    let leaving = node("gone").leaving("Drifted").pods([with_device("train")]);
    let plan = cluster![pool("general"), old(), leaving].plan();
    assert_eq!(plan.of("n"), "blocked Drifted: no-replacement shop/train-gone");
}

fn shift(reason: &str, minutes_ago: i64) -> Object {
    event(reason, "NodePool", "general", minutes_ago)
        .set("message", "Zonal shift: offerings in zone a (euw1-az1) are changed for this NodePool")
}

#[test]
fn a_zonal_shift_blocks_its_zone_until_it_clears() {
    let scenario = cluster![pool("general"), old(), node("other").drifted().label(ZONE, "b")];
    let shifted = scenario.clone().with(shift("ZonalShiftActive", 30));
    let plan = shifted.plan();
    assert_eq!(
        [plan.of("n"), plan.of("other")],
        ["blocked Drifted: zonal-shift a", "disrupt Drifted"]
    );
    assert_eq!(
        cluster![].plan_from(shifted.ask("dump").ok().as_bytes()).unwrap().of("n"),
        plan.of("n")
    );

    let new = node("new")
        .label(ZONE, "a")
        .with_claim(|claim| claim.set("metadata.creationTimestamp", ago(5)));
    for sign_of_end in [Vec::from(shift("ZonalShiftCleared", 5)), new.into()] {
        assert_eq!(shifted.clone().with(sign_of_end).plan().of("n"), "disrupt Drifted");
    }
}

#[test]
fn a_shift_that_the_controller_remembers_counts_for_three_days() {
    let of = |hours: i64| {
        let remembered = history(json!({"zonalShifts": {"a": ago(hours * 60)}}));
        let old = old().with_claim(|claim| claim.set("metadata.creationTimestamp", ago(6000)));
        cluster![pool("general"), old, remembered].plan().of("n")
    };
    assert_eq!([71, 72].map(of), ["blocked Drifted: zonal-shift a", "disrupt Drifted"]);
}

#[test]
fn no_replacement_is_planned_in_a_shifted_zone() {
    let only_there = json!([{"key": ZONE, "operator": "In", "values": ["a"]}]);
    let general = pool("general").set("spec.template.spec.requirements", only_there);
    let plan =
        cluster![general, node("n").drifted().label(ZONE, "b"), shift("ZonalShiftActive", 1)]
            .plan();
    assert_has(plan.why("n"), &["only in a, which AWS has shifted away from"]);
}
