//! The chart's dashboard and alerts, against what a real Prometheus scrapes of the controller.

use super::*;
use crate::support::site::*;

#[test]
#[ignore = "needs a test cluster, helm and prometheus"]
fn every_query_of_the_dashboard_has_data_and_every_alert_is_on_a_real_metric() {
    let source = Source::start();
    source.serve("/freeze", &json!(true));
    let config = format!(
        "facts: [{{name: freeze, http: {{url: '{}/freeze'}}}}]
plugins: [{{name: \"x\\\"}} 1\\n# \\e[2J\", use: 'builtin:cel', allowFacts: [freeze], settings: {{vetoes: [{{when: facts.freeze, message: frozen}}]}}}}]
budgets: [{{nodes: 1}}]",
        source.url
    );
    let stage =
        Stage::new([live_node("n00").hashed("0")], json!({"enforce": true, "gate": true}), &config);
    let (site, controller, [port]) = (&stage.site, stage.site.start(&[]), free_ports());
    eventually("a plugin's name stays text", || {
        controller.metric("holds{pool=\"general\",by=\"x__ 1__ __2J\"}") == Some(1.0)
    });
    site.on_call("pause --why night --settle 0s").ok();

    let scrape = json!({"job_name": "mortise", "static_configs": [{"targets": [format!("127.0.0.1:{}", controller.port)]}]});
    site.folder.write(
        "prometheus.yml",
        json!({"global": {"scrape_interval": "1s"}, "scrape_configs": [scrape]}).to_string(),
    );
    let _prometheus = Server::start(
        &site.folder,
        "prometheus",
        &format!("--config.file=prometheus.yml --web.listen-address=127.0.0.1:{port}"),
    );
    let has_data = |query: &str| {
        let query = query.replace("$pool", ".*").replace("$__rate_interval", "1m");
        let query = String::from_iter(url::form_urlencoded::byte_serialize(query.as_bytes()));
        let reply = http_get(port, &format!("/api/v1/query?query={query}"));
        assert!(!reply.contains("bad_data"), "{reply}");
        reply.contains("\"value\"")
    };

    let read = |name| std::fs::read_to_string(format!("{ROOT}/deploy/chart/files/{name}")).unwrap();
    let (dashboard, alerts) = (read("dashboard.json"), read("alerts.yaml"));
    let panels: Value = dashboard.parse().unwrap();
    let queries = panels["panels"]
        .as_array()
        .unwrap()
        .iter()
        .map(|panel| panel["targets"][0]["expr"].as_str().unwrap());
    let names = regex::Regex::new("mortise_[a-z_]+").unwrap();
    let names = [&dashboard, &alerts]
        .into_iter()
        .flat_map(|text| names.find_iter(text))
        .map(|name| name.as_str());
    for query in queries.chain(names) {
        eventually(&format!("{query} has data"), || has_data(query));
    }
}
