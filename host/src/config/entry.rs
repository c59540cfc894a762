//! A YAML tree in which every value knows its place, so that each error can point at its line.

use std::fmt;
use std::sync::Arc;

use serde_json::Value;

use super::ConfigError;
use crate::input::{Content, Outline, Position, yaml_fault, yaml_options};
use crate::spelling::unknown;
use crate::time::{Duration, parse_duration};

/// The keys for which no value can only mean that there is nothing to list.
const MAY_BE_BLANK: [&str; 9] = [
    "plugins",
    "budgets",
    "settings",
    "facts",
    "fields",
    "allowFields",
    "allowFacts",
    "limits",
    "safety",
];

#[derive(Debug, Clone)]
pub(crate) struct Entry {
    file: Arc<str>,
    /// Of its key, where it has one.
    position: Position,
    /// Such as `plugins[0].use`.
    path: String,
    content: Content<Self>,
}

/// The items of a list that may be missing.
pub(crate) fn items(list: Option<&Entry>) -> Result<&[Entry], ConfigError> {
    list.map_or(Ok(&[]), Entry::items)
}

impl Entry {
    /// One for each YAML document that is not empty.
    pub(crate) fn documents(file: &str, text: &str) -> Result<Vec<Self>, ConfigError> {
        let documents: Vec<Outline> =
            serde_saphyr::from_str_multiple_with_options(text, yaml_options()).map_err(
                |error| {
                    let fault = yaml_fault(&error);
                    ConfigError::in_file(file, fault.position, fault.cause)
                },
            )?;
        if documents.is_empty() {
            return Err(ConfigError::in_file(file, None, "is empty"));
        }
        let file = Arc::from(file);
        Ok(documents.into_iter().map(|parsed| parsed.place(&file, String::new())).collect())
    }

    pub(crate) fn error(&self, cause: impl fmt::Display) -> ConfigError {
        let separator = if self.path.is_empty() { "" } else { ": " };
        ConfigError::in_file(
            &self.file,
            Some(self.position),
            format!("{}{separator}{cause}", self.path),
        )
    }

    /// `file:line`.
    pub(crate) fn place(&self) -> String {
        format!("{}:{}", self.file, self.position.line)
    }

    /// An error that starts by quoting the value.
    pub(crate) fn refuse(&self, complaint: &str) -> ConfigError {
        self.error(match &self.content {
            Content::Scalar(value) => format!("{value} {complaint}"),
            Content::List(_) => format!("a list {complaint}"),
            Content::Map(_) => format!("a map {complaint}"),
        })
    }

    /// A text that is in the wrong place may be anything, a URL or a token too, so it is not quoted.
    fn misplaced(&self, expected: &str) -> ConfigError {
        match &self.content {
            Content::Scalar(Value::String(_)) => {
                self.error(format_args!("a text stands where {expected} expected"))
            }
            _ => self.refuse(&format!("stands where {expected} expected")),
        }
    }

    /// The values of the only keys that this map may have.
    pub(crate) fn keys<const N: usize>(
        &self,
        keys: [&str; N],
    ) -> Result<[Option<&Self>; N], ConfigError> {
        self.check_keys(&keys)?;
        Ok(keys.map(|key| self.get(key)))
    }

    pub(crate) fn check_keys(&self, keys: &[&str]) -> Result<(), ConfigError> {
        let members = self.members()?;
        if let Some((key, stranger)) = members.iter().find(|(key, _)| !keys.contains(&key.as_str()))
        {
            let here = Self {
                position: stranger.position,
                content: Content::List(Vec::new()),
                ..self.clone()
            };
            return Err(here.error(unknown("key", key, keys)));
        }
        // An unfilled template would otherwise drop a pin, or enforce what was to be shadowed.
        let is_blank = |key: &str| self.get(key).is_none() && !MAY_BE_BLANK.contains(&key);
        if let Some((_, blank)) = members.iter().find(|(key, _)| is_blank(key)) {
            return Err(blank.error("it has no value; give it one, or remove the key"));
        }
        Ok(())
    }

    /// A key with no value counts as missing.
    pub(crate) fn get(&self, key: &str) -> Option<&Self> {
        self.member(key).filter(|entry| !matches!(entry.content, Content::Scalar(Value::Null)))
    }

    pub(crate) fn members(&self) -> Result<&[(String, Self)], ConfigError> {
        match &self.content {
            Content::Map(members) => Ok(members),
            _ => Err(self.misplaced("keys and values are")),
        }
    }

