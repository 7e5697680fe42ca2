//! From Debezium's events on Kafka to a table and to a compacted topic.

use std::collections::BTreeMap;

use chainring::Env;
use chainring::io::{Change, DebeziumColumns};
use chainring_connectors::rdkafka::Message;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tempfile::tempdir;

use crate::database::{Pair, Table, pair};
use crate::topic::Topic;
use crate::{checkpointed, fails};

#[derive(Clone, Serialize, Deserialize)]
struct Key {
    key: String,
}

/// Random changes to a few rows, and the rows that are left.
fn history() -> (Topic, BTreeMap<String, i64>) {
    let (topic, mut rows, mut random) =
        (Topic::new(1), BTreeMap::new(), fastrand::Rng::with_seed(3));
    let events = (0..600).flat_map(|value| {
        let key = format!("k{:02}", random.u8(..40));
        let after = json!({"key": key, "value": value});
        match rows.insert(key.clone(), value) {
            None => vec![json!({"op": "c", "after": after})],
            Some(_) if random.bool() => vec![json!({"op": "u", "before": null, "after": after})],
            Some(_) => {
                rows.remove(&key);
                vec![json!({"op": "d", "before": {"key": key, "value": null}}), Value::Null]
            }
        }
    });
    topic.fill(0, Vec::from_iter(events));
    (topic, rows)
}

fn changes(env: &Env, topic: &Topic) -> chainring::DataStream<Change<Pair, Key>> {
    env.set("parallelism.default", 3);
    env.source(topic.kafka().source([&topic.name]).debezium_with(DebeziumColumns::new()).bounded())
        .parallelism(1)
}

#[test]
#[ignore = "needs a broker and PostgreSQL"]
fn a_table_ends_with_the_rows_that_are_left() {
    let ((topic, rows), directory) = (history(), tempdir().unwrap());
    let (table, env) =
        (Table::new("key text PRIMARY KEY, value bigint NOT NULL"), checkpointed(directory.path()));
    changes(&env, &topic).sink(table.sink().upsert(["key"]).changes());
    env.execute("mirror").unwrap();
    assert_eq!(
        table.rows::<Pair>(),
        Vec::from_iter(rows.iter().map(|(key, value)| pair(key, *value)))
    );
}

#[test]
#[ignore = "needs a broker"]
fn a_topic_compacts_to_the_rows_that_are_left() {
    let ((topic, rows), directory) = (history(), tempdir().unwrap());
    let (out, env) = (Topic::new(2), checkpointed(directory.path()));
    let sink = out.kafka().sink::<Pair>(&out.name).key(|row| row.key.clone());
    changes(&env, &topic).sink(sink.changes_by(|old: &Key| old.key.clone()));
    env.execute("mirror").unwrap();
    let mut compacted = BTreeMap::new();
    for message in out.messages() {
        let key = String::from_utf8(message.key().unwrap().to_vec()).unwrap();
        match message.payload() {
            Some(json) => {
                compacted.insert(key, serde_json::from_slice::<Pair>(json).unwrap().value)
            }
            None => compacted.remove(&key),
        };
    }
    assert_eq!(compacted, rows);
}

fn renaming() -> [Change<Pair>; 2] {
    [
        Change::Insert(pair("old", 1)),
        Change::Update { before: Some(pair("old", 1)), after: pair("new", 1) },
    ]
}

#[test]
#[ignore = "needs a broker and PostgreSQL"]
fn an_update_of_the_key_removes_the_old_row_and_frees_its_unique_values() {
    let run = |parallelism: usize, splits: bool| {
        let (table, out) = (Table::new("key text PRIMARY KEY, value bigint UNIQUE"), Topic::new(1));
        let env = crate::support::env_with(&["restart-strategy.type=none"]);
        let changes = env.items(renaming()).parallelism(1);
        let changes = if splits {
            changes.flat_map(|it| it.split_if(|old, new| old.key != new.key))
        } else {
            changes
        };
        changes.clone().sink(table.sink().upsert(["key"]).changes()).parallelism(1);
        changes
            .sink(out.kafka().sink::<Pair>(&out.name).key(|row| row.key.clone()).changes())
            .parallelism(parallelism);
        let report = env.execute("rename")?;
        assert_eq!(table.rows::<Pair>(), [pair("new", 1)]);
        let tombstones =
            Vec::from_iter(out.messages().into_iter().filter(|it| it.payload().is_none()));
        assert!(matches!(&tombstones[..], [it] if it.key() == Some(b"old")));
        Ok(report)
    };
    run(1, false).unwrap();
    fails(run(2, false), &["Change::split_if"]);
    run(2, true).unwrap();
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_sink_of_changes_needs_a_key() {
    let (table, env) = (
        Table::new("key text, value bigint"),
        crate::support::env_with(&["restart-strategy.type=none"]),
    );
    env.items(renaming()).sink(table.sink().changes());
    fails(env.execute("no key"), &["give it with `upsert`"]);
}
