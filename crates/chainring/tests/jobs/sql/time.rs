//! What the corpus cannot have, as it depends on a clock or on the order of arrival.

use std::collections::HashMap;
use std::io::Write;

use chainring::prelude::*;
use chainring::testing::Harness;

use super::{changes, fed};

const NOTHING: [&str; 0] = [];

#[test]
fn a_window_drops_and_counts_late_rows() {
    let (env, mut sql, feed) = fed(&[]);
    let query = "SELECT k, SUM(n) FROM TUMBLE(TABLE events, DESCRIPTOR(ts), INTERVAL '10' SECOND) GROUP BY k, window_start, window_end";
    let mut sums = sql.changelog(query).unwrap().collect();
    let mut job = Harness::new(env).unwrap().restore_after_every_step();
    feed.send(&mut job, &[("a", 1, 5), ("a", 2, 9), ("a", 4, 3)]);
    assert_eq!(changes(&mut sums), NOTHING);
    feed.send(&mut job, &[("a", 8, 15), ("a", 16, 9), ("b", 32, 2), ("a", 64, 12)]);
    assert_eq!(changes(&mut sums), ["+I a 7"]);
    let report = job.finish().unwrap();
    assert_eq!(changes(&mut sums), ["+I a 72"]);
    assert_eq!(report.operators.iter().map(|it| it.late_records).sum::<u64>(), 2);
}

#[test]
fn a_late_row_still_counts_in_the_hopping_windows_that_are_open() {
    let (env, mut sql, feed) = fed(&[]);
    let query = "SELECT k, SUM(n) FROM HOP(TABLE events, DESCRIPTOR(ts), INTERVAL '5' SECOND, INTERVAL '10' SECOND) GROUP BY k, window_start, window_end";
    let mut sums = sql.changelog(query).unwrap().collect();
    let mut job = Harness::new(env).unwrap().restore_after_every_step();
    feed.send(&mut job, &[("a", 1, 6), ("a", 2, 11), ("a", 4, 7)]);
    job.finish().unwrap();
    assert_eq!(changes(&mut sums), ["+I a 1", "+I a 7", "+I a 2"]);
}

#[test]
fn over_drops_a_row_behind_the_watermark() {
    let (env, mut sql, feed) = fed(&[]);
    let mut sums =
        sql.changelog("SELECT k, SUM(n) OVER (ORDER BY ts) FROM events").unwrap().collect();
    let mut job = Harness::new(env).unwrap().restore_after_every_step();
    feed.send(&mut job, &[("a", 1, 5), ("b", 2, 9), ("c", 4, 7), ("d", 8, 10)]);
    job.finish().unwrap();
    assert_eq!(changes(&mut sums), ["+I a 1", "+I b 3", "+I d 11"]);
}

#[test]
fn a_window_in_processing_time_follows_the_clock() {
    let (env, mut sql, feed) = fed(&[("table.local-time-zone", "UTC")]);
    sql.execute("CREATE VIEW seen AS SELECT k, n, PROCTIME() AS pt FROM events").unwrap();
    let query = "SELECT k, SUM(n) FROM TUMBLE(TABLE seen, DESCRIPTOR(pt), INTERVAL '1' MINUTE) GROUP BY k, window_start, window_end";
    let mut sums = sql.changelog(query).unwrap().collect();
    let mut job = Harness::new(env).unwrap().restore_after_every_step();
    feed.send(&mut job, &[("a", 1, 500)]);
    job.advance(seconds(59)).unwrap();
    feed.send(&mut job, &[("a", 2, 0)]);
    assert_eq!(changes(&mut sums), NOTHING);
    job.advance(seconds(1)).unwrap();
    feed.send(&mut job, &[("a", 4, 0)]);
    assert_eq!(changes(&mut sums), ["+I a 3"]);
    job.advance(minutes(5)).unwrap();
    assert_eq!(changes(&mut sums), ["+I a 4"]);
}

