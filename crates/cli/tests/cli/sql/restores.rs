//! What state survives: a stop, an edit, and a new release.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use super::Folder;

const SALES: &str = "CREATE TABLE sales (item STRING, cents INT, shop STRING) WITH
    ('connector' = 'filesystem', 'path' = 'sales.csv', 'format' = 'csv', 'source.monitor-interval' = '20 ms');
    CREATE TABLE shown (item STRING, n BIGINT) WITH ('connector' = 'print');
    CREATE TABLE filed (item STRING, n BIGINT) WITH ('connector' = 'filesystem', 'path' = 'out', 'format' = 'debezium-json');";
const TOTALS: &str = "SELECT item, SUM(cents) AS n FROM sales WHERE cents > 0 GROUP BY item";

/// Runs the statements until they print the line, and stops them.
#[track_caller]
fn run_until(folder: &Folder, statements: &str, flag: &str, last: &str) {
    let mut command =
        folder.command(&["-e", SALES, "-e", statements, "--checkpoint-dir=state", flag]);
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    let first_addition = lines.find(|line| line.starts_with('+'));
    Command::new("kill").arg(child.id().to_string()).status().unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "{statements}: {}", String::from_utf8_lossy(&output.stderr));
    assert_eq!(first_addition.as_deref(), Some(last), "{statements}");
}

/// A job that has read one sale and has been stopped, with another to come.
fn stopped() -> Folder {
    let folder = Folder::with(&[("sales.csv", "tea,1,a\n")]);
    run_until(&folder, &format!("INSERT INTO shown {TOTALS}"), "-p1", "+I[tea, 1]");
    folder.write("sales.csv", "tea,1,a\ntea,2,b\n");
    folder
}

#[test]
fn state_survives_an_edit_that_leaves_its_meaning_alone() {
    let renamed = "CREATE VIEW v AS SELECT shop, cents AS c, item AS i FROM sales WHERE cents > 0; INSERT INTO shown SELECT i, sum(c) FROM v GROUP BY i";
    for (statements, flag) in [
        (format!("INSERT INTO shown {TOTALS}"), "-p3"),
        (format!("INSERT INTO shown {TOTALS}"), "-Dpipeline.operator-chaining=false"),
        (
            format!("INSERT INTO shown SELECT * FROM ({TOTALS}) WHERE item <> 'cake' AND n > 0"),
            "-p1",
        ),
        (format!("INSERT INTO shown {TOTALS} HAVING item LIKE 't%'"), "-p1"),
        (
            format!(
                "INSERT INTO filed SELECT shop, COUNT(*) FROM sales GROUP BY shop; INSERT INTO shown {TOTALS}"
            ),
            "-p1",
        ),
        (
            format!(
                "EXECUTE STATEMENT SET BEGIN INSERT INTO filed {TOTALS}; INSERT INTO shown {TOTALS}; END"
            ),
            "-p1",
        ),
        (renamed.to_owned(), "-p1"),
    ] {
        run_until(&stopped(), &statements, flag, "+U[tea, 3]");
    }
}

#[test]
fn state_that_would_mean_something_else_is_refused_by_name() {
    let folder = stopped();
    for (old, new) in
        [("SUM", "MAX"), ("> 0", "> 1"), ("item", "shop"), ("SUM(cents)", "SUM(cents * 2)")]
    {
        let statements = format!("INSERT INTO shown {}", TOTALS.replace(old, new));
        folder.fails(&["-e", SALES, "-e", &statements, "--checkpoint-dir=state"], "GroupAggregate");
    }
}

/// How often each row is there after the changes that `print` has printed.
fn table_after(changes: &str) -> BTreeMap<(&str, &str), i32> {
    let mut table = BTreeMap::new();
    for (name, change) in changes.lines().map(|line| line.split_once("> ").unwrap()) {
        *table.entry((name, &change[2..])).or_default() +=
            if change.starts_with('+') { 1 } else { -1 };
    }
    table.retain(|_, count| *count != 0);
    table
}

/// `stored/README.md` says how it was made. It must never be made again.
#[test]
fn a_stored_savepoint_of_every_operator_goes_on_to_the_same_result() {
    let (folder, stored) =
        (Folder::with(&[]), concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/sql/stored"));
    let (script, savepoint) =
        (format!("{stored}/job.sql"), format!("--from-savepoint={stored}/savepoint"));
    let run = |flags: &[&str]| {
        String::from_utf8(
            folder.command(&[&script]).args(flags).env("RATE", "100000").output().unwrap().stdout,
        )
        .unwrap()
    };
    let (whole, before, after) = (run(&[]), include_str!("stored/before.txt"), run(&[&savepoint]));
    assert!(before.len() > 1000 && after.len() > 1000);
    assert_eq!(table_after(&format!("{before}{after}")), table_after(&whole));
}
