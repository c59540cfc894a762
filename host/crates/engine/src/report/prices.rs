//! The sentences for commands, and for what the prices say of a node.

use std::fmt::{Display, Formatter, Result};

use super::replacement::{no_node_for, quantity};
use crate::cluster::CatalogInfo;
use crate::rules::{Alternative, Command, Decision, Launch, RuledOut, Unconsolidatable};
use crate::text::{count, some_of};
use crate::time::{Duration, Time, format_duration};

/// Formats an amount with the decimals that matter at its size.
pub(crate) fn money(amount: f64) -> String {
    match amount.abs() {
        0.0 => "0".into(),
        ..0.00095 => format!("{amount:.1e}"),
        ..0.01 => format!("{amount:.4}"),
        ..10.0 => format!("{amount:.3}"),
        _ => format!("{amount:.2}"),
    }
}

/// Rounds away the noise that sums of floats have in their last digits.
pub(super) fn rounded(amount: f64) -> f64 {
    // Adding zero turns -0.0 into 0.0.
    (amount * 1e9).round() / 1e9 + 0.0
}

/// Names the source of an answer's prices, and their age.
pub(super) fn prices_from(catalog: Option<&CatalogInfo>, now: Time) -> String {
    let Some(catalog) = catalog else {
        return "No prices are known, so no swap for a cheaper node is predicted. `mortise catalog --help` tells how to get them".into();
    };
    let age = match catalog.observed_at.map(|time| now - time) {
        None => "of unknown age".into(),
        Some(age) if age < Duration::minutes(-1) => "from after this time".into(),
        Some(age) if age < Duration::minutes(1) => "just read".into(),
        Some(age) if age < Duration::hours(2) => {
            format!("{} old", format_duration(Duration::minutes(age.num_minutes())))
        }
        Some(age) if age < Duration::days(2) => format!("{} old", count(age.num_hours(), "hour")),
        Some(age) => format!("{} old", count(age.num_days(), "day")),
    };
    let currency = catalog.currency.as_ref().map(|name| format!(" in {name}")).unwrap_or_default();
    format!(
        "Prices{currency} from {}, {age}, for {}",
        catalog.source,
        count(catalog.types, "instance type")
    )
}

impl Display for Decision {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        f.pad(match self {
            Self::Delete => "delete",
            Self::Replace => "replace",
        })
    }
}

impl Display for Launch {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let Some((instance_type, capacity_type)) =
            self.instance_type.as_ref().zip(self.capacity_type)
        else {
            return write!(f, "a node of the NodePool {}", self.pool);
        };
        write!(f, "{instance_type}")?;
        match self.possible_types().count() {
            0 | 1 => {}
            2 => write!(f, " or {}", self.possible_types().last().unwrap_or_default())?,
            all => {
                write!(f, " or one of {} that the cloud may choose", count(all - 1, "more type"))?
            }
        }
        write!(f, " ({}, NodePool {})", capacity_type.name(), self.pool)
    }
}

impl Display for Command {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let together = match self.nodes.len() {
            0 | 1 => String::new(),
            nodes => format!(" {nodes} nodes at once"),
        };
        match self.decision() {
            Decision::Delete if together.is_empty() => f.write_str("delete with no replacement")?,
            Decision::Delete => write!(f, "delete{together}")?,
            Decision::Replace => write!(
                f,
                "replace{together} with {}",
                some_of(self.launches.iter().map(Launch::to_string), 2)
            )?,
        }
        if let Some((most, least)) = self.saving().zip(self.least_saving()) {
            let range = |low: f64, high: f64| match (money(low), money(high)) {
                (low, high) if low == high => low,
                (low, high) => format!("{low} to {high}"),
            };
            match (rounded(most), rounded(least)) {
                (0.0, 0.0) => f.write_str(", at the same price")?,
                (_, 0.0..) => write!(f, ", saving {} an hour", range(least, most))?,
                (..=0.0, _) => write!(f, ", for {} an hour more", range(-most, -least))?,
                _ => write!(
                    f,
                    ", for between {} less and {} more an hour",
                    money(most),
                    money(-least)
                )?,
            }
        }
        if !self.ties.is_empty() {
            write!(f, "; Karpenter may instead take {}", some_of(self.ties.iter(), 2))?;
        }
        Ok(())
    }
}

