//! Sources and sinks that join a job to the program around it.

mod channel;
mod for_each;
mod gate;
mod items;
mod lead;
mod results;
mod sampler;

pub use channel::{Input, InputError};
pub(crate) use channel::{channel, from_iterator};
pub(crate) use for_each::ForEach;
pub(crate) use items::Items;
pub use results::Results;
pub(crate) use results::{Reading, collector};
