//! A plan with kept answers is the one that asking every plugin about every node gives.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use fastrand::Rng;
use mortise::{Duration, Evaluation, Failure, Plugin, Policy, Reason, Registration, Ruling, Time};
use mortise_engine::cluster::{Cluster, Fact, Kind, Objects, Pods};
use mortise_engine::input::{WatchReader, Watched};
use mortise_engine::loaded_config::LoadedConfig;
use mortise_engine::plan::SteeringOptions;

use crate::support::*;

const SEEDS: u64 = 8;
const CHANGES: usize = 25;
const NODES: usize = 14;

const FACTS: &str = "facts: [{name: pinned, http: {url: 'http://127.0.0.1:9'}}]";

/// Between them, these read every kind of input that a kept answer can rest on.
const PLUGINS: [&str; 18] = [
    "use: 'builtin:max-age', settings: {age: 5h, jitter: 1h}",
    "use: 'builtin:churn-guard', settings: {minAge: 2h, maxUtilization: 60%, minSaving: 10%}",
    "use: 'builtin:prefer', settings: {rules: [{matchLabels: {tier: gold}, score: 30}]}",
    "use: 'builtin:zone-rollout', settings: {skipStuckAfter: 20m}",
    "use: 'builtin:calendar', settings: {allow: [{schedule: '0 * * * *', duration: 45m}], mustFinishInWindow: true}",
    "use: 'builtin:node-signal', settings: {annotation: replace, conditions: [{type: Ready, status: 'False', for: 30m}]}",
    "use: 'builtin:pod-window'",
    "use: 'builtin:workload-guard', settings: {runningJobs: true, maxHold: 90m, lastReadyReplica: true}",
    "use: 'builtin:pace', settings: {max: 4, per: 1h}",
    "use: 'builtin:canary', settings: {steps: [{nodes: 2, soak: 30m}]}",
    "use: 'builtin:pool-order', settings: {pools: [[general], [other]]}",
    r#"use: 'builtin:cel', settings: {vetoes: [{when: 'node.pods.exists(p, p.labels.app == "db" && !p.ready)'}]}, maxHold: 1h"#,
    r#"use: 'builtin:cel', settings: {scores: [{value: 'node.labels[?"tier"].orValue("") == "gold" ? 5 : size(node.reasons)'}]}"#,
    r#"use: 'builtin:cel', allowFacts: [pinned], settings: {vetoes: [{when: 'node.pods.exists(p, facts.pinned.exists(i, i.app == p.labels.app))'}]}"#,
    r#"use: 'builtin:cel', allowFacts: [pinned], settings: {reasons: [{reason: Pinned, when: 'size(facts.pinned) == 2'}]}"#,
    r#"use: 'builtin:cel', settings: {vetoes: [{when: 'now.getMinutes() < 10'}, {when: 'node.pool == "other"', during: {schedule: '30 * * * *', duration: 10m}}]}"#,
    r#"use: 'builtin:cel', settings: {vetoes: [{when: 'size(cluster.picks) > 2 || "frozen" in pool.labels'}]}"#,
    r#"use: 'builtin:cel', settings: {reasons: [{reason: Gold, when: 'node.labels.tier == "gold"', messageExpression: 'node.labels.missing'}]}"#,
];

fn random_pod(random: &mut Rng) -> Object {
    let pod = pod(["web", "db", "cache"][random.usize(..3)]).cpu("700m");
    match random.u8(..8) {
        0 => pod.owned_by("batch/v1", "Job"),
        1 => pod.condition("Ready", "False", 5),
        2 => pod.annotate("mortise/schedule", "15 * * * *").annotate("mortise/duration", "30m"),
        _ => pod,
    }
}

/// A node's objects come from one seed and its pods from another, so that either can change alone.
fn random_node(number: usize, [of_node, of_pods]: [u64; 2]) -> Node {
    let (mut random, mut of_pods) = (Rng::with_seed(of_node), Rng::with_seed(of_pods));
    let mut node = node(&format!("n{number}"))
        .in_pool(["general", "other"][random.usize(..2)])
        .label(ZONE, ["a", "b"][random.usize(..2)])
        .label("tier", ["gold", "iron"][random.usize(..2)])
        .aged(random.i64(30..320))
        .hashed("1")
        .pods(Vec::from_iter((0..of_pods.usize(..4)).map(|_| random_pod(&mut of_pods))));
    if random.bool() {
        node = node.drifted();
    }
    match random.u8(..12) {
        0 => node.leaving("Drifted"),
        1 => node.annotate("replace", "true"),
        2 => node.condition("Ready", "False", 10),
        _ => node,
    }
}

