//! The library as other programs use it.

use std::path::Path;
use std::process::Command;

use mortise::{
    Cluster, Config, ConfigError, Explanation, Input, InputError, Plan, PlanError, Planner,
};

use crate::support::*;

#[test]
fn its_types_can_be_shared_between_tasks() {
    fn is_shareable<T: Send + Sync + 'static>() {}
    is_shareable::<(
        Planner,
        Config,
        Input,
        Cluster,
        Plan,
        Explanation,
        ConfigError,
        InputError,
        PlanError,
    )>();
}

#[test]
fn it_can_be_called_inside_an_async_runtime() {
    let scenario = cluster![pool("general"), node("n")].bundled("max-age", "{age: 1d}");
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    assert_eq!(runtime.block_on(async { scenario.plan().of("n") }), "disrupt MaxAge");
}

#[test]
fn reading_tells_of_its_progress_and_of_yaml() {
    let scenario = cluster![pool("general")].with_all(
        (0..4).map(|number| node(&format!("n{number}")).annotate("a", &"x".repeat(300_000))),
    );
    for (dump, is_yaml) in [(scenario.json(), false), (scenario.yaml(), true)] {
        let (sender, told) = std::sync::mpsc::channel();
        let input = Planner::default()
            .input()
            .on_progress(move |each| sender.send((each.bytes, each.is_yaml)).unwrap());
        input.stream("dump", dump.as_bytes()).unwrap();
        let told: Vec<_> = told.iter().map(|(bytes, is_yaml)| (bytes / 300_000, is_yaml)).collect();
        assert_eq!(told, [1, 2, 3, 4].map(|nodes| (nodes, is_yaml)));
    }
}

#[test]
fn an_error_that_main_returns_reads_as_a_sentence() {
    let planner = mortise::Planner::default();
    let cluster = planner
        .input()
        .stream("dump", mortise::example::CLUSTER.as_bytes())
        .unwrap()
        .finish()
        .unwrap();
    let errors: [Box<dyn std::error::Error>; 4] = [
        mortise::Config::parse("mortise.yaml", "{version: 1, budget: []}", ".").unwrap_err().into(),
        planner.input().finish().unwrap_err().into(),
        planner.plan(&cluster, mortise::Time::UNIX_EPOCH).unwrap_err().into(),
        mortise::time::parse_duration("soon").unwrap_err().into(),
    ];
    for error in &errors {
        assert_eq!(format!("{error:?}"), error.to_string());
    }
}

/// Returns the names of all that a crate is built and tested with.
fn dependencies_of(package: &str, depth: &str) -> Vec<String> {
    let arguments = format!("tree --offline --prefix none --package {package} {depth}");
    let mut cargo = Command::new(env!("CARGO"));
    let tree = Run::of(cargo.args(arguments.split_whitespace()).current_dir(ROOT)).ok();
    tree.lines().filter_map(|line| line.split(' ').next()).map(String::from).collect()
}

#[test]
fn the_engine_and_the_reconciler_need_no_sandbox_client_or_runtime() {
    for package in ["mortise-engine", "mortise-reconciler"] {
        let dependencies = dependencies_of(package, "");
        assert!(dependencies.contains(&"chrono".into()));
        for unwanted in ["wasmtime", "kube", "tokio"] {
            assert!(!dependencies.contains(&unwanted.into()), "{package} needs {unwanted}");
        }
    }
}

#[test]
fn only_the_sandbox_names_wasmtime() {
    let names_it = |package| dependencies_of(package, "--depth 1").contains(&"wasmtime".into());
    assert_eq!(["mortise-sandbox", "mortise-host"].map(names_it), [true, false]);
}

mod slow {
    use super::*;

    #[test]
    #[ignore = "builds the library a second time"]
    fn the_examples_build_and_run_outside_the_workspace_without_the_cli_and_kubernetes() {
        let folder = Folder::new();
        let manifest = format!(
            "[package]\nname = 'outside'\nedition = '2024'\n[profile.dev]\ndebug = false\n[dependencies]\n\
             mortise-host = {{ path = '{ROOT}/host', default-features = false }}\n\
             tokio = {{ version = '1', features = ['macros', 'rt'] }}\n"
        );
        folder.write("Cargo.toml", manifest);
        let copy = |from: &str, to: &str| {
            folder.write(to, std::fs::read(format!("{ROOT}/{from}")).unwrap())
        };
        copy("Cargo.lock", "Cargo.lock");
        let cargo = |arguments: &str| {
            let mut command = Command::new(env!("CARGO"));
            command.env("CARGO_TARGET_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).join("outside"));
            Run::of(command.args(arguments.split(' ')).current_dir(folder.path())).ok()
        };
        for (example, shows) in [
            ("explain", "may go: MaxAge"),
            ("policy", "is already losing"),
            ("service", "nodes may go"),
        ] {
            copy(&format!("host/examples/{example}.rs"), &format!("src/bin/{example}.rs"));
            assert_has(&cargo(&format!("run --bin {example}")), &[shows]);
        }
        let tree = cargo("tree --prefix none");
        for unwanted in ["clap", "kube", "k8s-openapi", "oci-client", "hyper"] {
            assert!(!tree.contains(&format!("\n{unwanted} v")), "{unwanted} is in:\n{tree}");
        }
    }
}
