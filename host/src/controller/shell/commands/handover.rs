//! Leaves work to the controller, and sees that it is done. The Lease alone proves nothing,
//! since it outlasts its holder's crash.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use mortise_engine::cluster::{Cluster, Installation, Kind};

use super::{Session, list, note_of};

/// Between two leaders, the Lease is free for a moment.
const BETWEEN_LEADERS: Duration = Duration::from_secs(5);
/// The controller gets twice as long as a Lease lasts by default.
const PATIENCE: Duration = Duration::from_secs(30);
/// A controller that has been at it for this long is trusted with the rest.
const ENOUGH_PROGRESS: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(500);

#[derive(PartialEq)]
pub(super) enum Handover {
    /// The work is done, or well under way.
    Done,
    /// The controller runs and reports no problem, but has not begun.
    Waiting,
    NoController,
}

impl Session<'_> {
    pub(super) async fn has_leader(&mut self) -> Result<bool> {
        let mut found = self.find_controller().await?.context(Installation::UNKNOWN)?;
        let was_there =
            found.renewed_at.is_some_and(|time| (self.api.now().time - time).num_minutes() < 1);
        if found.leader.is_none() && was_there && !found.was_released {
            tokio::time::sleep(BETWEEN_LEADERS).await;
            found = self.find_controller().await?.context(Installation::UNKNOWN)?;
        }
        Ok(found.leader.is_some())
    }

    /// Waits for the controller to do the work that `left` counts. If it does not, this fails with
    /// the problems that the controller reports.
    pub(super) async fn hand_over(
        &mut self,
        before: &Cluster,
        left: impl Fn(&Cluster) -> usize,
    ) -> Result<Handover> {
        let (start, at_first) = (Instant::now(), left(before));
        while start.elapsed() < PATIENCE {
            let now_left = left(&list(&self.api, Kind::is_written).await?);
            if now_left == 0 {
                return Ok(Handover::Done);
            } else if !self.has_leader().await? {
                return Ok(Handover::NoController);
            } else if now_left < at_first && start.elapsed() > ENOUGH_PROGRESS {
                return Ok(Handover::Done);
            }
            tokio::time::sleep(POLL).await;
        }
        let found = self.find_controller().await?.context(Installation::UNKNOWN)?;
        if let Some(problem) = &found.problem {
            bail!(problem.clone());
        }
        match note_of(&self.api, &found).await? {
            Some(note) if !note.problems.is_empty() => bail!(note.problems.join(" ")),
            _ => Ok(Handover::Waiting),
        }
    }
}
