//! `explain` goes on to the cause: of a node's state, and of a pod's end. Each answer is the same from a dump.

use crate::support::*;

#[track_caller]
fn explain(scenario: &Scenario, name: &str) -> String {
    let answer = scenario.ask(&format!("explain {name} -o json")).json();
    assert_fits_schema(if name.contains('/') { "explain-pods" } else { "explain" }, &answer);
    let folder = Folder::new();
    folder.write("dump.json", scenario.ask("dump").ok());
    assert_eq!(
        folder.run(&format!("explain {name} -f dump.json --at {NOW} -o json")).json(),
        answer
    );
    Vec::from_iter(scenario.ask(&format!("explain {name}")).ok().split_whitespace()).join(" ")
}

fn drifted_as(kind: &str) -> Node {
    node("n").with_claim(|claim| claim.condition_with_reason("Drifted", "True", kind, 20))
}

fn on_pod(reason: &str, pod: &str, minutes_ago: i64, message: &str) -> Object {
    event(reason, "Pod", pod, minutes_ago)
        .set("metadata.namespace", "shop")
        .set("involvedObject.namespace", "shop")
        .set("message", message)
}

fn draining(name: &str, reason: &str) -> Node {
    node(name).leaving_for(reason, 15).with_claim(|claim| claim.deleted(15))
}

fn pending(app: &str, minutes: i64) -> Object {
    let unschedulable =
        json!({"type": "PodScheduled", "status": "False", "message": "0/2 nodes are available"});
    pod(app)
        .set("status", json!({"phase": "Pending", "conditions": [unschedulable]}))
        .set("metadata.creationTimestamp", ago(minutes))
}

#[test]
fn a_drifted_image_names_the_class_its_selector_and_both_images() {
    let class = node_class("al2023", "").set("status.amis", json!([{"id": "ami-new"}]));
    let old = drifted_as("AMIDrift")
        .on_aws("v1.33.0")
        .with_claim(|claim| claim.set("status.imageID", "ami-old"));
    assert_has(
        &explain(&cluster![pool("general"), class, old], "n"),
        &["runs ami-old", "EC2NodeClass default", "alias al2023@latest", "gives ami-new"],
    );
}

#[test]
fn drifted_requirements_name_a_well_known_label_that_is_missing() {
    let general = pool("general").requiring(ZONE, &["a"]);
    assert_has(
        &explain(&cluster![general.clone(), drifted_as("RequirementsDrifted")], "n"),
        &[ZONE, "no such label"],
    );
    assert!(!explain(&cluster![general, drifted_as("AMIDrift")], "n").contains("no such label"));
}

#[test]
fn an_empty_node_names_who_cordoned_it_and_the_recommendation_before() {
    let fields = json!([{"manager": "node-termination-handler", "time": ago(9), "fieldsV1": {"f:spec": {"f:unschedulable": {}}}}]);
    let emptied = node("n").empty().with_node(|node| {
        node.set("spec.unschedulable", true).set("metadata.managedFields", fields)
    });
    let scenario =
        cluster![pool("general"), emptied, event("SpotRebalanceRecommendation", "Node", "n", 10)];
    assert_has(
        &explain(&scenario, "n"),
        &[
            "cordoned by node-termination-handler",
            "has emptied it",
            &format!("rebalance at {}", ago(10)),
        ],
    );
}

#[test]
fn a_node_that_has_lost_its_claim_is_told_from_one_that_never_had_one() {
    let scenario =
        cluster![pool("general"), sick("ghost", 90).launched_by_hand(), node("system").unmanaged()];
    assert_has(
        &explain(&scenario, "ghost"),
        &["NodePool general", "lost its NodeClaim", &ago(90), "kubectl delete node ghost"],
    );
    assert!(!explain(&scenario, "system").contains("kubectl delete"));
}

#[test]
fn a_claim_is_found_by_the_name_of_the_node_that_it_has_lost() {
    let lost = node("n").without_its_node().with_claim(|claim| claim.set("status.nodeName", "n"));
    assert_has(&explain(&cluster![pool("general"), lost], "n"), &["claim-n"]);
}

#[test]
fn a_protected_pod_that_came_after_the_decision_is_named_with_both_times() {
    let with_start = |minutes| {
        let build = pod("build").do_not_disrupt("true").set("status.startTime", ago(minutes));
        cluster![pool("general"), draining("n", "Empty").pods([build])]
    };
    for name in ["n", "shop/build-n"] {
        assert_has(
            &explain(&with_start(14), name),
            &["shop/build-n was bound", &ago(14), "1m after", "too late"],
        );
    }
    assert!(!explain(&with_start(60), "n").contains("too late"));
}

