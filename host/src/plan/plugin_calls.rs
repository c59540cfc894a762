//! Asks the plugins, in config order, and applies the rules for their failures.

use std::ops::RangeInclusive;

use rayon::prelude::*;

use super::explanation::{PluginAnswer, Trace};
use super::policy::AskAgain;
use super::{
    Evaluation, FactRead, Failure, Hook, LogLine, MANY_NODES, OnError, PlanError, Plugin,
    PluginFailure, PluginOutcome, Policy, Proposals, Rating, Registration, Ruling, Said,
};
use crate::cluster::{Node, Reason, Text};
use crate::rules::{Blocker, Cause};
use crate::time::Time;

const SCORES: RangeInclusive<i32> = -100..=100;

/// Why a pass cannot go on.
pub(super) enum Halt {
    /// A plugin's earlier answers are void, so the pass has to start again without it.
    Crash,
    NoPlan(PlanError),
}

pub(super) struct PluginCalls<'a> {
    plugins: Vec<RunningPlugin<'a>>,
    pub(super) trace: Trace,
    /// Every candidate will be scored and judged, so a plugin can start before its first question.
    pub(super) asks_about_all: bool,
}

/// What the plugins propose for one node.
#[derive(Default)]
pub(super) struct Proposed {
    pub(super) reasons: Vec<(Reason, Cause)>,
    /// A plugin failed to answer.
    pub(super) is_partial: bool,
}

/// One plugin's answers to the reasons hook.
#[derive(Default)]
struct ProposedBy {
    /// By the node's place among those that were asked about. Empty ones are left out.
    answers: Vec<(usize, Result<Vec<(Reason, String)>, String>)>,
    traced: Option<PluginAnswer>,
}

struct RunningPlugin<'a> {
    plugin: &'a Plugin,
    /// `None` until it is needed, and once it has crashed.
    policy: Option<Box<dyn Policy + Send>>,
    outcome: PluginOutcome,
    /// What its latest answer said of asking again.
    answer_lasts_until: Option<Time>,
    /// A veto of its has looked at the picks, as a rate limit does.
    counts_picks: bool,
    /// The fact for want of which its latest answer failed, or it crashed.
    lacked_fact: Option<Text>,
}

impl<'a> PluginCalls<'a> {
    pub(super) fn new(plugins: &[&'a Plugin]) -> Self {
        let plugins = plugins.iter().copied().map(RunningPlugin::new).collect();
        Self { plugins, trace: Trace::default(), asks_about_all: false }
    }

    /// Gives each plugin that has not crashed a fresh start.
    pub(super) fn restart(&mut self) {
        for running in self.plugins.iter_mut().filter(|running| running.crash().is_none()) {
            *running = RunningPlugin::new(running.plugin);
        }
    }

    pub(super) fn finish(self) -> Vec<PluginOutcome> {
        let finish = |mut running: RunningPlugin<'_>| {
            if running.crash().is_none() {
                running.retire();
            }
            running
                .outcome
                .usage
                .log
                .splice(..0, running.plugin.warning.clone().map(LogLine::Warning));
            running.outcome
        };
        self.plugins.into_iter().map(finish).collect()
    }

