//! Why a live cluster could not be read.

use std::error::Error;
use std::{fmt, io};

use mortise_engine::cluster::Record;
use mortise_engine::input::{Fault, InputError, LiveFailure, causes};

use super::connection::ConnectionError;

#[derive(Debug, thiserror::Error)]
pub(super) enum LiveError {
    #[error(transparent)]
    Runtime(io::Error),
    #[error(transparent)]
    Connection(#[from] ConnectionError),
    #[error("cannot {step} at {server}: {error}")]
    List { step: Step, server: String, error: ListError },
}

/// What a list was made for.
#[derive(Debug, Clone, Copy)]
pub(super) enum Step {
    Objects { plural: &'static str },
    Controller,
    History,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum ListError {
    /// `group` is the API group of what was asked for.
    #[error("{}", explain(error, group))]
    Request { error: Box<kube::Error>, group: &'static str },
    #[error("{}\ngrant `list` on the ConfigMap {}", .0.message, Record::CONFIG_MAP)]
    HistoryForbidden(Box<kube::core::Status>),
    #[error("{}", .0.cause)]
    Object(Fault),
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Objects { plural } => write!(f, "list {plural}"),
            Self::Controller => f.write_str("look for the controller"),
            Self::History => f.write_str("read the history"),
        }
    }
}

impl From<kube::Error> for ListError {
    fn from(error: kube::Error) -> Self {
        Self::Request { error: error.into(), group: "" }
    }
}

impl From<LiveError> for InputError {
    fn from(error: LiveError) -> Self {
        let cause = error.to_string();
        let (failure, underlying): (_, Option<Box<dyn Error + Send + Sync>>) = match error {
            LiveError::Runtime(error) => (LiveFailure::Unreachable, Some(error.into())),
            LiveError::Connection(error) => (LiveFailure::Kubeconfig, Some(error.into())),
            LiveError::List { error, .. } => match error {
                ListError::Request { error, .. } => (failure_of(&error), Some(error)),
                ListError::HistoryForbidden(status) => {
                    (LiveFailure::Status(status.code), Some(kube::Error::Api(status).into()))
                }
                ListError::Object(_) => (LiveFailure::InvalidReply, None),
            },
        };
        Self::live(cause, failure, underlying)
    }
}

fn failure_of(error: &kube::Error) -> LiveFailure {
    match error {
        kube::Error::Api(status) => LiveFailure::Status(status.code),
        kube::Error::SerdeError(_) => LiveFailure::InvalidReply,
        _ if is_timeout(error) => LiveFailure::Timeout,
        _ => LiveFailure::Unreachable,
    }
}

/// The client reports its timeouts as I/O errors, which each layer above wraps once more.
fn is_timeout(error: &(dyn Error + 'static)) -> bool {
    let io_kind = error.downcast_ref::<io::Error>().map(io::Error::kind);
    io_kind == Some(io::ErrorKind::TimedOut) || error.source().is_some_and(is_timeout)
}

/// Says what a failed request means, and what to do about it.
pub(super) fn explain(error: &kube::Error, group: &str) -> String {
    let status = match error {
        kube::Error::Api(status) => status,
        kube::Error::Service(cause) => return causes(&**cause),
        kube::Error::SerdeError(cause) => return format!("the reply is no list: {cause}"),
        other => return causes(other),
    };
    match status.code {
        401 => "the server refuses the kubeconfig's credentials".into(),
        403 => format!(
            "{}\ngrant `list` on it in all namespaces; without these objects the answer would be wrong",
            status.message
        ),
        404 if group.contains("karpenter") => {
            "its CRD is not installed, or does not serve karpenter.sh/v1 (Karpenter 1.0 and later)"
                .into()
        }
        410 => "the list changed too much between two pages; try again".into(),
        code => format!("status {code}: {}", status.message),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn failure_of_io(kind: io::ErrorKind) -> LiveFailure {
        failure_of(&kube::Error::Service(io::Error::from(kind).into()))
    }

    #[test]
    fn a_request_that_times_out_is_a_timeout() {
        assert_eq!(failure_of_io(io::ErrorKind::TimedOut), LiveFailure::Timeout);
    }

    #[test]
    fn a_refused_connection_is_no_timeout() {
        assert_eq!(failure_of_io(io::ErrorKind::ConnectionRefused), LiveFailure::Unreachable);
    }
}
