//! The Helm chart. The other tests run under the RBAC that it renders.

use std::process::Command;

use super::*;
use crate::support::site::*;

const JOBS: &str = "/apis/batch/v1/namespaces/mortise/jobs";

/// As its controller would.
fn end_job(api: &Api, name: &str, has_succeeded: bool) {
    let (kinds, mut status) = match has_succeeded {
        true => {
            (["SuccessCriteriaMet", "Complete"], json!({"completionTime": now(), "succeeded": 1}))
        }
        false => (["FailureTarget", "Failed"], json!({"failed": 1})),
    };
    status["conditions"] = json!(kinds.map(|kind| json!({"type": kind, "status": "True"})));
    status["startTime"] = status.get("completionTime").cloned().unwrap_or(now().into());
    api.patch(&format!("{JOBS}/{name}/status"), &json!({"status": status}));
}

fn verbs_on(objects: &[Value], resource: &str) -> Vec<String> {
    let own =
        objects.iter().filter(|each| each["metadata"]["annotations"]["helm.sh/hook"].is_null());
    let rules = own.filter_map(|each| each["rules"].as_array()).flatten();
    let rules = rules.filter(|rule| {
        resource == "*" || rule["resources"].as_array().unwrap().contains(&json!(resource))
    });
    let verbs: std::collections::BTreeSet<_> = rules
        .flat_map(|rule| rule["verbs"].as_array().unwrap())
        .map(|verb| verb.as_str().unwrap().into())
        .collect();
    verbs.into_iter().collect()
}

#[test]
#[ignore = "needs helm"]
fn write_access_comes_only_with_enforcing() {
    let observing = render(&json!({"gate": true}));
    assert_eq!(verbs_on(&observing, "*"), ["get", "list", "watch"]);
    assert!(observing.iter().all(|each| name(each) != "mortise-release"));
    let enforcing = render(&json!({"enforce": true}));
    assert_eq!(verbs_on(&enforcing, "nodes"), ["list", "patch", "watch"]);
    assert_eq!(verbs_on(&enforcing, "validatingadmissionpolicies"), ["get"]);
    assert!(!verbs_on(&enforcing, "*").contains(&"delete".into()));
    assert_has(
        &json!(render(&json!({"enforce": true, "gate": ["a", "b"]}))).to_string(),
        &["--gate=a,b"],
    );
    assert_has(
        &json!(render(&json!({"release": {"assumeLeftovers": true}}))).to_string(),
        &["post-upgrade"],
    );
    assert_has(&helm("template", &json!({"enforced": true}), "/dev/null").stderr, &["enforced"]);
}

#[test]
#[ignore = "needs helm"]
fn the_gate_is_on_by_default_and_enforcing_without_it_is_warned_of() {
    let notes = |gate: Option<Value>| {
        let values = Value::from_iter(
            gate.map(|gate| ("gate", gate)).into_iter().chain([("enforce", json!(true))]),
        );
        helm("install --dry-run=client", &values, "/dev/null").ok()
    };
    let by_default = notes(None);
    assert!(by_default.contains("ValidatingAdmissionPolicy") && !by_default.contains("WARNING"));
    assert_has(&notes(Some(json!(false))), &["--no-gate", "no gate in any pool"]);
    assert_has(&notes(Some(json!(["ci"]))), &["no gate outside ci"]);
}

