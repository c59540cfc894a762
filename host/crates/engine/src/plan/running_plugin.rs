//! One plugin in one pass: its calls, and the rules for its failures.

use std::ops::RangeInclusive;

use foldhash::HashMap;
use index_vec::IndexSlice;

use super::explanation::{PluginAnswer, Trace};
use super::policy::AskAgain;
use super::{
    Checklist, Evaluation, FactRead, Failure, Hook, LogLine, OnError, PlanError, Plugin,
    PluginFailure, PluginOutcome, Policy, Proposals, Rating, Read, Registration, Ruling, Said,
};
use crate::cluster::{Fact, Node, NodeIndex, Reason, Text};
use crate::rules::{Blocker, PreparationStep};
use crate::time::Time;

const SCORES: RangeInclusive<i32> = -100..=100;

/// A node, and the reason that it is asked about.
pub(super) type Question<'a> = (&'a Node, Reason);

index_vec::define_index_type! {
    /// The index of a question in the batch that the plugins are asked.
    pub(super) struct QuestionIndex = usize;
}

/// One plugin's answers, each with the index of its question. Answers that say nothing are left
/// out.
type Answers<T> = Vec<(QuestionIndex, T)>;

/// What one plugin proposes for a node.
pub(super) struct Proposal {
    /// Each reason has its message.
    pub(super) reasons: Vec<(Reason, String)>,
    /// The plugin, or a part of it, has failed.
    pub(super) is_partial: bool,
}

/// A call of a hook gave no answer, and the pass goes on without one.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub(super) struct HookFailed {
    /// The cause, which may be the plugin's own words.
    message: String,
}

/// What one call of a hook came to.
struct Answered<T> {
    answer: T,
    ask_again: AskAgain,
    /// The answer would let its node go, or begin something for it.
    opens: bool,
    /// A part of the plugin has failed with this message, and the answer is that of the rest.
    failure: Option<String>,
}

/// Why a pass cannot go on.
pub(crate) enum Halt {
    /// A plugin's earlier answers are void, so the pass has to start again without it.
    Crash,
    /// A veto has read a command that was not worked out, so the pass starts again and does that first.
    NeedsCommands,
    /// The whole plan fails.
    NoPlan(PlanError),
}

/// One plugin during one pass. Once it has crashed, every later call fails with the same message.
pub(super) struct RunningPlugin<'a> {
    pub(super) plugin: &'a Plugin,
    /// The policy's instance. It is `None` until it is needed, and once it has crashed.
    policy: Option<Box<dyn Policy + Send>>,
    outcome: PluginOutcome,
    /// When the latest answer says that it may change.
    answer_lasts_until: Option<Time>,
    /// Until when the veto allows each node that it allows only for now, by the node's index.
    pub(super) allows_until: HashMap<NodeIndex, Time>,
    /// Some hook has looked at the picks, if only at those of one pool.
    pub(super) has_read_picks: bool,
    /// The fact whose lack made the latest answer fail.
    lacked_fact: Option<Text>,
    /// A stale fact that its answer may rest on. If it keeps notes, that may be from an earlier call.
    stale_fact: Option<Fact>,
    /// Why a part of the plugin failed in the latest answer.
    partial_failure: Option<String>,
    /// The open questions that are for its veto, and that it has not been asked yet.
    pub(super) unasked: Vec<QuestionIndex>,
    vetoes: Answers<Blocker>,
    /// Why the plugin cannot go on, with the index of the question at which it stopped.
    pub(super) halt: Option<(QuestionIndex, Halt)>,
    /// Its latest answers on the node that is being explained.
    pub(super) traced: Vec<PluginAnswer>,
}

