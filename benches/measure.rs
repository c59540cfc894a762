//! Stopwatches, and the table of results.

use std::collections::HashMap;
use std::fmt::{self, Display};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use wait4::Wait4;

use crate::baseline::{self, Timing};

pub struct Table {
    has_miss: bool,
    /// The checkout of the commit to compare with.
    baseline: Option<PathBuf>,
    baseline_rows: HashMap<String, String>,
}

impl Table {
    pub fn start(baseline: Option<PathBuf>) -> Self {
        match baseline.as_deref().and_then(Path::file_name) {
            Some(commit) => {
                println!(
                    "| What | Measured | Target | At {} |\n|---|---|---|---|",
                    commit.display()
                )
            }
            None => println!("| What | Measured | Target |\n|---|---|---|"),
        }
        Self { has_miss: false, baseline, baseline_rows: HashMap::new() }
    }

    pub fn start_group(&mut self, name: &str) -> Result<()> {
        if let Some(checkout) = &self.baseline {
            self.baseline_rows = baseline::rows(checkout, name)?;
        }
        Ok(())
    }

    pub fn row(&mut self, what: &str, measured: impl Display, target: &str, holds: bool) {
        let mut cells = vec![what.into(), measured.to_string(), self.judged(target, holds)];
        if let Some(checkout) = &self.baseline {
            let least = baseline::least_speed(checkout, what);
            let before = self.baseline_rows.get(what).cloned();
            let timings = before.as_deref().and_then(Timing::of).zip(Timing::of(&cells[1]));
            cells.push(match timings {
                Some((before, now)) => {
                    let times = before.seconds / now.seconds;
                    let words = format!(
                        "{}; now {times:.2} times as fast, and the target is {least:.2}",
                        before.text
                    );
                    let most = before.seconds / least + before.resolution;
                    self.judged(&words, now.seconds <= most)
                }
                None => before.unwrap_or("It has no such row".into()),
            });
        }
        println!("| {} |", cells.join(" | "));
    }

    fn judged(&mut self, words: &str, holds: bool) -> String {
        self.has_miss |= !holds;
        format!("{words}{}", if holds { "" } else { ": **missed**" })
    }

    pub fn fail(&mut self) {
        self.has_miss = true;
    }

    pub fn status(&self) -> ExitCode {
        if self.has_miss { ExitCode::FAILURE } else { ExitCode::SUCCESS }
    }
}

/// The fastest of some runs, and the highest peak of memory.
#[derive(Clone, Copy)]
pub struct Cost {
    pub seconds: f64,
    pub megabytes: f64,
}

impl Display for Cost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.2} s, {:.0} MB", self.seconds, self.megabytes)
    }
}

/// The fastest of some runs, in seconds.
pub fn fastest(runs: usize, mut work: impl FnMut() -> Result<()>) -> Result<f64> {
    (0..runs).try_fold(f64::MAX, |best, _| {
        let start = Instant::now();
        work()?;
        Ok(best.min(start.elapsed().as_secs_f64()))
    })
}

/// A whole process, which may get a file through a pipe.
pub fn process(runs: usize, command: &mut Command, piped: Option<&Path>) -> Result<Cost> {
    ending_with(&[0], runs, command, piped)
}

/// The same for one that may end with any of these statuses.
pub fn ending_with(
    statuses: &[i32],
    runs: usize,
    command: &mut Command,
    piped: Option<&Path>,
) -> Result<Cost> {
    // A child's peak starts at its parent's, so that is reset first.
    std::fs::write("/proc/self/clear_refs", "5").ok();
    command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    let mut peak = 0;
    let seconds = fastest(runs, || {
        let mut child = command.spawn().with_context(|| format!("cannot run {command:?}"))?;
        if let Some((path, mut pipe)) = piped.zip(child.stdin.take()) {
            std::io::copy(&mut File::open(path)?, &mut pipe)?;
        }
        let ended = child.wait4()?;
        ensure!(
            ended.status.code().is_some_and(|code| statuses.contains(&code)),
            "{command:?} failed"
        );
        peak = peak.max(ended.rusage.maxrss);
        Ok(())
    })?;
    Ok(Cost { seconds, megabytes: peak as f64 / 1e6 })
}

/// Of a process that is running.
pub fn peak_megabytes(process: u32) -> anyhow::Result<f64> {
    let status = std::fs::read_to_string(format!("/proc/{process}/status"))?;
    let peak =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next());
    Ok(peak.unwrap_or_default().parse::<f64>()? * 1024.0 / 1e6)
}

/// The part of one core that each process uses, over this time from now on.
pub fn cpu_share<const N: usize>(
    processes: [u32; N],
    time: std::time::Duration,
) -> anyhow::Result<[f64; N]> {
    let seconds = |process| -> anyhow::Result<f64> {
        let stat = std::fs::read_to_string(format!("/proc/{process}/stat"))?;
        // `utime` and `stime`, in hundredths of a second.
        let ticks = stat.rsplit(')').next().unwrap_or_default().split_whitespace().skip(11).take(2);
        Ok(ticks.map(str::parse::<f64>).sum::<Result<f64, _>>()? / 100.0)
    };
    let mut shares = [0.0; N];
    for sign in [-1.0, 1.0] {
        for (share, process) in shares.iter_mut().zip(processes) {
            *share += sign * seconds(process)? / time.as_secs_f64();
        }
        std::thread::sleep(if sign < 0.0 { time } else { std::time::Duration::ZERO });
    }
    Ok(shares)
}
