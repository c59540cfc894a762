//! Spares a plugin that keeps no notes the calls whose answers are known.
//!
//! Invariant: an answer is given again only while all that its call has read is the same, so a plan is
//! the same with or without kept answers, apart from the fuel and the memory that it reports.
//!
//! Within a pass, nodes that agree in all that was read of them share one answer. From pass to pass,
//! answers and the instance are kept only for a plugin that [`Plugin::keeping_answers`] has made.

mod answers;

use std::sync::{Arc, Mutex, PoisonError};

use answers::{Answer, Answers, Basis, Question};

use super::policy::Fresh;
use super::reads::{Read, ReadSet};
use super::{
    Checklist, Evaluation, Failure, Hook, Plugin, Policy, Proposals, Rating, Registration, Ruling,
    Usage,
};
use crate::cluster::{Fact, Node, Reason};

/// What one pass of a plugin leaves for the next.
#[derive(Default)]
#[doc(hidden)]
pub struct Kept {
    answers: Answers,
    instance: Option<Instance>,
    /// The facts that the answers and the instance have seen, in config order.
    facts: Vec<Fact>,
}

/// A started policy, and what it may remember of its reads.
struct Instance {
    policy: Box<dyn Policy + Send>,
    /// The picks and the cluster, if it has read them. Those count as read by all its later calls.
    remembers: ReadSet,
    /// Bit `n` is set once it has read the fact at index `n`.
    facts: u64,
    has_served_another_pass: bool,
}

/// A policy that is called only where its answer is not known.
pub(super) struct KeepingPolicy {
    fresh: Arc<Fresh>,
    registration: Registration,
    kept: Kept,
    /// The instance that has been started or resumed in this pass.
    running: Option<Instance>,
    /// Where `kept` goes at the end of the pass.
    home: Option<Arc<Mutex<Kept>>>,
    /// What a resumed instance used in this pass, before it crashed and was replaced.
    of_replaced: Usage,
}

impl Kept {
    /// Forgets what rests on a fact that has changed, and on nodes that are gone.
    fn follow(&mut self, evaluation: &Evaluation) {
        let mut changed = 0;
        for (index, fact) in evaluation.facts_unwatched().iter().enumerate() {
            if self.facts.get(index).is_none_or(|known| !known.reads_the_same_as(fact)) {
                changed |= 1 << index;
            }
        }
        if changed != 0 {
            self.facts = evaluation.facts_unwatched().into();
            self.answers.forget_facts(changed);
            self.instance.take_if(|instance| instance.facts & changed != 0);
        }
        self.answers.begin_pass(evaluation.cluster_unwatched().nodes().len());
    }
}

impl KeepingPolicy {
    pub(super) fn new(plugin: &Plugin, evaluation: &Evaluation) -> Self {
        let mut kept = plugin.kept.as_deref().map_or_else(Kept::default, |home| {
            std::mem::take(&mut *home.lock().unwrap_or_else(PoisonError::into_inner))
        });
        kept.follow(evaluation);
        let mut policy = Self {
            fresh: plugin.fresh.clone(),
            registration: plugin.registration.clone(),
            kept,
            running: None,
            home: plugin.kept.clone(),
            of_replaced: Usage::default(),
        };
        // With nothing kept it is sure to be called, and the caller may have a spare thread now.
        if policy.home.is_none() {
            policy.instance(evaluation);
        }
        policy
    }

    fn instance(&mut self, evaluation: &Evaluation) -> &mut Instance {
        self.running.get_or_insert_with(|| {
            if let Some(mut instance) = self.kept.instance.take()
                && instance.policy.resume(evaluation)
            {
                return Instance { has_served_another_pass: true, ..instance };
            }
            Instance {
                policy: (self.fresh)(Some(evaluation)),
                remembers: ReadSet::default(),
                facts: 0,
                has_served_another_pass: false,
            }
        })
    }

    /// Leaves what is kept for the next pass.
    fn hand_back(&mut self) {
        if let Some(home) = self.home.take() {
            *home.lock().unwrap_or_else(PoisonError::into_inner) = std::mem::take(&mut self.kept);
        }
    }

