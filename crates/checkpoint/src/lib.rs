//! Storing, restoring and inspecting checkpoints and savepoints.
//!
//! Internal to chainring, with no stable interface. Depend on the `chainring` crate.
//!
//! A host describes its job as a slice of [`Operator`]s, and refers to one by its index there.
//!
//! ```
//! use chainring_checkpoint::*;
//!
//! let job = [Operator {
//!     id: "trips".into(),
//!     id_form: IdForm::Name,
//!     name: "trips".into(),
//!     kind: "read-csv".into(),
//!     state_kind: Some("source".into()),
//!     source_line: "src/main.rs:7".into(),
//!     parallelism: 1,
//!     key_groups: 128,
//!     marks: Marks::default(),
//! }];
//! let storage = MemoryStorage::default();
//! let header = Header::new(storage.next_id(0)?, Kind::Checkpoint, "revenue", storage.job_id());
//! let mut pending = storage.begin(header, &job)?;
//! pending.write_item(0, 0, &[42])?;
//! pending.complete()?;
//! storage.discard_older()?;
//!
//! let snapshot = storage.latest()?.expect("one is complete");
//! let matching = match_state(snapshot.metadata(), &job, Unclaimed::Refuse)?;
//! let states = matching.load(&snapshot, &Spill::new(Vec::new(), 0))?;
//! assert_eq!(states[0].subtasks[0].items, [[42]]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod contents;
mod error;
mod format;
mod inspect;
mod marks;
mod operator;
mod restore;
mod storage;

pub use chainring_store::{Originals, Spill};
pub use contents::Contents;
pub use error::Error;
pub use format::{FORMAT_VERSION, Header, Kind, Metadata, Pending, Size, Snapshot};
pub use format::{HeldFiles, Pack, StoredFile, StoredOperator};
pub use inspect::{OperatorSummary, Summary};
pub use marks::Marks;
pub use operator::{IdForm, Operator};
pub use restore::{
    Matching, OperatorState, Refusal, Unclaimed, match_state, redistribute, redistribute_originals,
};
#[cfg(feature = "s3")]
pub use storage::{Bucket, ListedObject, Request, S3, Upload};
pub use storage::{DirectoryStorage, Draft, FAIL_POINTS, MemoryStorage, SNAPSHOT_FILE, Storage};
pub use storage::{S3Url, absolute, await_storage, is_gone, local_path, open, open_storage};

/// 32 random hexadecimal digits, the form of Flink's job ids.
fn random_id() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}
