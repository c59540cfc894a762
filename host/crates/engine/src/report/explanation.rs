//! The text of `mortise explain`.

use std::fmt::{Display, Formatter, Result};

use anstyle::{AnsiColor, Style};

use super::advice::{advice, meaning_of_event, unknowns};
use super::causes;
use super::columns::Page;
use super::karpenter::rules_of;
use super::nodes::is_used_up;
use super::prices::{money, prices_from};
use crate::cluster::{Limit, Reason, Report};
use crate::plan::{
    Change, Explanation, Finding, Hook, NodePlan, Note, PluginAnswer, Said, Step, Verdict,
};
use crate::rules::{Absence, Blocker, BudgetUse};
use crate::text::some_of;
use crate::time::{Duration, Time, format_duration, format_time, round_up};

/// Displays as `mortise explain` prints it. `{:100}` wraps it at 100 columns, and `{:#}` colours it.
impl Display for Explanation {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        self.write_heading(f)?;
        if !self.steps.is_empty() {
            writeln!(f)?;
            Page::of(f).heading(f, "Reasons, in the order in which they are tried")?;
            for step in &self.steps {
                self.write_step(f, step)?;
            }
        }
        let title = if self.steps.is_empty() { "Where it stands" } else { "Also" };
        write_section(f, title, &self.state_lines())?;
        write_section(f, "Circumstances", &super::circumstances::of(self))?;
        let steps =
            self.node.preparation.as_ref().map(|preparation| preparation.lines(10, format_time));
        write_section(f, "Before it goes", &steps.unwrap_or_default())?;
        write_section(f, "Plugins", &self.plugin_lines())?;
        write_section(f, "Next change by the clock", self.next_change_in_words().as_slice())?;
        write_section(f, "What you can do", &advice(self))?;
        write_section(f, "Events", &self.event_lines())?;
        write_section(f, "What a snapshot cannot know", &unknowns(self))
    }
}

/// Writes nothing, not even the title, if there is no line.
pub(super) fn write_section(
    f: &mut Formatter<'_>,
    title: &str,
    lines: &[impl AsRef<str>],
) -> Result {
    if lines.is_empty() {
        return Ok(());
    }
    let page = Page::of(f);
    writeln!(f)?;
    page.heading(f, title)?;
    for line in lines {
        page.plain(f, 2, line.as_ref())?;
    }
    Ok(())
}

impl Explanation {
    fn write_heading(&self, f: &mut Formatter<'_>) -> Result {
        let (page, node) = (Page::of(f), &self.node);
        let at = format_time(self.plan.at);
        page.heading(f, &format!("{}: {}, at {at}", node.name, verdict_and_reason(node)))?;
        for note in node.notes.iter().filter(|note| note.is_contradiction()) {
            page.paragraph(f, 0, &note.to_string(), AnsiColor::Yellow.on_default())?;
        }
        for line in causes::in_force(self) {
            page.paragraph(f, 0, &line, AnsiColor::Yellow.on_default())?;
        }
        for line in short_answer(self).into_iter().chain(near_expiry(self)) {
            page.plain(f, 0, &line)?;
        }
        let identity = match (&node.claim, &node.pool) {
            (_, Some(pool)) if node.verdict == Verdict::Gone => {
                format!("It belonged to the NodePool {pool}, and no longer exists.")
            }
            _ if node.verdict == Verdict::Gone => "It no longer exists.".into(),
            (Some(claim), Some(pool)) => format!("NodeClaim {claim} of the NodePool {pool}"),
            (Some(claim), None) => format!("NodeClaim {claim}, of no NodePool"),
            (None, _) => "It has no NodeClaim, so Karpenter leaves it alone.".into(),
        };
        page.plain(f, 0, &identity)?;
        page.plain(f, 0, &rules_of(&self.plan.karpenter))?;
        if self.plan.catalog.is_some() {
            let price = node.price.map(|price| format!("It costs {} an hour. ", money(price)));
            let source = prices_from(self.plan.catalog.as_ref(), self.plan.at);
            page.plain(f, 0, &(price.unwrap_or_default() + &source))?;
        }
        Ok(())
    }

