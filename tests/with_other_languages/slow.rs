use super::calls;
use crate::support::*;

/// With its source file, and its name in Markdown.
const LANGUAGES: [(&str, &str, &str); 4] = [
    ("rust", "src/lib.rs", "rust"),
    ("go", "policy.go", "go"),
    ("python", "policy.py", "python"),
    ("ts", "policy.ts", "ts"),
];

/// Makes `LANGUAGE/policy`, and runs the first commands of its README. Cargo's outputs are shared, so
/// each test has its own name.
fn scaffold(folder: &Folder, language: &str, name: &str, commands: usize) {
    let script = format!(
        "mortise plugin new {language}/{name} --lang {language}; cd {language}; mv {name} policy; cd policy
         eval \"$(sed -n '/^```sh/,/^```$/p' README.md | grep -v '^```' | sed -n 1,{commands}p | sed /^rustup/d)\""
    );
    folder.shell(&script).ok();
}

fn read(path: &str) -> String {
    std::fs::read_to_string(format!("{ROOT}/{path}")).unwrap()
}

fn replace(folder: &Folder, file: &str, old: &str, new: &str) {
    let text = std::fs::read_to_string(folder.path().join(file)).unwrap();
    assert_has(&text, &[old]);
    folder.write(file, text.replace(old, new));
}

#[test]
#[ignore = "needs the toolchains of every language"]
fn the_scaffolds_give_the_same_plan_and_tell_of_mistakes() {
    // Enough nodes that the default fuel has to grow with them.
    let values = ["keep", "first", "retire", "other"].into_iter().cycle();
    let nodes = values.take(2000).enumerate().map(|(number, value)| {
        let node = node(&format!("n{number}")).label("lifecycle", value);
        if number % 7 != 0 { node.drifted() } else { node }
    });
    let folder = cluster![pool("general").consolidating().limit("30%")].with_all(nodes).folder();
    let plans = ["rust", "go", "python", "ts", "js"].map(|language| {
        scaffold(&folder, language, "scaffold", 9);
        let plan = format!("mortise plan -f cluster.json --config {language}/policy/mortise.yaml --at {NOW} -o json");
        folder.shell(&plan).json()
    });
    assert_has(&plans[0].to_string(), &["Retired", "its label says keep", "\"score\":50"]);
    plans.iter().for_each(|plan| assert_eq!(*plan, plans[0]));

    for (file, old, new, expected) in [
        (
            "python/policy/policy.py",
            "keep\", None",
            "keep\", 1.9e9",
            "a float where an int belongs",
        ),
        (
            "js/policy/policy.js",
            "keep\", undefined",
            "keep\", BigInt(Date.now())",
            "in milliseconds",
        ),
        (
            "ts/policy/policy.ts",
            "export const score =",
            "export const rate =",
            "has no `export const score`",
        ),
        ("python/policy/policy.py", "class Score(", "class Rate(", "has no `class Score`"),
        (
            "rust/policy/src/lib.rs",
            "    fn score(",
            "}\nimpl Lifecycle {\n    fn rate(",
            "does not implement `score`",
        ),
        (
            "go/policy/policy.go",
            "rating.Set(50)",
            "rating.Set([]int{}[len(l.Label)])",
            "index out of range",
        ),
    ] {
        replace(&folder, file, old, new);
        let (language, _) = file.split_once('/').unwrap();
        let run = folder.shell(&format!("mortise plugin test {language}/policy"));
        assert_eq!(run.status, 1, "{run:?}");
        assert_has(&run.stdout, &[expected]);
    }
}

#[test]
#[ignore = "needs the toolchains of every language"]
fn every_function_gives_the_same_answers_in_every_language() {
    let folder = Folder::new();
    let logs = LANGUAGES.map(|(language, source, _)| {
        scaffold(&folder, language, "conformance", 1);
        let given = |name: &str| read(&format!("tests/with_other_languages/policies/{name}"));
        let policy = given(&format!("policy.{}", source.rsplit('.').next().unwrap()));
        for (name, text) in [
            (source, policy),
            calls::file(language),
            ("tests/scenarios.yaml", given("scenarios.yaml")),
        ] {
            folder.write(&format!("{language}/policy/{name}"), text);
        }
        // A package that is imported only while a hook runs.
        folder.write(&format!("{language}/policy/own/__init__.py"), "from . import price\n");
        folder.write(&format!("{language}/policy/own/price.py"), "WORDS = 'it costs'\n");
        let check = if language == "rust" { "cargo clippy -- -D warnings >&2;" } else { "" };
        let report = folder
            .shell(&format!("cd {language}/policy; {check} mortise plugin test -o json"))
            .json();
        let lines = report["scenarios"][0]["log"].as_array().unwrap().iter();
        lines.map(|line| format!("{}\n", line.as_str().unwrap().trim_end())).collect::<String>()
    });
    for (log, (language, ..)) in logs.iter().zip(LANGUAGES) {
        let differing = log.lines().zip(logs[0].lines()).find(|(own, rusts)| own != rusts);
        assert_eq!((differing, log.len()), (None, logs[0].len()), "{language}");
    }
    insta::assert_snapshot!(logs[0]);
}

#[test]
#[ignore = "needs the toolchains of every language"]
fn the_manuals_policy_passes_with_one_hook_and_a_scan_of_the_largest_cluster_has_fuel() {
    let (folder, manual) = (Folder::new(), read("docs/plugin-languages.md"));
    let block = |fence: &str| {
        manual.split(&format!("```{fence}\n")).nth(1).unwrap().split("```").next().unwrap()
    };
    for (language, source, fence) in LANGUAGES {
        scaffold(&folder, language, "manual", 1);
        let run = |command: &str| folder.shell(&format!("cd {language}/policy; {command}"));
        let scan = read(&format!(
            "tests/with_other_languages/policies/scan.{}",
            source.rsplit('.').next().unwrap()
        ));
        folder.write(&format!("{language}/policy/{source}"), scan);
        folder.write(
            &format!("{language}/policy/tests/scenarios.yaml"),
            read("tests/with_other_languages/policies/scan.yaml"),
        );
        println!("{language}: {}", run("mortise plugin test --nodes 5000").ok());

        folder.write(&format!("{language}/policy/{source}"), block(fence));
        folder.write(&format!("{language}/policy/tests/scenarios.yaml"), block("yaml"));
        assert_has(&run("mortise plugin test").ok(), &["2 passed"]);
        assert_eq!(run("mortise plugin inspect -o json").json()["hooks"], json!(["veto"]));
    }
}
