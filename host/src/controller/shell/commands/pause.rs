//! Pauses pools, with one write to the Gate. It needs no controller, and takes no controller's word.

use std::time::Instant;

use anyhow::{Context, Result, anyhow};
use mortise_engine::cluster::{Cluster, Gate, Installation, Kind, Node, Pause, PauseRecord, Text};
use mortise_engine::karpenter::{Karpenter, Stated};
use mortise_engine::text::{count, some_of};
use mortise_engine::time::{Duration, Time, format_time};
use mortise_reconciler::levers::GateLever;
use mortise_reconciler::options::std_duration;
use mortise_reconciler::probe::{Probe, Unproven};
use mortise_reconciler::write::Action;

use super::{ChosenPools, Outcome, Session, has_pauses, list};
use crate::controller::shell::api::WriteMode;
use crate::controller::shell::install::{Parts, install};
use crate::controller::{PauseOptions, Write};
use crate::live::Connection;
use crate::planner::Planner;

/// How far ahead expiries are told of, for a pause with no end.
const EXPIRIES_SHOWN_FOR: Duration = Duration::days(1);
const MOST_NAMES: usize = 20;

const POLL: std::time::Duration = std::time::Duration::from_millis(250);
/// An API server looks for new policies every second.
const PATIENCE: std::time::Duration = std::time::Duration::from_secs(5);
/// An API server looks for new kinds every 30 s. Until it knows the Gate's, it refuses with another message.
const PATIENCE_IF_NEW: std::time::Duration = std::time::Duration::from_secs(45);

/// Writes a pause, and checks that it is enforced. `listener` gets each message at once.
///
/// # Errors
/// If the API server may not enforce the pause. What was written stays.
pub fn pause(
    options: &PauseOptions,
    connection: &Connection,
    listener: &dyn Fn(&str),
) -> Result<Outcome> {
    let ((), outcome) = Session::run(connection, listener, async |session| {
        let chosen = ChosenPools(&options.pools);
        let before = list(&session.api, has_pauses).await.context("nothing is paused")?;
        chosen.check(&before)?;
        let mode = if options.dry_run { WriteMode::DryRun } else { WriteMode::Store };
        let installed = install(&session.api, Parts::CrdAndPolicies, mode).await;
        let request = session.request(&options.why).await;
        let until = options.length.zip(request.since).map(|(length, since)| since + length);
        let record = PauseRecord {
            pause: Pause::new(request, until, chosen.is_all()),
            pools: options.pools.iter().map(|name| name.as_str().into()).collect(),
            ..PauseRecord::default()
        };
        let id = Text::from(format!("{:08x}", fastrand::u32(..)));
        let now = session.api.now().time;
        let adding = |cluster: &Cluster| Vec::from_iter(adding(cluster, &id, &record, now));
        if options.dry_run {
            for object in installed? {
                session.say(format!("It would install the {object}."));
            }
            return session.dry_run(adding(&before)).await;
        }

        // Even with no policy, a controller that sees the pause holds the nodes.
        let written = match &installed {
            Err(_) if before.gate().is_none() => Ok(()),
            _ => session.write_until_done(has_pauses, adding).await.map(drop),
        };
        let created = match (installed, written) {
            (Err(error), Ok(())) if before.gate().is_some() => {
                return Err(anyhow!(error).context(
                    "the pause is written, but only a controller's holds stand behind it",
                ));
            }
            (Err(error), _) => return Err(anyhow!(error).context("nothing is paused")),
            (Ok(created), written) => written.context("nothing is paused").map(|()| created)?,
        };
        if !created.is_empty() {
            session.say(format!("Installed: {}.", created.join(", ")));
        }
        session
            .say(format!("The pause {id} is written. Checking that the API server enforces it."));
        tokio::time::sleep(std_duration(options.settle)).await;

        let patience = if created.is_empty() { PATIENCE } else { PATIENCE_IF_NEW };
        let cluster = (session.prove(&record, patience).await)
            .context("the pause is written, but Karpenter may still start on nodes")?;
        // The pause stands even if the controller cannot be looked for.
        let controller = session.find_controller().await.ok().flatten();
        for line in report(&cluster, &id, &record, controller.as_ref(), session.api.now().time) {
            session.say(line);
        }
        Ok(())
    })?;
    Ok(outcome)
}

/// Returns the write that adds the pause to the Gate, or `None` once the Gate has it.
fn adding(cluster: &Cluster, id: &Text, record: &PauseRecord, now: Time) -> Option<Write> {
    let mut gate = cluster.gate().cloned().unwrap_or_default();
    if gate.pauses.contains_key(id) {
        return None;
    }
    gate.pauses.retain(|_, other| !other.pause.is_over(now));
    gate.pauses.insert(id.clone(), record.clone());
    GateLever::apply(cluster, gate, Action::Pause, record.pause.in_full())
}

