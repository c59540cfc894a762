//! Takes back everything that the controller wrote.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use super::writing::refusal;
use super::{Session, list};
use crate::cluster::{Cluster, Kind};
use crate::controller::failure::{ApiError, Backoff};
use crate::controller::levers::Leftovers;
use crate::controller::options::real;
use crate::controller::reconciler::{Election, Holder, Reply, Request, Wish};
use crate::controller::shell::api::Api;
use crate::controller::shell::identity;
use crate::controller::write::Action;
use crate::controller::{ReleaseOptions, Write};
use crate::live::Connection;

const LEASE_DURATION: Duration = Duration::from_secs(15);
const POLL: Duration = Duration::from_millis(500);
/// Rounds in a row that get nothing done.
const MOST_FRUITLESS: u32 = 8;
const WHY: &str = "taken back";

/// `made` gets each write, and `warn` what the user should know.
///
/// # Errors
/// If anything of ours is left. Running it again goes on from there.
pub fn release(
    options: &ReleaseOptions,
    connection: &Connection,
    mut made: impl FnMut(&Write),
    warn: impl Fn(&str),
) -> Result<()> {
    Session::run(connection, &|_| (), async |session| {
        let cluster = list(&session.api, Kind::is_written).await?;
        let leftovers = leftovers(&cluster, options, session.api.now().time);
        if options.dry_run {
            leftovers.writes().for_each(made);
            return Ok(());
        }
        let found = session.find_controller().await?;
        // By the server's clock. The election would wait for the Lease to lapse by our own.
        let has_lapsed = found.as_ref().is_some_and(|found| found.leader.is_none() && found.renewed_at.is_some());
        let found = found.and_then(|found| found.namespace);
        let of_gate = cluster.gate().and_then(|gate| gate.namespace.as_ref());
        let is_namespace_sure = found.is_some() || of_gate.is_some() || connection.namespace.is_some();
        let api = &session.api;
        let hint = if is_namespace_sure { "" } else { " (name the controller's with --namespace)" };
        let about_lease = || format!("cannot take the Lease in the namespace {}{hint}", api.namespace);
        if let Reply::Lease(reply) = api.send(Request::ReadLease, &[]).await
            && reply.with_context(about_lease)?.is_none()
        {
            ensure!(
                leftovers.count() == 0 || is_namespace_sure,
                "the namespace {} has no Lease of mortise, so a controller elsewhere could write it all again\nname the controller's namespace with --namespace",
                api.namespace
            );
            if leftovers.count() == 0 {
                return Ok(());
            }
        }
        let mut lease = Lease { api, election: Election::new(identity("release"), LEASE_DURATION), is_needed: true };
        match lease.insist(Wish::Seize, |election| election.term(Instant::now()).is_some()).await {
            Err(error) if error.downcast_ref().is_some_and(is_namespace_gone) => {
                lease.is_needed = false;
                return take_back(&mut lease, options, &mut made, &warn).await;
            }
            seized => seized.with_context(about_lease)?,
        }
        let overlap = lease.election.term(Instant::now()).filter(|_| !has_lapsed).map(|term| term.overlap).unwrap_or_default();
        let doubt = lease.election.doubt_until.map(|until| until.saturating_duration_since(Instant::now()));
        let wait = overlap.max(doubt.unwrap_or_default());
        if !wait.is_zero() {
            let why = match overlap.is_zero() {
                true => "the last controller did not stop cleanly",
                false => "took the Lease from a controller, which stays idle until it is restarted",
            };
            warn(&format!("{why}; waiting {}s for it to stop writing", wait.as_secs_f64().ceil()));
            lease.keep_for(wait).await?;
        }
        let outcome = take_back(&mut lease, options, &mut made, &warn).await;
        lease.election.is_settled = outcome.is_ok();
        let resigned = lease.insist(Wish::Follow, |election| election.holder != Holder::Us).await;
        outcome.and(resigned.context("cannot give the Lease up"))
    })
    .map(drop)
}

/// From the answer to the creation of a Lease.
fn is_namespace_gone(error: &ApiError) -> bool {
    error.code == Some(404) || error.code == Some(403) && error.message.contains("being terminated")
}

fn leftovers(cluster: &Cluster, options: &ReleaseOptions, now: crate::time::Time) -> Leftovers {
    match options.keep_pauses {
        true => Leftovers::but_for_pauses(cluster, WHY, now),
        false => Leftovers::of(cluster, WHY),
    }
}