impl<'a> RunningPlugin<'a> {
    pub(super) fn new(plugin: &'a Plugin) -> Self {
        let outcome = PluginOutcome {
            name: plugin.name.clone(),
            mode: plugin.mode,
            team: plugin.team.clone(),
            failure: None,
            ask_again_at: None,
            usage: super::Usage::default(),
            facts: Vec::new(),
            counts_picks: false,
        };
        Self {
            plugin,
            policy: None,
            outcome,
            answer_lasts_until: None,
            allows_until: HashMap::default(),
            has_read_picks: false,
            lacked_fact: None,
            stale_fact: None,
            partial_failure: None,
            unasked: Vec::new(),
            vetoes: Vec::new(),
            halt: None,
            traced: Vec::new(),
        }
    }

    /// Prepares for the pass to start again. A crash is remembered, and all else is forgotten.
    pub(super) fn restart(&mut self) {
        (self.unasked, self.vetoes, self.traced) = Default::default();
        if self.crash().is_none() {
            self.forget();
            *self = Self::new(self.plugin);
        }
    }

    /// Drops the policy's instance, so that the next call starts it anew, without its notes.
    pub(super) fn forget(&mut self) {
        if self.policy.is_some() {
            self.retire();
        }
    }

    pub(super) fn finish(mut self) -> (PluginOutcome, Option<Box<dyn Policy + Send>>) {
        let policy = if self.crash().is_none() { Some(self.retire()) } else { None };
        self.outcome.usage.log.splice(..0, self.plugin.warning.clone().map(LogLine::Warning));
        (self.outcome, policy)
    }

