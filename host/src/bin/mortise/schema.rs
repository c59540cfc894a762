//! `mortise schema`.

use anyhow::Result;
use clap::ValueEnum;
use mortise::authoring::{self, Catalogue, PluginCommands, Profile, Shipment, TestReport};
use mortise::controller::Outcome;
use mortise::controller::on_call::{History, Status};
use mortise::kubelet::Rendered;
use mortise_engine::report::schema;
use mortise_engine::text::to_json;

use crate::controller::Writes;
use crate::output::Versioned;
use crate::plugin::{NewPolicy, RecordedScenario, UpgradedFiles};
use crate::{cache_folder, terminal};

/// A file that mortise reads, or the JSON of the command of that name.
#[derive(Clone, Copy, ValueEnum)]
pub enum Document {
    /// The file of --config, with the settings of the bundled plugins
    Config,
    /// A test of `mortise test` or `mortise plugin test`
    Scenario,
    Plan,
    Explain,
    ExplainPods,
    Cost,
    Budgets,
    Timeline,
    Lint,
    Simulate,
    Test,
    Catalog,
    KubeletShow,
    KubeletRender,
    Status,
    History,
    Pause,
    Resume,
    Replace,
    Run,
    Release,
    PluginList,
    PluginNew,
    PluginBuild,
    PluginTest,
    PluginRecord,
    PluginUpgrade,
    PluginInspect,
    PluginPush,
    PluginPull,
}

impl Document {
    pub fn schema_as_json(self) -> Result<String> {
        let mut schema = match self {
            Self::Config => {
                let plugins = PluginCommands::new(cache_folder(), terminal::warning);
                return Ok(to_json(&authoring::config_schema(&plugins)?));
            }
            Self::Scenario => return Ok(to_json(&authoring::scenario_schema())),
            Self::Plan => schema::plan(),
            Self::Explain => schema::explanation(),
            Self::ExplainPods => schema::pods_explanation(),
            Self::Cost => schema::cost(),
            Self::Budgets => schema::calendar(),
            Self::Timeline => schema::timeline(),
            Self::Lint => schema::lint(),
            Self::Simulate => schema::simulation(),
            Self::Catalog => schema::catalog(),
            Self::KubeletShow => schema::kubelets(),
            Self::KubeletRender => schema::of::<Versioned<Rendered>>(),
            Self::Status => schema::of::<Status>(),
            Self::History => schema::of::<History>(),
            Self::Pause | Self::Resume | Self::Replace => schema::of::<Versioned<Outcome>>(),
            Self::Run | Self::Release => schema::of::<Versioned<Writes<'_>>>(),
            Self::PluginList => schema::of::<Versioned<Catalogue>>(),
            Self::PluginNew => schema::of::<Versioned<NewPolicy>>(),
            Self::PluginBuild | Self::PluginInspect => schema::of::<Versioned<Profile>>(),
            Self::Test | Self::PluginTest => schema::of::<Versioned<TestReport>>(),
            Self::PluginRecord => schema::of::<Versioned<RecordedScenario<'_>>>(),
            Self::PluginUpgrade => schema::of::<Versioned<UpgradedFiles<'_>>>(),
            Self::PluginPush | Self::PluginPull => schema::of::<Versioned<Shipment>>(),
        };
        if let Some(name) = self.to_possible_value() {
            let command = name.get_name().replace('-', " ");
            schema.insert("title".into(), format!("mortise {command}").into());
        }
        Ok(to_json(&schema))
    }
}
