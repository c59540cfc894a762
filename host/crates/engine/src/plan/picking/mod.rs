//! One pass over the reasons, in order, picking each node that nothing holds.
//!
//! A node is picked at most once, and only if it has no blocker at its turn. Each pick is counted
//! at once in the budgets, the safety limits and what the plugins see. So all the picks together
//! fit every budget, and each veto has seen every pick before it.
//!
//! Forceful reasons come first, since no budget or plugin can stop them. Then `turns` works through
//! a queue for each graceful reason. `underutilized` comes last, because whether that reason applies
//! depends on the picks before it, and `ties` finds out how sure its first moves are.

mod inquiry;
mod preparing;
mod ties;
mod turns;
mod underutilized;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::explanation::{Finding, QueuePosition, Trace};
use super::plugin_calls::{MANY_NODES, PluginCalls};
use super::running_plugin::Halt;
use super::{Evaluation, NodePlan, Note, Plugin, Verdict};
use crate::cluster::{Node, Reason};
use crate::karpenter::Behaviour;
use crate::rules::{
    Absence, Cause, Command, Ledger, NodePhase, Replacer, SafetyLimits, Scheduler, Settings,
    Situation,
};
use crate::time::Time;
pub(crate) use inquiry::{Inquiry, inquire};
use underutilized::Prepared;

/// Returns the graceful reasons in picking order. Those that only a mark names follow the plugins'
/// own.
pub(super) fn graceful_reasons<'a>(
    situation: &Situation,
    plugins: impl IntoIterator<Item = &'a Plugin>,
) -> Vec<Reason> {
    let registered =
        plugins.into_iter().flat_map(|plugin| plugin.registration.proposes.iter().cloned());
    let marked: std::collections::BTreeSet<_> =
        situation.staying().filter_map(Node::mark).collect();
    let mut reasons = Vec::new();
    if situation.karpenter.repairs_gracefully() {
        reasons.push(Reason::Unhealthy);
    }
    if !situation.karpenter.does(Behaviour::DriftComesFirst) {
        reasons.push(Reason::Empty);
    }
    // A request comes before drift, so that a person does not wait for a whole rollout.
    if situation.staying().any(Node::is_requested) {
        reasons.push(Reason::requested());
    }
    reasons.push(Reason::Drifted);
    for reason in registered.chain(marked).chain([Reason::Empty, Reason::Underutilized]) {
        if !reasons.contains(&reason) {
            reasons.push(reason);
        }
    }
    reasons
}

/// How much a pass tells.
#[derive(Clone, Copy)]
pub(super) enum Detail<'a> {
    /// The pass leaves out the drains and most notes, for a simulation or the controller.
    Verdicts,
    Plan,
    /// The pass also records each step for this node.
    Explanation(&'a Node),
}

impl<'a> Detail<'a> {
    pub(super) fn is_only_verdicts(self) -> bool {
        matches!(self, Self::Verdicts)
    }

    fn followed(self) -> Option<&'a Node> {
        if let Self::Explanation(node) = self { Some(node) } else { None }
    }
}

/// The state of one pass: the picks so far, what they have used up, and each node's plan.
pub(super) struct Picker<'a, 'p> {
    pub(super) situation: &'a Situation,
    pub(super) evaluation: Evaluation,
    pub(super) ledger: Ledger<'a>,
    /// This and the next two are made on demand, since many passes replace nothing.
    safety: Option<SafetyLimits>,
    scheduler: Option<Scheduler<'a>>,
    replacer: Option<Replacer<'a>>,
    commands: Vec<Arc<Command>>,
    settings: &'a Settings,
    pub(super) plugin_calls: &'a mut PluginCalls<'p>,
    plans: Vec<NodePlan>,
    /// Tells the thread that simulates consolidations ahead to stop. Any pick sets it, since a pick
    /// makes those results void.
    stops_ahead: Arc<AtomicBool>,
}

/// A node, and a reason that applies to it.
pub(super) struct Candidate<'a> {
    node: &'a Node,
    reason: Reason,
    cause: Cause,
}

/// A candidate's score and, where there is a queue, its position in it.
#[derive(Clone, Copy, Default)]
pub(super) struct Rank {
    score: i64,
    position: Option<QueuePosition>,
    tier: Tier,
}

/// What puts a candidate before another, whatever Karpenter's own order. The lowest goes first.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Tier {
    /// A node that has its turn stays in front, because Karpenter may be taking it already.
    lacks_turn: bool,
    /// A node that is being prepared comes next, or it would stay cordoned while another has its slot.
    lacks_preparation: bool,
    /// A node that Karpenter has passed over goes to the back, because it is likely to do so again.
    passed_over_until: Option<Time>,
    is_not_requested: bool,
    score: std::cmp::Reverse<i64>,
}

