//! Karpenter's drain, played forward: every pod uses all of its grace, and PDBs stay as they are.

use super::pacing::PdbClaim;
use super::{Blocker, Pacing, forceful, protection, repair};
use crate::cluster::{Cluster, Node, Pod, Reason};
use crate::karpenter::{Behaviour, Karpenter};
use crate::time::{Duration, Time, round_up};

const DEADLINE_ANNOTATION: &str = "karpenter.sh/nodeclaim-termination-timestamp";

/// Karpenter stops waiting for a pod this long after it should have been gone.
pub(crate) const STUCK_TERMINATING: Duration = Duration::minutes(1);

/// From a spot notice until the cloud takes the machine.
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
    /// In the order of the node's pods.
    pub pods: Vec<DrainedPod>,
    /// The NodeClaim's deadline annotation cannot be read, so Karpenter drains nothing.
    pub has_unreadable_deadline: bool,
    /// Its pods are drained, and the machine is kept until its volumes detach or the deadline comes.
    pub awaits_volumes: bool,
    /// When the cloud takes a spot machine, whatever still runs on it.
    pub(crate) reclaimed_at: Option<Time>,
}

/// One pod in a drain.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct DrainedPod {
    /// `namespace/name`.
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
    /// Those of them that are a DaemonSet's.
    CriticalDaemon,
}

/// How a drain deals with a pod.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fate {
    /// Through the eviction API, with its own grace period.
    Evicted,
    /// Because of the deadline, protected or not.
    Deleted,
    /// Never: it is protected, or waits behind a pod that is.
    Stuck,
    /// The drain skips it.
    Left(Skip),
}

/// Why a drain skips a pod.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Skip {
    /// It has finished.
    Finished,
    /// The kubelet owns it.
    Static,
    /// It tolerates `karpenter.sh/disrupted`.
    Tolerates,
    /// It should have been gone over a minute ago.
    StuckTerminating,
}

/// What ends a node, as far as that changes its drain.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ending {
    Delete,
    /// Its deadline is at once.
    Repair,
    /// A graceful repair, with the longest that it drains.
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
                let limit =
                    repair::unhealthy(karpenter, node).and_then(|each| each.policy.drain_limit);
                limit.map_or(Self::Delete, Self::Within)
            }
            Some(Reason::Unhealthy) => Self::Repair,
            _ => Self::Delete,
        }
    }
}

impl Drain {
    /// A node that is already deleted keeps its own start and deadline.
    pub(crate) fn of(
        cluster: &Cluster,
        karpenter: &Karpenter,
        node: &Node,
        ending: Ending,
        now: Time,
    ) -> Self {
        Self::paced(cluster, karpenter, node, ending, now, None)
    }

