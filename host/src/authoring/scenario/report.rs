//! The result of `plugin test`.

use std::fmt::{Display, Formatter, Result};

use anstyle::{AnsiColor, Style};
use serde::Serialize;

use super::Size;
use crate::authoring::profile::page;

/// Of a scenario that passed. One that failed shows its whole log.
const MOST_LOG_LINES: usize = 10;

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
    pub(super) place: String,
    /// Empty if it passed.
    pub(super) differences: Vec<Difference>,
    pub(super) fuel: u64,
    pub(super) memory: u64,
    pub(super) log: Vec<String>,
}

#[derive(Serialize, schemars::JsonSchema)]
pub(super) struct Difference {
    pub(super) subject: String,
    pub(super) place: String,
    pub(super) expected: String,
    pub(super) got: String,
}

impl TestReport {
    pub(super) fn new(scenarios: Vec<Outcome>, forecast: Option<Forecast>) -> Self {
        let passed = scenarios.iter().filter(|scenario| scenario.differences.is_empty()).count();
        Self { passed, failed: scenarios.len() - passed, scenarios, forecast }
    }

    /// Whether every scenario did, and the plugin held up at the size that was asked for.
    pub fn has_passed(&self) -> bool {
        self.failed == 0 && self.forecast.as_ref().is_none_or(|each| each.failure.is_none())
    }
}

impl Display for TestReport {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let (page, dimmed) = (page(f), Style::new().dimmed());
        let (green, red) = (AnsiColor::Green.on_default(), AnsiColor::Red.on_default());
        for Outcome { name, place, differences, fuel, memory, log } in &self.scenarios {
            let (mark, style) =
                if differences.is_empty() { ("ok  ", green) } else { ("FAIL", red.bold()) };
            let title = if name.is_empty() { place } else { name };
            writeln!(f, "{} {}", page.styled(mark, style), page.styled(title, Style::new()))?;
            for Difference { subject, place, expected, got } in differences {
                page.paragraph(f, 5, &format!("{subject} ({place})"), Style::new())?;
                page.paragraph(f, 7, &format!("expected {expected}"), green)?;
                page.paragraph(f, 7, &format!("got      {got}"), red)?;
            }
            let shown =
                if differences.is_empty() { log.len().min(MOST_LOG_LINES) } else { log.len() };
            log[..shown].iter().try_for_each(|line| page.paragraph(f, 5, line, Style::new()))?;
            if shown < log.len() {
                page.paragraph(
                    f,
                    5,
                    &format!("({} more lines; -o json has all)", log.len() - shown),
                    dimmed,
                )?;
            }
            if *memory > 0 {
                page.paragraph(
                    f,
                    5,
                    &format!("fuel {fuel}, memory {}Ki", memory.div_ceil(1024)),
                    dimmed,
                )?;
            }
        }
        writeln!(f, "\n{} passed, {} failed", self.passed, self.failed)?;
        let Some(Forecast { scenario, size, fuel, fuel_limit, memory, failure }) = &self.forecast
        else {
            return Ok(());
        };
        let setting = format!(
            "With {} nodes and {} pods like those of \"{scenario}\"",
            size.nodes, size.pods
        );
        let (text, style) = match failure {
            Some(failure) => (format!("{setting}, {failure}"), red),
            None => {
                let (percent, memory) =
                    (fuel.saturating_mul(100).div_ceil(*fuel_limit), memory.div_ceil(1 << 20));
                let used = format!(
                    "{fuel} fuel, which is {percent}% of its limit, and {memory}Mi of memory"
                );
                (format!("{setting}, a plan takes {used}."), Style::new())
            }
        };
        page.paragraph(f, 0, &text, style)
    }
}
