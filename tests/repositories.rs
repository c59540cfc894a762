//! `mortise lint` on a repository.

use crate::support::*;

pub fn pool_with(name: &str, budget: &str) -> String {
    format!(
        "apiVersion: karpenter.sh/v1\nkind: NodePool\nmetadata:\n  name: {name}\nspec:\n  disruption:\n    \
         consolidateAfter: 1m\n    budgets:\n      - nodes: {budget}\n"
    )
}

pub fn pdb_of(name: &str, rule: &str) -> String {
    format!(
        "apiVersion: policy/v1\nkind: PodDisruptionBudget\nmetadata:\n  name: {name}\nspec:\n  {rule}\n  \
         selector: {{matchLabels: {{app: web}}}}\n"
    )
}

pub const ONE_REPLICA: &str = "apiVersion: apps/v1\nkind: Deployment\nmetadata:\n  name: web\nspec:\n  replicas: 1\n  \
                               template: {metadata: {labels: {app: web}}}\n";

pub fn repository(files: &[(&str, &str)]) -> Folder {
    let folder = Folder::new();
    for (name, text) in files {
        folder.write(name, text);
    }
    folder
}

/// Each as `code file:line`.
pub fn places(lint: &Value) -> Vec<String> {
    let place = |each: &Value| {
        let [code, file] = ["code", "file"].map(|key| each[key].as_str().unwrap());
        format!("{code} {file}:{}", each["line"])
    };
    lint["findings"].as_array().unwrap().iter().map(place).collect()
}

fn lint(folder: &Folder, flags: &str) -> Value {
    folder.run(&format!("lint -f . --fail-on never -o json {flags}")).json()
}

fn findings(files: &[(&str, &str)]) -> Vec<String> {
    places(&lint(&repository(files), ""))
}

const NONE: [&str; 0] = [];

