//! Takes back everything that the controller wrote.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use mortise_engine::cluster::preparation::{ASK_FIRST, DETACHED, START_FIRST};
use mortise_engine::cluster::{Cluster, Kind};
use mortise_reconciler::failure::{ApiError, Backoff};
use mortise_reconciler::levers::Leftovers;
use mortise_reconciler::options::std_duration;
use mortise_reconciler::reconciler::{Election, Holder, LeaseGoal, Reply, Request};
use mortise_reconciler::write::Action;

use super::writing::refusal;
use super::{Session, list_beside, list_resource};
use crate::controller::shell::api::Api;
use crate::controller::shell::identity;
use crate::controller::{ReleaseOptions, Write};
use crate::live::Connection;

const LEASE_DURATION: Duration = Duration::from_secs(15);
const POLL: Duration = Duration::from_millis(500);
const MOST_ROUNDS_WITHOUT_PROGRESS: u32 = 8;
const WHY: &str = "`mortise release` undoes what mortise wrote";

/// Takes the Lease, and undoes all that mortise wrote. `made` gets each write, and `warn` what the user should know.
///
/// # Errors
/// If anything of ours is left. Running it again goes on from there.
pub fn release(
    options: &ReleaseOptions,
    connection: &Connection,
    mut made: impl FnMut(&Write),
    warn: impl Fn(&str),
) -> Result<()> {
    let work = async |session: &mut Session| release_in(session, options, &mut made, &warn).await;
    Session::run(connection, &|_| (), work).map(drop)
}

async fn release_in(
    session: &mut Session<'_>,
    options: &ReleaseOptions,
    made: &mut impl FnMut(&Write),
    warn: &impl Fn(&str),
) -> Result<()> {
    let (cluster, has_pods) = list_written(&session.api).await?;
    if !has_pods && cluster.gate_object().is_some_and(|gate| gate.guard.is_some()) {
        warn(
            "you may not list pods, so a pod that mortise has detached stays so; `kubectl get pods -A -l mortise/detached` shows those",
        );
    }
    let leftovers = leftovers(&cluster, options, session.api.now().time);
    if options.dry_run {
        for write in leftovers.writes() {
            made(write);
        }
        return Ok(());
    }
    let found = session.find_controller().await?;
    // The server's clock shows that the Lease has lapsed. The election would wait for that by ours.
    let has_lapsed =
        found.as_ref().is_some_and(|found| found.leader.is_none() && found.renewed_at.is_some());
    let is_namespace_sure = found.is_some_and(|found| found.namespace.is_some())
        || cluster.gate().is_some_and(|gate| gate.namespace.is_some())
        || session.connection.namespace.is_some();
    let api = &session.api;
    let hint = if is_namespace_sure { "" } else { " (name the controller's with --namespace)" };
    let about_lease = || format!("cannot take the Lease in the namespace {}{hint}", api.namespace);
    if let Reply::Lease(reply) = api.send(Request::ReadLease, &[]).await
        && reply.with_context(about_lease)?.is_none()
    {
        if leftovers.count() == 0 {
            return Ok(());
        }
        ensure!(
            is_namespace_sure,
            "the namespace {} has no Lease of mortise, so a controller elsewhere could write it all again\nname the controller's namespace with --namespace",
            api.namespace
        );
    }
    let election = Election::new(identity("release"), LEASE_DURATION);
    let mut lease = Lease { api, election, is_needed: true };
    match lease.reach(LeaseGoal::Seize, |election| election.term(Instant::now()).is_some()).await {
        Err(error) if error.downcast_ref().is_some_and(is_namespace_gone) => {
            lease.is_needed = false;
            return take_back(&mut lease, options, made, warn).await;
        }
        seized => seized.with_context(about_lease)?,
    }
    let overlap = match lease.election.term(Instant::now()) {
        Some(term) if !has_lapsed => term.overlap,
        _ => Duration::ZERO,
    };
    let doubt =
        lease.election.doubt_until.map(|until| until.saturating_duration_since(Instant::now()));
    let wait = overlap.max(doubt.unwrap_or_default());
    if !wait.is_zero() {
        let why = if overlap.is_zero() {
            "the last controller did not stop cleanly"
        } else {
            "took the Lease from a controller, which stays idle until it is restarted"
        };
        warn(&format!("{why}; waiting {}s for it to stop writing", wait.as_secs_f64().ceil()));
        lease.keep_for(wait).await?;
    }
    let outcome = take_back(&mut lease, options, made, warn).await;
    lease.election.is_settled = outcome.is_ok();
    let resigned = lease.reach(LeaseGoal::Follow, |election| election.holder != Holder::Us).await;
    outcome.and(resigned.context("cannot give the Lease up"))
}

