//! A quick look at what has changed, which tells how soon a plan is needed. It picks and opens
//! nothing, and only finds the holds that the plan will call for whatever it picks.

use foldhash::{HashMap, HashSet};

use super::holds::NodeHolds;
use super::{HoldCause, Intent, Steerer, with_picker};
use crate::cluster::{Cluster, Node, Reason, Text};
use crate::plan::picking::Picker;
use crate::plan::running_plugin::Halt;
use crate::plan::{Evaluation, Mode, PlanError, Plugin, checked_situation, in_mode};
use crate::rules::Settings;
use crate::time::Time;

/// A veto that counts a workload's ready replicas is likely to turn once they are this few.
const MOST_REPLICAS: usize = 3;

/// How soon a change calls for a plan.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Urgency {
    /// Pods have come and gone, which they do all day.
    Routine,
    Normal,
    /// A node that is open may have to be closed.
    Urgent,
}

#[derive(Debug)]
pub(crate) struct Screened {
    pub(crate) urgency: Urgency,
    /// A picked node may no longer go, so the last plan is not to be carried out any further.
    pub(crate) has_lost_pick: bool,
    /// The places of the nodes that the last plan left open, and that a veto has closed since.
    pub(crate) closed: Vec<(usize, HoldCause)>,
}

impl From<Urgency> for Screened {
    fn from(urgency: Urgency) -> Self {
        Self { urgency, has_lost_pick: false, closed: Vec::new() }
    }
}

/// What has changed since the last plan or screening.
#[derive(Debug, Default)]
pub(crate) struct Touched {
    pub(crate) nodes: HashSet<Text>,
    pub(crate) pod_groups: HashSet<u32>,
}

/// What the last plan found.
#[derive(Debug)]
pub(crate) struct Baseline {
    nodes: HashMap<Text, Found>,
    /// For each pool in which we have a say, Karpenter's reasons that no gate shuts.
    ungated: HashMap<Text, Vec<Reason>>,
    picks: Vec<Pick>,
}

#[derive(Debug, Default)]
struct Found {
    reasons: Vec<Reason>,
    closed: Vec<(Reason, bool)>,
    is_held: bool,
    /// It is neither picked nor held.
    is_open: bool,
    /// It is asked about whatever has changed, and stands for its pool's open nodes.
    is_sample: bool,
    /// It is open for consolidation with no place under a limit, since something blocks it.
    is_uncounted: bool,
}

#[derive(Debug)]
pub(super) struct Pick {
    node: Text,
    reason: Reason,
    /// These are in name order and not the plan's, so only a change of this tells anything.
    is_stopped: bool,
}

impl Pick {
    /// Counts it as picked. The vetoes are asked only if it `is_asked`.
    pub(super) fn count(
        picker: &mut Picker<'_, '_>,
        node: &Node,
        reason: &Reason,
        is_asked: bool,
    ) -> Result<Self, Halt> {
        // Karpenter may take a marked node past a PDB or a `do-not-disrupt`.
        let is_stopped = reason.is_plugins() && !picker.situation.blockers(node, reason).is_empty()
            || is_asked
                && !picker.plugin_calls.vetoes_of(&picker.evaluation, node, reason)?.is_empty();
        picker.count_as_picked(node, reason);
        Ok(Self { node: node.name.clone(), reason: reason.clone(), is_stopped })
    }
}

