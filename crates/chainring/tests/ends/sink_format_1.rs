//! Snapshots of format 1 with batches that await delivery. See `sink-format-1/README.md`.

use std::fs;
use std::path::Path;

use chainring::io::{KafkaRecord, Postgres};
use chainring::prelude::*;
use chainring_connectors::rdkafka::Message;
use serde::{Deserialize, Serialize};
use tempfile::tempdir;

use crate::database::{sql, url};
use crate::support::sorted;
use crate::topic::Topic;
use crate::{checkpointed, unique};

/// The lane of the subtask that got the odd numbers, and the attempt that wrote the snapshots.
const KAFKA_LANE: (&str, &str) =
    ("97dd895968c340b6bae3773ce759b59a-1-f71566c57a7b", "2b19a3bbce1b");
const POSTGRES_LANE: (&str, &str) =
    ("16e34b220ea24ace930da6341808a6c7-1-47d47d998e15", "db087e348753");

/// What the snapshots hold, less the 5 and the 7, which that lane's mark 2 says have arrived.
const UNDELIVERED: [u32; 6] = [6, 8, 9, 10, 11, 12];

#[derive(Clone, Serialize, Deserialize)]
struct Row {
    parity: u32,
    number: u32,
}

fn to_kafka(numbers: DataStream<u32>, topic: &Topic) {
    let encode = |number: u32| {
        Ok(KafkaRecord::new(number.to_string()).with_key("key").with_header("name", "value"))
    };
    numbers.sink(topic.kafka().sink(&topic.name).encode(encode)).uid("topic");
}

fn to_postgres(numbers: DataStream<u32>, url: &str) {
    let rows = numbers.map(|number| Row { parity: number % 2, number });
    rows.clone().sink(Postgres::new(url, "appended")).uid("appended");
    rows.sink(Postgres::new(url, "upserted").upsert(["parity"])).uid("upserted");
}

/// Restores the savepoint and then the checkpoint, each twice and at several parallelisms.
fn restore(fixture: &str, write: impl Fn(DataStream<u32>)) {
    let fixture =
        Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/ends/sink-format-1").join(fixture);
    for (snapshot, parallelism) in [("savepoint", 1), ("savepoint", 2), ("chk-3", 3), ("chk-3", 2)]
    {
        let directory = tempdir().unwrap();
        let env = checkpointed(directory.path());
        env.set("parallelism.default", parallelism);
        if snapshot == "savepoint" {
            env.set("execution.state-recovery.path", fixture.join(snapshot).display());
        } else {
            let file = Path::new(snapshot).join("snapshot.chainring");
            fs::create_dir(directory.path().join(snapshot)).unwrap();
            fs::copy(fixture.join(&file), directory.path().join(file)).unwrap();
        }
        write(env.channel(1).1.uid("numbers"));
        env.execute("format 1").unwrap();
    }
}

#[test]
#[ignore = "needs a broker"]
fn the_kafka_sink_delivers_the_batches_of_format_1_once() {
    let (topic, (lane, attempt)) = (Topic::named("sink-format-1".into(), 1), KAFKA_LANE);
    topic.commit_with_metadata(&format!("chainring-{lane}"), 2, attempt);
    restore("kafka", |numbers| to_kafka(numbers, &topic));
    assert_eq!(sorted(topic.values::<u32>()), UNDELIVERED);
    let messages = topic.messages();
    assert!(messages.iter().all(|it| it.key() == Some(b"key") && it.headers().is_some()));
}

/// Makes the tables in a schema of their own, and gives that and a URL that leads there.
fn tables() -> (String, String) {
    let schema = unique("schema");
    sql(&format!(
        "CREATE SCHEMA {schema} \
         CREATE TABLE appended (parity integer, number integer) \
         CREATE TABLE upserted (parity integer PRIMARY KEY, number integer) \
         CREATE TABLE chainring_commits (lane text PRIMARY KEY, owner text NOT NULL, \
             attempt text NOT NULL DEFAULT '', batch bigint NOT NULL DEFAULT 0, \
             updated timestamptz NOT NULL DEFAULT now())"
    ));
    let url = format!("{}?options=-csearch_path%3D{schema}", url());
    (schema, url)
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_postgres_sink_delivers_the_batches_of_format_1_once() {
    let ((schema, url), (lane, attempt)) = (tables(), POSTGRES_LANE);
    sql(&format!("INSERT INTO {schema}.chainring_commits VALUES ('{lane}', '', '{attempt}', 2)"));
    restore("postgres", |numbers| to_postgres(numbers, &url));
    let numbers = |table| sql(&format!("SELECT number FROM {schema}.{table} ORDER BY 1"));
    assert_eq!(numbers("appended"), UNDELIVERED.map(|number| number.to_string()));
    assert_eq!(numbers("upserted"), ["11", "12"]);
}
