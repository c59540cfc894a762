//! Works out the state of each step of a node's preparation.
//!
//! Invariant: a state follows from the objects and the time alone, so any replica can go on. Every
//! step that is under way has a deadline, which nothing on the objects can put off by over a day.
//!
//! Ahead of the permit, the steps go in stages: the cordon and the waits, the questions, and then
//! the successors. In a drain only the guard on evictions holds anything, and it holds each pod by
//! itself. So there are no cordons or waits there, and each pod has its own deadlines.

use super::preparation::question_id;
use super::{
    Blocker, BudgetState, Command, Preparation, PreparationStep, Refusal, Situation, StepState,
    Task, protection,
};
use crate::cluster::preparation::{ASK_FIRST, Answer, MOVE};
use crate::cluster::{Node, Pod, Reason};
use crate::time::{Duration, Time};

/// No step, and no preparation as a whole, takes longer.
pub(crate) const LONGEST_PREPARATION: Duration = Duration::days(1);
/// A pod that was scheduled just before the cordon shows up within this time.
const CORDON_SETTLES: Duration = Duration::seconds(2);
/// A ReplicaSet deletes a retired pod within this time. Otherwise it has deleted another.
const RETIREMENT_TAKES: Duration = Duration::seconds(10);
/// Karpenter tries an eviction again within this time.
const EVICTION_RETRY: Duration = Duration::seconds(10);
/// A node stays prepared for this long after its last step's deadline, beyond `consolidateAfter`.
const STAYS_PREPARED: Duration = Duration::minutes(30);

/// A step as a plugin has asked for it.
pub(crate) struct WantedStep {
    pub(crate) step: PreparationStep,
    /// Whether the plugin has a say in the node's permit. Otherwise the step has to wait for the drain.
    pub(crate) is_ahead: bool,
}

/// Judges the steps of one node.
struct Judge<'a> {
    situation: &'a Situation,
    node: &'a Node,
    /// When the node was deleted, which is when its drain began.
    deleted_at: Option<Time>,
    preparation: Preparation,
}

impl Situation {
    /// Returns the state of the steps that plugins want. `command` is what Karpenter would do, if known.
    pub(crate) fn preparation(
        &self,
        node: &Node,
        reason: &Reason,
        command: Option<&Command>,
        mut wanted: Vec<WantedStep>,
    ) -> Preparation {
        let (note, deleted_at) = (node.preparation_note(), node.deleted_at());
        let since =
            note.as_ref().map(|note| note.since).or(deleted_at).unwrap_or(self.now).min(self.now);
        let until = note.map_or(since, |note| note.until);
        let preparation = Preparation {
            reason: reason.clone(),
            since,
            steps: Vec::new(),
            until,
            changes_at: None,
        };
        let mut judge = Judge { situation: self, node, deleted_at, preparation };

        for WantedStep { step, .. } in &mut wanted {
            if let Some(refusal) = judge.refusal(step) {
                step.state = StepState::Refused(refusal);
            }
        }
        judge.choose_trigger(&mut wanted, command);
        wanted.sort_by_key(|wanted| (wanted.step.task.stage(), wanted.step.task != Task::Cordon));
        for wanted in wanted {
            judge.add(wanted);
        }
        judge.preparation
    }

    /// Takes out the blockers that a node's steps will remove, and adds one if a step has failed.
    ///
    /// No node is let go past a blocker: each that is taken out leaves a step that the node waits for.
    pub(crate) fn settle_blockers(
        &self,
        node: &Node,
        preparation: &mut Preparation,
        blockers: &mut Vec<Blocker>,
    ) {
        if blockers.iter().any(Blocker::is_of_pod) {
            let mut is_covered = vec![false; node.pods().len()];
            for step in preparation.steps.iter().filter(|step| step.is_open()) {
                if let (Task::WaitFor { .. } | Task::StartSuccessor { .. }, Some(pod_index)) =
                    (&step.task, step.pod_index)
                {
                    is_covered[pod_index] = true;
                }
            }
            if is_covered.contains(&true) {
                let pods = node.pods().iter().zip(is_covered).filter(|(_, is_covered)| !is_covered);
                let left = protection::pod_blockers(
                    &self.cluster,
                    &self.karpenter,
                    pods.map(|(pod, _)| pod),
                    self.now,
                );
                blockers.retain(|blocker| !blocker.is_of_pod());
                blockers.splice(..0, left);
            }
        }
        let Some(note) = node.preparation_note() else { return };
        // Another reason must not keep the cordon of a node whose turn has come to nothing.
        let began_for = Reason::named(&note.reason);
        if began_for != preparation.reason && node.retry_at(&began_for) > Some(self.now) {
            blockers.push(Blocker::NotPrepared {
                node: node.name.clone(),
                cause: format!("Karpenter did not take it for {began_for}"),
                until: None,
            });
        }
        self.outlast(node, preparation, blockers);
    }