impl Steerer<'_> {
    pub(super) fn baseline(&self, evaluation: &Evaluation, picks: Vec<Pick>) -> Baseline {
        let mut sampled_pools = HashSet::default();
        let nodes = evaluation.cluster().nodes().iter().zip(&self.intents).map(|(node, intent)| {
            let is_open = matches!(intent, Intent::Free | Intent::InBatch)
                && node.object.is_some()
                && !node.is_ignored();
            let found = Found {
                reasons: evaluation.reasons(node).into(),
                closed: self.node_holds.closed_now(node),
                is_held: matches!(intent, Intent::Held(_) | Intent::Going),
                is_open,
                is_sample: is_open && sampled_pools.insert(node.pool),
                is_uncounted: self.uncounted.contains(&node.index),
            };
            (node.name.clone(), found)
        });
        let pools =
            self.pool_controls.iter().enumerate().filter(|(_, controls)| controls.has_any());
        let ungated = pools.map(|(pool, controls)| {
            let reasons = Reason::BUDGETED.into_iter().filter(|reason| !self.is_shut(pool, reason));
            (controls.pool.name.clone(), reasons.collect())
        });
        Baseline { nodes: nodes.collect(), ungated: ungated.collect(), picks }
    }
}

pub(crate) fn screen(
    cluster: &Cluster,
    settings: &Settings,
    plugins: &[Plugin],
    at: Time,
    (baseline, touched): (&Baseline, &Touched),
) -> Result<Screened, PlanError> {
    let new = Found::default();
    let before = |node: &Node| baseline.nodes.get(&node.name).unwrap_or(&new);
    let mut is_asked: Vec<_> = (cluster.nodes().iter())
        .map(|node| before(node).is_sample || touched.nodes.contains(&node.name))
        .collect();
    for pod_group in &touched.pod_groups {
        let replicas = || cluster.nodes_of_ready_replicas(*pod_group);
        if replicas().nth(MOST_REPLICAS).is_none() {
            replicas().for_each(|node| is_asked[node] = true);
        }
    }

    let situation = checked_situation(cluster, settings, plugins, at)?;
    let enforced = in_mode(plugins, Mode::Enforce);
    let (screened, _) = with_picker(&situation, settings, &enforced, |mut picker| {
        picker.find_candidates_knowing(&enforced, |node| {
            (!is_asked[node.index]).then(|| &before(node).reasons[..])
        })?;
        let node_holds = NodeHolds::ask(&mut picker, |node| is_asked[node.index])?;
        let mut sampled_pools = HashSet::default();
        for pick in &baseline.picks {
            let node = cluster.node(&pick.node).filter(|node| !node.is_leaving());
            let Some(node) = node.filter(|node| !picker.evaluation.is_picked(node)) else {
                continue;
            };
            let is_asked = sampled_pools.insert(node.pool) || is_asked[node.index];
            if Pick::count(&mut picker, node, &pick.reason, is_asked)?.is_stopped
                && !pick.is_stopped
            {
                return Ok(Screened { has_lost_pick: true, ..Urgency::Urgent.into() });
            }
        }
        let mut newly_closed = Vec::new();
        let urgency = |node: &Node| {
            let ungated = baseline.ungated.get(node.pool_name()?).filter(|_| !node.is_ignored())?;
            let (found, reasons) = (before(node), picker.evaluation.reasons(node));
            let hold_cause = ungated.iter().find_map(|reason| node_holds.hold_cause(node, reason));
            if let Some(hold_cause) = hold_cause.filter(|_| found.is_open && node.mark().is_none())
            {
                newly_closed.push((node.index, hold_cause.clone()));
                return Some(Urgency::Normal);
            }
            let closed = is_asked[node.index].then(|| node_holds.closed_now(node));
            let closed = closed.as_ref().unwrap_or(&found.closed);
            let mut gained = (reasons.iter().filter(|each| !found.reasons.contains(each))).chain(
                closed.iter().filter(|each| !found.closed.contains(each)).map(|each| &each.0),
            );
            if !found.is_held && gained.any(|reason| ungated.contains(reason)) {
                return Some(Urgency::Urgent);
            }
            let needs_place =
                found.is_uncounted && situation.blockers(node, &Reason::Underutilized).is_empty();
            (needs_place || reasons != found.reasons || *closed != found.closed)
                .then_some(Urgency::Normal)
        };
        let urgency = situation.staying().filter_map(urgency).max().unwrap_or(Urgency::Routine);
        Ok(Screened { urgency, has_lost_pick: false, closed: newly_closed })
    })?;
    Ok(screened)
}
