//! Writes until a cluster shows what was asked for, whoever else writes meanwhile.

use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};
use futures_util::StreamExt;

use super::{Session, list};
use crate::cluster::{Cluster, Kind};
use crate::controller::Write;
use crate::controller::failure::ApiError;
use crate::input::Resource;

const AT_ONCE: usize = 8;
const REST: Duration = Duration::from_millis(250);
/// It gives up after so many rounds that got nothing done, once they have taken this long. A
/// controller may meanwhile make the writes that the user may not.
const PATIENCE: (u32, Duration) = (6, Duration::from_secs(4));

/// A line that names the permission, if that is what was lacking.
pub(super) fn lacking(verb: &str, kind: Kind, error: &ApiError) -> String {
    let is_by_rbac = error.code == Some(403) && error.message.contains(&format!("cannot {verb}"));
    let resource = Resource::ALL.iter().find(|each| each.kind == kind).filter(|_| is_by_rbac);
    resource.map_or(String::new(), |resource| {
        let name = format!("{}.{}", resource.plural, resource.group);
        format!("\nthis needs the permission `{verb}` on {}, which the chart's role for people on call has", name.trim_end_matches('.'))
    })
}

pub(super) fn refusal(write: &Write, error: &ApiError) -> String {
    let verb = if write.creates() { "create" } else { "patch" };
    format!("cannot write {}: {error}{}", write.target, lacking(verb, write.target.kind, error))
}

impl Session<'_> {
    /// Returns the cluster as it was when `writes_for` found no more to write.
    pub(super) async fn insist(
        &mut self,
        kinds: fn(Kind) -> bool,
        writes_for: impl Fn(&Cluster) -> Vec<Write>,
    ) -> Result<Cluster> {
        let (mut fewest, mut fruitless, mut since, mut cause) =
            (usize::MAX, 0, Instant::now(), None);
        loop {
            let cluster = list(&self.api, kinds).await?;
            let writes = writes_for(&cluster);
            let Some(first) = writes.first() else { return Ok(cluster) };
            if writes.len() < fewest {
                (fewest, fruitless, since) = (writes.len(), 0, Instant::now());
            }
            if fruitless >= PATIENCE.0 && since.elapsed() > PATIENCE.1 {
                bail!(cause.unwrap_or(format!(
                    "something keeps undoing what is written to {}, such as a GitOps tool",
                    first.target
                )));
            }
            if fruitless > 2 {
                tokio::time::sleep(REST).await;
            }
            (fruitless, cause) = (fruitless + 1, None);
            let api = &self.api;
            let replies = futures_util::stream::iter(writes)
                .map(async |write| (api.patch(&write).await, write));
            let mut replies = std::pin::pin!(replies.buffer_unordered(AT_ONCE));
            while let Some((reply, write)) = replies.next().await {
                match reply {
                    Ok(_) => self.outcome.writes.push(write),
                    Err(error) if error.is_outdated() && cause.is_some() => {}
                    Err(error) => cause = Some(refusal(&write, &error)),
                }
            }
        }
    }

    /// For `--dry-run`. The server is asked whether it would take the first write to each kind.
    pub(super) async fn rehearse(&mut self, writes: Vec<Write>) -> Result<()> {
        let mut kinds = Vec::new();
        for write in &writes {
            if !kinds.contains(&write.target.kind) {
                kinds.push(write.target.kind);
                match self.api.try_patch(write).await {
                    Err(error) if !error.is_outdated() => {
                        return Err(anyhow!(refusal(write, &error)));
                    }
                    _ => {}
                }
            }
        }
        self.outcome.writes = writes;
        Ok(())
    }
}
