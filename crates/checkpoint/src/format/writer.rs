//! A snapshot that is being written.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use chainring_store::{DataFile, KeyedBlock, KeyedState};

use super::keyed::StoredKeys;
use super::layout::{RecordHead, RecordKind};
use super::records::RecordWriter;
use super::{Header, HeldFiles, Metadata, Pack, Size, Snapshot, StoredFile, StoredOperator};
use crate::{Draft, Error, Operator};

/// Keyed state of up to this size goes into the snapshot's own file, which spares a second one.
const SMALL_STATE_BYTES: u64 = 64 << 10;

/// Files below this size are stored together, until they come to it. A shared file stays for as long
/// as any file in it is needed.
const PACK_BYTES: u64 = 4 << 20;

/// A snapshot that is being written. Dropping it removes what was written.
///
/// State goes straight to storage, in any order of operators and subtasks. An `operator` is an
/// index into the slice that the snapshot was begun with. After any error it cannot be completed.
#[must_use = "a snapshot counts only once it is completed"]
pub struct Pending {
    out: RecordWriter,
    metadata: Metadata,
    /// For each of the job's operators, its index among the stored ones.
    stored_indices: Vec<Option<usize>>,
    /// All of the job's operators. A stateless one is added to the metadata only when in-flight
    /// records are written for it.
    job: Vec<Operator>,
    /// The shared files that it may name, by id. None if it must be whole.
    reusable: Option<BTreeMap<u64, StoredFile>>,
    /// The files that it names so far.
    held: HeldFiles,
    /// Small files that are still to be stored.
    pack: Option<Pack>,
    abandoned: Arc<AtomicBool>,
    first_error: Option<String>,
}

impl Pending {
    pub(crate) fn new(
        draft: Box<dyn Draft>,
        header: Header,
        job: &[Operator],
        reusable: Option<Vec<StoredFile>>,
    ) -> Result<Self, Error> {
        let mut operators = Vec::new();
        let mut place = |stored| {
            operators.push(stored);
            operators.len() - 1
        };
        let stored_indices = job
            .iter()
            .map(|it| it.state_kind.as_ref().map(|_| place(StoredOperator::new(it))))
            .collect();
        let by_id = |files: Vec<StoredFile>| {
            files.into_iter().filter(|it| it.shared.is_some()).map(|it| (it.file.id, it)).collect()
        };
        Ok(Self {
            out: RecordWriter::new(draft)?,
            metadata: Metadata { header, operators, files: Vec::new() },
            stored_indices,
            job: job.to_vec(),
            reusable: reusable.map(by_id),
            held: HeldFiles::new(),
            pack: None,
            abandoned: Arc::default(),
            first_error: None,
        })
    }

    /// Once `flag` is set, a write of keyed state and a wait for the network give up.
    pub fn abandon_at(&mut self, flag: Arc<AtomicBool>) {
        self.out.draft.abandon_at(flag.clone());
        self.abandoned = flag;
    }

    /// Sets a subtask's keyed state. Gives the bytes of its files that were not stored already.
    pub fn write_keyed(
        &mut self,
        operator: usize,
        subtask: u32,
        state: &KeyedState,
    ) -> Result<u64, Error> {
        let (group, watermark) = (state.first_group, state.watermark);
        let head = RecordHead { group, watermark, ..RecordHead::new(RecordKind::Keyed, subtask) };
        let payload = chainring_codec::to_vec(&StoredKeys::of(state)).expect("it has only numbers");
        let size =
            Size { blocks: 1, keys: state.keys.iter().sum(), values: 0, bytes: state.bytes() };
        self.guard(|this| {
            this.append_record(operator, head, &payload, size)?;
            let files = state.files();
            let is_small = files.iter().map(|file| file.bytes()).sum::<u64>() <= SMALL_STATE_BYTES;
            files.into_iter().map(|file| this.add_file(file, is_small)).sum()
        })
    }

