//! Drives the reconciler: carries out what it asks for, and tells it what comes of that.

use std::pin::pin;
use std::sync::Arc;

use anyhow::{Context, Result};
use foldhash::HashMap;
use futures_util::future::FusedFuture;
use futures_util::{FutureExt, StreamExt};
use mortise_engine::cluster::PolicyKind;
use mortise_engine::cluster::{FactSource, Field};
use mortise_engine::loaded_config::LoadedConfig;
use mortise_engine::threads::on_plugin_threads;
use mortise_reconciler::failure::Backoff;
use mortise_reconciler::reconciler::{Input, Observation, Output, Reconciler, SourceIndex, State};
use tokio::sync::mpsc;
use tokio::task::{AbortHandle, JoinSet};

use super::access::{Access, InForce};
use super::api::{Api, WriteMode};
use super::feeds::Feed;
use super::install::{Parts, install};
use super::metrics::Metrics;
use super::policies::{self, Board};
use super::reload::Reloader;
use super::reporter::Reporter;
use super::watch::list_and_watch;
use super::{ConfigSource, http, identity};
use crate::controller::RunOptions;
use crate::live::{Connection, scrape_leader};

/// Once this many inputs wait for the reconciler, the watches wait too.
const MOST_WAITING: usize = 1024;

type Job = Box<dyn FnOnce() -> Input + Send>;

struct Shell {
    api: Api,
    inputs: mpsc::Sender<Input>,
    tasks: JoinSet<std::io::Result<()>>,
    jobs: std::sync::mpsc::Sender<Job>,
    watches: HashMap<SourceIndex, AbortHandle>,
    feeds: Vec<(Arc<FactSource>, AbortHandle)>,
    /// The fields that the watches keep. Replies to writes must keep the same.
    fields: Arc<[Field]>,
    reporter: Reporter,
}

/// Runs until `stop` is ready, and says whether the stop was clean.
///
/// # Errors
/// If it cannot start: no cluster is configured, the address is taken, or
/// the gate is missing and cannot be installed.
/// Once it runs, it waits out every failure. What a faulty config could bind stays closed until it loads.
pub fn run(
    options: RunOptions,
    connection: &Connection,
    config: ConfigSource,
    stop: impl AsyncFnOnce(),
) -> Result<bool> {
    let metrics = Arc::new(Metrics::new(options.enforce));
    let (inputs, received) = mpsc::channel(MOST_WAITING);
    let in_force = Arc::<InForce>::default();
    let board = Arc::<Board>::default();
    let reloader = config.open(inputs.clone(), metrics.clone(), in_force.clone(), board.clone())?;
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .max_blocking_threads(4)
        .enable_all()
        .build()?;
    let outcome = runtime.block_on(async {
        let api = Api::connect(connection).await?;
        start_serving(&api, &options, metrics.clone(), in_force.clone()).await?;
        let mut stop = pin!(stop().fuse());
        if options.enforce {
            let parts = if options.no_gate { Parts::OnlyCrd } else { Parts::CrdAndPolicies };
            tokio::select! {
                installed = install_patiently(&api, parts) => installed?,
                () = &mut stop => return Ok(true),
            }
        }

        let mut tasks = JoinSet::new();
        for kind in PolicyKind::ALL {
            tasks.spawn(policies::follow(api.clone(), kind, board.clone()).map(Ok));
        }
        tasks.spawn(policies::write_statuses(api.clone(), board.clone()).map(Ok));
        let config = tokio::select! {
        config = load_policies(reloader, &board, &metrics) => config?,
        () = &mut stop => return Ok(true),
        };
        let reporter = Reporter::new(&api, metrics, in_force, board, options.enforce);
        let jobs = start_planning_threads(&mut tasks, inputs.clone());
        let reconciler = Reconciler::new(
            options.for_reconciler(),
            &api.namespace,
            identity("run"),
            config,
            api.now(),
        );
        let mut shell = Shell {
            api,
            inputs,
            tasks,
            jobs,
            watches: HashMap::default(),
            feeds: Vec::new(),
            fields: Arc::default(),
            reporter,
        };
        shell.drive(reconciler, received, stop).await
    });
    // A plugin may run for a minute yet, so the exit does not wait for the plan that is being made.
    runtime.shutdown_background();
    outcome
}

/// Waits until the cluster's policies are listed, and returns the first config, which has them.
async fn load_policies(
    reloader: Reloader,
    board: &Board,
    metrics: &Metrics,
) -> Result<LoadedConfig> {
    while !board.is_listed() {
        metrics.note_loop(false);
        tokio::time::sleep(std::time::Duration::from_millis(10)).await;
    }
    tokio::task::spawn_blocking(|| reloader.start()).await?
}

