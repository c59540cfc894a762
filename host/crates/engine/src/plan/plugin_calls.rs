//! Asks the plugins, and puts their answers together in config order.
//!
//! Between two picks, no plugin sees anything of another's answers. So each goes through a batch of
//! questions by itself, and which one is faster never shows in a plan.

use index_vec::{IndexVec, index_vec};
use rayon::prelude::*;

use super::explanation::Trace;
use super::running_plugin::numbered;
use super::running_plugin::{Halt, Question, QuestionIndex, RunningPlugin};
use super::{Evaluation, Plugin, PluginOutcome, Policy};
use crate::cluster::Text;
use crate::cluster::{Node, Reason};
use crate::rules::{Blocker, Cause, Task, WantedStep};
use crate::time::Time;
use foldhash::HashMap;

/// With this many nodes or questions, it pays to wake another thread.
pub(super) const MANY_NODES: usize = 200;

index_vec::define_index_type! {
    /// The index of a plugin among those that take part in a pass.
    struct PluginIndex = usize;
}

/// The plugins that take part in one pass, in config order.
pub(super) struct PluginCalls<'a> {
    plugins: IndexVec<PluginIndex, RunningPlugin<'a>>,
    pub(super) trace: Trace,
    /// Every candidate will be scored and judged, so a plugin can start before its first question.
    pub(super) starts_plugins_early: bool,
    /// A veto reads the command that replaces a node, so each candidate is simulated before it is asked.
    pub(super) reads_commands: bool,
    /// The plugin that last held a node. It is the likeliest to hold the next.
    last_to_veto: Option<PluginIndex>,
    /// The plugins that are not a team's.
    of_operator: Vec<PluginIndex>,
    /// The teams' policies, by their namespaces. A question reaches only those that have a pod on its node.
    of_teams: HashMap<Text, Vec<PluginIndex>>,
    /// How many of the open questions have been handed to the plugins.
    dispatched: usize,
}

/// What the plugins propose for one node.
#[derive(Default)]
pub(super) struct Proposed {
    pub(super) reasons: Vec<(Reason, Cause)>,
    /// A plugin failed to answer.
    pub(super) is_partial: bool,
}

impl Proposed {
    pub(super) fn has(&self, reason: &Reason) -> bool {
        self.reasons.iter().any(|(proposed, _)| proposed == reason)
    }
}

/// How the plugins fared in a pass.
pub(crate) struct Finished {
    pub(crate) outcomes: Vec<PluginOutcome>,
    /// Freeing the policies' memory takes a while, so the caller chooses when to drop them.
    _policies: Vec<Box<dyn Policy + Send>>,
}

impl Finished {
    pub(super) fn into_outcomes(self) -> Vec<PluginOutcome> {
        self.outcomes
    }
}

