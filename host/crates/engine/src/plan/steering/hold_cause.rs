//! Why a node may not go.

use std::fmt;

use crate::cluster::annotations::HeldBy;
use crate::cluster::{Pause, Text};
use crate::rules::{Allowance, Blocker};
use crate::time::{Time, format_time};

/// Who holds a node, why, and until when. The controller writes it on the node.
#[derive(Debug, Clone, PartialEq)]
#[doc(hidden)]
pub struct HoldCause {
    pub by: HeldBy,
    pub why: String,
    pub until: Option<Time>,
}

impl HoldCause {
    pub fn queue(why: impl Into<String>) -> Self {
        Self { by: HeldBy::Queue, why: why.into(), until: None }
    }

    pub fn of_pause(pause: &Pause) -> Self {
        Self::of(&Blocker::Paused { pool: Text::default(), pause: pause.clone().into() })
    }

    pub fn of(blocker: &Blocker) -> Self {
        let by = match blocker {
            Blocker::PluginVeto { plugin, .. } | Blocker::PluginError { plugin, .. } => {
                HeldBy::Plugin(plugin.clone())
            }
            Blocker::Budget { .. } => HeldBy::Budget,
            Blocker::Paused { .. } => HeldBy::Pause,
            _ => HeldBy::Queue,
        };
        // A budget's count is left out. It changes with every node, and each change would be a
        // write.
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
        if let Some(until) = self.until {
            write!(f, ", until {}", format_time(until))?;
        }
        Ok(())
    }
}
