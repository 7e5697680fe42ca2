use chainring_connectors::{Change, DebeziumColumns, DebeziumJson, EpochUnit, Timestamp};
use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::driver::{Folder, read, records};
use crate::rows::{sale, write};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Order {
    id: u32,
    price: Decimal,
    rate: f64,
    placed: Timestamp,
    paid: Timestamp,
    due: jiff::civil::Date,
    opens: String,
    photo: Vec<u8>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Key {
    id: u32,
}

fn order() -> Order {
    Order {
        id: 1,
        price: "-12.34".parse().unwrap(),
        rate: 0.125,
        placed: "1971-02-03T04:05:06.789Z".parse().unwrap(),
        paid: "2024-01-01T11:00:00Z".parse().unwrap(),
        due: jiff::civil::date(2024, 1, 1),
        opens: "09:30:00".to_owned(),
        photo: vec![0xFF, 1],
    }
}

fn row() -> Value {
    json!({
        "id": 1, "price": "+y4=", "rate": {"scale": 3, "value": "fQ=="}, "placed": 34_401_906_789_000_i64,
        "paid": "2024-01-01T12:00:00.000000+01:00", "due": 19723, "opens": 34_200_000_000_i64, "photo": "/wE=",
        "essay": "__debezium_unavailable_value",
    })
}

fn schema() -> Value {
    let columns = json!([
        {"field": "id", "type": "int32"},
        {"field": "price", "type": "bytes", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}},
        {"field": "rate", "type": "struct", "name": "io.debezium.data.VariableScaleDecimal",
            "fields": [{"field": "scale", "type": "int32"}, {"field": "value", "type": "bytes"}]},
        {"field": "placed", "type": "int64", "name": "io.debezium.time.MicroTimestamp"},
        {"field": "paid", "type": "string", "name": "io.debezium.time.ZonedTimestamp"},
        {"field": "due", "type": "int32", "name": "io.debezium.time.Date"},
        {"field": "opens", "type": "int64", "name": "io.debezium.time.MicroTime"},
        {"field": "photo", "type": "bytes"},
    ]);
    let side = |side| json!({"field": side, "type": "struct", "fields": columns});
    json!({"type": "struct", "fields": [side("before"), side("after")]})
}

fn events() -> [Value; 7] {
    let event = |op, before: Value, after: Value| json!({"before": before, "after": after, "source": {"db": "shop"}, "op": op, "ts_ms": 1});
    [
        event("r", Value::Null, row()),
        event("c", Value::Null, row()),
        event("u", Value::Null, row()),
        event("u", row(), row()),
        event("d", json!({"id": 1, "price": null}), Value::Null),
        Value::Null,
        json!({"op": "m", "message": {}}),
    ]
}

fn changes() -> [Change<Order, Key>; 5] {
    let update = |before| Change::Update { before, after: order() };
    [
        Change::Insert(order()),
        Change::Insert(order()),
        update(None),
        update(Some(Key { id: 1 })),
        Change::Delete(Key { id: 1 }),
    ]
}

fn lines(events: impl IntoIterator<Item = Value>) -> String {
    events.into_iter().map(|event| format!("{event}\n")).collect()
}

#[test]
fn the_schema_says_what_decimals_and_times_mean() {
    let folder = Folder::new();
    let path = folder
        .file("t", lines(events().map(|payload| json!({"schema": schema(), "payload": payload}))));
    assert_eq!(records(DebeziumJson::<Order, Key>::new(path)), changes());
}

#[test]
fn without_a_schema_the_user_says_it() {
    let folder = Folder::new();
    let source = || DebeziumJson::<Order, Key>::new(folder.file("t", lines(events())));
    let columns = DebeziumColumns::new()
        .decimal("price", 2)
        .timestamp("placed", EpochUnit::Micros)
        .date("due");
    assert_eq!(
        records(source().columns(columns.time("opens", EpochUnit::Micros).bytes("photo"))),
        changes()
    );
    let complaints = read(source()).complaints();
    assert!(
        complaints.len() == 4 && complaints[0].contains("needs `DebeziumColumns`"),
        "{complaints:?}"
    );
}

#[test]
fn a_json_column_is_json_and_a_tinyint_is_a_bool() {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Account {
        settings: Value,
        is_active: bool,
    }
    let folder = Folder::new();
    let event = json!({"op": "c", "after": {"settings": r#"{"theme": [1]}"#, "is_active": 1}});
    let source = DebeziumJson::<Account>::new(folder.file("t", lines([event])));
    assert_eq!(
        records(source.columns(DebeziumColumns::new().json("settings"))),
        [Change::Insert(Account { settings: json!({"theme": [1]}), is_active: true })]
    );
}

#[test]
fn the_placeholder_of_a_large_value_is_never_taken_for_the_value() {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Large {
        large: Value,
    }
    let text = "__debezium_unavailable_value";
    let spellings = [
        json!([text]),
        json!(text.as_bytes()),
        json!("X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=="),
        json!(json!({text: text}).to_string()),
    ];
    let folder = Folder::new();
    let events = spellings.map(|large| json!({"op": "u", "after": {"large": large}}));
    let read = read(DebeziumJson::<Large>::new(folder.file("t", lines(events))));
    assert_eq!(read.records, []);
    assert_eq!(read.complaints().iter().filter(|it| it.contains("REPLICA IDENTITY")).count(), 4);
}

#[test]
fn what_is_no_change_or_lacks_a_value_is_rejected_with_the_cause() {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Essay {
        essay: String,
    }
    let folder = Folder::new();
    let events = [
        json!({"op": "u", "after": row()}),
        json!({"op": "t"}),
        row(),
        json!({"op": "d", "before": {"essay": null}}),
        json!({"op": "d"}),
    ];
    let complaints = read(DebeziumJson::<Essay>::new(folder.file("t", lines(events)))).complaints();
    let causes =
        ["REPLICA IDENTITY", "truncated", "no `op`", "a type for its key", "no row in `before`"];
    assert_eq!(complaints.len(), causes.len());
    for ((line, complaint), cause) in (1..).zip(&complaints).zip(causes) {
        assert!(
            complaint.starts_with(&format!("t:{line}: ")) && complaint.contains(cause),
            "{complaint}"
        );
    }
}

#[test]
fn written_changes_come_back() {
    let folder = Folder::new();
    write(DebeziumJson::new(folder.path("")), changes());
    assert_eq!(records(DebeziumJson::<Order, Key>::new(folder.path(""))), changes());
    let update = Change::Update { before: Some(sale(1, "DE")), after: sale(2, "DE") };
    assert_eq!(
        Vec::from_iter(update.split_if(|old, new| old.id != new.id)),
        [Change::Delete(sale(1, "DE")), Change::Insert(sale(2, "DE"))]
    );
}
