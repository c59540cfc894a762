//! Works out the writes that take and undo the steps of preparations, and those of the guard.
//!
//! The invariant: whatever is on a Node or a pod, and belongs to no step that steering follows, is
//! undone. The one exception is a node that is going, since nothing can keep that. And whatever holds
//! a drain lapses within a minute unless a plan renews it, so no drain waits for a dead controller.

use foldhash::HashMap;
use mortise_engine::cluster::Kind;
use mortise_engine::cluster::preparation::Question;
use mortise_engine::cluster::{EvictionGuard, Node, Pod};
use mortise_engine::plan::{Intent, Steering};
use mortise_engine::rules::{Preparation, PreparationStep, StepState, Task};
use mortise_engine::time::{Duration, Time};

use super::Context;
use crate::levers::{Asked, Guard, Lever, PodMove, Preparing};
use crate::write::{Order, Target, Write};

/// What holds a drain is renewed at each multiple of this time, and lapses two more later.
const RENEWAL: Duration = Duration::seconds(20);
/// The Gate has room for so many names.
pub(super) const MOST_GUARDED: usize = 10_000;
const NOT_PICKED: &str = "its node is no longer being prepared";

pub(super) struct Preparations<'a> {
    context: &'a Context<'a>,
    steering: &'a Steering,
    pub(super) writes: Vec<Write>,
    /// Whether something has to be renewed at [`Self::next_renewal`].
    pub(super) renews: bool,
}

/// How far the steps for the pods of one node may be taken.
#[derive(Clone, Copy, PartialEq)]
enum Course {
    /// The node goes whatever becomes of the steps, so none is undone.
    Going,
    Ahead,
    /// The steps that have begun go on, and no other begins.
    NotYet,
}

impl<'a> Preparations<'a> {
    pub(super) fn new(context: &'a Context<'a>, steering: &'a Steering) -> Self {
        let mut preparations = Self { context, steering, writes: Vec::new(), renews: false };
        for node in context.cluster.nodes() {
            preparations.follow(node);
        }
        preparations
    }

    pub(super) fn next_renewal(&self) -> Time {
        let now = self.context.now.timestamp();
        Time::UNIX_EPOCH + Duration::seconds(now - now.rem_euclid(RENEWAL.num_seconds())) + RENEWAL
    }

    fn lapse(&mut self) -> Time {
        self.renews = true;
        self.next_renewal() + RENEWAL * 2
    }

    pub(super) fn guard_write(&mut self) -> Option<Write> {
        let guard = Guard(self.context.cluster.gate_object()?);
        let mut pods =
            Vec::from_iter(self.steering.guarded_pods.iter().take(MOST_GUARDED).cloned());
        if pods.is_empty() {
            return guard.undo("none has a step to take first");
        }
        pods.sort_unstable();
        guard.apply(EvictionGuard {
            user: self.steering.karpenter_user.clone(),
            until: self.lapse(),
            pods,
        })
    }

    fn follow(&mut self, node: &Node) {
        let Context { options, outcomes, now, .. } = *self.context;
        let preparation = self.steering.preparations.get(&node.index);
        if matches!(self.steering.intents[node.index], Intent::Going) {
            return self.follow_pods(node, preparation, Course::Going);
        }
        let Some(preparation) = preparation else {
            let why = self.steering.intents[node.index]
                .hold_cause()
                .map_or("it is no longer picked", |cause| &cause.why);
            self.writes.extend(Preparing::on(node).and_then(|preparing| preparing.undo(why)));
            return self.follow_pods(node, None, Course::Ahead);
        };
        if let Some(cause) = self.cause_of_failure(node, preparation) {
            let Some(write) = Preparing(node).abandon(&cause, now + options.retry_after) else {
                return;
            };
            // The pods show the failure, so they are undone only once the Node has it.
            if outcomes.refused.contains(&write.target) {
                self.follow_pods(node, None, Course::Ahead);
            }
            return self.writes.push(write);
        }
        let has_begun = node.has_preparation_note();
        let is_stalled = self.steering.situation.stall_on(node).is_some();
        // A failure could not be put on such a Node, so the step would begin again as soon as it is undone.
        let is_refusing =
            outcomes.refused.contains(&Target { kind: Kind::Node, name: node.name.clone() });
        if has_begun || !is_stalled {
            self.writes.extend(Preparing::apply(node, preparation, now));
        }
        self.follow_pods(
            node,
            Some(preparation),
            if has_begun && !is_stalled && !is_refusing { Course::Ahead } else { Course::NotYet },
        );
    }

