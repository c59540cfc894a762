//! Tells whether a node is unchanged since an earlier snapshot, without comparing its objects.
//!
//! Snapshots share what has not changed. Invariant: a [`NodeVersion`] keeps the addresses of a node's
//! parts from being used again, and `Arc::make_mut` moves a part that has a `Weak` before it changes it.

use std::sync::{Arc, Weak};

use super::{Labels, Node, NodeClaim, NodeObject, Pod};

/// One state of a node's Node, NodeClaim and pods. It keeps none of them alive.
pub(crate) struct NodeVersion {
    object: Option<Weak<NodeObject>>,
    claim: Option<Weak<NodeClaim>>,
    pods: Weak<Vec<Pod>>,
    labels: Labels,
    has_pool: bool,
}

impl NodeVersion {
    /// Whether a node that has the same [`Node::addresses`] is in this state.
    pub(crate) fn is_of(&self, node: &Node) -> bool {
        self.labels.address() == node.labels.address() && self.has_pool == node.pool.is_some()
    }

    /// Whether some snapshot may still have the node in this state.
    pub(crate) fn is_in_use(&self) -> bool {
        fn lives<T>(part: &Option<Weak<T>>) -> bool {
            part.as_ref().is_none_or(|part| part.strong_count() > 0)
        }
        lives(&self.object) && lives(&self.claim) && self.pods.strong_count() > 0
    }
}

impl Node {
    pub(crate) fn version(&self) -> NodeVersion {
        NodeVersion {
            object: self.object.as_ref().map(Arc::downgrade),
            claim: self.claim.as_ref().map(Arc::downgrade),
            pods: Arc::downgrade(&self.pods),
            labels: self.labels.clone(),
            has_pool: self.pool.is_some(),
        }
    }

    /// The key under which to keep a [`NodeVersion`] of this node.
    pub(crate) fn addresses(&self) -> [usize; 3] {
        fn address<T>(part: Option<&Arc<T>>) -> usize {
            part.map_or(0, |part| Arc::as_ptr(part).addr())
        }
        [address(self.object.as_ref()), address(self.claim.as_ref()), address(Some(&self.pods))]
    }
}
