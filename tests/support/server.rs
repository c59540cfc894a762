//! A server that a test starts, and that ends with it.

use std::fs::File;
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use super::Folder;

pub struct Server {
    process: Child,
    log: PathBuf,
}

pub fn free_ports<const N: usize>() -> [u16; N] {
    let listeners = [(); N].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    listeners.map(|listener| listener.local_addr().unwrap().port())
}

impl Server {
    pub fn start(folder: &Folder, program: &str, arguments: &str) -> Self {
        let mut command = Command::new(program);
        command.args(arguments.split_whitespace()).current_dir(folder.path());
        Self::of(
            command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()),
            folder.path().join(format!("{program}.log")),
        )
    }

    pub fn of(command: &mut Command, log: PathBuf) -> Self {
        let file = File::create(&log).unwrap();
        let process = command.stdout(file.try_clone().unwrap()).stderr(file).spawn();
        Self {
            process: process.unwrap_or_else(|error| panic!("cannot start {command:?}: {error}")),
            log,
        }
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap_or_default()
    }

    pub fn id(&self) -> u32 {
        self.process.id()
    }

    /// Such as `TERM`.
    pub fn signal(&self, name: &str) {
        let script = format!("kill -{name} {}", self.id());
        assert!(Command::new("sh").args(["-c", &script]).status().unwrap().success());
    }

    /// Its exit status, once it has ended.
    pub fn status(&mut self) -> Option<i32> {
        self.process.try_wait().unwrap().map(|status| status.code().unwrap_or(-1))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).ok();
    }
}

/// Fails with the servers' logs if one of them ends first.
pub fn wait_until(servers: &mut [Server], mut is_ready: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !is_ready() {
        let has_ended =
            servers.iter_mut().any(|server| server.process.try_wait().unwrap().is_some());
        let logs = servers.iter().map(|server| std::fs::read_to_string(&server.log).unwrap());
        assert!(!has_ended && Instant::now() < deadline, "{}", logs.collect::<String>());
        std::thread::sleep(Duration::from_millis(100));
    }
}

/// Waits for what must come to pass. The limit only keeps a failing test from hanging.
#[track_caller]
pub fn eventually(what: &str, holds: impl FnMut() -> bool) {
    poll_every(Duration::from_millis(100), what, holds);
}

/// Waits as [`eventually`] does, for a check that is too dear to make ten times a second.
#[track_caller]
pub fn poll_every(interval: Duration, what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(240);
    while !holds() {
        assert!(Instant::now() < deadline, "this never came to pass: {what}");
        std::thread::sleep(interval);
    }
}

/// Gives what must not happen some seconds in which to happen.
#[track_caller]
pub fn throughout(seconds: u64, what: &str, mut holds: impl FnMut() -> bool) {
    let end = Instant::now() + Duration::from_secs(seconds);
    while Instant::now() < end {
        assert!(holds(), "this did not hold: {what}");
        std::thread::sleep(Duration::from_millis(100));
    }
}

/// Repeats a step on a thread until it is dropped.
pub struct Repeating(Option<(std::sync::mpsc::Sender<()>, std::thread::JoinHandle<()>)>);

impl Repeating {
    pub fn start(mut step: impl FnMut() + Send + 'static) -> Self {
        let (keep, kept) = std::sync::mpsc::channel();
        let thread = std::thread::spawn(move || {
            while kept.recv_timeout(Duration::from_millis(150))
                == Err(std::sync::mpsc::RecvTimeoutError::Timeout)
            {
                step();
            }
        });
        Self(Some((keep, thread)))
    }
}

impl Drop for Repeating {
    fn drop(&mut self) {
        if let Some((keep, thread)) = self.0.take() {
            drop(keep);
            assert!(thread.join().is_ok() || std::thread::panicking(), "a stand-in panicked");
        }
    }
}
