//! The command line, the order of statements, and what is printed.

use super::{Folder, table};

const SALES: &str = "item,cents\ntea,250\ncake,\ntea,100\n";
const TOTALS: &str =
    "SELECT item, SUM(cents) * 0.01 AS total FROM 'sales.csv' GROUP BY item ORDER BY item LIMIT 9";

#[test]
fn each_format_has_the_final_table_but_for_the_changelog() {
    let folder = Folder::with(&[("sales.csv", SALES), ("totals.sql", TOTALS)]);
    let printed =
        |format| folder.succeeds(&["totals.sql", "--format", format, "-Dchainring.batch-size=1"]);
    assert_eq!(printed("table"), "item  total\n────  ─────\ncake   NULL\ntea    3.50\n(2 rows)\n");
    assert_eq!(printed("csv"), "item,total\ncake,\ntea,3.50\n");
    assert_eq!(
        printed("json"),
        "{\"item\":\"cake\",\"total\":null}\n{\"item\":\"tea\",\"total\":3.50}\n"
    );
    assert!(printed("changelog-json").starts_with("[\"+I\",\"tea\",\"2.50\"]\n"));
}

#[test]
fn a_script_is_read_as_people_save_it() {
    let (folder, text) = (Folder::with(&[]), "-- é\r\nSELECT 'é' AS e;;\r\n");
    let wide = Vec::from_iter(format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes));
    for bytes in [text.into(), format!("\u{feff}{text}").into_bytes(), wide] {
        folder.write("job.sql", bytes);
        assert_eq!(folder.succeeds(&["--format=csv", "job.sql"]), "e\né\n");
    }
    folder.write("job.sql", b"SELECT '\xe9'");
    folder.fails(&["job.sql"], "it is not UTF-8");
}

#[test]
fn a_statement_sees_what_the_one_before_it_wrote() {
    let folder = Folder::with(&[("sales.csv", SALES)]);
    let script = table("copy", "", "copy", "json").replace(";", " AS SELECT * FROM 'sales.csv';")
        + "SELECT COUNT(*) FROM copy";
    folder.fails(&["-e", &script, "--checkpoint-dir=state"], "a script must be one job");
    assert_eq!(folder.rows(&script), ["3"]);
}

#[test]
fn a_statement_set_reads_its_source_once_and_the_plan_shows_the_sql() {
    let folder = Folder::with(&[("sales.csv", SALES)]);
    let script = "CREATE TABLE a (item STRING, n BIGINT) WITH ('connector' = 'print');
        CREATE TABLE b WITH ('print-identifier' = 'b') LIKE a;
        EXECUTE STATEMENT SET BEGIN
          INSERT INTO a SELECT item, COUNT(*) FROM 'sales.csv' GROUP BY item;
          INSERT INTO b SELECT item, cents FROM 'sales.csv' WHERE cents > 200;
        END";
    let printed = folder.succeeds(&["-e", script]);
    assert!(printed.contains("b> +I[tea, 250]\n") && printed.contains("[tea, 2]\n"), "{printed}");
    let plan = folder.succeeds(&["-e", script, "--explain", "-p2"]);
    assert_eq!(plan.matches(" filesystem ").count(), 1, "{plan}");
    for part in [
        "-e:4",
        "COUNT(*) GROUP BY item · keeps state for ever",
        "cents > 200",
        "keeps state by key",
    ] {
        assert!(plan.contains(part), "{plan}");
    }
    assert!(
        !folder
            .succeeds(&["-e", script, "--explain", "-Dtable.exec.state.ttl=1h"])
            .contains("for ever")
    );
}

#[test]
fn retractions_follow_their_rows_whatever_the_parallelism_of_an_operator() {
    let rows = String::from_iter((0..3000).map(|n| format!("{{\"k\":{}}}\n", n % 7)));
    let folder = Folder::with(&[("rows.jsonl", &rows)]);
    let query = "SELECT MAX(n), COUNT(*) FROM (SELECT k, COUNT(*) AS n FROM 'rows.jsonl' GROUP BY k) WHERE MOD(n, 10) <> 3";
    let flags = [
        "-p2",
        "-Dchainring.batch-size=5",
        "-Dchainring.operator.Calc.parallelism=3",
        "--format=csv",
        "-e",
        query,
    ];
    assert_eq!(folder.succeeds(&flags).lines().last(), Some("429,7"));
}

