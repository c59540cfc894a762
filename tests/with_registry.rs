//! Plugins that go through a real registry.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::support::registry::Registry;
use crate::support::*;

/// With a plugin that holds its one node.
fn workplace() -> Folder {
    let guest = Guest::vetoing("(call $deny (local.get $answer) «held»)");
    cluster![pool("general"), node("n").drifted()].guest(&guest).folder()
}

fn plan_with(folder: &Folder, reference: &str) -> Run {
    folder.write("mortise.yaml", format!("version: 1\nplugins: [{{name: p, use: '{reference}'}}]"));
    folder.run(&format!("plan -f cluster.json --config mortise.yaml --at {NOW}"))
}

/// The pinned reference and the digest of the layer.
fn push(folder: &Folder, tag: &str) -> (String, String) {
    let pushed = folder.run(&format!("plugin push guest.wasm {tag} --force -o json")).json();
    assert_fits_schema("plugin-push", &pushed);
    (pushed["reference"].as_str().unwrap().into(), pushed["sha256"].as_str().unwrap().into())
}

fn read_json(path: std::path::PathBuf) -> Value {
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

#[test]
#[ignore = "needs docker-registry"]
fn what_is_pushed_is_a_wasm_artifact_and_comes_back_whole() {
    let (registry, folder) = (Registry::start(false), workplace());
    let tag = format!("oci://{}/policies/hold:v1", registry.host);
    let (pinned, layer) = push(&folder, &tag);
    assert_eq!(push(&folder, &tag).0, pinned);

    let manifest = read_json(registry.blob(&pinned));
    assert_eq!(manifest["layers"][0]["mediaType"], "application/wasm");
    assert_eq!(manifest["config"]["mediaType"], "application/vnd.wasm.config.v0+json");
    let config = read_json(registry.blob(manifest["config"]["digest"].as_str().unwrap()));
    assert_has(
        &config.to_string(),
        &["\"architecture\":\"wasm\"", "mortise:plugin/veto@0.1.0", &layer],
    );

    assert_eq!(folder.run(&format!("plugin pull {tag} copy.wasm")).ok().trim(), pinned);
    assert_eq!(
        folder.run("plugin inspect copy.wasm -o json").json()["digest"],
        format!("sha256:{layer}")
    );
    assert_has(
        &folder.run(&format!("plugin pull {tag}0")).refused(),
        &["cannot pull", "manifest unknown"],
    );
    assert_has(
        &folder.run(&format!("plugin push cluster.json {tag}")).refused(),
        &["not a WebAssembly binary"],
    );
}

#[test]
#[ignore = "needs docker-registry"]
fn what_was_pulled_works_offline_and_a_tag_is_looked_up_while_it_can_be() {
    let (mut registry, folder) = (Registry::start(false), workplace());
    let tag = format!("oci://{}/hold:v1", registry.host);
    let (first, _) = push(&folder, &tag);
    let run = plan_with(&folder, &tag);
    assert_has(&run.stderr, &["a tag can be moved", &first]);
    assert_has(&run.ok(), &["p: held"]);

    folder.write("guest.wasm", Guest::vetoing("(call $deny (local.get $answer) «moved»)").build());
    push(&folder, &tag);
    assert_has(&plan_with(&folder, &tag).ok(), &["p: moved"]);

    // A pull that fails half-way leaves the tag at what worked.
    folder.write("guest.wasm", Guest::vetoing("(call $deny (local.get $answer) «lost»)").build());
    std::fs::remove_file(registry.blob(&push(&folder, &tag).1)).unwrap();
    assert_has(&plan_with(&folder, &tag).refused(), &["cannot pull"]);

    registry.stop();
    let run = plan_with(&folder, &first);
    assert!(!run.stderr.contains("plugin"), "{}", run.stderr);
    assert_has(&run.ok(), &["p: held"]);
    let run = plan_with(&folder, &tag);
    assert_has(&run.stderr, &["cannot be reached"]);
    assert_has(&run.ok(), &["p: moved"]);
    assert_has(
        &plan_with(&workplace(), &first).refused(),
        &["mortise.yaml:2", "plugin \"p\"", "cannot be reached"],
    );
}

#[test]
#[ignore = "needs docker-registry"]
fn bytes_that_differ_from_their_digest_are_refused_and_not_kept() {
    let (registry, folder) = (Registry::start(false), workplace());
    let (pinned, layer) = push(&folder, &format!("oci://{}/hold:v1", registry.host));
    for (digest, from, to) in [(&pinned, "plugin.wasm", "plugin.WASM"), (&layer, "held", "HELD")] {
        let original = std::fs::read(registry.blob(digest)).unwrap();
        let mut changed = original.clone();
        let place = original.windows(from.len()).position(|each| each == from.as_bytes()).unwrap();
        changed[place..][..to.len()].copy_from_slice(to.as_bytes());
        std::fs::write(registry.blob(digest), changed).unwrap();
        assert_has(
            &plan_with(&folder, &pinned).refused(),
            &["cannot pull", digest.rsplit(':').next().unwrap()],
        );
        std::fs::write(registry.blob(digest), original).unwrap();
    }
    assert_has(&plan_with(&folder, &pinned).ok(), &["p: held"]);
}

#[cfg(unix)]
#[test]
#[ignore = "needs docker-registry"]
fn credentials_come_from_dockers_config_or_its_helper() {
    use std::os::unix::fs::PermissionsExt;

    let (registry, folder) = (Registry::start(true), workplace());
    let tag = format!("oci://{}/hold:v1", registry.host);
    let log_in = |login: &str| {
        let config = json!({"auths": {&registry.host: {"auth": BASE64_STANDARD.encode(login)}}});
        folder.write(".docker/config.json", config.to_string());
    };
    let pushing = || folder.run(&format!("plugin push guest.wasm {tag}"));
    assert_has(&pushing().refused(), &["asks for credentials", "docker login"]);
    log_in("author:wrong");
    assert_has(&pushing().refused(), &["refuses the credentials"]);
    log_in("author:secret");
    let pinned = pushing().ok();

    folder
        .write(".docker/config.json", json!({"credHelpers": {&registry.host: "test"}}).to_string());
    folder.write(
        "docker-credential-test",
        "#!/bin/sh\nread -r server\necho '{\"Username\": \"author\", \"Secret\": \"secret\"}'\n",
    );
    let helper = folder.path().join("docker-credential-test");
    std::fs::set_permissions(helper, std::fs::Permissions::from_mode(0o755)).unwrap();
    assert_eq!(
        Run::of(folder.command(&format!("plugin pull {tag}")).env("PATH", folder.path())).ok(),
        pinned
    );

    // A registry that says no has been reached, so the cache must not stand in for it.
    log_in("author:revoked");
    assert_has(&plan_with(&folder, &tag).refused(), &["refuses the credentials"]);
}

#[test]
#[ignore = "needs docker-registry"]
fn a_push_moves_a_tag_only_by_force() {
    let (registry, folder) = (Registry::start(false), workplace());
    let tag = format!("oci://{}/hold:v1", registry.host);
    let pushing = || folder.run(&format!("plugin push guest.wasm {tag}"));
    let first = pushing().ok();
    assert_eq!(pushing().ok(), first);
    folder.write("guest.wasm", Guest::vetoing("(call $deny (local.get $answer) «moved»)").build());
    assert_has(&pushing().refused(), &["--force"]);
    assert_eq!(folder.run(&format!("plugin pull {tag}")).ok(), first);
    assert_ne!(push(&folder, &tag).0, first.trim());
}

#[test]
#[ignore = "needs docker-registry"]
fn the_entry_of_a_pull_is_pinned_and_a_layers_digest_is_told_from_the_manifests() {
    let (registry, folder) = (Registry::start(false), workplace());
    let tag = format!("oci://{}/hold:v1", registry.host);
    let (pinned, layer) = push(&folder, &tag);
    let pulled = folder.run(&format!("plugin pull {tag} -o json")).json();
    let entry = pulled["entry"].as_str().unwrap();
    assert_has(entry, &[&pinned, "allow: [veto]"]);
    folder.write("pasted.yaml", format!("version: 1\nplugins: [{entry}]"));
    assert_has(&folder.run("plan -f cluster.json --config pasted.yaml").ok(), &["held"]);
    assert_has(
        &plan_with(&folder, &format!("{tag}@sha256:{layer}")).refused(),
        &["the digest of the .wasm", "manifest"],
    );
}

mod with_wasm_toolchain {
    use super::*;

    #[test]
    #[ignore = "needs docker-registry, and Rust for wasm32-unknown-unknown"]
    fn the_tutorial_runs_outside_the_checkout() {
        let registry = Registry::start(false);
        let page = std::fs::read_to_string(format!("{ROOT}/docs/writing-plugins.md")).unwrap();
        let (tutorial, _reference) = page.split_once("\n## Plugin tests\n").unwrap();
        let blocks = |fence: &'static str| {
            tutorial.split(fence).skip(1).map(|block| block.split("```").next().unwrap())
        };
        let script =
            blocks("```sh\n").collect::<String>().replace("localhost:5000", &registry.host);
        assert_has(
            &script,
            &["plugin new", "plugin build", "plugin test", "plugin push", "mortise plan"],
        );
        let printed = Folder::new().shell(&script).ok();
        for shown in blocks("```text\n").flat_map(str::lines).filter(|line| !line.contains("fuel"))
        {
            assert_has(&printed, &[shown]);
        }
    }
}
