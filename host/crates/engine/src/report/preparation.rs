//! The words for the steps of a preparation.

use std::fmt::{Display, Formatter, Result};

use crate::rules::{Preparation, PreparationStep, Refusal, StepState, Task};
use crate::text::count;
use crate::time::{Time, format_time};

impl Display for Refusal {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self {
Self::NoLabel(label) => write!(f, "it lacks the label {label}=true"),
Self::NoDeployment(Some(kind)) if &**kind == "StatefulSet" => f.write_str("a StatefulSet never runs two pods of one name"),
Self::NoDeployment(_) => f.write_str("it does not belong to a Deployment alone"),
Self::UnknownDeployment => f.write_str("its Deployment was not read"),
Self::Recreate => f.write_str("its Deployment's strategy is Recreate, so two pods must not run at once"),
Self::NoSurge => f.write_str("its Deployment has maxSurge: 0, so two pods must not run at once"),
Self::Volume(claim) => write!(f, "its volume {claim} is not known to be ReadWriteMany or ReadOnlyMany, so no pod on another node can mount it"),
Self::Tolerates => f.write_str("it tolerates a cordon or Karpenter's taint, so its successor could land on the same node"),
Self::SelectedByHash(object) => write!(f, "{object} selects on pod-template-hash, and would lose the pod"),
Self::NotReady => f.write_str("it is not ready"),
Self::Protected => f.write_str("it has karpenter.sh/do-not-disrupt"),
}
    }
}

/// Displays as what is to be done, such as "ask the owner of shop/db-0".
impl Display for Task {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self {
            Self::Cordon => f.write_str("cordon the node"),
            Self::Wait { message } => write!(f, "wait ({message})"),
            Self::WaitFor { pod } => write!(f, "wait for {pod} to finish"),
            Self::Ask { pod } => write!(f, "ask the owner of {pod}"),
            Self::StartSuccessor { pod, .. } => write!(f, "start the successor of {pod}"),
            Self::Outlast { blocker } => write!(f, "wait for this to pass: {blocker}"),
        }
    }
}

/// The deadline is left out.
impl Display for PreparationStep {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let (who, task) = (self.plugin.as_deref().unwrap_or("mortise"), &self.task);
        let pod = task.pod().unwrap_or_default();
        write!(f, "{who} ")?;
        match (&self.state, task) {
            (StepState::Queued, _) => write!(f, "will {task}"),
            (StepState::InDrain, _) => {
                write!(f, "will {task} in the drain, before that pod is evicted")
            }
            (StepState::Refused(refusal), _) => write!(f, "will not {task}, since {refusal}"),
            (StepState::Retiring, _) => write!(f, "ends {pod}, whose successor is ready"),
            (StepState::Failed(words), _) if words.is_empty() => {
                write!(f, "got the answer \"failed\" from the owner of {pod}")
            }
            (StepState::Failed(words), _) => {
                write!(f, "got the answer \"failed: {words}\" from the owner of {pod}")
            }
            (StepState::Done, Task::Cordon) => f.write_str("has the node cordoned"),
            (StepState::Done, Task::Ask { .. }) => {
                write!(f, "got the answer \"done\" from the owner of {pod}")
            }
            (StepState::Done, _) => write!(f, "is done with {pod}"),
            (StepState::Running, Task::Cordon) => f.write_str("cordons the node first"),
            (state, _) => {
                f.write_str(if *state == StepState::TimedOut {
                    "has waited too long"
                } else {
                    "waits"
                })?;
                match task {
                    Task::Wait { message } => write!(f, ": {message}"),
                    Task::Ask { .. } => write!(f, " for the owner of {pod} to answer"),
                    Task::StartSuccessor { .. } => {
                        write!(f, " for the successor of {pod} to be ready")
                    }
                    Task::Outlast { blocker } => write!(f, " for this to pass: {blocker}"),
                    _ => write!(f, " for {pod} to finish"),
                }
            }
        }
    }
}

impl PreparationStep {
    /// Says what the step does, and until when at the latest.
    #[doc(hidden)]
    pub fn with_deadline(&self) -> String {
        self.in_words(format_time)
    }

    fn in_words(&self, time_in_words: impl Fn(Time) -> String) -> String {
        match self.until {
            Some(until) if self.is_open() => {
                format!("{self}, until {} at the latest", time_in_words(until))
            }
            _ => self.to_string(),
        }
    }
}

impl Preparation {
    /// Returns a line for each step. Beyond `most` like steps in a row, a line counts the others.
    pub(super) fn lines(&self, most: usize, time_in_words: impl Fn(Time) -> String) -> Vec<String> {
        let mut lines = Vec::new();
        let are_alike = |a: &PreparationStep, b: &PreparationStep| {
            (a.task.kind(), a.state.kind()) == (b.task.kind(), b.state.kind())
        };
        for steps in self.steps.chunk_by(are_alike) {
            lines.extend(steps.iter().take(most).map(|step| step.in_words(&time_in_words)));
            if steps.len() > most {
                lines.push(format!("and {} like that", count(steps.len() - most, "more step")));
            }
        }
        lines
    }
}
