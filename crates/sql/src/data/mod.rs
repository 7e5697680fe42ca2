//! Flink's types, and the three forms of their values: Arrow columns between operators, packed
//! bytes in state, and a [`Value`] for code that looks at one at a time.

mod batch;
mod builder;
mod chunk;
mod column;
pub mod decimal;
mod packed;
mod packed_rows;
mod row_groups;
pub mod search;
pub mod text;
pub mod time;
mod types;
mod value;

pub use batch::TableBatch;
pub use builder::{ColumnBuilder, array_of};
pub use chunk::{Chunk, ChunkBuilder, RowKind};
pub use column::Column;
pub(crate) use packed::pack_int;
pub use packed::{Packed, SortOrder, pack, pack_sorted, split_rows};
pub use packed_rows::PackedRows;
pub use row_groups::RowGroups;
pub use types::{Field, Type, quoted};
pub use value::{Fault, Value};
