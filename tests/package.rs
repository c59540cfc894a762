//! The crate that `cargo package` makes has to build with nothing else of this repository.

use std::path::Path;
use std::process::Command;

use crate::support::*;

fn cargo_package(arguments: &str) -> String {
    let mut command = Command::new(env!("CARGO"));
    command
        .args(["package", "--package", "mortise-host", "--allow-dirty"])
        .args(arguments.split_whitespace());
    Run::of(command.current_dir(ROOT)).ok()
}

#[test]
fn the_crate_holds_every_asset() {
    let listed = cargo_package("--list --offline");
    let host = Path::new(env!("CARGO_MANIFEST_DIR"));
    let assets = walkdir::WalkDir::new(host.join("assets"))
        .follow_links(true)
        .into_iter()
        .map(Result::unwrap);
    let files: Vec<_> =
        assets.filter(|entry| entry.file_type().is_file()).map(|entry| entry.into_path()).collect();
    assert!(files.iter().any(|file| file.ends_with("wit/plugin.wit")));
    for file in files {
        let file = file.strip_prefix(host).unwrap();
        assert!(
            listed.lines().any(|line| Path::new(line) == file),
            "{} is not in the crate",
            file.display()
        );
    }
    assert_has(&listed, &["LICENSE\n", "README.md\n"]);
}

mod slow {
    use super::*;

    #[test]
    #[ignore = "builds the host a second time"]
    fn the_crate_builds_and_runs_its_example_on_its_own() {
        cargo_package("--no-verify");
        let target = Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap();
        let name = concat!("mortise-host-", env!("CARGO_PKG_VERSION"));
        let folder = Folder::new();
        Run::of(
            Command::new("tar")
                .arg("xzf")
                .arg(target.join(format!("package/{name}.crate")))
                .current_dir(folder.path()),
        )
        .ok();
        let mut command = Command::new(env!("CARGO"));
        command
            .args("run --locked --quiet -- plan --example".split(' '))
            .current_dir(folder.path().join(name));
        command
            .env("CARGO_TARGET_DIR", target.join("packaged"))
            .env("CARGO_PROFILE_DEV_DEBUG", "false");
        assert_has(&Run::of(&mut command).ok(), &["MaxAge"]);
    }
}