    /// Starts the policy now if it is sure to be asked about one of these nodes for one of
    /// Karpenter's own reasons.
    pub(super) fn start_for_candidates(&mut self, evaluation: &Evaluation, nodes: &[&Node]) {
        let Registration { scores, vetoes, .. } = &self.plugin.registration;
        let will_be_asked_about = |node: &&Node| {
            evaluation.reasons(node).iter().any(|reason| *scores || reason.is_bound_by(vetoes))
                && self.plugin.applies_to(node, evaluation.now())
        };
        if self.crash().is_none() && nodes.iter().any(will_be_asked_about) {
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
        if plugin.registration.proposes.is_empty() {
            return answers;
        }
        for (question_index, node) in numbered(nodes) {
            if !plugin.applies_to(node, evaluation.now()) {
                continue;
            }
            let answer =
                self.ask(Hook::Reasons, evaluation, question_index, node, None, |policy| {
                    let mut answer = Proposals::default();
                    policy.reasons(evaluation, node, &mut answer)?;
                    let Proposals { proposed, ask_again, failure } = answer;
                    if let Some(reason) = proposed.iter().map(|(reason, _)| reason).find(is_foreign)
                    {
                        return Err(Failure::Crash(format!(
                            "it proposed {:?}, which it did not register",
                            reason.name()
                        )));
                    }
                    // A node that is marked for one of these reasons is under way already.
                    let is_its_mark =
                        |(reason, _): &(Reason, String)| node.mark().as_ref() == Some(reason);
                    let opens = !proposed.is_empty() && !proposed.iter().any(is_its_mark);
                    Ok(Answered { answer: proposed, ask_again, opens, failure })
                });
            let Some(answer) = answer else { break };
            if trace.follows(node) {
                let said = answer.clone().map(|reasons| Said::Proposes { reasons });
                self.record(Hook::Reasons, None, said);
            }
            let is_partial = answer.is_err() || self.partial_failure.is_some();
            let reasons = answer.unwrap_or_default();
            if is_partial || !reasons.is_empty() {
                answers.push((question_index, Proposal { reasons, is_partial }));
            }
        }
        answers
    }

    /// Returns the plugin's scores, multiplied by its weight.
    pub(super) fn scores(
        &mut self,
        evaluation: &Evaluation,
        questions: &[Question<'_>],
        trace: &Trace,
    ) -> Answers<i64> {
        let (plugin, mut answers) = (self.plugin, Vec::new());
        if !plugin.registration.scores {
            return answers;
        }
        for (question_index, (node, reason)) in numbered(questions) {
            if !plugin.applies_to(node, evaluation.now()) {
                continue;
            }
            let score =
                self.ask(Hook::Score, evaluation, question_index, node, Some(reason), |policy| {
                    let mut answer = Rating::default();
                    policy.score(evaluation, node, reason, &mut answer)?;
                    if !SCORES.contains(&answer.score) {
                        return Err(Failure::Node(format!(
                            "its score {} is not from -100 to 100",
                            answer.score
                        )));
                    }
                    Ok(Answered {
                        answer: answer.score,
                        ask_again: answer.ask_again,
                        opens: false,
                        failure: answer.failure,
                    })
                });
            let Some(score) = score else { break };
            if trace.follows(node) {
                let said = |score| Said::Scores { score, weight: plugin.weight };
                self.record(Hook::Score, Some(reason), score.clone().map(said));
            }
            answers
                .push((question_index, i64::from(score.unwrap_or(0)) * i64::from(plugin.weight)));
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
        for question_index in std::mem::take(&mut self.unasked) {
            let (node, reason) = &questions[question_index.index()];
            if !reason.is_bound_by(&plugin.registration.vetoes)
                || !plugin.applies_to(node, evaluation.now())
            {
                continue;
            }
            let (answer, counts_picks) = evaluation.watching_picks(|| {
                self.ask(Hook::Veto, evaluation, question_index, node, Some(reason), |policy| {
                    let mut answer = Ruling::default();
                    policy.veto(evaluation, node, reason, &mut answer)?;
                    let (ask_again, failure) = (answer.ask_again, answer.failure.take());
                    let answer = apply_max_hold(answer, plugin, evaluation, node, reason);
                    let opens = !matches!(answer, Said::Denies { .. });
                    Ok(Answered { answer, ask_again, opens, failure })
                })
            });
            self.outcome.counts_picks |= counts_picks;
            let Some(answer) = answer else { break };
            if trace.follows(node) {
                self.record(Hook::Veto, Some(reason), answer.clone());
            }
            let (said, failure) = match answer {
                Ok(said) => (said, self.partial_failure.take()),
                Err(HookFailed { message }) => (Said::Allows, Some(message)),
            };
            let held_before = self.vetoes.len();
            if let Said::Denies { message, until } = said {
                self.vetoes.push((
                    question_index,
                    Blocker::PluginVeto { plugin: plugin.name.clone(), message, until },
                ));
            }
            if let Some(error) =
                failure.and_then(|message| self.error_blocker(message, evaluation, node, reason))
            {
                self.vetoes.push((question_index, error));
            }
            if self.vetoes.len() == held_before
                && let Some(until) = self.answer_lasts_until
            {
                let known = self.allows_until.entry(node.index).or_insert(until);
                *known = until.min(*known);
            }
        }
        self.vetoes.last().is_some_and(|(last, _)| last.index() + 1 == questions.len())
    }

    /// Returns the plugin's steps for a node, or the blocker that its failure is. `None` if the pass has to halt.
    pub(super) fn steps(
        &mut self,
        evaluation: &Evaluation,
        node: &Node,
        reason: &Reason,
        trace: &Trace,
    ) -> Option<Result<Vec<PreparationStep>, Blocker>> {
        let plugin = self.plugin;
        if !plugin.prepares(node, evaluation.now()) {
            return Some(Ok(Vec::new()));
        }
        let answer = self.ask(
            Hook::Prepare,
            evaluation,
            QuestionIndex::new(0),
            node,
            Some(reason),
            |policy| {
                let mut checklist = Checklist::default();
                policy.prepare(evaluation, node, reason, &mut checklist)?;
                // A step that is missing lets a node go, and one that is there begins something.
                Ok(Answered {
                    ask_again: checklist.ask_again,
                    answer: checklist.into_steps(plugin, node)?,
                    opens: true,
                    failure: None,
                })
            },
        )?;
        if trace.follows(node) {
            self.record(
                Hook::Prepare,
                Some(reason),
                answer.clone().map(|steps| Said::Prepares { steps }),
            );
        }
        Some(answer.or_else(|HookFailed { message }| {
            self.error_blocker(message, evaluation, node, reason).map_or(Ok(Vec::new()), Err)
        }))
    }

    /// Returns what holds a node for which the plugin has failed, if anything does.
    fn error_blocker(
        &self,
        message: String,
        evaluation: &Evaluation,
        node: &Node,
        reason: &Reason,
    ) -> Option<Blocker> {
        let plugin = self.plugin;
        let until = if plugin.team.is_some() {
            end_of_max_hold(plugin, evaluation, node, reason)
        } else {
            None
        };
        if plugin.on_error == OnError::Ignore
            || until.is_some_and(|until| until <= evaluation.now())
        {
            return None;
        }
        Some(Blocker::PluginError {
            plugin: plugin.name.clone(),
            message,
            fact: self.lacked_fact.clone(),
            until,
        })
    }

    /// Returns the vetoes on the open questions, and closes those questions.
    pub(super) fn take_vetoes(&mut self) -> Answers<Blocker> {
        std::mem::take(&mut self.vetoes)
    }

    pub(super) fn crash(&self) -> Option<&PluginFailure> {
        self.outcome.failure.as_ref().filter(|failure| failure.is_crash)
    }

    fn started(&mut self, evaluation: &Evaluation) -> &mut dyn Policy {
        self.policy.get_or_insert_with(|| self.plugin.start(evaluation)).as_mut()
    }

    /// Calls one hook, and applies the rules for failures. Returns `None` if the pass has to halt.
    fn ask<T>(
        &mut self,
        hook: Hook,
        evaluation: &Evaluation,
        question_index: QuestionIndex,
        node: &Node,
        reason: Option<&Reason>,
        call: impl FnOnce(&mut dyn Policy) -> Result<Answered<T>, Failure>,
    ) -> Option<Result<T, HookFailed>> {
        (self.answer_lasts_until, self.partial_failure) = (None, None);
        if let Some(crash) = self.crash() {
            return Some(Err(HookFailed { message: crash.message.clone() }));
        }
        let failure = |message, is_crash| PluginFailure {
            hook,
            node: node.name.clone(),
            message,
            is_crash,
            more: 0,
        };
        let policy = self.started(evaluation);
        evaluation.reads().begin_call(node.index);
        let answer = call(policy);
        self.has_read_picks |= evaluation.reads().has(Read::Picks);
        let is_under_way =
            || reason.is_some_and(|reason| node.has_turn_for(reason) || node.is_leaving());
        let halt = match self.check_facts_read(evaluation, answer, is_under_way) {
            Ok(Answered { answer, ask_again, failure: partial_failure, .. }) => {
                if let Some(message) = &partial_failure {
                    self.note_failure(failure(message.clone(), false));
                }
                self.partial_failure = partial_failure;
                self.answer_lasts_until = ask_again.0.filter(|time| *time > evaluation.now());
                let times = self.outcome.ask_again_at.into_iter().chain(self.answer_lasts_until);
                self.outcome.ask_again_at = times.min();
                return Some(Ok(answer));
            }
            Err(Failure::Node(message)) => {
                self.note_failure(failure(message.clone(), false));
                return Some(Err(HookFailed { message }));
            }
            // No team's crash may make the pass start again, or leave the cluster with no plan. Its earlier answers stand.
            Err(fatal) if self.plugin.team.is_some() => {
                self.outcome.failure = Some(failure(fatal.cause(), true));
                self.retire();
                return Some(Err(HookFailed { message: fatal.cause() }));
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
        self.halt = Some((question_index, halt));
        None
    }

    fn note_failure(&mut self, failure: PluginFailure) {
        match &mut self.outcome.failure {
            Some(first) => first.more += 1,
            None => self.outcome.failure = Some(failure),
        }
    }

    /// A hook that read a failed fact has failed, unless it has reported that as the failure of a part. So has one that
    /// would open something on a stale fact, for a node that is not under way yet.
    fn check_facts_read<T>(
        &mut self,
        evaluation: &Evaluation,
        mut answer: Result<Answered<T>, Failure>,
        is_under_way: impl FnOnce() -> bool,
    ) -> Result<Answered<T>, Failure> {
        self.lacked_fact = None;
        if self.plugin.registration.keeps_no_notes {
            self.stale_fact = None;
        }
        for fact in evaluation.take_facts_read() {
            let name = &fact.source.name;
            if !self.plugin.registration.facts.contains(name) {
                answer = Err(Failure::unregistered_fact(name));
                continue;
            }
            if self.outcome.facts.iter().all(|read| read.name != *name) {
                let error = fact.value.as_ref().err().map(ToString::to_string);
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
                if let Ok(Answered { failure: Some(message), .. }) = &mut answer {
                    *message = cause.to_string();
                    continue;
                }
                answer = Err(match answer {
                    Err(Failure::Crash(crash)) => Failure::Crash(format!("{cause}; then {crash}")),
                    Err(late @ Failure::OutOfTime(_)) => late,
                    _ => Failure::Node(cause.to_string()),
                });
            }
        }
        if let Some(Fact { source, stale: Some(cause), .. }) = &self.stale_fact
            && answer.as_ref().is_ok_and(|answered| answered.opens)
            && !is_under_way()
        {
            self.lacked_fact = Some(source.name.clone());
            return Err(Failure::Node(format!(
                "the fact {:?} is stale, since its source fails: {cause}",
                source.name
            )));
        }
        answer
    }

    fn record(&mut self, hook: Hook, reason: Option<&Reason>, said: Result<Said, HookFailed>) {
        self.traced.push(PluginAnswer {
            plugin: self.plugin.name.clone(),
            hook,
            reason: reason.cloned(),
            said: said.unwrap_or_else(|HookFailed { message }| Said::Failed { message }),
            ask_again_at: self.answer_lasts_until,
        });
    }

    /// Finishes the policy's instance, and adds what it used to the outcome.
    fn retire(&mut self) -> Box<dyn Policy + Send> {
        let mut policy = self.policy.take().unwrap_or_else(|| (self.plugin.fresh)(None));
        let (usage, total) = (policy.finish(), &mut self.outcome.usage);
        total.fuel = total.fuel.saturating_add(usage.fuel);
        total.memory = total.memory.max(usage.memory);
        total.log.extend(usage.log);
        policy
    }
}

pub(super) fn numbered<T>(questions: &[T]) -> impl Iterator<Item = (QuestionIndex, &T)> {
    IndexSlice::new(questions).iter_enumerated()
}

/// Applies the config's `maxHold` to a ruling. It does not limit a stop, nor a hold whose reason
/// has no known start.
fn apply_max_hold(
    ruling: Ruling,
    plugin: &Plugin,
    evaluation: &Evaluation,
    node: &Node,
    reason: &Reason,
) -> Said {
    let (message, until) = match (ruling.stop, ruling.denial) {
        (Some(message), _) if plugin.may_stop => return Said::Denies { message, until: None },
        (Some(message), _) => (message, None),
        (None, Some(denial)) => denial,
        (None, None) => return Said::Allows,
    };
    // A time that has passed did not lift the hold, so it says nothing.
    let until = until.filter(|until| *until > evaluation.now());
    let lapses_at = end_of_max_hold(plugin, evaluation, node, reason);
    match lapses_at {
        Some(at) if at <= evaluation.now() => Said::Lapsed { message, at },
        _ => Said::Denies { message, until: until.into_iter().chain(lapses_at).min() },
    }
}

fn end_of_max_hold(
    plugin: &Plugin,
    evaluation: &Evaluation,
    node: &Node,
    reason: &Reason,
) -> Option<Time> {
    let most = plugin.max_hold?;
    let since = match reason {
        Reason::Underutilized if plugin.team.is_some() => evaluation.underutilized_since(node),
        _ => evaluation.reason_since(node, reason),
    };
    since?.checked_add_signed(most)
}
