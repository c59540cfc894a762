//! Leader election by a Lease. Its expiry is judged by our own clock, so clocks need not agree.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tokio::sync::{Notify, oneshot, watch};
use tokio::task::JoinHandle;

use super::api::{Api, ApiError};
use crate::time::{Time, format_time};

const NAME: &str = "mortise";

/// `release` changes this, and a controller that sees it change stands down until it is restarted.
const RELEASED_BY: &str = "mortise/released-by";

/// Until when a leader had the cluster's disruptions on record. A renewal alone does not show that.
const WATCHED_UNTIL: &str = "mortise/watched-until";

/// What the controller tells its Lease.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Report {
    pub(super) watched_until: Option<Time>,
    /// Its watches have been broken for so long that another replica should try.
    pub(super) is_unfit: bool,
}

pub(super) struct Lease {
    pub(super) report: watch::Sender<Report>,
    api: Api,
    identity: String,
    duration: Duration,
    /// The record of another holder, and since when it has not changed.
    observed: Option<(Value, Instant)>,
    /// As it was when this process first saw it.
    released_by: Option<Value>,
    role: watch::Sender<Role>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Role {
    Follower,
    Leader(Term),
    /// `release` has run.
    StoodDown,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Term {
    pub(super) began: Instant,
    /// Well before anyone else may take over.
    valid_until: Instant,
    /// Of the leaders before.
    pub(super) watched_until: Option<Time>,
}

impl Role {
    pub(super) fn term(self) -> Option<Term> {
        match self {
            Self::Leader(term) if Instant::now() < term.valid_until => Some(term),
            _ => None,
        }
    }
}

/// A Lease that is being campaigned for and renewed in the background.
pub(super) struct Campaign {
    pub(super) role: watch::Receiver<Role>,
    stop: oneshot::Sender<()>,
    task: JoinHandle<Lease>,
}

impl Campaign {
    pub(super) async fn end(self) -> anyhow::Result<Lease> {
        drop(self.stop);
        Ok(self.task.await?)
    }
}

impl Lease {
    pub(super) fn new(api: &Api, command: &str, duration: Duration) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "mortise".into());
        let identity = format!("{host}_{command}_{:08x}", fastrand::u32(..));
        Self {
            report: watch::Sender::default(),
            api: api.clone(),
            identity,
            duration,
            observed: None,
            released_by: None,
            role: watch::Sender::new(Role::Follower),
        }
    }

    pub(super) fn period(&self) -> Duration {
        self.duration / 6
    }

    pub(super) fn is_held(&self) -> bool {
        self.role.borrow().term().is_some()
    }

    fn collection(&self) -> String {
        format!("/apis/coordination.k8s.io/v1/namespaces/{}/leases", self.api.namespace)
    }

    pub(super) async fn read(&self) -> Result<Option<Value>, ApiError> {
        self.api.get(&format!("{}/{NAME}", self.collection())).await
    }

    async fn read_or_blank(&self) -> Result<Value, ApiError> {
        let blank = || json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": NAME}});
        Ok(self.read().await?.unwrap_or_else(blank))
    }

    pub(super) fn campaign(mut self, changed: Arc<Notify>) -> Campaign {
        let (role, (stop, mut stopped)) = (self.role.subscribe(), oneshot::channel());
        let task = tokio::spawn(async move {
            loop {
                let was_held = self.is_held();
                let is_unfit = self.report.borrow().is_unfit;
                match if is_unfit { self.resign().await } else { self.try_to_lead().await } {
                    Err(error) if error.code != Some(409) => {
                        tracing::warn!(%error, "cannot take or renew the Lease")
                    }
                    _ => {}
                }
                if was_held != self.is_held() || *self.role.borrow() == Role::StoodDown {
                    changed.notify_one();
                }
                let is_over = *self.role.borrow() == Role::StoodDown;
                if is_over || tokio::time::timeout(self.period(), &mut stopped).await.is_ok() {
                    return self;
                }
            }
        });
        Campaign { role, stop, task }
    }

