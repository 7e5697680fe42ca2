//! Tests of the codec through its public interface.

mod bad_input;
mod checks;
mod compact;
mod dropped;
mod evolution;
mod json;
mod keys;
mod round_trip;
