//! How soon a job answers while one operator has ten million records for a slow sink.

use std::thread::sleep;
use std::time::Instant;

use anyhow::Result;
use chainring::prelude::*;
use serde_json::{Value, json};

const RECORDS: u64 = 10_000_000;

/// What an operator is behind with.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Flood {
    /// One window for each of ten million keys
    Keys,
    /// A hundred sliding windows for each of 100,000 keys
    Sliding,
    /// One record that a flat_map makes ten million of
    FlatMap,
    /// Async calls that never answer
    Hanging,
}

fn output(env: &Env, flood: Flood) -> DataStream<u64> {
    let keys = |keys| {
        let numbers = Generator::new(keys, |n| n).event_time(|_| 0i64, Watermarks::ascending());
        env.source(numbers).key_by(|n| *n)
    };
    match flood {
        Flood::Keys => keys(RECORDS).window(Tumbling::new(hours(1))).count().map(|it| it.key),
        Flood::Sliding => {
            let windows = keys(RECORDS / 100).window(Sliding::new(minutes(100), minutes(1)));
            windows.count().map(|it| it.key)
        }
        Flood::FlatMap => env.items([RECORDS]).flat_map(|count| 0..count),
        Flood::Hanging => {
            let call = |n| async move {
                Fallible::Ok(if n > 0 { std::future::pending().await } else { n })
            };
            env.source(Generator::new(RECORDS, |n| n))
                .rebalance()
                .async_map(Calls::ordered(100), call)
        }
    }
}

/// Each request goes to a job of its own, as soon as the sink has begun. It takes 1 ms a record.
pub fn measure(flood: Flood) -> Result<Value> {
    let time = |request: fn(&chainring::Job) -> chainring::Result| -> Result<f64> {
        let (env, directory) = (Env::new(), tempfile::tempdir()?);
        env.set("execution.checkpointing.dir", directory.path().display());
        env.set("execution.checkpointing.interval", "1h");
        output(&env, flood).for_each(|_| sleep(millis(1)));
        let job = env.start("flood")?;
        while job.report().records_written() == 0 {
            sleep(millis(1));
        }
        let began = Instant::now();
        request(&job)?;
        let took = began.elapsed();
        job.cancel();
        job.wait()?;
        Ok(super::millis(took))
    };
    let cancel = |job: &chainring::Job| {
        job.cancel();
        while !job.has_ended() {
            sleep(millis(1));
        }
        Ok(())
    };
    Ok(json!({
        "checkpoint_ms": time(|job| job.checkpoint().map(drop))?,
        "stop_ms": time(|job| job.stop())?,
        "cancel_ms": time(cancel)?,
    }))
}
