//! mortise's budgets and blockers, held against Karpenter's own metrics and Events.
//!
//! Each NodePool, with its nodes, pods and PDBs, is one of the varied clusters. Karpenter judges
//! pools apart from each other, so they share a control plane.

use std::collections::BTreeSet;

use chrono::{Datelike, Timelike};
use fastrand::Rng;

use crate::support::api::*;
use crate::support::karpenter::*;
use crate::support::site::{HOLD, metric_in};
use crate::support::*;

const CLUSTERS: u64 = 60;
const REASONS: [&str; 3] = ["Empty", "Drifted", "Underutilized"];

/// No schedule starts or ends within the hour, so the two cannot be asked on different sides of an edge.
fn random_budget(rng: &mut Rng) -> Value {
    let mut budget =
        json!({"nodes": rng.choice(["0", "1", "2", "7", "1%", "10%", "34%", "50%", "100%"])});
    if rng.bool() {
        budget["reasons"] = REASONS.into_iter().filter(|_| rng.bool()).collect();
    }
    let start = chrono::Utc::now() - mortise::Duration::hours(3);
    let (hour, day, weekday) = (start.hour(), start.day(), start.weekday().num_days_from_sunday());
    let schedules = [
        format!("0 {hour} * * *"),
        format!("0 {hour} * * {}", (weekday + 3) % 7),
        format!("0 {hour} {day} * {}", (weekday + 3) % 7),
        format!("0 {hour} */1 * {}", (weekday + 3) % 7),
        "0 0 30 2 *".into(),
        "0 0 * * 7".into(),
    ];
    if let Some(schedule) = schedules.get(rng.usize(..12)) {
        (budget["schedule"], budget["duration"]) =
            (json!(schedule), json!(rng.choice(["1h", "6h"])));
    }
    budget
}

fn random_node(rng: &mut Rng, pool: &str, name: &str) -> (Node, Vec<Object>) {
    let mut pdbs = Vec::new();
    let mut guard = |suffix: &str, allowed: u32, policy: &str| {
        let status = json!({"disruptionsAllowed": allowed, "currentHealthy": 1, "desiredHealthy": 1, "expectedPods": 1});
        pdbs.push(
            pdb(name, 0)
                .set("metadata.name", format!("{name}-{suffix}"))
                .set("spec.unhealthyPodEvictionPolicy", policy)
                .set("status", status),
        );
    };
    let pod = pod(name).set("status.startTime", now());
    let pod = match rng.u8(..10) {
        0 => pod.do_not_disrupt(
            rng.choice(["true", "True", "false", "2h", "1s", "-1h", "soon"]).unwrap(),
        ),
        1 => pod.do_not_disrupt("true"),
        2..=5 => {
            guard("a", rng.u32(..3) / 2, rng.choice(["AlwaysAllow", "IfHealthyBudget"]).unwrap());
            pod
        }
        6 => {
            guard("a", 1, "AlwaysAllow");
            guard("b", 1, "AlwaysAllow");
            pod
        }
        _ => pod,
    };
    let pod = match rng.u8(..12) {
        0 => pod.daemon(),
        1 => pod.owned_by("v1", "Node"),
        2 => pod.set(
            "spec.tolerations",
            json!([{"key": "karpenter.sh/disrupted", "operator": "Exists"}]),
        ),
        3 => pod.set("status.phase", "Succeeded"),
        4 | 5 => pod.condition("Ready", "False", 0),
        _ => pod,
    };
    let mut node = node(name).in_pool(pool).pods([pod]);
    match rng.u8(..14) {
        0 => node = node.annotate(HOLD, rng.choice(["true", "true", "True", "1h"]).unwrap()),
        1 => node = node.with_claim(|claim| claim.do_not_disrupt("true")),
        2 | 3 => node = node.condition("Ready", rng.choice(["False", "Unknown"]).unwrap(), 0),
        4 => node = node.with_node(|node| node.set("spec.unschedulable", true)),
        5 => node = node.grace_period(),
        _ => {}
    }
    (node, pdbs)
}

/// It is drifted and empty, and its budget is 0, so Karpenter works out every budget and takes nothing.
fn bait(name: &str, pods: Vec<Object>) -> Node {
    // By the real clock, since older releases wait for it even under a `consolidateAfter` of 0s.
    launched(node(name).in_pool("bait").pods(pods), name, "test-zone-a")
        .with_claim(|claim| claim.set("status.lastPodEventTime", "2020-01-01T00:00:00Z"))
}

fn kind_of(message: &str) -> Option<&'static str> {
    let kinds = [
        ("Disruption is blocked through", "node-do-not-disrupt"),
        ("has \"karpenter.sh/do-not-disrupt\"", "pod-do-not-disrupt"),
        ("multiple PDBs", "multiple-pdbs"),
        ("prevents pod evictions", "pdb"),
        ("isn't initialized", "not-initialized"),
    ];
    kinds.into_iter().find_map(|(words, kind)| message.contains(words).then_some(kind))
}

