//! What becomes of rows that differ in their fields, and of rows for a table that changes.

use chainring::io::Postgres;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tempfile::tempdir;

use crate::database::{Pair, Table, pair, sql, url, write};
use crate::support::eventually;
use crate::{checkpointed, fails, fails_for_good};

#[test]
#[ignore = "needs PostgreSQL"]
fn a_field_that_a_map_lacks_gets_its_default_whatever_came_before() {
    let table = Table::new("id int, a int DEFAULT 7, b int NOT NULL DEFAULT 8, c int");
    let rows = json!([{"id": 1}, {"id": 2, "a": null, "b": 0, "c": 0}, {"id": 3}, {}]);
    write(rows.as_array().unwrap().clone(), table.sink()).unwrap();
    let found = sql(&format!("SELECT * FROM {} ORDER BY 1", table.name));
    assert_eq!(found, ["1|7|8|", "2||0|0", "3|7|8|", "|7|8|"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_upsert_of_maps_sets_just_the_fields_that_each_has_in_their_order() {
    let table = Table::new("id int PRIMARY KEY, a int DEFAULT -1, b int, c int");
    let (mut random, directory) = (fastrand::Rng::with_seed(1), tempdir().unwrap());
    let mut expected =
        Vec::from_iter((0..40).map(|id| json!({"id": id, "a": -1, "b": null, "c": null})));
    let rows = Vec::from_iter((0..200).map(|n| {
        let id = if n < 40 { n } else { random.usize(..40) };
        let mut row = json!({"id": id});
        for field in ["a", "b", "c"].into_iter().filter(|_| random.bool()) {
            (row[field], expected[id][field]) = (n.into(), n.into());
        }
        row
    }));
    let env = checkpointed(directory.path());
    env.items(rows).sink(table.sink().upsert(["id"]));
    env.execute("maps").unwrap();
    let mut found = table.rows::<Value>();
    found.sort_by_key(|row| row["id"].as_u64());
    assert_eq!(found, expected);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_array_keeps_numbers_that_are_not_finite() {
    #[derive(Clone, Serialize, Deserialize)]
    struct Arrays {
        flat: Vec<Option<f64>>,
        nested: Vec<[f32; 2]>,
    }
    let table = Table::new("flat float8[], nested numeric[]");
    let flat = vec![Some(f64::NAN), None, Some(f64::NEG_INFINITY)];
    write([Arrays { flat, nested: vec![[0.1, f32::NAN]] }], table.sink()).unwrap();
    assert_eq!(sql(&format!("TABLE {}", table.name)), ["{NaN,NULL,-Infinity}|{{0.1,NaN}}"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_number_that_json_cannot_hold_does_not_become_null() {
    #[derive(Clone, Serialize, Deserialize)]
    struct Readings {
        values: Vec<f64>,
    }
    for kind in ["jsonb", "jsonb[]"] {
        let table = Table::new(&format!("\"values\" {kind}"));
        let readings = Readings { values: vec![1.0, f64::NAN] };
        fails(write([readings], table.sink()), &["\"values\"", "JSON has no NaN"]);
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_upsert_follows_its_table_through_a_change_of_types() {
    let table = Table::new("id int PRIMARY KEY, price numeric(4, 1), amount smallint");
    let (name, directory) = (&table.name, tempdir().unwrap());
    let env = checkpointed(directory.path());
    let (input, rows) = env.channel(1);
    rows.sink(table.sink().upsert(["id"]));
    let job = env.start("altered").unwrap();
    input.send(json!({"id": 1, "price": 1.5, "amount": 1})).unwrap();
    eventually("the sink has it", || job.report().records_written() == 1);
    job.checkpoint().unwrap();
    eventually("it has arrived", || !table.rows::<Value>().is_empty());
    sql(&format!("ALTER TABLE {name} ALTER price TYPE numeric(6, 3), ALTER amount TYPE int"));
    input.send(json!({"id": 2, "price": 1.125, "amount": 1})).unwrap();
    input.send(json!({"id": 3, "price": 2, "amount": 100_000})).unwrap();
    drop(input);
    job.wait().unwrap();
    let found = sql(&format!("SELECT * FROM {name} ORDER BY 1"));
    assert_eq!(found, ["1|1.500|1", "2|1.125|1", "3|2.000|100000"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_upsert_leaves_a_column_of_a_domain_to_its_default() {
    let domain = crate::unique("domain");
    sql(&format!("CREATE DOMAIN {domain} AS int NOT NULL"));
    let table = Table::new(&format!("key text PRIMARY KEY, value bigint, more {domain} DEFAULT 5"));
    write([pair("a", 1)], table.sink().upsert(["key"])).unwrap();
    assert_eq!(sql(&format!("TABLE {}", table.name)), ["a|1|5"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_statement_timeout_does_not_cancel_a_long_write() {
    let table = Table::new("key text, value bigint, slow text DEFAULT pg_sleep(0.6)::text");
    let url = format!("{}?options=-cstatement_timeout%3D500", url());
    write([pair("a", 1)], Postgres::new(url, &table.name)).unwrap();
    assert_eq!(table.rows::<Pair>(), [pair("a", 1)]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_row_that_the_server_refuses_ends_the_job_and_can_be_set_aside() {
    let parents = Table::new("value bigint PRIMARY KEY");
    sql(&format!("INSERT INTO {} SELECT generate_series(0, 98)", parents.name));
    for upserts in [false, true] {
        let table = Table::new(&format!(
            "key text PRIMARY KEY, value bigint CONSTRAINT lucky CHECK (value <> 13) \
             REFERENCES {} DEFERRABLE INITIALLY DEFERRED",
            parents.name
        ));
        let (aside, directory) = (Table { name: crate::unique("aside") }, tempdir().unwrap());
        let pairs = || (0..100).map(|n| pair(&format!("\t\\N{n:02}"), n));
        let job = |sink: Postgres| {
            let env = checkpointed(directory.path());
            env.items(pairs()).sink(if upserts { sink.upsert(["key"]) } else { sink });
            env
        };
        fails_for_good(job(table.sink()), &["lucky", "set_aside"]);
        for _ in 0..2 {
            job(table.sink().set_aside(&aside.name)).execute("aside").unwrap();
        }
        let taken = pairs().filter(|it| ![13, 99].contains(&it.value));
        assert_eq!(table.rows::<Pair>(), Vec::from_iter(taken));
        let refused = sql(&format!(
            "SELECT target = '{}', fields, error ~ 'lucky|foreign key' FROM {} ORDER BY 2",
            table.name, aside.name
        ));
        let line = |n| format!(r#"t|{{"key": "\t\\N{n}", "value": "{n}"}}|t"#);
        assert_eq!(refused, [13, 99].map(line));
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_row_waits_for_a_parent_that_another_sink_is_committing() {
    for sets_aside in [false, true] {
        let (parents, tries) = (Table::new("value bigint PRIMARY KEY"), crate::unique("tries"));
        // A sequence outlives a rollback, so it shows that the row has been tried.
        sql(&format!("CREATE SEQUENCE {tries}"));
        let columns = format!("try bigint DEFAULT nextval('{tries}'), key text, value bigint");
        let table = Table::new(&format!("{columns} REFERENCES {}", parents.name));
        let aside = Table { name: crate::unique("aside") };
        let sink = if sets_aside { table.sink().set_aside(&aside.name) } else { table.sink() };
        let job = std::thread::spawn(move || write(vec![pair("child", 1)], sink).map(drop));
        eventually("it is tried", || sql(&format!("SELECT is_called FROM {tries}")) == ["t"]);
        sql(&format!("INSERT INTO {} VALUES (1)", parents.name));
        job.join().unwrap().unwrap();
        assert_eq!(sql(&format!("SELECT key FROM {}", table.name)), ["child"]);
    }
}