    fn write_step(&self, f: &mut Formatter<'_>, step: &Step) -> Result {
        let page = Page::of(f);
        let Step { reason, class, finding } = step;
        let (answer, style) = match finding {
            Finding::Applies(_) => ("yes", Style::new().bold()),
            _ if is_undecided(finding) => ("unknown", Style::new()),
            _ => ("no", Style::new()),
        };
        let why = finding_in_words(finding);
        page.paragraph(f, 2, &format!("{reason} ({class}): {answer}, {why}"), style)?;
        for line in causes::of_step(self, step) {
            page.plain(f, 6, &line)?;
        }
        let Finding::Applies(turn) = finding else { return Ok(()) };

        if let Some(command) = &turn.command {
            page.plain(f, 6, &format!("move: {command}"))?;
            if command.nodes.len() > 1 {
                page.plain(f, 6, &format!("together: {}", some_of(command.nodes.iter(), 6)))?;
            }
        }
        if let Some(position) = turn.position {
            let (number, length, score) = (position.number, position.of, turn.score);
            page.plain(
                f,
                6,
                &format!("queue: place {number} of {length}, with a score of {score}"),
            )?;
        }
        for answer in self.answers.iter().filter(|answer| answer.reason.as_ref() == Some(reason)) {
            page.plain(f, 6, &format!("{} {}", answer.plugin, answer_in_words(answer)))?;
        }
        let is_budget = |blocker: &Blocker| matches!(blocker, Blocker::Budget { .. });
        if turn.position.is_none() {
            page.plain(f, 6, "no budget, PDB, do-not-disrupt or veto holds its start")?;
        } else if self.node.pool.is_some()
            && turn.budgets.iter().all(|usage| !usage.is_active)
            && !turn.blockers.iter().any(is_budget)
        {
            page.plain(f, 6, "no active budget applies to it, so there is no limit")?;
        }
        for usage in &turn.budgets {
            let mark =
                if usage.is_tightest && turn.budgets.len() > 1 { " (the tightest)" } else { "" };
            page.plain(f, 6, &format!("{}{mark}", usage.budget))?;
            page.plain(f, 10, &slots_in_words(usage))?;
        }
        for blocker in &turn.blockers {
            let line = match blocker.until() {
                // The lines above have said when each budget changes.
                Some(time) if !is_budget(blocker) => {
                    format!("blocker: {blocker}, until {}", end_of_wait(time))
                }
                _ => format!("blocker: {blocker}"),
            };
            page.paragraph(f, 6, &line, AnsiColor::Red.on_default())?;
        }
        if turn.blockers.is_empty() {
            page.paragraph(f, 6, "picked", AnsiColor::Green.on_default())?;
        }
        Ok(())
    }

    /// Returns what is known of the node that neither the heading nor a reason has said.
    fn state_lines(&self) -> Vec<String> {
        let node = &self.node;
        let mut lines = Vec::new();
        if node.reason.is_none() {
            lines.extend(node.blockers.iter().map(|blocker| format!("blocker: {blocker}")));
        }
        if self.steps.is_empty()
            && let Some(cause) = &node.cause
        {
            lines.push(cause.to_string());
        }
        lines.extend(causes::of_state(self));
        for note in &node.notes {
            let is_said_elsewhere = note.is_against_consolidation()
                || note.is_contradiction()
                || matches!(note, Note::FitNotChecked { .. } | Note::Waiting(_));
            if !is_said_elsewhere {
                lines.push(note.to_string());
            }
        }
        if let Some(drain) = &node.drain {
            lines.push(drain.to_string());
        }
        lines
    }

