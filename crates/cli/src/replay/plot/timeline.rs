//! The upper panel: live and reserved memory by event.

use accel_device::{Stats, Trace};

use super::svg::{FAINT, INK, MUTED, Point, Svg};
use super::{LEFT, Observations, RIGHT, round_step, short_size};
use crate::replay::demand;

const TOP: f64 = 96.;
const BOTTOM: f64 = 330.;
const LIVE: &str = "#7cb3e0";
const RESERVED: &str = "#d9730d";
const LIMIT: &str = "#b42318";

pub fn draw(svg: &mut Svg, seen: &Observations, trace: &Trace, stats: &Stats) {
    let played = seen.reserved.last().map_or(0, |&(played, _)| played);
    // A limit far above the peak would flatten the rest.
    let limit = stats.limit.filter(|&limit| limit / 2 <= stats.peak_reserved);
    let highest = 1.05 * limit.unwrap_or(0).max(stats.peak_reserved).max(1024) as f64;
    let events = played.max(1) as f64;
    let at = |event: f64, bytes: f64| -> Point {
        (LEFT + (RIGHT - LEFT) * event / events, BOTTOM - (BOTTOM - TOP) * bytes / highest)
    };

    svg.heading((LEFT, TOP - 14.), 13, "Memory over time");
    let legend = [(LIVE, "live"), (RESERVED, "reserved"), (LIMIT, "limit")];
    svg.legend((RIGHT, TOP - 14.), &legend[..2 + usize::from(limit.is_some())]);
    for bytes in ticks(highest, round_step(highest, 7., 2., &[1.])) {
        let (_, y) = at(0., bytes);
        svg.line(&[(LEFT, y), (RIGHT, y)], FAINT, 1.);
        svg.text((LEFT - 8., y + 4.), "end", MUTED, &short_size(bytes));
    }
    for event in ticks(events, round_step(events, 9., 10., &[1., 2., 5.])) {
        let (x, _) = at(event, 0.);
        svg.line(&[(x, BOTTOM), (x, BOTTOM + 4.)], MUTED, 1.);
        svg.text((x, BOTTOM + 17.), "middle", MUTED, &event.to_string());
    }
    svg.text((LEFT.midpoint(RIGHT), BOTTOM + 34.), "middle", MUTED, "events");

    // Each step is as high as the most that was live during it, so no peak falls between samples.
    let mut live_bytes = demand::live_bytes(trace);
    let (mut live, mut reserved) = (vec![at(0., 0.)], Vec::new());
    for pair in seen.reserved.windows(2) {
        let ((from, _), (to, held)) = (pair[0], pair[1]);
        let Some(most) = live_bytes.by_ref().take(to - from).max() else { continue };
        extend_steps(&mut live, at(from as f64, most as f64), at(to as f64, most as f64));
        extend_steps(&mut reserved, at(from as f64, held as f64), at(to as f64, held as f64));
    }
    live.push(at(events, 0.));
    svg.area(&live, LIVE);
    svg.line(&reserved, RESERVED, 2.);
    if let Some(limit) = limit {
        svg.dashes(&[at(0., limit as f64), at(events, limit as f64)], LIMIT);
    }
    if let Some(snapshot) = &seen.snapshot {
        let (x, _) = at(snapshot.played as f64, 0.);
        svg.dashes(&[(x, TOP), (x, BOTTOM)], MUTED);
        let (anchor, beside) = if x < RIGHT - 100. { ("start", x + 5.) } else { ("end", x - 5.) };
        svg.text((beside, BOTTOM - 8.), anchor, INK, "shown below");
    }
}

fn ticks(last: f64, step: f64) -> impl Iterator<Item = f64> {
    (0..=(last / step) as u32).map(move |index| f64::from(index) * step)
}

fn extend_steps(points: &mut Vec<Point>, start: Point, end: Point) {
    match points.as_mut_slice() {
        [.., before, last] if before.1 == start.1 && last.1 == start.1 => *last = end,
        _ => points.extend([start, end]),
    }
}