    /// With a pacing, evictions take turns at each PDB. Its time is when their successors have room.
    pub(crate) fn paced(
        cluster: &Cluster,
        karpenter: &Karpenter,
        node: &Node,
        ending: Ending,
        now: Time,
        mut pacing: Option<(&mut Pacing, Time)>,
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
            .map(|pod| PodInDrain::new(cluster, karpenter, pod, now, pacing.is_some()))
            .collect();
        let mut time = Some(now).filter(|_| !has_unreadable_deadline);
        while let Some(now) = time.filter(|time| power_off.is_none_or(|off| *time < off)) {
            time = pass(karpenter, &mut pods, deadline, now, &mut pacing);
        }
        let drained = pods.iter().filter(|pod| !pod.is_left());
        let emptied =
            drained.map(PodInDrain::gone_at).try_fold(now, |last, gone| Some(last.max(gone?)));
        let awaits_volumes = node.claim_condition("VolumesDetached").is_some_and(|each| {
            let is_young = each.since.is_some_and(|since| now - since < USUAL_DETACH);
            each.status.is_none() && !(is_young && pacing.is_some())
        });
        let emptied =
            if awaits_volumes { emptied.zip(deadline).map(|(a, b)| a.max(b)) } else { emptied };
        let end = emptied.filter(|_| !has_unreadable_deadline).into_iter().chain(power_off).min();
        let pods =
            pods.into_iter().zip(node.pods()).map(|(each, pod)| each.finish(pod, end)).collect();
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

    /// From the start to the end. `None` where nothing bounds it.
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

struct PodInDrain {
    record: DrainedPod,
    /// Its tier's turn has come, which is never taken back.
    is_queued: bool,
    /// `None` is never.
    evictable_from: Option<Time>,
    /// The `do-not-disrupt` that lapses then.
    timed_hold: Option<Blocker>,
    /// Until it is told to stop.
    pdb_claim: Option<PdbClaim>,
    /// Its PDB has made it wait.
    is_kept_waiting: bool,
}

impl PodInDrain {
    fn new(cluster: &Cluster, karpenter: &Karpenter, pod: &Pod, now: Time, is_paced: bool) -> Self {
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
            evictable_from = lapses.filter(|_| refusal.is_none()).map(round_up);
            timed_hold = hold.clone().filter(|_| lapses.is_some());
            record.protection = hold.filter(|_| lapses.is_none()).or(refusal);
        }
        let pdb_claim =
            evictable_from.filter(|_| is_paced).and_then(|_| PdbClaim::of(cluster, pod));
        Self {
            record,
            is_queued: false,
            evictable_from,
            timed_hold,
            pdb_claim,
            is_kept_waiting: false,
        }
    }

    fn is_left(&self) -> bool {
        matches!(self.record.how, Fate::Left(_))
    }

    fn gone_at(&self) -> Option<Time> {
        self.record.gone_at()
    }

    /// When the deadline has it deleted, or deleted again with less grace.
    fn due(&self, karpenter: &Karpenter, deadline: Option<Time>, now: Time) -> Option<Time> {
        let deadline = deadline?;
        match self.gone_at() {
            None => Some(deadline - Duration::seconds(self.record.asked)),
            Some(_) if !karpenter.does(Behaviour::DeadlineCutsTerminatingPods) => None,
            Some(gone) => (gone > deadline.max(now + Duration::seconds(1))).then_some(now),
        }
    }

    fn delete(&mut self, karpenter: &Karpenter, deadline: Time, now: Time) {
        let left =
            (deadline - now).num_seconds().max(karpenter.does(Behaviour::OneSecondOfGrace).into());
        let record = &mut self.record;
        // A pod that is stopping already has had some of its time.
        let at = *record.at.get_or_insert(now);
        (record.how, record.grace) = (Fate::Deleted, Some((now - at).num_seconds() + left));
        self.note_hold_at(now);
    }

    /// Whether it is stopping already, or has `do-not-disrupt`.
    fn is_unevictable(&self) -> bool {
        self.record.at.is_some()
            || matches!(self.record.protection, Some(Blocker::PodDoNotDisrupt { .. }))
    }

    fn note_hold_at(&mut self, time: Time) {
        let hold = self.timed_hold.take().filter(|hold| hold.until() > Some(time));
        let waiting = self.pdb_claim.as_ref().filter(|_| self.is_kept_waiting);
        let refusal = waiting.map(|pdb_claim| pdb_claim.refusal.clone());
        self.record.protection = self.record.protection.take().or(hold).or(refusal);
    }

    fn use_ticket(&mut self, pacing: &mut Option<(&mut Pacing, Time)>, now: Time) {
        if let (Some(pdb_claim), Some((pacing, room_from))) = (self.pdb_claim.take(), pacing) {
            pacing.take(&pdb_claim, [now, self.gone_at().unwrap_or(now)], *room_from);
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

/// One of Karpenter's passes. Returns the time of the next one that can do anything.
fn pass(
    karpenter: &Karpenter,
    pods: &mut [PodInDrain],
    deadline: Option<Time>,
    now: Time,
    pacing: &mut Option<(&mut Pacing, Time)>,
) -> Option<Time> {
    let is_waited_for =
        |pod: &&mut PodInDrain| !pod.is_left() && pod.gone_at().is_none_or(|gone| gone > now);
    let (due, others): (Vec<_>, Vec<_>) = (pods.iter_mut().filter(is_waited_for))
        .partition(|pod| pod.due(karpenter, deadline, now).is_some_and(|due| due <= now));
    let holding =
        due.iter().filter(|_| !karpenter.does(Behaviour::DuePodsLeaveTheirTier)).chain(&others);
    let skips_unevictable = karpenter.does(Behaviour::TiersSkipUnevictablePods);
    let tier = holding
        .filter(|pod| !(skips_unevictable && pod.is_unevictable()))
        .map(|pod| pod.record.tier)
        .min();
    let mut has_acted = !due.is_empty();
    if let Some(deadline) = deadline {
        for pod in due {
            pod.delete(karpenter, deadline, now);
            pod.use_ticket(pacing, now);
        }
    }
    let mut next = None;
    for pod in others {
        pod.is_queued |= Some(pod.record.tier) == tier;
        let turn = pod
            .pdb_claim
            .as_ref()
            .and_then(|pdb_claim| Some(pacing.as_ref()?.0.turn(pdb_claim, now)));
        pod.is_kept_waiting = pod.is_queued && turn > Some(now);
        let evictable_from = pod
            .evictable_from
            .filter(|_| pod.is_queued)
            .map(|time| turn.map_or(time, |turn| turn.max(time)));
        if pod.record.at.is_some() {
            next = next.into_iter().chain(pod.gone_at()).min();
        } else if evictable_from.is_some_and(|time| time <= now) {
            let record = &mut pod.record;
            (record.how, record.at, record.grace) = (Fate::Evicted, Some(now), Some(record.asked));
            pod.use_ticket(pacing, now);
            has_acted = true;
        } else {
            next = next
                .into_iter()
                .chain(evictable_from)
                .chain(pod.due(karpenter, deadline, now))
                .min();
        }
    }
    if has_acted { Some(now) } else { next }
}
