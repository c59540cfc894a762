//! Plays the controller's part in a preparation, and that of Jobs and of pods' owners.
//!
//! The state is put on the objects as the controller puts it, so the real planner judges each step.
//! Only a successor that will be ready in time is not played write by write: its start is one of a
//! disruption's times.

use super::Scenario;
use crate::cluster::annotations::{ATTEMPT, Stamp, UNPREPARED};
use crate::cluster::preparation::{ANSWER, ASKED, CORDON, MOVE, MoveNote, PREPARING, Question};
use crate::cluster::{Cluster, Effect, Node, NodeIndex, Pod, Taint};
use crate::plan::{NodePlan, Verdict};
use crate::rules::{CORDON_TAINT, POD_START, Preparation, StepState, Task};
use crate::time::{Duration, Time};

/// How long a pod's owner is assumed to take for its answer.
pub(crate) const ANSWER_TIME: Duration = Duration::seconds(30);
/// A node that could not be prepared is passed over for the default of `--retry-after`.
const RETRY_AFTER: Duration = Duration::minutes(30);

/// Whether the node's disruption starts now. That includes one that only waits for successors which
/// will be ready in time.
pub(super) fn starts(plan: &NodePlan, scenario: &Scenario) -> bool {
    match (plan.verdict, &plan.preparation) {
        (Verdict::Preparing, Some(preparation)) => {
            let mut open = preparation.steps.iter().filter(|step| step.is_open());
            open.all(|step| match step.task {
                Task::StartSuccessor { .. } => {
                    !step.is_kept_pending && time_of_successor(plan, scenario) <= step.timeout
                }
                _ => step.task == Task::Cordon,
            })
        }
        (verdict, _) => verdict == Verdict::Disrupt,
    }
}

/// Returns how long a successor that starts ahead of the permit takes to be ready.
fn time_of_successor(plan: &NodePlan, scenario: &Scenario) -> Duration {
    // With no prices, a node is replaced by its like wherever it can be.
    let needs_a_node = plan.command.as_ref().is_none_or(|command| {
        !command.launches.is_empty() || plan.price.is_none() && command.may_be_like_for_like
    });
    if needs_a_node { scenario.launch_time + POD_START } else { POD_START }
}

/// Begins, goes on with and undoes the preparations of a plan. Returns when to plan again for them.
pub(super) fn follow(
    cluster: &mut Cluster,
    plans: &[NodePlan],
    scenario: &Scenario,
    now: Time,
) -> Option<Time> {
    let mut has_written = false;
    for (index, plan) in (0..).map(NodeIndex::new).zip(plans) {
        let node = &cluster.nodes()[index];
        match plan.preparation.as_deref() {
            _ if starts(plan, scenario) || node.is_leaving() => {}
            Some(preparation) if plan.verdict == Verdict::Preparing => {
                has_written |= note(cluster, index, preparation);
                has_written |= ask(cluster, index, preparation);
                has_written |= begin_moves(cluster, index, preparation, now);
            }
            preparation if node.has_preparation_note() => {
                undo(cluster.node_mut(index), preparation, now);
                has_written = true;
            }
            _ => {}
        }
    }
    if has_written { Some(now + Duration::seconds(1)) } else { None }
}

/// Notes the preparation on the node, and cordons it if a step says so. Returns whether either is new.
fn note(cluster: &mut Cluster, index: NodeIndex, preparation: &Preparation) -> bool {
    let node = &cluster.nodes()[index];
    let cordons = !node.is_cordoned() && preparation.cordons();
    let is_new = cordons || !node.has_preparation_note();
    let Some(object) = cluster.node_mut(index).object_mut() else { return false };
    let annotations = &mut object.machine.annotations;
    *annotations = annotations.with(PREPARING, Some(&preparation.note().to_string()));
    if cordons {
        *annotations = annotations.with(CORDON, Some("mortise"));
        object.is_cordoned = true;
        object.taints.push(Taint {
            key: CORDON_TAINT.into(),
            value: "".into(),
            effect: Effect::NoSchedule,
        });
    }
    is_new
}

fn undo(node: &mut Node, preparation: Option<&Preparation>, now: Time) {
    let is_moving = |(pod_index, pod): (usize, &Pod)| {
        if pod.annotation(MOVE).is_some() && !pod.is_detached() { Some(pod_index) } else { None }
    };
    for pod_index in Vec::from_iter(node.opted_in_pods().filter_map(is_moving)) {
        node.annotate_pod(pod_index, MOVE, None);
    }
    let has_our_cordon = node.our_cordon().is_some();
    let Some(object) = node.object_mut() else { return };
    let annotations = &mut object.machine.annotations;
    *annotations = annotations.with(PREPARING, None).with(CORDON, None);
    if let Some(step) = preparation.and_then(Preparation::failure) {
        let attempt = Stamp::new(&step.to_string(), UNPREPARED, now + RETRY_AFTER).to_string();
        *annotations = annotations.with(ATTEMPT, Some(&attempt));
    }
    if has_our_cordon {
        object.is_cordoned = false;
        object.taints.retain(|taint| &*taint.key != CORDON_TAINT);
    }
}

