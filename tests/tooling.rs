//! Help, completions, schemas and `kubectl mortise`.

use std::process::Command;

use crate::support::random::World;
use crate::support::schema::{strict_validator, validator};
use crate::support::*;

fn subcommands(help: &str) -> Vec<&str> {
    let listed = help
        .lines()
        .skip_while(|line| *line != "Commands:")
        .skip(1)
        .take_while(|line| !line.is_empty());
    let names = listed
        .filter(|line| !line.starts_with("   "))
        .filter_map(|line| line.split_whitespace().next());
    names.filter(|name| *name != "help").collect()
}

#[test]
fn every_commands_help_has_examples() {
    let (folder, mut waiting, mut seen) = (Folder::new(), vec![String::new()], 0);
    while let Some(command) = waiting.pop() {
        let help = folder.run(&format!("{command} --help")).ok();
        assert_has(&help, &["Examples:", &format!("  mortise{command} ")]);
        let examples = help.lines().skip_while(|line| *line != "Examples:").skip(1);
        for line in examples.take_while(|line| !line.is_empty()) {
            assert!(line.contains("mortise ") && line.len() <= 80, "it wraps: {line}");
        }
        waiting.extend(subcommands(&help).iter().map(|name| format!("{command} {name}")));
        seen += 1;
    }
    assert!(seen > 20, "{seen}");
}

#[test]
fn bash_completes_commands_flags_and_their_values() {
    let complete = |words: &str| {
        let script = format!(
            "set +eu; source <(mortise completions bash); COMP_WORDS=(mortise {words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
             _mortise mortise \"${{COMP_WORDS[-1]}}\" \"${{COMP_WORDS[-2]}}\"; echo \"${{COMPREPLY[@]}}\""
        );
        Folder::new().shell(&script).ok()
    };
    assert_eq!(
        ["sim", "plan --exa", "plan -o j", "plan --context pro"].map(complete),
        ["simulate\n", "--example\n", "json\n", "pro\n"]
    );
    for shell in ["zsh", "fish", "powershell", "elvish"] {
        assert_has(&Folder::new().run(&format!("completions {shell}")).ok(), &["disruption-time"]);
    }
}

#[test]
fn the_kubectl_plugin_passes_on_arguments_and_the_status() {
    let run = |arguments: &str| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_kubectl-mortise"));
        Run::of(
            command
                .args(arguments.split(' '))
                .env_clear()
                .env("KUBECONFIG", "/dev/null")
                .env("MORTISE_CACHE_DIR", ""),
        )
    };
    assert_has(&run("plan --help").ok(), &["Usage: kubectl mortise plan"]);
    assert_has(&run("plan -f gone.json").refused(), &["gone.json"]);
}

#[test]
fn random_plans_fit_their_schema() {
    let validate = strict_validator("plan");
    for seed in 0..100 {
        let plan = World::new(&mut fastrand::Rng::with_seed(seed)).scenario().plan();
        assert_eq!(validate(&plan.json), Ok(()), "seed {seed}");
    }
}

#[test]
fn the_schema_of_a_plan_refuses_an_unknown_verdict() {
    let mut plan = Folder::new().run("plan --example -o json").json();
    plan["nodes"][0]["verdict"] = "maybe".into();
    assert!(strict_validator("plan")(&plan).is_err());
}

/// The commands that need a cluster or a registry are checked where the tests have one.
#[test]
fn the_json_of_each_command_fits_its_schema() {
    let folder = Folder::new();
    folder.write("tests/a.yaml", "nodes: [{name: a}]\nexpect: {a: keep}");
    folder.write("mortise.yaml", "version: 1\nplugins: [{name: a, use: 'builtin:pod-window'}]");
    for (name, command) in [
        ("plan", "plan --example"),
        ("explain", "explain ip-10-0-2-31 --example"),
        ("cost", "cost --example"),
        ("budgets", "budgets --example"),
        ("timeline", "timeline ip-10-0-3-19 --example"),
        ("lint", "lint --example --fail-on never"),
        ("simulate", "simulate --example --for 6h --against none"),
        ("kubelet-show", "kubelet show --example"),
        ("kubelet-render", "kubelet render --total 2m --critical 30s"),
        ("history", "history --example"),
        ("run", "run --example"),
        ("plugin-list", "plugin list"),
        ("plugin-inspect", "plugin inspect builtin:pod-window"),
        ("plugin-test", "plugin test --plugin builtin:pod-window --nodes 2"),
        ("plugin-record", "plugin record ip-10-0-2-31 --example --config mortise.yaml"),
        ("plugin-new", "plugin new policy"),
        ("plugin-upgrade", "plugin upgrade policy"),
    ] {
        let output = Run::of(&mut folder.cached(&format!("{command} -o json"))).json();
        assert_fits_schema(name, &output);
    }
}

