//! Plans for people and for scripts. Every sentence about a plan is made here, from its data.

mod columns;
mod json;
mod nodes;
mod table;
mod text;
mod words;

pub use table::Table;
pub use text::printable;