    fn plugin_lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for answer in self.answers.iter().filter(|answer| answer.hook == Hook::Reasons) {
            lines.push(format!("{} {}", answer.plugin, answer_in_words(answer)));
        }
        lines.extend(self.facts_read().iter().map(ToString::to_string));
        lines.extend(self.shadow_changes());
        lines
    }

    fn next_change_in_words(&self) -> Option<String> {
        let (time, reason) = self.next_change()?;
        let what = match reason {
            Some(Reason::Expired) => "it expires".into(),
            Some(reason) => format!("the answer on {reason} may change"),
            None if self.startup_timeout() == Some(time) => {
                "Karpenter deletes its NodeClaim if that has still not started".into()
            }
            None => "a plugin's answer may change".into(),
        };
        Some(format!("At {}, {what}.", end_of_wait(time)))
    }

    fn event_lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for event in causes::events(self) {
            let mut line = format!("{} on {}", event.reason, object_of(event));
            if let Some(time) = event.about.last_seen {
                line += &format!(" at {}", format_time(time));
            }
            if !event.message.is_empty() {
                line += &format!(": \"{}\"", event.message);
            }
            lines.push(line);
            if let Some(meaning) = meaning_of_event(self, event) {
                lines.push(format!("-> {meaning}"));
            }
        }
        lines
    }

    /// Returns the facts that the plugins which answered for this node have read in the whole plan,
    /// since a plugin may keep what it read for another node.
    pub(super) fn facts_read(&self) -> Vec<FactUse<'_>> {
        let mut facts = Vec::new();
        for plugin in &self.plan.plugins {
            if !self.answers.iter().any(|answer| answer.plugin == plugin.name) {
                continue;
            }
            facts.extend(plugin.facts.iter().map(|fact| FactUse {
                plugin: &plugin.name,
                name: &fact.name,
                observed_at: fact.observed_at,
                age_seconds:
                    fact.observed_at.map(|time| (self.plan.at - time).num_seconds().max(0)),
                error: fact.error.as_deref(),
            }));
        }
        facts
    }

    /// Says, for each trial of plugins in shadow mode, what it would change for this node.
    pub(super) fn shadow_changes(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for shadow in &self.plan.shadows {
            let plugins = some_of(shadow.plugins.iter(), usize::MAX);
            let effect = match shadow.changes.iter().find(|change| change.actual == self.node) {
                Some(Change { would_be, .. }) => {
                    let why = match (would_be.blockers.first(), &would_be.cause) {
                        (Some(blocker), _) => format!(" ({blocker})"),
                        (None, Some(cause)) => format!(" ({cause})"),
                        (None, None) => String::new(),
                    };
                    format!("would change this verdict to {}{why}", verdict_and_reason(would_be))
                }
                None => "would not change this verdict".into(),
            };
            lines.push(format!("enforcing {plugins}, now in shadow mode, {effect}"));
        }
        lines
    }
}

/// A fact that a plugin has read.
pub(super) struct FactUse<'a> {
    pub(super) plugin: &'a str,
    pub(super) name: &'a str,
    pub(super) observed_at: Option<Time>,
    pub(super) age_seconds: Option<i64>,
    pub(super) error: Option<&'a str>,
}

impl Display for FactUse<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        write!(f, "{} read the fact {}", self.plugin, self.name)?;
        match (self.error, self.age_seconds) {
            (Some(cause), _) => write!(f, ", which is not available: {cause}"),
            (None, Some(age)) => {
                write!(f, ", which is {} old", format_duration(Duration::seconds(age)))
            }
            (None, None) => f.write_str(", whose age the input does not tell"),
        }
    }
}

/// Names the object that an Event is on, as in `Node/a`.
pub(super) fn object_of(event: &Report) -> String {
    format!("{:?}/{}", event.about.kind, event.about.name)
}

/// Rounds the end of a wait up, so that a plan for the time shown no longer has the blocker.
fn end_of_wait(time: Time) -> String {
    format_time(round_up(time))
}

/// Whether the planner did not find out if the reason applies.
pub(super) fn is_undecided(finding: &Finding) -> bool {
    matches!(
        finding,
        Finding::NotReached
            | Finding::DoesNotFit(Note::FitNotChecked { .. })
            | Finding::Absent(Absence::PodsUnknown)
    )
}

pub(super) fn finding_in_words(finding: &Finding) -> String {
    match finding {
        Finding::Absent(absence) => absence.to_string(),
        Finding::DoesNotFit(note) => std::fmt::from_fn(|f| note.write_without_label(f)).to_string(),
        Finding::NotReached => "the node was picked for an earlier reason".into(),
        Finding::Applies(turn) => turn.cause.to_string(),
    }
}