#[test]
fn a_nomination_that_lasts_names_its_length_and_the_pod_that_cannot_move() {
    let nominated = |minutes| {
        event("DisruptionBlocked", "Node", "spare", 1)
            .set("message", "Node is nominated for a pending pod")
            .set("firstTimestamp", ago(minutes))
    };
    let stuck = draining("old", "Drifted").pods([pod("job").do_not_disrupt("true")]);
    let nomination = on_pod(
        "Nominated",
        "job-old",
        1,
        "Pod should schedule on: nodeclaim/claim-spare, node/spare",
    );
    let scenario = cluster![pool("general"), node("spare").empty(), stuck, nomination];
    let lasting = explain(&scenario.clone().with(nominated(1801)), "spare");
    assert_has(
        &lasting,
        &["kept nominating it for 30h", "That is for shop/job-old", "leaving node old"],
    );
    assert!(!explain(&scenario.with(nominated(1)), "spare").contains("kept nominating"));
}

#[test]
fn a_replacement_that_is_consolidated_again_names_the_setting() {
    let scenario = cluster![
        pool("general"),
        node("n").aged(7).empty(),
        event("DisruptionTerminating", "Node", "before", 7)
            .set("message", "Disrupting Node: Underutilized")
    ];
    assert_has(
        &explain(&scenario, "n"),
        &["age of 7m", "have replaced before", "consolidateAfter", "minAge"],
    );
}

#[test]
fn a_stuck_drain_names_the_successor_that_its_pdb_waits_for_and_why() {
    let scenario = cluster![
        pool("general"),
        draining("n", "Drifted").pods([pod("db")]),
        pdb("db", 0),
        pending("db", 11)
    ];
    assert_has(
        &explain(&scenario, "n"),
        &["waits for shop/db,", "Pending for 11m", "0/2 nodes are available"],
    );
    let refusal = on_pod("FailedScheduling", "db", 1, "all available instance types exceed limits")
        .set("source.component", "karpenter");
    assert_has(&explain(&scenario.with(refusal), "shop/db-n"), &["exceed limits"]);
}

#[test]
fn a_pdb_that_waits_for_a_crashing_pod_says_so() {
    let waiting = json!([{"name": "main", "state": {"waiting": {"reason": "CrashLoopBackOff"}}}]);
    let crashing =
        pod("db").condition("Ready", "False", 30).set("status.containerStatuses", waiting);
    let scenario = cluster![
        pool("general"),
        node("n").drifted().pods([pod("db")]),
        node("m").pods([crashing]),
        pdb("db", 0)
    ];
    assert_has(&explain(&scenario, "n"), &["shop/db-m", "not ready for 30m", "CrashLoopBackOff"]);
}

#[test]
fn nodes_that_leave_the_load_balancer_together_are_named() {
    let edge = |name| node(name).drifted().pods([pod("ingress").cpu("3")]);
    let under = |limit| explain(&cluster![pool("general").limit(limit), edge("a"), edge("b")], "a");
    assert_has(&under("2"), &["shop/ReplicaSet/ingress go together: a, b", "load balancers"]);
    assert!(!under("1").contains("load balancers"));
}

#[test]
fn a_workload_says_for_each_pod_when_it_will_move() {
    let scenario = cluster![
        pool("general").limit("1"),
        node("a").drifted_for(90),
        node("b").drifted(),
        node("c"),
        node("d").unmanaged()
    ];
    let text = explain(&scenario, "shop/web");
    assert_has(
        &text,
        &[
            "shop/web-a: running, on a Its node goes now as Drifted",
            "gets 30s to stop",
            "on b Its node is to go as Drifted, and cannot yet",
            "on c Its node has no reason to go now. Its node expires",
            "never moves it",
        ],
    );
    assert_eq!(explain(&scenario, "shop/replicasets/web"), text);
    assert_has(&scenario.ask("explain shop/wbe").refused(), &["did you mean \"shop/web\""]);
    assert_has(&scenario.ask("explain node/a").ok(), &["a: disrupt Drifted"]);
}