/// Serves the metrics and the health checks in the background, and logs the start.
async fn start_serving(
    api: &Api,
    options: &RunOptions,
    metrics: Arc<Metrics>,
    in_force: Arc<InForce>,
) -> Result<()> {
    let listener = http::listen(options.listen).await;
    let listener = listener.with_context(|| format!("cannot listen on {}", options.listen))?;
    let mode = if options.enforce { "enforcing" } else { "observing" };
    tracing::info!(
        version = env!("CARGO_PKG_VERSION"),
        server = api.server,
        namespace = api.namespace,
        listen = %listener.local_addr()?,
        "{mode}"
    );
    tokio::spawn(http::serve(listener, metrics, Access::new(api.clone(), in_force).into()));
    Ok(())
}

/// Installs the gate's manifests, and keeps trying while the server does not answer.
async fn install_patiently(api: &Api, parts: Parts) -> Result<()> {
    let mut backoff = Backoff::default();
    loop {
        match install(api, parts, WriteMode::Store).await {
            Ok(created) => {
                for object in created {
                    tracing::info!(object, "installed");
                }
                return Ok(());
            }
            Err(error) if error.cause.leaves_doubt() || error.cause.is_throttled() => {
                tracing::warn!("{error}");
                tokio::time::sleep(backoff.after(&error.cause)).await;
            }
            Err(error) => return Err(error.into()),
        }
    }
}

/// Starts the threads that make all plans. New threads for each plan would take more memory, since
/// the allocator keeps what a thread has freed for that thread.
fn start_planning_threads(
    tasks: &mut JoinSet<std::io::Result<()>>,
    inputs: mpsc::Sender<Input>,
) -> std::sync::mpsc::Sender<Job> {
    let (sender, jobs) = std::sync::mpsc::channel::<Job>();
    let work = move || {
        for job in jobs {
            drop(inputs.blocking_send(job()));
        }
    };
    tasks.spawn_blocking(|| on_plugin_threads(work));
    sender
}

impl Shell {
    /// Runs the reconciler until it has stopped, and returns whether the stop was clean. `stop` is
    /// polled again after it was ready, so it must be fused.
    async fn drive(
        &mut self,
        mut reconciler: Reconciler,
        mut received: mpsc::Receiver<Input>,
        mut stop: impl FusedFuture<Output = ()> + Unpin,
    ) -> Result<bool> {
        let mut batch = Vec::new();
        loop {
            let mut polled_at = self.api.now();
            while let Some(output) = reconciler.poll(polled_at) {
                self.carry_out(output);
                polled_at = self.api.now();
            }
            self.reporter.note_state(&reconciler);
            if let State::Stopped { is_clean } = reconciler.state() {
                return Ok(is_clean);
            }
            tokio::select! {
                biased;
                () = &mut stop => batch.push(Input::Stop),
                Some(ended) = self.tasks.join_next() => match ended {
                    Ok(outcome) => outcome.context("cannot start a thread for the plans")?,
                    Err(error) if error.is_cancelled() => {}
                    // A task has panicked, and the reconciler would wait for it for ever.
                    Err(error) => return Err(error.into()),
                },
                _ = received.recv_many(&mut batch, MOST_WAITING) => {}
                () = tokio::time::sleep_until(reconciler.wake_at(polled_at.instant).into()) => {}
            }
            for input in batch.drain(..) {
                reconciler.handle(self.api.now(), input);
            }
        }
    }

    fn carry_out(&mut self, output: Output) {
        let (api, inputs) = (self.api.clone(), self.inputs.clone());
        match output {
            Output::Watch(id, source, fields) => {
                let observations = list_and_watch(&api, source, &fields);
                let watch = self.tasks.spawn(async move {
                    let mut observations = pin!(observations);
                    while let Some(observation) = observations.next().await {
                        let has_failed = matches!(observation, Observation::Failed(_));
                        if inputs.send(Input::Watched(id, observation)).await.is_err() || has_failed
                        {
                            break;
                        }
                    }
                    Ok(())
                });
                if let Some(earlier) = self.watches.insert(id.source, watch) {
                    earlier.abort();
                }
                self.fields = fields.into();
            }
            Output::FollowFacts(sources) => {
                for (_, task) in self.feeds.extract_if(.., |(source, _)| !sources.contains(source))
                {
                    task.abort();
                }
                for source in sources {
                    if self.feeds.iter().all(|(followed, _)| *followed != source) {
                        let feed = Feed {
                            source: source.clone(),
                            api: api.clone(),
                            inputs: inputs.clone(),
                        };
                        self.feeds.push((source, self.tasks.spawn(feed.run().map(Ok))));
                    }
                }
            }
            Output::Send(request) => {
                let fields = self.fields.clone();
                self.tasks.spawn(async move {
                    drop(inputs.send(Input::Replied(api.send(request, &fields).await)).await);
                    Ok(())
                });
            }
            Output::Scrape(replicas) => {
                self.tasks.spawn(async move {
                    let gauges = scrape_leader(&api.client, &replicas, api.now().time).await;
                    let gauges = gauges.map(Box::new).map_err(Into::into);
                    drop(inputs.send(Input::Scraped(gauges)).await);
                    Ok(())
                });
            }
            Output::Plan(job) => {
                drop(self.jobs.send(Box::new(|| Input::Planned(job.run().into()))))
            }

            Output::Report(report) => self.reporter.tell(report),
        }
    }
}