    fn cause_of_failure(&self, node: &Node, preparation: &Preparation) -> Option<String> {
        if let Some(step) = preparation.failure() {
            return Some(step.to_string());
        }
        let pods = preparation
            .steps
            .iter()
            .filter(|step| step.is_open())
            .filter_map(|step| step.pod_index);
        let mut targets = pods.map(|pod_index| Target::of_pod(&node.pods()[pod_index]));
        let refusing = targets.find(|target| self.context.outcomes.given_up.contains(target))?;
        Some(format!("the writes to {refusing} are refused"))
    }

    fn follow_pods(&mut self, node: &Node, preparation: Option<&Preparation>, course: Course) {
        let (mut questions, mut moves) = (HashMap::default(), HashMap::default());
        for step in preparation.iter().flat_map(|preparation| &preparation.steps) {
            match step.task {
                Task::Ask { .. } => questions.insert(step.pod_index, step),
                Task::StartSuccessor { .. } => moves.insert(step.pod_index, step),
                _ => None,
            };
        }
        for (pod_index, pod) in node.opted_in_pods() {
            let question = preparation.zip(questions.get(&Some(pod_index)).copied());
            // A second write to the pod would conflict with the first.
            let write = self
                .move_write(node, pod, moves.get(&Some(pod_index)).copied(), course)
                .or_else(|| question_write(node, pod, question, course));
            match write {
                Some(write) if course == Course::Going => {
                    self.writes.push(write.in_order(Order::Hold))
                }
                write => self.writes.extend(write),
            }
        }
    }

    fn move_write(
        &mut self,
        node: &Node,
        pod: &Pod,
        step: Option<&PreparationStep>,
        course: Course,
    ) -> Option<Write> {
        let (situation, now) = (&*self.steering.situation, self.context.now);
        match step.map(|step| (&step.state, step.until)) {
            Some((StepState::Running, Some(until))) => {
                let (pod_move, hold) = (
                    PodMove::of(node, pod, now),
                    situation.hold_for_detached(node, pod, self.lapse()),
                );
                if pod.is_detached() && pod.move_note().is_some() {
                    Some(pod_move.hold(hold)?.in_order(Order::Hold))
                } else if course == Course::NotYet {
                    None
                } else {
                    pod_move.detach(situation.ready_pods_of_deployment(pod).max(1), hold, until)
                }
            }
            Some((StepState::Retiring, _)) if pod.is_detached() => {
                Some(PodMove::of(node, pod, now).retire(now)?.in_order(Order::Hold))
            }
            Some((StepState::Retiring, _)) => None,
            // To give such a pod back would end a successor that may be about to be ready.
            _ if course == Course::Going && pod.is_detached() => {
                let pod_move = PodMove::of(node, pod, now);
                if situation.can_do_without(pod) {
                    pod_move.retire(now)
                } else {
                    pod_move.hold(None)
                }
            }
            _ => PodMove::on(node, pod)?.undo(NOT_PICKED),
        }
    }
}

fn question_write(
    node: &Node,
    pod: &Pod,
    step: Option<(&Preparation, &PreparationStep)>,
    course: Course,
) -> Option<Write> {
    if let Some((preparation, step)) = step {
        let id = preparation.question_id();
        if pod.question().is_some_and(|question| question.id == id) {
            return None;
        }
        if let (StepState::Running, Some(until)) = (&step.state, step.until)
            && course != Course::NotYet
        {
            return Some(Asked::apply(
                node,
                pod,
                Question { id: &id, reason: preparation.reason.name(), until },
            ));
        }
    }
    if course == Course::Going { None } else { Asked::on(node, pod)?.undo(NOT_PICKED) }
}

/// Undoes the steps of every node that has not begun to leave, for when no plan will judge them.
pub(super) fn undo_all(context: &Context<'_>, why: &str) -> Vec<Write> {
    let mut writes = Vec::new();
    for node in context.cluster.nodes().iter().filter(|node| !node.is_leaving()) {
        for (_, pod) in node.opted_in_pods() {
            let of_move = PodMove::on(node, pod).and_then(|pod_move| pod_move.undo(why));
            writes.extend(of_move.or_else(|| Asked::on(node, pod)?.undo(why)));
        }
        writes.extend(Preparing::on(node).and_then(|preparing| preparing.undo(why)));
    }
    writes
}
