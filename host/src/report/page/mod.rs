//! A simulation or a cost as one HTML page, which has no script and loads nothing.

mod chart;
mod cost;
mod escaped;

use std::fmt::{Display, Formatter, Result};

use super::simulation::{Findings, SimulationReport, findings};
use crate::cluster::Reason;
use crate::simulate::Simulation;
use crate::text::some_of;
use chart::Chart;
use escaped::Escaped;

/// A list is folded up from this length on.
const LONGEST_OPEN_LIST: usize = 8;

impl SimulationReport<'_> {
    /// As `mortise simulate --html` writes it.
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
        for (name, run) in &report.runs {
            let plugins = if run.plugins.is_empty() {
                "no plugins".into()
            } else {
                some_of(run.plugins.iter(), 12)
            };
            writeln!(
                f,
                "<section><h2>{} <span class=\"faint\">{}</span></h2>",
                Escaped(name),
                Escaped(&plugins)
            )?;
            Chart::new(run, &reasons).fmt(f)?;
            findings(run).iter().try_for_each(|each| list(f, each))?;
            f.write_str("</section>\n")?;
        }
        f.write_str("<section><h2>Assumptions</h2><ul>")?;
        report
            .assumptions()
            .iter()
            .try_for_each(|text| writeln!(f, "<li>{}</li>", Escaped(text)))?;
        f.write_str("</ul></section></body></html>\n")
    }
}

impl Document<'_> {
    /// Those that any run shows, so that a reason has one colour throughout.
    fn reasons(&self) -> Vec<&Reason> {
        let lives = self.0.runs.iter().flat_map(|(_, run)| &run.lives);
        let of_lives = lives.flat_map(|life| {
            life.spells
                .iter()
                .map(|spell| &spell.reason)
                .chain(life.disruption.iter().flat_map(|each| &each.reason))
        });
        of_lives.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
    }

    fn warnings(&self, f: &mut Formatter<'_>) -> Result {
        let of_run = |run: &Simulation| {
            let failures =
                run.failures.iter().map(|each| format!("plugin {:?}: {}", each.plugin, each.what));
            failures.chain(run.warnings.iter().map(ToString::to_string)).collect::<Vec<_>>()
        };
        let warnings: std::collections::BTreeSet<_> =
            self.0.runs.iter().flat_map(|(_, run)| of_run(run)).collect();
        warnings
            .iter()
            .try_for_each(|text| writeln!(f, "<p class=\"warning\">{}</p>", Escaped(text)))
    }

    fn summary(&self, f: &mut Formatter<'_>) -> Result {
        f.write_str("<table class=\"summary\"><tr><td></td>")?;
        self.0
            .runs
            .iter()
            .try_for_each(|(name, _)| write!(f, "<th scope=\"col\">{}</th>", Escaped(name)))?;
        for (title, values) in self.0.summary() {
            let class = if values.iter().any(|value| *value != values[0]) {
                " class=\"differs\""
            } else {
                ""
            };
            write!(f, "</tr>\n<tr{class}><th scope=\"row\">{}</th>", Escaped(&title))?;
            values.iter().try_for_each(|value| write!(f, "<td>{}</td>", Escaped(value)))?;
        }
        f.write_str("</tr></table>")
    }
}

fn list(f: &mut Formatter<'_>, Findings { title, lines }: &Findings) -> Result {
    let open = if lines.len() <= LONGEST_OPEN_LIST { " open" } else { "" };
    write!(
        f,
        "<details class=\"findings\"{open}><summary>{title} ({})</summary><table>",
        lines.len()
    )?;
    lines.iter().try_for_each(|(node, text)| {
        writeln!(f, "<tr><th scope=\"row\">{}</th><td>{}</td></tr>", Escaped(node), Escaped(text))
    })?;
    f.write_str("</table></details>\n")
}
