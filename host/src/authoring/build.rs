//! `plugin build`: runs a language's own toolchain.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::SystemTime;

use anyhow::{Context, Result, bail, ensure};
use mortise_engine::plan::Hook;
use mortise_sandbox::as_component;
use serde_json::Value;
use walkdir::{DirEntry, WalkDir};

use super::assets::{asset, assets};
use super::interface::{Interface, WORLD};
use super::{Language, sdk};

/// What a build makes, in the plugin's folder.
pub const PLUGIN_FILE: &str = "plugin.wasm";

const RUST_TARGET: &str = "wasm32-unknown-unknown";

/// Whether the folder has sources, and any of them is newer than the plugin.
pub fn needs_build(folder: &Path) -> bool {
    let modified = |path: &Path| {
        path.metadata().and_then(|metadata| metadata.modified()).unwrap_or(SystemTime::UNIX_EPOCH)
    };
    let built = modified(&folder.join(PLUGIN_FILE));
    Language::of(folder).is_ok() && sources(folder).any(|path| modified(&path) > built)
}

/// Lists the files that can change what a build makes.
fn sources(folder: &Path) -> impl Iterator<Item = PathBuf> {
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
    let entries =
        WalkDir::new(folder).follow_links(true).into_iter().filter_entry(is_source).flatten();
    entries.filter(|entry| entry.file_type().is_file()).map(DirEntry::into_path)
}

/// Makes the plugin's file. A build that fails leaves the last one as it was.
pub fn build(folder: &Path) -> Result<PathBuf> {
    let language = Language::of(folder)?;
    let scratch = tempfile::tempdir()?;
    let build = Build { language, folder: &std::path::absolute(folder)?, scratch: scratch.path() };
    let bytes = match language {
        Language::Rust => read(&cargo(build.folder)?),
        Language::Go => build.go(),
        Language::Python => build.python(),
        Language::Ts | Language::Js => build.javascript(),
    }?;
    let path = folder.join(PLUGIN_FILE);
    let component = as_component(&bytes).context("what was built is no plugin")?;
    super::replace_file(&path, &component)?;
    Ok(path)
}

struct Build<'a> {
    language: Language,
    folder: &'a Path,
    scratch: &'a Path,
}

impl Build<'_> {
    fn go(&self) -> Result<Vec<u8>> {
        let mut command = Command::new("go");
        command.current_dir(self.folder);
        command.args([
            "build",
            "-buildmode=c-shared",
            "-trimpath",
            "-buildvcs=false",
            // The SDK takes memory from the runtime's own `sbrk`.
            "-ldflags=-s -w -checklinkname=0",
            "-o",
        ]);
        run(
            command.arg(self.output()).envs([("GOOS", "wasip1"), ("GOARCH", "wasm")]),
            self.language,
        )?;
        self.interface()?.component_of_wasi_module(read(&self.output())?)
    }

    fn python(&self) -> Result<Vec<u8>> {
        let componentize = || {
            let mut command = tool(self.folder, ".venv/bin", "componentize-py");
            command.args(["--quiet", "--wit-path", "wit", "--world", WORLD]);
            command
        };

        // The bindings are for the author's editor. They go by way of the scratch folder, since the
        // tool refuses a folder that has any already.
        let types = self.scratch.join("types");
        run(componentize().arg("bindings").arg(&types), self.language)?;
        for file in sources(&types) {
            let name = Path::new(sdk::FOLDER).join(file.strip_prefix(&types)?);
            sdk::write(self.folder, &name.to_string_lossy(), &std::fs::read_to_string(&file)?)?;
        }

        sdk::write(self.scratch, "entry/mortise_entry.py", asset!("entries/mortise_entry.py"))?;
        let mut command = componentize();
        command.args(["componentize", "mortise_entry", "--python-path", "."]);
        command.arg("--python-path").arg(self.scratch.join("entry"));
        command.arg("--output").arg(self.output());
        run(&mut command, self.language)?;
        read(&self.output())
    }

    fn javascript(&self) -> Result<Vec<u8>> {
        let interface = self.interface()?;
        let jco = || tool(self.folder, "node_modules/.bin", "jco");
        let mut command = jco();
        command.args(["guest-types", "wit", "--world-name", WORLD, "--quiet"]);
        command.arg("--out-dir").arg(Path::new(sdk::FOLDER).join("types"));
        run(&mut command, self.language)?;
        if self.language == Language::Ts {
            // The bundler drops types without a look at them.
            run(&mut tool(self.folder, "node_modules/.bin", "tsc"), self.language)?;
        }

        let policy = self.folder.join(self.language.conventions().source);
        sdk::write(self.scratch, "entry.js", &javascript_entry(&policy))?;
        for (name, text) in assets!("entries": "reporting.js", "bundling.mjs") {
            sdk::write(self.scratch, name, &interface.with_version(text))?;
        }
        let mut command = jco();
        command.arg("componentize").arg(self.scratch.join("entry.js"));
        command.arg("--wit").arg(self.wit_folder()).args(["--world-name", WORLD]);
        command.args(["--disable", "http", "fetch-event", "--bundle"]);
        command.arg("--bundle-config").arg(self.scratch.join("bundling.mjs"));
        command.arg("--out").arg(self.output());
        run(&mut command, self.language)?;
        read(&self.output())
    }

    fn wit_folder(&self) -> PathBuf {
        self.folder.join(self.language.conventions().wit)
    }

    fn interface(&self) -> Result<Interface> {
        Interface::read(&self.wit_folder())
    }

    fn output(&self) -> PathBuf {
        self.scratch.join(PLUGIN_FILE)
    }
}

