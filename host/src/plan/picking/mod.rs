//! One pass over the reasons, in order, picking each node that nothing holds.

mod underutilized;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::explanation::{Finding, Place, Trace, Turn};
use super::plugin_calls::{MANY_NODES, PluginCalls, Proposed};
use super::running_plugin::Halt;
use super::{Evaluation, NodePlan, Note, Plugin, Verdict, left_behind};
use crate::cluster::{ConsolidationPolicy, Node, Reason};
use crate::karpenter::Behaviour;
use crate::rules::{
    Absence, Blocker, Cause, Ledger, NodePhase, Replacer, SafetyLimits, Settings, Situation,
};
use underutilized::FitCheck;

/// The graceful reasons in picking order. Those that only a mark names follow the plugins' own.
pub(super) fn graceful_reasons<'a>(
    situation: &Situation,
    plugins: impl IntoIterator<Item = &'a Plugin>,
) -> Vec<Reason> {
    let registered =
        plugins.into_iter().flat_map(|plugin| plugin.registration.proposes.iter().cloned());
    let marked: std::collections::BTreeSet<_> =
        situation.staying().filter_map(Node::mark).collect();
    let mut reasons =
        Vec::from_iter(situation.karpenter.repairs_gracefully().then_some(Reason::Unhealthy));
    reasons
        .extend((!situation.karpenter.does(Behaviour::DriftComesFirst)).then_some(Reason::Empty));
    // A person does not wait for a whole rollout.
    reasons.extend(situation.staying().any(Node::is_requested).then(Reason::requested));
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
    /// No drains, and no notes on why a node has no reason.
    Verdicts,
    Plan,
    /// Also each step for this node.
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

pub(super) struct Picker<'a, 'p> {
    pub(super) situation: &'a Situation,
    pub(super) evaluation: Evaluation,
    pub(super) ledger: Ledger<'a>,
    /// On demand, like the next, since many passes replace nothing.
    safety: Option<SafetyLimits>,
    replacer: Option<Replacer<'a>>,
    settings: &'a Settings,
    pub(super) plugin_calls: &'a mut PluginCalls<'p>,
    plans: Vec<NodePlan>,
    /// Stops a fit check that runs ahead. Any pick does.
    stops_fit_check: Arc<AtomicBool>,
}

/// A node, and a reason that applies to it.
pub(super) struct Candidate<'a> {
    node: &'a Node,
    reason: Reason,
    cause: Cause,
}

