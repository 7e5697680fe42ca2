use chainring_codec::KeyedBlock;

use super::layout::{self, FORMAT_VERSION, RecordHead, RecordKind};
use super::{Header, Metadata, Snapshot, StoredOperator};
use crate::{Draft, Error, Operator};

/// A snapshot that is being written. Dropping it removes what was written.
///
/// State goes straight to storage, in any order of operators and subtasks. An `operator` is an
/// index into the slice that the snapshot was begun with. After any error it cannot be completed.
#[must_use = "a snapshot counts only once it is completed"]
pub struct Pending {
    draft: Box<dyn Draft>,
    offset: u64,
    metadata: Metadata,
    /// For each of the job's operators, its index among the stored ones.
    stored_indices: Vec<Option<usize>>,
    /// All of the job's operators. A stateless one is added to the metadata only when in-flight
    /// records are written for it.
    job: Vec<Operator>,
    first_error: Option<String>,
}

impl Pending {
    pub(crate) fn new(
        mut draft: Box<dyn Draft>,
        header: Header,
        job: &[Operator],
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
        draft.append(&layout::preamble(FORMAT_VERSION))?;
        let metadata = Metadata { header, operators };
        Ok(Self {
            draft,
            offset: layout::PREAMBLE_BYTES,
            metadata,
            stored_indices,
            job: job.to_vec(),
            first_error: None,
        })
    }

    /// Adds a block of keyed state.
    pub fn write_block(
        &mut self,
        operator: usize,
        subtask: u32,
        block: &KeyedBlock,
    ) -> Result<(), Error> {
        let KeyedBlock { group, watermark, keys, fingerprint, ref bytes } = *block;
        let head = RecordHead::new(RecordKind::Block, subtask);
        self.write(operator, RecordHead { group, watermark, keys, fingerprint, ..head }, bytes)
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
        let json = serde_json::to_vec(&self.metadata).expect("metadata has only string keys");
        let checksum = layout::checksum(self.offset, &[&json]);
        for piece in [&json[..], &self.offset.to_le_bytes(), &checksum.to_le_bytes()] {
            self.draft.append(piece)?;
        }
        self.draft.publish()
    }

    fn write(&mut self, operator: usize, head: RecordHead, payload: &[u8]) -> Result<(), Error> {
        self.append_record(operator, head, payload).inspect_err(|error| {
            self.first_error.get_or_insert_with(|| error.to_string());
        })
    }

    fn append_record(
        &mut self,
        operator: usize,
        head: RecordHead,
        payload: &[u8],
    ) -> Result<(), Error> {
        let place = self.stored_indices.get(operator).copied().flatten();
        let place =
            place.filter(|&place| self.metadata.operators[place].has_place_for(&head)).ok_or_else(
                || Error::Misuse(format!("operator {operator} has no place for {head:?}")),
            )?;
        let head = RecordHead { operator: place as u32, len: payload.len() as u64, ..head };
        self.metadata.operators[place].count(&head);

        let head = head.to_bytes();
        let checksum = layout::checksum(self.offset, &[&head, payload]);
        for piece in [&head, payload, &checksum.to_le_bytes()] {
            self.draft.append(piece)?;
            self.offset += piece.len() as u64;
        }
        Ok(())
    }
}
