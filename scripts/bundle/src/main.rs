//! The last step of `scripts/build-plugins`: wraps each module in the folder that it is given into
//! a component under `host/assets/plugins`, and records a digest of their sources.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use sha2::{Digest, Sha256};
use walkdir::WalkDir;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
const BUNDLED: &str = "guest-policies/bundled";
const ASSETS: &str = "host/assets/plugins";
const DIGEST_FILE: &str = "host/assets/plugins/sources.sha256";

fn main() -> Result<()> {
    let modules = PathBuf::from(std::env::args_os().nth(1).context("name the folder of modules")?);
    let root = Path::new(ROOT);
    for entry in fs::read_dir(root.join(BUNDLED))? {
        let name = entry?.file_name().to_string_lossy().into_owned();
        let path = modules.join(format!("{}.wasm", name.replace('-', "_")));
        let module = fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
        let component =
            wit_component::ComponentEncoder::default().validate(true).module(&module)?.encode()?;
        println!("{name}: {} kB", component.len() / 1000);
        fs::write(root.join(ASSETS).join(format!("{name}.wasm")), component)?;
    }
    Ok(fs::write(root.join(DIGEST_FILE), digest_of_sources(root)? + "\n")?)
}

fn digest_of_sources(root: &Path) -> Result<String> {
    let mut digest = Sha256::new();
    for folder in ["wit", "guest-policies/sdk", BUNDLED] {
        for entry in WalkDir::new(root.join(folder)).sort_by_file_name() {
            let path = entry?.into_path();
            if path.extension().is_some_and(|each| each == "rs" || each == "wit" || each == "toml")
            {
                // The same on Windows, where git may change separators and line ends.
                digest.update(path.strip_prefix(root)?.to_string_lossy().replace('\\', "/"));
                digest.update(fs::read_to_string(&path)?.replace("\r\n", "\n"));
            }
        }
    }
    Ok(format!("{:x}", digest.finalize()))
}

#[test]
fn the_embedded_plugins_are_as_new_as_their_sources() -> Result<()> {
    let recorded = fs::read_to_string(Path::new(ROOT).join(DIGEST_FILE))?;
    assert_eq!(recorded.trim(), digest_of_sources(Path::new(ROOT))?, "run scripts/build-plugins");
    Ok(())
}
