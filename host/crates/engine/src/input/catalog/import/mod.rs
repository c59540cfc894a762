//! Makes a catalog from what a cloud's tools print.

mod aws;
mod azure;
mod error;
mod kwok;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::io::{BufReader, Read};

use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{Deserializer, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Serialize};

use self::error::{JoinError, UnknownSource};
use super::Document;
use super::draft::Draft;
use crate::cluster::{Catalog, CatalogInfo};
use crate::input::{Fault, InputError, Position, as_utf8};
use crate::text::some_of;
use crate::time::Time;

/// Gathers the JSON that AWS's and Azure's tools and price lists print, or Karpenter's test
/// provider's `instance_types.json`, in any order.
#[derive(Debug, Default)]
pub struct CatalogImport {
    region: Option<String>,
    aws: aws::Gathered,
    azure: azure::Gathered,
    kwok: Vec<kwok::KwokType>,
    /// By the key of each list that comes in pages, whether its last page was there.
    has_last_page: BTreeMap<&'static str, bool>,
}

/// A catalog that serializes as the object which `--catalog` and `-f` read.
#[derive(Debug)]
pub struct ImportedCatalog {
    catalog: Catalog,
    /// What was left out, as sentences.
    pub warnings: Vec<String>,
}

/// One JSON document of any of the sources.
enum Printed {
    Page(Box<Page>),
    List(Vec<Entry>),
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Page {
    instance_types: Option<Vec<aws::Description>>,
    instance_type_offerings: Option<Vec<aws::Location>>,
    spot_price_history: Option<Vec<aws::SpotPrice>>,
    price_list: Option<Vec<aws::Listing>>,
    #[serde(rename = "products")]
    products: Option<BTreeMap<String, aws::Product>>,
    #[serde(rename = "terms")]
    terms: Option<aws::Terms<BTreeMap<String, aws::PriceTerms>>>,
    items: Option<Vec<azure::Price>>,
    #[serde(alias = "NextPageLink")]
    next_token: Option<String>,
}

/// An Azure SKU, or an instance type of kwok.
#[derive(Deserialize)]
struct Entry {
    name: String,
    #[serde(flatten)]
    sku: azure::Sku,
    #[serde(flatten)]
    kwok: kwok::KwokType,
}

impl<'de> Deserialize<'de> for Printed {
    fn deserialize<D: Deserializer<'de>>(parser: D) -> Result<Self, D::Error> {
        struct Reader;
        impl<'de> Visitor<'de> for Reader {
            type Value = Printed;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a JSON object or list")
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Printed, A::Error> {
                Box::deserialize(MapAccessDeserializer::new(map)).map(Printed::Page)
            }

            fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Printed, A::Error> {
                Vec::deserialize(SeqAccessDeserializer::new(list)).map(Printed::List)
            }
        }
        parser.deserialize_any(Reader)
    }
}

/// serde_json ends its message with the position, which a fault shows in front.
fn json_fault(error: &serde_json::Error) -> Fault {
    let (line, column) = (error.line() as u64, error.column() as u64);
    let text = error.to_string();
    let cause = text.strip_suffix(&format!(" at line {line} column {column}")).unwrap_or(&text);
    let fault = Fault::at(Position { line, column }, cause);
    if error.is_syntax() { fault.with_hint("only JSON is read; add --output json") } else { fault }
}

impl CatalogImport {
    /// Takes only this region's prices. It is needed where the files have several.
    #[must_use]
    pub fn region(self, region: impl Into<String>) -> Self {
        Self { region: Some(region.into()), ..self }
    }

    /// Reads one or more JSON documents from a stream, which errors call `name`.
    ///
    /// # Errors
    /// If it cannot be read to its end, or is from no source that is known.
    pub fn stream(mut self, name: &str, stream: impl Read) -> Result<Self, InputError> {
        let refused = |error: UnknownSource| InputError::Unreadable {
            file: name.into(),
            line: None,
            column: None,
            cause: error.to_string(),
        };
        let text = as_utf8(stream).map_err(|cause| Fault::from(cause).within(name))?;
        let mut documents =
            serde_json::Deserializer::from_reader(BufReader::new(text)).into_iter().peekable();
        if documents.peek().is_none() {
            return Err(refused(UnknownSource::Empty));
        }
        for printed in documents {
            match printed.map_err(|error| json_fault(&error).within(name))? {
                Printed::Page(page) => self.add_page(*page).map_err(refused)?,
                Printed::List(entries) => {
                    for entry in entries {
                        self.add_entry(entry).map_err(refused)?;
                    }
                }
            }
        }
        Ok(self)
    }

