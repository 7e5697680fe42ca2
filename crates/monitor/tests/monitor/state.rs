//! What the doctor makes of keyed state: its growth, its reads from disk, and state that is pinned.

use std::time::Duration;

use chainring_monitor::FindingKind::*;
use chainring_monitor::Recorder;
use chainring_monitor::facts::OperatorTraits;
use chainring_monitor::picture::KeyedState;
use chainring_monitor::sample::StateSample;

use crate::fake::sample_at;
use crate::patient::{NOW_MS, Patient};

const MB: u64 = 1_000_000;
const MINUTE: u64 = 60;
const HOUR: u64 = 3600;
const BUDGET: usize = 256 << 20;

fn with_state(state: KeyedState) -> Patient {
    Patient::healthy().with(|it| {
        it.0.machine.as_mut().unwrap().memory_budget = BUDGET;
        let revenue = it.operator("revenue");
        revenue
            .subtasks
            .iter_mut()
            .chain([&mut revenue.total])
            .for_each(|it| it.state = Some(state));
    })
}

/// A job in which `revenue` is a plain keyed function that has had these keys and bytes at each
/// second. What exceeds 100 MB is on disk.
fn after(seconds: u64, at: impl Fn(u64) -> (u64, u64)) -> Patient {
    let (mut recorder, mut sample) = (Recorder::default(), sample_at(0));
    let record = |step: u64| {
        let second = step * seconds / 300;
        let (keys, bytes) = at(second);
        let memory_bytes = bytes.min(100 * MB);
        let state =
            StateSample { memory_bytes, disk_bytes: bytes - memory_bytes, ..Default::default() };
        sample.elapsed = Duration::from_secs(second);
        let subtask = &mut sample.operators[2].subtasks[0];
        (subtask.records_in, subtask.keys, subtask.state) =
            (second * 1000, Some(keys), Some(state));
        recorder.record(sample.clone()).operators.swap_remove(2)
    };
    let recorded = (0..=300).map(record).reduce(|_, newer| newer).unwrap();
    with_state(recorded.total.state.unwrap()).with(|it| {
        it.0.uptime_ms = seconds * 1000;
        let revenue = it.operator("revenue");
        (revenue.traits, revenue.state_floors) = (OperatorTraits::default(), recorded.state_floors);
        (revenue.total.keys, revenue.total.records_in) =
            (recorded.total.keys, recorded.total.records_in);
    })
}

/// A thousand new keys a second, of a kilobyte each.
fn new_keys(second: u64) -> (u64, u64) {
    (second * 1000, second * MB)
}

/// A thousand keys, to each of which a kilobyte is added every second.
fn longer_lists(second: u64) -> (u64, u64) {
    (1000, second * MB)
}

/// Adds obsolete rows, which pile up to as much again and are then merged away.
fn with_merges(second: u64, (keys, bytes): (u64, u64)) -> (u64, u64) {
    (keys, bytes + bytes * (second % 240) / 240)
}

#[test]
fn ever_new_keys_and_ever_longer_values_each_have_their_fix() {
    after(10 * MINUTE, new_keys).has(
        GrowingState,
        "revenue",
        &["keys to 600k", "100 MB of state in memory and 500 MB on disk", ".state_ttl("],
    );
    after(HOUR, longer_lists).has(GrowingState, "revenue", &["a key to", "Remove old entries"]);
    after(HOUR, |it| with_merges(it, longer_lists(it))).has(GrowingState, "revenue", &["a key to"]);
    let restored = after(HOUR, |second| new_keys(second + 2 * HOUR));
    restored.has(GrowingState, "revenue", &["keys to 10.8M"]);
}

#[test]
fn growth_that_begins_after_days_is_found() {
    let leaking = |second: u64| new_keys(HOUR + second.saturating_sub(100 * HOUR));
    after(200 * HOUR, leaking).has(GrowingState, "revenue", &["keys to"]);
}

#[test]
fn state_that_is_young_small_or_levels_off_is_healthy() {
    after(4 * MINUTE, new_keys).is_healthy();
    after(HOUR, |second| (second, second * 100)).is_healthy();
    after(HOUR, |second| new_keys(second.min(50 * MINUTE))).is_healthy();
    after(HOUR, |second| longer_lists(second.min(40 * MINUTE))).is_healthy();
    after(HOUR, |second| new_keys(100 * HOUR + second)).is_healthy();
    // Keys drawn at random from ten million, of which under a third have come.
    let drawn = |second: u64| (1e7 * (1.0 - (second as f64 / -1e4).exp())) as u64;
    after(HOUR, |second| (drawn(second), drawn(second) * 1000)).is_healthy();
}

