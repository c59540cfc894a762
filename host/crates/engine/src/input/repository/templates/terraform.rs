//! Finds the Kubernetes objects in Terraform: in heredocs, and as the objects of `kubernetes_manifest`
//! or `yamlencode`.

use std::collections::HashMap;
use std::path::Path;

use hcl_edit::Span;
use hcl_edit::expr::{Expression, Object, ObjectKey, TraversalOperator};
use hcl_edit::structure::Body;
use hcl_edit::visit::{Visit, visit_expr};
use serde_json::Value;

use super::super::files::text_of;
use super::choices::{Choices, Condition};
use super::{Dialect, Lines, Readings, text, variable};

/// Locals may name each other, also in a circle.
const MOST_LOOKUPS: usize = 8;

/// The literal defaults of a module's variables, and its literal locals, by names such as `var.name`.
#[derive(Debug, Default)]
pub(in super::super) struct Module(HashMap<String, Value>);

impl Module {
    /// A file that does not parse adds nothing, since its own finding says so.
    pub(in super::super) fn of_folder(folder: &Path) -> Self {
        let files =
            std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
        let files = files.filter(|path| {
            path.extension().is_some_and(|end| end == "tf" || end == "tofu") && path.is_file()
        });
        let bodies = Vec::from_iter(files.filter_map(|path| text_of(&path).parse::<Body>().ok()));
        let (mut named, mut of_strings) = (Vec::new(), Vec::new());
        for block in bodies.iter().flat_map(Body::blocks) {
            match (block.ident.as_str(), block.labels.first(), block.body.get_attribute("default"))
            {
                ("variable", Some(name), Some(default)) => {
                    let name = format!("var.{}", name.as_str());
                    if block
                        .body
                        .get_attribute("type")
                        .is_some_and(|declared| declared.value.to_string().contains("string"))
                    {
                        of_strings.push(name.clone());
                    }
                    named.push((name, &default.value));
                }
                ("locals", ..) => named.extend(
                    block
                        .body
                        .attributes()
                        .map(|local| (format!("local.{}", local.key.as_str()), &local.value)),
                ),
                _ => {}
            }
        }
        let mut module = Self::default();
        for _ in 0..MOST_LOOKUPS {
            let found = Vec::from_iter(named.iter().filter_map(|(name, value)| {
                // Terraform converts a default to the variable's type.
                let value = module.literal(value)?;
                Some((
                    name.clone(),
                    if of_strings.contains(name) { with_numbers_as_strings(value) } else { value },
                ))
            }));
            // A local may repeat another many times over.
            module
                .0
                .extend(found.into_iter().filter(|(_, value)| value.to_string().len() < 1 << 16));
        }
        module
    }

    fn literal(&self, expression: &Expression) -> Option<Value> {
        Some(match expression {
            Expression::Null(_) => Value::Null,
            Expression::Bool(value) => (**value).into(),
            Expression::Number(number) => number.value().to_string().parse().ok()?,
            Expression::String(text) => text.as_str().into(),
            Expression::Array(items) => {
                items.iter().map(|item| self.literal(item)).collect::<Option<_>>()?
            }
            Expression::Object(members) => Value::Object(
                members
                    .iter()
                    .map(|(key, value)| Some((name_of(key)?, self.literal(value.expr())?)))
                    .collect::<Option<_>>()?,
            ),
            Expression::Parenthesis(inner) => self.literal(inner.inner())?,
            Expression::Traversal(traversal) => {
                let mut names = traversal.operators.iter().map(|operator| match &**operator {
                    TraversalOperator::GetAttr(name) => Some(name.as_str()),
                    _ => None,
                });
                let mut value = self.0.get(&format!(
                    "{}.{}",
                    traversal.expr.as_variable()?.as_str(),
                    names.next()??
                ))?;
                for name in names {
                    value = value.get(name?)?;
                }
                // An empty default only says that the module's user gives the value, or leaves the field out.
                let is_empty = value.is_null()
                    || *value == ""
                    || value.as_array().is_some_and(Vec::is_empty)
                    || value.as_object().is_some_and(|members| members.is_empty());
                if is_empty {
                    return None;
                }
                value.clone()
            }
            _ => return None,
        })
    }

