//! Plans for people and for scripts. Every sentence about a plan is made here, from its data.
//!
//! A result implements `Serialize` as its command's JSON. The result, or its table, displays as the
//! command's text. `{:100}` wraps that text at 100 columns, and `{:#}` colours it.

mod advice;
mod bars;
mod calendar;
mod causes;
#[doc(hidden)]
pub mod circumstances;
pub mod columns;
mod cost;
mod drain;
mod drift;
mod explanation;
mod json;
mod karpenter;
mod kubelets;
mod lint;
mod lint_ci;
mod nodes;
mod page;
mod pods;
mod preparation;
mod prices;
mod replacement;
#[doc(hidden)]
pub mod schema;
mod simulation;
mod table;
mod timeline;
mod waits;
mod words;

pub use calendar::CalendarTable;
pub use cost::CostTable;
pub use simulation::SimulationReport;
pub use table::Table;

pub use json::FormatVersion;
