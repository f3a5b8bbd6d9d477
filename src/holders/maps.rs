//! One line of `/proc/PID/maps`.

use super::file::device_number;
use crate::os::file::DeviceNumber;

pub(super) struct Mapping<'a> {
    range: &'a str,
    pub(super) is_shared: bool,
    /// For a device, the file system that its node is on, and not the device's own number.
    pub(super) file_system: DeviceNumber,
    pub(super) inode: u64,
    pub(super) path: &'a str,
}

impl<'a> Mapping<'a> {
    /// `None` for an anonymous mapping.
    pub(super) fn parse(line: &'a str) -> Option<Self> {
        let mut fields = line.splitn(6, ' ');
        let (range, permissions) = (fields.next()?, fields.next()?);
        let number = fields.nth(1).filter(|&number| number != "00:00")?;
        Some(Self {
            range,
            is_shared: permissions.ends_with('s'),
            file_system: device_number(number, 16)?,
            inode: fields.next()?.parse().ok()?,
            path: fields.next()?.trim_start(),
        })
    }

    /// Its name in `map_files`, which unlike `maps` does not pad addresses.
    pub(super) fn link_name(&self) -> String {
        let ends: Vec<_> = self.range.split('-').map(|end| end.trim_start_matches('0')).collect();
        ends.join("-")
    }
}
