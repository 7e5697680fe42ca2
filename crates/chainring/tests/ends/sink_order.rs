//! An older value never replaces a newer one, wherever the plan cuts the way to the sink.

use chainring::io::KafkaRecord;
use chainring::prelude::*;
use tempfile::tempdir;

use crate::checkpointed;
use crate::database::{Pair, Table, pair};
use crate::topic::Topic;

const KEYS: i64 = 11;
const ROUNDS: i64 = 40;

type Route = fn(DataStream<Pair>) -> DataStream<Pair>;

/// Ways from one subtask to four, of which the first changes only the sink's parallelism.
const ROUTES: [Route; 4] = [
    |pairs| pairs,
    |pairs| pairs.rebalance(),
    |pairs| pairs.map(|pair| pair),
    |pairs| pairs.shuffle().map(|pair| pair).parallelism(3),
];

/// Writes the values `0..ROUNDS` for each key, in that order.
fn count_up(route: Route, write: impl FnOnce(DataStream<Pair>)) {
    let directory = tempdir().unwrap();
    let env = checkpointed(directory.path());
    env.set("parallelism.default", 4);
    write(route(env.items((0..KEYS * ROUNDS).map(|n| pair(&format!("k{}", n % KEYS), n / KEYS)))));
    env.execute("order").unwrap();
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_newest_value_wins_an_upsert_on_every_route() {
    for (index, route) in ROUTES.into_iter().enumerate() {
        let table = Table::new("key text PRIMARY KEY, value bigint");
        count_up(route, |pairs| _ = pairs.sink(table.sink().upsert(["key"])));
        let values = Vec::from_iter(table.rows::<Pair>().iter().map(|it| it.value));
        assert_eq!(values, [ROUNDS - 1; KEYS as usize], "route {index}");
    }
}

#[test]
#[ignore = "needs a broker"]
fn a_topic_gets_the_records_of_a_key_in_order_on_every_route() {
    for (index, route) in ROUTES.into_iter().enumerate() {
        let (by_key, by_encoder) = (Topic::new(1), Topic::new(1));
        let encode = |it: Pair| Ok(KafkaRecord::new(serde_json::to_vec(&it)?).with_key(it.key));
        count_up(route, |pairs| {
            let sink = |topic: &Topic| topic.kafka().sink(&topic.name);
            pairs.clone().sink(sink(&by_key).key(|it: &Pair| it.key.clone()));
            pairs.sink(sink(&by_encoder).encode(encode));
        });
        for topic in [by_key, by_encoder] {
            let mut pairs = topic.values::<Pair>();
            pairs.sort_by_key(|it| it.key.clone());
            let expected = (0..KEYS * ROUNDS).map(|n| n % ROUNDS);
            assert!(pairs.iter().map(|it| it.value).eq(expected), "route {index}");
        }
    }
}