#[test]
#[ignore = "needs helm and promtool"]
fn the_pods_prefer_other_nodes_than_karpenters_and_the_alerts_fire() {
    let values = json!({"pluginVolume": {"configMap": {"name": "ours"}}, "monitoring": {"alerts": true, "podMonitor": true}});
    let objects = render(&values);
    let of_kind = |kind: &str| &objects.iter().find(|each| each["kind"] == kind).unwrap()["spec"];
    let pod = &of_kind("Deployment")["template"]["spec"];
    assert_eq!(
        (
            &of_kind("Deployment")["replicas"],
            &pod["containers"][0]["securityContext"]["readOnlyRootFilesystem"]
        ),
        (&json!(2), &json!(true))
    );
    assert_has(
        &pod["affinity"]["nodeAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"]
            .to_string(),
        &[r#""key":"karpenter.sh/nodepool","operator":"DoesNotExist""#],
    );
    assert_eq!(pod["volumes"][2], json!({"name": "plugins", "configMap": {"name": "ours"}}));
    assert_eq!(of_kind("PrometheusRule")["groups"][0]["rules"][0]["alert"], "MortiseNotPlanning");
    assert_eq!(of_kind("PodMonitor")["selector"], of_kind("Deployment")["selector"]);
    Run::of(
        Command::new("promtool")
            .args(["test", "rules", "alerts-test.yaml"])
            .current_dir(format!("{ROOT}/tests/data")),
    )
    .ok();
}

#[test]
#[ignore = "needs a test cluster and helm"]
fn release_runs_on_a_return_to_observing_by_upgrade_or_rollback_and_on_uninstalling() {
    let server = ApiServer::start();
    let (api, folder) = (server.api(), Folder::new());
    folder.write("admin", server.kubeconfig(|_| ()));
    let kubeconfig = folder.path().join("admin").display().to_string();
    let enforce = || {
        helm(
            "upgrade",
            &json!({"enforce": true, "registrySecret": "pull", "checkConfig": false}),
            &kubeconfig,
        )
        .ok()
    };
    let releases = |command: &str, values: Value| {
        std::thread::scope(|scope| {
            let running = scope.spawn(|| helm(command, &values, &kubeconfig));
            eventually("the Job is made", || !api.list(JOBS).is_empty());
            assert_eq!(
                api.list(JOBS)[0]["spec"]["template"]["spec"]["containers"][0]["args"][0],
                "release"
            );
            assert!(
                !json!(api.list("/apis/apps/v1/deployments")).to_string().contains("--enforce")
            );
            let job = &api.list(JOBS)[0];
            assert_eq!(job.to_string().contains("--keep-pauses"), command != "uninstall");
            end_job(&api, name(job), true);
            running.join().unwrap().ok()
        })
    };
    helm("install --create-namespace", &json!({}), &kubeconfig).ok();
    enforce();
    api.call("POST", LEASE.trim_end_matches("/mortise"), &json!({"metadata": {"name": "mortise"}}))
        .unwrap();
    releases("rollback", Value::Null);
    enforce();
    assert_has(
        &releases("upgrade", json!({"enforce": false, "checkConfig": false})),
        &["a Job takes back its holds"],
    );
    releases("uninstall", Value::Null);
    assert!(
        api.list("/apis/rbac.authorization.k8s.io/v1/clusterroles")
            .iter()
            .all(|role| !name(role).contains("mortise"))
    );
}

#[test]
#[ignore = "needs a test cluster and helm"]
fn a_bad_config_or_flag_fails_the_upgrade_and_the_good_config_stays() {
    let server = ApiServer::start();
    let (api, folder) = (server.api(), Folder::new());
    folder.write("admin", server.kubeconfig(|_| ()));
    let kubeconfig = folder.path().join("admin").display().to_string();
    let config = |name: &str| {
        let config_map = api.get(&format!("/api/v1/namespaces/mortise/configmaps/mortise-{name}"));
        config_map["data"]["mortise.yaml"].as_str().unwrap().to_owned()
    };
    let calendar = |settings: Value| json!({"config": {"plugins": [{"name": "stop", "use": "builtin:calendar", "settings": settings}]}});
    // The Job's own command decides how the Job ends.
    let upgrade = |values: Value| {
        std::thread::scope(|scope| {
            let running = scope.spawn(|| helm("upgrade", &values, &kubeconfig));
            let new =
                || api.list(JOBS).into_iter().find(|job| job["status"]["conditions"].is_null());
            eventually("the Job is made", || new().is_some());
            let arguments =
                new().unwrap()["spec"]["template"]["spec"]["containers"][0]["args"].take();
            let arguments: Vec<String> = serde_json::from_value(arguments).unwrap();
            folder.write("config/mortise.yaml", config("check"));
            let check = folder.run(&arguments.join(" ").replace("=/config", "=config"));
            end_job(&api, "mortise-check", check.status == 0);
            (running.join().unwrap().status, check.stderr)
        })
    };
    helm("install --create-namespace", &json!({}), &kubeconfig).ok();
    assert_eq!(upgrade(calendar(json!({"paused": true}))), (0, String::new()));
    let good = config("config");
    assert_has(&good, &["paused"]);

    let (status, log) = upgrade(calendar(json!({"pause": true})));
    assert_eq!((status, config("config")), (1, good.clone()));
    assert_has(&log, &["did you mean \"paused\""]);
    assert_eq!(upgrade(json!({"extraArgs": ["--turn=soon"]})).0, 1);
    let slip = helm("upgrade", &json!({"config": {"paused": true}}), &kubeconfig);
    assert_eq!((slip.status, config("config")), (1, good));
    assert_has(&slip.stderr, &["paused"]);
}

#[test]
#[ignore = "needs helm"]
fn the_usual_values_reach_the_pod_and_its_account() {
    let digest = format!("sha256:{}", "a".repeat(64));
    let objects = render(&json!({
        "image": {"digest": digest}, "podLabels": {"team": "platform", "app.kubernetes.io/name": "other"},
        "serviceAccount": {"annotations": {"role": "ours"}}, "env": [{"name": "A", "value": "b"}], "priorityClassName": "high",
        "podSecurityContext": {"runAsUser": 7}, "securityContext": {"runAsGroup": 8},
        "topologySpreadConstraints": [{"maxSkew": 1, "topologyKey": "zone"}], "monitoring": {"dashboard": true},
    }));
    let of_kind = |kind: &str| objects.iter().find(|each| each["kind"] == kind).unwrap();
    let (selector, pod) =
        (&of_kind("Deployment")["spec"]["selector"], &of_kind("Deployment")["spec"]["template"]);
    let container = &pod["spec"]["containers"][0];
    assert_eq!(
        json!([
            container["image"],
            pod["metadata"]["labels"]["team"],
            pod["metadata"]["labels"]["app.kubernetes.io/name"],
            of_kind("ServiceAccount")["metadata"]["annotations"],
            container["env"][1],
            pod["spec"]["priorityClassName"],
            pod["spec"]["securityContext"],
            container["securityContext"],
            pod["spec"]["topologySpreadConstraints"][0]["labelSelector"],
        ]),
        json!([
            format!("localhost/mortise@{digest}"), "platform", "mortise",
            {"role": "ours"}, {"name": "A", "value": "b"}, "high",
            {"runAsUser": 7}, {"runAsGroup": 8}, selector,
        ])
    );
    let dashboard =
        objects.iter().find(|each| each["metadata"]["labels"]["grafana_dashboard"] == "1").unwrap();
    assert_has(dashboard["data"]["mortise.json"].as_str().unwrap(), &["mortise_rollout_nodes"]);
}

#[test]
#[ignore = "needs helm"]
fn a_sidecar_can_renew_the_registrys_credentials_for_the_controller_and_its_check() {
    let sidecar = json!({"name": "login", "image": "login", "restartPolicy": "Always"});
    let objects = render(&json!({"registryVolume": {"emptyDir": {}}, "initContainers": [sidecar]}));
    for named in ["mortise", "mortise-check"] {
        let is_it = |each: &&Value| name(each) == named && each["spec"]["template"].is_object();
        let pod = &objects.iter().find(is_it).unwrap()["spec"]["template"]["spec"];
        assert_eq!(
            (&pod["initContainers"][0], &pod["serviceAccountName"]),
            (&sidecar, &json!("mortise"))
        );
        assert!(
            pod["volumes"]
                .as_array()
                .unwrap()
                .contains(&json!({"name": "registry", "emptyDir": {}}))
        );
        assert_has(&pod["containers"].to_string(), &["DOCKER_CONFIG", "--listen=[::]:8080"]);
        assert!(pod["tolerations"].as_array().is_none_or(Vec::is_empty));
    }
}

#[test]
#[ignore = "needs helm"]
fn the_values_file_of_the_first_release_still_renders() {
    let text = std::fs::read_to_string(format!("{ROOT}/tests/frozen/values.yaml")).unwrap();
    let objects = render(&serde_saphyr::from_str(&text).unwrap());
    assert!(objects.iter().any(|each| each["kind"] == "Deployment"));
}
