//! Signatures that the real cosign makes, on a real registry and beside a file.
//!
//! An identity and the transparency log need Sigstore's services, so those are checked on bundles that they made.

use std::process::Command;

use crate::support::registry::Registry;
use crate::support::*;

/// With these cosign asks none of Sigstore's services.
const OFFLINE: &str = "--yes --use-signing-config=false --tlog-upload=false";
const BY_KEY: &str = "{key: ours.pub, transparencyLog: false}";

fn holding(message: &str) -> Vec<u8> {
    Guest::vetoing(format!("(call $deny (local.get $answer) «{message}»)").leak()).build()
}

/// With a plugin that holds its one node, and the key pairs `ours` and `theirs`.
fn workplace() -> Folder {
    let folder =
        cluster![pool("general"), node("n").drifted()].file("guest.wasm", holding("held")).folder();
    for pair in ["ours", "theirs"] {
        cosign(&folder, &format!("generate-key-pair --output-key-prefix {pair}"));
    }
    folder
}

fn cosign(folder: &Folder, arguments: &str) {
    let mut command = Command::new("cosign");
    command.args(arguments.split_whitespace()).current_dir(folder.path()).env_clear();
    command
        .env("PATH", std::env::var_os("PATH").unwrap())
        .env("HOME", folder.path())
        .env("COSIGN_PASSWORD", "");
    // Nothing listens there, so a request for any host but loopback fails.
    command.env("HTTPS_PROXY", "http://127.0.0.1:9");
    Run::of(&mut command).ok();
}

fn plan_with(folder: &Folder, signer: &str, source: &str) -> Run {
    folder.write(
        "mortise.yaml",
        format!("version: 1\nsignatures: [{signer}]\nplugins: [{{name: p, use: '{source}'}}]"),
    );
    folder.run(&format!("plan -f cluster.json --config mortise.yaml --at {NOW}"))
}

/// Returns the pinned reference, and the same as cosign takes it.
fn push(folder: &Folder, tag: &str) -> (String, String) {
    let pinned = folder.run(&format!("plugin push guest.wasm {tag} --force")).ok();
    (pinned.trim().into(), pinned.trim().replace("oci://", ""))
}

#[test]
#[ignore = "needs cosign and docker-registry"]
fn a_plugin_from_a_registry_loads_only_with_a_signature_by_the_configs_key() {
    let (mut registry, folder) = (Registry::start(false), workplace());
    let tag = format!("oci://{}/hold:v1", registry.host);
    let (pinned, image) = push(&folder, &tag);
    assert_has(&plan_with(&folder, BY_KEY, &pinned).refused(), &["not signed", "cosign sign"]);
    cosign(&folder, &format!("sign {OFFLINE} --key theirs.key {image}"));
    assert_has(
        &plan_with(&folder, BY_KEY, &pinned).refused(),
        &["no signer of the config has signed it"],
    );
    cosign(&folder, &format!("sign {OFFLINE} --key ours.key {image}"));
    assert_has(&plan_with(&folder, BY_KEY, &pinned).ok(), &["p: held"]);
    assert_has(&plan_with(&folder, "{key: ours.pub}", &pinned).refused(), &["no signer"]);

    folder.write("guest.wasm", holding("moved"));
    push(&folder, &tag);
    assert_has(&plan_with(&folder, BY_KEY, &tag).refused(), &["not signed"]);

    registry.stop();
    assert_has(&plan_with(&folder, BY_KEY, &pinned).ok(), &["p: held"]);
    cosign(&folder, "generate-key-pair --output-key-prefix next");
    plan_with(&folder, &BY_KEY.replace("ours", "next"), &pinned).refused();
}

