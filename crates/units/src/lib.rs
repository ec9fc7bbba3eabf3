//! Time, rate and size, with their spelling, and seeded random streams.
//!
//! Every quantity is a whole number, so that results are exact and the same on every machine.
//! `Display` is exact too: what it prints parses back to the same value.
//!
//! ```
//! use packetloom_units::{Bytes, Rate, Time};
//!
//! let rate: Rate = "400Gbps".parse()?;
//! assert_eq!(rate.time_to_send(Bytes::new(4096)), "81.92ns".parse::<Time>()?);
//! # Ok::<(), packetloom_units::UnitError>(())
//! ```

mod bytes;
mod quantity;
mod random;
mod rate;
mod spelling;
mod time;

pub use bytes::Bytes;
pub use random::{Purpose, Random, mix};
pub use rate::Rate;
pub use spelling::{UnitError, scale_decimal};
pub use time::Time;
