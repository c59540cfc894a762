//! Karpenter's drain, played forward: every pod uses all of its grace, and PDBs stay as they are.
//!
//! The drain is a series of Karpenter's passes over the pods, at only the times at which one can
//! act. Invariant: a pod is evicted only once no pod of an earlier tier is waited for, while the
//! deadline deletes a pod whatever its tier and protection. Each pass acts on a pod or moves the
//! time on, so the series ends.

use super::pacing::PacedEviction;
use super::{Blocker, Pacing, forceful, protection, repair};
use crate::cluster::{Cluster, Node, Pod, Reason};
use crate::karpenter::{Behaviour, Karpenter};
use crate::time::{Duration, Time, round_up};

const DEADLINE_ANNOTATION: &str = "karpenter.sh/nodeclaim-termination-timestamp";

/// Karpenter stops waiting for a pod this long after it should have been gone.
pub(crate) const STUCK_TERMINATING: Duration = Duration::minutes(1);

/// The time from a spot notice until the cloud takes the machine.
const SPOT_NOTICE: Duration = Duration::minutes(2);

/// Kubernetes detaches a volume by force after this long. A simulation takes a younger wait to end.
const USUAL_DETACH: Duration = Duration::minutes(6);

/// What becomes of a node's pods once it is deleted.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Drain {
    /// When the node was, or would be, deleted.
    pub start: Time,
    /// The time by which Karpenter deletes every pod.
    pub deadline: Option<Time>,
    /// When the machine powers off. `None` where nothing bounds the drain.
    pub end: Option<Time>,
    /// The pods, in the node's order.
    pub pods: Vec<DrainedPod>,
    /// The NodeClaim's deadline annotation cannot be read, so Karpenter drains nothing.
    pub has_unreadable_deadline: bool,
    /// The node's pods are drained, and the machine is kept until its volumes detach or the
    /// deadline comes.
    pub awaits_volumes: bool,
    /// When the cloud takes a spot machine, whatever still runs on it.
    pub(crate) reclaimed_at: Option<Time>,
}

/// One pod in a drain.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct DrainedPod {
    /// The pod's `namespace/name`.
    pub pod: String,
    /// Pods of a tier wait until those of the tiers before are gone.
    pub tier: Tier,
    /// What becomes of it.
    pub how: Fate,
    /// When it is told to stop.
    pub at: Option<Time>,
    /// The seconds that it then gets.
    pub grace: Option<i64>,
    /// The seconds that it asks for.
    pub asked: i64,
    /// What keeps it from being evicted, if that lasts until it is deleted or for good.
    pub protection: Option<Blocker>,
    /// Whether it is still running when the machine powers off.
    pub outlives_drain: bool,
}

/// The four steps of a drain, in order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tier {
    /// Pods that are neither critical nor a DaemonSet's.
    Ordinary,
    /// DaemonSet pods that are not critical.
    Daemon,
    /// Pods of the two system priority classes.
    Critical,
    /// DaemonSet pods that are critical.
    CriticalDaemon,
}

/// How a drain deals with a pod.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fate {
    /// The pod is evicted through the eviction API, with its own grace period.
    Evicted,
    /// The pod is deleted because of the deadline, protected or not.
    Deleted,
    /// The pod never goes: it is protected, or waits behind a pod that is.
    Stuck,
    /// The drain skips it.
    Left(Skip),
}

/// Why a drain skips a pod.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Skip {
    /// The pod has finished.
    Finished,
    /// The kubelet owns the pod.
    Static,
    /// The pod tolerates `karpenter.sh/disrupted`.
    Tolerates,
    /// The pod should have been gone over a minute ago.
    StuckTerminating,
}

/// What ends a node, as far as that changes its drain.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ending {
    Delete,
    /// A forceful repair, whose deadline is at once.
    Repair,
    /// A graceful repair, which drains for this long at the most.
    Within(Duration),
    Spot {
        noticed: Time,
    },
}