    /// Gives the bytes that this writes.
    fn add_file(&mut self, file: Arc<DataFile>, is_small_state: bool) -> Result<u64, Error> {
        // Since a rescale, several subtasks have the same file.
        if self.held.insert(file.id(), file.clone()).is_some() {
            return Ok(0);
        }
        let (bytes, id) = (file.bytes(), self.metadata.header.id);
        let stored = match self.reusable.as_mut().filter(|_| !is_small_state) {
            None => self.out.file(&file, &self.abandoned)?,
            Some(reusable) => {
                if let Some(stored) = reusable.remove(&file.id()) {
                    self.metadata.files.push(stored);
                    return Ok(0);
                }
                let open = self.pack.take_if(|_| bytes < PACK_BYTES);
                let mut pack = open.unwrap_or_else(|| Pack::new(id, &file, self.abandoned.clone()));
                let stored = pack.add(file);
                match pack.bytes() {
                    ..PACK_BYTES => self.pack = Some(pack),
                    _ => self.out.draft.share(&pack)?,
                }
                stored
            }
        };
        self.metadata.files.push(stored);
        Ok(bytes)
    }

    /// Copies keyed state as format 1 has it, which only its operator could convert.
    pub(crate) fn write_block(
        &mut self,
        operator: usize,
        subtask: u32,
        block: &KeyedBlock,
    ) -> Result<(), Error> {
        let KeyedBlock { group, watermark, keys, fingerprint, .. } = *block;
        let head = RecordHead::new(RecordKind::Block, subtask);
        let head = RecordHead { group, watermark, keys, fingerprint, ..head };
        self.guard(|this| {
            let entries = block.entries.read()?;
            let size =
                Size { blocks: 1, keys: keys.into(), values: 0, bytes: entries.len() as u64 };
            this.append_record(operator, head, &entries, size)
        })
    }

    /// Adds a subtask's next item.
    pub fn write_item(&mut self, operator: usize, subtask: u32, item: &[u8]) -> Result<(), Error> {
        self.write(operator, RecordHead::new(RecordKind::Item, subtask), item)
    }

    /// Sets a subtask's broadcast state.
    pub fn write_broadcast(
        &mut self,
        operator: usize,
        subtask: u32,
        value: &[u8],
    ) -> Result<(), Error> {
        self.write(operator, RecordHead::new(RecordKind::Broadcast, subtask), value)
    }

    /// Adds a subtask's next batch of records in flight.
    pub fn write_in_flight(
        &mut self,
        operator: usize,
        subtask: u32,
        batch: &[u8],
    ) -> Result<(), Error> {
        if let Some(place @ None) = self.stored_indices.get_mut(operator) {
            *place = Some(self.metadata.operators.len());
            self.metadata.operators.push(StoredOperator::new(&self.job[operator]));
        }
        self.write(operator, RecordHead::new(RecordKind::InFlight, subtask), batch)
    }

    /// Sets the state of a source's enumerator.
    pub fn write_enumerator(&mut self, operator: usize, value: &[u8]) -> Result<(), Error> {
        self.write(operator, RecordHead::new(RecordKind::Enumerator, 0), value)
    }

    /// Makes the snapshot durable, and then visible in one atomic step.
    ///
    /// An error after that step leaves it visible and whole, as a crash there would. So a host
    /// must not throw away the pending commits of a snapshot that failed.
    pub fn complete(mut self) -> Result<Snapshot, Error> {
        if let Some(error) = self.first_error {
            return Err(Error::Misuse(format!("an earlier write failed: {error}")));
        }
        self.pack.iter().try_for_each(|pack| self.out.draft.share(pack))?;
        // A savepoint is never read through the process that wrote it.
        self.out.publish(&self.metadata, self.reusable.map_or(HeldFiles::new(), |_| self.held))
    }

    fn write(&mut self, operator: usize, head: RecordHead, payload: &[u8]) -> Result<(), Error> {
        let size = Size { values: 1, bytes: payload.len() as u64, ..Size::default() };
        self.guard(|this| this.append_record(operator, head, payload, size))
    }

    fn guard<T>(&mut self, write: impl FnOnce(&mut Self) -> Result<T, Error>) -> Result<T, Error> {
        write(self).inspect_err(|error| {
            self.first_error.get_or_insert_with(|| error.to_string());
        })
    }

    fn append_record(
        &mut self,
        operator: usize,
        head: RecordHead,
        payload: &[u8],
        size: Size,
    ) -> Result<(), Error> {
        let place = self.stored_indices.get(operator).copied().flatten();
        let place =
            place.filter(|&place| self.metadata.operators[place].has_place_for(&head)).ok_or_else(
                || Error::Misuse(format!("operator {operator} has no place for {head:?}")),
            )?;
        self.metadata.operators[place].count(&head, size);
        self.out.record(RecordHead { operator: place as u32, ..head }, payload)
    }
}
