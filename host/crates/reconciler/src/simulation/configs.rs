//! Loaded configs for tests. The reader of configs is in `mortise-host`, above this crate.

use std::sync::Arc;

use mortise_engine::cluster::{
    Budget, Endpoint, FactOrigin, FactSource, Limit, ObjectQuery, Reason, Selector,
};
use mortise_engine::loaded_config::LoadedConfig;
use mortise_engine::rules::{ConfigBudget, PoolSet, Scope, Settings};
use serde_json::json;

/// Returns a config that lets this many nodes go at once for each of the reasons.
pub(crate) fn with_budgets(nodes: u32, reasons: &[Reason], scope: Scope) -> LoadedConfig {
    let mut settings = Settings::default();
    for reason in reasons {
        let reasons = Some(vec![reason.clone()]);
        let budget = Budget { limit: Limit::Nodes(nodes), reasons, window: None };
        let index = settings.budgets.len();
        settings.budgets.push(ConfigBudget {
            budget,
            pools: PoolSet::All,
            scope,
            policy: None,
            index,
        });
    }
    // The reconciler tells two configs apart by this text.
    let text = json!({"budgets": format!("{nodes} {reasons:?} {scope:?}")}).to_string();
    settings.shareable_config = Some(text.into());
    LoadedConfig { settings, ..LoadedConfig::default() }
}

/// Returns a fact that is fetched over HTTP, with the default times.
pub(crate) fn polled_fact(name: &str) -> Arc<FactSource> {
    let url = "http://127.0.0.1:9".parse().unwrap();
    let endpoint = Endpoint { url, authorization: None, header_files: Vec::new(), ca: None };
    fact(name, FactOrigin::Http(endpoint))
}

/// Returns a fact of all Services, with the default times.
pub(crate) fn watched_fact(name: &str) -> Arc<FactSource> {
    let query = ObjectQuery {
        api_version: "v1".into(),
        kind: "Service".into(),
        namespace: None,
        selector: Selector::default(),
        fields: Vec::new(),
    };
    fact(name, FactOrigin::Kubernetes(query))
}

fn fact(name: &str, origin: FactOrigin) -> Arc<FactSource> {
    Arc::new(FactSource {
        name: name.into(),
        origin,
        every: FactSource::EVERY,
        max_age: FactSource::MAX_AGE,
        timeout: FactSource::TIMEOUT,
    })
}
