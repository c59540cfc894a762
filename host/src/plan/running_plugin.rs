//! One plugin in one pass: its calls, and the rules for its failures.

use std::ops::RangeInclusive;

use foldhash::HashMap;

use super::explanation::{PluginAnswer, Trace};
use super::policy::AskAgain;
use super::{
    Evaluation, FactRead, Failure, Hook, LogLine, OnError, PlanError, Plugin, PluginFailure,
    PluginOutcome, Policy, Proposals, Rating, Registration, Ruling, Said,
};
use crate::cluster::{Fact, Node, Reason, Text};
use crate::rules::Blocker;
use crate::time::Time;

const SCORES: RangeInclusive<i32> = -100..=100;

/// A node, and the reason that it is asked about.
pub(super) type Question<'a> = (&'a Node, Reason);

/// Each with the place of its question. Those that say nothing are left out.
type Answers<T> = Vec<(usize, T)>;

/// Or the message of a failure.
type Proposal = Result<Vec<(Reason, String)>, String>;

/// What one call of a hook came to.
struct Answered<T> {
    answer: T,
    ask_again: AskAgain,
    /// It would let a node go that is not under way yet.
    opens: bool,
}

/// Why a pass cannot go on.
pub(crate) enum Halt {
    /// A plugin's earlier answers are void, so the pass has to start again without it.
    Crash,
    /// A veto has read a command that was not worked out, so the pass starts again and does that first.
    NeedsCommands,
    NoPlan(PlanError),
}

pub(super) struct RunningPlugin<'a> {
    pub(super) plugin: &'a Plugin,
    /// `None` until it is needed, and once it has crashed.
    policy: Option<Box<dyn Policy + Send>>,
    outcome: PluginOutcome,
    /// What its latest answer said of asking again.
    answer_lasts_until: Option<Time>,
    /// For the nodes that its veto allows only for now: by their places, until when.
    pub(super) allows_until: HashMap<usize, Time>,
    /// A veto of its has looked at the picks, as a rate limit does.
    pub(super) counts_picks: bool,
    /// The fact for want of which its latest answer failed, or it crashed.
    lacked_fact: Option<Text>,
    /// A stale fact that it has read. It may keep what it reads, so each later answer may rest on that.
    stale_fact: Option<Fact>,
    /// How many of the open questions its veto has been asked.
    ruled_on: usize,
    vetoes: Answers<Blocker>,
    /// With the place of the question that it got no further than.
    pub(super) halt: Option<(usize, Halt)>,
    /// Its latest answers on the node that is being explained.
    pub(super) traced: Vec<PluginAnswer>,
}