#[test]
fn no_neighbour_stops_the_run_or_gets_a_finding() {
    let folder = repository(&[
        ("pool.yaml", &pool_with("a", "5")),
        ("array.json", "[1, \"kind\", 3]"),
        ("patch.json", r#"[{"op": "add", "path": "/kind", "value": 1}]"#),
        ("values.yaml", "kind: blue\nmetadata: {a: b}\n"),
        ("service.yaml", "{{- if .Values.on }}\napiVersion: v1\nkind: Service\n{{- end }}\n"),
        ("broken.yaml", "apiVersion: v1\nkind: Service\n  a: [\n"),
        ("Cargo.toml", "[package\n"),
        ("gke.tf", "kind = \"NodePool\"\nspec = {}\n"),
        ("argo.yaml", "group: karpenter.sh\nignoreDifferences:\n  - kind: NodePool\n"),
        ("not.json.gz", "\u{1f}kind"),
    ]);
    std::os::unix::fs::symlink("gone", folder.path().join("dangling.yaml")).unwrap();
    std::os::unix::fs::symlink("pool.yaml", folder.path().join("twin.yaml")).unwrap();
    std::os::unix::fs::symlink(".", folder.path().join("loop")).unwrap();
    assert_eq!(places(&lint(&folder, "")), ["rejected-nodepool pool.yaml:9"]);
    let text = folder.run("lint -f .").stdout;
    assert_has(&text, &["what cannot be read", "broken.yaml", "dangling.yaml"]);
    assert_has(&folder.run("lint -f broken.yaml").refused(), &["broken.yaml:"]);
    assert_eq!(folder.run("plan -f .").status, 2);
}

#[test]
fn a_file_in_another_encoding_is_named_as_unread() {
    let folder = repository(&[("pool.yaml", &pool_with("a", "5"))]);
    let text = format!("\u{feff}{}", pool_with("b", "5"));
    let in_utf32 = text.chars().flat_map(|each| u32::from(each).to_le_bytes());
    folder.write("wide.yaml", Vec::from_iter(in_utf32));
    assert_has(&folder.run("lint -f .").stdout, &["what cannot be read", "wide.yaml"]);
}

#[test]
fn what_seems_to_hold_a_checked_kind_is_a_finding() {
    let pool = pool_with("a", "'5'");
    let indented: String = pool.lines().map(|line| format!("    {line}\n")).collect();
    for (name, text) in [
        ("helm.yaml", format!("{{{{- if .Values.on }}}}\n{pool}")),
        ("helm.yaml", pool.replace("karpenter.sh/v1", "{{ .Values.karpenterApi }}")),
        ("pool.yaml.j2", format!("{{% for pool in pools %}}\n{pool}")),
        ("main.tf", format!("resource \"a\" \"b\" {{\n  body = <<-YAML\n{indented}")),
        ("values.yaml", format!("extraObjects:\n  - |\n{indented}")),
        ("broken.yaml", pool.replace("  name", "\tname")),
        (
            "broken.json",
            r#"[1, {"apiVersion":"karpenter.sh/v1","kind":"NodePool","metadata":{}}]"#.into(),
        ),
        ("kind.yaml", pool.replace("NodePool", "Nodepool")),
        ("key.yaml", pool.replace("kind", "Kind")),
        ("group.yaml", pool.replace("karpenter.sh", "karpenter.k8s.aws")),
        ("pdb.tf", "resource \"kubernetes_pod_disruption_budget_v1\" \"a\" {}".into()),
        ("nameless.yaml", pool.replace("name:", "title:")),
        ("unversioned.yaml", pool.replace("apiVersion:", "version:")),
    ] {
        let lint = lint(&repository(&[(name, &text)]), "");
        let [finding] = &places(&lint)[..] else { panic!("{text}\n{lint:#}") };
        let is_broken =
            lint["notChecked"][0]["what"].as_str().unwrap().starts_with("what cannot be read");
        let code = if is_broken { "unreadable-file" } else { "unread-template" };
        assert!(finding.starts_with(&format!("{code} {name}:")), "{finding}");
        assert_eq!(lint["notChecked"][0]["file"], name);
    }
}

#[test]
fn a_document_is_checked_beside_one_that_is_old_or_broken() {
    let old = pool_with("old", "5").replace("/v1", "/v1beta1");
    let overlay = "apiVersion: karpenter.sh/v1alpha1\nkind: NodeOverlay\nmetadata: {name: a}\n";
    let text = [&old, &pool_with("{{ .name }}", "1"), &pool_with("a", "5"), overlay].join("---\n");
    assert_eq!(
        findings(&[("all.yaml", &text)]),
        ["rejected-nodepool all.yaml:19", "rejected-nodepool all.yaml:29", "old-api all.yaml:1"]
    );
}

#[test]
fn finding_no_pool_is_said_in_every_format() {
    let folder = repository(&[("web.yaml", ONE_REPLICA)]);
    for format in ["table", "sarif", "github"] {
        let run = folder.run(&format!("lint -f . -o {format}"));
        assert_has(&run.stderr, &["No NodePool was found"]);
        assert_has(&run.ok(), &["No NodePool was found"]);
    }
    assert_eq!(lint(&folder, "")["checked"]["nodePools"], 0);
}

#[test]
fn an_empty_folder_is_refused() {
    assert_has(&Folder::new().run("lint -f .").refused(), &["found no NodePool"]);
}

fn repository_with_ignored_files() -> Folder {
    let bad = pool_with("a", "5");
    repository(&[
        (".git/HEAD", ""),
        (".gitignore", "built/\n"),
        ("infra/built/pool.yaml", &bad),
        ("infra/old/pool.yaml", &bad),
        ("infra/pool.yaml", &bad),
        ("infra/web.yaml", ONE_REPLICA),
    ])
}

#[test]
fn what_git_ignores_is_left_out_unless_it_is_named() {
    let folder = repository_with_ignored_files();
    let count = |flags: &str| {
        places(&folder.run(&format!("lint --fail-on never -o json {flags}")).json()).len()
    };
    assert_eq!([count("-f ."), count("-f infra"), count("-f infra/built/pool.yaml")], [2, 2, 1]);
}

#[test]
fn what_a_flag_excludes_is_left_out() {
    let folder = repository_with_ignored_files();
    let count = |flags: &str| {
        places(&folder.run(&format!("lint --fail-on never -o json {flags}")).json()).len()
    };
    for glob in ["old", "old/", "infra/old", "./infra/old", "**/old/*.yaml", "infra/old/**"] {
        assert_eq!(
            ["-f .", "-f infra"].map(|top| count(&format!("{top} --exclude {glob}"))),
            [1, 1],
            "{glob}"
        );
    }
    assert_eq!(count("-f infra --exclude old/** --exclude /pool.yaml"), 0);
}

#[test]
fn a_broken_pattern_to_exclude_is_refused() {
    assert_has(
        &repository_with_ignored_files().run("lint -f . --exclude [").refused(),
        &["pattern to exclude"],
    );
}

#[test]
fn each_version_of_an_object_is_checked_on_its_own() {
    let (good, bad) = (pool_with("a", "'5'"), pool_with("a", "5"));
    assert_eq!(
        findings(&[
            ("east/pool.yaml", &bad),
            ("west/both.yaml", &format!("{good}---\n{bad}")),
            ("west/pool.yaml", &bad),
        ]),
        [
            "rejected-nodepool east/pool.yaml:9",
            "rejected-nodepool west/both.yaml:19",
            "rejected-nodepool west/pool.yaml:9"
        ]
    );
}

#[test]
fn objects_are_related_only_where_they_may_meet() {
    let (a, b) = (pdb_of("a", "maxUnavailable: 1"), pdb_of("b", "maxUnavailable: 1"));
    let overlaps = |first: &str, second: &str, more: &[(&str, &str)]| {
        let web = first.replace("pdb", "web");
        let files = [(first, &*a), (&web, ONE_REPLICA), (second, &b)];
        findings(&[&files, more].concat()).len()
    };
    assert_eq!(overlaps("apps/pdb.yaml", "policies/pdb.yaml", &[]), 1);
    assert_eq!(overlaps("clusters/east/pdb.yaml", "clusters/east/x/pdb.yaml", &[]), 1);
    assert_eq!(overlaps("clusters/east/pdb.yaml", "clusters/west/pdb.yaml", &[]), 0);
    assert_eq!(overlaps("eu-prod/pdb.yaml", "staging/pdb.yaml", &[]), 0);
    assert_eq!(overlaps("x/pdb.yaml", "y/pdb.yaml", &[("y/web.yaml", ONE_REPLICA)]), 0);
    let base = ("base/kustomization.yaml", "resources: [pdb.yaml, web.yaml]");
    let overlay = |resources| [base, ("prod/kustomization.yaml", resources)];
    assert_eq!(
        overlaps("base/pdb.yaml", "prod/pdb.yaml", &overlay("resources: [../base, pdb.yaml]")),
        1
    );
    assert_eq!(overlaps("base/pdb.yaml", "prod/pdb.yaml", &overlay("resources: [pdb.yaml]")), 0);
}

#[test]
fn an_overlay_may_raise_the_replicas_of_its_base() {
    let with = |overlay: &str| {
        findings(&[
            ("base/all.yaml", &format!("{}---\n{ONE_REPLICA}", pdb_of("a", "minAvailable: 1"))),
            ("base/kustomization.yaml", "resources: [all.yaml]"),
            ("one/kustomization.yaml", &format!("resources: [../base]\n{overlay}")),
            ("two/kustomization.yaml", &format!("resources: [../base]\n{overlay}")),
        ])
    };
    assert_eq!(with(""), ["blocking-pdb base/all.yaml:1"]);
    assert_eq!(with("replicas: [{name: web, count: 3}]"), NONE);
}

#[test]
fn a_patch_is_no_whole_object() {
    let patch = |budget: &str| pool_with("a", budget).replace("    consolidateAfter: 1m\n", "");
    let lint_with = |budget: &str| {
        let files = [
            ("pool.yaml", &*pool_with("a", "'5'")),
            ("more.yaml", &patch(budget)),
            ("kustomization.yaml", "resources: [pool.yaml]\npatches: [{path: more.yaml}]"),
        ];
        lint(&repository(&files), "--karpenter-version 1.0")
    };
    let sound = lint_with("'1'\n        reasons: [Drifted]");
    assert_eq!(places(&sound), NONE);
    assert_eq!(sound["notChecked"][0]["file"], "more.yaml");
    let refused = lint_with("5");
    assert_eq!(places(&refused), ["rejected-nodepool more.yaml:8"]);
    assert!(!refused["findings"][0]["fix"].to_string().contains("consolidateAfter"));
}

#[test]
fn a_variable_is_an_unknown_value() {
    let class = |user_data: &str| {
        format!(
            "apiVersion: karpenter.k8s.aws/v1\nkind: EC2NodeClass\nmetadata: {{name: a}}\nspec:\n  amiFamily: Bottlerocket\n  \
             userData: |\n    [settings.kubernetes]\n    {user_data}\n"
        )
    };
    for text in [
        pool_with("${NAME}", "\"${NODES}\""),
        pool_with("a", "${NODES:=10%}").replace("1m", "$WAIT"),
        pool_with("a", "'0'\n        schedule: ${WHEN}\n        duration: ${HOURS}h"),
        pool_with("a", "'0'\n        schedule: 0 ${HOUR} * * *\n        duration: 1h"),
        pool_with("a", "'0'\n        reasons: [${FIRST}, ${SECOND}]"),
        pool_with("a", "1").replace("\n      - nodes: 1", " ${BUDGETS}"),
        class("shutdown-grace-period = \"${GRACE}\""),
        class("shutdown-grace-period = \"90s\"\n    max-pods = ${PODS}"),
    ] {
        let lint = lint(&repository(&[("a.yaml", &text)]), "");
        assert_eq!(places(&lint), NONE, "{text}");
        assert_has(&lint["notChecked"].to_string(), &["variables"]);
    }
    let held = ONE_REPLICA
        .replace("labels", "annotations: {karpenter.sh/do-not-disrupt: '${HOLD}'}, labels");
    assert_eq!(findings(&[("a.yaml", &held)]), NONE);
}

#[test]
fn a_fix_keeps_a_variable() {
    let mixed =
        lint(&repository(&[("a.yaml", &pool_with("a", "\"${NODES}\"\n      - nodes: 5"))]), "");
    assert_eq!(places(&mixed), ["rejected-nodepool a.yaml:10"]);
    assert_has(mixed["findings"][0]["fix"].as_str().unwrap(), &["nodes: \"${NODES}\""]);
}

#[test]
fn a_variable_in_a_script_hides_no_setting_beside_it() {
    let archive = "MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=B\n\n--B\nContent-Type: text/x-shellscript\n\n\
                   #!/bin/sh\n${SUDO} true\n--B\nContent-Type: application/node.eks.aws\n\napiVersion: node.eks.aws/v1alpha1\n\
                   kind: NodeConfig\nspec: {kubelet: {config: {shutdownGracePeriod: 1s, shutdownGracePeriodCriticalPods: 9s}}}\n--B--\n";
    let class = json!({
        "apiVersion": "karpenter.k8s.aws/v1", "kind": "EC2NodeClass", "metadata": {"name": "a"},
        "spec": {"amiFamily": "AL2023", "userData": archive},
    });
    assert_eq!(findings(&[("a.json", &class.to_string())]), ["invalid-shutdown a.json:1"]);
}

#[test]
fn a_dollar_sign_alone_is_no_variable() {
    assert_eq!(findings(&[("a.yaml", &pool_with("a", "10$"))]), ["rejected-nodepool a.yaml:9"]);
}

#[test]
fn a_pdb_blocks_only_a_number_of_pods_that_is_known() {
    let with = |more: &str| {
        let all = [&pdb_of("a", "minAvailable: 1"), ONE_REPLICA, more].join("---\n");
        let lint = lint(&repository(&[("a.yaml", &all)]), "");
        (places(&lint).len(), lint["notChecked"].as_array().unwrap().len())
    };
    let scaler = "apiVersion: autoscaling/v2\nkind: HorizontalPodAutoscaler\nspec:\n  scaleTargetRef:\n    name: web\n";
    let other =
        ONE_REPLICA.replace("name: web", "name: other").replace("app: web", "app: '${APP}'");
    assert_eq!([with(""), with(scaler), with(&other)], [(1, 0), (0, 1), (0, 1)]);
}

#[test]
fn the_name_of_its_file_does_not_make_a_whole_object_a_patch() {
    let whole = pdb_of("a", "maxUnavailable: 0");
    assert_eq!(findings(&[("patch-manager.yaml", &whole)]), ["blocking-pdb patch-manager.yaml:1"]);
}

#[test]
fn a_folder_that_is_a_dump_is_read_as_one() {
    let dump = cluster![pool("general").limit("1"), node("a")].json();
    let folder = repository(&[
        (".gitignore", "*.json"),
        ("a.json", &dump),
        ("b.json", &dump),
        ("c.json", ""),
    ]);
    let run = folder.run("lint -f .");
    assert_has(&run.stderr, &["found no Kubernetes object in ./c.json"]);
    assert_has(&run.ok(), &["1 NodePool,"]);
    folder.write("c.json", &dump[..dump.len() / 2]);
    assert_has(&folder.run("lint -f .").refused(), &["c.json", "cut off"]);
}

#[test]
fn a_fix_loses_nothing_in_silence() {
    for (rest, said) in [
        (
            "'0'\n        schedule: 0 9 * * *\n        duration: 1h\n        timeZone: Asia/Tokyo",
            "0 0 * * *",
        ),
        ("'5'\ndisruption: {budgets: [{nodes: '77'}]}", "\"77\""),
        ("'5'\n  budgets: [{nodes: '77'}]", "nodes: \"5\""),
    ] {
        let lint = lint(&repository(&[("a.yaml", &pool_with("a", rest))]), "");
        assert_has(lint["findings"][0]["fix"].as_str().unwrap(), &[said]);
    }
}

#[test]
fn a_misplaced_field_is_told_where_it_belongs() {
    let head =
        "apiVersion: karpenter.sh/v1\nkind: NodePool\nmetadata: {name: a}\nspec:\n  weight: 1\n";
    for (rest, said) in [
        ("disruption: {consolidateAfter: 1m}", "belongs at spec.disruption"),
        ("limits: {cpu: 1}", "belongs in spec"),
        ("  limits: {cpu: 1, disruption: {consolidateAfter: 1m}}", "belongs at spec.disruption"),
        ("  template: {spec: {kubelet: {maxPods: 9}}}", "node class"),
        ("  limits: {cpu: 1, expireAfter: 1h}", "belongs in spec.template.spec"),
        ("  expireAfter: 1h", "belongs in spec.template.spec"),
        ("  labels: {a: b}", "belongs in spec.template.metadata"),
        ("  disruption: {consolidateAfter: 1m, weight: 3}", "belongs in spec"),
        ("  disruption: {consolidateAfter: 1m, schedule: '@daily'}", "spec.disruption.budgets"),
        ("  template: {spec: {taints: [{key: a, efect: NoSchedule}]}}", "did you mean \"effect\""),
        ("  template: {spec: {nodeClassRef: {apiVersion: a/v1}}}", "group"),
        ("  template: {spec: {taints: [{key: a, operator: Exists}]}}", "valid ones are effect"),
        ("  ttlSecondsAfterEmpty: 30", "consolidateAfter takes its place"),
    ] {
        let lint = lint(&repository(&[("a.yaml", &format!("{head}{rest}\n"))]), "");
        let mut found = lint["findings"].as_array().unwrap().clone();
        found.retain(|each| each["code"] == "misplaced-field");
        let [finding] = &found[..] else { panic!("{rest}: {lint:#}") };
        assert_has(finding["message"].as_str().unwrap(), &[said]);
        assert_eq!(finding["line"], 6);
    }
}

#[test]
fn an_unknown_field_of_a_stored_object_is_not_misplaced() {
    let head =
        "apiVersion: karpenter.sh/v1\nkind: NodePool\nmetadata: {name: a}\nspec:\n  weight: 1\n";
    // An API server stores only what its CRD has.
    let stored = format!("{head}  later: 1\n").replace("name: a", "name: a, resourceVersion: '1'");
    assert_eq!(findings(&[("a.yaml", &stored)]), NONE);
}

fn closed_pool(name: &str) -> String {
    pool_with(name, "'0'")
}

fn closed_pool_ignoring(text: &str) -> String {
    closed_pool("a")
        .replace("spec:", &format!("  annotations: {{mortise/lint-ignore: '{text}'}}\nspec:"))
}

fn lint_before_a_closed_pool(first: &str) -> (String, Value) {
    let folder = repository(&[("a.yaml", &format!("{first}---\n{}", closed_pool("b")))]);
    let run = folder.run("lint -f . -o json");
    (run.stderr.clone(), run.json())
}

#[test]
fn a_finding_is_silenced_by_its_code_and_a_reason() {
    for first in [
        closed_pool_ignoring("always-blocked: frozen for the audit"),
        format!("# mortise-ignore always-blocked: frozen for the audit\n---\n{}", closed_pool("a")),
        pool_with("a", "'0' # mortise-ignore always-blocked: frozen for the audit"),
    ] {
        let (_, lint) = lint_before_a_closed_pool(&first);
        assert_eq!(lint["findings"].as_array().unwrap().len(), 1);
        assert_eq!(lint["findings"][0]["object"], "NodePool/b");
        assert_eq!(lint["silenced"][0]["reason"], "frozen for the audit");
    }
}

#[test]
fn no_finding_is_silenced_without_a_reason_or_by_another_code() {
    for (text, said) in [
        ("always-blocked", "gives no reason"),
        ("always-blokced: why", "did you mean \"always-blocked\""),
        ("old-api: another code", ""),
    ] {
        let (stderr, lint) = lint_before_a_closed_pool(&closed_pool_ignoring(text));
        assert_eq!(places(&lint).len(), 2);
        assert_has(&stderr, &[said]);
    }
}

#[test]
fn a_comment_silences_an_unread_template() {
    let template = format!(
        "{{{{ if .open }}}}\n{}---\n# mortise-ignore unread-template: linted once rendered\n",
        closed_pool("{{ .a }}")
    );
    assert_eq!(findings(&[("a.yaml", &template)]), NONE);
}

fn repository_with_hostile_names() -> Folder {
    let name = r#""a\n::error::b %0A [c](http://d) {0} \e[31m""#;
    repository(&[("a, b: 100%.yaml", &pool_with(name, "5"))])
}

#[test]
fn a_users_text_cannot_become_a_github_command() {
    let github = repository_with_hostile_names().run("lint -f . -o github").stdout;
    let lines: Vec<&str> = github.lines().collect();
    assert_eq!(lines.len(), 2, "{github}");
    assert!(
        lines[0].starts_with("::error file=a%2C b%3A 100%25.yaml,line=9,title=rejected-nodepool")
    );
    assert_eq!(lines[0].matches("::").count(), 2);
    assert!(lines[0].contains("%250A") && !github.contains('\u{1b}'));
}

#[test]
fn a_users_text_cannot_become_a_link_in_sarif() {
    let sarif = repository_with_hostile_names().run("lint -f . --fail-on never -o sarif").json();
    let result = &sarif["runs"][0]["results"][0];
    assert_has(result["message"]["text"].as_str().unwrap(), &[r"\[c\](http://d)", "{{0}}"]);
    let place = &result["locations"][0]["physicalLocation"];
    assert_eq!(place["artifactLocation"]["uri"], "a%2C%20b%3A%20100%25.yaml");
}

#[test]
fn rendering_is_asked_for_and_names_a_missing_program() {
    let folder = repository(&[
        ("a.yaml", &pool_with("a", "'5'")),
        ("kustomization.yaml", "resources: [a.yaml]"),
    ]);
    let without_programs = |flags| Run::of(folder.command(flags).env("PATH", folder.path()));
    assert_eq!(without_programs("lint -f .").status, 0);
    assert_has(&without_programs("lint -f . --render").refused(), &["install kustomize"]);
}

#[test]
fn pdbs_that_all_select_all_workloads_are_refused_beyond_a_limit() {
    let workload = |number| {
        let metadata = json!({"name": format!("web-{number}"), "namespace": "shop"});
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": {"template": {}}})
    };
    let pdbs =
        (0..4001).map(|number| pdb(&format!("pdb-{number}"), 1).set("spec.selector", json!({})).0);
    let all: Value = (0..5000).map(workload).chain(pdbs).collect();
    let folder = repository(&[("all.json", &all.to_string())]);
    assert_has(&folder.run("lint -f .").refused(), &["PodDisruptionBudgets make 20005000 pairs"]);
}

#[test]
fn a_nodepool_that_cannot_be_read_fails_the_run() {
    let broken = pool_with("general", "5").replace("  name", "\tname");
    assert_eq!(repository(&[("pool.yaml", &broken)]).run("lint -f .").status, 1);
}

#[test]
fn sarif_leaves_out_what_is_silenced_and_gives_every_result_a_file() {
    let closed = |name| pool(name).limit("0");
    let silenced =
        closed("silenced").annotate("mortise/lint-ignore", "always-blocked: it is meant");
    let sarif = cluster![closed("general"), silenced].ask("lint --fail-on never -o sarif").json();
    let [result] = &sarif["runs"][0]["results"].as_array().unwrap()[..] else { panic!("{sarif}") };
    assert_eq!(
        result["locations"][0]["logicalLocations"][0]["fullyQualifiedName"],
        "NodePool/general"
    );
    assert!(result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"].is_string());
}
