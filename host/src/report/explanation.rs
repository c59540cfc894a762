//! The explanation of one node, for people and for scripts.

use std::fmt::{Display, Formatter, Result};

use anstyle::{AnsiColor, Style};
use serde::{Serialize, Serializer};

use super::advice::{advice, meaning_of_event, unknowns};
use super::causes;
use super::columns::Page;
use super::json::{self, Held};
use super::karpenter::rules_of;
use super::nodes::is_used_up;
use super::prices::{CatalogEntry, catalog_entry, money, prices_from};
use crate::cluster::Reason;
use crate::karpenter::Karpenter;
use crate::plan::{
    Change, Explanation, Finding, Hook, Note, Place, PluginAnswer, Said, Step, Verdict,
};
use crate::rules::{Absence, BudgetUse, Wait};
use crate::text::some_of;
use crate::time::{Duration, format_duration, format_time};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Document<'a> {
    version: u32,
    at: String,
    karpenter: &'a Karpenter,
    catalog: Option<CatalogEntry<'a>>,
    node: json::Node<'a>,
    details: Vec<String>,
    in_force: Vec<String>,
    waits_for: Option<Wait>,
    reasons: Vec<ReasonEntry<'a>>,
    plugins: Vec<AnswerEntry<'a>>,
    facts: Vec<FactEntry<'a>>,
    shadow: Vec<String>,
    next_change: Option<String>,
    advice: Vec<String>,
    events: Vec<EventEntry<'a>>,
    unknown: Vec<&'static str>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ReasonEntry<'a> {
    name: &'a str,
    class: String,
    /// `None` where it was not reached.
    applies: Option<bool>,
    why: String,
    details: Vec<String>,
    command: Option<json::CommandEntry<'a>>,
    score: i64,
    place: Option<usize>,
    queue_length: Option<usize>,
    budgets: Vec<BudgetEntry<'a>>,
    blockers: Vec<Held<'a>>,
}

#[derive(Serialize)]
struct BudgetEntry<'a> {
    budget: String,
    active: bool,
    tightest: bool,
    total: u32,
    allowed: u32,
    remaining: u32,
    consumers: &'a [std::sync::Arc<str>],
    picks: &'a [std::sync::Arc<str>],
}

#[derive(Serialize)]
struct AnswerEntry<'a> {
    name: &'a str,
    hook: String,
    reason: Option<&'a str>,
    answer: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct FactEntry<'a> {
    plugin: &'a str,
    name: &'a str,
    observed_at: Option<String>,
    age_seconds: Option<i64>,
    error: Option<&'a str>,
}

impl Display for FactEntry<'_> {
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

#[derive(Serialize)]
struct EventEntry<'a> {
    object: String,
    reason: &'a str,
    at: Option<String>,
    message: &'a str,
    meaning: Option<String>,
}

impl Serialize for Explanation {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        let plugins = self.answers.iter().map(|answer| AnswerEntry {
            name: &answer.plugin,
            hook: answer.hook.to_string(),
            reason: answer.reason.as_ref().map(|reason| reason.name()),
            answer: said(answer),
        });
        let document = Document {
            version: 1,
            at: format_time(self.plan.at),
            karpenter: &self.plan.karpenter,
            catalog: self.plan.catalog.as_ref().map(catalog_entry),
            node: json::node(&self.node),
            details: causes::of_state(self),
            in_force: causes::in_force(self),
            waits_for: self.waits_for(),
            reasons: self.steps.iter().map(|step| reason_entry(self, step)).collect(),
            plugins: plugins.collect(),
            facts: self.facts(),
            shadow: self.shadow_changes(),
            next_change: self.next_change().map(|(time, _)| json::end_of_wait(time)),
            advice: advice(self),
            events: self.events(),
            unknown: unknowns(self),
        };
        document.serialize(serializer)
    }
}

fn reason_entry<'a>(
    explanation: &Explanation,
    step @ Step { reason, class, finding }: &'a Step,
) -> ReasonEntry<'a> {
    let turn = if let Finding::Applies(turn) = finding { Some(turn) } else { None };
    let budgets = turn.iter().flat_map(|turn| &turn.budgets).map(|each| BudgetEntry {
        budget: each.budget.to_string(),
        active: each.is_active,
        tightest: each.is_tightest,
        total: each.total,
        allowed: each.budget.limit,
        remaining: each.budget.remaining(),
        consumers: &each.consumers,
        picks: &each.picks,
    });
    ReasonEntry {
        name: reason.name(),
        class: class.to_string(),
        applies: (!is_open(finding)).then_some(turn.is_some()),
        why: why(finding),
        details: causes::of_step(explanation, step),
        command: turn.and_then(|turn| turn.command.as_deref()).map(json::command),
        score: turn.map_or(0, |turn| turn.score),
        place: turn.and_then(|turn| Some(turn.place?.number)),
        queue_length: turn.and_then(|turn| Some(turn.place?.of)),
        budgets: budgets.collect(),
        blockers: turn.iter().flat_map(|turn| &turn.blockers).map(json::held).collect(),
    }
}

