//! What keeps Karpenter from a replacement, each held against the plan for the live cluster.

use crate::support::api::*;
use crate::support::karpenter::*;
use crate::support::*;

/// Long enough for Karpenter to look twice.
const TWO_PASSES: u64 = 25;

fn closed_pool(name: &str, cpus: &[&str]) -> Object {
    Karpenter::pool(name, cpus, json!([{"nodes": "0"}]))
}

/// Its one pod can go to no other pool, and fits beside no other such pod.
fn drifted(pool: &str, name: &str) -> Node {
    let pod =
        pod(name).cpu("2500m").set("spec.nodeSelector", json!({"karpenter.sh/nodepool": pool}));
    launched(node(name).in_pool(pool).pods([pod]), name, "test-zone-a")
        .with_claim(|claim| claim.hashed("outdated"))
}

fn on(scenario: Scenario, test: impl FnOnce(&Karpenter)) {
    let namespace =
        Object(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop"}}));
    with_karpenter_on(&[Vec::from(namespace), scenario.objects].concat(), |karpenter| {
        let _kubelet = stand_ins::kubelet(&karpenter.api);
        eventually("every NodeClaim has drifted", || {
            karpenter.api.list(CLAIMS).iter().all(|claim| has_condition(claim, "Drifted"))
        });
        test(karpenter);
    });
}

fn stays(karpenter: &Karpenter, node: &str) -> bool {
    karpenter.is_untouched(&json!({"metadata": {"name": format!("claim-{node}")}}))
}

/// Its first blocker's kind, or else its verdict, in a plan that gives no warning.
fn planned(karpenter: &Karpenter, node: &str) -> String {
    let folder = Folder::new();
    folder.write("admin", karpenter.server.kubeconfig(|_| ()));
    let plan = folder.run("plan --kubeconfig admin -o json").json();
    assert_eq!((&plan["warnings"], &plan["karpenter"]["source"]), (&json!([]), &json!("pod")));
    let node = plan["nodes"].as_array().unwrap().iter().find(|each| each["name"] == node).unwrap();
    node["blockers"][0]["kind"].as_str().or(node["verdict"].as_str()).unwrap().into()
}

#[test]
#[ignore = "needs KARPENTER_BIN"]
fn a_full_pool_replaces_like_for_like_and_not_with_larger_types() {
    let pools = [("same", "4"), ("larger", "8")]
        .map(|(name, cpus)| closed_pool(name, &[cpus]).set("spec.limits.cpu", "4"));
    on(cluster![drifted("same", "s"), drifted("larger", "l")].with_all(pools), |karpenter| {
        assert_eq!([planned(karpenter, "s"), planned(karpenter, "l")], ["budget", "pool-limit"]);
        ["same", "larger"].iter().for_each(|pool| karpenter.set_budget(pool, "1"));
        eventually("the one is replaced and the other refused", || {
            let mut events = karpenter.api.list(EVENTS).into_iter();
            !stays(karpenter, "s")
                && events.any(|event| {
                    event["involvedObject"]["name"] == "l"
                        && event["message"].as_str().unwrap().contains("exceed limits")
                })
        });
        assert!(stays(karpenter, "l"));
    });
}

#[test]
#[ignore = "needs KARPENTER_BIN"]
fn a_pool_over_its_limit_launches_nothing_and_keeps_karpenter_from_later_drift() {
    let small = drifted("over", "o")
        .pods([pod("o").set("spec.nodeSelector", json!({"karpenter.sh/nodepool": "over"}))]);
    on(
        cluster![
            closed_pool("over", &["2", "4"]).set("spec.limits.cpu", "3"),
            small,
            closed_pool("other", &["4"])
        ],
        |karpenter| {
            karpenter.wait_until_drift_is_past(&json!({"metadata": {"name": "claim-o"}}));
            karpenter.server.load(&Vec::from(drifted("other", "later")));
            let is_deleted = |node: &str| {
                let claim = json!({"metadata": {"name": format!("claim-{node}")}});
                karpenter.current(&claim).is_none_or(|claim| is_deleted(&claim))
            };
            if (2..=5).contains(&minor()) {
                assert_eq!(planned(karpenter, "o"), "budget");
                karpenter.set_budget("over", "1");
                return eventually("these releases replace it", || is_deleted("o"));
            }
            assert_eq!(planned(karpenter, "o"), "pool-limit");
            karpenter.set_budget("over", "1");
            eventually("the launch is refused", || karpenter.log().contains("exceeds limit"));
            karpenter.set_budget("other", "1");
            // Each try taints it for a moment.
            throughout(TWO_PASSES, "both stay", || !is_deleted("o") && stays(karpenter, "later"));
            karpenter.set_budget("over", "0");
            eventually("the later one goes", || !stays(karpenter, "later"));
        },
    );
}

#[test]
#[ignore = "needs KARPENTER_BIN"]
fn a_nodeclaim_with_no_machine_stops_another_pool_until_it_is_gone() {
    on(
        cluster![
            closed_pool("general", &["4"]),
            closed_pool("batch", &["4"]),
            drifted("general", "n")
        ],
        |karpenter| {
            let unknown = json!([{"key": "node.kubernetes.io/instance-type", "operator": "In", "values": ["none"]}]);
            let claim = launched(node("new").in_pool("batch"), "new", "test-zone-a").launching();
            karpenter.server.load(&Vec::from(claim.with_claim(|claim| {
                claim.set("status", Value::Null).set("spec.requirements", unknown)
            })));
            eventually("Karpenter sees it", || {
                karpenter.metrics().contains("karpenter_cluster_state_synced 0")
            });
            karpenter.set_budget("general", "1");
            throughout(62, "the drifted node stays", || stays(karpenter, "n"));
            assert_eq!(planned(karpenter, "n"), "unlaunched-claim");
            karpenter.api.call("DELETE", &format!("{CLAIMS}/claim-new"), &Value::Null).unwrap();
            eventually("the drifted node goes", || !stays(karpenter, "n"));
        },
    );
}

#[test]
#[ignore = "needs KARPENTER_BIN"]
fn a_static_pool_waits_at_its_limit_and_sheds_a_held_node() {
    let pool = Karpenter::pool("fixed", &["4"], json!([{"nodes": "1"}]))
        .set("spec.replicas", 2)
        .set("spec.limits.nodes", "2");
    if minor() < 8 {
        let lint = cluster![pool]
            .ask(&format!("lint -o json --fail-on never --karpenter-version {}", version()))
            .json();
        let crd = std::fs::read_to_string(
            std::env::var("KARPENTER_CRDS").unwrap() + "/karpenter.sh_nodepools.yaml",
        )
        .unwrap();
        return assert_eq!(
            (&lint["findings"][0]["code"], crd.contains("replicas:")),
            (&json!("rejected-nodepool"), false)
        );
    }
    let held = drifted("fixed", "held").empty().annotate("karpenter.sh/do-not-disrupt", "true");
    on(cluster![pool, drifted("fixed", "n"), held], |karpenter| {
        throughout(TWO_PASSES, "the drifted node stays", || stays(karpenter, "n"));
        assert_eq!(planned(karpenter, "n"), "pool-limit");
        karpenter.api.patch(&format!("{POOLS}/fixed"), &json!({"spec": {"replicas": 1}}));
        eventually("the held node goes, and leaves room for the other's replacement", || {
            !stays(karpenter, "held") && !stays(karpenter, "n")
        });
    });
}

#[test]
#[ignore = "needs KARPENTER_BIN"]
fn a_node_whose_pod_has_a_resource_claim_goes_only_where_the_plan_says_so() {
    let mut pod = pod("train")
        .cpu("2500m")
        .set("spec.resourceClaims", json!([{"name": "gpu", "resourceClaimName": "gpu"}]));
    pod.0["spec"]["containers"][0]["resources"]["claims"] = json!([{"name": "gpu"}]);
    let claiming = drifted("devices", "d").pods([pod]);
    let pools = ["devices", "plain"].map(|name| closed_pool(name, &["4"]));
    on(cluster![claiming, drifted("plain", "p")].with_all(pools), |karpenter| {
        let is_blocked = planned(karpenter, "d") == "no-replacement";
        ["devices", "plain"].iter().for_each(|pool| karpenter.set_budget(pool, "1"));
        eventually("the other is replaced", || !stays(karpenter, "p"));
        if is_blocked {
            throughout(TWO_PASSES, "it stays", || stays(karpenter, "d"));
        } else {
            eventually("it is replaced", || !stays(karpenter, "d"));
        }
    });
}
