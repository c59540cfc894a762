//! Writes until a cluster shows what was asked for, whoever else writes meanwhile.

use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};
use futures_util::StreamExt;
use mortise_engine::cluster::{Cluster, Kind};
use mortise_engine::input::Resource;
use mortise_reconciler::failure::ApiError;

use super::{Session, list};
use crate::controller::Write;
use crate::controller::shell::api::WriteMode;

const AT_ONCE: usize = 8;
const REST: Duration = Duration::from_millis(250);
/// A command gives up after so many rounds without progress, once they have taken [`PATIENCE`].
const MOST_ROUNDS_WITHOUT_PROGRESS: u32 = 6;
/// A controller may meanwhile make the writes that the user may not.
const PATIENCE: Duration = Duration::from_secs(4);

/// Returns a line that names the permission that was lacking, or nothing for any other error.
pub(super) fn lacking(verb: &str, kind: Kind, error: &ApiError) -> String {
    let is_by_rbac = error.code == Some(403) && error.message.contains(&format!("cannot {verb}"));
    match Resource::ALL.iter().find(|resource| resource.kind == kind) {
        Some(_) if is_by_rbac && kind == Kind::Pod => {
            format!("\nthis needs the permission `{verb}` on pods")
        }
        Some(resource) if is_by_rbac => {
            let name = format!("{}.{}", resource.plural, resource.group);
            let name = name.trim_end_matches('.');
            format!(
                "\nthis needs the permission `{verb}` on {name}, which the chart's role for people on call has"
            )
        }
        _ => String::new(),
    }
}

/// Says for the user why a write was refused.
pub(super) fn refusal(write: &Write, error: &ApiError) -> String {
    let verb = if write.creates() { "create" } else { "patch" };
    format!("cannot write {}: {error}{}", write.target, lacking(verb, write.target.kind, error))
}

impl Session<'_> {
    /// Lists and writes in rounds. Returns the cluster as it was when `writes_for` found no more to write.
    pub(super) async fn write_until_done(
        &mut self,
        kinds: fn(Kind) -> bool,
        writes_for: impl Fn(&Cluster) -> Vec<Write>,
    ) -> Result<Cluster> {
        let mut fewest = usize::MAX;
        let mut rounds_without_progress = 0;
        let mut since = Instant::now();
        let mut cause = None;
        loop {
            let cluster = list(&self.api, kinds).await?;
            let writes = writes_for(&cluster);
            let Some(first) = writes.first() else { return Ok(cluster) };
            if writes.len() < fewest {
                (fewest, rounds_without_progress, since) = (writes.len(), 0, Instant::now());
            }
            if rounds_without_progress >= MOST_ROUNDS_WITHOUT_PROGRESS && since.elapsed() > PATIENCE
            {
                bail!(cause.unwrap_or(format!(
                    "something keeps undoing what is written to {}, such as a GitOps tool",
                    first.target
                )));
            }
            if rounds_without_progress > 2 {
                tokio::time::sleep(REST).await;
            }
            (rounds_without_progress, cause) = (rounds_without_progress + 1, None);
            let api = &self.api;
            let replies = futures_util::stream::iter(writes)
                .map(async |write| (api.patch(&write).await, write));
            let mut replies = std::pin::pin!(replies.buffer_unordered(AT_ONCE));
            while let Some((reply, write)) = replies.next().await {
                match reply {
                    Ok(_) => self.outcome.writes.push(write),
                    // A conflict must not hide a refusal, which tells the user more.
                    Err(error) if error.is_outdated() && cause.is_some() => {}
                    Err(error) => cause = Some(refusal(&write, &error)),
                }
            }
        }
    }

    /// Asks the server whether it would take the first write to each kind, and stores nothing.
    pub(super) async fn dry_run(&mut self, writes: Vec<Write>) -> Result<()> {
        let mut kinds = Vec::new();
        for write in &writes {
            if !kinds.contains(&write.target.kind) {
                kinds.push(write.target.kind);
                match self.api.write(write, WriteMode::DryRun).await {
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