    fn add_page(&mut self, page: Page) -> Result<(), UnknownSource> {
        let list = if let Some(descriptions) = page.instance_types {
            self.aws.descriptions.extend(descriptions);
            "InstanceTypes"
        } else if let Some(locations) = page.instance_type_offerings {
            self.aws.locations.extend(locations);
            "InstanceTypeOfferings"
        } else if let Some(prices) = page.spot_price_history {
            self.aws.spot_prices.extend(prices);
            "SpotPriceHistory"
        } else if let Some(listings) = page.price_list {
            for listing in listings {
                self.aws.add_listing(listing);
            }
            "PriceList"
        } else if let Some((products, terms)) = page.products.zip(page.terms) {
            self.aws.add_price_list(products, &terms);
            "products"
        } else if let Some(prices) = page.items {
            self.azure.prices.extend(prices);
            "Items"
        } else {
            return Err(UnknownSource::Page);
        };
        *self.has_last_page.entry(list).or_default() |=
            page.next_token.is_none_or(|token| token.is_empty());
        Ok(())
    }

    fn add_entry(&mut self, Entry { name, sku, kwok }: Entry) -> Result<(), UnknownSource> {
        if sku.resource_type.is_some() {
            self.azure.skus.push(azure::Sku { name, ..sku });
        } else if kwok.offerings.is_some() {
            self.kwok.push(kwok::KwokType { name, ..kwok });
        } else {
            return Err(UnknownSource::Entry { name });
        }
        Ok(())
    }

    /// Joins the types with their prices, which were taken at `observed_at`.
    ///
    /// # Errors
    /// If a part is missing, or the files are of several clouds or regions.
    pub fn finish(self, observed_at: Time) -> Result<ImportedCatalog, InputError> {
        self.join(observed_at).map_err(|error| InputError::Import { cause: error.to_string() })
    }

    fn join(self, observed_at: Time) -> Result<ImportedCatalog, JoinError> {
        if let Some((list, _)) = self.has_last_page.iter().find(|(_, is_there)| !**is_there) {
            return Err(JoinError::NoLastPage { list });
        }
        let (mut draft, region) = (Draft::default(), self.region.as_deref());
        let is_aws = !self.aws.is_empty();
        let origin = match (is_aws, !self.azure.is_empty(), !self.kwok.is_empty()) {
            (true, false, false) => self.aws.add_to(&mut draft, region)?,
            (false, true, false) => self.azure.add_to(&mut draft, region)?,
            (false, false, true) => kwok::add_to(&mut draft, self.kwok)?,
            (false, false, false) => return Err(JoinError::OnlyEmptyLists),
            _ => return Err(JoinError::SeveralClouds),
        };
        let catalog = draft.finish(CatalogInfo {
            name: origin.name.into(),
            source: origin.source.into(),
            observed_at: Some(chrono::SubsecRound::trunc_subsecs(observed_at, 0)),
            currency: origin.currency.map(Into::into),
            types: 0,
        })?;
        let unpriced =
            catalog.types.iter().filter(|instance_type| instance_type.offerings.is_empty());
        let unpriced = Vec::from_iter(unpriced.map(|instance_type| &instance_type.name));
        let mut warnings = Vec::new();
        // Only on AWS is a catalog of use without prices, since Karpenter's gauges have them there.
        if !catalog.has_prices() && !is_aws {
            return Err(JoinError::NoPrices);
        } else if !catalog.has_prices() {
            warnings.push(
                "the catalog has no prices, so it only adds to those of a live Karpenter".into(),
            );
        } else if !unpriced.is_empty() {
            let names = some_of(unpriced.iter(), 3);
            warnings.push(format!(
                "there is no price or no zone for {names}, so no plan launches them"
            ));
        }
        Ok(ImportedCatalog { catalog: Catalog { has_aws_sizes: is_aws, ..catalog }, warnings })
    }
}

/// What a catalog says of itself.
struct Origin {
    name: String,
    source: &'static str,
    currency: Option<String>,
}

/// Returns the one region that the prices are of, or `None` if no region is named anywhere.
fn choose_region<'a>(
    wanted: Option<&'a str>,
    found: impl Iterator<Item = &'a str>,
) -> Result<Option<&'a str>, JoinError> {
    let found = Vec::from_iter(BTreeSet::from_iter(found));
    let all_found = || found.iter().map(|region| region.to_string()).collect();
    match (wanted, &found[..]) {
        (Some(wanted), [_, ..]) if !found.contains(&wanted) => {
            Err(JoinError::UnknownRegion { wanted: wanted.into(), found: all_found() })
        }
        (None, [_, _, ..]) => Err(JoinError::SeveralRegions { found: all_found() }),
        _ => Ok(wanted.or(found.first().copied())),
    }
}

impl Serialize for ImportedCatalog {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Document::of(&self.catalog).serialize(serializer)
    }
}