impl Ending {
    pub(crate) fn of(
        cluster: &Cluster,
        karpenter: &Karpenter,
        node: &Node,
        reason: Option<&Reason>,
        now: Time,
    ) -> Self {
        match forceful::spot_notice(cluster, node, now) {
            Some(noticed) => Self::Spot { noticed },
            None => Self::for_reason(karpenter, node, reason),
        }
    }

    pub(crate) fn for_reason(karpenter: &Karpenter, node: &Node, reason: Option<&Reason>) -> Self {
        match reason {
            Some(Reason::Unhealthy) if karpenter.repairs_gracefully() => {
                let limit = repair::unhealthy(karpenter, node)
                    .and_then(|unhealthy| unhealthy.policy.drain_limit);
                limit.map_or(Self::Delete, Self::Within)
            }
            Some(Reason::Unhealthy) => Self::Repair,
            _ => Self::Delete,
        }
    }
}

impl Drain {
    /// Plays a node's drain from `now`. A node that is already deleted keeps its own start and
    /// deadline.
    pub(crate) fn of(
        cluster: &Cluster,
        karpenter: &Karpenter,
        node: &Node,
        ending: Ending,
        now: Time,
    ) -> Self {
        Self::play(cluster, karpenter, node, ending, now, None)
    }

    /// Like [`Self::of`], for a drain among others in a simulation.
    pub(crate) fn paced(
        cluster: &Cluster,
        karpenter: &Karpenter,
        node: &Node,
        ending: Ending,
        now: Time,
        surroundings: Surroundings<'_>,
    ) -> Self {
        Self::play(cluster, karpenter, node, ending, now, Some(surroundings))
    }

    fn play(
        cluster: &Cluster,
        karpenter: &Karpenter,
        node: &Node,
        ending: Ending,
        now: Time,
        mut pacing: Option<Surroundings<'_>>,
    ) -> Self {
        let deleted_at =
            node.claim_machine().and_then(|claim| claim.deleted_at).or(node.deleted_at());
        let start = deleted_at.map_or(now, round_up);
        let now = now.max(start);
        let stated =
            node.claim_annotation(DEADLINE_ANNOTATION).map(chrono::DateTime::parse_from_rfc3339);
        // Repair writes the annotation anew.
        let has_unreadable_deadline =
            ending != Ending::Repair && stated.is_some_and(|stated| stated.is_err());
        let stated = stated.and_then(|stated| Some(stated.ok()?.to_utc()));
        let deadline = match ending {
            _ if has_unreadable_deadline => None,
            Ending::Repair => Some(stated.map_or(now, |stated| stated.min(now))),
            Ending::Within(limit) => stated.or(Some(
                start + node.termination_grace_period().map_or(limit, |period| period.min(limit)),
            )),
            _ => stated.or(node.termination_grace_period().map(|period| start + period)),
        };
        let deadline = deadline.map(|time| chrono::SubsecRound::trunc_subsecs(time, 0));
        let power_off = match ending {
            Ending::Spot { noticed } => Some((noticed + SPOT_NOTICE).max(now)),
            _ => None,
        };

        let mut pods: Vec<_> = node
            .pods()
            .iter()
            .enumerate()
            .map(|(pod_index, pod)| {
                let mut in_drain = PodInDrain::new(cluster, karpenter, pod, now);
                if let Some(surroundings) = &pacing
                    && in_drain.evictable_from.is_some()
                {
                    let waits_for_end = surroundings.waits_for_end[pod_index];
                    in_drain.paced_eviction = PacedEviction::of(cluster, pod, waits_for_end);
                }
                in_drain
            })
            .collect();
        for guarded in pacing.iter().flat_map(|surroundings| surroundings.guarded) {
            pods[guarded.pod_index].guard(guarded);
        }
        let mut time = if has_unreadable_deadline { None } else { Some(now) };
        while let Some(now) = time.filter(|time| power_off.is_none_or(|off| *time < off)) {
            time = pass(karpenter, &mut pods, deadline, now, &mut pacing);
        }
        let drained = pods.iter().filter(|pod| !pod.is_left());
        let emptied =
            drained.map(PodInDrain::gone_at).try_fold(now, |last, gone| Some(last.max(gone?)));
        let awaits_volumes = node.claim_condition("VolumesDetached").is_some_and(|condition| {
            let is_young = condition.since.is_some_and(|since| now - since < USUAL_DETACH);
            condition.status.is_none() && !(is_young && pacing.is_some())
        });
        let terminated = if has_unreadable_deadline {
            None
        } else if awaits_volumes {
            // Only the deadline is sure to end a wait for volumes.
            emptied.zip(deadline).map(|(emptied, deadline)| emptied.max(deadline))
        } else {
            emptied
        };
        let end = earliest(terminated, power_off);
        let pods = pods
            .into_iter()
            .zip(node.pods())
            .map(|(in_drain, pod)| in_drain.finish(pod, end))
            .collect();
        Self {
            start,
            deadline,
            end,
            pods,
            has_unreadable_deadline,
            awaits_volumes,
            reclaimed_at: power_off,
        }
    }