#[test]
#[ignore = "needs KARPENTER_BIN"]
fn budgets_and_blockers_agree_with_karpenters_metrics_and_events() {
    let template = |name: &str, budgets: Value| {
        Karpenter::pool(name, &["4"], budgets).set("spec.template.spec.requirements", json!([]))
    };
    let namespace =
        Object(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop"}}));
    let bait_pool =
        template("bait", json!([{"nodes": "0"}])).consolidating().consolidate_after("0s");
    let drifted = |node: Node| node.with_claim(|claim| claim.hashed("outdated"));
    let mut scenario = cluster![
        namespace,
        bait_pool,
        drifted(bait("bait-empty", vec![])),
        bait("bait-light", vec![pod("bait")])
    ];
    for seed in 0..CLUSTERS {
        let (mut rng, pool) = (Rng::with_seed(seed), format!("p{seed}"));
        let budgets: Value = (0..rng.usize(0..4)).map(|_| random_budget(&mut rng)).collect();
        scenario = scenario.with(template(&pool, budgets));
        for index in 0..rng.usize(1..8) {
            let name = format!("{pool}-n{index}");
            let (node, pdbs) = random_node(&mut rng, &pool, &name);
            scenario = scenario.with(launched(node, &name, "test-zone-a")).with_all(pdbs);
        }
    }

    with_karpenter_on(&scenario.objects, |karpenter| {
        let metric = |text: &str, name: &str, pool: &str, reason: &str| {
            metric_in(
                text,
                &format!("karpenter_nodepools_{name}{{nodepool=\"{pool}\",reason=\"{reason}\"}}"),
            )
        };
        eventually("Karpenter has worked out every budget", || {
            let text = karpenter.metrics();
            REASONS
                .iter()
                .all(|reason| metric(&text, "allowed_disruptions", "bait", reason).is_some())
        });
        // Karpenter limits the rate of its Events, so they are whole only once a round adds none.
        let mut count = 0;
        eventually("its Events are all there", || {
            let rounds = karpenter.searches("single")[0];
            eventually("a whole round has passed", || {
                karpenter.searches("single")[0] >= rounds + 2.0
            });
            std::mem::replace(&mut count, karpenter.api.list(EVENTS).len()) == count
        });
        let (metrics, events) = (karpenter.metrics(), karpenter.api.list(EVENTS));

        // This plugin gives each node a reason that every blocker holds, and changes no budget.
        let folder = Folder::new();
        folder.write("admin", karpenter.server.kubeconfig(|_| ()));
        folder.write(
            "all.yaml",
            "{version: 1, plugins: [{name: all, use: 'builtin:max-age', settings: {age: 0s}}]}",
        );
        let plan = folder.run("plan --kubeconfig admin --config all.yaml -o json").json();
        let mut compared = std::collections::BTreeMap::<String, usize>::new();
        for pool in plan["nodePools"].as_array().unwrap() {
            let name = pool["name"].as_str().unwrap();
            for reason in REASONS {
                let (ours, theirs) = (&pool["budgets"][reason], |kind| {
                    metric(&metrics, kind, name, reason).unwrap()
                });
                assert_eq!(
                    ours["allowed"].as_f64().unwrap_or(i32::MAX.into()),
                    theirs("allowed_disruptions"),
                    "{name}, {reason}"
                );
                // Older releases lack this metric.
                if minor() >= 9 {
                    assert_eq!(
                        pool["consumers"].as_array().unwrap().len() as f64,
                        theirs("nodes_consuming_budgets"),
                        "{name}"
                    );
                }
                let words = format!("reason {reason} due to blocking budget");
                let is_told = events.iter().any(|event| {
                    event["involvedObject"]["name"] == name
                        && event["message"].as_str().unwrap().contains(&words)
                });
                assert_eq!(ours["allowed"] == 0, is_told, "{name}, {reason}");
                *compared.entry(format!("budget {}", ours["state"])).or_default() += 1;
            }
        }
        for node in
            plan["nodes"].as_array().unwrap().iter().filter(|node| node["nodePool"] != "bait")
        {
            let about = events.iter().filter(|event| {
                event["involvedObject"]["name"] == node["name"]
                    && event["reason"] == "DisruptionBlocked"
            });
            let theirs: BTreeSet<_> =
                about.filter_map(|event| kind_of(event["message"].as_str().unwrap())).collect();
            let kinds = node["blockers"]
                .as_array()
                .unwrap()
                .iter()
                .map(|blocker| blocker["kind"].as_str().unwrap());
            // A plugin's reason never starts a drain that would hang, although these releases do.
            let kinds = kinds.filter(|kind| *kind != "multiple-pdbs" || minor() >= 7);
            // Karpenter names only the first.
            let ours: BTreeSet<_> =
                kinds.filter(|kind| !["budget", "safety-limit"].contains(kind)).take(1).collect();
            assert_eq!(ours, theirs, "{node}");
            *compared.entry(format!("node {}", ours.first().unwrap_or(&"free"))).or_default() += 1;
        }
        println!("agreed: {compared:?}");
        assert_eq!(
            compared.len(),
            if minor() >= 7 { 10 } else { 9 },
            "every state of a budget and kind of blocker was met: {compared:?}"
        );
    });
}
