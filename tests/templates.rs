//! What `lint` can know of Helm, Jinja and Terraform without their values.

use crate::support::*;

const HEAD: &str = "\
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: NAME
spec:
  template:
    spec:
      nodeClassRef: {group: example.com, kind: Class, name: default}
      requirements: []
  disruption:
";

/// A NodePool whose `disruption` has these lines, of which the first is line 11.
fn helm(disruption: &str) -> String {
    HEAD.replace("NAME", "{{ .Values.name }}") + disruption
}

fn lint(files: &[(&str, &str)]) -> Value {
    let folder = Folder::new();
    for (name, text) in files {
        folder.write(name, text);
    }
    folder
        .run(&format!("lint -f . --fail-on never --karpenter-version 1.8 --at {NOW} -o json"))
        .json()
}

/// Each finding as `code:line`.
fn findings(files: &[(&str, &str)]) -> Vec<String> {
    let report = lint(files);
    let all = report["findings"].as_array().unwrap().iter();
    all.map(|finding| format!("{}:{}", finding["code"].as_str().unwrap(), finding["line"]))
        .collect()
}

fn in_chart(text: &str) -> Vec<String> {
    findings(&[("templates/pool.yaml", text)])
}

#[test]
fn a_sound_template_has_no_finding() {
    for disruption in [
        "    consolidateAfter: {{ .Values.wait | quote }}\n    budgets: {{ toYaml .Values.budgets | nindent 6 }}",
        "    {{- toYaml .Values.disruption | nindent 4 }}",
        "    consolidationPolicy: WhenEmpty\n{{ toYaml .Values.more | indent 4 }}",
        "    consolidateAfter: 1m\n    budgets:\n    {{- toYaml .Values.budgets | nindent 4 }}\n  weight: 1",
        "    consolidateAfter: 1m\n    budgets:\n      - nodes: '0'\n      {{- include \"more\" . | nindent 6 }}",
        "    consolidateAfter: 1m\n    budgets:\n      {{- range .Values.budgets }}\n      - nodes: \"{{ .nodes }}\"\n        reasons: [{{ join \",\" .reasons }}]\n        {{- with .schedule }}\n        schedule: {{ . }}\n        {{- end }}\n        {{- with .duration }}\n        duration: {{ . }}\n        {{- end }}\n      {{- end }}",
        "    {{- if eq .Values.stage \"prod\" }}\n    consolidateAfter: 1h\n    {{- end }}\n    {{- if ne .Values.stage \"prod\" }}\n    consolidateAfter: 1m\n    {{- end }}",
        "    consolidateAfter: 1m\n    budgets:\n    - nodes: 10%\n    - nodes: '0'\n      schedule: '@daily'\n      {{- if .d }}\n      duration: 1h\n      {{- else }}{{ fail \"set d\" }}\n      {{- end }}\n    {{- if .e }}{{ fail \"e\" }}{{ end }}",
        "    {{- /* a }} comment\n    of two lines */}}\n    {{- $wait := \"}}\" }}\n    consolidateAfter: {{ if .Values.slow }}1h{{ else }}1m{{ end }}",
    ] {
        assert_eq!(in_chart(&helm(disruption)), [""; 0], "{disruption}");
    }
}

