//! `mortise run` and `mortise release` on a real API server, under the chart's own RBAC.

mod chart;
mod clock;
mod enforcing;
mod facts;
mod faults;
mod gate;
mod history;
mod monitoring;
mod on_call;
mod operating;
mod policies;
mod preparing;
mod prices;
mod slow;
mod starting;
mod upgrade;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::support::api::*;
use crate::support::api_server::ApiServer;
use crate::support::site::Site;
use crate::support::stand_ins::{self, live_node, live_pool, outdated_node};
use crate::support::witness::Witness;
use crate::support::*;

/// The server sets the creation times, so every node is new.
const EVERY_NODE: &str =
    "plugins: [{name: old, use: 'builtin:max-age', settings: {age: 0s}}]\nsafety: {minNodeAge: 0s}";
const PAUSED: &str = "plugins: [{name: pause, use: 'builtin:calendar', settings: {paused: true}}]";

struct Stage {
    _karpenter: Repeating,
    is_taking: Arc<AtomicBool>,
    witness: Witness,
    site: Site,
    server: ApiServer,
}

impl Stage {
    /// With a Karpenter that follows hashes, and takes no node yet.
    fn new(nodes: impl IntoIterator<Item = Node>, values: Value, config: &str) -> Self {
        Self::on(ApiServer::start(), nodes, values, config)
    }

    fn on(
        server: ApiServer,
        nodes: impl IntoIterator<Item = Node>,
        values: Value,
        config: &str,
    ) -> Self {
        let (site, is_taking) = (Site::install(&server, values, config), Arc::default());
        server.load(&[live_pool().0]);
        for node in nodes {
            assert!(stand_ins::create(&site.api, node));
        }
        Self {
            _karpenter: stand_ins::karpenter(&site.api, &is_taking),
            is_taking,
            witness: Witness::start(&site.api),
            site,
            server,
        }
    }

    fn enforcing(nodes: usize, config: &str) -> Self {
        Self::new(numbered(nodes), json!({"enforce": true}), config)
    }

    /// With nodes that have drifted.
    fn outdated(nodes: usize, config: &str) -> Self {
        let nodes = numbered(nodes).map(|node| node.hashed("0"));
        let stage = Self::new(nodes, json!({"enforce": true}), config);
        stage.wait_for_drift();
        stage
    }

    fn wait_for_drift(&self) {
        eventually("all have drifted", || {
            self.site.api.list(CLAIMS).iter().all(|claim| has_condition(claim, "Drifted"))
        });
    }

    /// With the controller's requests going through it.
    fn proxy(&self) -> Proxy {
        let proxy = Proxy::start(&self.site.api);
        self.site.folder.write("proxy", proxy.kubeconfig());
        proxy
    }

    fn let_karpenter_take(&self) {
        self.is_taking.store(true, Ordering::SeqCst);
    }

    /// All that mortise could touch.
    fn state(&self) -> Vec<Value> {
        let objects = [POOLS, CLAIMS, NODES].into_iter().flat_map(|path| self.site.api.list(path));
        objects
            .map(|object| {
                json!([
                    name(&object),
                    object["metadata"]["labels"],
                    object["metadata"]["annotations"],
                    object["spec"],
                    object["status"]
                ])
            })
            .collect()
    }
}

fn numbered(count: usize) -> impl Iterator<Item = Node> {
    (0..count).map(|index| live_node(&format!("n{index:02}")))
}

fn with_budget(config: &str, nodes: usize) -> String {
    format!("{config}\nbudgets: [{{nodes: '{nodes}', reasons: [MaxAge]}}]")
}
