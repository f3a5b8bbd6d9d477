//! Sizes as people type and read them.

use std::fmt;
use std::str::FromStr;

/// A number of bytes that parses from, and prints as, text for people.
///
/// `GB` is decimal; `GiB` and a bare `G` are binary. Case does not matter.
///
/// ```
/// use accel_device::ByteSize;
///
/// assert_eq!("1.5GiB".parse(), Ok(ByteSize(3 << 29)));
/// assert_eq!("16 gb".parse(), Ok(ByteSize(16_000_000_000)));
/// assert_eq!(ByteSize(3 << 29).to_string(), "1.50 GiB");
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ByteSize(pub u64);

/// Text that is not a size.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}; write a size such as 512M, 1.5GiB or 16GB")]
pub struct ParseSizeError(&'static str);

const PREFIXES: [char; 6] = ['K', 'M', 'G', 'T', 'P', 'E'];

impl FromStr for ByteSize {
    type Err = ParseSizeError;

    fn from_str(text: &str) -> Result<Self, ParseSizeError> {
        const NOT_A_NUMBER: ParseSizeError = ParseSizeError("not a positive number");
        const TOO_LARGE: ParseSizeError = ParseSizeError("too large");

        let text = text.trim().replace('_', "").to_ascii_uppercase();
        if text.contains(',') {
            return Err(ParseSizeError("a comma is ambiguous"));
        }
        let number = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
        let unit = &text[number.len()..];

        // Whole numbers throughout: a float would round sizes past 2^53.
        let number = number.trim_end();
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let digits = [whole, fraction].concat();
        if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
            return Err(NOT_A_NUMBER);
        }
        let unit = unit_bytes(unit).ok_or(ParseSizeError("unknown unit"))?;
        let scale = 10u128.checked_pow(fraction.len() as u32).ok_or(TOO_LARGE)?;
        let digits: u128 = digits.parse().map_err(|_| TOO_LARGE)?;
        if unit == 1 && !digits.is_multiple_of(scale) {
            return Err(ParseSizeError("a fraction needs a unit"));
        }
        let bytes = digits.checked_mul(unit).ok_or(TOO_LARGE)? / scale;
        bytes.try_into().map(Self).map_err(|_| TOO_LARGE)
    }
}

fn unit_bytes(unit: &str) -> Option<u128> {
    if matches!(unit, "" | "B" | "BYTE" | "BYTES") {
        return Some(1);
    }
    let power = PREFIXES.iter().position(|&prefix| unit.starts_with(prefix))? as u32 + 1;
    match &unit[1..] {
        "" | "I" | "IB" => Some(1024u128.pow(power)),
        "B" => Some(1000u128.pow(power)),
        _ => None,
    }
}

impl fmt::Display for ByteSize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.max(1).ilog2() / 10 {
            0 => f.pad(&format!("{} B", self.0)),
            power => {
                let value = self.0 as f64 / (1u64 << (10 * power)) as f64;
                f.pad(&format!("{value:.2} {}iB", PREFIXES[power as usize - 1]))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_sizes_as_people_type_them() {
        for (text, bytes) in [
            ("0", 0),
            ("1_000_000", 1_000_000),
            ("512M", 512 << 20),
            ("512Mi", 512 << 20),
            (" 16 gb ", 16_000_000_000),
            ("1.5GiB", 3 << 29),
            (".5k", 512),
            ("7 bytes", 7),
            ("18446744073709551615", u64::MAX),
        ] {
            assert_eq!(text.parse(), Ok(ByteSize(bytes)), "{text}");
        }
    }

    #[test]
    fn says_what_is_wrong_with_other_text() {
        for (text, reason) in [
            ("", "not a positive number"),
            ("-1G", "not a positive number"),
            ("1.2.3G", "not a positive number"),
            ("lots", "not a positive number"),
            ("1,5G", "a comma is ambiguous"),
            ("0.75", "a fraction needs a unit"),
            ("3 gigs", "unknown unit"),
            ("16EiB", "too large"),
        ] {
            assert_eq!(text.parse::<ByteSize>(), Err(ParseSizeError(reason)), "{text}");
        }
    }

    #[test]
    fn prints_in_binary_units() {
        assert_eq!(ByteSize(0).to_string(), "0 B");
        assert_eq!(ByteSize(1023).to_string(), "1023 B");
        assert_eq!(ByteSize(80 << 30).to_string(), "80.00 GiB");
        assert_eq!(ByteSize(u64::MAX).to_string(), "16.00 EiB");
    }
}
