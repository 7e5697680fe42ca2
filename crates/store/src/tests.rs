//! A store against a map, through writes, merges, reserved places and rescales.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fastrand::Rng;

use crate::*;

/// A key's wake, the bytes of its one page if it has one, and its state.
type Entry = (Option<i64>, Option<Vec<u8>>, Vec<u8>);

/// Pairs of keys share a position, and pairs of positions all but their lowest bit.
fn address(key: u16) -> (u64, [u8; 2]) {
    (Rng::with_seed(u64::from(key / 4)).u64(..) ^ u64::from(key / 2 % 2), key.to_le_bytes())
}

fn entry_of(row: Row<'_>, segment: &Segment) -> Option<Entry> {
    let value = row.value()?;
    let page = segment.pages(&value).unwrap().pop().map(|page| page.children()[0].read().unwrap());
    Some((value.times.wakes[0], page, value.state.to_vec()))
}

struct Case {
    random: Rng,
    pages: Arc<PageWriter>,
    store: Store,
    buffer_bytes: usize,
    model: BTreeMap<u16, Entry>,
    weights: BTreeMap<u16, u64>,
    _directory: tempfile::TempDir,
}

impl Case {
    fn new(seed: u64) -> Self {
        let _directory = tempfile::tempdir().unwrap();
        let pages = PageWriter::new(Spill::new(vec![_directory.path().into()], 4 << 10));
        let (store, random) = (Store::new(pages.clone()), Rng::with_seed(seed));
        let (model, weights) = Default::default();
        Self { random, pages, store, buffer_bytes: 20_000, model, weights, _directory }
    }

    fn random_entry(&mut self) -> Entry {
        let mut bytes = |most| vec![self.random.u8(..); self.random.usize(..most)];
        let (page, state, huge) = (bytes(5000), bytes(100), bytes(300_000));
        let state = if self.random.u16(..2000) == 0 { huge } else { state };
        let wake = self.random.bool().then(|| self.random.i64(-50..50));
        (wake, (self.random.u8(..10) == 0).then_some(page), state)
    }

    fn write(&mut self, changes: BTreeMap<u16, Option<Entry>>) -> Vec<Run> {
        let mut sorter = Sorter::new(self.pages.clone(), self.buffer_bytes);
        for (key, entry) in changes {
            let (position, bytes) = address(key);
            let pages = Vec::from_iter(entry.iter().flat_map(|it| &it.1).map(|page| {
                let child = self.pages.write(page, Vec::new()).unwrap();
                self.pages.write(b"parent", vec![child]).unwrap()
            }));
            let times = |wake| Times { wakes: [wake, None], written: None };
            let value =
                entry.as_ref().map(|(wake, _, state)| (times(*wake), &pages[..], &state[..]));
            let weight = sorter.prepare((position, &bytes), value).unwrap().weight();
            let replaced = self.weights.remove(&key).unwrap_or(0);
            sorter.add_prepared((position, &bytes), replaced).unwrap();
            self.model.remove(&key);
            self.weights.extend(entry.is_some().then_some((key, weight)));
            self.model.extend(entry.map(|entry| (key, entry)));
        }
        sorter.finish().unwrap()
    }

    fn write_some(&mut self) -> Vec<Run> {
        let change = |it: &mut Self| {
            (it.random.u16(..3000), (it.random.u8(..4) > 0).then(|| it.random_entry()))
        };
        let changes = (0..self.random.usize(..200)).map(|_| change(self)).collect();
        self.write(changes)
    }

    fn step(&mut self) {
        let runs = self.write_some();
        self.store.push(runs);
        (0..self.random.u8(..3)).for_each(|_| self.store.compact().unwrap());
    }

    fn settle(&mut self) {
        while self.store.wants_compaction() {
            self.store.compact().unwrap();
        }
    }

    /// Gives the keys a small state or none, and does all the merging that this earns.
    fn set(&mut self, keys: impl Iterator<Item = u16>, has_state: bool) {
        let entry = has_state.then(|| (None, None, vec![1; 80]));
        let runs = self.write(keys.map(|key| (key, entry.clone())).collect());
        self.store.push(runs);
        self.settle();
    }

    fn live(&self) -> u64 {
        self.weights.values().sum()
    }

