//! `mortise catalog`.

use std::fs::File;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use mortise::Time;
use mortise::input::CatalogImport;

use crate::cluster_args::{parse_time, standard_input};
use crate::terminal;

pub const EXAMPLES: &str = "\
Examples:
  mortise catalog types.json zones.json spot.json prices.json > aws.yaml
  mortise catalog skus.json prices-*.json > azure.yaml
  mortise catalog instance_types.json > kwok.yaml

On AWS, with AWS_REGION set and AWS_DEFAULT_OUTPUT=json:
  aws ec2 describe-instance-types > types.json
  aws ec2 describe-instance-type-offerings \\
    --location-type availability-zone > zones.json
  aws ec2 describe-spot-price-history \\
    --start-time $(date -u +%FT%TZ) > spot.json
  aws pricing get-products --region us-east-1 --service-code AmazonEC2 \\
    --filters Type=TERM_MATCH,Field=regionCode,Value=$AWS_REGION \\
    Type=TERM_MATCH,Field=operatingSystem,Value=Linux > prices.json
A region's index.json of the AWS Price List will do for prices.json.

On Azure:
  az vm list-skus --location westeurope --all --output json > skus.json
Save every page of the Retail Prices API as prices-N.json, with the filter
  serviceName eq 'Virtual Machines' and armRegionName eq 'westeurope'
Each page names the next in NextPageLink.";

#[derive(clap::Args)]
#[group(skip)]
pub struct Arguments {
    /// What the cloud's tools have printed, as JSON, in any order; - is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,

    /// The region to take, where the prices are of several
    #[arg(long, value_name = "NAME")]
    region: Option<String>,

    /// When the prices were taken, in RFC 3339 [default: now]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    at: Option<Time>,

    /// The format of the result
    #[arg(short, long, value_enum, default_value_t, value_name = "FORMAT")]
    output: Format,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Format {
    #[default]
    Yaml,
    /// mortise reads this several times as fast
    Json,
}

impl Arguments {
    pub fn run(&self) -> Result<ExitCode> {
        let mut import = CatalogImport::default();
        if let Some(region) = &self.region {
            import = import.region(region);
        }
        for path in &self.files {
            import = match standard_input(path) {
                Some((name, stream)) => import.stream(name, stream)?,
                None => {
                    let name = path.display().to_string();
                    let file =
                        File::open(path).with_context(|| format!("{name} cannot be read"))?;
                    import.stream(&name, file)?
                }
            };
        }
        let catalog = import.finish(self.at.unwrap_or_else(chrono::Utc::now))?;
        terminal::warnings(&catalog.warnings);
        terminal::print(&match self.output {
            Format::Yaml => mortise_engine::text::to_yaml(&catalog),
            Format::Json => mortise_engine::text::to_json(&catalog) + "\n",
        })?;
        Ok(ExitCode::SUCCESS)
    }
}
