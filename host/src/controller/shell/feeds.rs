//! Follows each fact on a task of its own, so that a slow source delays nothing else.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use kube::runtime::watcher;
use mortise_engine::cluster::{FactSource, FactValue, ObjectQuery};
use mortise_engine::input::ObjectList;
use mortise_reconciler::failure::{ApiError, Backoff, HEALTHY_AFTER};
use mortise_reconciler::options::std_duration;
use mortise_reconciler::reconciler::{FactNews, Input, Observation};
use serde_json::Value;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use super::api::Api;
use super::watch::observe;
use crate::live::{FetchError, Fetcher, discover};

/// Changes are gathered for this long, since each new value is a copy of the whole list.
const GATHER_FOR: Duration = Duration::from_millis(500);
/// A list that is too big is tried seldom, since each try has to read it up to the limit.
const RETRY_TOO_BIG_AFTER: Duration = Duration::from_secs(60);

/// Why the watch of a fact's objects has ended.
enum WatchEnd {
    Failed(ApiError),
    TooBig,
}

/// Tells the reconciler of one fact's values and failures.
pub(super) struct Feed {
    pub(super) source: Arc<FactSource>,
    pub(super) api: Api,
    pub(super) inputs: mpsc::Sender<Input>,
}

impl Feed {
    pub(super) async fn run(self) {
        let Some(query) = self.source.objects() else { return self.poll().await };
        let mut backoff = Backoff::default();
        loop {
            let (news, delay) = match self.watch(query, &mut backoff).await {
                WatchEnd::Failed(error) => {
                    (FactNews::Failed(error.to_string()), backoff.after(&error))
                }
                WatchEnd::TooBig => (FactNews::TooBig, RETRY_TOO_BIG_AFTER),
            };
            self.tell(news).await;
            sleep(delay).await;
        }
    }

    async fn tell(&self, news: FactNews) {
        drop(self.inputs.send(Input::Fact(self.source.clone(), news)).await);
    }

    async fn poll(&self) {
        let (mut fetcher, mut last, mut backoff) =
            (Fetcher::default(), None::<Arc<FactValue>>, Backoff::default());
        loop {
            let mut next = Instant::now() + std_duration(self.source.every);
            let news = match fetcher.fetch(&self.source).await {
                Ok(json) => {
                    backoff = Backoff::default();
                    // An unchanged value keeps its `Arc`, which tells the reconciler that no plan is needed.
                    last.take_if(|last| *last.json() != json);
                    FactNews::Value(last.get_or_insert_with(|| FactValue::new(json)).clone())
                }
                Err(FetchError::Failed { cause, retry_after }) => {
                    next = next.min(Instant::now() + backoff.next_delay());
                    next = next.max(Instant::now() + std_duration(retry_after.unwrap_or_default()));
                    FactNews::Failed(cause)
                }
                Err(FetchError::TooBig) => FactNews::TooBig,
            };
            self.tell(news).await;
            sleep_until(next).await;
        }
    }

    /// Watches the objects for as long as it can.
    async fn watch(&self, query: &ObjectQuery, backoff: &mut Backoff) -> WatchEnd {
        let resource = match discover(&self.api.client_with(|_| Ok(())), query).await {
            Ok(resource) => resource,
            Err(cause) => return WatchEnd::Failed(ApiError::other(cause)),
        };
        let cut =
            |json: &str| serde_json::from_str(json).map(|object: Value| query.cut_down(&object));
        let selection = watcher::Config::default().labels(&query.selector.to_query());
        let mut observations =
            pin!(observe(&self.api, resource, query.namespace.as_deref(), selection, cut));
        let (mut list, mut due, started) = (ObjectList::default(), None::<Instant>, Instant::now());
        loop {
            if due.take_if(|due| *due <= Instant::now()).is_some() {
                self.tell(FactNews::Value(FactValue::new(list.to_json()))).await;
            }
            let wake = due.unwrap_or(Instant::now() + HEALTHY_AFTER);
            let Ok(observation) = timeout_at(wake, observations.next()).await else { continue };
            let soon = due.or(Some(Instant::now() + GATHER_FOR));
            match observation {
                Some(Observation::Listed(item)) => {
                    if list.put(item).is_err() {
                        return WatchEnd::TooBig;
                    }
                }
                Some(Observation::ListEnded) => due = Some(Instant::now()),
                Some(Observation::Applied(item)) => match list.put(item) {
                    Ok(true) => due = soon,
                    Ok(false) => {}
                    Err(_) => return WatchEnd::TooBig,
                },
                Some(Observation::Deleted(item)) => {
                    list.remove(&item.key);
                    due = soon;
                }
                Some(Observation::Failed(error)) => {
                    if started.elapsed() > HEALTHY_AFTER {
                        *backoff = Backoff::default();
                    }
                    return WatchEnd::Failed(error);
                }
                None => return WatchEnd::Failed(ApiError::other("the watch has ended")),
            }
        }
    }
}