/// What a pass has picked, and what holds the rest.
pub(super) struct Picks {
    pub(super) nodes: Vec<NodePlan>,
    pub(super) commands: Vec<Arc<Command>>,
    pub(super) trace: Trace,
}

impl<'a, 'p> Picker<'a, 'p> {
    pub(super) fn new(
        situation: &'a Arc<Situation>,
        settings: &'a Settings,
        plugin_calls: &'a mut PluginCalls<'p>,
    ) -> Self {
        Self {
            situation,
            evaluation: Evaluation::new(situation.clone(), &settings.facts),
            ledger: Ledger::new(situation, &settings.budgets),
            safety: None,
            scheduler: None,
            replacer: None,
            commands: Vec::new(),
            settings,
            plugin_calls,
            stops_ahead: Arc::default(),
            plans: situation
                .cluster
                .nodes()
                .iter()
                .map(|node| without_a_reason(situation, node))
                .collect(),
        }
    }

    /// Runs the whole pass.
    pub(super) fn pick(mut self, plugins: &[&Plugin], detail: Detail<'_>) -> Result<Picks, Halt> {
        self.plugin_calls.trace = Trace::of(detail.followed());
        self.plugin_calls.starts_plugins_early = true;
        let candidates = self.find_candidates(plugins)?;
        // Most plans of a quiet cluster pick nothing, so consolidations can be simulated beside the vetoes.
        let (situation, stop) = (self.situation, self.stops_ahead.clone());
        let pick_others = || {
            let result = self.pick_all_but_underutilized(plugins, candidates);
            stop.store(true, Ordering::Relaxed);
            result
        };
        // Where only verdicts are wanted, plans follow each other and no work is done on a guess.
        let is_large = situation.cluster.nodes().len() >= MANY_NODES;
        let (result, ahead) = if is_large && !detail.is_only_verdicts() {
            rayon::join(pick_others, || Prepared::ahead(situation, &stop))
        } else {
            (pick_others(), None)
        };
        result?;
        let mut prepared = None;
        if let Some((scheduler, ahead)) = ahead
            && self.evaluation.picks_unwatched().is_empty()
        {
            (self.scheduler, prepared) = (Some(scheduler), Some(ahead));
        }
        self.pick_underutilized(prepared, detail)?;
        self.explain_holds()?;
        self.prepare_drains()?;
        let mut trace = std::mem::take(&mut self.plugin_calls.trace);
        trace.finish(self.situation, || graceful_reasons(self.situation, plugins.iter().copied()));
        Ok(Picks { nodes: self.plans, commands: self.commands, trace })
    }

