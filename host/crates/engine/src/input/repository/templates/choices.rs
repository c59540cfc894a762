//! Goes through the branches of a template, whose conditions are not known.
//!
//! One reading takes each condition to hold, unless that goes against one that it has met before.
//! A branch that it leaves out gets a reading of its own. So there is about one reading for each
//! `else`, and not one for each combination.

use std::collections::{HashSet, VecDeque};
use std::sync::LazyLock;

use regex::Regex;

/// Beyond this, a template's other branches are not checked.
pub(super) const MOST_READINGS: usize = 64;

/// A test of one expression: for truth, or for being equal to a literal.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Condition {
    subject: String,
    literal: Option<String>,
    is_negated: bool,
}

impl Condition {
    /// Reads the forms of Go, Jinja and Terraform. Any other text is a subject of its own.
    pub(super) fn parse(text: &str) -> Self {
        static COMPARISON: LazyLock<Regex> = LazyLock::new(|| {
            let literal = r#""[^"]*"|'[^']*'|null|\d+"#;
            Regex::new(&format!(r"^(?:(?<op>eq|ne) (?<a>\S+|\(.*\)) (?<b>{literal})|(?<c>[^&|]+?) ?(?<sign>==|!=) ?(?<d>{literal}))$")).expect("it is a valid pattern")
        });
        let mut text = text.trim();
        let mut is_negated = false;
        if let Some(rest) = text.strip_prefix("not ").or(text.strip_prefix('!')) {
            (text, is_negated) = (rest.trim(), true);
        }
        if let Some(inner) = text.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')) {
            text = inner;
        }
        let Some(found) = COMPARISON.captures(text) else {
            return Self { subject: text.into(), literal: None, is_negated };
        };
        let part = |a, b| found.name(a).or(found.name(b)).map_or("", |part| part.as_str());
        is_negated ^= matches!(part("op", "sign"), "ne" | "!=");
        Self { subject: part("a", "c").into(), literal: Some(part("b", "d").into()), is_negated }
    }

    pub(super) fn negated(&self) -> Self {
        Self { is_negated: !self.is_negated, ..self.clone() }
    }

    fn contradicts(&self, other: &Self) -> bool {
        let are_two_values = !self.is_negated
            && !other.is_negated
            && self.literal.is_some()
            && other.literal.is_some();
        self.subject == other.subject
            && if self.literal == other.literal {
                self.is_negated != other.is_negated
            } else {
                are_two_values
            }
    }
}

#[derive(Default)]
pub(super) struct Choices {
    /// What holds in this reading.
    assumed: Vec<Condition>,
    /// The conditions of the branches that this reading is in now.
    path: Vec<Condition>,
    /// The branches that have been read or tried, each by its position and its side.
    seen: HashSet<(usize, bool)>,
    /// Each branch that was left out, with what must hold to get there.
    wanted: VecDeque<((usize, bool), Vec<Condition>)>,
}

impl Choices {
    /// Returns what `read` gives in each reading, and whether those cover all branches.
    pub(super) fn readings<T>(mut read: impl FnMut(&mut Self) -> T) -> (Vec<T>, bool) {
        let mut choices = Self::default();
        let mut readings = vec![read(&mut choices)];
        while let Some((branch, path)) = choices.wanted.pop_front() {
            if !choices.seen.insert(branch) {
                continue;
            }
            if readings.len() == MOST_READINGS {
                return (readings, false);
            }
            choices.assumed = path;
            readings.push(read(&mut choices));
        }
        (readings, true)
    }

    /// Calls `read` with whether the condition at this position holds.
    pub(super) fn branch<T>(
        &mut self,
        position: usize,
        condition: &Condition,
        has_else: bool,
        read: impl FnOnce(&mut Self, bool) -> T,
    ) -> T {
        let holds = !self.assumed.iter().any(|known| known.contradicts(condition));
        let (taken, left) = if holds {
            (condition.clone(), condition.negated())
        } else {
            (condition.negated(), condition.clone())
        };
        self.seen.insert((position, holds));
        let is_reachable = !self.path.iter().any(|outer| outer.contradicts(&left));
        if (has_else || !holds) && is_reachable && !self.seen.contains(&(position, !holds)) {
            self.wanted.push_back(((position, !holds), [&self.path[..], &[left]].concat()));
        }
        if !self.assumed.contains(&taken) {
            self.assumed.push(taken.clone());
        }
        self.path.push(taken);
        let result = read(self, holds);
        self.path.pop();
        result
    }
}
