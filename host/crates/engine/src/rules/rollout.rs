//! A pool's rollout: when it began, and how its new nodes have fared.

use std::collections::BTreeSet;

use super::Situation;
use crate::cluster::annotations::HASH;
use crate::cluster::{Node, NodeIndex, NodePool, Pod, RememberedRollout, Text, Trouble};
use crate::text::sha256;
use crate::time::{Duration, Time};

/// The replacement of a pool's drifted nodes. It lasts while any of them exists.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Rollout {
    /// When its first node drifted. A further change of the template begins another.
    pub began_at: Time,
    /// How many nodes the pool has, where one that is leaving and its replacement count once.
    pub pool_size: u32,
    /// The times for which new nodes or their pods were not ready: the longest first, and no more
    /// than 100.
    pub troubles: Vec<Trouble>,
    /// The indexes of the nodes that were created since the rollout began, and have not drifted.
    #[doc(hidden)]
    pub new_nodes: Vec<NodeIndex>,
    /// A digest of the pool's template, by which a further change shows.
    pub(crate) template: Text,
}

impl Rollout {
    #[doc(hidden)]
    pub const MOST_TROUBLES: usize = 100;

    /// Works out the rollout of each pool that has one, by the pool's index.
    pub(super) fn of_pools(situation: &Situation) -> Vec<Option<Self>> {
        let cluster = &situation.cluster;
        let mut members = cluster.per_pool(Vec::new());
        for node in cluster.nodes() {
            if let Some(pool_index) = node.pool {
                members[pool_index].push(node);
            }
        }
        let of_pool = |(pool, nodes): (&NodePool, Vec<&Node>)| {
            let remembered =
                cluster.record().and_then(|record| record.memory.rollouts.get(&pool.name));
            Self::of(pool, &nodes, remembered, situation.now)
        };
        cluster.pools().iter().zip(members).map(of_pool).collect()
    }

    /// Works out one pool's rollout from its nodes and from what the controller remembers of it.
    ///
    /// A remembered trouble outlasts its pod and its node, so that a rollout does not look healthy
    /// just because its bad nodes are gone. It ends when the node recovers, when a person resumes
    /// the pool, or when a further change supersedes the node.
    fn of(
        pool: &NodePool,
        nodes: &[&Node],
        remembered: Option<&RememberedRollout>,
        now: Time,
    ) -> Option<Self> {
        let first_drift = nodes.iter().filter_map(|node| drifted_since(node, now)).min()?;
        let template = digest(pool);
        let began_at = match remembered {
            None => first_drift,
            Some(earlier) if earlier.template != template => now,
            Some(earlier) => latest_beginning(pool, nodes, earlier.began_at, now),
        };
        let is_new = |node: &&Node| {
            node.created_at() >= Some(began_at) && drifted_since(node, now).is_none()
        };
        let new: Vec<_> = nodes.iter().copied().filter(is_new).collect();

        let resumed = pool.resumed_at;
        let mut troubles: Vec<_> = new.iter().flat_map(|node| troubles_of(node, resumed)).collect();
        let mut recalled = Vec::new();
        let is_same_rollout = remembered
            .is_some_and(|earlier| earlier.began_at == began_at && earlier.template == template);
        for earlier in remembered.iter().flat_map(|earlier| &earlier.troubles) {
            let node = nodes.iter().find(|node| node.claim_name() == Some(&earlier.claim));
            // A change that does not drift the bad node has corrected nothing.
            let is_superseded = match node {
                Some(node) => {
                    node.created_at() < Some(began_at) && drifted_since(node, now).is_some()
                }
                None => !is_same_rollout,
            };
            let is_over = is_superseded
                || earlier.until <= resumed
                || node.is_some_and(|node| has_recovered(earlier, node));
            match troubles.iter_mut().find(|trouble| trouble.is_same_as(earlier)) {
                Some(seen) => seen.until = seen.until.and(seen.until.max(earlier.until)),
                None if !is_over => recalled.push(earlier.clone()),
                None => {}
            }
        }
        let longest_first = |trouble: &Trouble| trouble.since - trouble.until.unwrap_or(now);
        // Remembered troubles are kept first, since no later snapshot shows them again.
        recalled.truncate(Self::MOST_TROUBLES);
        troubles.sort_by_key(longest_first);
        troubles.truncate(Self::MOST_TROUBLES - recalled.len());
        troubles.extend(recalled);
        troubles.sort_by_key(longest_first);
        let new_nodes = new.iter().map(|node| node.index).collect();
        Some(Self { began_at, pool_size: size(nodes), troubles, new_nodes, template })
    }
}

