//! The wasmtime engine that all plugins share.

use std::time::Duration;

use wasmtime::component::{HasSelf, Linker};
use wasmtime::{Config, Engine, WasmFeatures};

use super::bindings::FullPlugin;
use super::state::State;
use super::wasi;

/// How often a running plugin stops to look at its wall-clock limit.
const TICK: Duration = Duration::from_millis(50);

/// What a guest may use of the stack. The threads that call guests are far larger.
const GUEST_STACK_BYTES: usize = 1 << 20;

pub(crate) struct Runtime {
    pub(super) engine: Engine,
    pub(super) linker: Linker<State>,
}

impl Runtime {
    pub(crate) fn new() -> Result<Self, String> {
        Self::start().map_err(|error| format!("the WebAssembly runtime cannot start: {error:#}"))
    }

    fn start() -> wasmtime::Result<Self> {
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
            .wasm_features(
                WasmFeatures::MEMORY64 | WasmFeatures::THREADS | WasmFeatures::GC,
                false,
            );
        let engine = Engine::new(&config)?;

        // Sleeping anew each time skips the ticks that a busy machine misses.
        let ticking = engine.weak();
        std::thread::Builder::new().name("mortise-epoch".into()).spawn(move || {
            while ticking.upgrade().map(|engine| engine.increment_epoch()).is_some() {
                std::thread::sleep(TICK);
            }
        })?;

        let mut linker = Linker::new(&engine);
        FullPlugin::add_to_linker::<_, HasSelf<_>>(&mut linker, |state| state)?;
        wasi::add_to_linker(&mut linker)?;
        Ok(Self { engine, linker })
    }
}
