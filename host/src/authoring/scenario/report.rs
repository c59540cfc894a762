//! The result of `plugin test`.

use std::fmt::{Display, Formatter, Result};

use anstyle::{AnsiColor, Style};
use serde::Serialize;

use super::Size;
use crate::authoring::profile::page;

/// A scenario that passed shows this much of its log. One that failed shows all of it.
const MOST_LOG_LINES: usize = 10;

const GREEN: Style = AnsiColor::Green.on_default();
const RED: Style = AnsiColor::Red.on_default();
const DIMMED: Style = Style::new().dimmed();

/// How each scenario went.
#[derive(Serialize, schemars::JsonSchema)]
pub struct TestReport {
    passed: usize,
    failed: usize,
    scenarios: Vec<Outcome>,
    #[serde(skip_serializing_if = "Option::is_none")]
    forecast: Option<Forecast>,
}

/// What the plugin used on a scenario that was grown to a size.
#[derive(Serialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Forecast {
    pub(super) scenario: String,
    #[serde(flatten)]
    pub(super) size: Size,
    pub(super) fuel: u64,
    pub(super) fuel_limit: u64,
    pub(super) memory: u64,
    pub(super) failure: Option<String>,
}

#[derive(Default, Serialize, schemars::JsonSchema)]
pub(super) struct Outcome {
    pub(super) name: String,
    #[serde(rename = "place")]
    pub(super) location: String,
    /// The list is empty if the scenario passed.
    pub(super) differences: Vec<Difference>,
    pub(super) fuel: u64,
    pub(super) memory: u64,
    pub(super) log: Vec<String>,
}

#[derive(Serialize, schemars::JsonSchema)]
pub(super) struct Difference {
    pub(super) subject: String,
    #[serde(rename = "place")]
    pub(super) location: String,
    pub(super) expected: String,
    pub(super) got: String,
}

impl TestReport {
    pub(super) fn new(scenarios: Vec<Outcome>, forecast: Option<Forecast>) -> Self {
        let passed = scenarios.iter().filter(|scenario| scenario.differences.is_empty()).count();
        Self { passed, failed: scenarios.len() - passed, scenarios, forecast }
    }

    /// Returns whether every scenario passed, and the plugin held up at the size that was asked for.
    pub fn has_passed(&self) -> bool {
        self.failed == 0 && self.forecast.as_ref().is_none_or(|forecast| forecast.failure.is_none())
    }
}

impl Display for TestReport {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        for outcome in &self.scenarios {
            outcome.fmt(f)?;
        }
        writeln!(f, "\n{} passed, {} failed", self.passed, self.failed)?;
        match &self.forecast {
            Some(forecast) => forecast.fmt(f),
            None => Ok(()),
        }
    }
}

impl Display for Outcome {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let Self { name, location, differences, fuel, memory, log } = self;
        let page = page(f);
        let (mark, style, shown_lines) = if differences.is_empty() {
            ("ok  ", GREEN, log.len().min(MOST_LOG_LINES))
        } else {
            ("FAIL", RED.bold(), log.len())
        };
        let title = if name.is_empty() { location } else { name };
        writeln!(f, "{} {}", page.styled(mark, style), page.styled(title, Style::new()))?;
        for Difference { subject, location, expected, got } in differences {
            page.paragraph(f, 5, &format!("{subject} ({location})"), Style::new())?;
            page.paragraph(f, 7, &format!("expected {expected}"), GREEN)?;
            page.paragraph(f, 7, &format!("got      {got}"), RED)?;
        }
        for line in &log[..shown_lines] {
            page.paragraph(f, 5, line, Style::new())?;
        }
        if shown_lines < log.len() {
            let note = format!("({} more lines; -o json has all)", log.len() - shown_lines);
            page.paragraph(f, 5, &note, DIMMED)?;
        }
        if *memory > 0 {
            let usage = format!("fuel {fuel}, memory {}Ki", memory.div_ceil(1024));
            page.paragraph(f, 5, &usage, DIMMED)?;
        }
        Ok(())
    }
}

impl Display for Forecast {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let Self { scenario, size: Size { nodes, pods }, fuel, fuel_limit, memory, failure } = self;
        let page = page(f);
        let setting = format!("With {nodes} nodes and {pods} pods like those of \"{scenario}\"");
        if let Some(failure) = failure {
            return page.paragraph(f, 0, &format!("{setting}, {failure}"), RED);
        }
        let percent = fuel.saturating_mul(100).div_ceil(*fuel_limit);
        let mebibytes = memory.div_ceil(1 << 20);
        let used =
            format!("{fuel} fuel, which is {percent}% of its limit, and {mebibytes}Mi of memory");
        page.paragraph(f, 0, &format!("{setting}, a plan takes {used}."), Style::new())
    }
}
