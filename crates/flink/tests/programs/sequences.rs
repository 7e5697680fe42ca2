//! The part of the trial `everything` with patterns, triggers, enrichment and expiry.

use chainring::io::Hybrid;
use chainring::pattern::Pattern;
use chainring::prelude::*;
use chainring::window::{CountTrigger, Purging};
use chainring::{Cache, SideInput};

use crate::Row;

/// Each of the `numbers` is its own event time.
pub fn rows(env: &Env, numbers: DataStream<u64>) -> DataStream<Row> {
    let row = |from: &str, a, b| -> Row { (from.to_owned(), a, b) };
    let keyed = || numbers.clone().key_by(|n| n % 7);

    let pattern =
        Pattern::begin("a", |n: &u64| n.is_multiple_of(5)).followed_by("b", |n| n % 3 == 0);
    let matches = keyed().pattern(pattern.within(millis(40)));
    let matches = matches.select(move |found| row("pattern", found["a"], found["b"]));

    let tens =
        keyed().window(Calendar::days("Asia/Kolkata")).trigger(Purging(CountTrigger::new(10)));
    let tens = tens.count().uid("tens").map(move |it| row("trigger", it.key, it.value));
    let capped = keyed().window(Session::new(millis(20)).max_length(millis(150))).sum(|n| *n);
    let capped = capped.uid("capped").map(move |it| row("capped", it.key, it.value));
    let first = numbers.clone().key_by(|n| n / 10).deduplicate(seconds(1)).uid("first");

    let rates = |count| Generator::new(count, |n| n * 101);
    let rates = Hybrid::new(rates(120), rates(200), 9000_i64);
    let rates = env.source(rates.event_time(|n| *n, Watermarks::ascending())).uid("rates");
    let joined = keyed().temporal_join(rates.key_by(|n| n % 7));
    let joined = joined.pairs(move |n, rate| row("temporal", *n, *rate)).uid("temporal");

    let total = SideInput::new(Generator::new(100, |n| n), |sum: &mut u64, n| *sum += n);
    let call = |key| crate::answer_later(key);
    let looked_up =
        first.lookup(Calls::unordered(16), Cache::new(3, hours(1)), |n| n / 10 % 5, call);
    let looked_up = looked_up.uid("lookup").with_side_input(total);
    let looked_up = looked_up.process(move |(n, answer), total, context| {
        context.emit(row("lookup", n / 10, answer + total));
        Ok(())
    });
    matches.uid("pattern").union(tens).union(capped).union(joined).union(looked_up)
}