/// A cluster that changes as the controller's does: what has not changed is shared between snapshots.
struct World {
    random: Rng,
    now: Time,
    nodes: BTreeMap<usize, [u64; 2]>,
    is_frozen: bool,
    facts: Vec<Fact>,
    objects: BTreeMap<(Kind, String), (Value, Watched)>,
    pods: Pods,
}

impl World {
    fn new(mut random: Rng) -> Self {
        let nodes = (0..NODES).map(|number| (number, [random.u64(..), random.u64(..)])).collect();
        let (objects, pods, facts) = Default::default();
        Self { random, now: NOW.parse().unwrap(), nodes, is_frozen: false, facts, objects, pods }
    }

    fn change(&mut self, config: &Scenario) {
        let (number, seed) = (self.random.usize(..NODES), self.random.u64(..));
        match self.random.u8(..10) {
            0 => drop(self.nodes.remove(&number)),
            1 | 2 => self.nodes.entry(number).or_default()[0] = seed,
            3 | 4 => self.nodes.entry(number).or_default()[1] = seed,
            5 => self.is_frozen = !self.is_frozen,
            6 => self.change_fact(config),
            7 => self.now += Duration::seconds(1),
            _ => self.now += Duration::minutes(self.random.i64(0..40)),
        }
    }

    fn change_fact(&mut self, config: &Scenario) {
        match (self.random.u8(..4), self.facts.first_mut()) {
            (0, Some(fact)) => *fact = Fact::failed(&fact.source, "the source is down"),
            (1, Some(fact)) => fact.stale = Some("the source is down".into()),
            _ => {
                let apps = ["db", "cache", "none"].into_iter().skip(self.random.usize(..3));
                let fact = frozen_fact("pinned", apps.map(|app| json!({"app": app})).collect());
                let json = cluster![pool("general"), fact].json();
                let input = config.planner().unwrap().input();
                let read = input.stream("the fact", json.as_bytes()).unwrap().finish().unwrap();
                self.facts = read.facts().into();
            }
        }
    }

    fn snapshot(&mut self) -> Cluster {
        let pools =
            ["general", "other"].map(|name| pool(name).consolidating().limit("3").hashed("1"));
        let [general, other] = pools;
        let other = if self.is_frozen { other.label("frozen", "true") } else { other };
        let nodes = self.nodes.iter().map(|(number, seeds)| random_node(*number, *seeds));
        let mut before = std::mem::take(&mut self.objects);
        for json in cluster![general, other].with_all(nodes).objects {
            let kinds = [Kind::NodePool, Kind::NodeClaim, Kind::Node, Kind::Pod];
            let kind = kinds.into_iter().find(|kind| json["kind"] == kind.name()).unwrap();
            let key = (kind, json["metadata"]["name"].as_str().unwrap().to_string());
            let known = before.remove(&key).filter(|(known, _)| *known == json);
            let entry = known.unwrap_or_else(|| {
                let versioned = Object(json.clone()).set("metadata.resourceVersion", "1").0;
                let object = WatchReader::new(kind, &[]).read(&versioned.to_string()).unwrap();
                if let Some(pod) = object.clone().into_pod() {
                    self.pods.put(pod);
                }
                (json, object)
            });
            self.objects.insert(key, entry);
        }
        for pod in before.into_values().filter_map(|(_, object)| object.into_pod()) {
            self.pods.remove(&pod.node_name, &pod.namespace, &pod.name);
        }
        let others = self.objects.iter().filter(|((kind, _), _)| *kind != Kind::Pod);
        let objects = Watched::gather(others.map(|(_, (_, object))| object));
        Objects { pods: self.pods.clone(), facts: self.facts.clone(), ..objects }.assemble()
    }
}

/// Returns all that a round of the controller comes to, and apart from that the fuel that it took.
fn round(config: &LoadedConfig, cluster: &Cluster, now: Time) -> (String, u64) {
    let options = SteeringOptions {
        lead: Duration::minutes(1),
        shows_plan: true,
        ..SteeringOptions::default()
    };
    let (mut plan, mut steering) = config.steer(cluster, now, &options).unwrap();
    let mut fuel = 0;
    for outcome in plan.plugins.iter_mut().chain(&mut steering.plugins) {
        fuel += std::mem::take(&mut outcome.usage.fuel);
        outcome.usage.memory = 0;
    }
    let outcomes = (&plan.plugins, &steering.plugins);
    let steered = (&steering.intents, steering.changes_at, &steering.groups, &steering.memory);
    (format!("{}\n{outcomes:#?}\n{steered:#?}\n{:#?}", plan.to_json(), steering.rollouts), fuel)
}

