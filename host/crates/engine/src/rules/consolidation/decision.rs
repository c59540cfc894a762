//! Karpenter's `computeConsolidation`: one simulation, and a few conditions on its results.
//!
//! If the pods all fit on existing nodes, the nodes are deleted. If they need one new node, the
//! nodes are replaced, provided that a type is left which is cheaper even at its dearest offering.
//! Anything else is declined. Nothing here changes the scheduler.

use super::balanced::PoolTotals;
use super::{Alternative, RuledOut, Unconsolidatable};
use crate::cluster::catalog::InstanceTypeIndex;
use crate::cluster::{CapacityType, Node, PoolIndex, Reason};
use crate::karpenter::labels::INSTANCE_TYPE;
use crate::karpenter::{Behaviour, FeatureGate};
use crate::rules::prices::capacity_type;
use crate::rules::scheduling::InstanceTypeOptions;
use crate::rules::{Cause, Command, Doubt, Goal, Launch, PodError, Results, Scheduler, Situation};

/// A spot node is replaced only if so many cheaper types are left, so that it is not swapped again
/// and again for the next cheapest.
const SPOT_TO_SPOT_TYPES: usize = 15;

/// Decides consolidations. The scheduler is passed to each call, because drift shares it.
pub(crate) struct Consolidation<'a> {
    pub(super) situation: &'a Situation,
    totals: PoolTotals,
}

/// A consolidation that Karpenter would make.
pub(crate) struct Proposal<'a> {
    pub(crate) results: Results<'a>,
    /// The instance types of the replacement. It is `None` where the nodes are only deleted.
    pub(super) options: Option<InstanceTypeOptions>,
    pub(super) doubt: Option<Doubt>,
}

