//! `plugin build`: runs a language's own toolchain.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::SystemTime;

use anyhow::{Context, Error, Result, bail, ensure};
use heck::ToUpperCamelCase;
use regex::bytes::Regex;
use serde_json::Value;
use walkdir::{DirEntry, WalkDir};
use wasi_preview1_component_adapter_provider::WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER;

use super::assets::{asset, assets};
use super::interface::{Interface, WORLD};
use super::{Language, sdk};
use crate::plan::Hook;
use crate::plugin::as_component;

/// What a build makes, in the plugin's folder.
pub const PLUGIN_FILE: &str = "plugin.wasm";

const RUST_TARGET: &str = "wasm32-unknown-unknown";

/// Whether the folder has sources, and any of them is newer than the plugin.
pub fn needs_build(folder: &Path) -> bool {
    let modified = |path: &Path| {
        path.metadata().and_then(|each| each.modified()).unwrap_or(SystemTime::UNIX_EPOCH)
    };
    let built = modified(&folder.join(PLUGIN_FILE));
    Language::of(folder).is_ok() && sources(folder).any(|path| modified(&path) > built)
}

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
        Language::Rust => build.rust(),
        Language::Go => build.go(),
        Language::Python => build.python(),
        Language::Ts | Language::Js => build.javascript(),
    }?;
    let path = folder.join(PLUGIN_FILE);
    let component =
        as_component(&bytes).map_err(Error::msg).context("what was built is no plugin")?;
    super::replace_file(&path, &component)?;
    Ok(path)
}

struct Build<'a> {
    language: Language,
    folder: &'a Path,
    scratch: &'a Path,
}

