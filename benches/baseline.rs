//! The benchmark of another commit, which runs each group just before this one does.

use std::collections::HashMap;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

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
    ensure!(
        !rows.is_empty() || errors.contains("the groups are"),
        "the other commit's benchmark failed: {errors}"
    );
    Ok(rows)
}

/// The first time in a row, as text and in seconds.
pub fn first_time(measured: &str) -> Option<(String, f64)> {
    let words: Vec<_> = measured.split([' ', ',', ':', ';']).collect();
    words.windows(2).find_map(|pair| {
        let (_, unit) =
            [("s", 1.0), ("ms", 1e-3), ("µs", 1e-6)].into_iter().find(|unit| unit.0 == pair[1])?;
        Some((pair.join(" "), pair[0].parse::<f64>().ok()? * unit))
    })
}
