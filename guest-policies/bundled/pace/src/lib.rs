//! Limits how many disruptions start in a span of time. A budget only caps how many run at once.

use mortise_sdk::{
    Disruption, Duration, Error, Evaluation, Node, Policy, Reasons, Registration, Result, Ruling,
    Timestamp, format_time, warn,
};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(extend("examples" = [{"max": 3, "per": "1h"}]))]
struct Settings {
    /// The most starts in any span of `per`, this plan's picks included.
    max: Option<usize>,
    /// The length of that span.
    per: Option<Duration>,
    /// The least time between two starts.
    cooldown: Option<Duration>,
    /// The reasons that are counted and held. The default is all graceful ones but Empty.
    reasons: Option<Reasons>,
}

struct Pace {
    /// A cooldown is a rate too: one start in that time.
    rates: Vec<(usize, Duration)>,
    reasons: Reasons,
    /// Oldest first. `None` until the history has been read.
    starts: Option<Vec<Timestamp>>,
    picks_seen: u32,
    /// They are the same for every node until the next pick.
    denials: Vec<(String, Option<Timestamp>)>,
}

impl Policy for Pace {
    type Settings = Settings;

    fn configure(settings: Settings, registration: &Registration) -> Result<Self> {
        let mut rates = match (settings.max, settings.per) {
            (Some(_), Some(Duration(0))) => {
                return Err(Error::setting("/per", "\"0s\" would limit nothing"));
            }
            (Some(max), Some(per)) => vec![(max, per)],
            (None, None) if settings.cooldown > Some(Duration(0)) => Vec::new(),
            _ => return Err("it needs both max and per, or a cooldown".into()),
        };
        rates.extend(
            settings.cooldown.filter(|cooldown| cooldown.0 > 0).map(|cooldown| (1, cooldown)),
        );
        let reasons = settings.reasons.unwrap_or_default();
        reasons.register(registration);
        Ok(Self { rates, reasons, starts: None, picks_seen: 0, denials: Vec::new() })
    }

    fn veto(&mut self, evaluation: &Evaluation, _: &Node, _: &str, ruling: &Ruling) -> Result {
        let picks = evaluation.picks(self.picks_seen);
        if self.starts.is_none() || !picks.is_empty() {
            let now = evaluation.now();
            let mut starts = self.starts.take().unwrap_or_else(|| self.read_history(evaluation));
            self.picks_seen += picks.len() as u32;
            starts.extend(picks.iter().filter(|pick| self.counts(pick)).map(|_| now));
            self.denials = self.denials_after(&starts, evaluation.history_gap_end(), now);
            self.starts = Some(starts);
        }
        self.denials.iter().for_each(|(message, until)| ruling.deny(message, *until));
        Ok(())
    }
}

impl Pace {
    fn denials_after(
        &self,
        starts: &[Timestamp],
        gap_end: Option<Timestamp>,
        now: Timestamp,
    ) -> Vec<(String, Option<Timestamp>)> {
        let mut denials = Vec::new();
        for &(max, per) in &self.rates {
            if let Some(until) = gap_end.map(|end| end + per.0).filter(|until| *until > now) {
                let message = format!(
                    "the history of the last {per} has a gap, so the limit may have been reached"
                );
                denials.push((message, Some(until)));
            }
            let recent = &starts[starts.partition_point(|start| *start <= now - per.0)..];
            if let Some(excess) = recent.len().checked_sub(max) {
                let message =
                    format!("its limit of {max} in {per} is reached ({} started)", recent.len());
                denials.push((message, recent.get(excess).map(|start| start + per.0)));
            }
        }
        denials
    }

    /// One whose reason is not known may be of those that count, and so may a gone node's drift.
    fn counts(&self, disruption: &Disruption) -> bool {
        let may_be_ours = |reason: String| {
            self.reasons.cover(&reason)
                || reason == "Drifted"
                    && disruption.node().is_none()
                    && self.reasons.names_a_plugins()
        };
        disruption.is_in_scope() && disruption.reason().is_none_or(may_be_ours)
    }

    fn read_history(&self, evaluation: &Evaluation) -> Vec<Timestamp> {
        let (now, known_since) = (evaluation.now(), evaluation.history_known_since());
        if let Some(span) = self.rates.iter().map(|(_, per)| *per).max()
            && known_since > now - span.0
        {
            let since = format_time(known_since);
            warn(&format!(
                "it needs {span} of history, which is only known since {since}; earlier starts may be missing"
            ));
        }
        let history = evaluation.history();
        history
            .iter()
            .filter(|each| self.counts(each))
            .map(|each| each.started_at().min(now))
            .collect()
    }
}

mortise_sdk::export!(Pace);