/// Asks the questions that are due, and returns whether there were any.
fn ask(cluster: &mut Cluster, index: NodeIndex, preparation: &Preparation) -> bool {
    let id = preparation.question_id();
    let mut has_asked = false;
    for step in preparation.steps.iter().filter(|step| step.state == StepState::Running) {
        let (Task::Ask { .. }, Some(pod_index), Some(until)) =
            (&step.task, step.pod_index, step.until)
        else {
            continue;
        };
        if cluster.nodes()[index].pods()[pod_index]
            .question()
            .is_none_or(|question| question.id != id)
        {
            let question = Question { id: &id, reason: preparation.reason.name(), until };
            cluster.node_mut(index).annotate_pod(pod_index, ASKED, Some(&question.to_string()));
            has_asked = true;
        }
    }
    has_asked
}

/// Begins the moves that are due, and returns whether there were any. Their successors come too late,
/// or the node would have started, so the planner sees them time out.
fn begin_moves(
    cluster: &mut Cluster,
    index: NodeIndex,
    preparation: &Preparation,
    now: Time,
) -> bool {
    let mut has_begun = false;
    for step in preparation.steps.iter().filter(|step| step.state == StepState::Running) {
        if let (Task::StartSuccessor { .. }, Some(pod_index)) = (&step.task, step.pod_index)
            && cluster.nodes()[index].pods()[pod_index].annotation(MOVE).is_none()
        {
            // The Deployment is to have all its replicas without this pod.
            let note = MoveNote {
                since: now,
                ready_pods: u32::MAX,
                retired_at: None,
                hold: None,
                replaced: Default::default(),
            };
            let note = serde_json::to_string(&note).ok();
            cluster.node_mut(index).annotate_pod(pod_index, MOVE, note.as_deref());
            has_begun = true;
        }
    }
    has_begun
}

/// The questions that have no answer yet.
#[derive(Default)]
pub(super) struct Owners {
    /// When each question was first seen, by the pod and the question's id.
    asked_at: foldhash::HashMap<(String, String), Time>,
}

impl Owners {
    /// Answers the questions that are old enough, and returns when the next one will be.
    pub(super) fn answer(&mut self, cluster: &mut Cluster, now: Time) -> Option<Time> {
        let earlier = std::mem::take(&mut self.asked_at);
        let mut due = Vec::new();
        for node in cluster.nodes() {
            for (pod_index, pod) in node.opted_in_pods() {
                let Some(question) =
                    pod.question().filter(|question| pod.answer_to(question.id).is_none())
                else {
                    continue;
                };
                let key = (pod.full_name(), question.id.to_string());
                let asked_at = earlier.get(&key).copied().unwrap_or(now);
                if asked_at + ANSWER_TIME <= now {
                    due.push((node.index, pod_index, format!("{} done", question.id)));
                } else {
                    self.asked_at.insert(key, asked_at);
                }
            }
        }
        for (index, pod_index, answer) in due {
            cluster.node_mut(index).annotate_pod(pod_index, ANSWER, Some(&answer));
        }
        self.asked_at.values().min().map(|time| *time + ANSWER_TIME)
    }
}

/// Returns when a Job's pod ends, if Jobs take `job_time`. That is at a whole minute, so that many
/// Jobs do not make for as many plans.
pub(super) fn end_of_job(pod: &Pod, job_time: Duration) -> Option<Time> {
    if !pod.is_active() || pod.owner().is_none_or(|owner| &*owner.kind != "Job") {
        return None;
    }
    chrono::DurationRound::duration_round_up(pod.started_at()? + job_time, Duration::minutes(1))
        .ok()
}

/// Ends the pods of the Jobs that are done, and returns when the next one will be.
pub(super) fn end_jobs(cluster: &mut Cluster, job_time: Duration, now: Time) -> Option<Time> {
    let is_done = |pod: &Pod| end_of_job(pod, job_time).is_some_and(|end| end <= now);
    if cluster.nodes().iter().flat_map(Node::pods).any(is_done) {
        cluster.edit_pods(|nodes| {
            for node in nodes.iter_mut().filter(|node| node.pods().iter().any(is_done)) {
                node.take_pods(|pod| is_done(pod));
                if let Some(claim) = node.claim_mut() {
                    claim.last_pod_event = Some(now);
                }
            }
        });
    }
    cluster.nodes().iter().flat_map(Node::pods).filter_map(|pod| end_of_job(pod, job_time)).min()
}