/// The planner did not find out whether the reason applies.
fn is_open(finding: &Finding) -> bool {
    matches!(
        finding,
        Finding::NotReached
            | Finding::Misfit(Note::FitNotChecked { .. })
            | Finding::Absent(Absence::PodsUnknown)
    )
}

fn why(finding: &Finding) -> String {
    match finding {
        Finding::Absent(absence) => absence.to_string(),
        Finding::Misfit(note) => note.to_string().trim_start_matches("not Underutilized: ").into(),
        Finding::NotReached => "the node was picked for an earlier reason".into(),
        Finding::Applies(turn) => turn.cause.to_string(),
    }
}

fn said(answer: &PluginAnswer) -> String {
    match &answer.said {
        Said::Proposes { reasons: proposals } if proposals.is_empty() => "proposes nothing".into(),
        Said::Proposes { reasons: proposals } => {
            let proposals: Vec<_> =
                proposals.iter().map(|(reason, message)| format!("{reason} ({message})")).collect();
            format!("proposes {}", proposals.join(", "))
        }
        Said::Scores { score, weight: 1 } => format!("scores {score}"),
        Said::Scores { score, weight } => format!("scores {score}, times a weight of {weight}"),
        Said::Allows => "allows it".into(),
        Said::Denies { message, .. } => format!("vetoes it: {message}"),
        Said::Lapsed { message, at } => {
            format!("would veto it ({message}), but its maxHold ran out at {}", format_time(*at))
        }
        Said::Failed { message } => format!("failed in its {} hook: {message}", answer.hook),
    }
}

fn arithmetic(each: &BudgetUse) -> String {
    let change =
        each.changes_at.map(|time| format!(" until {}", format_time(time))).unwrap_or_default();
    if !each.is_active {
        return format!("not active{change}");
    }
    let is_share = matches!(each.budget.budget.limit, crate::cluster::Limit::Percent(_));
    let total = if is_share { format!(" of {} nodes", each.total) } else { String::new() };
    let slots = match each.budget.remaining() {
        0 => "No slot is free".into(),
        1 => "1 slot is free".into(),
        more => format!("{more} slots are free"),
    };
    let mut text = format!("{slots}. It allows {}{total} at once{change}.", each.budget.limit);
    for (names, what) in
        [(&each.consumers, "leaving or not ready"), (&each.picks, "ahead of this node")]
    {
        let (is, uses) =
            if names.len() == 1 { ("is", "uses a slot") } else { ("are", "use a slot each") };
        if !names.is_empty() {
            text += &format!(" {} {is} {what}, and {uses}.", some_of(names.iter(), 5));
        }
    }
    text
}

