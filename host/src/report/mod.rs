//! Plans for people and for scripts. Every sentence about a plan is made here, from its data.

mod advice;
mod bars;
mod calendar;
pub(crate) mod columns;
mod documents;
mod drain;
mod explanation;
mod json;
mod kubelets;
mod nodes;
mod page;
mod simulation;
mod table;
mod text;
mod timeline;
mod words;

pub use calendar::CalendarTable;
pub use documents::{to_json, to_yaml};
pub use simulation::SimulationReport;
pub use table::Table;
pub(crate) use text::count;
pub use text::printable;
