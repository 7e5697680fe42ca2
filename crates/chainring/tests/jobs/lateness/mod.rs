//! Which records are late, and what is said of them.

mod future;
mod holding;
mod in_order;
mod raised;
mod reports;
mod uploads;
