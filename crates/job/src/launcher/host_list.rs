//! Slurm's host lists, such as `rack[0-1]n[08-11],login`.

use crate::environment::MAX_SIZE;

const MALFORMED: &str = "not a host list such as n[08-11],m";
const TOO_MANY: &str = "names too many hosts";
/// Slurm's own limit on one range.
const MAX_RANGE: u64 = 1 << 16;
const MAX_NAME: usize = 255;

/// The hosts, in the order of `scontrol show hostnames`.
pub(super) fn expand(list: &str) -> Result<Vec<String>, &'static str> {
    let mut in_brackets = false;
    let patterns = list.split(|c: char| {
        in_brackets = c == '[' || (in_brackets && c != ']');
        !in_brackets && (c == ',' || c.is_whitespace())
    });
    let mut hosts = Vec::new();
    for pattern in patterns.filter(|pattern| !pattern.is_empty()) {
        hosts.extend(expand_pattern(pattern)?);
        within_limit(hosts.len())?;
    }
    Ok(hosts)
}

fn expand_pattern(pattern: &str) -> Result<Vec<String>, &'static str> {
    let mut parts = pattern.split('[');
    let mut names = vec![literal(parts.next().unwrap_or_default())?.to_owned()];
    let mut parts = parts.peekable();
    while let Some(part) = parts.next() {
        let (ranges, tail) = part.split_once(']').ok_or(MALFORMED)?;
        let (numbers, tail) = (&numbers(ranges)?, literal(tail)?);
        within_limit(names.len().saturating_mul(numbers.len()))?;
        if names[0].len() + numbers[0].len() + tail.len() > MAX_NAME {
            return Err(MALFORMED);
        }
        // The last bracket counts fastest, and then the others from the left.
        let join = |name, number| format!("{name}{number}{tail}");
        names = if parts.peek().is_none() {
            names.iter().flat_map(|name| numbers.iter().map(move |it| join(name, it))).collect()
        } else {
            numbers.iter().flat_map(|it| names.iter().map(move |name| join(name, it))).collect()
        };
    }
    Ok(names)
}

fn literal(text: &str) -> Result<&str, &'static str> {
    if text.contains(']') { Err(MALFORMED) } else { Ok(text) }
}

/// The lower bound of a range sets the width.
fn numbers(ranges: &str) -> Result<Vec<String>, &'static str> {
    let mut numbers = Vec::new();
    for range in ranges.split(',') {
        let (low, high) = range.split_once('-').unwrap_or((range, range));
        let width = low.len();
        let (Ok(low), Ok(high)) = (low.parse::<u64>(), high.parse::<u64>()) else {
            return Err(MALFORMED);
        };
        if low > high || width > MAX_NAME {
            return Err(MALFORMED);
        } else if high - low >= MAX_RANGE {
            return Err(TOO_MANY);
        }
        numbers.extend((low..=high).map(|number| format!("{number:0width$}")));
        within_limit(numbers.len())?;
    }
    Ok(numbers)
}

fn within_limit(hosts: usize) -> Result<(), &'static str> {
    if hosts > MAX_SIZE as usize { Err(TOO_MANY) } else { Ok(()) }
}
