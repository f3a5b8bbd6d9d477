//! File locks, as `/proc/locks` and `fdinfo` list them. Reading these opens no locked file.

use super::file::device_number;
use crate::os::file::DeviceNumber;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Lock {
    /// `None` for the lock of an open file description, which has no one process.
    pub(crate) pid: Option<u32>,
    /// Taken with `fcntl`. Such locks and those of `flock` do not exclude each other.
    pub(crate) is_record: bool,
    pub(super) file_system: DeviceNumber,
    pub(super) inode: u64,
}

impl Lock {
    /// Reads `1: POSIX ADVISORY WRITE 399 00:1c:52 0 EOF`. A waiter or a lease gives `None`.
    pub(super) fn parse(line: &str) -> Option<Self> {
        let mut words = line.split_ascii_whitespace();
        let is_record = match words.nth(1)? {
            "POSIX" | "OFDLCK" => true,
            "FLOCK" => false,
            _ => return None,
        };
        let pid = words.nth(2)?.parse().ok().filter(|&pid| pid != 0);
        let (number, inode) = words.next()?.rsplit_once(':')?;
        let (file_system, inode) = (device_number(number, 16)?, inode.parse().ok()?);
        Some(Self { pid, is_record, file_system, inode })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_granted_locks_are_read() {
        let posix = Lock { pid: Some(399), is_record: true, file_system: (254, 28), inode: 52 };
        assert_eq!(Lock::parse("1: POSIX  ADVISORY  WRITE 399 fe:1c:52 0 EOF"), Some(posix));
        let ofd = Lock::parse("2: OFDLCK ADVISORY  READ -1 fe:1c:52 0 EOF");
        assert_eq!(ofd, Some(Lock { pid: None, ..posix }));
        assert_eq!(Lock::parse("1: -> POSIX  ADVISORY  WRITE 400 fe:1c:52 0 EOF"), None);
    }
}
