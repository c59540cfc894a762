//! Lets a pod name the hours in which it may be disrupted.

use std::collections::BTreeMap;

use mortise_sdk::{
    Evaluation, Node, PodQuery, Policy, Reasons, Registration, Result, Ruling, Timestamp, Window,
    parse_duration, warn,
};
use schemars::JsonSchema;
use serde::Deserialize;

const SCHEDULE: &str = "mortise/schedule";
const DURATION: &str = "mortise/duration";
const TIME_ZONE: &str = "mortise/time-zone";

/// How far ahead the plugin looks for the end of a window, in seconds. Any team can write a schedule that
/// opens every minute, and must not be able to use up the plugin's fuel with it.
const LOOK_AHEAD: i64 = 900;

/// How many openings are tried in search of one that all the pods of a node share.
const MOST_OPENINGS: usize = 100;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Settings {
    /// The reasons to hold nodes for. The default is all but Empty.
    reasons: Option<Reasons>,
}

/// The annotations by which a pod names its window.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Annotations {
    schedule: Option<String>,
    duration: Option<String>,
    time_zone: Option<String>,
}

/// Replicas share their annotations and nodes their workloads, so each answer is kept.
struct PodWindow {
    scheduled: PodQuery,
    timed: PodQuery,
    complete: PodQuery,
    /// Each window that has been parsed, or the message that says why it cannot be.
    windows: BTreeMap<Annotations, std::result::Result<Window, String>>,
    /// The openings as of `now`.
    openings: BTreeMap<Vec<Annotations>, Opening>,
    now: Timestamp,
}

/// When all the windows of a node are open at once.
#[derive(Clone, Copy)]
enum Opening {
    Now { until: Option<Timestamp> },
    Later(Option<Timestamp>),
}

impl Policy for PodWindow {
    type Settings = Settings;

    fn configure(settings: Settings, registration: &Registration) -> Result<Self> {
        settings.reasons.unwrap_or_default().register(registration);
        registration.keep_no_notes();
        let active = PodQuery::new().active();
        let (scheduled, timed) = (active.annotated(SCHEDULE), active.annotated(DURATION));
        Ok(Self {
            complete: scheduled.annotated(DURATION),
            scheduled,
            timed,
            windows: BTreeMap::new(),
            openings: BTreeMap::new(),
            now: 0,
        })
    }

    fn veto(&mut self, evaluation: &Evaluation, node: &Node, _: &str, ruling: &Ruling) -> Result {
        // Only a pod with a duration and no schedule can be missing from the first list, and it is
        // cheaper to count those than to read every pod twice.
        let mut pods = node.pods(&self.scheduled);
        let timed = node.count_pods(&self.timed);
        if timed > 0 && timed > node.count_pods(&self.complete) {
            pods.extend(node.pods(&self.timed));
        }
        if pods.is_empty() {
            return Ok(());
        }
        let now = evaluation.now();
        if std::mem::replace(&mut self.now, now) != now {
            self.openings.clear();
        }
        let (mut all, mut closed) = (Vec::new(), None);
        for pod in pods {
            let annotations = Annotations {
                schedule: pod.annotation(SCHEDULE),
                duration: pod.annotation(DURATION),
                time_zone: pod.annotation(TIME_ZONE),
            };
            match self.windows.entry(annotations.clone()).or_insert_with_key(parse) {
                // The pod's owner asked for protection, so a typo must not take that away. It is no
                // failure of the plugin either: any team could then fail every plan.
                Err(cause) => {
                    let message = format!("pod {} has a faulty window: {cause}", pod.full_name());
                    warn(&message);
                    ruling.deny(&message, None);
                }
                Ok(_) if all.contains(&annotations) => {}
                Ok(window) => {
                    if closed.is_none() && !window.is_open(now) {
                        closed = Some(pod.full_name());
                    }
                    all.push(annotations);
                }
            }
        }
        all.sort();
        let opening = self.openings.entry(all).or_insert_with_key(|all| {
            shared_opening(
                &all.iter().flat_map(|annotations| &self.windows[annotations]).collect::<Vec<_>>(),
                now,
            )
        });
        let pod = closed.unwrap_or_default();
        match *opening {
            Opening::Now { until: Some(until) } => ruling.ask_again_at(until),
            Opening::Now { until: None } => {}
            Opening::Later(None) => {
                let message = format!(
                    "pod {pod} is outside its window, and no time was found that suits every pod here"
                );
                ruling.deny(&message, None);
            }
            Opening::Later(until) => {
                ruling.deny(&format!("pod {pod} is outside its window"), until)
            }
        }
        Ok(())
    }
}

fn parse(annotations: &Annotations) -> std::result::Result<Window, String> {
    let Annotations { schedule, duration, time_zone } = annotations;
    let schedule = schedule.as_ref().ok_or(format!("{DURATION} needs {SCHEDULE} beside it"))?;
    let duration = duration.as_ref().ok_or(format!("{SCHEDULE} needs {DURATION} beside it"))?;
    Window::parse(schedule, parse_duration(duration)?, time_zone.as_deref().unwrap_or("UTC"))
}

/// Finds the first time at which all the windows are open. No such time lies before `time`, since
/// each round moves it only to the latest of their next openings.
fn shared_opening(windows: &[&Window], now: Timestamp) -> Opening {
    let mut time = now;
    for _ in 0..MOST_OPENINGS {
        let openings: Option<Vec<_>> = windows.iter().map(|window| window.opens(time)).collect();
        match openings.map(|openings| openings.into_iter().fold(time, Timestamp::max)) {
            Some(latest) if latest > time => time = latest,
            Some(_) if time > now => return Opening::Later(Some(time)),
            Some(_) => {
                return Opening::Now {
                    until: windows.iter().map(|window| window.closes(now, now + LOOK_AHEAD)).min(),
                };
            }
            None => break,
        }
    }
    Opening::Later(None)
}

mortise_sdk::export!(PodWindow);
