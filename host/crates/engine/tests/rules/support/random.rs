//! Random clusters whose truth is known by construction, and policies that answer at random.

use std::hash::{DefaultHasher, Hash, Hasher};

use fastrand::Rng;
use mortise_engine::cluster::Reason;
use mortise_engine::plan::{
    Checklist, Evaluation, Failure, Policy, Proposals, Rating, Registration, Ruling,
};
use mortise_engine::time::Duration;

use super::*;

pub const POOLS: [&str; 2] = ["general", "other"];

type Change = fn(Node) -> Node;

#[derive(Debug)]
pub struct World {
    /// For each pool.
    pub budgets: [Vec<Budget>; 2],
    pub nodes: Vec<Truth>,
}

#[derive(Debug)]
pub struct Budget {
    pub amount: u32,
    pub is_percent: bool,
    pub reason: Option<&'static str>,
    /// `Some` has a schedule, which is open or closed at [`NOW`].
    pub is_open: Option<bool>,
}

#[derive(Debug)]
pub struct Truth {
    pub name: String,
    pub pool: usize,
    pub is_initialized: bool,
    pub is_ready: bool,
    pub is_leaving: bool,
    pub is_expired: bool,
    pub is_drifted: bool,
    pub has_grace_period: bool,
    pub is_held: bool,
    pub age_minutes: i64,
    pub quiet_minutes: i64,
    /// Each requests one of the node's four CPUs.
    pub pods: Vec<Protection>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Protection {
    None,
    Pdb,
    Annotation,
    Timed,
}

impl World {
    pub fn new(random: &mut Rng) -> Self {
        let budgets =
            [(); 2].map(|()| (0..random.usize(0..4)).map(|_| Budget::new(random)).collect());
        Self {
            budgets,
            nodes: (0..random.usize(1..25)).map(|number| Truth::new(number, random)).collect(),
        }
    }

    pub fn scenario(&self) -> Scenario {
        let pools = POOLS.iter().zip(&self.budgets).map(|(name, budgets)| {
            pool(name)
                .consolidating()
                .consolidate_after("10m")
                .budgets(budgets.iter().map(Budget::json).collect())
        });
        cluster![pdb("guarded", 0), pdb("web", 1)]
            .with_all(pools)
            .with_all(self.nodes.iter().map(Truth::node))
    }
}

impl Budget {
    fn new(random: &mut Rng) -> Self {
        let is_percent = random.bool();
        Self {
            amount: random.u32(0..if is_percent { 101 } else { 6 }),
            is_percent,
            reason: random
                .choice([None, None, Some("Empty"), Some("Drifted"), Some("Underutilized")])
                .unwrap(),
            is_open: random.choice([None, None, Some(true), Some(false)]).unwrap(),
        }
    }

    fn json(&self) -> Value {
        json!({
            "nodes": format!("{}{}", self.amount, if self.is_percent { "%" } else { "" }),
            "reasons": self.reason.map(|reason| [reason]),
            "schedule": self.is_open.map(|is_open| if is_open { "0 11 * * *" } else { "0 10 * * *" }),
            "duration": self.is_open.map(|_| "2h"),
        })
    }
}

impl Truth {
    fn new(number: usize, random: &mut Rng) -> Self {
        use Protection::{Annotation, None, Pdb, Timed};
        let protections = [None, None, None, None, None, None, None, None, Pdb, Annotation, Timed];
        let pods = (0..random.usize(0..4)).map(|_| random.choice(protections).unwrap()).collect();
        let (age_minutes, quiet_minutes) = (random.i64(30..400), random.i64(0..100));
        let mut one_in = |odds| random.u32(..odds) == 0;
        Self {
            name: format!("n{number}"),
            pool: one_in(3).into(),
            is_initialized: !one_in(12),
            is_ready: !one_in(12),
            is_leaving: one_in(12),
            is_expired: one_in(12),
            is_drifted: one_in(3),
            has_grace_period: one_in(3),
            is_held: one_in(10),
            age_minutes,
            quiet_minutes,
            pods,
        }
    }

