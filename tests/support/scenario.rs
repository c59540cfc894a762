//! A cluster, a config and a time, planned through the library.

use mortise::{Config, Plan, Planner, Plugin};
use serde_json::Value;

use super::{Answer, CACHE, Folder, Guest, NOW, Run, list};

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
        serde_json::to_string_pretty(&list(&self.objects)).unwrap()
    }

    pub fn yaml(&self) -> String {
        serde_saphyr::to_string(&list(&self.objects)).unwrap()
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
        plan().map(Answer::new).map_err(|error| error.to_string())
    }
}