/// Lists all that mortise may have written to. The flag says whether the pods could be listed: the chart
/// grants that only where a plugin writes to them.
async fn list_written(api: &Api) -> Result<(Cluster, bool)> {
    let selectors = [
        START_FIRST.into(),
        format!("{ASK_FIRST},!{START_FIRST}"),
        format!("{DETACHED},!{START_FIRST},!{ASK_FIRST}"),
    ];
    let (mut pods, mut has_pods) = (Vec::new(), true);
    for selector in selectors {
        match list_resource(api, Kind::Pod, &selector).await {
            Ok(listed) => pods.extend(listed),
            Err(error) if error.code == Some(403) => has_pods = false,
            Err(error) => bail!("cannot list the pods at {}: {error}", api.server),
        }
    }
    Ok((list_beside(api, Kind::is_written, pods).await?, has_pods))
}

/// Whether the answer to the creation of a Lease shows that its namespace is gone or going.
fn is_namespace_gone(error: &ApiError) -> bool {
    error.code == Some(404) || error.code == Some(403) && error.message.contains("being terminated")
}

fn leftovers(
    cluster: &Cluster,
    options: &ReleaseOptions,
    now: mortise_engine::time::Time,
) -> Leftovers {
    if options.keep_pauses {
        Leftovers::but_for_pauses(cluster, WHY, now)
    } else {
        Leftovers::of(cluster, WHY)
    }
}

/// The controller's election, run between the steps.
struct Lease<'a> {
    api: &'a Api,
    election: Election,
    /// The Lease is not needed if its namespace is gone, since no controller can lead there.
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

    /// Runs the election until `is_done`. A running leader renews the Lease every few seconds, so a
    /// try may meet a conflict.
    async fn reach(&mut self, goal: LeaseGoal, is_done: impl Fn(&Election) -> bool) -> Result<()> {
        self.election.set_goal(goal);
        for _ in 0..MOST_ROUNDS_WITHOUT_PROGRESS * 2 {
            self.renew_if_due().await?;
            if is_done(&self.election) {
                return Ok(());
            }
            tokio::time::sleep(POLL).await;
        }
        bail!("another process keeps changing it")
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

/// Undoes everything, in rounds that each list the cluster anew.
///
/// The invariant: the gate and the holds stay until every mark is undone. Karpenter would otherwise
/// replace the marked nodes with nothing to limit it.
async fn take_back(
    lease: &mut Lease<'_>,
    options: &ReleaseOptions,
    made: &mut impl FnMut(&Write),
    warn: &impl Fn(&str),
) -> Result<()> {
    let (mut backoff, mut rounds_without_progress, mut last_error) = (Backoff::default(), 0, None);
    let waits_until = Instant::now() + std_duration(options.wait);
    let (mut fewest, mut last_written) = (usize::MAX, None);
    while rounds_without_progress < MOST_ROUNDS_WITHOUT_PROGRESS {
        let (cluster, _) = list_written(lease.api).await?;
        let left = leftovers(&cluster, options, lease.api.now().time);
        // A write that succeeds may yet be undone by a webhook or another tool.
        if left.count() < fewest {
            (fewest, rounds_without_progress) = (left.count(), 0);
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
        rounds_without_progress += 1;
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
