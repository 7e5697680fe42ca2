//! The workloads, through the public API as a user would write them.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context as _, Result, ensure};
use chainring::aggregate::{Count, Sum};
use chainring::io::from_json;
use chainring::prelude::*;
use chainring::window::Assigner;
use clap::ValueEnum;
use parking_lot::Mutex;

use crate::checksum::{Checksum, Tally};
use crate::orders::{Order, Text, USERS, is_kept, json, mix, order, weight, with_tax};
use crate::{profiles, sequences};

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Workload {
    /// source → map → filter → sink, as one chain
    Etl,
    /// The same, with a new chain from the filter on
    EtlPartial,
    /// The same, with chaining off
    EtlUnchained,
    /// A running sum for each user
    Keyed,
    /// Count and sum for each user, over five minutes, every minute
    Sliding,
    /// Parses JSON, then count and sum for each user and five minutes
    Json,
    /// A small, a medium and a large order of one user
    Pattern,
    /// Count and sum of a user's window, at every tenth order
    CountTrigger,
    /// Twelve numbers for each of --keys users, with a checkpoint every 10 s
    Profiles,
    /// The same, where 1% of the users have 90% of the records
    ProfilesSkewed,
}

/// Departures from the standard workloads.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Variation {
    /// keyed, sliding, pattern, count-trigger: this many users in place of 10,000. The profiles workloads need it
    #[arg(long, value_parser = clap::value_parser!(u64).range(1..))]
    pub keys: Option<u64>,
    /// pattern, count-trigger: orders are up to this many milliseconds out of order, in place of 10,000
    #[arg(long, value_parser = clap::value_parser!(u64).range(1..))]
    pub disorder: Option<u64>,
    /// keyed, sliding: nine records in ten are one user's
    #[arg(long)]
    pub hot_key: bool,
    /// keyed: the key is a string that the record owns
    #[arg(long)]
    pub string_keys: bool,
    /// sliding: the slide in seconds, in place of 60
    #[arg(long)]
    pub slide: Option<u64>,
    /// sliding: aggregate in two stages
    #[arg(long)]
    pub two_stage: bool,
    /// etl: this many more maps
    #[arg(long, default_value_t)]
    pub maps: usize,
    /// json: parse with serde_json in place of `from_json`
    #[arg(long)]
    pub serde_json: bool,
    /// json: read the records from the CSV or JSON Lines files of this pattern
    #[arg(long)]
    pub files: Option<String>,
}

type Total = Arc<Mutex<Tally>>;

/// Declares the job. Its tally is complete when it has ended.
pub fn build<C: Text>(
    env: &Env,
    workload: Workload,
    records: u64,
    how: &Variation,
) -> Result<Total> {
    let total = Total::default();
    let orders = || generated::<C>(env, records, how);
    let users = how.keys.unwrap_or(USERS);
    let shuffled = || sequences::shuffled::<C>(env, records, users, how.disorder.unwrap_or(10_000));
    match workload {
        Workload::Etl | Workload::EtlPartial | Workload::EtlUnchained => {
            let lengthened = (0..how.maps).fold(orders(), |orders, _| orders.map(|order| order));
            etl(env, workload, lengthened).sink(Checksum::new(&total, weight));
        }
        Workload::Keyed if how.string_keys => {
            let named = orders().map(|order| (format!("user-{}", order.user), order));
            let sums = named
                .key_by_ref(|(name, _)| name)
                .reduce(|(name, sum), (_, it)| (name, add(sum, it)));
            sums.sink(Checksum::new(&total, |(_, order): &(String, Order<C>)| order.user));
        }
        Workload::Keyed => {
            let sums = orders().key_by(|order| order.user).reduce(add);
            sums.sink(Checksum::new(&total, |order: &Order<C>| order.user));
        }
        Workload::Sliding => {
            let windows = Sliding::new(minutes(5), seconds(how.slide.unwrap_or(60)));
            count_and_sum(timed(orders()), windows, how, &total);
        }
        Workload::Json => {
            count_and_sum(parsed::<C>(env, records, how), Tumbling::new(minutes(5)), how, &total);
        }
        Workload::Pattern => {
            sequences::rising(shuffled(), users).sink(Checksum::new(&total, |sum: &u64| *sum));
        }
        Workload::CountTrigger => {
            // A sum so far depends on how the sources interleave.
            let count = |it: &Windowed<u64, (u64, u64)>| it.value.0;
            sequences::every_tenth(shuffled(), users).sink(Checksum::new(&total, count));
        }
        Workload::Profiles | Workload::ProfilesSkewed => {
            let keys = how.keys.context("this workload needs --keys")?;
            let is_skewed = workload == Workload::ProfilesSkewed;
            ensure!(!is_skewed || keys >= 100, "profiles-skewed needs at least 100 keys");
            let record = move |id| profiles::record::<C>(id, keys, is_skewed);
            let counts = profiles::counts(env.source(Generator::new(records, record)));
            counts.sink(Checksum::new(&total, |count: &u64| *count));
        }
    }
    Ok(total)
}

fn generated<C: Text>(env: &Env, records: u64, how: &Variation) -> DataStream<Order<C>> {
    let Variation { keys, hot_key, .. } = *how;
    if keys.is_none() && !hot_key {
        return env.source(Generator::new(records, order::<C>));
    }
    env.source(Generator::new(records, move |id| {
        let (order, hash) = (order::<C>(id), mix(id));
        let user = keys.map_or(order.user, |keys| (hash >> 1) % keys);
        Order { user: if hot_key && (hash >> 40) % 10 > 0 { 0 } else { user }, ..order }
    }))
}

fn parsed<C: Text>(env: &Env, records: u64, how: &Variation) -> DataStream<Order<C>> {
    let (time, watermarks) = (|order: &Order<C>| order.ts, Watermarks::bounded(seconds(1)));
    let texts = || env.source(Generator::new(records, json));
    match how.files.as_deref().map(Path::new) {
        Some(files) if files.extension().is_some_and(|it| it == "csv") => {
            env.source(Csv::new(files).event_time(time, watermarks))
        }
        Some(files) => env.source(JsonLines::new(files).event_time(time, watermarks)),
        None if how.serde_json => timed(texts().try_map(|text| serde_json::from_str(&text))),
        None => timed(texts().try_map(|text| from_json(&text))),
    }
}

pub fn etl<C: Text>(
    env: &Env,
    workload: Workload,
    orders: DataStream<Order<C>>,
) -> DataStream<Order<C>> {
    if workload == Workload::EtlUnchained {
        env.disable_operator_chaining();
    }
    let kept = orders.map(with_tax).filter(is_kept);
    if workload == Workload::EtlPartial { kept.start_new_chain() } else { kept }
}

fn add<C>(total: Order<C>, order: Order<C>) -> Order<C> {
    Order { amount: total.amount + order.amount, ..total }
}

fn timed<C: Text>(orders: DataStream<Order<C>>) -> DataStream<Order<C>> {
    orders.assign_event_time(|order| order.ts, Watermarks::bounded(seconds(1)))
}

fn count_and_sum<C: Text>(
    orders: DataStream<Order<C>>,
    windows: impl Assigner,
    how: &Variation,
    total: &Total,
) {
    let windows = orders.key_by(|order| order.user).window(windows);
    let both = (Count, Sum(|order: &Order<C>| order.amount));
    let results =
        if how.two_stage { windows.two_stage().aggregate(both) } else { windows.aggregate(both) };
    let weigh = |it: &Windowed<u64, (u64, u64)>| it.value.0.wrapping_mul(it.value.1);
    results.sink(Checksum::new(total, weigh));
}
