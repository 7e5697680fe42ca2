//! The program's own functions, and tables for lookups.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use chainring::aggregate::Sum;
use chainring::prelude::*;
use chainring::testing::Harness;
use chainring_sql::{Connector, Lookup, Packed, Table, TableLookup, Value};

use super::{changes, fed};

#[test]
fn only_an_option_takes_null() {
    let env = Env::new();
    let mut sql = env.sql();
    sql.scalar_function("plus", |a: i64, b: Option<i64>| a + b.unwrap_or(100));
    let query = "SELECT plus(a, b), 0 FROM (VALUES (1, 2), (1, CAST(NULL AS INT)), (CAST(NULL AS INT), 2)) t (a, b)";
    let sums = sql.query::<(Option<i64>, i32)>(query).unwrap().map(|row| row.0).collect();
    env.execute("plus").unwrap();
    assert_eq!(sums.into_vec(), [Some(3), Some(101), None]);
}

#[test]
fn a_table_function_gives_any_number_of_rows() {
    let (env, mut sql, feed) = fed(&[]);
    sql.table_function("words", |line: String| {
        Vec::from_iter(line.split_whitespace().map(str::to_owned).zip(1_i64..))
    });
    let query = "SELECT COALESCE(word, 'none'), COALESCE(place, 0) FROM events LEFT JOIN LATERAL TABLE(words(k)) AS t (word, place) ON TRUE";
    let mut words = sql.changelog(query).unwrap().collect();
    feed.send(&mut Harness::new(env).unwrap(), &[("to be", 0, 0), ("", 0, 0)]);
    assert_eq!(changes(&mut words), ["+I to 1", "+I be 2", "+I none 0"]);
}

#[test]
fn an_aggregate_works_in_windows_and_on_updates() {
    let (env, mut sql, feed) = fed(&[]);
    sql.aggregate_function("squares", Sum(|n: &i64| n * n));
    sql.aggregate_function("products", Sum(|(a, b): &(i64, i64)| a * b));
    let updated = "SELECT 'all', squares(n) FROM (SELECT SUM(n) AS n FROM events GROUP BY k)";
    let merged = "SELECT k, products(n, `second`) FROM SESSION(TABLE events PARTITION BY k, DESCRIPTOR(ts), INTERVAL '5' SECOND) GROUP BY k, window_start, window_end";
    let [mut updated, mut merged] =
        [updated, merged].map(|it| sql.changelog(it).unwrap().collect());
    let mut job = Harness::new(env).unwrap().restore_after_every_step();
    feed.send(&mut job, &[("b", 2, 1), ("a", 1, 2), ("a", 2, 3)]);
    job.finish().unwrap();
    assert_eq!(changes(&mut updated).pop().unwrap(), "+U all 13");
    assert_eq!(changes(&mut merged), ["+I b 2", "+I a 8"]);
}

/// Each key but `none` has one row, whose value counts the keys that were asked for until then.
#[derive(Clone, Default)]
struct Counting(Arc<AtomicUsize>);

impl Connector for Counting {
    fn check(&self, _: &Table) -> chainring_sql::Result {
        Ok(())
    }

    fn lookup(&self, table: &Table, _: &[usize]) -> chainring_sql::Result<TableLookup> {
        let this = self.clone();
        TableLookup::new(table, move |_| Ok(Box::new(this.clone())))
    }
}

impl Lookup for Counting {
    fn find(&mut self, keys: &[Packed]) -> Fallible<Vec<Vec<Packed>>> {
        let rows = |key: &Packed| {
            let asked = Value::Int(self.0.fetch_add(1, Ordering::Relaxed) as i64 + 1);
            Vec::from_iter(
                (key.value(0).text() != "none").then(|| Packed::of([key.value(0), asked])),
            )
        };
        Ok(keys.iter().map(rows).collect())
    }
}

#[test]
fn a_lookup_is_cached_only_if_asked_and_only_for_so_long() {
    let cached =
        ", 'lookup.cache' = 'PARTIAL', 'lookup.partial-cache.expire-after-write' = '1 min'";
    let cases = [
        ("", ["+I a 1", "+I none -1", "+I a 3", "+I a 4"]),
        (cached, ["+I a 1", "+I none -1", "+I a 1", "+I a 3"]),
    ];
    for (options, expected) in cases {
        let (env, mut sql, feed) = fed(&[]);
        sql.session().add_connector("counting", Arc::new(Counting::default()));
        sql.execute(&format!(
            "CREATE TABLE side (k STRING, asked BIGINT) WITH ('connector' = 'counting'{options})"
        ))
        .unwrap();
        let query = "SELECT e.k, COALESCE(s.asked, -1) FROM (SELECT k, PROCTIME() AS pt FROM events) e LEFT JOIN side FOR SYSTEM_TIME AS OF e.pt s ON e.k = s.k";
        let mut rows = sql.changelog(query).unwrap().collect();
        let mut job = Harness::new(env).unwrap();
        feed.send(&mut job, &[("a", 0, 0), ("none", 0, 0), ("a", 0, 0)]);
        job.advance(minutes(2)).unwrap();
        feed.send(&mut job, &[("a", 0, 0)]);
        assert_eq!(changes(&mut rows), expected);
    }
}
