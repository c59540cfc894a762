//! The turn, which a permit needs on its NodeClaim, and the attempt, which a turn may leave behind.

use mortise_engine::cluster::annotations::{ATTEMPT, PASSED_OVER, Stamp, TURN, WITHDRAWN};
use mortise_engine::cluster::{Cluster, Kind, Node, Reason};
use mortise_engine::time::Time;

use super::Lever;
use crate::write::{Action, Annotations, Order, Write};

/// A NodeClaim's turn.
///
/// Karpenter's start and the end of a turn are writes to the same NodeClaim. So once the end is
/// written, the node has either begun to leave, which the reply shows, or can no longer begin.
pub(crate) struct Turn<'a>(pub(super) &'a Node);

/// A turn that a release without the Gate has put on the Node. It is only undone.
pub(crate) struct TurnOnNode<'a>(pub(crate) &'a Node);

/// The annotation that passes a node over for a while, on its Node or its NodeClaim.
pub(crate) struct Attempt<'a> {
    node: &'a Node,
    kind: Kind,
}

impl<'a> Turn<'a> {
    pub(crate) fn on(node: &'a Node) -> Option<Self> {
        node.turn().map(|_| Self(node))
    }

    pub(crate) fn apply(node: &Node, reason: &Reason, why: &str, now: Time) -> Option<Write> {
        let changes = vec![Self::annotation(reason, now)];
        Write::annotating(Kind::NodeClaim, node, Action::GiveTurn, why.into(), changes)
    }

    pub(super) fn annotation(reason: &Reason, since: Time) -> (&'static str, Option<String>) {
        (TURN, Some(Stamp::new(reason.name(), "since", since).to_string()))
    }

    /// Ends the turn, and makes the `more` changes in the same write.
    pub(crate) fn end(&self, action: Action, why: &str, mut more: Annotations) -> Option<Write> {
        more.push((TURN, None));
        let write = Write::annotating(Kind::NodeClaim, self.0, action, why.into(), more)?;
        Some(write.in_order(Order::Withdrawal))
    }
}

impl<'a> Lever<'a> for Turn<'a> {
    fn observe(cluster: &'a Cluster) -> impl Iterator<Item = Self> {
        cluster.nodes().iter().filter_map(Self::on)
    }

    fn undo(&self, why: &str) -> Option<Write> {
        self.end(Action::Withdraw, why, Vec::new())
    }
}

impl<'a> Lever<'a> for TurnOnNode<'a> {
    fn observe(cluster: &'a Cluster) -> impl Iterator<Item = Self> {
        cluster.nodes().iter().filter(|node| node.annotation(TURN).is_some()).map(Self)
    }

    fn undo(&self, why: &str) -> Option<Write> {
        Write::annotating(Kind::Node, self.0, Action::Tidy, why.into(), vec![(TURN, None)])
    }
}

impl<'a> Attempt<'a> {
    pub(crate) fn on(node: &'a Node) -> impl Iterator<Item = Self> {
        let values = [
            (Kind::Node, node.annotation(ATTEMPT)),
            (Kind::NodeClaim, node.claim_annotation(ATTEMPT)),
        ];
        values
            .into_iter()
            .filter(|(_, value)| value.is_some())
            .map(move |(kind, _)| Self { node, kind })
    }

    /// Returns the attempt that is written as a turn ends which Karpenter did not use.
    pub(crate) fn passed_over(reason: &Reason, until: Time) -> Annotations {
        vec![(ATTEMPT, Some(Stamp::new(reason.name(), PASSED_OVER, until).to_string()))]
    }

    /// Returns the attempt that is written as a mark is undone, so that a blocker that flaps does
    /// not make the mark flap.
    pub(crate) fn withdrawn(reason: &Reason, until: Time) -> Annotations {
        vec![(ATTEMPT, Some(Stamp::new(reason.name(), WITHDRAWN, until).to_string()))]
    }
}

impl<'a> Lever<'a> for Attempt<'a> {
    fn observe(cluster: &'a Cluster) -> impl Iterator<Item = Self> {
        cluster.nodes().iter().flat_map(Self::on)
    }

    fn undo(&self, why: &str) -> Option<Write> {
        Write::annotating(self.kind, self.node, Action::Tidy, why.into(), vec![(ATTEMPT, None)])
    }
}