    /// Picks the forceful disruptions and the repairs, in which no plugin has a say. Returns the
    /// candidates for the other reasons, apart from `Underutilized`.
    pub(super) fn find_candidates(
        &mut self,
        plugins: &[&Plugin],
    ) -> Result<Vec<Candidate<'a>>, Halt> {
        self.pick_forceful();
        self.pick_repairs()?;
        self.graceful_candidates(plugins, self.not_picked().collect())
    }

    fn pick_all_but_underutilized(
        &mut self,
        plugins: &[&Plugin],
        mut candidates: Vec<Candidate<'a>>,
    ) -> Result<(), Halt> {
        self.resume_preparations(&mut candidates)?;
        for reason in graceful_reasons(self.situation, plugins.iter().copied()) {
            let for_reason = candidates.extract_if(.., |candidate| candidate.reason == reason);
            let queue = self.queue(&reason, for_reason.collect(), |candidate| candidate.node)?;
            self.take_turns(queue)?;
        }
        Ok(())
    }

    /// Counts a node in the budgets, the safety limits and the picks that the plugins see.
    pub(super) fn count_as_picked(&mut self, node: &Node, reason: &Reason) {
        self.stops_ahead.store(true, Ordering::Relaxed);
        self.ledger.record_pick(node, reason);
        if reason.is_plugins() {
            self.safety().record_pick(node);
        }
        // The nodes of a merge are shown to the vetoes as picked before it is taken.
        if !self.evaluation.is_picked_unwatched(node) {
            self.evaluation.add_pick(node, reason.clone());
        }
    }

    pub(super) fn scheduler(&mut self) -> &mut Scheduler<'a> {
        let is_picked = |node: &Node| self.evaluation.is_picked_unwatched(node);
        self.scheduler.get_or_insert_with(|| Scheduler::new(self.situation, is_picked))
    }

    fn replacer(&mut self) -> &mut Replacer<'a> {
        self.replacer_and_scheduler().0
    }

    fn replacer_and_scheduler(&mut self) -> (&mut Replacer<'a>, &mut Scheduler<'a>) {
        let is_picked = |node: &Node| self.evaluation.is_picked_unwatched(node);
        let scheduler =
            self.scheduler.get_or_insert_with(|| Scheduler::new(self.situation, is_picked));
        (self.replacer.get_or_insert_with(|| Replacer::new(scheduler)), scheduler)
    }

    /// Lets the vetoes see the commands of a plan that has been made.
    pub(super) fn show_commands<'c>(
        &mut self,
        commands: impl Iterator<Item = (&'c Node, &'c Arc<Command>)>,
    ) {
        for (node, command) in commands {
            self.evaluation.set_command(node, command.clone());
        }
    }

    fn safety(&mut self) -> &mut SafetyLimits {
        self.safety.get_or_insert_with(|| {
            SafetyLimits::new(self.situation, self.settings.safety, self.ledger.totals())
        })
    }

    fn pick_forceful(&mut self) {
        for node in self.situation.staying() {
            for reason in self.situation.forceful_reasons(node) {
                let finding = self.situation.forceful_cause(node, reason);
                let Some(candidate) = self.candidate(node, reason, finding) else { continue };
                let blockers = self.situation.blockers(node, &candidate.reason);
                if self.conclude(candidate, Rank::default(), blockers, None, None) {
                    break;
                }
            }
        }
    }

    fn pick_repairs(&mut self) -> Result<(), Halt> {
        if !self.situation.karpenter.repairs_gracefully() {
            return Ok(());
        }
        let (situation, mut unhealthy) = (self.situation, Vec::new());
        for node in Vec::from_iter(self.not_picked()) {
            unhealthy.extend(self.candidate(node, &Reason::Unhealthy, situation.repair(node)));
        }
        let queue = self.queue(&Reason::Unhealthy, unhealthy, |candidate| candidate.node)?;
        self.take_turns(queue)
    }

    /// Finds the reasons of these nodes. Karpenter's own come first, so that the plugins see those.
    fn graceful_candidates(
        &mut self,
        plugins: &[&Plugin],
        nodes: Vec<&'a Node>,
    ) -> Result<Vec<Candidate<'a>>, Halt> {
        let (situation, mut candidates) = (self.situation, Vec::new());
        for &node in &nodes {
            if let Some(empty) = self.candidate(node, &Reason::Empty, situation.emptiness(node)) {
                candidates.push(empty);
            }
            if let Some(drifted) = self.candidate(node, &Reason::Drifted, situation.drift(node)) {
                candidates.push(drifted);
            }
        }
        self.publish(&candidates);

        let mut of_plugins = graceful_reasons(self.situation, plugins.iter().copied());
        of_plugins.retain(|reason| matches!(reason, Reason::Plugin(_)));
        let (mut proposed, requested) = (Vec::new(), Reason::requested());
        let answers = self.plugin_calls.proposals(&self.evaluation, &nodes)?;
        for (node, mut answer) in nodes.into_iter().zip(answers) {
            // A node that has drifted cannot be marked. It goes for drift, first in that queue.
            if let Some(request) = node.request()
                && !node.is_ignored()
                && (node.mark().is_some() || !node.has_drifted())
            {
                answer.reasons.retain(|(reason, _)| *reason != requested);
                answer.reasons.push((requested.clone(), Cause::Requested { request }));
            }
            if let Some(mark) = node.mark()
                && !answer.has(&mark)
            {
                if node.is_ignored() || mark == requested || self.can_tell_a_lapse(plugins, &mark) {
                    // A plugin that failed has not withdrawn its reason.
                    if !answer.is_partial {
                        self.plans[node.index].notes.push(Note::MarkLapsed { reason: mark });
                    }
                } else {
                    answer.reasons.push((mark, Cause::Marked));
                }
            }
            for reason in of_plugins.iter().filter(|reason| !answer.has(reason)) {
                let absence =
                    if *reason == requested { Absence::NotRequested } else { Absence::NotProposed };
                self.absent(node, reason, &absence);
            }
            for (reason, cause) in answer.reasons {
                proposed.push(Candidate { node, reason, cause });
            }
        }
        self.publish(&proposed);
        candidates.extend(proposed);
        Ok(candidates)
    }

    /// Whether a mark that no plugin proposes now is known to have lapsed.
    ///
    /// A controller undoes a mark that no plugin of its config stands behind. With no config there is
    /// nobody to ask, and with no controller Karpenter acts on the mark.
    fn can_tell_a_lapse(&self, plugins: &[&Plugin], mark: &Reason) -> bool {
        let premises = self.situation.premises;
        let knows_every_plugin = premises.has_config && self.settings.unknown_plugins.is_empty();
        plugins.iter().any(|plugin| plugin.registration.proposes.contains(mark))
            || knows_every_plugin && !premises.lacks_controller
    }

    /// Makes a candidate if the reason applies, and else records why it does not.
    #[inline]
    fn candidate(
        &mut self,
        node: &'a Node,
        reason: &Reason,
        finding: Result<Cause, Absence>,
    ) -> Option<Candidate<'a>> {
        match finding {
            Ok(cause) => Some(Candidate { node, reason: reason.clone(), cause }),
            Err(ref absence) => {
                self.absent(node, reason, absence);
                None
            }
        }
    }

    #[inline]
    fn absent(&mut self, node: &Node, reason: &Reason, absence: &Absence) {
        if let Some(end) = absence.ends() {
            self.plans[node.index].changes_at(end);
        }
        self.plugin_calls.trace.step(node, reason, || Finding::Absent(absence.clone()));
    }

    /// Shows the candidates' reasons to the plugins, and keeps them in the nodes' plans.
    fn publish(&mut self, candidates: &[Candidate<'_>]) {
        for candidate in candidates {
            self.evaluation.add_reason(candidate.node, candidate.reason.clone());
            self.plans[candidate.node.index].reasons.push(candidate.reason.clone());
        }
    }

    fn not_picked(&self) -> impl Iterator<Item = &'a Node> {
        self.situation.staying().filter(|node| !self.evaluation.is_picked(node))
    }

    /// Returns the items whose nodes are not yet picked, with their ranks, in the order in which
    /// they get their turn.
    pub(super) fn queue<T>(
        &mut self,
        reason: &Reason,
        mut items: Vec<T>,
        node_of: impl Fn(&T) -> &Node,
    ) -> Result<Vec<(T, Rank)>, Halt> {
        items.retain(|item| !self.evaluation.is_picked(node_of(item)));
        let questions: Vec<_> = items.iter().map(|item| (node_of(item), reason.clone())).collect();
        let scores = if reason.is_steerable() {
            self.plugin_calls.scores(&self.evaluation, &questions)?
        } else {
            vec![0; items.len()]
        };
        let tier = |node: &Node, score| Tier {
            lacks_turn: !node.has_turn_for(reason),
            lacks_preparation: !node.has_preparation_note(),
            passed_over_until: node.passed_over_until(reason),
            is_not_requested: !node.is_requested(),
            score: std::cmp::Reverse(score),
        };
        let scored = items.into_iter().zip(scores);
        let mut queue =
            Vec::from_iter(scored.map(|(item, score)| (tier(node_of(&item), score), item)));
        queue.sort_by(|(a_tier, a), (b_tier, b)| {
            a_tier.cmp(b_tier).then_with(|| self.situation.order(reason, node_of(a), node_of(b)))
        });
        let of = queue.len();
        let rank = |number, tier: Tier| Rank {
            score: tier.score.0,
            position: Some(QueuePosition { number, of }),
            tier,
        };
        Ok((1..).zip(queue).map(|(number, (tier, item))| (item, rank(number, tier))).collect())
    }
}

/// A node's plan for as long as no reason is found to apply.
fn without_a_reason(situation: &Situation, node: &Node) -> NodePlan {
    let mut plan = NodePlan {
        claim: node.claim_machine().map(|claim| claim.name.clone()),
        pool: node.pool_name.clone(),
        price: situation.price(node),
        ..NodePlan::bare(node.name.clone(), Verdict::Unmanaged)
    };
    match situation.phase(node) {
        NodePhase::Unmanaged => {}
        NodePhase::Leaving(disruption) => {
            plan.verdict = Verdict::Leaving;
            plan.reason = disruption.reason().cloned();
            plan.class = disruption.reason().map(|reason| situation.class(reason));
            plan.cause = Some(Cause::UnderWay { since: node.leaving_since() });
        }
        NodePhase::Staying => {
            plan.blockers = Situation::blockers_for_any_reason(node);
            plan.verdict = if plan.blockers.is_empty() { Verdict::Keep } else { Verdict::Blocked };
            if node.is_ignored() {
                plan.notes.push(Note::Ignored);
            }
            if let Some(exception) = node.exception(situation.now) {
                plan.changes_at(exception.until);
            }
        }
    }
    plan
}
