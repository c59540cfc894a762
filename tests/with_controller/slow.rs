//! The promises again, through every kind of failure.

use std::time::Duration;

use super::*;
use crate::support::site::*;

const NODES_AT_FIRST: usize = 16;

/// Replaces nodes two at a time until the daily limit stops it, with `trouble` between. One node
/// has a person's hold, and so is there at the end as it was.
fn keeps_its_promises(mut trouble: impl FnMut(&mut Stage, &mut Vec<Controller>)) {
    let nodes = numbered(NODES_AT_FIRST).chain([live_node("held").annotate(HOLD, "true")]);
    let mut stage = Stage::new(nodes, json!({"enforce": true, "gate": true}), "");
    configure(&stage, "");
    let of_held = |stage: &Stage| {
        stage
            .state()
            .into_iter()
            .filter(|object| {
                ["held", "claim-held", "general"].contains(&object[0].as_str().unwrap())
            })
            .collect::<Vec<_>>()
    };
    let before = of_held(&stage);
    let mut controllers = vec![stage.site.start(&[]), stage.site.start(&[])];
    stage.let_karpenter_take();
    let mut rounds = 0;
    while stage.witness.seen().taken.len() < NODES_AT_FIRST - 2 {
        let taken = stage.witness.seen().taken.len();
        trouble(&mut stage, &mut controllers);
        eventually("it goes on", || stage.witness.seen().taken.len() > taken);
        rounds += 1;
    }
    eventually("the daily limit is reached", || {
        stage.witness.seen().taken.len() >= NODES_AT_FIRST && stage.site.marked().is_empty()
    });
    throughout(8, "nothing more is marked", || stage.site.marked().is_empty());
    let seen = stage.witness.seen();
    assert!(
        rounds >= 2 && seen.most_under_way <= 2,
        "{rounds} rounds, {} at once",
        seen.most_under_way
    );
    assert_eq!(seen.taken.len(), NODES_AT_FIRST, "{:?}", seen.taken_names());

    stage.site.release(&[]).ok();
    assert_eq!(of_held(&stage), before);
    assert!(!json!(stage.state()).to_string().contains("mortise"));
}

fn configure(stage: &Stage, veto: &'static str) {
    let config = format!(
        "version: 1\nplugins: [{{name: old, use: 'builtin:max-age', settings: {{age: 0s}}}}, {{name: guest, use: ..data/guest.wasm}}]\n\
         safety: {{minNodeAge: 0s, maxPerDay: '{NODES_AT_FIRST}'}}\nbudgets: [{{nodes: '2', reasons: [MaxAge]}}]"
    );
    stage.site.swap_config(&[
        ("mortise.yaml", config.as_bytes()),
        ("guest.wasm", &Guest::vetoing(veto).build()),
    ]);
}

fn leader(controllers: &[Controller]) -> usize {
    let mut leader_index = None;
    eventually("one leads", || {
        leader_index = controllers.iter().position(Controller::is_leader);
        leader_index.is_some()
    });
    leader_index.unwrap()
}

#[test]
#[ignore = "needs a test cluster and helm"]
fn through_kill_9_at_random_moments() {
    let mut rng = fastrand::Rng::with_seed(9);
    keeps_its_promises(|stage, controllers| {
        let leader_index = leader(controllers);
        // This orders nothing: the promises must hold whenever the kill comes.
        std::thread::sleep(Duration::from_millis(rng.u64(0..700)));
        controllers[leader_index].process.signal("KILL");
        controllers[leader_index] = stage.site.start(&[]);
    });
}

#[test]
#[ignore = "needs a test cluster and helm"]
fn through_changes_of_leader_also_from_one_that_was_only_frozen() {
    let mut is_clean = false;
    keeps_its_promises(|stage, controllers| {
        let leader_index = leader(controllers);
        is_clean = !is_clean;
        if is_clean {
            controllers[leader_index].stop();
            controllers[leader_index] = stage.site.start(&[]);
        } else {
            controllers[leader_index].process.signal("STOP");
            eventually("the other leads", || controllers[1 - leader_index].is_leader());
            let writes = controllers[leader_index].logged("wrote").len();
            controllers[leader_index].process.signal("CONT");
            eventually("it knows", || !controllers[leader_index].is_leader());
            // The one write that was on its way may still be logged.
            assert!(controllers[leader_index].logged("wrote").len() <= writes + 1);
        }
    });
}

