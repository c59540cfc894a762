//! The wasmtime engine that all plugins share.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use mortise_engine::text::sha256;
use wasmtime::Engine;
use wasmtime::component::{Component, HasSelf, Linker};

use crate::bindings::FullPlugin;
use crate::cache::{Cache, CacheKind};
use crate::compiler::{compile, engine_config};
use crate::component::{Compiled, as_component, check_exports};
use crate::error::{FileError, RuntimeError};
use crate::imports::wasi;
use crate::state::State;

/// How often a running plugin stops to look at its wall-clock limit.
const TICK: Duration = Duration::from_millis(50);

/// Compiles and loads plugins.
pub struct Runtime {
    engine: Engine,
    linker: Linker<State>,
    cache: Cache,
    /// Each plugin is kept by its digest, since a config may enable one plugin several times.
    compiled: HashMap<String, Arc<Compiled>>,
}

impl Runtime {
    pub fn new(cache: Cache) -> Result<Self, RuntimeError> {
        Self::start(cache).map_err(RuntimeError)
    }

    /// Frees the native code that no loaded plugin uses.
    pub fn forget_unused(&mut self) {
        self.compiled.retain(|_, compiled| Arc::strong_count(compiled) > 1);
    }

    pub(crate) fn compile(&mut self, bytes: &[u8]) -> Result<Arc<Compiled>, FileError> {
        let digest = sha256(bytes);
        if let Some(compiled) = self.compiled.get(&digest) {
            return Ok(compiled.clone());
        }
        let compiled = Arc::new(Compiled::new(&self.component(bytes, &digest)?, &self.linker)?);
        self.compiled.insert(digest, compiled.clone());
        Ok(compiled)
    }

    /// Loads the native code from our cache, or else compiles it. wasmtime's own cache keeps
    /// no checksum, so it would run an entry with a flipped bit.
    fn component(&self, bytes: &[u8], digest: &str) -> Result<Component, FileError> {
        let mut engine = DefaultHasher::new();
        self.engine.precompile_compatibility_hash().hash(&mut engine);
        let key = format!("{digest} for {} on {:x}", env!("CARGO_PKG_VERSION"), engine.finish());
        #[expect(unsafe_code, reason = "wasmtime has no safe way to load what it compiled")]
        // SAFETY: the bytes must be what wasmtime compiled. They come from `compile`, or from the
        // cache, which returns only what this function stored as this user, unchanged.
        let load = |native: &[u8]| unsafe { Component::deserialize(&self.engine, native) };
        if let Some(Ok(component)) = self.cache.get(CacheKind::Compiled, &key).as_deref().map(load)
        {
            return Ok(component);
        }
        let component = as_component(bytes)?;
        check_exports(&component)?;
        let native = compile(&self.engine, &component, digest)?;
        self.cache.put(CacheKind::Compiled, &key, &native);
        load(&native).map_err(FileError::LoadCompiled)
    }

    fn start(cache: Cache) -> wasmtime::Result<Self> {
        let engine = Engine::new(&engine_config())?;

        // The thread holds the engine only for a moment at each tick, and so ends once the engine is
        // dropped. Sleeping anew each time skips the ticks that a busy machine misses.
        let weak_engine = engine.weak();
        std::thread::Builder::new().name("mortise-epoch".into()).spawn(move || {
            while let Some(engine) = weak_engine.upgrade() {
                engine.increment_epoch();
                drop(engine);
                std::thread::sleep(TICK);
            }
        })?;

        let mut linker = Linker::new(&engine);
        FullPlugin::add_to_linker::<_, HasSelf<_>>(&mut linker, |state| state)?;
        wasi::add_to_linker(&mut linker)?;
        Ok(Self { engine, linker, cache, compiled: HashMap::new() })
    }
}
