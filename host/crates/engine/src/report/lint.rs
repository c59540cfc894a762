//! The text of `mortise lint`.

use std::collections::BTreeMap;
use std::fmt::{Display, Formatter, Result};

use anstyle::{AnsiColor, Style};

use super::columns::Page;
use super::karpenter::rules_of;
use crate::input::Location;
use crate::lint::{Lint, Severity, SilencedFinding};
use crate::text::{count, some_of};

const NO_POOL: &str = "No NodePool was found that could be read, so no budget was checked.";

impl Display for Severity {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        f.write_str(match self {
            Self::Note => "note",
            Self::Warning => "warning",
            Self::Error => "error",
        })
    }
}

impl Display for Lint {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        self.write(f, 5)
    }
}

impl Lint {
    /// Displays as the lint does, with every file that was not checked.
    #[must_use]
    pub fn wide(&self) -> impl Display {
        std::fmt::from_fn(|f| self.write(f, usize::MAX))
    }

    /// Returns the reasons why a lint without findings may not mean that all is well.
    #[must_use]
    pub fn cautions(&self) -> Vec<String> {
        let mut cautions = self.remarks.clone();
        if self.read.node_pools == 0 {
            cautions.push(NO_POOL.into());
        }
        cautions
    }

    /// Returns a sentence for each thing that was silenced or not checked, and last the totals.
    pub(super) fn coverage(&self, most_locations: usize) -> Vec<String> {
        let location = |file: Option<&str>, line| {
            Location { file: file.unwrap_or("the cluster"), line, column: None }.to_string()
        };
        let mut sentences = Vec::new();
        for SilencedFinding { finding, reason } in &self.silenced {
            let (code, object) = (finding.code, &finding.object);
            let location = location(finding.file.as_deref(), finding.line);
            sentences.push(format!("Silenced: {code} on {object} in {location}: {reason}"));
        }
        let mut locations: BTreeMap<&str, Vec<String>> = BTreeMap::new();
        for skipped in &self.not_checked {
            locations
                .entry(skipped.what)
                .or_default()
                .push(location(skipped.file.as_deref(), skipped.line));
        }
        for (what, locations) in locations {
            sentences.push(format!(
                "Not checked: {what}, in {}",
                some_of(locations.iter(), most_locations)
            ));
        }
        let tally = [Severity::Error, Severity::Warning, Severity::Note].map(|severity| {
            let findings = self.findings.iter().filter(|finding| finding.severity == severity);
            count(findings.count(), &severity.to_string())
        });
        let files = if self.files > 1 {
            format!("; looked at {} files", self.files)
        } else {
            String::new()
        };
        let workloads = count(self.workloads, "workload");
        sentences.push(format!("{}, in {workloads}, {}{files}", tally.join(", "), self.read));
        sentences
    }

    fn write(&self, f: &mut Formatter<'_>, most_locations: usize) -> Result {
        let page = Page::of(f);
        for (index, finding) in self.findings.iter().enumerate() {
            let colour = match finding.severity {
                Severity::Note => AnsiColor::Cyan,
                Severity::Warning => AnsiColor::Yellow,
                Severity::Error => AnsiColor::Red,
            };
            let heading = page.styled(
                &format!("{}[{}]", finding.severity, finding.code),
                colour.on_default().bold(),
            );
            writeln!(f, "{heading} {}", page.styled(&finding.object, Style::new().bold()))?;
            if let Some((file, line)) = finding.file.as_ref().zip(finding.line) {
                writeln!(f, "  {}", page.styled(&format!("{file}:{line}"), Style::new().dimmed()))?;
            }
            page.plain(f, 2, &finding.message)?;
            // One fix mends all of a NodePool's flaws, and stands after the last of them.
            let next = self.findings.get(index + 1);
            if next.is_none_or(|next| {
                (&next.file, &next.object, &next.fix)
                    != (&finding.file, &finding.object, &finding.fix)
            }) {
                for line in finding.fix.lines() {
                    write_line_of_fix(f, line)?;
                }
            }
            writeln!(f)?;
        }
        page.plain(f, 0, &rules_of(&self.karpenter))?;
        for sentence in self.coverage(most_locations) {
            page.plain(f, 0, &sentence)?;
        }
        if self.read.node_pools == 0 {
            page.paragraph(f, 0, NO_POOL, AnsiColor::Yellow.on_default().bold())?;
        }
        Ok(())
    }
}

/// Only the comments of a fix wrap, so that the rest can be pasted.
fn write_line_of_fix(f: &mut Formatter<'_>, line: &str) -> Result {
    let page = Page::of(f);
    let Some(comment) = line.strip_prefix("# ") else {
        return writeln!(f, "    {}", page.styled(line, AnsiColor::Green.on_default()));
    };
    for part in page.wrap(comment, 6) {
        let part = format!("# {}", part.trim_start());
        writeln!(f, "    {}", page.styled(&part, Style::new().dimmed()))?;
    }
    Ok(())
}
