//! What a fabric is made of, and what that costs.

use packetloom_units::Rate;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::human;

/// All of a fabric's parts of one kind and rate.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct BillLine {
    /// The part's key in the price list.
    pub part: String,
    /// Its rate.
    pub rate: Rate,
    /// How many there are.
    pub count: u64,
    /// The price of all.
    pub cost: f64,
    /// The power of all, in watts.
    pub power_w: f64,
}

/// A fabric's price and power as people read them, if a result has them.
pub(crate) fn in_words(cost: Option<f64>, currency: &str, power_w: Option<f64>) -> Option<String> {
    let [price, kilowatts] = [cost?, power_w? / 1000.0].map(human::number);
    Some(format!("{price} {}, {kilowatts} kW", currency.replace(char::is_control, " ")))
}
