//! The benchmark of another commit, which runs each group just before this one does.

use std::collections::HashMap;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

/// How many times as fast as at the other commit a row must be. In general it may take a tenth longer.
pub fn least_speed(checkout: &Path, row: &str) -> f64 {
    if checkout.ends_with("030ffbb") && row.starts_with("`simulate`: a week") {
        3.0
    } else {
        1.0 / 1.1
    }
}

/// What it measured, by the name of the row. It is empty for a group that the commit lacks.
pub fn rows(checkout: &Path, group: &str) -> Result<HashMap<String, String>> {
    let arguments = "bench --quiet --locked --package mortise-host --bench scale --";
    let mut cargo = Command::new("cargo");
    cargo.args(arguments.split(' ')).arg(group).current_dir(checkout);
    let output = cargo.env_remove("BENCH_BASELINE").env_remove("CARGO_TARGET_DIR").output()?;
    let errors = String::from_utf8(output.stderr)?;
    let row = |line: &str| {
        let mut cells = line.strip_prefix("| ")?.split(" | ");
        Some((cells.next()?.into(), cells.next()?.into()))
    };
    let rows: HashMap<_, _> =
        String::from_utf8(output.stdout)?.lines().skip(2).filter_map(row).collect();
    // It also fails for a missed target, but then its `main` returns no error.
    ensure!(
        errors.contains("the groups are")
            || !rows.is_empty() && !errors.contains("Error:") && !errors.contains("panicked"),
        "the other commit's benchmark failed: {errors}"
    );
    Ok(rows)
}

/// The time that a row begins with.
pub struct Timing {
    pub text: String,
    pub seconds: f64,
    /// What its last digit is worth.
    pub resolution: f64,
}

impl Timing {
    pub fn of(measured: &str) -> Option<Self> {
        let mut words = measured.split([' ', ',', ':', ';']);
        let (number, unit) = (words.next()?, words.next()?);
        let (_, factor) =
            [("s", 1.0), ("ms", 1e-3), ("µs", 1e-6)].into_iter().find(|each| each.0 == unit)?;
        let decimals = number.split_once('.').map_or(0, |(_, decimals)| decimals.len());
        Some(Self {
            text: format!("{number} {unit}"),
            seconds: number.parse::<f64>().ok()? * factor,
            resolution: factor / 10_f64.powi(decimals as i32),
        })
    }
}
