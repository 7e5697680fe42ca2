//! An operator's state as the bytes that Flink stores. They are in users' savepoints, and must never change.

use std::io::Write;
use std::sync::Arc;

use chainring_chain::Fallible;
use chainring_codec::groups_of;
use chainring_plan::{Plan, PlannedOperator, keys};
use chainring_store::{
    Chunk, FileCopies, Import, KeyedBlock, KeyedState, Manifest, PageWriter, Spill, SubtaskState,
    export,
};
use serde::{Deserialize, Serialize};

use crate::positions::Peers;
use crate::protocol::{Reply, StatePart, take};

const FORMAT: u32 = 2;

/// Begins a block that holds a [`Chunk`]. A block of format 1 has a watermark and its number of keys
/// there, which is never so large.
const CHUNK: [u8; 12] = [0xff; 12];

/// Begins the shared state, and is followed by the broadcast state if there is any.
#[derive(Serialize, Deserialize)]
struct SharedHeader {
    format: u32,
    kind: String,
    parallelism: usize,
    #[serde(default, skip_serializing_if = "Peers::is_empty")]
    peers: Peers,
}

/// Writes all but the keyed state as replies to a snapshot, for `WorkerOperatorState.java` to store.
pub(crate) fn store(
    plan: &Plan,
    operator: &PlannedOperator,
    parallelism: usize,
    state: &SubtaskState,
    to: &mut dyn Write,
) -> Fallible {
    if let Some(shared) = encode_shared(operator, parallelism, Peers::of(plan, operator), state)? {
        Reply::Shared(&shared).write(to)?;
        state.items.iter().try_for_each(|item| Reply::Item(item).write(to))?;
    }
    Ok(())
}

/// Writes keyed state whole, for `KeyedBlocks.java` to store.
pub(crate) fn store_blocks(
    operator: &PlannedOperator,
    state: &KeyedState,
    to: &mut dyn Write,
) -> Fallible {
    chunks(operator, state, |Chunk { group, is_last, bytes }| {
        Ok(Reply::Block { key_group: group, following: usize::from(!is_last), bytes }.write(to)?)
    })
}

/// Writes the files of keyed state that are not stored yet, for `KeyedFiles.java` to store.
pub(crate) fn store_files(
    operator: &PlannedOperator,
    state: &KeyedState,
    is_stored: impl Fn(u64) -> bool,
    to: &mut dyn Write,
) -> Fallible {
    for file in state.files() {
        if !is_stored(file.id()) {
            file.copy(|piece| Fallible::Ok(Reply::Piece(piece).write(to)?))?;
        }
        Reply::EndOfFile { id: file.id() }.write(to)?;
    }
    Ok(Reply::Manifest(&Manifest::encode(state, operator.key_groups as u32)).write(to)?)
}

/// Streams keyed state as blocks.
fn chunks(
    operator: &PlannedOperator,
    state: &KeyedState,
    mut write: impl FnMut(Chunk<'_>) -> Fallible,
) -> Fallible {
    export(state, operator.key_groups as u32, |chunk| {
        write(Chunk { bytes: &[&CHUNK, chunk.bytes].concat(), ..chunk })
    })
}

/// Writes a subtask's state as the statements that restore it, for a jar to carry.
pub(crate) fn package(
    operator: &PlannedOperator,
    state: &SubtaskState,
    to: &mut dyn Write,
) -> Fallible {
    // No job has 0 subtasks, so the worker will know that the state was redistributed.
    let parallelism = if state.rescaled { 0 } else { operator.parallelism };
    let mut write = |part: StatePart<&[u8]>| part.write_restore(operator.index, to);
    // No peers, as the client has already matched the state to this job.
    if let Some(shared) = encode_shared(operator, parallelism, Peers::default(), state)? {
        write(StatePart::Shared(&shared))?;
        state.items.iter().try_for_each(|item| write(StatePart::Item(item)))?;
    }
    state.in_flight.iter().try_for_each(|batch| write(StatePart::InFlight(batch)))?;
    for block in &state.blocks {
        write(StatePart::Block { key_group: block.group, bytes: &block_body(block)? })?;
    }
    for part in &state.keyed {
        chunks(operator, part, |it| {
            Ok(write(StatePart::Block { key_group: it.group, bytes: it.bytes })?)
        })?;
    }
    Ok(())
}

/// Builds the state that a subtask is restored from. Keyed state goes to files as it comes.
pub(crate) struct Restore<'a> {
    plan: &'a Plan,
    operator: &'a PlannedOperator,
    parallelism: usize,
    state: SubtaskState,
    in_flight: Vec<Vec<u8>>,
    pages: Arc<PageWriter>,
    keyed: Import,
    files: FileCopies,
    manifests: Vec<Manifest>,
}