    fn check(&mut self) {
        self.store.fit_indexes([0, 2000, usize::MAX / 2][self.random.usize(..3)]).unwrap();
        self.store.probe((0..3000).map(|key| address(key).0));
        for key in 0..3000u16 {
            let found = self.store.get(key.into(), &address(key).1).unwrap();
            let found = found.and_then(|(row, segment)| entry_of(row, segment));
            assert_eq!(found.as_ref(), self.model.get(&key), "key {key}");
        }
        let (mut scan, mut all) = (Scan::new(self.store.runs()).unwrap(), Vec::new());
        while let Some((row, segment)) = scan.next_row().unwrap() {
            let key = u16::from_le_bytes(row.key.try_into().unwrap());
            all.extend(entry_of(row, segment).map(|entry| (key, entry)));
        }
        assert!(all.is_sorted_by_key(|(key, _)| address(*key)));
        assert_eq!((all.len(), &BTreeMap::from_iter(all)), (self.model.len(), &self.model));
    }

    /// Divides the state among three subtasks, reopens its segments, and joins it again.
    fn rescale(&mut self) {
        let runs = self.store.runs().cloned().collect();
        let mut whole = KeyedState { keys: vec![0; 7], runs, ..KeyedState::default() };
        let files = PageFiles::from_iter(whole.files().into_iter().map(|file| (file.id(), file)));
        for slice in whole.runs.iter_mut().flat_map(|run| &mut run.slices) {
            slice.segment = Segment::open(slice.segment.file().clone(), &files).unwrap();
        }
        let parts = [5..7, 0..2, 2..5].map(|groups| whole.within(&groups, 7).unwrap());
        self.store = Store::new(self.pages.clone());
        self.store.push(KeyedState::joined_runs(&parts));
    }
}

#[test]
fn it_holds_what_a_map_would() {
    for seed in 0..4 {
        let mut case = Case::new(seed);
        for round in 0..60 {
            match case.random.u8(..8) {
                0 => case.rescale(),
                kind @ (1 | 2) => {
                    case.store.reserve();
                    let all = case.model.iter().map(|(key, it)| (*key, Some(it.clone()))).collect();
                    case.weights.retain(|_, _| kind == 1);
                    let runs = if kind == 1 { case.write_some() } else { case.write(all) };
                    (0..case.random.u8(..20)).for_each(|_| case.step());
                    case.store.fill_reserved(runs, kind == 2);
                }
                _ => case.step(),
            }
            if round % 6 == 0 {
                case.check();
            }
        }
    }
}

#[test]
fn each_stored_key_is_woken_once_and_in_order() {
    let mut case = Case::new(9);
    (0..30).for_each(|_| case.step());
    case.rescale();
    let mut woken = Vec::new();
    while let Some(time) = case.store.next_wake(Clock::Event) {
        let wake = |row: Row<'_>, _: &Segment| {
            woken.push((time, u16::from_le_bytes(row.key.try_into().unwrap())));
            Ok::<_, Error>(())
        };
        case.store.pop_wake(Clock::Event, wake).unwrap();
    }
    let expected = case.model.iter().filter_map(|(key, entry)| Some((entry.0?, *key)));
    assert!(woken.is_sorted_by_key(|(time, _)| *time) && woken.len() > 500);
    assert_eq!(BTreeSet::from_iter(woken), expected.collect());
}

#[test]
fn space_follows_the_state_down_to_nothing() {
    let mut case = Case::new(3);
    for _ in 0..300 {
        case.step();
        case.settle();
        assert!(case.pages.spill().bytes() < 3 * case.live() + (200 << 10));
    }
    let runs = case.write(case.model.keys().map(|key| (*key, None)).collect());
    case.store.push(runs);
    case.settle();
    assert_eq!((case.store.runs().count(), case.pages.spill().bytes()), (0, 0));
}

#[test]
fn the_files_that_a_waiting_merge_holds_are_counted_and_limited() {
    let mut case = Case { buffer_bytes: 1 << 20, ..Case::new(1) };
    (0..6).for_each(|run| case.set(run * 5000..(run + 1) * 5000, true));
    case.set(14_000..30_000, false);
    for round in 0..28 {
        case.set(round * 500..(round + 1) * 500, true);
        let (real, shown) = (case.pages.spill().bytes(), case.store.disk_bytes());
        assert!(real < 3 * case.live() + (200 << 10) && real.abs_diff(shown) < real / 20);
    }
}

