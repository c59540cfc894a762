//! The API server's clock. A laptop's or a node's may be off by more than a pause or a Lease lasts.
//!
//! Each reply has a `Date` in whole seconds. We count on from our own clock, and move only as far as
//! a reply proves us wrong. So a clock that is right keeps its precision, and any other is right to
//! within a second from the first reply on.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, TryFutureExt};
use kube::client::ClientBuilder;
use mortise_engine::time::{Duration, Time};
use tower::util::MapFutureLayer;

/// The server's time at one of our instants, from which any other is reckoned.
#[derive(Debug, Clone)]
pub(crate) struct ServerClock(Arc<Mutex<(Instant, Time)>>);

impl ServerClock {
    /// Returns a client, and the clock that its replies set.
    pub(super) fn with_client(config: kube::Config) -> kube::Result<(kube::Client, Self)> {
        let clock = Self::starting_at(chrono::Utc::now());
        let own = clock.clone();
        let noting =
            MapFutureLayer::new(move |reply: BoxFuture<'static, Result<http::Response<_>, _>>| {
                let clock = own.clone();
                let sent = Instant::now();
                reply.inspect_ok(move |response| clock.note_response(sent, response)).boxed()
            });
        Ok((ClientBuilder::try_from(config)?.with_layer(&noting).build(), clock))
    }

    fn starting_at(time: Time) -> Self {
        Self(Arc::new(Mutex::new((Instant::now(), time))))
    }

    pub(crate) fn now(&self) -> Time {
        self.time_at(Instant::now())
    }

    pub(crate) fn time_at(&self, instant: Instant) -> Time {
        let (anchor, time) = *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        time + instant.saturating_duration_since(anchor) - anchor.saturating_duration_since(instant)
    }

    fn note_response<B>(&self, sent: Instant, response: &http::Response<B>) {
        // A gateway that cannot reach the server answers by a clock of its own.
        if response.status().is_server_error() {
            return;
        }
        if let Some(date) = date_of(response.headers()) {
            self.note_date(sent, Instant::now(), date);
        }
    }

    /// At some instant from `sent` to `received`, the server's clock was within the second of `date`.
    fn note_date(&self, sent: Instant, received: Instant, date: Time) {
        let last = date + Duration::milliseconds(999);
        let corrected = if self.time_at(received) < date {
            (received, date)
        } else if self.time_at(sent) > date + Duration::seconds(1) {
            (sent, last)
        } else {
            return;
        };
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = corrected;
    }
}

/// The time in a reply's `Date` header.
pub(super) fn date_of(headers: &http::HeaderMap) -> Option<Time> {
    parse_http_date(headers.get(http::header::DATE)?.to_str().ok()?)
}

pub(super) fn parse_http_date(text: &str) -> Option<Time> {
    Some(chrono::DateTime::parse_from_rfc2822(text).ok()?.to_utc())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many milliseconds a clock is ahead of a reply's `Date`, when the reply arrives after 20 ms.
    fn lead_after_reply(lead_before: i64) -> i64 {
        let date = "2027-03-10T12:00:00Z".parse::<Time>().unwrap();
        let clock = ServerClock::starting_at(date + Duration::milliseconds(lead_before));
        let sent = clock.0.lock().unwrap().0;
        let received = sent + std::time::Duration::from_millis(20);
        clock.note_date(sent, received, date);
        (clock.time_at(received) - date).num_milliseconds()
    }

    #[test]
    fn a_clock_that_may_be_right_is_left_alone() {
        assert_eq!([400, -10].map(lead_after_reply), [420, 10]);
    }

    #[test]
    fn a_clock_that_is_wrong_comes_within_a_second() {
        assert_eq!([-600_000, 600_000].map(lead_after_reply), [0, 1019]);
    }
}
