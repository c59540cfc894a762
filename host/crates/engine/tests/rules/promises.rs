//! What holds for every cluster and every plugin, tried on seeded random ones.
//!
//! The expectations are worked out from how each cluster was made, and not from the planner's code.

use std::cell::Cell;

use fastrand::Rng;
use mortise_engine::cluster::Reason;
use mortise_engine::plan::{Mode, OnError, Plugin, Verdict};
use mortise_engine::rules::Blocker;

use crate::support::random::{Dice, POOLS, Protection, Truth, Waiting, World};
use crate::support::*;

const CASES: u64 = 150;

struct Case {
    world: World,
    policies: Vec<(Dice, OnError)>,
    random: Rng,
}

fn for_each_case(test: impl Fn(&mut Case)) {
    for seed in 0..CASES {
        // Shown only if the test fails, when the last seed is the one at fault.
        println!("seed {seed}");
        let mut random = Rng::with_seed(seed);
        let policy = |number| {
            (
                Dice::new(number, &mut random),
                if number == 1 { OnError::Ignore } else { OnError::Block },
            )
        };
        let policies = (0..=seed as usize % 3).map(policy).collect();
        test(&mut Case { world: World::new(&mut random), policies, random });
    }
}

#[track_caller]
fn assert_often(cases: &Cell<usize>) {
    assert!(cases.get() >= 10, "it came up only {} times, which shows nothing", cases.get());
}

impl Case {
    fn with_plugins(&self, mode: Mode) -> Scenario {
        self.policies.iter().fold(self.world.scenario(), |scenario, (dice, on_error)| {
            scenario.plugin(Plugin::new(&dice.reason, dice.clone()).on_error(*on_error).mode(mode))
        })
    }

    /// The graceful picks, in the order of their reasons.
    fn picks(&self, answer: &Answer) -> Vec<(Reason, &Truth)> {
        let picks = self.world.nodes.iter().filter_map(|truth| {
            let node =
                answer.plan.node(&truth.name).filter(|node| node.verdict == Verdict::Disrupt)?;
            Some((node.reason.clone().filter(|reason| *reason != Reason::Expired)?, truth))
        });
        let mut picks: Vec<_> = picks.collect();
        picks.sort_by_key(|(reason, _)| reason.clone());
        picks
    }

    fn counted(&self, pool: usize) -> impl Iterator<Item = &Truth> {
        self.world.nodes.iter().filter(move |node| node.pool == pool && node.is_initialized)
    }

    fn allowed(&self, pool: usize, reason: &Reason) -> Option<usize> {
        let name = if matches!(reason, Reason::Plugin { .. }) { "Drifted" } else { reason.name() };
        let budgets = self.world.budgets[pool].iter();
        let binding = budgets.filter(|budget| {
            budget.is_open != Some(false) && budget.reason.is_none_or(|each| each == name)
        });
        let total = self.counted(pool).count();
        binding
            .map(|budget| {
                if budget.is_percent {
                    (total * budget.amount as usize).div_ceil(100)
                } else {
                    budget.amount as usize
                }
            })
            .min()
    }

    /// How many nodes of a pool are out once the picks up to a reason have been made.
    fn out(&self, pool: usize, picks: &[(Reason, &Truth)], up_to: &Reason) -> usize {
        let is_picked = |node: &Truth| {
            picks.iter().any(|(reason, pick)| reason <= up_to && pick.name == node.name)
        };
        self.counted(pool)
            .filter(|node| node.is_leaving || !node.is_ready || node.is_expired || is_picked(node))
            .count()
    }

    fn assert_within_karpenters_rules(&self, answer: &Answer) {
        let picks = self.picks(answer);
        for (reason, node) in &picks {
            assert!(is_free(node, reason), "{node:?} was picked for {reason}");
            let out = self.out(node.pool, &picks, reason);
            assert!(
                self.allowed(node.pool, reason).is_none_or(|allowed| out <= allowed),
                "{out} are out for {reason}"
            );
        }
        for node in &self.world.nodes {
            let is_forced = answer.node(&node.name)["class"] == "forceful"
                && answer.picked().contains(&&*node.name);
            assert_eq!(is_forced, node.is_expired && !node.is_leaving, "{node:?}");
        }
    }
}

fn is_free(node: &Truth, reason: &Reason) -> bool {
    let passes_pods = *reason == Reason::Drifted && node.has_grace_period;
    let has_settled =
        node.quiet_minutes >= 10 || !matches!(reason, Reason::Empty | Reason::Underutilized);
    (passes_pods || node.pods.iter().all(|pod| *pod == Protection::None))
        && node.is_initialized
        && !node.is_held
        && !node.is_leaving
        && has_settled
}

