//! Runs two real reconcilers against a model API server and a model Karpenter.
//!
//! The model Karpenter acts on stale reads, consolidates, and backs off when the gate refuses it.
//! One seed decides lag, reordering, lost replies, refusals, expired watches, crashes, pauses, stops,
//! upgrades and reverts for 150 simulated seconds, so any failure replays. `checks` has the promises
//! of safety, and `progress` those that hold once the faults are over.
//!
//! `stories` leaves nothing to chance, and keeps a snapshot of each write and its time. The
//! reconciler's own tests cover what no world brings about. Together they are to catch every mutant
//! that `cargo mutants` lists for `reconciler` and `steps`.
//!
//! `SEEDS=0..100000` runs more seeds than the default 300. `SEEDS=4711` replays one, and prints each
//! step under `--nocapture`.

mod checks;
mod churn;
pub(crate) mod configs;
mod faults;
mod gate;
mod karpenter;
mod objects;
mod policy;
mod progress;
mod replica;
mod script;
mod server;
mod stories;
mod workloads;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use checks::{BrokenPromise, Checks};
use fastrand::Rng;
use faults::Fault;
use karpenter::Karpenter;
use mortise_engine::time::Time;
use policy::Policies;
use replica::Replica;
use server::Server;

use crate::reconciler::{Input, Now, Observation, Output, Reconciler};

/// Simulated time counts milliseconds.
const SECOND: u64 = 1000;
const TURN: u64 = 60 * SECOND;
const LEAD: u64 = 20 * SECOND;
/// Faults come and go until then. Those that last stay to the end.
const FAULTS_END: u64 = 150 * SECOND;

static START: LazyLock<Time> = LazyLock::new(|| "2027-03-10T12:00:00Z".parse::<Time>().unwrap());

type Action = Box<dyn FnOnce(&mut World)>;

pub(crate) struct World {
    rng: Rng,
    clock: u64,
    start: Now,
    /// What is to happen, sorted by time and then by the order in which it was added.
    agenda: BTreeMap<(u64, u64), Action>,
    added: u64,
    pools: Vec<String>,
    policies: Policies,
    is_gated: bool,
    /// How long a plan takes while nothing lags.
    plan_time: Range<u64>,
    server: Server,
    karpenter: Karpenter,
    replicas: [Replica; 2],
    /// Every fault so far, with the time at which it ends.
    faults: Vec<(Fault, u64)>,
    checks: Checks,
    /// In a steady world nothing is left to chance, and every delay is short.
    is_steady: bool,
    /// What has happened, if that is wanted.
    transcript: Option<String>,
}

/// Adds a line to the transcript.
macro_rules! trace {
    ($world:expr, $($words:tt)*) => {
        if $world.transcript.is_some() {
            let line = format!("{:7.2} {}\n", $world.clock as f64 / 1e3, format_args!($($words)*));
            print!("{line}");
            $world.transcript.get_or_insert_default().push_str(&line);
        }
    };
}
pub(crate) use replica::options;
use trace;

impl World {
    fn new(seed: u64, is_traced: bool) -> Self {
        let mut rng = Rng::with_seed(seed);
        Self {
            clock: 0,
            start: Now { instant: Instant::now(), time: *START },
            agenda: BTreeMap::new(),
            added: 0,
            pools: ["a", "b", "c"][..rng.usize(2..=3)].iter().map(|name| (*name).into()).collect(),
            policies: Policies {
                nodes: rng.usize(1..=2),
                is_shared: rng.u8(..4) == 0,
                has_freezes: rng.u8(..3) == 0,
                has_rate: rng.u8(..3) == 0,
                prepares: seed % 3 == 2,
            },
            is_gated: rng.u8(..8) > 0,
            plan_time: 1..50,
            server: Server::default(),
            karpenter: Karpenter::default(),
            replicas: Default::default(),
            faults: Vec::new(),
            checks: Checks::default(),
            is_steady: false,
            transcript: if is_traced { Some(String::new()) } else { None },
            rng,
        }
    }

    fn now(&self) -> Now {
        let elapsed = Duration::from_millis(self.clock);
        Now { instant: self.start.instant + elapsed, time: self.start.time + elapsed }
    }

    fn time(&self) -> Time {
        chrono::SubsecRound::trunc_subsecs(self.now().time, 0)
    }

    fn at(&mut self, time: u64, action: impl FnOnce(&mut Self) + 'static) {
        self.added += 1;
        self.agenda.insert((time.max(self.clock), self.added), Box::new(action));
    }

