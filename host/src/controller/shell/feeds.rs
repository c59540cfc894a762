//! Follows each fact on a task of its own, so that a slow source delays nothing else.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use kube::runtime::watcher;
use serde_json::Value;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use super::api::Api;
use super::watch::observe;
use crate::cluster::{FactSource, FactValue, ObjectQuery};
use crate::controller::failure::{ApiError, Backoff, SOUND_AFTER};
use crate::controller::options::real;
use crate::controller::reconciler::{FactNews, Input, Observation};
use crate::input::ObjectList;
use crate::live::{FetchError, Fetcher, discover};

/// Each new value is a copy of the whole list.
const GATHER_FOR: Duration = Duration::from_millis(500);
/// It has to be listed anew, up to the limit, to find out whether it fits by now.
const RETRY_TOO_BIG_AFTER: Duration = Duration::from_secs(60);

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
                Some(error) => (FactNews::Failed(error.to_string()), backoff.after(&error)),
                None => (FactNews::TooBig, RETRY_TOO_BIG_AFTER),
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
            let mut next = Instant::now() + real(self.source.every);
            let news = match fetcher.fetch(&self.source).await {
                Ok(json) => {
                    backoff = Backoff::default();
                    last.take_if(|last| *last.json() != json);
                    FactNews::Value(last.get_or_insert_with(|| FactValue::new(json)).clone())
                }
                Err(FetchError::Failed { cause, retry_after }) => {
                    next = next.min(Instant::now() + backoff.next());
                    next = next.max(Instant::now() + real(retry_after.unwrap_or_default()));
                    FactNews::Failed(cause)
                }
                Err(FetchError::TooBig) => FactNews::TooBig,
            };
            self.tell(news).await;
            sleep_until(next).await;
        }
    }

    /// Until it fails. `None` is that the list has grown too big.
    async fn watch(&self, query: &ObjectQuery, backoff: &mut Backoff) -> Option<ApiError> {
        let resource = match discover(&self.api.client_with(|_| Ok(())), query).await {
            Ok(resource) => resource,
            Err(error) => return Some(ApiError::other(error.to_string())),
        };
        let cut = |json: &str| {
            serde_json::from_str(json)
                .map(|object: Value| query.cut_down(&object))
                .map_err(|error| error.to_string())
        };
        let selection = watcher::Config::default().labels(&query.selector.to_query());
        let mut observations =
            pin!(observe(&self.api, resource, query.namespace.as_deref(), selection, cut));
        let (mut list, mut due, started) = (ObjectList::default(), None::<Instant>, Instant::now());
        loop {
            if due.take_if(|due| *due <= Instant::now()).is_some() {
                self.tell(FactNews::Value(FactValue::new(list.to_json()))).await;
            }
            let wake = due.unwrap_or(Instant::now() + SOUND_AFTER);
            let Ok(observation) = timeout_at(wake, observations.next()).await else { continue };
            let soon = due.or(Some(Instant::now() + GATHER_FOR));
            match observation {
                Some(Observation::Listed(item)) => _ = list.put(item).ok()?,
                Some(Observation::ListEnded) => due = Some(Instant::now()),
                Some(Observation::Applied(item)) => {
                    due = if list.put(item).ok()? { soon } else { due }
                }
                Some(Observation::Deleted(item)) => {
                    list.remove(&item.key);
                    due = soon;
                }
                Some(Observation::Failed(error)) => {
                    if started.elapsed() > SOUND_AFTER {
                        *backoff = Backoff::default();
                    }
                    return Some(error);
                }
                None => return Some(ApiError::other("the watch has ended")),
            }
        }
    }
}
