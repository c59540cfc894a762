//! Compiles a plugin in a child process, where the time and memory that it takes can be bounded.
//! Cranelift cannot be interrupted, and a few kilobytes of nested loops keep it busy for minutes.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use wasmtime::{Config, Engine, WasmFeatures};

use crate::threads::outside_any_pool;

const GUEST_STACK_BYTES: usize = 1 << 20;
const CHILDS_ARGUMENT: &str = "--compile-mortise-plugin";

static USES_CHILDREN: AtomicBool = AtomicBool::new(false);

/// Why each was stopped, by its digest. The controller tries a config that failed again and again.
static STOPPED: Mutex<BTreeMap<String, String>> = Mutex::new(BTreeMap::new());

/// Has each plugin compiled by a copy of this program, under limits on its time and memory. Call it
/// first in `main`: in that copy, it does the work and exits.
///
/// Without it, plugins are compiled in this process, and only their size is limited.
pub fn compile_plugins_apart() {
    if std::env::args_os().nth(1).is_none_or(|argument| argument != CHILDS_ARGUMENT) {
        return USES_CHILDREN.store(cfg!(unix), Ordering::Relaxed);
    }
    let result = serve_parent().inspect_err(|error| eprint!("{error:#}"));
    std::process::exit(result.is_err().into());
}

/// In processor time, so that a busy or throttled machine refuses no plugin. An ordinary one takes
/// a fifth of this or less.
fn most_seconds(bytes: usize) -> u64 {
    (10 + bytes as u64 / 50_000).min(300)
}

fn most_memory(bytes: usize) -> u64 {
    let threads = std::thread::available_parallelism().map_or(1, |count| count.get() as u64);
    (512 << 20) + threads * (16 << 20) + 64 * bytes as u64
}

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

/// Returns what `Component::deserialize` takes.
pub(super) fn compile(engine: &Engine, component: &[u8], digest: &str) -> Result<Vec<u8>, String> {
    let damaged = |cause: &dyn std::fmt::Display| format!("it is damaged or cut off: {cause:#}");
    if !USES_CHILDREN.load(Ordering::Relaxed) {
        // Off the few plugin threads, wasmtime compiles on every core.
        return outside_any_pool(|| engine.precompile_component(component))
            .map_err(|error| format!("its compiler cannot be started: {error}"))?
            .map_err(|error| damaged(&error));
    }
    let stopped = || STOPPED.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(cause) = stopped().get(digest) {
        return Err(cause.clone());
    }
    let run = || {
        // That link still works once an upgrade has replaced the file.
        let program = if cfg!(target_os = "linux") {
            "/proc/self/exe".into()
        } else {
            std::env::current_exe()?
        };
        let mut command = Command::new(program);
        command.arg(CHILDS_ARGUMENT).stdin(Stdio::piped());
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        // If it has ended early, its status says why.
        let _ = child.stdin.take().map(|mut pipe| pipe.write_all(component));
        child.wait_with_output()
    };
    let output: std::process::Output =
        run().map_err(|error: io::Error| format!("its compiler cannot be started: {error}"))?;
    match output.status.code() {
        Some(0) => Ok(output.stdout),
        Some(1) => Err(damaged(&String::from_utf8_lossy(&output.stderr))),
        _ => Err(stopped().entry(digest.into()).or_insert(format!(
            "compiling it was stopped ({}); a plugin of its size may take {} s of processor time and {} MB for that",
            output.status,
            most_seconds(component.len()),
            most_memory(component.len()) / 1_000_000
        )).clone()),
    }
}

pub(super) fn engine_config() -> Config {
    let mut config = Config::new();
    config
        .consume_fuel(true)
        .epoch_interruption(true)
        .max_wasm_stack(GUEST_STACK_BYTES)
        // It makes every call nearly three times as dear, and no hook is async.
        .concurrency_support(false)
        // The same answers on every processor.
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
