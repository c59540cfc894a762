//! mortise installs outside the checkout, and runs with nothing of the repository around it.

mod slow {
    use std::path::Path;
    use std::process::Command;
    use std::sync::{Mutex, PoisonError};

    use crate::support::*;

    /// Makes `repository`, with the project's files as they are now, committed or not.
    fn folder_with_repository() -> Folder {
        let folder = Folder::new();
        let git = format!(
            "git init -q --bare repository; export GIT_DIR=$PWD/repository; cd {ROOT}; git --work-tree=. add -A
             git --work-tree=. -c user.name=test -c user.email=test@example.com commit -qm test"
        );
        folder.shell(&git).ok();
        folder
    }

    fn install_and_try(folder: &Folder, source: &str) {
        // The dependencies' builds are kept. Cargo would also take mortise's own crates from an
        // earlier checkout for fresh, so those are removed.
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        let _lock = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);
        let target = Path::new(env!("CARGO_TARGET_TMPDIR")).join("installing");
        folder.shell(&format!("rm -rf '{}'/debug/.fingerprint/mortise-*", target.display())).ok();

        let mut install = Command::new(env!("CARGO"));
        install.args(format!("install --locked --debug --root installed {source}").split(' '));
        install.env("CARGO_TARGET_DIR", target);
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
    #[ignore = "builds the host once more"]
    fn it_installs_from_an_archive() {
        let folder = folder_with_repository();
        let archive = "git -C repository archive --prefix=mortise/ -o ../mortise.tar.gz HEAD
                       rm -rf repository; tar xzf mortise.tar.gz";
        folder.shell(archive).ok();
        install_and_try(&folder, "--path mortise/host");
    }

    #[test]
    #[ignore = "builds the host once more"]
    fn it_installs_from_a_git_url() {
        let folder = folder_with_repository();
        let url = format!("file://{}/repository", folder.path().display());
        install_and_try(&folder, &format!("--git {url} mortise-host"));
    }
}