    /// Calls the policy, and returns what its answer rests on.
    fn call<T: Default>(
        &mut self,
        evaluation: &Evaluation,
        node: &Node,
        hook: &impl Fn(&mut dyn Policy, &mut T) -> Result<(), Failure>,
    ) -> Result<(T, Basis), Failure> {
        let tells_reads = self.registration.tells_reads;
        let (instance, mut answer) = (self.instance(evaluation), T::default());
        evaluation.reads().begin_call(node.index);
        let result = hook(instance.policy.as_mut(), &mut answer);
        let mut reads = evaluation.reads().end_call();
        if !tells_reads {
            reads.set.add(Read::Node);
        }
        instance.facts |= reads.facts;
        for read in [Read::Picks, Read::Cluster] {
            if reads.set.has(read) || instance.remembers.has(read) {
                reads.set.add(read);
                instance.remembers.add(read);
            }
        }
        match result {
            Ok(()) => Ok((answer, Basis { reads, picks: evaluation.picks_version() })),
            Err(failure @ Failure::Node(_)) => Err(failure),
            // What the instance has piled up in earlier passes must not count against its limits.
            Err(Failure::Crash(_)) if instance.has_served_another_pass => {
                self.of_replaced = instance.policy.finish();
                self.running = None;
                self.call(evaluation, node, hook)
            }
            Err(failure) => {
                // With answers in hand, the next pass would get further on its fuel than a fresh one.
                self.home = None;
                Err(failure)
            }
        }
    }

    fn answer<T: Answer>(
        &mut self,
        evaluation: &Evaluation,
        question: Question<'_>,
        hook: impl Fn(&mut dyn Policy, &mut T) -> Result<(), Failure>,
    ) -> Result<T, Failure> {
        if let Some(known) = self.kept.answers.get(evaluation, question) {
            return Ok(known);
        }
        let (answer, basis) = self.call(evaluation, question.node, &hook)?;
        self.kept.answers.put(evaluation, question, &answer, basis, self.home.is_some());
        Ok(answer)
    }
}

/// The answers also outlast a pass that is begun again, and so never finished.
impl Drop for KeepingPolicy {
    fn drop(&mut self) {
        self.hand_back();
    }
}

#[deny(clippy::missing_trait_methods, reason = "a hook that is not passed on would be skipped")]
impl Policy for KeepingPolicy {
    fn registration(&self) -> Registration {
        self.registration.clone()
    }

    fn reasons(
        &mut self,
        evaluation: &Evaluation,
        node: &Node,
        proposals: &mut Proposals,
    ) -> Result<(), Failure> {
        let question = Question { hook: Hook::Reasons, node, reason: None };
        *proposals = self.answer(evaluation, question, |policy, answer| {
            policy.reasons(evaluation, node, answer)
        })?;
        Ok(())
    }

    fn veto(
        &mut self,
        evaluation: &Evaluation,
        node: &Node,
        reason: &Reason,
        ruling: &mut Ruling,
    ) -> Result<(), Failure> {
        let question = Question { hook: Hook::Veto, node, reason: Some(reason) };
        *ruling = self.answer(evaluation, question, |policy, answer| {
            policy.veto(evaluation, node, reason, answer)
        })?;
        Ok(())
    }

    fn score(
        &mut self,
        evaluation: &Evaluation,
        node: &Node,
        reason: &Reason,
        rating: &mut Rating,
    ) -> Result<(), Failure> {
        let question = Question { hook: Hook::Score, node, reason: Some(reason) };
        *rating = self.answer(evaluation, question, |policy, answer| {
            policy.score(evaluation, node, reason, answer)
        })?;
        Ok(())
    }

    /// Few nodes are prepared at once, so these answers are not kept.
    fn prepare(
        &mut self,
        evaluation: &Evaluation,
        node: &Node,
        reason: &Reason,
        checklist: &mut Checklist,
    ) -> Result<(), Failure> {
        (*checklist, _) = self.call(evaluation, node, &|policy, answer| {
            policy.prepare(evaluation, node, reason, answer)
        })?;
        Ok(())
    }

    fn finish(&mut self) -> Usage {
        let mut usage = match &mut self.running {
            Some(instance) => instance.policy.finish(),
            None => (self.fresh)(None).finish(),
        };
        usage.fuel += self.of_replaced.fuel;
        usage.log.splice(..0, std::mem::take(&mut self.of_replaced.log));
        let is_reusable = |instance: &mut Instance| instance.remembers == ReadSet::default();
        if self.home.is_some()
            && let Some(instance) = self.running.take_if(is_reusable)
        {
            self.kept.instance = Some(instance);
        }
        self.hand_back();
        usage
    }

    fn resume(&mut self, _: &Evaluation) -> bool {
        false
    }
}
