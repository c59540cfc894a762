//! What a snapshot shows of the Karpenter that runs in it.

use super::{Cluster, Node, Pod, Reason};
use crate::karpenter::{Behaviour, Evidence, Provider, Replica};

/// The Pods that run Karpenter, the likeliest leader first.
///
/// A leader keeps its Lease until it ends, so during an upgrade the leader is the oldest Pod that
/// is ready.
pub(super) fn replicas<'a>(pods: impl Iterator<Item = &'a Pod>) -> Vec<Replica> {
    let mut running: Vec<_> = pods.filter(|pod| !pod.is_finished).collect();
    let is_serving = |pod: &Pod| pod.is_active() && pod.is_ready();
    if running.iter().any(|pod| is_serving(pod)) {
        running.retain(|pod| is_serving(pod));
    }
    running.sort_by_key(|pod| {
        (!pod.is_active(), pod.started_at.is_none(), pod.started_at, &pod.namespace, &pod.name)
    });
    running.into_iter().filter_map(|pod| pod.replica.as_deref().cloned()).collect()
}

impl Cluster {
    #[doc(hidden)]
    pub fn evidence(&self) -> &Evidence {
        self.0.evidence.get_or_init(|| self.find_evidence())
    }

    fn find_evidence(&self) -> Evidence {
        let of_pools = self.pools().iter().map(|pool| pool.provider());
        let mut providers = of_pools.chain(self.nodes().iter().map(Node::provider));
        // EKS Auto Mode runs no Pod in the cluster, so a Karpenter Pod belongs to another provider.
        let provider =
            providers.find(|provider| !matches!(provider, Provider::Unknown | Provider::AutoMode));
        Evidence {
            replicas: self.0.replicas.clone(),
            named: self.0.named_version,
            provider: provider.unwrap_or_default(),
            proof: self.proof_of_a_later_release(),
        }
    }

    /// Finds an object that only a later release would have, and returns that release's behaviour
    /// with a description of the object.
    fn proof_of_a_later_release(&self) -> Option<(Behaviour, super::Text)> {
        let stored = self.pools().iter().filter(|pool| pool.is_stored);
        let mut budgeted = stored.filter(|pool| pool.names_in_budgets(&Reason::Unhealthy));
        if let Some(pool) = budgeted.next() {
            let words = format!("NodePool {} has a budget for Unhealthy", pool.name);
            return Some((Behaviour::UnhealthyBudgets, words.into()));
        }
        let node = self.nodes().iter().find(|node| {
            node.claim_condition("Rebooting").is_some()
                || node.is_rebooting()
                || node.stated_reason() == Some(Reason::Unhealthy)
        })?;
        Some((Behaviour::GracefulRepair, format!("{} shows a graceful repair", node.name).into()))
    }
}
