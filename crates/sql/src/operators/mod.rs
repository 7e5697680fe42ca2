//! The streaming operators of SQL. They know columns by position, and nothing of a query's text.
//!
//! Invariant: an update is a retraction of the old row and then the new row. So every operator can
//! treat its input as a multiset, and needs only that equal rows come in order.

pub mod aggregate;
mod calc;
mod correlate;
mod deduplicate;
pub mod join;
mod keyed;
pub mod over;
pub mod pattern;
mod rank;
mod router;
mod sort;
pub mod sorted_over;
mod unnest;
mod upsert;
pub mod window;

pub use calc::{Calc, Stage};
pub use correlate::{Added, Correlate, Expansion};
pub use deduplicate::KeepFirst;
pub use keyed::{Layout, TableLogic, TimeColumn, open_keyed};
pub use rank::{Rank, Ties};
pub use router::ColumnRouter;
pub use sort::{Limit, Sort};
pub use unnest::Unnest;
pub use upsert::{Materialize, Normalize};
