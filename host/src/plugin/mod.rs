//! The sandbox: turns a `.wasm` file and its settings into a [`Policy`](crate::Policy).
//!
//! Nothing that a plugin does can harm the host or make a plan differ between machines: it has no
//! I/O, and its fuel and memory are counted, also for the work that it has the host do. No other
//! module names wasmtime.
//!
//! A file goes through `component` (is it a plugin?), `compiler` and `loading` (does it take its
//! settings?). Each plan then starts an `instance` afresh, and calls its `hooks` through the
//! `meter`. What a plugin can call in turn is in `imports`.

mod bindings;
pub(crate) mod bundled;
mod compiler;
mod component;
mod engine;
mod error;
mod hooks;
mod imports;
#[cfg(feature = "cli")]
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
pub(crate) use component::{MOST_FILE_BYTES, as_component};
pub(crate) use engine::Runtime;
pub(crate) use error::LoadError;
#[cfg(feature = "cli")]
pub(crate) use inspection::Inspection;
pub(crate) use limits::Limits;
pub(crate) use options::PluginOptions;