    fn node(&self) -> Node {
        let pods = self.pods.iter().map(|protection| match protection {
            Protection::None => pod("web"),
            Protection::Pdb => pod("guarded"),
            Protection::Annotation => pod("job").do_not_disrupt("true"),
            Protection::Timed => pod("job").do_not_disrupt("90m"),
        });
        let agent = pod("agent").cpu("0").owned_by("apps/v1", "DaemonSet");
        let plain = node(&self.name)
            .in_pool(POOLS[self.pool])
            .aged(self.age_minutes)
            .last_pod_event(self.quiet_minutes);
        let changes: [(bool, Change); 7] = [
            (!self.is_initialized, Node::uninitialized),
            (!self.is_ready, |node| node.condition("Ready", "False", 1)),
            (self.is_leaving, |node| node.leaving("Drifted")),
            (self.is_expired, Node::expired),
            (self.is_drifted, Node::drifted),
            (self.has_grace_period, Node::grace_period),
            (self.is_held, |node| node.with_node(|node| node.do_not_disrupt("true"))),
        ];
        let changes = changes.into_iter().filter(|(applies, _)| *applies);
        changes.fold(plain.pods(pods.chain([agent])), |node, (_, change)| change(node))
    }
}

/// Uses all three hooks. Its answers are fixed by its seed, so that a test can work them out too.
#[derive(Debug, Clone)]
pub struct Dice {
    pub seed: u64,
    pub reason: String,
    /// The number of calls after which it crashes.
    pub calls_left: Option<u32>,
}

impl Dice {
    pub fn new(number: usize, random: &mut Rng) -> Self {
        let calls_left = (random.u32(..4) == 0).then(|| random.u32(..40));
        Self { seed: random.u64(..), reason: format!("Reason{number}"), calls_left }
    }

    pub fn roll(&self, hook: &str, node: &str) -> u64 {
        let mut hasher = DefaultHasher::new();
        (self.seed, hook, node).hash(&mut hasher);
        hasher.finish() % 300
    }

    pub fn fails(&self, hook: &str, node: &str) -> bool {
        self.roll(hook, node).is_multiple_of(11)
    }

    pub fn denies(&self, node: &str) -> bool {
        self.roll("veto", node) < 50
    }

    fn end(&mut self, hook: &str, node: &mortise_engine::cluster::Node) -> Result<(), Failure> {
        if let Some(calls) = &mut self.calls_left {
            *calls = calls.checked_sub(1).ok_or_else(|| Failure::Crash("worn out".into()))?;
        }
        if self.fails(hook, node.name()) { Err(Failure::Node("unlucky".into())) } else { Ok(()) }
    }
}

impl Policy for Dice {
    fn registration(&self) -> Registration {
        Registration::new()
            .propose(&self.reason)
            .veto("Empty")
            .veto("Drifted")
            .veto("Underutilized")
            .score()
    }

    fn reasons(
        &mut self,
        _: &Evaluation,
        node: &mortise_engine::cluster::Node,
        proposals: &mut Proposals,
    ) -> Result<(), Failure> {
        match self.roll("reasons", node.name()) {
            1 => proposals.propose("Expired", "it would like to force this one"),
            0..200 => proposals.propose(&self.reason, "lucky"),
            _ => {}
        }
        self.end("reasons", node)
    }

    fn veto(
        &mut self,
        _: &Evaluation,
        node: &mortise_engine::cluster::Node,
        _: &Reason,
        ruling: &mut Ruling,
    ) -> Result<(), Failure> {
        if self.denies(node.name()) {
            ruling.deny("unlucky", None);
        }
        self.end("veto", node)
    }

    fn score(
        &mut self,
        _: &Evaluation,
        node: &mortise_engine::cluster::Node,
        _: &Reason,
        rating: &mut Rating,
    ) -> Result<(), Failure> {
        rating.set(self.roll("score", node.name()) as i32 - 150);
        self.end("score", node)
    }
}

/// One to four valid budgets, some with reasons and some with schedules.
pub fn scheduled_budgets(random: &mut Rng) -> Value {
    let budgets: Vec<Value> = (0..random.usize(1..5))
        .map(|_| {
            let mut budget = json!({"nodes": random.choice(["0", "1", "3", "20%", "50%"])});
            if random.bool() {
                let reasons =
                    ["Empty", "Drifted", "Underutilized"].into_iter().filter(|_| random.bool());
                budget["reasons"] = reasons.collect();
            }
            if random.u8(..4) > 0 {
                let days = random
                    .choice(["* * *", "* * mon-fri", "* * sat,sun", "* * 3", "1,15 * *"])
                    .unwrap();
                budget["schedule"] = json!(format!(
                    "{} {} {days}",
                    random.choice([0, 45]).unwrap(),
                    random.u8(..24)
                ));
                budget["duration"] = json!(random.choice(["10m", "8h", "23h59m", "24h", "50h"]));
            }
            budget
        })
        .collect();
    budgets.into()
}

/// Waits for the pods that its dice choose.
#[derive(Debug, Clone)]
pub struct Waiting(pub Dice);

impl Policy for Waiting {
    fn registration(&self) -> Registration {
        Registration::new().prepare("Empty").prepare("Drifted").prepare("Underutilized")
    }

    fn prepare(
        &mut self,
        _: &Evaluation,
        node: &mortise_engine::cluster::Node,
        _: &Reason,
        checklist: &mut Checklist,
    ) -> Result<(), Failure> {
        checklist.cordon();
        for pod in node.pods().iter().filter(|pod| self.0.roll("prepare", pod.name()) < 120) {
            checklist.wait_for(pod, Duration::hours(1));
        }
        Ok(())
    }
}
