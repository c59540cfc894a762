//! Allows disruption only in set hours, and not in freezes.

use mortise_sdk::{
    Duration, Error, Evaluation, Node, Policy, Reasons, Registration, Result, Ruling, Timestamp,
    Window, day_bounds, format_duration,
};
use schemars::JsonSchema;
use serde::Deserialize;

/// How far ahead the plugin looks for the end of the allowed hours, in seconds. If they last
/// longer, it has the host ask again then.
const LOOK_AHEAD: i64 = 24 * 3600;

/// How many openings are tried in search of one that is long enough for a drain.
const MOST_OPENINGS: usize = 64;

#[derive(Deserialize, JsonSchema, Default)]
#[serde(deny_unknown_fields, rename_all = "camelCase", default)]
#[schemars(extend("examples" = [{"timeZone": "Europe/Berlin", "allow": [{"schedule": "0 2 * * *", "duration": "3h"}]}]))]
struct Settings {
    /// The IANA time zone of the schedules and dates. The default is UTC.
    time_zone: Option<String>,
    /// The only hours in which nodes may be disrupted. Without it, all hours are.
    allow: Option<Vec<Hours>>,
    /// Days on which no node is disrupted, whatever the hours.
    freezes: Option<Vec<Freeze>>,
    /// Holds every node for every graceful reason, Empty included.
    paused: bool,
    /// Holds a node unless its drain, at the worst, ends before the hours do or a freeze begins.
    must_finish_in_window: bool,
    /// The reasons to hold nodes for. The default is all but Empty.
    reasons: Option<Reasons>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Hours {
    /// When they begin, in cron.
    schedule: String,
    /// How long they last.
    duration: Duration,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Freeze {
    /// Shown wherever it holds a node.
    name: Option<String>,
    /// Its first day, such as 2027-12-24.
    from: String,
    /// Its last day.
    to: String,
}

struct Calendar {
    paused: bool,
    windows: Vec<Window>,
    freezes: Vec<(String, std::ops::Range<Timestamp>)>,
    /// The time of the last call, and what the hours say then of every node.
    answer: Option<(Timestamp, Answer)>,
    must_finish: bool,
    /// The stretches of allowed time from then on, as far as a drain has needed them.
    openings: Vec<Opening>,
}

/// A stretch of time in which disruption is allowed without a break.
#[derive(Clone, Copy)]
struct Opening {
    start: Timestamp,
    /// The opening lasts at least until this time. The search for its end goes on only on demand.
    end: Timestamp,
    is_end_final: bool,
}

/// Whether disruption is allowed now, and when that changes.
enum Answer {
    Open { until: Option<Timestamp> },
    Closed { why: String, until: Option<Timestamp> },
}

impl Policy for Calendar {
    type Settings = Settings;

    fn configure(settings: Settings, registration: &Registration) -> Result<Self> {
        let zone = settings.time_zone.as_deref().unwrap_or("UTC");
        day_bounds("2000-01-01", zone).map_err(|cause| Error::setting("/timeZone", cause))?;
        if settings.allow.as_ref().is_some_and(Vec::is_empty) {
            return Err(Error::setting(
                "/allow",
                "an empty list could mean all hours or none; leave it out, or set paused",
            ));
        }
        let mut calendar = Self {
            paused: settings.paused,
            windows: Vec::new(),
            freezes: Vec::new(),
            answer: None,
            must_finish: settings.must_finish_in_window,
            openings: Vec::new(),
        };
        for (index, hours) in settings.allow.iter().flatten().enumerate() {
            let window = Window::parse(&hours.schedule, hours.duration.0, zone);
            calendar
                .windows
                .push(window.map_err(|cause| Error::setting(format!("/allow/{index}"), cause))?);
        }
        for (index, Freeze { name, from, to }) in settings.freezes.into_iter().flatten().enumerate()
        {
            let refuse = |key, cause| Error::setting(format!("/freezes/{index}/{key}"), cause);
            let (start, _) = day_bounds(&from, zone).map_err(|cause| refuse("from", cause))?;
            let (_, end) = day_bounds(&to, zone).map_err(|cause| refuse("to", cause))?;
            if end <= start {
                return Err(refuse("to", format!("{to:?} is before {from:?}")));
            }
            calendar.freezes.push((name.unwrap_or(format!("{from} to {to}")), start..end));
        }
        settings.reasons.unwrap_or_default().register(registration);
        registration.keep_no_notes();
        if settings.paused {
            Reasons::of(&["Empty", "Drifted", "Underutilized"]).register(registration);
        }
        Ok(calendar)
    }

    fn veto(&mut self, evaluation: &Evaluation, node: &Node, _: &str, ruling: &Ruling) -> Result {
        if self.paused {
            ruling.stop("paused");
            return Ok(());
        }
        let now = evaluation.now();
        let answer = match self.answer.take() {
            Some((time, answer)) if time == now => answer,
            _ => {
                self.openings.clear();
                self.answer_at(now)
            }
        };
        let can_close =
            !self.windows.is_empty() || self.freezes.iter().any(|(_, days)| days.end > now);
        if self.must_finish && can_close {
            self.rule_on_drain(now, node.drain_time(), &answer, ruling);
        }
        match &self.answer.insert((now, answer)).1 {
            Answer::Open { until: Some(until) } => ruling.ask_again_at(*until),
            Answer::Open { until: None } => {}
            Answer::Closed { why, until } => ruling.deny(why, *until),
        }
        Ok(())
    }
}

impl Calendar {
    fn answer_at(&self, now: Timestamp) -> Answer {
        let until = self.next_opening(now);
        if until == Some(now) {
            let freezes =
                self.freezes.iter().map(|(_, days)| days.start).filter(|start| *start > now);
            let closes = self
                .windows
                .iter()
                .map(|window| window.closes(now, now + LOOK_AHEAD))
                .filter(|end| *end > now);
            return Answer::Open { until: freezes.chain(closes).min() };
        }
        let freeze = self.freezes.iter().find(|(_, days)| days.contains(&now));
        let why = freeze
            .map_or("outside the allowed hours".into(), |(name, _)| format!("frozen for {name}"));
        Answer::Closed { why, until }
    }

    /// Holds a node whose drain would outlast the opening. The host keeps the longest of several
    /// denials, so this adds only what the `hours` alone do not say.
    fn rule_on_drain(
        &mut self,
        now: Timestamp,
        drain: Option<i64>,
        hours: &Answer,
        ruling: &Ruling,
    ) {
        let Some(drain) = drain else {
            return ruling
                .deny("its drain has no bound, so it may outlast the allowed hours", None);
        };
        let length = format_duration(drain);
        let limit =
            if self.windows.is_empty() { "a freeze" } else { "the end of the allowed hours" };
        let Some(Opening { start, end, .. }) = self.first_opening_for(now, drain) else {
            let message = format!(
                "none of the next allowed hours are long enough for its drain of up to {length}"
            );
            return ruling.deny(&message, None);
        };
        let is_closed_until_start =
            matches!(hours, Answer::Closed { until, .. } if *until == Some(start));
        if start == now {
            // From this time on, the drain no longer fits into the opening.
            ruling.ask_again_at(end - drain + 1);
        } else if !is_closed_until_start {
            ruling
                .deny(&format!("its drain of up to {length} would run into {limit}"), Some(start));
        }
    }

    /// Finds the first opening that lasts `drain` seconds. Openings are kept for the next node.
    fn first_opening_for(&mut self, now: Timestamp, drain: i64) -> Option<Opening> {
        for index in 0..MOST_OPENINGS {
            if index == self.openings.len() {
                let start = self.next_opening(self.openings.last().map_or(now, |last| last.end))?;
                self.openings.push(Opening { start, end: start, is_end_final: false });
            }
            let mut opening = self.openings[index];
            let needed = opening.start + drain.max(1);
            if !opening.is_end_final && opening.end < needed {
                let horizon = needed + LOOK_AHEAD;
                opening.end = self.closes(opening.end, horizon);
                opening.is_end_final = opening.end < horizon;
                self.openings[index] = opening;
            }
            if opening.end >= needed {
                return Some(opening);
            }
        }
        None
    }

    /// Finds the end of the opening around `time`, up to `horizon`. Windows that touch or overlap
    /// are one opening.
    fn closes(&self, mut time: Timestamp, horizon: Timestamp) -> Timestamp {
        let freezes =
            self.freezes.iter().filter(|(_, days)| days.end > time).map(|(_, days)| days.start);
        let horizon = freezes.fold(horizon, Timestamp::min).max(time);
        loop {
            match self.windows.iter().map(|window| window.closes(time, horizon)).max() {
                None => return horizon,
                Some(end) if end <= time || end >= horizon => return end.clamp(time, horizon),
                Some(end) => time = end,
            }
        }
    }

    /// Finds the first allowed time from `time` on. Each round gets past one freeze, so the loop ends.
    fn next_opening(&self, mut time: Timestamp) -> Option<Timestamp> {
        loop {
            if !self.windows.is_empty() {
                time = self.windows.iter().filter_map(|window| window.opens(time)).min()?;
            }
            match self.freezes.iter().find(|(_, days)| days.contains(&time)) {
                Some((_, days)) => time = days.end,
                None => return Some(time),
            }
        }
    }
}

mortise_sdk::export!(Calendar);
