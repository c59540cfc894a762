//! `mortise lint`.

use std::process::ExitCode;

use anyhow::Result;
use mortise::Planner;
use mortise::lint::{Lint, Severity};

use crate::cluster_args::{self, Reading};
use crate::output::{self, warn_of};
use crate::{FAILED, terminal};

#[derive(clap::Args)]
#[command(mut_arg("files", |files| files.help(
    "A repository's folder, a manifest or dump, or - for standard input; may repeat [default: the live cluster]"
)))]
pub struct Arguments {
    #[command(flatten)]
    cluster_args: cluster_args::Arguments,
    /// Skip the files in folders that match this pattern, which is written as in a .gitignore; may repeat
    #[arg(long, value_name = "GLOB", requires = "files")]
    exclude: Vec<String>,
    /// Run `kustomize build` for each overlay and `helm template` for each chart, and check the output
    #[arg(long, requires = "files")]
    render: bool,
    /// The format of the result
    #[arg(short, long, value_enum, default_value_t, value_name = "FORMAT")]
    output: Format,
    /// Exit with 1 on a finding of this severity or above
    #[arg(long, value_enum, default_value_t, value_name = "LEVEL")]
    fail_on: FailOn,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Format {
    /// Text for people
    #[default]
    Table,
    /// The text, with every file that was not checked
    Wide,
    /// JSON, whose keys `mortise schema lint` describes
    Json,
    /// The same as YAML
    Yaml,
    /// SARIF 2.1.0, for code scanning
    Sarif,
    /// Annotations for GitHub Actions
    Github,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum FailOn {
    #[default]
    Error,
    Warning,
    Never,
}

impl Arguments {
    pub fn run(&self) -> Result<ExitCode> {
        let lint = self.lint(&self.cluster_args.planner()?)?;
        warn_of(&lint.warnings);
        terminal::warnings(lint.cautions());
        match self.output {
            Format::Table => output::Format::Table.print(&lint, &lint),
            Format::Wide => output::Format::Wide.print(&lint, lint.wide()),
            Format::Json => output::Format::Json.print(&lint, ""),
            Format::Yaml => output::Format::Yaml.print(&lint, ""),
            Format::Sarif => output::Format::Json.print(&lint.sarif(), ""),
            Format::Github => terminal::print(&lint.github()),
        }?;
        let fails = lint.findings.iter().any(|finding| match self.fail_on {
            FailOn::Error => finding.severity >= Severity::Error,
            FailOn::Warning => finding.severity >= Severity::Warning,
            FailOn::Never => false,
        });
        Ok(if fails { ExitCode::from(FAILED) } else { ExitCode::SUCCESS })
    }

    fn lint(&self, planner: &Planner) -> Result<Lint> {
        let cluster_args = &self.cluster_args;
        if cluster_args.files.is_empty() {
            let (cluster, at) = cluster_args.cluster(planner, Reading::Lint)?;
            return Ok(planner.lint(&cluster, at)?);
        }
        let input = planner.input().on_progress(cluster_args::show_reading()).for_repository();
        let mut input = input.render(self.render);
        for glob in &self.exclude {
            input = input.exclude(glob);
        }
        for path in &cluster_args.files {
            input = match cluster_args::standard_input(path) {
                Some((name, stream)) => input.stream(name, stream)?,
                None => input.path(path)?,
            };
        }
        let repository = input.finish()?;
        terminal::warnings(repository.omissions());
        Ok(planner.lint_repository(&repository, cluster_args.time(None)?)?)
    }
}