impl Explanation {
    /// A plugin may keep what it read for another node, so these are of the whole plan.
    fn facts(&self) -> Vec<FactEntry<'_>> {
        let asked = self
            .plan
            .plugins
            .iter()
            .filter(|plugin| self.answers.iter().any(|each| each.plugin == plugin.name));
        let reads = asked.flat_map(|plugin| plugin.facts.iter().map(move |fact| (plugin, fact)));
        let entries = reads.map(|(plugin, fact)| FactEntry {
            plugin: &plugin.name,
            name: &fact.name,
            observed_at: fact.observed_at.map(format_time),
            age_seconds: fact.observed_at.map(|time| (self.plan.at - time).num_seconds().max(0)),
            error: fact.error.as_deref(),
        });
        entries.collect()
    }

    fn shadow_changes(&self) -> Vec<String> {
        let changes = self.plan.shadows.iter().map(|shadow| {
            let plugins = some_of(shadow.plugins.iter(), usize::MAX);
            match shadow.changes.iter().find(|change| change.actual == self.node) {
                Some(Change { would_be: node, .. }) => {
                    let why = node
                        .blockers
                        .first()
                        .map(ToString::to_string)
                        .or(node.cause.as_ref().map(ToString::to_string));
                    format!(
                        "enforcing {plugins}, now in shadow mode, would change this verdict to {}{}",
                        outcome(node),
                        why.map(|why| format!(" ({why})")).unwrap_or_default()
                    )
                }
                None => format!("enforcing {plugins}, now in shadow mode, would not change this verdict"),
            }
        });
        changes.collect()
    }

    fn events(&self) -> Vec<EventEntry<'_>> {
        let events = causes::events(self).into_iter().map(|report| EventEntry {
            reason: &report.reason,
            object: format!("{:?}/{}", report.about.kind, report.about.name),
            at: report.about.last_seen.map(format_time),
            message: &report.message,
            meaning: meaning_of_event(self, &report.message),
        });
        events.collect()
    }

    fn step(&self, f: &mut Formatter<'_>, step @ Step { reason, class, finding }: &Step) -> Result {
        let page = Page::of(f);
        let details = |f: &mut Formatter<'_>| {
            causes::of_step(self, step)
                .iter()
                .try_for_each(|line| page.paragraph(f, 6, line, Style::new()))
        };
        let Finding::Applies(turn) = finding else {
            let verb = if is_open(finding) { "unknown" } else { "no" };
            page.paragraph(
                f,
                2,
                &format!("{reason} ({class}): {verb}, {}", why(finding)),
                Style::new(),
            )?;
            return details(f);
        };
        page.paragraph(
            f,
            2,
            &format!("{reason} ({class}): yes, {}", turn.cause),
            Style::new().bold(),
        )?;
        details(f)?;
        if let Some(command) = &turn.command {
            page.paragraph(f, 6, &format!("move: {command}"), Style::new())?;
            if command.nodes.len() > 1 {
                page.paragraph(
                    f,
                    6,
                    &format!("together: {}", some_of(command.nodes.iter(), 6)),
                    Style::new(),
                )?;
            }
        }
        if let Some(Place { number: place, of: length }) = turn.place {
            page.paragraph(
                f,
                6,
                &format!("queue: place {place} of {length}, with a score of {}", turn.score),
                Style::new(),
            )?;
        }
        for answer in self.answers.iter().filter(|answer| answer.reason.as_ref() == Some(reason)) {
            page.paragraph(f, 6, &format!("{} {}", answer.plugin, said(answer)), Style::new())?;
        }
        if turn.place.is_none() {
            page.paragraph(
                f,
                6,
                "no budget, PDB, do-not-disrupt or veto holds its start",
                Style::new(),
            )?;
        } else if self.node.pool.is_some()
            && turn.budgets.iter().all(|each| !each.is_active)
            && turn.blockers.iter().all(|each| each.kind() != "budget")
        {
            page.paragraph(f, 6, "no active budget binds it, so there is no limit", Style::new())?;
        }
        for each in &turn.budgets {
            let mark =
                if each.is_tightest && turn.budgets.len() > 1 { " (the tightest)" } else { "" };
            page.paragraph(f, 6, &format!("{}{mark}", each.budget), Style::new())?;
            page.paragraph(f, 10, &arithmetic(each), Style::new())?;
        }
        for blocker in &turn.blockers {
            let until = blocker
                .until()
                .filter(|_| blocker.kind() != "budget")
                .map(|time| format!(", until {}", json::end_of_wait(time)));
            page.paragraph(
                f,
                6,
                &format!("blocker: {blocker}{}", until.unwrap_or_default()),
                AnsiColor::Red.on_default(),
            )?;
        }
        if turn.blockers.is_empty() {
            page.paragraph(f, 6, "picked", AnsiColor::Green.on_default())
        } else {
            Ok(())
        }
    }
}

fn outcome(node: &crate::plan::NodePlan) -> String {
    node.reason
        .as_ref()
        .map_or(node.verdict.to_string(), |reason| format!("{} {reason}", node.verdict))
}

/// All that most readers need: why it goes, or what keeps it and until when.
fn answer(explanation: &Explanation) -> Option<String> {
    let node = &explanation.node;
    let Some(blocker) = node.blockers.first() else {
        return match (node.verdict, explanation.subject().and_then(|node| node.why_held())) {
            (Verdict::Disrupt, Some(_)) => Some(format!(
                "This plan has no need for that hold, and it goes once that is lifted: {}.",
                node.cause.as_ref()?
            )),
            (Verdict::Disrupt, None) => Some(format!("It goes now: {}.", node.cause.as_ref()?)),
            (Verdict::Keep, Some(why)) => Some(format!(
                "It stays: this plan has no reason to disrupt it, and mortise holds it: {why}."
            )),
            (Verdict::Keep, None) => {
                Some("It stays, as no reason to disrupt it applies now.".into())
            }
            (Verdict::Leaving, _) => Some("It is already leaving.".into()),
            _ => None,
        };
    };
    let until = blocker.until().map(json::end_of_wait).map(|time| match is_used_up(blocker) {
        true => format!(". It waits for a free slot, and the budget allows more from {time}"),
        false => format!(", until {time}"),
    });
    let more = match node.blockers.len() - 1 {
        0 => String::new(),
        1 => " It has one more blocker.".into(),
        more => format!(" It has {more} more blockers."),
    };
    Some(format!("It cannot go now: {blocker}{}.{more}", until.unwrap_or_default()))
}

