//! The connector `filesystem`, and files with no DDL.

use super::{Folder, table};

const COLUMNS: &str = "(i INT, b BIGINT, s STRING, d DECIMAL(20, 3), x DOUBLE, p BOOLEAN, dt DATE, ts TIMESTAMP(6), lt TIMESTAMP_LTZ(3), \
    y BYTES, l ARRAY<INT>, r ROW<a INT, b STRING>, part STRING)";
const ROWS: &str = "VALUES
    (1, 9007199254740993, 'a,\"é\"', -12345678901234567.891, 0.1e0, TRUE, DATE '1969-12-31', TIMESTAMP '2024-02-29 23:59:59.000001',
     TO_TIMESTAMP_LTZ(1, 3), x'00ff', ARRAY[1, 2], ROW(1, 'x'), 'a/b'),
    (2, NULL, '', NULL, NULL, NULL, NULL, NULL, NULL, x'01', ARRAY[3], ROW(2, 'y'), NULL)";

#[test]
fn every_format_gives_back_what_was_inserted() {
    let folder = Folder::with(&[]);
    let expected = [
        r#"1,9007199254740993,"a,""é""",-12345678901234567.891,0.1,TRUE,1969-12-31,2024-02-29 23:59:59.000001,1970-01-01 00:00:00.001,x'00ff',"[1, 2]","(1, x)",a/b"#,
        r#"2,,,,,,,,,x'01',[3],"(2, y)","#,
    ];
    for format in ["csv", "json", "debezium-json", "parquet", "avro"] {
        for (path, partitions) in [("flat", ""), ("parts", " PARTITIONED BY (part)")] {
            let table =
                table("t", &format!("{COLUMNS}{partitions}"), &format!("{format}-{path}"), format);
            assert_eq!(
                folder.rows(&format!("{table} INSERT INTO t {ROWS}; SELECT * FROM t")),
                expected,
                "{format} {path}"
            );
        }
    }
    assert_eq!(
        folder.rows("SELECT i, d, l[1], r.b FROM 'parquet-flat/*.parquet' WHERE p"),
        ["1,-12345678901234567.891,1,x"]
    );
}

#[test]
fn an_updating_result_comes_back_from_a_changelog() {
    let rows = String::from_iter((0..500).map(|n| format!("{{\"k\":{}}}\n", n % 3)));
    let (folder, counts) = (
        Folder::with(&[("rows.jsonl", &rows)]),
        table("counts", "(k BIGINT, n BIGINT)", "out", "debezium-json"),
    );
    let insert =
        format!("{counts} INSERT INTO counts SELECT k, COUNT(*) FROM 'rows.jsonl' GROUP BY k");
    folder.succeeds(&["-e", &insert, "-p3", "-Dchainring.batch-size=7"]);
    assert_eq!(folder.rows(&format!("{counts} SELECT * FROM counts")), ["0,167", "1,167", "2,166"]);
}

