//! A NodeClaim with no machine leaves Karpenter's view of the cluster incomplete, so it waits.

use super::Blocker;
use super::startup::{launch_deadline, launch_error};
use crate::cluster::Cluster;
use crate::karpenter::{Karpenter, Provider};
use crate::time::{Duration, Time};

/// A launch takes seconds, and a pause that short is no news.
const USUAL_LAUNCH: Duration = Duration::minutes(1);

/// The oldest NodeClaim that has had no machine for too long. EKS Auto Mode is a Karpenter of its
/// own, and each of the two minds only its own NodeClaims.
#[derive(Debug)]
pub(super) struct Stalls {
    auto_mode: Option<Blocker>,
    self_managed: Option<Blocker>,
}

impl Stalls {
    pub(super) fn of(cluster: &Cluster, karpenter: &Karpenter, now: Time) -> Self {
        let oldest = |is_auto_mode| {
            let claims = cluster.nodes().iter().filter(|node| {
                node.is_unlaunched() && (node.provider() == Provider::AutoMode) == is_auto_mode
            });
            let (since, claim) = claims
                .filter_map(|claim| Some((claim.created_at()?, claim)))
                .min_by_key(|(since, _)| *since)
                .filter(|(since, _)| now - *since > USUAL_LAUNCH)?;
            Some(Blocker::UnlaunchedClaim {
                claim: claim.name.clone(),
                since,
                times_out: launch_deadline(karpenter, claim)?,
                error: launch_error(cluster, claim),
            })
        };
        Self { auto_mode: oldest(true), self_managed: oldest(false) }
    }

    pub(super) fn of_provider(&self, provider: Provider) -> Option<&Blocker> {
        if provider == Provider::AutoMode { &self.auto_mode } else { &self.self_managed }.as_ref()
    }

    pub(super) fn any(&self) -> Option<&Blocker> {
        self.self_managed.as_ref().or(self.auto_mode.as_ref())
    }
}
