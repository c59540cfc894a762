//! `Underutilized` is claimed only where the pods are shown to fit elsewhere.

use crate::support::*;

/// A node that takes pods and is no candidate, with three CPUs free.
fn spare() -> Node {
    node("spare").unmanaged().pods([pod("base")])
}

fn scenario(pod: Object, spare: Node) -> Scenario {
    cluster![pool("general").consolidating(), node("n").pods([pod]), spare]
}

#[track_caller]
fn fits(scenario: Scenario) -> bool {
    match &*scenario.plan().of("n") {
        "disrupt Underutilized" => true,
        "keep" => false,
        other => panic!("{other}"),
    }
}

fn container(name: &str, cpu: &str) -> Value {
    json!({"name": name, "resources": {"requests": {"cpu": cpu}}})
}

fn sidecar(cpu: &str) -> Value {
    Object(container("sidecar", cpu)).set("restartPolicy", "Always").0
}

#[test]
fn requests_are_counted_as_the_scheduler_counts_them() {
    let init = |containers| pod("a").set("spec.initContainers", containers);
    let resized = json!([container("main", "3100m")]);
    for (pod, expected) in [
        (pod("a").cpu("3"), true),
        (pod("a").cpu("3001m"), false),
        (pod("a").set("spec.containers.0.resources", json!({"limits": {"memory": "17Gi"}})), false),
        (
            pod("a").set("spec.containers", json!([container("a", "2"), container("b", "1.1")])),
            false,
        ),
        (init(json!([container("a", "3"), container("b", "3")])), true),
        (init(json!([container("a", "3.1")])), false),
        (init(json!([sidecar("2.1")])), false),
        (init(json!([sidecar("1"), container("a", "2.1")])), false),
        (init(json!([container("a", "2.1"), sidecar("1")])), true),
        (pod("a").cpu("2.9").set("spec.overhead.cpu", "200m"), false),
        (pod("a").set("spec.resources.requests.cpu", 4), false),
        (pod("a").set("status.containerStatuses", resized), false),
    ] {
        assert_eq!(fits(scenario(pod.clone(), spare())), expected, "{pod:?}");
    }
}

fn spare_with(allocatable: Value) -> Node {
    spare().with_node(|node| node.set("status.allocatable", allocatable))
}

#[test]
fn an_extended_resource_must_be_free_too() {
    let gpu =
        |app| pod(app).set("spec.containers.0.resources.requests", json!({"example.com/gpu": 1}));
    let with_gpu = spare_with(json!({"cpu": 4, "pods": 9, "example.com/gpu": 1}));
    assert!(!fits(scenario(gpu("a"), spare())));
    assert!(fits(scenario(gpu("a"), with_gpu.clone())));
    assert!(!fits(scenario(gpu("a"), with_gpu.clone().pods([gpu("b")]))));
    assert!(fits(scenario(gpu("a"), with_gpu.pods([gpu("b").set("status.phase", "Succeeded")]))));
}

#[test]
fn a_node_at_its_pod_count_takes_no_more_pods() {
    assert!(!fits(scenario(pod("a"), spare_with(json!({"cpu": 4, "pods": 1})))));
}

fn spare_of_generation_6() -> Node {
    spare().label("generation", "6")
}

#[test]
fn a_hard_taint_keeps_out_the_pods_that_do_not_tolerate_it() {
    let tolerant = pod("a").set("spec.tolerations", json!([{"key": "ci", "operator": "Exists"}]));
    assert!(!fits(scenario(pod("a"), spare().taint("ci", "NoExecute"))));
    assert!(fits(scenario(tolerant, spare().taint("ci", "NoExecute"))));
    assert!(fits(scenario(pod("a"), spare().taint("ci", "PreferNoSchedule"))));
}

#[test]
fn a_node_selector_must_match() {
    assert!(fits(scenario(
        pod("a").set("spec.nodeSelector.generation", "6"),
        spare_of_generation_6()
    )));
    assert!(!fits(scenario(
        pod("a").set("spec.nodeSelector.generation", "7"),
        spare_of_generation_6()
    )));
}

#[test]
fn a_required_node_affinity_must_match() {
    let term = |operator, value| json!({"matchExpressions": [{"key": "generation", "operator": operator, "values": [value]}]});
    let named = |name| json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [name]}]});
    for (terms, expected) in [
        (json!([term("Gt", "5")]), true),
        (json!([term("Lt", "6")]), false),
        (json!([term("In", "5"), term("NotIn", "5")]), true),
        (json!([named("spare")]), true),
        (json!([named("n")]), false),
        (json!([{}]), false),
    ] {
        let path = "spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms";
        assert_eq!(
            fits(scenario(pod("a").set(path, terms.clone()), spare_of_generation_6())),
            expected,
            "{terms}"
        );
    }
}

