//! `mortise lint` with a real kustomize and Helm, and against SARIF's schema.

use crate::repositories::{ONE_REPLICA, pdb_of, places, pool_with, repository};
use crate::support::*;

fn rendered(folder: &Folder, path: &str) -> Value {
    folder.shell(&format!("mortise lint -f {path} --render --fail-on never -o json")).json()
}

#[test]
#[ignore = "needs kustomize"]
fn findings_in_an_overlay_point_at_the_file_that_made_them() {
    let change = "patches:\n  - target: {kind: NodePool}\n    patch: |\n      - op: replace\n        \
                  path: /spec/disruption/consolidateAfter\n        value: soon\n";
    let folder = repository(&[
        ("base/pools.yaml", &format!("{}---\n{}", pool_with("a", "'5'"), pool_with("b", "'0'"))),
        ("base/web.yaml", &format!("{ONE_REPLICA}---\n{}", pdb_of("web", "minAvailable: 1"))),
        ("base/kustomization.yaml", "resources: [pools.yaml, web.yaml]"),
        (
            "one/kustomization.yaml",
            "namePrefix: one-\nresources: [../base]\npatches: [{path: a.yaml}]",
        ),
        ("one/a.yaml", &pool_with("a", "7")),
        (
            "two/kustomization.yaml",
            &format!("resources: [../base]\nreplicas: [{{name: web, count: 2}}]\n{change}"),
        ),
        ("bad/kustomization.yaml", "resources: [gone.yaml]"),
    ]);
    let lint = rendered(&folder, ".");
    assert_eq!(
        places(&lint),
        [
            "rejected-nodepool one/a.yaml:9",
            "rejected-nodepool two/kustomization.yaml:8",
            "rejected-nodepool two/kustomization.yaml:8",
            "unread-template bad/kustomization.yaml:1",
            "always-blocked base/pools.yaml:19",
            "blocking-pdb base/web.yaml:9",
        ]
    );
    assert_has(&lint["findings"][3]["message"].to_string(), &["gone.yaml"]);
    assert_has(&lint["findings"][5]["message"].to_string(), &["`kustomize build one`"]);
    assert_has(
        &places(&rendered(&folder, "one")).join(" "),
        &["always-blocked base/pools.yaml:19"],
    );
}

#[test]
#[ignore = "needs Helm"]
fn a_chart_is_checked_with_its_default_values_and_says_what_they_leave_out() {
    let off = format!("{{{{- if .Values.on }}}}\n{}{{{{- end }}}}\n", pool_with("c", "'1'"));
    let folder = repository(&[
        ("chart/Chart.yaml", "apiVersion: v2\nname: pools\nversion: 1.0.0\n"),
        ("chart/values.yaml", "on: false\nlimit: 200%\nother:\n  nodes: '0'\n"),
        ("chart/templates/a.yaml", &pool_with("a", "{{ .Values.limit | quote }}")),
        ("chart/templates/b.yaml", &pool_with("{{ .Release.Name }}", "'0'")),
        ("chart/templates/c.yaml", &off),
        ("chart/templates/d.yaml", &format!("{}---\n{off}", pool_with("d", "'1'"))),
    ]);
    assert_eq!(
        places(&rendered(&folder, ".")),
        [
            "rejected-nodepool chart/values.yaml:2",
            "always-blocked chart/templates/b.yaml:9",
            "unread-template chart/templates/d.yaml:13",
        ]
    );
}

#[test]
#[ignore = "needs SARIF's schema"]
fn sarif_is_valid_by_its_schema() {
    let (mut schemas, mut compiler) = (boon::Schemas::new(), boon::Compiler::new());
    compiler.enable_format_assertions();
    let schema = compiler.compile(&std::env::var("SARIF_SCHEMA").unwrap(), &mut schemas).unwrap();
    let folder = repository(&[
        ("a b/ü#.yaml", &pool_with("a", "5")),
        ("b.yaml", &pool_with("b", "'0' # mortise-ignore always-blocked: frozen")),
        ("c.yaml", &pool_with("{{ .c }}", "1")),
        ("empty/web.yaml", ONE_REPLICA),
    ]);
    for input in ["-f .", "-f empty", "-f \"$PWD\"", "-f - < b.yaml", "--example"] {
        let sarif = folder.shell(&format!("mortise lint {input} --fail-on never -o sarif")).json();
        schemas.validate(&sarif, schema).unwrap_or_else(|error| panic!("{input}: {error:#}"));
    }
}
