//! The section on what the fabric costs.

use indexmap::IndexMap;

use super::axis::Unit;
use super::charts::{self, Bar};
use super::page::{Figure, Page};
use super::svg::COLOURS;
use crate::{BillLine, human};

/// Results that were stored without a `bill` get no section.
pub(super) fn add(page: &mut Page, bill: &[BillLine], currency: &str) {
    if bill.is_empty() {
        return;
    }
    let (cost, power_w) =
        bill.iter().fold((0.0, 0.0), |sum, it| (sum.0 + it.cost, sum.1 + it.power_w));
    let kilowatts = |watts: f64| human::number(watts / 1000.0);
    page.heading("Cost");
    page.note(&format!(
        "The whole fabric costs {} {currency} and draws {} kW, by the price list that the scenario \
         names, or else Packetloom's own. Servers and GPUs are not counted.",
        grouped(cost),
        kilowatts(power_w)
    ));
    page.grid([
        figure("Price", &format!("In {currency}."), bill, |line| line.cost),
        figure("Power", "In watts.", bill, |line| line.power_w),
    ]);
    let row = |name: String, rate: String, count: String, price: f64, watts: f64| {
        let share = if cost > 0.0 { Unit::Share.label(price / cost) } else { "-".into() };
        vec![name, rate, count, grouped(price), share, kilowatts(watts)]
    };
    let rows = bill
        .iter()
        .map(|it| row(name(it), it.rate.to_string(), human::count(it.count), it.cost, it.power_w));
    let total = row("in all".into(), String::new(), String::new(), cost, power_w);
    page.table(
        &["part", "rate", "count", currency, "share", "kW"],
        &Vec::from_iter(rows.chain([total])),
    );
}

fn name(line: &BillLine) -> String {
    line.part.replace('_', " ").replace("nic", "NIC")
}

fn figure(title: &str, caption: &str, bill: &[BillLine], value: fn(&BillLine) -> f64) -> Figure {
    let mut sums = IndexMap::<String, f64>::new();
    bill.iter().for_each(|line| *sums.entry(name(line)).or_default() += value(line));
    let bar = |(label, to): (String, f64)| Bar {
        tip: format!("{label}: {}", grouped(to)),
        label,
        colour: COLOURS[0],
        to,
        ..Bar::default()
    };
    Figure::new(
        title,
        caption,
        &charts::bars(&Vec::from_iter(sums.into_iter().map(bar)), Unit::Plain),
    )
}

/// Whole, as in `12,345,678`.
fn grouped(amount: f64) -> String {
    match amount.round() as u64 {
        whole @ 0..1000 => whole.to_string(),
        whole => format!("{},{:03}", grouped((whole / 1000) as f64), whole % 1000),
    }
}
