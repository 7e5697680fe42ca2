//! An operator's state as the bytes that Flink stores. They are in users' savepoints, and must never change.

use std::io::{self, Write};

use chainring_chain::Fallible;
use chainring_codec::{KeyedBlock, SubtaskState};
use chainring_plan::{Plan, PlannedOperator, keys};
use serde::{Deserialize, Serialize};

use crate::positions::Peers;
use crate::protocol::{Reply, StatePart, take};

const FORMAT: u32 = 2;

/// Begins the shared state, and is followed by the broadcast state if there is any.
#[derive(Serialize, Deserialize)]
struct SharedHeader {
    format: u32,
    kind: String,
    parallelism: usize,
    #[serde(default, skip_serializing_if = "Peers::is_empty")]
    peers: Peers,
}

/// Writes a subtask's state as replies to a snapshot, for `WorkerOperatorState.java` to store.
pub(crate) fn store(
    plan: &Plan,
    operator: &PlannedOperator,
    parallelism: usize,
    mut state: SubtaskState,
    to: &mut dyn Write,
) -> Fallible {
    if let Some(shared) = encode_shared(operator, parallelism, Peers::of(plan, operator), &state)? {
        Reply::Shared(&shared).write(to)?;
        state.items.iter().try_for_each(|item| Reply::Item(item).write(to))?;
    }
    state.keyed.sort_by_key(|block| block.group);
    for blocks in state.keyed.chunk_by(|a, b| a.group == b.group) {
        for (following, block) in (0..blocks.len()).rev().zip(blocks) {
            Reply::Block { key_group: block.group, following, bytes: &block_body(block) }
                .write(to)?;
        }
    }
    Ok(())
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
    for block in &state.keyed {
        write(StatePart::Block { key_group: block.group, bytes: &block_body(block) })?;
    }
    Ok(())
}

/// Builds the state that a subtask is restored from.
pub(crate) fn restore(
    plan: &Plan,
    operator: &PlannedOperator,
    parallelism: usize,
    parts: Vec<StatePart<Vec<u8>>>,
) -> Fallible<SubtaskState> {
    let (mut state, mut in_flight) = (SubtaskState::default(), Vec::new());
    for part in parts {
        match part {
            StatePart::Item(item) => state.items.push(item),
            StatePart::Block { key_group, bytes } => {
                state.keyed.push(read_block(key_group, &bytes)?)
            }
            StatePart::InFlight(batch) => in_flight.push(batch),
            StatePart::Shared(bytes) => {
                let mut rest = &bytes[..];
                let header: SharedHeader = chainring_codec::decode(&mut rest)?;
                if header.format > FORMAT {
                    return Err("its state was written by a later version of chainring".into());
                }
                if operator.declared.state != Some(&header.kind) {
                    let (id, kind) = (&operator.id, header.kind);
                    return Err(format!("the state stored under `{id}` is that of a {kind}").into());
                }
                header.peers.check(plan, operator)?;
                state.rescaled = header.parallelism != parallelism;
                state.broadcast = (!rest.is_empty()).then(|| rest.to_vec());
            }
        }
    }
    let droppable_fields = plan.settings.get(&keys::DROP_FIELDS);
    Ok(SubtaskState { in_flight: in_flight.into(), droppable_fields, ..state })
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

fn block_body(KeyedBlock { watermark, keys, fingerprint, bytes, .. }: &KeyedBlock) -> Vec<u8> {
    [&watermark.to_be_bytes()[..], &keys.to_be_bytes(), &fingerprint.to_be_bytes(), bytes].concat()
}

fn read_block(group: u32, mut body: &[u8]) -> io::Result<KeyedBlock> {
    Ok(KeyedBlock {
        group,
        watermark: i64::from_be_bytes(take(&mut body)?),
        keys: u32::from_be_bytes(take(&mut body)?),
        fingerprint: u64::from_be_bytes(take(&mut body)?),
        bytes: body.to_vec(),
    })
}
