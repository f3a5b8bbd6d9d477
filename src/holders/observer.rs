//! Tells the program when a scan of `/proc` starts and ends. The `devices` command stops its
//! timeout meanwhile, so that a slow scan is not reported as a driver that hangs.

use std::sync::OnceLock;

static OBSERVER: OnceLock<fn(ScanEvent)> = OnceLock::new();

/// The start or the end of one scan. No driver is called in between.
#[derive(Clone, Copy, Debug)]
pub enum ScanEvent {
    /// The scan is about to read `/proc`.
    Started,
    /// The scan has searched every process.
    Finished,
}

/// Sets the process's observer, which runs on the scanning thread. Later calls do nothing.
pub fn observe_scans(observer: fn(ScanEvent)) {
    _ = OBSERVER.set(observer);
}

pub(super) fn notify(event: ScanEvent) {
    if let Some(observer) = OBSERVER.get() {
        observer(event);
    }
}
