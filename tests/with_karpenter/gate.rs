//! A node that a policy is against does not go, whether mortise is running or not.

use crate::support::api::*;
use crate::support::karpenter::*;
use crate::support::site::*;
use crate::support::witness::Witness;
use crate::support::*;

/// Karpenter looks for drift every 10 s.
const LONG_ENOUGH: u64 = 35;
const FROZEN: &str =
    "{name: freeze, use: 'builtin:calendar', nodePools: [frozen], settings: {paused: true}}";

/// Each pool gets so many full nodes, all of which may go at once.
fn launch(karpenter: &Karpenter, pools: &[(&str, u32)]) -> Vec<Value> {
    let objects = pools.iter().flat_map(|(pool, nodes)| {
        let selector = json!({"karpenter.sh/nodepool": pool});
        [
            Karpenter::pool(pool, &["2"], json!([{"nodes": "100%"}])),
            Karpenter::deployment(pool, *nodes, "1500m")
                .set("spec.template.spec.nodeSelector", selector),
        ]
    });
    karpenter.launch(objects, pools.iter().map(|(_, nodes)| *nodes as usize).sum())
}

fn install(karpenter: &Karpenter, plugins: &str) -> Site {
    Site::install(&karpenter.server, json!({"enforce": true}), &format!("plugins: [{plugins}]"))
}

fn touched<'a>(karpenter: &Karpenter, claims: &'a [Value]) -> Vec<&'a str> {
    claims.iter().filter(|claim| !karpenter.is_untouched(claim)).map(name).collect()
}

#[test]
#[ignore = "needs KARPENTER_BIN"]
fn with_mortise_killed_a_freeze_and_a_rate_still_hold() {
    with_karpenter(|karpenter| {
        let claims = launch(karpenter, &[("frozen", 2), ("paced", 4)]);
        let pace =
            "{name: pace, use: 'builtin:pace', nodePools: [paced], settings: {max: 1, per: 1h}}";
        let site = install(karpenter, &format!("{FROZEN}, {pace}"));
        site.start(&[]).wait_for_gate();
        ["frozen", "paced"].into_iter().for_each(|pool| karpenter.drift(pool));
        throughout(LONG_ENOUGH, "nothing goes", || touched(karpenter, &claims).is_empty());
        assert_has(&karpenter.log(), &["mortise/no-permit"]);
        assert_eq!(karpenter.api.list(CLAIMS).len(), 6, "nothing is launched");
        assert_has(&site.on_call("status").ok(), &["No controller is running", "mortise release"]);

        let _controller = site.start(&[]);
        eventually("one is replaced", || {
            claims.iter().any(|claim| karpenter.current(claim).is_none())
        });
        throughout(
            LONG_ENOUGH,
            "no other goes",
            || matches!(touched(karpenter, &claims)[..], [claim] if claim.starts_with("paced")),
        );
        let history = site.on_call("history -o json").json();
        assert_eq!(
            json!([history["disruptions"][0]["breach"], history["gapUntil"]]),
            json!([false, null])
        );
    });
}

#[test]
#[ignore = "needs KARPENTER_BIN"]
fn a_node_that_a_person_protects_during_a_pause_stays() {
    with_karpenter(|karpenter| {
        let claims = launch(karpenter, &[("general", 2)]);
        let site = install(karpenter, "");
        let _controller = site.start(&[]);
        site.on_call("pause --why incident").ok();
        karpenter.drift("general");
        eventually("both are held", || site.held().len() == 2);

        let kubectl = |arguments: &str| Run::of(&mut karpenter.server.kubectl(arguments));
        let refusal = kubectl(&format!("annotate node {} {HOLD}=true", node_of(&claims[0])));
        kubectl(refusal.stderr.split_once("stays: kubectl ").unwrap().1).ok();
        assert_eq!(touched(karpenter, &claims), [""; 0]);
        site.on_call("resume").ok();
        eventually("the other goes", || karpenter.current(&claims[1]).is_none());
        throughout(LONG_ENOUGH, "that one stays", || karpenter.is_untouched(&claims[0]));
    });
}

#[test]
#[ignore = "needs KARPENTER_BIN"]
fn a_window_closes_while_mortise_is_dead() {
    with_karpenter(|karpenter| {
        let claims = launch(karpenter, &[("general", 2)]);
        karpenter.set_budget("general", "0");
        karpenter.drift("general");
        eventually("both have drifted", || {
            karpenter.api.list(CLAIMS).iter().all(|claim| has_condition(claim, "Drifted"))
        });
        // So that it cannot use the permits while the window is open.
        karpenter.process.signal("STOP");
        karpenter.set_budget("general", "2");
        let end = (chrono::Utc::now().timestamp() + 30) / 60 * 60 + 60;
        let start = chrono::DateTime::from_timestamp(end - 600, 0).unwrap().format("%-M %-H * * *");
        let hours = format!("{{allow: [{{schedule: '{start}', duration: 10m}}]}}");
        let site = install(
            karpenter,
            &format!("{{name: hours, use: 'builtin:calendar', settings: {hours}}}"),
        );
        let controller = site.start(&["--lead=15s"]);
        eventually("both have permits", || controller.metric("gate{") == Some(2.0));
        drop(controller);
        assert_eq!(site.held(), [""; 0]);

        eventually("the window has closed", || chrono::Utc::now().timestamp() > end);
        karpenter.process.signal("CONT");
        throughout(LONG_ENOUGH, "nothing goes", || touched(karpenter, &claims).is_empty());
        assert_has(&karpenter.log(), &["mortise/no-permit"]);
    });
}

#[test]
#[ignore = "needs KARPENTER_BIN"]
fn the_gate_binds_again_after_a_reinstall_and_an_uninstall_leaves_none() {
    with_karpenter(|karpenter| {
        let (claims, witness) =
            (launch(karpenter, &[("frozen", 2)]), Witness::start(&karpenter.api));
        let uninstall = |site: &Site| {
            site.folder.write("gate.yaml", site.folder.run("manifests").ok());
            Run::of(
                karpenter.server.kubectl("delete -f").arg(site.folder.path().join("gate.yaml")),
            )
            .ok();
        };
        let site = install(karpenter, FROZEN);
        site.start(&[]).wait_for_gate();
        uninstall(&site);
        let site = install(karpenter, FROZEN);
        site.start(&[]).wait_for_gate();
        karpenter.drift("frozen");
        throughout(LONG_ENOUGH, "nothing goes", || touched(karpenter, &claims).is_empty());
        assert_eq!(witness.seen().taken_names(), [""; 0]);
        uninstall(&site);
        eventually("both go", || touched(karpenter, &claims).len() == 2);
    });
}
