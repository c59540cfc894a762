//! With prices: the first command of a plan held against Karpenter's, and a simulated hour against its end state.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;
use std::time::Duration;

use mortise::plan::Note;
use mortise::rules::Command;
use mortise::{Plan, Planner};

use super::priced_pools::{CASE, PricedCase, priced_case};
use crate::support::api::*;
use crate::support::api_server::ApiServer;
use crate::support::karpenter::*;
use crate::support::*;

/// Karpenter needs about half a minute for each case, and sleeps for most of that. So they run in several clusters.
const CLUSTERS: u64 = 10;
const CASES_IN_A_CLUSTER: u64 = 10;

/// The suite is whole once it has run on so many releases of Karpenter.
const RELEASES: u64 = 3;

const OF_DISRUPTION: &str = r#""controller":"disruption""#;

/// What Karpenter has done in one command.
#[derive(Debug)]
struct Move {
    nodes: BTreeSet<String>,
    /// Each new node's pool, capacity type and instance type.
    launches: Vec<[String; 3]>,
}

/// What one cluster has shown.
struct Report {
    verdicts: Vec<&'static str>,
    /// What it costs at the start, at its real end, and at the end of a simulated hour.
    hourly: [f64; 3],
}

fn label<'a>(object: &'a Value, key: &str) -> &'a str {
    object["metadata"]["labels"][key].as_str().unwrap_or_default()
}

/// Of the cluster as it is, but with no limit on these pools.
fn dump_as_if_free(karpenter: &Karpenter, catalog: &Value, pools: &[String]) -> String {
    let daemon_sets = "/apis/apps/v1/daemonsets";
    let mut lists = [POOLS, CLAIMS, NODES, PODS, daemon_sets].map(|path| karpenter.api.get(path));
    for pool in lists[0]["items"].as_array_mut().unwrap() {
        if pools.iter().any(|free| free == name(pool)) {
            pool["spec"]["disruption"]["budgets"] = json!([{"nodes": "100%"}]);
        }
    }
    lists.iter().chain([catalog]).map(|each| format!("{each}\n")).collect()
}

fn is_at_rest(karpenter: &Karpenter) -> bool {
    let is_settled = |claim: &Value| {
        has_condition(claim, "Consolidatable")
            && !has_condition(claim, "DisruptionReason")
            && !is_deleted(claim)
    };
    let waiting = "/api/v1/namespaces/shop/pods?fieldSelector=status.phase%21%3DRunning";
    karpenter.api.list(CLAIMS).iter().all(is_settled) && karpenter.api.list(waiting).is_empty()
}

fn wait_for_rest(karpenter: &Karpenter) {
    let mut in_a_row = 0;
    poll_every(Duration::from_secs(2), "the cluster is at rest", || {
        in_a_row = if is_at_rest(karpenter) { in_a_row + 1 } else { 0 };
        in_a_row == 2
    });
}

/// `None` once a whole round of Karpenter's has found nothing. The search for one node comes last in a round.
///
/// Only its log tells in every release which nodes are of one command.
fn first_move(karpenter: &Karpenter, case: &PricedCase) -> Option<Move> {
    let claims = || karpenter.api.list(&format!("{CLAIMS}?labelSelector={CASE}%3D{}", case.name));
    let (old, logged) = (claims(), karpenter.log().len());
    let of_disruption = |words: &str| {
        let log = karpenter.log();
        let lines =
            log[logged..].lines().filter(|it| it.contains(OF_DISRUPTION) && it.contains(words));
        Vec::from_iter(lines.map(String::from))
    };
    // A budget that opens within a round would be seen by the search for one node, and not by that for a merge.
    let before = karpenter.searches("single")[0];
    poll_every(Duration::from_secs(1), "a round has ended", || {
        karpenter.searches("single")[0] > before
    });
    case.pools.iter().for_each(|pool| karpenter.set_budget(pool, "100%"));
    let (rounds, mut command) = (karpenter.searches("single")[0], None);
    poll_every(Duration::from_secs(3), "Karpenter has made a command, or found none", || {
        let has_searched = karpenter.searches("single")[0] >= rounds + 2.0;
        command = of_disruption("disrupting node").into_iter().next();
        command.is_some() || has_searched
    });
    case.pools.iter().for_each(|pool| karpenter.set_budget(pool, "0"));
    let command = command?;
    let nodes = BTreeSet::from_iter(
        old.iter().map(node_of).filter(|it| command.contains(it)).map(String::from),
    );
    let mut left = Vec::new();
    poll_every(Duration::from_secs(2), "its nodes are gone", || {
        left = claims();
        left.iter().all(|claim| !nodes.iter().any(|it| claim["status"]["nodeName"] == **it))
    });
    // Before 1.6, its provisioner may race the command, and launch a node of its own for the same pods.
    let created = of_disruption("created nodeclaim").concat();
    left.retain(|claim| created.contains(&format!("{:?}", name(claim))));
    let keys =
        ["karpenter.sh/nodepool", "karpenter.sh/capacity-type", "node.kubernetes.io/instance-type"];
    let launches = left.iter().map(|claim| keys.map(|key| label(claim, key).to_owned()));
    Some(Move { nodes, launches: launches.collect() })
}

