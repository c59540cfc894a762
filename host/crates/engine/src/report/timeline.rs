//! The text of `mortise timeline`: a bar for each pod, in the drain and then in the shutdown.

use std::fmt::{Display, Formatter, Result};

use anstyle::{AnsiColor, Style};
use textwrap::core::display_width;

use super::bars::Axis;
use super::columns::Page;
use super::drain::{how_cut_short, protection, seconds};
use super::karpenter::rules_of;
use super::kubelets::{CONFIGZ_HINT, state_in_words};
use crate::kubelet::ShutdownState;
use crate::plan::{EndCause, Timeline};
use crate::rules::{Drain, DrainedPod, Fate, Shutdown};
use crate::text::{count, printable, some_of};
use crate::time::{Time, format_time};

/// The cells between a pod's name and its bar.
const TIMES_WIDTH: usize = 31;

/// Sorts the pods by tier and then by time. Those that the drain leaves alone come last.
pub(super) fn pods_in_order(drain: &Drain) -> Vec<&DrainedPod> {
    let mut pods: Vec<_> = drain.pods.iter().collect();
    pods.sort_by_key(|pod| {
        (matches!(pod.how, Fate::Left(_)), pod.tier, pod.at.unwrap_or(Time::MAX_UTC))
    });
    pods
}

/// The layout that the rows of the drain and of the shutdown share.
struct Chart {
    page: Page,
    name_width: usize,
    bar_width: usize,
}

struct Row<'a> {
    pod: &'a str,
    how: String,
    /// When the pod is told to stop, and how long it then gets, both in seconds.
    at_and_grace: Option<(i64, i64)>,
    bar: String,
    is_cut_short: bool,
    remark: Option<String>,
}

impl Display for Timeline {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let page = Page::of(f);
        let names = self
            .drain
            .iter()
            .flat_map(|drain| &drain.pods)
            .map(|pod| &pod.pod)
            .chain(&self.shutdown.running);
        let free_width = page.width.unwrap_or(120).saturating_sub(TIMES_WIDTH + 6);
        let name_width = names
            .map(|name| display_width(&printable(name)))
            .max()
            .unwrap_or(0)
            .min(free_width.saturating_sub(16));
        let chart = Chart { page, name_width, bar_width: (free_width - name_width).clamp(8, 48) };

        let cause = match (self.cause, self.is_under_way) {
            (EndCause::PowerOff, _) => "if it were powered off with no drain",
            (EndCause::Spot, _) => "under a spot notice,",
            (EndCause::Drain, true) => "which is being drained,",
            (EndCause::Drain, false) => "if it were deleted",
        };
        page.heading(f, &format!("Node {}, {cause} at {}", self.node, format_time(self.at)))?;
        if let Some(time) =
            self.drain.as_ref().and_then(|drain| drain.reclaimed_at).map(format_time)
        {
            let text = format!("The cloud takes the machine at {time}, whatever still runs on it.");
            page.plain(f, 0, &text)?;
        }
        page.plain(f, 0, &rules_of(&self.karpenter))?;
        if let Some(wait) = &self.waits_for {
            page.plain(f, 0, &wait.to_string())?;
        }
        if let Some(drain) = &self.drain {
            chart.drain(f, drain, self.cause)?;
        }
        chart.shutdown(f, &self.shutdown, self.end())?;
        writeln!(f)?;
        let legend = "· runs on  ~ runs on, not to scale  █ stops  ! is cut short. Every pod uses all of its grace here, and PDBs stay as they are.";
        page.paragraph(f, 0, legend, Style::new().dimmed())
    }
}

impl Chart {
    fn heading(&self, f: &mut Formatter<'_>, text: &str) -> Result {
        writeln!(f)?;
        self.page.heading(f, text)
    }

    fn drain(&self, f: &mut Formatter<'_>, drain: &Drain, cause: EndCause) -> Result {
        let moment = |time: Time| {
            format!("{} ({})", format_time(time), offset((time - drain.start).num_seconds()))
        };
        self.heading(f, &format!("Karpenter's drain, from {}", format_time(drain.start)))?;
        let deadline = match drain.deadline {
            _ if drain.has_unreadable_deadline => "none, and nothing is drained: the NodeClaim's annotation karpenter.sh/nodeclaim-termination-timestamp is not a valid time".into(),
            Some(deadline) => moment(deadline),
            None => "none, as the NodeClaim has no terminationGracePeriod".into(),
        };
        let end = match drain.end {
            Some(end)
                if cause == EndCause::Spot
                    && drain.pods.iter().any(|pod| pod.outlives_drain && pod.is_cut_short()) =>
            {
                format!("{}, when the cloud shuts the machine down", moment(end))
            }
            Some(end) => moment(end),
            None if drain.awaits_volumes => "never, unless its volumes detach".into(),
            None => "never, unless what holds the stuck pods changes".into(),
        };
        self.page.plain(f, 2, &format!("Deadline: {deadline}"))?;
        self.page.plain(f, 2, &format!("Ends: {end}"))?;

        let since_start = |time: Time| (time - drain.start).num_seconds();
        let last = drain.end.map(since_start);
        let span = |pod: &DrainedPod| {
            Some(
                since_start(pod.at?).max(0)
                    ..since_start(pod.gone_at()?).min(last.unwrap_or(i64::MAX)).max(0),
            )
        };
        let axis = Axis::new(
            drain.pods.iter().filter_map(span).collect(),
            last.unwrap_or(0),
            self.bar_width,
        );
        let title = |pod: &DrainedPod| {
            if matches!(pod.how, Fate::Left(_)) {
                "Not drained".into()
            } else {
                pod.tier.to_string()
            }
        };
        for pods in pods_in_order(drain).chunk_by(|a, b| title(a) == title(b)) {
            self.page.paragraph(f, 2, &title(pods[0]), Style::new().dimmed())?;
            for pod in pods {
                let remark = match (pod.how, &pod.protection) {
                    (Fate::Left(skip), _) => Some(skip.to_string()),
                    (Fate::Stuck, Some(blocker)) if !pod.is_cut_short() => {
                        Some(format!("held by {}", protection(blocker)))
                    }
                    (Fate::Stuck, None)
                        if !pod.is_cut_short() && !drain.has_unreadable_deadline =>
                    {
                        Some("waits for an earlier tier".into())
                    }
                    _ => how_cut_short(pod),
                };
                let runs = pod.outlives_drain || !matches!(pod.how, Fate::Left(_));
                self.row(
                    f,
                    &Row {
                        pod: &pod.pod,
                        how: pod.how.to_string(),
                        at_and_grace: pod.at.map(since_start).zip(pod.grace),
                        bar: if runs { axis.bar(span(pod)) } else { String::new() },
                        is_cut_short: pod.is_cut_short(),
                        remark,
                    },
                )?;
            }
        }
        Ok(())
    }

