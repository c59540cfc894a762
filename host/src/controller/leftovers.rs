//! What `release` takes back.

use super::gate;
use super::levers::{
    describing_hold, has_mark, is_held_by_us, lifting_hold, noting_pause, unmarking,
};
use super::write::{Action, Write};
use crate::cluster::annotations::{ATTEMPT, RESUMED, TURN};
use crate::cluster::requests::{PAUSED, REQUESTED};
use crate::cluster::{Cluster, Kind, Pause};
use crate::plan::HoldCause;
use crate::time::Time;

/// Everything of ours in a cluster, in the order in which it is safe to take back.
pub(super) struct Leftovers {
    pub(super) marks: Vec<Write>,
    /// Those that cannot be undone just now.
    pub(super) stuck_marks: usize,
    pub(super) holds: Vec<Write>,
    pub(super) gates: Vec<Write>,
    /// What people have asked for: pauses, resumes and replacements.
    pub(super) requests: Vec<Write>,
}

impl Leftovers {
    pub(super) fn of(cluster: &Cluster, why: &str) -> Self {
        let gates = cluster
            .pools()
            .iter()
            .filter_map(|pool| gate::setting(pool, [None; 3]).or_else(|| gate::disowning(pool)));
        let of_pools = cluster.pools().iter().filter_map(|pool| {
            Write::annotating_pool(
                pool,
                Action::Tidy,
                why.into(),
                vec![(PAUSED, None), (RESUMED, None)],
            )
        });
        let of_claims = cluster.nodes().iter().filter_map(|node| {
            Write::annotating(
                Kind::NodeClaim,
                node,
                Action::Tidy,
                why.into(),
                vec![(REQUESTED, None)],
            )
        });
        let mut all = Self {
            marks: Vec::new(),
            stuck_marks: 0,
            holds: Vec::new(),
            gates: gates.collect(),
            requests: of_pools.chain(of_claims).collect(),
        };
        for node in cluster.nodes() {
            match unmarking(node, cluster.pool_of(node)) {
                Some(changes) => {
                    let action = if has_mark(node) { Action::Unmark } else { Action::Tidy };
                    all.marks.extend(Write::annotating(
                        Kind::NodeClaim,
                        node,
                        action,
                        why.into(),
                        [changes, vec![(ATTEMPT, None)]].concat(),
                    ));
                }
                None => all.stuck_marks += 1,
            }
            let action = if is_held_by_us(node) { Action::Lift } else { Action::Tidy };
            let changes = [lifting_hold(node), vec![(TURN, None), (ATTEMPT, None)]].concat();
            all.holds.extend(Write::annotating(Kind::Node, node, action, why.into(), changes));
        }
        all
    }

    /// Paused pools stay closed, but for the pause alone, so that a resume opens all of them.
    pub(super) fn keep_pauses(&mut self, cluster: &Cluster, now: Time) {
        for (place, (pool, pause)) in cluster.pools().iter().zip(cluster.pauses(now)).enumerate() {
            let Some(pause) = pause else { continue };
            self.holds.retain(|write| write.pool != pool.name);
            self.gates.retain(|write| write.pool != pool.name);
            // A resume of one pool counts against a pause of all.
            self.requests.retain(|write| {
                write.target.kind != Kind::NodePool || write.action == Action::Pause
            });
            let own = pool.own_pause().filter(|own| own.gates_before != [None; 3]);
            self.requests.extend(
                own.and_then(|own| noting_pause(pool, &Pause { gates_before: [None; 3], ..own })),
            );
            let hold_cause = HoldCause::of_pause(&pause);
            let nodes = cluster.nodes().iter().filter(|node| node.pool == Some(place));
            for node in nodes
                .filter(|node| node.hold().is_some_and(|hold| hold.subject != HoldCause::PAUSE))
            {
                let changes = describing_hold(&hold_cause, now, now);
                self.holds.extend(Write::annotating(
                    Kind::Node,
                    node,
                    Action::UpdateHold,
                    hold_cause.to_string(),
                    changes,
                ));
            }
        }
    }

    pub(super) fn count(&self) -> usize {
        self.marks.len()
            + self.stuck_marks
            + self.holds.len()
            + self.gates.len()
            + self.requests.len()
    }
}