    /// Returns what an interpolation prints, if that is known and fits on its line.
    fn printed(&self, text: &str) -> Option<String> {
        let printed = match text.parse::<Expression>().ok()? {
            Expression::FuncCall(call) if call.name.name.as_str() == "jsonencode" => {
                self.literal(call.args.iter().next()?)?.to_string()
            }
            other => match self.literal(&other)? {
                Value::String(text) => text,
                Value::Array(_) | Value::Object(_) => return None,
                scalar => scalar.to_string(),
            },
        };
        if printed.contains('\n') { None } else { Some(printed) }
    }
}

fn with_numbers_as_strings(value: Value) -> Value {
    match value {
        Value::Number(number) => number.to_string().into(),
        Value::Array(items) => items.into_iter().map(with_numbers_as_strings).collect(),
        Value::Object(members) => members
            .into_iter()
            .map(|(key, member)| (key, with_numbers_as_strings(member)))
            .collect(),
        other => other,
    }
}

fn name_of(key: &ObjectKey) -> Option<String> {
    match key {
        ObjectKey::Ident(name) => Some(name.as_str().into()),
        ObjectKey::Expression(name) => name.as_str().map(String::from),
    }
}

pub(super) fn readings(source: &str, module: &Module) -> Result<Readings, hcl_edit::parser::Error> {
    let mut finder = Finder {
        source,
        numbers: Lines::of(source),
        module,
        is_encoded: false,
        found: Readings { texts: Vec::new(), is_complete: true },
    };
    finder.visit_body(&source.parse()?);
    Ok(finder.found)
}

struct Finder<'a> {
    source: &'a str,
    numbers: Lines,
    module: &'a Module,
    /// Whether this is within `yamlencode`. Elsewhere the provider turns a number into the string that a field wants.
    is_encoded: bool,
    found: Readings,
}

impl Visit for Finder<'_> {
    fn visit_expr(&mut self, expression: &Expression) {
        match expression {
            Expression::HeredocTemplate(_) => self.read_heredoc(expression),
            Expression::Object(members)
                if ["apiVersion", "kind", "metadata"]
                    .iter()
                    .all(|key| member(members, key).is_some()) =>
            {
                let is_pool =
                    member(members, "kind").and_then(Expression::as_str) == Some("NodePool");
                let writer = Writer { finder: self, quotes_numbers: is_pool && !self.is_encoded };
                let (texts, is_complete) = Choices::readings(|choices| {
                    let mut json = Json::default();
                    writer.write(expression, &mut json, choices);
                    json.text
                });
                self.found.texts.extend(texts);
                self.found.is_complete &= is_complete;
            }
            Expression::FuncCall(call) if call.name.name.as_str().ends_with("encode") => {
                let outer = std::mem::replace(&mut self.is_encoded, true);
                visit_expr(self, expression);
                self.is_encoded = outer;
            }
            _ => visit_expr(self, expression),
        }
    }
}

fn member<'a>(object: &'a Object, name: &str) -> Option<&'a Expression> {
    object
        .iter()
        .find(|(key, _)| name_of(key).as_deref() == Some(name))
        .map(|(_, value)| value.expr())
}

impl Finder<'_> {
    fn source_of(&self, expression: &Expression) -> &str {
        expression.span().and_then(|span| self.source.get(span)).unwrap_or_default()
    }

    fn line_of(&self, span: Option<std::ops::Range<usize>>) -> usize {
        span.map_or(0, |span| self.numbers.index_at(span.start))
    }

    fn read_heredoc(&mut self, heredoc: &Expression) {
        let body = self
            .source_of(heredoc)
            .split_once('\n')
            .and_then(|(_, rest)| rest.trim_end().rsplit_once('\n'));
        let Some((body, _)) = body.filter(|(body, _)| body.contains("apiVersion")) else { return };
        let is_text = |line: &&str| !line.trim().is_empty() && !line.trim_start().starts_with("%{");
        let indent_of = |line: &str| line.len() - line.trim_start_matches([' ', '\t']).len();
        let margin = body.lines().filter(is_text).map(indent_of).min().unwrap_or(0);
        let mut template = "\n".repeat(self.line_of(heredoc.span()) + 1);
        for line in body.lines() {
            template += &line[margin.min(indent_of(line))..];
            template.push('\n');
        }
        if let Some(readings) =
            text::readings(&template, Dialect::Terraform, &|text| self.module.printed(text))
        {
            self.found.texts.extend(readings.texts);
            self.found.is_complete &= readings.is_complete;
        }
    }
}

