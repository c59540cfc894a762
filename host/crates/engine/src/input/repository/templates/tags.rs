//! Splits a template into its text and its tags, and nests its conditions.

use super::Dialect;
use super::choices::Condition;

/// Real templates nest under ten deep.
const MOST_DEPTH: usize = 64;

#[derive(Debug)]
pub(super) enum Part<'a> {
    Text(&'a str),
    /// The text of an expression, whose value the template prints.
    Expression(&'a str),
    /// A named template begins or ends, which is a document of its own.
    Boundary,
    /// The template refuses its values.
    Fail,
    Choice {
        condition: Condition,
        then: Vec<Placed<'a>>,
        otherwise: Vec<Placed<'a>>,
    },
}

/// A part, with the offset at which it starts.
pub(super) type Placed<'a> = (usize, Part<'a>);

enum Tag<'a> {
    Part(Part<'a>),
    /// A condition or a loop. A loop's body is read once.
    If(&'a str),
    ElseIf(&'a str),
    Else,
    Define,
    End,
    /// A comment or an assignment.
    Silent,
}

/// Returns `None` if a tag or a block is not closed.
pub(super) fn parse(text: &str, dialect: Dialect) -> Option<Vec<Placed<'_>>> {
    let mut tags = split(text, dialect)?.into_iter();
    match parts_until_end(&mut tags, 0)? {
        (parts, None) => Some(parts),
        _ => None,
    }
}

type Tags<'a> = std::vec::IntoIter<(usize, Tag<'a>)>;
type Block<'a> = (Vec<Placed<'a>>, Option<(usize, Tag<'a>)>);

/// Returns the parts of one branch, and the tag that ends it.
fn parts_until_end<'a>(tags: &mut Tags<'a>, depth: usize) -> Option<Block<'a>> {
    if depth > MOST_DEPTH {
        return None;
    }
    let mut parts = Vec::new();
    while let Some((offset, tag)) = tags.next() {
        match tag {
            Tag::Part(part) => parts.push((offset, part)),
            Tag::Silent => {}
            Tag::If(condition) => parts.push((offset, choice(condition, tags, depth + 1)?)),
            Tag::Define => {
                let (body, Some((end, Tag::End))) = parts_until_end(tags, depth + 1)? else {
                    return None;
                };
                parts.push((offset, Part::Boundary));
                parts.extend(body);
                parts.push((end, Part::Boundary));
            }
            Tag::ElseIf(_) | Tag::Else | Tag::End => return Some((parts, Some((offset, tag)))),
        }
    }
    Some((parts, None))
}

fn choice<'a>(condition: &str, tags: &mut Tags<'a>, depth: usize) -> Option<Part<'a>> {
    let (then, end) = parts_until_end(tags, depth)?;
    let otherwise = match end? {
        (offset, Tag::ElseIf(next)) => vec![(offset, choice(next, tags, depth + 1)?)],
        (_, Tag::Else) => match parts_until_end(tags, depth)? {
            (parts, Some((_, Tag::End))) => parts,
            _ => return None,
        },
        _ => Vec::new(),
    };
    // A branch that fails prints nothing, so it is not read.
    let fails = |parts: &[Placed<'_>]| parts.iter().any(|(_, part)| matches!(part, Part::Fail));
    let condition = Condition::parse(condition);
    Some(match (fails(&then), fails(&otherwise)) {
        (true, _) => {
            Part::Choice { condition: condition.negated(), then: otherwise, otherwise: Vec::new() }
        }
        (_, true) => Part::Choice { condition, then, otherwise: Vec::new() },
        _ => Part::Choice { condition, then, otherwise },
    })
}

fn split(text: &str, dialect: Dialect) -> Option<Vec<(usize, Tag<'_>)>> {
    let delimiters: &[(&str, &str)] = match dialect {
        Dialect::Helm => &[("{{", "}}")],
        Dialect::Jinja => &[("{{", "}}"), ("{%", "%}"), ("{#", "#}")],
        _ => &[("${", "}"), ("%{", "}")],
    };
    let (mut tags, mut start, mut from) = (Vec::new(), 0, 0);
    while let Some(at) = text[from..].find(['{', '$', '%']).map(|found| from + found) {
        from = at + 1;
        let Some(&(open, close)) = delimiters.iter().find(|(open, _)| text[at..].starts_with(open))
        else {
            continue;
        };
        // Terraform escapes its tags as `$${` and `%%{`.
        if close == "}" && text[..at].ends_with(&open[..1]) {
            continue;
        }
        let inside = &text[at + open.len()..];
        let length = length_of_tag(inside, open, close)?;
        tags.push((start, Tag::Part(Part::Text(&text[start..at]))));
        let inner = inside[..length].trim_matches(|c: char| c.is_whitespace() || "-~+".contains(c));
        tags.push((at, classify(inner, open, dialect)));
        start = at + open.len() + length + close.len();
        from = start;
    }
    tags.push((start, Tag::Part(Part::Text(&text[start..]))));
    Some(tags)
}

/// Finds the end of a tag, past the strings and the braces in it.
fn length_of_tag(inside: &str, open: &str, close: &str) -> Option<usize> {
    if open == "{#" {
        return inside.find(close);
    }
    if inside.trim_start_matches(['-', ' ']).starts_with("/*") {
        let end = inside.find("*/")?;
        return Some(end + inside[end..].find(close)?);
    }
    let (mut quote, mut depth, mut is_escaped) = (None, 0_usize, false);
    for (at, c) in inside.char_indices() {
        match (quote, c) {
            _ if std::mem::take(&mut is_escaped) => {}
            (Some('"'), '\\') => is_escaped = true,
            (Some(open), c) if open == c => quote = None,
            (Some(_), _) => {}
            (None, _) if depth == 0 && inside[at..].starts_with(close) => return Some(at),
            (None, '"' | '`') => quote = Some(c),
            (None, '{') => depth += 1,
            (None, '}') => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    None
}

fn classify<'a>(inner: &'a str, open: &str, dialect: Dialect) -> Tag<'a> {
    let (word, rest) = inner
        .split_at(inner.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(inner.len()));
    let is_statement = dialect == Dialect::Helm || open.contains('%');
    match word {
        _ if open == "{#" || inner.starts_with("/*") => Tag::Silent,
        _ if !is_statement => Tag::Part(Part::Expression(inner)),
        "if" | "with" | "range" | "for" => Tag::If(rest),
        "elif" => Tag::ElseIf(rest),
        "else" => match rest.trim_start().split_once(' ') {
            Some(("if" | "with", condition)) => Tag::ElseIf(condition),
            _ => Tag::Else,
        },
        "define" | "block" | "macro" => Tag::Define,
        "set" if dialect == Dialect::Jinja && !rest.contains('=') => Tag::Define,
        "end" | "endif" | "endfor" | "endwith" | "endblock" | "endmacro" | "endset" => Tag::End,
        "include" if dialect == Dialect::Jinja => Tag::Part(Part::Expression(inner)),
        "fail" => Tag::Part(Part::Fail),
        "break" | "continue" => Tag::Silent,
        _ if dialect != Dialect::Helm || is_assignment(inner) => Tag::Silent,
        _ => Tag::Part(Part::Expression(inner)),
    }
}

fn is_assignment(action: &str) -> bool {
    let rest = action.strip_prefix('$').map(|name| {
        name.trim_start_matches(|c: char| c.is_alphanumeric() || c == '_').trim_start()
    });
    rest.is_some_and(|rest| rest.starts_with(":=") || rest.starts_with('='))
}
