//! What `status`, `history` and `replace` say of a cluster that has been read.

mod expected_end;
mod history;
mod history_text;
mod problems;
mod request;
mod status;
mod status_json;
mod status_text;

pub use history::{Filter, History};
pub use request::RequestState;
pub use status_json::Status;
