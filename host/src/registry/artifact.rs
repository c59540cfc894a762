//! The layout of a Wasm artifact, as the CNCF's Wasm working group has it.

use mortise_sandbox::MOST_FILE_BYTES;
use serde::Deserialize;

pub(super) const MANIFEST_TYPE: &str = "application/vnd.oci.image.manifest.v1+json";

/// The first type is the working group's, and is the one that is pushed. Older tools use the others.
const LAYER_TYPES: [&str; 3] = [
    "application/wasm",
    "application/vnd.wasm.content.layer.v1+wasm",
    "application/vnd.module.wasm.content.layer.v1+wasm",
];

#[derive(Deserialize)]
struct Manifest {
    #[serde(default)]
    layers: Vec<Layer>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Layer {
    media_type: String,
    pub(super) digest: String,
    pub(super) size: u64,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum ArtifactError {
    #[error("its manifest cannot be read: {0}")]
    ParseManifest(serde_json::Error),
    #[error("it is not a Wasm artifact, which has one layer of the type {}", LAYER_TYPES[0])]
    NotWasm,
    #[error("its layer's digest {0:?} is not a sha256")]
    MalformedDigest(String),
    #[error("it is larger than a plugin may be ({} MiB)", MOST_FILE_BYTES >> 20)]
    TooLarge,
}

/// Returns the manifest's only layer of WebAssembly.
pub(super) fn wasm_layer(manifest: &[u8]) -> Result<Layer, ArtifactError> {
    let manifest: Manifest =
        serde_json::from_slice(manifest).map_err(ArtifactError::ParseManifest)?;
    let mut layers =
        manifest.layers.into_iter().filter(|layer| LAYER_TYPES.contains(&&*layer.media_type));
    let (Some(layer), None) = (layers.next(), layers.next()) else {
        return Err(ArtifactError::NotWasm);
    };
    if !is_sha256(&layer.digest) {
        return Err(ArtifactError::MalformedDigest(layer.digest));
    }
    if layer.size > MOST_FILE_BYTES {
        return Err(ArtifactError::TooLarge);
    }
    Ok(layer)
}

/// A digest goes into a URL, so the registry must not be able to put a path there.
pub(super) fn is_sha256(digest: &str) -> bool {
    let digits = digest.strip_prefix("sha256:").unwrap_or_default();
    digits.len() == 64 && digits.bytes().all(|digit| digit.is_ascii_hexdigit())
}

/// Returns the manifest's layer that is a Sigstore bundle, if it has one of a sane size.
#[cfg(feature = "signatures")]
pub(super) fn bundle_layer(manifest: &[u8]) -> Option<Layer> {
    let layers = serde_json::from_slice::<Manifest>(manifest).ok()?.layers;
    layers.into_iter().find(|layer| {
        layer.media_type.starts_with("application/vnd.dev.sigstore.bundle")
            && is_sha256(&layer.digest)
            && layer.size <= 1 << 20
    })
}

/// The two JSON documents that are pushed with a component.
#[cfg(feature = "cli")]
pub(super) struct Metadata {
    pub(super) config: Vec<u8>,
    pub(super) manifest: Vec<u8>,
}

/// Neither document holds the current time, so the same plugin always gets the same digest.
#[cfg(feature = "cli")]
pub(super) fn describe(component: &[u8], contents: &mortise_sandbox::Inspection) -> Metadata {
    use serde_json::json;

    let descriptor = |media_type, bytes| json!({"mediaType": media_type, "digest": super::digest_of(bytes), "size": bytes.len()});
    let mut layer = descriptor(LAYER_TYPES[0], component);
    layer["annotations"] = json!({"org.opencontainers.image.title": "plugin.wasm"});
    let config = json!({
        "created": "1970-01-01T00:00:00Z", "architecture": "wasm", "os": "wasip2", "layerDigests": [layer["digest"]],
        "component": {"exports": contents.exports, "imports": contents.imports},
    });
    let config = config.to_string().into_bytes();
    let about = &contents.description;
    let manifest = json!({
        "schemaVersion": 2, "mediaType": MANIFEST_TYPE,
        "config": descriptor("application/vnd.wasm.config.v0+json", &config), "layers": [layer],
        "annotations": {
            "org.opencontainers.image.title": about.name,
            "org.opencontainers.image.version": about.version,
            "org.opencontainers.image.description": about.summary,
        },
    });
    Metadata { config, manifest: manifest.to_string().into_bytes() }
}
