//! What has to happen before a node goes, and how far that has come.

use std::sync::Arc;

use super::{Blocker, Refusal};
use crate::cluster::Reason;
use crate::cluster::preparation::PreparationNote;
use crate::text::clipped;
use crate::time::{Duration, Time};

/// The steps that plugins want for one node, and the state of each.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Preparation {
    /// The reason for which the node goes. It is `Deleted` where the objects tell of none.
    pub reason: Reason,
    /// When the preparation began, or else the time of the plan.
    pub since: Time,
    /// The steps, in the order in which they are taken.
    pub steps: Vec<PreparationStep>,
    /// The latest deadline that a plugin's step has had.
    #[doc(hidden)]
    pub until: Time,
    /// The soonest time at which the clock alone changes a step's state.
    pub(crate) changes_at: Option<Time>,
}

/// One step. It displays as a sentence for people.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct PreparationStep {
    /// The plugin that wants it. `None` for a step of mortise's own.
    pub plugin: Option<Arc<str>>,
    /// What is to be done.
    pub task: Task,
    /// How far that has come.
    pub state: StepState,
    /// The deadline of a step that is under way.
    pub until: Option<Time>,
    /// The longest that the step may take.
    pub timeout: Duration,
    /// The index of the task's pod among the node's pods.
    #[doc(hidden)]
    pub pod_index: Option<usize>,
    /// A simulation has found that no node takes the successor while the old pod lives.
    pub(crate) is_kept_pending: bool,
}

/// What a step does. A pod is named as `namespace/name`.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's doc covers its fields")]
pub enum Task {
    /// Close the node to new pods.
    Cordon,
    /// Wait for as long as the plugin keeps giving this message.
    #[non_exhaustive]
    Wait { message: String },
    /// Wait for as long as this pod runs, and the plugin keeps naming it.
    #[non_exhaustive]
    WaitFor { pod: String },
    /// Ask this pod's owner, and wait for the answer.
    #[non_exhaustive]
    Ask { pod: String },
    /// Start this pod's successor, and end the pod once that has been ready for the `overlap`.
    #[non_exhaustive]
    StartSuccessor { pod: String, overlap: Duration },
    /// Keep the node prepared until this blocker, which came up meanwhile, has passed.
    #[non_exhaustive]
    Outlast { blocker: Box<Blocker> },
}

/// How far a step has come.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum StepState {
    /// It begins once the node has its slot, and the steps before it are done.
    Queued,
    /// It is under way, or begins now.
    Running,
    /// The successor is ready, and the old pod is being ended.
    Retiring,
    /// It is taken once the node is drained, behind the guard on evictions.
    InDrain,
    /// It is done.
    Done,
    /// It is not taken, and does not hold the node.
    Refused(Refusal),
    /// Its deadline has passed.
    TimedOut,
    /// The pod's owner has answered that it failed, in these words.
    Failed(String),
}

impl Task {
    /// Its `step` in the JSON plan, such as `start-successor`.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Cordon => "cordon",
            Self::Wait { .. } => "wait",
            Self::WaitFor { .. } => "wait-for",
            Self::Ask { .. } => "ask",
            Self::StartSuccessor { .. } => "start-successor",
            Self::Outlast { .. } => "outlast",
        }
    }

    /// The pod that it is about.
    pub fn pod(&self) -> Option<&str> {
        match self {
            Self::WaitFor { pod } | Self::Ask { pod } | Self::StartSuccessor { pod, .. } => {
                Some(pod)
            }
            _ => None,
        }
    }

    /// The tasks of one stage run together, once those of the earlier stages are done.
    pub(crate) fn stage(&self) -> u8 {
        match self {
            Self::Cordon | Self::Wait { .. } | Self::WaitFor { .. } => 0,
            Self::Ask { .. } => 1,
            Self::StartSuccessor { .. } => 2,
            Self::Outlast { .. } => 3,
        }
    }
}

impl StepState {
    /// Its `state` in the JSON plan, such as `in-drain`.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::Running => "running",
            Self::Retiring => "retiring",
            Self::InDrain => "in-drain",
            Self::Done => "done",
            Self::Refused(_) => "refused",
            Self::TimedOut => "timed-out",
            Self::Failed(_) => "failed",
        }
    }
}

impl PreparationStep {
    /// Whether the step has yet to be done, before the permit or in a drain that has begun.
    #[doc(hidden)]
    pub fn is_open(&self) -> bool {
        matches!(self.state, StepState::Queued | StepState::Running | StepState::Retiring)
    }

    /// Whether the step is, was or will be taken.
    pub(crate) fn is_taken(&self) -> bool {
        !matches!(self.state, StepState::Refused(_))
    }
}

impl Preparation {
    /// The first step that the node waits for. A cordon alone takes only a moment, and does not count.
    pub fn waits_for(&self) -> Option<&PreparationStep> {
        self.steps.iter().find(|step| step.is_open() && step.task != Task::Cordon)
    }

    /// The first step that has failed or timed out.
    pub fn failure(&self) -> Option<&PreparationStep> {
        self.steps
            .iter()
            .find(|step| matches!(step.state, StepState::TimedOut | StepState::Failed(_)))
    }

    /// Whether no step is left to do.
    #[doc(hidden)]
    pub fn is_done(&self) -> bool {
        !self.steps.iter().any(PreparationStep::is_open)
    }

    /// Whether a step closes the node to new pods.
    #[doc(hidden)]
    pub fn cordons(&self) -> bool {
        self.steps.iter().any(|step| step.task == Task::Cordon)
    }

    /// Returns what the Node says of the preparation.
    #[doc(hidden)]
    pub fn note(&self) -> PreparationNote {
        let step = self.waits_for();
        let message = step.map_or(
            "it is prepared, and waits for Karpenter".into(),
            PreparationStep::with_deadline,
        );
        PreparationNote {
            reason: self.reason.name().into(),
            since: self.since,
            until: self.until,
            step: step.map_or("done", |step| step.task.kind()).into(),
            message: clipped(&message, 400),
        }
    }

    /// The id of the questions to pods' owners. Each preparation of a node has its own.
    #[doc(hidden)]
    pub fn question_id(&self) -> String {
        question_id(self.since)
    }

    /// Returns the steps that start a pod's successor, sooner or later.
    pub(crate) fn successors(&self) -> impl Iterator<Item = &PreparationStep> + Clone {
        self.steps
            .iter()
            .filter(|step| matches!(step.task, Task::StartSuccessor { .. }) && step.is_taken())
    }

    /// Notes that the node has no slot, so that none of its steps begins.
    pub(crate) fn postpone(&mut self) {
        for step in self.steps.iter_mut().filter(|step| step.is_open()) {
            (step.state, step.until) = (StepState::Queued, None);
        }
        self.changes_at = None;
    }
}

pub(super) fn question_id(since: Time) -> String {
    format!("{:x}", since.timestamp())
}
