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

    /// From a folder of its own, with nothing of the repository around it.
    fn install_and_try(folder: &Folder, source: &str) {
        let mut install = Command::new(env!("CARGO"));
        install.args(format!("install --locked --debug --root installed {source}").split(' '));
        install.env("CARGO_TARGET_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).join("installing"));
        Run::of(install.env("CARGO_PROFILE_DEV_DEBUG", "false").current_dir(folder.path())).ok();

        let elsewhere = Folder::new();
        let run = |program: &str, arguments: &str| {
            let mut command = Command::new(folder.path().join("installed/bin").join(program));
            command.args(arguments.split(' ')).env_clear().env("KUBECONFIG", "/dev/null");
            Run::of(command.env("MORTISE_CACHE_DIR", "").current_dir(elsewhere.path())).ok()
        };
        assert_has(&run("mortise", "plan --example"), &["MaxAge"]);
        assert_has(&run("kubectl-mortise", "plugin new policy"), &["Wrote a policy"]);
        assert!(elsewhere.path().join("policy/src/lib.rs").is_file());
    }

    #[test]
    #[ignore = "builds the host twice more"]
    fn it_installs_from_the_crate_and_from_git() {
        cargo_package("--no-verify");
        let target = Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap();
        let (name, folder) = (concat!("mortise-host-", env!("CARGO_PKG_VERSION")), Folder::new());
        let packed = target.join(format!("package/{name}.crate"));
        Run::of(Command::new("tar").arg("xzf").arg(packed).current_dir(folder.path())).ok();
        install_and_try(&folder, &format!("--path {name}"));

        // A repository of the files as they are now, committed or not.
        let git = format!(
            "git init -q --bare repository; export GIT_DIR=$PWD/repository; cd {ROOT}; git --work-tree=. add -A
             git --work-tree=. -c user.name=test -c user.email=test@example.com commit -qm test"
        );
        folder.shell(&git).ok();
        install_and_try(
            &folder,
            &format!("--force --git file://{}/repository mortise-host", folder.path().display()),
        );
    }
}
