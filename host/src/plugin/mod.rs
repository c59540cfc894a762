//! The sandbox: turns a `.wasm` file and its settings into a [`Policy`](crate::Policy).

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