#[test]
fn a_pod_that_is_gone_is_traced_to_its_nodes_disruption() {
    let went = json!({"node": "old", "claim": "claim-old", "reason": "Drifted", "startedAt": ago(20), "cause": "it had a new image", "workloads": ["shop/Deployment/api"]});
    let scenario = cluster![pool("general"), node("n"), history(json!({"disruptions": [went]}))];
    assert_has(
        &explain(&scenario, "shop/api-5f7-x"),
        &["no Event tells", "moved pods of shop/Deployment/api", "old began to go"],
    );
    let evicted = on_pod("Evicted", "api-5f7-x", 19, "Evicted pod: Drifted")
        .set("source.component", "karpenter");
    let stopped =
        on_pod("Killing", "api-5f7-x", 18, "Stopping container main").set("source.host", "old");
    assert_has(
        &explain(&scenario.with(evicted).with(stopped), "shop/api-5f7-x"),
        &["gone, on old", "karpenter reported Evicted", "as Drifted: it had a new image"],
    );
}

#[test]
fn a_pod_that_its_owner_deleted_is_not_blamed_on_karpenter() {
    let stopped =
        on_pod("Killing", "web-old", 5, "Stopping container main").set("source.host", "n");
    assert_has(
        &explain(&cluster![pool("general"), node("n"), stopped], "shop/web-old"),
        &["Karpenter was not disrupting its node"],
    );
}

#[test]
fn history_has_lives_workloads_churn_and_a_deletion_by_hand() {
    let went = |name: &str, workload: &str| json!({"node": name, "claim": name, "pool": "general", "reason": "Underutilized", "startedAt": ago(30), "createdAt": ago(36), "workloads": [workload]});
    let record = history(
        json!({"disruptions": [went("a", "shop/Deployment/api"), went("b", "shop/Deployment/web"), went("c", "pay/Deployment/api")]}),
    );
    let scenario =
        cluster![pool("general"), node("deleted").with_node(|node| node.deleted(3)), record];
    let text = Vec::from_iter(scenario.ask("history").ok().split_whitespace()).join(" ");
    assert_has(
        &text,
        &[
            "lived for 6m",
            "pods of shop/Deployment/api",
            "Churn: 3 nodes of general",
            "consolidateAfter",
            "someone deleted its Node.",
        ],
    );
    let filtered = scenario.ask("history --workload shop/api -o json").json();
    assert_fits_schema("history", &filtered);
    assert_eq!(
        Vec::from_iter(
            filtered["disruptions"].as_array().unwrap().iter().map(|entry| &entry["node"])
        ),
        ["a"]
    );
    assert_has(&scenario.ask("history --workload shop/apo").stderr, &["no disruption is known"]);
}

#[test]
fn an_annotation_for_another_autoscaler_is_named_as_no_protection() {
    let hopeful = pod("db").annotate("cluster-autoscaler.kubernetes.io/safe-to-evict", "false");
    for name in ["n", "shop/db-n"] {
        assert_has(
            &explain(&cluster![pool("general"), node("n").drifted().pods([hopeful.clone()])], name),
            &["which Karpenter does not read"],
        );
    }
}

#[test]
fn a_node_that_drifted_at_its_launch_warns_of_a_loop() {
    let text = explain(&cluster![pool("general"), drifted_as("SecurityGroupDrift").aged(21)], "n");
    assert_has(&text, &["drifted 1m after its launch", "another tool has added one"]);
}

#[test]
fn a_dead_node_that_is_deleted_for_no_reason_may_have_lost_its_machine() {
    let dead = sick("n", 5).with_claim(|claim| claim.deleted(2));
    assert_has(
        &explain(&cluster![pool("general"), dead], "n"),
        &["its machine was ended outside Karpenter"],
    );
}

#[test]
fn a_pod_that_is_left_terminating_on_a_lost_node_says_so() {
    let left = pod("db").set("spec.nodeName", "lost").deleted(30);
    assert_has(
        &explain(&cluster![pool("general"), node("n"), left], "shop/db"),
        &["terminating, on lost", "no longer exists"],
    );
}

#[test]
fn a_statefulsets_pod_tells_who_ended_the_one_before() {
    let again = pod("db").set("metadata.creationTimestamp", ago(20));
    let scenario = cluster![
        pool("general"),
        node("n").pods([again]),
        on_pod("Evicted", "db-n", 21, "Evicted pod: Underutilized")
    ];
    assert_has(
        &explain(&scenario, "shop/db-n"),
        &["had this name before", "Evicted pod: Underutilized"],
    );
    assert_has(&scenario.ask("explain db-n").refused(), &["did you mean \"shop/db-n\""]);
}

#[test]
fn a_young_node_that_stays_is_no_churn() {
    let held = node("n").aged(7).empty().annotate("karpenter.sh/do-not-disrupt", "true");
    assert!(!explain(&cluster![pool("general"), held], "n").contains("consolidated at the age"));
}
