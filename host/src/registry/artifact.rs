//! The layout of a Wasm artifact, as the CNCF's Wasm working group has it.

use serde::Deserialize;

use crate::plugin::MOST_FILE_BYTES;

pub(super) const MANIFEST_TYPE: &str = "application/vnd.oci.image.manifest.v1+json";

/// The working group's type, which is also what is pushed, and then those of older tools.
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

pub(super) fn wasm_layer(manifest: &[u8]) -> Result<Layer, String> {
    let manifest: Manifest = serde_json::from_slice(manifest)
        .map_err(|error| format!("its manifest cannot be read: {error}"))?;
    let mut layers =
        manifest.layers.into_iter().filter(|layer| LAYER_TYPES.contains(&&*layer.media_type));
    let (Some(layer), None) = (layers.next(), layers.next()) else {
        return Err(format!(
            "it is not a Wasm artifact, which has one layer of the type {}",
            LAYER_TYPES[0]
        ));
    };
    // The digest goes into a URL.
    let digits = layer.digest.strip_prefix("sha256:").unwrap_or_default();
    if digits.len() != 64 || !digits.bytes().all(|digit| digit.is_ascii_hexdigit()) {
        return Err(format!("its layer's digest {:?} is not a sha256", layer.digest));
    }
    if layer.size > MOST_FILE_BYTES {
        return Err(format!("it is larger than a plugin may be ({} MiB)", MOST_FILE_BYTES >> 20));
    }
    Ok(layer)
}

/// The config and the manifest. Neither holds a time, so the same plugin always gets the same digest.
#[cfg(feature = "cli")]
pub(super) fn describe(
    component: &[u8],
    contents: &crate::plugin::Inspection,
) -> (Vec<u8>, Vec<u8>) {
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
    (config, manifest.to_string().into_bytes())
}
