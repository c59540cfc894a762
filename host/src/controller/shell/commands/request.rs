//! Asks for a node's replacement, or withdraws that.

use anyhow::{Context, Result, anyhow, ensure};
use mortise_engine::cluster::{Cluster, Kind, Reason};
use mortise_engine::plan::find_node;
use mortise_reconciler::levers::{Lever, Mark, Replacement};

use super::writing::refusal;
use super::{Outcome, Session, list};
use crate::controller::RequestOptions;
use crate::live::Connection;

const WITHDRAWN: &str = "the request is withdrawn";

/// Writes or withdraws the request, and returns the name of the node's NodeClaim. `listener`
/// gets each message at once.
///
/// # Errors
/// If there is no such node, Karpenter would not replace it, or the request cannot be written.
pub fn request(
    options: &RequestOptions,
    connection: &Connection,
    listener: &dyn Fn(&str),
) -> Result<(String, Outcome)> {
    Session::run(connection, listener, async |session| {
        let cluster = list(&session.api, Kind::is_written).await?;
        // The nearest name is often that of the node's healthy replacement, so none is suggested.
        let node = find_node(&cluster, &options.node).ok().with_context(|| {
            format!(
                "no Node or NodeClaim is named {:?}, or several are; if it has gone already, `mortise history` shows it",
                options.node
            )
        })?;
        let name = node.name();
        let claim = node
            .claim_name()
            .with_context(|| format!("{name} has no NodeClaim, so Karpenter cannot replace it"))?;
        let write = match (&options.why, node.request()) {
            (None, None) if node.mark() != Some(Reason::requested()) => {
                session.say(format!("Nobody has asked for the replacement of {name}."));
                return Ok(claim.into());
            }
            (None, _) => {
                ensure!(!node.is_leaving(), "{name} is leaving already, which nothing stops");
                Replacement(node).undo(WITHDRAWN)
            }
            // Until it is deleted, Karpenter may call a disruption off.
            (Some(_), _) if node.deleted_at().is_some() => return Ok(claim.into()),
            (Some(why), _) => {
                ensure!(
                    node.pool.is_some(),
                    "the NodePool of {name} is gone, so Karpenter cannot replace it"
                );
                ensure!(
                    !node.is_ignored(),
                    "{name} has mortise/ignore, so mortise leaves it alone\nremove that first: kubectl annotate node {name} mortise/ignore-"
                );
                Replacement::apply(node, &session.request(why).await)
            }
        };
        if options.dry_run {
            session.dry_run(write.into_iter().collect()).await?;
            return Ok(claim.into());
        }
        if let Some(write) = write {
            session.api.patch(&write).await.map_err(|error| anyhow!(refusal(&write, &error)))?;
            session.outcome.writes.push(write);
        }
        if options.why.is_some() {
            session.say(format!("The replacement of {name} is requested. To withdraw that: mortise replace {name} --cancel"));
            return Ok(claim.into());
        }
        let was_marked = (session.see_mark_undone(claim).await).with_context(|| {
            format!("the request is withdrawn, but Karpenter may still replace {name}")
        })?;
        let doubt = " It had its turn already, so Karpenter may have decided on it a moment ago.";
        let doubt = if was_marked || node.mark().is_some() { doubt } else { "" };
        session.say(format!("The request to replace {name} is withdrawn.{doubt}"));
        Ok(claim.into())
    })
}

impl Session<'_> {
    /// Sees that the request's mark is undone, and returns whether there was one. A controller gets
    /// the first try.
    async fn see_mark_undone(&mut self, claim: &str) -> Result<bool> {
        let cluster = list(&self.api, Kind::is_written).await?;
        if marked(&cluster, claim).is_none() {
            return Ok(false);
        }
        self.hand_over(&cluster, |cluster| marked(cluster, claim).iter().count()).await.ok();
        let undoing = |cluster: &Cluster| marked(cluster, claim)?.undo(WITHDRAWN);
        let cluster =
            self.write_until_done(Kind::is_written, |now| Vec::from_iter(undoing(now))).await?;
        let node = cluster.nodes().iter().find(|node| node.claim_name() == Some(claim));
        ensure!(node.is_some_and(|node| !node.is_leaving()), "it has begun to leave meanwhile");
        ensure!(
            marked(&cluster, claim).is_none(),
            "its mark cannot be undone in the middle of Karpenter's upgrade; run this again after it"
        );
        Ok(true)
    }
}

fn marked<'a>(cluster: &'a Cluster, claim: &str) -> Option<Mark<'a>> {
    let node = cluster.nodes().iter().find(|node| node.claim_name() == Some(claim))?;
    let is_of_request = node.mark() == Some(Reason::requested()) && !node.is_leaving();
    Mark::on(cluster, node).filter(|mark| is_of_request && mark.has_our_hash())
}
