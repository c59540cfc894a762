//! A controller starts whatever its config is like, and keeps closed what it cannot judge.

use super::*;

fn problems(site: &Site) -> String {
    site.on_call("status -o json").json()["problems"].to_string()
}

#[test]
#[ignore = "needs a test cluster and helm"]
fn a_bad_config_closes_everything_until_it_is_mended() {
    let stage = Stage::outdated(1, "plugins: []");
    stage.site.reconfigure("plugin: []");
    let (site, controller) = (&stage.site, stage.site.start(&[]));
    controller.wait_for_gate();
    eventually("it is held", || site.held().len() == 1);
    assert!(!site.may_drift("claim-n00"));
    assert_has(&problems(site), &["cannot load the config", "did you mean"]);
    assert_has(&site.on_call("explain n00 --controller-config").ok(), &["config-not-loaded"]);
    assert_eq!(controller.metric("config_valid"), Some(0.0));

    site.reconfigure("plugins: []");
    eventually("it may go", || site.held().is_empty() && site.may_drift("claim-n00"));
    eventually("nothing is amiss", || !problems(site).contains("cannot load"));
}

#[test]
#[ignore = "needs a test cluster and helm"]
fn a_plugin_whose_registry_is_away_closes_only_what_it_could_bind() {
    let away = format!("use: 'oci://127.0.0.1:{}/policy:1'", free_ports::<1>()[0]);
    for (keys, may_drift) in
        [("mode: enforce", false), ("mode: shadow", true), ("nodePools: [other]", true)]
    {
        let stage = Stage::outdated(1, &format!("plugins: [{{name: remote, {away}, {keys}}}]"));
        let (site, controller) = (&stage.site, stage.site.start(&[]));
        eventually("status tells of it", || {
            controller.is_leader() && problems(site).contains("cannot load remote")
        });
        eventually("the gate is as it should be", || site.may_drift("claim-n00") == may_drift);
        throughout(1, "it stays so", || site.may_drift("claim-n00") == may_drift);
    }
}

#[test]
#[ignore = "needs a test cluster, helm and a registry"]
fn it_tries_again_until_the_plugin_is_there() {
    let registry = crate::support::registry::Registry::start(false);
    let reference = format!("oci://{}/policy:1", registry.host);
    let stage = Stage::outdated(1, &format!("plugins: [{{name: remote, use: '{reference}'}}]"));
    let (site, _controller) = (&stage.site, stage.site.start(&[]));
    eventually("it is held", || site.held().len() == 1);
    site.folder.run(&format!("plugin push {ROOT}/tests/frozen/veto.wasm {reference}")).ok();
    eventually("it may go", || site.held().is_empty() && site.may_drift("claim-n00"));
}

#[test]
#[ignore = "needs a test cluster and helm"]
fn a_later_mistake_leaves_in_force_a_config_that_only_lacks_a_plugin() {
    let shadowed = "plugins: [{name: lost, use: lost.wasm, mode: shadow}]";
    let stage = Stage::outdated(1, shadowed);
    let (site, controller) = (&stage.site, stage.site.start(&[]));
    eventually("status tells of it", || {
        controller.is_leader() && problems(site).contains("cannot load lost")
    });
    site.reconfigure(&format!("{shadowed}\nbudget: []"));
    controller.wait_for_log("the last good one stays in force");
    throughout(2, "nothing is closed", || site.may_drift("claim-n00"));
}
