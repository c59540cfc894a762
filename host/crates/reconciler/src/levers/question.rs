//! The question to a pod's owner. The answer is the owner's, and stays.

use mortise_engine::cluster::preparation::{ASKED, Question};
use mortise_engine::cluster::{Cluster, Node, Pod};
use mortise_engine::time::format_time;

use super::Lever;
use crate::write::{Action, Change, Order, Write};

pub struct Asked<'a> {
    node: &'a Node,
    pod: &'a Pod,
}

impl<'a> Asked<'a> {
    pub(crate) fn on(node: &'a Node, pod: &'a Pod) -> Option<Self> {
        pod.annotation(ASKED).map(|_| Self { node, pod })
    }

    pub(crate) fn apply(node: &Node, pod: &Pod, question: Question<'_>) -> Write {
        let why = format!(
            "its node goes for {}, and its owner has until {} to answer",
            question.reason,
            format_time(question.until)
        );
        let change = Change::Annotations(vec![(ASKED, Some(question.to_string()))]);
        Write::to_pod(node, pod, Action::Ask, why, change)
    }
}

impl<'a> Lever<'a> for Asked<'a> {
    fn observe(cluster: &'a Cluster) -> impl Iterator<Item = Self> {
        cluster.opted_in_pods().filter_map(|(node, pod)| Self::on(node, pod))
    }

    fn undo(&self, why: &str) -> Option<Write> {
        let why = format!("withdraws the question to its owner, as {why}");
        let change = Change::Annotations(vec![(ASKED, None)]);
        Some(
            Write::to_pod(self.node, self.pod, Action::Restore, why, change)
                .in_order(Order::Withdrawal),
        )
    }
}
