//! The times at which a rule counts.

use std::cell::Cell;

use mortise_sdk::{Error, Evaluation, Result, Timestamp, Window};

use crate::settings::WindowSetting;

/// A window that stays open for longer than this has no end that is worth showing.
const HORIZON: i64 = 31 * 24 * 3600;

pub struct Hours {
    during: Option<Window>,
    outside: Option<Window>,
    /// The time of the last call, and the state then.
    last: Cell<Option<(Timestamp, State)>>,
}

#[derive(Clone, Copy)]
pub struct State {
    pub counts: bool,
    /// When that may change. While the rule counts, this is when it stops doing so.
    pub changes_at: Option<Timestamp>,
}

impl Hours {
    /// `rule` is the pointer to the rule in the settings.
    pub fn new(
        rule: &str,
        during: Option<WindowSetting>,
        outside: Option<WindowSetting>,
    ) -> Result<Self> {
        let parse = |key: &str, setting: Option<WindowSetting>| {
            let window = setting.map(|given| {
                Window::parse(
                    &given.schedule,
                    given.duration.0,
                    given.time_zone.as_deref().unwrap_or("UTC"),
                )
            });
            window.transpose().map_err(|cause| Error::setting(format!("{rule}/{key}"), cause))
        };
        Ok(Self {
            during: parse("during", during)?,
            outside: parse("outside", outside)?,
            last: Cell::new(None),
        })
    }

    pub fn state(&self, evaluation: &Evaluation) -> State {
        let mut state = State { counts: true, changes_at: None };
        if self.during.is_none() && self.outside.is_none() {
            return state;
        }
        let now = evaluation.now();
        if let Some((time, last)) = self.last.get()
            && time == now
        {
            return last;
        }
        for (window, must_be_open) in [(&self.during, true), (&self.outside, false)] {
            let Some(window) = window else { continue };
            let is_open = window.is_open(now);
            let edge =
                if is_open { Some(window.closes(now, now + HORIZON)) } else { window.opens(now) };
            let edge = edge.filter(|edge| !is_open || *edge < now + HORIZON);
            state.counts &= is_open == must_be_open;
            state.changes_at = state.changes_at.into_iter().chain(edge).min();
        }
        self.last.set(Some((now, state)));
        state
    }
}
