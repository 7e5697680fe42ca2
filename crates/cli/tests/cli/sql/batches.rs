//! Operators take a batch's rows together. A query's result must not show where batches end.

use std::fmt::Write;

use super::{Folder, table};

/// An id, a key of which one is hot, a price with many ties, and a text of any length.
fn bids() -> impl Iterator<Item = (u32, u32, u32, String)> + Clone {
    (0..3000).map(|id| {
        let key = if id % 2 == 0 { 0 } else { id * 7 % 40 };
        (id, key, id * 31 % 17, "x".repeat(1 + id as usize * 13 % 400))
    })
}

#[track_caller]
fn assert_rows(query: &str, expected: impl IntoIterator<Item = String>) {
    let mut file = String::new();
    bids().for_each(|(id, key, price, note)| writeln!(file, "{id},{key},{price},{note}").unwrap());
    let (folder, mut expected) = (Folder::with(&[("bids.csv", &file)]), Vec::from_iter(expected));
    expected.sort();
    assert!(!expected.is_empty());
    let bids = table("bids", "(id INT, k INT, price INT, note STRING)", "bids.csv", "csv");
    for (parallelism, batch_size) in [(1, 2048), (2, 2048), (3, 7)] {
        let settings = format!(
            "SET 'parallelism.default' = '{parallelism}'; SET 'chainring.batch-size' = '{batch_size}';"
        );
        assert!(folder.rows(&format!("{settings}{bids}{query}")) == expected, "{settings}");
    }
}

#[test]
fn a_join_emits_each_pair_once() {
    let pairs = bids().filter(|left| left.0 < 30).flat_map(|left| {
        let partners = bids().filter(move |right| right.1 == left.1);
        partners.map(move |right| format!("{},{},{}", left.0, right.0, right.3.len()))
    });
    let query = "SELECT l.id, r.id, CHAR_LENGTH(r.note) + l.id - l.id
        FROM (SELECT * FROM bids WHERE id < 30) l JOIN bids r ON l.k = r.k";
    assert_rows(query, pairs);
}

#[test]
fn a_join_counts_rows_of_which_it_keeps_no_column() {
    let pairs = bids().filter(|left| left.0 < 9).flat_map(|l| bids().filter(move |r| r.1 == l.1));
    let query = "SELECT COUNT(*) FROM (SELECT k FROM bids WHERE id < 9) l JOIN bids r ON l.k = r.k";
    assert_rows(query, [pairs.count().to_string()]);
}

#[test]
fn a_ranking_has_the_first_rows_of_each_key() {
    for (first, last) in [(1, 1), (1, 10), (4, 70)] {
        let ranked = (0..40).flat_map(|key| {
            let mut own = Vec::from_iter(bids().filter(|bid| bid.1 == key));
            own.sort_by_key(|bid| (std::cmp::Reverse(bid.2), bid.0));
            let wanted = own.into_iter().zip(1..=last).skip(first - 1);
            wanted.map(|(bid, place)| format!("{},{place}", bid.0))
        });
        let query = format!(
            "SELECT id, n FROM (
                SELECT *, ROW_NUMBER() OVER (PARTITION BY k ORDER BY price DESC, id) AS n FROM bids)
            WHERE n >= {first} AND n <= {last}"
        );
        assert_rows(&query, ranked);
    }
}

#[test]
fn a_shared_call_is_not_made_for_rows_that_a_condition_keeps_from_it() {
    for (condition, has_zero) in
        [("price <> 0 AND MOD(100, price) > 1", false), ("price = 0 OR MOD(100, price) > 1", true)]
    {
        let rows = bids().filter_map(|(id, _, price, _)| match 100_u32.checked_rem(price) {
            None => has_zero.then(|| format!("{id},-1")),
            Some(rest) => (rest > 1).then(|| format!("{id},{rest}")),
        });
        let value = "CASE WHEN price = 0 THEN -1 ELSE MOD(100, price) END";
        assert_rows(&format!("SELECT id, {value} FROM bids WHERE {condition}"), rows);
    }
}
