//! A WASI with nothing in it, for toolchains that import it whether or not a plugin does I/O.
//!
//! There are no files, sockets, arguments or environment. The clocks stand still at the time of
//! the plan, randomness has a fixed seed, and what is printed goes to the plugin's log.

use std::convert::Infallible;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use mortise_engine::time::Time;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{SeedableRng, TryRng};
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamResult};
use wasmtime_wasi::{HostWallClock, WasiCtx};

use crate::log::Log;

/// So much of the end of what one call prints is kept, since the end tells of a crash.
const MOST_PRINTED_BYTES: usize = 16 << 10;

pub(crate) struct Wasi {
    pub(crate) context: WasiCtx,
    stdout: CapturedOutput,
    stderr: CapturedOutput,
    work: WorkCounter,
    clock: StoppedClock,
}

impl Wasi {
    pub(crate) fn new(now: Time) -> Self {
        let work = WorkCounter::default();
        let printed = || CapturedOutput {
            text: Arc::default(),
            has_text: Arc::default(),
            work: work.clone(),
        };
        let random = |seed| Random {
            generator: Xoshiro256PlusPlus::seed_from_u64(seed),
            work: work.clone(),
        };
        let (stdout, stderr) = (printed(), printed());
        let clock = StoppedClock::default();
        let context = WasiCtx::builder()
            .stdout(stdout.clone())
            .stderr(stderr.clone())
            .wall_clock(clock.clone())
            .secure_random(random(1))
            .insecure_random(random(2))
            .insecure_random_seed(3)
            .max_random_size(64 << 10)
            .allow_tcp(false)
            .allow_udp(false)
            .allow_ip_name_lookup(false)
            .build();
        let wasi = Self { context, stdout, stderr, work, clock };
        wasi.set_clock(now);
        wasi
    }

    pub(crate) fn set_clock(&self, now: Time) {
        self.clock.seconds.store(now.timestamp().unsigned_abs(), Ordering::Relaxed);
    }

    /// Returns whether the wall clock was read since the last call of this.
    pub(crate) fn take_clock_read(&self) -> bool {
        self.clock.was_read.load(Ordering::Relaxed)
            && self.clock.was_read.swap(false, Ordering::Relaxed)
    }

    /// Returns the fuel for what was printed or drawn at random since the last call of this.
    pub(crate) fn take_work(&self) -> usize {
        // This runs after every call into the host, and a load is much cheaper than a swap.
        match self.work.0.load(Ordering::Relaxed) {
            0 => 0,
            _ => self.work.0.swap(0, Ordering::Relaxed),
        }
    }

    /// Logs what was printed. Returns the end of standard error, where runtimes say why they abort.
    pub(crate) fn move_output_to(&self, log: &mut Log) -> Option<String> {
        if [&self.stdout, &self.stderr]
            .iter()
            .all(|output| !output.has_text.load(Ordering::Relaxed))
        {
            return None;
        }
        let (stdout, stderr) = (self.stdout.take(), self.stderr.take());
        for line in stdout.lines().chain(stderr.lines()) {
            log.debug(line.into());
        }
        Some(cause_of_abort(&stderr)).filter(|cause| !cause.is_empty())
    }
}

/// componentize-py ends every failure with a Rust panic, which means nothing to a Python author.
fn cause_of_abort(stderr: &str) -> String {
    let has_traceback = stderr.contains("Traceback (most recent call last)");
    let noise = if has_traceback { "\nthread '" } else { "\nnote: run with `RUST_BACKTRACE" };
    let text = stderr.rsplit_once(noise).map_or(stderr, |(before, _)| before).trim();
    let end = &text[text.ceil_char_boundary(text.len().saturating_sub(900))..];
    match end.rsplit_once(" value: ") {
        Some((_, error)) if !has_traceback && end.contains("panicked at runtime/src/lib.rs") => {
            let error = error.trim_end_matches(", traceback: None }");
            format!(
                "it passed mortise a value that does not fit the interface, such as a float where an int belongs: {error}. mypy finds a wrong type's line"
            )
        }
        _ => end.into(),
    }
}

#[derive(Clone, Default)]
struct StoppedClock {
    seconds: Arc<AtomicU64>,
    was_read: Arc<AtomicBool>,
}

impl HostWallClock for StoppedClock {
    fn resolution(&self) -> Duration {
        Duration::from_secs(1)
    }

    fn now(&self) -> Duration {
        self.was_read.store(true, Ordering::Relaxed);
        Duration::from_secs(self.seconds.load(Ordering::Relaxed))
    }
}

/// Counts fuel for WASI's streams and generators, which cannot reach the store.
#[derive(Clone, Default)]
struct WorkCounter(Arc<AtomicUsize>);

impl WorkCounter {
    fn add(&self, bytes: usize) {
        self.0.fetch_add(bytes, Ordering::Relaxed);
    }
}

struct Random {
    generator: Xoshiro256PlusPlus,
    work: WorkCounter,
}

impl TryRng for Random {
    type Error = Infallible;

    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        self.work.add(4);
        self.generator.try_next_u32()
    }

    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        self.work.add(8);
        self.generator.try_next_u64()
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), Infallible> {
        self.work.add(bytes.len());
        self.generator.try_fill_bytes(bytes)
    }
}

/// An output stream that never fills up, and forgets its oldest bytes.
#[derive(Clone)]
struct CapturedOutput {
    text: Arc<Mutex<Vec<u8>>>,
    /// This flag spares the lock to each call that printed nothing.
    has_text: Arc<AtomicBool>,
    work: WorkCounter,
}

impl CapturedOutput {
    fn take(&self) -> String {
        let text = std::mem::take(&mut *self.text.lock().unwrap_or_else(PoisonError::into_inner));
        self.has_text.store(false, Ordering::Relaxed);
        String::from_utf8_lossy(&text).into_owned()
    }
}

impl IsTerminal for CapturedOutput {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for CapturedOutput {
    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }

    /// Only WASI 0.3 calls this, and that is not linked.
    fn async_stream(&self) -> Box<dyn tokio::io::AsyncWrite + Send + Sync> {
        Box::new(Vec::new())
    }
}

#[wasmtime_wasi::async_trait]
impl Pollable for CapturedOutput {
    async fn ready(&mut self) {}
}

impl OutputStream for CapturedOutput {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.work.add(bytes.len() + 1000);
        let mut text = self.text.lock().unwrap_or_else(PoisonError::into_inner);
        text.extend_from_slice(&bytes);
        self.has_text.store(true, Ordering::Relaxed);
        if text.len() > 2 * MOST_PRINTED_BYTES {
            let excess = text.len() - MOST_PRINTED_BYTES;
            text.drain(..excess);
        }
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(MOST_PRINTED_BYTES)
    }
}