    /// Keeps a preparation that has begun through blockers that pass by themselves. Undoing an hour's
    /// wait because another node has a slot for a minute would get nowhere.
    fn outlast(&self, node: &Node, preparation: &mut Preparation, blockers: &mut Vec<Blocker>) {
        let wait = match self.cluster.pool_of(node) {
            Some(pool) if preparation.reason.is_consolidation() => pool.consolidate_after,
            _ => None,
        };
        let timeout = STAYS_PREPARED + wait.unwrap_or_default().min(LONGEST_PREPARATION);
        let until = preparation.until.min(preparation.since + LONGEST_PREPARATION) + timeout;
        let passes = |blocker: &mut Blocker| match blocker {
            Blocker::Budget { allowance, .. } => allowance.state == BudgetState::UsedUp,
            other => matches!(other, Blocker::ConsolidateAfter { .. } | Blocker::Pdb { .. }),
        };
        let (state, deadline) = match preparation.is_done() {
            false => (StepState::Queued, None),
            true if self.now < until => (StepState::Running, Some(until)),
            true => (StepState::TimedOut, Some(until)),
        };
        for blocker in blockers.extract_if(.., passes) {
            preparation.changes_at =
                preparation.changes_at.into_iter().chain(deadline).chain(blocker.until()).min();
            preparation.steps.push(PreparationStep {
                plugin: None,
                task: Task::Outlast { blocker: blocker.into() },
                state: state.clone(),
                until: deadline,
                timeout,
                pod_index: None,
                is_kept_pending: false,
            });
        }
        if let Some(step) = preparation.failure() {
            blockers.push(Blocker::NotPrepared {
                node: node.name.clone(),
                cause: step.to_string(),
                until: None,
            });
        } else if preparation.is_done() && self.now >= until {
            blockers.push(Blocker::NotPrepared {
                node: node.name.clone(),
                cause: "Karpenter did not take it once it was prepared".into(),
                until: None,
            });
        }
    }
}

