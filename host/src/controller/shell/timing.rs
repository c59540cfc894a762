//! Measures the time that each plugin takes. A plan may not read a clock, so this is done from
//! outside, by a wrapper around each plugin's policy.

use std::sync::Arc;
use std::time::{Duration, Instant};

use mortise_engine::cluster::{Node, Reason};
use mortise_engine::plan::{
    Checklist, Evaluation, Failure, Plugin, Policy, Proposals, Rating, Registration, Ruling, Usage,
};

use super::metrics::Metrics;

/// Makes the plugin add all the time that it takes to the metrics.
pub(super) fn measure(plugin: &mut Plugin, metrics: Arc<Metrics>) {
    let fresh = plugin.fresh.clone();
    let name = plugin.name.clone();
    plugin.fresh = Arc::new(move |evaluation| {
        let started = Instant::now();
        Box::new(Timed {
            policy: fresh(evaluation),
            name: name.clone(),
            metrics: metrics.clone(),
            spent: started.elapsed(),
        })
    });
}

struct Timed {
    policy: Box<dyn Policy + Send>,
    name: Arc<str>,
    metrics: Arc<Metrics>,
    spent: Duration,
}

impl Timed {
    fn time<T>(&mut self, call: impl FnOnce(&mut dyn Policy) -> T) -> T {
        let started = Instant::now();
        let answer = call(self.policy.as_mut());
        self.spent += started.elapsed();
        answer
    }
}

#[deny(
    clippy::missing_trait_methods,
    reason = "the controller would skip a hook that is not passed on"
)]
impl Policy for Timed {
    fn registration(&self) -> Registration {
        self.policy.registration()
    }

    fn reasons(
        &mut self,
        evaluation: &Evaluation,
        node: &Node,
        answer: &mut Proposals,
    ) -> Result<(), Failure> {
        self.time(|policy| policy.reasons(evaluation, node, answer))
    }

    fn veto(
        &mut self,
        evaluation: &Evaluation,
        node: &Node,
        reason: &Reason,
        answer: &mut Ruling,
    ) -> Result<(), Failure> {
        self.time(|policy| policy.veto(evaluation, node, reason, answer))
    }

    fn score(
        &mut self,
        evaluation: &Evaluation,
        node: &Node,
        reason: &Reason,
        answer: &mut Rating,
    ) -> Result<(), Failure> {
        self.time(|policy| policy.score(evaluation, node, reason, answer))
    }

    fn prepare(
        &mut self,
        evaluation: &Evaluation,
        node: &Node,
        reason: &Reason,
        answer: &mut Checklist,
    ) -> Result<(), Failure> {
        self.time(|policy| policy.prepare(evaluation, node, reason, answer))
    }

    fn finish(&mut self) -> Usage {
        self.metrics.count_plugin_time(&self.name, std::mem::take(&mut self.spent));
        self.policy.finish()
    }

    fn resume(&mut self, evaluation: &Evaluation) -> bool {
        self.policy.resume(evaluation)
    }
}

impl Drop for Timed {
    fn drop(&mut self) {
        self.metrics.count_plugin_time(&self.name, self.spent);
    }
}
