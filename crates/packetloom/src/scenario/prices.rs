//! The key `prices`, and the cost of a scenario's fabric.

use std::path::{Path, PathBuf};

use packetloom_formats::Source;
use packetloom_report::BillLine;
use packetloom_topology::facts::{Cost, PriceList};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Scenario;
use crate::catalog::Catalog;
use crate::document::Table;
use crate::error::{Error, Result};

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct PriceKeys {
    /// A price list like topologies/prices.toml, in place of that one, for `cost` and `power_w`.
    prices: Option<PathBuf>,
}

pub(super) fn read(root: &mut Table) -> Result<PriceList> {
    root.anchor_path("prices")?;
    price_list(root.take::<PriceKeys>()?.prices.as_deref())
}

/// The list in a file, or else the built-in one.
pub(crate) fn price_list(path: Option<&Path>) -> Result<PriceList> {
    let source = match path {
        Some(path) => Source::open(path).map_err(Error::input)?,
        None => Source::from_text("prices.toml", packetloom_data::PRICES),
    };
    let prices: PriceList = toml::from_str(source.text()).map_err(|error| {
        let before = &source.text().as_bytes()[..error.span().map_or(0, |span| span.start)];
        Error::input(source.error_at(before.split(|&byte| byte == b'\n').count(), error.message()))
    })?;
    prices.check().map_err(|error| Error::input(source.error(error.message)))?;
    Ok(prices)
}

impl Scenario {
    /// The price and power of its whole fabric, whatever the jobs use of it.
    pub fn cost(&self) -> Cost {
        self.prices.cost(&self.topology).expect("the list was checked when it was read")
    }
}

/// The lines of `cost`, as results hold them.
pub(crate) fn bill(cost: &Cost) -> Vec<BillLine> {
    let lines = cost.bill.iter().map(|from| {
        let mut line = BillLine::default();
        (line.part, line.rate, line.count) = (from.part.to_owned(), from.rate, from.count);
        (line.cost, line.power_w) = (from.cost, from.power_w);
        line
    });
    lines.collect()
}

pub(super) fn describe(catalog: &mut Catalog) {
    catalog.keys::<PriceKeys>("");
}