#[test]
fn a_node_that_is_going_starting_or_settling_offers_no_room() {
    let other = || node("other").in_pool("slow").pods([pod("base").cpu("100m")]);
    let with =
        |other: Node| fits(scenario(pod("a"), other).with(pool("slow").consolidate_after("1h")));
    assert!(with(other()));
    assert!(!with(other().with_claim(|claim| claim.deleted(1))));
    assert!(!with(other().drifted()));
    assert!(!with(other().uninitialized()));
    assert!(!with(other().last_pod_event(59)));
    assert!(!with(other().condition("Ready", "False", 1)));
    assert!(!with(other().with_node(|node| node.set("spec.unschedulable", true))));
}

fn room_for_one_more_cpu() -> Scenario {
    scenario(pod("a").cpu("2"), spare())
}

#[test]
fn pending_pods_compete_for_the_room() {
    let pending = |cpu| pod("pending").cpu(cpu).set("status", json!({"phase": "Pending"}));
    assert!(fits(room_for_one_more_cpu().with(pending("1"))));
    assert!(!fits(room_for_one_more_cpu().with(pending("2"))));
    assert!(fits(room_for_one_more_cpu().with(pending("64"))));
    assert!(fits(
        room_for_one_more_cpu()
            .with(pending("2").set("spec.schedulingGates", json!([{"name": "quota"}])))
    ));
}

#[test]
fn the_pods_of_leaving_and_picked_nodes_compete_for_the_room() {
    assert!(!fits(room_for_one_more_cpu().with(node("going").leaving("Drifted"))));
    assert!(!fits(room_for_one_more_cpu().with(node("picked").drifted())));
}

#[test]
fn room_is_given_away_once_and_the_cheapest_node_goes_first() {
    let light = |name, pods| node(name).pods(vec![pod("a").cpu("500m"); pods]);
    let plan = cluster![
        pool("general").consolidating(),
        light("a", 4),
        light("b", 3),
        light("c", 2),
        light("d", 5)
    ]
    .plan();
    assert_eq!(plan.picked(), ["b", "c"]);
    assert_eq!([plan.of("a"), plan.of("d")], ["keep"; 2]);
}

#[test]
fn a_candidate_that_is_held_takes_no_room() {
    let held = node("a").pods([pod("job").cpu("3").do_not_disrupt("true")]);
    let plan = cluster![pool("general").consolidating(), held, node("b"), spare()].plan();
    assert_eq!(plan.of("a"), "blocked Underutilized: pod-do-not-disrupt shop/job-a");
    assert_eq!(plan.of("b"), "disrupt Underutilized");
}

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

fn repelling(app: &str, key: &str) -> Value {
    let term = json!({"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": key});
    json!({REQUIRED: [term]})
}

#[test]
fn a_constraint_that_is_not_modelled_fits_nowhere_and_the_plan_says_so() {
    let mut in_some_namespaces = repelling("b", "zone");
    in_some_namespaces[REQUIRED][0]["namespaceSelector"] = json!({"matchLabels": {"team": "a"}});
    for (path, value, words) in [
        ("spec.affinity.podAffinity", in_some_namespaces, "pod affinity with a namespaceSelector"),
        (
            "spec.volumes",
            json!([{"persistentVolumeClaim": {"claimName": "data"}}]),
            "a volume claim",
        ),
        ("spec.volumes", json!([{"ephemeral": {}}]), "a volume claim"),
        ("spec.resourceClaims", json!([{"name": "gpu"}]), "a resource claim"),
    ] {
        let plan = scenario(pod("a").set(path, value), spare()).plan();
        assert_eq!(plan.of("n"), "keep");
        assert_has(&plan.node("n")["notes"].to_string(), &["fit-not-checked", "shop/a-n", words]);
        assert_has(&plan.plan.table().to_string(), &["Not checked for Underutilized"]);
    }
}

#[test]
fn a_soft_spread_or_a_container_port_does_not_stop_the_check() {
    let soft = pod("a")
        .set("spec.topologySpreadConstraints", json!([{"whenUnsatisfiable": "ScheduleAnyway", "maxSkew": 1, "topologyKey": "rack", "labelSelector": {}}]));
    assert!(fits(scenario(
        soft.set("spec.containers.0.ports", json!([{"containerPort": 80}])),
        spare()
    )));
}

#[test]
fn a_running_pods_anti_affinity_closes_its_whole_domain() {
    let loner = |zone| {
        let pod =
            pod("loner").cpu("4").set("spec.affinity.podAntiAffinity", repelling("a", "zone"));
        node("far").unmanaged().label("zone", zone).pods([pod])
    };
    assert!(!fits(scenario(pod("a"), spare().label("zone", "1")).with(loner("1"))));
    assert!(fits(scenario(pod("a"), spare().label("zone", "1")).with(loner("2"))));
    assert!(fits(scenario(pod("b"), spare().label("zone", "1")).with(loner("1"))));
}