#[test]
fn deduplication_in_processing_time_goes_by_arrival() {
    for (order, expected) in [("ASC", &["+I a 1"][..]), ("DESC", &["+I a 1", "-U a 1", "+U a 2"])] {
        let (env, mut sql, feed) = fed(&[]);
        let query = format!(
            "SELECT k, n FROM events QUALIFY ROW_NUMBER() OVER (PARTITION BY k ORDER BY PROCTIME() {order}) = 1"
        );
        let mut rows = sql.changelog(&query).unwrap().collect();
        let mut job = Harness::new(env).unwrap().restore_after_every_step();
        feed.send(&mut job, &[("a", 1, 9), ("a", 2, 1)]);
        assert_eq!(changes(&mut rows), expected);
    }
}

#[test]
fn a_key_that_has_been_quiet_for_its_time_to_live_starts_again() {
    let (env, mut sql, feed) = fed(&[("table.exec.state.ttl", "1 h")]);
    let mut sums = sql.changelog("SELECT k, SUM(n) FROM events GROUP BY k").unwrap().collect();
    let mut job = Harness::new(env).unwrap().restore_after_every_step();
    feed.send(&mut job, &[("a", 1, 0), ("b", 1, 0)]);
    job.advance(minutes(40)).unwrap();
    feed.send(&mut job, &[("a", 2, 0)]);
    job.advance(minutes(40)).unwrap();
    changes(&mut sums);
    feed.send(&mut job, &[("a", 4, 0), ("b", 4, 0)]);
    assert_eq!(changes(&mut sums), ["-U a 3", "+U a 7", "+I b 4"]);
}

#[test]
fn a_join_forgets_each_row_after_its_time_to_live() {
    let (env, mut sql, feed) = fed(&[("table.exec.state.ttl", "1 h")]);
    let query =
        "SELECT a.k, a.n FROM events a JOIN events b ON a.k = b.k WHERE a.n > 0 AND b.n = 0";
    let mut pairs = sql.changelog(query).unwrap().collect();
    let mut job = Harness::new(env).unwrap().restore_after_every_step();
    for n in 1..=3 {
        feed.send(&mut job, &[("a", n, 0)]);
        job.advance(minutes(25)).unwrap();
    }
    feed.send(&mut job, &[("a", 0, 0)]);
    assert_eq!(changes(&mut pairs), ["+I a 2", "+I a 3"]);
}

#[test]
fn a_row_whose_partner_has_expired_is_not_taken_for_one_that_had_none() {
    let (left, right) =
        ("(SELECT k, n FROM events WHERE n > 0) a", "(SELECT k, n FROM events WHERE n < 0) b");
    for condition in ["a.k = b.k", "a.k = b.k AND a.n > b.n"] {
        for (query, at_first, at_last) in [
            (
                format!(
                    "SELECT a.k, COALESCE(b.n, 0) FROM {left} LEFT JOIN {right} ON {condition}"
                ),
                &["+I a -1"][..],
                &["+I a -2"][..],
            ),
            (
                format!(
                    "SELECT k, n FROM {left} WHERE EXISTS (SELECT 1 FROM {right} WHERE {condition})"
                ),
                &["+I a 1"],
                &[],
            ),
            (
                format!(
                    "SELECT k, n FROM {left} WHERE NOT EXISTS (SELECT 1 FROM {right} WHERE {condition})"
                ),
                &[],
                &[],
            ),
        ] {
            let (env, mut sql, feed) = fed(&[("table.exec.state.ttl", "1 h")]);
            let mut rows = sql.changelog(&query).unwrap().collect();
            let mut job = Harness::new(env).unwrap().restore_after_every_step();
            for (n, expected) in [(-1, &[][..]), (1, at_first), (-2, at_last)] {
                feed.send(&mut job, &[("a", n, 0)]);
                job.advance(minutes(40)).unwrap();
                assert_eq!(changes(&mut rows), expected, "{query}");
            }
        }
    }
}

#[test]
fn a_copy_that_comes_after_its_partner_has_expired_waits_for_the_next() {
    for more in ["", "AND a.n > b.n"] {
        let (env, mut sql, feed) = fed(&[("table.exec.state.ttl", "1 h")]);
        let query = format!(
            "SELECT k, n FROM events a WHERE n > 0 AND EXISTS (SELECT 1 FROM events b WHERE b.n < 0 AND a.k = b.k {more})"
        );
        let mut rows = sql.changelog(&query).unwrap().collect();
        let mut job = Harness::new(env).unwrap().restore_after_every_step();
        for (n, expected) in [(-1, &[][..]), (1, &["+I a 1"]), (1, &[]), (-2, &["+I a 1"])] {
            feed.send(&mut job, &[("a", n, 0)]);
            job.advance(minutes(40)).unwrap();
            assert_eq!(changes(&mut rows), expected, "{query}");
        }
    }
}

