//! A job whose state is as large as a test wants. The savepoints in `tests/cluster/format-1` are of it.

use std::path::Path;

use chainring::prelude::*;

const STEPS: u64 = 20_000;

/// The first steps write all keys. Each later one changes one key.
const FILLING_STEPS: u64 = 50;

/// Keeps about 1 kB for each key twice: as many keys with timers, and as one large map. It writes
/// nothing before the end, and then a digest of all its state.
pub fn hoard(env: &Env, output: &Path, keys: u64, rate: Option<f64>) {
    let steps = Generator::new(STEPS, |step| step).rate(rate.unwrap_or(1e9));
    let steps = env.source(steps.event_time(|step| *step, Watermarks::ascending()));
    let changes = steps.uid("steps").parallelism(1).flat_map(move |step| {
        let (first, stride) = match step < FILLING_STEPS {
            true => (step, FILLING_STEPS),
            false => (step * 7919 % keys, keys),
        };
        (first..keys).step_by(stride as usize).map(move |key| (key, step))
    });
    let changes = changes.parallelism(1);

    let by_key = changes.clone().key_by(|(key, _)| *key).process_with_timers(
        |(key, step), state: &mut ValueState<(u64, String)>, context| {
            let (sum, text) = state.or_default();
            (*sum, *text) = (*sum + step + 1, text_of(key, step));
            context.set_timer(Timer::Event((STEPS + key % 1000) as i64));
            Ok(())
        },
        |_, state, context| {
            let (sum, text) = state.or_default();
            context.emit((*sum, digest(text)));
            state.clear();
            Ok(())
        },
    );
    let in_one_map = changes.key_by(|_| 0).process_with_timers(
        |(key, step), map: &mut ValueState<MapState<u64, String>>, context| {
            map.or_default().insert(key, text_of(key, step));
            context.set_timer(Timer::Event(STEPS as i64));
            Ok(())
        },
        |_, map, context| {
            let map = map.take().unwrap_or_default();
            let digests = map.iter().map(|(key, text)| (key + 1).wrapping_mul(digest(&text)));
            context.emit((map.len() as u64, digests.fold(0, u64::wrapping_add)));
            Ok(())
        },
    );
    let digests = by_key.uid("keys").name("keys").union(in_one_map.uid("map").name("map"));
    digests.sink(JsonLines::new(output)).uid("out").parallelism(1);
}

fn text_of(key: u64, step: u64) -> String {
    format!("{key:>12}{step:>8}").repeat(50)
}

fn digest(text: &str) -> u64 {
    text.split_whitespace()
        .take(2)
        .flat_map(str::parse::<u64>)
        .fold(text.len() as u64, |all, it| all * 100_003 + it)
}
