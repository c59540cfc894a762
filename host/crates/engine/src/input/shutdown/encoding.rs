//! base64 and gzip, in which user data is often wrapped.

use std::io::Read;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::read::MultiGzDecoder;

/// EC2 takes only 16 kB of packed user data, so no real user data comes near this.
const MOST_UNPACKED: u64 = 4 << 20;

/// Undoes base64 and then gzip, as nodeadm does. Returns `None` where neither applies.
pub(super) fn unwrapped(bytes: &[u8]) -> Option<String> {
    let unbroken: Vec<u8> =
        bytes.trim_ascii().iter().copied().filter(|byte| !b"\r\n".contains(byte)).collect();
    let decoded = BASE64_STANDARD.decode(unbroken).ok().filter(|decoded| !decoded.is_empty());
    let packed = decoded.as_deref().unwrap_or(bytes);
    if !packed.starts_with(&[0x1f, 0x8b]) {
        return String::from_utf8(decoded?).ok();
    }
    let mut text = String::new();
    let length = MultiGzDecoder::new(packed).take(MOST_UNPACKED).read_to_string(&mut text).ok()?;
    if (length as u64) < MOST_UNPACKED { Some(text) } else { None }
}
