//! SQL's connectors `kafka`, `upsert-kafka` and `jdbc`.

use chainring::Env;
use chainring_connectors::rdkafka::Message;
use serde_json::{Value, json};
use tempfile::tempdir;

use crate::checkpointed;
use crate::database::{self, Pair, Table, pair};
use crate::topic::Topic;

fn kafka(name: &str, columns: &str, topic: &Topic, options: &str) -> String {
    let Topic { name: topic, brokers, .. } = topic;
    format!(
        "CREATE TABLE {name} ({columns}) WITH ('topic' = '{topic}', 'properties.bootstrap.servers' = '{brokers}',
         'scan.bounded.mode' = 'latest-offset', {options});"
    )
}

fn jdbc(name: &str, columns: &str, table: &Table) -> String {
    let url = database::url().replace("postgres://", "postgresql://");
    format!(
        "CREATE TABLE {name} ({columns}) WITH ('connector' = 'jdbc', 'url' = 'jdbc:{url}', 'table-name' = '{}');",
        table.name
    )
}

const PAIR: &str = "`key` STRING, `value` BIGINT";
const KEYED_PAIR: &str = "`key` STRING PRIMARY KEY NOT ENFORCED, `value` BIGINT";
const JSON: &str = "'connector' = 'kafka', 'format' = 'json'";
const UPSERTS: &str =
    "'connector' = 'upsert-kafka', 'key.format' = 'json', 'value.format' = 'json'";

/// The keys `k0` to `k2` have 34, 33 and 33 rows.
fn pairs() -> Topic {
    let topic = Topic::new(2);
    (0..2).for_each(|half| {
        topic.fill(
            half,
            (half * 50..half * 50 + 50).map(|n| json!({"key": format!("k{}", n % 3), "value": n})),
        )
    });
    topic
}

/// Runs them with checkpoints, in small batches.
fn run(statements: &[&str]) {
    let directory = tempdir().unwrap();
    let env = checkpointed(directory.path());
    env.set("parallelism.default", 2).set("chainring.batch-size", 4);
    env.sql().execute(&statements.concat()).unwrap();
    env.execute("sql").unwrap();
}

#[test]
#[ignore = "needs a broker and PostgreSQL"]
fn updates_and_deletes_pass_through_upsert_kafka_into_a_table() {
    let (input, counts, table) =
        (pairs(), Topic::new(2), Table::new("key text PRIMARY KEY, value int8"));
    let counts = kafka("counts", KEYED_PAIR, &counts, UPSERTS);
    let query =
        "INSERT INTO counts SELECT `key`, COUNT(*) FROM input GROUP BY `key` HAVING COUNT(*) < 34";
    run(&[&kafka("input", PAIR, &input, JSON), &counts, query]);
    run(&[&counts, &jdbc("stored", KEYED_PAIR, &table), "INSERT INTO stored SELECT * FROM counts"]);
    assert_eq!(table.rows::<Pair>(), [pair("k1", 33), pair("k2", 33)]);
}

#[test]
#[ignore = "needs a broker and PostgreSQL"]
fn a_table_with_another_key_than_the_query_ends_with_the_right_rows() {
    let (input, table) = (pairs(), Table::new("key text, value int8 PRIMARY KEY"));
    let stored = jdbc("stored", "`key` STRING, `value` BIGINT PRIMARY KEY NOT ENFORCED", &table);
    run(&[
        &kafka("input", PAIR, &input, JSON),
        &stored,
        "INSERT INTO stored SELECT 'n', COUNT(*) FROM input GROUP BY `key`",
    ]);
    assert_eq!(table.rows::<Pair>(), [pair("n", 33), pair("n", 34)]);
}

#[test]
#[ignore = "needs a broker"]
fn keys_and_metadata_are_read_and_written() {
    let (input, output) = (pairs(), Topic::new(1));
    let read = format!(
        "{PAIR}, p INT METADATA FROM 'partition' VIRTUAL, o BIGINT METADATA FROM 'offset' VIRTUAL"
    );
    let written = "k STRING, p INT, o BIGINT, `timestamp` TIMESTAMP_LTZ(3) METADATA";
    let options = format!(
        "{JSON}, 'key.format' = 'raw', 'key.fields' = 'k', 'value.fields-include' = 'EXCEPT_KEY'"
    );
    let query = "INSERT INTO output SELECT `key`, p, o, TO_TIMESTAMP_LTZ(1700000000, 0) FROM input WHERE `value` = 53";
    run(&[
        &kafka("input", &read, &input, JSON),
        &kafka("output", written, &output, &options),
        query,
    ]);
    let [message] = &output.messages()[..] else { panic!("there is one row") };
    assert_eq!(
        (message.key(), message.timestamp().to_millis()),
        (Some(&b"k2"[..]), Some(1_700_000_000_000))
    );
    assert_eq!(output.values::<Value>(), [json!({"p": 1, "o": 3})]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn rows_are_inserted_and_looked_up_with_their_types() {
    let table = Table::new(
        "name text, id int4, price numeric(6, 2), seen timestamp, day date, ok bool, tags text[]",
    );
    let items = jdbc(
        "items",
        "name STRING, id INT, price DECIMAL(6, 2), seen TIMESTAMP(3), `day` DATE, ok BOOLEAN, tags ARRAY<STRING>",
        &table,
    );
    let row = "('o''; --', 1, 2.50, TIMESTAMP '2024-02-29 01:02:03.004', DATE '1969-12-31', TRUE, ARRAY['a', 'b'])";
    run(&[
        &items,
        &format!("INSERT INTO items VALUES {row}, ('o''; --', 2, NULL, NULL, NULL, NULL, NULL)"),
    ]);

    let env = Env::new();
    let mut sql = env.sql();
    sql.execute(&items).unwrap();
    let query = "SELECT CAST(ROW(w.id, i.price, i.seen, i.`day`, i.ok, i.tags) AS STRING)
        FROM (SELECT *, PROCTIME() AS pt FROM (VALUES ('o''; --', 1), ('o''; --', 3)) v (name, id)) w
        LEFT JOIN items FOR SYSTEM_TIME AS OF w.pt i ON w.name = i.name AND w.id = i.id";
    let found = sql.query::<(String,)>(query).unwrap().map(|row| row.0).collect();
    env.execute("lookup").unwrap();
    assert_eq!(
        found.into_vec(),
        [
            "(1, 2.50, 2024-02-29 01:02:03.004, 1969-12-31, TRUE, [a, b])",
            "(3, NULL, NULL, NULL, NULL, NULL)"
        ]
    );
}
