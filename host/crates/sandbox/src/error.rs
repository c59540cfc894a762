//! Why a plugin cannot be enabled.
//!
//! A message here continues a sentence about the plugin, as in "cannot use x.wasm: it is damaged".
//! Each includes its cause, so none has a `source`, which a report would print again.

use std::fmt;
use std::process::ExitStatus;

use mortise_engine::cluster::{Field, Text};
use mortise_engine::plan::{Failure, Hook};

use crate::bindings::VERSION;
use crate::component::PACKAGE;
use crate::schema::SchemaError;

#[derive(Debug, thiserror::Error)]
#[error("the WebAssembly runtime cannot start: {0:#}")]
pub struct RuntimeError(pub(crate) wasmtime::Error);

#[derive(Debug)]
pub enum LoadError {
    File(FileError),
    /// The setting at this JSON pointer is refused.
    Setting {
        pointer: String,
        message: String,
    },
    /// The plugin reads fields that the operator has not granted.
    NotGranted(Vec<Field>),
    FactNotGranted(Text),
}

/// The plugin's file is at fault, whatever its settings are.
#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error("it is not a WebAssembly binary")]
    NotWebAssembly,
    #[error("it is a Git LFS pointer and not WebAssembly; run `git lfs pull`")]
    GitLfsPointer,
    #[error("it is a core module that is damaged, or was made for something else: {cause}")]
    WrapModule { cause: String },
    /// The cause is text, since it may come from the compiler's process.
    #[error("it is damaged or cut off: {cause}")]
    Damaged { cause: String },
    #[error("it was made for something else: it does not export {PACKAGE}plugin")]
    NotAPlugin,
    #[error(
        "it was built for version {built_for:?} of the plugin interface, and this mortise has \
         {VERSION}; upgrade mortise, or rebuild the plugin"
    )]
    InterfaceVersion { built_for: String },
    #[error("its compiler cannot be started: {0}")]
    StartCompiler(std::io::Error),
    #[error(
        "compiling it was stopped ({status}); a plugin of its size may take {seconds} s of \
         processor time and {megabytes} MB for that"
    )]
    CompilerStopped { status: ExitStatus, seconds: u64, megabytes: u64 },
    #[error("it was compiled, and cannot be loaded: {0:#}")]
    LoadCompiled(wasmtime::Error),
    #[error("it needs something that the sandbox does not offer: {0:#}")]
    Link(wasmtime::Error),
    #[error("its exports do not match the plugin interface: {0:#}")]
    MismatchedExports(wasmtime::Error),
    #[error("it failed while loading: {}", Failure::cause(.0))]
    Run(Failure),
    #[error("its settings schema is not valid: {0}")]
    Schema(SchemaError),
    #[error("it exports none of the hooks {}", Hook::ALL.map(Hook::name).join(", "))]
    NoHooks,
    #[error("it registers the {hook} hook, and does not export {PACKAGE}{hook}", hook = .0.name())]
    HookNotExported(Hook),
}

/// A plugin, or its schema, refuses the settings.
#[derive(Debug)]
pub struct RefusedSettings {
    /// The JSON pointer to the setting at fault, which is empty for the settings as a whole.
    pub(crate) pointer: String,
    pub(crate) message: String,
}

impl fmt::Display for RefusedSettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.pointer.is_empty() {
            write!(f, "{}: ", self.pointer)?;
        }
        f.write_str(&self.message)
    }
}

impl From<Failure> for FileError {
    fn from(failure: Failure) -> Self {
        Self::Run(failure)
    }
}

impl From<FileError> for LoadError {
    fn from(error: FileError) -> Self {
        Self::File(error)
    }
}

impl From<RefusedSettings> for LoadError {
    fn from(RefusedSettings { pointer, message }: RefusedSettings) -> Self {
        Self::Setting { pointer, message }
    }
}
