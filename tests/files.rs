//! What `-f` reads: files, folders and standard input.

use crate::support::*;

fn whole_cluster() -> Scenario {
    cluster![
        pool("general").limit("1"),
        pdb("db", 0),
        node("a").drifted().pods([pod("db")]),
        node("b").drifted(),
        node("c").drifted()
    ]
}

/// The pool is in `repo` among other files, the PDB in `pdb.txt`, and all else in `rest`.
fn scattered() -> Folder {
    let yaml = |object: &Value| serde_saphyr::to_string(object).unwrap();
    let folder = Folder::new();
    let objects = whole_cluster().objects;
    folder.write("repo/pools/general.YML", yaml(&objects[0]));
    folder.write("repo/values.yaml", "replicas: 2");
    folder.write("repo/README.md", "# not: yaml: at: all");
    folder.write("repo/.git/old.yaml", yaml(&pool("general").limit("9").0));
    folder.write("pdb.txt", objects[1].to_string());
    folder.write("rest", json!(objects[2..]).to_string());
    folder
}

#[test]
fn files_folders_and_standard_input_add_up() {
    let folder = scattered();
    let mut command = folder.command(&format!("plan -f repo -f pdb.txt -f - --at {NOW} -o json"));
    let run = Run::of(command.stdin(std::fs::File::open(folder.path().join("rest")).unwrap()));
    assert_has(&run.stderr, &["no Kubernetes object in repo/values.yaml"]);
    assert_eq!(run.stderr.matches("repo/values.yaml").count(), 1);
    let mut plan = run.json();
    let omission = plan["warnings"].as_array_mut().unwrap().remove(0);
    assert_eq!(omission, "found no Kubernetes object in repo/values.yaml");
    assert_eq!(plan, whole_cluster().plan().json);
}

#[test]
fn a_named_file_that_holds_no_object_is_refused() {
    assert_has(
        &scattered().run("plan -f repo/values.yaml").refused(),
        &["repo/values.yaml:1", "not a Kubernetes object"],
    );
}

#[test]
fn a_missing_file_is_refused() {
    assert_has(
        &scattered().run("plan -f repo -f missing.yaml").refused(),
        &["missing.yaml: cannot be read"],
    );
}

#[test]
fn with_no_file_and_no_cluster_the_error_names_the_flag() {
    assert_has(&scattered().run("plan").refused(), &["-f"]);
}
