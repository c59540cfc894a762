//! A cluster, settings and a time, planned by the engine alone.

use mortise_engine::cluster::Limit;
use mortise_engine::input::Input;
use mortise_engine::karpenter::{FeatureGate, Options};
use mortise_engine::loaded_config::LoadedConfig;
use mortise_engine::plan::{Plan, Plugin};
use serde_json::Value;

use super::{Answer, NOW, list};

#[derive(Clone, Default)]
pub struct Scenario {
    pub objects: Vec<Value>,
    config: LoadedConfig,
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

    fn configured(&self, change: impl FnOnce(&mut LoadedConfig)) -> Self {
        let mut changed = self.clone();
        change(&mut changed.config);
        changed
    }

    /// Changes what is known of Karpenter's settings.
    pub fn karpenter(&self, change: impl FnOnce(&mut Options)) -> Self {
        self.configured(|config| change(&mut config.settings.karpenter.config))
    }

    /// Names Karpenter's version.
    pub fn under(&self, version: &str) -> Self {
        self.karpenter(|options| options.version = Some(version.parse().unwrap()))
    }

    pub fn feature_gate(&self, gate: FeatureGate, is_on: bool) -> Self {
        self.karpenter(|options| options.gates[gate as usize] = Some(is_on))
    }

    pub fn max_per_day(&self, nodes: u32) -> Self {
        self.configured(|config| config.settings.safety.max_per_day = Limit::Nodes(nodes))
    }

    pub fn plugin(&self, plugin: Plugin) -> Self {
        self.configured(|config| config.plugins.push(plugin))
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

    #[track_caller]
    pub fn plan(&self) -> Answer {
        self.plan_from(self.json().as_bytes()).unwrap_or_else(|error| panic!("{error}"))
    }

    #[track_caller]
    pub fn error(&self) -> String {
        self.plan_from(self.json().as_bytes()).map(|answer| answer.json).unwrap_err()
    }

    /// With this dump in place of its own objects.
    pub fn plan_from(&self, dump: &[u8]) -> Result<Answer, String> {
        let plan = || -> Result<Plan, Box<dyn std::error::Error>> {
            let has_plugins = !self.config.plugins.is_empty();
            let input = Input::new(self.config.fields(), Vec::new(), has_plugins);
            let cluster = input.stream("dump", dump)?.finish()?;
            Ok(self.config.plan(&cluster, self.at.as_deref().unwrap_or(NOW).parse()?)?)
        };
        plan().map(Answer::new).map_err(|error| error.to_string())
    }
}
