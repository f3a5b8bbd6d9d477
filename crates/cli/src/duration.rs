//! Lengths of time, as people type them.

use std::time::Duration;

/// Reads `500ms`, `1.5s`, `5m`, `2h` or `1d`. A bare number is seconds.
pub fn parse(text: &str) -> Result<Duration, String> {
    let number = text.trim().trim_end_matches(char::is_alphabetic);
    let unit = match &text.trim()[number.len()..] {
        "ms" => Some(0.001),
        "" | "s" | "sec" => Some(1.0),
        "m" | "min" => Some(60.0),
        "h" => Some(3600.0),
        "d" => Some(86_400.0),
        _ => None,
    };
    let seconds = number.trim().parse::<f64>().ok().zip(unit).map(|(number, unit)| number * unit);
    seconds
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .ok_or_else(|| "expected a length of time, such as 500ms, 90s, 5m or 2h".to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_what_people_type_and_nothing_else() {
        for (text, millis) in [("0", 0), ("500ms", 500), (" 1.5 s", 1500), ("2m", 120_000)] {
            assert_eq!(parse(text), Ok(Duration::from_millis(millis)));
        }
        for text in ["", "s", "-1s", "inf", "NaN", "1e400", "5 weeks", "1é"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
