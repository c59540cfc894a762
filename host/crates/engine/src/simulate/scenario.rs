//! What is simulated.

use super::error::SimulationError;
use crate::cluster::Cluster;
use crate::time::Duration;

pub(super) const MOST_STEPS: i64 = 1_000_000;

/// What to simulate, beside the cluster and the config.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Scenario {
    /// How long a span to simulate, from 1 s to 366 days.
    pub length: Duration,
    /// The longest time between two plans, since plugins can change their answer with time alone.
    pub step: Duration,
    /// From the start of a disruption until its replacement is ready.
    pub launch_time: Duration,
    /// How long every disruption takes, in place of the launch time and the drain.
    pub disruption_time: Option<Duration>,
    /// How long a Job's pod runs from its start. With `None`, no Job ends.
    pub job_time: Option<Duration>,
    /// The NodePools whose nodes all drift at the start, as with a new image.
    pub drifting_pools: Vec<String>,
    /// What a replacement has in place of its old node's value: a label, an annotation or a field that
    /// a plugin reads, such as `node:/status/nodeInfo/kubeletVersion`. `null` takes it away.
    pub new_nodes: Vec<(String, serde_json::Value)>,
}

impl Scenario {
    /// A scenario of this length, with a step of 15 minutes and a launch time of 2 minutes.
    pub fn lasting(length: Duration) -> Self {
        Self {
            length,
            step: Duration::minutes(15),
            launch_time: Duration::minutes(2),
            disruption_time: None,
            job_time: None,
            drifting_pools: Vec::new(),
            new_nodes: Vec::new(),
        }
    }

    pub(super) fn check(&self, cluster: &Cluster) -> Result<(), SimulationError> {
        let times = [
            ("step", Some(self.step)),
            ("launch time", Some(self.launch_time)),
            ("disruption time", self.disruption_time),
            ("job time", self.job_time),
        ];
        let is_sound = |time: Duration| {
            (Duration::seconds(1)..=Duration::days(366)).contains(&time) && time.subsec_nanos() == 0
        };
        for (what, time) in times {
            if time.is_some_and(|time| !is_sound(time)) {
                return Err(SimulationError::UnsupportedTime { what });
            }
        }
        if self.length.num_seconds() / self.step.num_seconds() > MOST_STEPS {
            return Err(SimulationError::TooManySteps);
        }
        let pools = || cluster.pools().iter().map(|pool| pool.name());
        for name in &self.drifting_pools {
            if pools().all(|pool| pool != name) {
                let known = pools().map(String::from).collect();
                return Err(SimulationError::UnknownPool { name: name.clone(), known });
            }
        }
        Ok(())
    }
}
