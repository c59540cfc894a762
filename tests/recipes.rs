//! Each of the manual's recipes does what its heading says.

use crate::support::*;

fn recipe(heading: &str, scenario: Scenario) -> Answer {
    let page = std::fs::read_to_string(format!("{ROOT}/docs/cel.md")).unwrap();
    let (_, section) = page.split_once(&format!("## {heading}")).unwrap();
    let config = section.split("```").nth(1).unwrap().strip_prefix("yaml\nversion: 1").unwrap();
    let plan = scenario.config(config).plan();
    assert!(!plan.plan.is_degraded(), "{:?}", plan.plan.plugins);
    plan
}

fn named(api_version: &str, kind: &str, name: &str) -> Object {
    Object(
        json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": "shop"}}),
    )
}

fn running(name: &str, pod: Object) -> Node {
    node(name).drifted().pods([pod.cpu("3")])
}

fn of_deployment(name: &str) -> Object {
    let owner =
        json!([{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": format!("{name}-5f7")}]);
    pod(name).label("pod-template-hash", "5f7").set("metadata.ownerReferences", owner)
}

#[test]
fn halt_on_alerts() {
    let under = |alerts| {
        recipe(
            "Halt on alerts",
            cluster![pool("general"), node("n").drifted(), frozen_fact("alerts", alerts)],
        )
    };
    assert_eq!(under(json!([])).picked(), ["n"]);
    assert_eq!(
        under(json!([{"labels": {"alertname": "Errors"}, "value": 1}])).why("n"),
        "halt-on-alerts: Errors is firing"
    );
}

#[test]
fn one_node_first() {
    assert_eq!(
        recipe(
            "One node first",
            cluster![pool("general"), node("a").drifted(), node("b").drifted()]
        )
        .picked(),
        ["a"]
    );
}

#[test]
fn spare_a_kafka_broker() {
    let kafka = |name| named("kafka.strimzi.io/v1beta2", "Kafka", name);
    let brokers = ["ready", "sick", "starting", "unknown"]
        .map(|name| running(name, pod("kafka").label("strimzi.io/cluster", name)));
    let scenario = cluster![
        pool("general"),
        node("plain").drifted(),
        kafka("ready").condition("Ready", "True", 5),
        kafka("sick").condition("NotReady", "True", 5),
        kafka("starting")
    ];
    assert_eq!(recipe("Spare a Kafka", scenario.with_all(brokers)).picked(), ["plain", "ready"]);
}

#[test]
fn wait_for_deployments_and_pending_pods() {
    let deployment = |name, updated: Value| {
        named("apps/v1", "Deployment", name)
            .set("spec.replicas", 3)
            .set("status.updatedReplicas", updated)
    };
    let nodes = ["calm", "rolling", "just-begun", "surging", "orphaned"]
        .map(|name| running(name, of_deployment(name)));
    let scenario = cluster![
        pool("general"),
        deployment("calm", json!(3)),
        deployment("rolling", json!(1)),
        deployment("surging", json!(3)).set("status.replicas", 4),
        deployment("just-begun", Value::Null)
    ]
    .with_all(nodes);
    let with_pending = |minutes| {
        let waiting = pod("new")
            .set("status", json!({"phase": "Pending"}))
            .set("metadata.creationTimestamp", ago(minutes));
        recipe("Wait for Deployments", scenario.clone().with(waiting))
    };
    assert_eq!(with_pending(1).picked(), ["calm", "orphaned"]);
    assert_has(with_pending(3).why("calm"), &["pods are waiting for a node"]);
}

#[test]
fn replace_nodes_with_a_cve() {
    let booted = |image: &str| node(image).with_claim(|claim| claim.set("status.imageID", image));
    let scenario = cluster![
        pool("general"),
        booted("ami-bad"),
        booted("ami-good"),
        node("unknown"),
        frozen_fact("cves", json!({"images": ["ami-bad"]}))
    ];
    let plan = recipe("Replace nodes whose image", scenario);
    assert_eq!((plan.picked(), &*plan.of("ami-bad")), (vec!["ami-bad"], "disrupt Vulnerable"));
}

#[test]
fn replace_the_dearest_first() {
    let machine = |name, cpus| prices::priced(name, cpus, &["1"]).drifted();
    let scenario = cluster![
        prices::catalog(),
        pool("general").limit("1"),
        machine("a", 2),
        machine("b", 8),
        node("unlabelled").drifted()
    ];
    let plan = recipe("Replace the dearest", scenario);
    assert_eq!(plan.picked(), ["b"]);
    assert_eq!(["a", "b", "unlabelled"].map(|name| plan.node(name)["score"].clone()), [2, 8, 0]);
}

#[test]
fn not_the_same_workload_twice_in_a_day() {
    let moved = |name: &str, minutes| json!({"node": name, "claim": name, "startedAt": ago(minutes), "workloads": [format!("shop/Deployment/{name}")]});
    let scenario = cluster![
        pool("general"),
        history(json!({"disruptions": [moved("earlier", 1441), moved("today", 1439)]})),
        running("a", of_deployment("earlier")),
        running("b-after-a-pick", of_deployment("earlier")),
        running("c", of_deployment("today")),
        running("d-overdue", of_deployment("today")).drifted_for(7 * 1440).aged(20_000),
        running("e-leaving", of_deployment("now")).leaving("Drifted"),
        running("f", of_deployment("now")),
    ];
    assert_eq!(recipe("Not the same workload", scenario).picked(), ["a", "d-overdue"]);
}

#[test]
fn one_zone_of_a_quorum_at_a_time() {
    let member = |name, zone| running(name, pod("etcd")).label(ZONE, zone);
    let others = cluster![pool("general"), member("b1", "b"), node("plain").drifted()];
    let under = |first: Node| recipe("One zone of a quorum", others.clone().with(first));
    let two_in_a = under(member("a1", "a").drifted_for(90));
    assert_eq!(two_in_a.picked(), ["a1", "plain"]);
    assert_has(two_in_a.why("b1"), &["another zone"]);
    assert_eq!(under(member("b2", "b")).picked(), ["b1", "b2", "plain"]);
    assert_eq!(under(member("a1", "a").leaving("Drifted")).picked(), ["plain"]);
    let waiting = pod("etcd").set("status", json!({"phase": "Pending"}));
    assert_has(recipe("One zone of a quorum", others.with(waiting)).why("b1"), &["has no node"]);
}

#[test]
fn a_teams_hours() {
    let ours = running("ours", pod("api").set("metadata.namespace", "pay"));
    let scenario = cluster![pool("general"), ours, node("theirs").drifted()];
    let at_night = recipe("A team's hours", scenario.clone());
    assert_eq!(
        at_night.of("ours"),
        "blocked Drifted: plugin-veto pay/hours until 2027-03-11T01:00:00Z"
    );
    assert_eq!(at_night.picked(), ["theirs"]);
    assert_eq!(
        recipe("A team's hours", scenario.at("2027-03-11T01:00:00Z")).picked(),
        ["ours", "theirs"]
    );
}

#[test]
fn a_threshold_on_savings() {
    let under = |node| recipe("A threshold on savings", prices::priced_cluster().with(node));
    assert_eq!(under(prices::oversized()).picked(), ["n"]);
    let nearly_as_dear = prices::catalog().set("types.c1.prices.on-demand", 0.15);
    let scenario =
        cluster![nearly_as_dear, prices::priced_pool("general"), prices::priced("n", 2, &["500m"])];
    assert_eq!(scenario.plan().picked(), ["n"]);
    assert_has(recipe("A threshold on savings", scenario).why("n"), &["too little"]);
}

#[test]
fn pools_in_order() {
    let drifted = |name: &str| node(name).in_pool(name).drifted();
    let later = cluster![
        pool("dev"),
        pool("staging"),
        pool("prod-a"),
        pool("prod-b"),
        drifted("staging"),
        drifted("prod-a")
    ];
    let under = |first: Node| recipe("Pools in order", later.clone().with(first));
    assert_eq!(under(drifted("dev")).picked(), ["dev"]);
    assert_eq!(under(node("dev").in_pool("dev")).picked(), ["staging"]);
}
