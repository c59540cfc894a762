//! Finds JSON's brackets outside its strings, 64 bytes at a time.
//!
//! Each block of 64 bytes becomes masks, in which bit `n` stands for byte `n`. A byte is inside a
//! string if an odd number of unescaped quotes lies before it. Only two things carry over from one
//! block to the next: whether it ends in a string, and whether it ends in an escaping backslash.

use wide::u8x16;

/// The offsets of the brackets in a text that starts outside a string.
pub(super) struct Brackets<'a> {
    bytes: &'a [u8],
    /// The offset of the end of the current block.
    offset: usize,
    /// The brackets of the current block that have not been returned yet.
    found: u64,
    /// This is all ones if the block ends within a string, and else 0.
    in_string: u64,
    /// This is 1 if the block ends with a backslash that escapes the next byte, and else 0.
    escapes_next: u64,
}

impl<'a> Brackets<'a> {
    pub(super) fn of(bytes: &'a [u8]) -> Self {
        Self { bytes, offset: 0, found: 0, in_string: 0, escapes_next: 0 }
    }

    fn read(&mut self, block: &[u8; 64]) {
        let [mut quotes, mut backslashes, mut brackets] = [0; 3];
        for (part_index, part) in block.as_chunks().0.iter().enumerate() {
            let part = u8x16::from_array(*part);
            let is = |part: u8x16, byte| part.simd_eq(u8x16::splat(byte));
            let bits = |mask: u8x16| u64::from(mask.to_bitmask()) << (part_index * 16);
            // This one bit tells a brace from a square bracket.
            let folded = part | u8x16::splat(0x20);
            quotes |= bits(is(part, b'"'));
            backslashes |= bits(is(part, b'\\'));
            brackets |= bits(is(folded, b'{') | is(folded, b'}'));
        }
        let mut escaped = std::mem::take(&mut self.escapes_next);
        backslashes &= !escaped;
        // A backslash that is itself escaped escapes nothing, so they are taken from the lowest up.
        while backslashes != 0 {
            let first = backslashes & backslashes.wrapping_neg();
            escaped |= first << 1;
            self.escapes_next = first >> 63;
            backslashes &= !(first | first << 1);
        }
        // Each bit becomes the parity of the quotes up to it.
        let parity =
            [1, 2, 4, 8, 16, 32].iter().fold(quotes & !escaped, |bits, by| bits ^ bits << by);
        let in_string = parity ^ self.in_string;
        self.in_string = (in_string >> 63).wrapping_neg();
        self.found = brackets & !in_string;
    }
}

impl Iterator for Brackets<'_> {
    type Item = usize;

    fn next(&mut self) -> Option<usize> {
        while self.found == 0 {
            let rest = self.bytes.get(self.offset..)?;
            let mut padded = [0; 64];
            self.read(rest.first_chunk().unwrap_or_else(|| {
                padded[..rest.len()].copy_from_slice(rest);
                &padded
            }));
            self.offset += 64;
        }
        let bit = self.found.trailing_zeros() as usize;
        self.found &= self.found - 1;
        Some(self.offset - 64 + bit)
    }
}

#[test]
fn it_finds_what_a_walk_from_byte_to_byte_does() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..2000 {
        let (mut text, mut expected) = (String::new(), Vec::new());
        for _ in 0..rng.usize(..40) {
            let content: String = (0..rng.usize(..20))
                .filter_map(|_| rng.choice(['\\', '\\', '"', '{', ']', 'é']))
                .collect();
            text += &serde_json::to_string(&content).unwrap();
            expected.push(text.len());
            text.extend(rng.choice(['{', '}', '[', ']']));
        }
        assert_eq!(Brackets::of(text.as_bytes()).collect::<Vec<_>>(), expected, "{text}");
    }
}