#[test]
#[ignore = "needs cosign and docker-registry"]
fn an_attestation_is_no_signature() {
    let (registry, folder) = (Registry::start(false), workplace());
    let (pinned, image) = push(&folder, &format!("oci://{}/hold:v1", registry.host));
    folder.write("review.json", r#"{"passed": false}"#);
    cosign(
        &folder,
        &format!("attest {OFFLINE} --key ours.key --type custom --predicate review.json {image}"),
    );
    assert_has(&plan_with(&folder, BY_KEY, &pinned).refused(), &["attestation"]);
}

#[test]
#[ignore = "needs cosign"]
fn a_file_loads_only_while_it_is_what_was_signed() {
    let folder = workplace();
    let plan = || plan_with(&folder, BY_KEY, "guest.wasm");
    assert_has(&plan().refused(), &["cosign sign-blob --bundle", "guest.wasm.sigstore.json"]);
    cosign(
        &folder,
        &format!("sign-blob {OFFLINE} --key ours.key --bundle guest.wasm.sigstore.json guest.wasm"),
    );
    assert_has(&plan().ok(), &["p: held"]);
    let elsewhere = "{for: 'oci://example.com/*', key: ours.pub, transparencyLog: false}";
    assert_has(
        &plan_with(&folder, elsewhere, "guest.wasm").refused(),
        &["no signer for guest.wasm"],
    );
    folder.write("guest.wasm", holding("other"));
    assert_has(&plan().refused(), &["no signer of the config has signed it"]);
}

#[test]
#[ignore = "needs cosign and docker-registry"]
fn the_signature_of_one_artifact_is_none_of_another() {
    let (registry, folder) = (Registry::start(false), workplace());
    let (_, image) = push(&folder, &format!("oci://{}/hold:v1", registry.host));
    cosign(
        &folder,
        &format!("sign {OFFLINE} --key ours.key --bundle guest.wasm.sigstore.json {image}"),
    );
    assert_has(&plan_with(&folder, BY_KEY, "guest.wasm").refused(), &["about another artifact"]);
}

fn sample(path: &str) -> Vec<u8> {
    std::fs::read(format!("{}/{path}", std::env::var("SIGSTORE_SAMPLES").unwrap())).unwrap()
}

/// The blob is a text, so the compiler refuses it once its signature has passed.
fn with_sample(blob: &str, bundle: &str) -> Folder {
    cluster![pool("general")]
        .file("blob.wasm", sample(blob))
        .file("blob.wasm.sigstore.json", sample(bundle))
        .folder()
}

#[test]
#[ignore = "needs cosign and the samples of sigstore-verify"]
fn a_signature_by_a_key_is_checked_against_the_transparency_log() {
    let folder = with_sample("managed-key/artifact.txt", "managed-key/bundle.sigstore.json");
    folder.write("ours.pub", sample("managed-key/key.pub"));
    cosign(&folder, "generate-key-pair --output-key-prefix theirs");
    assert_has(
        &plan_with(&folder, "{key: ours.pub}", "blob.wasm").refused(),
        &["not a WebAssembly binary"],
    );
    assert_has(&plan_with(&folder, "{key: theirs.pub}", "blob.wasm").refused(), &["no signer"]);
}

#[test]
#[ignore = "needs the samples of sigstore-verify"]
fn an_identity_is_checked_with_its_issuer_before_anything_is_compiled() {
    let folder = with_sample("bundles/cosign-v3-blob.txt", "bundles/cosign-v3-blob.sigstore.json");
    let error_of = |identity: &str, issuer: &str| {
        plan_with(&folder, &format!("{{identity: '{identity}', issuer: '{issuer}'}}"), "blob.wasm")
            .refused()
    };
    let issuer = "https://github.com/login/oauth";
    let refusal = error_of("someone@example.com", issuer);
    let signer = refusal.split("it is signed by ").nth(1).unwrap().split(',').next().unwrap();
    for identity in [signer, &format!("{}*", &signer[..3])] {
        assert_has(&error_of(identity, issuer), &["not a WebAssembly binary"]);
    }
    assert_has(
        &error_of(signer, "https://example.com"),
        &["no signer of the config has signed it"],
    );
    folder.write("blob.wasm", "another text");
    assert_has(&error_of(signer, issuer), &["no signer of the config has signed it"]);
}
