//! A cluster, a config and a time, planned through the library.

use mortise::{Config, Plan, Planner, Plugin};
use serde_json::{Value, json};

use super::{CACHE, Folder, Guest, Run};

/// A Wednesday.
pub const NOW: &str = "2027-03-10T12:00:00Z";

/// A [`Scenario`] of these objects and nodes.
macro_rules! cluster {
    ($($part:expr),* $(,)?) => {
        $crate::support::Scenario::default()$(.with($part))*
    };
}
pub(crate) use cluster;

#[derive(Clone, Default)]
pub struct Scenario {
    pub objects: Vec<Value>,
    config: String,
    files: Vec<(String, Vec<u8>)>,
    plugins: Vec<Plugin>,
    at: Option<String>,
}

impl Scenario {
    pub fn with(mut self, part: impl Into<Vec<Value>>) -> Self {
        self.objects.extend(part.into());
        self
    }

    pub fn with_all(self, parts: impl IntoIterator<Item = impl Into<Vec<Value>>>) -> Self {
        parts.into_iter().fold(self, Self::with)
    }

    /// The YAML that follows `version: 1`.
    pub fn config(&self, config: &str) -> Self {
        Self { config: config.into(), ..self.clone() }
    }

    /// A config that names only Karpenter's version.
    pub fn under(&self, version: &str) -> Self {
        self.config(&format!("karpenter: {{version: '{version}'}}"))
    }

    /// A config of one bundled plugin, named after it.
    pub fn bundled(&self, name: &str, settings: &str) -> Self {
        self.config(&format!(
            "plugins: [{{name: {name}, use: 'builtin:{name}', settings: {settings}}}]"
        ))
    }

    /// Puts `guest.wasm` beside the config.
    pub fn guest(&self, guest: &Guest) -> Self {
        self.file("guest.wasm", guest.build())
    }

    pub fn file(&self, name: &str, bytes: Vec<u8>) -> Self {
        Self { files: [self.files.clone(), vec![(name.into(), bytes)]].concat(), ..self.clone() }
    }

    pub fn plugin(&self, plugin: Plugin) -> Self {
        Self { plugins: [self.plugins.clone(), vec![plugin]].concat(), ..self.clone() }
    }

    pub fn at(&self, time: &str) -> Self {
        Self { at: Some(time.into()), ..self.clone() }
    }

    /// As `kubectl get -o json` prints it.
    pub fn json(&self) -> String {
        serde_json::to_string_pretty(&self.list()).unwrap()
    }

    pub fn yaml(&self) -> String {
        serde_saphyr::to_string(&self.list()).unwrap()
    }

    /// With `cluster.json`, `mortise.yaml` and the files that were added.
    pub fn folder(&self) -> Folder {
        let folder = Folder::new();
        folder.write("cluster.json", self.json());
        folder.write("mortise.yaml", format!("version: 1\n{}\n", self.config));
        for (name, bytes) in &self.files {
            folder.write(name, bytes);
        }
        folder
    }

    /// Runs the binary on its objects, at its time.
    pub fn ask(&self, arguments: &str) -> Run {
        let at = self.at.as_deref().unwrap_or(NOW);
        Run::of(&mut self.folder().cached(&format!("{arguments} -f cluster.json --at {at}")))
    }

    #[track_caller]
    pub fn plan(&self) -> Answer {
        self.plan_from(self.json().as_bytes()).unwrap_or_else(|error| panic!("{error}"))
    }

    #[track_caller]
    pub fn error(&self) -> String {
        self.plan_from(self.json().as_bytes()).map(|answer| answer.json).unwrap_err()
    }

    pub fn planner(&self) -> Result<Planner, mortise::ConfigError> {
        let folder = Folder::new();
        for (name, bytes) in &self.files {
            folder.write(name, bytes);
        }
        let config = Config::parse(
            "mortise.yaml",
            &format!("version: 1\n{}\n", self.config),
            folder.path(),
        )?;
        Planner::with_plugins(&config.with_cache(CACHE), self.plugins.clone())
    }

    /// With this dump in place of its own objects.
    pub fn plan_from(&self, dump: &[u8]) -> Result<Answer, String> {
        let plan = || -> Result<Plan, Box<dyn std::error::Error>> {
            let planner = self.planner()?;
            let cluster = planner.input().stream("dump", dump)?.finish()?;
            Ok(planner.plan(&cluster, self.at.as_deref().unwrap_or(NOW).parse()?)?)
        };
        let plan = plan().map_err(|error| error.to_string())?;
        Ok(Answer { json: serde_json::from_str(&plan.to_json()).unwrap(), plan })
    }

    fn list(&self) -> Value {
        json!({"apiVersion": "v1", "items": self.objects, "kind": "List", "metadata": {"resourceVersion": ""}})
    }
}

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
