//! Reads a trace from a file or standard input, plain or gzipped.

use std::fs::File;
use std::io::{self, BufReader, ErrorKind, Read};
use std::path::Path;

use accel_device::Trace;
use anyhow::{Context, anyhow};
use encoding_rs_io::DecodeReaderBytes;
use flate2::read::MultiGzDecoder;

use super::progress::Progress;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// The trace at `path`, and what to call it in messages.
pub fn read(path: &Path) -> anyhow::Result<(String, Trace)> {
    if path == Path::new("-") {
        let name = "<stdin>".to_owned();
        return decode(&name, io::stdin().lock()).map(|trace| (name, trace));
    }
    let name = path.display().to_string();
    let file = File::open(path).with_context(|| format!("cannot open {name}"))?;
    let progress = Progress::new("reading", file.metadata().map_or(0, |file| file.len()));
    decode(&name, progress.of_reading(file)).map(|trace| (name, trace))
}

/// Detects gzip by content, since a download is often unpacked and keeps its `.gz` name.
fn decode(name: &str, mut file: impl Read) -> anyhow::Result<Trace> {
    let mut start = Vec::new();
    let peeked = file.by_ref().take(GZIP_MAGIC.len() as u64).read_to_end(&mut start);
    peeked.with_context(|| format!("cannot read {name}"))?;
    let is_gzip = start == GZIP_MAGIC;

    let mut file = start.chain(file);
    let bytes: &mut dyn Read = if is_gzip { &mut MultiGzDecoder::new(file) } else { &mut file };
    // PowerShell's `>` writes UTF-16.
    let text = BufReader::new(DecodeReaderBytes::new(bytes));
    Trace::read(text).map_err(|error| {
        let reason = match error.io_error().filter(|_| is_gzip).map(io::Error::kind) {
            Some(ErrorKind::UnexpectedEof) => "the gzip file is truncated".to_owned(),
            Some(ErrorKind::InvalidInput | ErrorKind::InvalidData) => {
                format!("the gzip file is damaged: {}", error.reason())
            }
            _ => error.reason(),
        };
        anyhow!("{name}:{}: {reason}", error.line())
    })
}