/// Writes the module that exports the plugin and every hook, each wrapped by `reporting.js`.
fn javascript_entry(policy: &Path) -> String {
    let policy = Value::from(policy.to_string_lossy());
    let methods_of =
        |hook: Hook| hook.registering_methods().iter().map(move |method| (*method, hook.name()));
    let hooks_by_method = Value::from_iter(Hook::ALL.into_iter().flat_map(methods_of));
    let mut entry = format!(
        "import * as policy from {policy};\n\
         import {{ hookOf, pluginOf }} from \"./reporting.js\";\n\
         export const plugin = pluginOf(policy, {hooks_by_method});\n"
    );
    for hook in Hook::ALL.map(Hook::name) {
        entry += &format!("export const {hook} = hookOf(policy, {hook:?});\n");
    }
    entry
}

fn read(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}

/// Builds a plugin in Rust, and returns the path of its module.
fn cargo(folder: &Path) -> Result<PathBuf> {
    let mut libraries = Command::new(std::env::var_os("RUSTC").unwrap_or("rustc".into()));
    libraries.args(["--print", "target-libdir", "--target", RUST_TARGET]).current_dir(folder);
    ensure!(
        Path::new(run(&mut libraries, Language::Rust)?.trim()).is_dir(),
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
    let messages = run(command.current_dir(folder), Language::Rust)?;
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

/// Prefers the copy of a tool in the plugin's folder to the one on the `PATH`.
fn tool(folder: &Path, local: &str, name: &str) -> Command {
    let own = folder.join(local).join(name);
    let mut command = Command::new(if own.is_file() { own } else { name.into() });
    command.current_dir(folder);
    command
}

/// Runs a tool, and returns its standard output. Its errors and progress go straight to the user.
fn run(command: &mut Command, language: Language) -> Result<String> {
    let program = command.get_program().to_string_lossy().into_owned();
    let output = match command.stdin(Stdio::null()).stderr(Stdio::inherit()).output() {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            bail!(
                "{program} is not installed; with {}, run in the plugin's folder: {}",
                language.conventions().toolchain,
                language.setup()
            )
        }
        output => output.with_context(|| format!("cannot run {program}"))?,
    };
    let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
    // Cargo's standard output is JSON, which would only bury the error.
    let said = stdout.lines().filter(|line| !line.starts_with('{')).map(|line| format!("\n{line}"));
    ensure!(
        output.status.success(),
        "the build failed: {program} ended with {}{}",
        output.status,
        said.collect::<String>()
    );
    Ok(stdout)
}