pub(super) fn answer_in_words(answer: &PluginAnswer) -> String {
    match &answer.said {
        Said::Proposes { reasons: proposals } if proposals.is_empty() => "proposes nothing".into(),
        Said::Proposes { reasons: proposals } => {
            let proposals: Vec<_> =
                proposals.iter().map(|(reason, message)| format!("{reason} ({message})")).collect();
            format!("proposes {}", proposals.join(", "))
        }
        Said::Scores { score, weight: 1 } => format!("scores {score}"),
        Said::Scores { score, weight } => format!("scores {score}, times a weight of {weight}"),
        Said::Prepares { steps } if steps.is_empty() => "has nothing to prepare".into(),
        Said::Prepares { steps } => {
            format!("wants to {}", some_of(steps.iter().map(|step| step.task.to_string()), 5))
        }
        Said::Allows => "allows it".into(),
        Said::Denies { message, .. } => format!("vetoes it: {message}"),
        Said::Lapsed { message, at } => {
            format!("would veto it ({message}), but its maxHold ran out at {}", format_time(*at))
        }
        Said::Failed { message } => format!("failed in its {} hook: {message}", answer.hook),
    }
}

/// Says how many of a budget's slots are free, and which nodes use the others.
fn slots_in_words(usage: &BudgetUse) -> String {
    let change =
        usage.changes_at.map(|time| format!(" until {}", format_time(time))).unwrap_or_default();
    if !usage.is_active {
        return format!("not active{change}");
    }
    let is_share = matches!(usage.budget.budget.limit, Limit::Percent(_));
    let total = if is_share { format!(" of {} nodes", usage.total) } else { String::new() };
    let slots = match usage.budget.remaining() {
        0 => "No slot is free".into(),
        1 => "1 slot is free".into(),
        more => format!("{more} slots are free"),
    };
    let mut text = format!("{slots}. It allows {}{total} at once{change}.", usage.budget.limit);
    for (names, what) in
        [(&usage.consumers, "leaving or not ready"), (&usage.picks, "ahead of this node")]
    {
        let (is, uses) =
            if names.len() == 1 { ("is", "uses a slot") } else { ("are", "use a slot each") };
        if !names.is_empty() {
            text += &format!(" {} {is} {what}, and {uses}.", some_of(names.iter(), 5));
        }
    }
    text
}

fn verdict_and_reason(node: &NodePlan) -> String {
    node.reason
        .as_ref()
        .map_or(node.verdict.to_string(), |reason| format!("{} {reason}", node.verdict))
}

/// Returns all that most readers need: why the node goes, or what keeps it and until when.
fn short_answer(explanation: &Explanation) -> Option<String> {
    let node = &explanation.node;
    let Some(blocker) = node.blockers.first() else {
        return match (node.verdict, explanation.subject().and_then(|node| node.why_held())) {
            (Verdict::Disrupt, Some(_)) => Some(format!(
                "This plan does not need mortise's hold on it, so it goes once the controller lifts the hold: {}.",
                node.cause.as_ref()?
            )),
            (Verdict::Disrupt, None) => Some(format!("It goes now: {}.", node.cause.as_ref()?)),
            (Verdict::Keep, Some(why)) => Some(format!(
                "It stays: this plan has no reason to disrupt it, and mortise holds it: {why}."
            )),
            (Verdict::Keep, None) => {
                Some("It stays, as no reason to disrupt it applies now.".into())
            }
            (Verdict::Preparing, _) => Some(format!(
                "It has its slot, and goes once it is prepared: {}.",
                node.preparation.as_ref()?.waits_for()?.with_deadline()
            )),
            (Verdict::Leaving, _) => Some("It is already leaving.".into()),
            _ => None,
        };
    };
    let until = match blocker.until().map(end_of_wait) {
        Some(time) if is_used_up(blocker) => {
            format!(". It waits for a free slot, and the budget allows more from {time}")
        }
        Some(time) => format!(", until {time}"),
        None => String::new(),
    };
    let more = match node.blockers.len() - 1 {
        0 => String::new(),
        1 => " It has one more blocker.".into(),
        more => format!(" It has {more} more blockers."),
    };
    Some(format!("It cannot go now: {blocker}{until}.{more}"))
}

/// Warns of an expiry within a day, since a node that stays or is held would otherwise seem safe.
fn near_expiry(explanation: &Explanation) -> Option<String> {
    let at = explanation.steps.iter().find_map(|step| match step.finding {
        Finding::Absent(Absence::NotExpired { at }) => at,
        _ => None,
    })?;
    let left = at - explanation.plan.at;
    if explanation.node.verdict == Verdict::Disrupt || left > Duration::days(1) {
        return None;
    }
    Some(format!(
        "It expires in {}, at {}. No budget, PDB, do-not-disrupt or veto keeps Karpenter from starting its drain then.",
        format_duration(left),
        format_time(at)
    ))
}
