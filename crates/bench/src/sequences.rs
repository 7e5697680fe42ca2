//! The workloads `pattern` and `count-trigger`, over orders that come out of order.
//!
//! Each order has a millisecond of its own, as a pattern would depend on how ties arrive. Spans of
//! time grow with the users, so that a record has the same work with any number of them.

use chainring::aggregate::{Count, Sum};
use chainring::pattern::Pattern;
use chainring::prelude::*;
use chainring::window::CountTrigger;

use crate::orders::{Order, Text, mix, order};

/// A prime, so that stepping by it visits each millisecond of a block once.
const STRIDE: u64 = 7919;

/// Orders of so many users, shuffled within blocks of `disorder` milliseconds.
pub fn shuffled<C: Text>(
    env: &Env,
    records: u64,
    users: u64,
    disorder: u64,
) -> KeyedStream<u64, Order<C>> {
    let make = move |id: u64| {
        let ts = (id - id % disorder + id * STRIDE % disorder) as i64;
        Order { user: (mix(id) >> 1) % users, ts, ..order::<C>(id) }
    };
    env.source(Generator::new(records, make))
        .assign_event_time(|order| order.ts, Watermarks::bounded(millis(disorder)))
        .key_by(|order| order.user)
}

/// A small, a medium and a large order, within the time of about thirty.
pub fn rising<C: Text>(orders: KeyedStream<u64, Order<C>>, users: u64) -> DataStream<u64> {
    let pattern = Pattern::begin("small", |order: &Order<C>| order.amount < 1000)
        .followed_by("medium", |order| (4500..5500).contains(&order.amount))
        .followed_by("large", |order| order.amount >= 9000)
        .within(millis(30 * users));
    orders.pattern(pattern).select(|found| found.all().map(|order| order.amount).sum())
}

/// Count and sum at every tenth order, in windows of about three hundred.
pub fn every_tenth<C: Text>(
    orders: KeyedStream<u64, Order<C>>,
    users: u64,
) -> DataStream<Windowed<u64, (u64, u64)>> {
    let windows = orders.window(Tumbling::new(millis(300 * users))).trigger(CountTrigger::new(10));
    windows.aggregate((Count, Sum(|order: &Order<C>| order.amount)))
}
