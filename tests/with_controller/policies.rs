//! Policies as objects on a real API server, written with the rights that their owners would have.

use super::*;

const OF_CLUSTER: &str = "/apis/policy.mortise/v1/clusterdisruptionpolicies";
const TEAMS: &str = "teams: {maxHold: 7d}";

fn of_team(namespace: &str) -> String {
    format!("/apis/policy.mortise/v1/namespaces/{namespace}/disruptionpolicies")
}

fn pause() -> Value {
    json!({"use": "builtin:calendar", "settings": {"paused": true}})
}

fn misspelt() -> Value {
    json!({"use": "builtin:calendar", "settings": {"pasued": true}})
}

fn create(api: &Api, path: &str, spec: Value) -> Result<Value, kube::Error> {
    let kind = if path == OF_CLUSTER { "ClusterDisruptionPolicy" } else { "DisruptionPolicy" };
    api.call("POST", path, &json!({"apiVersion": "policy.mortise/v1", "kind": kind, "metadata": {"name": "rule"}, "spec": spec}))
}

fn replace(api: &Api, path: &str, spec: Value) {
    api.patch(&format!("{path}/rule"), &json!([{"op": "replace", "path": "/spec", "value": spec}]));
}

/// Waits until the condition `Loaded` of the present version has this reason, and returns its message.
#[track_caller]
fn wait_for_load(api: &Api, path: &str, reason: &str) -> String {
    let policy = || api.get(&format!("{path}/rule"));
    eventually(&format!("the policy is {reason}"), || {
        let policy = policy();
        policy["status"]["observedGeneration"] == policy["metadata"]["generation"]
            && policy["status"]["conditions"][0]["reason"] == reason
    });
    policy()["status"]["conditions"][0]["message"].as_str().unwrap().into()
}

impl Stage {
    /// `n00` runs a pod of `pay`, and `n01` one of `shop`. Both have drifted.
    fn with_teams(config: &str) -> Self {
        let stage = Self::outdated(2, config);
        for (namespace, node) in [("pay", "n00"), ("shop", "n01")] {
            let own = pod("api").set("metadata.namespace", namespace).set("spec.nodeName", node);
            let namespace =
                json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}});
            stage
                .server
                .load(&[namespace, own.set("status.conditions.0.lastTransitionTime", now()).0]);
        }
        stage
    }

    /// Someone who has the chart's role for teams, in the namespace `pay` alone.
    fn member_of_pay(&self) -> Api {
        let kubectl = |arguments: &str| Run::of(&mut self.server.kubectl(arguments)).ok();
        kubectl("create serviceaccount -n pay member");
        kubectl(
            "create rolebinding -n pay member --clusterrole=mortise-team-edit --serviceaccount=pay:member",
        );
        let token = kubectl("create token -n pay member");
        Api::new(&self.server.kubeconfig(|user| user["token"] = token.trim().into()))
    }

    #[track_caller]
    fn wait_for_holds(&self, nodes: &[&str]) {
        eventually(&format!("it holds {nodes:?}"), || self.site.held() == nodes);
    }
}

#[test]
#[ignore = "needs a test cluster and helm"]
fn a_policy_is_applied_broken_mended_and_deleted_and_its_last_good_version_outlives_a_restart() {
    let stage = Stage::outdated(2, "");
    let (api, mut controller) = (&stage.site.api, stage.site.start(&[]));
    create(api, OF_CLUSTER, pause()).unwrap();
    stage.wait_for_holds(&["n00", "n01"]);
    eventually("its status counts them", || {
        api.get(&format!("{OF_CLUSTER}/rule"))["status"]["holds"] == 2
    });
    let table = Run::of(&mut stage.server.kubectl("get cdp")).ok();
    assert_has(&table, &["LOADED", "DIGEST", "builtin:calendar", "True", "enforce"]);

    replace(api, OF_CLUSTER, misspelt());
    assert_has(&wait_for_load(api, OF_CLUSTER, "LastGoodInForce"), &["pasued"]);
    assert_eq!(controller.metric("policies_not_loaded"), Some(1.0));
    controller.stop();
    let controller = stage.site.start(&[]);
    controller.wait_for_gate();
    controller.wait_until_done();
    assert_eq!(controller.node_writes(), [""; 0]);
    assert!(!stage.site.may_drift("claim-n00"));
    let plan = stage.site.on_call("plan --controller-config -o json").json();
    assert_eq!(plan["nodes"][0]["blockers"][0]["by"], "rule", "{plan}");

    let only_first =
        json!({"use": "builtin:cel", "settings": {"vetoes": [{"when": "node.name == 'n00'"}]}});
    replace(api, OF_CLUSTER, only_first);
    wait_for_load(api, OF_CLUSTER, "Loaded");
    stage.wait_for_holds(&["n00"]);
    api.call("DELETE", &format!("{OF_CLUSTER}/rule"), &json!({})).unwrap();
    stage.wait_for_holds(&[]);
    assert_has(
        &stage.site.events_on("rule").join("\n"),
        &["MortiseLoaded", "MortiseNotLoaded", "MortiseHolding"],
    );
}

#[test]
#[ignore = "needs a test cluster and helm"]
fn with_no_good_version_what_a_policy_could_bind_stays_closed() {
    let stage = Stage::outdated(2, "");
    let api = &stage.site.api;
    create(api, OF_CLUSTER, misspelt()).unwrap();
    let _controller = stage.site.start(&[]);
    wait_for_load(api, OF_CLUSTER, "Closed");
    stage.wait_for_holds(&["n00", "n01"]);
    let mut elsewhere = misspelt();
    elsewhere["nodePools"] = json!(["other"]);
    replace(api, OF_CLUSTER, elsewhere);
    stage.wait_for_holds(&[]);
}

