//! What chainring is compared with.

pub mod flink;
#[cfg(feature = "timely")]
mod timely;

use std::iter::StepBy;
use std::ops::Range;
use std::thread;

#[cfg(feature = "timely")]
pub use self::timely::timely;
use anyhow::{Result, bail};

use crate::checksum::Tally;
use crate::orders::{Inline, Order, is_kept, json, order, weight, with_tax};
use crate::workloads::Workload;

/// A workload with no engine at all, as an upper bound.
pub fn plain_loop(workload: Workload, records: u64, parallelism: usize) -> Result<Tally> {
    let mut total = Tally::default();
    match workload {
        Workload::Etl => {
            on_threads(records, parallelism, etl).into_iter().for_each(|it| total.merge(it));
        }
        Workload::Json => {
            let mut windows = Windows::default();
            for part in on_threads(records, parallelism, parse_and_sum) {
                part?.into_iter().for_each(|(window, sums)| add(&mut windows, window, sums));
            }
            windows.into_values().for_each(|(count, sum)| total.add(count.wrapping_mul(sum)));
        }
        _ => bail!("the loop runs only etl and json"),
    }
    Ok(total)
}

type Ids = StepBy<Range<u64>>;

/// By user and number of window, the count and the sum.
type Windows = foldhash::HashMap<(u64, i64), (u64, u64)>;

fn on_threads<R: Send + 'static>(records: u64, parallelism: usize, part: fn(Ids) -> R) -> Vec<R> {
    let start = |first| thread::spawn(move || part((first..records).step_by(parallelism)));
    let threads: Vec<_> = (0..parallelism as u64).map(start).collect();
    threads.into_iter().map(|it| it.join().expect("the loop does not panic")).collect()
}

fn etl(ids: Ids) -> Tally {
    let mut tally = Tally::default();
    let orders = ids.map(order::<Inline>);
    orders.map(with_tax).filter(is_kept).for_each(|order| tally.add(weight(&order)));
    tally
}

fn parse_and_sum(ids: Ids) -> Result<Windows> {
    let mut windows = Windows::default();
    for text in ids.map(json) {
        let order: Order = chainring::io::from_json(&text).map_err(anyhow::Error::from_boxed)?;
        add(&mut windows, (order.user, order.ts / 300_000), (1, order.amount));
    }
    Ok(windows)
}

fn add(windows: &mut Windows, window: (u64, i64), (count, sum): (u64, u64)) {
    let total = windows.entry(window).or_default();
    *total = (total.0 + count, total.1 + sum);
}

#[cfg(not(feature = "timely"))]
pub fn timely(_: Workload, _: u64, _: usize) -> Result<Tally> {
    bail!("build the benchmark with `--features timely`")
}
