//! The one way to connect to the API server.

use mortise_engine::time::Time;

use super::connection::ConnectionError;
use super::{ListError, LiveError, ServerClock, Step};

/// A client of the API server, with the clock that its replies set.
pub(crate) struct Server {
    pub(crate) client: kube::Client,
    pub(crate) clock: ServerClock,
    /// The address by which messages name the server.
    pub(super) url: String,
}

impl Server {
    /// Sets up the client. Nothing is sent until its first request.
    pub(crate) fn connect(config: kube::Config) -> Result<Self, ConnectionError> {
        let url = config.cluster_url.to_string().trim_end_matches('/').to_owned();
        match ServerClock::with_client(config) {
            Ok((client, clock)) => Ok(Self { client, clock, url }),
            Err(error) => Err(ConnectionError::Client { server: url, error: error.into() }),
        }
    }

    /// The server's time in whole seconds, as facts and catalogs record it.
    pub(super) fn observed_at(&self) -> Time {
        chrono::SubsecRound::trunc_subsecs(self.clock.now(), 0)
    }

    pub(super) fn error(&self, step: Step, error: ListError) -> LiveError {
        LiveError::List { step, server: self.url.clone(), error }
    }
}
