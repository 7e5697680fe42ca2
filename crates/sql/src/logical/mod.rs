//! Queries as DataFusion's logical plans, and their optimisation.
//!
//! Invariant: every column of a plan has a name of its own, such as `price#12`. So the optimiser,
//! which goes by names, cannot confuse two, and nor can anything that looks a column up later.

mod aggregate;
mod node;
mod optimize;
mod render;
mod table;

pub use aggregate::AggregateKernel;
pub use node::{Frame, JoinClause, MatchClause, Navigation, Node, Op, OverCall, SortKey};
pub use optimize::optimize;
pub use render::{display_name, render};
pub use table::TableReading;