#[test]
#[ignore = "needs a test cluster and helm"]
fn a_policys_fact_asks_only_a_server_that_the_operator_lists() {
    let (stage, source) = (Stage::outdated(1, ""), Source::start());
    source.serve("/open/it", &json!(false));
    let fact = json!({"name": "it", "http": {"url": format!("{}/open/it", source.url)}});
    let spec = json!({"use": "builtin:cel", "facts": [fact], "settings": {"vetoes": [{"when": "facts.it"}]}});
    create(&stage.site.api, OF_CLUSTER, spec).unwrap();
    let _controller = stage.site.start(&[]);
    assert_has(&wait_for_load(&stage.site.api, OF_CLUSTER, "Closed"), &["factUrls"]);
    stage.wait_for_holds(&["n00"]);
    stage.site.reconfigure(&format!("clusterPolicies: {{factUrls: ['{}/open']}}", source.url));
    wait_for_load(&stage.site.api, OF_CLUSTER, "Loaded");
    stage.wait_for_holds(&[]);
}

#[test]
#[ignore = "needs a test cluster and helm"]
fn a_team_holds_its_own_node_and_no_other_also_while_its_policy_is_broken() {
    let stage = Stage::with_teams(TEAMS);
    let (member, own, _controller) = (stage.member_of_pay(), of_team("pay"), stage.site.start(&[]));
    eventually("the member's role counts", || create(&member, &own, misspelt()).is_ok());
    assert!(create(&member, &of_team("shop"), pause()).is_err());
    assert!(create(&member, OF_CLUSTER, pause()).is_err());
    assert!(
        member
            .call("PATCH", &format!("{own}/rule/status"), &json!({"status": {"lastGood": pause()}}))
            .is_err()
    );
    assert_has(&wait_for_load(&member, &own, "Closed"), &["pasued"]);
    stage.wait_for_holds(&["n00"]);

    replace(&member, &own, pause());
    wait_for_load(&member, &own, "Loaded");
    let held = || member.get(&format!("{own}/rule"))["status"]["held"].clone();
    eventually("its status says what it holds", || {
        held()[0]["message"].as_str().is_some_and(|message| message.contains("paused"))
    });
    assert_eq!(
        Vec::from_iter(held().as_array().unwrap().iter().map(|each| &each["node"])),
        ["n00"]
    );
    eventually("the other team's node may go", || stage.site.may_drift("claim-n01"));
    assert!(!stage.site.may_drift("claim-n00"));
    assert_has(
        &json!(stage.site.api.list("/api/v1/namespaces/pay/events")).to_string(),
        &["MortiseNotLoaded", "MortiseHolding"],
    );
    assert_has(&stage.site.on_call("dump").ok(), &["\"DisruptionPolicy\""]);

    member.call("DELETE", &format!("{own}/rule"), &json!({})).unwrap();
    stage.wait_for_holds(&[]);
}

#[test]
#[ignore = "needs a test cluster and helm"]
fn a_teams_policy_does_nothing_until_the_operator_turns_teams_on() {
    let stage = Stage::with_teams("");
    let (api, own) = (&stage.site.api, of_team("pay"));
    create(api, &own, pause()).unwrap();
    let controller = stage.site.start(&[]);
    assert_has(&wait_for_load(api, &own, "NotInForce"), &["teams' policies are off"]);
    controller.wait_until_done();
    assert_eq!(stage.site.held(), [""; 0]);
    stage.site.reconfigure(TEAMS);
    stage.wait_for_holds(&["n00"]);
}

#[test]
#[ignore = "needs a test cluster and helm"]
fn a_registry_that_hangs_opens_nothing_and_delays_no_other_policy() {
    let (stage, silent) =
        (Stage::with_teams(TEAMS), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let (api, _controller) = (&stage.site.api, stage.site.start(&[]));
    create(
        api,
        OF_CLUSTER,
        json!({"use": format!("oci://{}/freeze:v1", silent.local_addr().unwrap())}),
    )
    .unwrap();
    stage.wait_for_holds(&["n00", "n01"]);
    create(api, &of_team("pay"), pause()).unwrap();
    wait_for_load(api, &of_team("pay"), "Loaded");
    assert_eq!(api.get(&format!("{OF_CLUSTER}/rule"))["status"], Value::Null);
    drop(silent);
    assert_has(&wait_for_load(api, OF_CLUSTER, "Closed"), &["cannot pull"]);
}

#[test]
#[ignore = "needs a test cluster and helm"]
fn what_the_last_good_version_held_stays_closed_if_its_file_is_another_after_a_restart() {
    let stage = Stage::outdated(1, "");
    let (api, folder) = (&stage.site.api, &stage.site.folder);
    folder.write(
        "config/hold.wasm",
        Guest::vetoing("(call $deny (local.get $answer) «held»)").build(),
    );
    let mut controller = stage.site.start(&[]);
    create(api, OF_CLUSTER, json!({"use": "hold.wasm"})).unwrap();
    wait_for_load(api, OF_CLUSTER, "Loaded");
    controller.stop();
    folder.write("config/hold.wasm", Guest::vetoing("").build());
    replace(api, OF_CLUSTER, json!({"use": "builtin:nothing", "mode": "shadow"}));
    let _controller = stage.site.start(&[]);
    wait_for_load(api, OF_CLUSTER, "Closed");
    assert_eq!(stage.site.held(), ["n00"]);
}
