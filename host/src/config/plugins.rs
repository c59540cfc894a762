//! The config's `plugins`.

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

use mortise_engine::cluster::PolicyObject;
use mortise_engine::cluster::{FactSource, Field};
use mortise_engine::plan::{Mode, OnError};
use mortise_engine::time::Duration;
use mortise_sandbox::PluginOptions;
use schemars::{JsonSchema, Schema, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::Allowed;
use super::ConfigError;
use super::budgets::{BudgetSpec, Budgets};
use super::decode::DecodeError;
use super::document::Location;
use super::facts::find_fact;
use super::facts::{FactSpec, add_facts};
use super::invalid::{Invalid, Within};
use super::limits::LimitsSpec;
use super::loading::LoadedPlugin;
use super::pools::NodePools;
use super::source::Source;
use super::values::{FromText, Malformed, MayBeBlank, Scalar};

/// A plugin to load, with its settings and what it is allowed.
#[derive(Debug, Clone, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct PluginSpec {
    /// A unique name, which is shown wherever the plugin acts.
    #[schemars(required, extend("minLength" = 1))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) name: Option<Scalar>,
    /// Where the plugin comes from: `builtin:NAME`, a `.wasm` file relative to the config, or
    /// `oci://HOST/REPOSITORY`.
    #[serde(rename = "use")]
    pub(crate) source: Scalar,
    /// The plugin's own settings.
    #[serde(default)]
    pub(crate) settings: MayBeBlank<Map<String, Value>>,
    /// A `.wasm` with any other digest is refused. `mortise plugin inspect` shows the digest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) sha256: Option<Scalar<Sha256>>,
    /// The pools whose nodes it is asked about: `all`, or a list of names.
    #[serde(default)]
    pub(crate) node_pools: NodePools,
    /// With `shadow`, it changes no verdict, and the plan shows what it would have changed.
    #[serde(default)]
    pub(crate) mode: ModeSpec,
    /// With `block`, a veto that fails holds the node. With `ignore`, it holds nothing.
    #[serde(default)]
    pub(crate) on_error: OnErrorSpec,
    /// A whole number that multiplies its scores. A negative one reverses their order.
    #[serde(default = "default_weight")]
    pub(crate) weight: Scalar<i32>,
    /// Its vetoes lapse once the reason has applied for this long. By default they never lapse.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) max_hold: Option<Scalar<Duration>>,
    /// What it may do, of `reasons`, `veto`, `stop` (a veto that outlasts `maxHold`), `score` and `prepare`.
    /// The default is the first four, and for a bundled plugin what it needs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) allow: Option<Vec<Allowed>>,
    /// The extra fields that it may read.
    #[serde(default)]
    pub(crate) allow_fields: MayBeBlank<Vec<Scalar<Field>>>,
    /// The names of the facts that it may read.
    #[serde(default)]
    pub(crate) allow_facts: MayBeBlank<Vec<Scalar>>,
    /// The memory, fuel and time that it may use.
    #[serde(default)]
    pub(crate) limits: MayBeBlank<LimitsSpec>,
    /// Budgets that come with it, as at the config's top level. In shadow mode only those for plugins' reasons count.
    #[serde(default)]
    pub(crate) budgets: MayBeBlank<Vec<BudgetSpec>>,
    /// Facts that come with it, as at the config's top level. It may read them.
    #[serde(default)]
    pub(crate) facts: MayBeBlank<Vec<FactSpec>>,
}

fn default_weight() -> Scalar<i32> {
    Scalar::new(1, 1)
}

#[derive(Debug, Clone, Copy, Default, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) enum ModeSpec {
    #[default]
    Enforce,
    Shadow,
}

#[derive(Debug, Clone, Copy, Default, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) enum OnErrorSpec {
    #[default]
    Block,
    Ignore,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum NameError {
    #[error("a name cannot be empty")]
    Empty,
    #[error("an earlier plugin is named {0:?} too")]
    Duplicate(String),
}

/// A plugin's entry, checked as far as that can be done without loading the plugin.
#[derive(Debug, Clone)]
pub(crate) struct PluginConfig {
    /// Where the entry was written, for the errors that turn up when the plugin is loaded.
    pub(crate) location: Location,
    pub(crate) name: String,
    pub(crate) source: Source,
    pub(super) sha256: Option<String>,
    pub(super) mode: Mode,
    pub(super) on_error: OnError,
    pub(super) weight: i32,
    pub(super) max_hold: Option<Duration>,
    pub(super) allow: Vec<Allowed>,
    pub(crate) options: PluginOptions,
    pub(super) budgets: Budgets,
    /// The facts that come with it.
    pub(super) facts: Vec<Arc<FactSource>>,
    /// The policy whose `spec` it is, if it is not in a config.
    pub(crate) object: Option<Arc<PolicyObject>>,
    /// The plugin, once it is loaded and is to stay as it is.
    pub(crate) loaded: Option<LoadedPlugin>,
    /// It has been in force. Deleting a policy that proposes a reason must not break one that names the reason.
    pub(crate) may_name_unknown_reasons: bool,
}