/// For single nodes the pools take turns in a random order, so the first move of the pool that went counts.
/// It comes with whether the plan is sure of it, which it is not of one that it only tells in a note.
fn first_command<'a>(plan: &'a Plan, theirs: Option<&Move>) -> Option<(&'a Command, bool)> {
    let first = plan.commands.first()?;
    let pool_of = |name: &str| plan.node(name).and_then(|node| node.pool.clone());
    let went = theirs.filter(|it| it.nodes.len() == 1 && first.nodes.len() == 1 && minor() >= 4);
    let pool = went.and_then(|it| pool_of(it.nodes.first()?));
    let in_pool = plan.nodes.iter().filter(|node| pool.is_some() && node.pool == pool);
    for note in in_pool.flat_map(|node| &node.notes) {
        if let Note::MayGoFirst(command) = note {
            return Some((command, false));
        }
    }
    let mut single = plan.commands.iter().filter(|command| command.nodes.len() == 1);
    let command = single.find(|command| pool_of(&command.nodes[0]) == pool).unwrap_or(first);
    Some((command, command.doubt.is_none()))
}

fn agrees(ours: &Command, theirs: &Move) -> bool {
    let may_go = |name: &String| ours.nodes.iter().chain(&ours.ties).any(|it| **it == **name);
    let mut launches = ours.launches.iter().zip(&theirs.launches);
    (ours.nodes.len(), ours.launches.len()) == (theirs.nodes.len(), theirs.launches.len())
        && theirs.nodes.iter().all(may_go)
        && launches.all(|(launch, [pool, capacity_type, instance_type])| {
            *launch.pool == **pool
                && launch.capacity_type.is_some_and(|it| it.name() == capacity_type)
                && launch.possible_types().any(|it| it == instance_type)
        })
}

fn judge(ours: Option<(&Command, bool)>, theirs: Option<&Move>) -> &'static str {
    match (ours, theirs) {
        (None, None) => "right: nothing moves",
        (None, Some(_)) => "WRONG: missed",
        (Some((_, false)), _) => "in doubt",
        (Some((ours, _)), Some(theirs)) if agrees(ours, theirs) => {
            match (ours.nodes.len(), ours.launches.len()) {
                (1, 0) => "right: one is deleted",
                (1, _) => "right: one is replaced",
                (_, 0) => "right: several are deleted",
                _ => "right: several are merged",
            }
        }
        (Some(_), _) => "WRONG: sure of another",
    }
}

fn hourly(dump: &str, command: &str, pointer: &str) -> f64 {
    let folder = Folder::new();
    folder.write("dump.json", dump);
    folder
        .run(&format!("{command} -f dump.json -o json"))
        .json()
        .pointer(pointer)
        .unwrap()
        .as_f64()
        .unwrap()
}

fn start(number: u64, cases: &[PricedCase]) -> Karpenter {
    // One at a time, so that no two take the same free port.
    static STARTING: Mutex<()> = Mutex::new(());
    let _turn = STARTING.lock().unwrap();
    let mut server = ApiServer::start();
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop"}});
    let objects = cases.iter().flat_map(|case| case.objects.clone());
    server.load(&Vec::from_iter([namespace].into_iter().chain(objects)));
    server.start_control_plane();
    let kubelet = stand_ins::kubelet(&server.api());
    let gates = format!("SpotToSpotConsolidation={}", number.is_multiple_of(2));
    let karpenter = Karpenter::start_with(server, Some(kubelet), &gates, &[]);
    eventually("its pools are ready", || {
        karpenter.api.list(POOLS).iter().all(|it| has_condition(it, "Ready"))
    });
    karpenter
}

