//! Plans for people and for scripts. Every sentence about a plan is made here, from its data.
//!
//! Results implement `Serialize` as the command's JSON. They, or their tables, display as its text:
//! wrapped at the formatter's width if that has one, and with `{:#}` in colour.

mod advice;
mod bars;
mod calendar;
mod causes;
pub(crate) mod columns;
mod cost;
mod drain;
mod explanation;
mod json;
mod karpenter;
mod kubelets;
mod lint;
mod lint_ci;
mod nodes;
mod page;
mod prices;
mod replacement;
mod simulation;
mod table;
mod timeline;
mod waits;
mod words;

pub use calendar::CalendarTable;
pub use cost::CostTable;
pub use simulation::SimulationReport;
pub use table::Table;

// For the binary.
#[doc(hidden)]
pub use crate::text::{to_json, to_yaml};
