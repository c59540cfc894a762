//! What people have asked for by annotations: replacements on NodeClaims, and pauses on NodePools.

use mortise_engine::cluster::annotations::RESUMED;
use mortise_engine::cluster::pauses::PAUSED;
use mortise_engine::cluster::requests::REQUESTED;
use mortise_engine::cluster::{Cluster, Kind, Node, NodePool, Request};

use super::Lever;
use crate::write::{Action, Write};

pub struct Replacement<'a>(pub &'a Node);

/// A pause in a NodePool's annotation, set by hand or by a release without the Gate. mortise only
/// undoes it.
pub struct PauseNote<'a>(pub &'a NodePool);

impl Replacement<'_> {
    pub fn apply(node: &Node, request: &Request) -> Option<Write> {
        let why = format!("its replacement is requested {request}");
        Self::writing(node, Action::Request, why, serde_json::to_string(request).ok())
    }

    /// The write names no version, since Karpenter writes to the claim with every pod that comes or
    /// goes.
    fn writing(node: &Node, action: Action, why: String, value: Option<String>) -> Option<Write> {
        let write = Write::annotating(Kind::NodeClaim, node, action, why, vec![(REQUESTED, value)]);
        Some(Write { version: None, ..write? })
    }
}

impl<'a> Lever<'a> for Replacement<'a> {
    fn observe(cluster: &'a Cluster) -> impl Iterator<Item = Self> {
        cluster.nodes().iter().filter(|node| node.claim_annotation(REQUESTED).is_some()).map(Self)
    }

    fn undo(&self, why: &str) -> Option<Write> {
        Self::writing(self.0, Action::Tidy, why.into(), None)
    }
}

impl PauseNote<'_> {
    /// Removes the pause. The time of the pool's last resume stays, since another pool's pause and
    /// a canary go by it.
    pub fn end(&self, action: Action, why: &str) -> Option<Write> {
        Write::annotating_pool(self.0, action, why.into(), vec![(PAUSED, None)])
    }
}

impl<'a> Lever<'a> for PauseNote<'a> {
    fn observe(cluster: &'a Cluster) -> impl Iterator<Item = Self> {
        let has_note =
            |pool: &&NodePool| pool.annotation(PAUSED).or(pool.annotation(RESUMED)).is_some();
        cluster.pools().iter().filter(has_note).map(Self)
    }

    fn undo(&self, why: &str) -> Option<Write> {
        let changes = vec![(PAUSED, None), (RESUMED, None)];
        Write::annotating_pool(self.0, Action::Tidy, why.into(), changes)
    }
}
