//! Turns a `.wasm` file and its settings into a [`Policy`](mortise_engine::plan::Policy).
//!
//! Start at [`Runtime::load`] in `loading`. `hooks` calls into a plugin, and `imports` answers its calls.
//!
//! **Invariant:** this is the only crate that knows wasmtime. A plugin reaches the host only through
//! the functions of `wit/`, each of which costs fuel, and nothing that it does can crash the host.

#![allow(missing_docs, reason = "only mortise-host uses this crate")]

mod bindings;
pub mod bundled;
pub mod cache;
mod compiler;
mod component;
mod engine;
mod error;
mod hooks;
mod imports;
mod inspection;
mod instance;
mod limits;
mod loading;
mod log;
mod meter;
mod options;
mod resources;
mod schema;
mod state;
mod wasi;

pub use compiler::compile_plugins_apart;
pub use component::{MOST_FILE_BYTES, as_component};
pub use engine::Runtime;
pub use error::LoadError;
pub use inspection::Inspection;
pub use limits::Limits;
pub use options::PluginOptions;