    /// Returns the time from the start to the end. It is `None` where nothing bounds the drain.
    pub fn length(&self) -> Option<Duration> {
        Some(self.end? - self.start)
    }

    /// The pods that get less time than they ask for, or are ended although they are protected.
    pub fn cut_short(&self) -> impl Iterator<Item = &DrainedPod> {
        self.pods.iter().filter(|pod| pod.is_cut_short())
    }
}

impl DrainedPod {
    /// Whether it gets less time than it asks for, or is ended although it is protected.
    pub fn is_cut_short(&self) -> bool {
        match self.how {
            Fate::Left(_) => false,
            Fate::Deleted if self.protection.is_some() => true,
            _ => self.outlives_drain || self.grace.is_some_and(|grace| grace < self.asked),
        }
    }

    /// When its grace ends.
    pub fn gone_at(&self) -> Option<Time> {
        Some(self.at? + Duration::seconds(self.grace?))
    }
}

/// The evictions of other drains, when there is a node for the successors of this one's pods, and
/// the pods that are guarded.
pub(crate) struct Surroundings<'p> {
    pub(crate) pacing: &'p mut Pacing,
    pub(crate) capacity_from: Time,
    pub(crate) guarded: &'p [GuardedPod],
    /// For each of the node's pods, whether its successor starts only once it is gone.
    pub(crate) waits_for_end: &'p [bool],
}

/// A pod whose eviction the guard refuses for a while.
pub(crate) struct GuardedPod {
    /// Its index among the node's pods.
    pub(crate) pod_index: usize,
    pub(crate) until: Time,
    /// Whether its successor is ready by then, so that its PDB has nothing to say.
    pub(crate) is_replaced: bool,
}

/// One pod while its drain is played.
struct PodInDrain {
    record: DrainedPod,
    /// The pod's tier has been reached, which is never taken back.
    is_queued: bool,
    /// When nothing protects the pod any more. It is `None` if that never comes.
    evictable_from: Option<Time>,
    /// The `do-not-disrupt` that lapses at `evictable_from`.
    timed_hold: Option<Blocker>,
    /// What the pod needs of its PDB. It is taken when the pod is told to stop.
    paced_eviction: Option<PacedEviction>,
    /// Other evictions have used up the pod's PDB, so it has had to wait.
    is_kept_waiting: bool,
}

