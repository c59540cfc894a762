//! Writes a cluster as kubectl does, and keeps the file for the next run.

use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Serialize;
use serde_json::ser::{PrettyFormatter, Serializer};

use crate::cluster::Shape;

/// It is emptied when the generator has changed.
pub fn folder() -> Result<PathBuf> {
    let mut hasher = DefaultHasher::new();
    [include_str!("cluster.rs"), include_str!("dumps.rs")].hash(&mut hasher);
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("bench");
    let stamp = folder.join(format!("{:x}", hasher.finish()));
    if !stamp.exists() {
        std::fs::remove_dir_all(&folder).ok();
        std::fs::create_dir_all(stamp)?;
    }
    Ok(folder)
}

pub fn json(shape: Shape) -> Result<PathBuf> {
    kept(shape, "json", |file| {
        write!(file, "{{\n    \"apiVersion\": \"v1\",\n    \"items\": [")?;
        for (number, object) in shape.objects().enumerate() {
            let mut text = Vec::new();
            object.serialize(&mut Serializer::with_formatter(
                &mut text,
                PrettyFormatter::with_indent(b"    "),
            ))?;
            let separator = if number == 0 { "" } else { "," };
            write!(
                file,
                "{separator}\n        {}",
                String::from_utf8(text)?.replace('\n', "\n        ")
            )?;
        }
        Ok(writeln!(file, "\n    ],\n    \"kind\": \"List\"\n}}")?)
    })
}

pub fn yaml(shape: Shape) -> Result<PathBuf> {
    kept(shape, "yaml", |file| {
        writeln!(file, "apiVersion: v1\nitems:")?;
        for object in shape.objects() {
            writeln!(
                file,
                "- {}",
                serde_saphyr::to_string(&object)?.trim_end().replace('\n', "\n  ")
            )?;
        }
        Ok(writeln!(file, "kind: List")?)
    })
}

fn kept(
    shape: Shape,
    format: &str,
    write: impl FnOnce(&mut dyn Write) -> Result<()>,
) -> Result<PathBuf> {
    let path = folder()?.join(format!("{}-{}.{format}", shape.nodes, shape.namespaces));
    if !path.exists() {
        let partial = path.with_extension("partial");
        let mut file = BufWriter::new(File::create(&partial)?);
        write(&mut file)?;
        file.into_inner()?.sync_all()?;
        std::fs::rename(partial, &path)?;
    }
    Ok(path)
}