impl Session<'_> {
    /// Waits until a dry run shows that the API server enforces the pause, and returns the cluster.
    async fn prove(
        &mut self,
        record: &PauseRecord,
        patience: std::time::Duration,
    ) -> Result<Cluster> {
        let start = Instant::now();
        loop {
            let cluster = self.follow_karpenter().await?;
            let now = self.api.now().time;
            if record.pause.is_over(now) {
                return Ok(cluster);
            }
            let Some(probe) = Probe::of_pause(&cluster, record, now) else { return Ok(cluster) };
            match probe.judge(self.api.probe(&probe).await) {
                Ok(()) => return Ok(cluster),
                Err(Unproven::Failed(_, error)) if error.code == Some(403) => {
                    self.say(format!("This account may not check it by a dry run: {error}"));
                    return Ok(cluster);
                }
                Err(cause) if start.elapsed() > patience => return Err(cause.into()),
                Err(_) => tokio::time::sleep(POLL).await,
            }
        }
    }

    /// Reads the nodes. Where no controller keeps the Gate, this also sets in the Gate whether this
    /// version of Karpenter starts a disruption with a taint.
    async fn follow_karpenter(&mut self) -> Result<Cluster> {
        let connection =
            Connection { only_machines: true, without_history: true, ..self.connection.clone() };
        let read = || Planner::default().input().live(&connection, |_, _| ())?.finish();
        let cluster = read()?;
        let is_kept = |gate: &Gate| gate.namespace.is_some() && !gate.is_released;
        let by_taint = Karpenter::of(&Stated::default(), cluster.evidence())
            .is_ok_and(|karpenter| karpenter.is_gated_by_taint());
        if cluster.gate().is_none_or(|gate| is_kept(gate) || gate.by_taint == by_taint) {
            return Ok(cluster);
        }
        let setting = |cluster: &Cluster| {
            let gate = Gate { by_taint, ..cluster.gate()?.clone() };
            GateLever::apply(cluster, gate, Action::Gate, "it follows Karpenter's version".into())
        };
        self.write_until_done(
            |kind| kind == Kind::Gate,
            |cluster| Vec::from_iter(setting(cluster)),
        )
        .await?;
        Ok(read()?)
    }
}

fn report(
    cluster: &Cluster,
    id: &Text,
    record: &PauseRecord,
    controller: Option<&Installation>,
    now: Time,
) -> Vec<String> {
    if record.pause.is_over(now) {
        return vec!["The pause is over already.".into()];
    }
    let pools = || cluster.pools().iter().map(|pool| pool.name());
    let paused = Vec::from_iter(pools().filter(|pool| record.covers(pool)));
    let later = if record.pause.all_pools { ", and any NodePool that is added" } else { "" };
    let mut lines = vec![format!(
        "Karpenter starts no drift or consolidation in {}{later}: {}. To end this pause alone: mortise resume --id {id}",
        some_of(paused.iter(), MOST_NAMES),
        record.pause.in_full()
    )];
    for (other_id, other) in cluster.pause_records() {
        let shared = Vec::from_iter(paused.iter().filter(|pool| other.covers(pool)));
        if other_id != *id && !shared.is_empty() && !other.pause.is_over(now) {
            let names = some_of(shared.into_iter(), MOST_NAMES);
            lines.push(format!(
                "Another pause, {other_id}, stays on {names}: {}.",
                other.pause.in_full()
            ));
        }
    }
    if controller.is_some_and(|found| found.leader.is_none()) {
        lines.push(
            "No controller is enforcing, so nothing holds the nodes that Karpenter asks for. Each refusal ends its round in the other pools too, \
             and after the pause it may wait up to 17 minutes before it tries again."
                .into(),
        );
    }

    let nodes = || {
        cluster
            .nodes()
            .iter()
            .filter(|node| node.pool_name().is_some_and(|pool| record.covers(pool)))
    };
    let with_reason = |node: &Node| {
        let reason = node.mark().or(node.stated_reason());
        reason.map_or(node.name.to_string(), |reason| format!("{} ({reason})", node.name))
    };
    let begun = Vec::from_iter(nodes().filter(|node| node.is_leaving()).map(with_reason));
    if begun.is_empty() {
        lines.push("No disruption is under way.".into());
    } else {
        lines.push(format!("Already begun, and going on: {}.", some_of(begun.iter(), MOST_NAMES)));
    }
    lines.push(
        "No pause stops expiry, interruption, repair, or the scale-down of a static pool.".into(),
    );
    let end = record.pause.until.unwrap_or(now + EXPIRIES_SHOWN_FOR);
    let expiring = nodes()
        .filter(|node| !node.is_leaving())
        .filter_map(|node| Some((node.expires_at()?, node.name())));
    let mut expiring: Vec<_> = expiring.filter(|(time, _)| *time < end).collect();
    expiring.sort_unstable();
    if !expiring.is_empty() {
        let names = expiring.iter().map(|(time, name)| format!("{name} at {}", format_time(*time)));
        lines.push(format!(
            "{} will expire before {}: {}.",
            count(expiring.len(), "node"),
            format_time(end),
            some_of(names, MOST_NAMES)
        ));
    }
    lines
}
