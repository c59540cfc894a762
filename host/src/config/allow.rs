//! What a plugin's entry allows it to do.

use mortise_engine::plan::{Hook, Registration};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// One thing that a plugin may do.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Allowed {
    Reasons,
    Veto,
    Stop,
    Score,
    Prepare,
}

impl Allowed {
    pub(crate) const ALL: [Self; 5] =
        [Self::Reasons, Self::Veto, Self::Stop, Self::Score, Self::Prepare];
    /// A plugin that is not bundled makes mortise write to pods only if the operator says so.
    pub(super) const DEFAULT: [Self; 4] = [Self::Reasons, Self::Veto, Self::Stop, Self::Score];

    fn of(hook: Hook) -> Self {
        match hook {
            Hook::Reasons => Self::Reasons,
            Hook::Veto => Self::Veto,
            Hook::Score => Self::Score,
            _ => Self::Prepare,
        }
    }

    /// Returns the hooks that a plugin registers, if any of them is not allowed.
    pub(super) fn needed_beyond(
        allowed: &[Self],
        registration: &Registration,
    ) -> Option<Vec<&'static str>> {
        let hooks = Hook::ALL.into_iter().filter(|hook| hook.is_registered(registration));
        let is_allowed = hooks.clone().all(|hook| allowed.contains(&Self::of(hook)));
        if is_allowed { None } else { Some(hooks.map(Hook::name).collect()) }
    }
}