#[test]
#[ignore = "needs a test cluster and helm"]
fn through_restarts_of_the_api_server() {
    keeps_its_promises(|stage, controllers| {
        stage.server.interrupt();
        eventually("none is ready", || {
            controllers.iter().all(|controller| controller.get("/readyz").contains("503"))
        });
        stage.server.resume();
    });
}

#[test]
#[ignore = "needs a test cluster and helm"]
fn through_a_broken_config_and_a_plugin_that_starts_to_trap() {
    keeps_its_promises(|stage, controllers| {
        let controller = &controllers[leader(controllers)];
        stage.is_taking.store(false, Ordering::SeqCst);
        stage.site.reconfigure("plugins: [");
        eventually("it refuses that", || controller.metric("config_valid") == Some(0.0));
        eventually("it still marks", || !stage.site.marked().is_empty());

        configure(stage, "unreachable");
        eventually("the marks are undone", || {
            controller.metric("plugin_failing{plugin=\"guest\"}") == Some(1.0)
                && stage.site.marked().is_empty()
        });
        stage.let_karpenter_take();
        let taken = stage.witness.seen().taken.len();
        throughout(2, "none goes past the failed veto", || {
            stage.witness.seen().taken.len() == taken
        });
        configure(stage, "");
        eventually("the plugin works again", || {
            controller.metric("plugin_failing{plugin=\"guest\"}") == Some(0.0)
        });
    });
}

#[test]
#[ignore = "needs a test cluster and helm"]
#[cfg(target_os = "linux")]
fn a_fact_takes_at_most_five_times_its_json() {
    let joined =
        |count, item: &dyn Fn(usize) -> String| Vec::from_iter((0..count).map(item)).join(",");
    let vector = |samples| {
        format!(r#"{{"status":"success","data":{{"resultType":"vector","result":[{samples}]}}}}"#)
    };
    let sample =
        |labels: String| format!(r#"{{"metric":{{{labels}}},"value":[1804680000.5,"1"]}}"#);
    let series = |n| sample(format!(r#""pod":"web-{n}","namespace":"shop","__name__":"up""#));
    let shapes = [
        ("prometheus", vector(joined(160_000, &series))),
        ("prometheus", vector(sample(joined(1_000_000, &|n| format!(r#""l{n}":"1""#))))),
        ("http", format!("{{{}}}", joined(1_300_000, &|n| format!(r#""k{n:x}":1"#)))),
        ("http", format!("[{}]", joined(1_400_000, &|n| format!(r#"{{"a":{}}}"#, n % 999)))),
    ];
    let stage = Stage::outdated(1, "plugins: []");
    let peak_bytes = |kind: &str, body: &str| {
        let source = Source::start();
        let every = if body.len() < 100 { "1s" } else { "10s" };
        let query = if kind == "http" { "" } else { ", query: up" };
        stage.site.reconfigure(&format!(
            "facts: [{{name: it, {kind}: {{url: '{}'{query}}}, every: {every}, maxAge: 1h, timeout: 1m}}]\n\
             plugins: [{{name: rules, use: 'builtin:cel', allowFacts: [it], settings: {{vetoes: [{{when: 'type(facts.it) == string'}}]}}}}]",
            source.url
        ));
        // Each answer differs from the last, so that two values are held at once.
        source.reply("/", "200 OK", body);
        let mut controller = stage.site.start(&[]);
        for round in 1..=4 {
            eventually("it has asked", || source.requests().matches("GET ").count() >= round);
            source.reply(
                "/",
                "200 OK",
                &body.replacen("1}", "2}", round).replacen("\"1\"", "\"2\"", round),
            );
        }
        eventually("it has the fact", || controller.metric("fact_available") == Some(1.0));
        let status =
            std::fs::read_to_string(format!("/proc/{}/status", controller.process.id())).unwrap();
        controller.stop();
        let peak = status
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB"))
            .unwrap();
        peak.parse::<usize>().unwrap() * 1024
    };
    // The first start compiles the plugin.
    let baseline = peak_bytes("http", "[]").min(peak_bytes("http", "[]"));
    for (kind, body) in shapes {
        let times = peak_bytes(kind, &body).saturating_sub(baseline) as f64 / body.len() as f64;
        println!("{kind}, {} MB: {times:.1} times", body.len() / 1_000_000);
        assert!(times <= 5.0, "{kind}: {times:.1} times {}", &body[..80]);
    }
}
