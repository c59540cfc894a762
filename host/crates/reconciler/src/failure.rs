//! Classifies a request that failed, and says when to try it again.

use std::fmt;
use std::time::Duration;

const FIRST_DELAY: Duration = Duration::from_millis(250);
const LONGEST_DELAY: Duration = Duration::from_secs(30);
/// A watch that has lasted this long was healthy, so the failures before it are forgotten.
pub const HEALTHY_AFTER: Duration = Duration::from_secs(20);

#[derive(Debug, Clone)]
pub struct ApiError {
    /// The HTTP status, or `None` if the server gave no answer.
    pub code: Option<u16>,
    pub message: String,
    pub retry_after: Option<Duration>,
}

impl ApiError {
    /// Returns an error that is no answer of the server's.
    pub fn other(message: impl fmt::Display) -> Self {
        Self { code: None, message: message.to_string(), retry_after: None }
    }

    /// Whether the object has changed or gone since it was read.
    pub fn is_outdated(&self) -> bool {
        matches!(self.code, Some(404 | 409))
    }

    /// Whether the write may have been made despite the error.
    pub fn leaves_doubt(&self) -> bool {
        self.code.is_none_or(|code| code >= 500)
    }

    /// Whether the server wants fewer requests, whatever they are about.
    pub fn is_throttled(&self) -> bool {
        self.code == Some(429)
    }
}

impl fmt::Display for ApiError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(code) = self.code {
            write!(f, "status {code}: ")?;
        }
        f.write_str(&mortise_engine::text::printable(self.message.trim()))
    }
}

impl std::error::Error for ApiError {}

/// Waits longer after each failure in a row, and at least as long as the server asks.
#[derive(Debug, Default)]
pub struct Backoff {
    failures: u32,
}

impl Backoff {
    pub fn next_delay(&mut self) -> Duration {
        let delay = (FIRST_DELAY * (1 << self.failures)).min(LONGEST_DELAY);
        self.failures = (self.failures + 1).min(10);
        delay
    }

    pub fn after(&mut self, error: &ApiError) -> Duration {
        self.next_delay().max(error.retry_after.unwrap_or_default().min(LONGEST_DELAY))
    }
}

#[test]
fn failures_in_a_row_wait_longer_up_to_a_limit() {
    let mut backoff = Backoff::default();
    let delays: Vec<_> = (0..40).map(|_| backoff.next_delay()).collect();
    assert!(delays.is_sorted() && delays[0] == FIRST_DELAY && delays[39] == LONGEST_DELAY);
}

#[test]
fn a_failure_waits_as_long_as_the_server_asks() {
    let asked = ApiError { retry_after: Some(Duration::from_secs(7)), ..ApiError::other("") };
    assert_eq!(Backoff::default().after(&asked), Duration::from_secs(7));
}