/// A consolidation that Karpenter would not make.
pub(crate) enum Declined<'a> {
    /// A pod cannot be scheduled.
    PodError(PodError<'a>),
    /// A pod needs a second new node. The first is of the pool with this index.
    SecondNode(PodError<'a>, PoolIndex),
    /// No type of the one new node costs less than this price of the old nodes.
    NoCheaperType(Box<Results<'a>>, f64),
    /// The move would save money, and one of Karpenter's rules is against it.
    Rule(Box<Proposal<'a>>, RuledOut),
}

/// The effect of a proposal, for comparing it with another.
#[derive(PartialEq, Eq)]
pub(crate) struct Outcome {
    node_count: usize,
    cheapest_type: Option<InstanceTypeIndex>,
    /// The saving in billionths, so that the order of a sum makes no difference.
    rounded_saving: Option<u64>,
}

impl Proposal<'_> {
    /// Returns the hourly saving as Karpenter estimates it, with the cheapest offering that is
    /// left.
    pub(crate) fn saving(&self, situation: &Situation) -> Option<f64> {
        let new_price = match &self.options {
            Some(options) => options.types.first()?.cheapest,
            None => 0.0,
        };
        Some(situation.price_of_all(&self.results.nodes)? - new_price)
    }

    /// Puts the proposal in doubt, unless it is in doubt already.
    pub(crate) fn cast_doubt(&mut self, doubt: Doubt) {
        self.doubt.get_or_insert(doubt);
    }

    /// Tells why `Underutilized` applies to one of the nodes. `command` is the one made from this
    /// proposal.
    pub(crate) fn cause(&self, node: &Node, command: &Command) -> Cause {
        if self.options.is_some() {
            return Cause::Cheaper {
                pods: node.load.reschedulable.len(),
                more_nodes: command.nodes.len() - 1,
            };
        }
        let moves = self.results.moved_pods().zip(&command.moves);
        let own = moves.filter(|(pod, _)| pod.node_name.as_ref() == Some(&node.name));
        Cause::fits_on(own.filter_map(|(_, pod_move)| pod_move.host()))
    }

    /// Returns what the proposal does, apart from which nodes it takes.
    pub(crate) fn outcome(&self, situation: &Situation) -> Outcome {
        Outcome {
            node_count: self.results.nodes.len(),
            cheapest_type: self
                .options
                .as_ref()
                .and_then(|options| Some(options.types.first()?.type_index)),
            rounded_saving: self.saving(situation).map(|saving| (saving * 1e9).round() as u64),
        }
    }
}

impl<'a> Consolidation<'a> {
    pub(crate) fn new(situation: &'a Situation) -> Self {
        Self { situation, totals: PoolTotals::of(situation) }
    }

    fn goal(&self, nodes: &[&Node]) -> Goal {
        if self.situation.price_of_all(nodes).is_some() { Goal::Consolidate } else { Goal::Delete }
    }

    /// Declines a node for what shows without a simulation. No later command can change such an
    /// answer.
    pub(crate) fn check(
        &self,
        scheduler: &mut Scheduler<'a>,
        node: &'a Node,
    ) -> Result<(), Declined<'a>> {
        if let Some((pod, constraint)) = scheduler.unchecked_pod(node) {
            return Err(Declined::PodError(PodError::Unchecked(pod, constraint)));
        }
        // With a price, pods that fit on no other node may still fit on a cheaper new one.
        if self.goal(&[node]) == Goal::Delete
            && let Some(error) = scheduler.capacity_shortfall(node)
        {
            return Err(Declined::PodError(error));
        }
        Ok(())
    }

    /// Karpenter's single-node consolidation, for one candidate.
    pub(crate) fn single_node(
        &self,
        scheduler: &mut Scheduler<'a>,
        node: &'a Node,
    ) -> Result<Proposal<'a>, Declined<'a>> {
        self.check(scheduler, node)?;
        self.compute_consolidation(scheduler, &[node])
    }

    /// Decides whether these nodes can be deleted or replaced together.
    ///
    /// Where a spread lets a new node take one of several zones, Karpenter draws one. It tries
    /// again and again, so a move that works in any of the zones comes sooner or later.
    pub(crate) fn compute_consolidation(
        &self,
        scheduler: &mut Scheduler<'a>,
        nodes: &[&'a Node],
    ) -> Result<Proposal<'a>, Declined<'a>> {
        let goal = self.goal(nodes);
        let results = scheduler.schedule(nodes, goal, 0);
        let (choices, pod) = (results.tie_choices(), results.narrowing_pod());
        let mut best = self.decide(scheduler, results);
        let Some(pod) = pod else { return best };
        let launched_type = |decided: &Result<Proposal<'a>, _>| {
            decided.as_ref().ok().map(|proposal| proposal.outcome(self.situation).cheapest_type)
        };
        for choice in 1..choices {
            let results = scheduler.schedule(nodes, goal, choice);
            let other = self.decide(scheduler, results);
            if launched_type(&other) != launched_type(&best) {
                best = best.or(other);
                if let Ok(proposal) = &mut best {
                    proposal.doubt = Some(Doubt::DrawnDomain { pod: pod.full_name() });
                }
                break;
            }
        }
        best
    }

    /// Applies Karpenter's conditions to the results of one simulation.
    fn decide(
        &self,
        scheduler: &Scheduler<'a>,
        mut results: Results<'a>,
    ) -> Result<Proposal<'a>, Declined<'a>> {
        let price = self.situation.price_of_all(&results.nodes);
        let options = match results.pod_errors.pop() {
            Some(error @ PodError::SecondNode(..)) => {
                return Err(Declined::SecondNode(
                    error,
                    results.first_pool().unwrap_or(PoolIndex::new(0)),
                ));
            }
            // With no price, nothing tells whether a new node would do.
            Some(PodError::Stranded(pod, _)) if price.is_none() => {
                return Err(Declined::PodError(PodError::NoExistingNode(pod)));
            }
            Some(error) => return Err(Declined::PodError(error)),
            None => scheduler.options(&results).pop(),
        };
        let mut proposal = Proposal { results, options, doubt: None };
        let mut against = None;
        if let (Some(options), Some(price)) = (&mut proposal.options, price) {
            // A type that the catalog lacks has no price, and so cannot be shown to be cheaper.
            if let Some(pod) = proposal.results.pod_on_unseen_type() {
                return Err(Declined::PodError(PodError::NoExistingNode(pod)));
            }
            options.types.retain(|priced| priced.worst < price);
            if options.types.is_empty() {
                return Err(Declined::NoCheaperType(proposal.results.into(), price));
            }
            against = self.filter_replacement_types(scheduler, &proposal.results, options).err();
            if options.types.is_empty() {
                return Err(Declined::NoCheaperType(proposal.results.into(), price));
            }
        }
        match against.or_else(|| self.totals.objection(self.situation, &proposal)) {
            Some(rule) => Err(Declined::Rule(proposal.into(), rule)),
            None => Ok(proposal),
        }
    }

    /// Applies Karpenter's rules for a replacement to the types that are cheaper: those of
    /// `computeSpotToSpotConsolidation`, `minValues`, and the pool's limits.
    fn filter_replacement_types(
        &self,
        scheduler: &Scheduler<'a>,
        results: &Results<'a>,
        options: &mut InstanceTypeOptions,
    ) -> Result<(), RuledOut> {
        let (karpenter, nodes) = (&self.situation.karpenter, &results.nodes);
        let pool = self.situation.cluster.pools()[options.pool].name.clone();
        let of_pool = |obstacle| RuledOut::Pool { pool: pool.clone(), obstacle };
        let may_be_spot = options.offerings.has_capacity_type(CapacityType::Spot);
        let is_spot_to_spot =
            may_be_spot && nodes.iter().all(|node| capacity_type(node) == CapacityType::Spot);
        if is_spot_to_spot {
            options.keep_capacity_type(CapacityType::Spot);
            if !karpenter.is_on(FeatureGate::SpotToSpotConsolidation) {
                return Err(RuledOut::SpotToSpotOff);
            }
        }
        let needed = scheduler.types_for_min_values(results, options).map_err(of_pool)?;
        // The launch gets only the cheapest types, so that the new node has too few cheaper ones to
        // be replaced in its turn.
        if is_spot_to_spot && nodes.len() == 1 {
            if options.types.len() < SPOT_TO_SPOT_TYPES {
                return Err(RuledOut::FewSpotTypes { found: options.types.len() });
            }
            options.types.truncate(needed.max(SPOT_TO_SPOT_TYPES));
        }
        if nodes.len() > 1 {
            self.filter_out_same_instance_type(nodes, options)?;
            scheduler.types_for_min_values(results, options).map_err(of_pool)?;
        }
        // The types were priced as spot, so the node must not fall back to on-demand.
        let has_spot = |options: &InstanceTypeOptions| {
            let mut rows =
                options.types.iter().map(|priced| &options.table.rows[priced.type_index]);
            rows.any(|row| row.launched_as(options.offerings) == Some(CapacityType::Spot))
        };
        if may_be_spot && has_spot(options) {
            options.keep_capacity_type(CapacityType::Spot);
        } else if may_be_spot && options.table.available.has_capacity_type(CapacityType::Spot) {
            return Err(RuledOut::NoSpot);
        }
        match scheduler.exceeded_limit(results, options.pool) {
            Some(obstacle) if !karpenter.does(Behaviour::ShareFreedBeforeLaunch) => {
                Err(of_pool(obstacle))
            }
            _ => Ok(()),
        }
    }

    /// Karpenter's `filterOutSameInstanceType`. To merge nodes into one that is like one of them is
    /// only to delete the others, so the new node must be cheaper than that one.
    fn filter_out_same_instance_type(
        &self,
        nodes: &[&Node],
        options: &mut InstanceTypeOptions,
    ) -> Result<(), RuledOut> {
        let is_an_option = |node: &&&Node| {
            let own_type = node.label(INSTANCE_TYPE).and_then(|name| options.table.find(name));
            options.types.iter().any(|priced| Some(priced.type_index) == own_type)
        };
        let prices =
            nodes.iter().filter(is_an_option).filter_map(|node| self.situation.price(node));
        let most = prices.fold(f64::INFINITY, f64::min);
        if options.types.iter().all(|priced| priced.worst >= most) {
            return Err(RuledOut::SameType);
        }
        options.types.retain(|priced| priced.worst < most);
        Ok(())
    }

    /// Makes the command for a proposal, with the first doubt that there is about it.
    pub(crate) fn command(&self, scheduler: &Scheduler<'a>, proposal: &Proposal<'a>) -> Command {
        let Proposal { results, options, doubt } = proposal;
        let mut doubt = doubt.clone().or_else(|| scheduler.doubt_on_moves(results));
        let mut launches = Vec::new();
        if let Some(options) = options {
            let launch = scheduler.launch(results, options);
            doubt = doubt
                .or_else(|| scheduler.doubt_on_launch(results, options, &launch))
                .or_else(|| doubt_on_spot_prices(options, &launch));
            launches = vec![launch];
        }
        Command { doubt, ..scheduler.command(Reason::Underutilized, results, launches) }
    }

    /// Explains why a node stays. The error is the pod that fits on no other node, where that is
    /// all there is to tell.
    pub(crate) fn explain(
        &self,
        scheduler: &mut Scheduler<'a>,
        declined: &Declined<'a>,
        node: &'a Node,
    ) -> Result<Unconsolidatable, PodError<'a>> {
        let name_of = |pool: PoolIndex| self.situation.cluster.pools()[pool].name.clone();
        let but = match declined {
            Declined::NoCheaperType(results, price) => {
                return Ok(scheduler.near_miss(results, *price));
            }
            Declined::Rule(proposal, rule) => {
                let first = proposal
                    .options
                    .as_ref()
                    .and_then(|options| Some(options.name(options.types.first()?)));
                let would = first.zip(proposal.saving(self.situation));
                let would =
                    would.map(|(instance_type, saving)| Alternative { instance_type, saving });
                return Ok(Unconsolidatable { would, but: rule.clone() });
            }
            Declined::SecondNode(PodError::SecondNode(pod, obstacle, preference), pool) => {
                RuledOut::SecondNode {
                    pod: pod.full_name(),
                    pool: name_of(*pool),
                    obstacle: obstacle.clone(),
                    preference: preference.map(ToString::to_string),
                }
            }
            Declined::PodError(PodError::Stranded(pod, found)) => {
                let obstacles = scheduler.all_obstacles(pod, found, node).into_iter();
                let obstacles =
                    obstacles.map(|(pool, obstacle)| (name_of(pool), obstacle)).collect();
                RuledOut::NoNode { pod: pod.full_name(), obstacles }
            }
            Declined::PodError(error) | Declined::SecondNode(error, _) => {
                return Err(scheduler.refine_pod_error(error.clone(), &[node]));
            }
        };
        Ok(Unconsolidatable { would: None, but })
    }
}

/// Karpenter launches spot wherever that is allowed, so an on-demand launch there shows that the
/// catalog lacks the spot prices.
fn doubt_on_spot_prices(options: &InstanceTypeOptions, launch: &Launch) -> Option<Doubt> {
    let allows_spot = options.offerings.has_capacity_type(CapacityType::Spot);
    if allows_spot && launch.capacity_type == Some(CapacityType::OnDemand) {
        return Some(Doubt::NoSpotPrices { pool: launch.pool.clone() });
    }
    None
}
