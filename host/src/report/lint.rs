//! The findings, for people and for scripts.

use std::collections::BTreeMap;
use std::fmt::{Display, Formatter, Result};

use anstyle::{AnsiColor, Style};
use serde::ser::{Serialize, SerializeStruct, Serializer};

use super::columns::Page;
use super::karpenter::rules_of;
use crate::cluster::Counts;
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
    /// Displays as the lint does, with every place that was not checked.
    #[must_use]
    pub fn wide(&self) -> impl Display {
        std::fmt::from_fn(|f| self.write(f, usize::MAX))
    }

    /// Why a lint without findings may not mean that all is well, in words.
    #[must_use]
    pub fn cautions(&self) -> Vec<String> {
        let nothing = (self.read.node_pools == 0).then(|| NO_POOL.into());
        self.remarks.iter().cloned().chain(nothing).collect()
    }

    /// A sentence for each thing that was silenced or not checked, and last the tally.
    pub(super) fn coverage(&self, most_places: usize) -> Vec<String> {
        let place = |file: Option<&str>, line| {
            Location { file: file.unwrap_or("the cluster"), line, column: None }.to_string()
        };
        let mut sentences = Vec::new();
        for SilencedFinding { finding, reason } in &self.silenced {
            let (code, object) = (finding.code, &finding.object);
            let place = place(finding.file.as_deref(), finding.line);
            sentences.push(format!("Silenced: {code} on {object} in {place}: {reason}"));
        }
        let mut places: BTreeMap<&str, Vec<String>> = BTreeMap::new();
        for each in &self.not_checked {
            places.entry(each.what).or_default().push(place(each.file.as_deref(), each.line));
        }
        for (what, places) in places {
            sentences
                .push(format!("Not checked: {what}, in {}", some_of(places.iter(), most_places)));
        }
        let tally = [Severity::Error, Severity::Warning, Severity::Note].map(|severity| {
            let findings = self.findings.iter().filter(|each| each.severity == severity);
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

    fn write(&self, f: &mut Formatter<'_>, most_places: usize) -> Result {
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
            page.paragraph(f, 2, &finding.message, Style::new())?;
            // One fix mends all of a NodePool's flaws, and stands after the last of them.
            let next = self.findings.get(index + 1);
            if next.is_none_or(|next| {
                (&next.file, &next.object, &next.fix)
                    != (&finding.file, &finding.object, &finding.fix)
            }) {
                finding.fix.lines().try_for_each(|line| fix_line(f, line))?;
            }
            writeln!(f)?;
        }
        page.paragraph(f, 0, &rules_of(&self.karpenter), Style::new())?;
        for sentence in self.coverage(most_places) {
            page.paragraph(f, 0, &sentence, Style::new())?;
        }
        match self.read.node_pools {
            0 => page.paragraph(f, 0, NO_POOL, AnsiColor::Yellow.on_default().bold()),
            _ => Ok(()),
        }
    }
}

/// Only comments wrap, so that the rest can be pasted.
fn fix_line(f: &mut Formatter<'_>, line: &str) -> Result {
    let page = Page::of(f);
    let Some(comment) = line.strip_prefix("# ") else {
        return writeln!(f, "    {}", page.styled(line, AnsiColor::Green.on_default()));
    };
    let lines = page.wrap(comment, 6);
    lines.iter().try_for_each(|each| {
        writeln!(
            f,
            "    {}",
            page.styled(&format!("# {}", each.trim_start()), Style::new().dimmed())
        )
    })
}

impl Serialize for Lint {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        let mut document = serializer.serialize_struct("Lint", 6)?;
        document.serialize_field("version", &1)?;
        document.serialize_field("karpenter", &self.karpenter)?;
        document.serialize_field("findings", &self.findings)?;
        document.serialize_field("silenced", &self.silenced)?;
        let Counts { node_pools, node_classes, pdbs, .. } = self.read;
        let checked = serde_json::json!({
            "files": self.files, "nodePools": node_pools, "nodeClasses": node_classes, "pdbs": pdbs, "workloads": self.workloads,
        });
        document.serialize_field("checked", &checked)?;
        document.serialize_field("notChecked", &self.not_checked)?;
        document.end()
    }
}