#[test]
fn the_configs_schema_agrees_with_its_reader() {
    let validate = validator(Folder::new().run("schema config").json());
    let accepts = |text: &str| validate(&serde_saphyr::from_str(text).unwrap());
    for file in [
        "tests/frozen/mortise.yaml",
        "tests/frozen/0.1.1/mortise.yaml",
        "host/assets/example/mortise.yaml",
        "docs/examples/careful.yaml",
    ] {
        assert_eq!(
            accepts(&std::fs::read_to_string(format!("{ROOT}/{file}")).unwrap()),
            Ok(()),
            "{file}"
        );
    }
    for (config, is_valid) in [
        ("budgets: [{nodes: 5}, {nodes: '100%'}, {}]", true),
        ("budgets: [{nodes: '101%'}]", false),
        ("budgets: [{nodes: -1}]", false),
        ("budgets: [{schedule: '@daily'}]", false),
        ("budgets: [{schedule: '@daily', duration: 1.5h}]", true),
        ("budgets: [{nodePools: []}]", false),
        ("budget: []", false),
        ("plugins:\nbudgets:\nsafety:", true),
        ("nodeRepair:", false),
        (
            "plugins: [{name: a, use: 'builtin:pod-window', settings: , limits: , allowFields: }]",
            true,
        ),
        ("plugins: [{name: a, use: 'builtin:pod-window', weight: 99999999999}]", false),
        ("safety: {minNodeAge: 0}", true),
        ("safety: {minNodeAge: 5}", false),
        ("safety: {minNodeAge: 1w}", false),
        ("plugins: [{use: 'builtin:pod-window'}]", false),
        ("plugins: [{name: a, use: 'builtin:pod-window', mode: off}]", false),
        ("plugins: [{name: a, use: 'builtin:maxage'}]", false),
        ("plugins: [{name: a, use: 'builtin:max-age'}]", false),
        ("plugins: [{name: a, use: 'builtin:max-age', settings: {age: 1d, jiter: 1h}}]", false),
        (
            "plugins: [{name: a, use: 'builtin:calendar', settings: {allow: [{duration: 1h}]}}]",
            false,
        ),
    ] {
        let answers = [
            accepts(&format!("version: 1\n{config}")).is_ok(),
            cluster![].config(config).planner().is_ok(),
        ];
        assert_eq!(answers, [is_valid; 2], "{config}");
    }
}

#[test]
fn the_scenarios_schema_agrees_with_their_reader() {
    let folder = Folder::new();
    let validate = validator(folder.run("schema scenario").json());
    let files = walkdir::WalkDir::new(format!("{ROOT}/guest-policies")).into_iter().flatten();
    let mut count = 0;
    for file in
        files.filter(|file| file.path().extension().is_some_and(|extension| extension == "yaml"))
    {
        let text = std::fs::read_to_string(file.path()).unwrap();
        for scenario in serde_saphyr::from_multiple::<Value>(&text).unwrap() {
            assert_eq!(validate(&scenario), Ok(()), "{file:?}");
            count += 1;
        }
    }
    assert!(count > 50, "{count}");
    for (node, is_valid) in [
        ("{name: a, allocatable: {cpu: 8}, node: {status: {}}, nodeClaim: {spec: {}}}", true),
        ("{name: a, pods: [{name: p, pod: {status: {qosClass: Burstable}}}]}", true),
        ("{name: a, expect: {verdict: keep}}", true),
        ("{name: a, expect: {verdict: kept}}", false),
        ("{name: a, drift: true}", false),
        ("{name: a, node: {nodeInfo: {}}}", false),
        ("{name: a, pods: [{nam: p}]}", false),
        ("{zone: a}", false),
    ] {
        let text = format!("nodes: [{node}]\nexpect: {{a: keep}}");
        folder.write("tests/a.yaml", &text);
        let status = folder.run("plugin test --plugin builtin:pod-window").status;
        let answers = [validate(&serde_saphyr::from_str(&text).unwrap()).is_ok(), status != 2];
        assert_eq!(answers, [is_valid; 2], "{node}");
    }
}