#[test]
fn a_half_done_merge_does_not_take_a_large_value_for_dead_space() {
    let mut case = Case::new(1);
    let pages = [case.pages.write(&[7; 500_000], Vec::new()).unwrap()];
    for round in 0..150 {
        let (mut sorter, address) = (Sorter::new(case.pages.clone(), 0), (u64::MAX, &b"large"[..]));
        let row = sorter.prepare(address, Some((Times::default(), &pages, b""))).unwrap();
        let replaced = case.weights.insert(u16::MAX, row.weight());
        sorter.add_prepared(address, replaced.unwrap_or(0)).unwrap();
        case.store.push(sorter.finish().unwrap());
        case.set(round * 150..(round + 1) * 150, true);
        // Weights are taken to lie evenly, which can be wrong by the value itself.
        assert!(case.store.live_bytes().abs_diff(case.live()) < 600_000, "{round}");
    }
}

#[test]
fn any_twenty_checkpoints_write_in_proportion_to_what_has_changed() {
    const KEYS: u16 = 20_000;
    let mut case = Case::new(1);
    let (mut stored, mut written, mut most_runs) = (BTreeSet::new(), Vec::new(), 0);
    for round in 0..400 {
        case.set((0..KEYS / 100).map(|nth| nth * 100 + round % 100), true);
        let runs = Vec::from_iter(case.store.runs().cloned());
        most_runs = most_runs.max(runs.len());
        let files = KeyedState { runs, ..KeyedState::default() }.files();
        let new = files.iter().filter(|file| stored.insert(file.id()));
        written.push(new.map(|file| file.bytes()).sum::<u64>());
    }
    let state = case.live();
    let worst = written[100..].windows(20).map(|it| it.iter().sum::<u64>() / 20).max().unwrap();
    assert!(worst < state / 20 && most_runs < 64, "{worst} of {state}, in {most_runs} runs");
}

#[test]
fn a_value_that_gains_a_page_at_each_checkpoint_lies_in_few_files() {
    let (mut case, mut pages) = (Case::new(1), Vec::new());
    for step in 0..1000u32 {
        pages.push(case.pages.write(&step.to_le_bytes().repeat(1000), Vec::new()).unwrap());
        let mut sorter = Sorter::new(case.pages.clone(), 1 << 20);
        let weight =
            sorter.prepare((7, b"key"), Some((Times::default(), &pages, b""))).unwrap().weight();
        sorter.add_prepared((7, b"key"), case.weights.insert(0, weight).unwrap_or(0)).unwrap();
        case.store.push(sorter.finish().unwrap());
        case.settle();
    }
    let state = KeyedState { runs: case.store.runs().cloned().collect(), ..KeyedState::default() };
    assert!(
        state.files().len() < 60 && state.bytes() < 9_000_000,
        "{} {}",
        state.files().len(),
        state.bytes()
    );
    assert_eq!(pages[3].read().unwrap(), 3u32.to_le_bytes().repeat(1000));
}

#[test]
fn damage_to_any_byte_of_a_segment_is_found() {
    let mut case = Case::new(1);
    let run = case.write((0..80).map(|key| (key, Some((Some(1), None, vec![7; 20])))).collect());
    let (file, mut bytes) = (run[0].slices[0].segment.file(), Vec::new());
    file.read(0, file.bytes() as usize, &mut bytes).unwrap();
    let mut read_all = |bytes: Vec<u8>| {
        let segment =
            Segment::open(DataFile::stored(file.seal(), Arc::new(bytes), 0), &PageFiles::new())?;
        let slices = vec![Slice { positions: segment.positions(), segment }];
        case.store = Store::new(case.pages.clone());
        case.store.push(vec![Run { slices, obsoletes: 0 }]);
        case.store.fit_indexes(1 << 20)?;
        let mut scan = Scan::new(case.store.runs())?;
        while scan.next_row()?.is_some() {}
        while case.store.next_wake(Clock::Event).is_some() {
            case.store.pop_wake(Clock::Event, |_, _| Ok::<_, Error>(()))?;
        }
        Ok(())
    };
    read_all(bytes.clone()).unwrap();
    for at in 0..bytes.len() {
        let mut damaged = bytes.clone();
        damaged[at] ^= 1 << (at % 8);
        assert!(matches!(read_all(damaged), Err(Error::Damaged { .. })), "at {at}");
    }
}
