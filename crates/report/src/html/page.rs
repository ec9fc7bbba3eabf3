//! The page around the plots: what was simulated, findings, then sections of figures and tables.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::svg::{Svg, printable};

pub(super) struct Page {
    title: String,
    body: Vec<Markup>,
}

impl Page {
    /// A page that opens with its `findings`.
    pub(super) fn new(kind: &str, headline: &str, findings: &[String]) -> Self {
        let title = format!("Packetloom {kind}");
        let body = vec![html! { p.kind { (title) } h1 { (printable(headline)) } }];
        let mut page = Self { title, body };
        page.list("findings", findings);
        page
    }

    /// Puts what was simulated between the headline and the findings.
    pub(super) fn open_with(
        &mut self,
        facts: impl IntoIterator<Item = Fact>,
        drawing: Option<Figure>,
    ) {
        let opening = html! {
            h2 { "What was simulated" }
            div.opening {
                dl { @for Fact { label, lines } in facts { @if !lines.is_empty() {
                    dt { (label) }
                    dd { @for line in lines { p { (printable(&line)) } } }
                } } }
                @if let Some(drawing) = drawing { (drawing.0) }
            }
            h2 { "Findings" }
        };
        self.body.insert(1, opening);
    }

    pub(super) fn list(&mut self, class: &str, items: &[String]) {
        if !items.is_empty() {
            self.body.push(html! {
                ul class=(class) { @for item in items { li { (printable(item)) } } }
            });
        }
    }

    pub(super) fn heading(&mut self, heading: &str) {
        self.body.push(html! { h2 { (printable(heading)) } });
    }

    pub(super) fn note(&mut self, note: &str) {
        self.body.push(html! { p.note { (printable(note)) } });
    }

    /// A section of `figures`, unless there are none.
    pub(super) fn figures(&mut self, heading: &str, figures: impl IntoIterator<Item = Figure>) {
        let figures = Vec::from_iter(figures);
        if !figures.is_empty() {
            self.heading(heading);
            self.grid(figures);
        }
    }

    /// More `figures` in the present section.
    pub(super) fn grid(&mut self, figures: impl IntoIterator<Item = Figure>) {
        self.body.push(html! { div.figures { @for figure in figures { (figure.0) } } });
    }

    pub(super) fn table(&mut self, headings: &[impl AsRef<str>], rows: &[Vec<String>]) {
        self.body.push(html! {
            div.scrolls { table {
                thead { tr { @for heading in headings { th { (printable(heading.as_ref())) } } } }
                @for row in rows { tr { @for cell in row { td { (printable(cell)) } } } }
            } }
        });
    }

    pub(super) fn finish(self) -> String {
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width,initial-scale=1";
                link rel="icon" href="data:,";
                title { (self.title) }
                style { (PreEscaped(include_str!("page.css"))) }
                main { @for part in &self.body { (part) "\n" } }
                script { (PreEscaped(include_str!("page.js"))) }
            }
            "\n"
        };
        page.into_string()
    }
}

/// One entry of what was simulated. With no lines it is left out.
pub(super) struct Fact {
    pub(super) label: String,
    pub(super) lines: Vec<String>,
}

impl Fact {
    pub(super) fn new(label: &str, lines: impl IntoIterator<Item = String>) -> Self {
        Self { label: label.to_owned(), lines: lines.into_iter().collect() }
    }
}

/// A plot with its title, a sentence on how to read it, and a button that saves it.
pub(super) struct Figure(Markup);

impl Figure {
    pub(super) fn new(title: &str, caption: &str, plot: &Svg) -> Self {
        Self(html! {
            figure {
                header { h3 { (printable(title)) } button { "Save SVG" } }
                (plot)
                figcaption { (printable(caption)) }
            }
        })
    }
}
