//! The gate beside the tools that apply NodePools.

use super::*;
use crate::support::site::*;

const POOL: &str = "/apis/karpenter.sh/v1/nodepools/apps";

/// The NodePool `apps` with one node, applied by Helm from a chart of its own.
struct Repository(Stage);

impl Repository {
    fn new(server: ApiServer) -> Self {
        Self::on(Self::stage(server))
    }

    fn with_policy() -> Self {
        let stage = Self::stage(ApiServer::with_admission_policies());
        let mut probe = Self::manifest(&["5"]);
        probe["metadata"]["annotations"] = json!({"mortise/gate": "Empty=1"});
        // Every write of a NodePool fails until the policy's plugin has learnt of the CRD.
        eventually("the policy is in force", || {
            let reply = stage.site.api.call("POST", &format!("{POOLS}?dryRun=All"), &probe);
            reply.is_ok_and(|pool| pool["spec"].to_string().contains("0001"))
        });
        Self::on(stage)
    }

    fn stage(server: ApiServer) -> Stage {
        Stage::on(
            server,
            [live_node("n00").in_pool("apps")],
            json!({"enforce": true, "gate": ["apps"]}),
            PAUSED,
        )
    }

    fn on(stage: Stage) -> Self {
        stage
            .site
            .folder
            .write("pools/Chart.yaml", "{apiVersion: v2, name: pools, version: 1.0.0}");
        stage.site.folder.write("pools/templates/pool.yaml", "{{ toYaml .Values }}");
        let repository = Self(stage);
        repository.helm(&["5"]).ok();
        repository.0.site.api.patch(
            POOL,
            &json!({"metadata": {"annotations": live_pool().0["metadata"]["annotations"]}}),
        );
        repository
    }

    fn manifest(budgets: &[&str]) -> Value {
        let budgets = budgets.iter().map(|nodes| json!({"nodes": nodes})).collect();
        pool("apps").consolidate_after("Never").budgets(budgets).0
    }

    fn helm(&self, budgets: &[&str]) -> Run {
        let path = |name| self.0.site.folder.path().join(name).display().to_string();
        helm_of(
            ("pools", &path("pools")),
            "upgrade --install --server-side=true",
            &Self::manifest(budgets),
            &path("admin"),
        )
    }

    fn kubectl(&self, command: &str, budgets: &[&str]) -> Run {
        self.0.server.folder.write("pool.json", Self::manifest(budgets).to_string());
        Run::of(&mut self.0.server.kubectl(&format!("{command} -f pool.json")))
    }

    fn pool(&self) -> Value {
        self.0.site.api.get(POOL)
    }

    fn budgets(&self) -> Vec<String> {
        let pool = self.pool();
        pool["spec"]["disruption"]["budgets"]
            .as_array()
            .unwrap()
            .iter()
            .map(|each| each["nodes"].as_str().unwrap().into())
            .collect()
    }

    /// Of the list of budgets.
    fn owners(&self) -> Vec<String> {
        let pool = self.pool();
        let entries = pool["metadata"]["managedFields"].as_array().unwrap().iter();
        let owning = entries
            .filter(|each| each["fieldsV1"]["f:spec"]["f:disruption"]["f:budgets"].is_object());
        owning.map(|each| each["manager"].as_str().unwrap().into()).collect()
    }

    #[track_caller]
    fn wait_for(&self, budgets: &[&str]) {
        eventually(&format!("Helm owns {budgets:?}"), || {
            self.budgets() == budgets && self.owners() == ["helm"]
        });
    }
}

/// With a shut gate for drift.
fn gated<'a>(own: &[&'a str]) -> Vec<&'a str> {
    [own, &["0000"]].concat()
}

#[test]
#[ignore = "needs a test cluster and helm"]
fn with_the_policy_no_apply_conflicts_or_removes_the_gate_although_no_controller_runs() {
    let repository = Repository::with_policy();
    let site = &repository.0.site;
    let mut controller = site.start(&["--min-hold=3s"]);
    repository.wait_for(&gated(&["5"]));
    throughout(5, "no hold stands behind the gate", || site.held().is_empty());
    controller.stop();

    let generation = repository.pool()["metadata"]["generation"].clone();
    repository.helm(&["5"]).ok();
    repository.kubectl("apply --server-side --dry-run=server --field-manager=helm", &["5"]).ok();
    assert_eq!(repository.pool()["metadata"]["generation"], generation);
    repository.helm(&["6", "7"]).ok();
    assert_eq!(
        (repository.budgets(), repository.owners()),
        (["6", "7", "0000"].map(String::from).into(), vec!["helm".into()])
    );
    repository.helm(&[]).ok();
    assert_eq!(repository.budgets(), gated(&[]));

    // A later write of the controller's changes only the annotation.
    site.reconfigure(&with_budget(EVERY_NODE, 1).replace("[MaxAge]", "[MaxAge, Drifted]"));
    let mut controller = site.start(&[]);
    repository.wait_for(&["0001"]);
    assert!(
        controller
            .logged("wrote")
            .iter()
            .all(|write| !write["patch"].as_str().unwrap().contains("/spec"))
    );
    controller.stop();

    for (command, nodes) in [
        ("apply --server-side --force-conflicts --field-manager=kustomize-controller", "1"),
        ("apply", "2"),
        ("replace", "3"),
    ] {
        repository.kubectl(command, &[nodes]).ok();
        assert_eq!(repository.budgets(), gated(&[nodes]), "{command}");
    }
    repository.kubectl("replace", &["9"; 50]).ok();
    assert_eq!(repository.budgets(), ["9"; 50]);
    site.api.patch(POOL, &json!({"metadata": {"annotations": {"mortise/gate": "Drifted=,=x,Empty=2"}}, "spec": {"disruption": {"budgets": [{"nodes": "4"}]}}}));
    assert_eq!(repository.budgets(), ["4", "0002"]);
    site.release(&[]).ok();
    assert_eq!(repository.budgets(), ["4"]);
    assert!(!repository.pool()["metadata"]["annotations"].to_string().contains("mortise/"));
}

