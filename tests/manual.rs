//! The manual's examples do what it says.

use crate::support::*;

fn page(name: &str) -> String {
    std::fs::read_to_string(format!("{ROOT}/docs/{name}.md")).unwrap()
}

#[test]
fn the_table_on_drift_has_the_verdicts_of_its_example() {
    let dump = std::fs::read(format!("{ROOT}/docs/examples/drift.yaml")).unwrap();
    let answer = Scenario::default().plan_from(&dump).unwrap();
    assert_eq!((answer.plan.nodes.len(), answer.warnings()), (6, String::new()));
    let page = page("disruption");
    for node in &answer.plan.nodes {
        let row =
            page.lines().find(|line| line.starts_with(&format!("| `{}` |", node.name))).unwrap();
        assert_has(row, &[&format!("| `{}` |", node.verdict)]);
    }
}

#[test]
fn the_page_on_budgets_shows_real_output() {
    let shown =
        in_narrow_terminal("budgets -f docs/examples/office-hours.yaml --at 2027-03-08T00:00:00Z");
    assert_has(&page("disruption"), &[&shown[shown.find("NodePool office").unwrap()..]]);
}

#[test]
fn the_readmes_cargo_run_knows_which_binary_to_run() {
    let mut cargo = std::process::Command::new(env!("CARGO"));
    let metadata =
        Run::of(cargo.args(["metadata", "--no-deps", "--format-version=1"]).current_dir(ROOT))
            .json();
    let packages = metadata["packages"].as_array().unwrap().iter();
    let defaults: Vec<_> = packages.filter_map(|package| package["default_run"].as_str()).collect();
    assert_eq!(defaults, ["mortise"]);
}

#[test]
fn the_page_on_shutdown_shows_real_output() {
    let command = format!("timeline ip-10-0-4-7 -f docs/examples/shutdown.yaml --at {NOW}");
    assert_has(&page("shutdown"), &[&command, &in_narrow_terminal(&command)]);
}

#[test]
fn the_page_on_simulating_shows_real_output() {
    let files = "-f docs/examples/rollout.yaml --config docs/examples/careful.yaml";
    let shown = in_narrow_terminal(&format!(
        "simulate {files} --at {NOW} --for 5d --drift general --against none"
    ));
    let words = |text: &str| {
        text.split_whitespace().collect::<Vec<_>>().join(" ").replace("docs/examples/", "")
    };
    assert_has(&words(&page("simulate")), &[&words(shown.split("\n\n").nth(1).unwrap())]);
}

#[test]
fn the_readme_shows_real_output() {
    let readme = std::fs::read_to_string(format!("{ROOT}/README.md")).unwrap();
    let shown = readme.split("```text\n").nth(1).unwrap().split("```").next().unwrap();
    let table = Run::of(Folder::new().cached("plan --example").env("COLUMNS", "120")).ok();
    assert_has(&table, &shown.split("...\n").collect::<Vec<_>>());
}
