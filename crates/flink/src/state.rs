//! An operator's state as frames. Their bodies are in users' savepoints, and must never change.

use std::io::{self, Write};

use chainring_chain::Fallible;
use chainring_codec::{KeyedBlock, SubtaskState};
use chainring_plan::{Plan, PlannedOperator};
use serde::{Deserialize, Serialize};

use crate::frame::{Frame, Kind, take};
use crate::positions::Peers;

const FORMAT: u32 = 2;

/// Begins the shared state, and is followed by the broadcast state if there is any.
#[derive(Serialize, Deserialize)]
struct Stamp {
    format: u32,
    kind: String,
    parallelism: usize,
    #[serde(default, skip_serializing_if = "Peers::is_empty")]
    peers: Peers,
}

/// Writes a subtask's state as replies to a snapshot, for `MemberState.java` to store.
pub(crate) fn store(
    plan: &Plan,
    operator: &PlannedOperator,
    parallelism: usize,
    mut state: SubtaskState,
    to: &mut dyn Write,
) -> Fallible {
    write_unkeyed(operator, parallelism, Peers::of(plan, operator), &state, to)?;
    state.keyed.sort_by_key(|block| block.group);
    for blocks in state.keyed.chunk_by(|a, b| a.group == b.group) {
        for (following, block) in (0..blocks.len() as u64).rev().zip(blocks) {
            Kind::Block.write(to, block.group as usize, following, &block_body(block))?;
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
    // No job has 0 subtasks, so the worker will know that the state was dealt out anew.
    let parallelism = if state.rescaled { 0 } else { operator.parallelism };
    // The client has matched it to this very job.
    write_unkeyed(operator, parallelism, Peers::default(), state, to)?;
    state.in_flight.iter().try_for_each(|it| Kind::InFlight.write(to, operator.index, 0, it))?;
    for block in &state.keyed {
        Kind::Block.write(to, operator.index, block.group.into(), &block_body(block))?;
    }
    Ok(())
}

/// Adds what a statement carries to the state that a subtask will be restored from.
pub(crate) fn restore(
    plan: &Plan,
    operator: &PlannedOperator,
    parallelism: usize,
    frame: Frame,
    state: &mut SubtaskState,
) -> Fallible {
    match frame.kind {
        Kind::Item => state.items.push(frame.body),
        Kind::Block => state.keyed.push(read_block(frame.number as u32, &frame.body)?),
        _ => {
            let mut rest = &frame.body[..];
            let stamp: Stamp = chainring_codec::decode(&mut rest)?;
            if stamp.format > FORMAT {
                return Err("its state was written by a later version of chainring".into());
            }
            if operator.declared.state != Some(&stamp.kind) {
                let (id, kind) = (&operator.id, stamp.kind);
                return Err(format!("the state stored under `{id}` is that of a {kind}").into());
            }
            stamp.peers.check(plan, operator)?;
            state.rescaled = stamp.parallelism != parallelism;
            state.broadcast = (!rest.is_empty()).then(|| rest.to_vec());
        }
    }
    Ok(())
}

fn write_unkeyed(
    operator: &PlannedOperator,
    parallelism: usize,
    peers: Peers,
    state: &SubtaskState,
    to: &mut dyn Write,
) -> Fallible {
    let Some(kind) = operator.declared.state else { return Ok(()) };
    let stamp = Stamp { format: FORMAT, kind: kind.to_owned(), parallelism, peers };
    let mut shared = chainring_codec::to_vec(&stamp)?;
    shared.extend_from_slice(state.broadcast.as_deref().unwrap_or_default());
    Kind::Shared.write(to, operator.index, 0, &shared)?;
    Ok(state.items.iter().try_for_each(|item| Kind::Item.write(to, operator.index, 0, item))?)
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
