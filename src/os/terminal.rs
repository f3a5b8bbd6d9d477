//! Makes text from outside, such as a process's name or a peer's message, safe to show.

/// Escapes each character that [controls a terminal](controls_terminal), as in `\n` or `\u{1b}`.
pub fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        if controls_terminal(c) {
            escaped.extend(c.escape_default());
        } else {
            escaped.push(c);
        }
    }
    escaped
}

/// Whether `c` can start an escape sequence, break the line, reorder the text around it, or hide.
pub fn controls_terminal(c: char) -> bool {
    let breaks_line = matches!(c, '\u{2028}' | '\u{2029}');
    let is_bidi_mark = matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}');
    let is_bidi_scope = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    // The zero-width joiners stay, since emoji and several scripts need them.
    let is_invisible =
        matches!(c, '\u{ad}' | '\u{200b}' | '\u{2060}' | '\u{feff}' | '\u{e0000}'..='\u{e007f}');
    c.is_control() || breaks_line || is_bidi_mark || is_bidi_scope || is_invisible
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_controls_a_terminal_is_escaped() {
        assert_eq!(escape("\x7f\u{2029}\u{200f}\u{2066}"), r"\u{7f}\u{2029}\u{200f}\u{2066}");
        assert_eq!(escape("a\u{200b}b\u{feff}"), r"a\u{200b}b\u{feff}");
        let plain = "C:\\it's \"e\u{301}\" 名";
        assert_eq!(escape(plain), plain);
    }
}