#[test]
fn without_a_config_the_rules_are_karpenters_and_nothing_more_is_held() {
    for_each_case(|case| {
        let answer = case.world.scenario().plan();
        case.assert_within_karpenters_rules(&answer);
        let picks = case.picks(&answer);
        for node in case.world.nodes.iter().filter(|node| !answer.picked().contains(&&*node.name)) {
            for (reason, applies) in
                [(Reason::Empty, node.pods.is_empty()), (Reason::Drifted, node.is_drifted)]
            {
                let has_room = case
                    .allowed(node.pool, &reason)
                    .is_none_or(|allowed| case.out(node.pool, &picks, &reason) < allowed);
                assert!(
                    !(applies && is_free(node, &reason) && has_room),
                    "{node:?} could go for {reason}"
                );
            }
        }
        for (pool, name) in POOLS.iter().enumerate() {
            assert_eq!(
                answer.pool(name)["budgets"]["Drifted"]["allowed"],
                json!(case.allowed(pool, &Reason::Drifted))
            );
        }
    });
}

#[test]
fn the_pods_of_underutilized_picks_have_room_on_the_nodes_that_stay() {
    let cases = Cell::new(0);
    for_each_case(|case| {
        let answer = case.with_plugins(Mode::Enforce).plan();
        let consolidated =
            case.picks(&answer).into_iter().filter(|(reason, _)| *reason == Reason::Underutilized);
        if consolidated.count() > 0 {
            cases.update(|count| count + 1);
            let goes = |node: &&Truth| node.is_leaving || answer.picked().contains(&&*node.name);
            let (going, staying): (Vec<_>, Vec<_>) = case.world.nodes.iter().partition(goes);
            let offering = staying
                .iter()
                .filter(|node| node.is_initialized && node.is_ready && node.quiet_minutes >= 10);
            let room: usize = offering.map(|node| 4 - node.pods.len()).sum();
            // The pods of a node that goes for another reason may get a new node, or one that is settling.
            let is_consolidated = |node: &&&Truth| {
                !node.is_leaving && answer.node(&node.name)["reason"] == "Underutilized"
            };
            let pods = going.iter().filter(is_consolidated).flat_map(|node| &node.pods);
            assert!(
                pods.filter(|pod| matches!(pod, Protection::None | Protection::Pdb)).count()
                    <= room
            );
        }
    });
    assert_often(&cases);
}

#[test]
fn no_plugin_gets_past_a_budget_a_blocker_or_a_safety_limit_or_changes_what_is_forceful() {
    let for_plugins = Cell::new(0);
    for_each_case(|case| {
        let answer = case.with_plugins(Mode::Enforce).max_per_day(3).plan();
        case.assert_within_karpenters_rules(&answer);
        let picks: Vec<_> = case
            .picks(&answer)
            .into_iter()
            .filter(|(reason, _)| matches!(reason, Reason::Plugin { .. }))
            .collect();
        assert!(picks.iter().all(|(_, node)| node.age_minutes >= 60));
        assert!((0..2).all(|pool| picks.iter().filter(|(_, node)| node.pool == pool).count() <= 3));
        for_plugins.set(for_plugins.get() + picks.len());
    });
    assert!(for_plugins.get() > 50, "the cases have too few picks to show anything");
}

#[test]
fn no_node_is_picked_for_a_plugin_that_failed_or_past_a_veto_that_did() {
    let [past_failures, blocking_failures] = [Cell::new(0), Cell::new(0)];
    for_each_case(|case| {
        let answer = case.with_plugins(Mode::Enforce).plan();
        for ((dice, on_error), outcome) in case.policies.iter().zip(&answer.plan.plugins) {
            let crashed = outcome.failure.as_ref().is_some_and(|failure| failure.is_crash);
            let blocks = outcome.failure.is_some() && *on_error == OnError::Block;
            blocking_failures.update(|count| count + usize::from(blocks));
            for (reason, node) in case.picks(&answer) {
                assert!(
                    reason.name() != dice.reason || !(crashed || dice.fails("reasons", &node.name))
                );
                if crashed || dice.fails("veto", &node.name) {
                    past_failures.update(|count| count + 1);
                    assert_eq!(*on_error, OnError::Ignore);
                } else {
                    assert!(!dice.denies(&node.name));
                }
            }
        }
    });
    assert_often(&past_failures);
    assert_often(&blocking_failures);
}

#[test]
fn the_order_and_format_of_the_input_change_not_one_byte() {
    for_each_case(|case| {
        let mut scenario = case.with_plugins(Mode::Enforce);
        let first = scenario.plan().plan;
        scenario
            .objects
            .push(scenario.objects[case.random.usize(..scenario.objects.len())].clone());
        case.random.shuffle(&mut scenario.objects);
        let dump = if case.random.u8(..5) == 0 { scenario.yaml() } else { scenario.json() };
        let second = scenario.plan_from(dump.as_bytes()).unwrap().plan;
        assert_eq!(first.to_json(), second.to_json());
        assert_eq!(first.table().to_string(), second.table().to_string());
    });
}

