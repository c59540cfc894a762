//! The nodes that Karpenter has asked for. A refused taint may be gone within milliseconds, so no
//! plan could be relied on to see it.

use std::collections::BTreeMap;

use mortise_engine::cluster::Text;
use mortise_engine::plan::Ask;
use mortise_engine::time::{Duration, Time};

/// The latest taint of each node, by the Node's name.
#[derive(Default)]
pub(super) struct Asks(BTreeMap<Text, Taint>);

struct Taint {
    seen_at: Time,
    removed_at: Option<Time>,
}

impl Asks {
    /// Notes whether the node has Karpenter's taint, and returns whether that taint is new.
    pub(super) fn note(&mut self, node: &Text, is_tainted: bool, now: Time) -> bool {
        let standing = self.0.get_mut(node).filter(|taint| taint.removed_at.is_none());
        match standing {
            Some(taint) if !is_tainted => taint.removed_at = Some(now),
            None if is_tainted => {
                self.0.insert(node.clone(), Taint { seen_at: now, removed_at: None });
                return true;
            }
            _ => {}
        }
        false
    }

    /// Forgets a taint that is gone. It is called when the node's turn has ended, which was the
    /// answer.
    pub(super) fn forget(&mut self, node: &Text) {
        if self.0.get(node).is_some_and(|taint| taint.removed_at.is_some()) {
            self.0.remove(node);
        }
    }

    /// Returns the asks for a plan. It first forgets the taints that were removed `kept_for` ago,
    /// and those whose Nodes are gone.
    pub(super) fn snapshot(
        &mut self,
        now: Time,
        kept_for: Duration,
        exists: impl Fn(&Text) -> bool,
    ) -> BTreeMap<Text, Ask> {
        self.0
            .retain(|node, taint| now - taint.removed_at.unwrap_or(now) < kept_for && exists(node));
        let ask = |Taint { seen_at, removed_at }: &Taint| Ask {
            at: *seen_at,
            has_lasted: removed_at.unwrap_or(now) - *seen_at >= Ask::LASTS_AFTER,
        };
        self.0.iter().map(|(node, taint)| (node.clone(), ask(taint))).collect()
    }
}
