//! The nearest valid spelling, for errors.

use std::fmt;

/// Displays as `; did you mean "x"?`, or as nothing.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[doc(hidden)]
pub struct Suggestion(Option<String>);

impl Suggestion {
    /// Finds the valid word that is most like `word`, if any is close. Case does not count.
    pub fn near(word: &str, valid: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let word = word.to_lowercase();
        let likeness = |other: &str| {
            // Jaro-Winkler does not see a swap in a short word, such as `aeg`.
            let is_one_slip = other.len() > 2 && strsim::osa_distance(&word, other) == 1;
            strsim::jaro_winkler(&word, other).max(if is_one_slip { 0.9 } else { 0.0 })
        };
        // Jaro-Winkler also likes a short word inside a longer one, such as `use` in `paused`.
        let is_alike = |other: &str| {
            other.chars().next() == word.chars().next()
                || strsim::normalized_damerau_levenshtein(&word, other) > 0.5
        };
        let nearest = (valid.into_iter())
            .map(|candidate| (likeness(&candidate.as_ref().to_lowercase()), candidate))
            .filter(|(likeness, candidate)| {
                *likeness > 0.8 && is_alike(&candidate.as_ref().to_lowercase())
            })
            .max_by(|a, b| a.0.total_cmp(&b.0));
        Self(nearest.map(|(_, candidate)| candidate.as_ref().to_owned()))
    }

    pub(crate) fn into_word(self) -> Option<String> {
        self.0
    }

    pub(crate) fn or(self, default: &str) -> String {
        self.0.unwrap_or_else(|| default.into())
    }
}

impl fmt::Display for Suggestion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Some(nearest) => write!(f, "; did you mean {nearest:?}?"),
            None => Ok(()),
        }
    }
}

/// Says that `word` is no valid `what`, with the nearest spelling or else all of them.
#[doc(hidden)]
pub fn unknown(what: &str, word: &str, valid: &[impl AsRef<str>]) -> String {
    let suggestion = Suggestion::near(word, valid);
    if suggestion.0.is_some() || valid.is_empty() {
        return format!("unknown {what} {word:?}{suggestion}");
    }
    let valid: Vec<&str> = valid.iter().map(AsRef::as_ref).collect();
    format!("unknown {what} {word:?}; the valid ones are {}", valid.join(", "))
}

#[cfg(test)]
mod tests {
    use super::*;

    const REASONS: [&str; 2] = ["Empty", "MaxAge"];

    #[test]
    fn a_near_miss_gets_one_spelling() {
        assert_eq!(
            unknown("reason", "maxaeg", &REASONS),
            "unknown reason \"maxaeg\"; did you mean \"MaxAge\"?"
        );
    }

    #[test]
    fn a_short_word_inside_a_longer_one_is_no_near_miss() {
        assert_eq!(
            unknown("key", "paused", &["use"]),
            "unknown key \"paused\"; the valid ones are use"
        );
    }

    #[test]
    fn a_far_miss_gets_every_spelling() {
        assert_eq!(
            unknown("reason", "Old", &REASONS),
            "unknown reason \"Old\"; the valid ones are Empty, MaxAge"
        );
    }
}
