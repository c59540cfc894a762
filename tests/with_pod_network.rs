//! The route through the API server to the controller's pod. The server refuses a pod on 127.0.0.1.

mod slow {
    use std::process::Command;

    use crate::support::api_server::ApiServer;
    use crate::support::karpenter::in_own_network;
    use crate::support::site::Site;
    use crate::support::stand_ins::{create, live_node, live_pool};
    use crate::support::*;

    const POD: &str = "10.244.0.7";

    #[test]
    #[ignore = "needs a test cluster, helm, unshare and ip"]
    fn facts_and_plugins_come_from_the_controller_for_those_who_may_ask() {
        in_own_network(|| {
            Run::of(Command::new("ip").args(["address", "add", POD, "dev", "lo"])).ok();
            let (server, source) = (ApiServer::start(), Source::start());
            source.serve("/freeze", &json!(true));
            let config = format!(
                "facts: [{{name: freeze, http: {{url: '{}/freeze'}}, every: 1h}}]
plugins:
  - {{name: freeze, use: 'builtin:cel', allowFacts: [freeze], settings: {{vetoes: [{{when: facts.freeze, message: frozen}}]}}}}
  - {{name: own, use: own.wasm, settings: {{age: 0s}}}}
safety: {{minNodeAge: 0s}}",
                source.url
            );
            let site = Site::install(&server, json!({}), &config);
            server.load(&[live_pool().0]);
            assert!(create(&site.api, live_node("n00")));
            site.folder.write(
                "config/own.wasm",
                std::fs::read(format!("{ROOT}/host/assets/plugins/max-age.wasm")).unwrap(),
            );
            let controller = site.start(&[&format!("--listen={POD}:8080")]);
            site.add_pod(POD);
            controller.wait_for_log("made the first plan");
            eventually("the controller has the fact", || {
                site.on_call("plan --controller-config").stdout.contains("freeze: frozen")
            });

            let fetched = source.requests();
            let plan = || site.on_call("plan --controller-config -o json").json();
            let known = plan();
            assert_eq!(
                json!([
                    known["warnings"],
                    known["nodes"][0]["reason"],
                    known["nodes"][0]["blockers"][0]["message"]
                ]),
                json!([[], "MaxAge", "freeze: frozen"])
            );
            assert_eq!(source.requests(), fetched);

            let proxy = "get --raw /api/v1/namespaces/mortise/pods/mortise:8080/proxy/access/state";
            assert_has(&Run::of(&mut server.kubectl(proxy)).stderr, &["Forbidden"]);
            site.folder.write("config/own.wasm", "half written");
            assert_has(
                &plan()["warnings"].to_string(),
                &["no longer has the plugin that is in force"],
            );
            Run::of(&mut server.kubectl("delete rolebinding -n mortise mortise-on-call")).ok();
            eventually("it is refused", || site.on_call("plan --controller-config").status == 2);
        });
    }

    #[test]
    #[ignore = "needs a test cluster, helm, unshare and ip"]
    fn history_reads_what_an_observing_controller_keeps_in_memory() {
        in_own_network(|| {
            Run::of(Command::new("ip").args(["address", "add", POD, "dev", "lo"])).ok();
            let server = ApiServer::start();
            let site = Site::install(&server, json!({}), "");
            server.load(&[live_pool().0]);
            assert!(create(&site.api, live_node("n00")));
            let claim = format!("{}/claim-n00", api::CLAIMS);
            site.api.patch(&claim, &json!({"metadata": {"finalizers": ["example.com/drain"]}}));
            let controller = site.start(&[&format!("--listen={POD}:8080")]);
            site.add_pod(POD);
            controller.wait_for_log("made the first plan");
            site.api.call("DELETE", &claim, &json!({})).unwrap();
            let proxy = "get --raw /api/v1/namespaces/mortise/pods/mortise:8080/proxy/metrics";
            eventually("it has seen the node leave", || {
                Run::of(&mut server.kubectl(proxy)).stdout.contains("verdict=\"leaving\"")
            });
            site.api.patch(&claim, &json!({"metadata": {"finalizers": null}}));
            eventually("the history has it", || {
                site.on_call("history -o json").json()["disruptions"][0]["cause"]
                    .as_str()
                    .is_some_and(|cause| cause.contains("someone deleted"))
            });
            assert!(site.api.call("GET", site::HISTORY, &Value::Null).is_err());
        });
    }
}
