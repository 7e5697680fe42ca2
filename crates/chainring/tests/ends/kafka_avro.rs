//! Avro messages, with the mock of a Schema Registry.

use std::process::Command;

use chainring::io::{ConfluentAvro, KafkaRecord, SchemaRegistry};
use chainring::prelude::*;
use chainring_connectors::rdkafka::Message;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::registry::Registry;
use crate::support::{env_with, eventually, sorted};
use crate::topic::Topic;
use crate::{fails, variable};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Sale {
    id: i64,
    at: Timestamp,
    price: f64,
    note: Option<String>,
    tags: Vec<String>,
}

fn sales() -> Vec<Sale> {
    let at = "2024-05-06T07:08:09.123Z".parse().unwrap();
    let first = Sale {
        id: -1 << 40,
        at,
        price: -12.5,
        note: Some("é".into()),
        tags: vec!["a".into(), String::new()],
    };
    vec![first, Sale { id: 2, at, price: 1.28, note: None, tags: vec![] }]
}

fn once() -> Env {
    env_with(&["restart-strategy.type=none", "parallelism.default=1"])
}

fn send(topic: &Topic, values: impl IntoIterator<Item = Vec<u8>>) {
    let env = once();
    let record = |value: Vec<u8>| {
        if value.is_empty() { KafkaRecord::default() } else { KafkaRecord::new(value) }
    };
    env.items(values).map(record).sink(topic.kafka().sink(&topic.name).encode(Ok));
    env.execute("send").unwrap();
}

fn confluent(
    direction: &str,
    registry: &Registry,
    topic: &Topic,
    arguments: Vec<String>,
) -> Vec<String> {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/ends/confluent.py");
    let mut python = Command::new(variable("CHAINRING_PYTHON"));
    python
        .args([script, direction, &registry.url, &topic.name])
        .args(arguments)
        .env("NO_PROXY", "127.0.0.1");
    let output = python.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().lines().map(str::to_owned).collect()
}

#[test]
#[ignore = "needs a broker and Python's confluent-kafka"]
fn our_bytes_are_those_of_confluents_serialisers() {
    let (registry, topic, env) = (Registry::start(), Topic::new(1), once());
    let format = ConfluentAvro::new(&SchemaRegistry::new(&registry.url)).decimal("price", 9, 2);
    env.items(sales()).sink(topic.kafka().sink(&topic.name).avro(format));
    env.execute("write").unwrap();
    let hex = |bytes: &[u8]| String::from_iter(bytes.iter().map(|byte| format!("{byte:02x}")));
    let ours = Vec::from_iter(topic.messages().iter().map(|it| hex(it.payload().unwrap())));
    let (subject, stored) = registry.state.lock().schemas[0].clone();
    assert_eq!(subject, format!("{}-value", topic.name));

    let read: Value =
        serde_json::from_str(&confluent("decode", &registry, &topic, ours.clone())[0]).unwrap();
    let expected = json!({"id": -1_i64 << 40, "at": "2024-05-06 07:08:09.123000+00:00", "price": "-12.50", "note": "é", "tags": ["a", ""]});
    assert_eq!(read, expected);

    // It registers the schema in a spelling of its own, so the ids may differ.
    let records = sales().into_iter().map(|sale| {
        json!({"id": sale.id, "at": sale.at, "price": sale.price.to_string(), "note": sale.note, "tags": sale.tags}).to_string()
    });
    let schema = stored["schema"].as_str().unwrap().to_owned();
    let theirs =
        confluent("encode", &registry, &topic, [schema].into_iter().chain(records).collect());
    let without_ids =
        |all: &[String]| Vec::from_iter(all.iter().map(|it| format!("{}{}", &it[..8], &it[10..])));
    assert_eq!(without_ids(&theirs), without_ids(&ours));

    let bytes = |hex: &String| {
        (0..hex.len())
            .step_by(2)
            .map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap())
            .collect()
    };
    send(&topic, theirs.iter().map(bytes));
    let env = once();
    let source =
        topic.kafka().source([&topic.name]).avro::<Sale>(&SchemaRegistry::new(&registry.url));
    let all = env.source(source.bounded()).collect();
    env.execute("read").unwrap();
    assert_eq!(all.into_vec(), [sales(), sales()].concat());
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Count {
    n: i64,
    #[serde(default)]
    added: bool,
}

fn record(fields: Value) -> Value {
    json!({"schema": json!({"type": "record", "name": "Count", "fields": fields}).to_string()})
}

fn message(id: u8, body: &[u8]) -> Vec<u8> {
    [&[0, 0, 0, 0, id], body].concat()
}

