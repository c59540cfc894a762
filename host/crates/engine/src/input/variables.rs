//! The marks that a deployment tool has yet to replace in a manifest.

use std::sync::LazyLock;

use regex::{Captures, Regex};

/// Whether the text has `${NAME}`, `$NAME`, `$(NAME)` or `{{ name }}`. No value that Karpenter reads
/// has such signs.
pub(crate) fn has_variable(text: &str) -> bool {
    let starts_name = |c: char| c.is_alphabetic() || "_{(".contains(c);
    text.split('$').skip(1).any(|rest| rest.starts_with(starts_name)) || text.contains("{{")
}

/// Whether the text has the tags of Helm, Jinja or Terraform, outside its comments.
pub(super) fn has_template_tags(text: &str) -> bool {
    let mut code = text.lines().filter_map(|line| line.split('#').next());
    code.any(|line| ["{{", "{%", "%{"].iter().any(|tag| line.contains(tag)))
}

/// Puts quotes around the variables in flow lists and maps.
///
/// `[${ZONE}]` is no YAML until the variable is replaced, and `["${ZONE}"]` is.
pub(super) fn quoted_in_brackets(text: &str) -> String {
    static BARE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"([\[{,] *|: +)((?:[\w./%-]*\$\{[^}"\n]*\})+[\w./%-]*)"#)
            .expect("it is a valid pattern")
    });
    let quote = |found: &Captures<'_>| {
        let after = text[found.get_match().end()..].trim_start_matches(' ');
        if after.starts_with([',', ']', '}']) {
            format!("{}\"{}\"", &found[1], &found[2])
        } else {
            found[0].into()
        }
    };
    BARE.replace_all(text, quote).into()
}

/// Whether a variable stands for the value of a shutdown setting.
pub(super) fn stands_for_shutdown_setting(text: &str) -> bool {
    static SETTING: LazyLock<Regex> = LazyLock::new(|| {
        let key = r#"(shutdownGracePeriod\w*"?:|shutdown-grace-period[\w-]*"? *=|\bpriority"?:)"#;
        Regex::new(&format!(r#"{key} *["']?(\$[A-Za-z_{{(]|\{{\{{)"#))
            .expect("it is a valid pattern")
    });
    text.contains(['$', '{']) && SETTING.is_match(text)
}