impl<'a> Judge<'a> {
    fn pod_of(&self, step: &PreparationStep) -> Option<&'a Pod> {
        Some(&self.node.pods()[step.pod_index?])
    }

    fn refusal(&self, step: &PreparationStep) -> Option<Refusal> {
        let pod = self.pod_of(step)?;
        match step.task {
            Task::Ask { .. } if !pod.opts_into(ASK_FIRST) => Some(Refusal::NoLabel(ASK_FIRST)),
            // A move that has begun is seen through, whatever has become of the pod.
            Task::StartSuccessor { .. } if pod.move_note().is_none() => {
                self.situation.refusal_of_successor(pod)
            }
            _ => None,
        }
    }

    /// Decides whether the successors start ahead of the permit, which also needs a cordon.
    ///
    /// The drain is the better time, since Karpenter has then launched one replacement for all pods. So
    /// they start ahead only where a PDB keeps Karpenter from choosing the node.
    fn choose_trigger(&self, wanted: &mut Vec<WantedStep>, command: Option<&Command>) {
        let (situation, node, reason) = (self.situation, self.node, &self.preparation.reason);
        let is_move = |wanted: &WantedStep| {
            wanted.is_ahead
                && wanted.step.is_taken()
                && matches!(wanted.step.task, Task::StartSuccessor { .. })
        };
        let pods = Vec::from_iter(
            wanted
                .iter()
                .filter(|wanted| is_move(wanted))
                .filter_map(|wanted| self.pod_of(&wanted.step)),
        );
        let has_begun = pods.iter().any(|pod| pod.annotation(MOVE).is_some());
        let is_blocked = || {
            let blockers = protection::pod_blockers(
                &situation.cluster,
                &situation.karpenter,
                pods.iter().copied(),
                situation.now,
            );
            !blockers.is_empty() && !Situation::passes_pod_blockers(node, reason)
        };
        // A successor gets a node of its own size. If other pods are to share that node, the saving is lost.
        let takes_all = || {
            node.reschedulable_pods().all(|pod| pods.iter().any(|moved| std::ptr::eq(*moved, pod)))
        };
        let keeps_saving = || {
            *reason != Reason::Underutilized
                || command.is_some_and(|command| command.launches.is_empty() || takes_all())
        };
        if !(has_begun || is_blocked() && keeps_saving()) {
            for wanted in wanted.iter_mut().filter(|wanted| is_move(wanted)) {
                wanted.is_ahead = false;
            }
        } else if let Some(first) = wanted.iter().find(|wanted| is_move(wanted))
            && wanted.iter().all(|wanted| wanted.step.task != Task::Cordon)
        {
            let step =
                PreparationStep { task: Task::Cordon, pod_index: None, ..first.step.clone() };
            wanted.push(WantedStep { step, is_ahead: true });
        }
    }

    fn add(&mut self, WantedStep { mut step, is_ahead }: WantedStep) {
        if step.is_taken() {
            (step.state, step.until) = match (&step.task, self.pod_of(&step)) {
                (Task::Cordon, _) => (self.state_of_cordon(), None),
                (_, Some(pod)) if !pod.is_active() => (StepState::Done, None),
                (Task::Ask { .. }, Some(pod)) => self.state_of_question(&step, pod, is_ahead),
                (Task::StartSuccessor { overlap, .. }, Some(pod)) => {
                    self.state_of_move(&step, pod, *overlap, is_ahead)
                }
                _ => self.running_until(self.deadline(&step, self.preparation.since)),
            };
        }
        if let Some(until) = step.until {
            self.preparation.until = self.preparation.until.max(until);
            self.wake_at(until);
        }
        self.preparation.steps.push(step);
    }

    fn wake_at(&mut self, time: Time) {
        if time > self.situation.now {
            self.preparation.changes_at =
                Some(self.preparation.changes_at.map_or(time, |known| known.min(time)));
        }
    }

    fn state_of_cordon(&mut self) -> StepState {
        let settled_at = self
            .node
            .our_cordon()
            .and_then(|cordon| cordon.time)
            .filter(|since| *since <= self.situation.now)
            .map(|since| since + CORDON_SETTLES);
        if let Some(time) = settled_at {
            self.wake_at(time);
        }
        if self.node.is_cordoned() && settled_at <= Some(self.situation.now) {
            StepState::Done
        } else {
            StepState::Running
        }
    }

    /// Returns the deadline of a step that began at `start`.
    fn deadline(&self, step: &PreparationStep, start: Time) -> Time {
        let (Some(deleted_at), Some(pod)) = (self.deleted_at, self.pod_of(step)) else {
            return (start + step.timeout).min(self.preparation.since + LONGEST_PREPARATION);
        };
        let earlier =
            self.preparation.steps.iter().filter(|earlier| earlier.pod_index == step.pod_index);
        let own =
            deleted_at + earlier.map(|earlier| earlier.timeout).sum::<Duration>() + step.timeout;
        // The pod must still get all its grace before Karpenter deletes it, or the cloud takes the machine.
        let drain = self.situation.drain_for(self.node, Some(&self.preparation.reason));
        let ends =
            drain.deadline.into_iter().chain(drain.reclaimed_at.map(|time| time - EVICTION_RETRY));
        ends.map(|end| end - Duration::seconds(pod.grace_seconds())).fold(own, Time::min)
    }

    fn running_until(&self, deadline: Time) -> (StepState, Option<Time>) {
        (
            if self.situation.now < deadline { StepState::Running } else { StepState::TimedOut },
            Some(deadline),
        )
    }

    /// Returns the state of a step for a pod that has not been written to yet.
    fn state_of_unbegun(
        &self,
        step: &PreparationStep,
        is_ahead: bool,
    ) -> (StepState, Option<Time>) {
        if self.deleted_at.is_none() && !is_ahead {
            return (StepState::InDrain, None);
        }
        let comes_first = |earlier: &PreparationStep| {
            earlier.is_open()
                && earlier.task.stage() < step.task.stage()
                && (is_ahead || earlier.pod_index == step.pod_index)
        };
        if self.preparation.steps.iter().any(comes_first) {
            return (StepState::Queued, None);
        }
        self.running_until(self.deadline(step, self.situation.now))
    }

    fn state_of_question(
        &self,
        step: &PreparationStep,
        pod: &Pod,
        is_ahead: bool,
    ) -> (StepState, Option<Time>) {
        let id = question_id(self.preparation.since);
        let Some(question) = pod.question().filter(|question| question.id == id) else {
            return self.state_of_unbegun(step, is_ahead);
        };
        match pod.answer_to(&id) {
            Some(Answer::Done) => (StepState::Done, None),
            Some(Answer::Failed(words)) => {
                (StepState::Failed(crate::text::clipped(words, 200)), None)
            }
            None => self.running_until(question.until.min(self.deadline(step, self.situation.now))),
        }
    }

    fn state_of_move(
        &mut self,
        step: &PreparationStep,
        pod: &Pod,
        overlap: Duration,
        is_ahead: bool,
    ) -> (StepState, Option<Time>) {
        let now = self.situation.now;
        let Some(note) = pod.move_note() else { return self.state_of_unbegun(step, is_ahead) };
        let deadline = self.deadline(step, note.since.min(now));
        let is_retiring = match note.retired_at {
            Some(time) => {
                self.wake_at(time + RETIREMENT_TAKES);
                now < time + RETIREMENT_TAKES
            }
            None => {
                let replaced_at = self.situation.replaced_at(pod, note.ready_pods, overlap);
                if let Some(time) = replaced_at {
                    self.wake_at(time);
                }
                replaced_at.is_some_and(|time| time <= now)
            }
        };
        // A successor that is ready just in time is not thrown away. A drain has no time to spare.
        let spare = if self.deleted_at.is_some() { Duration::zero() } else { RETIREMENT_TAKES };
        if is_retiring && now < deadline + spare {
            (StepState::Retiring, Some(deadline + spare))
        } else {
            self.running_until(deadline)
        }
    }
}