#[test]
fn a_saw_tooth_is_healthy_wherever_it_stands() {
    for seconds in (10..60).step_by(7).map(|minutes| minutes * MINUTE) {
        after(seconds, |second| new_keys(second % (4 * MINUTE))).is_healthy();
        after(seconds, |second| with_merges(second, new_keys(HOUR))).is_healthy();
    }
    // Keys that are being cleared, while their rows stay.
    after(HOUR, |second| (HOUR * 1_000_000 / (second + 60), HOUR * MB)).is_healthy();
    // Obsolete rows that have not been merged even once.
    after(HOUR, |second| (1000, (HOUR + second) * MB)).is_healthy();
}

#[test]
fn state_that_something_is_due_to_clear_gets_its_time() {
    let of = |seconds, at: fn(u64) -> (u64, u64), mark: fn(&mut OperatorTraits)| {
        after(seconds, at).with(|it| mark(&mut it.operator("revenue").traits))
    };
    of(100 * HOUR, new_keys, |it| it.windowed = true).is_healthy();
    of(100 * HOUR, longer_lists, |it| it.windowed = true).is_healthy();
    of(100 * HOUR, new_keys, |it| it.time_to_live = true).is_healthy();
    of(HOUR, longer_lists, |it| it.time_to_live = true).has(
        GrowingState,
        "revenue",
        &["not clear"],
    );
    of(24 * HOUR, new_keys, |it| it.timers = true).is_healthy();
    of(30 * HOUR, new_keys, |it| it.timers = true).has(GrowingState, "revenue", &[]);
}

#[test]
fn a_job_that_works_flat_out_through_its_input_may_grow() {
    after(HOUR, new_keys).rates("parse", &[2e6; 2]).spends("parse", [0.98, 0.0, 0.0]).is_healthy();
}

#[test]
fn growth_behind_a_stuck_watermark_is_put_down_to_that() {
    let stuck = |source_has_event_time| {
        after(HOUR, new_keys).with(|it| {
            it.operator("payments").traits.event_time = source_has_event_time;
            let revenue = it.operator("revenue");
            assert_eq!(revenue.total.input_watermark, Some(NOW_MS - 1000));
            (revenue.traits.timers, revenue.total.watermark_still_ms) = (true, Some(HOUR * 1000));
        })
    };
    stuck(true).has(StalledWatermark, "revenue", &["3.50 GB on disk"]);
    stuck(false).has(GrowingState, "revenue", &["its watermark, which has not moved for 1.00 h"]);
}

fn spilled(memory_bytes: u64, hit_rate: f64) -> Patient {
    let hit_rate = Some(hit_rate);
    with_state(KeyedState {
        memory_bytes,
        disk_bytes: 2000 * MB,
        hit_rate,
        ..KeyedState::default()
    })
}

#[test]
fn a_bottleneck_that_reads_from_disk_needs_a_larger_budget() {
    let busy =
        |patient: Patient, rate, time| patient.rates("revenue", &[rate; 2]).spends("revenue", time);
    let (cached, waits) = ([0.98, 0.0, 0.0], [0.08, 0.9, 0.0]);
    for (rate, time) in [(3e5, cached), (5e3, waits)] {
        let patient = busy(spilled(100 * MB, 0.2), rate, time);
        patient.has(
            Bottleneck,
            "revenue",
            &["80% of the keys", "2.00 GB on disk", "-D chainring.memory.budget=512m"],
        );
        let fix = &chainring_monitor::doctor::diagnose(&patient.0)[0].fix;
        assert!(!fix.contains("async_map"), "{fix}");
    }
    // No read takes 50 ms, so the disk is only one of the suspects.
    busy(spilled(100 * MB, 0.2), 20.0, waits).has(
        Bottleneck,
        "revenue",
        &[".async_map(", "budget=512m"],
    );

    spilled(100 * MB, 0.2).is_healthy();
    busy(spilled(100 * MB, 0.9), 3e5, cached).is_healthy();
    let just_restored = busy(spilled(MB, 0.2), 3e5, cached);
    just_restored.is_healthy();
    just_restored.with(|it| it.0.uptime_ms = HOUR * 1000).has(Bottleneck, "revenue", &["budget"]);
}

#[test]
fn pinned_state_is_named_with_the_room_that_it_needs() {
    let state = KeyedState { memory_bytes: 1 << 30, ..KeyedState::default() };
    with_state(state).is_healthy();
    with_state(KeyedState { pinned: true, ..state }).has(
        PinnedState,
        "revenue",
        &["1.07 GB of state in memory.", "#[serde(skip)]", "budget=2048m"],
    );
}