/// JSON in which each key is on the line that it has in the source, as far as their order allows.
#[derive(Default)]
struct Json {
    text: String,
    line: usize,
}

impl Json {
    fn go_to(&mut self, line: usize) {
        self.text += &"\n".repeat(line.saturating_sub(self.line));
        self.line = self.line.max(line);
    }
}

struct Writer<'a> {
    finder: &'a Finder<'a>,
    quotes_numbers: bool,
}

/// A key with its line, and its value. One that has no value is an unknown part of its map.
type Member<'a> = (String, usize, Option<&'a Expression>);

impl Writer<'_> {
    fn write(&self, expression: &Expression, json: &mut Json, choices: &mut Choices) {
        json.go_to(self.finder.line_of(expression.span()));
        match expression {
            Expression::Parenthesis(inner) => self.write(inner.inner(), json, choices),
            Expression::Conditional(choice) => {
                let (position, condition) = self.condition(&choice.cond_expr);
                choices.branch(position, &condition, true, |choices, holds| {
                    self.write(
                        if holds { &choice.true_expr } else { &choice.false_expr },
                        json,
                        choices,
                    )
                });
            }
            Expression::Array(items) => {
                json.text.push('[');
                for (index, item) in items.iter().enumerate() {
                    json.text += if index > 0 { "," } else { "" };
                    self.write(item, json, choices);
                }
                json.text.push(']');
            }
            Expression::Object(_) => self.write_map(expression, json, choices),
            Expression::FuncCall(call) if call.name.name.as_str() == "merge" => {
                self.write_map(expression, json, choices)
            }
            _ => {
                let known = self.finder.module.literal(expression).map(|value| {
                    if self.quotes_numbers { with_numbers_as_strings(value) } else { value }
                });
                json.text += &known.unwrap_or_else(|| self.unknown(expression).into()).to_string();
            }
        }
    }

    fn write_map(&self, expression: &Expression, json: &mut Json, choices: &mut Choices) {
        let mut members = Vec::new();
        self.collect(expression, &mut members, choices);
        json.text.push('{');
        for (index, (key, line, value)) in members.into_iter().enumerate() {
            json.text += if index > 0 { "," } else { "" };
            json.go_to(line);
            json.text += &format!("{}: ", Value::from(&*key));
            match value {
                Some(value)
                    if text::MAPS.contains(&&*key)
                        && self.finder.module.literal(value).is_none() =>
                {
                    self.write_map(value, json, choices)
                }
                Some(value) => self.write(value, json, choices),
                None => json.text += &Value::from(key).to_string(),
            }
        }
        json.text.push('}');
    }

    fn collect<'a>(
        &self,
        expression: &'a Expression,
        members: &mut Vec<Member<'a>>,
        choices: &mut Choices,
    ) {
        let mut add = |member: Member<'a>| {
            members.retain(|(key, ..)| *key != member.0);
            members.push(member);
        };
        match expression {
            Expression::Object(own) => {
                for (key, value) in own.iter() {
                    // A value of null leaves its key out, and this one is null unless the module's user sets it.
                    if self.finder.module.0.get(self.finder.source_of(value.expr()))
                        == Some(&Value::Null)
                    {
                        add((self.unknown(value.expr()), 0, None));
                        continue;
                    }
                    add((
                        name_of(key).unwrap_or_else(|| variable("key")),
                        self.finder.line_of(key.span()),
                        Some(value.expr()),
                    ));
                }
            }
            Expression::Parenthesis(inner) => self.collect(inner.inner(), members, choices),
            Expression::Conditional(choice) => {
                let (position, condition) = self.condition(&choice.cond_expr);
                choices.branch(position, &condition, true, |choices, holds| {
                    self.collect(
                        if holds { &choice.true_expr } else { &choice.false_expr },
                        members,
                        choices,
                    )
                });
            }
            Expression::FuncCall(call) if call.name.name.as_str() == "merge" => {
                for argument in call.args.iter() {
                    self.collect(argument, members, choices);
                }
            }
            Expression::Null(_) => {}
            _ => add((self.unknown(expression), 0, None)),
        }
    }

    fn condition(&self, expression: &Expression) -> (usize, Condition) {
        (
            expression.span().map_or(0, |span| span.start),
            Condition::parse(self.finder.source_of(expression)),
        )
    }

    fn unknown(&self, expression: &Expression) -> String {
        variable(self.finder.source_of(expression))
    }
}