#[test]
fn a_changelog_in_files_keeps_the_order_of_each_key() {
    let (folder, keyed) = (
        Folder::with(&[("1.json", r#"{"op":"c","after":{"k":1,"v":1}}"#)]),
        "(k INT PRIMARY KEY NOT ENFORCED, v INT)",
    );
    for v in 2..=11 {
        folder.write(
            &format!("{v}.json"),
            format!(r#"{{"op":"u","before":{{"k":1,"v":{}}},"after":{{"k":1,"v":{v}}}}}"#, v - 1),
        );
    }
    let changelog = |name, columns, path| table(name, columns, path, "debezium-json");
    let (all, out) = (changelog("a", "(k INT, v INT)", "*.json"), changelog("o", keyed, "out"));
    assert_eq!(folder.rows(&format!("{all} SELECT * FROM a")), ["1,11"]);

    let by_key =
        format!("SET 'table.exec.source.cdc-events-duplicate' = 'true'; {out} SELECT * FROM o");
    let through_a_join = "SELECT a.k, a.v FROM a JOIN (SELECT n FROM UNNEST(ARRAY[1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11]) t (n)) ON v = n";
    folder.succeeds(&[
        "-p3",
        "-Dchainring.batch-size=1",
        "-e",
        &format!("{all} {out} INSERT INTO o {through_a_join}"),
    ]);
    assert_eq!(folder.rows(&by_key), ["1,11"]);
    folder.succeeds(&[
        "-e",
        &format!("{out} INSERT INTO o VALUES (1, 12); INSERT INTO o VALUES (1, 13)"),
    ]);
    assert_eq!(folder.rows(&by_key), ["1,13"]);

    let partitioned = changelog("p", &format!("{keyed} PARTITIONED BY (v)"), "parts");
    folder.fails(
        &["-e", &format!("{all} {partitioned} INSERT INTO p SELECT * FROM a")],
        "several partitions",
    );
}

#[test]
fn a_file_needs_no_ddl() {
    let folder = Folder::with(&[
        ("plain.csv", "zip,price,at\n00150,1.5,2024-01-01 10:00:00\n7,2,2024-01-02 11:00:00\n"),
        (
            "excel.csv",
            "\u{feff}zip;price;at\r\n00150;1,5;2024-01-01 10:00:00\r\n7;2;2024-01-02 11:00:00\r\n\r\n",
        ),
        (
            "lines.jsonl",
            "{\"zip\":\"00150\",\"price\":1.5,\"at\":\"2024-01-01 10:00:00\"}\n{\"at\":\"2024-01-02 11:00:00\",\"price\":2,\"zip\":\"7\"}",
        ),
    ]);
    for file in ["plain.csv", "excel.csv", "lines.jsonl"] {
        assert_eq!(
            folder.rows(&format!("SELECT zip, CAST(price * 2 AS INT), HOUR(`at`) FROM '{file}'")),
            ["00150,3,10", "7,4,11"],
            "{file}"
        );
    }
    // It may be there at the next try.
    folder.exits_with(1, &["-e", "SELECT * FROM 'absent.csv'"], "absent.csv");
}

#[test]
fn a_guessed_type_changes_no_value() {
    let folder = Folder::with(&[("codes.csv", ",a,b,c\n0,01.10,0123E4,12E345\n")]);
    assert_eq!(folder.rows("SELECT * FROM 'codes.csv'"), ["0,01.10,0123E4,12E345"]);
    for (file, header, usual, odd) in [
        ("a.jsonl", "", "{\"a\":1}", "{\"a\":1.9}"),
        ("a.csv", "a\n", "1", "007"),
        ("a.csv", "a\n", "1.5", "9007199254740993"),
        ("a.csv", "a\n", "2025-01-01", "2025-01-01 10:11:12"),
    ] {
        folder.write(file, format!("{header}{}{odd}\n", format!("{usual}\n").repeat(10_001)));
        folder.fails(&["-e", &format!("SELECT MAX(a) FROM '{file}'")], "is refused");
    }
}

#[test]
fn a_row_that_looks_like_a_header_comes_back() {
    let table = table("t", "(n STRING, m STRING)", "out", "csv");
    let statements = format!(
        "{table} INSERT INTO t VALUES ('n', 'm'); INSERT INTO t VALUES ('m', 'n'); SELECT * FROM t"
    );
    assert_eq!(Folder::with(&[]).rows(&statements), ["m,n", "n,m"]);
}

#[test]
fn a_header_is_no_row() {
    let folder = Folder::with(&[
        ("named.csv", "name,city\nAnn,Oslo\n"),
        ("swapped.csv", "city,name\nOslo,Ann\n"),
        ("other.csv", "nr,town\n1,Oslo\n"),
    ]);
    let select = |columns, path| table("t", columns, path, "csv") + "SELECT * FROM t";
    assert_eq!(folder.rows(&select("(name STRING, city STRING)", "named.csv")), ["Ann,Oslo"]);
    folder.fails(&["-e", &select("(name STRING, city STRING)", "swapped.csv")], "header");
    folder.fails(&["-e", &select("(id INT, city STRING)", "other.csv")], "header");
}

#[test]
fn a_bad_value_is_named_with_its_place() {
    let folder = Folder::with(&[("t.csv", "1,2024-02-28 00:00:00\n2,2024-02-30 00:00:00\n")]);
    folder.fails(
        &["-e", &(table("t", "(id INT, ts TIMESTAMP(0))", "t.csv", "csv") + "SELECT * FROM t")],
        "t.csv:2",
    );
}

#[test]
fn null_for_a_column_that_is_not_null_fails_or_is_dropped() {
    let folder = Folder::with(&[]);
    let script = "CREATE TABLE p (a INT, n INT NOT NULL) WITH ('connector' = 'print'); INSERT INTO p (n) VALUES (1), (CAST(NULL AS INT))";
    folder.fails(&["-e", script], "the column `n` is NOT NULL");
    assert_eq!(
        folder.succeeds(&["-e", script, "-Dtable.exec.sink.not-null-enforcer=DROP"]),
        "+I[null, 1]\n"
    );
}