impl Build<'_> {
    fn rust(&self) -> Result<Vec<u8>> {
        let module = read(&cargo(self.folder)?)?;
        // The SDK's stand-in for a missing hook is compiled in only where it is used.
        let has = |hook: &&str| {
            memchr::memmem::find(&module, format!("and does not implement `{hook}`").as_bytes())
                .is_none()
        };
        let hooks: Vec<_> = Hook::ALL.map(Hook::name).into_iter().filter(has).collect();
        if hooks.len() == Hook::ALL.len() || !self.folder.join(self.language.traits().wit).is_dir()
        {
            return Ok(module);
        }
        self.interface(&hooks)?.component(&module, None)
    }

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
        let hooks =
            self.hooks(&["go"], |hook| format!(r"^func \(.*\) {}\(", hook.to_upper_camel_case()))?;
        self.interface(&hooks)?
            .component(&read(&self.output())?, Some(WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER))
    }

    fn python(&self) -> Result<Vec<u8>> {
        let hooks = self.hooks(&["py"], |hook| {
            format!(r"^class {0}\(exports\.{0}\)", hook.to_upper_camel_case())
        })?;
        self.interface(&hooks)?.write_to(&self.scratch.join("wit"))?;
        let componentize = |wit: &Path, world: &str| {
            let mut command = tool(self.folder, ".venv/bin", "componentize-py");
            command.arg("--quiet").arg("--wit-path").arg(wit).args(["--world", world]);
            command
        };

        // For the editor. The tool refuses a folder that has any already.
        let types = self.scratch.join("types");
        run(
            componentize(Path::new("wit"), "full-plugin").arg("bindings").arg(&types),
            self.language,
        )?;
        for file in sources(&types) {
            let name = Path::new(sdk::FOLDER).join(file.strip_prefix(&types)?);
            sdk::write(self.folder, &name.to_string_lossy(), &std::fs::read_to_string(&file)?)?;
        }

        sdk::write(self.scratch, "entry/mortise_entry.py", asset!("entries/mortise_entry.py"))?;
        let mut command = componentize(&self.scratch.join("wit"), WORLD);
        command.args(["componentize", "mortise_entry", "--python-path", ".", "--python-path"]);
        run(
            command.arg(self.scratch.join("entry")).arg("--output").arg(self.output()),
            self.language,
        )?;
        read(&self.output())
    }

    fn javascript(&self) -> Result<Vec<u8>> {
        let policy = self.folder.join(self.language.traits().source);
        let hooks =
            self.hooks(&["js", "mjs", "ts", "mts"], |hook| format!(r"^export const {hook}\b"))?;
        let interface = self.interface(&hooks)?;
        interface.write_to(&self.scratch.join("wit"))?;
        let jco = || tool(self.folder, "node_modules/.bin", "jco");
        let types = "guest-types wit --world-name full-plugin --quiet --out-dir";
        run(jco().args(types.split(' ')).arg(Path::new(sdk::FOLDER).join("types")), self.language)?;
        if self.language == Language::Ts {
            // The bundler drops types without a look at them.
            run(&mut tool(self.folder, "node_modules/.bin", "tsc"), self.language)?;
        }

        let mut entry = format!(
            "import * as policy from {};\nimport {{ hookOf, pluginOf }} from \"./reporting.js\";\n\
             export const plugin = pluginOf(policy);\n",
            Value::from(policy.to_string_lossy())
        );
        entry.extend(
            hooks.iter().map(|hook| format!("export const {hook} = hookOf(policy, {hook:?});\n")),
        );
        sdk::write(self.scratch, "entry.js", &entry)?;
        for (name, text) in assets!("entries": "reporting.js", "bundling.mjs") {
            sdk::write(self.scratch, name, &interface.with_version(text))?;
        }
        let mut command = jco();
        command
            .arg("componentize")
            .arg(self.scratch.join("entry.js"))
            .arg("--wit")
            .arg(self.scratch.join("wit"));
        command.args([
            "--world-name",
            WORLD,
            "--disable",
            "http",
            "fetch-event",
            "--bundle",
            "--bundle-config",
        ]);
        run(
            command.arg(self.scratch.join("bundling.mjs")).arg("--out").arg(self.output()),
            self.language,
        )?;
        read(&self.output())
    }

    /// Those that the author's sources define in the usual way, or register. Where they show none, all.
    fn hooks(
        &self,
        extensions: &[&str],
        defines: impl Fn(&str) -> String,
    ) -> Result<Vec<&'static str>> {
        let is_own = |path: &PathBuf| {
            path.extension().is_some_and(|own| extensions.iter().any(|each| own == *each))
                && !path.starts_with(self.folder.join(sdk::FOLDER))
        };
        let texts = sources(self.folder).filter(is_own).map(|file| read(&file));
        let (text, mut hooks) = (texts.collect::<Result<Vec<_>>>()?.join(&b'\n'), Vec::new());
        for (hook, registers) in Hook::ALL.map(|hook| (hook.name(), hook.registering_method())) {
            let pattern = format!(r"(?m){}|(?i-u)\.{registers}\(", defines(hook));
            hooks.extend(Regex::new(&pattern)?.is_match(&text).then_some(hook));
        }
        Ok(if hooks.is_empty() { Hook::ALL.map(Hook::name).into() } else { hooks })
    }

    fn interface(&self, hooks: &[&str]) -> Result<Interface> {
        Interface::with_hooks(&self.folder.join(self.language.traits().wit), hooks)
    }

    fn output(&self) -> PathBuf {
        self.scratch.join(PLUGIN_FILE)
    }
}

fn read(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}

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

/// The folder's own copy, or else the one on the `PATH`.
fn tool(folder: &Path, local: &str, name: &str) -> Command {
    let own = folder.join(local).join(name);
    let mut command = Command::new(if own.is_file() { own } else { name.into() });
    command.current_dir(folder);
    command
}

/// Returns its standard output. Its errors and progress go straight to the user.
fn run(command: &mut Command, language: Language) -> Result<String> {
    let program = command.get_program().to_string_lossy().into_owned();
    let output = match command.stdin(Stdio::null()).stderr(Stdio::inherit()).output() {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            bail!(
                "{program} is not installed; with {}, run in the plugin's folder: {}",
                language.traits().toolchain,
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
