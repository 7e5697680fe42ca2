//! Storage in memory whose writes fail, tear, or succeed and are reported as failed.

use std::collections::BTreeSet;
use std::path::Path;

use chainring_checkpoint::{
    Draft, Error, HeldFiles, MemoryStorage, Pack, Snapshot, Storage, StoredFile,
};

use super::world::{Point, world};

#[derive(Default)]
pub struct FaultyStorage(MemoryStorage);

/// A savepoint, and the transactions that were committed when it was.
#[derive(Clone)]
pub struct Savepoint {
    pub snapshot: Snapshot,
    pub committed: BTreeSet<usize>,
}

struct FaultyDraft {
    inner: Box<dyn Draft>,
    is_savepoint: bool,
    is_torn: bool,
}

fn may_fail(point: Point) -> Result<(), Error> {
    world().may_fail(point).map_err(|cause| Error::Io { action: "write", path: "".into(), cause })
}

fn draft(storage: &MemoryStorage, id: u64, is_savepoint: bool) -> Result<Box<dyn Draft>, Error> {
    may_fail(Point::BEGIN)?;
    Ok(Box::new(FaultyDraft { inner: storage.draft(id)?, is_savepoint, is_torn: false }))
}

/// Only those of stateless operators show in the metadata.
fn has_records_in_flight(snapshot: &Snapshot) -> bool {
    snapshot.metadata().operators.iter().any(|it| it.state_kind == "in_flight")
}

impl Storage for FaultyStorage {
    fn job_id(&self) -> &str {
        self.0.job_id()
    }

    fn next_id(&self, above: u64) -> Result<u64, Error> {
        self.0.next_id(above)
    }

    fn draft(&self, id: u64) -> Result<Box<dyn Draft>, Error> {
        draft(&self.0, id, false)
    }

    fn latest(&self) -> Result<Option<Snapshot>, Error> {
        let latest = self.0.latest()?;
        if latest.as_ref().is_some_and(has_records_in_flight) {
            world().note("restore of records in flight", "");
        }
        Ok(latest)
    }

    fn reusable_files(&self) -> Vec<StoredFile> {
        self.0.reusable_files()
    }

    fn discard_older(&self) -> Result<(), Error> {
        self.0.discard_older()
    }

    fn savepoint_draft(&self, _: &Path, id: u64) -> Result<Box<dyn Draft>, Error> {
        draft(&MemoryStorage::default(), id, true)
    }

    /// A savepoint's location is its index in the world.
    fn open_savepoint(&self, location: &str) -> Result<Snapshot, Error> {
        Ok(world().savepoints.borrow()[location.parse::<usize>().unwrap()].snapshot.clone())
    }
}

impl Draft for FaultyDraft {
    fn append(&mut self, bytes: &[u8]) -> Result<(), Error> {
        let Err(error) = may_fail(Point::APPEND) else { return self.inner.append(bytes) };
        self.is_torn = true;
        world().note("torn write", "");
        self.inner.append(&bytes[..bytes.len() / 2]).and(Err(error))
    }

    fn share(&mut self, pack: &Pack) -> Result<(), Error> {
        world().note("shared file", "");
        may_fail(Point::APPEND).and_then(|()| self.inner.share(pack))
    }

    fn publish(self: Box<Self>, held: HeldFiles) -> Result<Snapshot, Error> {
        assert!(!self.is_torn, "a snapshot is published after a torn write");
        may_fail(Point::BEFORE_PUBLISH)?;
        let (world, snapshot) = (world(), self.inner.publish(held)?);
        let header = &snapshot.metadata().header;
        let what = match has_records_in_flight(&snapshot) {
            true => "snapshot with records in flight",
            false => "snapshot",
        };
        world.note(what, format_args!("{} {}", header.kind, header.id));
        if self.is_savepoint {
            let committed = world.database.borrow().committed.clone();
            world.savepoints.borrow_mut().push(Savepoint { snapshot: snapshot.clone(), committed });
        }
        may_fail(Point::AFTER_PUBLISH).map(|()| snapshot)
    }
}
