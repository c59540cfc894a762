//! The `--html` flag.

use std::path::Path;

use anyhow::{Context, Result, ensure};

/// Refuses a path that cannot or should not be written. Call it before the run, which may be long.
pub fn check_path(path: &Path) -> Result<()> {
    let (shown, folder) = (path.display(), path.parent().filter(|folder| *folder != ""));
    ensure!(path != "-", "--html needs a file, as standard output has the summary");
    ensure!(!path.is_dir(), "cannot write {shown}: it is a folder");
    ensure!(folder.is_none_or(Path::is_dir), "cannot write {shown}: its folder does not exist");
    let is_page = path.extension().is_some_and(|end| end == "html" || end == "htm");
    let has_content = path.metadata().is_ok_and(|file| file.is_file() && file.len() > 0);
    ensure!(is_page || !has_content, "--html would overwrite {shown}, which is no .html file");
    Ok(())
}

pub fn write(path: &Path, html: String) -> Result<()> {
    std::fs::write(path, html).with_context(|| format!("cannot write {}", path.display()))
}