    pub(super) async fn try_to_lead(&mut self) -> Result<(), ApiError> {
        let lease = self.read_or_blank().await?;
        let released_by = &lease["metadata"]["annotations"][RELEASED_BY];
        if self.released_by.get_or_insert_with(|| released_by.clone()) != released_by
            && !released_by.is_null()
        {
            self.role.send_replace(Role::StoodDown);
            return Ok(());
        }
        if holder(&lease) != self.identity {
            self.role.send_replace(Role::Follower);
            let since = self
                .observed
                .take()
                .filter(|(spec, _)| *spec == lease["spec"])
                .map_or_else(Instant::now, |(_, since)| since);
            self.observed = Some((lease["spec"].clone(), since));
            if since.elapsed() < time_to_expire(&lease) {
                return Ok(());
            }
        }
        self.take(lease).await
    }

    /// Takes it from whoever has it. Returns how long they may go on writing.
    pub(super) async fn seize(&mut self) -> Result<Duration, ApiError> {
        let mut lease = self.read_or_blank().await?;
        let patience = time_to_expire(&lease);
        lease["metadata"]["annotations"][RELEASED_BY] = json!(self.identity);
        self.released_by = Some(json!(self.identity));
        self.take(lease).await.map(|()| patience)
    }

    async fn take(&mut self, mut lease: Value) -> Result<(), ApiError> {
        let (started, now, is_ours) =
            (Instant::now(), micro_time(chrono::Utc::now()), holder(&lease) == self.identity);
        let valid_until = started + self.duration * 2 / 3;
        let term = match *self.role.borrow() {
            Role::Leader(term) if is_ours => Term { valid_until, ..term },
            _ => Term {
                began: started,
                valid_until,
                watched_until: lease["metadata"]["annotations"][WATCHED_UNTIL]
                    .as_str()
                    .and_then(|time| time.parse().ok()),
            },
        };
        self.note_watch(&mut lease);
        let spec = &mut lease["spec"];
        if !is_ours {
            spec["leaseTransitions"] =
                json!(spec["leaseTransitions"].as_u64().map_or(0, |count| count + 1));
            (spec["holderIdentity"], spec["acquireTime"]) = (json!(self.identity), now.clone());
        }
        (spec["renewTime"], spec["leaseDurationSeconds"]) =
            (now, json!(self.duration.as_secs_f64().ceil() as u64));
        self.api.save(&self.collection(), &lease).await?;
        self.role.send_replace(Role::Leader(term));
        Ok(())
    }

    fn note_watch(&self, lease: &mut Value) {
        let stated = lease["metadata"]["annotations"][WATCHED_UNTIL]
            .as_str()
            .and_then(|time| time.parse().ok());
        if let Some(time) = self.report.borrow().watched_until.max(stated) {
            lease["metadata"]["annotations"][WATCHED_UNTIL] = json!(format_time(time));
        }
    }

    /// Lets the next leader in at once.
    pub(super) async fn resign(&mut self) -> Result<(), ApiError> {
        self.role.send_replace(Role::Follower);
        let mut lease = self.read_or_blank().await?;
        if holder(&lease) == self.identity {
            lease["spec"]["holderIdentity"] = json!("");
            self.note_watch(&mut lease);
            self.api.save(&self.collection(), &lease).await?;
        }
        Ok(())
    }
}

fn holder(lease: &Value) -> &str {
    lease["spec"]["holderIdentity"].as_str().unwrap_or_default()
}

fn time_to_expire(lease: &Value) -> Duration {
    let seconds =
        lease["spec"]["leaseDurationSeconds"].as_u64().filter(|_| !holder(lease).is_empty());
    Duration::from_secs(seconds.unwrap_or(0))
}

fn micro_time(time: Time) -> Value {
    json!(time.to_rfc3339_opts(chrono::SecondsFormat::Micros, true))
}