    /// For a key of this map that has to be there.
    pub(crate) fn require<'a>(
        &self,
        key: &str,
        value: Option<&'a Self>,
    ) -> Result<&'a Self, ConfigError> {
        value.ok_or_else(|| self.error(format_args!("the key {key:?} is missing")))
    }

    pub(crate) fn items(&self) -> Result<&[Self], ConfigError> {
        match &self.content {
            Content::List(items) => Ok(items),
            _ => Err(self.misplaced("a list is")),
        }
    }

    /// A number counts as its text, so that `nodes: 5` needs no quotes.
    pub(crate) fn text(&self) -> Result<String, ConfigError> {
        match &self.content {
            Content::Scalar(Value::String(text)) => Ok(text.clone()),
            Content::Scalar(Value::Number(number)) => Ok(number.to_string()),
            Content::Scalar(Value::Bool(_)) => {
                Err(self.refuse("is how YAML reads this word; put it in quotes"))
            }
            _ => Err(self.refuse("stands where a single value is expected")),
        }
    }

    pub(crate) fn parsed<T, E: fmt::Display>(
        &self,
        parse: impl FnOnce(&str) -> Result<T, E>,
    ) -> Result<T, ConfigError> {
        parse(&self.text()?).map_err(|cause| self.error(cause))
    }

    pub(crate) fn duration(&self) -> Result<Duration, ConfigError> {
        self.parsed(parse_duration)
    }

    pub(crate) fn whole_number(&self) -> Result<i32, ConfigError> {
        self.parsed(|text| {
            text.parse().map_err(|_| {
                format!("{text:?} is not a whole number from {} to {}", i32::MIN, i32::MAX)
            })
        })
    }

    pub(crate) fn flag(&self) -> Result<bool, ConfigError> {
        match self.content {
            Content::Scalar(Value::Bool(flag)) => Ok(flag),
            _ => Err(self.refuse("is neither true nor false")),
        }
    }

    pub(crate) fn choice<T: Copy>(&self, choices: &[(&str, T)]) -> Result<T, ConfigError> {
        self.parsed(|text| match choices.iter().find(|(name, _)| *name == text) {
            Some((_, choice)) => Ok(*choice),
            None => Err(unknown(
                "value",
                text,
                &choices.iter().map(|(name, _)| name).collect::<Vec<_>>(),
            )),
        })
    }

    pub(crate) fn to_json(&self) -> Value {
        match &self.content {
            Content::Scalar(value) => value.clone(),
            Content::List(items) => items.iter().map(Self::to_json).collect(),
            Content::Map(members) => {
                members.iter().map(|(key, member)| (key.clone(), member.to_json())).collect()
            }
        }
    }

    /// The entry at a JSON pointer, or else the last one on the way there.
    pub(crate) fn nearest(&self, pointer: &str) -> &Self {
        let mut entry = self;
        for step in pointer.split('/').skip(1) {
            let next = match &entry.content {
                Content::List(items) => step.parse().ok().and_then(|index: usize| items.get(index)),
                _ => entry.member(&step.replace("~1", "/").replace("~0", "~")),
            };
            let Some(next) = next else { break };
            entry = next;
        }
        entry
    }

    /// The first string anywhere within that passes the test.
    pub(crate) fn find(&self, test: &impl Fn(&str) -> bool) -> Option<&Self> {
        self.texts().into_iter().find(|(_, text)| test(text)).map(|(entry, _)| entry)
    }

    /// Every string anywhere within, with its entry.
    pub(super) fn texts(&self) -> Vec<(&Self, &str)> {
        match &self.content {
            Content::Scalar(value) => Vec::from_iter(value.as_str().map(|text| (self, text))),
            Content::List(items) => items.iter().flat_map(Self::texts).collect(),
            Content::Map(members) => {
                members.iter().flat_map(|(_, member)| member.texts()).collect()
            }
        }
    }

    fn member(&self, key: &str) -> Option<&Self> {
        self.members().ok()?.iter().find(|(each, _)| each == key).map(|(_, member)| member)
    }
}

impl Outline {
    fn place(self, file: &Arc<str>, path: String) -> Entry {
        let dot = if path.is_empty() { "" } else { "." };
        let content = match self.1 {
            Content::Scalar(value) => Content::Scalar(value),
            Content::List(items) => Content::List(
                items
                    .into_iter()
                    .enumerate()
                    .map(|(index, item)| item.place(file, format!("{path}[{index}]")))
                    .collect(),
            ),
            Content::Map(members) => Content::Map(
                (members.into_iter())
                    .map(|(key, member)| {
                        (key.clone(), member.place(file, format!("{path}{dot}{key}")))
                    })
                    .collect(),
            ),
        };
        Entry { file: file.clone(), position: self.0, path, content }
    }
}