    fn shutdown(
        &self,
        f: &mut Formatter<'_>,
        shutdown: &Shutdown,
        power_off: Option<Time>,
    ) -> Result {
        let Shutdown { settings, running, .. } = shutdown;
        let from = power_off
            .map_or("if the drain ever ends".into(), |time| format!("from {}", format_time(time)));
        self.heading(f, &format!("The kubelet's shutdown, {from}"))?;
        let say = |f: &mut Formatter<'_>, text: &str| self.page.plain(f, 2, text);
        match shutdown.seconds {
            Some(length) if !shutdown.pods.is_empty() => {
                say(f, &format!("Takes {}", seconds(length)))?
            }
            _ => say(f, &state_in_words(settings))?,
        }
        let names = some_of(running.iter(), 5);
        match settings.state {
            _ if running.is_empty() => say(f, "No pod is left for the kubelet to stop")?,
            ShutdownState::On => {}
            ShutdownState::Off => {
                let text = format!(
                    "! {} with the machine, in no order and with no promised grace: {names}",
                    if running.len() == 1 {
                        "1 pod ends".into()
                    } else {
                        format!("{} pods end", running.len())
                    }
                );
                self.page.paragraph(f, 2, &text, AnsiColor::Red.on_default())?;
            }
            ShutdownState::Invalid => {
                say(f, &format!("{} left for it: {names}", count(running.len(), "pod")))?
            }
            ShutdownState::Unknown => {
                say(f, &format!("{} left for it: {names}", count(running.len(), "pod")))?;
                say(f, CONFIGZ_HINT)?;
            }
        }
        let span = |after: i64, grace: i64| after..after.saturating_add(grace);
        let busy = shutdown.pods.iter().map(|pod| span(pod.after, pod.grace)).collect();
        let axis = Axis::new(busy, shutdown.seconds.unwrap_or(0), self.bar_width);
        for pods in shutdown.pods.chunk_by(|a, b| a.group == b.group) {
            let group = settings.groups[pods[0].group];
            let title =
                format!("Group at priority {}: up to {}", group.priority, seconds(group.seconds));
            self.page.paragraph(f, 2, &title, Style::new().dimmed())?;
            for pod in pods {
                let remark = if pod.is_cut_short() {
                    Some(format!("gets {} of {}", seconds(pod.grace), seconds(pod.asked)))
                } else {
                    None
                };
                self.row(
                    f,
                    &Row {
                        pod: &pod.pod,
                        how: "stopped".into(),
                        at_and_grace: Some((pod.after, pod.grace)),
                        bar: axis.bar(Some(span(pod.after, pod.grace))),
                        is_cut_short: pod.is_cut_short(),
                        remark,
                    },
                )?;
            }
        }
        for warning in &settings.warnings {
            self.page.paragraph(
                f,
                2,
                &format!("Note: {warning}"),
                AnsiColor::Yellow.on_default(),
            )?;
        }
        Ok(())
    }

    fn row(&self, f: &mut Formatter<'_>, row: &Row<'_>) -> Result {
        let colour = match row.at_and_grace {
            _ if row.is_cut_short => AnsiColor::Red.on_default(),
            Some(_) => AnsiColor::Green.on_default(),
            None => Style::new().dimmed(),
        };
        let name = printable(row.pod);
        write!(
            f,
            "  {} {name}",
            if row.is_cut_short { self.page.styled("!", colour) } else { " ".into() }
        )?;
        match self.name_width.checked_sub(display_width(&name)) {
            Some(padding) => write!(f, "{:padding$}", "")?,
            // A name that is too long for its column gets a line of its own.
            None => write!(f, "\n    {:1$}", "", self.name_width)?,
        }
        let (at, grace) = row
            .at_and_grace
            .map(|(at, grace)| (offset(at), format!("for {}", seconds(grace))))
            .unwrap_or_default();
        let line =
            format!("  {:7} {at:>10} {grace:10}  {}", row.how, self.page.styled(&row.bar, colour));
        writeln!(f, "{}", line.trim_end())?;
        if let Some(remark) = &row.remark {
            let style = if row.is_cut_short { colour } else { Style::new().dimmed() };
            self.page.paragraph(f, 6, remark, style)?;
        }
        Ok(())
    }
}

fn offset(from_start: i64) -> String {
    format!("{}{}", if from_start < 0 { "" } else { "+" }, seconds(from_start))
}
