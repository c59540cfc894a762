//! The words for a drain, which plans and timelines share.

use std::fmt::{Display, Formatter, Result};

use crate::rules::{Blocker, Drain, DrainedPod, Fate, Skip, Tier};
use crate::text::some_of;

/// Formats a number of seconds, as in `47h59m30s`.
pub(super) fn seconds(seconds: i64) -> String {
    let all = seconds.unsigned_abs();
    let parts = [(all / 3600, 'h'), (all / 60 % 60, 'm'), (all % 60, 's')];
    let shown = parts.iter().filter(|(amount, unit)| *amount > 0 || all == 0 && *unit == 's');
    let text: String = shown.map(|(amount, unit)| format!("{amount}{unit}")).collect();
    if seconds < 0 { format!("-{text}") } else { text }
}

/// Names what protects a pod from eviction.
pub(super) fn protection(blocker: &Blocker) -> String {
    match blocker {
        Blocker::Pdb { pdb, .. } => format!("PDB {pdb}"),
        Blocker::MultiplePdbs { .. } => "its several PDBs".into(),
        _ => "do-not-disrupt".into(),
    }
}

/// Says how a pod is cut short. Returns `None` if it is not.
pub(super) fn how_cut_short(pod: &DrainedPod) -> Option<String> {
    if !pod.is_cut_short() {
        return None;
    }
    let despite = pod.protection.as_ref().map(|blocker| format!("despite {}", protection(blocker)));
    let shortfall = match pod.grace {
        _ if pod.outlives_drain => Some("still running when the shutdown begins".into()),
        Some(grace) if grace < pod.asked => {
            Some(format!("gets {} of {}", seconds(grace), seconds(pod.asked)))
        }
        _ => None,
    };
    Some(shortfall.into_iter().chain(despite).collect::<Vec<_>>().join(", "))
}

/// Says in one sentence how long the drain takes, and which pods it cuts short.
impl Display for Drain {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self.length() {
            Some(length) if length.is_zero() && self.cut_short().next().is_none() => {
                f.write_str("the drain takes no time")?
            }
            Some(length) => write!(f, "the drain takes up to {}", seconds(length.num_seconds()))?,
            None => f.write_str("the drain has no deadline")?,
        }
        let cut: Vec<_> = self.cut_short().map(|pod| &pod.pod).collect();
        if cut.is_empty() {
            Ok(())
        } else {
            write!(f, ", and cuts short {}", some_of(cut.iter(), 3))
        }
    }
}

impl Display for Fate {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        f.pad(match self {
            Self::Evicted => "evicted",
            Self::Deleted => "deleted",
            Self::Stuck => "stuck",
            Self::Left(_) => "left",
        })
    }
}

impl Display for Skip {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        f.write_str(match self {
            Self::Finished => "it has finished",
            Self::Static => "it is a static pod",
            Self::Tolerates => "it tolerates the taint",
            Self::StuckTerminating => "it should have been gone over a minute ago",
        })
    }
}

impl Display for Tier {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        f.write_str(match self {
            Self::Ordinary => "Tier 1: ordinary pods",
            Self::Daemon => "Tier 2: DaemonSet pods",
            Self::Critical => "Tier 3: critical pods",
            Self::CriticalDaemon => "Tier 4: critical DaemonSet pods",
        })
    }
}
