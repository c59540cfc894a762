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
use tower::util::MapFutureLayer;

use crate::time::{Duration, Time};

/// It holds the server's time at one instant.
#[derive(Debug, Clone)]
pub(crate) struct ServerClock(Arc<Mutex<(Instant, Time)>>);

impl ServerClock {
    /// A client, and the clock that its replies set.
    pub(crate) fn connect(config: kube::Config) -> kube::Result<(kube::Client, Self)> {
        let clock = Self::starting_at(chrono::Utc::now());
        let own = clock.clone();
        let noting =
            MapFutureLayer::new(move |reply: BoxFuture<'static, Result<http::Response<_>, _>>| {
                let (clock, sent) = (own.clone(), Instant::now());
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
        let date = response.headers().get(http::header::DATE).and_then(|date| date.to_str().ok());
        if let Some(date) = date.and_then(|date| chrono::DateTime::parse_from_rfc2822(date).ok()) {
            self.note_date(sent, Instant::now(), date.to_utc());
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

#[test]
fn a_clock_that_is_right_stays_and_any_other_comes_within_a_second() {
    let date = crate::time::at("2027-03-10T12:00:00Z");
    let after_reply = |off_by| {
        let clock = ServerClock::starting_at(date + Duration::milliseconds(off_by));
        let sent = clock.0.lock().unwrap().0;
        let received = sent + std::time::Duration::from_millis(20);
        clock.note_date(sent, received, date);
        (clock.time_at(received) - date).num_milliseconds()
    };
    assert_eq!([400, -10, -600_000, 600_000].map(after_reply), [420, 10, 0, 1019]);
}
