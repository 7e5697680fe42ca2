//! What it costs to hold very many entries under one key, and to add one more.

use std::time::Instant;

use anyhow::Result;
use chainring::prelude::*;
use serde_json::{Value, json};

use super::listing::Written;
use super::{Feed, environment};
use crate::orders::mix;
use crate::settings::Settings;
use crate::studies::{megabytes, millis};
use crate::usage;

const OPERATOR: &str = "holder";

/// What holds the entries.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Holder {
    /// A `ListState`
    List,
    /// A `MapState`, filled in no order of its keys
    Map,
    /// One side of an interval join
    Join,
    /// A window that keeps its records
    Window,
}

/// An event time, and a number that no encoding makes small.
type Entry = (i64, u64);

fn under_one_key(numbers: DataStream<u64>) -> KeyedStream<u8, Entry> {
    let entries = numbers.map(|n| (n as i64, mix(n)));
    entries.assign_event_time(|(time, _)| *time, Watermarks::ascending()).key_by(|_| 0)
}

pub fn measure(holder: Holder, entries: u64, settings: &Settings) -> Result<Value> {
    let directory = tempfile::tempdir()?;
    let env = environment(directory.path(), 1, settings)?;
    let (feed, numbers) = Feed::new(&env);
    let keyed = under_one_key(numbers);
    // The join's other side stays open and silent, so that no entry expires.
    let mut other_side = None;
    let output: DataStream<u64> = match holder {
        Holder::List => keyed.process(|entry, list: &mut ValueState<ListState<Entry>>, _| {
            list.or_default().push(entry);
            Ok(())
        }),
        Holder::Map => {
            keyed.process(|(time, hash), map: &mut ValueState<MapState<u64, i64>>, _| {
                map.or_default().insert(hash, time);
                Ok(())
            })
        }
        Holder::Join => {
            let (feed, numbers) = Feed::new(&env);
            other_side = Some(feed);
            keyed.interval_join(under_one_key(numbers), 0..=1000).pairs(|left, _| left.1)
        }
        Holder::Window => keyed.window(Tumbling::new(days(365))).process(|_, _, all, context| {
            context.emit(all.len() as u64);
            Ok(())
        }),
    };
    output.name(OPERATOR).for_each(drop);

    let (job, began) = (env.start("large-value")?, Instant::now());
    feed.send(0..entries, &job, OPERATOR)?;
    let fill = began.elapsed();
    let mut written = Written::new(directory.path());
    let state = written.by_checkpoint(&job)?;

    let began = Instant::now();
    feed.send(entries..entries + 1, &job, OPERATOR)?;
    let change = written.by_checkpoint(&job)?;
    let change_took = began.elapsed();
    job.cancel();
    job.wait()?;
    drop(other_side);
    Ok(json!({
        "fill_ms": millis(fill),
        "state_mb": megabytes(state),
        "change_written_bytes": change,
        "change_and_checkpoint_ms": millis(change_took),
        "peak_mb": usage::peak_mb(),
    }))
}