#[test]
fn under_balanced_the_plan_says_that_karpenter_may_decline() {
    let balanced = pool("general").set("spec.disruption.consolidationPolicy", "Balanced");
    let plan = cluster![balanced, node("n"), spare()].plan();
    assert_eq!(plan.of("n"), "disrupt Underutilized");
    assert_eq!(plan.node("n")["notes"][0]["kind"], "balanced-may-decline");
}

#[test]
fn no_room_is_kept_for_a_pod_that_may_never_leave_its_node() {
    let beside = |stuck: Object| {
        scenario(pod("a").cpu("2"), spare())
            .with(node("going").leaving("Drifted").pods([stuck.cpu("2")]))
    };
    let walled = |spec: &str, value: Value| beside(pod("db")).with(pdb("db", 0).set(spec, value));
    assert!(fits(beside(pod("job").do_not_disrupt("true"))));
    assert!(fits(walled("spec.maxUnavailable", json!(0))));
    assert!(fits(walled("spec.minAvailable", json!("100%"))));
    assert!(!fits(walled("spec.minAvailable", json!(1))));
}

#[test]
fn a_pending_pods_constraint_does_not_stop_the_check_of_a_node() {
    let claiming = pod("pending").set("spec.volumes", json!([{"ephemeral": {}}]));
    assert!(fits(scenario(pod("a"), spare()).with(claiming)));
}

#[test]
fn a_pick_names_the_node_on_which_its_own_pods_end_up() {
    let light = |name| node(name).pods([pod("a")]);
    let plan = cluster![pool("general").consolidating(), light("a"), light("b"), light("c")].plan();
    assert_eq!([&plan.node("a")["cause"], &plan.node("b")["cause"]], ["its pod fits on c"; 2]);
}

fn pod_with_port(app: &str, port: Value) -> Object {
    pod(app).set("spec.containers.0.ports", json!([port]))
}

#[test]
fn a_host_port_is_taken_once_for_each_address_and_protocol() {
    let beside = |port: Value| {
        fits(scenario(
            pod_with_port("a", json!({"hostPort": 80, "hostIP": "10.0.0.1"})),
            spare().pods([pod_with_port("b", port)]),
        ))
    };
    assert!(!beside(json!({"hostPort": 80})));
    assert!(beside(json!({"hostPort": 80, "protocol": "UDP"})));
    assert!(beside(json!({"hostPort": 80, "hostIP": "10.0.0.2"})));
    assert!(beside(json!({"containerPort": 80})));
}

#[test]
fn on_the_host_network_a_container_port_is_a_host_port() {
    let two =
        vec![pod_with_port("a", json!({"containerPort": 80})).set("spec.hostNetwork", true); 2];
    assert!(!fits(cluster![pool("general").consolidating(), node("n").pods(two), spare()]));
}

fn in_zones(own: impl IntoIterator<Item = Object>, others: [(&str, Vec<Object>); 2]) -> Scenario {
    let others = (0..).zip(others).map(|(number, (zone, pods))| {
        node(&format!("other{number}")).unmanaged().label("zone", zone).pods(pods)
    });
    cluster![pool("general").consolidating(), node("n").label("zone", "1").pods(own)]
        .with_all(others)
}

#[test]
fn affinity_follows_the_pods_that_move_too() {
    let near = |app, other| pod(app).set("spec.affinity.podAffinity", repelling(other, "zone"));
    let full = |app| pod(app).cpu("4");
    assert!(fits(in_zones([near("a", "b")], [("2", vec![full("b")]), ("2", vec![])])));
    assert!(!fits(in_zones([near("a", "b")], [("2", vec![full("b")]), ("3", vec![])])));
    // The larger one has to wait for the smaller.
    assert!(fits(in_zones([near("a", "b").cpu("2"), pod("b")], [("2", vec![]), ("3", vec![])])));
    assert!(fits(in_zones([near("a", "a")], [("2", vec![]), ("3", vec![])])));
    assert!(!fits(in_zones([near("a", "b")], [("1", vec![]), ("1", vec![pod("b").deleted(0)])])));
}

#[test]
fn a_pods_own_anti_affinity_does_not_count_its_old_place() {
    let apart = || pod("a").set("spec.affinity.podAntiAffinity", repelling("a", "zone"));
    assert!(fits(in_zones([apart()], [("1", vec![]), ("2", vec![apart()])])));
    assert!(!fits(in_zones([apart()], [("2", vec![]), ("2", vec![pod("a")])])));
    assert!(!fits(in_zones([apart(), apart()], [("2", vec![]), ("2", vec![])])));
}

