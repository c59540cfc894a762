//! Compiles a plugin in a child process, where the time and memory that it takes can be bounded.
//! Cranelift cannot be interrupted, and a few kilobytes of nested loops keep it busy for minutes.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::process::{Command, ExitStatus, Output, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use mortise_engine::threads::outside_any_pool;
use wasmtime::{Config, Engine, WasmFeatures};

use crate::error::FileError;

const GUEST_STACK_BYTES: usize = 1 << 20;
const CHILDS_ARGUMENT: &str = "--compile-mortise-plugin";

static USES_CHILDREN: AtomicBool = AtomicBool::new(false);

/// How each compiler that passed a limit ended, by the plugin's digest. The controller tries a
/// config that failed again and again, and must not spend those minutes each time.
static STOPPED: Mutex<BTreeMap<String, ExitStatus>> = Mutex::new(BTreeMap::new());

/// Has each plugin compiled by a copy of this program, under limits on its time and memory. Call it
/// first in `main`: in that copy, it does the work and exits.
///
/// Without it, plugins are compiled in this process, and only their size is limited.
pub fn compile_plugins_apart() {
    if std::env::args_os().nth(1).is_none_or(|argument| argument != CHILDS_ARGUMENT) {
        USES_CHILDREN.store(cfg!(unix), Ordering::Relaxed);
        return;
    }
    if let Err(error) = serve_parent() {
        eprint!("{error:#}");
        std::process::exit(1);
    }
    std::process::exit(0);
}

/// The limit is on processor time, so that a busy or throttled machine refuses no plugin. An
/// ordinary plugin takes a fifth of it or less.
fn most_seconds(bytes: usize) -> u64 {
    (10 + bytes as u64 / 50_000).min(300)
}

fn most_memory(bytes: usize) -> u64 {
    let threads = std::thread::available_parallelism().map_or(1, |count| count.get() as u64);
    (512 << 20) + threads * (16 << 20) + 64 * bytes as u64
}

/// Compiles the component on standard input to standard output, under limits that it sets itself.
fn serve_parent() -> wasmtime::Result<()> {
    let mut component = Vec::new();
    io::stdin().read_to_end(&mut component)?;
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
        for (resource, most) in [
            (Resource::Core, 0),
            (Resource::Cpu, most_seconds(component.len())),
            (Resource::Data, most_memory(component.len())),
        ] {
            let most = Some(getrlimit(resource).current.map_or(most, |own| own.min(most)));
            setrlimit(resource, Rlimit { current: most, maximum: most })?;
        }
    }
    let native = Engine::new(&engine_config())?.precompile_component(&component)?;
    io::stdout().write_all(&native)?;
    Ok(io::stdout().flush()?)
}

/// Returns native code for `Component::deserialize`.
pub(crate) fn compile(
    engine: &Engine,
    component: &[u8],
    digest: &str,
) -> Result<Vec<u8>, FileError> {
    if !USES_CHILDREN.load(Ordering::Relaxed) {
        // Off the few plugin threads, wasmtime compiles on every core.
        return outside_any_pool(|| engine.precompile_component(component))
            .map_err(FileError::StartCompiler)?
            .map_err(|error| FileError::Damaged { cause: format!("{error:#}") });
    }
    let stopped = || STOPPED.lock().unwrap_or_else(PoisonError::into_inner);
    let stopped_with = |status| FileError::CompilerStopped {
        status,
        seconds: most_seconds(component.len()),
        megabytes: most_memory(component.len()) / 1_000_000,
    };
    if let Some(status) = stopped().get(digest) {
        return Err(stopped_with(*status));
    }
    let output = run_child(component).map_err(FileError::StartCompiler)?;
    match output.status.code() {
        Some(0) => Ok(output.stdout),
        Some(1) => {
            Err(FileError::Damaged { cause: String::from_utf8_lossy(&output.stderr).into() })
        }
        _ => {
            stopped().insert(digest.into(), output.status);
            Err(stopped_with(output.status))
        }
    }
}

fn run_child(component: &[u8]) -> io::Result<Output> {
    // The link in /proc still works once an upgrade has replaced the program's file.
    let program =
        if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe()? };
    let mut command = Command::new(program);
    command.arg(CHILDS_ARGUMENT).stdin(Stdio::piped());
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    if let Some(mut pipe) = child.stdin.take() {
        // The write fails if the child has ended early, and then its status says why.
        let _ = pipe.write_all(component);
    }
    child.wait_with_output()
}

pub(crate) fn engine_config() -> Config {
    let mut config = Config::new();
    config
        .consume_fuel(true)
        .epoch_interruption(true)
        .max_wasm_stack(GUEST_STACK_BYTES)
        // Support for concurrency makes every call nearly three times as dear, and no hook is async.
        .concurrency_support(false)
        // These make a plugin give the same answers on every processor.
        .cranelift_nan_canonicalization(true)
        .relaxed_simd_deterministic(true)
        .wasm_features(WasmFeatures::MEMORY64 | WasmFeatures::THREADS | WasmFeatures::GC, false);
    // A reservation of 4 GiB spares each access its bounds check. Under `ulimit -v`, a memory gets
    // only what it uses and a little more, and moves when it outgrows that.
    #[cfg(unix)]
    if rustix::process::getrlimit(rustix::process::Resource::As).current.is_some() {
        config
            .memory_reservation(0)
            .memory_reservation_for_growth(16 << 20)
            .memory_guard_size(64 << 10);
    }
    config
}
