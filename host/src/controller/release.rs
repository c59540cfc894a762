//! Takes back everything that the controller wrote.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use tokio::time::sleep;

use super::api::{Api, ApiError, Backoff, path_of};
use super::lease::{Campaign, Lease};
use super::levers::{Leftovers, has_stale_drift};
use super::options::real;
use super::{ReleaseOptions, Write, mirror};
use crate::input::Connection;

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
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let api = Api::connect(connection).await?;
        let leftovers = Leftovers::of(&mirror::machines(&api).await?, WHY);
        if options.dry_run {
            leftovers.marks.iter().chain(&leftovers.holds).chain(&leftovers.gates).for_each(made);
            return Ok(());
        }
        let mut lease = Lease::new(&api, "release", LEASE_DURATION);
        let about_lease = || format!("cannot take the Lease in the namespace {}", api.namespace);
        if lease.read().await.with_context(about_lease)?.is_none() {
            ensure!(
                leftovers.count() == 0 || connection.namespace.is_some(),
                "the namespace {} has no Lease of mortise, so a controller elsewhere could write it all again\nname the controller's namespace with --namespace",
                api.namespace
            );
            if leftovers.count() == 0 {
                return Ok(());
            }
        }
        let patience = seize(&mut lease).await.with_context(about_lease)?;
        let campaign = lease.campaign(Arc::default());
        if !patience.is_zero() {
            warn(&format!("took the Lease from a controller, which stays idle until it is restarted; waiting {}s for it to stop writing", patience.as_secs()));
            sleep(patience).await;
        }
        let outcome = take_back(&api, &campaign, options, &mut made, &warn).await;
        outcome.and(campaign.end().await?.resign().await.context("cannot give the Lease up"))
    })
}

/// A running leader renews it every few seconds.
async fn seize(lease: &mut Lease) -> Result<Duration, ApiError> {
    for _ in 0..MOST_FRUITLESS {
        match lease.seize().await {
            Err(error) if error.code == Some(409) => {}
            outcome => return outcome,
        }
    }
    lease.seize().await
}

async fn take_back(
    api: &Api,
    campaign: &Campaign,
    options: &ReleaseOptions,
    made: &mut impl FnMut(&Write),
    warn: &impl Fn(&str),
) -> Result<()> {
    let (mut backoff, mut fruitless, mut last_error) = (Backoff::default(), 0, None);
    let mut waits_until = Some(Instant::now() + real(options.wait));
    while fruitless < MOST_FRUITLESS {
        let cluster = mirror::machines(api).await?;
        let left = Leftovers::of(&cluster, WHY);
        let is_drifting = left.stuck_marks > 0
            || cluster.nodes().iter().any(|node| has_stale_drift(&cluster, node));
        let (writes, pause) = match waits_until {
            _ if !left.marks.is_empty() => (&left.marks, Duration::ZERO),
            Some(until) if is_drifting && Instant::now() < until => {
                sleep(POLL).await;
                continue;
            }
            _ if left.stuck_marks > 0 => bail!(
                "Karpenter is in the middle of an upgrade, so {} marks cannot be undone, and the holds stay; run this again after it",
                left.stuck_marks
            ),
            Some(_) if is_drifting => {
                warn("Karpenter has not cleared the drift of every mark; is it running? Going on");
                waits_until = None;
                continue;
            }
            _ if !left.holds.is_empty() => {
                (&left.holds, Duration::from_secs_f64(1.0 / options.rate))
            }
            _ if !left.gates.is_empty() => (&left.gates, Duration::ZERO),
            _ => return Ok(()),
        };
        fruitless += 1;
        for write in writes {
            ensure!(
                campaign.role.borrow().term().is_some(),
                "lost the Lease, so some of it is left; run this again"
            );
            match api.patch(&format!("{}/{}", path_of(write.kind), write.name), &write.patch).await
            {
                Ok(_) => {
                    (backoff, fruitless) = (Backoff::default(), 0);
                    made(write);
                    sleep(pause).await;
                }
                Err(error) => {
                    last_error = Some(format!("cannot write {}: {error}", write.object()));
                    if error.leaves_doubt() || error.code == Some(429) {
                        sleep(backoff.after(&error)).await;
                        break;
                    }
                }
            }
        }
    }
    bail!("some of it is left: {}", last_error.unwrap_or_default())
}
