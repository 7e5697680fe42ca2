use std::collections::BTreeMap;

use chainring::io::Postgres;
use chainring::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tempfile::tempdir;

use crate::database::{Pair, Table, pair, sql, url, write};
use crate::{checkpointed, fails, unique};

#[test]
#[ignore = "needs PostgreSQL"]
fn every_kind_of_field_arrives_as_it_was() {
    #[derive(Clone, Serialize, Deserialize)]
    enum Mood {
        Glad,
    }
    #[derive(Clone, Serialize, Deserialize)]
    struct Wide {
        flag: bool,
        huge: u128,
        float: f64,
        text: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        nothing: Option<i16>,
        time: Timestamp,
        millis: i64,
        mood: Mood,
        id: String,
        bytes: Vec<u8>,
        list: Vec<Option<String>>,
        nested: (u8, String),
    }
    let table = Table::new(
        "nested jsonb, list text[], bytes bytea, id uuid, mood varchar(4), millis timestamp, \
         time timestamptz, nothing smallint, text text, float float8, huge numeric, flag bool, \
         serial serial",
    );
    let (text, id) = ("tab\t'é\"\\N\r\n\\.\n);--", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11");
    let wide = Wide {
        flag: true,
        huge: u64::MAX.into(),
        float: f64::NEG_INFINITY,
        text: text.into(),
        nothing: None,
        time: Timestamp::from_millis(1_553_372_469_500),
        millis: -1,
        mood: Mood::Glad,
        id: id.into(),
        bytes: vec![0, 92, 255],
        list: vec![Some(text.into()), None, Some("NULL".into())],
        nested: (1, text.into()),
    };
    write([wide], table.sink()).unwrap();
    let mut row: Value = table.rows().remove(0);
    let time = row["time"].take().as_str().unwrap().parse::<Timestamp>().unwrap();
    assert_eq!(time.as_millis(), 1_553_372_469_500);
    let expected = json!({
        "flag": true, "huge": u64::MAX, "float": "-Infinity", "text": text, "nothing": null,
        "time": null, "millis": "1969-12-31T23:59:59.999", "mood": "Glad", "id": id,
        "bytes": "\\x005cff", "list": [text, null, "NULL"], "nested": [1, text], "serial": 1,
    });
    assert_eq!(row, expected);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn names_are_quoted_and_a_map_may_bring_new_fields() {
    let schema = unique("Schema");
    let name = format!(r#""{schema}"."a ""b""; c""#);
    sql(&format!(
        r#"CREATE SCHEMA "{schema}"; CREATE TABLE {name} ("end" int UNIQUE, "x""y" int)"#
    ));
    let rows = [vec![("end", 1)], vec![("end", 2), ("x\"y", 3)], vec![("end", 4)]];
    let rows = rows.map(|it| BTreeMap::from_iter(it.into_iter().map(|(k, v)| (k.to_owned(), v))));
    let sink = Postgres::new(url(), format!(r#"{schema}.a "b"; c"#));
    for sink in [sink.clone(), sink.upsert(["end"])] {
        write(rows.clone(), sink).unwrap();
        assert_eq!(sql(&format!("SELECT * FROM {name} ORDER BY 1")), ["1|", "2|3", "4|"]);
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_last_record_for_a_key_wins_an_upsert() {
    let (table, directory) = (Table::new("key text PRIMARY KEY, value bigint"), tempdir().unwrap());
    write([pair("a", -1), pair("z", -1)], table.sink()).unwrap();
    let env = checkpointed(directory.path());
    let records = (0..3000).map(|number| pair(["a", "b"][number as usize % 2], number));
    env.items(records).sink(table.sink().upsert(["key"]));
    env.execute("upsert").unwrap();
    assert_eq!(table.rows::<Pair>(), [pair("a", 2998), pair("b", 2999), pair("z", -1)]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_table_that_does_not_fit_is_refused_before_any_record() {
    let refused = |sink, words: &[&str]| fails(write::<Pair>([], sink), words);
    let table = Table::new("key text, value bigint");
    let misspelt = format!("{}s", table.name);
    refused(Postgres::new(url(), &misspelt), &[&misspelt, "Did you mean"]);
    refused(table.sink().upsert(["key"]), &[&table.name, "no unique"]);
    refused(table.sink().upsert(["id"]), &["no column \"id\""]);
    for (columns, words) in [
        ("key text, valeu bigint", &["no column \"value\"", "Did you mean \"valeu\""][..]),
        ("key integer, value bigint", &["\"key\" is integer", "the field is text"]),
        ("key text, value bool", &["\"value\" is boolean", "an integer"]),
        ("key text, value bigint, more text NOT NULL", &["\"more\" needs a value"]),
    ] {
        refused(Table::new(columns).sink(), words);
    }
    fails(write::<(u8, u8)>([], table.sink()), &["named fields"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_value_that_does_not_fit_never_gets_into_a_checkpoint() {
    let (table, directory) = (Table::new("key varchar(2), value smallint"), tempdir().unwrap());
    let run = |record| {
        let env = checkpointed(directory.path());
        env.items([record]).sink(table.sink());
        env.execute("misfit")
    };
    fails(run(pair("a", 32_768)), &["\"value\"", "32768 is out of its range"]);
    fails(run(pair("abc", 1)), &["\"key\"", "3 characters"]);
    fails(run(pair("\0", 1)), &["\"key\"", "NUL"]);
    run(pair("éé", -32_768)).unwrap();
    assert_eq!(table.rows::<Pair>(), [pair("éé", -32_768)]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_sink_refuses_the_numbers_and_uuids_that_the_server_would() {
    let id = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11";
    for (column, taken, refused) in [
        ("real", json!([0.0, -3e38, 1e-40]), json!([4e38, 1e-50])),
        ("numeric(4, 2)", json!([99, -99.994, "99.99"]), json!([100, -99.996, "1e2", "x"])),
        ("smallint[]", json!([[], [[1, null], [2, 3]]]), json!([[1, 40_000], ["x"], 1])),
        ("varchar(2)[]", json!([["a\"", 1]]), json!([["abc"]])),
        ("timestamptz[]", json!([[0, "2019-03-23T20:21:09Z"]]), json!([["soon"]])),
        ("numeric(2, -1)", json!([994]), json!([996])),
        ("numeric(30)", json!(["9".repeat(30)]), json!([2e30])),
        ("uuid", json!([format!("{{{id}}}"), id.replace('-', "")]), json!(["", id[1..]])),
    ] {
        let table = Table::new(&format!("it {column}"));
        let rows = |values: Value| {
            Vec::from_iter(values.as_array().unwrap().iter().map(|it| json!({"it": it})))
        };
        write(rows(taken), table.sink()).unwrap();
        for row in rows(refused) {
            fails(write([row], table.sink()), &["column \"it\" is", ", but"]);
        }
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn rows_that_a_constraint_refuses_are_written_once_it_is_dropped() {
    let table = Table::new("key text, value bigint CONSTRAINT positive CHECK (value > 0)");
    let directory = tempdir().unwrap();
    let run = || {
        let env = checkpointed(directory.path());
        env.items([pair("a", 1), pair("b", 0)]).sink(table.sink());
        env.execute("constraint")
    };
    fails(run(), &["positive", "(b, 0)"]);
    sql(&format!("ALTER TABLE {} DROP CONSTRAINT positive", table.name));
    run().unwrap();
    run().unwrap();
    assert_eq!(table.rows::<Pair>(), [pair("a", 1), pair("b", 0)]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_lost_connection_is_made_again_without_a_restart() {
    let (table, directory) = (Table::new("key text, value bigint"), tempdir().unwrap());
    let env = checkpointed(directory.path());
    let (input, pairs) = env.channel(1);
    pairs.sink(Postgres::new(
        format!("{}?application_name={}&keepalives_count=2", url(), table.name),
        &table.name,
    ));
    let job = env.start("reconnect").unwrap();
    job.checkpoint().unwrap();
    let name = &table.name;
    let cut =
        "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE application_name";
    assert_eq!(sql(&format!("{cut} = '{name}'")), ["t"]);
    input.send(pair("a", 1)).unwrap();
    drop(input);
    job.wait().unwrap();
    assert_eq!(table.rows::<Pair>(), [pair("a", 1)]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_role_needs_only_the_privileges_that_the_manual_names() {
    let (table, role) = (Table::new("key text, value bigint"), unique("role"));
    let run = |url: &str| {
        let directory = tempdir().unwrap();
        let env = checkpointed(directory.path());
        env.items([pair("a", 1)]).sink(Postgres::new(url, &table.name));
        env.execute("privileges")
    };
    run(&url()).unwrap();
    sql(&format!(
        "SET password_encryption = 'scram-sha-256'; CREATE ROLE {role} LOGIN PASSWORD 'a@b'; \
         GRANT SELECT, INSERT, UPDATE ON chainring_commits TO {role}"
    ));
    let place = url().split_once('@').unwrap().1.to_owned();
    let url = format!("postgres://{role}:a%40b@{place}?connect_timeout=100");
    fails(run(&url), &["permission denied", &table.name]);
    sql(&format!("GRANT INSERT ON {} TO {role}", table.name));
    run(&url).unwrap();
    assert_eq!(table.rows::<Pair>().len(), 2);
}
