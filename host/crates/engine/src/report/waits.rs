//! The words for what a starting or a leaving node waits for.

use std::fmt::{Display, Formatter, Result};

use super::drain::protection;
use crate::rules::{DrainedPod, Fate, Startup, Wait};
use crate::text::some_of;
use crate::time::{Time, format_time};

impl Display for Startup {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let (cause, times_out) = match self {
            Self::Unlaunched { error, times_out } => {
                f.write_str("has no machine yet")?;
                (error.as_deref(), *times_out)
            }
            Self::Unregistered { times_out } => {
                f.write_str("has a machine that has not joined the cluster")?;
                (None, *times_out)
            }
            Self::NotReady { message } => {
                f.write_str("has a Node that is not ready")?;
                (Some(&**message), None)
            }
            Self::Tainted { key } => {
                write!(f, "still has the startup taint {key}")?;
                (None, None)
            }
            Self::Uninitialized { message } => {
                f.write_str("is not marked as initialized")?;
                (Some(&**message), None)
            }
        };
        if let Some(cause) = cause
            && !cause.is_empty()
        {
            write!(f, " ({cause})")?;
        }
        if let Some(time) = times_out {
            write!(f, ", and times out at {}", format_time(time))?;
        }
        Ok(())
    }
}

/// Names a pod that a drain waits for, and says why it is still there.
fn state_of(pod: &DrainedPod, is_overdue: bool) -> String {
    let state = match (&pod.protection, pod.gone_at()) {
        (_, Some(due)) if is_overdue => format!(
            "overdue since {}, because of a finalizer or a kubelet that does not answer",
            format_time(due)
        ),
        (Some(blocker), Some(_)) => format!(
            "held by {} until it is deleted at {}",
            protection(blocker),
            pod.at.map(format_time).unwrap_or_default()
        ),
        (Some(blocker), None) => format!("held by {}", protection(blocker)),
        (None, Some(gone)) if pod.how != Fate::Stuck => format!("gone by {}", format_time(gone)),
        (None, _) => "not evicted".into(),
    };
    format!("{} ({state})", pod.pod)
}

impl Wait {
    /// Returns when the wait ends at the latest.
    pub(super) fn until(&self) -> Option<Time> {
        match self {
            Self::Replacements { until, .. }
            | Self::Pods { until, .. }
            | Self::Volumes { until, .. } => *until,
            Self::Deletion | Self::Machine => None,
        }
    }
}

impl Display for Wait {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let bound = match self.until() {
            Some(until) => format!("That ends by {}.", format_time(until)),
            None => "That has no deadline, as its NodeClaim has no terminationGracePeriod.".into(),
        };
        match self {
            Self::Replacements { claims, until } => {
                let claims =
                    claims.iter().map(|(name, startup)| format!("{name}, which {startup}"));
                write!(f, "It waits for its replacement {}.", some_of(claims, 3))?;
                if let Some(until) = until {
                    let until = format_time(*until);
                    write!(f, " From {until} Karpenter may give up waiting, and keep this node.")?;
                }
                Ok(())
            }
            Self::Deletion => f.write_str(
                "It waits for Karpenter to delete it. No replacement is still starting.",
            ),
            Self::Pods { pods, overdue, .. } => {
                let states = pods.iter().map(|pod| state_of(pod, overdue.contains(&pod.pod)));
                write!(f, "Its drain waits for {}. {bound}", some_of(states, 5))
            }
            Self::Volumes { event, .. } => {
                let named = event
                    .as_ref()
                    .map(|event| format!(" (\"{}\")", event.trim()))
                    .unwrap_or_default();
                write!(
                    f,
                    "Its drain is over, and it waits for its volumes to detach{named}. {bound}"
                )
            }
            Self::Machine => {
                f.write_str("Its drain is over, and it waits for the cloud to end its machine.")
            }
        }
    }
}
