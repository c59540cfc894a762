//! What the first release stored and loaded still works.

use mortise::plan::LogLine;
use mortise::{Config, Plan, Planner};

use crate::support::*;

fn plan() -> Plan {
    let planner =
        Planner::new(&Config::read(format!("{ROOT}/tests/frozen/mortise.yaml")).unwrap()).unwrap();
    let cluster = planner
        .input()
        .path(format!("{ROOT}/tests/frozen/cluster.yaml"))
        .unwrap()
        .finish()
        .unwrap();
    planner.plan(&cluster, NOW.parse().unwrap()).unwrap()
}

#[test]
fn its_plugins_config_annotations_and_history_give_the_same_plan() {
    let plan = plan();
    assert_eq!(plan.plugins.iter().find(|plugin| plugin.failure.is_some()), None);
    let probed = plan.plugins[3].usage.log.iter().filter_map(|line| match line {
        LogLine::Debug(text) => Some(format!("{text}\n")),
        _ => None,
    });
    let probed: String = probed.collect();
    let answer = Answer { json: serde_json::from_str(&plan.to_json()).unwrap(), plan };
    let nodes =
        answer.plan.nodes.iter().map(|node| {
            format!("{}, score {}: {}\n", node.name, node.score, answer.of(&node.name))
        });
    insta::assert_snapshot!(format!("{}\n{probed}", nodes.collect::<String>()));
}

#[test]
fn the_veto_component_holds_a_node() {
    let wasm = std::fs::read(format!("{ROOT}/tests/frozen/veto.wasm")).unwrap();
    let scenario =
        cluster![pool("general").consolidating(), node("n"), node("spare").unmanaged().empty()];
    let plan =
        scenario.file("veto.wasm", wasm).config("plugins: [{name: v, use: ./veto.wasm}]").plan();
    assert_eq!(plan.of("n"), "blocked Underutilized: plugin-veto v");
}

#[test]
fn its_holds_marks_and_gates_can_be_undone() {
    let frozen = format!("{ROOT}/tests/frozen");
    let folder = Folder::new();
    let mut run = folder.command(&format!("run -f cluster.yaml --at {NOW} -o json"));
    let writes = Run::of(run.current_dir(frozen)).json();
    let writes = writes["writes"].as_array().unwrap().iter();
    let lines = writes.map(|write| format!("{} {}\n", write["object"], write["patch"]));
    insta::assert_snapshot!(lines.collect::<String>());
}