#[test]
fn nodes_that_take_no_part_change_nothing_although_they_make_the_plan_use_threads() {
    let [quiet, consolidating] = [Cell::new(0), Cell::new(0)];
    let bystander = |number| node(&format!("z{number}")).unmanaged().empty();
    let full = |node: Object| node.set("status.allocatable.pods", "0");
    let bystanders: Vec<_> = (0..200).map(|number| bystander(number).with_node(full)).collect();
    for_each_case(|case| {
        let scenario = case.with_plugins(Mode::Enforce);
        let alone = scenario.plan();
        // Only then is the fit check that ran ahead of any use.
        if case.picks(&alone).iter().any(|(reason, _)| *reason != Reason::Underutilized) {
            if case.random.u8(..8) > 0 {
                return;
            }
        } else {
            quiet.update(|count| count + 1);
        }
        let among_others = scenario.with_all(bystanders.clone()).plan();
        for node in &alone.plan.nodes {
            consolidating
                .update(|count| count + usize::from(node.reason == Some(Reason::Underutilized)));
            assert_eq!(among_others.plan.node(&node.name), Some(node));
        }
    });
    assert_often(&quiet);
    assert_often(&consolidating);
}

#[test]
fn shadow_mode_changes_no_verdict_and_foretells_enforcement() {
    for_each_case(|case| {
        let (plain, shadowed) =
            (case.world.scenario().plan().plan, case.with_plugins(Mode::Shadow).plan().plan);
        assert_eq!(plain.nodes, shadowed.nodes);
        let changes = &shadowed.shadows.last().unwrap().changes;
        for enforced in case.with_plugins(Mode::Enforce).plan().plan.nodes {
            let changed = changes
                .iter()
                .map(|change| &change.would_be)
                .find(|node| node.name == enforced.name);
            let foretold = changed.or(plain.node(&enforced.name)).unwrap();
            assert_eq!((foretold.verdict, &foretold.reason), (enforced.verdict, &enforced.reason));
        }
    });
}

#[test]
fn every_verdict_names_its_rule_its_object_and_the_moment_that_lifts_it() {
    let cases = Cell::new(0);
    for_each_case(|case| {
        let scenario = case.with_plugins(Mode::Enforce);
        let plan = scenario.plan().plan;
        for node in &plan.nodes {
            assert_eq!(
                matches!(node.verdict, Verdict::Wait | Verdict::Blocked),
                !node.blockers.is_empty()
            );
            assert_eq!(node.reason.is_some(), node.cause.is_some());
            assert!(
                node.blockers
                    .iter()
                    .all(|blocker| !blocker.by().is_empty() && !blocker.to_string().is_empty())
            );
        }
        // A budget's count, and whether pods fit, depend on the other picks at that later time.
        let nodes = plan.nodes.iter().filter(|node| node.reason != Some(Reason::Underutilized));
        let blockers =
            nodes.flat_map(|node| node.blockers.iter().map(move |blocker| (node, blocker)));
        let timed: Vec<_> = blockers
            .filter(|(_, blocker)| {
                blocker.until().is_some() && !matches!(blocker, Blocker::Budget { .. })
            })
            .collect();
        if let Some((node, blocker)) = case.random.choice(timed) {
            cases.update(|count| count + 1);
            let then = scenario.at(&blocker.until().unwrap().to_rfc3339()).plan().plan;
            assert!(blocker.until().unwrap() > plan.at);
            assert!(!then.node(&node.name).unwrap().blockers.contains(blocker), "{blocker:?}");
        }
    });
    assert_often(&cases);
}

#[test]
fn a_preparation_uses_a_slot_and_gets_no_node_past_a_blocker() {
    let (cases, protected) = (Cell::new(0), Cell::new(0));
    for_each_case(|case| {
        let answer = case
            .world
            .scenario()
            .plugin(Plugin::new("waiting", Waiting(case.policies[0].0.clone())))
            .plan();
        case.assert_within_karpenters_rules(&answer);
        let mut with_slot = case.picks(&answer);
        for truth in &case.world.nodes {
            let node = answer.plan.node(&truth.name).unwrap();
            if node.verdict == Verdict::Preparing {
                cases.update(|count| count + 1);
                protected.update(|count| {
                    count + usize::from(truth.pods.iter().any(|pod| *pod != Protection::None))
                });
                assert!(
                    !truth.is_held
                        && node.preparation.as_ref().unwrap().waits_for().unwrap().until.is_some()
                );
                with_slot.push((node.reason.clone().unwrap(), truth));
            }
        }
        for (reason, node) in &with_slot {
            assert!(
                case.allowed(node.pool, reason)
                    .is_none_or(|allowed| case.out(node.pool, &with_slot, reason) <= allowed)
            );
        }
    });
    assert_often(&cases);
    assert_often(&protected);
}
