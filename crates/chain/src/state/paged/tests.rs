//! Large lists and maps against the standard library's, while their pages come and go.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use chainring_codec::{from_slice, to_vec};
use chainring_store::Page;
use fastrand::Rng;
use serde::{Deserialize, Serialize};

use super::{Frame, Pager, Sequence};
use crate::memory::Budget;
use crate::state::{ListState, MapState};
use crate::{BoxError, Data};

fn pager(limit: usize) -> Arc<Pager> {
    // Such a budget keeps small files in memory.
    let pager = Pager::new("test", &Budget::new(usize::MAX));
    pager.set_limit(limit);
    pager
}

fn store(value: &impl Serialize) -> (Vec<u8>, Vec<Page>) {
    let frame = Frame::writing();
    (to_vec(value).unwrap(), frame.take_pages())
}

/// What comes back from the store. Its plain form, with and without its type, is that of `model`.
fn reload<T: Data>(value: &T, model: &impl Serialize) -> T {
    let ((bytes, pages), plain) = (store(value), to_vec(model).unwrap());
    assert!(Page::inline::<BoxError>(&bytes, &pages).unwrap() == plain);
    let frame = Frame::reading(pages, false);
    let copy = from_slice(&bytes).unwrap();
    drop(frame);
    assert!(to_vec(&copy).unwrap() == plain);
    copy
}

fn text(random: &mut Rng) -> String {
    random.alphabetic().to_string().repeat(random.usize(..600))
}

#[test]
fn a_map_holds_what_a_btree_would() {
    for limit in [0, 50_000, usize::MAX] {
        let (pager, mut random) = (pager(limit), Rng::with_seed(1));
        let (_paging, mut map, mut model) = (pager.enter(), MapState::default(), BTreeMap::new());
        let mut frozen = (map.clone(), model.clone());
        for step in 0..6000 {
            let (key, value) = (random.u16(..2000), text(&mut random));
            match random.u8(..10) {
                // It grows, and then shrinks.
                0..=4 if step < 4000 => {
                    assert_eq!(map.insert(key, value.clone()), model.insert(key, value))
                }
                5 => {
                    map.update(key, |it: &mut String| it.push('!'));
                    model.entry(key).or_default().push('!');
                }
                6 => assert_eq!(map.get(&key).as_ref(), model.get(&key)),
                7 => assert!(
                    map.range(key..=key + 40)
                        .eq(model.range(key..=key + 40).map(|(k, v)| (*k, v.clone())))
                ),
                _ => assert_eq!(map.remove(&key), model.remove(&key)),
            }
            if step % 500 == 0 {
                assert!(frozen.0.iter().eq(frozen.1), "a clone sees no later change");
                map.retain(|other, _| other.abs_diff(key) > 100 || other % 3 == 0);
                model.retain(|other, _| other.abs_diff(key) > 100 || other % 3 == 0);
                map = reload(&map, &model);
                frozen = (map.clone(), model.clone());
            }
            assert_eq!(map.len(), model.len());
            // The clone may hold as much again.
            assert!(
                pager.resident_bytes() <= limit.saturating_mul(2).saturating_add(100_000),
                "{}",
                pager.resident_bytes()
            );
        }
        drop((map, frozen));
        assert_eq!(pager.resident_bytes(), 0);
    }
}

#[test]
fn a_sequence_holds_what_a_deque_would() {
    for limit in [0, usize::MAX] {
        let (pager, mut random) = (pager(limit), Rng::with_seed(2));
        let (_paging, mut list, mut model) = (pager.enter(), Sequence::default(), VecDeque::new());
        for _ in 0..200 {
            let items = Vec::from_iter((0..random.usize(..100)).map(|_| text(&mut random)));
            match random.u8(..7) {
                0 | 1 => items.iter().for_each(|item| list.push(item.clone())),
                2 => list.append(from_slice(&to_vec(&items).unwrap()).unwrap()),
                kind => {
                    match kind {
                        3 => items
                            .iter()
                            .for_each(|_| assert_eq!(list.pop_front(), model.pop_front())),
                        4 => list = reload(&list, &model),
                        5 => assert_eq!(list.gather(), model.make_contiguous()),
                        _ => list.scatter(),
                    }
                    continue;
                }
            }
            model.extend(items);
        }
        assert!(model.len() > 1000 && list.into_entries().eq(model));
    }
}

#[test]
fn a_change_makes_one_new_page() {
    let _paging = pager(usize::MAX).enter();
    let mut map = MapState::default();
    (0..100_000u64).for_each(|n| _ = map.insert(n, n));
    let ids = |map: &MapState<u64, u64>| Vec::from_iter(store(map).1.iter().map(Page::id));
    let before = ids(&map);
    map.update(50_000, |n| *n += 1);
    assert_eq!(map.remove(&200_000), None);
    assert_eq!(
        (ids(&map).iter().filter(|id| !before.contains(id)).count(), before.len()),
        (1, 195)
    );
}

#[test]
fn pages_come_back_within_pages_and_through_serdes_own_buffer() {
    #[derive(Clone, Default, Serialize, Deserialize)]
    #[serde(tag = "type")]
    struct Tagged<M> {
        #[serde(flatten)]
        inner: Inner<M>,
    }
    #[derive(Clone, Default, Serialize, Deserialize)]
    struct Inner<M> {
        lists: M,
    }
    let _paging = pager(0).enter();
    let (mut lists, mut model) =
        (MapState::<u32, ListState<u64>>::default(), BTreeMap::<u32, Vec<u64>>::new());
    for (key, item) in (0..2000).map(|key| (key, 7)).chain((0..5000).map(|item| (3, item))) {
        lists.update(key, |list| list.push(item));
        model.entry(key).or_default().push(item);
    }
    let (bytes, pages) = store(&Tagged { inner: Inner { lists } });
    assert!(pages.iter().any(|page| !page.children().is_empty()));
    let _frame = Frame::reading(pages, false);
    let copy: Tagged<MapState<u32, ListState<u64>>> = from_slice(&bytes).unwrap();
    assert!(
        copy.inner.lists.iter().map(|(key, list)| (key, Vec::from_iter(list.iter()))).eq(model)
    );
}

#[test]
fn pages_count_for_the_operator_that_adopts_them() {
    let (old, new) = (pager(usize::MAX), pager(usize::MAX));
    let mut list = ListState::default();
    let paging = old.enter();
    (0..10_000u64).for_each(|n| list.push(n));
    drop(paging);
    let (bytes, _paging) = (old.resident_bytes(), new.enter());
    new.set_adopting(true);
    crate::memory::bytes_of(&list);
    assert_eq!((old.resident_bytes(), new.resident_bytes(), bytes > 70_000), (0, bytes, true));
}
