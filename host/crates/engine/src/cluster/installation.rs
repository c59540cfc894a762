//! What a live cluster shows of mortise's own controller.

use super::{Cluster, Text};
use crate::time::Time;

#[derive(Debug, Clone, Default)]
#[doc(hidden)]
pub struct Installation {
    /// The namespace that the Gate names, or else that of an observer's Pods.
    pub namespace: Option<Text>,
    /// The holder of the Lease, if that is a controller and keeps renewing it.
    pub leader: Option<Text>,
    pub renewed_at: Option<Time>,
    /// Until when a leader had the cluster's disruptions on record.
    pub watched_until: Option<Time>,
    /// Why the leader cannot read or save the history. It reports its other problems in the
    /// history.
    pub problem: Option<String>,
    /// Whether the last holder of the Lease was `mortise release`.
    pub was_released: bool,
    /// The chart's Pods that are ready, the leader's first.
    pub pods: Vec<ControllerPod>,
    pub unready_pods: usize,
    /// The namespace that the user has named.
    pub looked_in: Option<Text>,
    /// The namespace that the Gate names, if the user has named another.
    pub elsewhere: Option<Text>,
}

#[derive(Debug, Clone)]
#[doc(hidden)]
pub struct ControllerPod {
    pub name: Text,
    pub is_observer: bool,
    pub port: Option<i32>,
    /// The ConfigMap that has the Pod's config.
    pub config_map: Option<Text>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
#[doc(hidden)]
pub enum ControllerState {
    Enforcing,
    Observing,
    Absent,
}

impl Installation {
    pub const LEASE: &str = "mortise";
    /// An annotation of the Lease that `release` changes. A controller that sees it change stands
    /// down until it is restarted.
    pub const RELEASED_BY: &str = "mortise/released-by";
    /// An annotation of the Lease. It is needed because a renewal alone does not show that a leader
    /// was watching.
    pub const WATCHED_UNTIL: &str = "mortise/watched-until";
    /// The annotation of the Lease that holds [`Self::problem`].
    pub const PROBLEM: &str = "mortise/problem";

    /// What a command says when it cannot find out which controller runs.
    pub const UNKNOWN: &str = "cannot tell which controller runs: the Gate or the Lease mortise may not be listed\n\
        grant `list` on gates.policy.mortise and on that Lease, as the chart's role for people on call does";

    /// What to tell a user who has named the wrong namespace.
    pub fn wrong_namespace(&self) -> Option<String> {
        let (named, actual) = self.looked_in.as_ref().zip(self.elsewhere.as_ref())?;
        Some(format!(
            "the namespace {named} is not that of the controller, which the Gate says is in {actual}; leave out -n, or name that"
        ))
    }

    pub fn state(&self) -> ControllerState {
        if self.leader.is_some() {
            ControllerState::Enforcing
        } else if self.pods.iter().any(|pod| pod.is_observer) {
            // An observer writes nothing, so only its Pod shows that it runs.
            ControllerState::Observing
        } else {
            ControllerState::Absent
        }
    }
}

impl Cluster {
    /// Returns `None` for a dump, and if the Gate or the Lease may not be listed.
    #[doc(hidden)]
    pub fn installation(&self) -> Option<&Installation> {
        self.0.installation.as_ref()
    }

    /// Whether it is known that nobody will lift a hold or give a permit.
    #[doc(hidden)]
    pub fn lacks_controller(&self) -> bool {
        self.installation().is_some_and(|found| found.leader.is_none())
    }

    /// Whether the leader has said that it cannot read or save the history, and so lets no node go.
    pub(crate) fn has_stalled_controller(&self) -> bool {
        self.installation().is_some_and(|found| found.problem.is_some())
    }

    /// Whether a controller runs. If that cannot be seen, it is inferred from writes that only a
    /// config calls for.
    pub(crate) fn shows_controller(&self) -> bool {
        let is_paused = || !self.pause_records().is_empty();
        let has_writes = || {
            self.pools().iter().any(|pool| !pool.entries.is_empty())
                || self.nodes().iter().any(|node| node.has_hold() || node.mark().is_some())
        };
        match self.installation() {
            Some(found) => found.state() != ControllerState::Absent,
            None => self.gated_pools().next().is_some() || has_writes() && !is_paused(),
        }
    }
}
