//! What happens to each pod when its node ends: the drain, and then the kubelet's shutdown.

use std::sync::Arc;

use super::{PlanError, Warning, checked_situation, explanation, warning};
use crate::cluster::{Cluster, Node, Reason};
use crate::karpenter::{Karpenter, Provider};
use crate::kubelet::ShutdownSettings;
use crate::rules::{Drain, Ending, NodePhase, Settings, SettingsSource, Shutdown, Wait};
use crate::time::Time;

/// What ends a node.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum EndCause {
    /// Karpenter drains it, and then ends the machine
    Drain,
    /// The same, but the machine goes two minutes after the notice
    Spot,
    /// The machine shuts down with no drain
    PowerOff,
}

/// The end of one node. It serializes as the JSON of `mortise timeline`, and displays as its
/// text, at the formatter's width if that has one and with `{:#}` in colour.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Timeline {
    /// The node's name.
    pub node: Arc<str>,
    /// The time that it is for.
    pub at: Time,
    /// The Karpenter whose rules the timeline follows.
    pub karpenter: Karpenter,
    /// What ends the node.
    pub cause: EndCause,
    /// Whether the node is deleted already, so that the drain's start is a real one.
    pub is_under_way: bool,
    /// The drain. It is `None` for [`EndCause::PowerOff`].
    pub drain: Option<Drain>,
    /// What the node waits for, if it is leaving.
    pub waits_for: Option<Wait>,
    /// The kubelet's shutdown, which follows the drain.
    pub shutdown: Shutdown,
    /// Signs that the input is partial.
    pub warnings: Vec<Warning>,
}

impl Timeline {
    /// When the machine powers off. `None` where nothing bounds the drain.
    pub fn end(&self) -> Option<Time> {
        self.drain.as_ref().map_or(Some(self.at), |drain| drain.end)
    }
}

#[doc(hidden)]
pub fn timeline(
    cluster: &Cluster,
    settings: &Settings,
    at: Time,
    name: &str,
    cause: Option<EndCause>,
) -> Result<Timeline, PlanError> {
    let situation = checked_situation(cluster, settings, &[], at)?;
    let node = explanation::find(cluster, name).map_err(|error| {
        explanation::gone(&situation, name)
            .map_or(error, |gone| PlanError::Gone { name: gone.name.to_string() })
    })?;
    let (at, noticed) = (situation.now, situation.spot_notice(node));
    let is_preempted = node.provider() == Provider::Azure && node.is_preempted();
    let reason = match situation.phase(node) {
        NodePhase::Leaving(disruption) => disruption.reason(),
        _ if is_preempted && situation.repair(node).is_ok() => Some(&Reason::Unhealthy),
        _ => None,
    };
    let cause = cause.unwrap_or(match noticed {
        Some(_) => EndCause::Spot,
        None if is_preempted && reason.is_none() && !node.is_leaving() => EndCause::PowerOff,
        None => EndCause::Drain,
    });
    let ending = match cause {
        EndCause::PowerOff => None,
        _ if !node.is_managed() => return Err(PlanError::Unmanaged { name: node.name().into() }),
        EndCause::Drain => Some(Ending::for_reason(&situation.karpenter, node, reason)),
        EndCause::Spot => Some(Ending::Spot { noticed: noticed.unwrap_or(at) }),
    };
    let drain = ending.map(|ending| Drain::of(cluster, &situation.karpenter, node, ending, at));
    let pods = node.pods().iter();
    let running: Vec<_> = match &drain {
        Some(drain) => {
            let running = pods.zip(&drain.pods).filter(|(_, drained)| drained.outlives_drain);
            running.map(|(pod, drained)| (pod, drained.gone_at().or(pod.deleted_at))).collect()
        }
        None => pods.filter(|pod| !pod.is_finished).map(|pod| (pod, pod.deleted_at)).collect(),
    };
    let power_off = drain.as_ref().and_then(|drain| drain.end).unwrap_or(at);
    Ok(Timeline {
        node: node.name.clone(),
        at,
        cause,
        is_under_way: drain.is_some() && node.deleted_at().is_some(),
        waits_for: drain.as_ref().and_then(|drain| situation.wait(node, drain)),
        karpenter: situation.karpenter.clone(),
        drain,
        warnings: warning::on_version(&situation, settings)
            .into_iter()
            .chain(warning::signs_of_a_partial_dump(cluster))
            .collect(),
        shutdown: Shutdown::of(settings_of(cluster, node), &running, power_off),
    })
}

fn settings_of(cluster: &Cluster, node: &Node) -> ShutdownSettings {
    match SettingsSource::of_node(cluster, node) {
        Ok(source) => source.settings_for(node.kubelet_version()),
        Err(cause) => ShutdownSettings::unknown(cause.to_string()),
    }
}
