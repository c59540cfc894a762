//! Asks for a node's replacement, or withdraws that.

use anyhow::{Context, Result, anyhow, ensure};

use super::writing::refusal;
use super::{Outcome, Session, list};
use crate::cluster::Kind;
use crate::cluster::requests::REQUESTED;
use crate::controller::write::Action;
use crate::controller::{RequestOptions, Write};
use crate::input::Connection;
use crate::plan::find_node;

/// Returns the name of the node's NodeClaim. `listener` gets each message at once.
///
/// # Errors
/// If there is no such node, Karpenter would not replace it, or the request cannot be written.
pub fn request(
    options: &RequestOptions,
    connection: &Connection,
    listener: &dyn Fn(&str),
) -> Result<(String, Outcome)> {
    Session::run(connection, listener, async |session| {
        let cluster = list(&session.api, Kind::is_machine).await?;
        let node = find_node(&cluster, &options.node)?;
        let name = node.name();
        let claim = node
            .claim_name()
            .with_context(|| format!("{name} has no NodeClaim, so Karpenter cannot replace it"))?;
        let (action, why, value) = match (&options.why, node.request()) {
            (None, None) => {
                session.say(format!("Nobody has asked for the replacement of {name}."));
                return Ok(claim.into());
            }
            (None, Some(_)) => {
                ensure!(!node.is_leaving(), "{name} is leaving already, which nothing stops");
                (Action::Tidy, "the request is withdrawn".into(), None)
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
                let request = session.request(why).await;
                (
                    Action::Request,
                    format!("its replacement is requested {request}"),
                    Some(serde_json::to_string(&request)?),
                )
            }
        };
        let write = Write::annotating(Kind::NodeClaim, node, action, why, vec![(REQUESTED, value)]);
        // Karpenter writes to it with every pod that comes or goes.
        let write = write.map(|write| Write { version: None, ..write });
        if options.dry_run {
            session.rehearse(write.into_iter().collect()).await?;
            return Ok(claim.into());
        }
        if let Some(write) = write {
            session.api.patch(&write).await.map_err(|error| anyhow!(refusal(&write, &error)))?;
            session.outcome.writes.push(write);
        }
        session.say(match (action, node.mark()) {
            (Action::Request, _) => format!("The replacement of {name} is requested. To withdraw that: mortise replace {name} --cancel"),
            (_, None) => format!("The request to replace {name} is withdrawn."),
            (_, Some(_)) => format!("The request to replace {name} is withdrawn. It has its turn already, so Karpenter may still take it before the controller has undone that."),
        });
        Ok(claim.into())
    })
}
