//! Files of other programs, and ours as they read them. `.ci/steps/35-formats` runs these.

use std::path::{Path, PathBuf};
use std::process::Command;

use chainring_connectors::{Avro, Compression, JsonLines, Parquet};
use serde_json::{Value, json};

use crate::driver::{Folder, records, run, splits};
use crate::rows::*;

/// What a function of `peer.py` gives for a path.
fn peer(function: &str, path: &Path) -> Value {
    let python = std::env::var("CHAINRING_PYTHON").expect("CHAINRING_PYTHON is not set");
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/connectors/peer.py");
    let output =
        Command::new(python).args([script, function]).arg(path).env("TZ", "UTC").output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

fn data(folder: &str) -> PathBuf {
    Path::new(&std::env::var("CHAINRING_DATA").expect("CHAINRING_DATA is not set")).join(folder)
}

fn as_json(path: &Path) -> Value {
    let source = Parquet::<Value>::new(path);
    let read = run(&source, splits(&source, 1).unwrap(), false).unwrap();
    assert_eq!(read.rejected, []);
    read.records.into()
}

#[test]
#[ignore = "needs pyarrow, and CHAINRING_DATA"]
fn the_parquet_projects_files_read_as_in_pyarrow() {
    let all = files(&data("parquet"));
    assert!(!all.is_empty());
    for file in all {
        assert_eq!(
            Value::from(records(Parquet::<Value>::new(&file))),
            peer("read_pyarrow", &file),
            "{file:?}"
        );
    }
}

#[test]
#[ignore = "needs CHAINRING_DATA"]
fn the_avro_projects_files_have_the_records_of_their_json() {
    let expected = records(JsonLines::<Value>::new(data("avro/weather.json")));
    assert_eq!(records(Avro::<Value>::new(data("avro/*.avro"))), [&expected[..]; 4].concat());
}

#[test]
#[ignore = "needs pyarrow and DuckDB"]
fn what_pyarrow_and_duckdb_write_is_read() {
    let folder = Folder::new();
    let expected = peer("write_foreign", &folder.path(""));
    for way in ["int96", "pages", "plain", "duckdb"] {
        assert!(as_json(&folder.path(way)) == expected, "{way}");
    }
}

fn first_of_everything() -> Value {
    let line = |count: Value| json!({"product": "tea \u{1F375}", "count": count});
    json!({
        "id": i64::MIN, "small": 255, "note": "n", "seen": ["1970-01-01T00:00:01.5Z"], "is_gift": true, "weight": 0.25, "score": -1e300,
        "at": "1969-12-31T23:59:59.999Z", "day": "2024-02-29", "price": "-1234.50", "status": "paid",
        "payment": {"Cash": null, "Card": {"last_digits": 4242}, "Voucher": null}, "address": "192.0.2.7",
        "photo": [255, 0], "lines": [line(json!(-3)), line(Value::Null)], "main_line": line(Value::Null),
        "stock": {"7": [null, ""], "9": []}, "place": {"f0": 52.5, "f1": 13.25},
    })
}

#[test]
#[ignore = "needs pyarrow, DuckDB and fastavro"]
fn what_we_write_is_read_by_pyarrow_duckdb_and_fastavro() {
    for compression in [Compression::Snappy, Compression::Gzip, Compression::Zstd] {
        let folder = Folder::new();
        let (parquet, avro) = (folder.path("parquet"), folder.path("avro"));
        write(
            Parquet::new(&parquet).compression(compression).decimal("price", 12, 2),
            everything(),
        );
        let ours = as_json(&parquet);
        assert_eq!(ours[0], first_of_everything());
        assert_eq!(
            [peer("read_pyarrow", &parquet), peer("read_duckdb", &parquet)],
            [ours.clone(), ours.clone()]
        );
        let types = peer("types_pyarrow", &parquet);
        assert_eq!(
            [&types["at"], &types["day"], &types["price"]],
            ["timestamp[ms, tz=UTC]", "date32[day]", "decimal128(12, 2)"]
        );

        write(Avro::new(&avro).compression(compression).decimal("price", 12, 2), everything());
        assert_eq!(peer("read_fastavro", &avro), ours);
    }
}

#[test]
#[ignore = "needs pyarrow and DuckDB"]
fn our_folders_are_read_by_pyarrow_and_duckdb() {
    let folder = Folder::new();
    let mut all = Vec::from_iter(
        (1..).zip(["DE", "a/b c+d", "..", "Å=%41", ""]).map(|(id, it)| sale(id, it)),
    );
    all.push(Sale { country: None, ..sale(6, "") });
    write(Parquet::new(folder.path("out")).folders_by_fields(["country"]), all.clone());
    for reader in ["read_pyarrow", "read_duckdb"] {
        assert_eq!(
            sorted(serde_json::from_value::<Vec<Sale>>(peer(reader, &folder.path("out"))).unwrap()),
            all,
            "{reader}"
        );
    }
}
