//! What a leaving node waits for.

use std::sync::Arc;

use super::drain::STUCK_TERMINATING;
use super::{Drain, DrainedPod, Fate, Situation, Startup};
use crate::cluster::{Node, Topic};
use crate::time::{Duration, Time};

/// Karpenter calls a disruption off if its replacement is not initialized by then.
const REPLACEMENT_TIMEOUT: Duration = Duration::minutes(10);

/// What a leaving node waits for now. It displays as a sentence for people.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's doc covers its fields")]
pub enum Wait {
    /// These NodeClaims must initialize before the drain starts, or it is called off.
    #[non_exhaustive]
    Replacements { claims: Vec<(Arc<str>, Startup)>, until: Option<Time> },
    /// Karpenter has yet to delete the node.
    Deletion,
    /// These pods must go. `until` is the end of the drain at the worst. Those that are
    /// `overdue` have outlived their grace.
    #[non_exhaustive]
    Pods { pods: Vec<DrainedPod>, overdue: Vec<String>, until: Option<Time> },
    /// The node's volumes must detach, which Karpenter's Event names.
    #[non_exhaustive]
    Volumes { event: Option<Arc<str>>, until: Option<Time> },
    /// The cloud must end the machine.
    Machine,
}

impl Situation {
    /// Tells what a node waits for. It is `None` unless the node is leaving.
    pub fn wait(&self, node: &Node, drain: &Drain) -> Option<Wait> {
        if !node.is_managed() || !node.is_leaving() {
            return None;
        }
        if node.deleted_at().is_none() && !node.is_instance_terminating() {
            return Some(self.wait_to_drain(node));
        }
        let undrained = || drain.pods.iter().filter(|pod| !matches!(pod.how, Fate::Left(_)));
        let tier = undrained().map(|pod| pod.tier).min();
        let mut pods: Vec<_> = undrained().filter(|pod| Some(pod.tier) == tier).cloned().collect();
        pods.sort_by_key(|pod| std::cmp::Reverse((pod.protection.is_some(), pod.gone_at())));
        Some(if drain.awaits_volumes {
            let event = self
                .cluster
                .reports_of(node)
                .into_iter()
                .find(|event| event.topic == Topic::Volumes);
            Wait::Volumes { event: event.map(|event| event.message.clone()), until: drain.deadline }
        } else if pods.is_empty() || node.is_instance_terminating() {
            Wait::Machine
        } else {
            let late = || pods.iter().filter(|pod| pod.gone_at().is_some_and(|due| due < self.now));
            // Karpenter waits a little longer for an overdue pod, but not past the deadline.
            let given_up = late().filter_map(|pod| Some(pod.gone_at()? + STUCK_TERMINATING)).max();
            let given_up = given_up.map(|time| drain.deadline.map_or(time, |end| end.min(time)));
            let overdue = late().map(|pod| pod.pod.clone()).collect();
            Wait::Pods { pods, overdue, until: drain.end.and(drain.end.max(given_up)) }
        })
    }

    /// Tells what a node waits for that Karpenter has not deleted yet. Its replacement is
    /// recognised by the time of its launch, or else by its Events.
    fn wait_to_drain(&self, node: &Node) -> Wait {
        let since = node.leaving_since();
        let starting = |is_replacement: &dyn Fn(&Node) -> bool| -> Vec<_> {
            let claims =
                self.staying().filter(|other| !other.is_initialized() && is_replacement(other));
            claims.filter_map(|other| Some((other.name.clone(), self.startup(other)?))).collect()
        };
        let mut claims = starting(&|other| other.is_launched_for(node));
        if claims.is_empty() {
            claims = starting(&|other| {
                self.cluster.reports_of(other).iter().any(|event| event.topic == Topic::Replacement)
            });
        }
        if claims.is_empty() {
            return Wait::Deletion;
        }
        Wait::Replacements { claims, until: since.map(|since| since + REPLACEMENT_TIMEOUT) }
    }
}
