use chainring_checkpoint::*;
use chainring_codec::groups_of;
use chainring_store::{KeyedState, SubtaskState};

use crate::keyed::{self, Entry};
use crate::support::*;

#[test]
fn keyed_state_follows_its_group_through_every_parallelism() {
    let storage = MemoryStorage::default();
    let job = |parallelism| [Operator { parallelism, ..operator("reduce", "sum") }];
    let entry = |group| Entry::new(group, group, ());
    let mut states = vec![keyed::state(0..128, (0..128).map(entry))];
    for parallelism in [2, 5, 5, 128, 1] {
        let before = states.len() as u32;
        let mut pending = storage.begin(header(&storage), &job(before)).unwrap();
        for (subtask, state) in states.iter().enumerate().rev() {
            pending.write_keyed(0, subtask as u32, state).unwrap();
        }
        let loaded = load(&pending.complete().unwrap(), &job(parallelism)).unwrap().remove(0);
        assert_eq!(loaded.subtasks.len(), parallelism as usize);
        states.clear();
        for (subtask, index) in loaded.subtasks.iter().zip(0..) {
            let (groups, runs) =
                (groups_of(index, 128, parallelism), KeyedState::joined_runs(&subtask.keyed));
            let owned = groups.clone().map(|group| (entry(group).key, entry(group).state));
            assert_eq!(keyed::rows(&runs), Vec::from_iter(owned));
            let keys = Vec::from_iter(subtask.keyed.iter().flat_map(|part| part.keys.clone()));
            assert_eq!((&keys, subtask.rescaled), (&vec![1; groups.len()], before != parallelism));
            states.push(KeyedState {
                first_group: groups.start,
                keys,
                runs,
                ..KeyedState::default()
            });
        }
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
    let subtask = |items: &[u8], broadcast| SubtaskState {
        items: items.iter().map(|&item| vec![item]).collect(),
        broadcast: Some(vec![broadcast]),
        ..SubtaskState::default()
    };
    let at = |parallelism| {
        let stored = vec![subtask(&[1, 2, 3, 4], 10), subtask(&[5], 11)];
        let subtasks = redistribute(stored, parallelism, 128).into_iter();
        Vec::from_iter(
            subtasks.map(|it| (it.items.concat(), it.broadcast.unwrap()[0], it.rescaled)),
        )
    };
    assert_eq!(at(2), [(vec![1, 2, 3, 4], 10, false), (vec![5], 11, false)]);
    assert_eq!(at(1), [(vec![1, 2, 3, 4, 5], 10, true)]);
    assert_eq!(at(3), [vec![1, 4], vec![2, 5], vec![3]].map(|items| (items, 10, true)));
}
