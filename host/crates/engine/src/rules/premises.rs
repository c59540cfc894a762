//! What a plan takes as given about the controller and its config.

use super::Settings;
use crate::cluster::Cluster;

/// What a plan takes as given. A command that only reads takes these from the cluster, while the
/// controller knows them of itself.
#[derive(Debug, Clone, Copy)]
#[doc(hidden)]
pub struct Premises {
    /// The settings come from a config, so its plugins are all the plugins that there are.
    pub(crate) has_config: bool,
    /// A node needs a hash to go for a plugin's reason. Hand-written manifests have no hashes.
    pub(crate) needs_hashes: bool,
    /// No controller runs, so mortise's holds and gates count, since nobody will lift them.
    pub lacks_controller: bool,
    /// The controller cannot read or save its history, so it gives no permit and lifts no hold.
    pub(crate) has_stalled_controller: bool,
    /// The gate enforces every veto and budget of the config, even if the cluster shows no Gate yet.
    pub(crate) is_gate_assumed: bool,
    /// A NodeClaim with no machine blocks graceful disruptions, as it does in Karpenter.
    pub(crate) are_stalls_blockers: bool,
}

impl Premises {
    /// The premises of a plan that the controller carries out itself.
    pub(crate) const OF_CONTROLLER: Self = Self {
        has_config: true,
        needs_hashes: true,
        lacks_controller: false,
        has_stalled_controller: false,
        is_gate_assumed: true,
        // The controller steers for the time after a stall, so that it keeps its writes meanwhile.
        are_stalls_blockers: false,
    };

    /// Returns the premises that an onlooker can tell from the cluster and the settings.
    pub(crate) fn observed(cluster: &Cluster, settings: &Settings) -> Self {
        Self {
            has_config: settings.shareable_config.is_some(),
            needs_hashes: cluster.has_hashes(),
            lacks_controller: cluster.lacks_controller(),
            has_stalled_controller: cluster.has_stalled_controller(),
            is_gate_assumed: false,
            are_stalls_blockers: true,
        }
    }
}