/// A candidate's score and, where there is a queue, its place in it.
#[derive(Clone, Copy, Default)]
pub(super) struct Rank {
    score: i64,
    place: Option<Place>,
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
            replacer: None,
            settings,
            plugin_calls,
            stops_fit_check: Arc::default(),
            plans: situation
                .cluster
                .nodes()
                .iter()
                .map(|node| without_a_reason(situation, node))
                .collect(),
        }
    }

    pub(super) fn pick(
        mut self,
        plugins: &[&Plugin],
        detail: Detail<'_>,
    ) -> Result<(Vec<NodePlan>, Trace), Halt> {
        self.plugin_calls.trace = Trace::of(detail.followed());
        self.plugin_calls.starts_plugins_early = true;
        let candidates = self.find_candidates(plugins)?;
        // Most plans of a quiet cluster pick nothing, so the fit check can run beside the vetoes.
        let (situation, stop) = (self.situation, self.stops_fit_check.clone());
        let pick_others = || {
            let result = self.pick_all_but_underutilized(plugins, candidates);
            stop.store(true, Ordering::Relaxed);
            result
        };
        let (result, ahead) = match situation.cluster.nodes().len() >= MANY_NODES {
            true => rayon::join(pick_others, || FitCheck::ahead(situation, &stop)),
            false => (pick_others(), None),
        };
        result?;
        self.pick_underutilized(ahead.filter(|_| self.evaluation.picks().is_empty()), detail)?;
        self.explain_holds()?;
        let mut trace = std::mem::take(&mut self.plugin_calls.trace);
        trace.finish(self.situation, || graceful_reasons(self.situation, plugins.iter().copied()));
        Ok((self.plans, trace))
    }

    /// Picks those that no plugin has a say in, and returns the others.
    pub(super) fn find_candidates(
        &mut self,
        plugins: &[&Plugin],
    ) -> Result<Vec<Candidate<'a>>, Halt> {
        self.find_candidates_knowing(plugins, |_| None)
    }

    /// A node whose reasons are `known` is not looked at again, and is not returned.
    pub(super) fn find_candidates_knowing<'k>(
        &mut self,
        plugins: &[&Plugin],
        known: impl Fn(&Node) -> Option<&'k [Reason]>,
    ) -> Result<Vec<Candidate<'a>>, Halt> {
        self.pick_forceful();
        self.pick_repairs()?;
        let (mut unknown, mut of_plugins) = (Vec::new(), Vec::new());
        for node in Vec::from_iter(self.not_picked()) {
            let Some(reasons) = known(node) else {
                unknown.push(node);
                continue;
            };
            for reason in reasons {
                match reason.is_plugins() {
                    true => of_plugins.push((node, reason.clone())),
                    false => self.evaluation.add_reason(node, reason.clone()),
                }
            }
        }
        let candidates = self.graceful_candidates(plugins, unknown)?;
        of_plugins.into_iter().for_each(|(node, reason)| self.evaluation.add_reason(node, reason));
        Ok(candidates)
    }

    fn pick_all_but_underutilized(
        &mut self,
        plugins: &[&Plugin],
        mut candidates: Vec<Candidate<'a>>,
    ) -> Result<(), Halt> {
        for reason in graceful_reasons(self.situation, plugins.iter().copied()) {
            let for_reason = candidates.extract_if(.., |candidate| candidate.reason == reason);
            let queue = self.queue(&reason, for_reason.collect(), |candidate| candidate.node)?;
            self.take_turns(queue)?;
        }
        Ok(())
    }

    pub(super) fn count_as_picked(&mut self, node: &Node, reason: &Reason) {
        self.stops_fit_check.store(true, Ordering::Relaxed);
        self.ledger.record_pick(node, reason);
        if reason.is_plugins() {
            self.safety().record_pick(node);
        }
        self.evaluation.add_pick(node, reason.clone());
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
                if self.conclude(candidate, Rank::default(), blockers) {
                    break;
                }
            }
        }
    }

    fn pick_repairs(&mut self) -> Result<(), Halt> {
        if !self.situation.karpenter.repairs_gracefully() {
            return Ok(());
        }
        let (situation, nodes) = (self.situation, Vec::from_iter(self.not_picked()));
        let sick = nodes
            .into_iter()
            .filter_map(|node| self.candidate(node, &Reason::Unhealthy, situation.repair(node)));
        let sick = sick.collect();
        let queue = self.queue(&Reason::Unhealthy, sick, |candidate| candidate.node)?;
        self.take_turns(queue)
    }

    fn graceful_candidates(
        &mut self,
        plugins: &[&Plugin],
        nodes: Vec<&'a Node>,
    ) -> Result<Vec<Candidate<'a>>, Halt> {
        let of = |node| move |(reason, cause)| Candidate { node, reason, cause };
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
        for (node, Proposed { reasons: mut proposals, is_partial }) in
            nodes.into_iter().zip(answers)
        {
            // One that has drifted cannot be marked. It goes as that, first in its queue.
            let can_be_marked = || node.mark().is_some() || !node.has_drifted();
            if let Some(request) = node.request().filter(|_| !node.is_ignored() && can_be_marked())
            {
                proposals.retain(|(reason, _)| *reason != requested);
                proposals.push((requested.clone(), Cause::Requested { request }));
            }
            if let Some(reason) =
                node.mark().filter(|mark| proposals.iter().all(|(each, _)| each != mark))
            {
                let is_registered =
                    plugins.iter().any(|plugin| plugin.registration.proposes.contains(&reason));
                // A controller undoes a mark that no plugin of its config stands behind. With no
                // config there is nobody to ask, and with no controller Karpenter acts on the mark.
                let is_undone = self.settings.is_whole_config() && !situation.lacks_controller;
                if is_registered || is_undone || reason == requested || node.is_ignored() {
                    // A plugin that failed has not changed its mind.
                    self.plans[node.index]
                        .notes
                        .extend((!is_partial).then_some(Note::MarkLapsed { reason }));
                } else {
                    proposals.push((reason, Cause::Marked));
                }
            }
            for reason in
                of_plugins.iter().filter(|reason| proposals.iter().all(|(each, _)| each != *reason))
            {
                let absence =
                    if *reason == requested { Absence::NotRequested } else { Absence::NotProposed };
                self.absent(node, reason, &absence);
            }
            proposed.extend(proposals.into_iter().map(of(node)));
        }
        self.publish(&proposed);
        candidates.extend(proposed);
        Ok(candidates)
    }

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

    fn publish(&mut self, candidates: &[Candidate<'_>]) {
        for candidate in candidates {
            self.evaluation.add_reason(candidate.node, candidate.reason.clone());
            self.plans[candidate.node.index].reasons.push(candidate.reason.clone());
        }
    }

    fn not_picked(&self) -> impl Iterator<Item = &'a Node> {
        self.situation.staying().filter(|node| !self.evaluation.is_picked(node))
    }

    /// Those not yet picked, with their scores, in the order in which they get their turn.
    pub(super) fn queue<T>(
        &mut self,
        reason: &Reason,
        mut items: Vec<T>,
        node_of: impl Fn(&T) -> &Node,
    ) -> Result<Vec<(T, Rank)>, Halt> {
        items.retain(|item| !self.evaluation.is_picked(node_of(item)));
        let questions: Vec<_> = items.iter().map(|item| (node_of(item), reason.clone())).collect();
        let scores = match reason.is_steerable() {
            true => self.plugin_calls.scores(&self.evaluation, &questions)?,
            false => vec![0; items.len()],
        };
        // Karpenter may be taking a node that it was offered, and is likely to refuse one again.
        let precedence = |item: &T| {
            let node = node_of(item);
            (!node.is_offered_for(reason), node.passed_over_until(reason), !node.is_requested())
        };
        let mut queue: Vec<_> = items
            .into_iter()
            .zip(scores)
            .map(|(item, score)| (precedence(&item), item, score))
            .collect();
        queue.sort_by(|(a_first, a, a_score), (b_first, b, b_score)| {
            a_first
                .cmp(b_first)
                .then(b_score.cmp(a_score))
                .then_with(|| self.situation.order(reason, node_of(a), node_of(b)))
        });
        let length = queue.len();
        Ok((1..)
            .zip(queue)
            .map(|(place, (_, item, score))| {
                (item, Rank { score, place: Some(Place { number: place, of: length }) })
            })
            .collect())
    }

    /// A candidate that is held changes nothing that a plugin sees. So the vetoes are asked about
    /// those in one go, once there is one that may be picked.
    fn take_turns(&mut self, queue: Vec<(Candidate<'a>, Rank)>) -> Result<(), Halt> {
        let (mut questions, mut open) = (Vec::new(), Vec::new());
        let mut queue = queue.into_iter().peekable();
        while let Some((candidate, rank)) = queue.next() {
            let blockers = self.blockers_before_vetoes(&candidate);
            let budget = self.ledger.blocker(candidate.node, &candidate.reason);
            let is_held = !blockers.is_empty() || budget.is_some();
            questions.push((candidate.node, candidate.reason.clone()));
            open.push((candidate, rank, blockers, budget));
            if queue.peek().is_some()
                && (is_held || self.plugin_calls.last_veto_holds_too(&self.evaluation, &questions))
            {
                continue;
            }
            let vetoes = self.plugin_calls.vetoes(&self.evaluation, &questions)?;
            questions.clear();
            for ((candidate, rank, mut blockers, budget), vetoes) in open.drain(..).zip(vetoes) {
                blockers.extend(vetoes);
                self.judge(candidate, rank, blockers, budget);
            }
        }
        Ok(())
    }

    fn blockers_before_vetoes(&mut self, candidate: &Candidate<'a>) -> Vec<Blocker> {
        let (situation, Candidate { node, reason, cause }) = (self.situation, candidate);
        let mut blockers = situation.blockers(node, reason);
        let stall = situation.stall_on(node).filter(|_| !self.settings.is_for_steering);
        blockers.extend(stall.cloned());
        // They are brakes on plugins, which might replace their own replacements for ever.
        if reason.is_plugins() && !matches!(cause, Cause::Requested { .. }) {
            blockers.extend(self.safety().blockers(node));
        }
        if reason.is_steerable() {
            blockers.extend(left_behind::of_unknown_plugin(self.settings, node));
        }
        blockers
    }

    /// Karpenter does not see a veto or the config's budgets. So it asks for the node by the first of
    /// its reasons, the gate refuses that, and it never gets to the next.
    fn blockers_of_earlier_reason(&self, node: &Node) -> &[Blocker] {
        let NodePlan { reason, blockers, .. } = &self.plans[node.index];
        let Some(earlier @ (Reason::Empty | Reason::Drifted)) = reason else { return &[] };
        let is_steered =
            self.settings.is_for_steering || self.situation.cluster.is_gated(node, earlier);
        let is_unseen = |each: &Blocker| each.is_policy() || each.is_passed_over();
        if is_steered && blockers.iter().all(is_unseen) { blockers } else { &[] }
    }

    /// Adds what else holds a graceful candidate, and picks it if nothing does.
    fn judge(
        &mut self,
        candidate: Candidate<'a>,
        rank: Rank,
        mut blockers: Vec<Blocker>,
        budget: Option<Blocker>,
    ) {
        let (situation, node, reason) = (self.situation, candidate.node, candidate.reason.clone());
        if blockers.is_empty() && reason.is_steerable() {
            blockers.extend_from_slice(self.blockers_of_earlier_reason(node));
        }
        let is_stalled =
            situation.cluster.has_stalled_controller() && !self.settings.is_for_steering;
        if (situation.lacks_controller || is_stalled)
            && reason.is_steerable()
            && blockers.is_empty()
        {
            let counts = (&self.evaluation, &self.ledger);
            blockers.extend(left_behind::without_controller(
                counts,
                node,
                (&reason, &candidate.cause),
            ));
        }
        let is_wanted = blockers.is_empty() && budget.is_none();
        let replacer = self.replacer.get_or_insert_with(|| Replacer::new(situation));
        let mut outlook =
            replacer.check(node, &reason, is_wanted, |node| self.evaluation.is_picked(node));
        blockers.extend(outlook.blocker.take().into_iter().chain(budget));
        if blockers.is_empty() {
            let plan = &mut self.plans[node.index];
            plan.notes.extend(outlook.doubt.take().map(Note::InDoubt));
            plan.notes.extend(outlook.terminates_first.then_some(Note::TerminatesFirst));
            plan.moves = replacer.record_pick(node, &reason, outlook);
        }
        self.conclude(candidate, rank, blockers);
    }

    fn conclude(
        &mut self,
        Candidate { node, reason, cause }: Candidate<'_>,
        Rank { score, place }: Rank,
        blockers: Vec<Blocker>,
    ) -> bool {
        self.plugin_calls.trace.step(node, &reason, || {
            let budgets =
                if place.is_some() { self.ledger.uses(node, &reason) } else { Vec::new() };
            Finding::Applies(Turn {
                cause: cause.clone(),
                score,
                place,
                budgets,
                blockers: blockers.clone(),
            })
        });
        let is_picked = blockers.is_empty();
        if is_picked {
            self.count_as_picked(node, &reason);
        }
        let plan = &mut self.plans[node.index];
        blockers.iter().filter_map(Blocker::until).for_each(|until| plan.changes_at(until));
        if is_picked {
            plan.notes.extend(note_on_pick(self.situation, node, &reason));
        }
        if is_picked || plan.reason.is_none() {
            plan.verdict = match blockers.iter().all(Blocker::is_a_wait) {
                _ if is_picked => Verdict::Disrupt,
                true => Verdict::Wait,
                false => Verdict::Blocked,
            };
            plan.class = Some(self.situation.class(&reason));
            (plan.reason, plan.cause, plan.score, plan.blockers) =
                (Some(reason), Some(cause), score, blockers);
        }
        is_picked
    }
}

