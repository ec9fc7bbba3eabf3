//! The page around the plots: findings, then sections of figures and tables.

use super::svg::{Escaped, Svg};

pub(super) struct Page {
    title: String,
    body: String,
}

impl Page {
    /// A page that opens with its `findings`.
    pub(super) fn new(kind: &str, headline: &str, findings: &[String]) -> Self {
        let mut page = Self { title: format!("Packetloom {kind}"), body: String::new() };
        page.body = format!("<p class=kind>{}</p>\n<h1>{}</h1>\n", page.title, Escaped(headline));
        page.list("findings", findings);
        page
    }

    pub(super) fn list(&mut self, class: &'static str, items: &[String]) {
        if !items.is_empty() {
            self.body += &format!("<ul class={class}>{}</ul>\n", wrapped("li", items));
        }
    }

    pub(super) fn heading(&mut self, heading: &str) {
        self.body += &format!("<h2>{}</h2>\n", Escaped(heading));
    }

    pub(super) fn note(&mut self, note: &str) {
        self.body += &format!("<p class=note>{}</p>\n", Escaped(note));
    }

    /// A section of `figures`, unless there are none.
    pub(super) fn figures(&mut self, heading: &str, figures: impl IntoIterator<Item = Figure>) {
        let figures: String = figures.into_iter().map(|figure| figure.0).collect();
        if !figures.is_empty() {
            self.heading(heading);
            self.body += &format!("<div class=figures>\n{figures}</div>\n");
        }
    }

    pub(super) fn table(&mut self, headings: &[impl AsRef<str>], rows: &[Vec<String>]) {
        let rows: String =
            rows.iter().map(|row| format!("<tr>{}</tr>\n", wrapped("td", row))).collect();
        let headings = wrapped("th", headings);
        self.body +=
            &format!("<div class=scrolls><table><tr>{headings}</tr>\n{rows}</table></div>\n");
    }

    pub(super) fn finish(self) -> String {
        format!(
            "<!doctype html>\n<html lang=en>\n<meta charset=utf-8>\n\
             <meta name=viewport content=\"width=device-width,initial-scale=1\">\n\
             <link rel=icon href=\"data:,\">\n<title>{}</title>\n<style>\n{}</style>\n\
             <main>\n{}</main>\n<script>\n{}</script>\n</html>\n",
            self.title,
            include_str!("page.css"),
            self.body,
            include_str!("page.js"),
        )
    }
}

/// A plot with its title, a sentence on how to read it, and a button that saves it.
pub(super) struct Figure(String);

impl Figure {
    pub(super) fn new(title: &str, caption: &str, plot: &Svg) -> Self {
        let (title, caption) = (Escaped(title), Escaped(caption));
        Self(format!(
            "<figure><header><h3>{title}</h3><button>Save SVG</button></header>\n{plot}\n\
             <figcaption>{caption}</figcaption></figure>\n"
        ))
    }
}

fn wrapped(tag: &str, texts: &[impl AsRef<str>]) -> String {
    texts.iter().map(|text| format!("<{tag}>{}</{tag}>", Escaped(text.as_ref()))).collect()
}
