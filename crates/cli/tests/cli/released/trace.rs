//! A trace that the release recorded and wrote. It has each kind of line that its writer has.

use accel_device::{Trace, TraceEvent};
use fixtures::command::run;
use serde_json::json;

use super::FOLDER;
use crate::devices;

const TEXT: &str = include_str!("recorded.trace");

#[test]
fn the_library_reads_every_line_as_it_was_meant() {
    let trace = Trace::read(TEXT.as_bytes()).unwrap();
    assert_eq!((trace.events().len(), trace.slots(), trace.streams()), (63, 17, 3));

    let as_written = trace.events().iter().map(|event| match *event {
        TraceEvent::Alloc { slot, bytes, stream: 0 } => format!("a {slot} {bytes}"),
        TraceEvent::Alloc { slot, bytes, stream } => format!("a {slot} {bytes} {stream}"),
        TraceEvent::Free { slot } => format!("f {slot}"),
        other => panic!("{other:?}"),
    });
    assert_eq!(Vec::from_iter(as_written), Vec::from_iter(super::entries(TEXT)));
}

/// The figures come from the release. The reserved bytes are not pinned, since they may improve.
#[test]
fn the_command_replays_it_to_the_same_figures() {
    for file in ["recorded.trace", "recorded.trace.gz"] {
        let report = run(devices(&["replay", "--json", file]).current_dir(FOLDER)).json(0);
        let figures = ["events", "total_events", "peak_requested_bytes"].map(|key| &report[key]);
        assert_eq!(json!(figures), json!([63, 63, 5_721_590_790_u64]), "{file}");
    }
}