/// A node's plan for as long as no reason is found to apply.
fn without_a_reason(situation: &Situation, node: &Node) -> NodePlan {
    let mut plan = NodePlan {
        claim: node.claim_machine().map(|claim| claim.name.clone()),
        pool: node.pool_name.clone(),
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
            plan.notes.extend(node.is_ignored().then_some(Note::Ignored));
        }
    }
    plan
}

fn note_on_pick(situation: &Situation, node: &Node, reason: &Reason) -> Option<Note> {
    let blockers = situation.pod_blockers(node);
    match reason {
        Reason::Unhealthy => {
            return situation.is_rebooted_first(node).then_some(Note::RebootsFirst);
        }
        // A spot reclaim does not wait for the grace period, so the note would be wrong.
        Reason::Interrupted if situation.spot_notice(node).is_some() => return None,
        _ if !blockers.is_empty() => {}
        Reason::Underutilized
            if situation.cluster.pool_of(node)?.consolidation_policy
                == ConsolidationPolicy::Balanced =>
        {
            return Some(Note::BalancedMayDecline);
        }
        _ => return None,
    }
    Some(Note::PassesProtection {
        blockers: blockers.to_vec(),
        grace_period: node.termination_grace_period(),
        holds_drain: !situation.drain_blockers(node).is_empty(),
    })
}