    /// Those whose vetoes are a budget of their own.
    #[cfg(feature = "cli")]
    pub(super) fn counting_picks(&self) -> impl Iterator<Item = &'a Plugin> {
        self.plugins.iter().filter(|running| running.counts_picks).map(|running| running.plugin)
    }

    /// For each of these nodes. No plugin sees what another proposes, so they are asked side by
    /// side. Of two that propose the same reason, the first gives the cause.
    pub(super) fn proposals(
        &mut self,
        evaluation: &Evaluation,
        nodes: &[&Node],
    ) -> Result<Vec<Proposed>, Halt> {
        let ask = |running: &mut RunningPlugin<'_>| {
            if !running.plugin.registration.proposes.is_empty() {
                return running.proposals(&evaluation.with_own_reads(), nodes, &self.trace);
            }
            if self.asks_about_all
                && running.crash().is_none()
                && running.has_candidate(evaluation, nodes)
            {
                running.started(evaluation);
            }
            Ok(ProposedBy::default())
        };
        let plugins = self.plugins.par_iter_mut();
        let answers: Vec<_> = match nodes.len() >= MANY_NODES {
            true => plugins.with_max_len(1).map(ask).collect(),
            false => plugins.with_min_len(usize::MAX).map(ask).collect(),
        };
        let mut all: Vec<_> = nodes.iter().map(|_| Proposed::default()).collect();
        for (running, proposed) in self.plugins.iter().zip(answers) {
            let ProposedBy { answers, traced } = proposed?;
            self.trace.answers.extend(traced);
            for (place, answer) in answers {
                let Proposed { reasons, is_partial } = &mut all[place];
                *is_partial |= answer.is_err();
                for (reason, message) in answer.unwrap_or_default() {
                    if reasons.iter().all(|(earlier, _)| *earlier != reason) {
                        let plugin = running.plugin.name.clone();
                        reasons.push((reason, Cause::Proposed { plugin, message }));
                    }
                }
            }
        }
        Ok(all)
    }

    pub(super) fn score(
        &mut self,
        evaluation: &Evaluation,
        node: &Node,
        reason: &Reason,
    ) -> Result<i64, Halt> {
        let mut sum = 0;
        for running in asked(&mut self.plugins, node, |plugin| plugin.registration.scores) {
            let score = running.ask(Hook::Score, evaluation, node, |policy| {
                let mut answer = Rating::default();
                policy.score(evaluation, node, reason, &mut answer)?;
                if !SCORES.contains(&answer.score) {
                    return Err(Failure::Node(format!(
                        "its score {} is not from -100 to 100",
                        answer.score
                    )));
                }
                Ok((answer.score, answer.ask_again))
            })?;
            let said = |score| Said::Scores { score, weight: running.plugin.weight };
            self.trace.answer(node, || {
                running.record(Hook::Score, Some(reason), score.clone().map(said))
            });
            sum += i64::from(score.unwrap_or(0)) * i64::from(running.plugin.weight);
        }
        Ok(sum)
    }

    pub(super) fn vetoes(
        &mut self,
        evaluation: &Evaluation,
        node: &Node,
        reason: &Reason,
    ) -> Result<Vec<Blocker>, Halt> {
        let mut blockers = Vec::new();
        for running in
            asked(&mut self.plugins, node, |plugin| reason.is_bound_by(&plugin.registration.vetoes))
        {
            let plugin = running.plugin;
            let (answer, has_read_picks) = evaluation.watching_picks(|| {
                running.ask(Hook::Veto, evaluation, node, |policy| {
                    let mut answer = Ruling::default();
                    policy.veto(evaluation, node, reason, &mut answer)?;
                    let ask_again = answer.ask_again;
                    Ok((weigh(answer, plugin, evaluation, node, reason), ask_again))
                })
            });
            running.counts_picks |= has_read_picks;
            let answer = answer?;
            self.trace.answer(node, || running.record(Hook::Veto, Some(reason), answer.clone()));
            blockers.extend(match (answer, plugin.on_error) {
                (Ok(Said::Denies { message, until }), _) => {
                    Some(Blocker::PluginVeto { plugin: plugin.name.clone(), message, until })
                }
                (Err(message), OnError::Block) => Some(Blocker::PluginError {
                    plugin: plugin.name.clone(),
                    message,
                    fact: running.lacked_fact.clone(),
                    reads_facts: !plugin.registration.facts.is_empty(),
                }),
                (Ok(_), _) | (Err(_), OnError::Ignore) => None,
            });
        }
        Ok(blockers)
    }
}

/// A stop, and a hold whose reason has no known start, are past `maxHold`.
fn weigh(
    ruling: Ruling,
    plugin: &Plugin,
    evaluation: &Evaluation,
    node: &Node,
    reason: &Reason,
) -> Said {
    if let Some(message) = ruling.stop {
        return Said::Denies { message, until: None };
    }
    let Some((message, until)) = ruling.denial else { return Said::Allows };
    // A time that has passed did not lift the hold, so it says nothing.
    let until = until.filter(|until| *until > evaluation.now());
    match plugin
        .max_hold
        .and_then(|most| evaluation.reason_since(node, reason)?.checked_add_signed(most))
    {
        Some(at) if at <= evaluation.now() => Said::Lapsed { message, at },
        lapses => Said::Denies { message, until: until.into_iter().chain(lapses).min() },
    }
}

fn asked<'s, 'a>(
    plugins: &'s mut [RunningPlugin<'a>],
    node: &Node,
    has_hook: impl Fn(&Plugin) -> bool,
) -> impl Iterator<Item = &'s mut RunningPlugin<'a>> {
    plugins
        .iter_mut()
        .filter(move |running| has_hook(running.plugin) && running.plugin.applies_to(node))
}

impl<'a> RunningPlugin<'a> {
    fn new(plugin: &'a Plugin) -> Self {
        let outcome = PluginOutcome {
            name: plugin.name.clone(),
            mode: plugin.mode,
            failure: None,
            ask_again_at: None,
            usage: super::Usage::default(),
            facts: Vec::new(),
        };
        Self {
            plugin,
            policy: None,
            outcome,
            answer_lasts_until: None,
            counts_picks: false,
            lacked_fact: None,
        }
    }

    fn crash(&self) -> Option<&PluginFailure> {
        self.outcome.failure.as_ref().filter(|failure| failure.is_crash)
    }

    fn started(&mut self, evaluation: &Evaluation) -> &mut dyn Policy {
        self.policy.get_or_insert_with(|| (self.plugin.fresh)(Some(evaluation))).as_mut()
    }

    /// Whether Karpenter's own reasons already make one of these nodes its business.
    fn has_candidate(&self, evaluation: &Evaluation, nodes: &[&Node]) -> bool {
        let Registration { scores, vetoes, .. } = &self.plugin.registration;
        nodes.iter().any(|node| {
            evaluation.reasons(node).iter().any(|reason| *scores || reason.is_bound_by(vetoes))
                && self.plugin.applies_to(node)
        })
    }

