//! Joins, lookups, side inputs and broadcasts that add to a stream's records.

mod broadcasts;
mod joins;
mod lookups;