#[test]
fn operators_are_shared_only_if_they_mean_the_same() {
    let folder = Folder::with(&[("e.csv", "a,b\n1,2\n1,3\n"), ("j.jsonl", "{\"l\":[1,2,3]}")]);
    let beaten = |test| {
        format!(
            "SELECT b FROM 'e.csv' l WHERE NOT EXISTS (SELECT 1 FROM 'e.csv' r WHERE r.a = l.a AND {test})"
        )
    };
    let both_ways = "(SELECT a AS x, b AS y FROM 'e.csv' UNION ALL SELECT b, a FROM 'e.csv')";
    let pairs = "'j.jsonl', UNNEST(l) t (x), UNNEST(l) s (y) WHERE x < y";
    let text = |value| format!("SELECT CAST(x AS STRING) FROM (VALUES ({value})) t (x)");
    for (first, second, expected) in [
        (beaten("r.b > l.b"), beaten("l.b > r.b"), ["2", "3"]),
        (
            format!("SELECT SUM(x * y) FROM {both_ways}"),
            format!("SELECT SUM(x * x) FROM {both_ways}"),
            ["10", "15"],
        ),
        (format!("SELECT SUM(x) FROM {pairs}"), format!("SELECT SUM(y) FROM {pairs}"), ["4", "8"]),
        (text("1"), text("DATE '1970-01-02'"), ["1", "1970-01-02"]),
    ] {
        assert_eq!(folder.rows(&format!("{first} UNION ALL {second}")), expected);
    }
    assert_eq!(folder.rows("SELECT UUID() FROM 'e.csv' UNION SELECT UUID() FROM 'e.csv'").len(), 4);

    let read = |rate, sink| {
        format!(
            "CREATE TABLE t (n INT) WITH ('connector' = 'datagen', 'rows-per-second' = '{rate}');
        CREATE TABLE {sink} WITH ('connector' = 'blackhole') AS SELECT * FROM t; DROP TABLE t;"
        )
    };
    folder
        .fails(&["--explain", "-e", &(read(1, "a") + &read(2, "b"))], "the job reads `t` already");
}

#[test]
fn a_secret_comes_from_the_environment_and_is_in_no_plan() {
    let folder = Folder::with(&[]);
    let script = "CREATE TABLE p (n INT) WITH ('connector' = 'print', 'print-identifier' = '${env:WORD}'); INSERT INTO p VALUES (1)";
    folder.fails(&["-e", script], "the environment variable WORD is not set");
    let printed = |flag| {
        String::from_utf8(
            folder.command(&["-e", script, flag]).env("WORD", "sesame").output().unwrap().stdout,
        )
        .unwrap()
    };
    assert_eq!(printed("-p1"), "sesame> +I[1]\n");
    assert!(
        printed("--explain=json").contains("INSERT INTO p")
            && !printed("--explain=json").contains("sesame")
    );
}

#[test]
fn the_catalog_can_be_listed_and_described() {
    let folder = Folder::with(&[]);
    let declared = table(
        "t",
        "(id INT PRIMARY KEY NOT ENFORCED, ts TIMESTAMP(3), WATERMARK FOR ts AS ts)",
        "t",
        "csv",
    ) + "CREATE VIEW v AS SELECT id + 1 FROM t;";
    assert_eq!(folder.rows(&format!("{declared} SHOW TABLES")), ["t", "v"]);
    assert!(folder.rows(&format!("{declared} DESCRIBE v"))[0].starts_with("EXPR$0,INT,"));
    assert!(
        folder.succeeds(&["-e", &format!("{declared} EXPLAIN SELECT * FROM v")]).contains("id + 1")
    );
}
