//! The answer of the `prepare` hook.

use super::policy::AskAgain;
use super::{Failure, Plugin};
use crate::cluster::{Node, Pod};
use crate::rules::{LONGEST_PREPARATION, PreparationStep, StepState, Task};
use crate::time::{Duration, Time};

/// The answer of [`Policy::prepare`](super::Policy::prepare): all that must happen before the node
/// goes, whether or not it has happened yet. A step that is no longer listed is undone.
///
/// Each timeout counts as from one second to one day. Each pod must be on the node.
#[derive(Debug, Default)]
pub struct Checklist {
    steps: Vec<PreparationStep>,
    pub(crate) ask_again: AskAgain,
}

impl Checklist {
    /// A node has at most 256 pods, and each can have three steps.
    const MOST_STEPS: usize = 1000;

    fn add(&mut self, task: Task, timeout: Duration) {
        let timeout = timeout.clamp(Duration::seconds(1), LONGEST_PREPARATION);
        // One step too many is kept, to show that there were more.
        if self.steps.len() <= Self::MOST_STEPS {
            self.steps.push(PreparationStep {
                plugin: None,
                task,
                state: StepState::Queued,
                until: None,
                timeout,
                pod_index: None,
                is_kept_pending: false,
            });
        }
    }

    /// Closes the node to new pods.
    pub fn cordon(&mut self) {
        self.add(Task::Cordon, Duration::zero());
    }

    /// Keeps the node waiting, with a message. The timeout counts from the start of the preparation.
    pub fn wait(&mut self, message: impl Into<String>, timeout: Duration) {
        self.add(Task::Wait { message: message.into() }, timeout);
    }

    /// Like [`Self::wait`], for a pod to end. The pod's PDB or `do-not-disrupt` then does not keep the
    /// preparation from beginning.
    pub fn wait_for(&mut self, pod: &Pod, timeout: Duration) {
        self.add(Task::WaitFor { pod: pod.full_name() }, timeout);
    }

    /// Asks the owner of a pod that has the label `mortise/ask-first`, and waits for the answer. This
    /// needs [`Registration::ask_owners`](super::Registration::ask_owners).
    pub fn ask(&mut self, pod: &Pod, timeout: Duration) {
        self.add(Task::Ask { pod: pod.full_name() }, timeout);
    }

    /// Starts the successor of a pod that has the label `mortise/start-first`, and ends the pod once that
    /// has been ready for the `overlap`. This needs
    /// [`Registration::start_successors`](super::Registration::start_successors).
    pub fn start_successor(&mut self, pod: &Pod, overlap: Duration, timeout: Duration) {
        let overlap = overlap.clamp(Duration::zero(), LONGEST_PREPARATION);
        self.add(Task::StartSuccessor { pod: pod.full_name(), overlap }, timeout);
    }

    /// The answer may differ at this time, even if the cluster does not change.
    pub fn ask_again_at(&mut self, time: Time) {
        self.ask_again.at(time);
    }

    /// Returns the steps, if they are within what the plugin may ask for on this node.
    pub(super) fn into_steps(
        mut self,
        plugin: &Plugin,
        node: &Node,
    ) -> Result<Vec<PreparationStep>, Failure> {
        if self.steps.len() > Self::MOST_STEPS {
            return Err(Failure::Node(format!("it asked for over {} steps", Self::MOST_STEPS)));
        }
        for step in &mut self.steps {
            let unregistered = match step.task {
                Task::Ask { .. } if !plugin.registration.asks_owners => Some("ask-owners"),
                Task::StartSuccessor { .. } if !plugin.registration.starts_successors => {
                    Some("start-successors")
                }
                _ => None,
            };
            if let Some(method) = unregistered {
                return Err(Failure::Crash(format!(
                    "it asked for the step {}, and did not register {method}",
                    step.task.kind()
                )));
            }
            step.plugin = Some(plugin.name.clone());
            let Some(name) = step.task.pod() else { continue };
            let key = name.split_once('/').unwrap_or_default();
            let found = node.pods().binary_search_by(|pod| (pod.namespace(), pod.name()).cmp(&key));
            step.pod_index = Some(found.map_err(|_| {
                Failure::Node(format!("it asked for a step for {name}, which is not on this node"))
            })?);
        }
        Ok(self.steps)
    }
}
