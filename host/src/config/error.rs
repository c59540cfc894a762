//! What can be wrong with a config, or with a plugin that it enables.

use std::fmt;
use std::sync::LazyLock;

use mortise_engine::input::Position;
use regex::Regex;

use super::excerpt::Excerpt;

/// Why a config, or a plugin that it enables, was refused.
///
/// It displays as `mortise.yaml:4:10: plugins[0].settings.age: ...`. With `{:#}` the offending
/// line follows, without any part that may be a secret.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct ConfigError {
    /// The config's path or name. `None` where a plugin that was added in Rust is at fault.
    pub file: Option<String>,
    /// The line, counted from 1.
    pub line: Option<u64>,
    /// The column, counted from 1.
    pub column: Option<u64>,
    /// What is wrong there.
    pub cause: String,
    pub(super) excerpt: Option<Box<Excerpt>>,
}

mortise_engine::debug_as_display!(ConfigError);

impl ConfigError {
    /// Makes an error that no line of a config is at fault for.
    pub(crate) fn nowhere(cause: impl fmt::Display) -> Self {
        Self { file: None, line: None, column: None, cause: cause.to_string(), excerpt: None }
    }

    pub(super) fn in_file(
        file: &str,
        position: Option<Position>,
        cause: impl fmt::Display,
    ) -> Self {
        Self {
            file: Some(file.into()),
            line: position.map(|position| position.line),
            column: position.map(|position| position.column),
            cause: without_url_paths(&cause.to_string()),
            excerpt: None,
        }
    }
}

/// Cuts each HTTP URL down to its host, and takes the user and the password out of any other URL.
///
/// An error reaches the log and `status`, and a URL may hold a key wherever in the config it stands.
fn without_url_paths(cause: &str) -> String {
    static URL: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(r#"(https?://)(?:[^\s/"]*@)?([^\s/?#"]*)(?:[/?#][^\s"]*[^\s".,:;)])?|(\w+://)[^\s/"]*@"#).ok()
    });
    URL.as_ref().map_or(cause.into(), |url| url.replace_all(cause, "$1$2$3").into())
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(file) = &self.file {
            write!(
                f,
                "{}: ",
                mortise_engine::input::Location { file, line: self.line, column: self.column }
            )?;
        }
        f.write_str(&self.cause)?;
        match &self.excerpt {
            Some(excerpt) if f.alternate() => write!(f, "\n{excerpt}"),
            _ => Ok(()),
        }
    }
}

impl std::error::Error for ConfigError {}