impl<'a> RunningPlugin<'a> {
    pub(super) fn new(plugin: &'a Plugin) -> Self {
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
            allows_until: HashMap::default(),
            counts_picks: false,
            lacked_fact: None,
            stale_fact: None,
            ruled_on: 0,
            vetoes: Vec::new(),
            halt: None,
            traced: Vec::new(),
        }
    }

    pub(super) fn restart(&mut self) {
        (self.ruled_on, self.vetoes, self.traced) = Default::default();
        if self.crash().is_none() {
            *self = Self::new(self.plugin);
        }
    }

    /// Its next call starts it anew, without its notes.
    pub(super) fn forget(&mut self) {
        if self.policy.is_some() {
            self.retire();
        }
    }

    pub(super) fn finish(mut self) -> (PluginOutcome, Option<Box<dyn Policy + Send>>) {
        let policy = self.crash().is_none().then(|| self.retire());
        self.outcome.usage.log.splice(..0, self.plugin.warning.clone().map(LogLine::Warning));
        (self.outcome, policy)
    }

    /// Starts it if Karpenter's own reasons already make one of these nodes its business.
    pub(super) fn start_for_candidates(&mut self, evaluation: &Evaluation, nodes: &[&Node]) {
        let Registration { scores, vetoes, .. } = &self.plugin.registration;
        let is_its_business = |node: &&Node| {
            evaluation.reasons(node).iter().any(|reason| *scores || reason.is_bound_by(vetoes))
                && self.plugin.applies_to(node)
        };
        if self.crash().is_none() && nodes.iter().any(is_its_business) {
            self.started(evaluation);
        }
    }

    pub(super) fn proposals(
        &mut self,
        evaluation: &Evaluation,
        nodes: &[&Node],
        trace: &Trace,
    ) -> Answers<Proposal> {
        let (plugin, mut answers) = (self.plugin, Vec::new());
        let is_foreign = |reason: &&Reason| !plugin.registration.proposes.contains(reason);
        let nodes = if plugin.registration.proposes.is_empty() { &[] } else { nodes };
        for (place, node) in nodes.iter().enumerate().filter(|(_, node)| plugin.applies_to(node)) {
            let answer = self.ask(Hook::Reasons, evaluation, (place, node), |policy| {
                let mut answer = Proposals::default();
                policy.reasons(evaluation, node, &mut answer)?;
                match answer.proposed.iter().map(|(reason, _)| reason).find(is_foreign) {
                    Some(reason) => Err(Failure::Crash(format!(
                        "it proposed {:?}, which it did not register",
                        reason.name()
                    ))),
                    None => {
                        let is_its_mark =
                            |(reason, _): &(Reason, String)| node.mark().as_ref() == Some(reason);
                        let opens =
                            !answer.proposed.is_empty() && !answer.proposed.iter().any(is_its_mark);
                        Ok(Answered { answer: answer.proposed, ask_again: answer.ask_again, opens })
                    }
                }
            });
            let Some(answer) = answer else { break };
            if trace.follows(node) {
                let said = answer.clone().map(|reasons| Said::Proposes { reasons });
                self.record(Hook::Reasons, None, said);
            }
            if !answer.as_ref().is_ok_and(Vec::is_empty) {
                answers.push((place, answer));
            }
        }
        answers
    }

    /// Times its weight.
    pub(super) fn scores(
        &mut self,
        evaluation: &Evaluation,
        questions: &[Question<'_>],
        trace: &Trace,
    ) -> Answers<i64> {
        let (plugin, mut answers) = (self.plugin, Vec::new());
        let questions = if plugin.registration.scores { questions } else { &[] };
        let questions = questions.iter().enumerate();
        for (place, (node, reason)) in questions.filter(|(_, (node, _))| plugin.applies_to(node)) {
            let score = self.ask(Hook::Score, evaluation, (place, node), |policy| {
                let mut answer = Rating::default();
                policy.score(evaluation, node, reason, &mut answer)?;
                if !SCORES.contains(&answer.score) {
                    return Err(Failure::Node(format!(
                        "its score {} is not from -100 to 100",
                        answer.score
                    )));
                }
                Ok(Answered { answer: answer.score, ask_again: answer.ask_again, opens: false })
            });
            let Some(score) = score else { break };
            if trace.follows(node) {
                let said = |score| Said::Scores { score, weight: plugin.weight };
                self.record(Hook::Score, Some(reason), score.clone().map(said));
            }
            answers.push((place, i64::from(score.unwrap_or(0)) * i64::from(plugin.weight)));
        }
        answers
    }

    /// Asks its veto the questions that are new to it, and says whether it holds the last one's node.
    pub(super) fn rule_on(
        &mut self,
        evaluation: &Evaluation,
        questions: &[Question<'_>],
        trace: &Trace,
    ) -> bool {
        let plugin = self.plugin;
        let asked_before = std::mem::replace(&mut self.ruled_on, questions.len());
        for (place, (node, reason)) in questions.iter().enumerate().skip(asked_before) {
            if !reason.is_bound_by(&plugin.registration.vetoes) || !plugin.applies_to(node) {
                continue;
            }
            let (answer, has_read_picks) = evaluation.watching_picks(|| {
                self.ask(Hook::Veto, evaluation, (place, node), |policy| {
                    let mut answer = Ruling::default();
                    policy.veto(evaluation, node, reason, &mut answer)?;
                    let ask_again = answer.ask_again;
                    let answer = weigh(answer, plugin, evaluation, node, reason);
                    let is_under_way = node.is_offered_for(reason) || node.is_leaving();
                    let opens = !matches!(answer, Said::Denies { .. }) && !is_under_way;
                    Ok(Answered { answer, ask_again, opens })
                })
            });
            self.counts_picks |= has_read_picks;
            let Some(answer) = answer else { break };
            if trace.follows(node) {
                self.record(Hook::Veto, Some(reason), answer.clone());
            }
            let veto = match (answer, plugin.on_error) {
                (Ok(Said::Denies { message, until }), _) => {
                    Blocker::PluginVeto { plugin: plugin.name.clone(), message, until }
                }
                (Err(message), OnError::Block) => Blocker::PluginError {
                    plugin: plugin.name.clone(),
                    message,
                    fact: self.lacked_fact.clone(),
                },
                (Ok(_), _) | (Err(_), OnError::Ignore) => {
                    if let Some(until) = self.answer_lasts_until {
                        let known = self.allows_until.entry(node.index).or_insert(until);
                        *known = until.min(*known);
                    }
                    continue;
                }
            };
            self.vetoes.push((place, veto));
        }
        self.vetoes.last().is_some_and(|(place, _)| place + 1 == questions.len())
    }

    /// It closes the open questions.
    pub(super) fn take_vetoes(&mut self) -> Answers<Blocker> {
        self.ruled_on = 0;
        std::mem::take(&mut self.vetoes)
    }

    fn crash(&self) -> Option<&PluginFailure> {
        self.outcome.failure.as_ref().filter(|failure| failure.is_crash)
    }

    fn started(&mut self, evaluation: &Evaluation) -> &mut dyn Policy {
        self.policy.get_or_insert_with(|| (self.plugin.fresh)(Some(evaluation))).as_mut()
    }

    /// `None` for a halt. The error is the message of a failure that leaves this call without an answer.
    fn ask<T>(
        &mut self,
        hook: Hook,
        evaluation: &Evaluation,
        (place, node): (usize, &Node),
        call: impl FnOnce(&mut dyn Policy) -> Result<Answered<T>, Failure>,
    ) -> Option<Result<T, String>> {
        self.answer_lasts_until = None;
        if let Some(crash) = self.crash() {
            return Some(Err(crash.message.clone()));
        }
        let failure = |message, is_crash| PluginFailure {
            hook,
            node: node.name.clone(),
            message,
            is_crash,
            more: 0,
        };
        let answer = call(self.started(evaluation));
        let halt = match self.heed_facts(evaluation, answer) {
            Ok(Answered { answer, ask_again, .. }) => {
                self.answer_lasts_until = ask_again.0.filter(|time| *time > evaluation.now());
                let times = self.outcome.ask_again_at.into_iter().chain(self.answer_lasts_until);
                self.outcome.ask_again_at = times.min();
                return Some(Ok(answer));
            }
            Err(Failure::Node(message)) => {
                match &mut self.outcome.failure {
                    Some(first) => first.more += 1,
                    None => self.outcome.failure = Some(failure(message.clone(), false)),
                }
                return Some(Err(message));
            }
            Err(Failure::Crash(message)) => {
                self.outcome.failure = Some(failure(message, true));
                self.outcome.ask_again_at = None;
                self.retire();
                Halt::Crash
            }
            Err(Failure::OutOfTime(limit)) => {
                Halt::NoPlan(PlanError::OutOfTime { plugin: self.plugin.name.clone(), limit })
            }
        };
        self.halt = Some((place, halt));
        None
    }

    /// A hook that read a failed fact has failed, even if it swallowed the error. So has one that
    /// would open something on a stale fact.
    fn heed_facts<T>(
        &mut self,
        evaluation: &Evaluation,
        mut answer: Result<Answered<T>, Failure>,
    ) -> Result<Answered<T>, Failure> {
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
            if fact.stale.is_some() {
                self.stale_fact.get_or_insert_with(|| fact.clone());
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
        if let Some(Fact { source, stale: Some(cause), .. }) = &self.stale_fact
            && answer.as_ref().is_ok_and(|answered| answered.opens)
        {
            self.lacked_fact = Some(source.name.clone());
            return Err(Failure::Node(format!(
                "the source of the fact {:?} fails, and no further node goes on its last value: {cause}",
                source.name
            )));
        }
        answer
    }

    fn record(&mut self, hook: Hook, reason: Option<&Reason>, said: Result<Said, String>) {
        self.traced.push(PluginAnswer {
            plugin: self.plugin.name.clone(),
            hook,
            reason: reason.cloned(),
            said: said.unwrap_or_else(|message| Said::Failed { message }),
            ask_again_at: self.answer_lasts_until,
        });
    }

    fn retire(&mut self) -> Box<dyn Policy + Send> {
        let mut policy = self.policy.take().unwrap_or_else(|| (self.plugin.fresh)(None));
        let (usage, total) = (policy.finish(), &mut self.outcome.usage);
        total.fuel = total.fuel.saturating_add(usage.fuel);
        total.memory = total.memory.max(usage.memory);
        total.log.extend(usage.log);
        policy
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
