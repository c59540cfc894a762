//! What is generated from the config's types and from the flags is current.

use crate::support::*;

/// Fails if `generate` changes the file. Under `INSTA_UPDATE=always` it rewrites the file instead.
fn assert_is_current(path: &str, generate: impl FnOnce(&str) -> String) {
    let file = format!("{ROOT}/{path}");
    let stored = std::fs::read_to_string(&file).unwrap();
    let generated = generate(&stored);
    if generated == stored {
        return;
    }
    let may_update = std::env::var("INSTA_UPDATE").is_ok_and(|mode| mode == "always");
    assert!(may_update, "{path} is stale; run this test with INSTA_UPDATE=always");
    std::fs::write(file, generated).unwrap();
}

/// Returns the schema of the type with that name, from the config's schema.
fn definition<'a>(schema: &'a Value, name: &str) -> &'a Value {
    if name == "ConfigSpec" { schema } else { &schema["$defs"][name] }
}

/// Returns a Markdown table of an object's keys, with the required ones first.
fn key_table(object: &Value) -> String {
    let required = object["required"].as_array().cloned().unwrap_or_default();
    let is_required = |key: &str| required.iter().any(|name| name == key);
    let mut keys = Vec::from_iter(object["properties"].as_object().unwrap());
    keys.sort_by_key(|(key, _)| (!is_required(key), *key));
    let mut table = String::from("| Key | Default | Meaning |\n|---|---|---|\n");
    for (key, property) in keys {
        let default = match &property["default"] {
            _ if is_required(key) => "Required".into(),
            Value::String(text) if text.parse::<f64>().is_err() => format!("`{text}`"),
            Value::Null | Value::Array(_) | Value::Object(_) => String::new(),
            other => format!("`{other}`"),
        };
        let meaning = property["description"].as_str().unwrap();
        table += &format!("| `{key}` | {default} | {meaning} |\n");
    }
    table
}

/// A flag as `--help` shows it.
struct Flag {
    usage: String,
    help: String,
}

fn flags_of(command: &str) -> Vec<Flag> {
    let mut flags = Vec::new();
    for line in Folder::new().run(&format!("{command} --help")).ok().lines() {
        let text = line.trim();
        // clap indents a flag by at most six spaces, and the lines of its help by ten.
        if !line.starts_with("          ") {
            if text.starts_with('-') {
                flags.push(Flag { usage: text.into(), help: String::new() });
            }
        } else if let Some(flag) = flags.last_mut() {
            let words = match text.strip_prefix("- ").and_then(|value| value.split_once(':')) {
                Some((value, meaning)) => format!("<br>`{value}`: {}", meaning.trim()),
                None if text == "Possible values:" => continue,
                None => text.into(),
            };
            flag.help = format!("{} {words}", flag.help).trim().into();
        }
    }
    flags.retain(|flag| !flag.usage.ends_with("--help"));
    flags
}

/// Returns a Markdown table of a command's flags. Only that of `plan` has the flags of `plan`.
fn flag_table(command: &str) -> String {
    let shared = if command == "plan" { Vec::new() } else { flags_of("plan") };
    let mut table = String::from("| Flag | Meaning |\n|---|---|\n");
    for Flag { usage, help } in flags_of(command) {
        if !shared.iter().any(|flag| flag.usage == usage) {
            table += &format!("| `{usage}` | {help} |\n");
        }
    }
    table
}

#[test]
fn the_manuals_tables_of_flags_and_keys_are_current() {
    let schema = Folder::new().run("schema config").json();
    let generate = |page: &str| {
        let mut parts = page.split("<!-- generated: ");
        let mut generated = parts.next().unwrap().to_owned();
        for part in parts {
            let (name, rest) = part.split_once(" -->").unwrap();
            let (_, after) = rest.split_once("<!-- end -->").unwrap();
            let table = match name.strip_prefix("flags of ") {
                Some(command) => flag_table(command),
                None => key_table(definition(&schema, name)),
            };
            generated += &format!("<!-- generated: {name} -->\n{table}<!-- end -->{after}");
        }
        generated
    };
    for page in ["config", "controller", "disruption", "facts", "plan", "policies", "simulate"] {
        assert_is_current(&format!("docs/{page}.md"), generate);
    }
}

#[test]
fn the_charts_schema_has_the_current_keys_of_the_config() {
    let schema = Folder::new().run("schema config").json();
    let keys_of = |name: &str| {
        let properties = definition(&schema, name)["properties"].as_object().unwrap();
        json!({"enum": Vec::from_iter(properties.keys())})
    };
    let config = json!({
        "$comment": "A test generates this line. It has only the keys, so that a slip fails with no cluster. The Job of checkConfig checks the rest.",
        "type": "object",
        "propertyNames": keys_of("ConfigSpec"),
        "properties": {
            "plugins": {"items": {
                "required": definition(&schema, "PluginSpec")["required"],
                "propertyNames": keys_of("PluginSpec"),
            }},
            "facts": {"items": {"propertyNames": keys_of("FactSpec")}},
            "budgets": {"items": {"propertyNames": keys_of("BudgetSpec")}},
        },
    });
    assert_is_current("deploy/chart/values.schema.json", |values| {
        let line = values.lines().find(|line| line.starts_with(r#"    "config": "#)).unwrap();
        values.replace(line, &format!(r#"    "config": {config},"#))
    });
}

#[test]
fn the_charts_resources_for_policies_are_those_that_the_command_prints() {
    let manifests = Folder::new().run("manifests").ok();
    let is_for_policies = |document: &&str| document.contains("disruptionpolicies.policy.mortise");
    let documents = Vec::from_iter(manifests.split("---\n").filter(is_for_policies));
    assert_eq!(documents.len(), 2);
    assert_is_current("deploy/chart/files/policy-resources.yaml", |_| {
        format!("# A test generates this file.\n{}", documents.join("---\n"))
    });
}