impl PodInDrain {
    fn new(cluster: &Cluster, karpenter: &Karpenter, pod: &Pod, now: Time) -> Self {
        let skip = match pod.deleted_at {
            _ if pod.is_finished => Some(Skip::Finished),
            _ if pod.is_static() => Some(Skip::Static),
            _ if pod.tolerates_disruption() => Some(Skip::Tolerates),
            Some(due) if now - due > STUCK_TERMINATING => Some(Skip::StuckTerminating),
            _ => None,
        };
        let tier = match (pod.is_critical, pod.is_daemon()) {
            (false, false) => Tier::Ordinary,
            (false, true) => Tier::Daemon,
            (true, false) => Tier::Critical,
            (true, true) => Tier::CriticalDaemon,
        };
        let mut record = DrainedPod {
            pod: pod.full_name(),
            tier,
            how: skip.map_or(Fate::Stuck, Fate::Left),
            at: None,
            grace: None,
            asked: pod.grace_seconds(),
            protection: None,
            outlives_drain: false,
        };
        let (mut evictable_from, mut timed_hold) = (None, None);
        if let (Some(due), None) = (pod.deleted_at, skip) {
            // A pod's deletionTimestamp is the end of its grace.
            let (due, grace) = (round_up(due), pod.deletion_grace.map_or(record.asked, i64::from));
            // It was told to stop by now, whatever the clocks say.
            let at = (due - Duration::seconds(grace)).min(now);
            (record.at, record.grace) = (Some(at), Some((due - at).num_seconds()));
            record.how = if grace < record.asked { Fate::Deleted } else { Fate::Evicted };
        } else if skip.is_none() {
            let hold = protection::pod_hold(karpenter, pod, now);
            let lapses = hold.as_ref().map_or(Some(now), Blocker::until);
            let refusal = protection::eviction_refusal(cluster, pod);
            if let Some(lapses) = lapses {
                if refusal.is_none() {
                    evictable_from = Some(round_up(lapses));
                }
                timed_hold = hold;
                record.protection = refusal;
            } else {
                record.protection = hold;
            }
        }
        Self {
            record,
            is_queued: false,
            evictable_from,
            timed_hold,
            paced_eviction: None,
            is_kept_waiting: false,
        }
    }

    fn guard(&mut self, guarded: &GuardedPod) {
        if guarded.is_replaced {
            (self.evictable_from, self.paced_eviction, self.record.protection) =
                (Some(guarded.until), None, None);
        }
        self.evictable_from = self.evictable_from.map(|time| time.max(guarded.until));
    }

    fn is_left(&self) -> bool {
        matches!(self.record.how, Fate::Left(_))
    }

    fn gone_at(&self) -> Option<Time> {
        self.record.gone_at()
    }

    /// Returns when the deadline has the pod deleted, or deleted again with less grace.
    fn due(&self, karpenter: &Karpenter, deadline: Option<Time>, now: Time) -> Option<Time> {
        let deadline = deadline?;
        match self.gone_at() {
            // Karpenter deletes a pod early enough for it to have all its grace.
            None => Some(deadline - Duration::seconds(self.record.asked)),
            Some(_) if !karpenter.does(Behaviour::DeadlineCutsTerminatingPods) => None,
            Some(gone) if gone > deadline.max(now + Duration::seconds(1)) => Some(now),
            Some(_) => None,
        }
    }

    fn delete(&mut self, karpenter: &Karpenter, deadline: Time, now: Time) {
        let least_grace = if karpenter.does(Behaviour::OneSecondOfGrace) { 1 } else { 0 };
        let left = (deadline - now).num_seconds().max(least_grace);
        let record = &mut self.record;
        // A pod that is stopping already has had some of its time.
        let at = *record.at.get_or_insert(now);
        (record.how, record.grace) = (Fate::Deleted, Some((now - at).num_seconds() + left));
        self.note_hold_at(now);
    }

    /// Whether the pod is stopping already, or has `do-not-disrupt`.
    fn is_unevictable(&self) -> bool {
        self.record.at.is_some()
            || matches!(self.record.protection, Some(Blocker::PodDoNotDisrupt { .. }))
    }

    /// Records what still protected the pod at the time at which it was ended.
    fn note_hold_at(&mut self, time: Time) {
        let hold = self.timed_hold.take().filter(|hold| hold.until() > Some(time));
        let refusal = match &self.paced_eviction {
            Some(paced) if self.is_kept_waiting => Some(paced.refusal.clone()),
            _ => None,
        };
        self.record.protection = self.record.protection.take().or(hold).or(refusal);
    }

