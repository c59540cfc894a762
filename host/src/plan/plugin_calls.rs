//! Asks the plugins, and puts their answers together in config order.

use rayon::prelude::*;

use super::explanation::Trace;
use super::running_plugin::{Halt, Question, RunningPlugin};
use super::{Evaluation, Plugin, PluginOutcome, Policy};
use crate::cluster::{Node, Reason};
use crate::rules::{Blocker, Cause};
use crate::time::Time;

/// From so many on, it pays to wake another thread.
pub(super) const MANY_NODES: usize = 200;

pub(super) struct PluginCalls<'a> {
    plugins: Vec<RunningPlugin<'a>>,
    pub(super) trace: Trace,
    /// Every candidate will be scored and judged, so a plugin can start before its first question.
    pub(super) starts_plugins_early: bool,
    /// A veto reads the command that replaces a node, so each candidate is simulated before it is asked.
    pub(super) reads_commands: bool,
    /// The place of the plugin that last held a node. It is the likeliest to hold the next.
    last_to_veto: Option<usize>,
}

/// What the plugins propose for one node.
#[derive(Default)]
pub(super) struct Proposed {
    pub(super) reasons: Vec<(Reason, Cause)>,
    /// A plugin failed to answer.
    pub(super) is_partial: bool,
}

/// How the plugins fared in a pass.
pub(crate) struct Finished {
    pub(crate) outcomes: Vec<PluginOutcome>,
    /// Freeing their memory takes a while, so the caller chooses when.
    _policies: Vec<Box<dyn Policy + Send>>,
}

impl Finished {
    pub(super) fn into_outcomes(self) -> Vec<PluginOutcome> {
        self.outcomes
    }
}

impl<'a> PluginCalls<'a> {
    pub(super) fn new(plugins: &[&'a Plugin]) -> Self {
        let plugins = plugins.iter().copied().map(RunningPlugin::new).collect();
        Self {
            plugins,
            trace: Trace::default(),
            starts_plugins_early: false,
            reads_commands: false,
            last_to_veto: None,
        }
    }

    /// Gives each plugin that has not crashed a fresh start.
    pub(super) fn restart(&mut self) {
        self.last_to_veto = None;
        self.plugins.iter_mut().for_each(RunningPlugin::restart);
    }

    /// Picks have been taken back. A plugin that has read them may have kept notes, and starts anew.
    pub(super) fn forget_picks(&mut self) {
        self.plugins
            .iter_mut()
            .filter(|running| running.counts_picks)
            .for_each(RunningPlugin::forget);
    }

    pub(super) fn finish(self) -> Finished {
        let (outcomes, policies): (_, Vec<_>) =
            self.plugins.into_iter().map(RunningPlugin::finish).unzip();
        Finished { outcomes, _policies: policies.into_iter().flatten().collect() }
    }

    /// Those whose vetoes are a budget of their own.
    pub(super) fn counting_picks(&self) -> impl Iterator<Item = &'a Plugin> {
        self.plugins.iter().filter(|running| running.counts_picks).map(|running| running.plugin)
    }

    /// The first time at which a veto that has allowed the node says that its answer may change.
    pub(super) fn allowed_until(&self, node: &Node) -> Option<Time> {
        self.plugins.iter().filter_map(|each| each.allows_until.get(&node.index).copied()).min()
    }

    /// For each of these nodes. Of two plugins that propose the same reason, the first gives the cause.
    pub(super) fn proposals(
        &mut self,
        evaluation: &Evaluation,
        nodes: &[&Node],
    ) -> Result<Vec<Proposed>, Halt> {
        let starts_early = self.starts_plugins_early;
        let answers =
            self.side_by_side(evaluation, nodes.len(), |running, evaluation, trace| {
                if starts_early {
                    running.start_for_candidates(evaluation, nodes);
                }
                running.proposals(evaluation, nodes, trace)
            })?;
        let mut all: Vec<_> = nodes.iter().map(|_| Proposed::default()).collect();
        for (running, answers) in self.plugins.iter().zip(answers) {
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

    /// For each question, the sum of the weighted scores.
    pub(super) fn scores(
        &mut self,
        evaluation: &Evaluation,
        questions: &[Question<'_>],
    ) -> Result<Vec<i64>, Halt> {
        let scores =
            self.side_by_side(evaluation, questions.len(), |running, evaluation, trace| {
                running.scores(evaluation, questions, trace)
            })?;
        let mut sums = vec![0; questions.len()];
        scores.into_iter().flatten().for_each(|(place, score)| sums[place] += score);
        Ok(sums)
    }

    /// For each question, all that holds its node.
    pub(super) fn vetoes(
        &mut self,
        evaluation: &Evaluation,
        questions: &[Question<'_>],
    ) -> Result<Vec<Vec<Blocker>>, Halt> {
        let vetoes =
            self.side_by_side(evaluation, questions.len(), |running, evaluation, trace| {
                running.rule_on(evaluation, questions, trace);
                running.take_vetoes()
            })?;
        let mut all = vec![Vec::new(); questions.len()];
        for (plugin, vetoes) in vetoes.into_iter().enumerate() {
            for (place, veto) in vetoes {
                all[place].push(veto);
                if place + 1 == questions.len() {
                    self.last_to_veto = Some(plugin);
                }
            }
        }
        Ok(all)
    }

    pub(super) fn vetoes_of(
        &mut self,
        evaluation: &Evaluation,
        node: &Node,
        reason: &Reason,
    ) -> Result<Vec<Blocker>, Halt> {
        Ok(self.vetoes(evaluation, &[(node, reason.clone())])?.concat())
    }

    /// Whether the plugin that last held a node holds the last of these too, so that the others
    /// need not be asked yet. [`Self::vetoes`] must follow before any pick, with these questions first.
    pub(super) fn last_veto_holds_too(
        &mut self,
        evaluation: &Evaluation,
        questions: &[Question<'_>],
    ) -> bool {
        self.last_to_veto
            .is_some_and(|place| self.plugins[place].rule_on(evaluation, questions, &self.trace))
    }

    /// Between two picks, no plugin sees anything of another's answers. So each can go through all
    /// its questions by itself, and on a thread of its own where they are many.
    fn side_by_side<T: Send>(
        &mut self,
        evaluation: &Evaluation,
        questions: usize,
        ask: impl Fn(&mut RunningPlugin<'a>, &Evaluation, &Trace) -> T + Sync,
    ) -> Result<Vec<T>, Halt> {
        let Self { plugins, trace, .. } = self;
        // Every plugin is asked to the end, so that a crash does not depend on another's speed.
        let answers: Vec<_> = match questions >= MANY_NODES {
            true => (plugins.par_iter_mut().with_max_len(1))
                .map(|running| ask(running, &evaluation.with_own_reads(), trace))
                .collect(),
            false => plugins.iter_mut().map(|running| ask(running, evaluation, trace)).collect(),
        };
        plugins.iter_mut().for_each(|running| trace.answers.append(&mut running.traced));
        self.first_halt().map_or(Ok(answers), Err)
    }

    /// By question, and then in config order. A later halt is forgotten, since the question that
    /// led to it may not come up once the pass has started again.
    fn first_halt(&mut self) -> Option<Halt> {
        let halted =
            self.plugins.iter_mut().filter_map(|running| Some((running.halt.take()?, running)));
        let mut halted = Vec::from_iter(halted);
        halted.sort_by_key(|((place, _), _)| *place);
        let mut halted = halted.into_iter();
        let ((_, first), _) = halted.next()?;
        halted.for_each(|(_, running)| *running = RunningPlugin::new(running.plugin));
        Some(first)
    }
}
