use chainring_checkpoint::*;
use chainring_codec::{KeyedBlock, SubtaskState, groups_of};

use crate::support::*;

fn block(group: u32) -> KeyedBlock {
    KeyedBlock {
        group,
        watermark: -i64::from(group),
        keys: 1,
        fingerprint: !u64::from(group),
        bytes: vec![group as u8],
    }
}

#[test]
fn keyed_state_follows_its_group_through_every_parallelism() {
    let storage = MemoryStorage::default();
    let job = |parallelism| [Operator { parallelism, ..operator("reduce", "sum") }];
    let owned =
        |subtask, parallelism| groups_of(subtask, 128, parallelism).map(block).collect::<Vec<_>>();
    let mut subtasks = vec![SubtaskState { keyed: owned(0, 1), ..SubtaskState::default() }];
    for parallelism in [2, 5, 5, 128, 1] {
        let before = subtasks.len() as u32;
        let mut pending = storage.begin(header(&storage), &job(before)).unwrap();
        for subtask in (0..before).rev() {
            for block in &subtasks[subtask as usize].keyed {
                pending.write_block(0, subtask, block).unwrap();
            }
        }
        subtasks =
            load(&pending.complete().unwrap(), &job(parallelism)).unwrap().remove(0).subtasks;
        let expected = (0..parallelism).map(|subtask| SubtaskState {
            keyed: owned(subtask, parallelism),
            rescaled: before != parallelism,
            ..SubtaskState::default()
        });
        assert_eq!(subtasks, expected.collect::<Vec<_>>());
    }
}

#[test]
fn a_changed_max_parallelism_is_refused_for_keyed_state_only() {
    let snapshot = checkpoint(&MemoryStorage::default());
    let mut job = sample_job();
    job[0].key_groups = 64;
    load(&snapshot, &job).unwrap();
    job[2].key_groups = 64;
    let refusal = match_state(snapshot.metadata(), &job, Unclaimed::Drop).unwrap_err();
    assert_says(refusal, &["\"revenue\" has changed from 128 to 64"]);
}

#[test]
fn items_and_broadcast_state_move_only_on_a_rescale() {
    let subtask = |items: &[u8], broadcast, rescaled| SubtaskState {
        keyed: Vec::new(),
        items: items.iter().map(|&item| vec![item]).collect(),
        broadcast: Some(vec![broadcast]),
        rescaled,
        ..SubtaskState::default()
    };
    let stored = || vec![subtask(&[1, 2, 3, 4], 10, false), subtask(&[5], 11, false)];
    assert_eq!(redistribute(stored(), 2, 128), stored());
    assert_eq!(redistribute(stored(), 1, 128), [subtask(&[1, 2, 3, 4, 5], 10, true)]);
    assert_eq!(
        redistribute(stored(), 3, 128),
        [&[1, 4][..], &[2, 5], &[3]].map(|items| subtask(items, 10, true))
    );
}