    fn proposals(
        &mut self,
        evaluation: &Evaluation,
        nodes: &[&Node],
        trace: &Trace,
    ) -> Result<ProposedBy, Halt> {
        let (plugin, mut proposed) = (self.plugin, ProposedBy::default());
        let is_foreign = |reason: &&Reason| !plugin.registration.proposes.contains(reason);
        for (place, node) in nodes.iter().enumerate().filter(|(_, node)| plugin.applies_to(node)) {
            let answer = self.ask(Hook::Reasons, evaluation, node, |policy| {
                let mut answer = Proposals::default();
                policy.reasons(evaluation, node, &mut answer)?;
                match answer.proposed.iter().map(|(reason, _)| reason).find(is_foreign) {
                    Some(reason) => Err(Failure::Crash(format!(
                        "it proposed {:?}, which it did not register",
                        reason.name()
                    ))),
                    None => Ok((answer.proposed, answer.ask_again)),
                }
            })?;
            if trace.follows(node) {
                let said = answer.clone().map(|reasons| Said::Proposes { reasons });
                proposed.traced = Some(self.record(Hook::Reasons, None, said));
            }
            if !answer.as_ref().is_ok_and(Vec::is_empty) {
                proposed.answers.push((place, answer));
            }
        }
        Ok(proposed)
    }

    /// The inner error is the message of a failure that leaves this call without an answer.
    fn ask<T>(
        &mut self,
        hook: Hook,
        evaluation: &Evaluation,
        node: &Node,
        call: impl FnOnce(&mut dyn Policy) -> Result<(T, AskAgain), Failure>,
    ) -> Result<Result<T, String>, Halt> {
        self.answer_lasts_until = None;
        if let Some(crash) = self.crash() {
            return Ok(Err(crash.message.clone()));
        }
        let failure = |message, is_crash| PluginFailure {
            hook,
            node: node.name.clone(),
            message,
            is_crash,
            more: 0,
        };
        let answer = call(self.started(evaluation));
        match self.heed_facts(evaluation, answer) {
            Ok((answer, ask_again)) => {
                self.answer_lasts_until = ask_again.0.filter(|time| *time > evaluation.now());
                self.ask_again_at(self.answer_lasts_until);
                Ok(Ok(answer))
            }
            Err(Failure::Node(message)) => {
                match &mut self.outcome.failure {
                    Some(first) => first.more += 1,
                    None => self.outcome.failure = Some(failure(message.clone(), false)),
                }
                Ok(Err(message))
            }
            Err(Failure::Crash(message)) => {
                self.outcome.failure = Some(failure(message, true));
                self.outcome.ask_again_at = None;
                self.retire();
                Err(Halt::Crash)
            }
            Err(Failure::OutOfTime(limit)) => {
                Err(Halt::NoPlan(PlanError::OutOfTime { plugin: self.plugin.name.clone(), limit }))
            }
        }
    }

    /// A hook that read a failed fact has failed, even if it swallowed the error.
    fn heed_facts<T>(
        &mut self,
        evaluation: &Evaluation,
        mut answer: Result<T, Failure>,
    ) -> Result<T, Failure> {
        self.lacked_fact = None;
        for fact in evaluation.take_facts_read() {
            let name = &fact.source.name;
            if !self.plugin.registration.facts.contains(name) {
                answer = Err(Failure::unregistered_fact(name));
                continue;
            }
            if self.outcome.facts.iter().all(|read| read.name != *name) {
                let error = fact.value.as_ref().err().cloned();
                self.outcome.facts.push(FactRead {
                    name: name.clone(),
                    observed_at: fact.observed_at,
                    error,
                });
            }
            if let (Err(cause), None) = (fact.read(), &self.lacked_fact) {
                self.lacked_fact = Some(name.clone());
                answer = Err(match answer {
                    Err(Failure::Crash(crash)) => Failure::Crash(format!("{cause}; then {crash}")),
                    Err(late @ Failure::OutOfTime(_)) => late,
                    _ => Failure::Node(cause),
                });
            }
        }
        answer
    }

    fn record(
        &self,
        hook: Hook,
        reason: Option<&Reason>,
        said: Result<Said, String>,
    ) -> PluginAnswer {
        PluginAnswer {
            plugin: self.plugin.name.clone(),
            hook,
            reason: reason.cloned(),
            said: said.unwrap_or_else(|message| Said::Failed { message }),
            ask_again_at: self.answer_lasts_until,
        }
    }

    fn ask_again_at(&mut self, time: Option<Time>) {
        self.outcome.ask_again_at = self.outcome.ask_again_at.into_iter().chain(time).min();
    }

    fn retire(&mut self) {
        let never_started = || (self.plugin.fresh)(None);
        self.outcome.usage = self.policy.take().unwrap_or_else(never_started).finish();
    }
}
