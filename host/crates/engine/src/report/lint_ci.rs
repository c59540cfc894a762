//! The findings as SARIF, and as the annotations of GitHub Actions.

use serde_json::{Value, json};

use crate::lint::{CODES, Lint, LintFinding, Severity};
use crate::text::printable;

impl Lint {
    /// Returns the findings as a SARIF 2.1.0 log. It leaves out what is silenced, since GitHub shows a
    /// suppressed result as open.
    #[must_use]
    pub fn sarif(&self) -> Value {
        let rules = CODES.map(|code| {
            json!({
                "id": code.name,
                "shortDescription": {"text": code.meaning},
                "defaultConfiguration": {"level": code.severity},
            })
        });
        let results: Vec<Value> = self.findings.iter().map(result).collect();
        let notice = |level, text: &str| json!({"level": level, "message": message(text)});
        let warnings = self.cautions().into_iter().map(|text| notice("warning", &text));
        let notices: Vec<Value> = warnings
            .chain(self.coverage(usize::MAX).iter().map(|text| notice("note", text)))
            .collect();
        json!({
            "$schema": "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json",
            "version": "2.1.0",
            "runs": [{
                "tool": {"driver": {"name": "mortise", "version": env!("CARGO_PKG_VERSION"), "rules": rules}},
                "invocations": [{"executionSuccessful": true, "toolExecutionNotifications": notices}],
                "results": results,
            }],
        })
    }

    /// Returns the findings as the workflow commands that make GitHub Actions annotate a pull request.
    #[must_use]
    pub fn github(&self) -> String {
        let mut commands = String::new();
        for finding in &self.findings {
            let level = match finding.severity {
                Severity::Note => "notice".into(),
                severity => severity.to_string(),
            };
            let location = finding.file.as_ref().zip(finding.line);
            let location =
                location.map(|(file, line)| format!("file={},line={line},", escape_property(file)));
            let title = escape_property(&format!("{} {}", finding.code, finding.object));
            let text = escape_data(&format!("{}\n\n{}", printable(&finding.message), finding.fix));
            commands +=
                &format!("::{level} {}title={title}::{text}\n", location.unwrap_or_default());
        }
        for text in self.cautions() {
            commands += &format!("::warning title=mortise lint::{}\n", escape_data(&text));
        }
        commands
            + &format!(
                "::notice title=mortise lint::{}\n",
                escape_data(&self.coverage(5).join("\n"))
            )
    }
}

fn result(finding: &LintFinding) -> Value {
    // GitHub refuses a result that is in no file, so a live object's name stands in for one.
    let (file, line) = finding.file.as_deref().zip(finding.line).unwrap_or((&finding.object, 1));
    let location = json!({
        "logicalLocations": [{"fullyQualifiedName": finding.object, "kind": "resource"}],
        "physicalLocation": {"artifactLocation": {"uri": uri(file)}, "region": {"startLine": line.max(1)}},
    });
    json!({
        "ruleId": finding.code,
        "level": finding.severity,
        "message": message(&format!("{}: {}\n\n{}", finding.object, finding.message, finding.fix)),
        "locations": [location],
        "properties": {"fix": finding.fix},
    })
}

/// Even in plain text, SARIF takes `[text](target)` for a link and `{0}` for an argument.
fn message(text: &str) -> Value {
    let mut text = text.split('\n').map(printable).collect::<Vec<_>>().join("\n");
    if text.contains("](") {
        text = text.replace('\\', r"\\").replace('[', r"\[").replace(']', r"\]");
    }
    if text.split('{').skip(1).any(|rest| rest.starts_with(|c: char| c.is_ascii_digit())) {
        text = text.replace('{', "{{").replace('}', "}}");
    }
    json!({"text": text})
}

fn uri(file: &str) -> String {
    let encode =
        |name: &str| url::form_urlencoded::byte_serialize(name.as_bytes()).collect::<String>();
    let path = file.split(std::path::is_separator).map(encode).collect::<Vec<_>>().join("/");
    format!("{}{}", if path.starts_with('/') { "file://" } else { "" }, path.replace('+', "%20"))
}

/// Escapes the message of a workflow command.
fn escape_data(text: &str) -> String {
    text.split('\n').map(|line| printable(line).replace('%', "%25")).collect::<Vec<_>>().join("%0A")
}

/// Escapes a value before the message, where `:` and `,` are separators.
fn escape_property(text: &str) -> String {
    escape_data(text).replace(':', "%3A").replace(',', "%2C")
}
