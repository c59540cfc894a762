//! base64 and gzip, in which user data is often wrapped.

use std::io::Read;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::read::MultiGzDecoder;

/// EC2 takes 16 kB of user data, packed.
const MOST_UNPACKED: u64 = 4 << 20;

/// Undoes base64 and then gzip, as nodeadm does. `None` where neither applies.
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
    ((length as u64) < MOST_UNPACKED).then_some(text)
}

/// What the stretches of base64 in a script stand for, on one line or on several.
pub(super) fn embedded(script: &str) -> Vec<String> {
    let is_base64 = |c: char| c.is_ascii_alphanumeric() || "+/=".contains(c);
    let lines: Vec<&str> = script.lines().map(str::trim).collect();
    let is_block_line = |line: &&str| !line.is_empty() && line.chars().all(is_base64);
    // A block may run into the word that ends its here-document.
    let blocks = lines
        .split(|line| !is_block_line(line))
        .flat_map(|block| [block.concat(), block[..block.len().saturating_sub(1)].concat()]);
    let words = script.split(|c| !is_base64(c)).flat_map(|word| {
        // As in `CONFIG=c2h1…`.
        [Some(word), word.split_once('=').map(|(_, value)| value)]
    });
    let stretches = blocks.chain(words.flatten().map(String::from));
    stretches
        .filter(|each| each.len() >= 16)
        .filter_map(|each| unwrapped(each.as_bytes()))
        .collect()
}
