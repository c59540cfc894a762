//! A canary rollout, with a real Karpenter and a real Prometheus.

mod slow {
    use crate::support::api::*;
    use crate::support::karpenter::*;
    use crate::support::site::*;
    use crate::support::witness::Witness;
    use crate::support::*;

    /// Karpenter looks for drift every 10 s.
    const LONG_ENOUGH: u64 = 30;
    const GATED: &str = r#"{"enforce": true, "gate": true}"#;

    fn install(karpenter: &Karpenter, nodes: u32, config: &str) -> (Site, Controller, Witness) {
        let objects = [
            Karpenter::pool("general", &["2"], json!([])),
            Karpenter::deployment("web", nodes, "1500m"),
        ];
        karpenter.launch(objects, nodes as usize);
        let site = Site::install(&karpenter.server, GATED.parse().unwrap(), config);
        let controller = site.start(&[]);
        controller.wait_for_gate();
        (site, controller, Witness::start(&karpenter.api))
    }

    fn plan(karpenter: &Karpenter, site: &Site) -> String {
        site.folder.write("admin", karpenter.server.kubeconfig(|_| ()));
        Run::of(&mut site.folder.cached("plan --kubeconfig admin --config config/mortise.yaml"))
            .stdout
    }

    /// Its one rule fires while the source's metric `errors` is above 0.
    fn prometheus(folder: &Folder, port: u16, source: &Source) -> Server {
        let target = source.url.trim_start_matches("http://");
        let scrape = json!({"job_name": "app", "static_configs": [{"targets": [target]}]});
        let global = json!({"scrape_interval": "1s", "evaluation_interval": "1s"});
        folder.write(
            "prometheus.yml",
            json!({"global": global, "rule_files": ["rules.yml"], "scrape_configs": [scrape]})
                .to_string(),
        );
        folder.write(
            "rules.yml",
            "groups: [{name: app, rules: [{alert: HighErrorRate, expr: errors > 0}]}]",
        );
        Server::start(
            folder,
            "prometheus",
            &format!("--config.file=prometheus.yml --web.listen-address=127.0.0.1:{port}"),
        )
    }

    #[test]
    #[ignore = "needs KARPENTER_BIN and prometheus"]
    fn one_node_soaks_and_an_alert_or_an_outage_halts_the_rest_until_it_is_over() {
        with_karpenter(|karpenter| {
            let (source, folder, [port]) = (Source::start(), Folder::new(), free_ports());
            let set_errors = |count: u8| {
                source.reply(
                    "/metrics",
                    "200 OK\r\ncontent-type: text/plain; version=0.0.4",
                    &format!("errors {count}\n"),
                )
            };
            set_errors(0);
            let first_prometheus = prometheus(&folder, port, &source);
            let config = format!(
                "facts: [{{name: alerts, prometheus: {{url: 'http://127.0.0.1:{port}', query: 'ALERTS{{alertstate=\"firing\"}}'}}, every: 1s, maxAge: 8s}}]
plugins:
  - {{name: canary, use: 'builtin:canary', settings: {{steps: [{{nodes: 1, soak: 60s}}]}}}}
  - {{name: alerts, use: 'builtin:cel', allowFacts: [alerts], settings: {{vetoes: [{{when: size(facts.alerts) > 0, message: an alert is firing}}]}}}}"
            );
            let (site, controller, witness) = install(karpenter, 4, &config);
            let (taken, plan) = (|| witness.seen().taken.len(), || plan(karpenter, &site));
            karpenter.drift("general");
            eventually("the first new node soaks", || plan().contains("is soaking"));
            set_errors(1);
            eventually("the soak ends under the alert", || {
                assert_eq!(taken(), 1);
                Some(plan()).is_some_and(|plan| {
                    plan.contains("an alert is firing") && !plan.contains("is soaking")
                })
            });
            throughout(LONG_ENOUGH, "the alert halts it", || taken() == 1);

            drop(first_prometheus);
            set_errors(0);
            eventually("the fact fails", || controller.metric("fact_available") == Some(0.0));
            throughout(LONG_ENOUGH, "the outage halts it", || taken() == 1);

            let empty = Folder::new();
            let _prometheus = prometheus(&empty, port, &source);
            eventually("it finishes", || {
                let claims = karpenter.api.list(CLAIMS);
                taken() == 4
                    && claims.len() == 4
                    && claims.iter().all(|claim| !has_condition(claim, "Drifted"))
            });
            eventually("the rollout is forgotten", || site.history()["rollouts"].is_null());
            let disruptions = site.history()["disruptions"].as_array().unwrap().clone();
            assert_eq!(
                Vec::from_iter(disruptions.iter().map(|each| &each["workloads"])),
                [&json!(["default/Deployment/web"]); 4]
            );
        });
    }

    #[test]
    #[ignore = "needs KARPENTER_BIN"]
    fn a_bad_new_node_halts_it_past_its_removal_and_a_restart_until_the_template_changes() {
        with_karpenter(|karpenter| {
            let config = "plugins: [{name: canary, use: 'builtin:canary', settings: {steps: [{nodes: 1, soak: 40s}], unreadyFor: 20s}}]";
            let (site, mut controller, witness) = install(karpenter, 3, config);
            let (api, taken, plan) =
                (&karpenter.api, || witness.seen().taken.len(), || plan(karpenter, &site));
            karpenter.drift("general");
            eventually("the first new node soaks", || plan().contains("is soaking"));
            let bad = api
                .list(CLAIMS)
                .into_iter()
                .find(|claim| !has_condition(claim, "Drifted"))
                .unwrap();
            let unready =
                json!([{"type": "Ready", "status": "False", "lastTransitionTime": now()}]);
            api.patch(
                &format!("{NODES}/{}/status", node_of(&bad)),
                &json!({"status": {"conditions": unready}}),
            );
            eventually("the halt is on record", || {
                site.history()["rollouts"]["general"]["troubles"]
                    .to_string()
                    .contains(node_of(&bad))
            });

            api.call("DELETE", &format!("{CLAIMS}/{}", name(&bad)), &Value::Null).unwrap();
            eventually("it is gone", || karpenter.current(&bad).is_none());
            controller.stop();
            let _controller = site.start(&[]);
            eventually("its successor has soaked", || {
                plan().contains("halted after the last step")
            });
            throughout(LONG_ENOUGH, "it stays halted", || taken() == 1);
            assert_has(&plan(), &[node_of(&bad), "was removed"]);

            karpenter.drift("general");
            eventually("it starts again", || plan().contains("is soaking"));
            assert_eq!(taken(), 2);
        });
    }
}
