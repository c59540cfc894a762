//! The options that the reconciler goes by. The flags of `mortise run` set them.

use std::collections::BTreeSet;

use mortise_engine::cluster::{Bound, Cluster, Text};
use mortise_engine::plan::SteeringOptions;
use mortise_engine::text::some_of;
use mortise_engine::time::Duration;

/// How the controller acts.
#[derive(Debug, Clone)]
pub struct Options {
    /// Whether the controller writes. Otherwise it only observes.
    pub enforce: bool,
    pub gated_pools: GatedPools,
    /// How long Karpenter gets to take a node.
    pub turn: Duration,
    /// How long a node that Karpenter did not take is passed over.
    pub retry_after: Duration,
    /// How long a permit lasts.
    pub lead: Duration,
    /// The least time that a hold stays on, and that an undone mark stays off.
    pub min_hold: Duration,
    /// How long Karpenter may still take a node whose turn has ended, where no gate is in force.
    pub settle: Duration,
    pub lease_duration: Duration,
    pub stop_timeout: Duration,
    /// The most writes in a second.
    pub write_rate: f64,
}

/// The NodePools in which the API server enforces the policies.
#[derive(Debug, Clone)]
pub enum GatedPools {
    All,
    /// The set is empty with `--no-gate`.
    Only(BTreeSet<Text>),
}

impl Options {
    pub(crate) fn steering_options(&self) -> SteeringOptions {
        SteeringOptions { lead: self.lead, turn: self.turn, ..SteeringOptions::default() }
    }

    /// Returns a warning for each name in `--gate` that no NodePool has.
    pub(crate) fn unknown_gated_pools(&self, cluster: &Cluster) -> Vec<String> {
        let GatedPools::Only(names) = &self.gated_pools else { return Vec::new() };
        let unknown =
            names.iter().filter(|name| cluster.pools().iter().all(|pool| pool.name != **name));
        unknown
            .map(|name| format!("--gate names the NodePool {name:?}, which does not exist"))
            .collect()
    }

    /// Returns a warning if the config binds something in a pool that is not gated.
    pub(crate) fn lacking_gate(&self, bound: &Bound) -> Option<String> {
        let GatedPools::Only(gated) = &self.gated_pools else { return None };
        let pools = if bound.all_pools.is_empty() {
            let open = Vec::from_iter(bound.pools.keys().filter(|pool| !gated.contains(*pool)));
            if open.is_empty() {
                return None;
            }
            format!("in {}", some_of(open.into_iter(), 10))
        } else if gated.is_empty() {
            "in any pool".into()
        } else {
            format!("outside {}", some_of(gated.iter(), 10))
        };
        Some(format!(
            "there is no gate {pools}, so Karpenter may take a node there that a veto or a budget of the config is against; \
             leave out --no-gate and --gate, or set `gate: true` in the chart"
        ))
    }
}

/// Converts a duration for use with an `Instant`. A negative duration becomes zero.
pub fn std_duration(duration: Duration) -> std::time::Duration {
    duration.to_std().unwrap_or_default()
}