impl PluginSpec {
    /// Returns an entry that has only the keys `name` and `use`.
    pub(crate) fn new(name: &str, source: &str) -> Self {
        Self {
            name: Some(name.into()),
            source: source.into(),
            budgets: MayBeBlank::default(),
            facts: MayBeBlank::default(),
            settings: MayBeBlank::default(),
            sha256: None,
            node_pools: NodePools::default(),
            mode: ModeSpec::default(),
            on_error: OnErrorSpec::default(),
            weight: default_weight(),
            max_hold: None,
            allow: None,
            allow_fields: MayBeBlank::default(),
            allow_facts: MayBeBlank::default(),
            limits: MayBeBlank::default(),
        }
    }

    /// Checks the entry that is written at `location`. The paths of files are relative to `folder`, and
    /// `facts` are those of the config's top level.
    pub(super) fn check(
        &self,
        location: &Location,
        folder: &Path,
        facts: &[Arc<FactSource>],
    ) -> Result<PluginConfig, ConfigError> {
        let checked = match Source::parse(&self.source.value, folder) {
            Ok(source) => self.check_with_source(location, folder, source, facts),
            Err(cause) => Err(Invalid::at("use", cause)),
        };
        checked.map_err(|invalid| location.locate(invalid))
    }

    /// Checks the optional keys, for a plugin whose source is already known.
    pub(crate) fn check_with_source(
        &self,
        location: &Location,
        folder: &Path,
        source: Source,
        facts: &[Arc<FactSource>],
    ) -> Result<PluginConfig, Invalid> {
        let name =
            &self.name.as_ref().ok_or_else(|| Invalid::new(DecodeError::MissingKey("name")))?.value;
        if name.is_empty() {
            return Err(Invalid::at("name", NameError::Empty));
        }
        let mut own_facts = Vec::new();
        add_facts(&mut own_facts, &self.facts, folder)?;
        let mut granted_facts = own_facts.clone();
        for (index, name) in self.allow_facts.iter().enumerate() {
            if own_facts.iter().any(|own| *own.name == name.value) {
                continue;
            }
            let fact = find_fact(&name.value, facts).map_err(|cause| Invalid::at(index, cause));
            granted_facts.push(fact.within("allowFacts")?.clone());
        }
        let mut budgets = Budgets::default();
        budgets.add(&self.budgets, location, Some(name))?;
        let by_default =
            if source.text.starts_with("builtin:") { &Allowed::ALL[..] } else { &Allowed::DEFAULT };
        Ok(PluginConfig {
            allow: self.allow.clone().unwrap_or(by_default.into()),
            location: location.clone(),
            name: name.clone(),
            budgets,
            facts: own_facts,
            object: None,
            loaded: None,
            may_name_unknown_reasons: false,
            source,
            sha256: self.sha256.as_ref().map(|digest| digest.value.0.clone()),
            mode: match self.mode {
                ModeSpec::Enforce => Mode::Enforce,
                ModeSpec::Shadow => Mode::Shadow,
            },
            on_error: match self.on_error {
                OnErrorSpec::Block => OnError::Block,
                OnErrorSpec::Ignore => OnError::Ignore,
            },
            weight: self.weight.value,
            max_hold: self.max_hold.as_ref().map(|duration| duration.value),
            options: PluginOptions {
                settings: self.settings.0.clone().into(),
                pools: self.node_pools.0.clone(),
                team: None,
                granted: self.allow_fields.iter().map(|field| field.value.clone()).collect(),
                granted_facts,
                limits: self.limits.check().within("limits")?,
            },
        })
    }
}

/// A digest, as 64 hexadecimal digits in lower case.
#[derive(Debug, Clone)]
pub(crate) struct Sha256(String);

impl FromText for Sha256 {
    const NAME: &'static str = "Sha256";

    fn from_text(text: &str) -> Result<Self, impl Display> {
        let digits = text.strip_prefix("sha256:").unwrap_or(text);
        if digits.len() == 64 && digits.bytes().all(|digit| digit.is_ascii_hexdigit()) {
            return Ok(Self(digits.to_ascii_lowercase()));
        }
        Err(Malformed::new(text, "a sha256 digest of 64 hexadecimal digits"))
    }

    fn schema() -> Schema {
        json_schema!({"type": "string", "pattern": "^(sha256:)?[0-9a-fA-F]{64}$"})
    }
}

impl FromText for Field {
    const NAME: &'static str = "Field";

    fn from_text(text: &str) -> Result<Self, impl Display> {
        Self::parse(text)
    }

    fn schema() -> Schema {
        json_schema!({"type": "string", "examples": ["pod:/spec/containers/*/image"]})
    }
}
