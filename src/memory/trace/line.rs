//! The grammar of one line.

use super::error::Problem;

/// A parsed line, with the file's own ids and stream numbers.
pub(super) enum Statement<'a> {
    Alloc { id: Id<'a>, bytes: u64, stream: i128 },
    Free { id: Id<'a> },
}

/// An id, and its spelling for messages. It is wide enough for both `i64` and `u64`.
pub(super) struct Id<'a> {
    pub(super) value: i128,
    pub(super) text: &'a str,
}

/// `None` for a line that holds only blanks or a comment.
pub(super) fn parse(line: &[u8]) -> Result<Option<Statement<'_>>, Problem> {
    // A comment is never decoded, so it may be in any encoding.
    let code = line.split(|&byte| byte == b'#').next().unwrap_or_default();
    let code = str::from_utf8(code).map_err(|_| Problem::NotText)?;
    // A file with CR line endings is one line, which a leading comment would silently hide.
    if line.trim_ascii().contains(&b'\r') {
        return Err(Problem::BareCarriageReturn);
    }

    let mut words = code.split(is_blank).filter(|word| !word.is_empty());
    let words: [_; 5] = std::array::from_fn(|_| words.next());
    Ok(Some(match words {
        [None, ..] => return Ok(None),
        [Some("a" | "A"), Some(name), Some(bytes), stream, None] => Statement::Alloc {
            id: id(name)?,
            bytes: number(bytes, "the size", "a whole number of bytes below 2^64")?,
            stream: stream.map_or(Ok(0), |text| number(text, "the stream", "an integer"))?,
        },
        [Some("f" | "F"), Some(name), None, ..] => Statement::Free { id: id(name)? },
        _ => return Err(Problem::Malformed(excerpt(code.trim_matches(is_blank)))),
    }))
}

/// As in JavaScript, U+FEFF is white space. Files that `cat` has joined have one on any line.
fn is_blank(c: char) -> bool {
    c.is_whitespace() || c == '\u{feff}'
}

fn id(text: &str) -> Result<Id<'_>, Problem> {
    Ok(Id { value: number(text, "the id", "an integer")?, text })
}

/// Decimal, or hexadecimal after `0x`, since recorders use addresses and handles as they are.
fn number<T>(text: &str, what: &'static str, kind: &'static str) -> Result<T, Problem>
where
    T: TryFrom<i128>,
{
    let parsed = match text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")) {
        Some(digits) => u64::from_str_radix(digits, 16).map(i128::from),
        None => text.parse(),
    };
    let value = parsed.ok().and_then(|value| value.try_into().ok());
    value.ok_or_else(|| Problem::BadNumber { what, kind, found: excerpt(text) })
}

fn excerpt(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}
