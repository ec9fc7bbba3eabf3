//! The key `prices`, and the cost of a scenario's fabric.

use std::path::{Path, PathBuf};

use packetloom_formats::Source;
use packetloom_report::{BillLine, human};
use packetloom_topology::facts::{self, Cost, PriceList};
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

    /// A sentence if its price list lacks some part of its fabric's `cost`.
    pub(crate) fn price_warning(&self, cost: &Cost) -> Option<String> {
        let is_missing = |line: &&facts::BillLine| {
            let rows = self.prices.at.iter().filter(|row| row.rate >= line.rate);
            rows.min_by_key(|row| row.rate)
                .is_none_or(|row| line.part == "long_haul_cable" && row.long_haul_cable.is_none())
        };
        let missing = cost.bill.iter().filter(is_missing);
        let parts = Vec::from_iter(missing.map(|it| format!("`{}` at {}", it.part, it.rate)));
        let parts = Some(human::list(&parts)).filter(|parts| !parts.is_empty())?;
        Some(format!("the price list has no {parts}, so `cost` takes the nearest that it has"))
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
