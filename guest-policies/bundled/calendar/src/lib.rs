//! Allows disruption only in set hours, and not in freezes.

use mortise_sdk::{
    Duration, Error, Evaluation, Node, Policy, Reasons, Registration, Result, Ruling, Timestamp,
    Window, day_bounds,
};
use schemars::JsonSchema;
use serde::Deserialize;

/// How far ahead it looks for the end of the hours, in seconds, before it asks to be asked again.
const LOOK_AHEAD: i64 = 24 * 3600;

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
    /// The same for every node, so it is worked out once.
    answer: Option<Answer>,
}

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
        if settings.paused {
            Reasons::of(&["Empty", "Drifted", "Underutilized"]).register(registration);
        }
        Ok(calendar)
    }

    fn veto(&mut self, evaluation: &Evaluation, _: &Node, _: &str, ruling: &Ruling) -> Result {
        let answer = self.answer.take().unwrap_or_else(|| self.answer_at(evaluation.now()));
        match self.answer.insert(answer) {
            Answer::Open { until } => until.iter().for_each(|until| ruling.ask_again_at(*until)),
            Answer::Closed { why, until } => ruling.deny(why, *until),
        }
        Ok(())
    }
}

impl Calendar {
    fn answer_at(&self, now: Timestamp) -> Answer {
        if self.paused {
            return Answer::Closed { why: "paused".into(), until: None };
        }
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

    /// Each round gets past one freeze, so this ends.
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
