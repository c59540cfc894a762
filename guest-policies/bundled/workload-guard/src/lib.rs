//! Waits for Jobs, and spares an owner's only ready pod.

use mortise_sdk::{
    Duration, Evaluation, Node, PodQuery, Policy, Reasons, Registration, Result, Ruling, warn,
};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Deserialize, JsonSchema, Default)]
#[serde(deny_unknown_fields, rename_all = "camelCase", default)]
#[schemars(extend("examples" = [{"runningJobs": true, "maxHold": "6h"}]))]
struct Settings {
    /// Holds a node while a Job's pod runs on it.
    running_jobs: bool,
    /// Holds a node that has all of an owner's ready pods, not counting nodes that are going.
    last_ready_replica: bool,
    /// The longest that a Job's pod holds its node, from the pod's start. The default is no limit.
    max_hold: Option<Duration>,
    /// The reasons to hold nodes for. The default is all but Empty.
    reasons: Option<Reasons>,
}

struct WorkloadGuard {
    jobs: Option<PodQuery>,
    replicas: Option<PodQuery>,
    max_hold: Option<Duration>,
}

impl Policy for WorkloadGuard {
    type Settings = Settings;

    fn configure(settings: Settings, registration: &Registration) -> Result<Self> {
        if !settings.running_jobs && !settings.last_ready_replica {
            warn("it holds nothing without runningJobs or lastReadyReplica");
        } else if settings.max_hold.is_some() && !settings.running_jobs {
            warn("maxHold limits only runningJobs, which is off");
        }
        settings.reasons.unwrap_or_default().register(registration);
        registration.keep_no_notes();
        let active = PodQuery::new().active();
        let mut guard = Self { jobs: None, replicas: None, max_hold: settings.max_hold };
        if settings.running_jobs {
            guard.jobs = Some(active.owned_by_kind("Job"));
        }
        if settings.last_ready_replica {
            guard.replicas = Some(active.ready().reschedulable().without_ready_replica_elsewhere());
        }
        Ok(guard)
    }

    fn veto(&mut self, evaluation: &Evaluation, node: &Node, _: &str, ruling: &Ruling) -> Result {
        for pod in self.jobs.iter().flat_map(|jobs| node.pods(jobs)) {
            let until = pod.started_at().zip(self.max_hold).map(|(start, hold)| start + hold.0);
            if until.is_none_or(|until| !evaluation.has_passed(until)) {
                ruling.deny(&format!("{} runs a Job", pod.full_name()), until);
            }
        }
        for pod in self.replicas.iter().flat_map(|replicas| node.pods(replicas)) {
            // A Job's pod serves nobody, and has its own setting and time limit.
            if let Some(owner) = pod.owner().filter(|owner| owner.kind != "Job") {
                let (pod, kind, name) = (pod.full_name(), owner.kind, owner.name);
                ruling.deny(&format!("without {pod}, {kind} {name} would have no ready pod"), None);
                break;
            }
        }
        Ok(())
    }
}

mortise_sdk::export!(WorkloadGuard);