impl<'a> PluginCalls<'a> {
    pub(super) fn new(plugins: &[&'a Plugin]) -> Self {
        let plugins = IndexVec::from_iter(plugins.iter().copied().map(RunningPlugin::new));
        let (mut of_operator, mut of_teams) = (Vec::new(), HashMap::<_, Vec<_>>::default());
        for (plugin_index, running) in plugins.iter_enumerated() {
            match &running.plugin.team {
                Some(team) => of_teams.entry(team.clone()).or_default().push(plugin_index),
                None => of_operator.push(plugin_index),
            }
        }
        Self {
            plugins,
            of_operator,
            of_teams,
            dispatched: 0,
            trace: Trace::default(),
            starts_plugins_early: false,
            reads_commands: false,
            last_to_veto: None,
        }
    }

    /// Gives each plugin that has not crashed a fresh start.
    pub(super) fn restart(&mut self) {
        (self.last_to_veto, self.dispatched) = (None, 0);
        for running in &mut self.plugins {
            running.restart();
        }
    }

    /// Call this after picks were taken back. A plugin that has read them may have kept notes, so
    /// it starts anew.
    pub(super) fn forget_picks(&mut self) {
        for running in &mut self.plugins {
            if running.has_read_picks {
                running.forget();
            }
        }
    }

    pub(super) fn finish(self) -> Finished {
        let (outcomes, policies): (_, Vec<_>) =
            self.plugins.into_iter().map(RunningPlugin::finish).unzip();
        Finished { outcomes, _policies: policies.into_iter().flatten().collect() }
    }

    pub(super) fn has_crash(&self) -> bool {
        self.plugins.iter().any(|running| running.crash().is_some())
    }

    /// The first time at which a veto that has allowed the node says that its answer may change.
    pub(super) fn allowed_until(&self, node: &Node) -> Option<Time> {
        self.plugins
            .iter()
            .filter_map(|running| running.allows_until.get(&node.index).copied())
            .min()
    }

    /// Returns what is proposed for each of these nodes. Of two plugins that propose the same
    /// reason, the first gives the cause.
    pub(super) fn proposals(
        &mut self,
        evaluation: &Evaluation,
        nodes: &[&Node],
    ) -> Result<Vec<Proposed>, Halt> {
        let starts_early = self.starts_plugins_early;
        let answers = self.ask_all(evaluation, nodes.len(), |running, evaluation, trace| {
            if starts_early {
                running.start_for_candidates(evaluation, nodes);
            }
            running.proposals(evaluation, nodes, trace)
        })?;
        let mut all: IndexVec<QuestionIndex, _> =
            nodes.iter().map(|_| Proposed::default()).collect();
        for (running, answers) in self.plugins.iter().zip(answers) {
            for (question_index, answer) in answers {
                let proposed = &mut all[question_index];
                proposed.is_partial |= answer.is_partial;
                for (reason, message) in answer.reasons {
                    if !proposed.has(&reason) {
                        let plugin = running.plugin.name.clone();
                        proposed.reasons.push((reason, Cause::Proposed { plugin, message }));
                    }
                }
            }
        }
        Ok(all.raw)
    }

    /// Returns the sum of the weighted scores for each question.
    pub(super) fn scores(
        &mut self,
        evaluation: &Evaluation,
        questions: &[Question<'_>],
    ) -> Result<Vec<i64>, Halt> {
        let scores = self.ask_all(evaluation, questions.len(), |running, evaluation, trace| {
            running.scores(evaluation, questions, trace)
        })?;
        let mut sums: IndexVec<QuestionIndex, i64> = index_vec![0; questions.len()];
        for (question_index, score) in scores.into_iter().flatten() {
            sums[question_index] += score;
        }
        Ok(sums.raw)
    }

    /// Returns the vetoes that hold the node of each question, in config order.
    pub(super) fn vetoes(
        &mut self,
        evaluation: &Evaluation,
        questions: &[Question<'_>],
    ) -> Result<Vec<Vec<Blocker>>, Halt> {
        self.dispatch(questions);
        self.dispatched = 0;
        let vetoes = self.ask_all(evaluation, questions.len(), |running, evaluation, trace| {
            running.rule_on(evaluation, questions, trace);
            running.take_vetoes()
        })?;
        let mut all: IndexVec<QuestionIndex, _> = index_vec![Vec::new(); questions.len()];
        for (plugin_index, vetoes) in self.plugins.indices().zip(vetoes) {
            for (question_index, veto) in vetoes {
                all[question_index].push(veto);
                if question_index == all.last_idx() {
                    self.last_to_veto = Some(plugin_index);
                }
            }
        }
        Ok(all.raw)
    }

    /// Hands each question that is new to the plugins whose vetoes it may be for.
    fn dispatch(&mut self, questions: &[Question<'_>]) {
        for (question_index, (node, _)) in numbered(questions).skip(self.dispatched) {
            let pods = if self.of_teams.is_empty() { &[] } else { node.pods() };
            let namespaces =
                pods.chunk_by(|a, b| a.namespace == b.namespace).map(|pods| &pods[0].namespace);
            let of_teams =
                namespaces.filter_map(|namespace| self.of_teams.get(namespace)).flatten();
            for &plugin_index in self.of_operator.iter().chain(of_teams) {
                self.plugins[plugin_index].unasked.push(question_index);
            }
        }
        self.dispatched = questions.len();
    }

    pub(super) fn vetoes_of(
        &mut self,
        evaluation: &Evaluation,
        node: &Node,
        reason: &Reason,
    ) -> Result<Vec<Blocker>, Halt> {
        Ok(self.vetoes(evaluation, &[(node, reason.clone())])?.concat())
    }

    /// Whether any plugin may want steps for this node.
    pub(super) fn prepares(&self, node: &Node, now: Time) -> bool {
        self.of_operator
            .iter()
            .any(|&plugin_index| self.plugins[plugin_index].plugin.prepares(node, now))
    }

    /// Returns the steps that the plugins want for a node, and the failures that hold it. Of two plugins
    /// that want the same step, the first sets its times.
    pub(super) fn steps(
        &mut self,
        evaluation: &Evaluation,
        node: &Node,
        reason: &Reason,
    ) -> Result<(Vec<WantedStep>, Vec<Blocker>), Halt> {
        let answers = self.ask_all(evaluation, 1, |running, evaluation, trace| {
            running.steps(evaluation, node, reason, trace)
        })?;
        let (mut wanted, mut failures) = (Vec::new(), Vec::new());
        let mut seen = foldhash::HashSet::default();
        for (running, answer) in self.plugins.iter().zip(answers) {
            let is_ahead = !node.is_leaving()
                && reason.is_steerable()
                && reason.is_bound_by(&running.plugin.registration.prepares);
            match answer {
                Some(Ok(steps)) => {
                    for step in steps {
                        let is_wait = matches!(step.task, Task::Wait { .. });
                        if (is_ahead || step.task.stage() > 0)
                            && (is_wait || seen.insert((step.task.kind(), step.pod_index)))
                        {
                            wanted.push(WantedStep { step, is_ahead });
                        }
                    }
                }
                Some(Err(blocker)) if is_ahead => failures.push(blocker),
                _ => {}
            }
        }
        Ok((wanted, failures))
    }

    /// Whether the plugin that last held a node holds the last of these too, so that the others
    /// need not be asked yet. [`Self::vetoes`] must follow before any pick, with these questions first.
    pub(super) fn last_veto_holds_too(
        &mut self,
        evaluation: &Evaluation,
        questions: &[Question<'_>],
    ) -> bool {
        let Some(plugin_index) = self.last_to_veto else { return false };
        self.dispatch(questions);
        self.plugins[plugin_index].rule_on(evaluation, questions, &self.trace)
    }

    /// Runs `ask` for each plugin, on a thread of its own where the questions are many.
    fn ask_all<T: Send>(
        &mut self,
        evaluation: &Evaluation,
        questions: usize,
        ask: impl Fn(&mut RunningPlugin<'a>, &Evaluation, &Trace) -> T + Sync,
    ) -> Result<Vec<T>, Halt> {
        let Self { plugins, trace, .. } = self;
        // Every plugin is asked to the end, so that a crash does not depend on another's speed.
        let answers: Vec<_> = if questions >= MANY_NODES {
            (plugins.raw.par_iter_mut().with_max_len(1))
                .map(|running| ask(running, &evaluation.with_own_reads(), trace))
                .collect()
        } else {
            plugins.iter_mut().map(|running| ask(running, evaluation, trace)).collect()
        };
        for running in plugins {
            trace.answers.append(&mut running.traced);
        }
        match self.first_halt() {
            Some(halt) => Err(halt),
            None => Ok(answers),
        }
    }

    /// Returns the halt at the earliest question, and of those the first in config order. A later
    /// halt is forgotten, since the question that led to it may not come up once the pass has started
    /// again.
    fn first_halt(&mut self) -> Option<Halt> {
        let halted =
            self.plugins.iter_mut().filter_map(|running| Some((running.halt.take()?, running)));
        let mut halted = Vec::from_iter(halted);
        halted.sort_by_key(|((question_index, _), _)| *question_index);
        let mut halted = halted.into_iter();
        let ((_, first), _) = halted.next()?;
        for (_, running) in halted {
            *running = RunningPlugin::new(running.plugin);
        }
        Some(first)
    }
}
