//! Resource quantities, such as `500m` and `1.5Gi`.

use std::fmt;

use serde::de::{self, Deserialize, Deserializer, Visitor};

use super::scalars::Map;
use crate::cluster::Resources;
use crate::input::interner::Interner;

/// A quantity in thousandths, rounded up.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Quantity(u128);

pub(super) type ResourceMap<'a> = Option<Map<'a, Option<Quantity>>>;

/// Sets in `resources` each amount that the map names.
pub(super) fn overlay(resources: &mut Resources, map: &ResourceMap<'_>, interner: &mut Interner) {
    for (name, quantity) in map.iter().flat_map(|map| &map.0) {
        let thousandths = quantity.map_or(0, |quantity| quantity.0);
        resources.set(interner.text(name), amount(name, thousandths));
    }
}

/// Converts to the unit that a resource is counted in: millicores for CPU, and else whole units.
pub(in crate::input) fn amount(resource: &str, thousandths: u128) -> i64 {
    let amount = if resource == "cpu" { thousandths } else { thousandths.div_ceil(1000) };
    amount.try_into().unwrap_or(i64::MAX)
}

pub(super) fn resources(map: &ResourceMap<'_>, interner: &mut Interner) -> Resources {
    let mut resources = Resources::default();
    overlay(&mut resources, map, interner);
    resources
}

/// Returns the quantity in thousandths, rounded up.
#[doc(hidden)]
pub fn parse_quantity(text: &str) -> Option<u128> {
    Quantity::parse(text).map(|quantity| quantity.0)
}

impl Quantity {
    /// This uses integers alone, since a float would make `0.1` CPU a little more than `100m`.
    fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        let text = text.strip_prefix('+').unwrap_or(text);
        let end = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
        let (number, suffix) = text.split_at(end);
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if whole.len() + fraction.len() == 0 {
            return None;
        }
        let digits = whole.chars().chain(fraction.chars()).try_fold(0u128, |sum, digit| {
            sum.checked_mul(10)?.checked_add(digit.to_digit(10)?.into())
        })?;
        let (twos, tens) = scale(suffix)?;
        let tens = i64::from(tens) + 3 - i64::try_from(fraction.len()).ok()?;
        let factor = 10u128.saturating_pow(tens.unsigned_abs().min(40) as u32);
        let scaled = digits.saturating_mul(1 << twos);
        Some(Self(if tens < 0 { scaled.div_ceil(factor) } else { scaled.saturating_mul(factor) }))
    }
}

/// The powers of two and of ten that a suffix stands for.
fn scale(suffix: &str) -> Option<(u32, i32)> {
    const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
    const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
    if let Some((step, _)) = (1..).zip(BINARY).find(|(_, name)| *name == suffix) {
        return Some((step * 10, 0));
    }
    if let Some((step, _)) = (-3..).zip(DECIMAL).find(|(_, name)| *name == suffix) {
        return Some((0, step * 3));
    }
    Some((0, suffix.strip_prefix(['e', 'E'])?.parse().ok()?))
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(parser: D) -> Result<Self, D::Error> {
        struct Reader;
        impl Visitor<'_> for Reader {
            type Value = Quantity;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a quantity such as 500m or 2Gi")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Quantity, E> {
                Quantity::parse(text).ok_or_else(|| {
                    E::custom(format!("{text:?} is not a quantity such as 500m or 2Gi"))
                })
            }

            fn visit_u64<E: de::Error>(self, number: u64) -> Result<Quantity, E> {
                self.visit_str(&number.to_string())
            }

            fn visit_i64<E: de::Error>(self, number: i64) -> Result<Quantity, E> {
                self.visit_str(&number.to_string())
            }

            fn visit_f64<E: de::Error>(self, number: f64) -> Result<Quantity, E> {
                self.visit_str(&number.to_string())
            }
        }
        parser.deserialize_any(Reader)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_notation_is_exact() {
        for (text, thousandths) in [
            ("0.1", 100),
            ("100m", 100),
            (".5", 500),
            ("+2.", 2000),
            ("1n", 1),
            ("1500u", 2),
            ("1.5Ki", 1_536_000),
            ("2k", 2_000_000),
            ("12e3", 12_000_000),
            ("1E-3", 1),
            ("1E", 10u128.pow(21)),
            ("8Ei", 8000 << 60),
            ("1e999999", u128::MAX),
        ] {
            assert_eq!(Quantity::parse(text), Some(Quantity(thousandths)), "{text}");
        }
    }

    #[test]
    fn what_the_api_server_refuses_as_a_request_is_refused() {
        for text in ["", "Gi", "1GB", "1K", "1 Gi", "-1", "1.2.3", "1e", "1gi"] {
            assert_eq!(Quantity::parse(text), None, "{text}");
        }
    }
}
