//! Why a node may not go.

use std::fmt;

use crate::cluster::annotations::HeldBy;
use crate::rules::{Allowance, Blocker};
use crate::time::{Time, format_time};

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct HoldCause {
    pub(crate) by: HeldBy,
    pub(crate) why: String,
    pub(crate) until: Option<Time>,
}

impl HoldCause {
    pub(crate) fn queue(why: impl Into<String>) -> Self {
        Self { by: HeldBy::Queue, why: why.into(), until: None }
    }

    pub(crate) fn of(blocker: &Blocker) -> Self {
        let by = match blocker {
            Blocker::PluginVeto { plugin, .. } | Blocker::PluginError { plugin, .. } => {
                HeldBy::Plugin(plugin.clone())
            }
            Blocker::Budget { .. } => HeldBy::Budget,
            Blocker::Paused { .. } => HeldBy::Pause,
            _ => HeldBy::Queue,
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
        Self { by, why, until: blocker.until() }
    }
}

impl fmt::Display for HoldCause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.why)?;
        self.until.iter().try_for_each(|until| write!(f, ", until {}", format_time(*until)))
    }
}
