//! A simulation or a cost as one HTML page, which has no script and loads nothing.

mod chart;
mod cost;
mod escaped;

use std::collections::BTreeSet;
use std::fmt::{Display, Formatter, Result};

use super::simulation::{NamedRun, NodeLine, NodeList, SimulationReport, SummaryRow, node_lists};
use crate::cluster::Reason;
use crate::text::some_of;
use chart::Chart;
use escaped::Escaped;

/// A list that is longer than this starts folded up.
const LONGEST_OPEN_LIST: usize = 8;

impl SimulationReport<'_> {
    /// Returns the page that `mortise simulate --html` writes.
    pub fn to_html(&self) -> String {
        Document(self).to_string()
    }
}

fn head(f: &mut Formatter<'_>, title: &str) -> Result {
    write!(
        f,
        "<!doctype html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <title>mortise: {}</title>\n<style>\n{}</style></head><body>\n",
        Escaped(title),
        include_str!("style.css"),
    )
}

struct Document<'a>(&'a SimulationReport<'a>);

impl Display for Document<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let report = self.0;
        let headline = report.headline();
        head(f, &headline)?;
        write!(
            f,
            "<header><div><h1>Simulated {}</h1>\n<p class=\"faint\">Times are in UTC. Open a row to see why its nodes go or stay.</p>",
            Escaped(&headline),
        )?;
        let reasons = self.reasons();
        chart::legend(f, &reasons, &self.0.first().calendar.karpenter)?;
        self.warnings(f)?;
        f.write_str("</div>")?;
        self.summary(f)?;
        f.write_str("</header>\n")?;
        for NamedRun { config, run } in &report.runs {
            let plugins = if run.plugins.is_empty() {
                "no plugins".into()
            } else {
                some_of(run.plugins.iter(), 12)
            };
            writeln!(
                f,
                "<section><h2>{} <span class=\"faint\">{}</span></h2>",
                Escaped(config),
                Escaped(&plugins)
            )?;
            Chart::new(run, &reasons).fmt(f)?;
            for list in node_lists(run) {
                write_list(f, &list)?;
            }
            f.write_str("</section>\n")?;
        }
        f.write_str("<section><h2>Assumptions</h2><ul>")?;
        for assumption in report.assumptions() {
            writeln!(f, "<li>{}</li>", Escaped(&assumption))?;
        }
        f.write_str("</ul></section></body></html>\n")
    }
}

impl Document<'_> {
    /// Returns the reasons of all runs together, so that a reason has one colour throughout.
    fn reasons(&self) -> Vec<&Reason> {
        let mut reasons = BTreeSet::new();
        for life in self.0.simulations().flat_map(|run| &run.lives) {
            reasons.extend(life.held_periods.iter().map(|period| &period.reason));
            if let Some(disruption) = &life.disruption {
                reasons.extend(&disruption.reason);
            }
        }
        reasons.into_iter().collect()
    }

    fn warnings(&self, f: &mut Formatter<'_>) -> Result {
        let mut warnings = BTreeSet::new();
        for run in self.0.simulations() {
            for failure in &run.failures {
                warnings.insert(format!("plugin {:?}: {}", failure.plugin, failure.what));
            }
            warnings.extend(run.warnings.iter().map(ToString::to_string));
        }
        for warning in warnings {
            writeln!(f, "<p class=\"warning\">{}</p>", Escaped(&warning))?;
        }
        Ok(())
    }

    fn summary(&self, f: &mut Formatter<'_>) -> Result {
        f.write_str("<table class=\"summary\"><tr><td></td>")?;
        for named in &self.0.runs {
            write!(f, "<th scope=\"col\">{}</th>", Escaped(named.config))?;
        }
        for SummaryRow { title, values } in self.0.summary() {
            let differs = values.iter().any(|value| *value != values[0]);
            let class = if differs { " class=\"differs\"" } else { "" };
            write!(f, "</tr>\n<tr{class}><th scope=\"row\">{}</th>", Escaped(&title))?;
            for value in &values {
                write!(f, "<td>{}</td>", Escaped(value))?;
            }
        }
        f.write_str("</tr></table>")
    }
}

fn write_list(f: &mut Formatter<'_>, NodeList { title, lines }: &NodeList) -> Result {
    let open = if lines.len() <= LONGEST_OPEN_LIST { " open" } else { "" };
    write!(
        f,
        "<details class=\"findings\"{open}><summary>{title} ({})</summary><table>",
        lines.len()
    )?;
    for NodeLine { node, text } in lines {
        writeln!(f, "<tr><th scope=\"row\">{}</th><td>{}</td></tr>", Escaped(node), Escaped(text))?;
    }
    f.write_str("</table></details>\n")
}