    /// Uses up one of the disruptions that the pod's PDB allows, now that the pod is told to stop.
    fn charge_pdb(&mut self, shared: &mut Option<Surroundings<'_>>, now: Time) {
        if let (Some(paced), Some(shared)) = (self.paced_eviction.take(), shared) {
            let termination = now..self.gone_at().unwrap_or(now);
            shared.pacing.record_eviction(&paced, termination, shared.capacity_from);
        }
    }

    fn finish(mut self, pod: &Pod, end: Option<Time>) -> DrainedPod {
        if let (Fate::Stuck, Some(end)) = (self.record.how, end) {
            self.note_hold_at(end);
        }
        self.record.outlives_drain = match self.record.how {
            Fate::Left(Skip::Finished) => false,
            Fate::Left(Skip::StuckTerminating) => true,
            Fate::Left(_) => pod.deleted_at.is_none_or(|gone| end.is_some_and(|end| gone > end)),
            _ => end.is_some_and(|end| self.gone_at().is_none_or(|gone| gone > end)),
        };
        self.record
    }
}

/// Plays one of Karpenter's passes, and returns the time of the next one that can do anything.
fn pass(
    karpenter: &Karpenter,
    pods: &mut [PodInDrain],
    deadline: Option<Time>,
    now: Time,
    pacing: &mut Option<Surroundings<'_>>,
) -> Option<Time> {
    let is_waited_for =
        |pod: &&mut PodInDrain| !pod.is_left() && pod.gone_at().is_none_or(|gone| gone > now);
    let (due, others): (Vec<_>, Vec<_>) = (pods.iter_mut().filter(is_waited_for))
        .partition(|pod| pod.due(karpenter, deadline, now).is_some_and(|due| due <= now));
    // Only the earliest tier that still has a pod is evicted. Releases differ in which pods count.
    let due_in_tiers =
        if karpenter.does(Behaviour::DuePodsLeaveTheirTier) { &[] } else { &due[..] };
    let holding = due_in_tiers.iter().chain(&others);
    let skips_unevictable = karpenter.does(Behaviour::TiersSkipUnevictablePods);
    let tier = holding
        .filter(|pod| !(skips_unevictable && pod.is_unevictable()))
        .map(|pod| pod.record.tier)
        .min();
    let mut has_acted = !due.is_empty();
    if let Some(deadline) = deadline {
        for pod in due {
            pod.delete(karpenter, deadline, now);
            pod.charge_pdb(pacing, now);
        }
    }
    let mut next = None;
    for pod in others {
        pod.is_queued |= Some(pod.record.tier) == tier;
        let pdb_allows_at = match (&pod.paced_eviction, &*pacing) {
            (Some(paced), Some(shared)) => Some(shared.pacing.next_allowed(paced, now)),
            _ => None,
        };
        pod.is_kept_waiting = pod.is_queued && pdb_allows_at > Some(now);
        let evictable_from = match pod.evictable_from {
            Some(time) if pod.is_queued => Some(time.max(pdb_allows_at.unwrap_or(time))),
            _ => None,
        };
        if pod.record.at.is_some() {
            next = earliest(next, pod.gone_at());
        } else if evictable_from.is_some_and(|time| time <= now) {
            let record = &mut pod.record;
            (record.how, record.at, record.grace) = (Fate::Evicted, Some(now), Some(record.asked));
            pod.charge_pdb(pacing, now);
            has_acted = true;
        } else {
            next = earliest(next, earliest(evictable_from, pod.due(karpenter, deadline, now)));
        }
    }
    // A pod with no grace is gone at once, so another pass at the same time may reach the next
    // tier.
    if has_acted { Some(now) } else { next }
}

/// Returns the earlier of two times, where `None` is never.
fn earliest(a: Option<Time>, b: Option<Time>) -> Option<Time> {
    a.into_iter().chain(b).min()
}
