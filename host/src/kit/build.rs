//! `plugin build`: runs a language's own toolchain.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::SystemTime;

use anyhow::{Context, Error, Result, bail, ensure};
use serde_json::Value;
use walkdir::{DirEntry, WalkDir};

use super::Language;
use crate::plugin::as_component;

/// What a build makes, in the plugin's folder.
pub const PLUGIN_FILE: &str = "plugin.wasm";

const RUST_TARGET: &str = "wasm32-unknown-unknown";

fn language_of(folder: &Path) -> Option<Language> {
    let signs = [
        ("Cargo.toml", Language::Rust),
        ("policy.py", Language::Python),
        ("policy.js", Language::Js),
    ];
    signs.into_iter().find(|(file, _)| folder.join(file).is_file()).map(|(_, language)| language)
}

/// Whether the folder has sources, and any of them is newer than the plugin.
pub fn needs_build(folder: &Path) -> bool {
    let modified = |path: &Path| {
        path.metadata().and_then(|each| each.modified()).unwrap_or(SystemTime::UNIX_EPOCH)
    };
    let built = modified(&folder.join(PLUGIN_FILE));
    let is_source = |entry: &DirEntry| {
        let name = entry.file_name().to_string_lossy();
        let is_output = name == "__pycache__"
            || entry.depth() == 1 && ["target", "node_modules", "tests"].contains(&&*name);
        entry.depth() == 0
            || !(is_output
                || name.starts_with('.')
                || name.ends_with(".md")
                || name == "mortise.yaml")
    };
    let mut sources =
        WalkDir::new(folder).follow_links(true).into_iter().filter_entry(is_source).flatten();
    language_of(folder).is_some()
        && sources.any(|entry| entry.file_type().is_file() && modified(entry.path()) > built)
}

/// Makes the plugin's file. A build that fails leaves the last one as it was.
pub fn build(folder: &Path) -> Result<PathBuf> {
    let Some(language) = language_of(folder) else {
        bail!(
            "{} has no Cargo.toml, policy.py or policy.js; start a plugin with `mortise plugin new`",
            folder.display()
        );
    };
    let absolute = std::path::absolute(folder)?;
    let scratch = tempfile::tempdir()?;
    let output = scratch.path().join(PLUGIN_FILE);
    let made = match language {
        Language::Rust => cargo(&absolute)?,
        Language::Python => {
            let mut command = tool(&absolute, ".venv/bin", "componentize-py");
            command
                .args("--wit-path wit --world full-plugin componentize policy --output".split(' '));
            run(command.arg(&output), language, "Python 3.10 or later").map(|_| output)?
        }
        Language::Js => {
            let mut command = tool(&absolute, "node_modules/.bin", "jco");
            command.args("componentize policy.js --wit wit --world-name full-plugin --disable http fetch-event --out".split(' '));
            run(command.arg(&output), language, "Node.js 20 or later").map(|_| output)?
        }
    };
    let bytes = std::fs::read(&made).with_context(|| format!("cannot read {}", made.display()))?;
    let path = folder.join(PLUGIN_FILE);
    let component =
        as_component(&bytes).map_err(Error::msg).context("what was built is no plugin")?;
    super::replace_file(&path, &component)?;
    Ok(path)
}

fn cargo(folder: &Path) -> Result<PathBuf> {
    let mut libraries = Command::new(std::env::var_os("RUSTC").unwrap_or("rustc".into()));
    libraries.args(["--print", "target-libdir", "--target", RUST_TARGET]).current_dir(folder);
    let toolchain = "Rust from https://rustup.rs";
    ensure!(
        Path::new(run(&mut libraries, Language::Rust, toolchain)?.trim()).is_dir(),
        "Rust's target {RUST_TARGET} is not installed; run: {}",
        Language::Rust.setup()
    );
    let mut command = Command::new("cargo");
    command.args([
        "build",
        "--release",
        "--target",
        RUST_TARGET,
        "--message-format=json-render-diagnostics",
    ]);
    let messages = run(command.current_dir(folder), Language::Rust, toolchain)?;
    // The package itself is built after all that it depends on.
    let module = messages.lines().rev().find_map(|line| {
        let message: Value = serde_json::from_str(line).ok()?;
        let files = message["filenames"].as_array()?;
        files
            .iter()
            .filter_map(Value::as_str)
            .find(|file| file.ends_with(".wasm"))
            .map(PathBuf::from)
    });
    module.context("Cargo made no .wasm; Cargo.toml needs crate-type = [\"cdylib\"] under [lib]")
}

/// The folder's own copy, or else the one on the `PATH`.
fn tool(folder: &Path, local: &str, name: &str) -> Command {
    let own = folder.join(local).join(name);
    let mut command = Command::new(if own.is_file() { own } else { name.into() });
    command.current_dir(folder);
    command
}

/// Returns its standard output. Its errors and progress go straight to the user.
fn run(command: &mut Command, language: Language, toolchain: &str) -> Result<String> {
    let program = command.get_program().to_string_lossy().into_owned();
    let output = match command.stdin(Stdio::null()).stderr(Stdio::inherit()).output() {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            bail!(
                "{program} is not installed; with {toolchain}, run in the plugin's folder: {}",
                language.setup()
            )
        }
        output => output.with_context(|| format!("cannot run {program}"))?,
    };
    let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
    let said = stdout.lines().filter(|line| !line.starts_with('{')).map(|line| format!("\n{line}"));
    ensure!(
        output.status.success(),
        "the build failed: {program} ended with {}{}",
        output.status,
        said.collect::<String>()
    );
    Ok(stdout)
}
