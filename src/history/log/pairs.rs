//! Splits a line into its `|Key=value` pairs. A log of a gigabyte has tens of millions, and most
//! are too short for a call of `memchr` to pay. So this compares many bytes at once, and then reads
//! the positions off a mask.

use std::ops::{ControlFlow, Range};

use wide::u8x32;

/// No key that Sluice reads is as long as this.
const WIDTH: usize = 32;

/// Calls `visit` with each key and the place of its value, until that breaks. A piece without a `=`
/// near its start is passed over.
#[inline(always)]
pub fn for_each<T>(
    line: &[u8],
    mut visit: impl FnMut(&[u8], Range<usize>) -> ControlFlow<T>,
) -> ControlFlow<T> {
    let (mut start, mut offset) = (0, 0);
    let mut bars = mask(line, offset, b'|');
    while start < line.len() {
        while bars == 0 && offset + WIDTH < line.len() {
            offset += WIDTH;
            bars = mask(line, offset, b'|');
        }
        let end = line.len().min(offset + bars.trailing_zeros() as usize);
        bars &= bars.wrapping_sub(1);
        let equals = start + mask(line, start, b'=').trailing_zeros() as usize;
        if equals < end && line[equals] == b'=' {
            visit(&line[start..equals], equals + 1..end)?;
        }
        start = end + 1;
    }
    ControlFlow::Continue(())
}

/// Has a bit set for each of the [`WIDTH`] bytes from `offset` that equals `byte`.
#[inline(always)]
fn mask(line: &[u8], offset: usize, byte: u8) -> u32 {
    let matches = |window: &[u8; WIDTH]| {
        u8x32::from_array(*window)
            .simd_eq(u8x32::splat(byte))
            .to_bitmask()
    };
    if let Some(window) = line[offset..].first_chunk() {
        return matches(window);
    }
    let rest = line.len() - offset;
    match line.last_chunk() {
        Some(window) => matches(window) >> (WIDTH - rest),
        None => line[offset..]
            .iter()
            .rfold(0, |bits, it| bits << 1 | u32::from(*it == byte)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fuzz::{check, made_of};

    #[test]
    fn fuzz_the_pairs_are_those_of_a_plain_split() {
        const PIECES: &[&str] = &["|", "=", "a", "月", "fifteen letters", "|Key=value"];
        check(made_of(PIECES, 24), |line| {
            let mut pairs = Vec::new();
            let _ = for_each(line.as_bytes(), |key, value| {
                pairs.push((String::from_utf8(key.into()).unwrap(), &line[value]));
                ControlFlow::<()>::Continue(())
            });
            let plain = line.split('|').filter_map(|piece| piece.split_once('='));
            let plain = plain.filter(|(key, _)| key.len() <= WIDTH);
            assert_eq!(
                pairs,
                Vec::from_iter(plain.map(|(key, value)| (key.to_owned(), value)))
            );
        });
    }
}
