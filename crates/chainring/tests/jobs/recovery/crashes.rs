//! `kill -9` at random moments, with another plan at each restart.
//!
//! `CHAINRING_KILLS` sets the number of kills, and `CHAINRING_SEED` the seed.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{env, thread};

use chainring::prelude::*;

use super::process::Stage;
use super::{every_state, names_in};
use crate::support::eventually;

fn number_in(variable: &str, default: u64) -> u64 {
    env::var(variable).map_or(default, |text| text.parse().expect(variable))
}

/// Runs the job again and again from its start to its end, until it has been killed often enough.
pub fn assert_survives(stage: &Stage, pace: &str, operators: &[&str]) {
    stage.run("-Dexecution.checkpointing.interval=1h");
    let undisturbed = stage.output();
    assert!(undisturbed.len() > 1000);

    let (wanted, seed) = (number_in("CHAINRING_KILLS", 20), number_in("CHAINRING_SEED", 1));
    let mut random = fastrand::Rng::with_seed(seed);
    let (mut kills, mut rounds) = (0, 0);
    while kills < wanted {
        stage.clear();
        let mut plans = Vec::new();
        while kills < wanted {
            let plan = random_plan(&mut random, operators);
            let before = stage.newest_checkpoint();
            let mut running = stage.start(&format!("{pace} {plan}"));
            plans.push(plan);
            // Waiting for a checkpoint ensures progress on a slow machine. The other kills fall
            // into the start and the restore.
            if random.u8(..3) > 0 {
                let has_moved = || stage.newest_checkpoint() > before || running.has_ended();
                eventually("a checkpoint completes", has_moved);
            }
            thread::sleep(std::time::Duration::from_micros(random.u64(..80_000)));
            if !running.kill() {
                break;
            }
            kills += 1;
        }
        stage.run(&random_plan(&mut random, operators));
        stage.assert_output(&undisturbed, &format!("seed {seed}, after {plans:#?}"));
        rounds += 1;
    }
    println!(
        "{kills} kills in {rounds} runs of the job, each with the same {} lines",
        undisturbed.len()
    );
}

fn random_plan(random: &mut fastrand::Rng, operators: &[&str]) -> String {
    let operator = format!("-Dchainring.operator.{}", random.choice(operators).unwrap());
    format!(
        "-p{} -Dpipeline.operator-chaining.enabled={} -Dchainring.batch-size={} \
         {operator}.chaining={} {operator}.slot-sharing-group={}",
        random.u8(1..=4),
        random.bool(),
        random.choice([1, 16, 1024]).unwrap(),
        random.choice(["default", "start-new-chain", "disabled"]).unwrap(),
        random.choice(["default", "other"]).unwrap(),
    )
}

#[test]
fn kills_at_random_moments_change_no_output() {
    const EVENTS: u64 = 1000;
    let stage = Stage::new(|env, words| {
        let rate = if words.has("paced") { 500.0 } else { 1e9 };
        env.set("pipeline.max-parallelism", 12);
        let files = TextLines::new("out").roll_size(4000).roll_after(millis(50));
        every_state::lines(&env, Path::new(""), EVENTS, rate).sink(files).name("write");
        env.execute("every state").map(drop)
    });
    every_state::write_input(&stage.path("in.jsonl"), EVENTS);
    assert_survives(&stage, "paced", &["async_map", "timestamps", "map", "write"]);
}

#[test]
#[ignore = "needs the rollup example built, and the taxi file in the folder CHAINRING_DATA"]
fn rollup_survives_kills_on_the_taxi_file() {
    let data = PathBuf::from(env::var_os("CHAINRING_DATA").expect("CHAINRING_DATA is not set"));
    let rollup = env::current_exe().unwrap().ancestors().nth(2).unwrap().join("examples/rollup");
    assert!(rollup.exists(), "first run `cargo build --example rollup`");
    let options = "--time pickup --key pickup_borough --sum total --window 1h --slide 20m \
                   --out-of-order 10m --output out";
    let trips = data.join("nyc-taxi-2019-03.csv").canonicalize().unwrap();
    let arguments = options.split_whitespace().map(OsString::from).chain([trips.into()]);
    let stage = Stage::of_program(rollup, arguments.collect());
    assert_survives(&stage, "--rate=6000", &["extract", "format", "write"]);
}

/// Many keys and a few large ones, so that spilling, merging and paging are under way at each kill.
#[test]
fn kills_while_state_spills_change_no_output() {
    const NUMBERS: u64 = 20_000;
    let stage = Stage::new(|env, words| {
        env.set("chainring.memory.budget", "256k").set("io.tmp.dirs", "spill");
        let rate = if words.has("paced") { 8000.0 } else { 1e9 };
        let numbers =
            env.source(Generator::new(NUMBERS, |n| n).rate(rate)).uid("numbers").parallelism(1);
        let numbers = numbers
            .assign_event_time(|n| *n as i64, Watermarks::ascending())
            .uid("times")
            .parallelism(1);
        let by_key = || numbers.clone().key_by(|n| n * n % 4001);
        let totals = by_key().reduce(|total, n| total.wrapping_mul(31) + n % 4001).uid("reduce");
        let panes = by_key().window(Sliding::new(seconds(6), seconds(3))).sum(|n| *n).uid("panes");
        let large = numbers.clone().key_by(|n| n % 2).window(Tumbling::new(seconds(12)));
        let large = large.process(|key, _, all, context| {
            context.emit(format!("large {key} {}", all.iter().sum::<u64>()));
            Ok(())
        });
        let panes = panes
            .filter(|it| it.key % 8 == 0)
            .map(|it| format!("panes {} {} {}", it.key, it.end, it.value));
        let totals = totals
            .filter(|total| total % 8 == 0)
            .name("filter")
            .map(|total| format!("total {total}"));
        let lines = totals.union(panes).union(large.uid("large"));
        lines.sink(TextLines::new("out").roll_after(millis(50))).name("write");
        env.execute("spilling").map(drop)
    });
    assert_survives(&stage, "paced", &["filter", "write"]);
    assert_eq!(
        names_in(stage.path("spill"), ""),
        [""; 0],
        "the files of killed processes are swept"
    );
}