#[test]
fn a_mistake_in_any_branch_is_found_once_at_its_own_line() {
    let branches = "    consolidateAfter: 1m
    {{- if eq .Values.stage \"dev\" }}
    consolidationPolicy: WhenEmpty
    {{- else if eq .Values.stage \"test\" }}
    consolidationPolicy: WhenUnderutilized
    {{- else }}
    {{- if not .Values.cheap }}
    consolidationPolicy: WhenEmpty
    {{- else }}
    consolidationPolcy: WhenEmpty
    {{- end }}
    {{- end }}
    expireAfter: 1h";
    let text = helm(branches);
    assert_eq!(
        in_chart(&text),
        ["rejected-nodepool:15", "misplaced-field:20", "misplaced-field:23"]
    );
    assert_eq!(in_chart(&text.replace('\n', "\r\n")), in_chart(&text));
    let folder = Folder::new();
    folder.write("pool.yaml", &text);
    assert_has(&folder.run("lint -f . --fail-on never").ok(), &["1 NodePool,"]);
}

#[test]
fn a_template_that_is_named_is_read_as_in_a_folder() {
    let folder = Folder::new();
    folder.write("pool.yaml", helm("    consolidateAfter: 1d"));
    assert_has(
        &folder.run("lint -f pool.yaml --fail-on never").ok(),
        &["rejected-nodepool", "pool.yaml:11"],
    );
}

#[test]
fn a_branch_for_an_old_karpenter_is_no_finding_beside_one_for_the_present() {
    let pool = helm("    consolidateAfter: 1m\n");
    let both = format!(
        "{{{{- if .Values.v1 }}}}\n{pool}{{{{- else }}}}\n{}{{{{- end }}}}",
        pool.replace("/v1", "/v1beta1")
    );
    assert_eq!(in_chart(&both), [""; 0]);
    assert_eq!(in_chart(&pool.replace("/v1", "/v1beta1")), ["old-api:1"]);
}

#[test]
fn jinja_and_templatefile_have_branches_too() {
    let head = HEAD.replace("NAME", "a");
    let jinja = format!(
        "{head}{{% if slow %}}\n    consolidateAfter: {{{{ wait }}}}\n{{% else %}}\n    consolidateAfter: 1d\n{{% endif %}}"
    );
    assert_eq!(findings(&[("pool.yaml.j2", &jinja)]), ["rejected-nodepool:14"]);
    let terraform = format!(
        "{head}%{{ if slow ~}}\n    consolidateAfter: ${{lookup(m, \"a\", {{}})}}\n%{{ else ~}}\n    consolidateAfter: 1d\n%{{ endif ~}}"
    );
    assert_eq!(findings(&[("pool.tftpl", &terraform)]), ["rejected-nodepool:14"]);
}

#[test]
fn a_heredoc_takes_the_literal_defaults_of_its_modules_variables() {
    let yaml = HEAD.replace("NAME", "${each.key}") + "    consolidateAfter: ${local.wait}";
    let main = format!(
        "resource \"kubectl_manifest\" \"a\" {{\n  yaml_body = <<-YAML\n    {}\n  YAML\n}}\n",
        yaml.replace('\n', "\n    ")
    );
    let with_default = |default: &str| {
        let variables = format!(
            "variable \"pool\" {{\n  default = {{ wait = {default} }}\n}}\nlocals {{\n  wait = var.pool.wait\n}}\n"
        );
        findings(&[("main.tf", &main), ("variables.tf", &variables)])
    };
    assert_eq!(with_default("\"1d\""), ["rejected-nodepool:13"]);
    for default in ["\"1h\"", "null", "\"\""] {
        assert_eq!(with_default(default), [""; 0], "{default}");
    }
}

#[test]
fn an_object_of_terraform_is_read_through_merges_and_conditions() {
    let object = r#"{
    apiVersion = "karpenter.sh/v1"
    kind       = "NodePool"
    metadata   = { name = each.key, labels = var.labels }
    spec = {
      template = { spec = merge({ requirements = [for r in var.all : r] }, var.more) }
      disruption = merge(
        { consolidateAfter = "1m", budgets = [{ nodes = 1 }] },
        var.cheap ? {} : {
          consolidationPolicy = "WhenUnderutilized"
        }
      )
    }
  }"#;
    let manifest =
        format!("resource \"kubernetes_manifest\" \"a\" {{\n  manifest = {object}\n}}\n");
    assert_eq!(findings(&[("main.tf", &manifest)]), ["rejected-nodepool:11"]);
    // Only the provider of kubernetes_manifest turns the number into a string.
    let encoded =
        format!("resource \"kubectl_manifest\" \"a\" {{\n  yaml_body = yamlencode({object})\n}}\n");
    assert_eq!(findings(&[("main.tf", &encoded)]), ["rejected-nodepool:9", "rejected-nodepool:11"]);
}

#[test]
fn only_what_was_not_read_is_an_unread_template_and_the_advice_fits_the_file() {
    let unclosed = helm("    {{- if .Values.open }}");
    let object = "{ apiVersion: 'karpenter.sh/v1', kind: 'NodePool', metadata: { name: 'a' } }";
    for (name, text, advice) in [
        ("pool.yaml", &*unclosed, "helm template"),
        ("main.tf", &format!("locals {{\n  pool = <<YAML\n{HEAD}"), "terraform console"),
        ("pool.jsonnet", object, "`jsonnet`"),
    ] {
        let finding = &lint(&[(name, text)])["findings"][0];
        assert_eq!(finding["code"], "unread-template", "{name}");
        assert_has(finding["fix"].as_str().unwrap(), &[advice]);
    }
}

#[test]
fn a_program_that_makes_node_pools_is_named_as_not_checked() {
    let program =
        "cluster.addManifest('pool', {\n  apiVersion: 'karpenter.sh/v1',\n  kind: 'NodePool',\n});";
    let report = lint(&[("stack.ts", program), ("other.ts", "class NodePool {}")]);
    assert_eq!(
        report["notChecked"],
        json!([{"what": "programs that generate NodePools", "file": "stack.ts", "line": 3}])
    );
}

#[test]
fn a_template_with_very_many_branches_says_that_some_were_not_checked() {
    let branch = |number| {
        format!("{{{{ if eq .Values.n {number} }}}}    consolidateAfter: {number}m\n{{{{ end }}}}")
    };
    let report = lint(&[("pool.yaml", &helm(&String::from_iter((1..200).map(branch))))]);
    assert_has(&report["notChecked"].to_string(), &["some branches"]);
}

#[test]
fn the_fix_for_a_flaw_causes_no_further_finding() {
    for budgets in [
        "[{nodes: '0', schedule: '0 9 * * mon-fri'}]",
        "[{nodes: '5', schedule: '0 22 * * *'}]",
        "[{nodes: 1, reasons: [Drifted]}]",
        "[{nodes: 0}]",
        "[{nodes: '10%'}, {nodes: '20%', duration: 8h}]",
        "[{nodes: '0', schedule: '0 0 * * sat-sun', duration: 24h}]",
    ] {
        let head = HEAD.replace("NAME", "a");
        let report = lint(&[(
            "pool.yaml",
            &format!("{head}    consolidateAfter: 1m\n    budgets: {budgets}"),
        )]);
        let fix = report["findings"][0]["fix"].as_str().unwrap().replace('\n', "\n  ");
        let mended = format!("{}  {fix}", head.trim_end_matches("  disruption:\n"));
        assert_eq!(findings(&[("pool.yaml", &mended)]), [""; 0], "{mended}");
    }
}

#[test]
fn a_pdb_whose_api_and_labels_are_expressions_is_checked() {
    let pdb = "apiVersion: {{ include \"api\" . }}\nkind: PodDisruptionBudget\nmetadata:\n  name: a\nspec:\n  maxUnavailable: 0\n  selector:\n    matchLabels:\n    {{- include \"labels\" . | nindent 6 }}";
    assert_eq!(in_chart(pdb), ["blocking-pdb:1"]);
    assert_eq!(in_chart(&pdb.replace(": 0", ": {{ .Values.most }}")), [""; 0]);
}

#[test]
fn a_workload_and_a_node_class_are_checked_through_their_expressions() {
    let deployment = "apiVersion: apps/v1\nkind: Deployment\nmetadata:\n  name: {{ .Release.Name }}\n  annotations: {karpenter.sh/do-not-disrupt: 'true'}\nspec:\n  replicas: {{ .Values.replicas }}\n  template:\n    metadata:\n      labels:\n        {{- include \"labels\" . | nindent 8 }}\n    spec:\n      containers:\n        {{- toYaml .Values.containers | nindent 8 }}\n      volumes: {{ toYaml .Values.volumes | nindent 8 }}";
    assert_eq!(in_chart(deployment), ["ignored-annotation:1"]);
    let class = "apiVersion: karpenter.k8s.aws/v1\nkind: EC2NodeClass\nmetadata:\n  name: a\nspec:\n  tags:\n    {{- toYaml .Values.tags | nindent 4 }}\n  userData: |\n{{ .Values.userData | indent 4 }}";
    assert_eq!(in_chart(class), [""; 0]);
}

#[test]
fn a_default_has_its_variables_type_and_one_of_null_may_leave_its_key_out() {
    let main = r#"
variable "nodes" {
  type    = string
  default = 5
}
variable "schedule" { default = null }
locals {
  pool = yamlencode({
    apiVersion = "karpenter.sh/v1", kind = "NodePool", metadata = { name = "a" }
    spec = { disruption = { consolidateAfter = "1m", budgets = [{ nodes = var.nodes, schedule = var.schedule }] } }
  })
}
"#;
    assert_eq!(findings(&[("main.tf", main)]), [""; 0]);
}