impl Display for Unconsolidatable {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        if let Some(Alternative { instance_type, saving }) = &self.would {
            write!(f, "{instance_type} would save {} an hour, but ", money(*saving))?;
        }
        self.but.fmt(f)
    }
}

/// Formats an amount of a resource with its unit, as a pod's spec has it.
fn amount_of(resource: &str, amount: i64) -> String {
    match resource {
        "cpu" if amount % 1000 != 0 => format!("{amount}m of cpu"),
        "pods" => count(amount, "pod"),
        _ => format!("{} of {resource}", quantity(resource, amount)),
    }
}

impl Display for RuledOut {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self {
            Self::Cheapest { pool } => write!(
                f,
                "its pods need a node, and the NodePool {pool} allows no cheaper type for them"
            ),
            Self::Requests { pod, more_pods, resource, requested, allocatable } => {
                write!(f, "it has room for {}, and {pod} ", amount_of(resource, *allocatable))?;
                match more_pods {
                    0 => f.write_str("needs ")?,
                    more => write!(f, "and {more} more that fit on no other node need ")?,
                }
                f.write_str(&amount_of(resource, *requested))
            }
            Self::DaemonSet { daemon_set, resource, requests, of_all, short } => {
                let [own, all, short] =
                    [requests, of_all, short].map(|amount| amount_of(resource, *amount));
                if requests == of_all {
                    write!(
                        f,
                        "the DaemonSet {daemon_set} takes {own} there, which leaves it {short} short"
                    )
                } else {
                    write!(
                        f,
                        "DaemonSets take {all} there, which leaves it {short} short; {daemon_set} takes the most, {own}"
                    )
                }
            }
            Self::Pod { pod, needs } => write!(f, "pod {pod} needs {needs}"),
            Self::Topology { pod } => write!(
                f,
                "the affinity or spread of {pod} keeps the new node out of the zones that have that price"
            ),
            Self::Pool { pool, obstacle } => write!(f, "the NodePool {pool} {obstacle}"),
            Self::EarlierPool { first, later } => write!(
                f,
                "that type is in the NodePool {later}, and Karpenter looks no further than {first}, which comes first by weight and name"
            ),
            Self::DearestZone { price } => write!(
                f,
                "Karpenter goes by its price in its most expensive zone, which is {}",
                money(*price)
            ),
            Self::NoSpot => f.write_str("its NodePool allows spot, so Karpenter launches only that, and no cheaper type is available as spot"),
            Self::SpotToSpotOff => f.write_str(
                "Karpenter swaps spot for spot only with the feature gate SpotToSpotConsolidation",
            ),
            Self::FewSpotTypes { found } => write!(
                f,
                "Karpenter swaps a spot node only if 15 cheaper types would do, and there are {found}"
            ),
            Self::Balanced { pool, needed } => write!(
                f,
                "the NodePool {pool} is Balanced, and Karpenter moves these pods only to save {} an hour or more",
                money(*needed)
            ),
            Self::SameType => {
                f.write_str("Karpenter merges no nodes into a type that one of them has")
            }
            Self::SecondNode { pod, pool, obstacle, preference } => {
                write!(
                    f,
                    "its pods would need two new nodes, and Karpenter launches at most one: {pod} cannot join the others"
                )?;
                match (preference, obstacle) {
                    (Some(preference), _) => write!(f, " for its {preference}"),
                    (None, Some(obstacle)) => write!(f, ", as the NodePool {pool} {obstacle}"),
                    (None, None) => Ok(()),
                }
            }
            Self::NoNode { pod, obstacles } => no_node_for(f, pod, obstacles),
        }
    }
}
