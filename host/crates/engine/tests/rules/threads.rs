//! A large plan spreads over threads and asks plugins in batches, and none of that may show.

use std::sync::{Arc, Mutex};

use mortise_engine::cluster::{Node, Reason};
use mortise_engine::plan::{
    Evaluation, Failure, Plugin, Policy, Proposals, Rating, Registration, Ruling, Verdict,
};
use mortise_engine::time::Duration;

use crate::support::*;

/// Well over the number from which a plan uses threads.
const NODES: usize = 450;

fn number(node: &Node) -> usize {
    node.name().trim_start_matches('n').parse().unwrap()
}

fn drifted_pool(limit: &str) -> Scenario {
    let nodes = (0..NODES).map(|number| node(&format!("n{number:03}")).drifted());
    cluster![pool("general").limit(limit)].with_all(nodes)
}

/// It notes each node that its veto is asked about, with the number of picks that it saw.
#[derive(Clone)]
struct Witness {
    denies: fn(usize, usize) -> bool,
    crashes_at: Option<usize>,
    calls: Arc<Mutex<Vec<(usize, usize)>>>,
}

impl Witness {
    fn denying(denies: fn(usize, usize) -> bool) -> Self {
        Self { denies, crashes_at: None, calls: Arc::default() }
    }
}

impl Policy for Witness {
    fn registration(&self) -> Registration {
        Registration::new().veto("Drifted")
    }

    fn veto(
        &mut self,
        evaluation: &Evaluation,
        node: &Node,
        _: &Reason,
        ruling: &mut Ruling,
    ) -> Result<(), Failure> {
        let (node, picks) = (number(node), evaluation.picks().len());
        self.calls.lock().unwrap().push((node, picks));
        if (self.denies)(node, picks) {
            ruling.deny("no", None);
        }
        if self.crashes_at == Some(node) { Err(Failure::Crash("boom".into())) } else { Ok(()) }
    }
}

#[test]
fn every_veto_sees_every_candidate_in_turn_with_the_picks_before_it() {
    for budget in [0, 5, NODES] {
        let witnesses = [
            Witness::denying(|node, _| node % 3 > 0),
            Witness::denying(|_, _| false),
            Witness::denying(|node, picks| picks >= 20 && node != 444),
        ];
        let names = ["a", "b", "c"];
        let scenario = (names.iter().zip(&witnesses))
            .fold(drifted_pool(&budget.to_string()), |scenario, (name, witness)| {
                scenario.plugin(Plugin::new(name, witness.clone()))
            });
        let (plan, mut picks, mut calls) = (scenario.plan().plan, 0, Vec::new());
        for (node, planned) in plan.nodes.iter().enumerate() {
            calls.push((node, picks));
            let denying = names.iter().zip(&witnesses).filter(|(_, it)| (it.denies)(node, picks));
            let mut holders: Vec<_> = denying.map(|(name, _)| *name).collect();
            if picks >= budget {
                holders.push("general");
            }
            assert_eq!(Vec::from_iter(planned.blockers.iter().map(|each| each.by())), holders);
            assert_eq!(planned.verdict == Verdict::Disrupt, holders.is_empty());
            if holders.is_empty() {
                picks += 1;
            }
        }
        assert_eq!(picks, budget.min(21));
        for witness in &witnesses {
            assert_eq!(*witness.calls.lock().unwrap(), calls);
        }
    }
}

#[test]
fn a_crash_in_a_batch_voids_the_picks_before_it_and_spares_the_other_plugins() {
    let crashing = Witness { crashes_at: Some(400), ..Witness::denying(|_, _| false) };
    let answer = drifted_pool("5")
        .plugin(Plugin::new("odd", Witness::denying(|node, _| node % 2 == 1)))
        .plugin(Plugin::new("crashing", crashing))
        .plan();
    assert_eq!(answer.picked(), [""; 0]);
    let failures = answer.plan.plugins.iter().map(|each| Some(&*each.failure.as_ref()?.node));
    assert_eq!(Vec::from_iter(failures), [None, Some("n400")]);
    for (node, planned) in answer.plan.nodes.iter().enumerate() {
        let holders = Vec::from_iter(planned.blockers.iter().map(|each| each.by()));
        assert_eq!(holders, ["odd", "crashing"][1 - node % 2..]);
    }
}

