//! The kubelet's phases, for the pods that are still running when a machine powers off.

use crate::cluster::Pod;
use crate::kubelet::{ShutdownSettings, ShutdownState};
use crate::time::{Time, whole_seconds};

/// What the kubelet does when its machine powers off.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Shutdown {
    /// The settings that it runs with.
    pub settings: ShutdownSettings,
    /// When its last phase ends. `None` where the settings are invalid or unknown.
    pub seconds: Option<i64>,
    /// The pods that it stops, in order. Empty unless graceful shutdown is on.
    pub pods: Vec<StoppedPod>,
    /// Every pod that is still running then, as `namespace/name`.
    pub running: Vec<String>,
}

/// One pod in a shutdown.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct StoppedPod {
    /// The pod's `namespace/name`.
    pub pod: String,
    /// The index of the pod's group among the settings' groups.
    pub group: usize,
    /// The seconds from the power-off until its group's turn.
    pub after: i64,
    /// The seconds that it then gets.
    pub grace: i64,
    /// The pod's own grace period or, if it is stopping already, what is left of that.
    pub asked: i64,
}

impl StoppedPod {
    /// Whether it gets less time than it asks for.
    pub fn is_cut_short(&self) -> bool {
        self.grace < self.asked
    }
}

impl Shutdown {
    /// Plays the kubelet's shutdown. Each running pod comes with the end of its grace, if it has
    /// been told to stop.
    ///
    /// The groups go one after another. A group ends when its slowest pod does, or at its own
    /// limit.
    pub(crate) fn of(
        settings: ShutdownSettings,
        running: &[(&Pod, Option<Time>)],
        power_off: Time,
    ) -> Self {
        let (mut pods, mut after) = (Vec::new(), 0i64);
        for (group, limit) in settings.groups.iter().map(|group| group.seconds.max(0)).enumerate() {
            let members =
                running.iter().filter(|(pod, _)| settings.group_of(pod.priority) == Some(group));
            let mut longest = 0;
            for (pod, gone_at) in members {
                let asked = match gone_at.filter(|gone| *gone > power_off) {
                    Some(gone) => (whole_seconds(gone - power_off) - after).max(0),
                    None => pod.grace.map_or(limit, i64::from),
                };
                let grace = asked.min(limit);
                longest = longest.max(grace);
                pods.push(StoppedPod { pod: pod.full_name(), group, after, grace, asked });
            }
            after = after.saturating_add(longest);
        }
        let is_known = matches!(settings.state, ShutdownState::On | ShutdownState::Off);
        let running = running.iter().map(|(pod, _)| pod.full_name()).collect();
        let seconds = if is_known { Some(after) } else { None };
        Self { settings, seconds, pods, running }
    }
}
