//! The few SVG shapes that the picture is made of.

pub const INK: &str = "#1f2933";
pub const MUTED: &str = "#616e7c";
pub const FAINT: &str = "#e4e7eb";

pub type Point = (f64, f64);

pub struct Svg(String);

impl Svg {
    pub fn new(width: f64, height: f64) -> Self {
        let mut svg = Self(format!(
            "<svg xmlns='http://www.w3.org/2000/svg' width='{width}' height='{height}' \
             viewBox='0 0 {width} {height}' font-family='sans-serif' font-size='12'>\n"
        ));
        svg.rectangle((0., 0.), (width, height), "#fff");
        svg
    }

    pub fn finish(self) -> String {
        self.0 + "</svg>\n"
    }

    pub fn rectangle(&mut self, (x, y): Point, (width, height): Point, fill: &str) {
        self.0 += &format!(
            "<rect x='{x:.1}' y='{y:.1}' width='{width:.1}' height='{height:.1}' fill='{fill}'/>\n"
        );
    }

    pub fn area(&mut self, points: &[Point], fill: &str) {
        self.0 += &format!("<polygon points='{}' fill='{fill}'/>\n", list(points));
    }

    pub fn line(&mut self, points: &[Point], stroke: &str, width: f64) {
        self.0 += &format!(
            "<polyline points='{}' fill='none' stroke='{stroke}' stroke-width='{width}'/>\n",
            list(points)
        );
    }

    pub fn dashes(&mut self, points: &[Point], stroke: &str) {
        self.0 += &format!(
            "<polyline points='{}' stroke='{stroke}' stroke-dasharray='5 4'/>\n",
            list(points)
        );
    }

    pub fn text(&mut self, (x, y): Point, anchor: &str, fill: &str, text: &str) {
        self.0 += &format!(
            "<text x='{x:.1}' y='{y:.1}' text-anchor='{anchor}' fill='{fill}'>{}</text>\n",
            escape(text)
        );
    }

    pub fn heading(&mut self, (x, y): Point, size: u32, text: &str) {
        self.0 += &format!(
            "<text x='{x}' y='{y}' font-size='{size}' font-weight='bold' fill='{INK}'>{}</text>\n",
            escape(text)
        );
    }

    /// A row of colours and their meanings that ends at `right`.
    pub fn legend(&mut self, (mut right, y): Point, entries: &[(&str, &str)]) {
        for (colour, meaning) in entries.iter().rev() {
            // A viewer picks the font, so allow for a wide one.
            right -= 6.6 * meaning.len() as f64 + 28.;
            self.rectangle((right + 12., y - 10.), (11., 11.), colour);
            self.text((right + 28., y), "start", MUTED, meaning);
        }
    }
}

fn list(points: &[Point]) -> String {
    points.iter().map(|(x, y)| format!("{x:.1},{y:.1}")).collect::<Vec<_>>().join(" ")
}

fn escape(text: &str) -> String {
    let escape = |character| match character {
        '&' => "&amp;".into(),
        '<' => "&lt;".into(),
        '>' => "&gt;".into(),
        // XML has no way to write most of these.
        '\0'..' ' | '\u{fffe}' | '\u{ffff}' => "\u{fffd}".into(),
        other => String::from(other),
    };
    text.chars().map(escape).collect()
}