fn compare(number: u64, catalog: &Value) -> Report {
    // Each release gets cases of its own.
    let first = minor() * 1000 + number * CASES_IN_A_CLUSTER;
    let cases =
        Vec::from_iter((first..first + CASES_IN_A_CLUSTER).map(|seed| priced_case(seed, catalog)));
    let all_pools = Vec::from_iter(cases.iter().flat_map(|case| case.pools.clone()));
    let karpenter = &start(number, &cases);
    wait_for_rest(karpenter);
    let at_first = dump_as_if_free(karpenter, catalog, &all_pools);

    let mut verdicts = Vec::new();
    for case in &cases {
        let (planner, dump) =
            (Planner::default(), dump_as_if_free(karpenter, catalog, &case.pools));
        let cluster = planner.input().stream("dump", dump.as_bytes()).unwrap().finish().unwrap();
        let plan = planner.plan(&cluster, chrono::Utc::now()).unwrap();
        assert_eq!(plan.karpenter.version.to_string(), version());
        let theirs = first_move(karpenter, case);
        let ours = first_command(&plan, theirs.as_ref());
        let verdict = judge(ours, theirs.as_ref());
        if !verdict.starts_with("right") {
            let kept = format!("{}/{}.json", env!("CARGO_TARGET_TMPDIR"), case.name);
            std::fs::write(&kept, dump).unwrap();
            std::fs::write(format!("{kept}.log"), karpenter.log()).unwrap();
            let ours = ours.map(|(it, _)| format!("{:?}: {it}; {:?}", it.nodes, it.doubt));
            println!(
                "{kept}: {verdict}\n  ours: {ours:?}\n  theirs: {theirs:?}\n  {}",
                case.traits.join("\n  ")
            );
        }
        verdicts.push(verdict);
        if theirs.is_some() {
            wait_for_rest(karpenter);
        }
    }

    all_pools.iter().for_each(|pool| karpenter.set_budget(pool, "100%"));
    let claims = || Vec::from_iter(karpenter.api.list(CLAIMS).iter().map(|it| name(it).to_owned()));
    // A node that was just launched is spared for 20 s, which is two rounds.
    for _ in 0..100 {
        let (before, rounds) = (claims(), karpenter.searches("single")[0]);
        poll_every(Duration::from_secs(3), "a node has gone, or four rounds have ended", || {
            claims() != before || karpenter.searches("single")[0] >= rounds + 4.0
        });
        if claims() == before && is_at_rest(karpenter) {
            break;
        }
    }
    let at_last = dump_as_if_free(karpenter, catalog, &[]);
    let simulated = hourly(&at_first, "simulate --for 1h", "/summary/hourly/end");
    Report {
        verdicts,
        hourly: [
            hourly(&at_first, "cost", "/hourly"),
            hourly(&at_last, "cost", "/hourly"),
            simulated,
        ],
    }
}

/// One run has one release, and the limit on doubts is over all of them. So each release's last count is kept.
fn doubts_of_each_release(own: u64) -> BTreeMap<String, u64> {
    let path = format!("{}/first-moves-in-doubt.json", env!("CARGO_TARGET_TMPDIR"));
    let kept = std::fs::read(&path).unwrap_or_else(|_| b"{}".into());
    let mut doubts: BTreeMap<String, u64> = serde_json::from_slice(&kept).unwrap();
    doubts.insert(version(), own);
    std::fs::write(path, json!(doubts).to_string()).unwrap();
    doubts
}

mod slow {
    use super::*;

    #[test]
    #[ignore = "needs KARPENTER_BIN"]
    fn with_prices_no_sure_command_is_wrong_no_move_is_missed_and_the_end_costs_the_same() {
        ready_for_karpenter(|| {
            let catalog = &kwok_catalog();
            let reports: Vec<Report> = std::thread::scope(|scope| {
                let runs = Vec::from_iter(
                    (0..CLUSTERS).map(|it| scope.spawn(move || compare(it, catalog))),
                );
                runs.into_iter().map(|run| run.join().unwrap()).collect()
            });
            let mut tally = BTreeMap::<&str, u64>::new();
            reports
                .iter()
                .flat_map(|it| &it.verdicts)
                .for_each(|it| *tally.entry(it).or_default() += 1);
            let [start, real, simulated] =
                [0, 1, 2].map(|part| reports.iter().map(|it| it.hourly[part]).sum::<f64>());
            println!("Karpenter {}: {tally:?}", version());
            println!(
                "From {start:.3} an hour to {real:.3}, and to {simulated:.3} in the simulation"
            );
            assert!(tally.keys().all(|verdict| !verdict.starts_with("WRONG")));
            let doubts = doubts_of_each_release(tally.get("in doubt").copied().unwrap_or(0));
            println!("In doubt, by release: {doubts:?}");
            let cases = CLUSTERS * CASES_IN_A_CLUSTER * RELEASES.max(doubts.len() as u64);
            assert!(doubts.values().sum::<u64>() * 20 < cases);
            assert_eq!(tally.keys().filter(|verdict| verdict.starts_with("right")).count(), 5);
            assert!((simulated / real - 1.0).abs() < 0.05);
        });
    }
}
