//! Keeps proving that the API server refuses what the gate is against.

use std::time::{Duration, Instant};

use crate::failure::{ApiError, Backoff};
use crate::probe::{Probe, Unproven};

const EVERY: Duration = Duration::from_secs(30);
/// The gate counts as open only after this many failed probes. A new policy or Gate takes a moment
/// to reach the API server's cache, and the probed node may just have begun to leave.
const MOST_FAILURES: u32 = 5;

#[derive(Default)]
pub(super) struct Proof {
    /// The probe that the last plan has chosen.
    probe: Option<Probe>,
    is_in_flight: bool,
    /// When the next probe is due. `None` means at once.
    due: Option<Instant>,
    backoff: Backoff,
    failures: u32,
    /// The verdict is `None` while it is not known, or there is nothing to prove.
    pub(super) verdict: Option<Result<(), Unproven>>,
}

impl Proof {
    pub(super) fn is_proven(&self) -> bool {
        matches!(self.verdict, Some(Ok(())))
    }

    pub(super) fn adopt(&mut self, probe: Option<Probe>) {
        if probe.is_none() {
            *self = Self { is_in_flight: self.is_in_flight, ..Self::default() };
        }
        self.probe = probe;
    }

    pub(super) fn poll(&mut self, now: Instant) -> Option<Probe> {
        if self.is_in_flight || self.due > Some(now) {
            return None;
        }
        self.is_in_flight = self.probe.is_some();
        self.probe.clone()
    }

    pub(super) fn wake_at(&self) -> Option<Instant> {
        self.due
    }

    /// Judges the reply to a probe, and returns whether the verdict has changed.
    pub(super) fn handle(
        &mut self,
        now: Instant,
        probe: &Probe,
        reply: Result<(), ApiError>,
    ) -> bool {
        let before = self.verdict.as_ref().map(Result::is_ok);
        self.is_in_flight = false;
        match probe.judge(reply) {
            Ok(()) => {
                (self.verdict, self.failures, self.backoff) = (Some(Ok(())), 0, Backoff::default());
                self.due = Some(now + EVERY);
            }
            // Such a failure says nothing of the gate.
            Err(Unproven::Failed(_, error))
                if error.leaves_doubt() || error.is_throttled() || error.is_outdated() =>
            {
                self.due = Some(now + self.backoff.after(&error));
            }
            Err(cause) => {
                self.failures += 1;
                self.due = Some(now + self.backoff.next_delay());
                if self.failures >= MOST_FAILURES {
                    self.verdict = Some(Err(cause));
                }
            }
        }
        before != self.verdict.as_ref().map(Result::is_ok)
    }
}
