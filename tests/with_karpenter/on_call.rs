//! A night on call, with a real Karpenter and no plugin.

use crate::support::api::*;
use crate::support::karpenter::*;
use crate::support::site::*;
use crate::support::witness::Witness;
use crate::support::*;

/// Karpenter looks for drift every 10 s.
const LONG_ENOUGH: u64 = 30;

fn install(karpenter: &Karpenter, nodes: u32) -> (Site, Controller, Witness) {
    let objects = [
        Karpenter::pool("general", &["2"], json!([{"nodes": "1"}])),
        Karpenter::deployment("web", nodes, "1500m"),
    ];
    karpenter.launch(objects, nodes as usize);
    let site = Site::install(&karpenter.server, json!({"enforce": true}), "");
    let controller = site.start(&[]);
    controller.wait_until_done();
    (site, controller, Witness::start(&karpenter.api))
}

#[test]
#[ignore = "needs KARPENTER_BIN"]
fn a_pause_in_the_middle_of_a_rollout_stops_it_and_the_history_tells_it_all() {
    with_karpenter(|karpenter| {
        let (site, _controller, witness) = install(karpenter, 5);
        let taken = || witness.seen().taken.len();
        karpenter.drift("general");
        eventually("it has begun", || taken() > 0);
        let said = site.on_call("pause --why incident").ok();
        let before = taken();
        assert!(before < 4, "{said}");
        throughout(LONG_ENOUGH, "nothing more starts", || taken() == before);
        assert_has(
            &site.on_call("status").ok(),
            &["Every NodePool is paused", &format!("Rollout: {before} of 5 nodes done")],
        );

        site.on_call("resume").ok();
        let history = || site.on_call("history -o json").json();
        eventually("the rollout ends", || {
            history()["poolEvents"].to_string().contains("RolloutEnded")
        });
        let history = history();
        let (events, disruptions) =
            (history["poolEvents"].as_array().unwrap(), history["disruptions"].as_array().unwrap());
        assert_eq!(
            Vec::from_iter(events.iter().map(|each| &each["kind"])),
            ["RolloutStarted", "Paused", "Resumed", "RolloutEnded"]
        );
        assert_has(&json!(events).to_string(), &["incident", "saw 5 nodes go for drift"]);
        let time = |value: &Value| value.as_str().unwrap().parse::<mortise::Time>().unwrap();
        assert_eq!(
            disruptions
                .iter()
                .filter(|each| time(&each["startedAt"]) < time(&events[2]["at"]))
                .count(),
            before
        );
        for each in disruptions {
            assert!(
                each["reason"] == "Drifted" && time(&each["endedAt"]) > time(&each["startedAt"]),
                "{each}"
            );
            assert_has(each["cause"].as_str().unwrap(), &["NodePoolDrifted"]);
        }
        let sorted = |mut names: Vec<String>| {
            names.sort();
            names
        };
        assert_eq!(
            sorted(
                disruptions
                    .iter()
                    .map(|each| each["replacement"].as_str().unwrap().into())
                    .collect()
            ),
            sorted(karpenter.api.list(NODES).iter().map(|node| name(node).into()).collect())
        );
        println!("{said}{}", site.on_call("history").ok());
    });
}

#[test]
#[ignore = "needs KARPENTER_BIN"]
fn the_chart_runs_where_every_node_is_karpenters_and_a_request_replaces_its_own_node() {
    with_karpenter(|karpenter| {
        let (site, _controller, witness) = install(karpenter, 2);
        karpenter.server.load(&[site.object("Deployment", "mortise").clone()]);
        let nodes_of_replicas = || {
            let pods = karpenter.api.list("/api/v1/namespaces/mortise/pods");
            let ready = pods.iter().filter(|pod| has_condition(pod, "Ready") && !is_deleted(pod));
            Vec::from_iter(ready.map(|pod| pod["spec"]["nodeName"].as_str().unwrap().to_owned()))
        };
        eventually("both replicas run", || nodes_of_replicas().len() == 2);
        let [own, other]: [String; 2] = nodes_of_replicas().try_into().unwrap();
        assert_ne!(own, other);

        let said = std::thread::scope(|scope| {
            let replacing = scope
                .spawn(|| site.on_call(&format!("replace {own} --why disk --wait --timeout 4m")));
            eventually("it is replaced", || {
                assert!(!nodes_of_replicas().is_empty());
                replacing.is_finished()
            });
            replacing.join().unwrap().ok()
        });
        assert_has(&said, &[&format!("{own} is gone. Its replacement is")]);
        let seen = witness.seen();
        assert_eq!((seen.taken.len(), node_of(&seen.taken[0])), (1, &*own));
        assert!(seen.beside_deleted[0] >= 2, "the replacement comes first");
        eventually("both replicas run again", || nodes_of_replicas().len() == 2);
        println!("{said}");
    });
}
