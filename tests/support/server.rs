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
        let log = folder.path().join(format!("{program}.log"));
        let file = File::create(&log).unwrap();
        let mut command = Command::new(program);
        command.args(arguments.split_whitespace()).current_dir(folder.path());
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        let process = command.stdout(file.try_clone().unwrap()).stderr(file).spawn();
        Self {
            process: process.unwrap_or_else(|error| panic!("cannot start {program}: {error}")),
            log,
        }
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
