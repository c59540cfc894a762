//! What `status`, `history`, `replace` and `release --dry-run` say of a cluster that has been read.

mod aftermath;
mod expected_end;
mod history;
mod history_text;
mod problems;
mod request;
mod status;
mod status_json;
mod status_text;

pub use aftermath::Aftermath;
pub use history::{Filter, History};
pub use request::RequestState;
pub use status_json::Status;
