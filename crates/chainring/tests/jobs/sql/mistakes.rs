//! What is refused, and in which words.

use chainring::Env;

use super::fed;

const FILE: &str = "'connector' = 'filesystem', 'path' = 'out', 'format' = 'json'";

fn refusal(statements: &str) -> String {
    let (_env, mut sql, _) = fed(&[]);
    sql.execute("CREATE TABLE nowhere (n BIGINT) WITH ('connector' = 'blackhole')").unwrap();
    sql.execute(statements).expect_err(statements).to_string()
}

#[test]
fn an_error_quotes_its_line_and_has_a_fix() {
    let message = refusal("INSERT INTO nowhere\nSELECT n + secnd FROM events");
    for part in [
        "there is no column `secnd`",
        "SQL:2:12",
        "2 | SELECT n + secnd FROM events\n  |            ^^^^^",
        "did you mean `second`?",
    ] {
        assert!(message.contains(part), "{message}");
    }
}

#[test]
fn mistakes_are_named() {
    let select = |query: &str| format!("INSERT INTO nowhere {query}");
    let into = |options: &str, query: &str| {
        format!("CREATE TABLE t (n BIGINT) WITH ({options}); INSERT INTO t {query}")
    };
    for (statements, expected) in [
        (select("SELECT n FROM event"), "did you mean `events`?"),
        (select("SELECT LEAD(n) OVER (ORDER BY ts) FROM events"), "LEAD"),
        (select("SELECT n FROM events GROUP BY k"), "GROUP BY"),
        (select("SELECT k FROM events"), "BIGINT"),
        (select("SELECT n, n FROM events"), "2"),
        (
            select(
                "SELECT SUM(n) FROM (SELECT SUM(n) + RAND_INTEGER(9) AS n FROM events GROUP BY k)",
            ),
            "another result than the row that it retracts",
        ),
        (into(FILE, "SELECT COUNT(*) FROM events"), "the table `t` takes only inserts"),
        (
            into(&format!("{FILE}, 'json.ignore-parse-error' = 'true'"), "VALUES (1)"),
            "did you mean `json.ignore-parse-errors`?",
        ),
        (into("'connector' = 'filesytem'", "VALUES (1)"), "did you mean `filesystem`?"),
        ("SET 'table.exec.state.tll' = '1 h'".to_owned(), "table.exec.state.ttl"),
        ("SET 'execution.runtime-mode' = 'batch'".to_owned(), "is not supported"),
        ("ALTER TABLE events RENAME TO e".to_owned(), "ALTER"),
    ] {
        let message = refusal(&statements);
        assert!(message.contains(expected), "{statements}\n{message}");
    }
}

#[test]
fn a_password_is_not_quoted() {
    let message = refusal(
        "CREATE TABLE t (n BIGINT) WITH ('connector' = 'print', 'password' = 'hunter2'); INSERT INTO t VALUES (1)",
    );
    assert!(message.contains("'password' = '") && !message.contains("hunter2"), "{message}");
}

#[test]
fn an_updating_query_is_no_plain_stream() {
    let (_env, mut sql, _) = fed(&[]);
    let message = sql.query::<(i64,)>("SELECT COUNT(*) FROM events").unwrap_err().to_string();
    assert!(message.contains("take its `changelog`"), "{message}");
}

#[test]
fn overflow_fails_the_job_with_the_expression_the_values_and_the_setting() {
    for (expression, value) in [
        ("n + 1", "2147483647"),
        ("SUM(n)", "4294967294"),
        ("CAST(n AS SMALLINT)", "2147483647"),
        ("CAST(n AS DECIMAL(3, 1))", "2147483647"),
    ] {
        let run = |overflow| {
            let env = Env::new();
            env.set("chainring.sql.overflow", overflow);
            let query = format!(
                "SELECT CAST({expression} AS STRING) FROM (VALUES (2147483647), (2147483647)) t (n)"
            );
            env.sql().changelog::<(Option<String>,)>(&query)?.for_each(drop);
            env.execute("overflow")
        };
        run("flink").unwrap();
        let message = run("error").unwrap_err().to_string();
        assert!(
            [expression, value, "chainring.sql.overflow"].iter().all(|it| message.contains(it)),
            "{message}"
        );
    }
}

#[test]
fn a_script_past_a_limit_is_refused() {
    let nested = |open: &str, core: &str, close: &str| {
        format!("{}{core}{}", open.repeat(20_000), close.repeat(20_000))
    };
    let doubling = String::from_iter((1..60).map(|n| {
        format!("CREATE VIEW v{n} AS SELECT n FROM v{0} UNION ALL SELECT n FROM v{0};", n - 1)
    }));
    let queries = [
        format!("SELECT {}", nested("(", "1", ")")),
        format!("SELECT {}", nested("", "1", "+1")),
        format!("SELECT {}", nested("- ", "1", "")),
        format!("SELECT {}", nested("CASE WHEN TRUE THEN ", "1", " END")),
        format!("SELECT CAST(NULL AS {})", nested("ARRAY<", "INT", ">")),
        nested("SELECT * FROM (", "SELECT 1", ")"),
        nested("", "SELECT 1", " UNION SELECT 1"),
        format!(
            "SELECT 1 FROM events{}",
            String::from_iter((0..20_000).map(|n| format!(", events e{n}")))
        ),
        format!("SELECT 1 /*{}*/", " ".repeat(5 << 20)),
    ];
    let scripts = queries.map(|query| format!("INSERT INTO nowhere {query}"));
    for script in
        scripts.into_iter().chain([format!("CREATE VIEW v0 AS SELECT n FROM events; {doubling}")])
    {
        let message = refusal(&script);
        let first = message.lines().next().unwrap();
        assert!(
            ["more than", " may "].iter().any(|it| first.contains(it)) && message.len() < 2000,
            "{}: {first}",
            &script[..60]
        );
    }
}

#[test]
fn the_reference_is_that_of_the_code() {
    let page = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/sql-reference.md");
    if std::env::var_os("CHAINRING_UPDATE").is_some() {
        std::fs::write(page, chainring_sql::reference()).unwrap();
    }
    assert!(
        std::fs::read_to_string(page).unwrap() == chainring_sql::reference(),
        "run this test with CHAINRING_UPDATE=1"
    );
}
