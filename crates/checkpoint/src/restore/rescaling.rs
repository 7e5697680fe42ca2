use chainring_codec::{groups_of, subtask_of};
use chainring_store::{Originals, SubtaskState};

/// What one of a job's operators starts with.
#[derive(Debug, Clone, Default)]
pub struct OperatorState {
    /// Whether the snapshot had this operator. If not, all the rest is empty.
    pub restored: bool,
    /// The state of a source's enumerator.
    pub enumerator: Option<Vec<u8>>,
    /// When that was stored, in milliseconds since the epoch.
    pub enumerator_time_ms: Option<i64>,
    /// The state of each subtask.
    pub subtasks: Vec<SubtaskState>,
}

impl OperatorState {
    /// The state of an operator that starts afresh.
    pub fn empty(parallelism: u32) -> Self {
        Self { subtasks: vec![SubtaskState::default(); parallelism as usize], ..Self::default() }
    }
}

/// Redistributes the state of an operator's subtasks over `parallelism` subtasks.
///
/// Keyed state follows its key group. If the parallelism is unchanged, all other state stays
/// where it is. Otherwise items are assigned round-robin, and each subtask gets a copy of the
/// broadcast state. No other bytes are copied.
///
/// # Panics
///
/// If `parallelism` is 0, or a block's group is not below `key_groups`.
pub fn redistribute(
    stored: Vec<SubtaskState>,
    parallelism: u32,
    key_groups: u32,
) -> Vec<SubtaskState> {
    let count = parallelism as usize;
    let rescaled = stored.len() != count;
    let mut subtasks = vec![SubtaskState { rescaled, ..SubtaskState::default() }; count];
    let mut unkeyed = Vec::new();
    let owner = |group| subtask_of(group, key_groups, parallelism);
    for SubtaskState { keyed, blocks, items, broadcast, .. } in stored {
        for state in keyed.iter().filter(|state| !state.groups().is_empty()) {
            for index in owner(state.groups().start)..=owner(state.groups().end - 1) {
                let part = state.within(&groups_of(index, key_groups, parallelism), key_groups);
                subtasks[index as usize].keyed.extend(part);
            }
        }
        blocks
            .into_iter()
            .for_each(|block| subtasks[owner(block.group) as usize].blocks.push(block));
        unkeyed.push((items, broadcast));
    }
    for (subtask, share) in subtasks.iter_mut().zip(redistribute_unkeyed(unkeyed, count)) {
        (subtask.items, subtask.broadcast) = share;
    }
    subtasks
}

/// Like [`redistribute`], for state that is still in memory as typed values. Every subtask gets all keyed
/// state and all in-flight records, and picks out its own.
pub fn redistribute_originals(held: &[Originals], parallelism: usize) -> Vec<Originals> {
    let keyed: Vec<_> = held.iter().flat_map(|it| it.keyed.clone()).collect();
    let in_flight: Vec<_> = held.iter().flat_map(|it| it.in_flight.clone()).collect();
    let unkeyed = held.iter().map(|it| (it.items.clone(), it.broadcast.clone())).collect();
    let shares = redistribute_unkeyed(unkeyed, parallelism).into_iter();
    let share = |(items, broadcast)| Originals {
        keyed: keyed.clone(),
        items,
        broadcast,
        in_flight: in_flight.clone(),
    };
    shares.map(share).collect()
}

/// A subtask's items and its broadcast state.
type Unkeyed<T> = (Vec<T>, Option<T>);

fn redistribute_unkeyed<T: Clone>(mut stored: Vec<Unkeyed<T>>, count: usize) -> Vec<Unkeyed<T>> {
    if stored.len() == count {
        return stored;
    }
    let shared = stored.iter_mut().find_map(|(_, broadcast)| broadcast.take());
    let mut subtasks = vec![(Vec::new(), shared); count];
    for (turn, item) in stored.into_iter().flat_map(|(items, _)| items).enumerate() {
        subtasks[turn % count].0.push(item);
    }
    subtasks
}
