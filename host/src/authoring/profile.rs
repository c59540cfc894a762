//! `plugin inspect` and `plugin list`.

use std::fmt::{Display, Formatter, Result};

use anstyle::Style;
use mortise_engine::cluster::Reason;
use mortise_engine::plan::Hook;
use mortise_engine::report::columns::{Page, Row};
use mortise_engine::text::sha256;
use mortise_sandbox::Inspection;
use serde::Serialize;
use serde_json::Value;

/// How deep nested settings are listed.
const MOST_DEPTH: usize = 4;
const MOST_SETTINGS: usize = 200;

/// What a plugin is and does. It displays at the formatter's width, if that has one.
#[derive(Serialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Profile {
    name: String,
    plugin_version: String,
    summary: String,
    digest: String,
    size: usize,
    interface_version: String,
    uses_wasi: bool,
    /// The fields below depend on these settings.
    tried_with: Value,
    refusal: Option<String>,
    hooks: Vec<&'static str>,
    reasons: Vec<String>,
    vetoes: Vec<String>,
    fields: Vec<String>,
    facts: Vec<String>,
    /// The reasons for which it prepares nodes.
    prepares: Vec<String>,
    /// Its entry for a config's `plugins`, pinned and with the least that it needs, as one line of YAML.
    entry: String,
    settings_schema: Option<Value>,
}

/// The bundled plugins.
#[derive(Serialize, schemars::JsonSchema)]
pub struct Catalogue {
    plugins: Vec<Profile>,
}

impl Profile {
    pub(super) fn new(inspection: Inspection, bytes: &[u8], entry: String) -> Self {
        let Inspection { description, imports, interface_version, settings, registration, .. } =
            inspection;
        let refusal = registration.as_ref().err().map(ToString::to_string);
        // The exports say nothing about the hooks, since a build exports them all.
        let registered = registration.unwrap_or_default();
        let hooks = Hook::ALL.into_iter().filter(|hook| hook.is_registered(&registered));
        let names = |reasons: &[Reason]| reasons.iter().map(Reason::to_string).collect();
        Self {
            hooks: hooks.map(Hook::name).collect(),
            name: description.name,
            plugin_version: description.version,
            summary: description.summary,
            digest: format!("sha256:{}", sha256(bytes)),
            size: bytes.len(),
            interface_version,
            uses_wasi: imports.iter().any(|name| name.starts_with("wasi:")),
            tried_with: settings,
            refusal,
            reasons: names(&registered.proposes),
            vetoes: names(&registered.vetoes),
            prepares: names(&registered.prepares),
            entry,
            fields: registered.fields.iter().map(ToString::to_string).collect(),
            facts: registered.facts.iter().map(ToString::to_string).collect(),
            settings_schema: description.schema,
        }
    }

    /// Describes the plugin in a few words, for the end of a build.
    pub fn brief(&self) -> String {
        format!(
            "{} {}, {} kB, {}",
            self.name,
            self.plugin_version,
            self.size.div_ceil(1000),
            self.digest
        )
    }
}

impl Catalogue {
    pub(super) fn new(plugins: Vec<Profile>) -> Self {
        Self { plugins }
    }
}

pub(super) fn page(f: &Formatter<'_>) -> Page {
    Page { has_colour: true, ..Page::of(f) }
}

fn row(cells: &[&str], prose: &str) -> Row {
    Row {
        cells: cells.iter().map(|&cell| (cell.into(), Style::new())).collect(),
        prose: vec![prose.into()],
    }
}

impl Display for Catalogue {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let rows = self.plugins.iter().map(|plugin| {
            let hooks = [&plugin.hooks.join(", "), &plugin.reasons.join(", ")]
                .map(String::as_str)
                .join(" ");
            row(&[&format!("builtin:{}", plugin.name), hooks.trim()], &plugin.summary)
        });
        page(f).table(f, 0, &["USE", "HOOK", "DOES"], &rows.collect::<Vec<_>>())
    }
}