#[test]
#[ignore = "needs a broker"]
fn each_message_is_read_by_its_own_schema_and_a_bad_one_is_named() {
    let (registry, topic) = (Registry::start(), Topic::new(1));
    let old = registry.add("a", record(json!([{"name": "n", "type": "int", "default": null}])));
    registry.add(
        "unit/x",
        json!({"schema": r#"{"type": "enum", "name": "my-co.Unit", "symbols": ["M", "KG"]}"#}),
    );
    let mut new = record(
        json!([{"name": "größe", "type": "my-co.Unit"}, {"name": "added", "type": "boolean"}, {"name": "n", "type": "long"}]),
    );
    new["references"] = json!([{"name": "my-co.Unit", "subject": "unit/x", "version": 1}]);
    let new = registry.add("a", new);
    let wrong = registry.add("a", record(json!([{"name": "n", "type": "string"}])));
    let protobuf = registry.add("b", json!({"schema": "syntax", "schemaType": "PROTOBUF"}));
    let bad = [
        message(99, &[2]),
        message(wrong, b"\x02x"),
        message(protobuf, &[0]),
        b"{}".to_vec(),
        message(old, &[2, 2]),
        message(wrong, &[0xFE, 0xFF, 0xFF, 0xFF, 0x0F]),
    ];
    send(
        &topic,
        [message(old, &[2]), Vec::new()]
            .into_iter()
            .chain(bad)
            .chain([message(new, &[2, 1, 4]), message(old, &[6])]),
    );

    let (env, client) = (once(), SchemaRegistry::new(&registry.url).login("me", "p@ss/word"));
    let counts = env.source(topic.kafka().source([&topic.name]).avro::<Count>(&client).bounded());
    let (rejected, counts) = (counts.errors().collect(), counts.collect());
    env.execute("read").unwrap();
    assert_eq!(
        Vec::from_iter(counts.map(|it| (it.n, it.added))),
        [(1, false), (2, true), (3, false)]
    );
    let causes = [
        "no schema 99",
        r#"field "n": invalid type"#,
        "in PROTOBUF",
        "wire format",
        "more bytes",
        "claims 2147483647 bytes",
    ];
    let rejected = rejected.into_vec();
    assert_eq!(rejected.len(), causes.len());
    for ((offset, bad), cause) in (2..).zip(rejected).zip(causes) {
        assert!(
            bad.reason.contains(cause) && bad.origin == Some(format!("{}-0@{offset}", topic.name)),
            "{bad:?}"
        );
    }
    let state = registry.state.lock();
    assert_eq!(state.requests.iter().filter(|it| **it == format!("/schemas/ids/{old}")).count(), 1);
    assert_eq!(state.login.as_deref(), Some("Basic bWU6cEBzcy93b3Jk"));
    assert!(!format!("{client:?}").contains("word"));
}

#[test]
#[ignore = "needs a broker"]
fn a_registry_that_is_down_delays_records_and_no_checkpoint() {
    let (registry, topic, directory) =
        (Registry::start(), Topic::new(1), tempfile::tempdir().unwrap());
    let [first, second] =
        ["int", "long"].map(|it| registry.add("a", record(json!([{"name": "n", "type": it}]))));
    let (env, seen) = (
        crate::checkpointed(directory.path()),
        std::sync::Arc::new(parking_lot::Mutex::new(Vec::new())),
    );
    let source =
        topic.kafka().source([&topic.name]).avro::<Count>(&SchemaRegistry::new(&registry.url));
    let (log, counts) = (seen.clone(), || seen.lock().clone());
    env.source(source).skip_errors().for_each(move |count| log.lock().push(count.n));
    let job = env.start("outage").unwrap();
    send(&topic, [message(first, &[2])]);
    eventually("the first arrives", || counts() == [1]);

    for (status, requests) in [(503, 5), (404, 7)] {
        registry.state.lock().failure = Some(status);
        if status == 503 {
            send(&topic, [message(first, &[4]), message(second, &[6]), message(first, &[8])]);
        }
        eventually("it tries again", || registry.state.lock().requests.len() >= requests);
    }
    job.control().checkpoint().unwrap();
    assert_eq!(counts(), [1, 2]);
    registry.state.lock().failure = None;
    eventually("all arrive", || counts().len() >= 4);
    assert_eq!(counts(), [1, 2, 3, 4]);
    job.control().cancel();
    job.wait().unwrap();
}

#[test]
#[ignore = "needs a broker"]
fn a_sink_waits_for_the_registry_and_a_refusal_fails_the_job() {
    let (registry, topic) = (Registry::start(), Topic::new(1));
    let client = SchemaRegistry::new(&registry.url);
    let writing = || {
        let env = once();
        env.items([Count { n: 1, added: true }])
            .sink(topic.kafka().sink(&topic.name).avro(&client));
        env
    };
    registry.state.lock().failure = Some(500);
    std::thread::scope(|scope| {
        scope.spawn(|| writing().execute("waits").unwrap());
        eventually("it tries again", || registry.state.lock().requests.len() >= 2);
        registry.state.lock().failure = None;
    });
    assert_eq!(
        sorted(topic.messages().iter().map(|it| it.payload().unwrap().to_vec())),
        [message(1, &[2, 1])]
    );

    registry.state.lock().failure = Some(409);
    fails(writing().execute("incompatible"), &["refuses the sink's schema", "409", "out of order"]);
    registry.state.lock().failure = Some(401);
    let env = once();
    env.source(topic.kafka().source([&topic.name]).avro::<Count>(&client).bounded())
        .skip_errors()
        .for_each(drop);
    fails(env.execute("no login"), &["needs a login"]);
}