/// Without it, a node that stays or is held would read as safe.
fn near_expiry(explanation: &Explanation) -> Option<String> {
    let at = explanation.steps.iter().find_map(|step| match step.finding {
        Finding::Absent(Absence::NotExpired { at }) => at,
        _ => None,
    })?;
    let left = at - explanation.plan.at;
    (explanation.node.verdict != Verdict::Disrupt && left <= Duration::days(1)).then(|| {
        format!(
            "It expires in {}, at {}. No budget, PDB, do-not-disrupt or veto keeps Karpenter from starting its drain then.",
            format_duration(left),
            format_time(at)
        )
    })
}

fn section(
    f: &mut Formatter<'_>,
    title: &str,
    lines: impl IntoIterator<Item = impl AsRef<str>>,
) -> Result {
    let (page, mut lines) = (Page::of(f), lines.into_iter().peekable());
    if lines.peek().is_some() {
        writeln!(f)?;
        page.paragraph(f, 0, title, Style::new().bold())?;
    }
    lines.try_for_each(|line| page.paragraph(f, 2, line.as_ref(), Style::new()))
}

/// As `mortise explain` prints it, at the formatter's width if that has one. With `{:#}` it is in colour.
impl Display for Explanation {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let (page, node) = (Page::of(f), &self.node);
        page.paragraph(
            f,
            0,
            &format!("{}: {}, at {}", node.name, outcome(node), format_time(self.plan.at)),
            Style::new().bold(),
        )?;
        for note in node.notes.iter().filter(|note| note.is_contradiction()) {
            page.paragraph(f, 0, &note.to_string(), AnsiColor::Yellow.on_default())?;
        }
        for line in causes::in_force(self) {
            page.paragraph(f, 0, &line, AnsiColor::Yellow.on_default())?;
        }
        for line in answer(self).into_iter().chain(near_expiry(self)) {
            page.paragraph(f, 0, &line, Style::new())?;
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
        page.paragraph(f, 0, &identity, Style::new())?;
        page.paragraph(f, 0, &rules_of(&self.plan.karpenter), Style::new())?;
        if self.plan.catalog.is_some() {
            let price = node.price.map(|price| format!("It costs {} an hour. ", money(price)));
            let source = prices_from(self.plan.catalog.as_ref(), self.plan.at);
            page.paragraph(f, 0, &(price.unwrap_or_default() + &source), Style::new())?;
        }
        if !self.steps.is_empty() {
            writeln!(f)?;
            page.paragraph(
                f,
                0,
                "Reasons, in the order in which they are tried",
                Style::new().bold(),
            )?;
            self.steps.iter().try_for_each(|step| self.step(f, step))?;
        }
        let held = node
            .blockers
            .iter()
            .filter(|_| node.reason.is_none())
            .map(|blocker| format!("blocker: {blocker}"));
        let under_way =
            node.cause.iter().filter(|_| self.steps.is_empty()).map(ToString::to_string);
        let notes = node.notes.iter().filter(|note| {
            !note.is_against_consolidation()
                && !note.is_contradiction()
                && !matches!(note, Note::FitNotChecked { .. } | Note::Waiting(_))
        });
        section(
            f,
            if self.steps.is_empty() { "Where it stands" } else { "Also" },
            held.chain(under_way)
                .chain(causes::of_state(self))
                .chain(notes.map(Note::to_string))
                .chain(node.drain.iter().map(ToString::to_string)),
        )?;
        let proposals = self.answers.iter().filter(|answer| answer.hook == Hook::Reasons);
        section(
            f,
            "Plugins",
            proposals
                .map(|answer| format!("{} {}", answer.plugin, said(answer)))
                .chain(self.facts().iter().map(FactEntry::to_string))
                .chain(self.shadow_changes()),
        )?;
        let next = self.next_change().map(|(time, reason)| {
            let what = match reason {
                Some(Reason::Expired) => "it expires".into(),
                Some(reason) => format!("the answer on {reason} may change"),
                None if self.startup_timeout() == Some(time) => {
                    "Karpenter deletes its NodeClaim if that is still at this step".into()
                }
                None => "a plugin's answer may change".into(),
            };
            format!("At {}, {what}.", json::end_of_wait(time))
        });
        section(f, "Next change by the clock", next)?;
        section(f, "What you can do", advice(self))?;
        let events = self.events().into_iter().flat_map(
            |EventEntry { object, reason, at, message, meaning }| {
                let said = format!(
                    "{reason} on {object}{}{}",
                    at.map(|at| format!(" at {at}")).unwrap_or_default(),
                    if message.is_empty() { String::new() } else { format!(": \"{message}\"") }
                );
                [Some(said), meaning.map(|meaning| format!("-> {meaning}"))].into_iter().flatten()
            },
        );
        section(f, "Karpenter's Events", events)?;
        section(f, "What a snapshot cannot know", unknowns(self))
    }
}
