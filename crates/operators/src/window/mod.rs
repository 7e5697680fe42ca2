//! Windows.
//!
//! [`Windows`] keeps an accumulator for each window, and takes any function. [`Sliding`] shares work
//! between overlapping windows, and needs a commutative merge. [`Counts`] goes by order of arrival.
//! [`Triggered`](trigger::Triggered) takes any windows and any trigger.

mod accumulate;
mod aggregate;
mod calendar;
mod counts;
mod evictor;
mod function;
mod grid;
mod list;
mod panes;
mod ranking;
mod result;
mod shape;
mod sketches;
mod sorted;
mod timing;
pub mod trigger;
pub mod two_stage;
mod windows;

pub use accumulate::{Accumulate, Aggregating, Folding, Reducing};
pub use aggregate::Aggregate;
pub use calendar::{Calendar, Period};
pub use counts::Counts;
pub use evictor::{CountEvictor, Evicting, Evictor, TimeEvictor};
pub use function::{Pairs, Single, Stateful, Whole, WindowFunction};
pub use grid::Grid;
pub use panes::Sliding;
pub use ranking::{Ranking, beats};
pub use result::{Firing, Window, Windowed};
pub use shape::{Assign, Assignment, Shape};
pub use sketches::{ApproxDistinct, ApproxQuantiles, Quantiles};
pub use timing::Timing;
pub use windows::Windows;
