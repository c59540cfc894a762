//! Why files make no catalog.

use crate::input::catalog::draft::DraftError;
use crate::spelling::unknown;
use crate::text::some_of;

const KNOWN: &str = "`mortise catalog --help` lists what can be read";

/// One file is from no source that is known.
#[derive(Debug, thiserror::Error)]
pub(super) enum UnknownSource {
    #[error("it is empty; has the command that made it failed?")]
    Empty,
    #[error("it has no instance types and no prices; {KNOWN}")]
    Page,
    #[error("{name} is neither an Azure SKU nor a type of kwok; {KNOWN}")]
    Entry { name: String },
}

/// The files can each be read, and do not make a catalog together.
#[derive(Debug, thiserror::Error)]
pub(super) enum JoinError {
    #[error("every page of {list} points to a next one, so the last is missing")]
    NoLastPage { list: &'static str },
    #[error("the files have only empty lists")]
    OnlyEmptyLists,
    #[error("the files are of several clouds, and a catalog is of one")]
    SeveralClouds,
    #[error("the prices are of several regions, {}; choose one with --region", some_of(.found.iter(), 3))]
    SeveralRegions { found: Vec<String> },
    #[error("{}", unknown("region", .wanted, .found))]
    UnknownRegion { wanted: String, found: Vec<String> },
    #[error("the files have no price for any of their instance types")]
    NoPrices,
    #[error("the sizes are missing; add what `aws ec2 describe-instance-types` prints")]
    NoAwsSizes,
    #[error(
        "the zones of {} are missing; add what `aws ec2 describe-instance-type-offerings --location-type availability-zone` prints there",
        .region.as_deref().unwrap_or("the region")
    )]
    NoAwsZones { region: Option<String> },
    #[error("the sizes are missing; add what `az vm list-skus --location {region}` prints")]
    NoAzureSizes { region: String },
    #[error("the prices are missing; add the pages of Azure's retail price list")]
    NoAzurePrices,
    #[error("an offering of {instance_type} has no zone or no capacity type")]
    IncompleteOffering { instance_type: String },
    #[error("{resource} of {instance_type} is {text:?}, which is no quantity")]
    InvalidQuantity { instance_type: String, resource: String, text: String },
    #[error(transparent)]
    Draft(#[from] DraftError),
}
