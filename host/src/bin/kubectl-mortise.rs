//! kubectl runs this for `kubectl mortise`. It hands over to the `mortise` beside it.

use std::io;
use std::process::{Command, ExitCode};

fn main() -> ExitCode {
    let name = format!("mortise{}", std::env::consts::EXE_SUFFIX);
    let own = std::env::current_exe().and_then(|path| path.canonicalize()).unwrap_or_default();
    let path = own.with_file_name(name);
    hand_over(Command::new(&path).args(std::env::args_os().skip(1))).unwrap_or_else(|cause| {
        eprintln!("error: cannot run {}: {cause}", path.display());
        ExitCode::from(2)
    })
}

/// In this process, so that signals reach it, and under the name that its help should show.
#[cfg(unix)]
fn hand_over(command: &mut Command) -> io::Result<ExitCode> {
    use std::os::unix::process::CommandExt;
    Err(command.arg0("kubectl mortise").exec())
}

#[cfg(not(unix))]
fn hand_over(command: &mut Command) -> io::Result<ExitCode> {
    Ok(command.status()?.code().and_then(|code| u8::try_from(code).ok()).unwrap_or(2).into())
}