/// Returns since when a node has drifted. Drift that mortise caused is a plugin's reason, and no
/// rollout.
fn drifted_since(node: &Node, now: Time) -> Option<Time> {
    if !node.has_drifted() || node.mark().is_some() {
        return None;
    }
    Some(node.drifted_since().unwrap_or(now))
}

/// Digests a pool's template with its requirements, which Karpenter's own hash leaves out.
fn digest(pool: &NodePool) -> Text {
    let requirements = pool.template.iter().flat_map(|template| &template.requirements);
    let requirements: BTreeSet<_> = requirements
        .map(|requirement| {
            (
                &requirement.key,
                format!("{:?}", requirement.operator),
                BTreeSet::from_iter(&requirement.values),
            )
        })
        .collect();
    sha256(serde_json::json!([pool.template_digest, requirements]).to_string().as_bytes())[..16]
        .into()
}

/// Moves a rollout's beginning on to each later change of the node class. Such a change leaves the
/// pool as it is, and shows only when a new node drifts too.
fn latest_beginning(pool: &NodePool, nodes: &[&Node], began_at: Time, now: Time) -> Time {
    // Karpenter takes a moment to clear the drift of a mark that was undone.
    let was_marked = |node: &Node| {
        node.claim_condition("Drifted").is_some_and(|drift| &*drift.reason == "NodePoolDrifted")
            && node.claim_annotation(HASH).is_some_and(|hash| Some(hash) == pool.annotation(HASH))
    };
    let next = |began_at: &Time| {
        let later =
            nodes.iter().filter(|node| node.created_at() > Some(*began_at) && !was_marked(node));
        later.filter_map(|node| drifted_since(node, now)).filter(|since| since > began_at).min()
    };
    std::iter::successors(Some(began_at), next).last().unwrap_or(began_at)
}

/// Counts a pool's nodes, with a leaving node and its replacement as one.
fn size(nodes: &[&Node]) -> u32 {
    let (leaving, staying): (Vec<&Node>, Vec<&Node>) =
        nodes.iter().partition(|node| node.is_leaving());
    let mut starts = Vec::from_iter(leaving.iter().filter_map(|node| node.leaving_since()));
    starts.sort_unstable();
    let replacements = staying.iter().filter(|node| node.is_launched_for_any(&starts));
    (staying.len() + leaving.len().saturating_sub(replacements.count())) as u32
}

/// Returns the troubles of a new node and its pods. What is being removed stops being ready on
/// purpose, so only the time before that counts.
fn troubles_of(node: &Node, resumed: Option<Time>) -> impl Iterator<Item = Trouble> {
    let trouble = move |pod: Option<&Pod>, since: Option<Time>| {
        let since = since.max(node.created_at()).max(resumed)?;
        let deleted = pod.and_then(|pod| {
            Some(pod.deleted_at? - Duration::seconds(pod.deletion_grace.unwrap_or(0).into()))
        });
        let until = deleted.into_iter().chain(node.leaving_since()).min();
        if until.is_some_and(|until| until <= since) {
            return None;
        }
        Some(Trouble {
            node: node.name.clone(),
            claim: node.claim_name().unwrap_or_default().into(),
            has_joined: node.is_initialized(),
            pod: pod.map(|pod| pod.full_name().into()),
            workload: pod.map(|pod| pod.workload().into()),
            since,
            until,
        })
    };
    let own = match (node.is_initialized(), node.is_ready()) {
        (true, true) => None,
        (true, false) => trouble(None, node.condition("Ready").and_then(|ready| ready.since)),
        // A NodeClaim outlives its Node for a moment, and does not say how that has fared.
        (false, _) if node.has_outlived_its_node() => None,
        (false, _) => trouble(None, None),
    };
    let pods = if node.load.are_all_ready() { &[] } else { node.pods() };
    let unready = pods.iter().filter(|pod| !pod.is_finished && !pod.is_ready());
    own.into_iter().chain(unready.filter_map(move |pod| trouble(Some(pod), pod.unready_since)))
}

/// Whether a node, or its pod, is over a trouble. A pod's successor on the same node stands for the
/// pod. One on another node says nothing of this node.
fn has_recovered(trouble: &Trouble, node: &Node) -> bool {
    let Some(name) = &trouble.pod else { return node.is_initialized() && node.is_ready() };
    node.pods().iter().any(|pod| {
        if pod.full_name() == **name {
            pod.is_ready() || pod.has_succeeded && pod.deleted_at.is_none() && !node.is_leaving()
        } else {
            pod.is_ready()
                && pod.started_at > Some(trouble.since)
                && trouble.workload.as_deref() == Some(&pod.workload())
        }
    })
}
