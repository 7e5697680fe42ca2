//! Tables on S3.

use super::{Folder, table};
use crate::s3::server::{self, Prefix};

#[track_caller]
fn run(statements: &str) -> String {
    let folder = Folder::with(&[]);
    let mut command = folder.command(&["--format=csv", "-e", statements]);
    server::connect(&mut command, server::address());
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
#[ignore = "needs MinIO"]
fn what_is_inserted_comes_back_in_each_format() {
    let prefix = Prefix::new();
    for format in ["csv", "json", "parquet", "avro", "debezium-json"] {
        let table = table("t", "(n INT, day_part STRING)", &prefix.url(format), format);
        run(&format!("{table} INSERT INTO t VALUES (1, 'a'), (2, 'b'), (4, 'a')"));
        let total = run(&format!("{table} SELECT SUM(n) AS total FROM t WHERE day_part = 'a'"));
        assert_eq!(total, "total\n5\n", "{format}");
    }
}

#[test]
#[ignore = "needs MinIO"]
fn a_changelog_is_read_in_the_order_of_the_numbers_in_its_names() {
    let prefix = Prefix::new();
    for v in 1..=11 {
        let change = format!(r#"{{"op":"c","after":{{"k":1,"v":{v}}}}}"#);
        prefix.put(&format!("in/{v}.json"), change.as_bytes());
    }
    let table =
        table("t", "(k INT PRIMARY KEY NOT ENFORCED, v INT)", &prefix.url("in"), "debezium-json");
    let by_key = "SET 'table.exec.source.cdc-events-duplicate' = 'true';";
    assert_eq!(run(&format!("{by_key} {table} SELECT * FROM t")), "k,v\n1,11\n");
}
