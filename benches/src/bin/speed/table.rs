//! Markdown tables, printed a row at a time.

pub fn print_head(columns: &[&str]) {
    println!("| {} |", columns.join(" | "));
    println!("|{}", "---|".repeat(columns.len()));
}

/// A figure that is not known leaves its cell empty.
pub fn print_row(labels: &[&str], figures: &[Option<f64>]) {
    let cells = figures.iter().map(|figure| match figure {
        Some(value @ 100.0..) => format!("{value:.0}"),
        Some(value) => format!("{value:.2}"),
        None => String::new(),
    });
    println!("| {} | {} |", labels.join(" | "), Vec::from_iter(cells).join(" | "));
}
