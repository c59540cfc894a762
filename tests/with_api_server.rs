//! Plans from a real API server, and from what a real kubectl prints of it.

use crate::support::api_server::ApiServer;
use crate::support::*;

#[test]
#[ignore = "needs etcd, kube-apiserver and kubectl"]
fn real_kubectl_output_gives_the_right_plan_in_both_formats() {
    let script = "until ready && true; do echo 'a: [b' &\ndone\n---\n- \"end\"\n";
    let long =
        "a line that is long enough for kubectl to fold it, with a colon: and a - dash ".repeat(4);
    let job = pod("job")
        .do_not_disrupt("true")
        .annotate("note", &long)
        .set("spec.containers.0.args", json!([script]));
    let budgets = json!([{"nodes": "50%"}, {"nodes": "0", "reasons": ["Underutilized"]}]);
    let namespace =
        Object(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop"}}));
    let lasting = |object: Object| object.set("spec.expireAfter", "Never");
    let agent = pod("agent").cpu("2").owned_by("apps/v1", "DaemonSet");
    let scenario = cluster![
        namespace,
        pool("general").consolidating().budgets(budgets),
        pool("defaults").set("spec.disruption", Value::Null),
        pdb("db", 0).set("status", json!({"disruptionsAllowed": 0, "currentHealthy": 1, "desiredHealthy": 1, "expectedPods": 1})),
        node("empty").empty().taint("ci", "NoSchedule").with_claim(lasting),
        node("guarded").drifted().pods([pod("db").cpu("3")]).with_claim(lasting),
        node("held").drifted().pods([job.cpu("3")]).with_claim(lasting),
        node("overridden").drifted_for(90).grace_period().pods([pod("db").cpu("3")]).with_claim(lasting),
        node("waiting").drifted().with_claim(lasting),
        node("going").leaving("Drifted").with_claim(lasting),
        node("spot").with_claim(lasting),
        node("light").pods([pod("api").cpu("100m"), agent]).with_claim(lasting),
        node("aging").in_pool("defaults").taint("ci", "NoSchedule"),
        node("static").unmanaged().pods([pod("dns").set("metadata.namespace", "kube-system").cpu("4")]),
    ];
    let server = ApiServer::start();
    server.load(&scenario.objects);
    // The server sets the creation times, so the plan's time has to follow the real clock.
    let now = chrono::Utc::now() + mortise::Duration::seconds(5);
    let notice = event("SpotInterrupted", "Node", "spot", 0)
        .set("lastTimestamp", now.format("%FT%TZ").to_string());
    server.load(&[notice.0]);
    let scenario = scenario.at(&(now + mortise::Duration::hours(720)).to_rfc3339());

    let [from_yaml, from_json] = ["yaml", "json"].map(|format| {
        let get = format!("get nodepools,nodeclaims,nodes,pods,pdb,events -A -o {format}");
        let dump = Run::of(&mut server.kubectl(&get)).ok();
        assert_has(&dump, &["last-applied-configuration", "resourceVersion"]);
        scenario.plan_from(dump.as_bytes()).unwrap_or_else(|error| panic!("{error}"))
    });
    assert_eq!(from_yaml.json, from_json.json);
    assert_eq!(from_json.warnings(), "");
    assert_eq!(from_json.budget("general", "Drifted"), "3 of 4, open");
    assert_eq!(from_json.budget("defaults", "Drifted"), "1 of 1, open");
    for (name, expected) in [
        ("spot", "disrupt Interrupted"),
        ("aging", "disrupt Expired"),
        ("empty", "disrupt Empty"),
        ("overridden", "disrupt Drifted"),
        ("guarded", "blocked Drifted: pdb shop/db, budget general"),
        ("held", "blocked Drifted: pod-do-not-disrupt shop/job-held, budget general"),
        ("waiting", "wait Drifted: budget general"),
        ("light", "wait Underutilized: budget general"),
        ("going", "leaving Drifted"),
        ("static", "unmanaged"),
    ] {
        assert_eq!(from_json.of(name), expected, "{name}");
    }
}

#[test]
#[ignore = "needs etcd, kube-apiserver and kubectl"]
fn the_live_cluster_gives_the_dumps_answers_or_an_error() {
    let namespace =
        Object(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop"}}));
    let status = json!({"disruptionsAllowed": 0, "currentHealthy": 1, "desiredHealthy": 1, "expectedPods": 1});
    let server = ApiServer::start();
    server.load(
        &cluster![
            namespace,
            pool("general").limit("5"),
            pdb("db", 0).set("status", status),
            node("guarded").drifted().pods([pod("db")]),
            node("crowded").drifted().pods([pod("dns").set("metadata.namespace", "kube-system")]),
        ]
        .objects,
    );
    // Only the last page holds the pod that decides.
    let on_crowded =
        |name: &str| pod(name).set("spec.nodeName", "crowded").set("status", Value::Null);
    let pods = (0..1010)
        .map(|index| on_crowded(&format!("p{index}")))
        .chain([on_crowded("zz").do_not_disrupt("true")]);
    let folder = Folder::new();
    folder.write("pods.json", Scenario::default().with_all(pods).json());
    Run::of(server.kubectl("create -f").arg(folder.path().join("pods.json"))).ok();
    folder.write(
        "dump.json",
        Run::of(&mut server.kubectl("get nodepools,nodeclaims,nodes,pods,pdb,events -A -o json"))
            .ok(),
    );

    folder.write("admin", server.kubeconfig(|_| ()));
    let at = chrono::Utc::now().format("%FT%TZ");
    let ask = |question: &str, source: &str| {
        folder.run(&format!("{question} --at {at} -o json {source}"))
    };
    for question in ["plan", "explain crowded", "budgets"] {
        assert_eq!(
            ask(question, "--kubeconfig admin").ok(),
            ask(question, "-f dump.json").ok(),
            "{question}"
        );
    }
    folder.write("own.json", folder.run("dump --kubeconfig admin").ok());
    for question in
        ["plan", "explain crowded", "budgets", "timeline guarded", "simulate --for 1h", "run"]
    {
        assert_eq!(
            ask(question, "-f own.json").ok(),
            ask(question, if question == "run" { "-f dump.json" } else { "--kubeconfig admin" })
                .ok(),
            "{question}"
        );
    }
    let plan = ask("plan", "--kubeconfig admin").json();
    assert_eq!(
        (&plan["read"]["pods"], &plan["nodes"][0]["blockers"][0]["by"]),
        (&json!(1013), &json!("shop/zz"))
    );
    let finding = &ask("lint", "--kubeconfig admin").json()["findings"][0];
    assert_eq!((&finding["code"], &finding["file"]), (&json!("blocking-pdb"), &Value::Null));

    folder.write("exec", server.kubeconfig(|user| {
        let version = "client.authentication.k8s.io/v1";
        let credential = json!({"apiVersion": version, "kind": "ExecCredential", "status": {"token": user["token"]}});
        *user = json!({"exec": {"apiVersion": version, "command": "/bin/echo", "args": [credential.to_string()], "interactiveMode": "Never"}});
    }));
    let by_variable = Run::of(
        folder.command(&format!("plan --at {at} -o json")).env("KUBECONFIG", "missing:exec"),
    );
    assert_eq!(by_variable.json(), plan);
    assert_has(
        &ask("plan", "--kubeconfig admin --context tset").refused(),
        &["did you mean \"test\""],
    );

    for command in [
        "create clusterrole most --verb=list --resource=nodepools,nodeclaims,nodes,pods,events",
        "create clusterrolebinding most --clusterrole=most --user=viewer",
    ] {
        Run::of(&mut server.kubectl(command)).ok();
    }
    folder.write("viewer", server.kubeconfig(|user| user["as"] = json!("viewer")));
    assert_has(
        &ask("plan", "--kubeconfig viewer").refused(),
        &["cannot list poddisruptionbudgets", "forbidden"],
    );
    assert_eq!(ask("budgets", "--kubeconfig viewer").ok(), ask("budgets", "-f dump.json").ok());

    Run::of(&mut server.kubectl("delete crd nodeclaims.karpenter.sh")).ok();
    assert_has(&ask("plan", "--kubeconfig admin").refused(), &["cannot list nodeclaims", "CRD"]);
}

#[test]
#[ignore = "needs etcd, kube-apiserver and kubectl"]
fn a_missing_permission_reaches_a_program_as_its_status() {
    use mortise::input::{Connection, InputError, LiveFailure};
    let server = ApiServer::start();
    let folder = Folder::new();
    folder.write("nobody", server.kubeconfig(|user| user["as"] = json!("nobody")));
    let mut connection = Connection::default();
    connection.kubeconfig = Some(folder.path().join("nobody"));
    let error = mortise::Planner::default().input().live(&connection, |_, _| ()).unwrap_err();
    assert!(matches!(error, InputError::Live { failure: LiveFailure::Status(403), .. }), "{error}");
}

#[test]
#[ignore = "needs etcd, kube-apiserver and kubectl"]
fn a_live_nodes_settings_come_from_its_class_or_are_unknown() {
    let server = ApiServer::start();
    server.load(&cluster![pool("general"), node("n").pods([]).on_aws("v1.34.1")].objects);
    let folder = Folder::new();
    folder.write("admin", server.kubeconfig(|_| ()));
    folder.write("viewer", server.kubeconfig(|user| user["as"] = json!("viewer")));
    let show = |user: &str| folder.run(&format!("kubelet show n -o json --kubeconfig {user}"));
    assert_eq!(
        show("admin").json()["settings"][0]["causes"][0],
        "EC2NodeClass/default is not in the input"
    );

    Run::of(server.kubectl("create -f").arg(format!("{ROOT}/tests/data/node-class-crd.yaml"))).ok();
    Run::of(&mut server.kubectl("wait --for=condition=Established crd --all")).ok();
    server.load(&[node_class("al2023", "").0]);
    assert_eq!(show("admin").json()["settings"][0]["inhibitDelayMaxSec"], 150);
    assert_eq!(
        folder.run("timeline n -o json --kubeconfig admin").json()["shutdown"]["state"],
        "on"
    );

    for command in [
        "create clusterrole most --verb=list --resource=nodepools,nodeclaims,nodes",
        "create clusterrolebinding most --clusterrole=most --user=viewer",
    ] {
        Run::of(&mut server.kubectl(command)).ok();
    }
    let forbidden = show("viewer");
    assert_has(&forbidden.stderr, &["may not list ec2nodeclasses"]);
    assert_eq!(forbidden.json()["settings"][0]["state"], "unknown");
}
