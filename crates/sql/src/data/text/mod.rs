//! Values as text: as `CAST` spells and reads them, and as JSON.

pub mod json;
mod parse;
mod print;

pub use parse::{parse, parse_date, parse_timestamp, parse_usual_timestamp};
pub use print::{Fraction, print, print_time};
