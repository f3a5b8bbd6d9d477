//! The lower panel: the blocks that were live at one moment, in rows of rising addresses.

use accel_device::ByteSize;

use super::svg::{FAINT, MUTED, Svg};
use super::{LEFT, RIGHT, Snapshot, short_size};

pub const TOP: f64 = 420.;
const ROWS: u32 = 8;
const ROW_PITCH: f64 = 27.;
const ROW_HEIGHT: f64 = 23.;
const ROW_WIDTH: f64 = RIGHT - LEFT;

/// Classes of lifetime, each with the least share of the trace that its blocks live for.
const LIFETIMES: [(f64, &str, &str); 3] = [
    (0.5, "#1f4e79", "lives over half the trace"),
    (0.01, "#4a90c9", "over 1%"),
    (0., "#f0a04b", "less"),
];

pub fn draw(svg: &mut Svg, snapshot: &Snapshot, is_peak: bool) {
    let Snapshot { played, stats, blocks } = snapshot;
    let moment = if is_peak { "at the peak" } else { "where the replay stopped" };
    svg.heading((LEFT, TOP - 14.), 13, &format!("Address space {moment}"));
    let mut legend = LIFETIMES.map(|(_, colour, meaning)| (colour, meaning)).to_vec();
    legend.push((FAINT, "no block"));
    svg.legend((RIGHT, TOP - 14.), &legend);

    // Streams and reservations lie far apart, so a gap as large as the pool is drawn short.
    let (mut offsets, mut extent, mut skipped, mut cuts) = (Vec::new(), 0, 0, Vec::new());
    let mut last_end = blocks[0].address;
    for block in blocks {
        let mut gap = block.address - last_end;
        if gap > stats.reserved {
            let short = stats.in_use / 200;
            cuts.push(extent + short / 2);
            (skipped, gap) = (skipped + gap - short, short);
        }
        offsets.push(extent + gap);
        (extent, last_end) = (extent + gap + block.len, block.address + block.len);
    }

    let pixels = |offset: u64| offset as f64 / extent as f64 * ROW_WIDTH * f64::from(ROWS);
    for row in 0..ROWS {
        let (y, offset) =
            (TOP + f64::from(row) * ROW_PITCH, extent as f64 * f64::from(row) / f64::from(ROWS));
        svg.rectangle((LEFT, y), (ROW_WIDTH, ROW_HEIGHT), FAINT);
        svg.text((LEFT - 8., y + 16.), "end", MUTED, &short_size(offset));
    }
    for (start, end, colour) in strips(blocks.iter().zip(offsets).map(|(block, offset)| {
        let (_, colour, _) =
            LIFETIMES.iter().find(|(least, ..)| block.life >= *least).unwrap_or(&LIFETIMES[2]);
        (pixels(offset), pixels(offset + block.len), *colour)
    })) {
        // A hairline parts a wide block from its neighbour.
        paint(svg, start, if end - start > 3. { end - 0.6 } else { end }, colour);
    }
    cuts.into_iter().for_each(|cut| paint(svg, pixels(cut) - 3., pixels(cut) + 3., "#fff"));

    let [in_use, reserved, hole] = [stats.in_use, stats.reserved, stats.largest_free].map(ByteSize);
    let mut caption = format!(
        "after event {played}: {} block{}, {in_use} live, {reserved} reserved, largest hole with memory {hole}",
        blocks.len(),
        if blocks.len() == 1 { "" } else { "s" }
    );
    if skipped > 0 {
        caption += &format!("; white cuts skip {}", ByteSize(skipped));
    }
    svg.text((LEFT, TOP + f64::from(ROWS) * ROW_PITCH + 14.), "start", MUTED, &caption);
}

/// Joins blocks too narrow to see, so that the file's size does not grow with their number.
fn strips<'a>(blocks: impl Iterator<Item = (f64, f64, &'a str)>) -> Vec<(f64, f64, &'a str)> {
    let mut strips: Vec<(f64, f64, &str)> = Vec::new();
    for (start, end, colour) in blocks {
        match strips.last_mut() {
            Some(last) if end - last.0 < 1. => last.1 = end,
            Some(last) if last.2 == colour && end - start < 2. && start - last.1 < 0.3 => {
                last.1 = end
            }
            _ => strips.push((start, end, colour)),
        }
    }
    strips
}

/// Colours from `start` to `end`, counted in pixels along all the rows.
fn paint(svg: &mut Svg, start: f64, end: f64, colour: &str) {
    for row in (start / ROW_WIDTH) as u32..=((end / ROW_WIDTH) as u32).min(ROWS - 1) {
        let [from, to] =
            [start, end].map(|pixel| (pixel - f64::from(row) * ROW_WIDTH).clamp(0., ROW_WIDTH));
        if to - from >= 0.05 {
            svg.rectangle(
                (LEFT + from, TOP + f64::from(row) * ROW_PITCH),
                (to - from, ROW_HEIGHT),
                colour,
            );
        }
    }
}
