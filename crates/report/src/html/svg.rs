//! A drawing that stands alone as an SVG file.

use maud::{Markup, Render, html};

/// Every plot is this wide, which stays legible on a phone.
pub(super) const WIDTH: f64 = 480.0;
/// The height of a line of text.
pub(super) const LINE: f64 = 18.0;
/// A generous mean width of one character.
pub(super) const CHARACTER: f64 = 7.9;

pub(super) const INK: &str = "#1f2933";
pub(super) const FAINT: &str = "#e4e7eb";
pub(super) const GREY: &str = "#9aa5b1";
pub(super) const COLOURS: [&str; 10] = [
    "#1f6fb2", "#e07b1a", "#2a9d6f", "#c8405a", "#7b5cc4", "#8a6238", "#d670b5", "#1ba8bd",
    "#a3a319", "#3d4f66",
];

/// Which part of a text stands at its position.
#[derive(Clone, Copy)]
pub(super) enum Anchor {
    Start,
    Middle,
    End,
}

/// A box, from its top left corner.
#[derive(Clone, Copy)]
pub(super) struct Area {
    pub(super) x: f64,
    pub(super) y: f64,
    pub(super) width: f64,
    pub(super) height: f64,
}

/// A drawing that grows downwards.
#[derive(Default)]
pub(super) struct Svg {
    marks: Vec<Markup>,
    /// Where the next part starts.
    pub(super) bottom: f64,
}

impl Svg {
    /// A filled box. A `tip` that is not empty shows on hover.
    pub(super) fn rectangle(&mut self, Area { x, y, width, height }: Area, fill: &str, tip: &str) {
        self.marks.push(html! {
            rect x=(px(x)) y=(px(y)) width=(px(width)) height=(px(height)) fill=(fill) {
                @if !tip.is_empty() { title { (printable(tip)) } }
            }
        });
    }

    pub(super) fn line(
        &mut self,
        points: impl IntoIterator<Item = (f64, f64)>,
        colour: &str,
        width: f64,
    ) {
        let points = String::from_iter(points.into_iter().map(|(x, y)| format!("{x:.1},{y:.1} ")));
        self.marks.push(html! {
            polyline fill="none" stroke=(colour) stroke-width=(width) points=(points) {}
        });
    }

    /// The lines of an SVG `path`.
    pub(super) fn strokes(&mut self, path: &str, colour: &str, opacity: f64) {
        self.marks.push(html! {
            path fill="none" stroke=(colour) stroke-width="0.8" opacity={ (format!("{opacity:.2}")) } d=(path) {}
        });
    }

    /// The inside of an SVG `path`, with a `tip` on hover.
    pub(super) fn shapes(&mut self, path: &str, fill: &str, tip: &str) {
        self.marks.push(html! { path fill=(fill) shape-rendering="crispEdges" d=(path) { title { (printable(tip)) } } });
    }

    /// A remark that starts at `x`.
    pub(super) fn faint_text(&mut self, (x, y): (f64, f64), text: &str) {
        self.marks.push(html! {
            text x=(px(x)) y=(px(y + 4.0)) font-size="12" fill="#616e7c" { (printable(text)) }
        });
    }

    /// Text whose middle is at the height `y`.
    pub(super) fn text(&mut self, (x, y): (f64, f64), anchor: Anchor, text: &str) {
        let (anchor, baseline) = (["start", "middle", "end"][anchor as usize], y + 4.5);
        self.marks.push(html! {
            text x=(px(x)) y=(px(baseline)) text-anchor=(anchor) { (printable(text)) }
        });
    }

    /// Adds a key below the drawing: a swatch and a name for each colour.
    pub(super) fn legend<'a>(&mut self, entries: impl IntoIterator<Item = (&'a str, &'a str)>) {
        let mut x = 0.0;
        for (colour, name) in entries {
            let name = shortened(name, 40);
            let width = 26.0 + CHARACTER * name.chars().count() as f64;
            if x + width > WIDTH {
                (x, self.bottom) = (0.0, self.bottom + LINE);
            }
            self.rectangle(Area { x, y: self.bottom + 8.0, width: 10.0, height: 10.0 }, colour, "");
            self.text((x + 14.0, self.bottom + 13.0), Anchor::Start, &name);
            x += width;
        }
        self.bottom += LINE + 4.0;
    }
}

impl Render for Svg {
    fn render(&self) -> Markup {
        html! {
            svg xmlns="http://www.w3.org/2000/svg"
                viewBox={ "0 0 " (WIDTH) " " (self.bottom.ceil() + 2.0) } role="img"
                font-family="system-ui,sans-serif" font-size="13" fill=(INK) {
                rect width="100%" height="100%" fill="white" {}
                @for mark in &self.marks { (mark) }
            }
        }
    }
}

fn px(length: f64) -> String {
    format!("{length:.1}")
}

/// `text` without control characters, which XML forbids even when escaped.
pub(super) fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// `text` in at most `most` characters. The middle goes, as names tend to differ at their ends.
pub(super) fn shortened(text: &str, most: usize) -> String {
    let length = text.chars().count();
    if length <= most {
        return text.to_owned();
    }
    let (head, tail) = (text.chars().take(most / 2), text.chars().skip(length - (most - 1) / 2));
    head.chain(['…']).chain(tail).collect()
}