/// The controller's election, run between the steps.
struct Lease<'a> {
    api: &'a Api,
    election: Election,
    /// No controller can lead in a namespace that is gone.
    is_needed: bool,
}

impl Lease<'_> {
    async fn renew_if_due(&mut self) -> Result<(), ApiError> {
        let mut next = self.election.poll(Instant::now());
        while let Some(request) = next.take() {
            if let Reply::Lease(reply) = self.api.send(request, &[]).await {
                next = self.election.handle(self.api.now(), reply)?;
            }
        }
        Ok(())
    }

    /// A running leader renews it every few seconds, so a try may meet a conflict.
    async fn insist(&mut self, wish: Wish, is_done: impl Fn(&Election) -> bool) -> Result<()> {
        self.election.wish(wish);
        for _ in 0..MOST_FRUITLESS * 2 {
            self.renew_if_due().await?;
            if is_done(&self.election) {
                return Ok(());
            }
            tokio::time::sleep(POLL).await;
        }
        bail!("it keeps changing")
    }

    /// Waits, and fails unless the Lease is ours afterwards.
    async fn keep_for(&mut self, time: Duration) -> Result<()> {
        if !self.is_needed {
            tokio::time::sleep(time).await;
            return Ok(());
        }
        let end = Instant::now() + time;
        loop {
            let renewed = self.renew_if_due().await;
            if self.election.term(Instant::now()).is_none() {
                let cause = renewed.err().map(|error| format!(" ({error})")).unwrap_or_default();
                bail!("lost the Lease{cause}, so some of it is left; run this again");
            }
            match end.saturating_duration_since(Instant::now()) {
                Duration::ZERO => return Ok(()),
                left => tokio::time::sleep(left.min(POLL)).await,
            }
        }
    }
}

async fn take_back(
    lease: &mut Lease<'_>,
    options: &ReleaseOptions,
    made: &mut impl FnMut(&Write),
    warn: &impl Fn(&str),
) -> Result<()> {
    let (mut backoff, mut fruitless, mut last_error) = (Backoff::default(), 0, None);
    let waits_until = Instant::now() + real(options.wait);
    let (mut fewest, mut last_written) = (usize::MAX, None);
    while fruitless < MOST_FRUITLESS {
        let cluster = list(lease.api, Kind::is_written).await?;
        let left = leftovers(&cluster, options, lease.api.now().time);
        // A write that succeeds may yet be undone by a webhook or another tool.
        if left.count() < fewest {
            (fewest, fruitless) = (left.count(), 0);
        }
        let writes = match left.stages.iter().find(|stage| !stage.is_empty()) {
            _ if !left.marks.is_empty() => &left.marks,
            _ if left.stuck_marks + left.drifting_marks.len() > 0
                && Instant::now() < waits_until =>
            {
                lease.keep_for(POLL).await?;
                continue;
            }
            _ if left.stuck_marks > 0 => bail!(
                "Karpenter is in the middle of an upgrade, so {} marks cannot be undone, and the gate and the holds stay; run this again after it",
                left.stuck_marks
            ),
            _ if !left.drifting_marks.is_empty() => {
                warn(
                    "Karpenter has not cleared Drifted on every NodeClaim that mortise had marked; is it running? The release goes on without that",
                );
                &left.drifting_marks
            }
            Some(stage) => stage,
            None => return Ok(()),
        };
        fruitless += 1;
        for write in writes {
            lease.keep_for(Duration::ZERO).await?;
            match lease.api.patch(write).await {
                Ok(_) => {
                    backoff = Backoff::default();
                    last_written = Some(write.target.clone());
                    made(write);
                    if write.action == Action::Lift {
                        lease.keep_for(Duration::from_secs_f64(1.0 / options.rate)).await?;
                    }
                }
                Err(error) => {
                    last_error = Some(refusal(write, &error));
                    if error.leaves_doubt() || error.is_throttled() {
                        lease.keep_for(backoff.after(&error)).await?;
                        break;
                    }
                }
            }
        }
    }
    let undone =
        last_written.map(|target| format!("something puts back what is removed from {target}"));
    bail!(
        "some of it is left: {}\nthe gate and the holds stay until every mark is undone; remove the cause, and run this again",
        last_error.or(undone).unwrap_or_default()
    )
}
