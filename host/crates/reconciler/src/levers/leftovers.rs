//! What `release` takes back.

use mortise_engine::cluster::Cluster;
use mortise_engine::cluster::annotations::HeldBy;
use mortise_engine::plan::HoldCause;
use mortise_engine::time::Time;

use super::{
    Asked, Attempt, BudgetEntries, GateLever, Guard, Hold, Lever, Mark, PauseNote, PodMove,
    Preparing, Replacement, Turn, TurnOnNode,
};
use crate::write::Write;

/// Everything of ours in a cluster, in the order in which it is safe to take back.
pub struct Leftovers {
    pub marks: Vec<Write>,
    /// The number of marks that cannot be undone just now.
    pub stuck_marks: usize,
    /// The writes that forget the marks whose drift Karpenter has yet to clear, for when the wait
    /// for that is over.
    pub drifting_marks: Vec<Write>,
    /// The other writes, in stages. Two stages may write to one object, so each is worked out anew
    /// once the one before is done. The gate opens before the holds go, or Karpenter would be
    /// refused each node that is lifted.
    pub stages: Vec<Vec<Write>>,
}

impl Leftovers {
    pub fn of(cluster: &Cluster, why: &str) -> Self {
        let stages = vec![
            Turn::undo_all(cluster, why),
            GateLever::undo_all(cluster, why),
            Hold::undo_all(cluster, why),
            BudgetEntries::undo_all(cluster, why),
            PauseNote::undo_all(cluster, why),
        ];
        Self::with(cluster, why, stages)
    }

    /// Keeps paused pools closed. Their holds become the pause's, so that a resume lifts all of
    /// them.
    pub fn but_for_pauses(cluster: &Cluster, why: &str, now: Time) -> Self {
        let pauses = cluster.pauses(now);
        let mut holds = Vec::new();
        for hold in Hold::observe(cluster) {
            let Hold(node) = hold;
            match node.pool.and_then(|pool| pauses[pool].first()) {
                Some(pause) if hold.is_ours() => {
                    if node.held_by() != Some(HeldBy::Pause) {
                        holds.extend(hold.describe(&HoldCause::of_pause(pause), now));
                    }
                }
                _ => holds.extend(hold.undo(why)),
            }
        }
        let entries = BudgetEntries::observe(cluster)
            .filter(|BudgetEntries(pool)| pool.own_pause().is_none());
        let stages = vec![
            Turn::undo_all(cluster, why),
            GateLever::observe(cluster).filter_map(|gate| gate.undo_but_pauses(why)).collect(),
            holds,
            entries.filter_map(|entries| entries.undo(why)).collect(),
        ];
        Self::with(cluster, why, stages)
    }

    fn with(cluster: &Cluster, why: &str, mut stages: Vec<Vec<Write>>) -> Self {
        stages.splice(1..1, [Guard::undo_all(cluster, why), Preparing::undo_all(cluster, why)]);
        stages.extend([
            TurnOnNode::undo_all(cluster, why),
            Attempt::undo_all(cluster, why),
            Replacement::undo_all(cluster, why),
        ]);
        // The pods come last, so that someone who may not write to them still opens everything.
        stages.extend([PodMove::undo_all(cluster, why), Asked::undo_all(cluster, why)]);
        let restored = Mark::observe(cluster).filter(|mark| !mark.has_our_hash());
        let waiting = restored.filter(|mark| mark.undo(why).is_none());
        Self {
            marks: Mark::undo_all(cluster, why),
            stuck_marks: Mark::observe(cluster).filter(Mark::is_stuck).count(),
            drifting_marks: waiting.filter_map(|mark| mark.forget(why)).collect(),
            stages,
        }
    }

    pub fn writes(&self) -> impl Iterator<Item = &Write> {
        self.marks.iter().chain(&self.drifting_marks).chain(self.stages.iter().flatten())
    }

    pub fn count(&self) -> usize {
        self.writes().count() + self.stuck_marks
    }
}
