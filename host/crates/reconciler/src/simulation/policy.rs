//! The config that the replicas run with, and a plugin that follows labels, the clock and the history.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{LazyLock, Mutex};

use mortise_engine::cluster::preparation::{ASK_FIRST, START_FIRST};
use mortise_engine::cluster::{Limit, Node, Reason};
use mortise_engine::loaded_config::LoadedConfig;
use mortise_engine::plan::{
    Checklist, Evaluation, Failure, Plugin, Policy, Proposals, Registration, Ruling,
};
use mortise_engine::rules::{Disruption, Safety, Scope};
use mortise_engine::time::{Duration, Time};

use super::workloads::BUSY;
use super::{SECOND, START, configs};

/// The plugin's reason, and the label that calls for it.
pub(super) const OLD: &str = "Old";
pub(super) const VETO: &str = "veto";
/// The label of a node that the veto wants to be asked about again in 5 s.
pub(super) const UNSURE: &str = "unsure";

/// Nothing may start in these. The second is shorter than a permit.
pub(super) const FREEZES: [Range<u64>; 2] = [60 * SECOND..100 * SECOND, 130 * SECOND..138 * SECOND];
/// Under a rate, this many nodes with pods may start in [`RATE_SPAN`], in all pools together.
pub(super) const RATE_NODES: usize = 2;
pub(super) const RATE_SPAN: u64 = 40 * SECOND;
pub(super) const STEP_TIMEOUT: u64 = 25 * SECOND;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Policies {
    /// The budget for drift with the plugin's reason, and that for `Underutilized`.
    pub(super) nodes: usize,
    /// Whether the budgets count across the pools.
    pub(super) is_shared: bool,
    pub(super) has_freezes: bool,
    pub(super) has_rate: bool,
    /// Whether the plugin cordons, waits, asks and starts successors.
    pub(super) prepares: bool,
}

fn time_of(clock: u64) -> Time {
    *START + Duration::milliseconds(clock as i64)
}

impl Policy for Policies {
    fn registration(&self) -> Registration {
        let registration =
            Registration::new().propose(OLD).veto("Drifted").veto("Empty").veto("Underutilized");
        if self.prepares {
            registration.prepare("Drifted").start_successors().ask_owners()
        } else {
            registration
        }
    }

    fn prepare(
        &mut self,
        _: &Evaluation,
        node: &Node,
        _: &Reason,
        checklist: &mut Checklist,
    ) -> Result<(), Failure> {
        let timeout = Duration::milliseconds(STEP_TIMEOUT as i64);
        checklist.cordon();
        if node.label(BUSY).is_some() {
            checklist.wait("it is busy", timeout);
        }
        for pod in node.pods() {
            if pod.label(ASK_FIRST).is_some() {
                checklist.ask(pod, timeout);
            }
            if pod.label(START_FIRST).is_some() {
                checklist.start_successor(pod, Duration::seconds(1), timeout);
            }
        }
        Ok(())
    }

    fn reasons(
        &mut self,
        _: &Evaluation,
        node: &Node,
        answer: &mut Proposals,
    ) -> Result<(), Failure> {
        if node.label(OLD).is_some() {
            answer.propose(OLD, "it is old");
        }
        Ok(())
    }

    fn veto(
        &mut self,
        evaluation: &Evaluation,
        node: &Node,
        reason: &Reason,
        answer: &mut Ruling,
    ) -> Result<(), Failure> {
        let now = evaluation.now();
        let of_pods = || node.pods().iter().find_map(|pod| pod.label(VETO));
        if node.label(VETO).or_else(of_pods).is_some() {
            answer.deny("it is busy", None);
        }
        if node.label(UNSURE).is_some() {
            answer.ask_again_at(now + Duration::seconds(5));
        }
        let freezes = if self.has_freezes { &FREEZES[..] } else { &[] };
        for freeze in freezes {
            match (time_of(freeze.start), time_of(freeze.end)) {
                (start, _) if now < start => answer.ask_again_at(start),
                (_, end) if now < end => answer.deny("it is frozen", Some(end)),
                _ => {}
            }
        }
        if self.has_rate && *reason != Reason::Empty {
            let span = Duration::milliseconds(RATE_SPAN as i64);
            let counts = |disruption: &&Disruption| {
                disruption.reason() != Some(&Reason::Empty) && disruption.started_at() > now - span
            };
            let mut recent = evaluation.history().iter().chain(evaluation.picks()).filter(counts);
            let gap = evaluation.history_gap_end().filter(|end| *end > now - span);
            if let Some(start) = gap.or(recent.nth_back(RATE_NODES - 1).map(Disruption::started_at))
            {
                answer.deny("the rate is reached", Some(start + span));
            }
        }
        Ok(())
    }
}

impl Policies {
    pub(super) fn config(self) -> LoadedConfig {
        static LOADED: LazyLock<Mutex<BTreeMap<Policies, LoadedConfig>>> =
            LazyLock::new(Mutex::default);
        LOADED.lock().unwrap().entry(self).or_insert_with(|| self.load()).clone()
    }

    fn load(self) -> LoadedConfig {
        let scope = if self.is_shared { Scope::Cluster } else { Scope::NodePool };
        let reasons = [Reason::Drifted, Reason::Underutilized];
        let mut config = configs::with_budgets(self.nodes as u32, &reasons, scope);
        config.settings.safety =
            Safety { min_node_age: Duration::zero(), max_per_day: Limit::Nodes(1000) };
        config.plugins.push(Plugin::new("labels", self));
        config
    }
}
