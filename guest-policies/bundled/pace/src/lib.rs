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
    /// Each rate is the most starts in a span. A cooldown is a rate too: one start in that time.
    rates: Vec<(usize, Duration)>,
    reasons: Reasons,
    /// The starts that count, oldest first. This is `None` until the history has been read.
    starts: Option<Vec<Timestamp>>,
    picks_seen: u32,
    /// How many of `starts` are this plan's picks, which count as starting now.
    picks_counted: usize,
    /// The denials are the same for every node until the next pick.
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
        if let Some(cooldown) = settings.cooldown
            && cooldown.0 > 0
        {
            rates.push((1, cooldown));
        }
        let reasons = settings.reasons.unwrap_or_default();
        reasons.register(registration);
        registration.keep_no_notes();
        Ok(Self {
            rates,
            reasons,
            starts: None,
            picks_seen: 0,
            picks_counted: 0,
            denials: Vec::new(),
        })
    }

    fn veto(&mut self, evaluation: &Evaluation, _: &Node, _: &str, ruling: &Ruling) -> Result {
        let picks = evaluation.picks(self.picks_seen);
        if self.starts.is_none() || !picks.is_empty() {
            let now = evaluation.now();
            let mut starts = self.starts.take().unwrap_or_else(|| self.read_history(evaluation));
            self.picks_seen += picks.len() as u32;
            for pick in &picks {
                if self.counts(pick) {
                    starts.push(now);
                    self.picks_counted += 1;
                }
            }
            self.denials = self.denials_after(&starts, evaluation.history_gap_end(), now);
            self.starts = Some(starts);
        }
        for (message, until) in &self.denials {
            ruling.deny(message, *until);
        }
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
                let started = recent.len() - self.picks_counted;
                let message = limit_reached(max, per, started, self.picks_counted);
                denials.push((message, recent.get(excess).map(|start| start + per.0)));
            }
        }
        denials
    }

    /// A disruption counts if its reason is unknown. So does the drift of a node that is gone,
    /// when the settings name a plugin's reason, since that drift may have been for that reason.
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
            .filter(|disruption| self.counts(disruption))
            .map(|disruption| disruption.started_at().min(now))
            .collect()
    }
}

/// Tells real starts from picks, since nothing has happened yet to a node that is only picked.
fn limit_reached(max: usize, per: Duration, started: usize, picked: usize) -> String {
    let disruptions = if started == 1 { "disruption" } else { "disruptions" };
    let nodes = if picked == 1 { "node was" } else { "nodes were" };
    let starts = format!("{started} {disruptions} started in the last {per}");
    let picks = format!("{picked} {nodes} picked earlier in this plan");
    let counted = match (started, picked) {
        (0, 0) => return format!("its limit of {max} in {per} allows no disruption"),
        (_, 0) => starts,
        (0, _) => picks,
        _ => format!("{starts} and {picks}"),
    };
    format!("its limit of {max} in {per} is reached: {counted}, counting all NodePools it covers")
}

mortise_sdk::export!(Pace);