#[test]
fn spread_counts_the_zone_that_is_left_behind() {
    let spread = |skew: u32| {
        let constraint = json!({"maxSkew": skew, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {"matchLabels": {"app": "a"}}});
        pod("a").set("spec.topologySpreadConstraints", json!([constraint]))
    };
    assert!(!fits(in_zones([spread(1)], [("2", vec![pod("a")]), ("3", vec![pod("a")])])));
    assert!(fits(in_zones([spread(2)], [("2", vec![pod("a")]), ("3", vec![pod("a")])])));
    assert!(fits(in_zones([spread(1)], [("1", vec![]), ("3", vec![pod("a")])])));
    let of_this_revision = spread(1)
        .label("hash", "new")
        .set("spec.topologySpreadConstraints.0.matchLabelKeys", json!(["hash"]));
    assert!(fits(in_zones([of_this_revision], [("2", vec![pod("a")]), ("3", vec![pod("a")])])));
}

#[test]
fn a_bound_volume_ties_its_pod_to_its_zone() {
    let with = |volume: fn(Object) -> Object, zone: &str| {
        let [claim, bound] = bound_volume("data");
        let stateful =
            pod("a").set("spec.volumes", json!([{"persistentVolumeClaim": {"claimName": "data"}}]));
        fits(
            scenario(stateful, spare().label("topology.kubernetes.io/zone", zone))
                .with(claim)
                .with(volume(bound)),
        )
    };
    let by_affinity = |volume: Object| {
        let term = json!({"matchExpressions": [{"key": "topology.kubernetes.io/zone", "operator": "In", "values": ["1"]}]});
        volume.set("spec.nodeAffinity.required.nodeSelectorTerms", json!([term]))
    };
    let by_label = |volume: Object| volume.label("failure-domain.beta.kubernetes.io/zone", "1__3");
    assert_eq!(
        [
            with(by_affinity, "1"),
            with(by_affinity, "2"),
            with(by_label, "3"),
            with(by_label, "2"),
            with(|volume| volume, "2")
        ],
        [true, false, true, false, true]
    );
}

#[test]
fn a_pod_that_an_earlier_picks_pod_needs_stays_in_its_zone() {
    let near = pod("p").set("spec.affinity.podAffinity", repelling("q", "zone"));
    let scenario = in_zones([near], [("1", vec![pod("base").cpu("3")]), ("2", vec![])]);
    let plan = scenario.with(node("o").label("zone", "1").pods([pod("q").cpu("4")])).plan();
    assert_eq!([plan.of("n"), plan.of("o")], ["disrupt Underutilized", "keep"]);
}

#[test]
fn a_pod_whose_node_is_replaced_may_stay_in_its_zone() {
    let apart = || pod("a").set("spec.affinity.podAntiAffinity", repelling("a", "zone"));
    let going = node("going").label("zone", "3").leaving("Drifted").pods([apart()]);
    assert!(!fits(in_zones([apart()], [("2", vec![]), ("3", vec![])]).with(going)));
}

#[test]
fn a_pod_that_may_be_on_either_of_two_nodes_counts_once_in_their_zone() {
    let constraint = json!({"maxSkew": 2, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {"matchLabels": {"app": "a"}}});
    let spread = pod("a").set("spec.topologySpreadConstraints", json!([constraint]));
    let going = node("going").label("zone", "2").leaving("Drifted").pods([pod("a")]);
    assert!(fits(in_zones([spread], [("2", vec![]), ("2", vec![])]).with(going)));
}

#[test]
fn a_want_of_room_for_several_pods_blames_no_single_one() {
    let plan = cluster![
        pool("general").consolidating(),
        node("n").pods([pod("a").cpu("2"), pod("b").cpu("2")]),
        spare()
    ]
    .plan();
    let message =
        "not Underutilized: the other nodes lack the CPU for all its pods as large as shop/b-n";
    assert_eq!(plan.node("n")["notes"][0], json!({"kind": "no-room", "message": message}));
}

#[test]
fn of_many_pods_that_avoid_each_other_as_many_move_as_there_are_free_nodes() {
    let term = json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "web"}}});
    let web = pod("web").cpu("100m").set(
        "spec.affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution",
        json!([term]),
    );
    let nodes = (0..150).map(|number| {
        let name = format!("n{number:03}");
        let node = if number % 50 == 20 {
            node(&name).unmanaged().empty()
        } else {
            node(&name).pods([web.clone()])
        };
        node.label("kubernetes.io/hostname", &name)
    });
    let plan = cluster![pool("general").consolidating()].with_all(nodes).plan();
    assert_eq!(plan.picked(), ["n000", "n001", "n002"]);
}