#[test]
fn a_pair_is_deleted_although_its_unique_side_is_older_than_the_time_to_live() {
    for kind in ["INNER", "LEFT"] {
        let (env, mut sql, feed) = fed(&[("table.exec.state.ttl", "1 h")]);
        let query = format!(
            "SELECT a.k, COALESCE(b.n, 0)
            FROM (SELECT k FROM events WHERE n > 0 GROUP BY k HAVING COUNT(*) = 1) a
            {kind} JOIN (SELECT k, MIN(n) AS n FROM events WHERE n < 0 GROUP BY k) b ON a.k = b.k"
        );
        let mut rows = sql.changelog::<(String, i64)>(&query).unwrap().collect();
        let mut job = Harness::new(env).unwrap().restore_after_every_step();
        for (n, expected) in [(-1, &[][..]), (1, &[(true, -1)]), (1, &[(false, -1)])] {
            feed.send(&mut job, &[("a", n, 0)]);
            job.advance(minutes(40)).unwrap();
            let changes = rows.ready().into_iter().map(|(kind, (_, n))| (kind.adds(), n));
            assert_eq!(Vec::from_iter(changes), expected, "{query}");
        }
    }
}

#[test]
fn a_row_replaces_the_one_of_a_unique_side_that_was_forgotten_before_the_join() {
    let least = "SELECT k, MIN(n) AS n FROM events WHERE n < 0 GROUP BY k";
    let distinct = "SELECT k, -1 AS n FROM events WHERE n < 0 GROUP BY k";
    for (unique, again, expected) in
        [(least, -1, &[][..]), (least, -2, &["-D a -11", "+I a -21"]), (distinct, -1, &[])]
    {
        let (env, mut sql, feed) = fed(&[("table.exec.state.ttl", "1 h")]);
        let query = format!(
            "SELECT a.k, b.n * 10 - a.n FROM (SELECT k, n FROM events WHERE n > 0) a JOIN ({unique}) b ON a.k = b.k"
        );
        let mut rows = sql.changelog(&query).unwrap().collect();
        let mut job = Harness::new(env).unwrap().restore_after_every_step();
        for (wait, n, expected) in [(0, -1, &[][..]), (40, 1, &["+I a -11"]), (40, again, expected)]
        {
            job.advance(minutes(wait)).unwrap();
            feed.send(&mut job, &[("a", n, 0)]);
            assert_eq!(changes(&mut rows), expected, "{query}");
        }
        feed.send(&mut job, &[("a", 2, 0)]);
        assert_eq!(changes(&mut rows), [format!("+I a {}", again * 10 - 2)], "{query}");
    }
}

#[test]
fn a_row_replaces_the_one_with_its_primary_key_in_a_table_that_only_grows() {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    writeln!(file, "a,10\na,20").unwrap();
    for (kind, expected) in [
        ("INNER", &["+I a 21"][..]),
        ("LEFT", &["+I a 10", "-D a 10", "+I a 20", "-D a 20", "+I a 21"]),
    ] {
        let (env, mut sql, feed) = fed(&[("table.exec.state.ttl", "1 h")]);
        sql.execute(&format!(
            "CREATE TABLE prices (k STRING, n BIGINT, PRIMARY KEY (k) NOT ENFORCED)
             WITH ('connector' = 'filesystem', 'path' = '{}', 'format' = 'csv', 'source.monitor-interval' = '10 s')",
            file.path().display()
        ))
        .unwrap();
        let query = format!(
            "SELECT a.k, a.n + COALESCE(b.n, 0) FROM prices a {kind} JOIN events b ON a.k = b.k"
        );
        let mut rows = sql.changelog(&query).unwrap().collect();
        let mut job = Harness::new(env).unwrap();
        job.advance(minutes(1)).unwrap();
        feed.send(&mut job, &[("a", 1, 0)]);
        assert_eq!(changes(&mut rows), expected, "{query}");
    }
}