    fn after(&mut self, delay: Range<u64>, action: impl FnOnce(&mut Self) + 'static) {
        let time = self.clock + self.delay(delay);
        self.at(time, action);
    }

    fn delay(&mut self, range: Range<u64>) -> u64 {
        if self.is_steady { range.start.max(10) } else { self.rng.u64(range) }
    }

    fn is_one_in(&mut self, count: u8) -> bool {
        !self.is_steady && self.rng.u8(..count) == 0
    }

    fn pass(&mut self, time: u64) {
        let end = self.clock + time;
        self.at(end, |_| ());
        while self.clock < end {
            self.step();
        }
    }

    fn step(&mut self) {
        let ((time, _), action) = self.agenda.pop_first().unwrap();
        self.clock = time;
        action(self);
    }

    /// Returns how many nodes Karpenter took under the gate, or what went wrong.
    fn run(mut self) -> Result<usize, BrokenPromise> {
        trace!(self, "{:?}, gated: {}", self.policies, self.is_gated);
        self.populate();
        if self.policies.prepares {
            self.add_deployments();
        }
        self.karpenters_round();
        for replica in 0..2 {
            self.after(0..SECOND, move |world| world.start_replica(replica));
        }
        self.start_faults();
        self.keep_checking();
        while self.checks.verdict.is_none() {
            self.step();
        }
        self.checks.verdict.unwrap()
    }
}

#[test]
fn the_controller_is_safe_and_makes_progress_whatever_goes_wrong() {
    let seeds = std::env::var("SEEDS").unwrap_or("0..300".into());
    let (first, end) = seeds.split_once("..").map_or_else(
        || (seeds.parse().unwrap(), seeds.parse::<u64>().unwrap() + 1),
        |(first, end)| (first.parse().unwrap(), end.parse().unwrap()),
    );
    let (next, taken) = (AtomicU64::new(first), AtomicU64::new(0));
    let work = || {
        let seeds = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        let failures = seeds.take_while(|seed| *seed < end).filter_map(|seed| {
            let outcome = std::panic::catch_unwind(|| World::new(seed, end == first + 1).run());
            let Ok(outcome) = outcome else {
                return Some(format!("SEEDS={seed} replays this, it panicked"));
            };
            let counted = outcome.map(|count| taken.fetch_add(count as u64, Ordering::Relaxed));
            counted.err().map(|cause| format!("SEEDS={seed} replays this, {cause}"))
        });
        failures.take(10).collect::<Vec<_>>()
    };
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    let failures: Vec<_> = std::thread::scope(|scope| {
        // On such a thread, a plan starts none of its own.
        let workers = (0..threads)
            .map(|_| scope.spawn(|| mortise_engine::threads::on_plugin_threads(work).unwrap()));
        workers.collect::<Vec<_>>().into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    });
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    let taken = taken.into_inner();
    println!("{} seeds, in which {taken} nodes went under the gate", end - first);
    assert!(end - first < 100 || taken > end - first, "too little happened to show anything");
}

#[test]
fn a_question_that_has_failed_is_not_asked_again_while_its_node_refuses_writes() {
    World::new(13622, false).run().unwrap();
}

#[test]
fn a_plan_that_never_ends_fails_the_health_check() {
    let mut world = World::new(0, false);
    let (start, config) = (world.now(), world.policies.config());
    let mut options = options(false);
    options.enforce = false;
    let mut observer = Reconciler::new(options, "mortise", String::new(), config, start);
    loop {
        match observer.poll(start).unwrap() {
            Output::Watch(id, ..) => {
                observer.handle(start, Input::Watched(id, Observation::ListEnded))
            }
            Output::Send(request) => observer.handle(start, Input::Replied(world.serve(request))),
            Output::Report(_) | Output::FollowFacts(_) | Output::Scrape(_) => {}
            Output::Plan(_) => break,
        }
    }
    let is_hung = |minutes| observer.is_hung(start.instant + Duration::from_mins(minutes));
    assert_eq!([10, 11].map(is_hung), [false, true]);
}

#[test]
fn a_seed_gives_the_same_run_each_time() {
    for seed in 0..5 {
        let [first, second] = [(); 2].map(|()| {
            let mut world = World::new(seed, false);
            let (sender, state) = std::sync::mpsc::channel();
            world.at(FAULTS_END, move |world| {
                sender.send((world.added, world.rng.get_seed())).unwrap()
            });
            (world.run(), state.recv().unwrap())
        });
        assert_eq!(first, second);
    }
}
