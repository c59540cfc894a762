//! Regular expressions as Kubernetes reads them, which is as RE2 does.

use regex_lite::Regex;

#[derive(Debug, thiserror::Error)]
pub enum PatternError {
    #[error("a pattern that ignores case can have only ASCII")]
    IgnoresCaseBeyondAscii,
    #[error("{pattern:?} is not a pattern that can be used here: {cause}")]
    Unsupported { pattern: String, cause: regex_lite::Error },
}

/// Rewrites what RE2 and `regex_lite` read differently, and refuses what `regex_lite` lacks.
///
/// Each round moves one token from `rest` to `rewritten`. `is_in_class` says whether `rest` starts
/// inside square brackets.
pub fn compile(pattern: &str) -> Result<Regex, PatternError> {
    if !pattern.is_ascii() && ignores_case(pattern) {
        return Err(PatternError::IgnoresCaseBeyondAscii);
    }
    let (mut rewritten, mut rest, mut is_in_class) = (String::new(), pattern, false);
    while let Some(first) = rest.chars().next() {
        let mut length = first.len_utf8();
        if let Some(quoted) = rest.strip_prefix(r"\Q") {
            let (text, after) = quoted.split_once(r"\E").unwrap_or((quoted, ""));
            rewritten += &regex_lite::escape(text);
            length = rest.len() - after.len();
        } else if rest.starts_with(r"\<") || rest.starts_with(r"\>") {
            // These are no edges of a word in RE2.
            rewritten += &rest[1..2];
            length = 2;
        } else if rest.starts_with(r"\s") {
            // RE2 leaves the vertical tab out.
            rewritten += if is_in_class { r"\t\n\f\r\x20" } else { r"[\t\n\f\r\x20]" };
            length = 2;
        } else if is_in_class
            && rest.starts_with("[:")
            && let Some((name, _)) = rest.split_once(":]")
        {
            length = name.len() + 2;
            rewritten += &rest[..length];
        } else if rest.starts_with(r"\x{") {
            rewritten += r"\x{";
            length = 3;
        } else if first == '\\' {
            length += rest[1..].chars().next().map_or(0, char::len_utf8);
            rewritten += &rest[..length];
        } else if first == '{' && !starts_with_repetition(rest) {
            rewritten += r"\{";
        } else {
            // A bracket that comes first in its class stands for itself.
            let is_first_in_class =
                is_in_class && (rewritten.ends_with('[') || rewritten.ends_with("[^"));
            is_in_class = first == '['
                || is_in_class
                    && (first != ']' || is_first_in_class && !rewritten.ends_with(r"\["));
            rewritten.push(first);
        }
        rest = &rest[length..];
    }
    Regex::new(&rewritten)
        .map_err(|cause| PatternError::Unsupported { pattern: pattern.into(), cause })
}

fn ignores_case(pattern: &str) -> bool {
    let mut groups = pattern.split("(?").skip(1);
    groups.any(|group| {
        group.chars().take_while(|flag| "imsU".contains(*flag)).any(|flag| flag == 'i')
    })
}

/// A repetition is `{2}`, `{2,}` or `{2,5}`. Any other brace stands for itself.
fn starts_with_repetition(text: &str) -> bool {
    let Some((counts, _)) = text[1..].split_once('}') else { return false };
    let (least, most) = counts.split_once(',').unwrap_or((counts, ""));
    !least.is_empty() && least.chars().chain(most.chars()).all(|c| c.is_ascii_digit())
}
