//! Makes a catalog from the prices that Karpenter publishes.

use mortise_engine::cluster::Kind;
use mortise_engine::input::{Input, Resource, replicas_with_prices};

use super::{Server, scrape_leader};

/// Karpenter is not asked if the input already has a catalog with prices. A failure is a warning.
pub(super) async fn read_prices(input: &mut Input, server: &Server) {
    if input.catalog().is_some_and(|catalog| catalog.has_prices()) {
        return;
    }
    let objects = input.machines();
    let replicas = replicas_with_prices(&objects);
    if replicas.is_empty() {
        return;
    }
    let gauges = match scrape_leader(&server.client, &replicas, server.observed_at()).await {
        Ok(gauges) => gauges,
        Err(error) => return input.warn(error),
    };
    match gauges.catalog(&objects, input.catalog()) {
        Ok(catalog) => input.set_catalog(catalog.into()),
        Err(cause) => input.warn(cause),
    }
}

/// Warns of each resource that may not be listed, if it would change what the catalog says.
pub(super) fn warn_of_forbidden(input: &mut Input, forbidden: &[&Resource]) {
    for Resource { kind, plural, group } in forbidden {
        let matters = input.catalog().is_some_and(|catalog| match kind {
            Kind::EC2NodeClass => catalog.has_aws_sizes,
            Kind::NodeOverlay => !catalog.includes_overlays,
            _ => true,
        });
        if matters {
            input.warn(format!(
                "may not list {plural}.{group}, so a new node's size or price may be off; grant \
                 `list` on them"
            ));
        }
    }
}
