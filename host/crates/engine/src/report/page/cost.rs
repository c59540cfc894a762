//! The page of `mortise cost`.

use std::fmt::{Display, Formatter, Result};

use super::{Escaped, head};
use crate::cost::Cost;
use crate::report::cost::{Line, Section, SectionKind, WasteKind};
use crate::text::count;
use crate::time::format_time;

impl Cost {
    /// Returns the page that `mortise cost --html` writes.
    pub fn to_html(&self) -> String {
        Document(self).to_string()
    }
}

struct Document<'a>(&'a Cost);

impl Display for Document<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let cost = self.0;
        head(f, &format!("cost at {}", format_time(cost.at)))?;
        writeln!(f, "<h1>{}</h1>", Escaped(&cost.headline()))?;
        for note in cost.footnotes() {
            writeln!(f, "<p class=\"faint\">{}</p>", Escaped(&note))?;
        }
        let failures =
            cost.plugins.iter().filter_map(|plugin| Some((&plugin.name, plugin.failure.as_ref()?)));
        let failures = failures.map(|(name, failure)| format!("plugin {name:?}: {failure}"));
        for warning in failures.chain(cost.warnings.iter().map(ToString::to_string)) {
            writeln!(f, "<p class=\"warning\">{}</p>", Escaped(&warning))?;
        }
        for Section { kind, lines } in cost.sections() {
            if lines.is_empty() {
                continue;
            }
            let title = match kind {
                SectionKind::Totals => "Waste",
                SectionKind::Blockers => "What blocks it",
                SectionKind::MissedMoves => "What the search misses",
            };
            writeln!(f, "<section><h2>{title}</h2><table class=\"waste\">")?;
            for line in &lines {
                row(f, line)?;
            }
            f.write_str("</table></section>\n")?;
        }
        f.write_str("</body></html>\n")
    }
}

fn row(f: &mut Formatter<'_>, line: &Line<'_>) -> Result {
    // The style sheet names its colours after the reasons of a simulation.
    let class = match line.kind {
        WasteKind::WillSave => "underutilized",
        WasteKind::Blocked => "unhealthy",
        WasteKind::Missed => "drifted",
    };
    write!(
        f,
        "<tr><th scope=\"row\">{}</th><td><i class=\"goes {class}\" style=\"width:{:.1}%\"></i></td><td>{}",
        Escaped(&line.amount),
        line.length * 100.0,
        Escaped(&line.title)
    )?;
    for detail in &line.details {
        write!(f, "<div class=\"faint\">{}</div>", Escaped(detail))?;
    }
    if !line.nodes.is_empty() {
        let (nodes, names) = (count(line.nodes.len(), "node"), line.nodes.join(", "));
        write!(f, "<details><summary>{nodes}</summary>{}</details>", Escaped(&names))?;
    }
    f.write_str("</td></tr>\n")
}
