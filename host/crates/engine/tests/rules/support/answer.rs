//! A plan, and short forms of it to compare against.

use mortise_engine::plan::Plan;
use serde_json::Value;

/// A plan, with short forms of its JSON to compare against.
pub struct Answer {
    pub plan: Plan,
    pub json: Value,
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

#[track_caller]
fn named<'a>(list: &'a Value, name: &str) -> &'a Value {
    let found = list.as_array().unwrap().iter().find(|item| item["name"] == name);
    found.unwrap_or_else(|| panic!("{name} is not in {list}"))
}

impl Answer {
    pub fn new(plan: Plan) -> Self {
        Self { json: serde_json::from_str(&plan.to_json()).unwrap(), plan }
    }

    #[track_caller]
    pub fn node(&self, name: &str) -> &Value {
        named(&self.json["nodes"], name)
    }

    #[track_caller]
    pub fn pool(&self, name: &str) -> &Value {
        named(&self.json["nodePools"], name)
    }

    /// Such as `blocked Drifted: pdb shop/db, budget general until 2027-03-10T15:00:00Z`.
    #[track_caller]
    pub fn of(&self, name: &str) -> String {
        let node = self.node(name);
        let blockers = node["blockers"].as_array().unwrap().iter().map(|blocker| {
            let until = blocker["until"].as_str().map(|until| format!(" until {until}"));
            format!(
                "{} {}{}",
                text(&blocker["kind"]),
                text(&blocker["by"]),
                until.unwrap_or_default()
            )
        });
        let outcome = format!("{} {}", text(&node["verdict"]), text(&node["reason"]));
        format!("{}: {}", outcome.trim(), blockers.collect::<Vec<_>>().join(", "))
            .trim_end_matches(": ")
            .into()
    }

    /// The message of one of the node's notes, or nothing.
    #[track_caller]
    pub fn note(&self, name: &str, kind: &str) -> &str {
        let mut notes = self.node(name)["notes"].as_array().unwrap().iter();
        notes.find(|note| note["kind"] == kind).map_or("", |note| text(&note["message"]))
    }

    /// The message of the node's first blocker.
    #[track_caller]
    pub fn why(&self, name: &str) -> &str {
        text(&self.node(name)["blockers"][0]["message"])
    }

    /// Such as `0 of 1, used-up`.
    #[track_caller]
    pub fn budget(&self, pool: &str, reason: &str) -> String {
        let budget = &self.pool(pool)["budgets"][reason];
        format!("{} of {}, {}", budget["remaining"], budget["allowed"], text(&budget["state"]))
    }

    pub fn picked(&self) -> Vec<&str> {
        let nodes = self.json["nodes"].as_array().unwrap().iter();
        nodes.filter(|node| node["verdict"] == "disrupt").map(|node| text(&node["name"])).collect()
    }

    pub fn warnings(&self) -> String {
        self.json["warnings"].as_array().unwrap().iter().map(text).collect::<Vec<_>>().join("\n")
    }

    #[track_caller]
    pub fn error_of(&self, plugin: &str) -> &str {
        text(&named(&self.json["plugins"], plugin)["error"])
    }
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}