#[test]
fn a_crash_at_a_question_that_an_earlier_crash_takes_away_does_not_count() {
    // Once the early one has crashed nothing is picked, so the late one has no cause to.
    #[derive(Clone)]
    struct FailsAfterPicks(Failure);
    impl Policy for FailsAfterPicks {
        fn registration(&self) -> Registration {
            Registration::new().veto("Drifted")
        }

        fn veto(
            &mut self,
            evaluation: &Evaluation,
            node: &Node,
            _: &Reason,
            ruling: &mut Ruling,
        ) -> Result<(), Failure> {
            if evaluation.picks().is_empty() {
                return Ok(());
            }
            ruling.deny("one is enough", None);
            if number(node) == 400 { Err(self.0.clone()) } else { Ok(()) }
        }
    }
    let out_of_time = Failure::OutOfTime(Duration::seconds(1));
    // Under the first budget the late one is asked in a batch, and under the second ahead of the other.
    for budget in ["1", "100%"] {
        for failure in [Failure::Crash("boom".into()), out_of_time.clone()] {
            let early = Witness { crashes_at: Some(300), ..Witness::denying(|_, _| false) };
            let plan = drifted_pool(budget)
                .plugin(Plugin::new("late", FailsAfterPicks(failure)))
                .plugin(Plugin::new("early", early))
                .plan()
                .plan;
            let failures = plan.plugins.iter().map(|each| Some(&*each.failure.as_ref()?.node));
            assert_eq!(Vec::from_iter(failures), [None, Some("n300")], "{budget}");
        }
    }
}

#[test]
fn a_thread_of_the_callers_pool_takes_up_no_other_job_while_it_plans() {
    use rayon::prelude::*;

    let (lock, pool) = (Mutex::new(()), rayon::ThreadPoolBuilder::new().num_threads(1));
    pool.build().unwrap().install(|| {
        (0..8).into_par_iter().with_max_len(1).for_each(|_| {
            let _guard = lock.try_lock().expect("the job that holds the lock has not returned");
            assert_eq!(drifted_pool("5").plan().picked().len(), 5);
        });
    });
}

/// It proposes and scores every node whose number is a multiple of its own.
#[derive(Clone)]
struct Multiples(usize);

impl Policy for Multiples {
    fn registration(&self) -> Registration {
        Registration::new().propose("Multiple").score()
    }

    fn reasons(
        &mut self,
        _: &Evaluation,
        node: &Node,
        proposals: &mut Proposals,
    ) -> Result<(), Failure> {
        if number(node).is_multiple_of(self.0) {
            proposals.propose("Multiple", format!("of {}", self.0));
        }
        Ok(())
    }

    fn score(
        &mut self,
        _: &Evaluation,
        node: &Node,
        _: &Reason,
        rating: &mut Rating,
    ) -> Result<(), Failure> {
        rating.set(if number(node).is_multiple_of(self.0) { self.0 as i32 } else { 0 });
        Ok(())
    }
}

#[test]
fn reasons_and_scores_come_together_in_config_order() {
    let nodes = (0..NODES).map(|number| node(&format!("n{number:03}")));
    let answer = cluster![pool("general").limit("0")]
        .with_all(nodes)
        .plugin(Plugin::new("three", Multiples(3)))
        .plugin(Plugin::new("two", Multiples(2)).weight(10))
        .plan();
    for (node, planned) in answer.plan.nodes.iter().enumerate() {
        let cause = planned.cause.as_ref().map(ToString::to_string);
        let expected = match (node % 3, node % 2) {
            (0, 0) => (Some("three: of 3"), 23),
            (0, _) => (Some("three: of 3"), 3),
            (_, 0) => (Some("two: of 2"), 20),
            _ => (None, 0),
        };
        assert_eq!((cause.as_deref(), planned.score), expected, "{node}");
    }
}