impl Display for Profile {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let page = page(f);
        let line = |f: &mut Formatter<'_>, label: &str, text: &str| {
            page.paragraph(f, 0, &format!("{label:11}{text}"), Style::new())
        };
        let list =
            |items: &[String]| if items.is_empty() { "none".into() } else { items.join(", ") };
        page.paragraph(
            f,
            0,
            &format!("{} {}", self.name, self.plugin_version),
            Style::new().bold(),
        )?;
        page.paragraph(f, 0, &self.summary, Style::new())?;
        writeln!(f)?;
        Page { width: None, ..page }.paragraph(
            f,
            0,
            &format!("{:11}{}", "Digest", self.digest),
            Style::new(),
        )?;
        line(f, "Size", &format!("{} kB", self.size.div_ceil(1000)))?;
        line(
            f,
            "Interface",
            &format!(
                "{}{}",
                self.interface_version,
                if self.uses_wasi { ", and WASI" } else { "" }
            ),
        )?;
        line(f, "Tried with", &self.tried_with.to_string())?;
        if let Some(refusal) = &self.refusal {
            line(
                f,
                "Refused",
                &format!("{refusal}; pass --settings to see its hooks, reasons and fields"),
            )?;
        } else {
            line(f, "Hooks", &self.hooks.join(", "))?;
            line(f, "Proposes", &list(&self.reasons))?;
            line(f, "Vetoes", &list(&self.vetoes))?;
            if !self.prepares.is_empty() {
                line(f, "Prepares", &list(&self.prepares))?;
            }
            line(f, "Fields", &list(&self.fields))?;
            line(f, "Facts", &list(&self.facts))?;
        }
        Page { width: None, ..page }.paragraph(
            f,
            0,
            &format!("{:11}- {}", "Entry", self.entry),
            Style::new(),
        )?;
        let mut rows = Vec::new();
        if let Some(schema) = &self.settings_schema {
            list_settings(schema, schema, "", MOST_DEPTH, &mut rows);
        }
        if rows.is_empty() {
            return Ok(());
        }
        writeln!(f)?;
        page.table(f, 0, &["SETTING", "TYPE", "MEANING"], &rows)
    }
}

fn list_settings(root: &Value, object: &Value, prefix: &str, depth: usize, rows: &mut Vec<Row>) {
    if depth == 0 {
        return;
    }
    let object = resolved(root, object);
    for (key, given) in object["properties"].as_object().into_iter().flatten() {
        if rows.len() >= MOST_SETTINGS {
            return;
        }
        let schema = resolved(root, given);
        let is_required = object["required"]
            .as_array()
            .is_some_and(|keys| keys.iter().any(|required| required == key));
        let meaning =
            given["description"].as_str().or(schema["description"].as_str()).unwrap_or_default();
        let meaning = format!(
            "{}{}",
            if is_required { "Required. " } else { "" },
            meaning.replace('\n', " ")
        );
        rows.push(row(&[&format!("{prefix}{key}"), &type_of(schema)], &meaning));
        list_settings(root, schema, &format!("{prefix}{key}."), depth - 1, rows);
        list_settings(root, &schema["items"], &format!("{prefix}{key}[]."), depth - 1, rows);
    }
}

/// Follows a reference, and takes the first alternative of a schema such as "this or null".
fn resolved<'a>(root: &'a Value, schema: &'a Value) -> &'a Value {
    let schema = schema["anyOf"].get(0).unwrap_or(schema);
    schema["$ref"]
        .as_str()
        .and_then(|target| root.pointer(target.strip_prefix('#')?))
        .unwrap_or(schema)
}

fn type_of(schema: &Value) -> String {
    let types =
        schema["type"].as_array().map_or(std::slice::from_ref(&schema["type"]), Vec::as_slice);
    let types: Vec<_> =
        types.iter().filter_map(Value::as_str).filter(|name| *name != "null").collect();
    match (schema["format"].as_str(), &types[..]) {
        (Some("go-duration"), _) => "duration".into(),
        (Some("percentage"), _) => "percentage".into(),
        (_, []) => "any".into(),
        (_, ["array"]) => "list".into(),
        (_, ["object"]) => "map".into(),
        _ => types.join(" or "),
    }
}