impl<'a> Restore<'a> {
    pub fn new(
        plan: &'a Plan,
        operator: &'a PlannedOperator,
        parallelism: usize,
        spill: &Arc<Spill>,
    ) -> Self {
        let (state, pages) = (SubtaskState::default(), PageWriter::new(spill.clone()));
        Self {
            plan,
            operator,
            parallelism,
            state,
            in_flight: Vec::new(),
            keyed: Import::new(pages.clone()),
            pages,
            files: FileCopies::new(spill.clone()),
            manifests: Vec::new(),
        }
    }

    pub fn add(&mut self, part: StatePart<Vec<u8>>) -> Fallible {
        match part {
            StatePart::Item(item) => self.state.items.push(item),
            StatePart::Block { key_group, bytes } => match bytes.strip_prefix(&CHUNK) {
                Some(chunk) => self.keyed.add(key_group, chunk)?,
                None => self.state.blocks.push(read_block(key_group, &bytes, &self.pages)?),
            },
            StatePart::File { id, name } => self.files.begin(id, String::from_utf8(name)?.into()),
            StatePart::Piece { id, bytes } => self.files.append(id, &bytes)?,
            StatePart::Manifest(bytes) => self.manifests.push(Manifest::decode(&bytes)?),
            StatePart::InFlight(batch) => self.in_flight.push(batch),
            StatePart::Shared(bytes) => self.add_shared(&bytes)?,
        }
        Ok(())
    }

    fn add_shared(&mut self, mut rest: &[u8]) -> Fallible {
        let header: SharedHeader = chainring_codec::decode(&mut rest)?;
        if header.format > FORMAT {
            return Err("its state was written by a later version of chainring".into());
        }
        if self.operator.declared.state != Some(&header.kind) {
            let (id, kind) = (&self.operator.id, header.kind);
            return Err(format!("the state stored under `{id}` is that of a {kind}").into());
        }
        header.peers.check(self.plan, self.operator)?;
        self.state.rescaled = header.parallelism != self.parallelism;
        self.state.broadcast = (!rest.is_empty()).then(|| rest.to_vec());
        Ok(())
    }

    /// The state for the subtask with this index.
    pub fn finish(self, subtask: usize) -> Fallible<SubtaskState> {
        let (mut keyed, key_groups) = (self.keyed.finish()?, self.operator.key_groups as u32);
        let groups = groups_of(subtask as u32, key_groups, self.parallelism as u32);
        for manifest in self.manifests {
            let stored = manifest.key_groups;
            // Flink misses a change from or to 1, as it is not told of that value.
            if stored != key_groups {
                return Err(format!("its max parallelism was {stored}, and is {key_groups}").into());
            }
            keyed.extend(manifest.open(&self.files, &groups)?);
        }
        let droppable_fields = self.plan.settings.get(&keys::DROP_FIELDS);
        Ok(SubtaskState { keyed, in_flight: self.in_flight.into(), droppable_fields, ..self.state })
    }
}

/// None for an operator without state.
fn encode_shared(
    operator: &PlannedOperator,
    parallelism: usize,
    peers: Peers,
    state: &SubtaskState,
) -> Fallible<Option<Vec<u8>>> {
    let Some(kind) = operator.declared.state else { return Ok(None) };
    let header = SharedHeader { format: FORMAT, kind: kind.to_owned(), parallelism, peers };
    let mut shared = chainring_codec::to_vec(&header)?;
    shared.extend_from_slice(state.broadcast.as_deref().unwrap_or_default());
    Ok(Some(shared))
}

fn block_body(
    KeyedBlock { watermark, keys, fingerprint, entries, .. }: &KeyedBlock,
) -> Fallible<Vec<u8>> {
    Ok([
        &watermark.to_be_bytes()[..],
        &keys.to_be_bytes(),
        &fingerprint.to_be_bytes(),
        &entries.read()?,
    ]
    .concat())
}

fn read_block(group: u32, mut body: &[u8], pages: &PageWriter) -> Fallible<KeyedBlock> {
    Ok(KeyedBlock {
        group,
        watermark: i64::from_be_bytes(take(&mut body)?),
        keys: u32::from_be_bytes(take(&mut body)?),
        fingerprint: u64::from_be_bytes(take(&mut body)?),
        entries: pages.write(body, Vec::new())?,
    })
}
