//! Plans for people and for scripts. Every sentence about a plan is made here, from its data.

pub(crate) mod columns;
pub(crate) mod documents;
mod json;
mod nodes;
mod table;
mod text;
mod words;

pub use table::Table;
pub use text::printable;
