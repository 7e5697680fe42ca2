//! Plain text in one local directory, written once and where it will stay.
//!
//! A part grows under a hidden name, and a checkpoint stores its length. Its commit cuts it to that
//! length and renames it.

mod commit;
mod directory;
mod part;
mod receipts;

pub use commit::PartCommit;
pub use directory::DirectoryWriter;
pub use receipts::Committer;