#[test]
#[ignore = "needs a test cluster and helm"]
fn without_the_policy_no_apply_conflicts_and_holds_stand_behind_the_gate() {
    let repository = Repository::new(ApiServer::start());
    let (site, mut controller) = (&repository.0.site, repository.0.site.start(&[]));
    repository.wait_for(&gated(&["5"]));
    eventually("the node is held too", || site.held() == ["n00"]);
    repository.helm(&["6"]).ok();
    repository.wait_for(&gated(&["6"]));
    controller.wait_until_done();
    let generation = repository.pool()["metadata"]["generation"].clone();
    controller.stop();
    site.start(&[]).wait_until_done();
    assert_eq!(
        repository.pool()["metadata"]["generation"],
        generation,
        "a gate is written only when it must change"
    );

    repository.helm(&["7"]).ok();
    assert_eq!((repository.budgets(), site.held()), (vec!["7".into()], vec!["n00".into()]));
}

#[test]
#[ignore = "needs a test cluster and helm"]
fn a_policy_that_was_removed_is_no_longer_relied_on() {
    let repository = Repository::new(ApiServer::start());
    let site = &repository.0.site;
    let mut controller = site.start(&["--min-hold=1h"]);
    repository.wait_for(&gated(&["5"]));
    controller.stop();
    site.api.patch(POOL, &json!({"metadata": {"annotations": {"mortise/gate-kept": "true"}}}));

    let _controller = site.start(&[]);
    eventually("the node is held", || site.held() == ["n00"]);
    assert_eq!(annotation(&repository.pool(), "mortise/gate-kept"), None);
}

/// That controller owned the list, and wrote no annotation.
fn gate_as_first_released(repository: &Repository) {
    let entry = json!({"nodes": "0000", "reasons": ["Drifted"]});
    repository.0.site.api.patch(
        &format!("{POOL}?fieldManager=mortise"),
        &json!([{"op": "add", "path": "/spec/disruption/budgets/-", "value": entry}]),
    );
    assert_has(&repository.helm(&["5"]).stderr, &["conflict"]);
}

#[test]
#[ignore = "needs a test cluster and helm"]
fn a_gate_of_the_first_release_is_taken_over_or_released_and_helm_works_again() {
    let repository = Repository::with_policy();
    let site = &repository.0.site;
    gate_as_first_released(&repository);
    site.release(&[]).ok();
    repository.helm(&["5"]).ok();

    gate_as_first_released(&repository);
    let mut controller = site.start(&[]);
    eventually("the policy keeps it", || {
        annotation(&repository.pool(), "mortise/gate-kept").is_some()
    });
    controller.stop();
    repository.helm(&["6"]).ok();
    repository.wait_for(&gated(&["6"]));
}

#[test]
#[ignore = "needs a test cluster and helm"]
fn a_gate_that_is_turned_off_goes_once_holds_have_replaced_it() {
    let repository = Repository::new(ApiServer::start());
    let mut controller = repository.0.site.start(&["--min-hold=1h"]);
    repository.wait_for(&gated(&["5"]));
    controller.stop();

    let ungated = Site::install(&repository.0.server, json!({"enforce": true}), PAUSED);
    let controller = ungated.start(&[]);
    repository.wait_for(&["5"]);
    assert_eq!(
        (ungated.held(), &controller.logged("wrote")[0]["action"]),
        (vec!["n00".into()], &json!("hold"))
    );
}

#[test]
#[ignore = "needs a test cluster and helm"]
fn with_the_policy_a_pause_outlasts_any_apply_and_a_resume_still_ends_it() {
    let repository = Repository::with_policy();
    let site = &repository.0.site;
    site.on_call("pause --why night --settle 0s").ok();
    repository.helm(&["6"]).ok();
    for command in ["apply --server-side --force-conflicts", "apply", "replace"] {
        repository.kubectl(command, &["6"]).ok();
        assert_eq!(repository.budgets(), ["6", "0000", "0000", "0000"], "{command}");
        assert_has(annotation(&repository.pool(), "mortise/paused").unwrap(), &["night"]);
    }
    site.on_call("resume").ok();
    assert_eq!((repository.budgets(), site.held()), (vec!["6".into()], vec![]));
    assert_eq!(annotation(&repository.pool(), "mortise/paused"), None);
}
