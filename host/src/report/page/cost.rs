//! The page of `mortise cost`.

use std::fmt::{Display, Formatter, Result};

use super::{Escaped, head};
use crate::cost::Cost;
use crate::report::cost::{Line, Section};
use crate::text::count;
use crate::time::format_time;

/// For each of the three parts, its heading and the class that gives its colour.
const PARTS: [(&str, &str); 3] = [
    ("Waste", "underutilized"),
    ("What blocks it", "unhealthy"),
    ("What the search misses", "drifted"),
];

impl Cost {
    /// As `mortise cost --html` writes it.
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
        let failures = cost.plugins.iter().filter_map(|it| Some((&it.name, it.failure.as_ref()?)));
        let failures = failures.map(|(name, failure)| format!("plugin {name:?}: {failure}"));
        for warning in failures.chain(cost.warnings.iter().map(ToString::to_string)) {
            writeln!(f, "<p class=\"warning\">{}</p>", Escaped(&warning))?;
        }
        for (part, Section { lines, .. }) in cost.sections().iter().enumerate() {
            if lines.is_empty() {
                continue;
            }
            writeln!(f, "<section><h2>{}</h2><table class=\"waste\">", PARTS[part].0)?;
            for (place, line) in lines.iter().enumerate() {
                // The first section has one line for each part.
                row(f, line, PARTS[if part == 0 { place } else { part }].1)?;
            }
            f.write_str("</table></section>\n")?;
        }
        f.write_str("</body></html>\n")
    }
}

fn row(f: &mut Formatter<'_>, line: &Line<'_>, class: &str) -> Result {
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
