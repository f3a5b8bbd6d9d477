//! Marks at both ends of a block, which show if it moved or another block overlapped it.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;

use accel_device::{Allocation, Result, Stream};

const MARK_BYTES: u64 = 8;

/// The marks of the block that one event allocated.
#[derive(Clone, Copy)]
pub struct Stamp {
    pub event: usize,
}

impl Stamp {
    pub fn write(self, stream: &Stream, block: &mut Allocation) -> Result<()> {
        for end in ends(block.len()) {
            stream.upload(&self.mark(&end), block.slice_mut(end)?)?;
        }
        Ok(())
    }

    pub fn is_intact(self, stream: &Stream, block: &Allocation) -> Result<bool> {
        for end in ends(block.len()) {
            let mark = self.mark(&end);
            let mut found = vec![0u8; mark.len()];
            stream.download(block.slice(end)?, &mut found)?;
            if found != mark {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// No byte is zero, so that even the shortest mark differs from a fresh page.
    fn mark(self, end: &Range<u64>) -> Vec<u8> {
        let mut hasher = DefaultHasher::new();
        (self.event, end).hash(&mut hasher);
        let bytes = hasher.finish().to_le_bytes().map(|byte| byte.max(1));
        bytes[..(end.end - end.start) as usize].to_vec()
    }
}

/// The first and last bytes of a block. In a small one the marks shrink so as not to overlap.
fn ends(len: u64) -> impl Iterator<Item = Range<u64>> {
    let head = len.min(MARK_BYTES);
    let tail = len.saturating_sub(MARK_BYTES).max(head);
    [0..head, tail..len].into_iter().filter(|end| !end.is_empty())
}

#[cfg(test)]
mod tests {
    use accel_device::{Pool, System};

    use super::*;

    #[test]
    fn damage_at_either_end_shows_in_a_block_of_any_size() {
        let pool = Pool::builder().build_on(&System::new().device("host").unwrap()).unwrap();
        let (stream, stamp) = (pool.default_stream(), Stamp { event: 7 });
        for len in (1..=17).chain([5000]) {
            let mut block = pool.alloc(len).unwrap();
            for byte in [0, len - 1] {
                stamp.write(&stream, &mut block).unwrap();
                assert!(stamp.is_intact(&stream, &block).unwrap(), "{len}");
                assert!(!Stamp { event: 8 }.is_intact(&stream, &block).unwrap(), "{len}");
                stream.upload(&[0u8], block.slice_mut(byte..byte + 1).unwrap()).unwrap();
                assert!(!stamp.is_intact(&stream, &block).unwrap(), "byte {byte} of {len}");
            }
        }
    }
}
