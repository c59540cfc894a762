//! The controller's life: start, the loop, and a clean stop.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tokio::sync::Notify;

use super::api::{Api, path_of};
use super::cycle::{Controller, now};
use super::history::History;
use super::lease::{Campaign, Lease};
use super::logbook::log_write;
use super::metrics::Metrics;
use super::options::real;
use super::steps::Steps;
use super::{ConfigSource, RunOptions, http, mirror};
use crate::input::Connection;

/// Changes come in bursts, such as the pods of one drain.
const GATHER_FOR: Duration = Duration::from_millis(100);

/// Runs until `stop` is ready.
///
/// # Errors
/// If it cannot start: the config is faulty, no cluster is configured, or the address is taken.
/// Once it runs, it waits out every failure.
pub fn run(
    options: RunOptions,
    connection: &Connection,
    config: ConfigSource,
    stop: impl AsyncFnOnce(),
) -> Result<()> {
    let (metrics, changed) = (Arc::new(Metrics::new(options.enforce)), Arc::new(Notify::new()));
    let planner = config.follow(changed.clone(), metrics.clone())?;
    // Plans are made on this thread, so the watches and the Lease never wait for one.
    tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?.block_on(async {
        let api = Api::connect(connection).await?;
        let listener = tokio::net::TcpListener::bind(options.listen).await.with_context(|| format!("cannot listen on {}", options.listen))?;
        let mode = if options.enforce { "enforcing" } else { "observing" };
        tracing::info!(version = env!("CARGO_PKG_VERSION"), server = api.server, namespace = api.namespace, listen = %listener.local_addr()?, "{mode}");
        tokio::spawn(http::serve(listener, metrics.clone()));

        let mut controller = Controller::new(&api, options.clone(), planner, &changed, &metrics);
        let mut campaign = None;
        let serve = async {
            if options.enforce {
                let lease = Lease::new(&api, "run", real(options.lease_duration));
                begin_history(&api, &lease).await;
                controller.report = lease.report.clone();
                controller.role = Some(campaign.insert(lease.campaign(changed.clone())).role.clone());
            }
            keep_going(&mut controller, &changed).await;
        };
        tokio::select! {
            biased;
            () = stop() => {}
            () = serve => {}
        }
        tracing::info!("stopping");
        if let Some(campaign) = campaign
            && let Err(error) = hand_over(&api, campaign, controller.has_open_invitations()).await
        {
            tracing::warn!(error = %crate::text::printable(&format!("{error:#}")), "the stop was not clean, so marks may be left");
        }
        Ok(())
    })
}

async fn keep_going(controller: &mut Controller, changed: &Notify) {
    loop {
        let rest = controller.round().await;
        let ended = Instant::now();
        if !rest.is_zero() && tokio::time::timeout(rest, changed.notified()).await.is_ok() {
            // On a cluster that never rests, a third of the time is still free of planning.
            let gathered = (Instant::now() + GATHER_FOR).max(ended + controller.planning_took / 2);
            tokio::time::sleep_until(gathered.min(ended + rest).into()).await;
        }
    }
}

/// A Lease with no history beside it means that the history was lost, so the history comes first.
async fn begin_history(api: &Api, lease: &Lease) {
    if let Ok(None) = lease.read().await {
        // If this fails, the leader tries again and says why.
        let _ = History::new(api, now()).save().await;
    }
}

/// Marks are left to a successor, and undone if none comes.
async fn hand_over(api: &Api, campaign: Campaign, has_open_invitations: bool) -> Result<()> {
    let mut lease = campaign.end().await?;
    if !lease.is_held() {
        return Ok(());
    }
    lease.resign().await?;
    if !has_open_invitations {
        return Ok(());
    }
    tracing::info!("waiting for a successor; with none, the marks are undone");
    tokio::time::sleep(lease.period() * 2).await;
    // A write that meets a changed object is made again from a fresh list.
    for _ in 0..3 {
        lease.try_to_lead().await?;
        if !lease.is_held() {
            tracing::info!("a successor has taken over");
            return Ok(());
        }
        let cluster = mirror::machines(api).await?;
        let steps = Steps::retreat(&cluster, "mortise is stopping, with no successor");
        for write in steps.writes().filter(|_| lease.is_held()) {
            match api.patch(&format!("{}/{}", path_of(write.kind), write.name), &write.patch).await
            {
                Ok(_) => log_write(write, "wrote"),
                Err(error) if error.is_outdated() => {}
                Err(error) => return Err(error.into()),
            }
        }
        if steps.closing.is_empty() {
            let mut history = History::new(api, now());
            history.load().await?;
            history.forget_undone_marks(&cluster);
            history.save().await?;
            break;
        }
    }
    Ok(lease.resign().await?)
}
