//! Why a node may not go.

use std::fmt;

use crate::cluster::{Pause, Text};
use crate::rules::{Allowance, Blocker};
use crate::time::{Time, format_time};

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct HoldCause {
    /// A plugin's name, or `budget`, `queue` or [`Self::PAUSE`].
    pub(crate) by: Text,
    pub(crate) why: String,
    pub(crate) until: Option<Time>,
}

impl HoldCause {
    /// With a space, so that it is unlike the name of a plugin.
    pub(crate) const PAUSE: &str = "mortise pause";

    pub(crate) fn of_pause(pause: &Pause) -> Self {
        Self { by: Self::PAUSE.into(), why: format!("its pool is {pause}"), until: pause.until }
    }

    /// Whether the node may not go at all, rather than not yet.
    pub(crate) fn is_veto(&self) -> bool {
        !["budget", "queue"].contains(&&*self.by)
    }

    /// `None` for a veto that failed, unless it reads facts: an outage may be just what it watches for.
    pub(super) fn of(blocker: &Blocker) -> Option<Self> {
        let by = match blocker {
            Blocker::PluginError { reads_facts: false, .. } => return None,
            Blocker::PluginVeto { plugin, .. } | Blocker::PluginError { plugin, .. } => {
                plugin.clone()
            }
            Blocker::Budget { .. } => "budget".into(),
            _ => "queue".into(),
        };
        // Its count changes with every node, and a hold's cause should not.
        let why = match blocker {
            Blocker::Budget { allowance: Allowance { tightest: Some(budget), .. }, .. }
                if budget.limit > 0 =>
            {
                format!("it waits for its turn under {budget}")
            }
            _ => blocker.to_string(),
        };
        Some(Self { by, why, until: blocker.until() })
    }
}

impl fmt::Display for HoldCause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.why)?;
        self.until.iter().try_for_each(|until| write!(f, ", until {}", format_time(*until)))
    }
}
