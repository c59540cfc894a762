//! `mortise budgets`.

use mortise::{Duration, Planner, Time};

use crate::support::random::scheduled_budgets;
use crate::support::*;

#[test]
fn it_agrees_with_the_plan_at_random_instants_and_at_every_edge() {
    let (planner, from) = (Planner::default(), NOW.parse::<Time>().unwrap());
    for seed in 0..60 {
        let mut random = fastrand::Rng::with_seed(seed);
        let nodes = (0..random.usize(1..8)).map(|index| node(&format!("n{index}")));
        let dump = cluster![pool("general").budgets(scheduled_budgets(&mut random))]
            .with_all(nodes)
            .json();
        let cluster = planner.input().stream("dump", dump.as_bytes()).unwrap().finish().unwrap();
        let calendar = planner.budgets(&cluster, from, Duration::days(7), None).unwrap();
        for (place, (reason, stretches)) in calendar.pools[0].reasons.iter().enumerate() {
            assert_eq!((stretches[0].from, stretches.last().unwrap().to), (from, calendar.to));
            assert!(
                stretches
                    .windows(2)
                    .all(|pair| pair[0].to == pair[1].from && pair[0].allowed != pair[1].allowed),
                "seed {seed}"
            );
            for stretch in stretches {
                let seconds = (stretch.to - stretch.from).num_seconds();
                for at in [0, random.i64(0..seconds), seconds - 1]
                    .map(|offset| stretch.from + Duration::seconds(offset))
                {
                    let (planned, allowance) =
                        &planner.plan(&cluster, at).unwrap().pools[0].budgets[place];
                    assert_eq!(
                        (planned, allowance.allowed),
                        (reason, stretch.allowed),
                        "seed {seed} at {at}"
                    );
                }
            }
        }
    }
}

fn bare_manifest() -> Folder {
    cluster![pool("general").limit("15%")]
        .config("budgets: [{nodes: '2', reasons: [Empty]}]")
        .folder()
}

#[test]
fn a_bare_manifest_takes_its_size_from_the_flag_or_says_that_it_is_100() {
    let folder = bare_manifest();
    let allowed = |flags: &str| {
        let run = folder.run(&format!("budgets -f cluster.json -o json {flags}"));
        let has_remark = run.stderr.contains("percentages are of 100");
        let reasons = &run.json()["nodePools"][0]["reasons"];
        json!([reasons["Empty"][0]["allowed"], reasons["Drifted"][0]["allowed"], has_remark])
    };
    assert_eq!(allowed(""), json!([15, 15, true]));
    assert_eq!(allowed("--nodes 30 --config mortise.yaml"), json!([2, 5, false]));
}

#[test]
fn too_long_a_span_is_refused() {
    assert_has(&bare_manifest().run("budgets -f cluster.json --for 400d").refused(), &["366d"]);
}

#[test]
fn a_misspelt_time_zone_gets_a_suggestion() {
    assert_has(
        &bare_manifest().run("budgets -f cluster.json --time-zone Europe/Berlim").refused(),
        &["did you mean \"Europe/Berlin\""],
    );
}

#[test]
fn the_week_follows_a_time_zone_across_a_change_of_the_clocks() {
    insta::assert_snapshot!(in_narrow_terminal("budgets --example --time-zone America/New_York"));
}