#[test]
fn a_join_whose_rows_expire_retracts_only_what_it_has_emitted() {
    // Both sides update, and have duplicates.
    let side = |sign| {
        format!("(SELECT k, MOD(COUNT(*), 2) + 1 AS n FROM events WHERE n {sign} 0 GROUP BY k, n)")
    };
    let (left, right) = (side('>') + " a", side('<') + " b");
    for condition in ["a.k = b.k", "a.k = b.k AND a.n >= b.n"] {
        let exists = format!("EXISTS (SELECT 1 FROM {right} WHERE {condition})");
        for query in [
            format!(
                "SELECT 'a', COALESCE(a.n, 0) * 10 + COALESCE(b.n, 0) FROM {left} FULL JOIN {right} ON {condition}"
            ),
            format!("SELECT k, n FROM {left} WHERE {exists}"),
            format!("SELECT k, n FROM {left} WHERE NOT {exists}"),
            format!("SELECT k, IF({exists}, n, -n) FROM {left}"),
        ] {
            let (env, mut sql, feed) = fed(&[("table.exec.state.ttl", "1 h")]);
            let mut changes = sql.changelog::<(String, i64)>(&query).unwrap().collect();
            let (mut job, mut random) = (Harness::new(env).unwrap(), fastrand::Rng::with_seed(1));
            let (mut table, mut retractions) = (HashMap::<_, i64>::new(), 0);
            for _ in 0..400 {
                feed.send(&mut job, &[("a", random.i64(-1..=3), 0)]);
                job.advance(minutes(random.u64(0..30))).unwrap();
                for (kind, (_, n)) in changes.ready() {
                    *table.entry(n).or_default() += if kind.adds() { 1 } else { -1 };
                    retractions += usize::from(!kind.adds());
                }
                assert!(table.values().all(|copies| *copies >= 0), "{query}: {table:?}");
            }
            assert!(retractions > 0, "{query}");
        }
    }
}

#[test]
fn an_idle_table_stops_holding_the_watermark() {
    for (timeout, expected) in [("0 s", &NOTHING[..]), ("1 min", &["+I a 1"])] {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        writeln!(file, r#"{{"k": "a", "n": 100, "s": 0}}"#).unwrap();
        let (env, mut sql, feed) = fed(&[("table.exec.source.idle-timeout", timeout)]);
        sql.execute(&format!(
            "CREATE TABLE quiet (k STRING, n BIGINT, s BIGINT, ts AS TO_TIMESTAMP_LTZ(s, 0), WATERMARK FOR ts AS ts)
             WITH ('connector' = 'filesystem', 'path' = '{}', 'format' = 'json', 'source.monitor-interval' = '10 s');
             CREATE VIEW mixed AS SELECT k, n, ts FROM events UNION ALL SELECT k, n, ts FROM quiet WHERE n < 100",
            file.path().display()
        ))
        .unwrap();
        let query = "SELECT k, SUM(n) FROM TUMBLE(TABLE mixed, DESCRIPTOR(ts), INTERVAL '10' SECOND) GROUP BY k, window_start, window_end";
        let mut sums = sql.changelog(query).unwrap().collect();
        let mut job = Harness::new(env).unwrap();
        feed.send(&mut job, &[("a", 1, 5), ("a", 2, 25)]);
        assert_eq!(changes(&mut sums), NOTHING);
        job.advance(minutes(3)).unwrap();
        assert_eq!(changes(&mut sums), expected);
    }
}

#[test]
fn a_time_attribute_becomes_the_event_time_of_records() {
    let (env, mut sql, feed) = fed(&[]);
    let rows = sql.query::<(i64, Timestamp)>("SELECT n, ts FROM events").unwrap();
    let sums = rows.window_all(Tumbling::new(seconds(10))).sum(|row| row.0).collect();
    let mut job = Harness::new(env).unwrap();
    feed.send(&mut job, &[("a", 1, 5), ("a", 2, 6), ("a", 4, 15)]);
    job.finish().unwrap();
    assert_eq!(Vec::from_iter(sums.map(|window| window.value)), [3, 4]);
}
