//! Plans for people and for scripts. Every sentence about a plan is made here, from its data.

mod advice;
mod calendar;
pub(crate) mod columns;
mod documents;
mod explanation;
mod json;
mod nodes;
mod table;
mod text;
mod words;

pub use calendar::CalendarTable;
pub use documents::{to_json, to_yaml};
pub use table::Table;
pub(crate) use text::count;
pub use text::printable;
