//! Karpenter's `computeConsolidation`: one simulation, and a few conditions on its results.

use super::balanced::PoolTotals;
use super::{Alternative, RuledOut, Unconsolidatable};
use crate::cluster::{CapacityType, Node, Reason};
use crate::karpenter::labels::INSTANCE_TYPE;
use crate::karpenter::{Behaviour, FeatureGate};
use crate::rules::prices::capacity_type;
use crate::rules::scheduling::Options;
use crate::rules::{Cause, Command, Doubt, Goal, Misfit, Results, Scheduler, Situation};

/// So that a spot node is not swapped again and again for the next cheapest.
const SPOT_TO_SPOT_TYPES: usize = 15;

/// Judges consolidations. The scheduler is passed in, since drift has used it before.
pub(crate) struct Consolidation<'a> {
    pub(super) situation: &'a Situation,
    totals: PoolTotals,
}

/// A consolidation that Karpenter would make.
pub(crate) struct Proposal<'a> {
    pub(crate) results: Results<'a>,
    pub(super) options: Option<Options>,
    pub(super) doubt: Option<Doubt>,
}

/// A consolidation that Karpenter would not make.
pub(crate) enum Declined<'a> {
    Misfit(Misfit<'a>),
    SecondNode(Misfit<'a>, usize),
    NoCheaperType(Box<Results<'a>>, f64),
    /// It would save money, and one of Karpenter's rules is against it.
    Rule(Box<Proposal<'a>>, RuledOut),
}

impl Proposal<'_> {
    /// As Karpenter estimates it, with the cheapest offering that is left.
    pub(crate) fn saving(&self, situation: &Situation) -> Option<f64> {
        let new = self.options.as_ref().map_or(Some(0.0), |it| Some(it.types.first()?.cheapest))?;
        Some(situation.price_of_all(&self.results.nodes)? - new)
    }

    /// An earlier doubt stands.
    pub(crate) fn cast_doubt(&mut self, doubt: Doubt) {
        self.doubt.get_or_insert(doubt);
    }

    /// Why `Underutilized` applies to one of its nodes. `command` is made from it.
    pub(crate) fn cause(&self, node: &Node, command: &Command) -> Cause {
        if self.options.is_some() {
            return Cause::Cheaper {
                pods: node.load.reschedulable.len(),
                more_nodes: command.nodes.len() - 1,
            };
        }
        let moves = self.results.moved_pods().zip(&command.moves);
        let own = moves.filter(|(pod, _)| pod.node_name.as_ref() == Some(&node.name));
        Cause::fits_on(own.filter_map(|(_, each)| each.host()))
    }

    /// What it does, apart from which nodes it takes.
    pub(crate) fn outcome(&self, situation: &Situation) -> (usize, Option<usize>, Option<u64>) {
        let first_type = self.options.as_ref().and_then(|it| Some(it.types.first()?.id));
        let saving = self.saving(situation).map(|saving| (saving * 1e9).round() as u64);
        (self.results.nodes.len(), first_type, saving)
    }
}

impl<'a> Consolidation<'a> {
    pub(crate) fn new(situation: &'a Situation) -> Self {
        Self { situation, totals: PoolTotals::of(situation) }
    }

    fn goal(&self, nodes: &[&Node]) -> Goal {
        if self.situation.price_of_all(nodes).is_some() { Goal::Consolidate } else { Goal::Delete }
    }

    /// Finds what shows without a simulation. No later command mends that.
    pub(crate) fn check(
        &self,
        scheduler: &mut Scheduler<'a>,
        node: &'a Node,
    ) -> Result<(), Declined<'a>> {
        if let Some((pod, constraint)) = scheduler.unchecked_pod(node) {
            return Err(Declined::Misfit(Misfit::Unchecked(pod, constraint)));
        }
        match self.goal(&[node]) {
            Goal::Delete => {
                scheduler.plain_misfit(node).map_or(Ok(()), |misfit| Err(Declined::Misfit(misfit)))
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn alone(
        &self,
        scheduler: &mut Scheduler<'a>,
        node: &'a Node,
    ) -> Result<Proposal<'a>, Declined<'a>> {
        self.check(scheduler, node)?;
        self.compute(scheduler, &[node])
    }

    /// Where spread lets a new node take one of several zones, Karpenter draws one. It tries again
    /// and again, so a move that works in any of them comes sooner or later.
    pub(crate) fn compute(
        &self,
        scheduler: &mut Scheduler<'a>,
        nodes: &[&'a Node],
    ) -> Result<Proposal<'a>, Declined<'a>> {
        let goal = self.goal(nodes);
        let results = scheduler.schedule(nodes, goal, 0);
        let (choices, pod) = (results.tie_choices(), results.narrowing_pod());
        let mut best = self.decide(scheduler, results);
        let Some(pod) = pod else { return best };
        let outcome = |decided: &Result<Proposal<'a>, _>| {
            decided.as_ref().ok().map(|proposal| proposal.outcome(self.situation).1)
        };
        for choice in 1..choices {
            let results = scheduler.schedule(nodes, goal, choice);
            let other = self.decide(scheduler, results);
            if outcome(&other) != outcome(&best) {
                best = best.or(other);
                if let Ok(proposal) = &mut best {
                    proposal.doubt = Some(Doubt::DrawnDomain { pod: pod.full_name() });
                }
                break;
            }
        }
        best
    }

    fn decide(
        &self,
        scheduler: &Scheduler<'a>,
        mut results: Results<'a>,
    ) -> Result<Proposal<'a>, Declined<'a>> {
        let price = self.situation.price_of_all(&results.nodes);
        let options = match results.misfits.pop() {
            Some(misfit @ Misfit::SecondNode(..)) => {
                return Err(Declined::SecondNode(misfit, results.first_pool().unwrap_or_default()));
            }
            // With no price, nothing tells whether a new node would do.
            Some(Misfit::Stranded(pod, _)) if price.is_none() => {
                return Err(Declined::Misfit(Misfit::NoRoom(pod)));
            }
            Some(misfit) => return Err(Declined::Misfit(misfit)),
            None => scheduler.options(&results).pop(),
        };
        let mut proposal = Proposal { results, options, doubt: None };
        let mut against = None;
        if let (Some(options), Some(price)) = (&mut proposal.options, price) {
            if let Some(pod) = proposal.results.pod_on_unseen_type() {
                return Err(Declined::Misfit(Misfit::NoRoom(pod)));
            }
            options.types.retain(|each| each.worst < price);
            if options.types.is_empty() {
                return Err(Declined::NoCheaperType(proposal.results.into(), price));
            }
            against = self.narrow(scheduler, &proposal.results, options).err();
            if options.types.is_empty() {
                return Err(Declined::NoCheaperType(proposal.results.into(), price));
            }
        }
        match against.or_else(|| self.totals.objection(self.situation, &proposal)) {
            Some(rule) => Err(Declined::Rule(proposal.into(), rule)),
            None => Ok(proposal),
        }
    }

    /// Applies the rules for a replacement to the types that are cheaper.
    fn narrow(
        &self,
        scheduler: &Scheduler<'a>,
        results: &Results<'a>,
        options: &mut Options,
    ) -> Result<(), RuledOut> {
        let (karpenter, nodes) = (&self.situation.karpenter, &results.nodes);
        let pool = self.situation.cluster.pools()[options.pool].name.clone();
        let of_pool = |obstacle| RuledOut::Pool { pool: pool.clone(), obstacle };
        let may_be_spot = options.offerings.has_capacity_type(CapacityType::Spot);
        let is_spot_to_spot =
            may_be_spot && nodes.iter().all(|it| capacity_type(it) == CapacityType::Spot);
        if is_spot_to_spot {
            options.keep_capacity_type(CapacityType::Spot);
            if !karpenter.is_on(FeatureGate::SpotToSpotConsolidation) {
                return Err(RuledOut::SpotToSpotOff);
            }
        }
        let needed = scheduler.types_for_min_values(results, options).map_err(of_pool)?;
        if is_spot_to_spot && nodes.len() == 1 {
            if options.types.len() < SPOT_TO_SPOT_TYPES {
                return Err(RuledOut::FewSpotTypes { found: options.types.len() });
            }
            options.types.truncate(needed.max(SPOT_TO_SPOT_TYPES));
        }
        if nodes.len() > 1 {
            self.drop_same_type(nodes, options)?;
            scheduler.types_for_min_values(results, options).map_err(of_pool)?;
        }
        // The types were priced as spot, so the node must not fall back to on-demand.
        let has_spot = |options: &Options| {
            let mut rows = options.types.iter().map(|each| &options.table.rows[each.id]);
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

    /// Karpenter's `filterOutSameInstanceType`. To merge nodes into one that is like one of them is only to delete the others.
    fn drop_same_type(&self, nodes: &[&Node], options: &mut Options) -> Result<(), RuledOut> {
        let is_an_option = |node: &&&Node| {
            let id = node.label(INSTANCE_TYPE).and_then(|name| options.table.find(name));
            options.types.iter().any(|each| Some(each.id) == id)
        };
        let prices =
            nodes.iter().filter(is_an_option).filter_map(|node| self.situation.price(node));
        let most = prices.fold(f64::INFINITY, f64::min);
        if options.types.iter().all(|each| each.worst >= most) {
            return Err(RuledOut::SameType);
        }
        options.types.retain(|each| each.worst < most);
        Ok(())
    }

    pub(crate) fn command(&self, scheduler: &Scheduler<'a>, proposal: &Proposal<'a>) -> Command {
        let Proposal { results, options, doubt } = proposal;
        let launch = options.as_ref().map(|options| scheduler.launch(results, options));
        let on_launch = options.as_ref().zip(launch.as_ref());
        let doubt = (doubt.clone()).or_else(|| scheduler.doubt_on_moves(results)).or_else(|| {
            on_launch.and_then(|(it, launch)| scheduler.doubt_on_launch(results, it, launch))
        });
        let doubt = doubt.or_else(|| {
            let (options, launch) = on_launch?;
            let is_pinned = options.offerings.has_capacity_type(CapacityType::Spot);
            let lacks_spot = launch.capacity_type == Some(CapacityType::OnDemand);
            (is_pinned && lacks_spot).then(|| Doubt::NoSpotPrices { pool: launch.pool.clone() })
        });
        Command {
            doubt,
            ..scheduler.command(Reason::Underutilized, results, Vec::from_iter(launch))
        }
    }

    /// The pod that finds no place, where that is all there is to tell.
    pub(crate) fn explain(
        &self,
        scheduler: &mut Scheduler<'a>,
        declined: &Declined<'a>,
        node: &'a Node,
    ) -> Result<Unconsolidatable, Misfit<'a>> {
        let name_of = |pool: usize| self.situation.cluster.pools()[pool].name.clone();
        let but = match declined {
            Declined::NoCheaperType(results, price) => {
                return Ok(scheduler.near_miss(results, *price));
            }
            Declined::Rule(proposal, rule) => {
                let first =
                    proposal.options.as_ref().and_then(|it| Some(it.name(it.types.first()?)));
                let would = first.zip(proposal.saving(self.situation));
                let would =
                    would.map(|(instance_type, saving)| Alternative { instance_type, saving });
                return Ok(Unconsolidatable { would, but: rule.clone() });
            }
            Declined::SecondNode(Misfit::SecondNode(pod, obstacle, preference), pool) => {
                RuledOut::SecondNode {
                    pod: pod.full_name(),
                    pool: name_of(*pool),
                    obstacle: obstacle.clone(),
                    preference: preference.map(ToString::to_string),
                }
            }
            Declined::Misfit(Misfit::Stranded(pod, found)) => {
                let obstacles = scheduler.all_obstacles(pod, found, node).into_iter();
                let obstacles =
                    obstacles.map(|(pool, obstacle)| (name_of(pool), obstacle)).collect();
                RuledOut::NoNode { pod: pod.full_name(), obstacles }
            }
            Declined::Misfit(misfit) | Declined::SecondNode(misfit, _) => {
                return Err(scheduler.look_closer(misfit.clone(), &[node]));
            }
        };
        Ok(Unconsolidatable { would: None, but })
    }
}
