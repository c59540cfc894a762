//! The cache of compiled plugins never changes a plan.

use std::fs;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::{Duration, SystemTime};

use crate::support::*;

fn workplace() -> Folder {
    let guest = Guest::vetoing("(call $deny (local.get $answer) «held»)");
    cluster![pool("general"), node("n").drifted()]
        .guest(&guest)
        .config("plugins: [{name: p, use: guest.wasm}]")
        .folder()
}

fn arguments() -> String {
    format!("plan -f cluster.json --config mortise.yaml --at {NOW}")
}

#[track_caller]
fn assert_plans(folder: &Folder) {
    assert_has(&folder.run(&arguments()).ok(), &["p: held"]);
}

fn entries(folder: &Folder) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder.path().join(".cache/mortise/compiled")).unwrap();
    entries.map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn a_damaged_entry_is_compiled_anew() {
    let folder = workplace();
    assert_plans(&folder);
    let [entry] = &entries(&folder)[..] else { panic!("one plugin makes one entry") };
    let sound = fs::read(entry).unwrap();
    let mut flipped = sound.clone();
    flipped[sound.windows(4).position(|each| each == b"held").unwrap()] ^= 0x20;
    for damaged in [&flipped[..], &sound[..sound.len() / 2], b""] {
        fs::write(entry, damaged).unwrap();
        assert_plans(&folder);
        assert!(fs::read(entry).unwrap() == sound);
    }
}

#[cfg(unix)]
#[test]
fn an_entry_is_used_unless_someone_else_could_have_written_it() {
    use std::os::unix::fs::{MetadataExt, PermissionsExt};

    let folder = workplace();
    assert_plans(&folder);
    let entry = entries(&folder).remove(0);
    // Holding it open keeps its number from being used again.
    let first = fs::File::open(&entry).unwrap();
    let is_the_first = || entry.metadata().unwrap().ino() == first.metadata().unwrap().ino();
    assert_plans(&folder);
    assert!(is_the_first());
    fs::set_permissions(&entry, fs::Permissions::from_mode(0o666)).unwrap();
    assert_plans(&folder);
    assert!(!is_the_first());
}

#[test]
fn several_processes_can_fill_it_at_once() {
    let folder = workplace();
    let start = |_| {
        folder.command(&arguments()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap()
    };
    for process in (0..6).map(start).collect::<Vec<_>>() {
        assert_has(
            &String::from_utf8(process.wait_with_output().unwrap().stdout).unwrap(),
            &["p: held"],
        );
    }
    assert_eq!(entries(&folder).len(), 1);
}

/// Below a file, nothing can be written even by root.
#[test]
fn a_home_that_cannot_be_written_is_no_error() {
    let folder = workplace();
    let run = Run::of(folder.command(&arguments()).env("HOME", folder.path().join("cluster.json")));
    assert!(!run.stderr.contains("cache"), "{}", run.stderr);
    assert_has(&run.ok(), &["p: held"]);
}

#[test]
fn an_empty_cache_folder_turns_the_cache_off() {
    let folder = workplace();
    assert_has(
        &Run::of(folder.command(&arguments()).env("MORTISE_CACHE_DIR", "")).ok(),
        &["p: held"],
    );
    assert!(!folder.path().join(".cache").exists());
}

#[test]
fn an_entry_that_was_not_used_for_a_month_goes_when_another_comes() {
    let folder = workplace();
    assert_plans(&folder);
    let old = entries(&folder).remove(0);
    let long_ago = SystemTime::now() - Duration::from_secs(31 * 24 * 3600);
    fs::File::open(&old).unwrap().set_modified(long_ago).unwrap();
    folder.write(
        "guest.wasm",
        Guest::vetoing("(call $deny (local.get $answer) «held again»)").build(),
    );
    assert_plans(&folder);
    assert!(entries(&folder).len() == 1 && !old.exists());
}