#[test]
fn each_plan_from_kept_answers_is_that_of_plugins_which_are_asked_everything() {
    let (mut all_fuel, mut kept_fuel) = (0, 0);
    for seed in 0..std::env::var("SEEDS").map_or(SEEDS, |count| count.parse().unwrap()) {
        let mut random = Rng::with_seed(seed);
        // Too many vetoes at once would hold every node, so each seed has a quarter of the plugins.
        let plugins = PLUGINS.iter().enumerate().filter(|(index, _)| {
            (*index as u64 + seed).is_multiple_of(SEEDS) || random.u8(..6) == 0
        });
        let plugins =
            Vec::from_iter(plugins.map(|(index, keys)| format!("{{name: p{index}, {keys}}}")));
        let config = cluster![].config(&format!("{FACTS}\nplugins: [{}]", plugins.join(", ")));
        let mut asking = config.planner().unwrap().loaded;
        let keeping = asking.clone().keeping_answers();
        for plugin in &mut asking.plugins {
            assert!(std::mem::take(&mut plugin.registration.keeps_no_notes), "{plugin:?}");
        }
        let mut world = World::new(random);
        world.change_fact(&config);
        for change in 0..CHANGES {
            let cluster = world.snapshot();
            let [(fresh, fuel), (kept, less_fuel)] =
                [&asking, &keeping].map(|config| round(config, &cluster, world.now));
            let difference = fresh.lines().zip(kept.lines()).find(|(fresh, kept)| fresh != kept);
            assert!(
                fresh == kept,
                "seed {seed}, change {change}: {difference:?} with {plugins:#?}"
            );
            (all_fuel, kept_fuel) = (all_fuel + fuel, kept_fuel + less_fuel);
            world.change(&config);
        }
    }
    assert!(kept_fuel * 2 < all_fuel, "{kept_fuel} of {all_fuel} fuel shows that little was kept");
}

/// Holds each node until a time, and counts its calls.
#[derive(Clone)]
struct Counting {
    registration: Registration,
    allows: fn(&Evaluation, Time) -> bool,
    calls: Arc<AtomicUsize>,
}

impl Policy for Counting {
    fn registration(&self) -> Registration {
        self.registration.clone().veto("Drifted")
    }

    fn veto(
        &mut self,
        evaluation: &Evaluation,
        _: &mortise::Node,
        _: &Reason,
        ruling: &mut Ruling,
    ) -> Result<(), Failure> {
        self.calls.fetch_add(1, Ordering::Relaxed);
        let opens = ago(-10 * 60).parse().unwrap();
        if !(self.allows)(evaluation, opens) {
            ruling.deny("not yet", Some(opens));
        }
        Ok(())
    }
}

/// Returns how often the policy is called in a simulated day with a plan each hour.
fn calls_in_a_day(registration: Registration, allows: fn(&Evaluation, Time) -> bool) -> usize {
    let policy = Counting { registration, allows, calls: Arc::default() };
    let scenario =
        cluster![pool("general"), node("n").drifted()].plugin(Plugin::new("p", policy.clone()));
    let planner = scenario.planner().unwrap();
    let input = planner.input().stream("cluster", scenario.json().as_bytes()).unwrap();
    let mut day = mortise::simulate::Scenario::lasting(Duration::days(1));
    day.step = Duration::hours(1);
    let go_on = |_| ControlFlow::Continue(());
    let run =
        planner.simulate(&input.finish().unwrap(), NOW.parse().unwrap(), &day, go_on).unwrap();
    assert_eq!(run.disruptions[0].start, ago(-10 * 60).parse::<Time>().unwrap());
    policy.calls.load(Ordering::Relaxed)
}

#[test]
fn an_answer_is_kept_only_under_the_promise_and_for_as_long_as_the_clock_tells_the_same() {
    let promise = || Registration::new().keep_no_notes();
    let calls = [
        calls_in_a_day(promise(), |evaluation, time| evaluation.has_passed(time)),
        calls_in_a_day(promise(), |evaluation, time| evaluation.now() >= time),
        calls_in_a_day(Registration::new(), |evaluation, time| evaluation.has_passed(time)),
    ];
    assert_eq!(calls, [2, 11, 11]);
}
