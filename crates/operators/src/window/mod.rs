//! Windows.
//!
//! [`Windows`] keeps an accumulator for each window, and takes any function. [`Sliding`] shares work
//! between overlapping windows, and needs a commutative merge. [`Counts`] goes by order of arrival.

mod accumulate;
mod aggregate;
mod counts;
mod function;
mod grid;
mod panes;
mod result;
mod sorted;
mod timing;
pub mod two_stage;
mod windows;

pub use accumulate::{Accumulate, Aggregating, Folding, Reducing};
pub use aggregate::Aggregate;
pub use counts::Counts;
pub use function::{Pairs, Single, Whole, WindowFunction};
pub use grid::Grid;
pub use panes::Sliding;
pub use result::{Firing, Window, Windowed};
pub use timing::Timing;
pub use windows::{Shape, Windows};
